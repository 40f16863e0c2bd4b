"""Finds a workspace's notes files, and reads MEMORY.md as facts and any other as episodes.

``notes_intake`` stores what is read here, and ``notes_watch`` runs both again whenever a file changes.
"""

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import MAXYEAR, MINYEAR, UTC, datetime
from itertools import pairwise
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple, TypeVar

from acc_guard import _dates
from acc_guard._failures.redact import REDACTED, printable, redact
from acc_guard._memory.imports import ImportBatch, NoteSection, Skip
from acc_guard._memory.notes import said_again
from acc_guard._records.episode import UNDATED, Episode, Fact, fact_id
from acc_guard._transcripts import openclaw_files
from acc_guard._transcripts.pairing import SILENT
from acc_guard._workspace.markdown import Section, front_matter, lines_within, listed, plain, sections
from acc_guard._workspace.notes_cleaning import GAP, cleaned, tokens_of
from acc_guard._workspace.notes_entries import ITEM, OWN_LINE, Block, entries, packed
from acc_guard._workspace.searched_files import redact_keeping_lines

# Which of a workspace's files are notes.

FOLDER, LONG_TERM = "memory", "memory.md"

_SUFFIXES = (".md", ".markdown")
# Hidden files and editors' leftovers; then what we, the scripts that we replace and OpenClaw's dreaming write.
_NO_NOTE = re.compile(
    r"(?i)[.#~].*|.*\.(?:tmp|bak|orig)(?:\.[\w-]+)*\.md|node_modules|readme\.md"
    r"|self-heal\.md|error-notebook\.md|acc[-_]state\.md|team[-_]rankings?(?:\.md)?|rankings?|dreaming|dreams\.md"
)


def name_of(path: Path) -> str:
    """Return the file's name from ``memory/`` on, so that it stays the same when the workspace moves."""
    parts = Path(os.path.normpath(path.absolute())).parts
    start = max((index for index, part in enumerate(parts[:-1]) if part.lower() == FOLDER), default=-1)
    return "/".join(parts[start:])


def is_note(path: Path) -> bool:
    """Return whether a file is a notes file, by its name and place alone."""
    return is_markdown(path.name) and (is_named_as_note(path.name) or "/" in name_of(path))


def is_named_as_note(name: str) -> bool:
    if not is_markdown(name):
        return False
    return name.lower() == LONG_TERM or bool((date := _dates.find(name)) and not date.start)


def is_markdown(name: str) -> bool:
    return name.lower().endswith(_SUFFIXES) and not is_ignored(name)


def is_ignored(name: str) -> bool:
    return _NO_NOTE.fullmatch(name) is not None


def notes_of_workspace(workspace: Path, refused: Callable[[OSError], None]) -> Iterator[Path]:
    """Yield the notes at the workspace's top and in ``memory/``. No linked folder is entered but ``memory/`` itself."""
    names = next(os.walk(workspace, onerror=refused), ("", [], []))[2]
    yield from (workspace / name for name in sorted(names) if is_named_as_note(name))
    if os.path.isdir(workspace / FOLDER):  # noqa: PTH112  # Path's raises where we may not search.
        yield from notes_in_folder(workspace / FOLDER, refused)


def notes_in_folder(top: Path, refused: Callable[[OSError], None]) -> Iterator[Path]:
    for folder, folders, names in os.walk(top, onerror=refused):
        folders[:] = sorted(name for name in folders if not is_ignored(name))
        yield from (Path(folder, name) for name in sorted(names) if is_markdown(name))


# Cutting a file into the parts that are remembered one by one.

_MAX_TITLE = 300

