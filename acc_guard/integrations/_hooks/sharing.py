"""A hook on a shared store uses this machine's copy, and leaves the server to a process of its own."""

import os
import sqlite3
import sys
import time
from contextlib import closing, suppress

from acc_guard._store.database import Database, make_folders
from acc_guard._store.shared.replica import ServerDownFlag
from acc_guard.integrations._hooks import HookPaths

_FETCH_SECONDS = 10.0
_SEND_SECONDS = 1.0
_WAITING = "SELECT 1 FROM Unsent LIMIT 1"


def sync_later(site: HookPaths) -> None:
    mark = site.store / "hook-synced"
    with suppress(OSError, sqlite3.Error):
        age = time.time() - mark.stat().st_mtime if mark.exists() else _FETCH_SECONDS
        with closing(Database(site.store, "records")) as records:
            is_due = age >= _FETCH_SECONDS or (
                age >= _SEND_SECONDS and not ServerDownFlag(site.store) and records.select(_WAITING)
            )
        if is_due:
            make_folders(site.store, site.store)
            mark.touch()
            _start(site)


def _start(site: HookPaths) -> None:
    """Every command fetches and sends, and this one costs least. The URL stays off the list of processes."""
    import subprocess

    subprocess.Popen(
        [sys.executable, "-P", "-m", "acc_guard", "brief", f"--workspace={site.workspace}"],
        env={**os.environ, "ACC_GUARD_STORE": str(site.url)},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
