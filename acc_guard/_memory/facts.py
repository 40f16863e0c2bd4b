"""Storing a fact among the others: merged with its near-duplicate, or flagged against its opposite."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property, partial

from acc_guard import _clock
from acc_guard._memory import tombstones
from acc_guard._memory.asking import Questions
from acc_guard._memory.bank import Bank
from acc_guard._memory.grading import GRADES
from acc_guard._memory.likeness import Neighbours, Relation, Statement, relation, statement
from acc_guard._patterns import keys
from acc_guard._records.fact import LESSON, Fact
from acc_guard._records.trace import Trace, is_archived

MAX_SOURCES = 50
_MAX_RIVALS = 4
_MAX_DOUBTS = 2
_QUESTION = (
    "How do the two statements relate? Reply with one JSON object whose key how_related holds one word: same, if "
    "either can be dropped with no loss; conflict, if they cannot both hold; different, in any other case."
)


def is_compared(fact: Fact) -> bool:
    """A pattern's lesson is one of its kind, however like another's it reads."""
    return fact.level == "fact" and LESSON not in fact.data


def bounded(ids: Iterable[str]) -> tuple[str, ...]:
    """The first, whose words a fact usually has, and the latest."""
    each = tuple(dict.fromkeys(ids))
    return each[:1] + each[1:][1 - MAX_SOURCES :]


class Facts:
    """An agent's facts during one run. Every write is an update of what is stored then, never of this copy."""

    def __init__(self, bank: Bank, known: Iterable[Fact], *, may_wait: bool = True) -> None:
        self.bank, self.may_wait = bank, may_wait
        self.all = {fact.id: fact for fact in known}
        self.counts = Counter[str]()
        self.waiting: set[str] = set()
        """The ids of those that are yet to be compared, and are nobody's neighbours until then."""
        self._said: dict[str, Statement] = {}
        self._questions = Questions(bank, "duplicates", may_wait=may_wait)

    def settle(self, fact: Fact) -> Fact:
        if not is_compared(fact):
            return self.put(fact)
        said = statement(fact.text)
        twin, rivals = self._relatives(fact, said)
        self.waiting.discard(fact.id)
        kept = self._merge(fact, twin, said) if twin else self.all.get(fact.id) or self.put(fact)
        if kept.text == fact.text and (twin is None or kept.id != twin.id or twin.text != fact.text):
            self._said[kept.id] = said
            self._neighbours.add(kept.id, said)
        for rival in rivals:
            self._flag(kept.id, rival.id)
        self.prefer_newer([kept.id, *self.all.get(kept.id, kept).conflicts])
        return self.all.get(kept.id, kept)

    def put(self, fact: Fact) -> Fact:
        """Unless another process has been faster."""
        stored = self.all[fact.id] = self.bank.change_fact(fact.id, lambda old: old or fact) or fact
        self.counts[fact.level] += stored.updated == fact.updated
        return stored

    def amend(self, id_: str, change: Callable[[Fact], Fact]) -> Fact | None:
        """It writes only a real change, and brings back no fact that has been forgotten meanwhile."""
        if (known := self.all.get(id_)) is None or change(known) == known:
            return known
        now = _clock.current.now()
        if stored := self.bank.change_fact(id_, lambda old: old and replace(change(old), updated=now)):
            self.all[id_] = stored
        else:
            del self.all[id_]
        return stored

    def follow(self, wanted: Fact) -> None:
        """Store a fact that is made of others, or bring it up to date. One that a person has forgotten stays away."""
        if wanted.id in self.all:
            self.amend(wanted.id, lambda old: replace(wanted, updated=old.updated, extra=old.extra))
        elif not self.is_forgotten(wanted):
            self.put(wanted)

    def is_forgotten(self, fact: Fact) -> bool:
        return tombstones.has_id(self.bank, fact.id) or tombstones.was_forgotten(self.bank, fact.text)

    def drop(self, id_: str) -> None:
        self.bank.change_fact(id_, lambda _: None)
        self.bank.drop_trace(id_)
        self.all.pop(id_, None)

    def prefer_newer(self, ids: Iterable[str]) -> None:
        """Of two that were stated at the same time, neither is preferred."""
        for id_ in ids:
            if (fact := self.all.get(id_)) and (fact.conflicts or fact.superseded_by):
                found = {other: self.all.get(other) or self.bank.fact(other) for other in fact.conflicts}
                newest = max(filter(None, found.values()), key=lambda rival: (rival.at, rival.id), default=fact)
                gone = {other for other, rival in found.items() if rival is None}
                self.amend(id_, partial(_ranked, newer=newest.id if newest.at > fact.at else None, gone=gone))

    @cached_property
    def _neighbours(self) -> Neighbours:
        neighbours = Neighbours()
        for fact in sorted(self.all.values(), key=lambda fact: (fact.at, fact.id)):
            if is_compared(fact) and fact.id not in self.waiting:
                self._said[fact.id] = statement(fact.text)
                neighbours.add(fact.id, self._said[fact.id])
        return neighbours

    def _relatives(self, fact: Fact, said: Statement) -> tuple[Fact | None, list[Fact]]:
        threshold = self.bank.settings.memory.duplicate_overlap
        found: dict[Relation, list[Fact]] = {kind: [] for kind in Relation}
        for id_ in self._neighbours.of(said):
            if id_ != fact.id and (other := self.all.get(id_)):
                found[relation(said, self._said[id_], threshold)].append(other)
        for other in [] if found[Relation.SAME] else self._closest(found[Relation.UNSURE], said):
            answer = self._questions.ask(_QUESTION, {"First": other.text, "Second": fact.text})
            found[Relation(answer.get("how_related", Relation.DIFFERENT))].append(other)
        twins = (other for other in found[Relation.SAME] if other.id not in fact.conflicts)
        rivals = sorted(found[Relation.CONFLICT], key=lambda rival: (not rival.superseded_by, rival.at, rival.id))
        return next(twins, None), rivals[-_MAX_RIVALS:]

    def _closest(self, facts: list[Fact], said: Statement) -> list[Fact]:
        return sorted(facts, key=lambda fact: len(said.words ^ self._said[fact.id].words))[:_MAX_DOUBTS]

    def _merge(self, fact: Fact, twin: Fact, said: Statement) -> Fact:
        """The fuller wording stays. An imported fact keeps its own, since its file would only bring that back."""
        is_fuller = len(said.words) > len(self._said[twin.id].words)
        if fact.id not in self.all and not fact.source and not (is_fuller and twin.source):
            kept = self.amend(twin.id, lambda old: replace(_joined(old, fact), text=(fact if is_fuller else old).text))
            self.counts["merged"] += kept is not None
            self._bring_out(twin.id)
            return kept or self.put(fact)
        if fact.id not in self.all:
            self.put(fact)
        # The same choice in every process, or each might delete the one that the other keeps.
        sizes = {fact.id: len(said.words), twin.id: len(self._said[twin.id].words)}
        loser, winner = sorted((fact, twin), key=lambda each: (sizes[each.id], bool(each.source), each.id))
        return self._replace(self.bank.fact(loser.id) or loser, winner) or loser

    def _replace(self, loser: Fact, winner: Fact) -> Fact | None:
        gone = (loser.id, *loser.merged)
        kept = self.amend(winner.id, lambda old: replace(_joined(old, loser), merged=bounded((*old.merged, *gone))))
        if kept is None:
            return None
        repository, place = self.bank.repository, keys.of_agent(keys.FACTS, self.bank.agent)
        into = {"into": repository.key(place + winner.id)}
        for id_ in gone:  # An import looks here before it adds a fact.
            repository.records.update(repository.key(keys.MERGED + place + id_), lambda _: into)
        if (used := self.bank.trace(loser.id)) and used.accesses:
            self.bank.change_trace(winner.id, partial(_as_used, used))
        if not is_archived(used):
            self._bring_out(winner.id)
        for rival in loser.conflicts:
            self._flag(winner.id, rival)
        self.drop(loser.id)
        self.counts["merged"] += 1
        return kept

    def _bring_out(self, id_: str) -> None:
        """What is said again leaves the archive, or the merge would hide it."""
        if is_archived(self.bank.trace(id_)):
            self.bank.change_trace(id_, lambda old: replace(old, archived_at=None))

    def _flag(self, one: str, other: str) -> None:
        if one != other and one in self.all and other in self.all:
            self.counts["conflicts"] += other not in self.all[one].conflicts
            self.amend(one, lambda old: replace(old, conflicts=bounded((*old.conflicts, other))))
            self.amend(other, lambda old: replace(old, conflicts=bounded((*old.conflicts, one))))


def best_grade(facts: Iterable[Fact]) -> str:
    grades = {fact.grade for fact in facts}
    return next((grade for grade in GRADES if grade in grades), "")


def _joined(kept: Fact, other: Fact) -> Fact:
    return replace(
        kept,
        at=max(kept.at, other.at),
        grade=best_grade((kept, other)),
        topic=kept.topic or other.topic,
        pattern=kept.pattern or other.pattern,
        tags=bounded((*kept.tags, *other.tags)),
        sources=bounded((*kept.sources, *other.sources)),
    )


def _ranked(fact: Fact, *, newer: str | None, gone: set[str]) -> Fact:
    return replace(fact, superseded_by=newer, conflicts=tuple(id_ for id_ in fact.conflicts if id_ not in gone))


def _as_used(used: Trace, trace: Trace) -> Trace:
    last = max(filter(None, (used.accessed_at, trace.accessed_at)), default=None)
    return replace(trace, accesses=max(trace.accesses, used.accesses), accessed_at=last)
