"""One agent's part of a store."""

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
from acc_guard._records.fact import Fact
from acc_guard._records.trace import Trace


@dataclass(frozen=True, kw_only=True)
class Bank:
    """Every layer reads through it, and so meets no other agent's records."""

    repository: Repository
    agent: str
    store: Path
    models: Jobs
    embeddings: Any = None

    @classmethod
    def at(cls, repository: Repository, places: Places, chat_models: Any = None, embeddings: Any = None) -> Self:
        jobs = Jobs(chat_models, timeout=repository.settings.models.timeout_seconds)
        return cls(repository=repository, agent=places.agent, store=places.store, models=jobs, embeddings=embeddings)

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
        return filter(self._owns, self.repository.episodes)

    def facts(self) -> Iterator[Fact]:
        return self.repository.facts.scan(self._place(keys.FACTS))

    def items(self) -> Iterator[Item]:
        return chain(map(item_of, self.episodes()), map(item_of, self.facts()))

    def traces(self) -> dict[str, Trace]:
        """By their items' ids. An item that nothing has happened to has none."""
        return {trace.id: trace for trace in self.repository.traces.scan(self._place(keys.TRACES))}

    def fact(self, id_: str) -> Fact | None:
        return self.repository.facts.get(self._place(keys.FACTS) + id_)

    def item(self, id_: str) -> Item | None:
        if (episode := self.repository.episodes.get(id_)) and self._owns(episode):
            return item_of(episode)
        return item_of(fact) if (fact := self.fact(id_)) else None

    def trace(self, id_: str) -> Trace | None:
        return self.repository.traces.get(self._place(keys.TRACES) + id_)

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

    def _owns(self, episode: Episode) -> bool:
        return episode.agent == self.agent and is_memory(episode)

    def _place(self, kind: str) -> str:
        return keys.of_agent(kind, self.agent)
