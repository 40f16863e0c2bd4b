"""Records what an agent has done on each day, from which ``growth`` computes its EXP.

Most activities are found in stored records. Each gets a receipt, so that it counts once and outlives its record.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any, NamedTuple

from acc_guard import _clock
from acc_guard._config.settings import Settings
from acc_guard._dates import time_in
from acc_guard._memory import tables
from acc_guard._memory.imports import ImportBatch, Skip
from acc_guard._memory.repository import Repository
from acc_guard._records.codec import OWNER, digest
from acc_guard._records.episode import LEVELS, ORIGIN, Episode, Fact, Growth, added_at, is_amount, receipts_in
from acc_guard._records.errors import RecordError, StoreError
from acc_guard._records.pattern import pattern_id, rule_id

# What earns raw points and EXP. The figures are Anima's, for the nearest thing that it counted.

DIMENSIONS = ("internalization", "application", "creation", "metacognition", "collaboration")
IMPORTED = "imported"
"""This takes the place of a grade for what Anima has already given EXP for."""
MULTIPLIERS = {"S": 1.5, "A": 1.2, IMPORTED: 0.0}


class Activity(NamedTuple):
    dimension: str
    points: float
    exp: float
    once_a_day: bool = False


ACTIVITIES: Mapping[str, Activity] = {
    "note": Activity("internalization", 1, 1),
    "fact": Activity("internalization", 2, 2),
    "long": Activity("internalization", 0.5, 0),
    "tagged": Activity("internalization", 0.5, 0),
    "search": Activity("application", 2, 2),
    "healed": Activity("application", 3, 3),
    "rule_verified": Activity("application", 10, 10),
    "draft_rule": Activity("creation", 4, 4),
    "theme": Activity("creation", 10, 10),
    "review": Activity("metacognition", 5, 5, once_a_day=True),
    "learning": Activity("metacognition", 2, 2),
    "profile_view": Activity("metacognition", 1, 0, once_a_day=True),
    "quest": Activity("metacognition", 2, 0),
    "rule_shared": Activity("collaboration", 5, 5),
    "fix_shared": Activity("collaboration", 4, 3),
    "correction": Activity("collaboration", 3, 3),
}


def _label_of(activity: str, grade: str = "") -> str:
    """Return how an activity is named in a record, such as ``note`` or ``note/S``."""
    return f"{activity}/{grade}" if grade in MULTIPLIERS else activity


def split_label(label: str) -> tuple[str, str]:
    activity, _, grade = label.partition("/")
    return activity, grade


_NO_DAY = "1970-01-01"
# Some platforms cannot give the local time of an earlier moment.
_EARLIEST = datetime(1970, 1, 3, tzinfo=UTC)


def day_of(at: datetime, settings: Settings) -> str:
    """Return the local day that caps and quests go by."""
    return (max(at, _EARLIEST).astimezone() - timedelta(hours=settings.growth.day_starts_at)).date().isoformat()


def today(settings: Settings) -> str:
    return day_of(_clock.current.now(), settings)


# What the store's records show that an agent has done.

_LONG = 200
_BY_LEVEL = {"fact": "fact", "draft_rule": "draft_rule", "theme": "theme", "ontology": "theme"}


class Credit(NamedTuple):
    label: str
    receipt: str
    """A digest that is the same whenever this one thing is met again."""
    at: datetime


def _credits_by_agent(repository: Repository, only: str | None) -> defaultdict[str, list[Credit]]:
    """Return what the records show of one agent, or of all if ``only`` is None."""
    found = defaultdict[str, list[Credit]](list)
    fixed = {(fix.tool, fix.signature) for fix in repository.fix_table.all() if fix.wins and not fix.revoked}
    verified = _Verified(repository)
    met = set[tuple[str, str]]()
    for episode in repository.episodes:
        if only in (None, episode.agent):
            found[episode.agent] += (*_of_episode(episode, fixed), *verified.of(episode))
            if episode.signature:
                met.add((episode.agent, pattern_id(episode.tool, episode.signature)))
    facts = list(repository.facts.scan(tables.FACTS if only is None else tables.of_agent(tables.FACTS, only)))
    unearned = _unearned(facts, met)
    for fact in facts:
        found[fact.agent] += () if fact.id in unearned else _of_fact(fact)
    return found


def _unearned(facts: list[Fact], met: set[tuple[str, str]]) -> set[str]:
    """Return the ids of lessons from patterns that their agent never met, and of what is built on those alone."""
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
            yield credit._replace(label=_label_of(bonus, grade if grade == IMPORTED else ""))


def _grade(item: Episode | Fact) -> str:
    return IMPORTED if item.source.startswith("anima:") else item.grade


def _kept_at(note: Episode) -> datetime:
    """Return when a note was added. Its own time is the caller's word, and could be used to avoid a cap."""
    return (added_at(note.id) if note.data.get("added") else None) or note.at


def _credit(activity: str, identity: str, at: datetime, grade: str = "") -> Credit:
    return Credit(_label_of(activity, grade), digest(activity, identity), at)


def _hardened(episode: Episode) -> str | None:
    """Return the id of the rule that an event hardened. An event that somebody merely reports has no signature."""
    is_real = episode.kind == "event" and episode.text == "rule_hardened" and episode.signature and not episode.source
    return rule_id(pattern_id(episode.tool, episode.signature)) if is_real else None


class _Verified:
    """Credits each verified rule to one agent: the last to meet the failure, or else the one that hardened it."""

    def __init__(self, repository: Repository) -> None:
        self._by_episode: dict[str, list[Credit]] = {}
        self._by_rule: dict[str, tuple[datetime, Credit]] = {}
        for rule in repository.rule_table.all():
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


# Importing Anima's ``exp_history.jsonl``.

