"""Runs the daily work on one agent's memory: grading, distilling, building the pyramid, filing and linking.

Each step may be cut short, repeated, or run in two processes at once.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from datetime import timedelta
from itertools import islice

from acc_guard import _clock
from acc_guard._memory import agent_records, notes, palace, pyramid, removal, search, synonyms, tables, topics
from acc_guard._memory.agent_records import AgentRecords
from acc_guard._memory.changes import Change, changes
from acc_guard._memory.facts import Facts, distil, is_compared, mark_distilled, pattern_of, update_lessons
from acc_guard._memory.likeness import Relation
from acc_guard._memory.values import tells_of_change
from acc_guard._records.codec import OWNER, digest, is_of_conversation
from acc_guard._records.episode import LEVELS, Episode, Fact, fact_id
from acc_guard._records.errors import RecordError
from acc_guard._records.pattern import Pattern, pattern_id

_SMALL = 500
"""Up to this many facts, a run for single items reads them all."""
_NEARBY = 40
_JUDGED = 3
_STANDS_OUT = 3.0


@dataclass(frozen=True, kw_only=True)
class Evolution:
    """Counts what one run has added."""

    graded: int = 0
    facts: int = 0
    merged: int = 0
    conflicts: int = 0
    draft_rules: int = 0
    themes: int = 0
    ontologies: int = 0
    filed: int = 0
    links: int = 0

    def counts(self) -> dict[str, int]:
        return asdict(self)


def evolve(memory: AgentRecords, *, only: Iterable[str] | None = None) -> Evolution:
    """Evolve each scope on its own, and return what is new.

    ``only`` limits it to items that have just come in. Then it asks no model, and its cost does not grow with the
    store.
    """
    new = Counter[str]()
    if only is None:
        forgotten, asked = agent_records.forgotten_ids(memory), Counter[str]() if memory.asked is None else memory.asked
        for each in (replace(each, asked=asked) for each in memory.each() if not _is_over(each)):
            new["graded"] += notes.regrade(each)
            synonyms.join_requests(each)
            facts, episodes = _evolve_all(each)
            new.update(facts.counts, links=palace.link_items(each))
            removal.remove_forgotten_since(each, (*episodes, *facts.all.values()), forgotten)
    else:
        new.update(_evolve_items(memory.within(memory.scope), list(only)).counts)
    search.catch_up(memory)
    return Evolution(
        graded=new["graded"],
        facts=new["fact"],
        merged=new["merged"],
        conflicts=new["conflicts"],
        draft_rules=new["draft_rule"],
        themes=new["theme"],
        ontologies=new["ontology"],
        filed=new["filed"],
        links=new["links"],
    )


def _is_over(memory: AgentRecords) -> bool:
    """Return whether the scope is an old unscoped conversation. A new fact in it would delay its pruning."""
    if not is_of_conversation(memory.scope):
        return False
    horizon = _clock.current.now() - timedelta(days=memory.settings.storage.episode_days)
    return all(episode.at < horizon for episode in memory.episodes())


def _evolve_all(memory: AgentRecords) -> tuple[Facts, list[Episode]]:
    """Evolve all of a scope's facts, and return them with the episodes that were read."""
    # The marks before the facts: whatever another process has marked by now, its fact is then among ours.
    done = {id_ for id_, trace in memory.traces().items() if trace.distilled or trace.archived_at}
    facts = Facts(memory, memory.facts())
    episodes = [episode for episode in memory.episodes() if episode.id not in done or episode.kind == "healing"]
    patterns = _patterns(memory, facts, episodes)
    key, compared = memory.repository.key(tables.LOCAL + "compared/" + digest(memory.agent)), set()
    with suppress(RecordError):
        compared = set(str((memory.repository.records.get(key) or {}).get("marks", "")).split())
    _compare(
        facts, [fact for fact in facts.all.values() if is_compared(fact) and _wording_digest(fact) not in compared]
    )
    update_lessons(facts, patterns, episodes)
    pending = [episode for episode in episodes if episode.id not in done]
    for cycle in (episode for episode in pending if pattern_of(episode) in patterns):
        mark_distilled(facts, cycle)
    distil(facts, (episode for episode in pending if pattern_of(episode) not in patterns))
    facts.prefer_newer(list(facts.all))
    _build_on(facts, patterns, fresh={episode.id for episode in pending}, episodes=memory.episodes())
    # Replaced, never united with another process's: only these are known to have met each other.
    if (marks := {_wording_digest(fact) for fact in facts.all.values() if is_compared(fact)}) != compared:
        with suppress(RecordError):
            memory.repository.records.update(key, lambda _: {"marks": " ".join(sorted(marks))})
    return facts, episodes


def _patterns(memory: AgentRecords, facts: Facts, episodes: list[Episode]) -> dict[str, Pattern]:
    """Return the patterns to learn from. Other scopes than the owner's get only those that they have met."""
    if memory.scope == OWNER:
        return {pattern.id: pattern for pattern in memory.repository.patterns()}
    met = {pattern_id(episode.tool, episode.signature) for episode in episodes if episode.signature}
    met.update(fact.pattern for fact in facts.all.values() if fact.pattern)
    return {id_: pattern for id_ in sorted(met) if (pattern := memory.repository.pattern(id_))}


