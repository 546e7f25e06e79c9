"""A forecast as users get it: one row for each series and step, with named columns and notes."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from attncast.config.settings import MAX_HORIZON
from attncast.data.covariates import Covariate
from attncast.data.future import add_future_covariates, describe_missing_future
from attncast.data.panel import Origins, Panel
from attncast.data.windows import cut_values
from attncast.effects.summary import describe_extrapolation
from attncast.errors import DataError
from attncast.formatting import format_list, truncate_notes
from attncast.models.ensemble import Ensemble
from attncast.pipeline.predict import predict_columns
from attncast.pipeline.quantiles import QuantileColumns
from attncast.translation import translate


class ForecastInput(NamedTuple):
    """A panel with its known-ahead values, and the origin of each series that can be forecast."""

    panel: Panel
    origins: Origins
    last_timestamp: pd.Timestamp | None  # of the series that ends last; exact in a zone with clock changes
    skipped: dict[int, str]  # the reason for each series that gets no forecast
    notes: tuple[str, ...] = ()  # from reading the history


def build_forecast_input(
    panel: Panel,
    covariates: tuple[Covariate, ...],
    step_count: int,
    future: pd.DataFrame | None = None,
    cutoff: Any = None,
    notes: Sequence[str] = (),
) -> ForecastInput:
    """Start after each series' last value, or after `cutoff`. An unusable series is skipped, unless all are."""
    origins, last_timestamp, empty_reason = panel.get_end_origins(), panel.latest, translate("it has no value")
    if cutoff is not None:
        origins = Origins(origins.series, panel.calendar.to_positions([cutoff])[0] + 1 - panel.starts)
        panel, last_timestamp = panel.mask_from(origins.rows), cutoff
        empty_reason = translate(t"it has no value up to {cutoff} in the available history")
    if future is not None:
        panel = add_future_covariates(panel, origins.rows + 2 * step_count + 1, future, covariates)
    skipped = describe_missing_future(panel, origins, step_count, covariates)
    skipped |= dict.fromkeys(np.flatnonzero(panel.find_last_observed(origins) == 0).tolist(), empty_reason)
    if len(skipped) == panel.series_count:
        series, reason = panel.describe_series(0), skipped[0]
        raise DataError(t"Cannot forecast {series}: {reason}.")
    origins = origins.take(~np.isin(origins.series, list(skipped)))
    return ForecastInput(panel, origins, last_timestamp, skipped, tuple(notes))


def count_forecast_steps(model: Ensemble, horizon: int | None) -> int:
    """The steps from an origin to the end of `horizon`, or of the trained horizon."""
    if horizon is not None and not (isinstance(horizon, int | np.integer) and 1 <= horizon <= MAX_HORIZON):
        raise DataError(t"horizon must be a whole number from 1 to {MAX_HORIZON:,}, not {horizon!r}.")
    return model.plan.gap + (horizon or model.plan.horizon)


def build_forecast_table(
    model: Ensemble, forecast_input: ForecastInput, columns: QuantileColumns, step_count: int, training_panel: Panel
) -> pd.DataFrame:
    """[unique_id], ds, `columns` and [fallback], with `attrs["notes"]` and `attrs["skipped"]`."""
    panel, origins, plan = forecast_input.panel, forecast_input.origins, model.plan
    timestamps, steps = build_forecast_timestamps(forecast_input, plan.gap, step_count)
    forecast = predict_columns(model, panel, origins, columns, int(steps.max()) + 1)
    table = {} if panel.ids is None else {"unique_id": panel.ids[origins.series].repeat(steps.shape[1])}
    table |= {"ds": timestamps, **forecast.map_values(lambda values: np.take_along_axis(values, steps, 1).ravel())}

    if panel.ids is not None and (too_short := _find_short_series(model, forecast_input)).any():
        table["fallback"] = np.where(too_short, "smoothing", "").repeat(steps.shape[1])
    frame = pd.DataFrame(table, copy=False)
    frame.attrs = describe_forecast(model, forecast_input, step_count, training_panel)
    return frame


