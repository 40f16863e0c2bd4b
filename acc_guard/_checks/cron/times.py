"""Reads cron expressions, time zones and instants as OpenClaw's JavaScript does.

Its scheduler is croner. Python's cron libraries differ from that in both directions: they take ``0/15``, and refuse
``15W`` or ``+MON``.

A time that a clock change repeats fires once. A time that a clock change leaves out is skipped in g3, and fires late in
earlier generations. Firing times are in UTC for a job with no zone, and leave out OpenClaw's stagger of up to five
minutes.
"""

import calendar
import difflib
import re
import zoneinfo
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo
from functools import cache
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
    """Each is a weekday, from Sunday as 0, and which one of them in the month is meant."""
    years: list[int] | None
    either_day: bool
    """This says whether a match of one of the two day fields is enough."""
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


def parse_expression(text: str, *, croner: int = 10) -> Expression:
    """Parse a cron expression. Raises ValueError, with the reason, for what that major version of croner refuses."""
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
    parts = [_numbered(part.replace("?", "*"), field) for part, field in zip([*parts, "*"], _FIELDS, strict=False)]
    second, minute, hour, day, month, weekday, year = map(_with_ranges, parts, _FIELDS) if croner < 10 else parts
    days, near_days = _days(day)
    return Expression(
        seconds=_values(second, _SECOND),
        minutes=_values(minute, _MINUTE),
        hours=_values(hour, _HOUR),
        days=days,
        near_days=near_days,
        months=_values(month, _MONTH),
        weekdays=frozenset(_weekdays(weekday.removeprefix("+"))),
        years=None if year == "*" else _values(year, _YEAR),
        either_day=either_day,
        fixed_hour=not hour.startswith(("*", "0-23")),
    )


def in_croner_dialect(text: str, *, croner: int = 10) -> str | None:
    """Return croner's spelling of a schedule that other crons take, such as ``5/15``, ``22-2`` or ``MONDAY``."""
    parts = text[: _MAX_LENGTH + 1].upper().split()
    fields = _FIELDS[1:] if len(parts) == 5 else _FIELDS
    if len(parts) > len(fields):
        return None
    result = " ".join(
        ",".join(_item_in_croner_dialect(item, field) for item in part.split(","))
        for part, field in zip(parts, fields, strict=False)
    )
    try:
        parse_expression(result, croner=croner)
    except ValueError:
        return None
    return result


def _item_in_croner_dialect(item: str, field: _Field) -> str:
    item = re.sub(r"\b([A-Z]{3})[A-Z]{2,}\b|\b(TUE|THU|SEP)[SRT]\b", lambda name: name[1] or name[2], item)
    span = _SPAN.fullmatch(_numbered(item, field))
    if span is None or span["first"] is None:
        return item
    if span["step"] and not span["last"]:
        return _with_ranges(span[0], field)
    if span["last"] and not span["step"] and int(span["first"]) > int(span["last"]):
        return f"{span['first']}-{max(field.high, int(span['first']))},{field.low}-{span['last']}"
    return item


def _with_ranges(part: str, field: _Field) -> str:
    """Write ``5/15``, which croner 9 and other crons take, as ``5-59/15``."""
    return re.sub(r"(?<![^,+])\d+(?=/)", lambda first: f"{first[0]}-{max(int(first[0]), field.high)}", part)


def _numbered(part: str, field: _Field) -> str:
    if field is _WEEKDAY:
        part = part.replace("-SUN", "-7")
    for number, name in enumerate(field.names.split(), field.low):
        part = part.replace(name, str(number))
    return part


def _values(part: str, field: _Field) -> list[int]:
    return sorted({value for item in part.split(",") for value in _span(item, field)})


def _span(item: str, field: _Field) -> range:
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
    if span["step"] and not span["last"]:
        raise ValueError(f"the step in {item!r} needs * or a range before it")
    first = int(span["first"])
    last = int(span["last"] or first)
    high = 7 if field is _WEEKDAY else field.high
    if first > last:
        raise ValueError(f"the range {item!r} runs backwards")
    if first < field.low or last > high:
        raise ValueError(f"the {field.name} must be from {field.low} to {high}")
    return range(first, last + 1, step)


def _days(part: str) -> tuple[frozenset[int], frozenset[int]]:
    if part == "LW":
        return frozenset(), frozenset([_LAST])
    days: set[int] = set()
    near: set[int] = set()
    for item in part.split(","):
        if item == "L":
            days.add(_LAST)
        elif re.fullmatch(r"\d+W", item):
            near.update(_span(item[:-1], _DAY))
        else:
            days.update(_span(item, _DAY))
    return frozenset(days), frozenset(near)


