"""Reads and changes one agent's episodes, facts and traces, in one scope.

All work on an agent's memory goes through ``AgentRecords``, and so meets no record of another agent or scope.
"""

import sys
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import Any, Self

from acc_guard import _clock
from acc_guard._config.places import Places
from acc_guard._config.settings import Settings
from acc_guard._failures.redact import redact
from acc_guard._llm import Jobs
from acc_guard._memory import tables
from acc_guard._memory.repository import Repository
from acc_guard._memory.tombstones import WHOLE_SCOPE, item_key, prefix_of, text_key
from acc_guard._records.codec import OWNER
from acc_guard._records.episode import Episode, Fact, Trace, fact_id


@dataclass(frozen=True, kw_only=True, slots=True)
class Item:
    """Represents an episode or a fact, in the one form in which both are searched, filed and forgotten."""

    id: str
    kind: str
    """An episode's kind, or a fact's level."""
    text: str
    at: datetime
    source: str
    tags: tuple[str, ...]
    record: Episode | Fact


def item_of(record: Episode | Fact) -> Item:
    kind = record.level if isinstance(record, Fact) else record.kind
    return Item(
        id=record.id,
        kind=kind,
        text=text_of(record),
        at=record.at,
        source=record.source or f"{kind} {record.id}",
        tags=record.tags,
        record=record,
    )


def text_of(record: Episode | Fact) -> str:
    """Return what a record says. A healing cycle says it in several fields."""
    if isinstance(record, Fact) or record.kind != "healing":
        return record.text
    error = next((attempt.error for attempt in record.attempts if attempt.error), "")
    lines = (record.rule or record.text, error and f"Error: {error}", record.objective and f"Task: {record.objective}")
    return "\n".join(filter(None, lines)) or record.evidence or record.signature


@dataclass(frozen=True, kw_only=True)
class AgentRecords:
    """Represents one agent's part of a store, in one scope."""

    repository: Repository
    """This is always a scope's view. The operator's repository is replaced by the owner's view."""
    agent: str
    places: Places
    models: Jobs
    embeddings: Any = None
    asked: Counter[str] | None = None
    """How many questions each job has asked a model. The scopes of one run share it, and so ``memory.model_calls``."""

    def __post_init__(self) -> None:
        if self.repository.scope is None:
            object.__setattr__(self, "repository", self.repository.within(OWNER))

    @classmethod
    def at(cls, repository: Repository, places: Places, chat_models: Any = None, embeddings: Any = None) -> Self:
        jobs = Jobs(chat_models, timeout=repository.settings.models.timeout_seconds)
        return cls(repository=repository, agent=places.agent, places=places, models=jobs, embeddings=embeddings)

    def within(self, scope: str) -> "AgentRecords":
        """Return the same agent's records in another scope."""
        view = self.repository.within(scope)
        return AgentRecords(
            repository=view, agent=self.agent, places=self.places, models=self.models, embeddings=self.embeddings
        )

    def each(self) -> Iterator["AgentRecords"]:
        """Yield the records of each scope that this covers, for work that must not join two scopes' items."""
        yield self

    def grant(self, job: str, wanted: int) -> int:
        """Return how many of these questions to a model this run may still ask, and count them as asked."""
        asked = Counter[str]() if self.asked is None else self.asked
        granted = min(wanted, self.settings.memory.model_calls - asked[job])
        asked[job] += granted
        return granted

    @property
    def store(self) -> Path:
        return self.places.store

    @property
    def scope(self) -> str:
        return self.repository.scope or OWNER

    @property
    def settings(self) -> Settings:
        return self.repository.settings

    @property
    def is_readable(self) -> bool:
        return not (self.repository.history.unreadable or self.repository.records.unreadable)

    @property
    def is_saved(self) -> bool:
        """Whether the store on disk is what this process sees."""
        return self.is_readable and not (self.repository.history.unsaved or self.repository.records.unsaved)

    def episodes(self) -> Iterator[Episode]:
        """Yield the agent's episodes, oldest first."""
        return filter(self._is_ours, self.repository.episodes.own())

    def facts(self) -> Iterator[Fact]:
        return self.repository.facts.within(self.scope).scan(self._place(tables.FACTS))

    def items(self) -> Iterator[Item]:
        return chain(map(item_of, self.episodes()), map(item_of, self.facts()))

    def traces(self) -> dict[str, Trace]:
        """Return the traces by their items' ids. An item that has never been filed or used has none."""
        return {trace.id: trace for trace in self.repository.traces.within(self.scope).scan(self._place(tables.TRACES))}

    def fact(self, id_: str) -> Fact | None:
        return self.repository.facts.within(self.scope).get(self._place(tables.FACTS) + id_)

    def fact_id(self, *content: object) -> str:
        """Return the id of a fact that is made of no one episode. It differs from scope to scope."""
        return fact_id(self.agent, *content, *([] if self.scope == OWNER else [self.scope]))

    def item(self, id_: str) -> Item | None:
        return item if (item := self.readable(id_)) and item.record.scope == self.scope else None

    def readable(self, id_: str) -> Item | None:
        """Return one of its own items, or one of the owner's that it may find and must not change or build on."""
        if (episode := self.repository.episodes.get(id_)) and self._is_ours(episode):
            return item_of(episode)
        return item_of(fact) if (fact := self.repository.facts.get(self._place(tables.FACTS) + id_)) else None

    def trace(self, id_: str) -> Trace | None:
        return self.repository.traces.within(self.scope).get(self._place(tables.TRACES) + id_)

    def change_fact(self, id_: str, change: Callable[[Fact | None], Fact | None]) -> Fact | None:
        return self.repository.facts.update(self._place(tables.FACTS) + id_, change)

    def change_trace(self, id_: str, change: Callable[[Trace], Trace]) -> Trace | None:
        now = _clock.current.now()
        blank = Trace(id=id_, agent=self.agent, updated=now)
        return self.repository.traces.update(
            self._place(tables.TRACES) + id_, lambda old: replace(change(old or blank), updated=now)
        )

    def drop_trace(self, id_: str) -> None:
        self.repository.traces.delete(self._place(tables.TRACES) + id_)

    def _is_ours(self, episode: Episode) -> bool:
        """Return whether an episode is part of the agent's memory. An event is only a line of a log."""
        return episode.agent == self.agent and episode.kind != "event"

    def _place(self, kind: str) -> str:
        return tables.of_agent(kind, self.agent)


