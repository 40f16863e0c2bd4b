"""Stores episodes in order of time, and prunes those that are past their days.

Cycles and events are pruned. Notes, corrections, imports and the cycles that facts cite lie under another prefix, and
are kept.
"""

import heapq
import os
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from copy import copy
from dataclasses import replace
from datetime import timedelta
from itertools import groupby, islice
from typing import Any

from acc_guard import _clock
from acc_guard._failures.untrusted import without_joiners
from acc_guard._memory import tables
from acc_guard._memory.tables import ScopedTable
from acc_guard._records.codec import OWNER, Json, digest, is_of_conversation, to_json
from acc_guard._records.episode import Episode, Trace, episode_id
from acc_guard._records.pattern import Pattern
from acc_guard._store.base import Store

_PRUNE_EVERY = 50
_PLACES = (tables.KEPT_EPISODES, tables.EPISODES)
"""The first outranks the second, in case a process was killed while it moved an episode."""
_KEPT = "kept"
_SWEEP_EVERY = 50
_TIMES = ("at", "updated", "last_seen")


class Retention:
    """Prunes the scopes other than the owner's. Their counts lie in the shared records, and stay."""

    def __init__(self, records: Store, history: Store, days: float) -> None:
        self._records, self._history = records, history
        self._days = days
        self._until_sweep = _SWEEP_EVERY

    def count(self, added: int) -> None:
        """Now and then, prune one in 256 of the scopes. A server may never run its upkeep, but a call is waiting."""
        self._until_sweep -= added
        if self._until_sweep <= 0:
            self._until_sweep = _SWEEP_EVERY
            self.prune(tables.SCOPES + os.urandom(1).hex())

    def prune(self, prefix: str = tables.SCOPES) -> int:
        """Remove the episodes that are past their days, and return how many there were.

        An unscoped conversation that has been quiet for as long loses all its records, since nobody will resume it.
        """
        before = to_json(_clock.current.now() - timedelta(days=self._days))
        latest, old = defaultdict[str, str](str), list[tuple[str, Json]]()
        for store in (self._records, self._history):
            for key, data in store.scan(prefix):
                scope, time = str(data.get("scope")), max(str(data.get(name) or "") for name in _TIMES)
                latest[scope] = max(latest[scope], time)
                if time < before and tables.plain(key).startswith(tables.EPISODES):
                    old.append((key, data))
        for key, data in old:
            scope, id_ = str(data.get("scope")), str(data.get("id"))
            trace = tables.within(scope, tables.of_agent(tables.TRACES, str(data.get("agent"))) + id_)
            if not self._history.get(tables.within(scope, tables.KEPT_EPISODES + id_)):
                tables.delete_keys(self._records, [trace])
            tables.delete_keys(self._history, [key])
        for scope in (scope for scope, time in latest.items() if time < before and is_of_conversation(scope)):
            for store in (self._records, self._history):
                tables.delete_keys(store, [key for place in tables.prefixes_of(scope) for key, _ in store.scan(place)])
        return len(old)


def key_of(id_: str, kind: object, source: object, data: object) -> str:
    """Return an episode's key. It depends on the record alone, so a kept episode is kept wherever it is imported."""
    is_kept = kind == "healing" and isinstance(data, Mapping) and data.get(_KEPT) is True
    is_pruned = kind in ("healing", "event") and not source and not is_kept
    return (tables.EPISODES if is_pruned else tables.KEPT_EPISODES) + id_


