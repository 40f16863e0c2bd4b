"""From an error to the passages about it."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

from acc_guard import _clock
from acc_guard._index.collection import LOOK_UP_SECONDS, Collection, Found
from acc_guard._records.failure import Failure
from acc_guard._records.quotation import Quotation
from acc_guard._workspace.evidence import relevance
from acc_guard._workspace.evidence.pieces import Passage, Piece
from acc_guard._workspace.evidence.question import Question

# Apart, so that a thousand log lines which repeat an error cannot crowd out the note that fixes it.
FIXES, MENTIONS = "fixes", "mentions"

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


def best_quotation(store: Path, failure: Failure) -> Quotation | None:
    """An earlier fix of this failure, by one bounded look-up. It scans nothing and creates nothing."""
    index = Collection(store, FIXES)
    if not index.file.exists():
        return None
    clock, question = _clock.current, Question(failure)
    found = index.look_up(question.query, _CANDIDATES)
    # The likeliest come first, so a slow machine loses the least by stopping.
    deadline = clock.monotonic() + LOOK_UP_SECONDS
    hits = _ranked(question, takewhile(lambda _: clock.monotonic() < deadline, found))
    return hits[0].quotation if hits and hits[0].is_fix else None


def recall(store: Path, failure: Failure, limit: int) -> list[Hit]:
    """The fixes, led by the one that ``best_quotation`` gives, then what is related. Raises StoreError."""
    question = Question(failure)
    found = (Collection(store, name).search(question.query, max(limit, _CANDIDATES)) for name in (FIXES, MENTIONS))
    return _ranked(question, (each for some in found for each in some))[:limit]


def _ranked(question: Question, found: Iterable[Found]) -> list[Hit]:
    hits = [hit for each in found if (hit := _hit(question, each))]
    bar = max((hit.score for hit in hits if hit.is_fix), default=0) - _COMPARABLE
    return sorted(
        hits, key=lambda hit: (not hit.is_fix, -1 if hit.is_fix and hit.score >= bar else -hit.score, hit.order)
    )


def _hit(question: Question, found: Found) -> Hit | None:
    try:
        pieces = [Piece(int(line), str(text), int(fix)) for line, text, fix in found.data["pieces"]]
        passage = Passage(pieces, str(found.data["context"]))
        order = (int(found.data["rank"]), -int(found.data["modified"]), -pieces[0].line)
    except (LookupError, TypeError, ValueError):
        return None  # Another release wrote it, and the next refresh replaces it.
    if not (match := relevance.match(question, passage, found.source)):
        return None
    fixes = relevance.fixes(question, passage, match.anchor)
    line, text = _excerpt(passage, match.anchor, fixes)
    return Hit(Quotation(text=text, file=found.source, line=line), match.is_same and bool(fixes), match.score, order)


def _excerpt(passage: Passage, anchor: Piece, fixes: list[Piece]) -> tuple[int, str]:
    """The error and as much of the fix as fits, the surest part first."""
    chosen = {anchor: anchor.text if anchor in fixes else _short(anchor.text, _ERROR_CHARS)}
    room = _FIX_CHARS
    for piece in sorted(fixes, key=lambda piece: -piece.fix):
        if len(piece.text) <= room or room == _FIX_CHARS:
            chosen[piece] = _short(piece.text, room)
            room -= len(chosen[piece])
    places = sorted(passage.pieces.index(piece) for piece in chosen)
    parts = (
        ("" if place - 1 in places or place == places[0] else "... ") + chosen[passage.pieces[place]]
        for place in places
    )
    return passage.pieces[places[0]].line, " ".join(parts)


def _short(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 3].rstrip() + "..."
