"""Judges one run of a call: whether it has failed, with which failure, and whether it may have taken effect."""

from dataclasses import dataclass, replace

from acc_guard import _clock
from acc_guard._failures import commands, loose_rules
from acc_guard._failures.classify import classify_failure, output_of
from acc_guard._failures.command_failures import narrowed
from acc_guard._failures.commands import Ending, Reading
from acc_guard._failures.evidence import gather
from acc_guard._failures.reach import is_unreadable
from acc_guard._failures.returned import carries_data, echoes_argument
from acc_guard._failures.stated_rules import NOT_READY, RATE
from acc_guard._healing import advice, effects
from acc_guard._healing.call import GuardedCall
from acc_guard._healing.effects.names import Kind, kind_of
from acc_guard._healing.loops import UNKNOWN_TOOL
from acc_guard._healing.parameters import Arguments
from acc_guard._healing.policy import CHECK_FAILED
from acc_guard._healing.results import was_read
from acc_guard._healing.target import CallResult, Outcome, RawFailure, result_behind
from acc_guard._healing.task import Frame
from acc_guard._healing.tool import CallEffect, Tool, effect_of_call
from acc_guard._healing.writes.attempt import WriteAttempt
from acc_guard._records.failure import Failure, Reach
from acc_guard._records.pattern import NO_TOOL


@dataclass(frozen=True, kw_only=True, slots=True)
class FailedAttempt:
    """Represents a run that failed."""

    outcome: Outcome | None
    """What the run returned or raised. It is None when the mistake was foreseen, and nothing ran."""
    arguments: Arguments
    failure: Failure
    output: str
    inner: CallResult | None = None
    """The result of the guarded call inside this one, if the failure is that call's."""
    wrote: CallEffect | None = None
    is_turned_away: bool = False
    """Its arguments were refused before the tool's body started."""
    reading: Reading | None = None
    """What the output of a command says of it."""
    whole_signature: str = ""
    """For a command, this is the signature of all its output, which is the key of the patterns of format 1."""


def judge_run(call: GuardedCall, outcome: Outcome, frame: Frame | None, arguments: Arguments) -> FailedAttempt | None:
    """Note a run, and return how it failed, or None if it succeeded or an inner decorator has dealt with it."""
    if call.handed_over:
        return None
    raw, reading = _diagnosis(call, outcome, arguments)
    failed = judge(raw, outcome, frame, call, arguments, reading) if raw else None
    if failed:
        call.task.has_failed = True
        call.may_have_written = failed.failure.reach is Reach.UNKNOWN or failed.wrote is not None
    call.note_attempt(failed.failure if failed else None, frame)
    return failed


def text_in(result: object) -> str:
    """Return what a command has printed, from whatever its tool returned or raised. It is not redacted."""
    return result if isinstance(result, str) else "\n".join(gather(result).stated)


def _diagnosis(call: GuardedCall, outcome: Outcome, arguments: Arguments) -> tuple[RawFailure | None, Reading | None]:
    """Return the layer's finding as the call's own arguments correct it, and the reading of a command's output."""
    target, name = call.target, call.tool.name
    raw, command = target.diagnose(outcome, arguments), call.command
    if raw is None:
        if command is None or target.has_own_test or target.expects_inner_call:
            return None, None
        return _behind_success(call, command, target.content(outcome.value))
    if raw.is_inferred and (
        echoes_argument(raw.evidence, arguments) or was_read(name, raw.evidence, arguments, call.call_effect.effect)
    ):
        return None, None
    is_check = command is None and effects.is_check(name, arguments)
    if raw.invalid or raw.failure or not (command or is_check or kind_of(name, arguments) is Kind.COMMAND):
        return raw, None
    evidence = gather(raw.evidence)
    text, code = "\n".join(evidence.stated), raw.exit_code or evidence.exit_code
    if command is None:
        return raw, commands.read_work(text, code, is_check=is_check)
    reading = commands.read_failure(command, text, code, is_inferred=raw.is_inferred)
    is_answer = reading.ending is Ending.ANSWER and outcome.error is None and not target.has_own_test
    # `|| true` provides for a failure, but a request that has timed out may have landed all the same.
    if is_answer and not (raw.is_inferred and WriteAttempt(call, arguments).outside):
        return None, None
    return raw, reading


def _behind_success(call: GuardedCall, command: str, content: object) -> tuple[RawFailure | None, Reading | None]:
    """Return the failure of a step whose exit code a later step has replaced: a mistake, or that of a write."""
    if "|" in command and (mistake := commands.hidden_mistake(command, text_in(content))):
        return RawFailure(content), mistake
    writers = {step.program for step in call.attempt.outside} if call.attempt else ()
    if writers and commands.shows_hidden_failure(command, text_in(content), writers):
        return RawFailure(content, is_inferred=True), Reading(Ending.ANSWER)
    return None, None


