"""Whether an artifact is recent, by when it was written and by the date that it gives itself."""

import re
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
    r"(?i)(?:(?:report|publish|pub)[ _-]?)?date|lastmod|as[ _-]?of|(?:报告|生成|更新|发布)?日期|(?:生成|更新|发布)时间"
    r"|(?:last[ _-]?)?(?:updated|modified|generated|published)(?:[ _-]?(?:at|on))?"
)
_DATELINE = re.compile(rf"\W{{0,4}}(?:{_DATE_KEY.pattern.removeprefix('(?i)')})(?![a-z])", re.I)
_FILLER = re.compile(r"(?i)(?:mon|tues?|wed(?:nes)?|thu(?:rs)?|fri|sat(?:ur)?|sun)(?:day)?|(?:星期|周).|[\W\d_]")
# With one of these the date is what the text is about, not when it was made.
_LOOKS_BACK = re.compile(r"(?i)\byesterday\b|\b(?:to|through|until) (?:today|now|date)\b|昨[日天]|以来|至今")
# These say so only of a date that follows: "Report 13 March, sales vs plan" is dated.
_REFERENCE = re.compile(r"(?i)(?:\b(?:since|versus|vs|compared|week (?:of|starting|commencing))\b|对比)[^|\n]{0,30}")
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
        return [] if _LOOKS_BACK.search(text) else mentions(_REFERENCE.sub("|", text), today, policy.timezone)

    def all_old(found: list[Mention]) -> bool:
        return bool(found) and all(_is_old(mention, earliest, today) for mention in found)

    stated = " | ".join(value[:_MAX_LABEL] for key, value in document.fields[:200] if _DATE_KEY.fullmatch(key))
    labels = [("title", title[:_MAX_LABEL]) for title in _titles(document)] + [("date field", stated)]
    dated = [(place, found) for place, text in labels if (found := dates_in(text))]
    if not dated and document.format != "JSON":
        lines = " | ".join(_datelines(document.blocks, today, policy))
        dated = [("date line", found)] if (found := dates_in(lines)) else []
    for place, found in dated:
        if all_old(found):
            yield error("stale_date", f"{name}: its {place} says {found[-1].text}, and today is {today}.", _AGAIN)
    if in_memory and not dated and all_old(dates_in(document.source[:_MAX_BODY])):
        message = f"{name}: it has no date of its own, and mentions only days before {earliest}."
        yield warning("only_old_dates", message, "Make sure that it is current, and put today's date in its title.")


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
        label = _DATELINE.match(text)
        rest = text[label.end() :] if label else text
        for mention in mentions(rest, today, policy.timezone):
            rest = rest.replace(mention.text, "")
        is_bare = not _FILLER.sub("", rest)
        if (label and (is_bare or rest.lstrip().startswith((":", "：")))) or (is_bare and index == 1):
            yield text
