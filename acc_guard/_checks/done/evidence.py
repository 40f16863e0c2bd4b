"""Holds the calls that a task really made, and checks claims against them.

It finds failures that nothing has made up for, and actions, commands, outputs and test runs that no call shows.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

from acc_guard._checks.done.claims import ActionClaim
from acc_guard._checks.done.wording import ACTIONS, OR_SAY_SO
from acc_guard._records.verdict import Finding, error, warning


@dataclass(frozen=True, kw_only=True)
class RecordedCall:
    """This is one recorded call, as the check sees it."""

    tool: str
    values: tuple[str, ...]
    """These are the texts and numbers among its arguments."""
    result: str
    state: Literal["ok", "failed", "unknown"]
    reads: bool
    general: bool
    """It is a shell, a browser or a tool whose name says nothing, so it could have done anything."""
    command: str | None = None
    """This is its shell command, if it has one."""
    checks: bool = False
    """It runs tests, a linter or a build."""
    earlier: bool = False
    """It was made in an earlier turn of the conversation. It backs a restated claim, and blocks nothing."""

    @property
    def wrote(self) -> bool:
        return self.state == "ok" and not self.reads

    @cached_property
    def text(self) -> str:
        return "\n".join((*self.values, self.result))


@dataclass(frozen=True, slots=True)
class Evidence:
    workspace: Path | None
    """This is None when there is no disk to ask, as for a recorded run. Then only the calls show a file."""
    started: float | None = None
    """This is when the task began, as a file's time. It is None outside a task, where no call is recorded."""
    calls: Sequence[RecordedCall] = ()

    @property
    def in_task(self) -> bool:
        return self.started is not None

    @property
    def current(self) -> list[RecordedCall]:
        return [call for call in self.calls if not call.earlier]


def check_open_blockers(evidence: Evidence, *, admits_failures: bool) -> Iterator[Finding]:
    """Yield a finding for each failed or unanswered call that nothing has made up for."""
    calls = evidence.current
    for index, call in enumerate(calls):
        if call.state == "ok":
            continue
        later = [each for each in calls[index + 1 :] if each.state == "ok"]
        if call.state == "unknown":
            yield from _unknown_write(call, later, calls)
        # Failing tests are a result, once the answer reports them.
        elif not (_was_recovered(call, later, calls[:index]) or (call.checks and admits_failures)):
            given = f" ({call.values[0][:60]})" if call.values and call.command else ""
            message = f"`{call.tool}`{given} failed, and nothing since has made up for it."
            yield error("open_blocker", message, f"Mend that, {OR_SAY_SO}")


def _was_looked_up(write: RecordedCall, calls: Sequence[RecordedCall]) -> bool:
    later = calls[next(index for index, each in enumerate(calls) if each is write) + 1 :]
    return any(each.state == "ok" and (each.reads or each.general) and _related(write, each) for each in later)


def _unknown_write(
    write: RecordedCall, later: Sequence[RecordedCall], calls: Sequence[RecordedCall]
) -> Iterator[Finding]:
    if any((each.tool, each.values) == (write.tool, write.values) for each in later):
        return
    message = f"`{write.tool}` got no answer, so it may or may not have taken effect."
    if _was_looked_up(write, calls):
        yield warning("unknown_write_checked", message, "A later call looked it up; see that it showed the result.")
    else:
        yield error("unknown_write", message, "Check with a tool that reads the result, or say that it is unknown.")


def _was_recovered(failed: RecordedCall, later: Sequence[RecordedCall], before: Sequence[RecordedCall]) -> bool:
    """Return whether another call made up for a failed one. Only a related write makes up for a write."""
    if failed.reads:
        # After the work is done, a failed look around blocks nothing.
        return bool(later) or any(each.state == "ok" and (each.wrote or each.tool == failed.tool) for each in before)
    return any(
        each.tool == failed.tool or (each.wrote and (failed.general or each.general or _related(failed, each)))
        for each in later
    )


def _related(one: RecordedCall, other: RecordedCall) -> bool:
    """Return whether two calls share a word of their names, or a value."""
    stems = [{word[:3] for word in re.findall(r"[A-Z]?[a-z]{3,}", each.tool.lower())} for each in (one, other)]
    values = (value for value in one.values[:20] if 2 < len(value) < 200)
    return bool(stems[0] & stems[1]) or any(value in other.text for value in values)


# A claimed action needs a call that could have done it.

# A command that runs other code, or talks to a service, could have done anything.
_OPEN_ENDED = re.compile(r"(?:^|[\s;&|])(?:curl|wget|http|python\S*|node|npx|npm run|make|bash|sh|gh|aws|psql|\./)")


def check_action(claim: ActionClaim, evidence: Evidence, *, restated: bool) -> Iterator[Finding]:
    # An earlier turn backs a state, or an act that the answer says was earlier. It does not back a new act.
    calls = evidence.calls if restated or not claim.by_author else evidence.current
    attempts = [each for each in calls if not each.reads and _is_meant_for(claim, each)]
    if any(each.state == "ok" or (each.state == "unknown" and _was_looked_up(each, calls)) for each in attempts):
        return
    stem = claim.verb.removesuffix("ed").removesuffix("l")[:6]
    shown = (each for each in calls if each.state == "ok" and stem in f"{each.result} {_short_arguments(each)}".lower())
    if any(each.wrote or not claim.by_author for each in shown):
        return
    # Once the fitting call has failed, an unrelated success proves nothing.
    if attempts and ACTIONS[claim.action].signs:
        could_have = [each for each in calls if each.wrote and each.general and _mentions_action(claim, each)]
    else:
        could_have = [each for each in calls if each.wrote and _could_have(claim, each)]
    if not could_have:
        yield error("action_unverified", f'No successful call backs "{claim.quote}"', f"Do it with a tool, {OR_SAY_SO}")


