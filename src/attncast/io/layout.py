"""Locates the header and the data rows in a grid of cells, skipping titles, units, totals and footers."""

import itertools
import re
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from attncast.config.read_options import ReadOptions
from attncast.errors import DataError
from attncast.formatting import format_count
from attncast.io.cells import TOTAL_PATTERN, CellType, infer_cell_type, infer_column_type, normalize_cell
from attncast.io.csv_writer import unescape_formulas
from attncast.io.names import deduplicate_names, is_time_name
from attncast.io.table import RawTable, to_text_column
from attncast.translation import translate

type Row = Sequence[str | None]
type Columns = list[pa.ChunkedArray]
SEARCH_ROWS = 1000  # searched for the start and for the end of the table
WHITESPACE = " \t\r\n\xa0\u3000\u200b\u200e\u200f\ufeff"
MAX_CELLS = 500_000_000


def build_grid(rows: list[list[str]]) -> pa.Table:
    """Transpose `rows` to text columns. A single row of numbers becomes one column."""
    filled = [row for row in rows if any(row)]
    if len(filled) == 1 and sum(infer_cell_type(cell) == "number" for cell in filled[0][:10]) > 2:
        rows = [[cell] for cell in filled[0]]
    if len(rows) * max(map(len, rows), default=0) > MAX_CELLS:
        raise DataError(t"The rows and columns span over {MAX_CELLS:,} cells, the limit. Look for an overlong line.")
    columns = [pa.array(column, pa.large_string()) for column in itertools.zip_longest(*rows)]
    return pa.table(columns, names=[str(index) for index in range(len(columns))])


def clean_cells(column: pa.ChunkedArray, may_be_escaped: bool = True) -> pa.ChunkedArray:
    """Trim whitespace, and undo the escaping of formulas in the CSV files that attncast writes."""
    column = pc.utf8_trim(column, WHITESPACE)
    if pc.any(pc.starts_with(column, '="')).as_py():  # exporters write ="007" to keep a spreadsheet from parsing it
        column = pc.replace_substring_regex(column, '^="(.*)"$', r"\1")
    return unescape_formulas(column) if may_be_escaped else column


def extract_table(columns: Columns, options: ReadOptions, row_offset: int = 0) -> RawTable:
    """Extract the table from cleaned `columns`, which start `row_offset` rows into the file."""
    filled = [to_mask(pc.not_equal(column, "")) for column in columns]
    rows = np.flatnonzero(np.any(filled, axis=0)) if columns else np.array([], int)
    if not len(rows):
        raise DataError("The file is empty.")
    head = get_rows(columns, rows[:SEARCH_ROWS])
    header_stop = next((index for index, row in enumerate(head[:-1][:10], 1) if _is_date_header(row)), 0)
    types = _infer_column_types(columns, rows[header_stop:])
    start = (
        _find_start(head, types) if options.header is None else int(np.searchsorted(rows + row_offset, options.header))
    )
    tail = get_rows(columns, rows[start:][-SEARCH_ROWS:])[::-1]
    stop = len(rows) - next((index for index, row in enumerate(tail) if _is_data_row(row, types)), len(tail))
    if start >= stop:
        raise DataError("The file has no rows of numbers. Check --separator, --sheet and --header.")
    _validate_skipped_rows([*(head[:start] if options.header is None else ()), *tail[: len(rows) - stop]])
    preamble = head[:start] if options.header is None else head[:start][-1:]
    body = rows[start:stop][~_find_annotation_rows(columns, rows[start:stop], preamble, types)]
    used = [index for index, mask in enumerate(filled) if mask[body].any()]
    header = _select_header(preamble, used, types)
    notes = _describe_skipped_rows(start - bool(header), stop - start - len(body), len(rows) - stop)
    if len(used) == 1 and len(body) > 0.6 * (body[-1] - body[0]) and stop - start == len(body):
        body = np.arange(body[0], body[-1] + 1)  # in a single column, a blank line is a missing value
    header = _pad_header(header, columns, body, used, options, row_offset)
    kept = [index for index in range(len(columns)) if index in used or re.search(r"\w", header[index])]
    row_numbers = pd.Index(body + row_offset + 1)
    values = [to_text_column(_take_cells(columns[index], body), row_numbers) for index in kept]
    names = [header[index] for index in kept]
    if "date" in types and len(body) < stop - start:
        titles = _find_section_titles(columns, rows[np.sum(filled, axis=0)[rows] == 1], body, types.index("date"))
        if titles is not None:
            names, values = [*names, "section"], [*values, to_text_column(titles, row_numbers)]
    table_columns = dict(zip(deduplicate_names(names), values, strict=True))
    return RawTable(table_columns, row_numbers, options, from_file=True, notes=notes)