def describe_forecast(
    model: Ensemble, forecast_input: ForecastInput, step_count: int, training_panel: Panel
) -> dict[Hashable, Any]:
    """The `attrs` of a table of forecasts: its notes, and the reason for each skipped series."""
    ids = forecast_input.panel.ids
    return {
        "notes": list(_generate_notes(model, forecast_input, step_count, training_panel)),
        "skipped": {str(ids[index]): reason for index, reason in forecast_input.skipped.items() if ids is not None},
    }


def _find_short_series(model: Ensemble, forecast_input: ForecastInput) -> np.ndarray:
    panel, origins, plan = forecast_input.panel, forecast_input.origins, model.plan
    history = cut_values(panel, Origins(origins.series, panel.find_last_observed(origins) - plan.context), plan.context)
    return np.count_nonzero(~np.isnan(history), axis=1) < model.min_observed_count


def build_forecast_timestamps(forecast_input: ForecastInput, gap: int, step_count: int) -> tuple[pd.Index, np.ndarray]:
    """The forecast's timestamps, flattened, and the step of each on the local-time grid: (origins, horizon)."""
    calendar, positions = forecast_input.panel.calendar, forecast_input.panel.to_positions(forecast_input.origins)
    if calendar.zone is None:
        steps = np.tile(np.arange(gap, step_count), (len(positions), 1))
        return calendar.to_timestamps((positions[:, None] + steps).ravel()), steps
    starts, inverse = np.unique(positions, return_inverse=True)
    cutoffs, horizon = list(calendar.to_timestamps(starts - 1)), step_count - gap
    latest = forecast_input.last_timestamp
    if latest is not None and calendar.to_positions([latest])[0] + 1 == starts[-1]:  # unless its series is skipped
        cutoffs[-1] = latest
    first, *others = (calendar.get_next_timestamps(cutoff, step_count)[gap:] for cutoff in cutoffs)
    timestamps = first.append(others)[(inverse[:, None] * horizon + np.arange(horizon)).ravel()]
    return timestamps, np.maximum(calendar.to_positions(timestamps).reshape(-1, horizon) - positions[:, None], 0)


def format_series_list(panel: Panel, series_indices: np.ndarray) -> str:
    """The series' names, for the start of a sentence."""
    if panel.ids is None or len(series_indices) == 1:
        return (name := panel.describe_series(series_indices[0]))[0].upper() + name[1:]
    count, names = len(series_indices), format_list(panel.ids[series_indices].astype(str).tolist(), limit=5)
    return translate(t"{count:,} series ({names})")


def _generate_notes(
    model: Ensemble, forecast_input: ForecastInput, step_count: int, training_panel: Panel
) -> Iterator[str]:
    panel, origins, plan = forecast_input.panel, forecast_input.origins, model.plan
    if len(new_series := np.flatnonzero(panel.match_series(training_panel) < 0)):
        series = format_series_list(panel, new_series)
        yield translate(t"{series}: not seen in training, so forecast on its own scale.")
    skipped = ((panel.describe_series(index), reason) for index, reason in forecast_input.skipped.items())
    yield from truncate_notes([translate(t"No forecast for {series}: {reason}.") for series, reason in skipped])
    if (too_short := _find_short_series(model, forecast_input)).any():
        series = format_series_list(panel, origins.series[too_short])
        yield translate(t"{series}: under {model.min_observed_count} values, so the fallback is smoothing.")
    if (gaps := origins.rows - panel.find_last_observed(origins)).any():
        series, gap = format_series_list(panel, origins.series[gaps > 0]), gaps.max()
        yield translate(
            t"{series}: no value in the last {gap:,} steps before the forecast, "
            t"so it starts from the last observed values, with wider intervals."
        )
    if step_count > plan.output_length:
        yield translate(
            t"Past the {plan.output_length} trained steps the forecast rolls forward, "
            t"and its intervals are uncalibrated."
        )
    for covariate, codes in zip(model.specification.covariates, panel.covariates.T, strict=True):
        if covariate.categories is not None and (codes < 0).any():
            yield translate(
                t"Column {covariate.name!r} holds labels that training did not see; they count as no label."
            )
    yield from describe_extrapolation(model.effects, panel, origins, step_count)
    yield from forecast_input.notes
