"""Keeps a hook off the network: it uses this machine's copy of a shared store, which another process syncs.

Only a copy that has never had the rules makes a hook ask the server itself.
"""

import os
import sqlite3
import sys
import time
from contextlib import closing, suppress

from acc_guard._store.database import RULES_MARK, Database, make_folders
from acc_guard._store.shared.down_flag import ServerDownFlag
from acc_guard.integrations._hooks import HookPaths

_FETCH_SECONDS = 10.0
_SEND_SECONDS = 1.0
_WAITING = "SELECT 1 FROM Unsent LIMIT 1"


def insist_on_rules(paths: HookPaths) -> None:
    """Fetch the rules if this machine has never had them. Raises StoreError if they cannot be known."""
    if os.path.exists(paths.store / RULES_MARK):  # noqa: PTH110  # Path.exists raises for a folder that we may not search.
        return
    from acc_guard._memory.opening import replica_at
    from acc_guard.integrations._hooks.opening import settings_at

    if replica := replica_at(*settings_at(paths)):
        replica.fetch_first_rules()


def sync_later(paths: HookPaths) -> None:
    mark = paths.store / "hook-synced"
    with suppress(OSError, sqlite3.Error):
        age = time.time() - mark.stat().st_mtime if mark.exists() else _FETCH_SECONDS
        with closing(Database(paths.store, "records")) as records:
            is_due = age >= _FETCH_SECONDS or (
                age >= _SEND_SECONDS and not ServerDownFlag(paths.store) and records.select(_WAITING)
            )
        if is_due:
            make_folders(paths.store, paths.store)
            mark.touch()
            _start(paths)


def _start(paths: HookPaths) -> None:
    """Start the cheapest command, since every command syncs. The URL stays off the list of processes."""
    import subprocess

    subprocess.Popen(
        [sys.executable, "-P", "-m", "acc_guard", "brief", f"--workspace={paths.workspace}"],
        env={**os.environ, "ACC_GUARD_STORE": str(paths.url)},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
