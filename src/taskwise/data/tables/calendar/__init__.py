"""Columns of dates and times.

A `Calendar` is what training learned of one such column. It reads cells in three steps: `stamps` turns them
into clock readings, in the spelling that `choosing` picks from `spellings` or `codes`; `zones` puts those on
the local clock; and `periods` finds their place among the column's regular times.
"""

from taskwise.data.tables.calendar.calendar import Calendar, Times, from_days
from taskwise.data.tables.calendar.choosing import Hints
from taskwise.data.tables.calendar.stamps import are_dates, is_typed_time

__all__ = ["Calendar", "Hints", "Times", "are_dates", "from_days", "is_typed_time"]
