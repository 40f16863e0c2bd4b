"""A notes file as the parts that are remembered one by one."""

import re
import textwrap
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime, timedelta, timezone
from itertools import pairwise
from typing import NamedTuple

from acc_guard._patterns.haul import Skip
from acc_guard._transcripts.reading import dumps
from acc_guard._transcripts.reading.pairing import SILENT
from acc_guard._workspace.notes.cleaning import GAP, blocks_of, cleaned
from acc_guard._workspace.times import time_in

SOFT_LIMIT = 1500
HARD_LIMIT = 15_000
_MAX_TITLE = 300

_DATE = r"\d{4}[-/]\d\d?[-/]\d\d?"
_WEEKDAY = r"(?:(?:mon|tues|wednes|thurs|fri|satur|sun)day|mon|tue|wed|thu|fri|sat|sun|(?:周|星期)[一二三四五六日天])"
_CLOCK = r"(?P<hour>[01]?\d|2[0-3]):(?P<minute>[0-5]\d)(?::\d\d)?(?!\d) ?(?P<half>[ap]m\b)?"
_ZONE = r"(?-i:(?:UTC|GMT)(?:[-+]\d\d?(?::?\d\d)?)?|Z|[ECMP][SD]?T|[IJKB]ST|[CEW]ES?T|AE[SD]T|HKT|SGT|MSK)\b"
_OFFSET = re.compile(r"(?:Z|UTC|GMT)(?:(?P<sign>[-+])(?P<hours>\d\d?)(?::?(?P<minutes>\d\d))?)?")
_DASH = "-\u2013\u2014:\uff1a|,\u00b7"
# A time that opens or closes a heading says when, and the same words at another time are a repeat.
_WHEN = rf"(?:(?P<date>{_DATE})(?:[ ,(\uff08]+{_WEEKDAY}\b[)\uff09]?)?[T ]?)?(?:{_CLOCK} ?(?P<zone>{_ZONE})?)?"
_OPENING = re.compile(rf"[\[(]?{_WHEN}[\])]?(?![-\u2013~]\d)[{_DASH} ]*", re.IGNORECASE)
_CLOSING = re.compile(rf" ?[(\[\uff08]{_WHEN}[)\]\uff09]$", re.IGNORECASE)
_FILE_TITLE = re.compile(
    rf"(?:\W|{_DATE}|{_WEEKDAY}\b|memory\.md|(?:long.term|daily|session|my|your|memory|notes?|logs?|journal)\b"
    r"|长期|每日|工作|记忆|日志|笔记|记录|日记)*+",
    re.IGNORECASE,
)
_ABOUT_MEMORY = re.compile("memor(?:y|ies)|记忆", re.IGNORECASE)
_ABOUT_THE_FILE = re.compile(r"(?i)long.term|curated|across sessions|memories|this file|记忆")
_SESSION_HEADER = re.compile(
    r"(?m)^(?:# Session:|[-*] \*\*(?:Session Key|Session ID|Source)\b|## Conversation Summary).*"
)
_FIRST_TURN = re.compile(r"(?m)^(?:user|assistant):(?!\S)")
_RULER = re.compile(r" {0,3}(?:[-*_=] *){3,}")
_UPDATED = re.compile(
    r"(?i)[\W_]*(?:last (?:updated|modified|reviewed)|updated|最后更新|更新时间)[\W_]{1,6}\d{4}.{0,25}"
)
_PLACEHOLDER = re.compile(r"(?i)[\W_]*+(?:(?:none|nothing) yet|to be (?:filled|added)(?: in)?|待补充|暂无)?[\W_]*+")


class Part(NamedTuple):
    heading: str
    """With those above it."""
    body: str
    line: int
    at: datetime | None

    @property
    def text(self) -> str:
        return f"{self.heading}\n{self.body}".strip()


class _Heading(NamedTuple):
    level: int
    title: str
    at: datetime | None


def of_sections(text: str, day: datetime | None, skipped: list[Skip], *, long_term: bool) -> Iterator[Part]:
    lines = cleaned(text, skipped).split("\n")
    tokens = blocks_of("\n".join(lines).replace(GAP, ""))
    fenced = {line for token in tokens if token.type == "fence" and token.map for line in range(*token.map)}
    # A section may be cut before a block, or before an item of a list at the margin.
    seams = {token.map[0] for token in tokens if token.map and token.level <= (token.type == "list_item_open")}
    heads = [(-1, 0, "")] + [
        (token.map[0], len(token.markup), tokens[index + 1].content)
        for index, token in enumerate(tokens)
        if token.type == "heading_open" and token.level == 0 and token.map
    ]
    above: list[_Heading] = []
    for index, ((start, level, title), (end, below, _)) in enumerate(pairwise([*heads, (len(lines), 0, "")])):
        above = [heading for heading in above if heading.level < level]
        words, at = _timed(title[:_MAX_TITLE], above[-1].at if above else day)
        is_title = level == 1 and bool(
            _FILE_TITLE.fullmatch(words) or (index == 1 and long_term and _ABOUT_MEMORY.search(words))
        )
        above.append(_Heading(level, "" if is_title else title[:_MAX_TITLE] if long_term else words, at))
        heading = " > ".join(each.title for each in above if each.title)
        blocks = _blocks(lines, range(start + 1, end), seams, fenced)
        if long_term and is_title and below and len(blocks) == 1 and _about(blocks[0][1]):
            skipped.append(Skip(f"line {blocks[0][0]}", "describes the file"))
        elif not _PLACEHOLDER.fullmatch("".join(block for _, block in blocks)):
            yield from (Part(heading, body, line, at) for line, body in _packed(blocks))
        elif above[-1].title and below <= level:
            # "## 10:30 Deployed the fix to staging" is the whole note.
            if not long_term and not blocks and (words != title or len(words.split()) > 4):
                yield Part("", heading, start + 1, at)
            else:
                skipped.append(Skip(f"line {start + 1}", "a heading with no text"))


