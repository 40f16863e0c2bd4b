"""Which content has been sent before. It is history, and is kept as long as episodes are."""

from collections.abc import Iterable
from datetime import date, datetime, timedelta
from weakref import WeakKeyDictionary

from acc_guard import _clock
from acc_guard._faults import log
from acc_guard._patterns import keys
from acc_guard._patterns.repository import Repository
from acc_guard._patterns.shelf import Shelf
from acc_guard._records.delivery import Delivery

_pruned_on = WeakKeyDictionary[Repository, date]()


class Deliveries:
    def __init__(self, repository: Repository) -> None:
        self._repository = repository.operator
        self._shelf = Shelf(Delivery, repository.history, lambda error: log.warning("%s. It is left as it is.", error))
        self._keep = timedelta(days=repository.settings.storage.episode_days)

    def first_sent(self, fingerprint: str) -> datetime | None:
        delivery = self._current(self._shelf.get(keys.DELIVERIES + fingerprint), _clock.current.now())
        return delivery.at if delivery else None

    def remember(self, fingerprints: Iterable[str]) -> None:
        now = _clock.current.now()
        for fingerprint in fingerprints:
            self._keep_first(Delivery(id=fingerprint, at=now))
        # Keys are in no order of time, so pruning reads them all: once a day is enough.
        if _pruned_on.get(self._repository) != now.date():
            _pruned_on[self._repository] = now.date()
            self.prune()

    def prune(self) -> int:
        now = _clock.current.now()
        old = [each.id for each in self._shelf.scan(keys.DELIVERIES) if not self._current(each, now)]
        for id_ in old:
            self._shelf.update(keys.DELIVERIES + id_, lambda stored: self._current(stored, now))
        return len(old)

    def _keep_first(self, new: Delivery) -> None:
        self._shelf.update(keys.DELIVERIES + new.id, lambda stored: self._current(stored, new.at) or new)

    def _current(self, delivery: Delivery | None, now: datetime) -> Delivery | None:
        return delivery if delivery and now - delivery.at <= self._keep else None
