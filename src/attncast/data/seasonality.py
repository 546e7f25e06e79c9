"""Season detection: the calendar and the autocorrelation propose lengths, and an F-test confirms them."""

from typing import NamedTuple

import numpy as np

from attncast.data.panel import Panel

MAX_ROWS = 40_000  # the newest rows suffice for any season that a window can hold
MAX_SERIES = 24
CALENDAR_THRESHOLDS = (1.3, 3.0)  # z-scores, at 100 rows and at 400
PEAK_THRESHOLD = 4.5  # higher, because an autocorrelation peak is selected from many lags
MIN_HOURLY_VARIANCE = 0.1  # fraction of the daily season's variance below which an hourly season is part of it
MIN_EXPLAINED_VARIANCE = 0.005  # fraction of the residual variance
MAX_NETWORK_PERIOD = 5000
# What undated rows with these seasons usually are: daily, weekly, hourly, half-hourly or 15-minute data.
USUAL_PERIODS = {7: (7, 365.25, 1), 52: (1, 52.0, 0)} | {day: (day, 7.0 * day, day) for day in (24, 48, 96)}


class Season(NamedTuple):
    length: int
    name: str | None  # the calendar cycle, such as "week"


def compute_autocorrelation(values: np.ndarray, max_lag: int) -> np.ndarray:
    """Autocorrelation at lags 0 to `max_lag`, ignoring missing values."""
    centred = np.nan_to_num(values - np.nanmean(values))
    size = 1 << int(len(values) + max_lag).bit_length()
    covariance = np.fft.irfft(np.abs(np.fft.rfft(centred, size)) ** 2)[: max_lag + 1]
    return covariance / covariance[0] if covariance[0] > 0 else np.zeros(max_lag + 1)


