"""What the store's records show that an agent has done."""

import re
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import NamedTuple

from acc_guard._growth.activities import IMPORTED, label
from acc_guard._patterns import keys
from acc_guard._patterns.repository import Repository
from acc_guard._records.codec import digest
from acc_guard._records.episode import Episode
from acc_guard._records.fact import LEVELS, ORIGIN, Fact
from acc_guard._records.pattern import pattern_id
from acc_guard._records.rule import rule_id
from acc_guard._records.scope import OWNER

_LONG = 200
_ADDED_AT = re.compile(r"-([0-9a-f]{13})[0-9a-f]{4}$")
_BY_LEVEL = {"fact": "fact", "draft_rule": "draft_rule", "theme": "theme", "ontology": "theme"}


class Credit(NamedTuple):
    label: str
    receipt: str
    """The same whenever this one thing is met again."""
    at: datetime


def credits_by_agent(repository: Repository, only: str | None) -> dict[str, list[Credit]]:
    """``only`` None means every agent."""
    found = defaultdict[str, list[Credit]](list)
    fixed = {(fix.tool, fix.signature) for fix in repository.fixbook.all() if fix.wins and not fix.revoked}
    verified = _Verified(repository)
    met = set[tuple[str, str]]()
    for episode in repository.episodes:
        if only in (None, episode.agent):
            found[episode.agent] += (*_of_episode(episode, fixed), *verified.of(episode))
            if episode.signature:
                met.add((episode.agent, pattern_id(episode.tool, episode.signature)))
    facts = list(repository.facts.scan(keys.FACTS if only is None else keys.of_agent(keys.FACTS, only)))
    borrowed = _borrowed(facts, met)
    for fact in facts:
        found[fact.agent] += () if fact.id in borrowed else _of_fact(fact)
    return found


def _borrowed(facts: list[Fact], met: set[tuple[str, str]]) -> set[str]:
    """The lessons of shared patterns that their agent has never met, and what is built on those alone."""
    ids = {fact.id for fact in facts if fact.pattern and not fact.sources and (fact.agent, fact.pattern) not in met}
    for level in LEVELS[1:]:
        ids |= {fact.id for fact in facts if fact.level == level and fact.sources and ids.issuperset(fact.sources)}
    return ids


def _of_episode(episode: Episode, fixed: set[tuple[str, str]]) -> Iterator[Credit]:
    if episode.source == "learnings" and not episode.data.get("added"):
        if episode.data.get("promoted"):
            yield _credit("learning", episode.id, episode.at)
    elif episode.kind == "note":
        # By its words, so that forgetting a note and adding it again earns nothing. A receipt outlives a scope that
        # is erased, so only the owner's are made of words.
        yield from _of_item("note", episode, episode.text if episode.scope == OWNER else episode.id, _kept_at(episode))
    elif episode.source:
        return  # A file says that it happened, which is only a claim.
    elif episode.kind == "correction":
        yield _credit("correction", episode.id, episode.at)
    elif episode.kind == "healing":
        if episode.outcome == "success":
            yield _credit("healed", episode.id, episode.at)
        if (episode.tool, episode.signature) in fixed:
            yield _credit("fix_shared", pattern_id(episode.tool, episode.signature), episode.at)
    elif rule := _hardened(episode):
        yield _credit("rule_shared", rule, episode.at)


def _of_fact(fact: Fact) -> Iterator[Credit]:
    # `at` is the time of its sources, and distilling is the work of the day when it was done.
    at = fact.at if fact.source else fact.updated
    if fact.level == "fact":
        yield from _of_item("fact", fact, str(fact.data.get(ORIGIN, fact.id)) if fact.scope == OWNER else fact.id, at)
    elif fact.level in _BY_LEVEL:
        yield _credit(_BY_LEVEL[fact.level], fact.id, at, _grade(fact))


def _of_item(activity: str, item: Episode | Fact, identity: str, at: datetime) -> Iterator[Credit]:
    credit = _credit(activity, identity, at, grade := _grade(item))
    yield credit
    for bonus, applies in (("long", len(item.text) > _LONG), ("tagged", item.tags)):
        if applies:
            yield credit._replace(label=label(bonus, grade if grade == IMPORTED else ""))


def _grade(item: Episode | Fact) -> str:
    return IMPORTED if item.source.startswith("anima:") else item.grade


def _kept_at(note: Episode) -> datetime:
    """An added note's id ends with the time of adding. Its own time is the caller's word, and could dodge a cap."""
    serial = _ADDED_AT.search(note.id) if note.data.get("added") else None
    return datetime.fromtimestamp(int(serial[1], 16) / 1e6, UTC) if serial else note.at


def _credit(activity: str, identity: str, at: datetime, grade: str = "") -> Credit:
    return Credit(label(activity, grade), digest(activity, identity), at)


def _hardened(episode: Episode) -> str | None:
    """The rule's id. An event that somebody merely reports has no signature."""
    is_real = episode.kind == "event" and episode.text == "rule_hardened" and episode.signature and not episode.source
    return rule_id(pattern_id(episode.tool, episode.signature)) if is_real else None


class _Verified:
    """Rules are shared, so one agent is picked: the last to meet the failure, else the one that hardened it.

    Each can tell that from its own episodes.
    """

    def __init__(self, repository: Repository) -> None:
        self._by_episode: dict[str, list[Credit]] = {}
        self._by_rule: dict[str, tuple[datetime, Credit]] = {}
        for rule in repository.rulebook.all():
            if rule.status != "verified" or not rule.verified_at:
                continue
            credit = _credit("rule_verified", rule.id, rule.verified_at)
            pattern = repository.pattern(pattern_id(rule.tool, rule.signature or ""), with_fixes=False)
            if pattern and pattern.episodes:
                self._by_episode.setdefault(pattern.episodes[-1], []).append(credit)
            else:
                self._by_rule[rule.id] = rule.created_at, credit

    def of(self, episode: Episode) -> list[Credit]:
        if waiting := self._by_rule.get(_hardened(episode) or ""):
            worded_at, credit = waiting
            return [credit] if episode.at >= worded_at else []
        return self._by_episode.get(episode.id, [])
