"""The patterns that are worth a line in a briefing, kept ahead so that a briefing need not read them all.

It is a view: a reader checks each pattern itself, and :meth:`Shortlist.rebuild` makes it anew.
"""

import heapq
import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from typing import Any

from acc_guard._config.settings import Settings
from acc_guard._errors import RecordError
from acc_guard._patterns import keys, life
from acc_guard._records.codec import Json, digest
from acc_guard._records.pattern import Pattern
from acc_guard._records.severity import Severity, level
from acc_guard._store.base import Store

PER_TOOL = 50
_PREFIX = keys.LOCAL + "shortlist/"
_DAY, _HOUR = 86_400, 3600
_PER_LEVEL = 1_000_000
_DAYS_PER_DOUBLING = 7
_DAYS_FOR_A_LESSON = 14
_DAYS_FOR_A_REGRESSION = 60

_Row = list[Any]
"""A pattern's id, its score, and the time until which it is listed."""


class Shortlist:
    def __init__(self, store: Store, settings: Settings) -> None:
        self._store = store
        self._settings = settings

    def best(self, tools: Collection[str | None] | None, now: datetime) -> dict[Severity, Iterator[str]]:
        """The ids of the critical patterns and of the warnings, most useful first. None stands for all tools."""
        if tools is None:
            lists = [rows for _, bucket in self._store.scan(_PREFIX) for rows in bucket.values()]
        else:
            lists = [self._bucket(_key(tool)).get(tool or "") for tool in set(tools)]
        moment, threshold = now.timestamp(), level(Severity.CRITICAL) * _PER_LEVEL

        def ids(*, critical: bool) -> Iterator[str]:
            # Each list is in order, and a reader stops after the first few of all.
            wanted = ((row for row in _sound(each) if (row[1] >= threshold) == critical) for each in lists)
            yield from (row[0] for row in heapq.merge(*wanted, key=_rank) if row[2] > moment)

        return {Severity.CRITICAL: ids(critical=True), Severity.WARNING: ids(critical=False)}

    def is_worthy(self, pattern: Pattern, now: datetime) -> bool:
        if pattern.resolved_at or pattern.severity is Severity.NORMAL or life.heals_itself(pattern):
            return False
        if life.says_nothing(pattern):
            return False
        # An agent can do nothing about its own model's errors.
        return not (pattern.tool or "").startswith("model:") and self._until(pattern) > now.timestamp()

    def note(self, pattern: Pattern, now: datetime) -> None:
        """After a change to the pattern."""
        if pattern.severity is Severity.NORMAL:
            return
        row, tool = self._row(pattern) if self.is_worthy(pattern, now) else None, pattern.tool or ""

        def change(bucket: Json | None) -> Json | None:
            others = [old for old in _sound((bucket or {}).get(tool)) if old[0] != pattern.id]
            rows = _top([each for each in (*others, row) if each and each[2] > now.timestamp()])
            return {name: kept for name, kept in {**(bucket or {}), tool: rows}.items() if kept} or None

        self._write(_key(tool), change)

    def rebuild(self, patterns: Iterable[Pattern], now: datetime) -> None:
        """From all the patterns there are."""
        buckets = defaultdict[str, dict[str, list[_Row]]](dict, {key: {} for key, _ in self._store.scan(_PREFIX)})
        for pattern in patterns:
            if self.is_worthy(pattern, now):
                buckets[_key(pattern.tool)].setdefault(pattern.tool or "", []).append(self._row(pattern))
        for key, bucket in buckets.items():
            made = {tool: _top(rows) for tool, rows in bucket.items()} or None
            self._write(key, lambda _, made=made: made)

    def _write(self, key: str, change: Any) -> None:
        try:
            stored = self._store.get(key)
        except RecordError:
            return
        if change(stored) != stored:
            self._store.update(key, change)

    def _bucket(self, key: str) -> Json:
        with suppress(RecordError):
            return self._store.get(key) or {}
        return {}

    def _row(self, pattern: Pattern) -> _Row:
        """The score is in days, and recency is part of it, so the order stays right as time passes."""
        score = (
            level(pattern.severity) * _PER_LEVEL
            + min(max(pattern.last_seen.timestamp() / _DAY, 0), _PER_LEVEL / 2)
            + _DAYS_PER_DOUBLING * math.log2(max(pattern.count, 1))
            + _DAYS_FOR_A_LESSON * bool(pattern.mitigation)
            + _DAYS_FOR_A_REGRESSION * bool(pattern.regressions)
        )
        # Rounded, so that most failures change nothing here.
        return [pattern.id, round(score, 1), math.ceil(self._until(pattern) / _HOUR) * _HOUR]

    def _until(self, pattern: Pattern) -> float:
        if pattern.transient and not pattern.mitigation:
            # Its tool may never be called again, so after a while it is taken to be over.
            return pattern.last_seen.timestamp() + self._settings.briefing.outage_hours * _HOUR
        return life.resolves_at(pattern, self._settings.patterns).timestamp()


def _key(tool: str | None) -> str:
    """Tools share 256 records, which bounds the reads for a briefing of all tools."""
    return _PREFIX + digest(tool or "", length=2)


def _rank(row: _Row) -> tuple[float, str]:
    return -row[1], row[0]


def _top(rows: list[_Row]) -> list[_Row]:
    return sorted(rows, key=_rank)[:PER_TOOL]


def _sound(rows: object) -> Iterator[_Row]:
    for row in rows if type(rows) is list else ():
        if type(row) is list and list(map(type, row)) == [str, float, int]:
            yield row
