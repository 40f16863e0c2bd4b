"""The findings in whatever an author's own audit answers."""

import inspect
from collections.abc import Iterable, Mapping

from acc_guard._failures.classify import classify
from acc_guard._failures.control_flow import is_control_flow
from acc_guard._records.verdict import Finding, Verdict, error

_MEND = "Mend what the audit objects to, then send again."


def findings_in(answer: object) -> list[Finding]:
    if isinstance(answer, Verdict):
        return list(answer.findings)
    if isinstance(answer, Finding):
        return [answer]
    if inspect.iscoroutine(answer):
        answer.close()
        message = "The audit answered with a coroutine, which was not awaited."
        return [error("audit_error", message, "Make both the audit and the step `async def`.")]
    if isinstance(answer, str) and answer.strip():
        return [error("audit_failed", f"The audit objects: {answer}", _MEND)]
    if isinstance(answer, Iterable) and not isinstance(answer, Mapping | bytes | str):
        return [finding for item in answer for finding in findings_in(item)]
    # By equality, for NumPy's booleans. Anything else, such as "" or {"ok": False}, says neither yes nor no.
    if answer not in (True, False):
        message = f"The audit answered with {type(answer).__name__}, which approves nothing."
        return [error("audit_error", message, "Have it return True, False or a list of findings.")]
    return [] if answer else [error("audit_failed", "The audit did not approve it.", _MEND)]


def findings_for(raised: Exception) -> list[Finding]:
    if is_control_flow(raised):
        raise raised
    return [error("audit_error", f"The audit raised: {classify(raised).message}", "Mend that, then send again.")]
