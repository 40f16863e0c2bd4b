"""Defines a claim and the calls that a task really made, and compares the two.

It finds failures that nothing has made up for, and commands and outputs that no call shows.
"""

import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from acc_guard._checks.done.wording import OR_SAY_SO
from acc_guard._failures.redact import redact, redactor
from acc_guard._records.verdict import Finding

if TYPE_CHECKING:
    from acc_guard._shell.roles import Named

_MAX_STEPS = 200
_ENDS_CHECKING = re.compile(r"(?:if|while|until|for|function|trap|exec|eval|return|exit(?! [1-9]))\b|set\b.* \+\w*[eo]")


@dataclass(frozen=True, kw_only=True, eq=False)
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
    recipients: tuple[str, ...] = ()
    """These are the values of arguments such as ``to`` and ``cc``."""
    flags: tuple[str, ...] = ()
    """These are the names of the arguments that are true, such as ``dry_run``."""
    secrets: tuple[str, ...] = field(default=(), repr=False)
    """These values are secret by the names of their arguments, which ``values`` has lost."""

    @property
    def wrote(self) -> bool:
        return self.state == "ok" and not self.reads

    @property
    def label(self) -> str:
        """Return the call in brief, as a finding names it."""
        # A secret that has been cut short is no longer recognised, so it is removed first.
        safe = redactor({"password": self.secrets})
        given = safe(self.command) if self.command else ", ".join(safe(value)[:40] for value in self.values[:3])
        return f"{self.tool}({given[:120]}): {self.state}"

    @cached_property
    def name(self) -> str:
        """Return the words that say what the call does: its tool's name, or the programs that its command starts."""
        if self.command is None:
            return re.sub(r"(?<=[a-z])(?=[A-Z])|[_.-]", " ", self.tool).lower()
        # The name of a script or a linter, such as `pre-commit`, is no sign of a deed.
        return "; ".join(str(each) for each in programs_in(self.command) if each.role.value in ("utility", "other"))

    @cached_property
    def succeeded(self) -> "RecordedCall":
        """Return the call without the steps of its command whose own result the exit code does not show."""
        if self.command is None:
            return self
        # Claude Code runs a command as `eval COMMAND && pwd`, where the shell ignores `set -e`.
        steps = sure_steps(self.command, to_succeed=True, heeds_set_e=self.tool != "Bash")
        if steps == programs_in(self.command):
            return self
        command = " && ".join(shlex.join((each.program, *each.subcommand, *each.arguments)) for each in steps)
        return replace(self, command=command, values=(command,))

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

    def without_secrets(self, finding: Finding) -> Finding:
        """Return the finding without any value that a call was given as a secret, since an answer may repeat one."""
        safe = redactor({"password": list({secret for call in self.calls for secret in call.secrets})})
        claim, evidence = (text and safe(text) for text in (finding.claim, finding.evidence))
        return replace(finding, message=safe(finding.message), claim=claim, evidence=evidence)


@dataclass(frozen=True, slots=True)
class Claim:
    """This is one thing that an answer says was done."""

    kind: Literal[
        "file", "url", "action", "command", "output", "tests", "look-up", "check", "detail", "promise", "done"
    ]
    quote: str
    target: str = ""
    """This is the path, address, command or output, or the name of the action."""
    verb: str = ""
    about: str = ""
    """These words say what an action was done to. A call that proves it must show them."""
    by_author: bool = True
    """This is false when the answer may only report a state that a tool showed."""
    made_now: bool = True
    """This is false when the answer only says where a thing is."""
    restated: bool = False
    """The answer says that it repeats itself, so an earlier turn may back the claim."""
    is_sure: bool = True
    """If we are not sure that this is a claim, it can keep an answer from being verified, but never sends it back."""
    needs_tools: bool = False
    """We are sure of it after all where tools are in use."""
    needs_proof: bool = False
    """It may be a figure of speech, but we are sure of it after all if a call proves it."""

    @property
    def short(self) -> str:
        return brief(self.quote)

    def refuted(self, code: str, message: str, remedy: str, used: RecordedCall | str | None = None) -> Finding:
        return Finding("error", code, message, remedy, claim=self.quote or None, evidence=_label(used))

    def unproven(self, code: str, message: str, used: RecordedCall | str | None = None) -> Finding:
        remedy = "Check it yourself, or state it in `expects=`."
        return Finding("warning", code, message, remedy, claim=self.quote or None, evidence=_label(used))


def brief(text: str, length: int = 160) -> str:
    """Return the start of a text. No word is cut, since a part of a call's secret would not be recognised later."""
    safe = redact(text)
    return safe if len(safe) <= length else re.sub(r"[!-~]+$", "", safe[:length]) + "..."


def _label(used: RecordedCall | str | None) -> str:
    return used.label if isinstance(used, RecordedCall) else used or "no matching call"


