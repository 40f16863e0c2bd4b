"""Cuts the workspace's files into passages, each about one error at most, and keeps them in the search index."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

from acc_guard import _dates
from acc_guard._config.settings import Settings
from acc_guard._memory import search_index, written_fixes
from acc_guard._memory.imports import Skip
from acc_guard._memory.same_error import distinctive_words
from acc_guard._memory.written_fixes import ERROR, LABEL, NO_FIX, RECORD, STATED_FIX, WITHDRAWN, Passage, Sentence
from acc_guard._records.call import MARK
from acc_guard._records.codec import digest
from acc_guard._store.index import SHARED, Collection, Entry, Outdated, Source
from acc_guard._workspace.markdown import tokens_of
from acc_guard._workspace.searched_files import ESCALATION, File, Roots, forgotten_lines, read_tail, without_forgotten

# From a file's text to its passages.

_NOTES = re.compile(r"(?i)(?!.*(?:^|/)logs?/.*\.txt$).*(?:\.(?:md|mdx|markdown|txt|rst)|(?:^|/)[^./]+)")
# A block whose end was lost runs to the end of the file: all of it may be ours.
_GENERATED = re.compile(
    r"(?ms)^[ \t]*<!-- ?acc-guard:begin\b.*?(?:<!-- ?acc-guard:end ?-->|\Z)"
    r"|^[ \t]*<!-- ?openclaw:dreaming:\w{1,20}:start.*?(?:openclaw:dreaming:\w{1,20}:end ?-->|\Z)"
)
_CYCLE_END = re.compile(r"\s*<!-- acc-guard:episode (\S+)")
_LINE_END = re.compile(r"(?<=[.!?:])\n|\n(?!\s*[a-z`])|\n(?=[a-z ]{1,20}:)")
"""Matches the end of a line, except within a sentence that was wrapped by hand."""
_TOPIC = re.compile(r"(?i).*(?:errors|failures|常见错误|error (?:log|notebook|handling))\W*")
"""Matches a title that gathers errors and states none."""
_DECORATION = re.compile(r"(?:[^\w)]|_)+$")
_TAG = re.compile(r"</?\w+>")
_MAX_LABEL = 100
_MAX_PIECES = 80
_LOG_REACH = 5


def passages(name: str, text: str, first_line: int = 1) -> list[Passage]:
    """Return the file's passages. Of those that differ only in their times, as a log's do, the last is kept."""
    for ours in (_GENERATED, ESCALATION) if MARK in text else (_GENERATED,):
        text = ours.sub(lambda match: "\n" * match[0].count("\n"), text)
    found = _of_notes(text, first_line) if _NOTES.fullmatch(name) else _of_log(text, first_line)
    return list({_without_times(each): each for each in found if each.sentences and not _is_title(each)}.values())


def _is_title(passage: Passage) -> bool:
    return passage.context.endswith(passage.text.replace("\n", " ")) and not ERROR.search(passage.text)


def _without_times(passage: Passage) -> str:
    text = " ".join([passage.context, *(f"{sentence.text}{sentence.fix}" for sentence in passage.sentences)])
    return re.sub(r"\d{1,4}(?:[-:.T]\d{1,9}){2,7}", "", text)


def _of_log(text: str, first_line: int) -> Iterator[Passage]:
    """Yield a log's passages. A log is mostly noise, so a fix must call itself one and closely follow its error."""
    error: list[Sentence] = []
    for number, line in enumerate(text.split("\n"), first_line):
        is_near = bool(error) and number - error[-1].line <= _LOG_REACH
        if is_near and (STATED_FIX.search(line) or NO_FIX.search(line)) and not written_fixes.states_an_error(line):
            error += written_fixes.sentences_of(number, line, is_prose=False)
        elif ERROR.search(line):
            yield written_fixes.passage_of(error)
            error = written_fixes.sentences_of(number, line, is_prose=False)
    yield written_fixes.passage_of(error)


class _Piece(NamedTuple):
    kind: Literal["heading", "prose", "code", "header", "row", "comment"]
    line: int
    text: str
    depth: int = 0
    """A heading's level. Any other piece is the deeper, the more lists lie around it."""
    opens: bool = True
    """Whether it starts a paragraph, a list item or any other block."""


def _pieces(text: str, first_line: int) -> Iterator[_Piece]:
    tokens, lines = tokens_of(text), text.split("\n")
    for at, token in enumerate(tokens):
        kind, line = token.type, first_line + (token.map or [0])[0]
        if kind == "heading_open":
            yield _Piece("heading", line, tokens[at + 1].content, len(token.markup))
        elif kind in ("fence", "code_block"):
            yield _Piece("code", line + (kind == "fence"), token.content, token.level)
        elif kind == "tr_open":
            yield _Piece("header" if tokens[at - 1].type == "thead_open" else "row", line, lines[line - first_line])
        elif kind == "html_block" and token.content.lstrip().startswith("<!--"):
            yield _Piece("comment", line, token.content)
        elif kind in ("paragraph_open", "html_block"):
            for index, part in enumerate(_LINE_END.split(token.content or tokens[at + 1].content)):
                if not _TAG.fullmatch(part.strip()):
                    yield _Piece("prose", line, " ".join(map(str.strip, part.split("\n"))), token.level, not index)
                line += part.count("\n") + 1