class EpisodeLog:
    """Reads and writes the episodes of one scope, or of all scopes for the operator."""

    def __init__(
        self, table: ScopedTable[Episode], traces: ScopedTable[Trace], days: float, retention: Retention
    ) -> None:
        self._retention = retention
        self._table = table
        self._traces = traces
        self._days = days
        self._until_pruning = 0

    def __iter__(self) -> Iterator[Episode]:
        """Yield the episodes, oldest first."""
        scope = self._table.scope
        own = self._table.within(scope or OWNER)
        places: list[Iterable[Episode]] = [own.scan(place) for place in _PLACES]
        if scope is None:
            places += [sorted(self._table.of_others(place), key=_identity) for place in _PLACES]
        elif is_of_conversation(scope):
            places.append(self._table.of_others(tables.KEPT_EPISODES))
        return (next(copies) for _, copies in groupby(heapq.merge(*places, key=_identity), key=_identity))

    def own(self) -> "EpisodeLog":
        """Return the log of this scope's own episodes, without those that it may read beside them."""
        log = copy(self)
        log._table = self._table.within(self._table.scope or OWNER)
        return log

    def where(self, is_wanted: Callable[[Json], object]) -> "EpisodeLog":
        """Return the log of the episodes whose stored JSON is wanted. Decoding the others takes most of a scan."""
        log = copy(self)
        log._table = self._table.where(is_wanted)
        return log

    def get(self, id_: str) -> Episode | None:
        return next(filter(None, (self._table.get(place + id_) for place in _PLACES)), None)

    def add(self, *episodes: Episode) -> None:
        if not episodes:
            return
        self._table.put({_key(episode): episode for episode in episodes})
        if self._table.scope not in (None, OWNER):
            self._retention.count(len(episodes))
        self._until_pruning -= len(episodes)
        if self._until_pruning < 0:
            # A little at a time, since a tool call is waiting; still faster than episodes arrive.
            self.prune(at_most=2 * (_PRUNE_EVERY + len(episodes) - 1))
            self._until_pruning = _PRUNE_EVERY - 1

    def add_event(self, name: str, data: Mapping[str, Any], *, agent: str) -> Episode:
        """Store an event and return it. ``name`` and ``data`` must be redacted already."""
        self.add(event := _event(name, data, agent))
        return event

    def amend(self, id_: str, change: Callable[[Episode | None], Episode | None]) -> Episode | None:
        """Change an episode that is never pruned, such as a note."""
        return self._table.update(tables.KEPT_EPISODES + id_, change)

    def keep(self, id_: str) -> None:
        """Keep a healing cycle from ever being pruned."""
        if (episode := self._table.get(tables.EPISODES + id_)) and episode.kind == "healing":
            self.amend(id_, lambda old: old or replace(episode, data={**episode.data, _KEPT: True}))
            self._table.delete(tables.EPISODES + id_)

    def note(self, agent: str, text: str) -> Episode | None:
        """Return the agent's note with exactly this text."""
        id_ = _claimant(self._table.store.get(self._marker(agent, text)))
        found = self.get(id_) if id_ else None
        return found if found and is_note_of(found, agent, text) else None

    def claim(self, note: Episode, *, instead_of: str | None = None) -> str:
        """Return the id that all processes use for this note's text, which is its own unless another came first."""
        key = self._marker(note.agent, note.text)

        def change(marker: Json | None) -> Json | None:
            return {"id": note.id} if _claimant(marker) in (None, instead_of) else marker

        return _claimant(self._table.store.update(key, change)) or note.id

    def adopt(self, note: Episode) -> None:
        """Let later repeats find a note that was stored by other means."""
        if self.note(note.agent, note.text) is None:
            self.claim(note, instead_of=self.claim(note))

    def delete(self, id_: str) -> None:
        """Delete an episode and its trace. The episode goes last, so that an interrupted run can be repeated."""
        if episode := self.get(id_):
            self._drop_trace(episode)
            if episode.kind == "note":
                marker = self._marker(episode.agent, episode.text)
                self._table.store.update(marker, lambda old: None if _claimant(old) == id_ else old)
        for place in reversed(_PLACES):
            self._table.delete(place + id_)

    def prune(self, *, at_most: int | None = None) -> int:
        """Remove the episodes that are past their days, and return how many. The operator does so in every scope."""
        before, removed = _clock.current.now() - timedelta(days=self._days), 0
        for episode in islice(self._table.within(self._table.scope or OWNER).scan(tables.EPISODES), at_most):
            if episode.at >= before:
                break
            if self._table.get(tables.KEPT_EPISODES + episode.id) is None:
                self._drop_trace(episode)
                removed += 1
            self._table.delete(tables.EPISODES + episode.id)
        is_whole = self._table.scope is None and at_most is None
        return removed + self._retention.prune() if is_whole else removed

    def _marker(self, agent: str, text: str) -> str:
        return self._table.key(tables.NOTE_MARKERS + digest(agent, _exact(text), length=32))

    def _drop_trace(self, episode: Episode) -> None:
        if self._traces.get(key := tables.of_agent(tables.TRACES, episode.agent) + episode.id):
            self._traces.delete(key)


def event_about(pattern: Pattern, name: str, *, agent: str, **fields: object) -> Episode:
    """Return an event that belongs to a pattern, and is forgotten with it."""
    data = {"pattern": pattern.signature, **({"tool": pattern.tool} if pattern.tool else {}), **fields}
    return _event(name, data, agent, tool=pattern.tool, signature=pattern.signature)


def _event(name: str, data: Mapping[str, Any], agent: str, **about: Any) -> Episode:
    now = _clock.current.now()
    return Episode(id=episode_id(now), kind="event", at=now, agent=agent, text=name, data=data, **about)


def is_note_of(episode: Episode, agent: str, text: str) -> bool:
    return (episode.kind, episode.agent, _exact(episode.text)) == ("note", agent, _exact(text))


def _exact(text: str) -> str:
    return unicodedata.normalize("NFC", without_joiners(text).strip())


def _claimant(marker: Json | None) -> str | None:
    id_ = marker.get("id") if marker else None
    return id_ if isinstance(id_, str) else None


def _key(episode: Episode) -> str:
    return key_of(episode.id, episode.kind, episode.source, episode.data)


def _identity(episode: Episode) -> tuple[str, str]:
    return episode.id, episode.scope
