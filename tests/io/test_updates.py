"""Newer rows for a fitted model give the history that one table of all the rows gives."""

import itertools
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest

from attncast import DataError, Forecaster, load, read
from attncast.forecaster import load_history
from attncast.io.schema import TableSchema

DAYS = pd.date_range("2023-01-02", periods=280)
NOISE = np.random.default_rng(0).normal(50, 3, len(DAYS)).round(3)
SALES = pd.DataFrame({"date": DAYS, "sales": NOISE})


def fit_linear(data, **options):
    return Forecaster(model="linear", horizon=2, **options).fit(data)


def get_history(panel):
    """The visible values by (id, timestamp)."""
    ids = [None] if panel.ids is None else panel.ids
    return {
        (series_id, timestamp): pytest.approx(value, nan_ok=True)
        for series, series_id in enumerate(ids)
        for value, timestamp in zip(
            panel.get_values(series),
            panel.calendar.to_timestamps(panel.starts[series] + np.arange(panel.lengths[series])),
            strict=True,
        )
    }


def get_values(model, data):
    return load_history(model, data, require_continuation=True)[0].get_values(0)


@cache
def make_source(kind):
    """A table in time order, and its options."""
    random = np.random.default_rng(1)
    lines = pd.DataFrame({"date": DAYS.repeat(random.integers(4, 9, len(DAYS)))})
    lines = lines.assign(sales=random.normal(50, 5, len(lines)), store=random.choice(["a", "b"], len(lines)))
    timed = lines.assign(date=lines["date"] + pd.to_timedelta(random.integers(9 * 3600, 19 * 3600, len(lines)), "s"))
    timed, sparse = timed.sort_values("date"), pd.concat([SALES.assign(item=item) for item in "abc"])
    return {
        "daily with codes": (SALES.assign(sales=np.where(random.random(len(DAYS)) < 0.1, 9999, NOISE)), {}),
        "weekly sum": (
            SALES.assign(heat=NOISE[::-1], sales=SALES["sales"].mask(SALES.index % 9 == 4)),
            {"freq": "W", "past": "heat"},
        ),
        "weekly mean": (SALES, {"freq": "W-WED", "aggregate": "mean"}),
        "monthly max": (SALES, {"freq": "MS", "aggregate": "max"}),
        "dated lines": (lines, {"id": "store"}),
        "timed lines": (timed, {"id": "store"}),
        "weekly count": (timed, {"freq": "W", "aggregate": "count"}),
        "sparse items": (sparse[random.random(len(sparse)) < 0.3].sort_values("date"), {}),
    }[kind]


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    "kind",
    [
        "daily with codes",
        "weekly sum",
        "weekly mean",
        "monthly max",
        "dated lines",
        "timed lines",
        "weekly count",
        "sparse items",
    ],
)
def test_pieces_equal_one_update_and_predict_and_one_fit(kind, seed, tmp_path):
    (table, options), random = make_source(kind), np.random.default_rng(seed)
    cuts = [*np.sort(random.choice(range(len(table) * 9 // 10, len(table)), 5, replace=False)), len(table)]
    expected = get_history(fit_linear(table, **options).fitted.panel)
    whole = fit_linear(table[: cuts[0]], **options)
    whole.save(tmp_path / "model.safetensors")

    assert get_history(load_history(whole, table[cuts[0] :])[0]) == expected
    for rows in (table[cuts[0] :], table[cuts[0] :], table):  # sending rows again changes nothing
        whole.update(rows)
        assert get_history(whole.fitted.panel) == expected
    for start, stop in itertools.pairwise(cuts):
        model = load(tmp_path / "model.safetensors")
        model.update(table[start:stop])
        model.save(tmp_path / "model.safetensors")
    assert get_history(model.fitted.panel) == expected


@pytest.mark.parametrize(("row_count", "has_schema"), [(262, True), (259, False)])
def test_weekly_sums_updated_one_day_at_a_time(row_count, has_schema):
    table = SALES.assign(sales=100)
    model = fit_linear(table[:row_count], freq="W", aggregate="sum")
    if not has_schema:  # as a file of format 1 loads
        model._fitted = replace(model.fitted, panel=replace(model.fitted.panel, schema=TableSchema()))
    for row in range(row_count, 275):
        model.update(table[row : row + 1])
    assert model.fitted.panel.get_values(0).tolist() == [700] * (275 // 7)
    assert model.predict()["ds"].iloc[0] == DAYS[-1]


@pytest.mark.parametrize("count", [1, 2, 6])
def test_rows_that_are_already_totals_are_not_summed_again(count):
    model, totals = fit_linear(SALES[:230], freq="W"), read(SALES, freq="W")
    np.testing.assert_allclose(get_values(model, totals[32 : 32 + count]), totals["y"][: 32 + count])


def test_part_of_a_saved_week_does_not_replace_it():
    model = fit_linear(SALES[:266], freq="W")
    np.testing.assert_allclose(get_values(model, SALES[255:]), read(SALES, freq="W")["y"])


@pytest.mark.parametrize("options", [{}, {"aggregate": "sum"}, {"fill": "zero"}])
def test_saved_rows_between_an_old_and_a_new_row_stay(options):
    model = fit_linear(SALES[:200], **options)
    np.testing.assert_array_equal(load_history(model, SALES.iloc[[100, 200]])[0].get_values(0), NOISE[:201])


def test_long_gap_before_newer_order_lines_is_not_zero():
    table, _ = make_source("dated lines")
    model = fit_linear(table[table["date"] < DAYS[200]])
    values = get_values(model, table[table["date"] >= DAYS[250]])
    assert np.isnan(values[200:250]).all() and (values[250:] > 100).all()


@pytest.mark.parametrize("code", [9999, -200])
def test_codes_are_remembered(code):
    model = fit_linear(SALES[:200].assign(sales=np.where(np.arange(200) % 50 == 7, code, NOISE[:200])))
    assert get_values(model, SALES[200:202].assign(sales=[51, code]))[-1] == 51
    assert model.fitted.panel.schema.missing_codes == {"y": [code]}


def test_code_after_cutoff_changes_nothing():
    model, table = fit_linear(SALES[:200]), SALES.copy()
    table.loc[240, "sales"] = 9999
    expected = model.predict(table, cutoff=DAYS[240])
    table.loc[251, "sales"] = 9999
    pd.testing.assert_frame_equal(model.predict(table, cutoff=DAYS[240]), expected)
    np.testing.assert_allclose(expected["forecast"], 50, atol=3)


def test_another_column_does_not_continue_the_target(tmp_path):
    model, other = fit_linear(SALES[:200]), SALES[170:210].rename(columns={"sales": "temperature"})
    other.to_csv(tmp_path / "other.csv", index=False)
    for data in (other, tmp_path / "other.csv", other.set_index("date")["temperature"]):
        with pytest.raises(DataError, match=r"'sales'.*'temperature'.*--target"):
            model.update(data)
    other.to_csv(tmp_path / "headerless.csv", index=False, header=False)
    for data in (tmp_path / "headerless.csv", other.set_axis(["ds", "y"], axis=1), SALES[:210].assign(value=1)):
        np.testing.assert_array_equal(get_values(model, data), NOISE[:210])
    assert model.update(other, target="temperature").rows == 10


@pytest.mark.parametrize(
    ("saved", "newer", "factor"),
    [
        ("{}%".format, lambda value: value / 100, 1),
        ("{}%".format, float, 1),
        (lambda value: value / 100, "{}%".format, 0.01),
        (lambda value: value * 1e6, "{}m".format, 1e6),
        ("${}".format, float, 1),
        ("${}".format, "€{}".format, None),
        ("{}%".format, lambda value: value / 10, None),
    ],
)
def test_newer_rows_take_the_saved_scale(saved, newer, factor):
    model = fit_linear(SALES[:200].assign(sales=list(map(saved, NOISE[:200]))))
    rows = SALES[200:203].assign(sales=list(map(newer, NOISE[200:203])))
    if factor:
        np.testing.assert_allclose(get_values(model, rows), factor * NOISE[:203])
    else:
        with pytest.raises(DataError, match=r"[€%]"):
            model.update(rows)


@pytest.mark.parametrize(
    ("zone", "start"),
    [("Europe/Berlin", "2024-03-10"), ("America/New_York", "2024-10-13"), ("Europe/London", "2024-03-10")],
)
def test_peak_keeps_its_local_hour_after_a_clock_change(zone, start, tmp_path):
    times = pd.date_range(start, periods=24 * 28, freq="h", tz=zone)
    table = pd.DataFrame({"time": times.astype(str), "load": np.where(times.hour == 18, 90.0, 50.0)})
    model = fit_linear(table[: 24 * 18])
    forecast = model.predict(table[24 * 18 :], horizon=24)
    model.update(table[24 * 18 :])
    model.save(tmp_path / "model.safetensors")
    for result in (forecast, load(tmp_path / "model.safetensors").predict(horizon=24)):
        assert result["ds"].iloc[0] == times[-1] + pd.Timedelta("1h")
        assert result["ds"][result["forecast"].idxmax()].tz_convert(zone).hour == 18


def test_rows_exported_in_utc_are_only_converted():
    times = pd.date_range("2024-01-10", periods=24 * 20, freq="h", tz="Europe/Berlin")
    model = fit_linear(pd.DataFrame({"time": times[:400].astype(str), "load": times.hour[:400]}))
    newer = pd.DataFrame({"time": times[400:].tz_convert("UTC").astype(str), "load": times.hour[400:]})
    np.testing.assert_array_equal(get_values(model, newer), times.hour)


@pytest.mark.parametrize(
    ("saved", "newer"),
    [("001/00003", "1/3"), ("North", "North\xa0"), ("North", "NORTH"), ("07", 7), ("A-1", "A\u20131"), ("1.10", 1.1)],
)
def test_respelled_id_is_the_same_series(saved, newer):
    model = fit_linear(pd.concat([SALES[:60].assign(store=saved), SALES[:60].assign(store="other")]))
    model.update(SALES[60:61].assign(store=newer))
    assert dict(zip(model.fitted.panel.ids, model.fitted.panel.lengths, strict=True)) == {saved: 61, "other": 60}


def test_id_with_two_possible_spellings_is_rejected():
    model = fit_linear(pd.concat([SALES[:60].assign(store=store) for store in ("01", "001")]))
    with pytest.raises(DataError, match="'001' or '01'"):
        model.update(SALES[60:61].assign(store="1"))


def test_series_without_newer_rows_are_named():
    model = fit_linear(pd.concat([SALES[:60].assign(store=f"s{index}") for index in range(12)]))
    notes = " ".join(model.predict(SALES[60:61].assign(store="s0")).attrs["notes"])
    assert all(f"'s{index}'" in notes for index in range(1, 12))


@pytest.mark.parametrize("newer", [[0, 0, 0, 2], [0, 3], [0, 0, 0, 0, 0, 0, 0, 0, 1]])
def test_undated_rows_follow_a_sparse_series(newer):
    values = np.where(np.arange(200) % 13 == 12, NOISE[:200], 0)
    np.testing.assert_array_equal(get_values(fit_linear(values), newer), [*values, *newer])


@pytest.mark.parametrize("count", [1, 5, 80])
def test_undated_rows_are_never_added_twice(count):
    model = fit_linear(NOISE[:200])
    model.update(NOISE[: 200 + count])
    with pytest.raises(DataError, match="added already"):
        model.update(NOISE[200 : 200 + count])


def test_undated_rows_may_overlap_the_last_saved_ones():
    model = fit_linear(NOISE[:200])
    np.testing.assert_array_equal(get_values(model, NOISE[150:210]), NOISE[:210])
    with pytest.raises(DataError, match="unclear"):
        model.update(NOISE[:10])


@pytest.mark.parametrize("date", ["2042-03-02", "2020-01-01"])
def test_lone_row_far_from_the_history_is_rejected(date):
    with pytest.raises(DataError, match=f"The row at {date} is far"):
        fit_linear(SALES).predict(pd.DataFrame({"date": [date], "sales": 50}))


def test_newer_rows_of_known_series_need_no_static_column():
    table = pd.concat([SALES.assign(store="a", size="big"), SALES.assign(store="b", size="small", sales=NOISE / 2)])
    model = fit_linear(table[table["date"] < DAYS[-3]], id="store", static="size")
    newer = table[table["date"] >= DAYS[-3]]
    pd.testing.assert_frame_equal(model.predict(newer.drop(columns="size")), model.predict(newer))
    with pytest.raises(DataError, match="size"):
        model.predict(newer.drop(columns="size").replace({"store": {"b": "c"}}))


def test_two_daily_means_continue_a_model_of_hourly_rows():
    model = fit_linear(pd.DataFrame({"time": pd.date_range("2024", periods=966, freq="h"), "load": 40.0}), freq="D")
    means = pd.DataFrame({"time": pd.date_range("2024-02-10", periods=2), "load": [41, 42]})
    assert list(get_values(model, means)[-3:]) == [40, 41, 42]


def test_wide_table_with_one_newer_column():
    months = pd.date_range("2019", periods=41, freq="MS").strftime("%Y-%m")
    table = pd.DataFrame({"item": ["a", "b"]} | dict(zip(months, NOISE[:82].reshape(-1, 2), strict=True)))
    assert list(get_values(fit_linear(table.iloc[:, :-1]), table.iloc[:, [0, -1]])) == list(NOISE[:82:2])


def test_error_in_newer_rows_gives_the_source_row(tmp_path):
    (tmp_path / "newer.csv").write_text("Title\ndate,sales\n2263-10-09 08:00,5\n2023-10-09 09:00,5\n")
    model = fit_linear(SALES.assign(date=pd.date_range(end="2023-10-09 09:00", periods=len(DAYS), freq="min")))
    with pytest.raises(DataError, match="ends at row 3,"):
        model.predict(tmp_path / "newer.csv")


def test_skipped_series_does_not_set_the_dates_of_a_zoned_panel():
    table = SALES.assign(date=DAYS.tz_localize("Europe/Berlin"), price=NOISE[::-1])
    early = table[:202].assign(store="early", sales=table["sales"][:200])
    forecast = fit_linear(pd.concat([early, table.assign(store="late")]), id="store", future="price").predict()
    assert list(forecast.attrs["skipped"]) == ["late"]
    assert list(forecast["ds"]) == list(table["date"][200:202])
