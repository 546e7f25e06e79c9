"""Derives the horizon, the window and the segment from the seasons, and records the reasons."""

import math

import numpy as np
from pydantic import BaseModel

from attncast.calendar import Calendar
from attncast.config.settings import MAX_WINDOW, NetworkSettings, Settings, TrainingSettings
from attncast.data.panel import Panel
from attncast.data.seasonality import Season, choose_network_periods, find_seasons
from attncast.data.splits import compute_split_lengths
from attncast.errors import DataError
from attncast.translation import translate

SEGMENT_COUNT = 15  # a recurrent network converges fastest on sequences this short
MAX_SEGMENT = 100
MAX_PERIOD = 1500  # that a window should hold several times
MAX_DEFAULT_WINDOW = 1400
MAX_HORIZON_WINDOW = 672  # a window extended beyond this only for the horizon's sake overfits
CONTEXT_SEASONS = 28
MIN_CONTEXT, MAX_SEASONAL_CONTEXT = 128, 2100
TYPICAL_OUTPUT_LENGTH = 64
SHORT_HISTORY_ROWS = 2000
LARGE_PANEL_SERIES = 10
NON_SEASONAL_HORIZON = 10
MAX_LENGTH_FACTOR, ALWAYS_VALID_LENGTH = 10, 1000
MIN_TRAINING_ROWS = 1200  # over all series, below which trained members add little to the pre-trained network


