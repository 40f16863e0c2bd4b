"""The ledger of writes in a host that runs the tools itself, and that may never say how a call ended."""

import json
import time
from collections.abc import Callable, Collection, Mapping
from contextlib import ExitStack, suppress

from acc_guard._core import Core
from acc_guard._errors import StoreError
from acc_guard._healing.writes.conversation import digests_of
from acc_guard._hooks.site import Site
from acc_guard._records.scope import OWNER
from acc_guard._records.write import State, WriteRecord, digest_of_scope, ids_released_by
from acc_guard._store.database import make_folders
from acc_guard._workspace.writing import locked, replacing

Endings = Callable[[Collection[str]], Mapping[str, State]]
"""Given the ids of calls, it says how those have ended that the host's history shows."""

_LOCK_SECONDS = 5.0


def open_in(site: Site, core: Core) -> list[WriteRecord]:
    """Return the conversation's running and unknown writes."""
    return [each for each in core.ledger.of_conversation(digests_of([site.conversation])) if each.is_open]


def leave_mark(site: Site, core: Core) -> None:
    """Let later events know, without loading the guard, whether the conversation has an open write."""
    with suppress(OSError), ExitStack() as stack:
        make_folders(site.store, site.open_mark.parent)
        # Without the lock, an event that has found nothing could remove the mark of a parallel call's claim.
        stack.enter_context(locked(site.open_mark.parent, seconds=_LOCK_SECONDS))
        if not (found := open_in(site, core)):
            site.open_mark.unlink()
            return
        # A repeat of a command with outside steps shows them too. Any other repeat is known only by its tool.
        with replacing(site.open_mark, mode=0o600) as file:
            file.write(json.dumps(sorted({each.tool for each in found if not each.steps})).encode())


def close_claims(site: Site, core: Core, endings: Endings, *, is_over: bool, but: str | None = None) -> None:
    """End the claims of calls that had no second event: they were denied or interrupted, or the host was killed.

    A claim whose call has no result in the history goes on running, unless its turn ``is_over``.
    """
    running = [each for each in open_in(site, core) if each.state == "running" and not each.owner and each.call != but]
    found = endings([each.call for each in running]) if running else {}
    for record in running:
        if is_over or record.call in found:
            set_state(core, record, found.get(record.call, "unknown"))


def end_call(site: Site, core: Core, call_id: object, state: State) -> None:
    for record in open_in(site, core):
        if record.state == "running" and record.call == call_id:
            set_state(core, record, state)


def end_jobs(site: Site, core: Core, has_ended: Callable[[str], bool], *, succeeded: bool) -> None:
    """Note the end of commands that the host had left running. Of one that failed, a look-up can now tell."""
    for record in open_in(site, core):
        if record.job and has_ended(record.job):
            set_state(core, record, "done" if succeeded else "unknown")


def release_quoted(site: Site, core: Core, said: str) -> None:
    """Let the next repeat run of each write whose id a person has quoted. Only the owner may release another's."""
    for record in open_in(site, core):
        may_release = site.scope == OWNER or record.scope == digest_of_scope(site.scope)
        if may_release and record.id in ids_released_by(said):
            with suppress(StoreError):
                core.ledger.update(record.id, lambda stored: setattr(stored, "released", True))


def set_state(core: Core, record: WriteRecord, state: State, job: str = "") -> None:
    def change(stored: WriteRecord) -> None:
        stored.state, stored.job, stored.since = state, job, time.time()
        stored.was_held |= state == "unknown"

    core.ledger.finish(record, change)
