"""Checks of the data for a leaked target, and for outliers, trend and gaps that affect the forecast."""

from dataclasses import replace

import numpy as np
import pandas as pd

from attncast.diagnostics.context import MIN_EXCESS, DiagnosticContext, Finding
from attncast.diagnostics.forecast_checks import check_bias
from attncast.pipeline.predict import predict_columns
from attncast.pipeline.quantiles import QuantileColumns

OUTLIER_Z = 6.0  # robust standard deviations
MAD_TO_STD = 1.4826
MIN_SPREAD_RATIO = 1.5  # the standard deviation with outliers over that without them
MIN_TREND_R2 = 0.5
MIN_MISSING_FRACTION = 0.2
ONE_SIDED_Z = 1.645  # gaps and outliers can only raise the error
LEAK_CORRELATION = 0.99
TRACKING_CORRELATION = 0.5  # of the changes, for a column that follows a random walk
MIN_LEAK_ROWS, MAX_LEAK_ROWS = 20, 2000


def check_target_leak(context: DiagnosticContext) -> Finding:
    panel, sentences = context.trial.panel, []
    for column, covariate in enumerate(context.holdout.dataset.covariates):
        if covariate.role != "future" or covariate.categories is not None:
            continue
        rows = [panel.bounds[index] + np.arange(panel.lengths[index])[-MAX_LEAK_ROWS:] for index in context.series]
        correlations = [_correlate_same_step(panel.values[own], panel.covariates[own, column]) for own in rows]
        level, change = np.median(correlations, 0) if correlations else (0, 0)
        # Nothing that is known ahead can follow a random walk, as a share's same-day high follows its close.
        follows_walk = (
            context.verdict.baseline == "naive" and level > LEAK_CORRELATION and change > TRACKING_CORRELATION
        )
        if change > LEAK_CORRELATION or follows_walk:
            sentences.append(
                t"Column {covariate.name!r} gives the answer away: it has a rank correlation of {change:.2f} "
                t"with the target's change in the same step."
            )
    if not sentences:
        return None
    return sentences, [
        t"Unless its values are really known in advance, the test error is too low: name it in --past, not --future."
    ]


def check_outliers(context: DiagnosticContext) -> Finding:
    settings = context.settings
    if settings.outliers != "keep":
        return None
    masks = {index: _find_outliers(values, context.plan.season) for index, values in context.series.items()}
    spread_ratio = np.median([
        np.nanstd(values) / np.nanstd(values[~masks[index]]) if masks[index].any() else 1.0
        for index, values in context.series.items()
    ])  # fmt: skip
    if spread_ratio < MIN_SPREAD_RATIO:
        return None
    excess = _compute_significant_excess(context, *_compute_masked_errors(context, masks))
    # Masking does not refit a scaler that was fitted on the outliers, so then the test error alone decides.
    if excess is None and not (context.is_poor and settings.scaling not in ("window", "robust")):
        return None
    percent = 100 * np.concatenate([*masks.values()]).mean()
    return [
        t"Outliers ({percent:.2g}% of the steps) widen the spread {spread_ratio:.1f}-fold.",
        t"The error is {excess:.0%} higher than with them masked." if excess else None,
    ], [
        t"Clip them with --outliers robust.",
        t"Or try --scaling robust." if settings.scaling != "robust" else None,
        t"`attncast anomalies` lists them.",
    ]


def check_trend(context: DiagnosticContext) -> Finding:
    settings = context.settings
    if settings.difference or not context.excess:
        return None
    correlations = np.array([_correlate_with_time(values) for values in context.series.values()])
    r2, direction = np.median(correlations**2), np.sign(np.median(correlations))
    # Window scaling removes the trend's level, so it matters only if the forecast lags behind the trend.
    has_fixed_scale = settings.scaling != "window"
    lags_trend = check_bias(context) and np.sign(np.nanmedian(context.residuals)) == direction
    if r2 < MIN_TREND_R2 or not (has_fixed_scale or lags_trend):
        return None
    return [
        t"A rising line explains {r2:.0%} of the series' variance."
        if direction > 0
        else t"A falling line explains {r2:.0%} of the series' variance.",
        context.excess.sentence,
    ], [
        t"Try --scaling window or --difference." if has_fixed_scale else t"Try --difference.",
        None if settings.calendar else t"Leave the --calendar features on.",
    ]