def _evolve_items(memory: AgentRecords, ids: list[str]) -> Facts:
    """Evolve the facts around these items, and file those that have changed."""
    records = [item.record for id_ in ids if (item := memory.item(id_))]
    known = list(islice(memory.facts(), _SMALL + 1))
    if not (is_whole := len(known) <= _SMALL):
        hits = (hit for record in records for hit in search.search(memory, record.text, _NEARBY, archived=True))
        known = list(filter(None, map(memory.fact, {hit.id for hit in hits})))
    imported = [record for record in records if isinstance(record, Fact)]
    facts = Facts(memory, [*known, *imported], may_wait=False)
    before = dict(facts.all)
    _compare(facts, list(filter(is_compared, imported)))
    added = (record for record in records if isinstance(record, Episode) and record.kind != "healing")
    distil(facts, (note for note in added if not ((trace := memory.trace(note.id)) and trace.distilled)))
    episodes = list(islice(memory.episodes(), _SMALL + 1)) if is_whole else []
    if is_whole and len(episodes) <= _SMALL:
        named = {fact.pattern for fact in known if fact.pattern}
        patterns = {id_: pattern for id_ in named if (pattern := memory.repository.pattern(id_))}
        _build_on(facts, patterns, fresh=set(), episodes=episodes, only=ids)
    else:
        changed = [id_ for id_, fact in facts.all.items() if before.get(id_) != fact]
        facts.counts["filed"] += palace.file_items(memory, [*ids, *changed])
    return facts


def _build_on(
    facts: Facts,
    patterns: dict[str, Pattern],
    *,
    fresh: set[str],
    episodes: Iterable[Episode],
    only: list[str] | None = None,
) -> None:
    """Flag changed values, make the draft rules, file the items and summarise. ``facts`` must hold all of a scope's."""
    memory, forgotten = facts.memory, agent_records.forgotten_ids(facts.memory)
    archived = {id_ for id_, trace in memory.traces().items() if trace.archived_at}
    written = [
        each
        for each in episodes
        if each.kind == "note" and each.id not in archived and fact_id(memory.agent, each.id) not in forgotten
    ]

    def entries() -> list[topics.Entry]:
        stated = (fact for fact in facts.all.values() if is_compared(fact) and not fact.pattern)
        return topics.entries_of(stated, written)

    _flag_changes(facts, entries(), fresh)
    facts.cite_repeats(written)
    standing = [each for each in entries() if not (isinstance(each.record, Fact) and each.record.superseded_by)]
    pyramid.draft_rules(facts, patterns, standing, fresh)
    facts.counts["filed"] += palace.file_items(memory, None if only is None else [*only, *facts.all])
    pyramid.summarise(facts, patterns)
    facts.counts["filed"] += palace.file_items(
        memory, [id_ for id_, each in facts.all.items() if each.level in LEVELS[2:]]
    )


def _flag_changes(facts: Facts, entries: list[topics.Entry], fresh: set[str]) -> None:
    """Flag each changed value. Embeddings may settle a doubt, and so may a model while the later note is new."""
    found = list(_changes_as_told(entries))
    doubts = [change for change in found if change.is_announced and not change.is_sure][-_NEARBY:]
    texts = [text for change in doubts for text in change.sentences]
    background = [entry.body for entry in entries[-100:]]
    graph = topics.Meanings(facts.memory).graph(texts, background) if doubts and facts.may_wait else None
    near = {change for n, change in enumerate(doubts) if graph and graph[2 * n].get(2 * n + 1, 0) >= _STANDS_OUT}
    suspects = defaultdict[int, list[int]](list)
    for change in found:
        older, newer = entries[change.older].record, entries[change.newer].record
        if isinstance(newer, Fact) and older.id in newer.conflicts:
            continue
        if change.is_sure or change in near:
            facts.oppose(older, newer)
        else:
            suspects[change.newer].append(change.older)
    settled = {change.newer for change in found if change.is_sure or change in near}
    places = {id_: index for index, entry in enumerate(entries) for id_ in entry.ids}
    for index, entry in enumerate(entries):
        if facts.can_judge and not fresh.isdisjoint(entry.ids):
            # Rules cannot tie a change that is told in other words to its subject, so the search names the likeliest.
            is_loose = index not in settled and tells_of_change(entry.body)
            hits = search.search(facts.memory, entry.record.text, _NEARBY) if is_loose else []
            earlier = dict.fromkeys(places[hit.id] for hit in hits if places.get(hit.id, index) < index)
            for other in dict.fromkeys((*suspects[index], *islice(earlier, _JUDGED))):
                if facts.judge(entries[other].record.text, entry.record.text) is Relation.CONFLICT:
                    facts.oppose(entries[other].record, entry.record)
                    break


def _changes_as_told(entries: list[topics.Entry]) -> Iterator[Change]:
    """Yield the changes, with a repeated entry at its first time and its last, since a value may change and return."""
    told = [
        (index, entry if at == entry.record.at else entry._replace(record=replace(entry.record, at=at)))
        for index, entry in enumerate(entries)
        for at in {entry.record.at, *entry.span}
    ]
    told.sort(key=lambda each: (topics.earliest(each[1].record), each[0]))
    for change in changes([entry for _, entry in told]):
        if (older := told[change.older][0]) != (newer := told[change.newer][0]):
            yield change._replace(older=older, newer=newer)


def _compare(facts: Facts, newcomers: list[Fact]) -> None:
    """Compare the facts that an import, an edit or another process has stored with all others."""
    facts.waiting.update(fact.id for fact in newcomers)
    for newcomer in sorted(newcomers, key=lambda fact: (fact.at, fact.id)):
        if fact := facts.all.get(newcomer.id):
            facts.settle(fact)


def _wording_digest(fact: Fact) -> str:
    return digest(fact.id, fact.text)
