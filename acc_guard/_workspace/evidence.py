"""Finds an earlier fix of an error in the workspace's files, through a search index that this module keeps.

``evidence_files`` reads the files, ``evidence_passages`` cuts them into passages, and ``evidence_relevance`` decides
whether a passage is about an error. A tool call only looks in the index, and never waits for a scan.

The scan would rather stay silent than quote a passage about another error. A guess, a mere retry, an attempt that did
not help and advice that the error itself gives are no fixes. A fix is taken back when another passage on the same error
says that the action did not help, unless the fix is surely the newer passage. The guard's own files and blocks are
skipped, so that it does not quote itself.
"""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from acc_guard import _clock
from acc_guard._config.settings import Settings
from acc_guard._failures.untrusted import shortened
from acc_guard._memory.imports import Skip
from acc_guard._records.call import Quotation
from acc_guard._records.codec import OWNER, digest, is_of_conversation
from acc_guard._records.errors import StoreError
from acc_guard._records.failure import Failure
from acc_guard._store.index import LOOK_UP_SECONDS, Collection, Entry, Outdated, SearchHit, Source
from acc_guard._workspace import evidence_passages, evidence_relevance
from acc_guard._workspace.evidence_files import File, ForgottenLines, Roots, read_tail, without_forgotten
from acc_guard._workspace.evidence_passages import Passage, Sentence
from acc_guard._workspace.evidence_relevance import Origin, Question, day_of, rejected_actions, steps_of, takes_back


class EvidenceIndexes(NamedTuple):
    """Holds one workspace's indexes.

    They are apart, so that log lines which repeat an error cannot crowd out its fix.
    """

    fixes: Collection
    mentions: Collection
    retractions: Collection
    """The passages of either kind that speak against an action."""


def indexes_of(workspace: Path, store: Path) -> EvidenceIndexes:
    folder, real_store = Path(os.path.realpath(workspace)), Path(os.path.realpath(store))
    # A workspace that holds its store keeps its index when it is moved, or mounted elsewhere.
    place = real_store.relative_to(folder) if real_store.is_relative_to(folder) else folder
    owner = digest(os.fsencode(os.path.normcase(place)).hex())
    return EvidenceIndexes(*(Collection(store, f"{name}_{owner}") for name in EvidenceIndexes._fields))


# Which passages a scope may read. The workspace is the owner's.

_PROSE = re.compile(r"(?i)\.(?:md|mdx|markdown|txt|rst)$")
_RECORDS = re.compile(r"(?i)(?:^|/)(?:logs?|tasks|\.learnings)/|\.log\b|self-heal[^/]*$|error-notebook[^/]*$")
"""The files that record what happened in earlier runs, with their errors and their users' words."""


def _may_read_any(scope: str | None) -> bool:
    return scope is None or scope == OWNER or is_of_conversation(scope)


def _readable(scope: str | None, found: list[SearchHit]) -> list[SearchHit]:
    """Return what the scope may read: all for the owner and the operator, notes for an unscoped conversation."""
    if scope in (None, OWNER):
        return found
    return list(filter(_is_note, found)) if _may_read_any(scope) else []


def _is_note(found: SearchHit) -> bool:
    headings = str(found.data.get("context")).split(" / ")
    is_record = _RECORDS.search(found.source) or any(map(evidence_passages.RECORD.match, headings))
    return bool(_PROSE.search(found.source)) and not is_record


# From an error to the passages about it.

_CANDIDATES = 40
_COMPARABLE = 0.15
_ERROR_CHARS = 200
_FIX_CHARS = 400


@dataclass(frozen=True)
class Hit:
    quotation: Quotation
    is_fix: bool
    """Whether it is about this very error and holds a fix that still stands."""
    score: float
    order: tuple[float, ...]
    """The key that breaks a tie: its root's place, then the newest first."""


@dataclass(frozen=True)
class _Note:
    passage: Passage
    rank: int
    written: Origin
    rejected: list[list[str]]


