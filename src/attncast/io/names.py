"""Column names: tolerant matching, and the keywords that indicate a column's role."""

import difflib
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

from attncast.errors import DataError
from attncast.formatting import format_list
from attncast.translation import translate

_PART_WORDS = {
    "year": "year|yr|yyyy|jahr|année|annee|año|ano|anno|jaar|год|年|年份|年度|년|연도",
    "quarter": "quarter|qtr|quartal|trimestre|квартал|季度|분기",
    "month": "month|monat|mois|mes|mês|mese|maand|месяц|月|月份|월",
    "week": "week|wk|woche|kalenderwoche|semaine|semana|settimana|неделя|周|周次|週|주",
    "day": "day|tag|jour|día|dia|giorno|dag|день|日|일",
    "hour": "hour|stunde|heure|hora|ora|uur|час|时|小时|时刻",
    "slot": "period|periode|période|periodo|период|期|期间|时段|时点",
}
_PART_ABBREVIATIONS = {  # these are date parts only as a whole name
    "year": "yy",
    "month": "mon|mo|mm",
    "week": "kw",
    "day": "dd|dy",
    "day of year": "doy|dayofyear",
    "hour": "hr|hh|he|time",
    "slot": "(settlement|trading|time)?_?(period|slot|interval)",
    "minute": "minute|min|mi|分|分钟",
    "second": "second|sec|秒",
}
DATE_PARTS = ("year", "quarter", "month", "week", "day", "day of year", "hour", "slot", "minute", "second")
_PART_PREFIX = "((order|invoice|sale|arrival|report|fiscal|calendar|iso)_?(date_?)?)?"
_PART_SUFFIX = r"(_?(no\.?|nr\.?|num|number|ending|starting|beginning|commencing))?"
_DATE_WORDS = "date|dates|datetime|datum|fecha|дата"
_TIME_WORDS = "|".join([*_PART_WORDS.values(), _DATE_WORDS]) + (
    "|ds|dt|ts|t|time|timestamp|stamp|epoch|unix|step|ymd|yyyymmdd|yyyymm|yearmonth|zeit|zeitstempel|время"
)
_COUNTER_WORDS = "nth(day|week|month)|ds|t|d|time|step|time_?step|kw|" + "|".join(
    _PART_WORDS[part] for part in ("quarter", "month", "week", "day", "slot")
)
_TIME_SUBSTRINGS = "日期|时间|時間|时刻|時刻|年月|年份|年度|月份|季度|日付|日時|날짜|일자|일시"
_ID_WORDS = (
    "id|series|store|shop|item|sku|product|station|site|sensor|meter|device|ticker|symbol|region|zone|area|"
    "country|state|city|location|branch|dept|department|customer|client|group|category|code|name"
)
_ID_SUBSTRINGS = "编号|編號|代码|名称|门店|店铺|站点|地区|城市|商品"
_AMOUNT_WORDS = (
    "sale|sold|units|items|qty|quantity|quantities|totals?|subtotal|amt|turnover|takings|gmv|income|earnings|profit|"
    "spend|spending|spent|costs?|expenses?|payments?|paid|purchases?|tips|orders|bookings|transactions|tickets|"
    "pieces|pcs|shipments|shipped|returns|refunds|donations?|volume|counts?|cases|deaths|births|visits|visitors|"
    "views|pageviews|clicks|impressions|sessions|downloads|signups|calls|requests|passengers|rides|trips|arrivals|"
    "customers|guests|covers|footfall|admissions|gross|debits?|withdrawals?|deposits?|fees|production|generation|"
    "consumption|[kmgt]?wh|energy|rain|rainfall|precipitation|summe|besucher|kunden|ventes?|montant|quantité|affaires|"
    "consommation|ventas?|cantidad|unidades|importe|ingresos|consumo|vendas|quantidade|faturamento|receita|vendite|"
    "fatturato|importo|quantità|omzet|aantal"
)
_AMOUNT_SUBSTRINGS = (  # German compounds, and languages with inflections or no spaces
    "sales|amount|revenue|unitssold|umsatz|absatz|menge|anzahl|betrag|erlös|sprzeda|ilość|продаж|выручк|сумм|количеств|"
    "verbrauch|verbruik|förbrukning|forbruk|用水量|用气量|"
    "销量|销售|銷量|銷售|金额|金額|数量|數量|营业额|收入|总额|总价|件数|订单|成交|产量|客流|人次|次数|电量|雨量|降水量|"
    "売上|収益|販売|매출|판매|수량|금액"
)
_READING_WORDS = (
    "temp|level|load|power|kw|mw|pressure|humidity|speed|voltage|current|flow|discharge|depth|height|concentration|"
    "pm|rate|ratio|share|percent|pct|percentage|index|score|rating|reading|average|avg|mean|median|per|max|min|"
    "peak|balance|stock|inventory|cumulative|cum|close|open|latency|cpu|memory|utilization|occupancy|prix|precio|"
    "preço|prezzo|prijs|cena"
)
_READING_SUBSTRINGS = (
    "temp[eé]ratur|price|preis|pegel|bestand|zählerstand|kontostand|/[kmg]?wh|температур|цена|уровень|"
    "温|溫|水位|价|價|価|负荷|負荷|功率|压|湿度|速|浓度|率|指数|平均|余额|库存|累计|期末|온도|가격"
)


