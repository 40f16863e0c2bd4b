"""A run's final answer: accepted, sent back, or let go with a mark."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from acc_guard._checking.done import Transcript, check_done
from acc_guard._checks.done.checklist import is_checklist
from acc_guard._checks.done.contract import Answer, Contract
from acc_guard._core import Core
from acc_guard._failures.foreign import leaves
from acc_guard._faults import log
from acc_guard._healing import passing
from acc_guard._healing.drivers import drive
from acc_guard._healing.frames import Frame
from acc_guard._healing.task import TaskState
from acc_guard._records.checklist import TEMPLATE
from acc_guard._records.escalation import MARK
from acc_guard._records.rule import WHOLE_RUN
from acc_guard._records.verdict import Verdict

_MAX_LISTED = 8


class Review(NamedTuple):
    verdict: Verdict
    feedback: str | None = None
    """What the model is told, if the answer goes back."""


def review(
    core: Core,
    task: TaskState,
    answer: str | Mapping[str, Any] | Answer,
    contract: Contract,
    transcript: Callable[[], Transcript | None] = Transcript,
    *,
    of_part: bool = False,
    sent: int = 0,
    may_send_back: bool = True,
) -> Review:
    """``sent`` is how often the host's history shows it sent back: that outlives a process, as the task a summary."""
    verdict = check_done(core, answer, contract, task, transcript, of_part=of_part)
    if verdict.ok:
        return Review(verdict)
    if may_send_back and max(task.send_backs, sent) < core.settings.checks.max_send_backs:
        task.send_backs += 1
        log.debug("Sending the answer back. %s", verdict)
        return Review(verdict, _feedback(verdict))
    log.warning("The answer is unverified. %s", verdict)
    return Review(verdict)


def conclude(core: Core, task: TaskState, verdict: Verdict | None, around: Frame | None = None) -> None:
    """The run is over. ``around`` is the frame that it ran in, whose task may go on."""
    task.send_backs = 0
    if verdict is None or verdict.outcome in ("verified", None):
        drive(passing.count(core, task, WHOLE_RUN))
    if around is None or around.implicit:
        task.journal = None  # Its results may be large.


def of_structured(output: object) -> str | Mapping[str, Any]:
    """Structured output is a checklist, or its texts."""
    fields = output if isinstance(output, Mapping | list | tuple) else getattr(output, "__dict__", {})
    if isinstance(fields, Mapping) and is_checklist(fields):
        return fields
    return "\n\n".join(value for _, value in leaves({"output": fields}) if isinstance(value, str))


def mark_of(verdict: Verdict) -> str:
    """What follows an answer that stays unverified."""
    return "\n".join([f"{MARK} Unverified:", *listed(verdict, remedies=False)])


def listed(verdict: Verdict, *, remedies: bool) -> list[str]:
    errors = [finding for finding in verdict.findings if finding.level == "error"]
    return [f"- {each.message} {each.remedy}" if remedies else f"- {each.message}" for each in errors[:_MAX_LISTED]]


def _feedback(verdict: Verdict) -> str:
    lines = [f"{MARK} Your answer is not backed by what has happened:", *listed(verdict, remedies=True)]
    lines.append('Finish the work and answer again. If you cannot, begin with "I could not": that is accepted.')
    if any(finding.code.startswith("checklist_") for finding in verdict.findings):
        lines.append(TEMPLATE)
    return "\n".join(lines)
