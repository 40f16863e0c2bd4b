"""Collects the findings of all three checks safely, and records a failed verdict as patterns."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial

from acc_guard import _faults
from acc_guard._failures.classify import classify_failure
from acc_guard._failures.control_flow import is_control_flow
from acc_guard._failures.redact import printable, redact
from acc_guard._guard import scopes
from acc_guard._guard.core import Core
from acc_guard._healing import finish, task
from acc_guard._healing.drivers import drive_without_blocking
from acc_guard._healing.finish import record_failure
from acc_guard._healing.policy import CHECK_FAILED
from acc_guard._healing.task import TaskState
from acc_guard._records.errors import ConfigError
from acc_guard._records.failure import Category, Failure, Reach
from acc_guard._records.verdict import Finding, Verdict, error

_MAX_TEXT = 600
_MAX_FINDINGS = 200


def findings_of(find: Callable[[], Iterable[Finding]]) -> tuple[Finding, ...]:
    """Return the findings, redacted and with the errors first. A check that cannot run yields an error.

    A ConfigError passes, as the caller's misuse.
    """
    found: list[Finding] = []
    try:
        found.extend(find())
    except Exception as fault:
        if isinstance(fault, ConfigError) or is_control_flow(fault):
            raise
        for faults in _faults.watchers:
            faults.append(fault)
        message = f"The check could not run: {classify_failure(fault).message}"
        found.append(error("check_error", message, "Report this to whoever runs the agent; nothing was approved."))
    ordered = sorted(dict.fromkeys(found), key=lambda finding: finding.level != "error")[:_MAX_FINDINGS]
    return tuple(
        replace(
            each,
            message=_safe(each.message),
            remedy=_safe(each.remedy),
            claim=each.claim and _safe(each.claim),
            evidence=each.evidence and _safe(each.evidence),
        )
        for each in ordered
    )


def record_verdict(
    core: Core, verdict: Verdict, task_state: TaskState | None = None, thread: Callable[[], str | None] = lambda: None
) -> Verdict:
    """Count each code of a failed check as a pattern, once in a task. A pass counts for the rules made of those."""
    around, subject = task.around(), f"check:{verdict.check}"
    if not verdict.ok:
        scope = scope_of_check(core, task_state, thread)
        task_state = task_state or (around.task if around else TaskState())
        first_of_each = {each.code: each for each in reversed(verdict.findings) if each.level == "error"}
        for failure in map(partial(failure_of, verdict), first_of_each.values()):
            with _faults.fail_open("recording a failed check"):
                drive_without_blocking(record_failure(failure, core, task_state, scope))
    elif (verdict.check != "done" or verdict.outcome == "verified") and finish.is_pass_awaited(core, subject):
        drive_without_blocking(finish.note_pass(core, task_state or (around.task if around else TaskState()), subject))
    return verdict


def scope_of_check(core: Core, task_state: TaskState | None, thread: Callable[[], str | None]) -> str:
    """Return whose data a check's findings are: the current scope, unless the checked task runs elsewhere."""
    around = task.around()
    if task_state is None or (around and around.known_task is task_state):
        return scopes.current_or_owner(core)
    return task_state.scope_in(thread(), core.settings)


def failure_of(verdict: Verdict, finding: Finding) -> Failure:
    return Failure(
        category=Category.SYNTAX_OR_ARGS if verdict.check == "cron" else Category.FALSE_DONE,
        transient=False,
        signature=finding.code,
        message=finding.message,
        cause=CHECK_FAILED,
        next_action=finding.remedy,
        reach=Reach.REJECTED,
        tool=f"check:{verdict.check}",
    )


def _safe(text: str) -> str:
    return printable(redact(text, limit=_MAX_TEXT))
