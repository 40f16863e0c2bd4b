"""The dates in a text, each with every day that it can be read as."""

import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, datetime, tzinfo
from typing import NamedTuple

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_NAME = (
    r"(?<![a-z])(?P<name>jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|(?-i:May|MAY)|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)(?![a-z])\.?"
)
_YEAR = r"(?P<year>(?:19|20)\d\d)(?!\d)"
_NTH = r"(?!\d)(?:st|nd|rd|th)?"
_TO = r" ?(?:[-–—~]|to|through|至|到) ?"
_START = r"(?<!\d)(?<!\d[.:])(?<![v#])"
_SHORT = r"(?P<short>(?!24/7)(?P<a>\d\d?)[-/.](?P<b>\d\d?))"
_DATED = r"(?:\bdaily(?: [a-z]{1,20}){1,2}|\b(?:report|briefing|digest|standup|date)(?! \d+\.)|[日早晚晨周简]报|日期)"
# Earlier rows take their text first. In "a" and "b" either may be the month; "end" is the last day of a range.
_FORMS = (
    rf"{_START}(?P<moment>\d{{4}}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d(?:\.\d{{1,9}})?)? ?(?:Z|UTC|[+-]\d\d:?\d\d))(?![\w:])",
    rf"(?:{_YEAR} ?年 ?)?(?<!\d)(?P<month>\d\d?) ?月 ?(?P<day>\d\d?)(?: ?[日号]?{_TO}(?P<end>\d\d?))? ?[日号]",
    rf"{_START}{_YEAR}(?P<by>[-/._]) ?(?P<month>\d\d?)(?P=by) ?(?P<day>\d\d?)(?!\d)"
    rf"(?:{_TO}(?:(?P<last>\d\d?)(?P=by))?(?P<end>\d\d?)(?![\d:]))?",
    rf"{_START}(?P<a>\d\d?)(?P<by>[-/.]) ?(?P<b>\d\d?)(?P=by) ?{_YEAR}(?!\.\d)",
    rf"{_START}(?P<a>\d\d?)/(?P<b>\d\d?)/(?P<year>\d\d)(?![\d/])",
    rf"{_START}(?<![a-z]){_YEAR}[ -]{_NAME}[ -](?P<day>\d\d?){_NTH}",
    rf"{_NAME}[ -]?(?P<day>\d\d?){_NTH}(?:{_TO}(?P<end>\d\d?){_NTH})?(?:, ?|[ -]){_YEAR}",
    rf"{_START}(?P<day>\d\d?){_NTH}(?: of |\.? |-)?{_NAME}(?:, ?|[ -])?{_YEAR}",
    rf"{_START}(?P<day>\d\d?)-{_NAME}-(?P<year>\d\d)(?!\d)",
    rf"{_NAME} (?P<day>\d\d?){_NTH}(?![:%]|[.,]\d)(?:{_TO}(?P<end>\d\d?){_NTH}(?!:| {_NAME.replace('P<name>', ':')}))?",
    rf"{_START}(?<![a-z])(?P<day>\d\d?){_NTH}(?: of)? {_NAME}",
    rf"{_START}(?<![a-z])(?P<year>20\d\d)(?P<month>[01]\d)(?P<day>[0-3]\d)(?!\d)",
    # Two bare numbers are a version or a score, unless they stand beside a word that asks for a date.
    rf"{_DATED}[ :,(\[|–—-]{{0,4}}(?:for )?{_SHORT}(?![\w%万亿元]|[-/.]\d| (?!mon|tue|wed|thu|fri|sat|sun)[a-z])",
    rf"^\W{{0,4}}{_SHORT}[ )\]】|:–—-]{{0,3}}(?=daily|[\u4e00-\u9fff]{{0,6}}[日早晚晨]报)",
)
_IDENTIFIER = re.compile(
    r"(?<![\w.-])(?P<stem>[a-z][\w.-]{0,60}?)[-_@](?:\d{4}-\d\d-\d\d|20\d{6})(?!\d)"
    r"|(?:\b(?:invoice|order|ticket|case|build|version|batch|ref|id|no|number|po)|[单编本次]号|订单|发票|版本)"
    r"[ .:#]{0,3}20\d{6}(?!\d)",
    re.I | re.A,
)
# "daily-report-2031-03-14" is a title in the style of a file's name.
_KIND_OF_REPORT = re.compile(r"(?i)report|daily|digest|brief|summary|update|news|notes|status|stand-?up|date")
_LOOKS_AHEAD = re.compile(
    r"(?i)\b(?:plan(?:s|ning)?|due|deadline|until|launch|upcoming|next|roadmap|agenda|schedule|forecast|invitation)\b"
    r"|计划|截止|预告|安排|通知"
)
_NEAR_DAYS = 45
_SHORT_REACH = {len("1/2"): 7, len("1/12"): _NEAR_DAYS}
_NUMERALS = re.compile(r"[〇零一二三四五六七八九十]{1,4}(?=[年月日号])")
_DIGITS = str.maketrans("〇零一二三四五六七八九", "00123456789")


class Mention(NamedTuple):
    text: str
    readings: tuple[date, ...]
    """The one nearest to today comes first."""
    has_year: bool


def mentions(text: str, today: date, zone: tzinfo | None) -> list[Mention]:
    found: list[Mention] = []
    looks_ahead = bool(_LOOKS_AHEAD.search(text))

    def take(match: re.Match[str]) -> str:
        parts = match.groupdict()
        has_year, short = bool(parts.get("year") or parts.get("moment")), parts.get("short")
        readings = sorted(_readings(parts, today, zone), key=lambda day: abs(day - today))
        if not (has_year or looks_ahead):
            # In December, "June 3" is the one that has been.
            readings = [day for day in readings if (day - today).days <= _NEAR_DAYS]
        # "1/2" is more likely a part's number than a day long gone.
        if not readings or (short and (today - readings[0]).days > _SHORT_REACH.get(len(short), 366)):
            return match[0]
        found.append(Mention(short or match[0].strip(), tuple(readings), has_year))
        return "\0"

    text = _NUMERALS.sub(_in_digits, unicodedata.normalize("NFKC", text).replace("\u2011", "-").replace("\u2010", "-"))
    text = _IDENTIFIER.sub(lambda match: match[0] if _KIND_OF_REPORT.search(match["stem"] or "") else "\0", text)
    for form in _FORMS:
        text = re.sub(form, take, text, flags=re.I | re.A)
    return found


def _in_digits(match: re.Match[str]) -> str:
    tens, ten, units = match[0].translate(_DIGITS).partition("十")
    return f"{tens or 1}{units or 0}" if ten else tens


def _readings(parts: dict[str, str | None], today: date, zone: tzinfo | None) -> Iterator[date]:
    if text := parts.get("moment"):
        with suppress(ValueError, OverflowError, OSError):
            moment = datetime.fromisoformat(f"{text[:10]}T{text[11:].upper().replace(' ', '').replace('UTC', 'Z')}")
            yield from (moment.date(), moment.astimezone(zone).date())
        return
    number = {key: int(value) for key, value in parts.items() if value and value.isdigit()}
    if name := parts.get("name"):
        number["month"] = _MONTHS.index(name[:3].lower()) + 1
    if "a" in number:
        pairs = [(number["a"], number["b"]), (number["b"], number["a"])]
    else:
        pairs = [(number["month"], number["day"]), (number.get("last", number["month"]), number.get("end", 0))]
    given = number.get("year")
    years = range(today.year - 1, today.year + 2) if given is None else [given if given > 99 else 2000 + given]
    for year in years:
        for month, day in pairs:
            with suppress(ValueError):
                yield date(year, month, day)