class Plan(BaseModel, frozen=True):
    seasons: tuple[Season, ...]  # all that were detected, shortest first
    periods: tuple[int, ...]  # the seasons that repeat within the members' context
    cycles: tuple[str, ...]  # the calendar cycles that become features
    almanac: bool = False  # whether the model has format 1's table of day-of-year effects
    guided: bool  # whether the networks start from the smoother's forecast, which short histories need
    horizon: int
    lead: int
    windows: tuple[int, ...]  # steps that each network reads
    segment: int
    context: int  # steps of history that the whole model reads
    reasons: tuple[str, ...]
    network_periods: tuple[int, float, int] = (1, 0, 0)  # the short and long period, and the steps in a day
    network_count: int = 0  # trained on the data, for each window

    @property
    def gap(self) -> int:
        """Steps between an origin and the first step that is reported."""
        return self.lead - 1

    @property
    def output_length(self) -> int:
        """Steps from an origin to the end of its forecast."""
        return self.gap + self.horizon

    @property
    def horizon_factor(self) -> float:
        """`output_length` over its typical value, at least 1. The independent samples are fewer by this factor."""
        return max(self.output_length / TYPICAL_OUTPUT_LENGTH, 1)

    @property
    def season(self) -> int:
        """The shortest season, which seasonal naive repeats; 1 if there is none."""
        return self.seasons[0].length if self.seasons else 1

    @property
    def recent_length(self) -> int:
        """The newest steps whose residuals the members read: normally one short season."""
        return min(self.periods[0] if self.periods else 4, self.context // 2)

    @property
    def lookback(self) -> int:
        """Past steps of the covariates that are read. Cutting a whole context of many columns would be slow."""
        return max(self.windows[-1], self.recent_length)

    @property
    def min_observed_count(self) -> int:
        """A series with fewer observed values in its context is forecast by smoothing alone."""
        return min(max(16, *self.periods[:1], 0), 3 * self.context // 4)


def choose_plan(panel: Panel, settings: Settings) -> Plan:
    """Resolve what `settings` leaves open, from the panel's visible rows alone."""
    cycles = panel.calendar.get_cycle_lengths()
    row_count = int(np.average(panel.lengths, weights=panel.lengths))  # of the series that a typical row belongs to
    names = {round(length): name for name, length in cycles.items()}
    seasons = tuple(Season(length, names.get(length)) for length in sorted(set(settings.season) - {1}))
    if not settings.season:
        seasons = find_seasons(panel)
    # A year of days is too long for a window; the calendar effects model it.
    periods = tuple(
        length
        for length, name in seasons
        if length <= MAX_PERIOD and (settings.season or name != "year" or length < MAX_SEGMENT)
    )
    horizon = settings.horizon or _choose_horizon(periods, cycles, row_count)
    if settings.model != "pretrained":
        _validate_length("horizon", horizon, panel)
        _validate_length("window", max(settings.window, default=0), panel)
    windows, segment, context = _choose_windows(settings, periods, settings.lead - 1 + horizon, row_count, panel)
    network_count = _count_networks(panel, settings)
    reasons = _describe_seasons_and_horizon(settings, seasons, periods, horizon)
    if network_count or settings.model == "linear":
        reasons.append(_describe_windows(settings, periods, windows, segment))
    return Plan(
        seasons=seasons,
        periods=periods,
        cycles=_choose_cycles(seasons, cycles, row_count) if settings.calendar else (),
        guided=settings.is_ensemble and settings.hints and row_count < SHORT_HISTORY_ROWS,
        horizon=horizon,
        lead=settings.lead,
        windows=windows,
        segment=segment,
        context=context,
        reasons=tuple(reasons),
        network_periods=choose_network_periods(seasons, cycles, is_given=bool(settings.season)),
        network_count=network_count,
    )


def choose_plan_and_split(panel: Panel, settings: Settings) -> tuple[Plan, np.ndarray]:
    """The plan, and each series' row count before the test part. The plan does not depend on that part."""
    lengths = compute_split_lengths(panel.lengths, settings.test_fraction, settings.lead - 1 + (settings.horizon or 1))
    plan = choose_plan(panel.mask_from(lengths), settings)
    shorter = compute_split_lengths(panel.lengths, settings.test_fraction, plan.output_length)
    if (shorter < lengths).any():  # the horizon derived from the seasons needs a longer test part
        return choose_plan(panel.mask_from(shorter), settings), shorter
    return plan, lengths


def _validate_length(name: str, length: int, panel: Panel) -> None:
    """Training on a length that is nearly all padding would take minutes and learn nothing."""
    if length > max(MAX_LENGTH_FACTOR * (row_count := panel.lengths.max()), ALWAYS_VALID_LENGTH):
        raise DataError(
            t"{name}={length} is over {MAX_LENGTH_FACTOR} times the {row_count:,} rows that a model can learn from. "
            t"Shorten it, or use model=pretrained, which needs no training."
        )


def _count_networks(panel: Panel, settings: Settings) -> int:
    """`auto` trains a network on a long history or where a setting concerns it, and two on many series."""
    if settings.model != "auto":
        return int(settings.model not in ("pretrained", "linear"))
    names = {*NetworkSettings.model_fields, *TrainingSettings.model_fields, "window", "segment", "static"} - {"device"}
    is_requested = any(getattr(settings, name) != Settings.model_fields[name].default for name in names)
    if not is_requested and panel.lengths.sum() < MIN_TRAINING_ROWS:
        return 0
    return 2 if panel.series_count >= LARGE_PANEL_SERIES else 1


def _describe_seasons_and_horizon(
    settings: Settings, seasons: tuple[Season, ...], periods: tuple[int, ...], horizon: int
) -> list[str]:
    names = [f"{length} ({translate(name)})" if name else str(length) for length, name in seasons]
    lengths, given = f" {translate('and')} ".join(names) or translate("none"), translate("as given")
    origin = given if settings.season else translate("by autocorrelation and the calendar")
    reason = given if settings.horizon else translate(t"one short season" if horizon in periods else t"a short default")
    return [translate(t"Seasons: {lengths}, {origin}."), translate(t"Horizon: {horizon}, {reason}.")]


def _describe_windows(settings: Settings, periods: tuple[int, ...], windows: tuple[int, ...], segment: int) -> str:
    sizes = f" {translate('and')} ".join(map(str, windows))
    extent = translate(t"as given" if settings.window else t"no short season")
    if periods and not settings.window:
        cycle_count, period = windows[-1] / periods[-1], periods[-1]
        extent = translate(t"{cycle_count:.2g} cycles of {period}")
    return translate(
        t"Window: {sizes} steps ({extent}), read in segments of {segment}."
        if segment > 1
        else t"Window: {sizes} steps ({extent}), read step by step."
    )


def _choose_cycles(seasons: tuple[Season, ...], cycles: dict[str, float], row_count: int) -> tuple[str, ...]:
    """Only detected cycles become features: one for an absent cycle lets a network memorise its training rows."""
    if cycles.get("year", 0) < 200:
        return ()  # a weekly or monthly date carries only its phase, whichever day it names
    detected = {name for _, name in seasons}
    if "day" in detected and row_count > 2 * cycles["year"]:
        detected.add("year")  # the daily profile changes over the year
    return tuple(name for name in cycles if name in detected)


def _choose_horizon(periods: tuple[int, ...], cycles: dict[str, float], row_count: int) -> int:
    shortest_cycle = round(next(iter(cycles.values()), NON_SEASONAL_HORIZON))
    return periods[0] if periods else max(1, min(shortest_cycle, MAX_SEGMENT, row_count // 2))


def _choose_windows(
    settings: Settings, periods: tuple[int, ...], output_length: int, row_count: int, panel: Panel
) -> tuple[tuple[int, ...], int, int]:
    """The networks' windows, their segment length, and the context length of the linear members."""
    short, long = (periods[0], periods[-1]) if periods else (1, 1)
    minimums = SEGMENT_COUNT * short, 2 * long + short, min(3 * output_length, MAX_HORIZON_WINDOW), 2 * SEGMENT_COUNT
    preferred = max(min(max(minimums), MAX_DEFAULT_WINDOW), 2 * long)
    if requested := settings.window or _get_recipe_window(settings, short, panel.calendar):
        segment = settings.segment or _choose_segment(max(requested), short, long, multiple=math.gcd(*requested))
        windows = tuple(sorted({math.ceil(window / segment) * segment for window in requested}))
    else:
        # A short history must still yield many distinct training windows.
        thirds = 2 if panel.series_count >= LARGE_PANEL_SERIES else 1
        window = min(preferred, max(row_count // 3 * thirds, 2 * long, 8))
        if settings.segment:
            window = min(window, max(3 * SEGMENT_COUNT * settings.segment, long + short))
        segment = settings.segment or _choose_segment(window, short, long)
        windows = (max(math.ceil(window / segment), 2) * segment,)
    if not settings.is_ensemble and (requested or not settings.hints):
        return windows, segment, windows[-1]
    seasonal_context = min(max(CONTEXT_SEASONS * short, 6 * long + short), MAX_SEASONAL_CONTEXT)
    context = min(max(preferred, MIN_CONTEXT, seasonal_context), max(2 * row_count, 3 * long, 16))
    return windows, segment, max(context, windows[-1])


def _get_recipe_window(settings: Settings, season: int, calendar: Calendar) -> tuple[int, ...]:
    if settings.hourly_window and calendar.get_cycle_lengths().get("day") == 24:
        return (settings.hourly_window,)
    if settings.window_seasons:
        return (min(settings.window_seasons * (season if season > 1 else NON_SEASONAL_HORIZON), MAX_WINDOW),)
    return ()


def _choose_segment(window: int, short: int, long: int, multiple: int = 0) -> int:
    """The shortest divisor of `multiple` that gives few segments, aligned with the seasons if possible."""
    minimum = math.ceil(window / (SEGMENT_COUNT + 3))

    def compute_penalties(size: int) -> tuple[float, ...]:
        return (
            size > max(MAX_SEGMENT, 2 * minimum),
            max(0.8 * minimum - size, 0),
            long % size != 0 and size % long != 0,
            size % short != 0 and short <= MAX_SEGMENT,
            size < minimum,
            size,
        )

    return min((size for size in range(1, max(window // 2, 1) + 1) if multiple % size == 0), key=compute_penalties)