def judge(
    raw: RawFailure,
    outcome: Outcome | None,
    frame: Frame | None,
    call: GuardedCall,
    arguments: Arguments,
    reading: Reading | None = None,
) -> FailedAttempt:
    """Classify a run that the layer has found to fail, and decide whether it may have taken effect."""
    tool, settings, private = call.tool, call.settings, call.target.values_to_redact(arguments)
    inner = _inner_result(raw, frame, tool)
    problems = tool.parameters.problems(arguments) if raw.invalid and tool.parameters else None
    output, whole = "", None
    if inner and inner.escalation and inner.escalation.failure:
        failure, output = inner.escalation.failure, inner.output
        # The code around the inner call may have had a timeout of its own.
        if failure.cause != CHECK_FAILED and classify_failure(raw.evidence).reach is Reach.UNKNOWN:
            failure = replace(failure, reach=Reach.UNKNOWN)
    elif problems and tool.parameters:
        failure = advice.invalid_call(tool.name, problems, tool.parameters)
    elif raw.failure:
        failure = raw.failure
    else:
        rules, now = settings.failure_rules, _clock.current.now().timestamp()
        failure = classify_failure(raw.evidence, tool=tool.name, arguments=private, rules=rules, now=now)
        output = output_of(raw.evidence, arguments=private)
        # An operator's own rule outranks our reading.
        if reading and not any(rule.applies((output,), gather(raw.evidence).classes, tool.name) for rule in rules):
            whole = replace(failure, reach=Reach.UNKNOWN) if reading.is_lost else failure
            failure = narrowed(whole, reading, private)
        elif failure.cause == NOT_READY.cause:
            failure = replace(failure, is_feedback=True)
    return FailedAttempt(
        outcome=outcome,
        arguments=arguments,
        failure=replace(
            failure, tool=_counted_under(failure, call), reach=_reach(raw, whole or failure, call, arguments, reading)
        ),
        reading=reading if whole else None,
        whole_signature=whole.signature if whole else "",
        output="" if " ".join(output.split()) in " ".join(failure.message.split()) else output,
        inner=inner,
        is_turned_away=raw.invalid,
        wrote=frame.wrote if frame else None,
    )


def _counted_under(failure: Failure, call: GuardedCall) -> str:
    """Return the tool of the failure's pattern. Every scope sees it, so it is never a name that a model made up."""
    tool = call.tool
    if tool.parameters is not None or call.target.is_decorated:
        return tool.name
    if failure.cause == loose_rules.UNKNOWN_TOOL.cause:
        # A hook knows no schemas, and a shell's output may speak of some other tool.
        return tool.name if call.target.observes and tool.name not in failure.message else NO_TOOL
    return NO_TOOL if failure.cause in (UNKNOWN_TOOL, "cut_off_call") else tool.name


def _reach(
    raw: RawFailure, failure: Failure, call: GuardedCall, arguments: Arguments, reading: Reading | None
) -> Reach:
    """Return how far the whole call got. The error speaks of one request, and a call may make several."""
    if raw.invalid:
        return Reach.REJECTED
    call_effect = effect_of_call(call.tool, arguments, call.settings, failure.method)
    if failure.reach is not Reach.REJECTED and not call_effect.effect.repeatable:
        attempt = call.attempt or WriteAttempt(call, arguments)
        may_have_sent = (not call_effect.assumed or bool(attempt.outside)) and not (reading and reading.is_unsent)
        # A migration's tool records each step that it has finished, so a crash that it reports leaves no doubt.
        migrates = bool(attempt.outside) and all(step.is_migration for step in attempt.outside)
        is_lost = failure.reach is Reach.UNKNOWN or (
            may_have_sent and is_unreadable(raw.evidence, only_silence=migrates)
        )
        if attempt.call_effect.assumed and not attempt.outside and failure.cause == RATE.cause:
            # A model's client retries by itself, but its last 429 is no sign that a tool such as `ask_expert` writes.
            is_lost = False
        return Reach.UNKNOWN if is_lost and attempt.may_be_held(failure.method) else Reach.OTHER
    if effects.is_check(call.tool.name, arguments):
        return Reach.OTHER
    if failure.reach is Reach.REJECTED and (effects.has_several_steps(arguments) or carries_data(raw.evidence)):
        return Reach.OTHER
    return failure.reach


def _inner_result(raw: RawFailure, frame: Frame | None, tool: Tool) -> CallResult | None:
    """Return the result of a guarded call inside this run, if the run only passes that call's failure on."""
    if frame is None:
        return None
    inner = frame.inner
    if isinstance(raw.evidence, BaseException):
        # By the exception, since a call in a worker thread cannot see our frame.
        found = result_behind(raw.evidence, frame.started)
        # A parallel call of this very tool may have raised the same exception object.
        sibling = inner is None and found and found.escalation and found.escalation.tool == tool.name
        return None if sibling else found
    if inner is None or inner.escalation is None:
        return None
    # A result may have become text on its way out, so compare what it says.
    said = output_of(raw.evidence)
    passed_on = inner.outcome is not None and said == output_of(inner.outcome.error or inner.outcome.value)
    return inner if passed_on or inner.escalation.next_action in said else None
