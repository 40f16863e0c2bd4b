"""Pruning the scopes other than the owner's. Their counts lie in the shared records, and stay."""

import os
from collections import defaultdict
from collections.abc import Iterable
from datetime import timedelta

from acc_guard import _clock
from acc_guard._patterns import keys
from acc_guard._records.codec import Json, to_json
from acc_guard._records.scope import is_of_conversation
from acc_guard._store.base import Store

_SWEEP_EVERY = 50
_TIMES = ("at", "updated", "last_seen")


class Retention:
    def __init__(self, records: Store, history: Store, days: float) -> None:
        self._records, self._history = records, history
        self._days = days
        self._until_sweep = _SWEEP_EVERY

    def count(self, added: int) -> None:
        """Now and then, prune one in 256 of the scopes: a server may never run its upkeep, and a call is waiting."""
        self._until_sweep -= added
        if self._until_sweep <= 0:
            self._until_sweep = _SWEEP_EVERY
            self.prune(keys.SCOPES + os.urandom(1).hex())

    def prune(self, prefix: str = keys.SCOPES) -> int:
        """Remove the episodes that are past their days, and say how many.

        An unscoped conversation that has been quiet for as long loses all that it has, since nobody will enter it.
        """
        before = to_json(_clock.current.now() - timedelta(days=self._days))
        latest, old = defaultdict[str, str](str), list[tuple[str, Json]]()
        for store in (self._records, self._history):
            for key, data in store.scan(prefix):
                scope, time = str(data.get("scope")), max(str(data.get(name) or "") for name in _TIMES)
                latest[scope] = max(latest[scope], time)
                if time < before and keys.plain(key).startswith(keys.EPISODES):
                    old.append((key, data))
        for key, data in old:
            scope, id_ = str(data.get("scope")), str(data.get("id"))
            trace = keys.within(scope, keys.of_agent(keys.TRACES, str(data.get("agent"))) + id_)
            if self._records.get(trace) and not self._history.get(keys.within(scope, keys.KEPT_EPISODES + id_)):
                _delete(self._records, [trace])
            _delete(self._history, [key])
        for scope in (scope for scope, time in latest.items() if time < before and is_of_conversation(scope)):
            for store in (self._records, self._history):
                _delete(store, [key for place in keys.prefixes_of(scope) for key, _ in store.scan(place)])
        return len(old)


def _delete(store: Store, gone: Iterable[str]) -> None:
    if changes := dict.fromkeys(gone, lambda _: None):
        store.update_all(changes)
