"""Runs the daily work on one agent's memory: grading, distilling, building the pyramid, filing and linking.

Each step may be cut short, repeated, or run in two processes at once.
"""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from datetime import timedelta
from itertools import islice

from acc_guard import _clock
from acc_guard._memory import agent_records, notes, palace, pyramid, removal, search, tables
from acc_guard._memory.agent_records import AgentRecords
from acc_guard._memory.facts import Facts, distil, is_compared, mark_distilled, pattern_of, update_lessons
from acc_guard._records.codec import OWNER, digest, is_of_conversation
from acc_guard._records.episode import Episode, Fact
from acc_guard._records.errors import RecordError
from acc_guard._records.pattern import Pattern, pattern_id

_SMALL = 500
"""Up to this many facts, a run for single items reads them all."""
_NEARBY = 40


@dataclass(frozen=True, kw_only=True)
class Evolution:
    """Counts what one run has added."""

    graded: int
    facts: int
    merged: int
    conflicts: int
    draft_rules: int
    themes: int
    ontologies: int
    filed: int
    links: int

    def counts(self) -> dict[str, int]:
        return asdict(self)


def evolve(memory: AgentRecords, *, only: Iterable[str] | None = None) -> Evolution:
    """Evolve each scope on its own, and return what is new.

    ``only`` limits it to items that have just come in. Then it asks no model, and its cost does not grow with the
    store.
    """
    new = Counter[str]()
    if only is None:
        forgotten, asked = agent_records.forgotten_ids(memory), Counter[str]()
        for each in (replace(each, asked=asked) for each in memory.each() if not _is_over(each)):
            new["graded"] += notes.regrade(each)
            facts, episodes = _evolve_all(each)
            new.update(facts.counts, filed=palace.file_items(each), links=palace.link_items(each))
            removal.remove_forgotten_since(each, (*episodes, *facts.all.values()), forgotten)
    else:
        ids, own = list(only), memory.within(memory.scope)
        facts, touched = _evolve_items(own, ids)
        new.update(facts.counts, filed=palace.file_items(own, [*ids, *touched]))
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
    pyramid.promote(facts, patterns)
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


def _evolve_items(memory: AgentRecords, ids: list[str]) -> tuple[Facts, list[str]]:
    """Evolve the facts around these items, and return them with the ids of those that have changed."""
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
    if is_whole and (imported or facts.all != before):
        named = {fact.pattern for fact in known if fact.pattern}
        pyramid.promote(facts, {id_: pattern for id_ in named if (pattern := memory.repository.pattern(id_))})
    return facts, [id_ for id_, fact in facts.all.items() if before.get(id_) != fact]


def _compare(facts: Facts, newcomers: list[Fact]) -> None:
    """Compare the facts that an import, an edit or another process has stored with all others."""
    facts.waiting.update(fact.id for fact in newcomers)
    for newcomer in sorted(newcomers, key=lambda fact: (fact.at, fact.id)):
        if fact := facts.all.get(newcomer.id):
            facts.settle(fact)


def _wording_digest(fact: Fact) -> str:
    return digest(fact.id, fact.text)
