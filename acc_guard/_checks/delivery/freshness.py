"""Checks that an artifact is recent, by when it was written and by the date that it gives itself.

Only a title, a date field or a date line dates a document; its body may speak of any day. A date that can be read in
two ways is old only if neither reading is current.

A range that ends today, a future date, a title that looks back and an ambiguous date that can be read as today all
pass. A date with no year that lies over 45 days ahead is read as past, unless the title speaks of a plan. Dates inside
identifiers are ignored.
"""

import re
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, tzinfo
from functools import partial
from typing import NamedTuple

from acc_guard._checks.delivery.artifact import BOLD, Block, Document
from acc_guard._checks.delivery.policy import Policy
from acc_guard._records.verdict import Finding, error, warning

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
_MAX_AGE_OF_SHORT_FORM = {len("1/2"): 7, len("1/12"): _NEAR_DAYS}
_NUMERALS = re.compile(r"[〇零一二三四五六七八九十]{1,4}(?=[年月日号])")
_DIGITS = str.maketrans("〇零一二三四五六七八九", "00123456789")


class _Mention(NamedTuple):
    """A mention is a date in a text, with every day that it can be read as."""

    text: str
    readings: tuple[date, ...]
    """The one nearest to today comes first."""
    has_year: bool


_Reader = Callable[[str], list[_Mention]]


def _dates_in(text: str, today: date, zone: tzinfo | None) -> list[_Mention]:
    """Return the dates in a text, each with every day that it can be read as."""
    found: list[_Mention] = []
    looks_ahead = bool(_LOOKS_AHEAD.search(text))

    def take(match: re.Match[str]) -> str:
        parts = match.groupdict()
        has_year, short = bool(parts.get("year") or parts.get("moment")), parts.get("short")
        readings = sorted(_readings(parts, today, zone), key=lambda day: abs(day - today))
        if not (has_year or looks_ahead):
            # In December, "June 3" is the one that has been.
            readings = [day for day in readings if (day - today).days <= _NEAR_DAYS]
        # "1/2" is more likely a part's number than a day long gone.
        if not readings or (short and (today - readings[0]).days > _MAX_AGE_OF_SHORT_FORM.get(len(short), 366)):
            return match[0]
        found.append(_Mention(short or match[0].strip(), tuple(readings), has_year))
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


# The two checks follow, with the search for the date that a document gives itself.

_DATED_BY_FIELDS = ("JSON", "JSON Lines", "CSV", "xlsx", "ods")
_OPENING_BLOCKS = 8
_MAX_LABEL = 300
_MAX_FIRST_LINE = 100
_MAX_BODY = 100_000
_TITLE_KEY = re.compile(r"(?i)title|subject|标题")
_DATE_KEY = re.compile(
    r"(?i)(?:(?:report|publish|pub)[ _-]?)?date|lastmod|as[ _-]?of|(?:报告|生成|更新|发布)?(?:日期|时间)"
    r"|(?:last[ _-]?)?(?:updated|modified|generated|published)(?:[ _-]?(?:at|on))?"
)
_DATELINE = re.compile(rf"\W{{0,4}}(?:{_DATE_KEY.pattern.removeprefix('(?i)')})(?![a-z])", re.I)
_FILLER = re.compile(
    r"(?i)(?:mon|tues?|wed(?:nes)?|thu(?:rs)?|fri|sat(?:ur)?|sun)(?:day)?|[ap]m|utc|gmt|(?:星期|周).|[\W\d_]"
)
# With one of these the date is what the text is about, not when it was made.
_LOOKS_BACK = re.compile(r"(?i)(?P<day>\byesterday\b|昨[日天])|\b(?:to|through|until) (?:today|now|date)\b|以来|至今")
# These say so only of a date that follows: "Report 13 March, sales vs plan" is dated.
_REFERENCE = re.compile(r"(?i)(?:\b(?:since|versus|vs|compared|week (?:of|starting|commencing))\b|对比)[^|\n]{0,30}")
_BYLINE_PARTS = re.compile(
    r"(?i)[|｜·•]|\s(?=(?:prepared |written |compiled )by |by (?-i:[A-Z])|author:|作者|编制|报告人)"
)
_MAKE_AGAIN = "Make it again from current data; do not just change the date."


def is_label(key: str) -> bool:
    """Return whether a field of this name is the document's title or date."""
    return bool(_TITLE_KEY.fullmatch(key) or _DATE_KEY.fullmatch(key))


def check_age(name: str, modified: float, policy: Policy, now: datetime) -> Iterator[Finding]:
    written = datetime.fromtimestamp(min(max(modified, 86400), now.timestamp()), UTC)
    if isinstance(policy.fresh, timedelta):
        is_stale, wanted = now - written > policy.fresh, f"more than {policy.fresh} ago"
    else:
        is_stale, wanted = policy.day_of(written) < policy.day_of(now), f"and today is {policy.day_of(now)}"
    if is_stale:
        when = f"{written.astimezone(policy.timezone):%Y-%m-%d %H:%M %Z}"
        yield error("stale_file", f"{name}: it was last written on {when}, {wanted}.", _MAKE_AGAIN)


