"""Infers the target column and the id columns."""

import itertools
import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from attncast.errors import AmbiguityError, DataError
from attncast.formatting import format_list
from attncast.io.names import is_amount_name, is_id_name, is_time_name, match_date_part, strip_unit
from attncast.io.numbers import is_numeric_column
from attncast.io.numeric_dates import sample_numbers
from attncast.io.rows import RowIndex
from attncast.io.table import RawTable, find_last_filled, is_blank, is_text, sample_cells
from attncast.translation import translate

_TARGET_PATTERNS = (
    "y",
    "target",
    "value|obs_value",
    "close|收盘价?",
    "sales|demand|load|负荷|销量|(units|quantity)_?sold",
    "price",
    ".*",
)
_RECORD_WORDS = "receipt|invoice|order|ticket|transaction|txn|bill"
_COUNTER_NAME = re.compile(
    rf"unnamed:0|no\.?|index|row|序号|.*(单号|交易号|流水号|编号)|(.*_)?id|({_RECORD_WORDS})[_-]?(id|no\.?|nr\.?|num|number|#)"
)
_POSSIBLE_COUNTER_NAME = re.compile(rf"{_RECORD_WORDS}|seq|(.*[_-])?(no|nr|num|number)\.?|.*(nummer|号)")
COMMON_DUPLICATE_FRACTION = 0.3  # of the rows; fewer duplicate timestamps are treated as accidents


def infer_target(table: RawTable, covariates: Sequence[str] = ()) -> str:
    """The column to forecast, which is none of the named `covariates`."""
    if "y" in table.columns:
        return "y"
    numeric = [name for name, column in table.columns.items() if is_numeric_column(column)]
    if not numeric:
        names = format_list(table.columns) or "-"
        raise DataError(
            t"No column holds numbers to forecast. The others are: {names}. Check --separator, --header and --time, "
            t"or count the rows with --aggregate count."
        )
    candidates = [name for name in numeric if strip_unit(name) not in map(strip_unit, covariates)] or numeric
    if len(candidates) > 1:
        candidates = [name for name in candidates if not _is_metadata(name, table.columns[name])] or candidates
    # A price is what moves sales, so it is the target only among other readings and quotes.
    is_quote = all(
        is_amount_name(name) is False or re.match("high|low|vol|change", name.lower()) for name in candidates
    )
    for pattern in _TARGET_PATTERNS:
        matches = [name for name in candidates if re.fullmatch(pattern, strip_unit(name))]
        if matches and (is_quote or pattern != "price"):
            break
    if len(matches) != 1:
        names = format_list(candidates, limit=30)
        raise AmbiguityError(
            t"Several columns could be the target: {names}. Choose with --target.", "target", candidates
        )
    (target,) = matches
    if len(numeric) > 1:
        table.notes.append(translate(t"Took {target!r} as the target; --target chooses another."))
    return target


def _is_metadata(name: str, column: pd.Series) -> bool:
    """Whether `column` is a date part, a row counter, an id or a constant, and not a quantity by its name."""
    if match_date_part(name) or _has_counter_name(name, column):
        return True
    is_quantity = re.fullmatch("|".join(_TARGET_PATTERNS[:-2]), strip_unit(name))
    return not is_quantity and (_counts_up(column) or column.nunique() <= 1)


def _has_counter_name(name: str, column: pd.Series) -> bool:
    """A name such as "bill" may also be that of an amount, so its numbers must mostly rise."""
    if not _COUNTER_NAME.fullmatch(key := strip_unit(name)) and _POSSIBLE_COUNTER_NAME.fullmatch(key):
        numbers = sample_numbers(column)
        return len(numbers) > 1 and not (numbers % 1).any() and bool(np.mean(np.diff(numbers) >= 0) > 0.8)
    return bool(_COUNTER_NAME.fullmatch(key))


def _counts_up(column: pd.Series) -> bool:
    head = sample_cells(column.iloc[:50])
    starts = [0, 1, int(head[0])] if len(head) >= 20 and head[0].isdecimal() else [0, 1]
    return head in ([str(index + start) for index in range(len(head))] for start in starts)


def is_row_counter(table: RawTable, name: str, index: RowIndex) -> bool:
    """Whether the column `name` only numbers events, such as receipts, of which a step holds several."""
    if name == "y" or is_amount_name(name) is not None:
        return False
    column, freq, aggregate = table.columns[name], table.options.freq, table.options.aggregate
    has_counter_name = _has_counter_name(name, column)
    is_counter = has_counter_name or (len(column) >= 20 and _counts_up(column))
    numbers = sample_numbers(column)
    is_rising = len(numbers) >= 20 and not (numbers % 1).any() and np.mean(np.diff(numbers) > 0) > 0.95
    if not (is_counter or is_rising):
        return False
    gaps = np.diff(index.ticks)[index.same_series]
    is_uneven = len(gaps) > 1 and np.mean(np.abs(gaps - np.median(gaps)) >= 0.25 * np.median(gaps)) > 0.5
    if not is_counter and is_uneven and (aggregate == "sum" or (freq and not aggregate)):
        raise AmbiguityError(
            t"{name!r} rises with every row. Give --aggregate count if it numbers the rows, or --aggregate last if "
            t"it is a running total.",
            "aggregate",
            ["count", "last"],
        )
    return bool(is_counter and (is_uneven or (has_counter_name and freq)))


