"""Values that stand for no value: codes such as -999, and zeros typed for dates that have not come yet."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from attncast.config.read_options import ReadOptions
from attncast.formatting import format_count
from attncast.io.rows import RowIndex, SourceRows
from attncast.io.schema import TableSchema
from attncast.translation import translate

_NINES = {float(f"{'9' * whole}.{'9' * decimals}") for whole in range(1, 11) for decimals in range(4)} - {9.0}
_POSITIVE_CODES = {code for code in _NINES if code >= 999} | {32767.0, 32768.0, 65535.0}
_NEGATIVE_CODES = {100.0, 200.0, 32767.0, 32768.0, *(10.0**power for power in range(3, 10))} | {
    float(digit * length) for digit in "178" for length in range(3, 8)
}
# The limits of int32 and float32, and the fill values of netCDF and of climate models.
_FILL_VALUES = {2.0**31 - 1, 2.0**31, 3.402823e38, 3.4028235e38, 9.96921e36, 1e20, 1e30, 1e36}
_FILL_VALUES |= {float(np.float32(value)) for value in _FILL_VALUES}
CODES = np.array(sorted(_POSITIVE_CODES | _FILL_VALUES | {-code for code in _NINES | _NEGATIVE_CODES | _FILL_VALUES}))
MIN_REFERENCE_COUNT = 30  # a code among a series' first values is compared with this many
MIN_DISTINCT_COUNT = 5  # fewer distinct values are levels, such as prices, of which 999 may be one


def mask_sentinels(
    rows: SourceRows,
    schema: TableSchema,
    options: ReadOptions,
    notes: list[str],
    get_history: Callable[[int], np.ndarray] | None = None,
) -> tuple[SourceRows, TableSchema]:
    """`rows` with NaN for each missing-value code, and `schema` with the codes that never stood for a real value.

    A value is compared with the earlier ones of its series, which for y start with `get_history(series)`, so that
    no later row changes how it is read.
    """
    if options.keep_codes:
        return rows, schema
    changed, codes = {}, {}
    for name, column in rows.frame.items():
        if column.dtype == float:
            values, known, is_target = column.to_numpy(), schema.missing_codes.get(name, []), name == "y"
            label, is_additive = (schema.target or name, schema.is_additive) if is_target else (name, False)
            masked, codes[name] = _mask_column(
                values, rows.index, label, notes, is_additive, known, get_history if is_target else None
            )
            if masked is not values:
                changed[name] = masked
    codes = schema.missing_codes | {name: found for name, found in codes.items() if found}
    rows = rows._replace(frame=rows.frame.assign(**changed)) if changed else rows
    return rows, schema.model_copy(update={"missing_codes": codes})


def _mask_column(
    values: np.ndarray,
    index: RowIndex,
    name: str,
    notes: list[str],
    is_additive: bool,
    known_codes: list[float],
    get_history: Callable[[int], np.ndarray] | None,
) -> tuple[np.ndarray, list[float]]:
    in_range = CODES[(np.fmin.reduce(values) <= CODES) & (np.fmax.reduce(values) >= CODES)]
    rows = np.flatnonzero(np.isin(values, in_range))
    if not len(rows):
        return values, known_codes
    masked, bounds = values.copy(), index.bounds
    for series in np.unique(index.series[rows]):
        own = masked[bounds[series] : bounds[series + 1]]
        history = get_history(series) if get_history else np.empty(0)
        own_rows = rows[slice(*np.searchsorted(rows, bounds[series : series + 2]))] - bounds[series]
        own[own_rows[_find_codes(own, own_rows, history, is_additive) | np.isin(own[own_rows], known_codes)]] = np.nan
    is_masked = np.isnan(masked[rows])
    codes, counts = np.unique(values[rows[is_masked]], return_counts=True)
    for code, count in zip(codes, counts, strict=True):
        row_count = format_count(int(count), "row")
        notes.append(translate(t"Treated {code:.10g} in {name!r} as missing, in {row_count}."))
    return masked, sorted({*known_codes, *np.setdiff1d(codes, values[rows[~is_masked]]).tolist()})


def _find_codes(values: np.ndarray, candidate_rows: np.ndarray, history: np.ndarray, is_additive: bool) -> np.ndarray:
    """Which of the `candidate_rows` of one series hold a code."""
    candidates, is_ordinary = values[candidate_rows], ~np.isnan(values)
    is_ordinary[candidate_rows] = False
    history, ordinary_rows = history[~np.isnan(history)], np.flatnonzero(is_ordinary)
    if not (count := len(history) + len(ordinary_rows)):
        return np.isin(-candidates, list(_NINES)) & (candidates <= -999)
    earlier_counts = len(history) + np.searchsorted(ordinary_rows, candidate_rows)
    last = np.minimum(np.maximum(earlier_counts, MIN_REFERENCE_COUNT), count) - 1
    reference = np.append(history, values[ordinary_rows])[: last[-1] + 1]
    low, high = np.minimum.accumulate(reference)[last], np.maximum.accumulate(reference)[last]
    mask = np.zeros(len(candidates), bool)
    if ((low <= candidates) & (candidates <= high)).all():
        return mask
    is_varied = (~pd.Index(reference).duplicated()).cumsum()[last] >= MIN_DISTINCT_COUNT
    is_price = (reference == 0) | (reference % 10 == 9) | np.isclose(reference % 1, 0.99)
    is_price_list = np.logical_and.accumulate(is_price)[last]  # 999 continues 299 and 499
    for code in np.unique(candidates):
        rows = np.flatnonzero(candidates == code)
        size = np.maximum(high[rows], -low[rows])
        if code > 0:  # amounts have long tails
            min_ratio = np.where(is_varied[rows], 5 if is_additive else 2, 10)
            is_code = (code > min_ratio * size) & ~is_price_list[rows]
        else:
            spread, distance = high[rows] - low[rows], low[rows] - code
            is_refund = is_additive and (
                -code not in _NINES or bool((values[: candidate_rows[rows[0]]] == -code).any())
            )
            is_far = -code > 3 * size if is_refund else distance > np.maximum(0.75 * spread, -code / 2)
            is_impossible = (low[rows] >= 0) & (not is_refund) & ((-code in _NINES) | (distance > 0.1 * spread))
            is_code = is_far | is_impossible
        # A code stays one until real values come near it.
        margin = 0.1 * abs(code)
        mask[rows] = np.logical_or.accumulate(is_code) & ((code > high[rows] + margin) | (code < low[rows] - margin))
    return mask


def mask_future_zeros(values: np.ndarray, index: RowIndex, notes: list[str]) -> np.ndarray:
    """`values` with NaN for the zeros that fill the steps from today on, in series with no other value after today."""
    if not index.is_dated:
        return values
    now, bounds, ticks, count = pd.Timestamp.now(index.timestamps.tz), index.bounds, index.ticks, 0
    now_tick, last_rows = now.as_unit("us").asm8.view(np.int64), bounds[1:] - 1
    steps = np.diff(ticks[np.stack([np.maximum(last_rows - 1, bounds[:-1]), last_rows])], axis=0)[0]
    for series in np.flatnonzero(ticks[last_rows] + steps > now_tick):
        rows = slice(bounds[series], bounds[series + 1])
        is_future, is_zero = ticks[rows] > now_tick, values[rows] == 0
        if np.nan_to_num(values[rows][is_future]).any():
            continue  # real values after today: a scenario, or a wrong clock
        # The step in progress is dated before now, unless it is dated by its end.
        is_current = (ticks[rows] + steps[series] > now_tick) & ~index.timestamps[rows].is_month_end
        if is_future.any() or not is_zero[~is_current].any():
            is_future |= is_current
        if (is_placeholder := is_future & is_zero).any():
            values = values if count else values.copy()
            values[rows][is_placeholder] = np.nan
            count += int(is_placeholder.sum())
    if count:
        row_count = format_count(count, "row")
        notes.append(translate(t"The zeros in {row_count} from today on are not data: those are steps to forecast."))
    return values
