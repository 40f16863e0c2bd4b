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
    if (call := runs[0].call) is None:
        runs[0].token = runs[0].token or str(uuid.uuid4())
        return runs[0].token
    if call.attempt and call.attempt.record:
        return call.attempt.record.token
    # An idempotent tool has no claim. It keeps its key until it succeeds, or as long as the write around it.
    attempts = (frame.call.attempt for frame in runs if frame.call)
    if outer := next((each.record for each in attempts if each and each.record), None):
        fresh = uuid.UUID(digest(outer.token, call.tool.name, call.fingerprint_of(call.target.arguments), length=32))
    else:
        fresh = uuid.uuid4()
    call.token = call.token or call.task.tokens.setdefault(call.key, str(fresh))
    return call.token
