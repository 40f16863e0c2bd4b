"""Whether an artifact is recent, by when it was written and by the date that it gives itself."""

import re
import unicodedata
from collections.abc import Iterator
from datetime import UTC, date, datetime, timedelta

from acc_guard._checks.delivery.dates import Mention, mentions
from acc_guard._checks.delivery.document import BOLD, Block, Document
from acc_guard._checks.delivery.policy import Policy
from acc_guard._records.verdict import Finding, error, warning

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
_AGAIN = "Make it again from current data; do not just change the date."


def is_label(key: str) -> bool:
    """Whether a field of this name is the document's title or date."""
    return bool(_TITLE_KEY.fullmatch(key) or _DATE_KEY.fullmatch(key))


def check_age(name: str, modified: float, policy: Policy, now: datetime) -> Iterator[Finding]:
    written = datetime.fromtimestamp(min(max(modified, 86400), now.timestamp()), UTC)
    if isinstance(policy.fresh, timedelta):
        is_stale, wanted = now - written > policy.fresh, f"more than {policy.fresh} ago"
    else:
        is_stale, wanted = policy.day_of(written) < policy.day_of(now), f"and today is {policy.day_of(now)}"
    if is_stale:
        when = f"{written.astimezone(policy.timezone):%Y-%m-%d %H:%M %Z}"
        yield error("stale_file", f"{name}: it was last written on {when}, {wanted}.", _AGAIN)


def check_dates(name: str, document: Document, policy: Policy, now: datetime, *, in_memory: bool) -> Iterator[Finding]:
    today = policy.day_of(now)
    earliest = policy.day_of(now - policy.fresh) if isinstance(policy.fresh, timedelta) else today

    def dates_in(text: str) -> list[Mention]:
        return _own_dates(text, today, policy)

    def all_old(found: list[Mention]) -> bool:
        return bool(found) and all(_is_old(mention, earliest, today) for mention in found)

    stated = " | ".join(value[:_MAX_LABEL] for key, value in document.fields[:200] if _DATE_KEY.fullmatch(key))
    lines = "" if document.format == "JSON" else " | ".join(_datelines(document.blocks, today, policy))
    labels = [("title", title[:_MAX_LABEL]) for title in _titles(document)] + [("date field", stated)]
    dated = [(place, found) for place, text in labels if (found := dates_in(text))]
    says_today = any(earliest <= day <= today for each in dates_in(stated) + dates_in(lines) for day in each.readings)
    if not dated and document.format != "JSON":
        found = dates_in(lines)
        if heading := _date_heading(document.blocks, today, policy):
            # A log by day is current if any of its days is.
            later = [block.text[:_MAX_LABEL] for block in document.blocks if block.role == "heading"]
            found = dates_in(" | ".join(later)[-_MAX_BODY:]) + found + dates_in(heading)
        dated = [("date line", found)] if found else []
    for place, found in dated:
        if not all_old(found):
            continue
        if place == "title" and says_today:
            message = f"{name}: it is dated {today}, but its title says {found[-1].text}."
            yield warning("old_title", message, "Make sure that the title names the day that it is about.")
        else:
            yield error("stale_date", f"{name}: its {place} says {found[-1].text}, and today is {today}.", _AGAIN)
    if in_memory and not dated and all_old(dates_in(document.source[:_MAX_BODY])):
        message = f"{name}: it has no date of its own, and mentions only days before {earliest}."
        yield warning("only_old_dates", message, "Make sure that it is current, and put today's date in its title.")


def _own_dates(text: str, today: date, policy: Policy) -> list[Mention]:
    """The dates that may say when the text was made."""
    text = _REFERENCE.sub("|", unicodedata.normalize("NFKC", text))
    if (back := _LOOKS_BACK.search(text)) is None:
        return mentions(text, today, policy.timezone)
    # A full date before the word still counts, unless the word belongs to it: "... (yesterday)", "... to date".
    before, joint = text[: back.start()], "(" if back["day"] else ""
    return [
        *(
            each
            for each in mentions(before, today, policy.timezone)
            if each.has_year and before.rpartition(each.text)[2].strip() != joint
        ),
        *(each for each in mentions(text[back.end() :], today, policy.timezone) if today in each.readings),
    ]


def _is_old(mention: Mention, earliest: date, today: date) -> bool:
    return mention.readings[0] < earliest and not any(earliest <= day <= today for day in mention.readings)


def _titles(document: Document) -> list[str]:
    titles = [value for key, value in document.fields if _TITLE_KEY.fullmatch(key)][:2]
    if document.format in ("JSON", "xlsx") or not document.blocks:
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


def _datelines(blocks: list[Block], today: date, policy: Policy) -> Iterator[str]:
    """Lines such as "Date: ...", and a line under the title that is nothing but a date."""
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
            is_bare = _is_only_date(rest, today, policy)
            is_labelled = label and (is_bare or rest.lstrip().startswith((":", "：")))
            if is_labelled or (is_bare and (is_byline if len(parts) > 1 else index == 1)):
                yield part


def _date_heading(blocks: list[Block], today: date, policy: Policy) -> str | None:
    """The first heading below the title, if it is nothing but a date."""
    headings = [block for block in blocks[:_OPENING_BLOCKS] if block.role == "heading"]
    if (
        len(headings) > 1
        and headings[0].level < headings[1].level
        and (headings[0] is blocks[0] or headings[0].level < 2)
    ):
        is_section = sum(block.level == headings[0].level for block in blocks) > 1
        if not is_section and not mentions(headings[0].text[:_MAX_LABEL], today, policy.timezone):
            headings.pop(0)
    text = headings[0].text[:_MAX_LABEL] if headings else ""
    return text if mentions(text, today, policy.timezone) and _is_only_date(text, today, policy) else None


def _is_only_date(text: str, today: date, policy: Policy) -> bool:
    for mention in mentions(text, today, policy.timezone):
        text = text.replace(mention.text, "")
    return not _FILLER.sub("", text)