def _find_section_titles(
    columns: Columns, single_cell_rows: np.ndarray, body: np.ndarray, date_index: int
) -> pa.ChunkedArray | None:
    """Return the title above each row of `body`, if the sections share their dates, as those of several stores do."""
    rows = np.setdiff1d(single_cell_rows, body)
    rows = rows[~to_mask(pc.match_substring_regex(columns[0].take(rows), "^#|^$"))]
    if not len(rows) or rows[0] > body[0]:
        return None
    titles = columns[0].take(rows[np.searchsorted(rows, body) - 1])
    dates = pa.table({"title": titles, "date": columns[date_index].take(body)}).to_pandas().drop_duplicates()["date"]
    return titles if dates.duplicated(keep=False).mean() > 0.5 else None


def find_comments(has_hash: np.ndarray, has_hash_space: np.ndarray) -> np.ndarray:
    """Mask the leading lines that start with "#" and all that start with "# ". Later lines may start with an id."""
    is_comment = np.logical_and.accumulate(has_hash) | has_hash_space
    return is_comment & (not is_comment[-2:].all() or (~is_comment).sum() > 1)  # unless they are the only rows


def _validate_skipped_rows(rows: list[Row]) -> None:
    """An export with another separator, joined to this one, would be skipped as a title or a footer."""
    lines = [row[0] for row in rows if row[0] and re.search(r"(^|[,;\t|])\d+[-/.]\d+[-/.]\d+[\d: T]*[,;\t|]", row[0])]
    if len(lines) > 2:
        line = lines[0]
        raise DataError(t"Some rows, such as {line!r}, have another separator. Write them all with the same one.")


def _describe_skipped_rows(*counts: int) -> list[str]:
    above, among, below = (format_count(count, "row") for count in counts)
    notes = (
        t"Skipped {above} of titles or units above the data.",
        t"Skipped {among} of comments, totals or repeated headers.",
        t"Skipped {below} below the data.",
    )
    return [translate(note) for note in itertools.compress(notes, counts)]


def to_mask(condition: pa.ChunkedArray) -> np.ndarray:
    return np.asarray(condition.fill_null(False).to_numpy())


def _take_cells(column: pa.ChunkedArray, rows: np.ndarray) -> pa.ChunkedArray:
    is_contiguous = len(rows) and rows[-1] - rows[0] + 1 == len(rows)
    return column.slice(rows[0], len(rows)) if is_contiguous else column.take(rows)


def get_rows(columns: Columns, rows: np.ndarray) -> list[Row]:
    return list(zip(*(_take_cells(column, rows).to_pylist() for column in columns), strict=True))


