"""Parses formatted numbers, and the words that mean a missing value."""

import contextlib
import itertools
import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from attncast.errors import AmbiguityError, DataError
from attncast.formatting import format_count, format_list
from attncast.io.cells import CURRENCY_PATTERN, MISSING_PATTERN, infer_column_type
from attncast.io.date_text import FOOTNOTE_PATTERN
from attncast.io.table import RawTable, is_text, match_cells, sample_cells, to_arrow_text
from attncast.io.units import apply_units
from attncast.translation import translate

MAX_MAGNITUDE = 1e100  # sums of squared errors must fit in a float64

_NUMBER_PARTS = (
    rf"(?i)^'?(?P<prefix>[-+−–(]?)(?P<currency>{CURRENCY_PATTERN}?)(?P<sign>[-+−(]?)(?P<digits>\d[\d.,'’]*|[.,]\d+)"
    r"(?P<exponent>e[-+]?\d+)?(?P<unit>[^\d()*-]*[23]?)(?P<suffix>[-)]?)$"
)
_UNIT_COLUMNS = {  # patterns of the column's name and of its cells
    "^(converted.)?(currency|ccy|w(ä|ae)hrung|devise|moneda|moeda|valuta|币种)": "(?i)[a-z]{3}|[$€£¥]",
    "^(unit|uom|einheit|单位)": "(?i)[kmg]?wh?",
}
_OWN_UNIT_NAME = r"(?i)[(\[]|quant|qty|units|count|menge|[数销]量"  # a target with a unit in brackets, or a count
_AMBIGUOUS_NUMBER = r"[1-9]\d{0,2}([.,])\d{3}"
_PLAIN_NUMBER = r"-?\d+(\.\d+)?([eE][-+]?\d+)?"


def is_numeric_column(column: pd.Series) -> bool:
    if not is_text(column):
        return bool(column.dtype.kind in "fiub")
    cells = sample_cells(column, 50)
    kind = infer_column_type(cells)
    if kind == "missing":
        kind = infer_column_type(sample_cells(column.dropna().drop_duplicates(), 50))
    return kind == "number" or (kind != "missing" and {cell.lower() for cell in cells} <= {"true", "false", ""})


def parse_measurements(table: RawTable, name: str, *, strict: bool = False) -> tuple[np.ndarray, str]:
    """Column `name` as floats, with NaN for infinities and for the numbers in `missing`, and its unit."""
    values, unit = _parse_with_unit(table, name, strict)
    codes = (float(word) for word in table.options.missing or () if re.fullmatch(_PLAIN_NUMBER, word))
    for code in (np.inf, -np.inf, *codes):
        if (matches := values == code).any():
            values, row_count = np.where(matches, np.nan, values), format_count(int(matches.sum()), "row")
            table.notes.append(translate(t"Treated {code:.10g} in {name!r} as missing, in {row_count}."))
    return values, unit


def parse_numbers(table: RawTable, name: str) -> np.ndarray:
    """Column `name` as floats. Other text becomes NaN."""
    return _parse_with_unit(table, name, strict=False)[0]


def _parse_with_unit(table: RawTable, name: str, strict: bool) -> tuple[np.ndarray, str]:
    """If `strict`, mixed units are an error, and so is other text in over a tenth of the cells."""
    column = table.columns[name]
    if not is_text(column):
        if column.dtype.kind not in "fiub":
            raise DataError(t"The column {name!r} holds dates, not numbers. Choose another with --target.")
        return np.asarray(column.to_numpy(float, na_value=np.nan)), ""
    text = to_arrow_text(column)
    mark = _infer_decimal_mark(table, name)
    if mark == ".":
        with contextlib.suppress(pa.ArrowInvalid):
            return np.asarray(pc.if_else(pc.equal(text, ""), None, text).cast(pa.float64())), ""
    text = pc.utf8_trim_whitespace(pc.utf8_normalize(text, "NFKC"))
    values, unit = apply_units(*_parse_formatted(text, mark), name, strict)
    missing = "|".join([MISSING_PATTERN, *(re.escape(word.lower()) for word in table.options.missing or ())])
    invalid = column[np.isnan(values) & ~np.asarray(pc.match_substring_regex(text, f"(?i)^(?:{missing})$"))]
    if len(invalid):
        cells, examples, row = format_count(len(invalid), "cell"), format_list(invalid.unique()[:3]), invalid.index[0]
        if strict and len(invalid) > max(2, 0.1 * np.isfinite(values).sum()):
            raise DataError(
                t"{cells} of {name!r}, such as {examples} from row {row:,}, are not numbers. "
                t"Check --target and --decimal, or name them with --missing."
            )
        note = t"Treated {cells} of {name!r}, such as {examples}, as missing: they are not numbers."
        table.notes.append(translate(note))
    return values, unit


