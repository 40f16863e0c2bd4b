"""The operator's sight of one agent's memory."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from acc_guard._memory.bank import Bank
from acc_guard._memory.items import Item
from acc_guard._patterns import keys
from acc_guard._records.episode import Episode
from acc_guard._records.fact import Fact
from acc_guard._records.scope import OWNER
from acc_guard._records.trace import Trace


@dataclass(frozen=True, kw_only=True)
class AllScopes(Bank):
    """It lists every scope's items, and changes each in its own scope. It lasts for one command."""

    @classmethod
    def of(cls, bank: Bank) -> Self:
        return cls(**vars(bank.within(OWNER)))

    def each(self) -> Iterator[Bank]:
        return map(self.within, self.repository.operator.scopes())

    def episodes(self) -> Iterator[Episode]:
        return filter(self._is_ours, self.repository.operator.episodes)

    def facts(self) -> Iterator[Fact]:
        return self.repository.operator.facts.scan(self._place(keys.FACTS))

    def traces(self) -> dict[str, Trace]:
        return {trace.id: trace for trace in self.repository.operator.traces.scan(self._place(keys.TRACES))}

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

    def _holder(self, id_: str) -> Bank:
        owner = self.within(OWNER)
        return owner if owner.item(id_) else self.within(self._scopes.get(id_, OWNER))

    @cached_property
    def _scopes(self) -> dict[str, str]:
        return {item.id: item.record.scope for item in self.items()}