def best_quotation(workspace: Path, store: Path, failure: Failure, scope: str | None = None) -> Quotation | None:
    """Return an earlier fix of this failure, by one bounded look-up. It scans nothing and creates nothing.

    ``scope`` is whose failure it is, or None for the operator.
    """
    indexes = indexes_of(workspace, store)
    if not (_may_read_any(scope) and indexes.fixes.file.exists()):
        return None
    clock, question = _clock.current, Question(failure)
    deadline = clock.monotonic() + LOOK_UP_SECONDS
    if not (found := _readable(scope, indexes.fixes.look_up(question.query, _CANDIDATES))):
        return None
    try:
        against = indexes.retractions.search(question.query, _CANDIDATES, seconds=deadline - clock.monotonic())
    except StoreError:
        return None  # The fix may have been taken back.
    # The likeliest come first, so a slow machine loses the least by stopping.
    deadline = clock.monotonic() + LOOK_UP_SECONDS
    hits = _ranked(question, takewhile(lambda _: clock.monotonic() < deadline, found), against)
    return hits[0].quotation if hits and hits[0].is_fix else None


def recall(workspace: Path, store: Path, failure: Failure, limit: int, scope: str | None = None) -> list[Hit]:
    """Return the fixes, led by the one that ``best_quotation`` gives, then what is related. Raises StoreError."""
    question = Question(failure)
    fixes, mentions, against = (
        index.search(question.query, max(limit, _CANDIDATES)) for index in indexes_of(workspace, store)
    )
    return _ranked(question, _readable(scope, [*fixes, *mentions]), against)[:limit]


def _ranked(question: Question, found: Iterable[SearchHit], against: list[SearchHit]) -> list[Hit]:
    retractions = list(filter(None, map(_note, against)))
    hits = [hit for note in map(_note, found) if note and (hit := _hit(question, note, retractions))]
    threshold = max((hit.score for hit in hits if hit.is_fix), default=0) - _COMPARABLE
    return sorted(
        hits, key=lambda hit: (not hit.is_fix, -1 if hit.is_fix and hit.score >= threshold else -hit.score, hit.order)
    )


def _note(found: SearchHit) -> _Note | None:
    data = found.data
    try:
        sentences = [Sentence(int(line), str(text), int(fix)) for line, text, fix in data["pieces"]]
        written = Origin(str(data["day"]), int(data["modified"]), found.source, sentences[0].line)
        return _Note(Passage(sentences, str(data["context"])), int(data["rank"]), written, list(data["rejected"]))
    except (LookupError, TypeError, ValueError):
        return None  # Another release wrote it, and the next refresh replaces it.