def _parse_formatted(text: pa.Array, mark: str) -> tuple[np.ndarray, np.ndarray, list[tuple[str, str]]]:
    """The numbers, each one's index into the distinct (currency, unit) pairs, and those pairs."""
    text = pc.replace_substring_regex(pc.replace_substring_regex(text, "(?i)^true$", "1"), "(?i)^false$", "0")
    text = pc.replace_substring_regex(text, rf"(?i){FOOTNOTE_PATTERN}|(\d)[.,][-–]$", r"\1\2")  # 213,- is 213
    # Accounting formats show 0 as a dash beside the currency.
    text = pc.replace_substring_regex(
        text, rf"(?i)^({CURRENCY_PATTERN}) *[-–]$|^[-–] *({CURRENCY_PATTERN})$", r"\1\2 0"
    )
    text = pc.replace_substring_regex(text, r"(?i) ([kmbgt])$", r"_\1")  # "300 K" may be a temperature
    parts = pc.extract_regex(pc.replace_substring(text, " ", ""), _NUMBER_PARTS)
    prefix, currency, sign, digits, exponent, unit, suffix = (part.fill_null("") for part in parts.flatten())
    group = "[,'’]" if mark == "." else "[.'’]"
    valid = pc.match_substring_regex(digits, rf"^(\d+|\d{{1,3}}({group}\d\d\d?)*{group}\d{{3}})?([{mark}]\d*)?$")
    mantissa = pc.replace_substring(pc.replace_substring_regex(digits, group, ""), ",", ".")
    literal = pc.binary_join_element_wise(mantissa, exponent, pa.scalar("", mantissa.type))
    values = np.array(pc.if_else(pc.and_(valid, pc.not_equal(digits, "")), literal, None).cast(pa.float64()))
    for signs in (prefix, sign, suffix):
        values[np.asarray(pc.match_substring_regex(signs, "[-−–(]"))] *= -1
    separator = pa.scalar(" ", unit.type)
    affixes = pc.binary_join_element_wise(currency, unit, separator).dictionary_encode()
    pairs = [affix.partition(" ")[::2] for affix in affixes.dictionary.to_pylist()]
    return values, np.asarray(affixes.indices), pairs


def _vote_decimal_mark(cells: list[str]) -> str | None:
    """The decimal mark of most unambiguous `cells`. "1,234" is ambiguous."""
    votes = []
    for cell in cells:
        digits = re.fullmatch(r"[^\d.,]*([\d.,' \xa0\u202f]*\d)(?:[eE][-+]?\d+)?\D*", cell)
        if digits and not re.fullmatch(_AMBIGUOUS_NUMBER, digits[1]) and (marks := re.findall("[.,]", digits[1])):
            votes.append(marks[-1] if marks.count(marks[-1]) == 1 else ",."[marks[-1] == ","])
    return max(".,", key=votes.count) if votes else None


def _infer_decimal_mark(table: RawTable, name: str) -> str:
    cells = sample_cells(table.columns[name])
    if mark := table.options.decimal or _vote_decimal_mark(cells):
        return mark
    ambiguous = [match[0] for cell in cells if (match := re.search(_AMBIGUOUS_NUMBER, cell))]
    if not ambiguous:
        return "."
    numeric = [column for column in table.columns.values() if is_text(column) and is_numeric_column(column)]
    if mark := _vote_decimal_mark([cell for column in numeric[:20] for cell in sample_cells(column, 2000)]):
        return mark
    example, mark = ambiguous[0], ambiguous[0][-4]
    integers = [int(match[1]) for cell in cells if (match := re.fullmatch(r"[^\d.,]*([1-9]\d{0,2})\D*", cell))]
    # 987 beside 1.023 suggests a thousands separator.
    may_group = integers and np.median(integers) > 20 * np.median([float(cell[:-4]) for cell in ambiguous])
    # Semicolon-separated files use either mark, and a few new rows cannot show which.
    is_unsure = table.has_saved_model and table.separator == ";" and len(cells) < 12
    if (mark == "." and not may_group and not is_unsure) or (mark == "," and table.separator == ","):
        return "."
    if mark == "," and table.separator == ";" and not integers and not is_unsure:
        table.notes.append(translate(t"Read the comma in {example!r} as a decimal mark; --decimal . says otherwise."))
        return ","
    if mark == "," and integers:
        table.notes.append(translate(t"Read the comma in {example!r} as thousands; --decimal , says otherwise."))
        return "."
    raise AmbiguityError(
        t"In {name!r}, the mark in {example!r} could separate decimals or thousands. "
        t"Say which is the decimal mark: --decimal . or --decimal ,",
        "decimal",
        [".", ","],
    )


def validate_unit_column(table: RawTable, name: str, series: np.ndarray) -> None:
    """Reject a target `name` whose adjacent column gives several currencies, or scales of a unit, to one series."""
    names = list(table.columns)
    adjacent = names[names.index(name) + 1 :][:1] + names[: names.index(name)][-1:]
    if table.options.aggregate == "count" or re.search(_OWN_UNIT_NAME, name):
        return
    for other, (names_pattern, cell_pattern) in itertools.product(adjacent, _UNIT_COLUMNS.items()):
        if re.search(names_pattern, other.lower()):
            is_unit = match_cells(column := table.columns[other], cell_pattern)
            units = pd.DataFrame({"series": series, "unit": column.astype(str).str.lower().array})[is_unit]
            if units.drop_duplicates()["series"].duplicated().any():
                examples = format_list(column[is_unit].unique())
                raise DataError(t"{name!r} mixes values in {examples}. Convert them to one, or give --id {other!r}.")
            return


def validate_magnitude(name: str, values: np.ndarray) -> None:
    magnitude, min_magnitude = max(np.fmax.reduce(values), -np.fmin.reduce(values)), 1 / MAX_MAGNITUDE
    if magnitude > MAX_MAGNITUDE or 0 < magnitude < min_magnitude:
        value = values[np.nanargmax(np.abs(values))].item()
        raise DataError(
            t"The largest value of {name!r} is {value!r}, and must lie between {min_magnitude:g} and "
            t"{MAX_MAGNITUDE:g} in size. Use other units, or name it with --missing if it is a code."
        )