@dataclass
class _Group:
    titles: list[_Piece]
    """The headings above it, outermost first."""
    is_record: bool = False
    is_titled: bool = False
    """Whether its own heading states the error."""
    sentences: list[Sentence] = field(default_factory=list)
    pieces: list[_Piece] = field(default_factory=list)
    has_error: bool = False
    section: str | None = None
    """The label of the heading that it has come to, such as "### Fix"."""
    label: str | None = None
    is_introduced: bool = False
    """Whether the label stood alone on its line, and so names the list or the code below it."""

    def add(self, piece: _Piece) -> None:
        own = LABEL.match(piece.text) if piece.kind == "prose" else None
        if piece.opens and not self.is_introduced:
            self.label = self.section
        # Under "Resolution", "Notes:" still holds the fix.
        if own and not (self.label == "fix" and re.match("(?i)note|action|command", own["note"] or own["other"] or "")):
            self.label = own.lastgroup
        is_item = piece.opens and piece.depth > 0
        self.is_introduced = own.end() == len(piece.text) if own else self.is_introduced and is_item
        self.pieces.append(piece)
        self.has_error = self.has_error or self.label == "error" or bool(ERROR.search(piece.text))
        is_prose = piece.kind == "prose"
        label = self.label
        if label != "fix" and (self.is_record or not is_prose):
            # An entry has a field for its fix. What its other fields advise is none, nor is what its error says.
            label = "other" if is_prose and label != "error" else "quoted"
        for number, line in enumerate(piece.text.split("\n"), piece.line):
            self.sentences += written_fixes.sentences_of(number, line.strip(), label, is_prose=is_prose)

    def takes(self, piece: _Piece) -> bool:
        if self.is_record or not self.pieces:
            return True
        text, first, last = piece.text, self.pieces[0], self.pieces[-1]
        has_fix, is_asked = any(each.fix for each in self.sentences), last.text.rstrip("*_ ").endswith((":", "："))
        if len(self.pieces) >= _MAX_PIECES:
            return False
        if label := LABEL.match(text):
            return not (label["error"] and self.has_error and (has_fix or LABEL.match(first.text) or not piece.opens))
        if self.section or (is_asked and not piece.opens):
            return True
        if piece.kind == "code":
            return not (has_fix and ERROR.search(text))
        if written_fixes.states_an_error(text):
            return not (self.has_error or has_fix or (piece.opens and piece.depth))
        if not piece.opens or self.is_titled:
            return True
        is_warning = not has_fix and written_fixes.PROHIBITION.search(text) and not written_fixes.ADVICE.search(text)
        if piece.depth > first.depth > 0 or is_asked or is_warning or NO_FIX.search(text) or WITHDRAWN.search(text):
            return self.has_error
        # The next line of a day's notes is as likely to be about lunch.
        is_linked = (
            last.kind == "code" or STATED_FIX.search(text) or distinctive_words(text) & distinctive_words(first.text)
        )
        return self.has_error and not has_fix and bool(is_linked)

    def passage(self) -> Passage:
        return written_fixes.passage_of(self.sentences, [title.text for title in self.titles])


def _of_notes(text: str, first_line: int) -> Iterator[Passage]:
    group, columns = _Group([]), list[str]()
    for piece in _pieces(text, first_line):
        if piece.kind == "heading":
            label = LABEL.fullmatch(_DECORATION.sub("", piece.text[:_MAX_LABEL]) + ":")
            is_below = bool(group.titles) and piece.depth > group.titles[-1].depth and not RECORD.match(piece.text)
            if is_below and (label or group.is_record):
                if label and not group.takes(piece._replace(text=label[0])):
                    yield group.passage()
                    group = _Group(group.titles)
                group.section, group.is_introduced = label.lastgroup if label else "other", False
                group.sentences += [] if label else written_fixes.sentences_of(piece.line, piece.text, "other")
            else:
                yield group.passage()
                group = _opened(piece, group.titles)
        elif piece.kind == "comment":
            if group.is_record and (mark := _CYCLE_END.match(piece.text)):
                yield group.passage()._replace(episode=mark[1])
                group = _Group(group.titles[:-1])
        elif piece.kind == "header":
            columns = _cells(piece)
        elif piece.kind == "row" and not group.is_record:
            yield written_fixes.passage_of(list(_row(piece, columns)), [title.text for title in group.titles])
        else:
            if not group.takes(piece):
                yield group.passage()
                group = _Group(group.titles)
            group.add(piece)
    yield group.passage()


def _opened(heading: _Piece, above: list[_Piece]) -> _Group:
    return _Group(
        [*(title for title in above if title.depth < heading.depth), heading],
        # "# Self-heal log" is a file of entries, and "# Self-Heal Cycle - 2026-03-12" is one.
        is_record=bool(RECORD.match(heading.text) and re.search(r"[\d:]", heading.text)),
        is_titled=bool(ERROR.search(heading.text) and not _TOPIC.fullmatch(heading.text)),
        sentences=written_fixes.sentences_of(heading.line, heading.text, "quoted", is_prose=False),
    )


