"""Opening the ledger that lives in a folder."""

from collections.abc import Callable
from pathlib import Path

from acc_guard._config.settings import Settings
from acc_guard._errors import RecordError, StoreError
from acc_guard._faults import log
from acc_guard._patterns.ledger import Ledger
from acc_guard._store.base import Store
from acc_guard._store.disk import DiskStore
from acc_guard._store.tolerant import TolerantStore


def open_for_tools(folder: Path, settings: Settings) -> Ledger:
    """A ledger that never raises StoreError: it warns once and carries on in memory."""
    warned: set[type] = set()

    def warn_once(error: StoreError) -> None:
        if type(error) in warned:
            return
        warned.add(type(error))
        if isinstance(error, RecordError):
            log.warning("In the store %s, %s. It is left as it is; `acc-guard doctor --fix` repairs it.", folder, error)
        else:
            log.warning(
                "The store cannot be used (%s). Carrying on in memory; no file is deleted. See `acc-guard doctor`.",
                error,
            )

    records, episodes = (TolerantStore(store, warn_once) for store in _stores(folder, settings, warn_once))
    return Ledger(records, episodes, settings, warn_once)


def open_for_commands(folder: Path, settings: Settings, on_damage: Callable[[StoreError], None]) -> Ledger:
    """A ledger that raises StoreError: a command must not report a change that was never stored."""
    records, episodes = _stores(folder, settings, on_damage)
    return Ledger(records, episodes, settings, on_damage)


def _stores(folder: Path, settings: Settings, on_damage: Callable[[StoreError], None]) -> list[Store]:
    timeout = settings.storage.timeout_seconds
    return [DiskStore(folder, name, timeout=timeout, on_damage=on_damage) for name in ("records", "episodes")]
