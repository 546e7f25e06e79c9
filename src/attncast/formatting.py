"""Numbers, lists and lags as text, for the terminal, the report and messages."""

import math
import re
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from attncast.translation import translate

if TYPE_CHECKING:
    from attncast.calendar import Calendar

METRIC_LABELS = {
    "mae": "MAE",
    "rmse": "RMSE",
    "mape": "MAPE %",
    "smape": "sMAPE %",
    "r2": "R2",
    "mase": "MASE",
    "wape": "WAPE %",
    "bias": "Bias %",
}
MAX_ITEM_LENGTH = 80
CONTROL_PATTERN = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def escape_controls(text: str) -> str:
    """Spell out the characters that would control a terminal or reorder its text. Tabs and newlines stay."""
    return CONTROL_PATTERN.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def format_number(value: float | None, digits: int = 4) -> str:
    """`digits` significant digits, but a large number in full, with no exponent. A dash if undefined."""
    if value is None or math.isnan(value):
        return "–"
    return f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e15 else f"{value:.{digits}g}"


def format_p_value(p: float) -> str:
    return "<0.001" if p < 0.001 else "–" if math.isnan(p) else f"{p:.3f}"


def format_count(count: int, noun: str) -> str:
    """Such as "1 hour" or "2,000 hours", from the English singular `noun`."""
    noun = translate(noun if count == 1 else f"{noun}s")
    return translate(t"{count:,} {noun}")


def format_list(items: Iterable[object], conjunction: str = "and", limit: int = 8) -> str:
    """Such as "'a', 'b' and 3 more"."""
    items = list(items)
    texts = [repr(str(item)[:MAX_ITEM_LENGTH]) for item in items[:limit]]
    if (omitted_count := len(items) - limit) > 0:
        texts.append(translate(t"{omitted_count:,} more"))
    return f" {translate(conjunction)} ".join(filter(None, [", ".join(texts[:-1]), *texts[-1:]]))


def truncate_notes(notes: list[str], limit: int = 5) -> list[str]:
    """The first `limit` notes, and one that counts the others."""
    omitted_count = len(notes) - limit
    return notes[:limit] + [translate(t"{omitted_count:,} more notes like these are not shown.")] * (omitted_count > 0)


def get_coverage_by_level(scores: Mapping[str, float | None]) -> dict[str, float]:
    """The percentage of values inside each interval, by its level."""
    return {
        name.removeprefix("coverage-"): coverage
        for name, coverage in scores.items()
        if name.startswith("coverage-") and coverage is not None
    }


def format_duration(step_count: int, calendar: Calendar) -> str:
    """Such as "2 weeks", "36 hours" or "1 step"."""
    return format_count(*_convert_to_cycles(step_count, calendar))


def format_lag(lag: int, segment: int, calendar: Calendar) -> str:
    """The `segment` steps that start `lag` steps back, such as "the same day last week"."""
    (size, unit), (count, cycle) = _convert_to_cycles(segment, calendar), _convert_to_cycles(lag, calendar)
    period = translate(unit) if size == 1 else format_duration(segment, calendar)
    duration = format_duration(lag, calendar)
    if lag == segment:
        return translate("the newest value" if segment == 1 else t"the latest {period}")
    if segment == 1 and unit in (cycle, "step"):
        return translate(t"the value from {duration} earlier")
    if unit == "step" or cycle in (unit, calendar.unit):
        return translate(t"the {period} from {duration} earlier")
    if count > 1:
        return translate(t"the same {period} {duration} earlier")
    cycle_name = translate(cycle)
    return translate(t"the same {period} yesterday" if cycle == "day" else t"the same {period} last {cycle_name}")


def _convert_to_cycles(step_count: int, calendar: Calendar) -> tuple[int, str]:
    """`step_count` as a whole number of the calendar's longest cycle that divides it."""
    for name, length in reversed(calendar.get_cycle_lengths().items()):
        if round(length) > 1 and abs(length / round(length) - 1) < 0.01 and step_count % round(length) == 0:
            return step_count // round(length), name
    return step_count, calendar.unit
