"""Whether a shared store's server keeps what it is given."""

from collections.abc import Iterator

from acc_guard._errors import StoreError
from acc_guard._records.verdict import Finding, error, warning
from acc_guard._store.shared.replica import Replica


def findings(replica: Replica) -> Iterator[Finding]:
    try:
        replica.sync()
    except StoreError as fault:
        message = f"{fault}. {replica.waiting:,} records wait on this machine."
        yield error("server_away", message, "Start the server, or mend the URL. They are then sent by themselves.")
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
        message = f"{replica.server} keeps no append-only file, so a crash loses all since its last snapshot, if any."
        yield warning("server_forgets", message, "Set `appendonly yes`.")
