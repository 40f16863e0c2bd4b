"""Puts the workspace's passages into the search index, and picks an error's earlier fixes from what a search finds.

``evidence_files`` reads the files, ``evidence_passages`` cuts them into passages, and ``evidence_relevance`` decides
whether a passage is about an error. A tool call only looks in the index, and never waits for a scan.

The guard would rather stay silent than quote a passage about another error, or advice that was taken back.
"""

import re
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from acc_guard import _clock
from acc_guard._config.settings import Settings
from acc_guard._failures.untrusted import shortened
from acc_guard._memory import search, search_index
from acc_guard._memory.agent_records import AgentRecords
from acc_guard._memory.imports import Skip
from acc_guard._memory.ranking import is_passage
from acc_guard._records.call import Quotation
from acc_guard._records.codec import digest
from acc_guard._records.episode import Hit
from acc_guard._records.failure import Failure
from acc_guard._store.index import SHARED, Collection, Entry, Outdated, Source, split_source
from acc_guard._store.index_search import Row
from acc_guard._workspace.evidence_files import File, Roots, forgotten_lines, read_tail, without_forgotten
from acc_guard._workspace.evidence_passages import PROHIBITION, Passage, Sentence, distinctive_words, passages
from acc_guard._workspace.evidence_relevance import Question, fixes_in, match_of

# From an error to its fixes.

LOOK_UP_SECONDS = 0.25
_CANDIDATES = 30
_COMPARABLE = 0.3
_ERROR_CHARS = 200
_FIX_CHARS = 400


class _Note(NamedTuple):
    passage: Passage
    hit: Hit
    file: str
    is_dated: bool = True
    """Whether its day is stated. Otherwise its time is its file's, which any edit moves."""
    rank: int = -1

    def is_no_older_than(self, other: "_Note") -> bool:
        if self.hit.at == other.hit.at and self.file == other.file:
            return self.passage.sentences[0].line >= other.passage.sentences[0].line
        return self.is_dated == other.is_dated and self.hit.at > other.hit.at


def best_quotation(memory: AgentRecords, failure: Failure) -> Quotation | None:
    """Return an earlier fix of this failure, by one bounded look-up. It scans nothing and creates nothing."""
    return next((quotation for quotation, _ in earlier_fixes(memory, failure, LOOK_UP_SECONDS)), None)


def earlier_fixes(memory: AgentRecords, failure: Failure, seconds: float) -> list[tuple[Quotation, Hit]]:
    """Return the fixes of this very error that still stand, best first, each with the hit that holds it."""
    question, clock = Question(failure), _clock.current
    notes = [
        note for row in search.look_up(memory, question.query, _CANDIDATES, seconds) for note in _notes(memory, row)
    ]
    against = [note for note in notes if note.passage.speaks_against]
    deadline, found = clock.monotonic() + seconds, []
    # The likeliest come first, so a slow machine loses the least by stopping.
    for note in takewhile(lambda _: clock.monotonic() < deadline, notes):
        match = note.passage.has_fix and match_of(question, note.passage, note.file)
        if match and (fixes := fixes_in(question, note.passage, match.anchor)):
            later = (other for other in against if not note.is_no_older_than(other))
            if not any(_takes_back(other, fixes, question) for other in later):
                found.append((match.score, _quotation(note, match.anchor, fixes), note))
    enough = max((score for score, _, _ in found), default=0) - _COMPARABLE
    found.sort(key=lambda one: (-min(one[0], enough), one[2].rank, -one[2].hit.at.timestamp(), -one[1].line))
    return [(quotation, note.hit) for _, quotation, note in found]


def _notes(memory: AgentRecords, row: Row) -> list[_Note]:
    if is_passage(row):
        passage = Passage(list(map(Sentence._make, row.data["pieces"])), row.data["context"])
        return [
            _Note(passage, search.passage_at(row, 0.0), row.data["file"], bool(row.data["stated"]), row.data["rank"])
        ]
    # An imported note is quoted from its file, whose headings and next lines may withdraw it.
    item = search.item_at(memory, split_source(row.source)[1]) if row.place else None
    if not (item and item.kind == "note" and item.record.data.get("added")):
        return []
    return [_Note(each, search.hit_of(item, 0.0), f"note {item.id}") for each in passages("note", item.text)]


def _takes_back(note: _Note, fixes: list[Sentence], question: Question) -> bool:
    """Return whether a note that speaks against an action is about this error, and names what the fixes name."""
    tried = (each.text for each in note.passage.sentences if not each.fix or PROHIBITION.search(each.text))
    advised = distinctive_words(" ".join(fix.text for fix in fixes)) - question.all_words - {"fix"}
    is_named = not advised.isdisjoint(distinctive_words(" ".join(tried)))
    return is_named and match_of(question, note.passage, note.file) is not None


def _quotation(note: _Note, anchor: Sentence, fixes: list[Sentence]) -> Quotation:
    """Quote the error and as much of the fix as fits."""
    chosen = {anchor: anchor.text if anchor in fixes else shortened(anchor.text, _ERROR_CHARS)}
    room = _FIX_CHARS
    for sentence in sorted(fixes, key=lambda sentence: -sentence.fix):
        if len(sentence.text) <= room or room == _FIX_CHARS:
            chosen[sentence] = shortened(sentence.text, room)
            room -= len(chosen[sentence])
    every = note.passage.sentences
    places = sorted(map(every.index, chosen))
    parts = ("... " * (at - 1 not in places and at != places[0]) + chosen[every[at]] for at in places)
    return Quotation(text=" ".join(parts), file=note.file, line=every[places[0]].line)


# Bringing the index up to date with the workspace.

_READER_VERSION = 6
"""Raise it when a file would give other passages, or would be redacted otherwise."""
_BATCH = 2000
_DAY = re.compile(r"(?<!\d)(20\d\d)[-_/]?(0[1-9]|1[0-2])[-_/]?([0-3]\d)(?!\d)")
_PROSE = re.compile(r"(?i)\.(?:md|mdx|markdown|txt|rst)$")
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
    return passage.is_entry or passage.is_echo or bool(_RECORDS.search(file.name)) or not _PROSE.search(file.name)


def _entry(file: File, passage: Passage) -> Entry:
    at, is_dated = datetime.fromtimestamp(file.status.st_mtime, UTC), False
    for day in _DAY.findall(f"{file.name} {passage.context}"):
        with suppress(ValueError):
            at, is_dated = datetime.fromisoformat("".join(day)).astimezone(UTC), True
    marks = {
        search_index.FIX: passage.has_fix,
        search_index.AGAINST: passage.speaks_against,
        search_index.HIDDEN: passage.is_echo or passage.is_withdrawn_entry,
    }
    plain = search_index.entry(passage.text, at, is_dated=is_dated, headings=passage.context)
    data = {"file": file.name, "rank": file.rank, "at": at.isoformat(), "context": passage.context}
    # A log has too many lines to embed, and they are found by an error's own words.
    has_vector = bool(_PROSE.search(file.name)) and not marks[search_index.HIDDEN]
    return replace(
        plain,
        text=" ".join([plain.text, *filter(marks.get, marks)]),
        data=plain.data | data | {"pieces": passage.sentences},
        wording=plain.wording if has_vector else None,
    )