def _infer_column_types(columns: Columns, rows: np.ndarray) -> list[CellType]:
    """Infer types from a sample of `rows`. A column that only a title or a footer fills is "missing"."""
    has_hash = to_mask(pc.starts_with(columns[0], "#"))[rows]
    rows = rows[~find_comments(has_hash, to_mask(pc.starts_with(columns[0], "# "))[rows])]
    sample = get_rows(columns, rows[len(rows) // 3 :: max(1, len(rows) // 40)])
    return [
        infer_column_type(cells) if 4 * sum(map(bool, cells)) >= len(cells) else "missing"
        for cells in zip(*sample, strict=True)
    ]


def _is_data_row(row: Row, types: list[CellType]) -> bool:
    is_total = any(re.match(TOTAL_PATTERN, normalize_cell(cell or "")) for cell in row[:2])
    if is_total and "date" not in map(infer_cell_type, row[:4]) and not (row[0] or "").isdecimal():  # such as a year
        return False
    if not row[0] and "text" not in types[-1:] and re.match(TOTAL_PATTERN, normalize_cell(row[-1] or "")):
        return False
    pairs = [(t, infer_cell_type(cell)) for t, cell in zip(types, row, strict=False) if t not in ("text", "missing")]
    if ("date", "date") in pairs:
        return True
    if any(expected == "date" and actual != "missing" for expected, actual in pairs):
        return False
    match_count = sum(actual in (expected, "missing") for expected, actual in pairs)
    return 2 * match_count > len(pairs) and (len(pairs) == 1 or any(expected == actual for expected, actual in pairs))


def _is_numeric_header(row: Row) -> bool:
    """Detect headers of consecutive numbers: years, or the default column labels 0, 1, 2 of pandas."""
    cells = [cell or "" for cell in row]
    numbers = [int(cell) for cell in cells if cell.isdecimal()]
    numbers = numbers[::-1] if numbers and 1800 < numbers[-1] < numbers[0] else numbers
    if not numbers or numbers != list(range(numbers[0], numbers[0] + len(numbers))):
        return False
    if numbers[0] == 0 and cells[-1].isdecimal() and not cells[0]:
        return True
    if "date" in map(infer_cell_type, cells):
        return False
    min_count = 2 if is_time_name(cells[0]) and not re.search(r"\d", cells[0]) else 3
    return (len(numbers) >= 12 and numbers[0] < 2) or (len(numbers) >= min_count and 1800 < numbers[0] < 2100)


def _is_date_header(row: Row) -> bool:
    return len(row) > 4 and all(infer_cell_type(cell) == "date" for cell in (*row[1:5], row[-1]))


def _find_start(head: list[Row], types: list[CellType]) -> int:
    """Return the index of the first data row. A few values above a full header are metadata."""
    first = next((i for i, row in enumerate(head) if _is_data_row(row, types) and not _is_numeric_header(row)), None)
    if first is None:
        return len(head)
    typed = [index for index, cell_type in enumerate(types) if cell_type in ("date", "number")]
    for index in range(first + 1, min(first + 8, len(head) - 2)):
        row = head[index]
        if len(typed) > 1 and all(infer_cell_type(row[i]) == "text" for i in typed) and row not in head[:first]:
            return index + _find_start(head[index:], types)
    return first


def _find_annotation_rows(columns: Columns, rows: np.ndarray, preamble: list[Row], types: list[CellType]) -> np.ndarray:
    """Return a mask of the comments, titles, subtotals and repeated headers among `rows`."""
    first_column = _take_cells(columns[0], rows)
    textual = np.flatnonzero(to_mask(pc.or_(pc.greater_equal(first_column, "A"), pc.starts_with(first_column, "#"))))
    mask = np.zeros(len(rows), dtype=bool)
    if len(textual):
        cells = first_column.take(textual)
        is_header = pc.is_in(cells, pa.array([row[0] for row in preamble if row[0]], pa.large_string()))
        is_annotation = pc.match_substring_regex(cells, f"^#|{TOTAL_PATTERN}", ignore_case=True)
        is_title = ~to_mask(pc.not_equal(columns[min(1, len(columns) - 1)].take(rows[textual]), ""))
        candidates = textual[to_mask(pc.or_(is_annotation, is_header)) | is_title][: 10 * SEARCH_ROWS]
        mask[candidates] = [not _is_data_row(row, types) for row in get_rows(columns, rows[candidates])]
    return mask


def _select_header(preamble: list[Row], used: list[int], types: list[CellType]) -> list[str]:
    """Select the row with the most names. On a tie, prefer one that names the date column, and then the first."""
    is_comment = [bool(row[0] and row[0].startswith("#")) for row in preamble]
    rows = [
        [" ".join(cell.lstrip("#").split()) for cell in row if cell is not None]
        for index, row in enumerate(preamble)
        if not is_comment[index] or index == len(preamble) - 1
    ][-6:]
    if not rows:
        return []
    rows = _join_merged_headings(rows)
    date_columns = [index for index, cell_type in enumerate(types) if cell_type == "date"][:1]

    def score_row(index: int) -> tuple[int, bool, bool, int]:
        names = [name for i, name in enumerate(rows[index]) if i in used and name]
        names_date = any(i < len(rows[index]) and is_time_name(rows[index][i]) for i in date_columns)
        is_textual = not any(name.endswith(":") or infer_cell_type(name) != "text" for name in names)
        return len(set(names)), names_date, is_textual, index if len(used) == 1 else -index

    best = max(range(len(rows)), key=score_row)
    header = rows[best]
    if all(is_comment) and len(header) != len(types):
        return []
    for row in rows[best + 1 :]:
        for index, (name, subname) in enumerate(zip(list(header), row, strict=False)):
            if not name or (index in date_columns and is_time_name(subname) and not is_time_name(name)):
                header[index] = subname
            elif header.count(name) > 1 or any(other.startswith(f"{name} ") for other in header[:index]):
                header[index] = f"{name} {subname}".strip()
    return header


def _join_merged_headings(rows: list[list[str]]) -> list[list[str]]:
    """Prefix repeated names with the heading that is written once above each group, such as a year above months."""
    for index, (upper, lower) in enumerate(itertools.pairwise(rows)):
        names = [name for name in lower if name]
        padded = [*upper, *[""] * len(lower)][: len(lower)]
        groups: Iterable[str] = itertools.accumulate(padded, lambda left, name: name or left)
        joined = [
            f"{group} {name}".strip() if name else own for group, name, own in zip(groups, lower, padded, strict=True)
        ]
        is_merged = any(name and not own for name, own in zip(lower[1:], padded[1:], strict=True))
        if is_merged and len(set(names)) < len(names) and len({*joined} - {""}) == sum(map(bool, joined)):
            return [*rows[:index], joined, *rows[index + 2 :]]
    return rows


def _pad_header(
    header: list[str], columns: Columns, body: np.ndarray, used: list[int], options: ReadOptions, row_offset: int
) -> list[str]:
    """Extend `header` to all columns. With fewer names than fields, their alignment is unknown."""
    padding = [""] * (len(columns) - len(header))
    if not header or used[-1] < len(header):
        return header + padding
    row_names = [str(index + 1) for index in range(min(len(body), 20))]
    if used[-1] == len(header) and columns[0].take(body[:20]).to_pylist() == row_names:
        return ["", *header, *padding[1:]]  # R writes row numbers without a column name
    if str(options.target).lstrip("-").isdecimal():
        return header + padding
    row_number = body[to_mask(pc.not_equal(columns[used[-1]], ""))[body].argmax()] + row_offset + 1
    name_count, field_count = len(header), used[-1] + 1
    raise DataError(
        t"The header has {name_count} names but row {row_number:,} has {field_count} fields, so the names may "
        t"be misaligned. Correct the header, quote any field that contains the separator, or give --target "
        t"as a position."
    )
