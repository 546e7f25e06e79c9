"""Finds rows that would be counted twice: the overlap of joined exports, and totals among their own terms."""

import numpy as np
import pandas as pd

from attncast.formatting import format_count
from attncast.io.cells import SUBTOTAL_PATTERN
from attncast.io.roles import fill_group_labels
from attncast.io.rows import SourceRows
from attncast.io.table import RawTable, is_text, match_cells
from attncast.translation import translate

MIN_COPIED_ROWS = 5  # distinct ones; a shorter sequence may recur by chance, as in two equal orders
MAX_ACCIDENT_FRACTION = 0.1  # of the rows or timestamps; more frequent repeats are part of the data
_HASH_FACTOR = 0x2545F4914F6CDD1D  # odd, so that multiplication modulo 2**64 is a bijection


def drop_copied_rows(table: RawTable, timestamps: pd.Index, ids: list[str]) -> pd.Index:
    """Drop the rows that overlapping exports repeat. Return the `timestamps` of the other rows."""
    starts = np.flatnonzero(np.append(True, timestamps[1:] <= timestamps[:-1]))  # of the runs that advance in time
    if len(starts) == 1 or (ids and pd.MultiIndex.from_arrays([table.columns[n].iloc[starts] for n in ids]).is_unique):
        return timestamps  # one run for each series
    time_codes, distinct_timestamps = pd.factorize(timestamps)
    hashes = np.zeros(len(timestamps), np.int64)  # of each row's other cells
    for name, column in table.columns.items():
        hashes = (hashes + pd.factorize(fill_group_labels(name, column))[0]) * _HASH_FACTOR
        if np.diff(np.sort(hashes + time_codes)).all():
            return timestamps
    codes = pd.factorize(hashes + time_codes)[0]  # in order of first occurrence
    is_repeat = np.diff(np.maximum.accumulate(codes), prepend=-1) == 0
    is_copy = _find_copied_runs(is_repeat, codes, hashes, time_codes)
    row_counts = np.bincount(time_codes[~is_repeat])
    if table.options.freq and is_repeat.mean() < MAX_ACCIDENT_FRACTION and not np.ptp(row_counts):
        gaps = np.diff(np.sort(distinct_timestamps.values))  # regular rows are no events, which could recur
        is_copy = is_repeat if len(gaps) and gaps.max() <= 4 * gaps.min() else is_copy
    is_requested = table.options.aggregate and not table.options.freq and row_counts.max() == 1
    if not is_copy.any() or is_requested:  # `aggregate` then has nothing else to combine
        return timestamps
    rows, row_number = format_count(int(is_copy.sum()), "row"), table.row_numbers[is_copy][0]
    table.notes.append(translate(t"Skipped {rows} that repeat earlier ones, first row {row_number:,}."))
    table.select_rows(np.flatnonzero(~is_copy))
    return timestamps[~is_copy]


def _find_copied_runs(
    is_repeat: np.ndarray, codes: np.ndarray, hashes: np.ndarray, time_codes: np.ndarray
) -> np.ndarray:
    """Mask each run of varied rows that repeats earlier rows in their order, so that its `codes` are consecutive."""
    runs = np.flatnonzero(np.diff(is_repeat, prepend=False, append=False)).reshape(-1, 2)
    runs = runs[np.diff(runs)[:, 0] >= MIN_COPIED_ROWS]
    is_one_timestamp = time_codes[runs[:, 0]] == time_codes[runs[:, 1] - 1]
    if is_one_timestamp.sum() > MAX_ACCIDENT_FRACTION * time_codes.max():
        runs = runs[~is_one_timestamp]
    is_copy = np.zeros(len(codes), bool)
    for start, stop in runs:
        is_varied = len(pd.unique(hashes[start:stop])) >= MIN_COPIED_ROWS
        is_copy[start:stop] = is_varied and np.mean(np.diff(pd.unique(codes[start:stop])) == 1) > 0.9
    return is_copy


def drop_subtotals(rows: SourceRows, notes: list[str]) -> SourceRows:
    """Drop the rows with a label such as Total, where they do add up the other rows of their series and timestamp."""
    labels = [column for _, column in rows.frame.items() if is_text(column)]
    if not labels or rows.index.first_occurrences.all():
        return rows
    is_total = np.any([match_cells(column, SUBTOTAL_PATTERN) for column in labels], axis=0)
    groups, values = np.cumsum(rows.index.first_occurrences) - 1, np.nan_to_num(rows.values)
    totals, terms = (np.bincount(groups, values * mask) for mask in (is_total, ~is_total))
    has_both = (totals != 0) & (terms != 0)
    ratios = totals[has_both] / terms[has_both]  # each level of subtotals adds 1
    if not len(ratios) or np.mean(np.abs(ratios - np.rint(ratios).clip(1, 7)) < 0.02) < 0.8:
        return rows
    is_total &= np.bincount(groups, ~is_total)[groups] > 0
    notes.append(_describe_summary_rows(rows.frame.index[is_total]))
    return rows.select_rows(~is_total)


def drop_summary_rows(table: RawTable, is_summary: np.ndarray) -> None:
    if is_summary.any():
        table.notes.append(_describe_summary_rows(table.row_numbers[is_summary]))
        table.select_rows(np.flatnonzero(~is_summary))


def _describe_summary_rows(row_numbers: pd.Index) -> str:
    rows, row_number = format_count(len(row_numbers), "row"), row_numbers.min()
    return translate(t"Skipped {rows} that sum up other rows, first row {row_number:,}.")
