"""The ledger of writes in a host that runs the tools itself, and that may never say how a call ended."""

import re
import time
from collections.abc import Callable, Iterable
from contextlib import suppress

from acc_guard._core import Core
from acc_guard._errors import StoreError
from acc_guard._failures.classify import classify
from acc_guard._healing.writes.conversation import Past, PastCall, digests_of
from acc_guard._hooks.site import Site
from acc_guard._records.failure import Reach
from acc_guard._records.write import ID_PATTERN, State, WriteRecord
from acc_guard._store.database import make_folders
from acc_guard._transcripts.entries import Entry

Conversation = Callable[[], Iterable[Entry] | None]


def open_in(site: Site, core: Core) -> list[WriteRecord]:
    """Return the conversation's running and unknown writes, and leave the mark by which later events know of them."""
    found = [each for each in core.ledger.of_conversation(digests_of([site.conversation])) if each.is_open]
    with suppress(OSError):
        if found:
            make_folders(site.store, site.open_mark.parent)
            site.open_mark.touch()
        else:
            site.open_mark.unlink()
    return found


def close_claims(site: Site, core: Core, conversation: Conversation, *, is_over: bool, but: str | None = None) -> None:
    """End the claims of calls that had no second event: a person has denied them, or the host was killed.

    A claim whose call has no result in the history goes on running, unless its turn ``is_over``.
    """
    running = [each for each in open_in(site, core) if each.state == "running" and not each.owner and each.call != but]
    if not running:
        return
    from acc_guard._hosting import history

    past = history.past_of(conversation() or ())
    for record in running:
        if (call := _answer_to(record, past)) or is_over:
            is_lost = call is None or (call.has_failed and classify(str(call.result)).reach is Reach.UNKNOWN)
            set_state(core, record, "unknown" if is_lost else "rejected" if call and call.has_failed else "done")
    open_in(site, core)


def end_call(site: Site, core: Core, call_id: object, state: State) -> None:
    for record in open_in(site, core):
        if record.state == "running" and record.call == call_id:
            set_state(core, record, state)
    open_in(site, core)


def end_job(site: Site, core: Core, job: str, *, succeeded: bool) -> None:
    """A command that the host had left running has ended. If it failed, a look-up can now tell how far it got."""
    for record in open_in(site, core):
        if record.job == job:
            set_state(core, record, "done" if succeeded else "unknown")
    open_in(site, core)


def release_quoted(site: Site, core: Core, said: str) -> None:
    """A person's message that quotes a write's id lets its next repeat run."""
    for record in open_in(site, core):
        if record.id in re.findall(ID_PATTERN, said):
            with suppress(StoreError):
                core.ledger.update(record.id, lambda stored: setattr(stored, "released", True))


def set_state(core: Core, record: WriteRecord, state: State, job: str = "") -> None:
    def change(stored: WriteRecord) -> None:
        stored.state, stored.job, stored.since = state, job, time.time()
        stored.was_held |= state == "unknown"

    core.ledger.finish(record, change)


def _answer_to(record: WriteRecord, past: Past) -> PastCall | None:
    """In OpenClaw, the id of a dispatched call holds that of the call which the history shows."""
    own = (each for each in reversed(past.calls) if each.id == record.call or f":{each.id}:" in record.call)
    return next((each for each in own if each.is_answered), None)
