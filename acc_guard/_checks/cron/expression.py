"""Cron expressions in the dialect of croner, OpenClaw's scheduler.

Python's cron libraries differ from it in both directions: they take ``0/15`` and refuse ``15W`` or ``+MON``.
"""

import calendar
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from typing import NamedTuple

_MAX_LENGTH = 1000
_LAST = -1
_NICKNAMES = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}
_SPAN = re.compile(r"(?:\*|(?P<first>\d+)(?:-(?P<last>\d+))?)(?:/(?P<step>\d+))?", re.ASCII)


class _Field(NamedTuple):
    name: str
    low: int
    high: int
    names: str = ""


_SECOND = _Field("second", 0, 59)
_MINUTE = _Field("minute", 0, 59)
_HOUR = _Field("hour", 0, 23)
_DAY = _Field("day", 1, 31)
_MONTH = _Field("month", 1, 12, "JAN FEB MAR APR MAY JUN JUL AUG SEP OCT NOV DEC")
_WEEKDAY = _Field("weekday", 0, 6, "SUN MON TUE WED THU FRI SAT")
_YEAR = _Field("year", 1, 9999)
_FIELDS = (_SECOND, _MINUTE, _HOUR, _DAY, _MONTH, _WEEKDAY, _YEAR)


@dataclass(frozen=True, kw_only=True)
class Expression:
    seconds: list[int]
    minutes: list[int]
    hours: list[int]
    days: frozenset[int]
    near_days: frozenset[int]
    """Each stands for the working day that is nearest to it."""
    months: list[int]
    weekdays: frozenset[tuple[int, int | None]]
    """The weekday, from Sunday as 0, and which of them in the month."""
    years: list[int] | None
    either_day: bool
    """Whether one of the two day fields is enough."""
    fixed_hour: bool

    @property
    def day_fields_disagree(self) -> bool:
        every_weekday = all((weekday, None) in self.weekdays for weekday in range(7))
        return self.either_day and not (every_weekday and self.days.issuperset(range(1, 32)))

    def days_in(self, year: int, month: int) -> Iterator[date]:
        length = calendar.monthrange(year, month)[1]
        numbers = {length if day == _LAST else day for day in self.days}
        near = (length if day == _LAST else day for day in self.near_days)
        numbers |= {_working_day(date(year, month, day), length) for day in near if day <= length}
        for number in range(1, length + 1):
            day = date(year, month, number)
            places = (None, (number + 6) // 7, _LAST if number + 7 > length else None)
            matches = (number in numbers, any((day.isoweekday() % 7, place) in self.weekdays for place in places))
            if any(matches) if self.either_day else all(matches):
                yield day


def parse(text: str, *, croner: int = 10) -> Expression:
    """Raises ValueError, with the reason, for what that major version of croner refuses."""
    if len(text) > _MAX_LENGTH:
        raise ValueError(f"it is longer than {_MAX_LENGTH} characters")
    # croner 9 refuses these, but for 5L, which it reads as every Friday.
    if croner < 10 and re.search(r"(?i)@midnight|\+|[\dL]W|(\d|SUN|MON|TUE|WED|THU|FRI|SAT)L|^(\S+\s+){6}\S", text):
        raise ValueError("W, +, 5L, a year and @midnight need a later OpenClaw")
    parts = _NICKNAMES.get(text.strip().lower(), text).upper().split()
    if not 5 <= len(parts) <= 7:
        raise ValueError("it needs 5 fields, 6 with seconds first, 7 with a year, or a name such as @daily")
    parts = ["0", *parts] if len(parts) == 5 else parts
    # croner decides this before it reads "?" as "*".
    either_day = parts[3] != "*" and parts[5] != "*" and not parts[5].startswith("+")
    second, minute, hour, day, month, weekday, year = [part.replace("?", "*") for part in [*parts, "*"][:7]]
    open_steps = croner < 10
    days, near_days = _days(day, open_steps)
    return Expression(
        seconds=_values(second, _SECOND, open_steps),
        minutes=_values(minute, _MINUTE, open_steps),
        hours=_values(hour, _HOUR, open_steps),
        days=days,
        near_days=near_days,
        months=_values(_numbered(month, _MONTH), _MONTH, open_steps),
        weekdays=frozenset(_weekdays(weekday.removeprefix("+"), open_steps)),
        years=None if year == "*" else _values(year, _YEAR, open_steps),
        either_day=either_day,
        fixed_hour=not hour.startswith(("*", "0-23", "0/")),
    )


def translated(text: str, *, croner: int = 10) -> str | None:
    """The same schedule as croner spells it, for forms that other crons take: ``5/15``, ``22-2``, ``MONDAY``."""
    parts = text[: _MAX_LENGTH + 1].upper().split()
    fields = _FIELDS[1:] if len(parts) == 5 else _FIELDS
    if len(parts) > len(fields):
        return None
    result = " ".join(
        ",".join(_translated(item, field) for item in part.split(","))
        for part, field in zip(parts, fields, strict=False)
    )
    try:
        parse(result, croner=croner)
    except ValueError:
        return None
    return result


def _translated(item: str, field: _Field) -> str:
    item = re.sub(r"\b([A-Z]{3})[A-Z]{2,}\b|\b(TUE|THU|SEP)[SRT]\b", lambda name: name[1] or name[2], item)
    span = _SPAN.fullmatch(_numbered(item, field))
    if span is None or span["first"] is None:
        return item
    if span["step"] and not span["last"]:
        return f"{span['first']}-{field.high}/{span['step']}"
    if span["last"] and not span["step"] and int(span["first"]) > int(span["last"]):
        return f"{span['first']}-{max(field.high, int(span['first']))},{field.low}-{span['last']}"
    return item


def _numbered(part: str, field: _Field) -> str:
    if field is _WEEKDAY:
        part = part.replace("-SUN", "-7")
    for number, name in enumerate(field.names.split(), field.low):
        part = part.replace(name, str(number))
    return part


def _values(part: str, field: _Field, open_steps: bool) -> list[int]:
    return sorted({value for item in part.split(",") for value in _span(item, field, open_steps)})


def _span(item: str, field: _Field, open_steps: bool) -> range:
    span = _SPAN.fullmatch(item)
    if span is None:
        raise ValueError(f"{item!r} is no {field.name}")
    step = int(span["step"] or 1)
    if not 1 <= step <= field.high - field.low + 1:
        raise ValueError(f"the {field.name}'s step must be from 1 to {field.high - field.low + 1}")
    if span["first"] is None:
        if span["step"] and field is _YEAR:
            raise ValueError("a step of years needs a range")
        return range(field.low, field.high + 1, step)
    if span["step"] and not span["last"] and not open_steps:
        raise ValueError(f"the step in {item!r} needs * or a range before it")
    first = int(span["first"])
    last = int(span["last"] or (max(first, field.high) if span["step"] else first))
    high = 7 if field is _WEEKDAY else field.high
    if first > last:
        raise ValueError(f"the range {item!r} runs backwards")
    if first < field.low or last > high:
        raise ValueError(f"the {field.name} must be from {field.low} to {high}")
    return range(first, last + 1, step)


def _days(part: str, open_steps: bool) -> tuple[frozenset[int], frozenset[int]]:
    if part == "LW":
        return frozenset(), frozenset([_LAST])
    days: set[int] = set()
    near: set[int] = set()
    for item in part.split(","):
        if item == "L":
            days.add(_LAST)
        elif re.fullmatch(r"\d+W", item):
            near.update(_span(item[:-1], _DAY, open_steps))
        else:
            days.update(_span(item, _DAY, open_steps))
    return frozenset(days), frozenset(near)


def _weekdays(part: str, open_steps: bool) -> Iterator[tuple[int, int | None]]:
    for item in _numbered(part, _WEEKDAY).split(","):
        place = None
        if mark := re.search(r"(?<=.)(?:#([1-5])|#?L)$", item):
            item, place = item[: mark.start()], int(mark[1] or _LAST)
        if item == "*" and place is not None:
            raise ValueError("# and L need a weekday before them")
        yield from ((weekday % 7, place) for weekday in _span(item, _WEEKDAY, open_steps))


def _working_day(day: date, length: int) -> int:
    """Never in another month."""
    if day.weekday() == calendar.SATURDAY:
        return day.day + 2 if day.day == 1 else day.day - 1
    if day.weekday() == calendar.SUNDAY:
        return day.day - 2 if day.day == length else day.day + 1
    return day.day