def _cells(row: _Piece) -> list[str]:
    return [cell.strip() for cell in re.split(r"(?<!\\)\|", row.text.strip().strip("|"))]


def _row(row: _Piece, columns: list[str]) -> Iterator[Sentence]:
    for cell, title in zip(_cells(row), columns, strict=False):
        text = f"Status: {cell}" if title.strip("*").lower() == "status" else cell
        yield from written_fixes.sentences_of(row.line, text, "fix" if written_fixes.FIX_COLUMN.search(title) else None)


# Bringing the index up to date with the workspace.

_READER_VERSION = 8
"""Raise it when a file would give other passages, or would be redacted otherwise."""
_BATCH = 2000
_PROSE = re.compile(r"(?i)\.(?:md|mdx|markdown|txt|rst)$")
_LOGS = re.compile(r"(?i)(?:^|/)logs?/")
_RECORDS = re.compile(r"(?i)(?:^|/)(?:logs?|tasks|\.learnings)/|\.log\b|self-heal[^/]*$|error-notebook[^/]*$")
"""The files that record what happened in earlier runs, with their errors and their users' words."""


class Refreshed(NamedTuple):
    files: int
    """How many files the index now covers."""
    read: int
    """How many of those were new or changed."""
    skipped: tuple[Skip, ...]


def refresh(workspace: Path, store: Path, settings: Settings) -> Refreshed:
    """Read what has changed, and drop what is gone. With nothing to index it creates nothing. Raises StoreError."""
    (index := search_index.files_of(workspace, store)).repair()
    return search_index.with_current_index(index, partial(_refresh, workspace, store, settings))


def is_indexed(workspace: Path, store: Path) -> bool:
    with suppress(Outdated):
        return bool(search_index.files_of(workspace, store).versions())
    return False


def _refresh(workspace: Path, store: Path, settings: Settings, index: Collection) -> Refreshed:
    limit, known, roots = settings.evidence.max_file_bytes, index.versions(), Roots(workspace, store)
    forgotten = forgotten_lines(store, settings.storage.timeout_seconds)
    files, skipped = roots.files(settings.evidence.roots), roots.skipped
    batch: list[Source] = []
    covered = changed = waiting = 0
    for file in files:
        status, name, lines = file.status, digest(file.name, length=24), forgotten(file.name)
        # The change time too: a copy that keeps its source's date still moves that.
        version = digest(
            _READER_VERSION, file.rank, limit, status.st_size, status.st_mtime_ns, status.st_ctime_ns, len(lines)
        )
        if known.get(name) != version:
            try:
                text, first = read_tail(file.path, limit)
            except (OSError, ValueError) as error:
                skipped.append(Skip(file.name, getattr(error, "strerror", None) or str(error)))
                continue
            found = passages(file.name, without_forgotten(text, set(lines)), first)
            for mark in ("", SHARED):
                entries = [_entry(file, each) for each in found if _is_record(file, each) != bool(mark)]
                batch.append(Source(name + mark, version + mark, entries))
            changed, waiting = changed + 1, waiting + 1 + len(found)
        if status.st_size > limit:
            skipped.append(Skip(file.name, f"all but its last {limit:,} bytes"))
        covered += 1
        known.pop(name, None)
        known.pop(name + SHARED, None)
        # Short transactions, so that another writer or a fork waits little.
        if waiting >= _BATCH:
            index.update(batch)
            batch, waiting = [], 0
    if batch or known:
        index.update(batch, remove=known)
    return Refreshed(covered, changed, tuple(skipped))


def _is_record(file: File, passage: Passage) -> bool:
    """Return whether a passage is for the owner alone. Any other is a note, which an unscoped conversation may read."""
    return bool(passage.is_entry or passage.episode or _RECORDS.search(file.name)) or not _PROSE.search(file.name)


def _entry(file: File, passage: Passage) -> Entry:
    # The innermost date counts, unless it had to be guessed.
    dates = map(_dates.in_name, [*reversed(passage.context.split(" / ")), file.path.stem, file.name])
    stated = next((date.at for date in dates if date and not date.doubt), None)
    at = (stated or datetime.fromtimestamp(file.status.st_mtime, UTC)).astimezone(UTC)
    marks = {
        search_index.FIX: passage.has_fix,
        search_index.AGAINST: passage.speaks_against,
        search_index.HIDDEN: passage.episode or (passage.is_entry and WITHDRAWN.search(passage.text)),
    }
    plain = search_index.entry(passage.text, at, is_dated=bool(stated), headings=passage.context)
    data = {"file": file.name, "rank": file.rank, "at": at.isoformat(), "context": passage.context}
    # A log has too many lines to embed, and they are found by an error's own words.
    has_vector = _PROSE.search(file.name) and not (_LOGS.search(file.name) or marks[search_index.HIDDEN])
    return replace(
        plain,
        text=" ".join([plain.text, *filter(marks.get, marks)]),
        data=plain.data | data | {"pieces": passage.sentences, "episode": passage.episode},
        wording=plain.wording if has_vector else None,
    )