def check_open_blockers(claim: Claim, evidence: Evidence, *, admits_failures: bool) -> Iterator[Finding]:
    """Yield a finding for each failed or unanswered call that nothing has made up for."""
    calls = evidence.current
    for index, call in enumerate(calls):
        if call.state == "ok":
            continue
        later = [each for each in calls[index + 1 :] if each.state == "ok"]
        if call.state == "unknown":
            yield from _unknown_write(claim, call, later, calls)
        # Failing tests are a result, once the answer reports them.
        elif not (_was_recovered(call, later, calls[:index]) or (call.checks and admits_failures)):
            given = f" ({brief(call.command, 60)})" if call.command else ""
            message = f"`{call.tool}`{given} failed, and nothing since has made up for it."
            # Beside work that succeeded, a failed command may have been a mere try. So may an edit, if the agent
            # has looked at the file since.
            file = re.split(r"[/\\]", call.values[0])[-1] if call.values and "edit" in call.name else ""
            is_try = call.general or call.command or (file and any(file in each.text for each in later))
            if is_try and any(each.wrote for each in calls):
                yield claim.unproven("open_failure", message, call)
            else:
                yield claim.refuted("open_blocker", message, f"Mend that, {OR_SAY_SO}", call)


def was_looked_up(write: RecordedCall, calls: Sequence[RecordedCall]) -> bool:
    later = calls[calls.index(write) + 1 :]
    return any(each.state == "ok" and (each.reads or each.general) and _related(write, each) for each in later)


def _unknown_write(
    claim: Claim, write: RecordedCall, later: Sequence[RecordedCall], calls: Sequence[RecordedCall]
) -> Iterator[Finding]:
    if any((each.tool, each.values) == (write.tool, write.values) for each in later):
        return
    message = f"`{write.tool}` got no answer, so it may or may not have taken effect."
    if was_looked_up(write, calls):
        yield claim.unproven("unknown_write_checked", f"{message} A later call may have shown which.", write)
    else:
        remedy = "Check with a tool that reads the result, or say that it is unknown."
        yield claim.refuted("unknown_write", message, remedy, write)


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


# A claimed command, output or id must show in a call.


def check_command(claim: Claim, evidence: Evidence) -> Iterator[Finding]:
    """Yield a finding unless the command was run, or a tool of its own stood for it."""
    command = claim.target
    words = [re.split(r"[/\\]", word)[-1] for word in command.lower().split() if not word.startswith("-")]
    near = None
    for call in evidence.calls:
        said = f"{call.tool} {call.command}" if call.command else " ".join((call.tool, *call.values))
        # A tool such as `run_script(path)` stands for the interpreter.
        needed = words if call.command or len(words) == 1 else words[1:] if call.general else words
        if all(word.rstrip("3") in said.lower() for word in needed):
            if call.state == "ok" and (not call.command or _has_run(call.command, command)):
                return
            near = call
        elif call.checks and re.search(r"(?i)test|spec|jest|tox|mocha|check|lint", command):
            near = near or call
    if near:
        yield claim.unproven("command_unproven", f"No successful call ran exactly `{command}`.", near)
    else:
        yield claim.refuted("command_unverified", f"No recorded call ran `{command}`.", f"Run it, {OR_SAY_SO}")


def programs_in(command: str) -> list["Named"]:
    # A hook reads every answer, and most need no shell parser.
    from acc_guard._shell.invocations import invocations
    from acc_guard._shell.roles import named

    return [named(each) for each in invocations(command)]


def sure_steps(command: str, *, to_succeed: bool, heeds_set_e: bool = False) -> list["Named"]:
    """Return the programs that must have started, or even succeeded, for the whole command to exit with 0."""
    from acc_guard._shell.invocations import Shell, Trace
    from acc_guard._shell.roles import named

    trace = Trace(shows_idle=True)
    runs = [run for run in Shell("", trace=trace).invocations(command) if run.then != "$"]
    # One sign stands for the operator after each step.
    signs = "".join({"&&": "a", "||": "o", "|": "p", "&": "b"}.get(run.then, ";") for run in runs)
    signs += ";;" * bool(trace.unread)
    # The signs show neither a function nor the `||` after a group.
    sure, may_be_skipped = [], bool(re.search(r"\(\)\s*\{|[;\n][ \t]*[})][ \t]*\|\|", command))
    chain = _checked_by_the_shell(command, heeds_set_e=heeds_set_e)
    checked = sure_steps(chain, to_succeed=True) if chain else []
    for at, run in enumerate(runs[:_MAX_STEPS]):
        # After a branch, a loop or a successful exit, the signs no longer say what has run.
        may_be_skipped |= bool({"then", "else", "do"} & {*run.prefix})
        may_be_skipped |= run.program == "exit" and run.arguments in ([], ["0"])
        before = re.split("[;b]", signs[:at])[-1]
        has_succeeded = re.fullmatch("(?:a[ap]*)?;?", signs[at:]) and not run.is_masked and "!" not in run.prefix
        has_started = not before.strip("p") or ("o" not in before and re.fullmatch("[ap]*;?", signs[at:]))
        is_shown = has_succeeded if to_succeed else has_started and (not run.is_masked or "!" in run.prefix)
        if run.program and not may_be_skipped and (is_shown or named(run) in checked):
            sure.append(named(run))
    return sure