_DASH = "-\u2013\u2014:\uff1a|,\u00b7 "
_NUMERIC = re.compile(r"\d{4}[-/]\d\d?[-/]\d\d?")
# A date with no year is taken for a past one, which a deadline is not. Nor is the verb "may" a month.
_NO_PAST_DAY = re.compile(r"(?i:\b(?:due|deadline|by|until|before)\b).*|\bmay\b")
_FILE_TITLE = re.compile(
    rf"(?:\W|{_NUMERIC.pattern}|{_dates.WEEKDAY}\b|memory\.md"
    r"|(?:long.term|daily|session|my|your|memory|notes?|logs?|journal)\b|长期|每日|工作|记忆|日志|笔记|记录|日记)*+",
    re.IGNORECASE,
)
_ABOUT_MEMORY = re.compile("memor(?:y|ies)|记忆", re.IGNORECASE)
_ABOUT_THE_FILE = re.compile(r"(?i)long.term (?:memory|notes)|curated|across sessions|memories|this file|记忆")
_SESSION_HEADER = re.compile(
    r"(?m)^(?:# Session:|[-*] \*\*(?:Session Key|Session ID|Source)\b|## Conversation Summary).*"
)
_FIRST_TURN = re.compile(r"(?m)^(?:user|assistant):(?!\S)")
_RULER = re.compile(r" {0,3}(?:[-*_=] *){3,}")
# "Updated 1500 rows" and "Updated 2026-03-01: the port is 81" are notes.
_UPDATED = re.compile(
    r"(?i)[\W_]*(?:(?:last (?:updated|modified|reviewed)|最后更新|更新时间)[\W_]{1,6}\d{4}.{0,25}"
    r"|updated[\W_]{1,6}\d{4}[-/.]\d[\W\d_tz]*)"
)
_PLACEHOLDER = re.compile(r"(?i)[\W_]*+(?:(?:none|nothing) yet|to be (?:filled|added)(?: in)?|待补充|暂无)?[\W_]*+")


class _Part(NamedTuple):
    heading: str
    """Its heading, after those above it."""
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
    written: str
    """The title with its date, if that is not spelt year first. A section that is stored whole has it so."""
    is_undatable: bool


def _parts_of_sections(text: str, day: datetime | None, batch: ImportBatch, *, long_term: bool) -> Iterator[_Part]:
    skipped = batch.skipped
    lines = cleaned(text, skipped).split("\n")
    tokens = tokens_of(text := "\n".join(lines).replace(GAP, ""))
    fenced, found = lines_within(tokens, "fence"), [*sections(text, tokens), Section(0, "", len(lines) + 1, "")]
    # A section may be cut before a block, or before an item of a list at the margin.
    cut_points = {token.map[0] for token in tokens if token.map and token.level <= (token.type == "list_item_open")}
    own_lines = {number for number, line in enumerate(lines) if number not in fenced and OWN_LINE.match(line)}
    starts = cut_points | own_lines | {number + 1 for number in own_lines if lines[number].startswith("§")}
    above: list[_Heading] = []
    for index, ((level, title, start, _), (below, _, end, _)) in enumerate(pairwise(found)):
        above = [heading for heading in above if heading.level < level]
        title = title[:_MAX_TITLE]
        words, at, doubt = _split_time(title, above[-1].at if above else day, batch.now, is_heading=True)
        skipped += [Skip(f"line {start}", doubt)] if doubt else []
        is_title = level == 1 and _is_title(words, is_first=index == 1 and long_term)
        shown = "" if is_title else title if long_term else words
        written = shown if _NUMERIC.search(title) or not _dates.find(title, now=batch.now) else title
        above.append(_Heading(level, shown, at, written, is_undatable=bool(doubt) and not at))
        if not at and any(each.is_undatable for each in above):
            continue
        heading = " > ".join(each.title for each in above if each.title)
        blocks = _blocks(lines, range(start, end - 1), cut_points, fenced)
        if long_term and is_title and below and len(blocks) == 1 and _describes_the_file(blocks[0][1]):
            skipped.append(Skip(f"line {blocks[0][0]}", "describes the file"))
        elif not _PLACEHOLDER.fullmatch("".join(block for _, block in blocks)):
            written = " > ".join(each.written for each in above if each.written)
            batch.sections += [NoteSection(heading, written, body) for _, body in packed(blocks)]
            for line, body in entries(_blocks(lines, range(start, end - 1), starts, fenced), heading):
                if not _PLACEHOLDER.fullmatch(body):
                    opening = ITEM.sub("", body.partition("\n")[0][:_MAX_TITLE], count=1).replace("*", "")
                    _, own, doubt = _split_time(opening, at, batch.now, is_heading=False)
                    skipped += [Skip(f"line {line}", doubt)] if doubt else []
                    yield from [_Part(heading, body, line, own)] if own or not doubt else []
        elif above[-1].title and below <= level:
            # "## 10:30 Deployed the fix to staging" is the whole note.
            if not long_term and not blocks and (words != title or len(words.split()) > 4):
                yield _Part("", heading, start, at)
            else:
                skipped.append(Skip(f"line {start}", "a heading with no text"))