def infer_id_columns(table: RawTable, timestamps: pd.Index | None, reserved: list[str]) -> list[str]:
    """The columns that make duplicate timestamps unique, so that distinct series are never merged by default."""
    free = {name: column for name, column in table.columns.items() if name not in [*reserved, "y"]}
    if timestamps is None:
        named = [name for name in free if re.fullmatch(r"(.*[ _])?id|series|store|item|sku", name.lower())]
        return [name for name in named if 1 < free[name].nunique() <= len(table.row_numbers) / 5][:1]
    if not free or (timestamps[1:] > timestamps[:-1]).all() or timestamps.is_unique:
        return []
    free = {name: fill_group_labels(name, column) for name, column in free.items()}
    time_codes = pd.factorize(timestamps)[0]
    row_counts = np.bincount(time_codes)
    duplicate_count = len(time_codes) - len(row_counts)
    is_common = duplicate_count >= COMMON_DUPLICATE_FRACTION * len(time_codes)
    targets = reserved or [name for name, column in free.items() if is_numeric_column(column)]
    is_amount = table.options.aggregate in ("sum", "count") or any(map(is_amount_name, targets))
    is_daily = timestamps.dtype.kind != "M" or timestamps.is_normalized
    label_codes, candidates = {}, []
    for name in sorted(free, key=lambda name: (not is_id_name(name), is_numeric_column(free[name]))):
        codes, labels = pd.factorize(free[name], use_na_sentinel=False)
        if not 1 < len(labels) <= len(time_codes) / 2:
            continue
        is_label = not is_numeric_column(free[name]) and not is_time_name(name)
        may_be_code = is_common and not is_amount_name(name) and len(row_counts) >= 3
        is_named = is_id_name(name) or (is_label and (is_common or _is_dense(codes, time_codes)))
        if is_named or (may_be_code and len(labels) == row_counts.max()):
            candidates.append(name)
        # Other numbers, such as a meal's, may be a key together with a second column.
        if name in candidates or (may_be_code and len(labels) < row_counts.max() and is_amount_name(name) is None):
            label_codes[name] = codes
    for size in (1, 2, 3):
        for subset in itertools.combinations(list(label_codes)[:6], size):
            keys = pd.DataFrame(dict(enumerate([*map(label_codes.get, subset), time_codes])))
            collision_count, needs_evidence = keys.duplicated().sum(), is_amount or not {*subset} <= {*candidates}
            if collision_count <= 0.02 * duplicate_count and not (
                needs_evidence and _is_chance_key(keys, collision_count, is_daily)
            ):
                names = format_list(subset)
                table.notes.append(translate(t"Each date repeats for every {names}, so each is its own series."))
                table.columns |= {name: free[name] for name in subset}
                return list(subset)
    if candidates and is_common and is_amount:
        names = format_list(candidates, "or")
        table.notes.append(translate(t"The rows of all {names} are combined; --id makes each a series of its own."))
    elif candidates and is_common and table.options.aggregate is None:
        names = format_list(candidates)
        raise AmbiguityError(
            t"Dates repeat, and the rows differ in {names}. Name the column that tells the series "
            t"apart with --id, or combine the rows with --aggregate sum or mean.",
            "id",
            candidates,
        )
    return []


def fill_group_labels(name: str, column: pd.Series) -> pd.Series:
    """Repeat a label that is written only on the first row of its group, as in a pivot table."""
    head = is_blank(column.iloc[:100]) if is_id_name(name) or is_text(column) else np.zeros(1, bool)
    return column.iloc[find_last_filled(column)].set_axis(column.index) if head.mean() >= 0.5 > head[0] else column


def _is_chance_key(keys: pd.DataFrame, collision_count: int, is_daily: bool) -> bool:
    """Whether labels, such as the customers of order lines, tell rows apart no better than random ones would.

    The last column of `keys` holds the timestamps.
    """
    label_shares, row_counts = keys.iloc[:, :-1].value_counts(normalize=True), keys.iloc[:, -1].value_counts()
    if len(keys) >= 0.5 * len(label_shares) * len(row_counts):
        return False
    if is_daily and not collision_count and len(keys) >= 10 * len(label_shares):
        return False
    expected_count = (row_counts * (row_counts - 1) / 2).sum() * (label_shares**2).sum()
    return bool(expected_count < 5 or collision_count > 0.1 * expected_count)


def _is_dense(codes: np.ndarray, time_codes: np.ndarray) -> bool:
    """Whether each label has a row at most timestamps in its range. A series does; a wind direction does not."""
    ranges = pd.Series(time_codes).groupby(codes).agg(["size", "min", "max"])
    return bool((ranges["size"] >= np.maximum(3, 0.5 * (ranges["max"] - ranges["min"]))).all())