def check_dates(name: str, document: Document, policy: Policy, now: datetime, *, in_memory: bool) -> Iterator[Finding]:
    today = policy.day_of(now)
    read = partial(_dates_in, today=today, zone=policy.timezone)
    dates_in = partial(_own_dates, today=today, read=read)
    earliest = policy.day_of(now - policy.fresh) if isinstance(policy.fresh, timedelta) else today

    def has_current(found: list[_Mention]) -> bool:
        return any(earliest <= day <= today for each in found for day in each.readings)

    def all_old(found: list[_Mention]) -> bool:
        return bool(found) and not has_current(found) and all(each.readings[0] < earliest for each in found)

    stated = " | ".join(value[:_MAX_LABEL] for key, value in document.fields[:200] if _DATE_KEY.fullmatch(key))
    lines = "" if document.format in _DATED_BY_FIELDS else " | ".join(_datelines(document, read))
    labels = [("title", title[:_MAX_LABEL]) for title in _titles(document)] + [("date field", stated)]
    dated = [(place, found) for place, text in labels if (found := dates_in(text))]
    if not dated and document.format not in _DATED_BY_FIELDS:
        found = dates_in(lines)
        if heading := _date_heading(document.blocks, read):
            # A log by day is current if any of its days is.
            later = [block.text[:_MAX_LABEL] for block in document.blocks if block.role == "heading"]
            found = dates_in(" | ".join(later)[-_MAX_BODY:]) + found + dates_in(heading)
        dated = [("date line", found)] if found else []
    for place, found in dated:
        if not all_old(found):
            continue
        if place == "title" and has_current(dates_in(stated) + dates_in(lines)):
            message = f"{name}: it is dated {today}, but its title says {found[-1].text}."
            yield warning("old_title", message, "Make sure that the title names the day that it is about.")
        else:
            yield error("stale_date", f"{name}: its {place} says {found[-1].text}, and today is {today}.", _MAKE_AGAIN)
    if in_memory and not dated and all_old(dates_in(document.source[:_MAX_BODY])):
        message = f"{name}: it has no date of its own, and mentions only days before {earliest}."
        yield warning("only_old_dates", message, "Make sure that it is current, and put today's date in its title.")


def _own_dates(text: str, today: date, read: _Reader) -> list[_Mention]:
    """Return the dates that may say when the text was made."""
    text = _REFERENCE.sub("|", unicodedata.normalize("NFKC", text))
    if (back := _LOOKS_BACK.search(text)) is None:
        return read(text)
    # A full date before the word still counts, unless the word belongs to it: "... (yesterday)", "... to date".
    before, joint = text[: back.start()], "(" if back["day"] else ""
    full = [each for each in read(before) if each.has_year and before.rpartition(each.text)[2].strip() != joint]
    return full + [each for each in read(text[back.end() :]) if today in each.readings]


def _titles(document: Document) -> list[str]:
    titles = [value for key, value in document.fields if _TITLE_KEY.fullmatch(key)][:2]
    if document.format in _DATED_BY_FIELDS or not document.blocks:
        return titles
    first = document.blocks[0]
    headings = [block for block in document.blocks if block.role == "heading"]
    if headings and headings[0] in document.blocks[:_OPENING_BLOCKS]:
        top = headings[0]
        # One among equals is a section, which may be about any day; but writers do use one level for all.
        stands_alone = all(other.level > top.level for other in headings[1:])
        is_bare = top is first and len(document.blocks) > 1 and document.blocks[1].role == "heading"
        if top.level <= 1 or is_bare or (stands_alone and (top is first or top.level < BOLD)):
            titles.append(top.text)
    if first.role == "line" and len(first.text) <= _MAX_FIRST_LINE and not re.search(r"[.!?。！？]$", first.text):
        titles.append(first.text)
    return titles


def _datelines(document: Document, read: _Reader) -> Iterator[str]:
    """Yield lines such as "Date: ...", and a line under the title that is nothing but a date."""
    blocks = document.blocks
    # A deck's cover holds only lines about the deck, so the date may be any of them.
    has_cover = document.format == "pptx" and bool(blocks) and blocks[0].level == 1
    for index, block in enumerate(blocks[:_OPENING_BLOCKS]):
        # The sections begin at a heading that is neither the title nor a lone subtitle.
        if 1 < block.level < BOLD and (index > 1 or sum(other.level == block.level for other in blocks) > 1):
            return
        text = block.text[:_MAX_LABEL]
        if _DATE_KEY.fullmatch(text.strip(" :：")) and index + 1 < len(blocks):
            text = f"{text} {blocks[index + 1].text[:_MAX_LABEL]}"
        is_byline = block.role == "line" and (index == 1 or (index == 2 and blocks[1].role == "heading"))
        parts = _BYLINE_PARTS.split(text)
        for part in parts:
            label = _DATELINE.match(part.strip())
            rest = part.strip()[label.end() :] if label else part
            is_bare = _is_only_date(rest, read)
            is_labelled = label and (is_bare or rest.lstrip().startswith((":", "：")))
            if is_labelled or (is_bare and (has_cover or (is_byline if len(parts) > 1 else index == 1))):
                yield part


def _date_heading(blocks: list[Block], read: _Reader) -> str | None:
    """Return the first heading below the title, if it is nothing but a date."""
    headings = [block for block in blocks[:_OPENING_BLOCKS] if block.role == "heading"]
    if len(headings) > 1 and (top := headings[0]).level < headings[1].level and (top is blocks[0] or top.level < 2):
        is_section = sum(block.level == top.level for block in blocks) > 1
        if not is_section and not read(top.text[:_MAX_LABEL]):
            headings.pop(0)
    text = headings[0].text[:_MAX_LABEL] if headings else ""
    return text if read(text) and _is_only_date(text, read) else None


def _is_only_date(text: str, read: _Reader) -> bool:
    for mention in read(text):
        text = text.replace(mention.text, "")
    return not _FILLER.sub("", text)
