"""Picks an error's earlier fixes from what the search finds. A tool call only looks in the index, and scans no file.

The guard would rather stay silent than quote a passage about another error, or advice that was taken back.
"""

from itertools import takewhile
from typing import NamedTuple

from acc_guard import _clock
from acc_guard._failures.untrusted import shortened
from acc_guard._memory import search
from acc_guard._memory.agent_records import AgentRecords
from acc_guard._memory.ranking import is_passage
from acc_guard._memory.same_error import Question, distinctive_words, fixes_in, match_of
from acc_guard._memory.written_fixes import PROHIBITION, Passage, Sentence
from acc_guard._records.call import Quotation
from acc_guard._records.episode import Hit
from acc_guard._records.failure import Failure
from acc_guard._store.index import split_source
from acc_guard._store.index_search import Row
from acc_guard._workspace.passages import passages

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
    episode: str = ""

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
    return [(quotation, _hit_of(memory, note)) for _, quotation, note in found]


def _hit_of(memory: AgentRecords, note: _Note) -> Hit:
    """Return a note's hit. A stored cycle stands in for its copy in a file."""
    item = search.item_at(memory, note.episode) if note.episode else None
    return search.hit_of(item, 0.0) if item else note.hit


def _notes(memory: AgentRecords, row: Row) -> list[_Note]:
    if is_passage(row):
        passage = Passage(list(map(Sentence._make, row.data["pieces"])), row.data["context"])
        hit = search.passage_at(row, 0.0)
        return [
            _Note(passage, hit, hit.source, bool(row.data["stated"]), row.data["rank"], row.data.get("episode", ""))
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
