"""Removes episodes and facts from an agent's memory, and rewords or removes the facts that rest on them."""

from collections.abc import Container, Iterable, Iterator
from dataclasses import replace
from functools import partial

from acc_guard import _clock
from acc_guard._memory import agent_records, search, tables
from acc_guard._memory.agent_records import AgentRecords, Item, item_of, text_of
from acc_guard._memory.repository import Repository
from acc_guard._memory.sentences import gist
from acc_guard._records.codec import words_in
from acc_guard._records.episode import BY_TOPIC, LESSON, LEVELS, UNDATED, WORDED, Episode, Fact, Trace, stated_at
from acc_guard._words import stem, terms

Record = Episode | Fact


class Removal:
    """Works out what removing some records does to an agent's facts. Only :meth:`carry_out` changes the store.

    Without ``erasing``, a fact that was imported from a file keeps its wording.
    """

    def __init__(self, repository: Repository, agent: str, records: Iterable[Record], *, erasing: bool = True) -> None:
        self._repository, self._erasing = repository, erasing
        self._fact_keys, self._trace_keys = (tables.of_agent(kind, agent) for kind in (tables.FACTS, tables.TRACES))
        self._facts = {fact.id: fact for fact in repository.facts.scan(self._fact_keys)}
        self.gone: dict[str, Record] = {record.id: record for record in records}
        """The records, then the facts that go with them."""
        self.changed_facts: dict[str, Fact] = {}
        """The facts that stay, as they will be without the records."""
        # A fact may have a record's very words and not cite it: it was imported, or has too many sources to list.
        stated = {tuple(text_of(r).split()): r for r in self.gone.values() if getattr(r, "level", "fact") == "fact"}
        for fact in sorted(self._facts.values(), key=lambda fact: LEVELS.index(_level(fact))):
            lost = [self.gone[id_] for id_ in fact.sources if id_ in self.gone]
            if erasing and (duplicate := stated.get(tuple(fact.text.split()))):
                lost.append(duplicate)
            if fact.id in self.gone or not (lost or any(id_ in self.changed_facts for id_ in fact.sources)):
                continue
            if mended := self._without(fact, lost):
                self.changed_facts[fact.id] = mended
            else:
                self.gone[fact.id] = fact

    def carry_out(self) -> None:
        """Apply the removal from the top down, so that what a crash leaves can still be found from the records."""
        facts, traces, now = self._repository.facts, self._repository.traces, _clock.current.now()
        for fact in self._facts.values():
            has_lost_opposite = not self.gone.keys().isdisjoint((*fact.conflicts, fact.superseded_by))
            if fact.id not in self.gone and (fact.id in self.changed_facts or has_lost_opposite):
                facts.update(self._fact_keys + fact.id, self._reworded)

        def unlink(old: Trace | None) -> Trace | None:
            return old and replace(old, links=self._left(old.links), updated=now)

        def relocate(words: set[str], old: Trace | None) -> Trace | None:
            return replace(old, location="", updated=now) if old and _words(old.location) & words else old

        stored = list(traces.scan(self._trace_keys))
        for id_ in self._in_lost_rooms(stored):
            traces.update(self._trace_keys + id_, lambda old: old and replace(old, room="", filed_by="", updated=now))
        for trace in stored:
            if trace.id not in self.gone and self._left(trace.links) != trace.links:
                traces.update(self._trace_keys + trace.id, unlink)
        for id_, fact in self.changed_facts.items():
            if lost := _said(self._facts[id_]) - _said(fact):
                traces.update(self._trace_keys + id_, partial(relocate, lost))
        for record in reversed(self.gone.values()):
            if isinstance(record, Fact):
                traces.delete(self._trace_keys + record.id)
                facts.delete(self._fact_keys + record.id)
            else:
                self._repository.episodes.delete(record.id)

    def _in_lost_rooms(self, traces: list[Trace]) -> Iterator[str]:
        """Yield the items in rooms that were named with a word that only the removed records have said there."""
        lost = {stem(word) for record in self.gone.values() for word in terms(text_of(record))}
        for room in {trace.room for trace in traces if trace.filed_by in BY_TOPIC}:
            if named := lost.intersection(map(stem, terms(room))):
                ids = self._left(trace.id for trace in traces if trace.room == room and trace.filed_by in BY_TOPIC)
                for record in filter(None, map(self._source, ids)):
                    if not (named := named.difference(map(stem, terms(text_of(record))))):
                        break
                yield from ids if named else ()

    def _without(self, fact: Fact, lost: list[Record]) -> Fact | None:
        """Return the fact without the words that only its lost sources gave it, or None if it must go too."""
        sources = [source for id_ in self._left(fact.sources) if (source := self._source(id_))]
        if self._has_too_few_sources(fact, sources):
            return None
        if fact.source and not self._erasing:
            return replace(fact, sources=self._left(fact.sources))
        reworded = [self._facts[id_] for id_ in fact.sources if id_ in self.changed_facts]
        only_theirs = _vocabulary([*lost, *reworded]) - _vocabulary(sources)
        mended = replace(
            fact,
            sources=self._left(fact.sources),
            tags=tuple(tag for tag in fact.tags if not _words(tag) & only_theirs),
            topic="" if _words(fact.topic) & only_theirs else fact.topic,
        )
        if fact.level != "fact" or _is_lesson(fact):  # The evolution words these anew, from what is left.
            return None if WORDED in fact.data or _said(fact) & only_theirs else mended
        if not sources:  # Its file says it too. It goes only if it says nothing else.
            return None if _words(fact.text) <= only_theirs else mended
        newest = max(sources, key=stated_at)
        text = gist(text_of(newest)) if _words(fact.text) & only_theirs else fact.text
        return replace(mended, text=text, at=fact.at if fact.source else stated_at(newest))

    def _has_too_few_sources(self, fact: Fact, sources: list[Record]) -> bool:
        limits = self._repository.settings.memory
        if fact.level == "fact":
            return not (sources or fact.source)
        if fact.level == "draft_rule":
            # A lesson stands for all of its pattern's failures, and forgetting a cycle lowers no count.
            return not any(map(_is_lesson, sources)) and sum(map(_instances, sources)) < limits.rule_after
        return len(sources) < (limits.theme_after if fact.level == "theme" else limits.ontology_after)

    def _reworded(self, old: Fact | None) -> Fact | None:
        if old is None:
            return None
        new = self.changed_facts.get(old.id, old)
        conflicts = self._left(old.conflicts)
        opposites = filter(None, (self.changed_facts.get(id_) or self._facts.get(id_) for id_ in conflicts))
        later = (each for each in opposites if each.at > new.at and UNDATED not in each.data)
        newer = max(later, key=lambda each: each.at, default=None)
        stands = old.superseded_by is not None and old.superseded_by not in self.gone
        return replace(
            old,
            text=new.text,
            topic=new.topic,
            tags=new.tags,
            at=new.at,
            sources=self._left(old.sources),
            conflicts=conflicts,
            superseded_by=old.superseded_by if stands else newer.id if newer else None,
            updated=_clock.current.now(),
        )

    def _source(self, id_: str) -> Record | None:
        return self.changed_facts.get(id_) or self._facts.get(id_) or self._repository.episodes.get(id_)

    def _left(self, ids: Iterable[str]) -> tuple[str, ...]:
        return tuple(id_ for id_ in ids if id_ not in self.gone)


