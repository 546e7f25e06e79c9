"""Joining the rows given to a fitted model with the history that it saved."""

from dataclasses import replace
from typing import Any

import numpy as np

from attncast.data.covariates import Covariate
from attncast.data.dataset import add_static_labels
from attncast.data.merge import extend_history
from attncast.data.newer_rows import align_newer_rows
from attncast.data.panel import Panel, build_panel, concatenate_ranges
from attncast.errors import DataError
from attncast.formatting import format_list
from attncast.io import ParsedTable
from attncast.translation import translate

MIN_MATCHING_FRACTION = 0.9  # of the overlapping values; the rest may have been revised
MAX_COINCIDENCE = 1e-3  # equal values are the same rows only if chance would make them equal less often than this
MIN_SEPARATE_LENGTH = 4  # of rows that are forecast with none of the saved ones before them
MAX_OVERLAP = 4096  # the last saved rows that undated rows may repeat


def join_history(
    saved: Panel,
    parsed: ParsedTable,
    covariates: tuple[Covariate, ...],
    context_length: int,
    cutoff: Any = None,
    *,
    require_continuation: bool = False,
) -> tuple[Panel, list[str]]:
    """The series in `parsed`, each merged with its saved rows, and notes. Targets after `cutoff` are dropped."""
    parsed = align_newer_rows(saved, parsed, covariates)
    rows, notes = (parsed if cutoff is None else parsed.mask_after(cutoff)).rows, list(parsed.notes)
    newer = build_panel(rows, parsed.calendar, covariates, add_static_labels(parsed.schema, rows, covariates))
    matches = newer.match_series(saved)
    if not parsed.has_time and cutoff is None:
        starts = [
            _locate_undated_rows(saved, match, newer.get_values(series), context_length, require_continuation)
            for series, match in enumerate(matches)
        ]
        if any(starts):
            notes.append(translate("The rows have no timestamps, and are taken to follow the model's own history."))
        # The saved values of an unrelated series must not fill the gaps in this one.
        unrelated = matches[[start is None for start in starts]]
        saved = saved.mask_values(concatenate_ranges(saved.bounds[unrelated], saved.lengths[unrelated]))
        newer = replace(newer, starts=np.array([start or 0 for start in starts]))
    elif cutoff is None and not require_continuation:
        _validate_proximity(saved, newer, matches, context_length)
    if saved.ids is not None and np.count_nonzero(matches >= 0) < saved.series_count:
        absent = saved.ids.delete(matches[matches >= 0])
        count, names = len(absent), format_list(absent, limit=12)
        notes.append(
            translate(
                t"The data has no rows for {count:,} of the model's series, which stay as they were: {names}."
                if require_continuation
                else t"The data has no rows for {count:,} of the model's series, which are not forecast: {names}."
            )
        )
    return extend_history(saved, newer), notes


def _validate_proximity(saved: Panel, newer: Panel, matches: np.ndarray, context_length: int) -> None:
    """Reject a few rows far from the saved ones, as with a mistyped year: they would be the whole history."""
    if (matches < 0).any() or not 0 < newer.lengths.max() < MIN_SEPARATE_LENGTH:
        return
    offsets = newer.starts - saved.starts[matches]
    if ((offsets - saved.lengths[matches] > context_length) | (offsets + newer.lengths <= 0)).all():
        positions = newer.starts[0], (saved.starts + saved.lengths)[matches[0]] - 1
        date, last = saved.calendar.to_timestamps(positions).astype(str)
        raise DataError(
            t"The row at {date} is far from the model's history, which ends at {last}. Check its date. "
            t"If it is right, give the rows before it too."
        )


def _locate_undated_rows(
    saved: Panel, series: int, new: np.ndarray, context_length: int, is_update: bool
) -> int | None:
    """The position of the first of the `new` values of a series, or None if they are unrelated to its saved rows."""
    if series < 0:
        return 0
    old, start = saved.get_values(series), int(saved.starts[series])
    end, overlap = start + len(old), new[start:][: len(old)]
    is_equal = np.isclose(old[: len(overlap)], overlap, rtol=1e-9, atol=0, equal_nan=True)
    log_frequencies = _compute_log_frequencies(old)
    weights = -log_frequencies[: len(overlap)] + (~is_equal)  # a common value, such as 0, says little by being equal
    is_prefix = weights[is_equal].sum() > max(MIN_MATCHING_FRACTION * weights.sum(), -np.log(MAX_COINCIDENCE))
    if (len(new) >= end and (is_prefix or is_equal.all())) or (is_prefix and not is_update):
        return 0
    size = _find_overlap(old[-MAX_OVERLAP:], new)
    is_repeat = size and log_frequencies[-size:].sum() < np.log(MAX_COINCIDENCE)
    is_repeat = is_repeat or (size and len(np.unique(old)) == len(old) > 20)
    if is_update and size == len(new):
        raise DataError(
            "The rows have no timestamps and equal the model's last ones, so they may have been added already. "
            "Give the whole history from its first row, or number the rows in a ds column."
        )
    if is_repeat:
        return end - size
    if len(new) < min(context_length, end) and not is_prefix:
        return end
    if is_update:
        raise DataError(
            "The rows have no timestamps, and it is unclear where they belong in the model's history. "
            "Give the whole history from its first row, or number the rows in a ds column."
        )
    return None


def _compute_log_frequencies(values: np.ndarray) -> np.ndarray:
    _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.log(counts[inverse] / len(values))


def _find_overlap(old: np.ndarray, new: np.ndarray) -> int:
    """The largest number of values with which `old` ends and `new` starts."""
    sizes = np.flatnonzero(np.isin(new[: len(old)], old[-1:])) + 1
    return next((int(size) for size in sizes[::-1] if np.array_equal(old[-size:], new[:size], equal_nan=True)), 0)