@dataclass(frozen=True, kw_only=True)
class AllScopes(AgentRecords):
    """Represents the operator's view, for one command.

    It lists every scope's items, and changes each in its own scope.
    """

    @classmethod
    def of(cls, memory: AgentRecords) -> Self:
        return cls(**vars(memory.within(OWNER)))

    def each(self) -> Iterator[AgentRecords]:
        return map(self.within, self.repository.operator.scopes())

    def episodes(self) -> Iterator[Episode]:
        return filter(self._is_ours, self.repository.operator.episodes)

    def facts(self) -> Iterator[Fact]:
        return self.repository.operator.facts.scan(self._place(tables.FACTS))

    def traces(self) -> dict[str, Trace]:
        return {trace.id: trace for trace in self.repository.operator.traces.scan(self._place(tables.TRACES))}

    def fact(self, id_: str) -> Fact | None:
        return self._holder(id_).fact(id_)

    def item(self, id_: str) -> Item | None:
        return self._holder(id_).item(id_)

    def readable(self, id_: str) -> Item | None:
        return self.item(id_)

    def trace(self, id_: str) -> Trace | None:
        return self._holder(id_).trace(id_)

    def change_trace(self, id_: str, change: Callable[[Trace], Trace]) -> Trace | None:
        return self._holder(id_).change_trace(id_, change)

    def _holder(self, id_: str) -> AgentRecords:
        owner = self.within(OWNER)
        return owner if owner.item(id_) else self.within(self._scopes.get(id_, OWNER))

    @cached_property
    def _scopes(self) -> dict[str, str]:
        return {item.id: item.record.scope for item in self.items()}


class Questions:
    """Asks one job's questions of its model, within the limit for one run."""

    def __init__(self, memory: AgentRecords, job: str, *, may_wait: bool, schema: str = "") -> None:
        self._models, self._schema = memory.models.of(job), schema or f"{job}-reply"
        self._grant = partial(memory.grant, job)
        self._left = memory.settings.memory.model_calls if may_wait and self._models else 0

    @property
    def is_open(self) -> bool:
        return self._left > 0

    def ask(self, question: str, texts: Mapping[str, str]) -> dict[str, Any]:
        """Return the model's answer. It is empty if there is no model, no call left or no answer."""
        if self._left <= 0 or not self._grant(1):
            self._left = 0
            return {}
        self._left -= 1
        return self._models.ask(question, self._schema, texts) or {}


# Tombstones of notes and facts keep the watcher and the evolution from bringing them back.


def mark_forgotten(memory: AgentRecords, item: Item) -> None:
    ids = (item.id, *(item.record.merged if isinstance(item.record, Fact) else ()))
    for key in (text_key(memory.scope, memory.agent, item.text), *(item_key(memory.scope, id_) for id_ in ids)):
        memory.repository.records.update(key, lambda _: {"forgotten": True})


def unforget_text(memory: AgentRecords, text: str) -> bool:
    """Remove the tombstone of a text, which must be redacted already, and return whether it had one."""
    return _remove(memory, text_key(memory.scope, memory.agent, text))


def unforget_id(memory: AgentRecords, id_: str) -> None:
    _remove(memory, item_key(memory.scope, id_))


def was_forgotten(memory: AgentRecords, text: str) -> bool:
    """Return whether a text has been forgotten, however it is spaced, and with or without its secrets."""
    return bool(memory.repository.records.get(text_key(memory.scope, memory.agent, redact(text, limit=sys.maxsize))))


def is_forgotten_id(memory: AgentRecords, id_: str) -> bool:
    return bool(memory.repository.records.get(item_key(memory.scope, id_)))


def forgotten_ids(memory: AgentRecords) -> set[str]:
    """Return the forgotten ids of all agents in this scope. If the whole scope was forgotten, include that time."""
    records, prefix = memory.repository.records, item_key(memory.scope, "")
    whole = records.get(prefix_of(memory.scope) + WHOLE_SCOPE)
    return {key.removeprefix(prefix) for key, _ in records.scan(prefix)} | ({whole["at"]} if whole else set())


def _remove(memory: AgentRecords, key: str) -> bool:
    if is_there := bool(memory.repository.records.get(key)):
        memory.repository.records.update(key, lambda _: None)
    return is_there
