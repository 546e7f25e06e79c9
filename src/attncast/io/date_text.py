"""Normalizes the spellings of dates, in many languages, to one pattern. All patterns are valid in `re` and in RE2."""

import functools
import re
import unicodedata
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

MONTH_NAMES = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
WEEKDAY_NAMES = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
_KEYWORDS = {  # by their replacement, without diacritics
    "": "de del of at um uhr den der nd rd th er kl г года р року thg thang nam feira "
    "ending ended starting beginning commencing",
    "q": "quarter qtr quartal trimestre trim kvartal kwartaal квартал кв",
    "w": "week wk kw woche semaine semana settimana",
}
_WORD = re.compile(r"[^\W\d_]+")
_MONTH = f"(?:{'|'.join(MONTH_NAMES)})"
FOOTNOTE_PATTERN = r"(\d) ?(?:[*†‡]+|[(\[](?:[^\s\d%)\]]|\d|note \d+|prov\.?|est\.?)[)\]])$"  # 2023 (p), 4.5*
RANGE_PATTERN = r"^(.{8,}) (?:[-–~至]|to|bis) (?:\d{1,4}[-/.]\d\d?[-/.]\d|[^:]*\d{4}).*$|^([-\d]{10})/[-\d]{10}$"
TIME_PATTERN = (
    r"(?P<hour>\d\d?)(?:[:.h时時点](?:(?P<minute>\d\d?)(?:[:.分](?:(?P<second>\d\d(?:[.,]\d+)?)秒?)?)?)?)?"
    r" ?(?P<meridiem>[ap]\.? ?m\.?)?"
)
MONTHS_PER_PERIOD = {"Q": 3, "H": 6, "Y": 12}  # separators that only the rewrites produce, since cells are lowercase
_REWRITES = (
    (r" ?\(?(?:星期.|周[一二三四五六日天]|.曜日|.요일)\)?| ?\([月火水木金土日]\)|\[?[a-z]+/[a-z_]{4,}\]?$", ""),
    (r"^[-,. ]*[, ]|[, ]+$", ""),
    (FOOTNOTE_PATTERN, r"\1"),
    (rf"^{_MONTH}\.?,? (\d\d?(?:[-/.]\d\d?[-/.]|[-. ]+{_MONTH}))", r"\1"),  # a weekday, such as the Spanish "mar"
    (r"^(\d+)년 ?(\d+)월(?: ?(\d+)일)?", r"\1年\2月\3"),
    (r"^(\d{4})_(\d\d?)_(\d)", r"\1-\2-\3"),
    (r"^(\d{4})年第?(\d\d?)[周週]$|^(\d{4})[-, ]*w ?(\d\d?)$", r"\1\3-w\2\4"),
    (r"^w ?(\d\d?)[-/, ]+(\d{4})$", r"\2-w\1"),
    (r"^w(?:/?[bce])?[: ]+(.{8,})", r"\1"),  # week commencing
    (RANGE_PATTERN, r"\1\2"),  # a range is represented by its start
    (r"^(.{8,} \d\d?:\d\d) [-–~] \d\d?:\d\d$", r"\1"),
    (r"([-+]\d{4}) \([a-z ]+\)?$", r"\1"),
    (r" ?(?:上午|午前|오전) ?([\d:]+)$", r" \1 am"),
    (r" ?(?:下午|午後|오후) ?([\d:]+)$", r" \1 pm"),
    (r"^(\d{4})([01]\d)([0-3]\d)[ t_]?(\d\d)(\d\d)(\d\d)(z?)$", r"\1-\2-\3 \4:\5:\6\7"),
    (r"^(\d{4})([01]\d)([0-3]\d)[ t_]?(\d\d)(\d\d)$", r"\1-\2-\3 \4:\5"),
    (r"^(\d{4})([01]\d)([0-3]\d)[ t_]?(\d\d)$", r"\1-\2-\3 \4"),
    (r"^(\d{4})([01]\d)([0-3]\d)($|[ t])", r"\1-\2-\3\4"),
    (r"^(\d{4})([01]\d)$", r"\1-\2"),
    (r"^(?:(?:fy ?)?(\d{4})年?|fy ?'?(\d\d))$", r"\1\2Y1"),
    (r"fy ?(\d)", r"\1"),
    (r"^(?:q([1-4])|([1-4])[.º]? ?q\.?)[-/ ']*(\d{4}|\d\d)$", r"\3Q\1\2"),
    (r"^(?:[tk]([1-4])|([1-4])t)[-/ ]+(\d{4})$", r"\3Q\1\2"),
    (r"^(\d{4}|\d\d)[-/: ]?q0?([1-4])$|^(\d{4})[-/ ]?[tk]([1-4])$", r"\1\3Q\2\4"),
    *(
        (rf"^(\d{{4}})年第?[{digit}{numeral}]季度?$|^{first} ?[-–] ?{last} (\d{{4}})$", rf"\1\2Q{digit}")
        for digit, numeral, first, last in zip("1234", "一二三四", MONTH_NAMES[::3], MONTH_NAMES[2::3], strict=True)
    ),
    (r"^(\d{4})[-/ ]?[hs]([12])$", r"\1H\2"),
    (r"^[hs]([12])[-/ ]+(\d{4})$", r"\2H\1"),
    (rf"^({_MONTH} \d\d?) ([\d:]+)( [a-z]+)? (\d{{4}})$", r"\1 \4 \2\3"),
    (rf"^(\d\d?)({_MONTH})(\d+)", r"\1 \2 \3"),
    (rf"^({_MONTH})(\d\d|\d{{4}})$", r"\1 \2"),
)
# The fields a, b and c are the year, month and day in an order that only the whole column determines.
DATE_PATTERN = (
    rf"^'?(?P<a>\d{{1,4}}|{_MONTH})(?P<separator>[-/., '年m]+|-?w|[QHY])"
    rf"(?P<b>\d{{1,4}}|{_MONTH})(?:[-/., 月]+(?P<c>\d{{1,4}}))?[.月日号]?(?: \.)?"
    rf"(?:[-t_,:(. 日]*[-t_,:( 日]{TIME_PATTERN}\)? ?(?:(?P<zone>[a-z]{{1,4}})? ?(?P<offset>[-+]\d\d?(?::?\d\d)?)?))?$"
)
_DATE_FIELD = re.compile(r"\D*|\d\d?|[12]\d{3}|9999")
_DATE_HINT = re.compile(
    r"\d[-/.] ?\d\d?[-/.] ?\d|\d\d?[-/]\d{4}|\d{4}[-/]\d|\d\d? \d\d?,? \d{4}|\d{4} \d\d? \d|[^-\d.,/ ']"
)


