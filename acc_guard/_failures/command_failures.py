"""Narrows the failure of a shell call to what ``commands`` has read of it: feedback, or one step and its error line."""

from collections.abc import Mapping
from dataclasses import replace

from acc_guard._failures.classify import classify_failure
from acc_guard._failures.commands import Ending, Reading
from acc_guard._failures.redact import printable, redact
from acc_guard._failures.signature import signature_of
from acc_guard._records.codec import digest
from acc_guard._records.failure import Category, Failure
from acc_guard._shell.roles import Role, named

_READ_IT = "Read the output, and change what it points to."
# Own code can fail for these causes without having a bug. The classes' other causes are too often its own wording.
_OF_THE_WORLD = frozenset(
    {
        *("bad_credentials", "missing_credentials", "missing_variable", "permission_denied", "login_required"),
        *("rate_limit", "quota_exhausted", "overloaded", "disk_full", "out_of_memory", "port_in_use", "locked"),
        *("dns", "tls", "proxy", "connection_refused", "connection_lost", "timeout", "command_timeout", "unreachable"),
        *("service_unavailable", "server_error"),
    }
)


def narrowed(whole: Failure, reading: Reading, arguments: Mapping[str, object]) -> Failure:
    """Return the failure as read. How far its requests got is still judged by the whole output."""
    if reading.ending in (Ending.ANSWER, Ending.FEEDBACK):
        return _as_feedback(whole)
    of_line = whole if reading.ending is Ending.OTHER else classify_failure(reading.line, arguments=arguments)
    if reading.ending is Ending.OWN_CODE and of_line.cause not in _OF_THE_WORLD:
        return _as_feedback(whole)
    if reading.step is None or not reading.line:
        return whole
    if reading.is_missing and of_line.cause == "permission_denied":
        # A file that cannot be started needs another command, and no person's leave.
        of_line = classify_failure("command not found")
    name = named(reading.step)
    # What is absent is so whatever asks for it, and a script has a new name each time.
    subject = "" if reading.is_missing or name.role is Role.SCRIPT else str(name)
    operands = [word for word in name.arguments[:50] if not word.startswith("-") and word != reading.word]
    line = redact(reading.line, arguments=arguments)
    blamed = reading.word if reading.word.startswith("-") else ""
    return replace(
        whole,
        signature=digest(subject, blamed, signature_of(line, {"operands": operands}), length=16),
        message=printable(line if line.startswith(subject) else f"{redact(subject, arguments=arguments)}: {line}"),
        category=of_line.category,
        transient=whole.transient if whole.retry_after is not None else of_line.transient,
        cause=of_line.cause,
        next_action=of_line.next_action,
    )


def _as_feedback(whole: Failure) -> Failure:
    """Return feedback, in which no word is a reason to wait, to sign in or to ask for access."""
    return replace(
        whole,
        category=Category.UNKNOWN,
        transient=False,
        retry_after=None,
        cause="feedback",
        next_action=_READ_IT,
        is_feedback=True,
    )
