"""Reads dates and times as people write them. A time that names no zone is in this machine's.

A pattern only finds where a date stands. dateparser reads the names of months, and is imported only for those.
"""

import re
from contextlib import suppress
from datetime import UTC, datetime, time, timedelta, timezone
from functools import cache, lru_cache
from typing import NamedTuple

_YEAR, _DAY = r"(?:19|20)\d\d", r"\d\d?(?:st|nd|rd|th|er|\.)?"
_MONTH, _GAP = r"[^\W\d_\u2e80-\ud7ff]{3,10}\.?", r"(?:,? (?:of |de )?|[-_/]|)"
_ENGLISH_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?"
    r"|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
_ERAS = {"令和": 2018, "平成": 1988, "昭和": 1925, "民國": 1911, "民国": 1911}
_NUMERAL = "[〇零一二三四五六七八九十]"
_DATE = (
    # Within a text, 2026.3.24 is more often a version.
    r"(?P<ymd>^\d{4}\.\d\d?\.\d\d?|\d{4}(?:[-/_]\d\d?[-/_]\d\d?|\.[ \d]\d\d?\.[ \d]\d\d?"
    r"| ?[年년] ?\d\d? ?[月월] ?\d\d? ?[日号號일]?))"
    rf"|(?P<dmy>\d\d?(?P<gap>[-/_.])\d\d?(?P=gap){_YEAR})"
    rf"|(?P<eastern>(?P<era>{'|'.join(_ERAS)})?(?:\d{{1,3}}|元)年\d\d?月\d\d?[日号號])"
    rf"|(?P<spelt>{_NUMERAL}{{1,4}}年{_NUMERAL}{{1,2}}月{_NUMERAL}{{1,3}}[日号號])"
    # These are a date only where they open a text as a word of their own, and the day exists.
    r"|^(?P<short>20\d\d[01]\d[0-3]\d|\d\d?/\d\d?/\d\d)(?![^\s:,)\]])"
    rf"|(?P<named>(?:{_DAY}{_GAP}{_MONTH}|(?<![^\W\d_]){_MONTH}{_GAP}{_DAY}){_GAP}(?<!\d){_YEAR}"
    rf"|{_YEAR}[-_ ]{_ENGLISH_MONTH}[-_ ]\d\d?)"
    rf"|(?P<yearless>(?<![a-z]){_ENGLISH_MONTH}\.?[-_ ]{_DAY}(?![\w:])|{_DAY}[-_ ]{_ENGLISH_MONTH}(?![a-z])"
    r"|\d\d?月\d\d?[日号號])"
    # Before more words, 1/2 is a share and 10-12 a range.
    r"|(?:^|(?<=day )|(?<=day, )|(?<=^(?:mon|tue|wed|thu|fri|sat|sun) ))(?P<bare>\d\d/\d\d(?![^\s:,)\]])"
    r"|(?:\d\d?/\d\d?|\d\d-\d\d|\d\d?\.\d\d?\.)(?= ?(?:$|[(\uff08)\]])|:? [-\u2013|\d]|: ))"
)
WEEKDAY = r"(?:(?:mon|tues|wednes|thurs|fri|satur|sun)day|mon|tue|wed|thu|fri|sat|sun|(?:周|星期)[一二三四五六日天])"
_CLOCK = (
    r"(?P<hour>[01]?\d|2[0-3]):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d(?:[.,]\d+)?))?(?!\d)(?: ?(?P<half>[ap]m)\b)?"
    r"(?: ?(?-i:(?P<utc>UTC|GMT|Z)\b|[ECMP][SD]?T\b|[IJKB]ST\b|[CEW]ES?T\b|AE[SD]T\b|HKT\b|SGT\b|MSK\b))?"
    # In "09:00-10:00" the second time is no offset.
    r"(?P<offset>(?(utc)[-+]\d\d?(?::?\d\d)?|(?: ?\+|(?(second) ?-|(?<=T\d\d:\d\d)-))\d\d:?\d\d))?"
)
_WHEN = (
    rf"(?<!\d)(?:(?:\b{WEEKDAY},? )?(?P<date>{_DATE})(?!\d)(?:[ ,(\uff08]+{WEEKDAY}\b[)\uff09]?)?)?"
    rf"(?:(?(date)(?:T|,? +(?:at )?|(?<=\D))){_CLOCK})?(?(date)|(?(hour)|(?!)))"
)
_COMPACT = re.compile(r"(?<!\d)(20\d\d)([01]\d)([0-3]\d)(?!\d)")
_WHOLE_MONTH = re.compile(rf"(?i){_YEAR}(?:[-_/]\d\d|年\d\d?月)|{_ENGLISH_MONTH}[-_ ]{_YEAR}")
_LANGUAGES = ["en", "de", "fr", "es", "pt", "it", "nl", "pl", "tr", "ru"]
_ADVICE = "write it as 2026-01-31"
_GUESS = f"to be sure, {_ADVICE}"


