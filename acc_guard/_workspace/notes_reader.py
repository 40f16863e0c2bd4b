"""Finds a workspace's notes files, and reads MEMORY.md as facts and any other as episodes.

``notes_intake`` stores what is read here, and ``notes_watch`` runs both again whenever a file changes.
"""

import os
import re
from bisect import bisect
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import MAXYEAR, MINYEAR, UTC, datetime
from itertools import pairwise
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple, TypeVar

from markdown_it.token import Token

from acc_guard import _dates
from acc_guard._failures.redact import REDACTED, printable, redact
from acc_guard._memory.imports import ImportBatch, NoteSection, Skip
from acc_guard._memory.notes import said_again
from acc_guard._records.call import MARK
from acc_guard._records.episode import UNDATED, Episode, Fact, fact_id
from acc_guard._transcripts import openclaw_files
from acc_guard._transcripts.pairing import SILENT
from acc_guard._workspace.markdown import Section, front_matter, lines_within, listed, parser_without, plain, sections
from acc_guard._workspace.notes_entries import ITEM, OWN_LINE, Block, entries, packed
from acc_guard._workspace.searched_files import ESCALATION, redact_keeping_lines

# Taking out of a file what nobody wrote down as a note. Every line keeps its number.

_GAP = "\0"
"""Stands for a line of which nothing is left. A blank one would part the list or paragraph around it."""

_OPENER = re.compile(r"(?m)^[ \t]*<!-- ?(?P<name>(?:acc-guard|openclaw)[\w:-]{0,60}?[:-])(?:begin|start)\b")
_CLOSER = re.compile(r"(?m)^[ \t]*<!-- ?([\w:-]{1,80}?)end ?-->")
_HEADING = re.compile(r"(?m)^#{1,6} ")
_OUR_FILE = re.compile(r"(?m)^<!-- (?:Written by `?acc-guard |acc-guard:(?:entry|episode) )")
# A line of our block of added notes, which somebody has moved out of it.
_OUR_NOTE = re.compile(r"(?m)^[^\n]*<!-- acc-guard:note [^\n]*+")
_PROMOTED = re.compile(r"(?m)^<!-- openclaw-memory-promotion:[^\n]*+\n- [^\n]*\[score=[^\n]*+")
_ENVELOPE = re.compile(
    r"(?m)^[^\n]{0,200}\(untrusted(?: metadata|, for context)\):[ \t]*\n```json\n(?:(?!```)[^\n]*+\n){0,200}+```"
)
# A comment that opens within a line ends with its paragraph, or a mere mention would hide whole sections.
_CODE_OR_COMMENT = re.compile(r"(?m)`[^`\n]++`|^[ \t]*<!--|<!--(?=(?:(?!\n[ \t]*[\n#]|<!--)[\s\S])*?-->)")


def _tokens_of(text: str) -> list[Token]:
    # With HTML on, a heading or a fence right under <details> would not count as one.
    return parser_without("html_block", "lheading", "reference").parse(text)


def _cleaned(text: str, skipped: list[Skip]) -> str:
    text = _without_blocks(text, skipped)
    if _OUR_FILE.search(text):
        skipped.append(Skip("", "written by acc-guard"))
        return ""
    for sign, pattern, reason in (
        (MARK, ESCALATION, "a message of acc-guard"),
        ("acc-guard:note", _OUR_NOTE, "a note that acc-guard wrote"),
        ("openclaw-memory-promotion", _PROMOTED, "OpenClaw's copy of a daily note"),
        ("(untrusted", _ENVELOPE, "a channel's metadata"),
    ):
        if sign in text:
            text = _cut(text, [(*match.span(), reason) for match in pattern.finditer(text)], skipped)
    return _without_comments(text, skipped) if "<!--" in text else text


