"""From an error to the passages about it."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

from acc_guard import _clock
from acc_guard._errors import StoreError
from acc_guard._failures.text import shortened
from acc_guard._index.collection import LOOK_UP_SECONDS, Found
from acc_guard._records.failure import Failure
from acc_guard._records.quotation import Quotation
from acc_guard._workspace.evidence import cues, readers, relevance
from acc_guard._workspace.evidence.pieces import Passage, Piece
from acc_guard._workspace.evidence.question import Question
from acc_guard._workspace.evidence.retractions import Written, steps_of, takes_back
from acc_guard._workspace.evidence.shelves import shelves_of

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
    """Its root's place, then the newest first."""


@dataclass(frozen=True)
class _Note:
    passage: Passage
    rank: int
    written: Written
    rejected: list[list[str]]


def best_quotation(workspace: Path, store: Path, failure: Failure, scope: str | None = None) -> Quotation | None:
    """An earlier fix of this failure, by one bounded look-up. It scans nothing and creates nothing.

    ``scope`` is whose failure it is, or None for the operator.
    """
    shelves = shelves_of(workspace, store)
    if not (readers.reads_any(scope) and shelves.fixes.file.exists()):
        return None
    clock, question = _clock.current, Question(failure)
    deadline = clock.monotonic() + LOOK_UP_SECONDS
    if not (found := readers.readable(scope, shelves.fixes.look_up(question.query, _CANDIDATES))):
        return None
    try:
        against = shelves.retractions.search(question.query, _CANDIDATES, seconds=deadline - clock.monotonic())
    except StoreError:
        return None  # The fix may have been taken back.
    # The likeliest come first, so a slow machine loses the least by stopping.
    deadline = clock.monotonic() + LOOK_UP_SECONDS
    hits = _ranked(question, takewhile(lambda _: clock.monotonic() < deadline, found), against)
    return hits[0].quotation if hits and hits[0].is_fix else None


def recall(workspace: Path, store: Path, failure: Failure, limit: int, scope: str | None = None) -> list[Hit]:
    """The fixes, led by the one that ``best_quotation`` gives, then what is related. Raises StoreError."""
    question = Question(failure)
    fixes, mentions, against = (
        shelf.search(question.query, max(limit, _CANDIDATES)) for shelf in shelves_of(workspace, store)
    )
    return _ranked(question, readers.readable(scope, [*fixes, *mentions]), against)[:limit]


def _ranked(question: Question, found: Iterable[Found], against: list[Found]) -> list[Hit]:
    retractions = list(filter(None, map(_note, against)))
    hits = [hit for note in map(_note, found) if note and (hit := _hit(question, note, retractions))]
    bar = max((hit.score for hit in hits if hit.is_fix), default=0) - _COMPARABLE
    return sorted(
        hits, key=lambda hit: (not hit.is_fix, -1 if hit.is_fix and hit.score >= bar else -hit.score, hit.order)
    )


def _note(found: Found) -> _Note | None:
    data = found.data
    try:
        pieces = [Piece(int(line), str(text), int(fix)) for line, text, fix in data["pieces"]]
        written = Written(str(data["day"]), int(data["modified"]), found.source, pieces[0].line)
        return _Note(Passage(pieces, str(data["context"])), int(data["rank"]), written, list(data["rejected"]))
    except (LookupError, TypeError, ValueError):
        return None  # Another release wrote it, and the next refresh replaces it.


def _hit(question: Question, note: _Note, retractions: list[_Note]) -> Hit | None:
    passage, written = note.passage, note.written
    if not (match := relevance.match(question, passage, written.file)):
        return None
    fixes = relevance.fixes(question, passage, match.anchor)
    # What did not help is worth showing where there is no fix, and tells why another note's is only related.
    told = fixes or [piece for piece in passage.pieces if cues.NO_FIX.search(piece.text)]
    line, text = _excerpt(passage, match.anchor, told)
    is_fix = match.is_same and bool(fixes) and not _is_vetoed(question, written, fixes, retractions)
    order = (note.rank, -(written.modified // 10**9), -int(written.day or 0), -written.line)
    return Hit(Quotation(text=text, file=written.file, line=line), is_fix, match.score, order)


def _is_vetoed(question: Question, written: Written, fixes: list[Piece], retractions: list[_Note]) -> bool:
    steps = steps_of(fixes, question.all_words)
    matches = (
        relevance.match(question, note.passage, note.written.file)
        for note in retractions
        if not written.outlasts(note.written) and takes_back(note.rejected, steps, question.all_words)
    )
    return any(match and match.is_same for match in matches)


def _excerpt(passage: Passage, anchor: Piece, fixes: list[Piece]) -> tuple[int, str]:
    """The error and as much of the fix as fits, the surest part first."""
    chosen = {anchor: anchor.text if anchor in fixes else shortened(anchor.text, _ERROR_CHARS)}
    room = _FIX_CHARS
    for piece in sorted(fixes, key=lambda piece: -piece.fix):
        if len(piece.text) <= room or room == _FIX_CHARS:
            chosen[piece] = shortened(piece.text, room)
            room -= len(chosen[piece])
    places = sorted(passage.pieces.index(piece) for piece in chosen)
    parts = (
        ("" if place - 1 in places or place == places[0] else "... ") + chosen[passage.pieces[place]]
        for place in places
    )
    return passage.pieces[places[0]].line, " ".join(parts)
