"""Rewrites the worksheet XML of an .xlsx file for two cases that calamine does not handle."""

import functools
import io
import re
import zipfile

from attncast.errors import DataError

UNCALCULATED = "#CALC!"  # replaces a formula that has no cached value
MAX_GAP = 100  # the blank rows or columns that are kept between filled ones in a sparse sheet
MAX_DENSE_CELLS = 2_000_000  # a range of this size is cheap, however sparse
MAX_SPARSITY = 50

_FORMULA_CELL = rb'<c (r="\w+")(?![^>]*t="str")[^>]*>\s*<f(?: [^>]*)?(?:/>|>[^<]*</f>)\s*(?:<v\s*/>|<v>%b</v>)?\s*</c>'
_REFERENCE = re.compile(rb'(?:(?<= r=")|(?<= ref=")|(?<=\d:))([A-Z]{0,3})(\d+)(?=["]|:[A-Z]+\d+")')


def rewrite_worksheets(data: bytes) -> bytes:
    """Mark formulas without a cached value, which would read as blank, and compact sheets with far-off cells."""
    archive, rewritten = zipfile.ZipFile(io.BytesIO(data)), {}
    is_stale = "xl/workbook.xml" in archive.namelist() and b"fullCalcOnLoad" in archive.read("xl/workbook.xml")
    for name in archive.namelist():
        if re.fullmatch(r"xl/worksheets/[^/]+\.xml", name):
            original = archive.read(name)
            xml = _mark_uncached_formulas(_compact_references(original) if _is_sparse(original) else original, is_stale)
            if xml != original:
                rewritten[name] = xml
    if not rewritten:
        return data
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as output:
        for name in archive.namelist():
            output.writestr(name, rewritten.get(name) or archive.read(name))
    return buffer.getvalue()


def _mark_uncached_formulas(xml: bytes, is_stale: bool) -> bytes:
    """XlsxWriter caches 0 for every formula, and marks the workbook as stale."""
    if b"<f" not in xml:
        return xml
    has_placeholders = is_stale and not re.search(rb"</f><v>(?!0?<)", xml)
    marker = rb'<c \1 t="inlineStr"><is><t>%b</t></is></c>' % UNCALCULATED.encode()
    return re.sub(_FORMULA_CELL % (b"0?" if has_placeholders else b""), marker, xml)


def _is_sparse(xml: bytes) -> bool:
    """Calamine allocates the whole rectangle that a sheet's cells span."""
    last_row = re.match(rb'<row [^>]*?\br="(\d+)"', xml[max(0, xml.rfind(b"<row ")) :])
    max_width = 16_384 if re.search(rb'<c r="[A-Z]{3}', xml) else 702 if re.search(rb'<c r="[A-Z]{2}', xml) else 26
    area = int(last_row[1]) * max_width if last_row else 0
    return area > max(MAX_DENSE_CELLS, MAX_SPARSITY * xml.count(b"<c "))


def _compact_references(xml: bytes) -> bytes:
    """Renumber the rows and columns of `xml` so that no gap is longer than MAX_GAP."""
    references = set(_REFERENCE.findall(xml))
    rows = _shorten_gaps({int(row) for _, row in references})
    columns = _shorten_gaps({_parse_column(letters) for letters, _ in references})
    if max(rows.values()) * max(columns.values()) > max(10 * MAX_DENSE_CELLS, MAX_SPARSITY * len(references)):
        raise DataError("A sheet has cells scattered far outside its table. Delete them, or save the table as CSV.")
    return _REFERENCE.sub(lambda m: b"%b%d" % (_format_column(columns[_parse_column(m[1])]), rows[int(m[2])]), xml)


def _shorten_gaps(numbers: set[int]) -> dict[int, int]:
    renumbered, previous = {0: 0}, 0
    for number in sorted(numbers):
        renumbered[number] = renumbered[previous] + min(number - previous, MAX_GAP)
        previous = number
    return renumbered


def _parse_column(letters: bytes) -> int:
    return functools.reduce(lambda number, letter: 26 * number + letter - ord("@"), letters, 0)


def _format_column(number: int) -> bytes:
    return _format_column((number - 1) // 26) + bytes([ord("A") + (number - 1) % 26]) if number else b""