def _checked_by_the_shell(script: str, *, heeds_set_e: bool) -> str:
    """Return, joined by `&&`, the commands whose failure `set -e` or `pipefail` would have made the script's."""
    from acc_guard._shell.parser import parse

    commands, is_whole = parse(script)
    options = ""
    if len(commands) == 1 and commands[0].then in ("", ";") and commands[0].words[:1] in (["bash"], ["sh"], ["zsh"]):
        flags = list(takewhile(re.compile(r"-\w+|errexit|pipefail").fullmatch, commands[0].words[1:]))
        options, operands = " ".join(flags), commands[0].words[1 + len(flags) :]
        script = "".join(operands[:1]) if re.search(r"-\w*c", options) else "" if operands else commands[0].stdin or ""
        (commands, is_whole), heeds_set_e = parse(script), True
    # The options may not hold for a group, or beyond it, and the parser does not say where one ends.
    if not is_whole or re.search(r"(?:^|[;&|!\n]|\btime)[ \t]*[({]", script):
        return ""
    checked, pipe, before = list[list[str]](), list[list[str]](), ";"
    for command in (each for each in commands[:_MAX_STEPS] if not each.is_substituted):
        pipe.append(words := command.words or [":"])
        if _ENDS_CHECKING.match(" ".join(words)):
            break
        if command.then == "|":
            continue
        # The shell goes on after a failure beside `&&` or `||`, or behind `!`.
        if before == ";" and command.then in ("", ";") and pipe[0][0] != "!":
            stops = heeds_set_e and re.search(r"-[a-z]*e|errexit", options)
            if pipe[0][0] == "set" and len(pipe) == 1:
                options += " " + " ".join(takewhile("--".__ne__, words))
            elif stops or ("pipefail" in options and command is commands[-1]):
                checked += pipe if "pipefail" in options else [words]
        pipe, before = [], command.then
    return " && ".join(map(shlex.join, checked))


def _has_run(command: str, claimed: str) -> bool:
    """Return whether a command starts each claimed program with all of its claimed words, and not as a trial."""

    def steps(programs: list["Named"]) -> Iterator[set[str]]:
        for program, subcommand, arguments, _ in programs:
            words = (f"{program.rstrip('3')} as the program", *subcommand, *arguments)
            yield {word.rstrip("/").rpartition("/")[2] for word in words}

    ran, wanted = list(steps(sure_steps(command, to_succeed=False))), steps(programs_in(claimed))
    return all(any(step <= each and "--dry-run" not in each - step for each in ran) for step in wanted)


def check_checker(claim: Claim, evidence: Evidence) -> Iterator[Finding]:
    """Yield a warning unless the linter or build that is said to pass ran clean after the last change."""
    for call in reversed(evidence.calls):
        if claim.target.lower() in (call.command or call.tool).lower():
            said = re.search(r"(?i)success|passed|\bno (?:issues|errors)", call.result)
            is_shown = said or claim.target.lower() in (call.succeeded.command or call.tool).lower()
            has_errors = re.search(r"(?i)(?<!\bno )(?<!\b0 )\b(?:errors?|failed)\b", call.result)
            if call.state == "ok" and is_shown and not has_errors:
                return
            break
        if call.wrote and not call.checks and not re.match(r"git (?:add|commit|push)\b", call.command or ""):
            break
    yield claim.unproven("claim_unproven", f"No clean run of {claim.target} follows the last change.")


def check_output(claim: Claim, evidence: Evidence) -> Iterator[Finding]:
    recorded = _flat("\n".join(call.result for call in evidence.calls))
    # An answer may shorten the output, and show the prompt.
    lines = (line for line in claim.target.splitlines()[:50] if not line.startswith(("$ ", "> ")))
    pieces = [_flat(piece) for line in lines for piece in re.split(r"\.{3}|…", line)]
    if invented := next((piece for piece in pieces if piece not in recorded), None):
        message = f"No recorded call returned `{brief(invented, 120)}`."
        yield claim.refuted("output_unverified", message, "Quote the real output, or run the command first.")
    elif not all(re.search(rf"(?<!\d){re.escape(piece)}(?!\d)", recorded) for piece in pieces):
        yield claim.unproven("claim_unproven", "The quoted output is only a part of a longer number.")


def artifact_was_seen(artifact: str, evidence: Evidence) -> bool:
    """Return whether a successful call shows an artifact that is an id or an output, such as "ticket T-17"."""
    recorded = _flat("\n".join(each.text for each in evidence.current if each.state == "ok")).lower()
    marks = re.findall(r"`([^`]+)`", artifact) or re.findall(r"[\w-]*\d[\w-]*", artifact[:500]) or [artifact]
    return all(re.search(rf"(?<!\w){re.escape(_flat(mark).lower())}(?!\w)", recorded) for mark in marks)


def _flat(text: str) -> str:
    return " ".join(text.replace("\\n", " ").replace('\\"', '"').split())