def of_session(text: str, day: datetime | None, skipped: list[Skip]) -> Iterator[Part]:
    """The turns, without the session's ids and what the host put around and between them."""
    # An agent may have put a summary in their place.
    lead = _SESSION_HEADER.sub("", _FIRST_TURN.split(text, maxsplit=1)[0])
    yield from of_sections(lead, day, skipped, long_term=False)
    turns, at = [], day
    for entry in dumps.entries(text):
        at = entry.at or day
        if entry.kind == "prompt" or entry.text in SILENT:
            skipped.append(Skip(f"line {entry.line}", "an automatic turn" if entry.text else "the session's ids"))
        elif said := cleaned(entry.text, []).replace(GAP, "").strip():
            said = "\n".join(map(str.rstrip, said.split("\n")))
            turns.append((entry.line, f"{'user' if entry.kind == 'human' else 'assistant'}: {said}\n"))
    yield from (Part("", body, line, at) for line, body in _packed(turns))


def _about(text: str) -> bool:
    """Whether these few words, which are no list, speak of the file itself."""
    return len(text) < 200 and not text.startswith(("- ", "* ", "1. ")) and bool(_ABOUT_THE_FILE.search(text))


def _timed(title: str, day: datetime | None) -> tuple[str, datetime | None]:
    """A heading without its time, and that time."""
    for found in (_OPENING.match(title), _CLOSING.search(title)):
        if found and (found["date"] or found["hour"]):
            at = time_in(found["date"]) or day
            if at and found["hour"]:
                hour = int(found["hour"])
                hour = hour % 12 + 12 * (found["half"].lower() == "pm") if found["half"] else hour
                at = _zoned(at.replace(hour=hour, minute=int(found["minute"]), second=0, microsecond=0), found["zone"])
            # A date in a heading may be a deadline, so it stays unless it is the note's own day.
            if at and not (day and at.date() == day.date()):
                return title, day or at
            return (title[: found.start()] + title[found.end() :]).strip(), at
    return title, day


def _zoned(written: datetime, zone: str | None) -> datetime:
    """An agent writes by its machine's clock. Zones other than UTC are abbreviated too loosely to be read."""
    with suppress(ValueError, OverflowError, OSError):
        if not (offset := _OFFSET.fullmatch(zone or "")):
            return written.replace(tzinfo=None).astimezone()
        ahead = timedelta(hours=int(offset["hours"] or 0), minutes=int(offset["minutes"] or 0))
        return written.replace(tzinfo=timezone(-ahead if offset["sign"] == "-" else ahead))
    return written


def _blocks(lines: list[str], numbers: range, seams: set[int], fenced: set[int]) -> list[tuple[int, str]]:
    blocks: list[tuple[int, list[str]]] = []
    for number in numbers:
        line = lines[number].rstrip()
        if number not in fenced:
            is_blank_again = not line and not (blocks and blocks[-1][1][-1])
            if line == GAP or is_blank_again or _RULER.fullmatch(line) or _UPDATED.fullmatch(line):
                continue
        if not blocks or (line and number in seams):
            blocks.append((number + 1, []))
        blocks[-1][1].append(line.replace(GAP, ""))
    return [(line, "\n".join(block) + "\n") for line, block in blocks]


def _packed(blocks: Iterable[tuple[int, str]]) -> Iterator[tuple[int, str]]:
    """Filled from the front, so that appending changes only the last."""
    first, body = 0, ""
    for line, block in blocks:
        for piece in [block] if len(block) <= HARD_LIMIT else _lines_of(block):
            # A line that introduces a long block stays with it.
            if len(body) + len(piece) > SOFT_LIMIT and len(body) > SOFT_LIMIT // 10:
                yield first, body.strip()
                body = ""
            first, body = first if body else line, body + piece
    if body.strip():
        yield first, body.strip()


def _lines_of(block: str) -> Iterator[str]:
    for line in block.splitlines():
        for start in range(0, len(line) or 1, HARD_LIMIT):  # Wrapping one endless word takes quadratic time.
            part = line[start : start + HARD_LIMIT]
            yield from (f"{piece}\n" for piece in (textwrap.wrap(part, SOFT_LIMIT) if part[SOFT_LIMIT:] else [part]))