def compute_moving_mean(values: np.ndarray, width: int) -> np.ndarray:
    """Centred mean of the observed values. Rows near the ends use the nearest complete window."""
    width = min(width, len(values))
    sums, counts = (np.append(0, np.cumsum(part)) for part in (np.nan_to_num(values), ~np.isnan(values)))
    first = np.clip(np.arange(len(values)) - width // 2, 0, len(values) - width)
    with np.errstate(invalid="ignore", divide="ignore"):
        return (sums[first + width] - sums[first]) / (counts[first + width] - counts[first])


def remove_linear_trend(values: np.ndarray) -> np.ndarray:
    """`values` minus their least-squares line."""
    rows = np.flatnonzero(~np.isnan(values))
    time, centred = np.arange(len(values)) - rows.mean(), values - values[rows].mean()
    return centred - time * (time[rows] @ centred[rows]) / max(time[rows] @ time[rows], 1)


def compute_phase_means(values: np.ndarray, period: float) -> np.ndarray:
    """For each row, the mean of the values at the same phase of `period`."""
    phases, observed, size = (np.arange(len(values)) % period).astype(int), ~np.isnan(values), int(period) + 1
    counts = np.maximum(np.bincount(phases[observed], minlength=size), 1)
    return (np.bincount(phases[observed], values[observed], size) / counts)[phases]


def smooth_cycles(values: np.ndarray, weights: np.ndarray, period: int, cycle_count: int) -> np.ndarray:
    """The weighted mean, along the last axis, of the rows at the same phase within `cycle_count` cycles."""
    length, width = values.shape[-1], 2 * cycle_count + 1
    start, padded_length = (cycle_count + 1) * period, (-(-length // period) + width) * period

    def sum_windows(terms: np.ndarray) -> np.ndarray:
        padded = np.zeros((*terms.shape[:-1], padded_length), terms.dtype)
        padded[..., start : start + length] = terms
        sums = padded.reshape(*terms.shape[:-1], -1, period).cumsum(-2).reshape(padded.shape)
        return sums[..., width * period :][..., :length] - sums[..., :length]

    total = np.maximum(sum_windows(weights), 1e-9).astype(values.dtype)
    return sum_windows(values * weights.astype(values.dtype)) / total


def find_seasons(panel: Panel) -> tuple[Season, ...]:
    """The seasons that at least a quarter of the longest series share, shortest first."""
    longest, cycles = np.flatnonzero(panel.lengths >= np.median(panel.lengths)), panel.calendar.get_cycle_lengths()
    sample = longest[:: max(1, len(longest) // MAX_SERIES)].tolist()
    found = [season for index in sample for season in _find_series_seasons(panel.get_values(index)[-MAX_ROWS:], cycles)]
    common = {season for season in found if 4 * found.count(season) >= len(sample)}
    return tuple(sorted(common, key=lambda season: season.length))


def _find_series_seasons(values: np.ndarray, cycles: dict[str, float]) -> list[Season]:
    if np.count_nonzero(~np.isnan(values)) < 8:
        return []
    residuals = remove_linear_trend(values)
    if np.nanstd(residuals) <= 1e-9 * np.nanstd(values):
        return []
    seasons, variances = [], []
    for name, period in cycles.items():
        # Few rows cannot give a high z-score, and a calendar cycle is likely a priori.
        if _compute_z_score(residuals, period) > np.interp(len(values), [100, 400], CALENDAR_THRESHOLDS):
            seasons.append(Season(round(period), name))
            variances.append(np.nanvar(residuals - (residuals := _remove_season(residuals, period))))
    if [name for _, name in seasons[:2]] == ["hour", "day"] and variances[0] < MIN_HOURLY_VARIANCE * variances[1]:
        del seasons[0]
    while len(seasons) < 2 and (lag := _find_peak_lag(residuals, seasons)):
        seasons.append(Season(lag, None))
        residuals = _remove_season(residuals, lag)
    return seasons


def _remove_season(values: np.ndarray, period: float) -> np.ndarray:
    residuals = values - compute_phase_means(values - compute_moving_mean(values, round(period)), period)
    # An exact season leaves only rounding error, which must not yield another season.
    return residuals * (np.nanstd(residuals) > 1e-3 * np.nanstd(values))


def _compute_z_score(values: np.ndarray, period: float) -> float:
    """Significance of the differences between phase means, after removing the trend and the AR(1) component."""
    if period < 2 or np.count_nonzero(~np.isnan(values)) < 1.9 * period:
        return 0.0
    if period > 100 and period % 1:  # tested on block means, since a smooth cycle hardly changes from step to step
        block = round(period / 26)
        return _compute_z_score(compute_moving_mean(values, block)[block // 2 :: block], period / block)
    deviations = values - compute_moving_mean(values, round(period))
    deviations = np.clip(deviations, -5 * np.nanstd(deviations), 5 * np.nanstd(deviations))
    persistence = max(compute_autocorrelation(deviations - compute_phase_means(deviations, period), 1)[1], 0)
    innovations = deviations[1:] - persistence * deviations[:-1]
    observed = ~np.isnan(innovations)
    between, within = round(period) - 1, observed.sum() - round(period)  # degrees of freedom
    if within < 2 or not (variance := innovations[observed].var()):
        return 0.0
    unexplained = (innovations - compute_phase_means(innovations, period))[observed].var() / variance
    f_statistic = ((1 - unexplained) / between) / (max(unexplained, 1e-12) / within)
    if (f_statistic - 1) * between / within < MIN_EXPLAINED_VARIANCE:
        return 0.0
    # Paulson's normal approximation to the F distribution; importing scipy.special would slow every command.
    a, b, root = 2 / (9 * between), 2 / (9 * within), np.cbrt(f_statistic)
    return float(((1 - b) * root - (1 - a)) / np.sqrt(a + b * root**2))


def _find_peak_lag(values: np.ndarray, known: list[Season]) -> int | None:
    """The best-fitting lag among the prominent autocorrelation peaks, if the F-test confirms it."""
    correlation = compute_autocorrelation(values, min(len(values) // (8 if known else 3), 2000))
    lags = np.arange(2, len(correlation) - 1)
    peaks = lags[(correlation[lags] > correlation[lags - 1]) & (correlation[lags] >= correlation[lags + 1])]
    prominence = np.array([correlation[lag] - correlation[lag // 2 : lag].min() for lag in peaks])
    peaks = peaks[(prominence > max(0.1, 0.6 * prominence.max(initial=0))) & (correlation[peaks] > 0.1)]
    likely = {*peaks[:3], *peaks[np.argsort(-correlation[peaks])[:3]]}
    # Noise shifts a broad peak by a few steps, so adjacent lags are candidates too.
    nearby = {int(lag) for peak in likely for lag in peak + np.arange(-3, 4) if 12 * abs(lag - peak) <= peak}
    if not (candidates := sorted(nearby - {season.length for season in known})):
        return None
    deviations = values - compute_moving_mean(values, candidates[-1])
    variances = np.array([np.nanvar(deviations - compute_phase_means(deviations, lag)) for lag in candidates])
    # Each phase costs a parameter, so a multiple of the true period scores worse.
    lag = candidates[np.argmin(np.log(variances + 1e-6 * np.nanvar(values)) + 4 * np.array(candidates) / len(values))]
    return lag if _compute_z_score(values, lag) > PEAK_THRESHOLD else None


def choose_network_periods(
    seasons: tuple[Season, ...], cycles: dict[str, float], is_given: bool
) -> tuple[int, float, int]:
    """The pre-trained network's short and long period, and the steps in a day (0 for steps with no weekday).

    The network judges for itself whether a period matters, so the calendar's serve even where no test confirms
    them. A season that was given, or that the calendar does not explain, replaces them.
    """
    day, week, year = (cycles.get(name, 0) for name in ("day", "week", "year"))
    lengths = [season.length for season in seasons if season.length <= MAX_NETWORK_PERIOD]
    if seasons and seasons[0].name == "hour" and not is_given and 288 <= day <= MAX_NETWORK_PERIOD:
        return lengths[0], day, round(day)
    if day.is_integer() and 1 < day <= MAX_NETWORK_PERIOD:
        periods = round(day), week, round(day)
    elif week.is_integer() and not day and week:
        periods = round(week), year, int(week == 7)
    else:
        periods = (round(year), 0, 0) if year.is_integer() and 1 < year < 50 else (1, 0 if day else year, 0)
    if not is_given and (not seasons or seasons[0].name):
        return periods
    short, *longer = lengths or [1]
    if short == periods[0] and (not longer or longer[-1] == round(periods[1])):
        return periods
    if not cycles and not longer and short in USUAL_PERIODS:
        return USUAL_PERIODS[short]
    if short == round(periods[1]) and not longer:
        return periods
    return short, longer[-1] if longer else 0, short if longer == [7 * short] else 0
