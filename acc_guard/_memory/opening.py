"""Opens the repository in a folder, which may be this machine's copy of a shared store."""

from collections.abc import Callable, Set
from functools import partial
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

from acc_guard._config.places import Places
from acc_guard._config.settings import Settings
from acc_guard._faults import log
from acc_guard._memory.repository import Repository
from acc_guard._memory.rules import RuleCopy
from acc_guard._records.errors import RecordError, StoreError
from acc_guard._store.base import FILES, Store, TolerantStore
from acc_guard._store.disk import DiskStore

if TYPE_CHECKING:
    from acc_guard._store.shared.replica import Replica

OnDamage = Callable[[StoreError], None]
_replicas: "WeakValueDictionary[object, Replica]" = WeakValueDictionary()


def open_for_tools(places: Places, settings: Settings, *, follows: bool = True) -> Repository:
    """Return a repository that never raises StoreError, but warns once and carries on in memory."""
    warned: set[type] = set()

    def warn_once(error: StoreError) -> None:
        if type(error) in warned:
            return
        warned.add(type(error))
        if isinstance(error, RecordError):
            message = "In the store %s, %s. It is left as it is; `acc-guard doctor --fix` repairs it."
            log.warning(message, places.store, error)
        else:
            log.warning(
                "The store cannot be used (%s). Carrying on in memory; no file is deleted. See `acc-guard doctor`.",
                error,
            )

    replica = replica_at(places, settings) if follows else None
    records, episodes = (TolerantStore(store, warn_once) for store in _stores(places, settings, warn_once, replica))
    return Repository(records, episodes, settings, warn_once, replica, _rule_copy(places))


def open_for_commands(places: Places, settings: Settings, on_damage: OnDamage, *, follows: bool = True) -> Repository:
    """Return a repository that raises StoreError, since a command must not report a change that was never stored."""
    replica = replica_at(places, settings) if follows else None
    records, episodes = _stores(places, settings, on_damage, replica)
    return Repository(records, episodes, settings, on_damage, replica, _rule_copy(places))


def open_for_intake(places: Places, settings: Settings, on_damage: OnDamage) -> Repository:
    """Return a repository for counting what files hold. It raises StoreError, and writes straight to any server."""
    if replica := replica_at(places, settings):
        from acc_guard._store.shared.stores import DirectStore

        files: list[Store] = [DirectStore(replica, name, settings.storage.timeout_seconds, on_damage) for name in FILES]
    else:
        files = _stores(places, settings, on_damage, None)
    return Repository(files[0], files[1], settings, on_damage)


def replica_at(places: Places, settings: Settings) -> "Replica | None":
    """Return the process's one copy of the shared store, if any."""
    if places.server is None:
        return None
    from acc_guard._memory.tombstones import after_forgetting
    from acc_guard._store.shared.replica import Replica

    after_sync = partial(_after_sync, places, settings)
    made = Replica(places.store, places.server, settings.storage, after_sync, after_forgetting)
    return _replicas.setdefault((places.store, places.server), made)


def _stores(places: Places, settings: Settings, on_damage: OnDamage, replica: "Replica | None") -> list[Store]:
    open_file = partial(DiskStore, places.store, timeout=settings.storage.timeout_seconds, on_damage=on_damage)
    if places.server is None:
        return [open_file(name, set_up=lambda _: places.note_agent()) for name in FILES]
    from acc_guard._store.shared import outbox

    if replica is None:
        return [open_file(name, set_up=outbox.set_up) for name in FILES]
    from acc_guard._store.shared.stores import FollowedStore

    return [FollowedStore(replica, name, settings.storage.timeout_seconds, on_damage) for name in FILES]


def _rule_copy(places: Places) -> RuleCopy:
    return RuleCopy(places.store, is_shared=places.server is not None)


def _after_sync(places: Places, settings: Settings, records: Store, history: Store, changed: Set[str]) -> None:
    """Bring this machine's views and files in step with the records that a sync has changed."""
    if changed:
        Repository(records, history, settings, lambda _: None, None, _rule_copy(places)).follow_changes(changed)
    from acc_guard._memory import tombstones
    from acc_guard._store import task_counts
    from acc_guard._store.shared.replica import run_job

    task_counts.publish(places.store, records)
    tombstones.follow_in_store(places.store, records, history, changed, settings.storage.timeout_seconds)
    # Clearing the workspace's files needs the whole guard, which a child process loads in place of this sync thread.
    clear_files = partial(run_job, "acc_guard._guard.forgetting_files:follow", places, settings)
    tombstones.follow_in_files(places.store, changed, clear_files)
