"""Judging one run: whether it failed, how, and whether a guarded call inside it has dealt with that already."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from acc_guard import _clock
from acc_guard._config.settings import Settings
from acc_guard._failures.classify import classify_result, output_of
from acc_guard._failures.reach import is_unreadable
from acc_guard._failures.returned import carries_data
from acc_guard._failures.rules import request
from acc_guard._failures.rules.limits import RATE
from acc_guard._healing import advice, effects
from acc_guard._healing.frames import Frame
from acc_guard._healing.loops import UNKNOWN_TOOL
from acc_guard._healing.outcome import Ending, Outcome, Trouble, ending_behind
from acc_guard._healing.parameters import Arguments
from acc_guard._healing.policy import CHECK_FAILED
from acc_guard._healing.tool import Stakes, Tool, stakes_of
from acc_guard._healing.writes.attempt import Attempt
from acc_guard._records.failure import Failure, Reach
from acc_guard._records.pattern import NO_TOOL

if TYPE_CHECKING:
    from acc_guard._healing.call import GuardedCall


@dataclass(frozen=True, kw_only=True, slots=True)
class Trial:
    """A run that failed."""

    outcome: Outcome | None
    """None when the mistake was foreseen, and nothing ran."""
    arguments: Arguments
    failure: Failure
    output: str
    inner: Ending | None = None
    """The failure is that of a guarded call inside this one."""
    wrote: Stakes | None = None
    is_turned_away: bool = False
    """Its arguments were refused before the tool's body started."""


def judge(
    trouble: Trouble,
    outcome: Outcome | None,
    frame: Frame | None,
    call: "GuardedCall",
    arguments: Arguments,
) -> Trial:
    tool, settings, private = call.tool, call.settings, call.target.private(arguments)
    inner = _inner_ending(trouble, frame, tool)
    problems = tool.parameters.problems(arguments) if trouble.invalid and tool.parameters else None
    output = ""
    if inner and inner.escalation and inner.escalation.failure:
        failure, output = inner.escalation.failure, inner.output
        # The code around the inner call may have had a timeout of its own.
        if failure.cause != CHECK_FAILED and classify_result(trouble.evidence).reach is Reach.UNKNOWN:
            failure = replace(failure, reach=Reach.UNKNOWN)
    elif problems and tool.parameters:
        failure = advice.invalid_call(tool.name, problems, tool.parameters)
    elif trouble.failure:
        failure = trouble.failure
    else:
        failure = _classified(trouble.evidence, tool, private, settings)
        output = output_of(trouble.evidence, arguments=private)
    return Trial(
        outcome=outcome,
        arguments=arguments,
        failure=replace(failure, tool=_counted_under(failure, call), reach=_reach(trouble, failure, call, arguments)),
        output="" if " ".join(output.split()) in " ".join(failure.message.split()) else output,
        inner=inner,
        is_turned_away=trouble.invalid,
        wrote=frame.wrote if frame else None,
    )


def _counted_under(failure: Failure, call: "GuardedCall") -> str:
    """A pattern's tool is shown to every scope, so it is never a name that the model has made up."""
    tool = call.tool
    if tool.parameters is not None or call.target.is_decorated:
        return tool.name
    if failure.cause == request.UNKNOWN_TOOL.cause:
        # A hook knows no schemas, and a shell's output may speak of some other tool.
        return tool.name if call.target.observes and tool.name not in failure.message else NO_TOOL
    return NO_TOOL if failure.cause in (UNKNOWN_TOOL, "cut_off_call") else tool.name


def _reach(trouble: Trouble, failure: Failure, call: "GuardedCall", arguments: Arguments) -> Reach:
    """The error speaks of one request. The call as a whole may have got further, or not as far."""
    if trouble.invalid:
        return Reach.REJECTED
    stakes = stakes_of(call.tool, arguments, call.settings, failure.method)
    if failure.reach is not Reach.REJECTED and not stakes.effect.repeatable:
        attempt = call.attempt or Attempt(call, arguments)
        shows_writing = not stakes.assumed or bool(attempt.outside)
        is_lost = failure.reach is Reach.UNKNOWN or (shows_writing and is_unreadable(trouble.evidence))
        if attempt.stakes.assumed and not attempt.outside and failure.cause == RATE.cause:
            # A model's client retries by itself, but its last 429 is no sign that a tool such as `ask_expert` writes.
            is_lost = False
        return Reach.UNKNOWN if is_lost and attempt.may_be_held(failure.method) else Reach.OTHER
    if effects.is_check(call.tool.name, arguments):
        return Reach.OTHER
    if failure.reach is Reach.REJECTED and (effects.has_several_steps(arguments) or carries_data(trouble.evidence)):
        return Reach.OTHER
    return failure.reach


def _inner_ending(trouble: Trouble, frame: Frame | None, tool: Tool) -> Ending | None:
    if frame is None:
        return None
    inner = frame.inner
    if isinstance(trouble.evidence, BaseException):
        # By the exception, since a call in a worker thread cannot see our frame.
        found = ending_behind(trouble.evidence, frame.started)
        # A parallel call of this very tool may have raised the same exception object.
        sibling = inner is None and found and found.escalation and found.escalation.tool == tool.name
        return None if sibling else found
    if inner is None or inner.escalation is None:
        return None
    # A result may have become text on its way out, so compare what it says.
    said = output_of(trouble.evidence)
    passed_on = inner.outcome is not None and said == output_of(inner.outcome.error or inner.outcome.value)
    return inner if passed_on or inner.escalation.next_action in said else None


def _classified(evidence: object, tool: Tool, arguments: Arguments, settings: Settings) -> Failure:
    now = _clock.current.now().timestamp()
    return classify_result(evidence, tool=tool.name, arguments=arguments, rules=settings.failure_rules, now=now)