def _weekdays(part: str) -> Iterator[tuple[int, int | None]]:
    for item in part.split(","):
        place = None
        if mark := re.search(r"(?<=.)(?:#([1-5])|#?L)$", item):
            item, place = item[: mark.start()], int(mark[1] or _LAST)
        if item == "*" and place is not None:
            raise ValueError("# and L need a weekday before them")
        yield from ((weekday % 7, place) for weekday in _span(item, _WEEKDAY))


def _working_day(day: date, length: int) -> int:
    """Return the number of the nearest working day in the same month."""
    if day.weekday() == calendar.SATURDAY:
        return day.day + 2 if day.day == 1 else day.day - 1
    if day.weekday() == calendar.SUNDAY:
        return day.day - 2 if day.day == length else day.day + 1
    return day.day


# The rest of this file reads zones and instants.

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_OFFSET = re.compile(r"([+-])([01]\d|2[0-3])(?::?([0-5]\d))?", re.ASCII)
_ISO = re.compile(r"\d{4}-\d\d-\d\d(T\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:?\d\d)?)?", re.ASCII)

# Node knows more such names, but reads most of them as nobody means them: BST is Dhaka, and ART is Cairo.
_ABBREVIATIONS = {
    "cat": "Africa/Maputo",
    "cst": "America/Chicago",
    "eat": "Africa/Nairobi",
    "ist": "Asia/Kolkata",
    "jst": "Asia/Tokyo",
    "pst": "America/Los_Angeles",
}


def zone_of(name: object) -> tzinfo | None:
    if not isinstance(name, str):
        return None
    name = name.strip().lower()
    if offset := _OFFSET.fullmatch(name):
        return timezone(int(f"{offset[1]}1") * timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0)))
    key = _zone_names().get(name) or _ABBREVIATIONS.get(name)
    return zoneinfo.ZoneInfo(key) if key else None


def zone_meant_by(name: str) -> str | None:
    """Return the zone behind a slip, ``UTC+8`` or a bare city."""
    # The commonest slip of all is a capital that has no zone of its own.
    name = name.strip().lower().replace(" ", "_").replace("beijing", "shanghai")[:64]
    if offset := re.fullmatch(r"(?:utc|gmt)([+-])(1[0-4]|0?\d)(?::?([0-5]\d))?", name, re.ASCII):
        return f"{offset[1]}{offset[2]:0>2}:{offset[3] or '00'}"
    names = _zone_names()
    found = [key for key in names if f"/{key}".endswith(f"/{name}")] or difflib.get_close_matches(name, names, 2, 0.92)
    return names[found[0]] if len(found) == 1 else None


@cache
def _zone_names() -> dict[str, str]:
    # The two exceptions are files of the system's database that name no place.
    return {name.lower(): name for name in zoneinfo.available_timezones() - {"localtime", "Factory"}}


def from_ms(value: object) -> datetime | None:
    if isinstance(value, str) and re.fullmatch(r"\d{1,16}", value, re.ASCII):
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, int | float):
        return None
    try:
        return _EPOCH + timedelta(milliseconds=value)
    except (OverflowError, ValueError):
        return None


def instant_of(value: object, *, lenient: bool = False) -> datetime | None:
    """Read ISO text or epoch milliseconds. Text with no offset gives a naive time.

    ``lenient`` allows a space in place of the T.
    """
    if not isinstance(value, str):
        return from_ms(value)
    text = value.strip().upper()
    if text.isdigit():
        return from_ms(text)
    text = text.replace(" ", "T", 1) if lenient else text
    if not _ISO.fullmatch(text):
        return None
    text, days = re.subn(r"T24(?=:00(?::00(?:\.0+)?)?(?:[Z+-]|$))", "T00", text)
    try:
        instant = datetime.fromisoformat(text) + timedelta(days=days)
        in_utc(instant)
    except (ValueError, OverflowError):
        return None
    return instant


def in_utc(instant: datetime) -> datetime:
    """Return the instant in UTC. A time without an offset is taken for UTC."""
    return instant.astimezone(UTC) if instant.tzinfo else instant.replace(tzinfo=UTC)


def iso_text(instant: datetime) -> str:
    return instant.isoformat(timespec="seconds").replace("+00:00", "Z")
