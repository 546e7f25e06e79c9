import numpy as np
import pandas as pd
import pytest
from samples import QUICK, get_forecast_values, make_frame, make_wave

import attncast
from attncast import DataError, Forecaster

EVENTS = pd.DataFrame(
    [
        ("sale", "2020-02-13", "2020-02-15"),
        ("closed", "2020-03-20", None),
        ("Sale", "2020-05-19", "2020-05-22"),
        ("closed", "2020-07-14", "2020-07-15"),
        ("sale", "2020-10-28", "2020-10-29"),
        ("closed", "2020-10-31", None),
    ],
    columns=["name", "start", "end"],
)
HISTORY = make_frame(make_wave(300, level=100))  # to 26 October
for event_name, start, end in EVENTS.fillna({"end": EVENTS["start"]}).itertuples(index=False):
    HISTORY.loc[HISTORY["ds"].between(start, end), "y"] *= 0 if event_name == "closed" else 1.5
EXPECTED = make_wave(307, level=100)[-7:] * [1, 1.5, 1.5, 1, 0, 1, 1]


def fit_forecaster(events, history=HISTORY, **settings):
    return Forecaster(**{"model": "linear", **settings}, horizon=7, events=events).fit(history)


@pytest.mark.parametrize("model", ["linear", "gru"])
def test_events_reach_the_forecast(model):
    np.testing.assert_allclose(fit_forecaster(EVENTS, model=model, **QUICK).predict()["forecast"], EXPECTED, rtol=0.04)


def list_days():
    ranges = EVENTS.fillna({"end": EVENTS["start"]}).itertuples(index=False)
    return pd.DataFrame([(day, name) for name, start, end in ranges for day in pd.date_range(start, end)])


@pytest.mark.parametrize(
    "content",
    [
        EVENTS.to_csv(index=False).encode(),
        EVENTS.rename(columns={"name": "活动", "start": "开始", "end": "结束"}).to_csv(index=False).encode("utf-8-sig"),
        EVENTS[["end", "start", "name"]].assign(comment="see 2019-01-01 memo").to_csv(index=False).encode(),
        list_days().to_csv(index=False, sep=";", header=["Datum", "Anlass"], date_format="%d.%m.%Y").encode(),
        list_days().to_csv(index=False, header=["date", "event"], date_format="%m/%d/%Y").encode(),
    ],
    ids=["plain", "chinese", "reordered", "german", "american"],
)
def test_saved_model_needs_no_events_file(content, tmp_path):
    (path := tmp_path / "events.csv").write_bytes(content)
    fit_forecaster(path).save(tmp_path / "model.safetensors")
    path.unlink()
    np.testing.assert_allclose(attncast.load(tmp_path / "model.safetensors").predict()["forecast"], EXPECTED, rtol=0.04)


def test_prophet_windows_extend_a_date():
    starts = pd.to_datetime(EVENTS["start"])
    lengths = (pd.to_datetime(EVENTS["end"]) - starts).dt.days.fillna(0)
    events = pd.DataFrame({"holiday": EVENTS["name"], "ds": starts, "lower_window": 0, "upper_window": lengths})
    np.testing.assert_allclose(fit_forecaster(events).predict()["forecast"], EXPECTED, rtol=0.04)


@pytest.mark.parametrize(
    ("events", "message"),
    [
        ({"name": ["a", "b"], "date": ["03/04/2020", "05/06/2020"]}, "which part is the day"),
        ({"name": ["a", "b", "c"], "date": ["2020-03-04", "2020-03-05", "soon"]}, "'soon'"),
        ({"name": ["a", "b"], "date": ["2020-03-04", None]}, "no date"),
        ({"name": ["a"], "start": ["2020-03-04"], "end": ["2020-03-01"]}, "ends before"),
        ({"name": ["a"], "date": ["2020-03-04"], "store": ["A"]}, "'store'"),
        ({"name": ["a"], "size": [3]}, "a name and a date"),
    ],
)
def test_invalid_events_table_is_refused(events, message):
    with pytest.raises(DataError, match=message):
        fit_forecaster(events)


def test_note_names_an_event_with_no_history():
    assert any("'launch'" in note for note in fit_forecaster({"name": ["launch"], "date": ["2020-10-30"]}).notes)


def test_excluded_values_change_nothing():
    table = make_frame(make_wave(2000, 24), "h")

    def forecast(factor):
        changed = table.assign(y=table["y"].mask(table["ds"].between("2020-03-10", "2020-03-18 23:00"), factor))
        forecaster = Forecaster(model="linear", exclude=("2020-03-10", "2020-03-18")).fit(changed[:-30])
        forecasts = [forecaster.predict(), forecaster.predict(changed)]
        forecaster.update(changed)
        return get_forecast_values(pd.concat([*forecasts, forecaster.predict()]))

    np.testing.assert_array_equal(forecast(1.0), forecast(500.0))


def test_excluded_months_do_not_recur():
    table = make_frame(make_wave(86, 12, level=100), "MS", "2015-01-01")
    expected = table["y"][-12:].copy()
    table.loc[table["ds"].between("2020-04-01", "2020-07-01"), "y"] *= 0.3
    forecaster = Forecaster(horizon=12, exclude=("2020-04", "2020-07")).fit(table[:-12])
    np.testing.assert_allclose(forecaster.predict()["forecast"], expected, rtol=0.02)
    assert any(note.startswith("4 rows are excluded") for note in forecaster.notes)
    with pytest.raises(DataError, match="before its start"):
        Forecaster(exclude=("2020-07", "2020-04")).fit(table)