def _level(fact: Fact) -> str:
    """Return the fact's level. One that only a later release knows counts as the top."""
    return fact.level if fact.level in LEVELS else LEVELS[-1]


def _is_lesson(record: Record) -> bool:
    return isinstance(record, Fact) and LESSON in record.data


def _instances(record: Record) -> int:
    return max(len(record.sources) + bool(record.source), len(record.merged) + 1) if isinstance(record, Fact) else 1


def _vocabulary(records: Iterable[Record]) -> set[str]:
    return {word for record in records for word in _words(text_of(record), *record.tags)}


def _said(fact: Fact) -> set[str]:
    return _words(fact.text, fact.topic, *fact.tags)


def _words(*texts: str) -> set[str]:
    return set(words_in(" ".join(texts)))


def forget(
    memory: AgentRecords, ids: Iterable[str], *, dry_run: bool = False, may_return: Container[str] = ()
) -> list[Item]:
    """Remove the items, and return those that existed, followed by the facts that cannot stand without them.

    Those that ``may_return`` get no tombstone, since a pattern that comes back must be able to teach its lesson again.
    """
    named = [item for id_ in dict.fromkeys(ids) if id_.isascii() and (item := memory.item(id_))]
    if not named:
        return []
    # The tombstones come first: an evolution that writes a fact after the removal has read them all will see one.
    forgotten = [] if dry_run else [item for item in named if item.id not in may_return]
    for item in forgotten:
        agent_records.mark_forgotten(memory, item)
    removal = Removal(memory.repository, memory.agent, (item.record for item in named))
    if not dry_run:
        for id_ in (id_ for item in forgotten if isinstance(item.record, Fact) for id_ in item.record.sources):
            if id_ not in removal.gone and memory.repository.episodes.get(id_):
                memory.change_trace(id_, lambda trace: replace(trace, distilled=True))
        _erase(memory, removal)
    return [item_of(record) for record in removal.gone.values()]


def retire(memory: AgentRecords, records: Iterable[Record]) -> None:
    """Remove the old versions of edited notes, with what rests on them alone. The next evolution reads the new."""
    Removal(memory.repository, memory.agent, records, erasing=False).carry_out()


def remove_forgotten_since(memory: AgentRecords, read: Iterable[Record], forgotten_before: set[str]) -> None:
    """Take back what was made of the records that were ``read``, if some have been forgotten since."""
    if not (forgotten := agent_records.forgotten_ids(memory) - forgotten_before):
        return
    if lost := [record for record in read if record.id in forgotten or not memory.item(record.id)]:
        for record in lost:
            memory.drop_trace(record.id)
        _erase(memory, Removal(memory.repository, memory.agent, lost))


def _erase(memory: AgentRecords, removal: Removal) -> None:
    removal.carry_out()
    # SQLite's log holds the old pages until the last connection closes. The stores reopen by themselves.
    memory.repository.close()
    search.catch_up(memory, purge=True)