# For a row that names no dimension: a word in its action.
_DIMENSION_OF = {
    "search": "application",
    "code_review": "collaboration",
    "review": "metacognition",
    "quest": "metacognition",
    "shar": "creation",
    "collab": "collaboration",
}
# These left no file that is imported, so their raw points come from their rows.
_ACTIVITY_OF = {"memory_search": "search", "weekly_review": "review"}


def from_anima(rows: Iterable[Any], batch: ImportBatch) -> None:
    """Add the rows to an import. Anima has applied its multipliers and caps, so each ``exp`` is carried as it is."""
    carried = defaultdict[str, dict[str, float]](dict)
    activity = defaultdict[str, Counter[str]](Counter)
    for number, row in enumerate(rows, 1):
        if not isinstance(row, Mapping) or not is_amount(row.get("exp")):
            batch.skipped.append(Skip(f"EXP row {number}", 'it has no "exp" that is a number, 0 or more'))
            continue
        day, action = _day(row), str(row.get("action")).lower()
        dimension = _dimension(str(row.get("dimension")).strip().lower(), action)
        carried[day][dimension] = round(carried[day].get(dimension, 0) + row["exp"], 6)
        if action in _ACTIVITY_OF:
            activity[day][_label_of(_ACTIVITY_OF[action], IMPORTED)] += 1
    batch.growth += (
        Growth(id=day, agent=batch.agent, activity=dict(activity[day]), carried=carried[day]) for day in sorted(carried)
    )


def _day(row: Mapping[str, Any]) -> str:
    """Return a row's day. It is never the day of the import, or a second import would carry the row again."""
    # Without the time of day, so that no zone moves a row.
    days = (time_in(re.split(r"[T ]\d\d?:", str(row.get(name)))[0]) for name in ("date", "timestamp"))
    return next((day.date().isoformat() for day in days if day), _NO_DAY)


def _dimension(stated: str, action: str) -> str:
    if stated in DIMENSIONS:
        return stated
    guessed = (name for word, name in _DIMENSION_OF.items() if word in action and stated != "understanding")
    return next(guessed, "internalization")


# Storing the days.

MOST_A_DAY = 1000
"""The most receipts under one label. That keeps the record small, and is far past every cap and the top score."""

_Receipts = dict[str, list[str]]


def count_activity(repository: Repository, agent: str, activity: str, times: int = 1) -> None:
    """Count an activity that leaves no record: ``search``, ``review`` or ``profile_view``. It raises no StoreError."""
    day, is_once = today(repository.settings), ACTIVITIES[activity].once_a_day

    def change(stored: Growth | None) -> Growth:
        growth = stored or Growth(id=day, agent=agent)
        before = growth.activity.get(activity, 0)
        total = (before if is_amount(before) else 0) + times
        return replace(growth, activity={**growth.activity, activity: 1 if is_once else total})

    if times > 0:
        with suppress(StoreError):
            repository.growth.update(_place(agent) + day, change)


def record_days(repository: Repository, agent: str, *, writes: bool = True) -> list[Growth]:
    """Count what the agent's records show, each thing once. Return all its days, even if they are not stored."""
    stored = list(repository.growth.scan(_place(agent)))
    news = _new_receipts(stored, _credits_by_agent(repository, agent)[agent], repository.settings)
    for day, receipts in news.items() if writes else ():
        try:
            repository.growth.update(_place(agent) + day, partial(_day_with, day=day, agent=agent, receipts=receipts))
        except RecordError:  # A damaged day was reported when it was read.
            continue
        except StoreError:
            break
    return _days_with(stored, news, agent)


def of_everyone(repository: Repository) -> dict[str, list[Growth]]:
    """Return each agent's days as ``record_days`` would. It writes nothing, as others have their own settings."""
    stored, credits = defaultdict[str, list[Growth]](list), _credits_by_agent(repository, None)
    for growth in repository.growth.scan(tables.GROWTH):
        stored[growth.agent].append(growth)
    return {
        agent: _days_with(stored[agent], _new_receipts(stored[agent], credits[agent], repository.settings), agent)
        for agent in sorted({*stored, *credits})
    }


def _new_receipts(stored: list[Growth], credits: Iterable[Credit], settings: Settings) -> dict[str, _Receipts]:
    """Return the new receipts by day. One on any day stands, so that another zone or grade cannot make a thing new."""
    held = {(growth.id, label): receipts for growth in stored for label, receipts in receipts_in(growth)}
    known = {(split_label(label)[0], receipt) for (_, label), receipts in held.items() for receipt in receipts}
    now, news = _clock.current.now(), defaultdict[str, _Receipts](dict)
    for label, receipt, at in credits:
        if (name := (split_label(label)[0], receipt)) in known:
            continue
        known.add(name)
        day = day_of(min(at, now), settings)
        if len(held.get((day, label), ())) + len(news.get(day, {}).get(label, ())) < MOST_A_DAY:
            news[day].setdefault(label, []).append(receipt)
    return news


def _days_with(stored: list[Growth], news: dict[str, _Receipts], agent: str) -> list[Growth]:
    days = {growth.id: growth for growth in stored}
    days |= {day: _day_with(days.get(day), day=day, agent=agent, receipts=receipts) for day, receipts in news.items()}
    return [days[day] for day in sorted(days)]


def _day_with(stored: Growth | None, *, day: str, agent: str, receipts: _Receipts) -> Growth:
    growth = stored or Growth(id=day, agent=agent)
    held = dict(receipts_in(growth))
    more = {label: sorted({*held.get(label, ()), *new}) for label, new in receipts.items()}
    return replace(growth, counted={**growth.counted, **more})


def _place(agent: str) -> str:
    return tables.of_agent(tables.GROWTH, agent)
