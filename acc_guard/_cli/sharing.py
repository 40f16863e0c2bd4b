"""A command on a shared store: it fetches before it runs, and sends before it ends."""

import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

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


@contextmanager
def alone(replica: Replica) -> Iterator[None]:
    """SIGTERM counts as Ctrl-C, so that what has been taken in is sent before another machine's turn."""
    with ExitStack() as stack:
        with suppress(ValueError):  # Not the main thread.
            stack.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, signal.default_int_handler))
        stack.enter_context(replica.alone())
        yield


def send(replica: Replica, *, is_there: bool, waiting_before: int) -> None:
    try:
        if is_there and replica.waiting and not replica.is_away:
            replica.sync(history=False)
    except StoreError as error:
        tell(f"warning: {error}")
    if replica.is_away and replica.waiting > waiting_before:
        tell("warning: the change is kept on this machine, and is sent when the guard next reaches the server")
