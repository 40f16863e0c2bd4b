"""What the healing cycle runs against in an audit: no store, the recorded time, and no log."""

import logging
import math
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

from acc_guard import _clock
from acc_guard._config.places import Places
from acc_guard._config.settings import Settings
from acc_guard._core import Core
from acc_guard._faults import log
from acc_guard._healing.writes.ledger import Ledger
from acc_guard._llm import Models
from acc_guard._patterns.fixbook import FixBook
from acc_guard._patterns.repository import Repository
from acc_guard._patterns.shelf import Shelf
from acc_guard._records.codec import Json
from acc_guard._records.failure import Failure
from acc_guard._records.fix import Fix
from acc_guard._records.report import Report
from acc_guard._store.base import Changes, Update

_FIXES_PER_TOOL = 64
_TOOLS_WITH_FIXES = 200


class _NoStore:
    unreadable = unsaved = False

    def get(self, key: str) -> Json | None:
        return None

    def changes(self, cursor: str) -> Changes:
        return Changes("", None)

    def update(self, key: str, change: Update) -> Json | None:
        return change(None)

    def update_all(self, changes: Mapping[str, Update]) -> None:
        pass

    def scan(self, prefix: str) -> Iterator[tuple[str, Json]]:
        return iter(())

    def close(self) -> None:
        pass


class _LatestFixes(Shelf[Fix]):
    """Bounded, since each failure reads all the fixes of its tool."""

    def __init__(self) -> None:
        super().__init__(Fix, _NoStore(), lambda _: None)
        self._by_tool = OrderedDict[str, dict[str, Fix]]()

    def scan(self, prefix: str) -> Iterator[Fix]:
        return iter(list(self._by_tool.get(prefix, {}).values()))

    def update(self, key: str, change: Callable[[Fix | None], Fix | None]) -> Fix | None:
        prefix = key[: key.rindex("/") + 1]
        fixes = self._by_tool[prefix] = self._by_tool.pop(prefix, {})
        if fix := change(fixes.pop(key, None)):
            fixes[key] = fix
        if len(fixes) > _FIXES_PER_TOOL:
            del fixes[min(fixes, key=lambda old: fixes[old].wins - fixes[old].losses)]
        if len(self._by_tool) > _TOOLS_WITH_FIXES:
            self._by_tool.popitem(last=False)
        return fix

    def delete(self, key: str) -> None:
        self.update(key, lambda _: None)


class Memory:
    """Holds what a cycle hands over until the audit knows whether it has met that call before."""

    def __init__(self, settings: Settings) -> None:
        self.fixbook = FixBook(_LatestFixes(), settings.learning)
        self._reports: list[Report] = []

    def within(self, scope: str) -> "Memory":
        return self

    def fixes(self, tool: str) -> Sequence[Fix]:
        return self.fixbook.of_tool(tool)

    def save(self, report: Report) -> None:
        self._reports.append(report)

    def lesson_for(self, failure: Failure) -> str | None:
        return None

    def take(self) -> list[Report]:
        reports, self._reports = self._reports, []
        return reports


def core_for(settings: Settings, memory: Memory) -> Core:
    """A guard with the user's settings, and no rule, note or file."""
    repository = Repository(_NoStore(), _NoStore(), settings, lambda _: None)
    repository.watch.stale_at = math.inf
    return Core(
        settings=settings,
        memory=memory,
        watch=repository.watch,
        recall=lambda *_: None,
        ledger=Ledger(None, settings),
        store="audit",
        agent="audit",
        repository=repository,
        workspace=Path(),
        places=Places(Path(), Path(), "audit"),
        models=Models(timeout=settings.models.timeout_seconds),
    )


class _Stopped(_clock.Clock):
    def __init__(self, at: datetime) -> None:
        self._at = at

    def now(self) -> datetime:
        return self._at

    def monotonic(self) -> float:
        return self._at.timestamp()


@contextmanager
def back_at(at: datetime) -> Iterator[None]:
    """Stop the process's clock at a recorded moment. Only a fault of our own is logged meanwhile."""

    def is_fault(record: logging.LogRecord) -> bool:
        return record.levelno >= logging.ERROR

    before, _clock.current = _clock.current, _Stopped(at)
    log.addFilter(is_fault)
    try:
        yield
    finally:
        log.removeFilter(is_fault)
        _clock.current = before
