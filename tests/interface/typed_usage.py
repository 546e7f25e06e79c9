"""Checked by mypy, never run. An unused `type: ignore` is an error, so each one asserts that mypy flags its line."""

import attncast

model = attncast.Forecaster(horizon=3, model="gru", level=90, future=["promo"], target="sales", config="a.toml")
model.fit("sales.csv", sheet=2).predict(horizon=2, level=[50, 80])

attncast.Forecaster(horizn=3)  # type: ignore[call-arg]
attncast.Forecaster(horizon="3")  # type: ignore[arg-type]
attncast.Forecaster(model="transformer")  # type: ignore[arg-type]
model.fit("sales.csv", horizon=3)  # type: ignore[call-arg]
attncast.backtest("sales.csv", horizn=3)  # type: ignore[call-arg]
attncast.read("sales.csv", shet=1)  # type: ignore[call-arg]
attncast.Forcaster()  # type: ignore[attr-defined]