def is_date_text(cell: str) -> bool:
    """Whether the lowercase `cell` is a date, unlike an invoice number such as 512-34-6789."""
    if not _DATE_HINT.search(cell := translate_date_words(cell)):
        return False
    if not (match := re.match(DATE_PATTERN, cell)):
        for pattern, replacement in _REWRITES:
            cell = re.sub(pattern, replacement, cell)
        match = re.match(DATE_PATTERN, cell)
    return match is not None and all(_DATE_FIELD.fullmatch(match[field] or "") for field in "abc")


def rewrite_dates(cells: pa.Array) -> pa.Array:
    """Rewrite the lowercase `cells` to match DATE_PATTERN."""
    skeletons = pc.replace_substring_regex(cells, r"\d+", "0").unique().to_pylist()
    if any(translate_date_words(skeleton) != skeleton for skeleton in skeletons):
        cells = pa.array(map(translate_date_words, cells.to_pylist()), pa.string())
    for pattern, replacement in _REWRITES:
        cells = pc.replace_substring_regex(cells, pattern, replacement)
    return cells


def translate_date_words(cell: str) -> str:
    """Abbreviate the month names and keywords in the lowercase `cell` in English, and remove its weekday names."""
    return re.sub(r"\s+", " ", _WORD.sub(lambda match: _translate_word(match[0]), cell))


def parse_month_name(name: str) -> int:
    """Return 1 to 12 for a lowercase month `name`, and 0 for other text."""
    key = _load_names(MONTH_NAMES).get(_remove_diacritics(name.removesuffix(".")))
    return MONTH_NAMES.index(key) + 1 if key else 0


def parse_weekday_name(name: str) -> int:
    """Return 1 for Monday to 7 for Sunday in the lowercase `name`, and 0 for other text."""
    key = _load_names(WEEKDAY_NAMES).get(_remove_diacritics(name.removesuffix(".")))
    return WEEKDAY_NAMES.index(key) + 1 if key else 0


@functools.lru_cache(1024)
def _translate_word(word: str) -> str:
    key = _remove_diacritics(word)
    keyword = next((replacement for replacement, words in _KEYWORDS.items() if key in words.split()), word)
    return _load_names(MONTH_NAMES).get(key, "" if parse_weekday_name(key) else keyword)


def _remove_diacritics(word: str) -> str:
    return re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", word))


@functools.cache
def _load_names(keys: tuple[str, ...]) -> dict[str, str]:
    """Map each name on the lines of date_names.txt that start with one of `keys` to that key."""
    lines = map(str.split, Path(__file__).with_name("date_names.txt").read_text("utf-8").splitlines())
    return {name: names[0] for names in reversed(list(lines)) if names[0] in keys for name in names}
