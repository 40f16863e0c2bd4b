"""Whether a shared store's server keeps what it is given."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

from acc_guard._errors import StoreError
from acc_guard._records.verdict import Finding, error, warning
from acc_guard._store.base import FILES
from acc_guard._store.database import Database
from acc_guard._store.shared import outbox
from acc_guard._store.shared.replica import Replica


def findings(replica: Replica) -> list[Finding]:
    """Syncs the copy, and closes it, since reading its files as bytes would end SQLite's locks."""
    with closing(replica):
        return [*_stranded(replica.folder), *_of_server(replica)]


def _of_server(replica: Replica) -> Iterator[Finding]:
    from acc_guard._store.shared.remote import LostDataError

    try:
        replica.probe()
        replica.sync(afresh=True)  # A record that is damaged only here is then whole again, and needs no repair.
    except LostDataError:
        message = f"{replica.server} has lost data. {_waiting_in(replica.folder):,} records wait on this machine."
        yield error("server_lost_data", message, "Run `acc-guard restore` on a machine that was in use until then.")
        return
    except StoreError as fault:
        if str(fault).startswith(str(replica.folder)):
            return  # The copy's own fault, which the check of its files reports.
        message = f"{fault}. {_waiting_in(replica.folder):,} records wait on this machine."
        remedy = "Raise its `maxmemory`" if "maxmemory" in str(fault) else "Start the server, or mend the password"
        yield error("server_away", message, f"{remedy}. They are then sent by themselves.")
        return
    try:
        info = replica.remote.info()
    except StoreError as fault:
        yield warning("server_unchecked", f"Its settings cannot be read: {fault}.", "Let this user run INFO.")
        return
    # Our keys have no expiry, so the volatile policies leave them alone.
    if (policy := str(info.get("maxmemory_policy"))).startswith("allkeys"):
        when = "it is full" if info.get("maxmemory") else "it is given a `maxmemory` and is full"
        message = f"{replica.server} evicts keys when {when} ({policy}), and one key holds all the records."
        yield warning("server_evicts", message, "Set `maxmemory-policy noeviction`.")
    if not info.get("aof_enabled"):
        message = (
            f"{replica.server} keeps no append-only file, so a crash loses all since its last snapshot, if any. "
            "A write whose claim is lost may run twice."
        )
        yield warning("server_forgets", message, "Set `appendonly yes` and `appendfsync always`.")
    elif (flushing := _setting(replica, "appendfsync")) not in (None, "always"):
        message = (
            f"{replica.server} answers before its file is on the disk (`appendfsync {flushing}`), "
            "so a crash can lose the claim of a write, which may then run twice."
        )
        yield warning("server_loses_claims", message, "Set `appendfsync always`.")


def _setting(replica: Replica, name: str) -> str | None:
    """Return None where CONFIG is forbidden, as on hosted servers. INFO does not tell this setting."""
    remote = replica.remote
    with suppress(StoreError), remote._talking():
        return dict[str, str](remote._client.config_get(name)).get(name)
    return None


def _stranded(copy: Path) -> Iterator[Finding]:
    """A copy belongs to one address, so a server that has moved leaves one behind."""
    for other in sorted(set(copy.parent.glob("shared-*")) - {copy}):
        if waiting := _waiting_in(other):
            remedy = f"If that was this server, stop the agents and move it in place of {copy.name}. Else delete it."
            yield warning("copy_stranded", f"{waiting:,} records in {other} wait for another address.", remedy)


def _waiting_in(copy: Path) -> int:
    waiting = 0
    for name in FILES:
        with suppress(OSError, sqlite3.Error), closing(Database(copy, name)) as file:
            waiting += sum(count for (count,) in file.select(outbox.WAITING))
    return waiting
