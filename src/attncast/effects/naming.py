"""Names of the calendar's terms, for the table of effects."""

from string.templatelib import Template

from attncast.calendar.timestamps import WEEKDAYS
from attncast.effects.calendar import FESTIVAL_OFFSETS
from attncast.effects.terms import DayBasis
from attncast.translation import translate

FESTIVAL_NAMES = {
    "easter": t"Easter",
    "chinese_new_year": t"Chinese New Year",
    "eid_al_fitr": t"Eid al-Fitr",
    "eid_al_adha": t"Eid al-Adha",
    "diwali": t"Diwali",
    "dragon_boat": t"Dragon Boat Festival",
    "mid_autumn": t"Mid-Autumn Festival",
    "new_year": t"New Year",
}
MONTH_NAMES = (
    t"January", t"February", t"March", t"April", t"May", t"June",
    t"July", t"August", t"September", t"October", t"November", t"December",
)  # fmt: skip
ORDINALS = (t"the first", t"the second", t"the third", t"the fourth", t"the fifth")
KIND_NAMES = {
    "bridge_day": t"a working day between two days off",
    "make_up_day": t"a make-up working day",
    "month_length": t"a month of 31 days",
}


def describe_recurring_day(basis: DayBasis) -> str | None:
    """None for a basis that has no row of its own."""
    index = basis.index
    match basis.kind:
        case "date":
            month, day = translate(MONTH_NAMES[index // 31]), index % 31 + 1
            return translate(t"{day} {month}")
        case "day_of_month":
            day = index + 1
            return translate(t"day {day} of each month")
        case "month_end":
            return translate(t"the last day of each month, minus {index}" if index else t"the last day of each month")
        case "nth_weekday" | "after_nth_weekday":
            day_name = _describe_weekday(ORDINALS[index // 7 % 5], index % 7, index // 35)
            return day_name if basis.kind == "nth_weekday" else translate(t"the day after {day_name}")
        case "last_weekday":
            return _describe_weekday(t"the last", index % 7, index // 7)
        case "holiday" if abs(basis.lag) == 1:
            return translate(t"the day after a holiday" if basis.lag > 0 else t"the day before a holiday")
        case "festival_curve":
            festival = translate(FESTIVAL_NAMES[basis.names[0]])
            return translate(t"the weeks around {festival}")
        case kind if kind in FESTIVAL_OFFSETS:
            festival, offset = translate(FESTIVAL_NAMES[kind]), index + FESTIVAL_OFFSETS[kind][0]
            return translate(t"{festival}, day {offset:+}") if offset else festival
    return translate(KIND_NAMES[basis.kind]) if basis.kind in KIND_NAMES else None


def _describe_weekday(position: Template, weekday_index: int, month_index: int) -> str:
    ordinal, weekday, month = (
        translate(position),
        translate(WEEKDAYS[weekday_index]),
        translate(MONTH_NAMES[month_index]),
    )
    return translate(t"{ordinal} {weekday} of {month}")
