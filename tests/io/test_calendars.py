import numpy as np
import pandas as pd
import pytest

from attncast import DataError, read
from attncast.calendar import Calendar, infer_calendar
from attncast.config.read_options import ReadOptions
from attncast.io import align_table, read_source_rows, read_table


def make_frame(timestamps):
    return pd.DataFrame({"ds": timestamps, "y": np.arange(len(timestamps), dtype=float)})


def read_timestamps(timestamps, calendar=None, **options):
    arguments = make_frame(timestamps), ReadOptions(**options)
    return align_table(read_source_rows(*arguments, calendar)) if calendar else read_table(*arguments)


@pytest.mark.parametrize("start", ["2021-01-01", "2022-05-17 12:00"])
@pytest.mark.parametrize(
    "freq", ["s", "7min", "h", "D", "B", "W-WED", "2W", "28D", "MS", "ME", "BME", "BMS", "SMS", "QE", "QS-FEB",
             "YS", "YE-JUN", "WOM-3FRI"],
)  # fmt: skip
def test_next_timestamps_match_pandas(start, freq):
    timestamps = pd.date_range(start, periods=70, freq=freq)
    calendar = Calendar.model_validate_json(infer_calendar(timestamps[:60]).model_dump_json())
    assert (np.diff(calendar.to_positions(timestamps)) == 1).all()
    assert list(calendar.get_next_timestamps(timestamps[59], 10)) == list(timestamps[60:])


@pytest.mark.parametrize("end", ["2023-10-28 20:00", "2023-03-25 20:00"])
@pytest.mark.parametrize("freq", ["h", "15min", "D", "6h"])
def test_next_timestamps_cross_dst_transitions(end, freq):
    past = pd.date_range(end=end, periods=2000, freq=freq, tz="Europe/Berlin")
    expected = pd.date_range(past[-1], periods=41, freq=freq)[1:]
    assert list(infer_calendar(past).get_next_timestamps(past[-1], 40)) == list(expected)


def test_utc_offsets_preserve_rows_and_local_hour(tmp_path):
    timestamps = pd.date_range("2023-10-27", periods=120, freq="h", tz="Europe/Berlin")
    make_frame(timestamps).to_csv(tmp_path / "a.csv", index=False)
    parsed = read_table(read(tmp_path / "a.csv"), ReadOptions())
    assert list(parsed.frame["ds"]) == list(timestamps)
    local_times = parsed.calendar.to_local_times(parsed.calendar.to_positions(parsed.frame["ds"]))
    assert list(pd.DatetimeIndex(local_times).hour) == list(timestamps.hour)
    assert str(parsed.calendar.get_next_timestamps(timestamps[-1], 1)[0]).endswith("+01:00")


def test_naive_dst_transitions_produce_notes():
    parsed = read_timestamps(pd.date_range("2023-03-01", "2023-11-01", freq="h", tz="Europe/Berlin").tz_localize(None))
    assert parsed.calendar.freq == "h"
    assert "Merged 1 row" in " ".join(parsed.notes)
    assert "No row for 1 hour" in " ".join(parsed.notes)


def test_weekdays_with_holidays_resume_on_monday():
    parsed = read_timestamps(pd.bdate_range("2024-01-01", "2024-03-29").delete([14, 35]))
    assert len(parsed.frame) == 63
    assert parsed.calendar.get_next_timestamps("2024-03-29", 1)[0] == pd.Timestamp("2024-04-01")


def test_business_hours_skip_nights():
    hours = pd.date_range("2024-01-01", periods=24 * 10, freq="h")
    calendar = read_timestamps(hours[(hours.hour >= 9) & (hours.hour <= 17)]).calendar
    assert calendar.get_cycle_lengths()["day"] == 9
    assert list(calendar.get_next_timestamps("2024-01-10 17:00", 10).hour) == [*range(9, 18), 9]


def test_monthly_calendar_preserves_day_anchor():
    calendar = read_timestamps(pd.date_range("2020-01-01", periods=20, freq="MS") + pd.Timedelta(days=14)).calendar
    assert calendar.get_next_timestamps("2021-08-15", 1)[0] == pd.Timestamp("2021-09-15")


@pytest.mark.parametrize("seed", range(5))
def test_random_gaps_do_not_imply_business_hours(seed):
    hours = pd.date_range("2024-01-01", periods=200, freq="h")
    calendar = infer_calendar(hours[np.random.default_rng(seed).random(200) > 0.25])
    assert calendar.describe() == "hourly"


@pytest.mark.parametrize("aggregate", ["mean", "last"])
@pytest.mark.parametrize("freq", ["D", "W", "MS", "ME", "QE"])
def test_resampling_agrees_with_pandas(freq, aggregate):
    data = make_frame(pd.date_range("2024-01-03", periods=900, freq="7h"))
    expected = data.resample(freq, on="ds")["y"].agg(aggregate)
    if aggregate == "mean":  # of the first and last step, only if the rows reach within a tenth of their edges
        periods = expected.index.to_period(freq[0] if freq != "W" else freq)
        slack = np.maximum((periods.end_time - periods.start_time).to_numpy() / 10, np.timedelta64(7, "h"))
        first, last = data["ds"].iloc[[0, -1]]
        expected = expected[(first <= periods.start_time + slack) & (last >= periods.end_time - slack)]
    table = read(data, freq=freq, aggregate=aggregate)
    assert list(table["ds"]) == list(expected.index)
    np.testing.assert_allclose(table["y"], expected)


def test_irregular_rows_are_resampled():
    days = np.random.default_rng(0).integers(3, 12, 80).cumsum()
    parsed = read_timestamps(pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D"))
    assert parsed.calendar.unit == "week"
    assert parsed.frame["ds"].dt.day_of_week.nunique() == 1


def test_mixed_weekly_anchors_raise_error():
    parts = [
        make_frame(pd.date_range("2024", periods=20, freq=f"W-{day}")).assign(unique_id=day) for day in ("MON", "THU")
    ]
    with pytest.raises(DataError, match=r"Monday.*Thursday.*--freq"):
        read(pd.concat(parts))
    assert len(read(pd.concat(parts), freq="W-SUN")) == 40


def test_saved_calendar_accepts_one_row_and_rejects_other_steps():
    daily = infer_calendar(pd.date_range("2024", periods=20))
    assert len(read_timestamps(pd.to_datetime(["2024-05-05"]), daily).frame) == 1
    for freq, description in (("h", "hourly"), ("W", "weekly"), ("MS", "monthly")):
        with pytest.raises(DataError, match=description):
            read_timestamps(pd.date_range("2024", periods=20, freq=freq), daily)
    with pytest.raises(DataError, match="dates"):
        read_timestamps(range(9), daily)


def test_outlier_date_raises_error():
    with pytest.raises(DataError, match=r"Row 51 .*2999"):
        read_timestamps([*pd.date_range("2024", periods=50, freq="min").astype(str), "2999-01-01 00:00:00"])
