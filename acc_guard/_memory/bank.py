"""One agent's part of a store, in one scope."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any, Self

from acc_guard import _clock
from acc_guard._config.places import Places
from acc_guard._config.settings import Settings
from acc_guard._llm import Jobs
from acc_guard._memory.items import Item, is_memory, item_of
from acc_guard._patterns import keys
from acc_guard._patterns.repository import Repository
from acc_guard._records.episode import Episode
from acc_guard._records.fact import Fact, fact_id
from acc_guard._records.scope import OWNER
from acc_guard._records.trace import Trace


@dataclass(frozen=True, kw_only=True)
class Bank:
    """Every layer reads through it, and so meets no other agent's records, and no other scope's."""

    repository: Repository
    """Always a scope's view. Given the operator's repository, the bank is the owner's."""
    agent: str
    places: Places
    models: Jobs
    embeddings: Any = None
    asked: Counter[str] | None = None
    """The questions to models by job, where the banks of one run share ``memory.model_calls``."""

    def __post_init__(self) -> None:
        if self.repository.scope is None:
            object.__setattr__(self, "repository", self.repository.within(OWNER))

    @classmethod
    def at(cls, repository: Repository, places: Places, chat_models: Any = None, embeddings: Any = None) -> Self:
        jobs = Jobs(chat_models, timeout=repository.settings.models.timeout_seconds)
        return cls(repository=repository, agent=places.agent, places=places, models=jobs, embeddings=embeddings)

    def within(self, scope: str) -> "Bank":
        """Return the same agent's bank in another scope."""
        view = self.repository.within(scope)
        return Bank(
            repository=view, agent=self.agent, places=self.places, models=self.models, embeddings=self.embeddings
        )

    def each(self) -> Iterator["Bank"]:
        """Yield one bank for each scope that this one covers, for work that must not join two scopes' items."""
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
        """Oldest first."""
        return filter(self._is_ours, self.repository.episodes.own())

    def facts(self) -> Iterator[Fact]:
        return self.repository.facts.within(self.scope).scan(self._place(keys.FACTS))

    def items(self) -> Iterator[Item]:
        return chain(map(item_of, self.episodes()), map(item_of, self.facts()))

    def traces(self) -> dict[str, Trace]:
        """By their items' ids. An item that nothing has happened to has none."""
        return {trace.id: trace for trace in self.repository.traces.within(self.scope).scan(self._place(keys.TRACES))}

    def fact(self, id_: str) -> Fact | None:
        return self.repository.facts.within(self.scope).get(self._place(keys.FACTS) + id_)

    def fact_id(self, *content: object) -> str:
        """Return the id of a fact that is made of no one episode. It differs from scope to scope."""
        return fact_id(self.agent, *content, *([] if self.scope == OWNER else [self.scope]))

    def item(self, id_: str) -> Item | None:
        return item if (item := self.readable(id_)) and item.record.scope == self.scope else None

    def readable(self, id_: str) -> Item | None:
        """Return one of its own items, or one of the owner's that it may find and must not change or build on."""
        if (episode := self.repository.episodes.get(id_)) and self._is_ours(episode):
            return item_of(episode)
        return item_of(fact) if (fact := self.repository.facts.get(self._place(keys.FACTS) + id_)) else None

    def trace(self, id_: str) -> Trace | None:
        return self.repository.traces.within(self.scope).get(self._place(keys.TRACES) + id_)

    def change_fact(self, id_: str, change: Callable[[Fact | None], Fact | None]) -> Fact | None:
        return self.repository.facts.update(self._place(keys.FACTS) + id_, change)

    def change_trace(self, id_: str, change: Callable[[Trace], Trace]) -> Trace | None:
        now = _clock.current.now()
        blank = Trace(id=id_, agent=self.agent, updated=now)
        return self.repository.traces.update(
            self._place(keys.TRACES) + id_, lambda old: replace(change(old or blank), updated=now)
        )

    def drop_trace(self, id_: str) -> None:
        self.repository.traces.delete(self._place(keys.TRACES) + id_)

    def _is_ours(self, episode: Episode) -> bool:
        return episode.agent == self.agent and is_memory(episode)

    def _place(self, kind: str) -> str:
        return keys.of_agent(kind, self.agent)