def _parts_of_session(text: str, day: datetime | None, batch: ImportBatch) -> Iterator[_Part]:
    """Yield the turns of a saved session, without its ids and what the host put around and between them."""
    # An agent may have put a summary in their place.
    lead = _SESSION_HEADER.sub("", _FIRST_TURN.split(text, maxsplit=1)[0])
    yield from _parts_of_sections(lead, day, batch, long_term=False)
    turns, at = [], day
    for entry in openclaw_files.dump_entries(text):
        at = entry.at or day
        if entry.kind == "prompt" or entry.text in SILENT:
            batch.skipped.append(Skip(f"line {entry.line}", "an automatic turn" if entry.text else "the session's ids"))
        elif said := cleaned(entry.text, []).replace(GAP, "").strip():
            said = "\n".join(map(str.rstrip, said.split("\n")))
            turns.append(Block(entry.line, f"{'user' if entry.kind == 'human' else 'assistant'}: {said}\n"))
    yield from (_Part("", body, line, at) for line, body in packed(turns))


def _describes_the_file(text: str) -> bool:
    """Return whether the text is a few words, and no list, that speak of the file itself."""
    return len(text) < 200 and not text.startswith(("- ", "* ", "1. ")) and bool(_ABOUT_THE_FILE.search(text))


def _is_title(words: str, *, is_first: bool) -> bool:
    """Return whether a top heading only names the file. Its date is no topic, however it is spelt."""
    rest = words[: found.start] + words[found.end :] if (found := _dates.find(words)) else words
    return bool(_FILE_TITLE.fullmatch(rest) or (is_first and _ABOUT_MEMORY.search(words)))


def _split_time(
    line: str, day: datetime | None, now: datetime, *, is_heading: bool
) -> tuple[str, datetime | None, str]:
    """Return a line without its time, that time, and any doubt about it. ``day`` is the time of what holds the line.

    A time that opens a line, or closes it in brackets, says when, and the same words later that day are a repeat.
    """
    closing = re.search(r"[(\[\uff08][^(\[\uff08]+[)\]\uff09]$", line)
    for start in (int(line.startswith(("(", "["))), *([closing.start() + 1] if closing else [])):
        found = _dates.find(line[start:], day=day, now=now if is_heading else None, clocks=True, codes=True)
        if not found or found.start or re.match(r"[-\u2013~]\d", rest := line[start + found.end :]):
            continue
        if start > 1 and len(rest) > 1:
            continue
        # A date may be a deadline, so it stays unless it is the note's own day.
        if found.has_date and not (found.at and day and found.at.date() == day.date()):
            return line, day or found.at, "" if day else found.doubt
        return (line[: start - 1] if start > 1 else rest.lstrip(")]").lstrip(_DASH)).strip(), found.at, ""
    if is_heading and not day:
        found = _dates.find(line, codes=True) or _dates.find(_NO_PAST_DAY.sub("", line), now=now, codes=True)
        if found:
            return line, found.at, found.doubt
    return line, day, ""


def _blocks(lines: list[str], numbers: range, cut_points: set[int], fenced: set[int]) -> list[Block]:
    blocks: list[tuple[int, list[str]]] = []
    for number in numbers:
        line = lines[number].rstrip()
        if number not in fenced:
            is_blank_again = not line and not (blocks and blocks[-1][1][-1])
            if line == GAP or is_blank_again or _RULER.fullmatch(line) or _UPDATED.fullmatch(line):
                continue
        if not blocks or (line and number in cut_points):
            blocks.append((number + 1, []))
        blocks[-1][1].append(line.replace(GAP, ""))
    return [Block(line, "\n".join(block) + "\n") for line, block in blocks]


# From parts to records.

HEADING = "heading"
"""This key is in the ``data`` of each record that is made here, and of no other."""

Note = TypeVar("Note", bound=Episode | Fact)

