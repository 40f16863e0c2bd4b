"""What has happened, in order."""

import heapq
from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import timedelta
from itertools import islice
from typing import Any

from acc_guard import _clock
from acc_guard._patterns import keys
from acc_guard._patterns.shelf import Shelf
from acc_guard._records.episode import Episode, episode_id
from acc_guard._records.pattern import Pattern

_PRUNE_EVERY = 50
_PRUNE_AT_MOST = 2 * _PRUNE_EVERY
_PLACES = (keys.EPISODES, keys.KEPT_EPISODES)


class EpisodeLog:
    def __init__(self, shelf: Shelf[Episode], days: float) -> None:
        self._shelf = shelf
        self._days = days
        self._written = 0

    def __iter__(self) -> Iterator[Episode]:
        """Oldest first."""
        return heapq.merge(*map(self._shelf.scan, _PLACES), key=lambda episode: episode.id)

    def get(self, id_: str) -> Episode | None:
        return next(filter(None, (self._shelf.get(place + id_) for place in _PLACES)), None)

    def add(self, episode: Episode) -> None:
        self._shelf.update(keys.of_episode(episode.id, episode.kind, episode.source), lambda _: episode)
        if self._written % _PRUNE_EVERY == 0:
            # A little at a time, since a tool call is waiting; still faster than episodes arrive.
            self.prune(at_most=_PRUNE_AT_MOST)
        self._written += 1

    def add_event(self, name: str, data: Mapping[str, Any], *, agent: str, about: Pattern | None = None) -> Episode:
        """``name`` and ``data`` must be redacted already. An event ``about`` a pattern is forgotten with it."""
        now = _clock.current.now()
        event = Episode(id=episode_id(now), kind="event", at=now, agent=agent, text=name, data=data)
        if about:
            event = replace(event, tool=about.tool, signature=about.signature)
        self.add(event)
        return event

    def delete(self, id_: str) -> None:
        for place in _PLACES:
            self._shelf.delete(place + id_)

    def prune(self, *, at_most: int | None = None) -> int:
        """Remove those that are past their days, and say how many."""
        before, removed = _clock.current.now() - timedelta(days=self._days), 0
        for episode in islice(self._shelf.scan(keys.EPISODES), at_most):
            if episode.at >= before:
                break
            self._shelf.delete(keys.EPISODES + episode.id)
            removed += 1
        return removed
