"""A command on a shared store: it fetches before it runs, and sends before it ends."""

from acc_guard._cli.streams import tell
from acc_guard._records.errors import AccessError, StoreError
from acc_guard._store.shared.replica import Replica


def fetch(replica: Replica, *, reads: bool, writes: bool) -> bool:
    """Return whether the copy is in step. It will do as it is, unless the command ``reads`` or ``writes`` the server.

    Of a server that has lost data, the copy is the best that can be read.
    """
    is_there = False
    try:
        replica.probe()
        is_there = True
        replica.sync()
    except StoreError as error:
        is_lost = is_there and replica.has_lost_data
        if writes or isinstance(error, AccessError) or (not is_lost and (reads or not replica.has_synced)):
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
    if (replica.is_away or replica.has_lost_data) and replica.waiting > waiting_before:
        tell("warning: the change is kept on this machine, and is sent once the server is in order")