_MAX_TAGS, _MAX_TAG = 20, 60
_TITLE = re.compile(r"\s*# MEMORY\.md\b")


def is_long_term(text: str) -> bool:
    return _TITLE.match(text) is not None


def read(text: str, name: str, batch: ImportBatch, *, long_term: bool = False) -> None:
    """Read a file into the batch. ``name`` is its name within its workspace."""
    source, had_marks = printable(redact(name)), REDACTED in text
    fields, text = front_matter(redact_keeping_lines(plain(text)))
    tags = tuple(dict.fromkeys(tag[:_MAX_TAG] for tag in listed(fields.get("tags", ""))))[:_MAX_TAGS]
    if (dated := _day(source, fields, batch.now)) and dated.doubt:
        batch.skipped.append(Skip("", dated.doubt))
    day = dated.at if dated else None
    if openclaw_files.is_dump(text):
        found = _parts_of_session(text, day, batch)
    else:
        found = _parts_of_sections(text, day, batch, long_term=long_term)
    records: list[Any] = batch.facts if long_term else batch.episodes
    first: dict[object, tuple[int, int]] = {}
    for part in found:
        if dated and not part.at:
            continue  # It has been reported, and must not count as today's.
        # With no day of its own, a date to come is a deadline.
        at = _in_utc(part.at) if part.at and (day or part.at < batch.now) else batch.now
        is_undated = at is batch.now
        titles = (*reversed(part.heading.split(" > ")), PurePosixPath(source).stem) if is_undated else ()
        if (month := next(filter(None, map(_dates.end_of_month, titles)), None)) and month.at and month.at < at:
            at = _in_utc(month.at)
            batch.skipped += {Skip("", month.doubt)}.difference(batch.skipped)
        key = (part.text, None if long_term or is_undated else day_of(at))
        line, index = first.setdefault(key, (part.line, len(records)))
        if index < len(records):
            batch.skipped.append(Skip(f"line {part.line}", f"repeats line {line}"))
            batch.repeats[part.text] += 1
            if UNDATED not in records[index].data and records[index].at < at < batch.now:
                records[index] = said_again(records[index], at)
            continue
        batch.redacted += REDACTED in part.text and not had_marks
        data = {HEADING: part.heading} | ({UNDATED: True} if is_undated else {})
        shared: dict[str, Any] = {"tags": tags, "source": source, "data": data}
        if long_term:
            fact = Fact(id="", agent=batch.agent, text="", at=min(at, batch.now), updated=batch.now, **shared)
            batch.facts.append(with_text(fact, part.text, batch))
        else:
            batch.episodes.append(
                with_text(Episode(id="", kind="note", at=at, agent=batch.agent, **shared), part.text, batch)
            )
    batch.skipped.sort(key=lambda skip: int(skip.place.removeprefix("line ") or 0))


def with_text(record: Note, text: str, batch: ImportBatch) -> Note:
    """Return the record with this text, and with an id that depends on the text and on no path."""
    is_fact = isinstance(record, Fact)
    id_ = fact_id(batch.agent, "noted", text) if is_fact else batch.episode_id(record.at, batch.agent, text)
    return replace(record, id=id_, text=text)


def day_of(at: datetime) -> datetime:
    """Return the local day of a time. For a time that was written without a zone, it is the same in every zone."""
    day = at.astimezone() if 1970 < at.year < MAXYEAR else at
    return datetime(day.year, day.month, day.day, tzinfo=UTC)


def _in_utc(at: datetime) -> datetime:
    return at.astimezone(UTC) if MINYEAR < at.year < MAXYEAR else at.replace(tzinfo=UTC)


def _day(name: str, fields: dict[str, str], now: datetime) -> _dates.Written | None:
    """Return the file's day from its front matter, else its name, else its folders, as in ``2026/04/06.md``."""
    stated = [
        fields[field].strip("\"'") for field in ("date", "created", "created_at") if listed(fields.get(field, ""))
    ]
    stem = PurePosixPath(name).stem
    named = (_dates.in_name(*each, codes=True) for each in ((stem, None), (name, None), (stem, now)))
    found = [*map(_dates.stated, stated), *named]
    return next((each for each in found if each and each.at), None) or next(filter(None, found), None)