def normalize_name(name: Any) -> str:
    """`name` without case, whitespace and full-width forms."""
    return "".join(unicodedata.normalize("NFKC", str(name)).casefold().split())


def split_words(name: str) -> list[str]:
    """The lowercase words of 'StartDate', 'start_date' or 'Start date'."""
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def strip_unit(name: str) -> str:
    """The normalized `name` without a bracketed unit."""
    return normalize_name(re.sub(r"[(\[（].*", "", name))


def is_time_name(name: str) -> bool:
    return _has_keyword(name, _TIME_WORDS, _TIME_SUBSTRINGS)


def is_date_name(name: str) -> bool:
    return _has_keyword(name, _DATE_WORDS, "date|time|日期|时间")


def is_counter_name(name: str) -> bool:
    """Whether `name` is that of a running number of steps, such as "week" or "time_idx"."""
    return bool(re.fullmatch(rf"({_COUNTER_WORDS}){_PART_SUFFIX}(_?(idx|index|id))?", strip_unit(name)))


def match_date_part(name: str) -> str | None:
    """The item of DATE_PARTS that a column called `name` holds, if any."""
    key = strip_unit(name)
    parts = [part for part, words in _PART_WORDS.items() if re.fullmatch(f"{_PART_PREFIX}({words}){_PART_SUFFIX}", key)]
    parts += [part for part, words in _PART_ABBREVIATIONS.items() if re.fullmatch(words, key)]
    return parts[0] if parts else None


def is_id_name(name: str) -> bool:
    return _has_keyword(name, _ID_WORDS, _ID_SUBSTRINGS)


def is_amount_name(name: str) -> bool | None:
    """True for an amount, which adds up over time; False for a reading, which does not; None if `name` is neither."""
    if re.search("(total|line|extended|gesamt)[ _]?(price|preis)|order[ _]?value|总价", name, re.IGNORECASE):
        return True
    name = re.sub(r"(?i)\b([kmg])(wh?)\b", lambda match: match[0].lower(), name.replace("_", " "))  # kWh is one word
    name = re.sub(r"(?i)peak(?=.*wh\b)", "", name)  # energy in a peak tariff, not a maximum
    if _has_keyword(name, _READING_WORDS, _READING_SUBSTRINGS):  # such as "sales price" and "total load"
        return False
    return _has_keyword(name, _AMOUNT_WORDS, _AMOUNT_SUBSTRINGS) or None


def _has_keyword(name: str, words: str, substrings: str) -> bool:
    return bool(re.search(substrings, name.casefold())) or any(re.fullmatch(words, word) for word in split_words(name))


def find_column(name: str | int, columns: Iterable[Any], *, noun: str = "column") -> Any:
    """The column that matches `name`, ignoring case and whitespace, or the one at that 1-based position."""
    columns, noun = list(columns), translate(noun)
    if isinstance(name, str) and name in columns:
        return name
    if isinstance(name, int) and not 1 <= abs(name) <= len(columns) and str(name) in columns:
        return str(name)
    if isinstance(name, str):
        for simplify in (normalize_name, strip_unit):
            matches = [column for column in columns if simplify(str(column)) == normalize_name(name)]
            if len(matches) == 1:
                return matches[0]
            if matches:
                choices = format_list(matches, "or")
                raise DataError(t"{name!r} could be the {noun} {choices}. Write it in full.")
    if re.fullmatch(r"-?\d+", str(name)) and 1 <= abs(position := int(name)) <= len(columns):
        return columns[position - 1 if position > 0 else position]
    if not columns:
        raise DataError(t"There is no {noun} {name!r}, and none to choose from.")
    choices = format_list(columns, "or", limit=30)
    for closest in difflib.get_close_matches(str(name), map(str, columns), n=1):
        raise DataError(t"There is no {noun} {name!r}. Did you mean {closest!r}? Choose from {choices}.")
    raise DataError(t"There is no {noun} {name!r}. Choose from {choices}; positions count from 1.")


def find_columns(selector: str | int | Sequence[str | int], columns: Iterable[str]) -> list[str]:
    """The columns for one name, a list of names, or comma-separated names."""
    columns, matches = list(columns), []
    for name in [selector] if isinstance(selector, str | int) else selector:
        try:
            matches.append(find_column(name, columns))
        except DataError:
            if "," not in str(name):
                raise
            matches += [find_column(part.strip(), columns) for part in str(name).split(",")]
    return list(dict.fromkeys(matches))


def deduplicate_names(names: Iterable[str]) -> list[str]:
    """Name each blank column after its position, and append the position to each duplicate."""
    unique: dict[str, None] = {}
    for position, name in enumerate(names, start=1):
        name = name or f"column {position}"
        while name in unique:
            name = f"{name} ({position})"
        unique[name] = None
    return list(unique)
