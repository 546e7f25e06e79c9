"""Calendars: the mapping between timestamps and consecutive integer positions."""

from attncast.calendar.grid import Calendar
from attncast.calendar.inference import infer_calendar

__all__ = ["Calendar", "infer_calendar"]