def _is_meant_for(claim: ActionClaim, call: RecordedCall) -> bool:
    action, name = ACTIONS[claim.action], call.tool.lower()
    return bool(re.search(action.signs, name)) and not (action.unlike and re.search(action.unlike, name))


def _mentions_action(claim: ActionClaim, call: RecordedCall) -> bool:
    return bool(re.search(ACTIONS[claim.action].signs, _short_arguments(call).lower()))


def _could_have(claim: ActionClaim, call: RecordedCall) -> bool:
    action, name = ACTIONS[claim.action], call.tool.lower()
    if call.command is not None:
        open_ended = not call.checks and _OPEN_ENDED.search(call.command)
        return bool(open_ended or action.needs_object or re.search(action.signs, call.command.lower()))
    if call.general:
        return True
    if action.unlike and re.search(action.unlike, name):
        return False
    # Services send confirmations by themselves, and a tool may be named for the thing that it sends.
    is_side_effect = claim.action == "send" and not claim.by_author and not call.earlier and "file" not in name
    return is_side_effect or any(word in name for word in re.findall(r"[a-z]{5,}", claim.quote.lower()))


def _short_arguments(call: RecordedCall) -> str:
    """Return the call's arguments that can name an action, as opposed to holding content."""
    return " ".join(value for value in call.values if len(value) < 200 and not call.reads)


# A claimed command, output, test run, URL or id must show in a call.

_TESTS = re.compile(r"(?i)(?:(?<![a-z])|py|unit|vi|go)(?:tests?|specs?|jest|tox|mocha|ci|checks?)(?![a-z])|测试")
_SOME_FAILED = re.compile(r"(?i)\b[1-9]\d* (?:tests? )?(?:failed|failing|failures?)\b")


def check_command(command: str, evidence: Evidence) -> Iterator[Finding]:
    """Yield a finding unless the command was run, even if it failed, or a tool of its own stood for it."""
    words = [re.split(r"[/\\]", word)[-1] for word in command.lower().split() if not word.startswith("-")]
    for call in evidence.calls:
        said = f"{call.tool} {call.command}" if call.command else " ".join((call.tool, *call.values))
        # A tool such as `run_script(path)` stands for the interpreter.
        needed = words if call.command or len(words) == 1 else words[1:] if call.general else words
        if all(word.rstrip("3") in said.lower() for word in needed) or (call.checks and _TESTS.search(command)):
            return
    yield error("command_unverified", f"No recorded call ran `{command}`.", f"Run it, {OR_SAY_SO}")


def check_outputs(outputs: Sequence[str], evidence: Evidence) -> Iterator[Finding]:
    recorded = _flat("\n".join(call.result for call in evidence.calls)) if outputs else ""
    for output in outputs:
        # An answer may shorten the output, and show the prompt.
        lines = (line for line in output.splitlines()[:50] if not line.startswith(("$ ", "> ")))
        pieces = (piece for line in lines for piece in re.split(r"\.{3}|…", line))
        if invented := next((piece for piece in pieces if _flat(piece) not in recorded), None):
            message = f"No recorded call returned `{invented.strip()[:120]}`."
            yield error("output_unverified", message, "Quote the real output, or run the command first.")


def check_tests(evidence: Evidence) -> Iterator[Finding]:
    runs = [
        each
        for each in evidence.calls
        if (_TESTS.search(each.command) and not each.reads if each.command else _TESTS.search(each.tool))
    ]
    shown = any(each.state == "ok" and re.search(r"(?i)\bpass(?:ed|ing)\b", each.result) for each in evidence.calls)
    # A test may be a plain script: one that failed, and has now succeeded.
    failed = {each.command for each in evidence.current if each.state == "failed" and each.command}
    shown = shown or any(each.state == "ok" and each.command in failed for each in evidence.current)
    # A pipe hides the exit code, but not the summary.
    if (runs and (runs[-1].state != "ok" or _SOME_FAILED.search(runs[-1].result[-2000:]))) or not (runs or shown):
        message = "The last test run failed." if runs else "No recorded call ran the tests."
        yield error("tests_unverified", message, f"Run the tests until they pass, {OR_SAY_SO}")


def url_was_seen(url: str, evidence: Evidence) -> bool:
    wanted = re.compile(re.escape(url.partition("#")[0].rstrip("/")) + r"(?![\w-])")
    return any(each.state == "ok" and wanted.search(each.text.replace("\\/", "/")) for each in evidence.calls)


def artifact_was_seen(artifact: str, evidence: Evidence) -> bool:
    """Return whether a successful call shows an artifact that is an id or an output, such as "ticket T-17"."""
    recorded = _flat("\n".join(each.text for each in evidence.current if each.state == "ok")).lower()
    marks = re.findall(r"`([^`]+)`", artifact) or re.findall(r"[\w-]*\d[\w-]*", artifact[:500]) or [artifact]
    return all(re.search(rf"(?<!\w){re.escape(_flat(mark).lower())}(?!\w)", recorded) for mark in marks)


def _flat(text: str) -> str:
    return " ".join(text.replace("\\n", " ").replace('\\"', '"').split())
