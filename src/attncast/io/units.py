"""The currencies, multipliers and units that are written with numbers."""

import re

import numpy as np

from attncast.errors import DataError
from attncast.formatting import format_list
from attncast.io.cells import CURRENCY_PATTERN, MULTIPLIERS

_SUFFIX = re.compile(
    rf"(万亿|[千百]万|[千万萬亿億兆만억조])(.*)|(_?[^\W\d_]+?)\.?({CURRENCY_PATTERN}|元)?", re.IGNORECASE
)
_CURRENCY_SYMBOLS = {"usd": "$", "us$": "$", "eur": "€", "gbp": "£", "cny": "¥", "rmb": "¥", "jpy": "¥", "元": "¥"}
MAX_SCALE_RATIO = 20  # between the cells with a unit and those without, in one column


def apply_units(
    values: np.ndarray, codes: np.ndarray, affixes: list[tuple[str, str]], name: str, strict: bool
) -> tuple[np.ndarray, str]:
    """`values` times their multipliers, and the column's unit. `codes` index `affixes`: (currency, suffix) pairs.

    Values in several units cannot be compared: that is an error if `strict`, else the rarer ones become NaN.
    """
    multipliers, units = map(list, zip(*(_split_suffix(*affix) for affix in affixes), strict=True))
    if (signs := _parse_statement_signs(values, codes, affixes)) is not None:
        unmarked = [(currency, re.sub("(?i)^[cd]r$", "", suffix)) for currency, suffix in affixes]
        return apply_units(values * signs, codes, unmarked, name, strict)
    # 20m is minutes or metres, unless the column also has money or another multiplier.
    if len({key.lstrip("_").lower() for key in multipliers} - {""}) == 1 and not any(map(_is_currency, units)):
        for index, key in enumerate(multipliers):
            if key in ("m", "t", "b") or key.startswith("_"):
                multipliers[index], units[index] = "", key.lstrip("_")
    values = values * np.array([_get_factor(key) for key in multipliers])[codes]
    labels, inverse = np.unique(units, return_inverse=True)
    counts = np.bincount(inverse[codes][~np.isnan(values)], minlength=len(labels))
    names = [str(labels[label]) for label in np.argsort(-counts, kind="stable") if counts[label]]
    if not (written := [unit for unit in names if unit]):
        return values, ""
    cell_units = labels[inverse][codes]
    are_flags = names[0] == "" and not any(unit == "%" or _is_currency(unit) for unit in written)  # "12.3 p"
    if len(written) > 1 and not are_flags:
        if strict:
            examples = format_list(written)
            raise DataError(t"{name!r} mixes values in {examples}. Convert them to one unit.")
        values[~np.isin(cell_units, ["", written[0]])] = np.nan
    unit, is_bare = written[0], cell_units == ""
    ratio = _get_typical_size(values[~is_bare]) / _get_typical_size(values[is_bare])
    if unit == "%" and ratio > MAX_SCALE_RATIO:  # a spreadsheet's percent cells are fractions
        values[is_bare] *= 100
    elif strict and not _is_currency(unit) and max(ratio, 1 / ratio) > MAX_SCALE_RATIO:
        raise DataError(t"The values of {name!r} that end in {unit!r} are on another scale. Write them all in full.")
    return values, "" if are_flags else unit


def _parse_statement_signs(values: np.ndarray, codes: np.ndarray, affixes: list[tuple[str, str]]) -> np.ndarray | None:
    """The signs that "Dr" and "Cr" give `values`. "Cr" is a crore unless unmarked values have a similar size."""
    suffixes = np.array([suffix.lower() for _, suffix in affixes])
    is_debit, is_credit, is_unmarked = ((suffixes == suffix)[codes] for suffix in ("dr", "cr", ""))
    if is_debit.any():
        return np.where(is_debit, -1, 1)
    if is_credit.any() and _get_typical_size(values[is_unmarked]) < 1000 * _get_typical_size(values[is_credit]):
        return np.where(is_credit, -1, 1)
    return None


def match_saved_unit(values: np.ndarray, unit: str, saved_values: np.ndarray, saved_unit: str, name: str) -> np.ndarray:
    """`values` on the scale of `saved_values`, where the two units allow two readings: 12% is 12 or 0.12."""
    if unit.lower() == saved_unit.lower():
        return values
    factor = _get_factor(unit) / _get_factor(saved_unit)
    if unit and saved_unit and (factor == 1 or "%" in (unit, saved_unit)):
        raise DataError(t"{name!r} is in {unit!r} here, but the model's is in {saved_unit!r}. Convert the new rows.")
    if factor == 1:
        return values
    # The position of the saved size between the two readings, on a logarithmic scale.
    position = np.log(_get_typical_size(saved_values) / _get_typical_size(values)) / np.log(factor)
    if abs(position - 0.5) < 0.1:
        written = unit or saved_unit
        raise DataError(t"{name!r} may or may not be in {written!r}. Write it as in the model's training data.")
    return values * factor if position > 0.5 else values


def _split_suffix(currency: str, suffix: str) -> tuple[str, str]:
    """The multiplier and the unit. A leading underscore marks a single letter that followed a space."""
    suffix = "m" if currency and suffix.lower() == "mm" else suffix
    multiplier, unit = "", suffix.lstrip("_")
    if (match := _SUFFIX.fullmatch(suffix)) and (key := match[1] or match[3]).lstrip("_").lower() in MULTIPLIERS:
        multiplier, unit = ("", "g") if key.lstrip("_") == "g" else (key, match[2] or match[4] or "")
    if not currency and not _is_currency(unit):
        return multiplier, unit
    symbol = (currency or unit).lower()
    return multiplier, _CURRENCY_SYMBOLS.get(symbol, symbol) + ("" if _is_currency(unit) else unit)


def _is_currency(unit: str) -> bool:
    return bool(re.fullmatch(rf"{CURRENCY_PATTERN}|元", unit, re.IGNORECASE))


def _get_factor(suffix: str) -> float:
    return 0.01 if suffix == "%" else 1.0 if suffix == "g" else MULTIPLIERS.get(suffix.lstrip("_").lower(), 1.0)


def _get_typical_size(values: np.ndarray) -> float:
    """The median magnitude of the nonzero `values`, or NaN."""
    sizes = np.abs(values[np.isfinite(values) & (values != 0)])
    return float(np.median(sizes)) if len(sizes) else np.nan
