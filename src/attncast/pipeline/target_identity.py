"""Whether newer rows hold a model's own target. An update with any other column would overwrite the history."""

import numpy as np

from attncast.config.read_options import ColumnSelector
from attncast.data.newer_rows import align_newer_rows
from attncast.data.panel import Panel, build_panel
from attncast.errors import DataError
from attncast.io import ParsedTable
from attncast.io.names import find_columns
from attncast.io.parsing import PLACEHOLDER_NAME

MIN_OVERLAP_COUNT = 8  # of nonzero values, from which the overlap counts as evidence
MIN_MATCHING_FRACTION = 0.9  # to accept a column of another name; the other values may have been revised
MAX_MISMATCHING_FRACTION = 0.5  # to accept a column whose name cannot be verified


def validate_target(saved: Panel, parsed: ParsedTable, saved_target: ColumnSelector | None) -> None:
    """Refuse a column whose name is not `saved_target`, unless its values repeat the saved ones.

    A column with no name is accepted. Where the name cannot be verified, since `saved_target` is None or is the y of
    a table from `read`, only values that contradict the saved ones are refused.
    """
    if parsed.target is None or parsed.options.target is None:
        return
    target = parsed.options.target  # for a table from `read`, the source's name and not y
    names = list(map(str, target if isinstance(target, list) else [target]))
    if all(map(PLACEHOLDER_NAME.fullmatch, names)) or _has_columns(saved_target, names):
        return
    is_equal, name = _compare_overlap(saved, parsed), ",".join(names)
    matching_fraction = is_equal.mean() if len(is_equal) >= MIN_OVERLAP_COUNT else None
    is_unverifiable = saved_target is None or _has_columns(saved_target, [parsed.target])
    if not is_unverifiable and (matching_fraction or 0) < MIN_MATCHING_FRACTION:
        raise DataError(
            t"The model forecasts {saved_target!r}, but these rows hold {name!r}. "
            t"If that is the same quantity, name it with --target."
        )
    if parsed.has_time and matching_fraction is not None and 1 - matching_fraction > MAX_MISMATCHING_FRACTION:
        raise DataError(
            t"The values of {name!r} differ from the model's history on most of their common dates. "
            t"If that is the same quantity, name it with --target."
        )


def _has_columns(selector: ColumnSelector | None, names: list[str]) -> bool:
    try:
        return selector is not None and bool(find_columns(selector, names))
    except DataError:
        return False


def _compare_overlap(saved: Panel, parsed: ParsedTable) -> np.ndarray:
    """For each step that has a value in both `saved` and `parsed`, not 0 in both: whether the two are equal."""
    aligned = align_newer_rows(saved, parsed, ())
    newer = build_panel(aligned.rows, aligned.calendar, (), aligned.schema)
    origins = newer.to_origins(np.arange(len(newer.values)))
    series = newer.match_series(saved)[origins.series]
    rows = newer.to_positions(origins) - saved.starts[series]
    is_saved = (series >= 0) & (rows >= 0) & (rows < saved.lengths[series])
    old, new = saved.values[(saved.bounds[series] + rows)[is_saved]], newer.values[is_saved]
    return np.isclose(old, new, rtol=1e-6, atol=0)[np.abs(old) + np.abs(new) > 0]
