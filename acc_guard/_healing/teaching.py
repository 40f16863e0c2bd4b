"""Hands each call's end to the task's learning, and turns what that finds into tallies of fixes."""

from dataclasses import replace

from acc_guard._failures.commands import steps_that_worked
from acc_guard._faults import log
from acc_guard._healing.call import GuardedCall
from acc_guard._healing.command_lessons import text_of
from acc_guard._healing.fixes import bind
from acc_guard._healing.judging import FailedAttempt, text_in
from acc_guard._healing.learning import FailedCall
from acc_guard._healing.parameters import Arguments
from acc_guard._healing.target import Outcome
from acc_guard._records.codec import digest
from acc_guard._records.fix import Fix
from acc_guard._shell.forms import repeats
from acc_guard._shell.invocations import Invocation, invocations


def _as_sent(call: GuardedCall) -> Arguments:
    return call.target.to_remember(call.tool.essentials(call.history.sent))


def as_miss(call: GuardedCall, failed: FailedAttempt, hint: Fix | None) -> FailedCall:
    miss = FailedCall(call.tool.name, _as_sent(call), failed.failure, call.target.batch, hint)
    if call.command and (reading := failed.reading) and reading.step:
        miss.step, miss.word = _remembered(call, text_of(reading.step)), _remembered(call, reading.word)
        miss.is_missing = reading.is_missing
    return miss


def _remembered(call: GuardedCall, text: str) -> str:
    return str(call.target.to_remember({"command": text})["command"])


def _worked(call: GuardedCall, command: str, outcome: Outcome) -> list[tuple[Invocation, bool]]:
    output = text_in(outcome.error or call.target.content(outcome.value))
    return list(steps_that_worked(command, output, has_failed=call.feedback is not None))


def retire_lessons(call: GuardedCall, command: str, outcome: Outcome) -> None:
    """Stop warning of a form of a command once it has worked. Only lessons that were read before can have been said."""
    for fix in call.memory.fixes_at_hand(call.tool.name):
        change = fix.changes[0]
        is_awaited = change.op == "command" and fix.mended_in and change.old.partition(" ")[0] in command
        if is_awaited and any(repeats(step, change.old, change.value) for step, _ in _worked(call, command, outcome)):
            call.history.tallies.append((fix, "retire"))


def learn(call: GuardedCall, outcome: Outcome) -> None:
    tool, history = call.tool, call.history
    noted = len(history.notes) > len(history.warned)
    if history.step.fallback or noted or any(a.action in ("fix", "repair") for a in history.attempts):
        # It was the guard that made this call work, so the model's arguments teach nothing.
        return
    if not (lessons := call.task.lessons).misses:
        return
    arguments, batch = _as_sent(call), call.target.batch
    if call.command:
        worked = [(step, _remembered(call, text_of(step)), ok) for step, ok in _worked(call, call.command, outcome)]
        taught = lessons.command_ran(tool.name, arguments, invocations(call.command), worked, batch=batch)
    else:
        taught = lessons.succeeded(tool.name, arguments, tool.parameters, effect=call.call_effect.effect, batch=batch)
    conversation = digest(call.target.thread or call.task.id, length=8)
    for failure, changes in taught if call.settings.learning.enabled else ():
        fix = replace(bind(tool, failure, changes, arguments), mended_in=(conversation,))
        log.debug("`%s`: learned to %s", tool.name, fix)
        history.tallies.append((fix, "win"))
