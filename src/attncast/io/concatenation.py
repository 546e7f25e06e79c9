"""Splits exports that were joined end to end, and concatenates tables by column name."""

import copy
from collections import defaultdict

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from attncast.config.read_options import ReadOptions
from attncast.errors import AmbiguityError, DataError
from attncast.formatting import format_list
from attncast.io.cells import infer_cell_type
from attncast.io.layout import Columns, clean_cells, extract_table, get_rows, to_mask
from attncast.io.names import find_columns, is_time_name, normalize_name
from attncast.io.table import RawTable
from attncast.translation import translate

MAX_HEADER_CANDIDATES = 10_000
MIN_RELATIVE_SIZE = 0.25  # a table or sheet that is smaller, relative to the largest, is a summary


def read_grid(grid: pa.Table, options: ReadOptions) -> RawTable:
    """Extract the table in `grid`. Where a later header differs from the first, match the columns by name."""
    columns = [clean_cells(column) for column in grid.columns]
    starts = _find_header_rows(columns) if options.header != 0 else []
    if len(starts) < 2:
        return extract_table(columns, options)
    groups: list[dict[int, RawTable]] = []  # tables with compatible columns, by the row number of their header
    selected = []
    for start, first_row, stop in zip(starts, [0, *starts[1:]], [*starts[1:], grid.num_rows], strict=True):
        has_header = options.header is not None and first_row < options.header <= stop
        segment_options = options if has_header else options.model_copy(update={"header": None})
        table = extract_table([column[first_row:stop] for column in columns], segment_options, first_row)
        group = next((g for g in groups if has_compatible_columns(next(iter(g.values())), table)), None)
        if group is None:
            groups.append(group := {})
        group[start + 1] = copy.replace(table, options=options)
        if has_header:
            selected.append(group)
    return _select_table({min(group): concatenate_tables([*group.values()]) for group in selected or groups})


def has_compatible_columns(first: RawTable, second: RawTable) -> bool:
    """Check whether one table has all the column names of the other."""
    first_names, second_names = (set(map(normalize_name, table.columns)) for table in (first, second))
    return first_names <= second_names or second_names <= first_names


def has_target(table: RawTable) -> bool:
    try:
        return table.options.target is not None and bool(find_columns(table.options.target, table.columns))
    except DataError:
        return False


def concatenate_tables(tables: list[RawTable]) -> RawTable:
    """Stack `tables` by normalized column name, with blanks where one lacks a column."""
    if len(tables) == 1:
        return tables[0]
    spellings = {normalize_name(name): name for table in reversed(tables) for name in table.columns}
    frames = [pd.DataFrame({spellings[normalize_name(n)]: c for n, c in table.columns.items()}) for table in tables]
    frame = pd.concat(frames).fillna("")
    notes = list(dict.fromkeys(note for table in tables for note in table.notes))
    return copy.replace(tables[0], columns=dict(frame.items()), row_numbers=frame.index, notes=notes)


def _select_table(tables: dict[int, RawTable]) -> RawTable:
    """Return the one of `tables` that has the target, or that is much larger than the others."""
    candidates = {row: table for row, table in tables.items() if has_target(table)} or tables
    largest = max(len(table.row_numbers) for table in candidates.values())
    header_rows = [row for row, table in candidates.items() if len(table.row_numbers) >= MIN_RELATIVE_SIZE * largest]
    if len(header_rows) > 1:
        first_row, second_row = header_rows[:2]
        first, second = format_list(tables[first_row].columns), format_list(tables[second_row].columns)
        raise AmbiguityError(
            t"The file holds several tables: row {first_row:,} names {first}, and row {second_row:,} names {second}. "
            t"Choose one with --target, or with --header and its row.",
            "header",
            header_rows,
        )
    table = tables.pop(header_rows[0])
    table.notes += [translate(t"Skipped the table at row {row:,}, which has other columns.") for row in tables]
    return table


def _find_header_rows(columns: Columns) -> list[int]:
    """Return the index of each table's header, or nothing if all the headers are equal."""
    if len(columns) < 2:
        return []
    has_digit = np.any([to_mask(pc.and_(pc.greater_equal(c, "0"), pc.less(c, ":"))) for c in columns], axis=0)
    candidates = np.flatnonzero(~has_digit)[:MAX_HEADER_CANDIDATES]
    headers = {
        index: row
        for index, row in zip(candidates.tolist(), get_rows(columns, candidates), strict=True)
        if sum(map(bool, row)) > 1 and all(infer_cell_type(cell) == "text" for cell in row if cell)
    }
    if len(set(headers.values())) < 2:
        return []
    data_rows = np.flatnonzero(has_digit)
    groups = defaultdict(list)  # consecutive header rows, by the data row below them
    for index in headers:
        groups[int(np.searchsorted(data_rows, index))].append(index)
    groups.pop(len(data_rows), None)
    names: dict[int, set[str]] = {}  # the names above dates and numbers, by the group's first row
    for group, below in zip(groups.values(), get_rows(columns, data_rows[list(groups)]), strict=True):
        typed = [position for position, cell in enumerate(below) if infer_cell_type(cell) in ("date", "number")]
        if len(typed) > 1:
            names[group[0]] = {name for index in group for position in typed if (name := headers[index][position])}
    dated = [index for index in names if any(map(is_time_name, names[index]))]
    reference = next(iter(dated or names), None)
    keys = set(map(normalize_name, names[reference])) if reference is not None else set()
    starts = [index for index in names if index in dated or keys & set(map(normalize_name, names[index]))]
    starts = [index for index in starts if reference is not None and index >= reference]
    return starts if len({headers[index] for index in starts}) > 1 else []
