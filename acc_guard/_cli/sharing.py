"""A command on a shared store: it fetches before it runs, and sends before it ends."""

from acc_guard._cli.streams import tell
from acc_guard._errors import AccessError, StoreError
from acc_guard._store.shared.replica import Replica


def fetch(replica: Replica, *, must: bool) -> bool:
    """Whether the server is there. Unless the command ``must`` have it, this machine's copy will do."""
    try:
        replica.probe()
        replica.sync()
    except StoreError as error:
        if must or isinstance(error, AccessError) or not replica.has_synced:
            raise
        tell(f"warning: {error}; using this machine's copy")
        return False
    return True


def send(replica: Replica, *, is_there: bool, waiting_before: int) -> None:
    try:
        if is_there and replica.waiting and not replica.is_away:
            replica.sync(history=False)
    except StoreError as error:
        tell(f"warning: {error}")
    if replica.is_away and replica.waiting > waiting_before:
        tell("warning: the change is kept on this machine, and is sent when the guard next reaches the server")