def check_gaps(context: DiagnosticContext) -> Finding:
    if (fraction := np.isnan(np.concatenate([*context.series.values()])).mean()) <= MIN_MISSING_FRACTION:
        return None
    # The missing values are unknown, so their effect is estimated by masking the same pattern elsewhere.
    masks = {index: np.roll(np.isnan(values), len(values) // 3) for index, values in context.series.items()}
    errors, masked_errors = _compute_masked_errors(context, masks)
    excess = _compute_significant_excess(context, masked_errors, errors)
    if excess is None and not context.is_poor:
        return None
    return [
        t"{fraction:.0%} of the steps have no value.",
        t"As many gaps again would add {excess:.0%} to the error." if excess else None,
    ], [t"Try a coarser --freq, another --fill, or only the newest rows with --last."]


def _correlate_same_step(target: np.ndarray, covariate: np.ndarray) -> tuple[float, float]:
    """The absolute rank correlation of the levels, and the highest one with the target's change.

    Ties limit that of a flag, such as a promotion, to below `LEAK_CORRELATION`.
    """
    columns = pd.DataFrame({"y": target, "x": covariate})
    changes = columns.diff()
    columns = columns.assign(dy=changes["y"], relative=changes["y"] / columns["y"].shift().abs(), dx=changes["x"])
    matrix = columns.corr("spearman", MIN_LEAK_ROWS).abs().fillna(0)
    return matrix.loc["x", "y"], matrix.loc[["x", "dx"], ["dy", "relative"]].to_numpy().max()


def _find_outliers(values: np.ndarray, season: int) -> np.ndarray:
    """A mask of the outliers. A peak that recurs every `season` steps is not one."""
    distances = np.abs(values - np.nanmedian(values))
    is_far = distances > (OUTLIER_Z * MAD_TO_STD * np.nanmedian(distances) or np.inf)
    return is_far & ~(np.roll(is_far, season) & np.roll(is_far, -season))


def _compute_masked_errors(context: DiagnosticContext, masks: dict[int, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The sample's errors in the series of `masks`: as tested, and with the marked rows masked in the input."""
    sample, panel = context.sample, context.test.panel
    masked = panel.mask_values(np.concatenate([panel.bounds[index] + np.flatnonzero(masks[index]) for index in masks]))
    columns = predict_columns(context.test.model, masked, sample.origins, QuantileColumns.from_levels(()))
    forecast = columns.median[:, context.plan.gap :]
    actual = np.where(np.isin(sample.origins.series, list(masks))[:, None], sample.actual, np.nan)
    both = replace(sample, actual=actual, forecasts=sample.forecasts | {"masked": forecast})
    return both.compute_losses(), both.compute_losses("masked")


def _compute_significant_excess(context: DiagnosticContext, errors: np.ndarray, reference: np.ndarray) -> float | None:
    """The fraction by which `errors` exceed `reference`; None unless it is significant and over `MIN_EXCESS`."""
    if not np.nansum(reference) or not context.is_mean_positive(errors - reference, context.sample, ONE_SIDED_Z):
        return None
    return excess if (excess := float(np.nansum(errors - reference) / np.nansum(reference))) > MIN_EXCESS else None


def _correlate_with_time(values: np.ndarray) -> float:
    rows = np.flatnonzero(~np.isnan(values))
    return float(np.corrcoef(rows, values[rows])[0, 1]) if np.ptp(values[rows]) else 0.0