class Written(NamedTuple):
    """Describes a date, a time of day or both, and their place in a text."""

    start: int
    end: int
    at: datetime | None
    """None for a date that cannot be read, and for a time of day without a day."""
    has_date: bool
    doubt: str = ""
    """What to tell the user, if the date could not be read or had to be guessed."""


def zoned(moment: datetime) -> datetime:
    """Return the moment with this machine's zone, unless it has one."""
    if moment.utcoffset() is not None:
        return moment
    try:
        return moment.astimezone()
    except (ValueError, OverflowError, OSError):  # The system knows no zone for such a year.
        return moment.replace(tzinfo=UTC)


def from_iso(text: str) -> datetime:
    """Read ISO 8601, or raise ValueError."""
    moment = datetime.fromisoformat(text)
    return _start_of(moment) if len(text) <= len("2026-01-31") else zoned(moment)


def _start_of(day: datetime) -> datetime:
    """Return the first moment that has this date both here and in UTC, since dates are shown in either."""
    return max(day.replace(tzinfo=UTC), zoned(day))


def time_in(text: object) -> datetime | None:
    """Return the first date in a text that has a year, with its time of day."""
    found = find(text) if isinstance(text, str) else None
    return found.at if found else None


def stated(text: str) -> Written:
    """Return the date of a field that is meant to hold one."""
    return find(text) or Written(0, 0, None, has_date=True, doubt=f"its date cannot be read; {_ADVICE}")


def is_doubt(report: str) -> bool:
    return report.endswith(_ADVICE)


def is_guess(report: str) -> bool:
    """Return whether a report is of a date that was read all the same."""
    return report.endswith(_GUESS)


def in_name(name: str, now: datetime | None = None, *, codes: bool = False) -> Written | None:
    """Return the first date in an id or a file's name, where it may be eight digits in a row."""
    return find(name, now=now, codes=codes) or find(_COMPACT.sub(r" \1-\2-\3 ", name), codes=codes)


def end_of_month(title: str) -> Written | None:
    """Return the last day of the month that a title consists of, such as "2026-11" or "November 2026"."""
    if not _WHOLE_MONTH.fullmatch(title):
        return None
    for day in (31, 30, 29, 28):
        found = find(f"{day} {title}" if title[0].isalpha() else f"{title[:4]}-{title[5:].rstrip('月')}-{day}")
        if found and found.at:
            return found._replace(doubt=f'"{title}" is taken for {found.at:%Y-%m-%d}; {_GUESS}')
    return None


def find(
    text: str, *, day: datetime | None = None, now: datetime | None = None, clocks: bool = False, codes: bool = False
) -> Written | None:
    """Return the first date in a text, or with ``clocks`` also a bare time, which is on ``day``.

    A date without a year counts only with ``now``, and is the last such day up to then. With ``codes`` the text may
    name a version or a case, so numbers that are far from any day are no faulty date, unless they stand alone.
    """
    for found in _pattern().finditer(text) if re.search(r"[\d年]", text) else ():
        if (not found["date"] and not clocks) or ((found["yearless"] or found["bare"]) and not now):
            continue
        date, doubt = _date(found, now) if found["date"] else (day, "")
        if found["date"] and not date and not _is_meant_as_date(found, codes=codes):
            continue
        at = None
        with suppress(ValueError, OverflowError):
            at = date and (_on(date, found) if found["hour"] else _start_of(date))
        if found["date"] and not at:
            doubt = f'"{found["date"]}" cannot be read as a date; {_ADVICE}'
        return Written(*found.span(), at, bool(found["date"]), doubt)
    return None


