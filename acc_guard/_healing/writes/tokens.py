"""The idempotency key that a tool can hand to its service."""

import uuid

from acc_guard._errors import GuardError
from acc_guard._healing import frames
from acc_guard._records.codec import digest


def idempotency_key() -> str:
    """Return a UUID that is equal for every try of the running write, in any process, and for no other write.

    Call it inside a guarded tool, and send it to a service that drops a request whose key it has seen.

    Raises:
        GuardError: No guarded tool is running.
    """
    around = frames.current.get()
    runs = [frame for frame in (around.lineage() if around else ()) if frame.tool]
    if not runs:
        raise GuardError("idempotency_key() works only inside a tool that is guarded, such as by @self_heal")
    calls = [frame.call for frame in runs if frame.call]
    if claimed := next((call.attempt.record for call in calls if call.attempt and call.attempt.record), None):
        return claimed.token
    if (call := runs[0].call) is None:
        runs[0].token = runs[0].token or str(uuid.uuid4())
        return runs[0].token
    # A tool that is declared idempotent has no claim, and its repeats within a task are tries of one write.
    named = digest(call.task.id, call.tool.name, call.fingerprint_of(call.target.arguments), length=32)
    call.token = call.token or str(uuid.UUID(named))
    return call.token
