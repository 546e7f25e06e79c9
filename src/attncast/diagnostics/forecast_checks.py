"""Checks of the test forecasts: skill, shape and interval coverage."""

import numpy as np

from attncast.diagnostics.context import DiagnosticContext, Finding
from attncast.evaluation.metrics import subtract_group_means
from attncast.pipeline.quantiles import QuantileForecast

BIAS_Z = 3.0  # strict, since a run of residuals with one sign spans several blocks of the test
MIN_ORIGINS = 8
MAX_LAG_RATIO = 0.5  # the forecast's distance from the last value, over the actual's
MAX_FLAT_RATIO = 0.3  # the forecast's spread over the actuals'
MIN_BIAS_FRACTION = 0.15  # of the error, that a constant shift would remove
MIN_SHIFT_RATIO, LARGE_SHIFT_RATIO = 1.5, 2.5  # test error over validation error
MIN_GROWTH_RATIO = 1.25  # the growth of the error over that of the baseline's
MIN_MISS_RATIO = 1.6  # the fraction outside an interval, over the nominal one
MIN_COVERAGE_DEFICIT = 7.0  # percentage points


def check_skill(context: DiagnosticContext) -> Finding:
    if not context.lacks_skill:
        return None
    baseline = context.trial.baselines[str(context.verdict.baseline)].description
    return [t"The test shows no gain over {baseline}."], [
        t"Add what drives the series with --future or --past, or give more history.",
        t"If neither helps, it may be unpredictable from its past: rely on the intervals.",
    ]


def check_lag(context: DiagnosticContext) -> Finding:
    trial = context.trial
    forecast, actual, last = trial.forecasts["forecast"][:, 0], trial.actual[:, 0], trial.forecasts["naive"][:, 0]
    changed = ~np.isnan(actual) & (actual != last)
    if not context.lacks_skill or changed.sum() < max(MIN_ORIGINS, len(changed) / 4):
        return None
    forecast_changes, series = np.abs(forecast - last)[changed], trial.origins.series[changed]
    # Excludes a constant forecast of a series that often returns to that constant.
    follows_last = np.bincount(series, forecast_changes) < _sum_deviations(last[changed], series) / 2
    ratio = np.median(forecast_changes / np.abs(actual - last)[changed])
    if ratio > MAX_LAG_RATIO or follows_last[series].mean() < 0.5:
        return None
    return [
        t"The forecast copies the last value one step late: "
        t"its first step typically moves {ratio:.0%} as far from that value as the series does."
    ], [t"Try --difference, a lead time with --lead, or a longer --window; or the series is unpredictable."]


def check_flatness(context: DiagnosticContext) -> Finding:
    if not (excess := context.excess):
        return None
    sample = context.sample
    observed = ~np.isnan(sample.actual)
    origins = np.nonzero(observed)[0]
    for groups in (sample.origins.series[origins], origins):  # flat over a series, or within each forecast
        actual, forecast, baseline = (
            _sum_deviations(values[observed], groups)
            for values in (sample.actual, sample.forecasts["forecast"], sample.forecasts[excess.column])
        )
        if not (varies := actual > 0).any():
            continue
        ratio, baseline_ratio = (np.median(spread[varies] / actual[varies]) for spread in (forecast, baseline))
        if ratio < MAX_FLAT_RATIO and baseline_ratio > max(2 * ratio, MAX_FLAT_RATIO):
            return [t"The forecast varies {ratio:.0%} as much as the series does.", excess.sentence], [
                t"Try another --scaling, more --steps of training, more --hidden units, or --smooth 3."
            ]
    return None


def check_bias(context: DiagnosticContext) -> Finding:
    if context.is_mean_forecast:
        return None
    residuals = context.residuals
    shift = np.nanmedian(residuals)
    gain = 1 - np.nanmean(np.abs(residuals - shift)) / max(np.nanmean(np.abs(residuals)), 1e-300)
    signs = np.sign(residuals) * np.sign(shift)
    if gain < MIN_BIAS_FRACTION or not context.is_mean_positive(signs, context.trial, BIAS_Z):
        return None
    fraction = np.mean(signs[~np.isnan(signs)] > 0)
    return [
        t"The forecast is too low in {fraction:.0%} of the test's steps."
        if shift > 0
        else t"The forecast is too high in {fraction:.0%} of the test's steps.",
        t"A constant shift would remove {gain:.0%} of its error.",
    ], [t"Try --scaling window or --difference, or fit on the newest rows alone with --last."]


def check_test_shift(context: DiagnosticContext) -> Finding:
    ratio = None if context.is_mean_forecast else context.test_error_ratio
    if ratio is None or ratio < (MIN_SHIFT_RATIO if context.is_poor else LARGE_SHIFT_RATIO):
        return None
    return [t"The scaled error on the test part is {ratio:.1f} times that on validation."], [
        t"If the series has changed, fit on the rows since with --last, or name the cause in --future."
    ]


def check_error_growth(context: DiagnosticContext) -> Finding:
    horizon, baseline = context.plan.horizon, context.verdict.baseline
    early, late = slice(max(horizon // 4, 1)), slice(-max(horizon // 4, 1), None)
    if horizon < 2 or baseline is None or not (excess := context.compute_excess(late)):
        return None
    errors = context.trial.compute_errors(), context.trial.compute_errors(baseline)
    if not all(np.nansum(values[:, early]) for values in errors):
        return None
    growth, naive_growth = (np.nanmean(values[:, late]) / np.nanmean(values[:, early]) for values in errors)
    if growth < MIN_GROWTH_RATIO * max(naive_growth, 1):
        return None
    return [
        t"The error grows {growth:.1f}-fold over the horizon, against {naive_growth:.1f}-fold for the naive forecast.",
        t"The last steps have {excess.fraction:.0%} more error than {excess.baseline}.",
    ], [
        t"Try a shorter --horizon or a longer --window."
        if context.settings.strategy == "direct"
        else t"Try --strategy direct, --noise 0.1 on the values fed back, or a shorter --horizon."
    ]


def check_coverage(context: DiagnosticContext) -> Finding:
    actual, forecast, sentences = context.trial.actual, QuantileForecast(context.trial.forecasts), []
    for level in forecast.levels:
        lower, upper = forecast.get_interval(level)
        misses = np.where(np.isnan(actual), np.nan, (actual < lower) | (actual > upper))
        coverage = 100 - 100 * np.nanmean(misses)
        is_low = coverage < level - MIN_COVERAGE_DEFICIT and 100 - coverage > MIN_MISS_RATIO * (100 - level)
        if is_low and context.is_mean_positive(misses - (1 - level / 100), context.trial):
            sentences.append(t"The {level:g}% interval held {coverage:.0f}% of the test's values.")
    if not sentences:
        return None
    if context.settings.intervals == "dropout":
        return sentences, [t"Use --intervals conformal: dropout measures the model's uncertainty, but not the noise."]
    return sentences, [
        t"The final intervals are calibrated on these errors too, but may still be too narrow.",
        t"Ask for a higher --level, or fit on the newest rows alone with --last.",
    ]


def _sum_deviations(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Each group's sum of absolute deviations from its mean."""
    return np.bincount(groups, np.abs(subtract_group_means(values, groups)))