def _without_blocks(text: str, skipped: list[Skip]) -> str:
    spans, at, closers = [], 0, defaultdict[str, list[int]](list)
    for closer in _CLOSER.finditer(text):
        closers[closer[1]].append(closer.end())
    while opener := _OPENER.search(text, at):
        name = opener["name"]
        if (index := bisect(closers[name], opener.end())) < len(closers[name]):
            at, reason = closers[name][index], "a block that {} wrote"
        else:
            heading = _HEADING.search(text, opener.end())
            at, reason = heading.start() - 1 if heading else len(text), "a block of {} with no end, up to a heading"
        spans.append((opener.start(), at, reason.format("acc-guard" if name.startswith("acc") else "OpenClaw")))
    return _cut(text, spans, skipped)


def _without_comments(text: str, skipped: list[Skip]) -> str:
    fenced = lines_within(_tokens_of(text), "fence")
    spans, at, line, last_closer = [], 0, 0, text.rfind("-->")
    while (found := _CODE_OR_COMMENT.search(text, at)) and found.start() < last_closer:
        line += text.count("\n", at, found.start())
        at = found.end()
        if found[0].endswith("<!--") and line not in fenced:
            at = text.index("-->", found.start()) + len("-->")
            line += text.count("\n", found.start(), at)
            spans.append((found.start(), at, "a comment"))
    return _cut(text, spans, skipped)


def _cut(text: str, spans: list[tuple[int, int, str]], skipped: list[Skip]) -> str:
    kept, done, line = [], 0, 1
    for start, end, reason in spans:
        line += text.count("\n", done, start)
        skipped.append(Skip(f"line {line}", reason))
        line += (breaks := text.count("\n", start, end))
        kept += [text[done:start], _GAP + f"\n{_GAP}" * breaks]
        done = end
    if not spans:
        return text
    lines = "".join([*kept, text[done:]]).split("\n")
    return "\n".join((each.replace(_GAP, "").rstrip() or _GAP) if _GAP in each else each for each in lines)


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
    lines = _cleaned(text, skipped).split("\n")
    tokens = _tokens_of(text := "\n".join(lines).replace(_GAP, ""))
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
        elif said := _cleaned(entry.text, []).replace(_GAP, "").strip():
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
        found = _dates.find(line[start:], day=day, now=now if is_heading else None, clocks=True)
        if not found or found.start or re.match(r"[-\u2013~]\d", rest := line[start + found.end :]):
            continue
        if start > 1 and len(rest) > 1:
            continue
        # A date may be a deadline, so it stays unless it is the note's own day.
        if found.has_date and not (found.at and day and found.at.date() == day.date()):
            return line, day or found.at, "" if day else found.doubt
        return (line[: start - 1] if start > 1 else rest.lstrip(")]").lstrip(_DASH)).strip(), found.at, ""
    if is_heading and not day and (found := _dates.find(line)):
        return line, found.at, found.doubt
    return line, day, ""


def _blocks(lines: list[str], numbers: range, cut_points: set[int], fenced: set[int]) -> list[Block]:
    blocks: list[tuple[int, list[str]]] = []
    for number in numbers:
        line = lines[number].rstrip()
        if number not in fenced:
            is_blank_again = not line and not (blocks and blocks[-1][1][-1])
            if line == _GAP or is_blank_again or _RULER.fullmatch(line) or _UPDATED.fullmatch(line):
                continue
        if not blocks or (line and number in cut_points):
            blocks.append((number + 1, []))
        blocks[-1][1].append(line.replace(_GAP, ""))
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
        key = (part.text, None if long_term or at is batch.now else day_of(at))
        line, index = first.setdefault(key, (part.line, len(records)))
        if index < len(records):
            batch.skipped.append(Skip(f"line {part.line}", f"repeats line {line}"))
            batch.repeats[part.text] += 1
            if UNDATED not in records[index].data and records[index].at < at < batch.now:
                records[index] = said_again(records[index], at)
            continue
        batch.redacted += REDACTED in part.text and not had_marks
        data = {HEADING: part.heading} | ({UNDATED: True} if at is batch.now else {})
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
    found = [*map(_dates.stated, stated), _dates.in_name(stem), _dates.in_name(name), _dates.in_name(stem, now)]
    return next((each for each in found if each and each.at), None) or next(filter(None, found), None)