@cache
def _pattern() -> re.Pattern[str]:
    return re.compile(_WHEN, re.IGNORECASE)


def _is_meant_as_date(found: re.Match[str], *, codes: bool) -> bool:
    """Return whether what gives no day is a faulty date, and not a code or some other word between two numbers."""
    text, numbers = found["date"], [int(number) for number in re.findall(r"\d+", found["date"])]
    if found["named"]:
        return _by_name(re.sub(r"(?<!\d)\d\d?(?!\d)", "1", text), None) is not None and 0 < min(numbers) <= 31
    if found["short"] or (found["ymd"] and not re.match(_YEAR, text)):
        return False
    if not (found["bare"] or (codes and (found["ymd"] or found["dmy"]))):
        return True
    low, high = sorted(numbers[1:] if found["ymd"] else numbers[:2])
    is_near = 0 < low <= 12 and high <= 31
    if found["bare"] or found.start():
        return is_near and (not found["ymd"] or numbers[1] <= 12)
    return is_near or not re.match(r"\s+\w", found.string[found.end() :])


def _date(found: re.Match[str], now: datetime | None) -> tuple[datetime | None, str]:
    text, date, guessed = found["date"], None, bool(found["yearless"] or found["bare"])
    if found["named"] or found["yearless"]:
        date = _by_name(text, now.replace(tzinfo=None) if now and guessed else None)
    elif found["bare"] and now:
        days = (find(f"{text.rstrip('.')}{text.strip('0123456789')[0]}{year}") for year in (now.year, now.year - 1))
        date = next((each.at.replace(tzinfo=None) for each in days if each and each.at and each.at <= now), None)
        date = date and date.replace(hour=0, minute=0)
    elif not found["spelt"]:
        year, month, day = map(int, re.findall(r"\d+", _COMPACT.sub(r"\1-\2-\3", text.replace("元", "1"))))
        if found["eastern"]:
            year, guessed = year + _ERAS.get(found["era"], 2000), not found["era"]
        if found["dmy"] or (found["short"] and "/" in text):
            year, day = day if found["dmy"] else 2000 + day, year
            is_ambiguous = found["gap"] != "." and day != month and max(day, month) <= 12
            guessed = is_ambiguous or not found["dmy"]
            if month > 12 or (is_ambiguous and "/" in text):
                day, month = month, day
        with suppress(ValueError):
            date = datetime.fromisoformat(f"{year:04}-{month:02}-{day:02}")
    return date, f'"{text}" is taken for {date:%Y-%m-%d}; {_GUESS}' if date and guessed else ""


@lru_cache(maxsize=1024)
def _by_name(text: str, before: datetime | None) -> datetime | None:
    import dateparser

    rest = {"RELATIVE_BASE": before, "PREFER_DATES_FROM": "past"} if before else {"STRICT_PARSING": True}
    words = re.sub(r"[-_/月日号號]", " ", text)
    date: datetime | None = dateparser.parse(
        words,
        languages=_LANGUAGES,
        settings={"PARSERS": ["absolute-time"], "DATE_ORDER": "YMD" if text[:4].isdigit() else "MDY", **rest},
    )
    return date


def _on(day: datetime, found: re.Match[str]) -> datetime:
    """Return the time on that day. Names of zones other than UTC are ambiguous, so they count as this machine's."""
    hour = int(found["hour"])
    hour = hour % 12 + 12 * (found["half"].lower() == "pm") if found["half"] else hour
    moment = datetime.combine(day.date(), time.fromisoformat(f"{hour:02}:{found['minute']}:{found['second'] or '00'}"))
    if not (found["utc"] or found["offset"]):
        return zoned(moment)
    offset = (found["offset"] or "+0").strip().replace(":", "")
    hours, minutes = (offset[1:-2], offset[-2:]) if len(offset) > 3 else (offset[1:], "0")
    ahead = timedelta(hours=int(hours), minutes=int(minutes))
    moment = moment.replace(tzinfo=timezone(-ahead if offset[0] == "-" else ahead))
    in_utc = moment.astimezone(UTC)
    # The ids of imported records hold the clock's reading, so each spelling must keep giving the same one.
    return moment if found["utc"] else in_utc
