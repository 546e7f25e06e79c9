"""Infers the type of a text cell: missing, number, date, time or text."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Literal

from attncast.io.date_text import FOOTNOTE_PATTERN, is_date_text, translate_date_words

type CellType = Literal["missing", "date", "time", "number", "text"]

MISSING_PATTERN = (
    r"[-–—.?*_/…:#]*|-?nan|na|n/a|n\.a\.?|n\.?d\.?|none|null|nil|nat|<na>|missing|\\n|[-+]?inf(?:inity)?|"
    r"#(?:n/a|nv|div/0!|value!|ref!|num!|null!|name\?|calc!)|无|缺测|缺失"
)
CURRENCY_PATTERN = (
    r"(?:[a-z]{0,2}\$|[€£¥₹₩₽₺₫₪₴฿₦₱]|usd|eur|gbp|chf|cny|rmb|jpy|inr|aud|cad|nzd|sgd|hkd|aed|sar|zar|kes|ksh|ngn|php|"
    r"idr|myr|rm|pkr|sek|nok|dkk|pln|brl|mxn|(?:kr|rp|rs)\.?)"
)
_MULTIPLIER_NAMES = {
    1e3: "k|thousand|tsd|тыс|千",
    1e4: "万|萬|만",
    1e5: "lakh",
    1e6: "m|mn|mio|million|млн|百万",
    1e7: "crore|cr|千万",
    1e8: "亿|億|억",
    1e9: "b|g|bn|mrd|billion|млрд",
    1e12: "t|tn|trillion|万亿|兆|조",
}
MULTIPLIERS = {name: factor for factor, names in _MULTIPLIER_NAMES.items() for name in names.split("|")}
_TOTAL_WORDS = "(?:sub-?)?totals?|sum|totale|totaal|(?:zwischen|gesamt)?summe|gesamt(?:ergebnis)?|итого|всего"
_CJK_TOTAL_WORDS = "合计|总计|小计|汇总|合計|小計|합계"
TOTAL_PATTERN = rf"^(?:grand |\d{{4}} )?(?:{_TOTAL_WORDS}|{_CJK_TOTAL_WORDS}):?$"
# Also matches names such as "Population, total", so it needs other evidence that a row is a total.
SUBTOTAL_PATTERN = rf"(?i:(?:.* )?(?:{_TOTAL_WORDS})(?:[: ].*)?|.*(?:{_CJK_TOTAL_WORDS}).*)"
_NUMBER_PATTERN = (
    rf"'?[-+−–(]? ?{CURRENCY_PATTERN}? ?[-+−(]?(?:\d(?:[\d.,'’]| \d\d\d)*|[.,]\d+)(?:e[-+]?\d+)?"
    rf"(?: ?(?:{'|'.join(MULTIPLIERS)}|dr)\.?)?"
    rf"(?:[元円원人件吨个次台]|min|[km]?g| ?(?:%|‰|{CURRENCY_PATTERN}|°[cf]?|[kmg]wh?)"
    r"| [^\W\d_]{1,4}(?:\.|/[^\W\d_]{1,3})?\d?)?[-)]?"
    rf"|{CURRENCY_PATTERN} *[-–]|[-–] *{CURRENCY_PATTERN}"  # zero in the accounting format
)
_CLOCK_PATTERN = r"\d\d?(?::\d\d(?::\d\d(?:\.\d+)?)?(?: ?[ap]m)?| ?[ap]m|[时時点])"
RANGE_END_PATTERN = rf" ?[-–~] ?(?:{_CLOCK_PATTERN}|\d\d?)"  # of 00:00-00:15 or 9am - 10am


def normalize_cell(cell: str) -> str:
    return unicodedata.normalize("NFKC", cell).strip().lower()


def infer_cell_type(cell: str | None) -> CellType:
    cell = re.sub(FOOTNOTE_PATTERN, r"\1", normalize_cell(cell or "")[:100])
    if re.fullmatch(r"-?\d+(\.\d+)?", cell):
        return "number"
    if re.fullmatch(r"[12]\d{3}-\d\d-\d\d([ t]\d\d:\d\d(:\d\d)?)?", cell):
        return "date"  # the usual formats need none of the long patterns, which are slow to compile
    if re.fullmatch(MISSING_PATTERN, cell):
        return "missing"
    if not re.search(r"[-–\d]", cell):
        return "text"
    if re.fullmatch(f"{_CLOCK_PATTERN}({RANGE_END_PATTERN})? ?", translate_date_words(cell)):
        return "time"
    if is_date_text(cell):
        return "date"
    return "number" if re.fullmatch(_NUMBER_PATTERN, cell) else "text"


def infer_column_type(cells: Iterable[str | None]) -> CellType:
    """Return the most frequent type among the `cells` that are not missing."""
    types: list[CellType] = [cell_type for cell_type in map(infer_cell_type, cells) if cell_type != "missing"]
    candidates: tuple[CellType, ...] = ("date", "time", "number", "text")
    return max(candidates, key=types.count) if types else "missing"
