"""Keeps a conversation's running and unknown writes up to date, where a call's own event does not say how it ended.

Most conversations have none. A mark in the store says so, and the guard is then not loaded.
"""

import json
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING

from acc_guard._records.errors import StoreError
from acc_guard._store.database import make_folders
from acc_guard.integrations._hooks import HookPaths

if TYPE_CHECKING:
    from acc_guard._guard.core import Core
    from acc_guard._records.call import State, WriteRecord

CallStates = Callable[[Collection[str]], Mapping[str, "State"]]
"""Given the ids of calls, it returns the state of each whose end the host's history shows."""

_LOCK_SECONDS = 5.0


def turn_is_over(paths: HookPaths, states_of: CallStates) -> None:
    """End the claims of the turn's calls, since none of them is running any more."""
    for core in _if_any(paths):
        close_claims(paths, core, states_of, is_over=True)


def call_ended(paths: HookPaths, call_id: object, state: "State") -> None:
    """End the claim of a call that has no result to judge, since it was interrupted or denied."""
    for core in _if_any(paths):
        for record in open_in(paths, core):
            if record.state == "running" and record.call == call_id:
                set_state(core, record, state)


def jobs_ended(paths: HookPaths, has_ended: Callable[[str], bool], *, succeeded: bool = False) -> None:
    """Note the end of commands that were left running, by the host's names. Of one that failed, a look-up can tell."""
    for core in _if_any(paths):
        for record in open_in(paths, core):
            if record.job and has_ended(record.job):
                set_state(core, record, "done" if succeeded else "unknown")


def person_said(paths: HookPaths, text: str) -> None:
    """Let the next repeat run of each write whose id a person has quoted. Only the owner may release another's."""
    for core in _if_any(paths):
        from acc_guard._healing.writes.conversation import ids_released_by
        from acc_guard._records.call import digest_of_scope
        from acc_guard._records.codec import OWNER

        for record in open_in(paths, core):
            may_release = paths.scope == OWNER or record.scope == digest_of_scope(paths.scope)
            if may_release and record.id in ids_released_by(text):
                with suppress(StoreError):
                    core.ledger.update(record.id, lambda stored: setattr(stored, "released", True))


def _if_any(paths: HookPaths) -> "Iterator[Core]":
    """Yield the guard once if the conversation has an open write, and renew the mark afterwards."""
    if paths.open_mark.exists():
        from acc_guard.integrations._hooks.opening import core_at

        yield (core := core_at(paths))
        update_mark(paths, core)


def open_in(paths: HookPaths, core: "Core") -> "list[WriteRecord]":
    from acc_guard._healing.writes.conversation import conversation_digests

    return [each for each in core.ledger.of_conversation(conversation_digests([paths.conversation])) if each.is_open]


def update_mark(paths: HookPaths, core: "Core") -> None:
    """Let later events know, without loading the guard, whether the conversation has an open write."""
    from acc_guard._store.locks import locked_file
    from acc_guard._workspace.writing import replacing

    with suppress(OSError):
        make_folders(paths.store, paths.open_mark.parent)
        # Without the lock, an event that has found nothing could remove the mark of a parallel call's claim.
        with locked_file(paths.open_mark.with_name("open-marks.lock"), seconds=_LOCK_SECONDS):
            if not (found := open_in(paths, core)):
                paths.open_mark.unlink()
                return
            # A repeat of a command with outside steps shows them too. Any other repeat is known only by its tool.
            with replacing(paths.open_mark, mode=0o600) as file:
                file.write(json.dumps(sorted({each.tool for each in found if not each.steps})).encode())


def close_claims(paths: HookPaths, core: "Core", states_of: CallStates, *, is_over: bool, but: object = None) -> None:
    """End the claims of calls that had no second event: they were denied or interrupted, or the host was killed.

    A claim whose call has no result in the history goes on running, unless its turn ``is_over``.
    """
    running = [each for each in open_in(paths, core) if each.state == "running" and not each.owner and each.call != but]
    found = states_of([each.call for each in running]) if running else {}
    for record in running:
        if is_over or record.call in found:
            set_state(core, record, found.get(record.call, "unknown"))


def set_state(core: "Core", record: "WriteRecord", state: "State", job: str = "") -> None:
    def change(stored: "WriteRecord") -> None:
        stored.state, stored.job, stored.since = state, job, time.time()
        stored.was_held |= state == "unknown"

    core.ledger.finish(record, change)