def _hit(question: Question, note: _Note, retractions: list[_Note]) -> Hit | None:
    passage, written = note.passage, note.written
    if not (match := evidence_relevance.match(question, passage, written.file)):
        return None
    fixes = evidence_relevance.fixes(question, passage, match.anchor)
    # What did not help is worth showing where there is no fix, and tells why another note's is only related.
    shown = fixes or [sentence for sentence in passage.sentences if evidence_passages.NO_FIX.search(sentence.text)]
    line, text = _excerpt(passage, match.anchor, shown)
    is_fix = match.is_same and bool(fixes) and not _is_retracted(question, written, fixes, retractions)
    order = (note.rank, -(written.modified // 10**9), -int(written.day or 0), -written.line)
    return Hit(Quotation(text=text, file=written.file, line=line), is_fix, match.score, order)


def _is_retracted(question: Question, written: Origin, fixes: list[Sentence], retractions: list[_Note]) -> bool:
    steps = steps_of(fixes, question.all_words)
    matches = (
        evidence_relevance.match(question, note.passage, note.written.file)
        for note in retractions
        if not written.is_no_older_than(note.written) and takes_back(note.rejected, steps, question.all_words)
    )
    return any(match and match.is_same for match in matches)


def _excerpt(passage: Passage, anchor: Sentence, fixes: list[Sentence]) -> tuple[int, str]:
    """Return the first line's number, and a text with the error and as much of the fix as fits."""
    chosen = {anchor: anchor.text if anchor in fixes else shortened(anchor.text, _ERROR_CHARS)}
    room = _FIX_CHARS
    for sentence in sorted(fixes, key=lambda sentence: -sentence.fix):
        if len(sentence.text) <= room or room == _FIX_CHARS:
            chosen[sentence] = shortened(sentence.text, room)
            room -= len(chosen[sentence])
    places = sorted(passage.sentences.index(sentence) for sentence in chosen)
    parts = (
        ("" if place - 1 in places or place == places[0] else "... ") + chosen[passage.sentences[place]]
        for place in places
    )
    return passage.sentences[places[0]].line, " ".join(parts)


# Bringing the index up to date with the workspace.

_READER_VERSION = 3
"""Raise it when a file would give other passages, or would be redacted otherwise."""
_BATCH = 2000


@dataclass(frozen=True)
class Refreshed:
    files: int
    """How many files the index now covers."""
    read: int
    """How many of those were new or changed."""
    skipped: tuple[Skip, ...]


def refresh(workspace: Path, store: Path, settings: Settings) -> Refreshed:
    """Read what has changed, and drop what is gone. With nothing to index it creates nothing. Raises StoreError."""
    indexes = indexes_of(workspace, store)
    forgotten = ForgottenLines(store, settings.storage.timeout_seconds)
    indexes.fixes.repair()
    try:
        return _refresh(Roots(workspace, store), indexes, forgotten, settings)
    except Outdated:
        indexes.fixes.file.discard()
        return _refresh(Roots(workspace, store), indexes, forgotten, settings)


def is_indexed(workspace: Path, store: Path) -> bool:
    with suppress(Outdated):
        return any(index.versions() for index in indexes_of(workspace, store))
    return False


def _refresh(roots: Roots, indexes: EvidenceIndexes, forgotten: ForgottenLines, settings: Settings) -> Refreshed:
    limit = settings.evidence.max_file_bytes
    known = [index.versions() for index in indexes]
    files, skipped = roots.files(settings.evidence.roots), roots.skipped
    covered: set[str] = set()
    batch: list[list[Source]] = []
    changed = waiting = 0
    for file in files:
        status = file.status
        # The change time too: a copy that keeps its source's date still moves that.
        version = f"{_READER_VERSION} {file.rank} {limit} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
        if forgotten_lines := forgotten.of_file(file.name):
            version += f" {len(forgotten_lines)}"
        if any(versions.get(file.name) != version for versions in known):
            try:
                batch.append(_sources(file, version, limit, set(forgotten_lines)))
            except (OSError, ValueError) as error:
                skipped.append(Skip(file.name, getattr(error, "strerror", None) or str(error)))
                continue
            changed += 1
            waiting += 1 + sum(len(source.entries) for source in batch[-1])
        if status.st_size > limit:
            skipped.append(Skip(file.name, f"all but its last {limit:,} bytes"))
        covered.add(file.name)
        # Short transactions, so that another writer or a fork waits little.
        if waiting >= _BATCH:
            for side, index in enumerate(indexes):
                index.update(sources[side] for sources in batch)
            batch, waiting = [], 0
    for side, index in enumerate(indexes):
        if (gone := known[side].keys() - covered) or batch:
            index.update((sources[side] for sources in batch), remove=gone)
    return Refreshed(len(covered), changed, tuple(skipped))


def _sources(file: File, version: str, limit: int, forgotten_lines: set[str]) -> list[Source]:
    """Return the file's entries for each of the three indexes."""
    fixes: list[Entry] = []
    mentions: list[Entry] = []
    retractions: list[Entry] = []
    text, first = read_tail(file.path, limit)
    for passage in evidence_passages.passages(file.name, without_forgotten(text, forgotten_lines), first):
        data = {
            "pieces": passage.sentences,
            "context": passage.context,
            "rank": file.rank,
            "day": day_of(file.name, passage),
            "modified": file.status.st_mtime_ns,
            "rejected": rejected_actions(passage),
        }
        entry = Entry(f"{passage.context}\n{passage.text}", data)
        (fixes if any(sentence.fix for sentence in passage.sentences) else mentions).append(entry)
        if data["rejected"]:
            retractions.append(entry)
    return [Source(file.name, version, entries) for entries in (fixes, mentions, retractions)]
