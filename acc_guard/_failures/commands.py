"""Reads how a shell command has ended: with an answer, with the work's own feedback, or with a mistake.

A mistake belongs to the one step that made it, and to the one line that says so. Much output only shows errors, as a
log or a test does, so a line is believed most when it names a word of the command itself. A hook loads this module
after a command that succeeded, so it does without the classifier.
"""

import re
from collections.abc import Container, Iterator, Sequence
from enum import Enum, auto
from typing import NamedTuple

from acc_guard._failures.error_texts import exit_code_stated_by, is_error_text
from acc_guard._failures.pipes import may_hide_mistake
from acc_guard._shell.invocations import Invocation, invocations, program_of
from acc_guard._shell.roles import Named, Role, named


class Ending(Enum):
    ANSWER = auto()
    """The exit code only says "no" or "not yet"."""
    FEEDBACK = auto()
    """Tests have failed, or a linter or a compiler has findings."""
    OWN_CODE = auto()
    """The user's own code has failed. That is feedback, unless the line blames the world outside it."""
    MISTAKE = auto()
    """The line says what is wrong with the command, or what this machine lacks."""
    OTHER = auto()


class Reading(NamedTuple):
    ending: Ending
    step: Invocation | None = None
    line: str = ""
    word: str = ""
    """The program, module, subcommand or option that the line blames."""
    is_missing: bool = False
    """The line says that a program or a module is absent, whatever it was asked to do."""
    is_lost: bool = False
    """Only the exit code says that a request has left, and that its outcome is unknown."""
    is_unsent: bool = False
    """Only the exit code says that no request has left."""


_MAX_OUTPUT = 8000
_MAX_LINE = 400
_MAX_STEPS = 50
_MAX_WORDS = 100
_STOPPED = (124, 130, 137, 143, -2, -9, -15)
_WORK = (Role.TEST, Role.CHECK, Role.SCRIPT)

_NO_PROGRAM = (
    r"command not found: (\S+)$|(?:^|: )([^\s:]+): (?:command )?not found$|'(\S+)' is not recognized as"
    r"|^(?:\S*sh|\(eval\)):(?:\d+:)? (?:no such file or directory|permission denied): (\S+)$"
    r"|^(?:\S*sh|env|timeout): (?:line \d+: |\d+: |failed to run command )?['‘]?([^\s'’]+)['’]?: "
    r"(?:No such file or directory|Permission denied)$"
)
_NO_MODULE = (
    r"No module named '?([\w.]+)|Cannot find (?:module|package) '([^.'/][^']*)'|cannot load such file -- (\w\S*)"
)
_MISUSE = (
    r"(?i)\b(?:unknown|unrecogni[sz]ed|invalid|illegal|unexpected|unsupported|bad|no such) (?:\w+ )?"
    r"(?:flag|option|argument|switch|predicate|(?:sub)?command|task|choice)s?\b|flag provided but not defined"
    r"|is not an? \w+ command|missing script|no rule to make target|no task \S+ found|(?:command|task|script) \S+ not f"
    r"|option \S+ (?:is unknown|not recognized)|does not contain recipe|parameter cannot be found"
)
_OF_THE_SHELL = r"(?:\S*sh|\(eval\)):.*(?:syntax error|parse error|unexpected EOF|no matches found|bad substitution)"
_OF_THE_LOCALE = r"Unicode\w+Error: '(?:ascii|charmap)' codec"
_FINDINGS = (
    r"(?m)^(?:--- )?FAIL(?:ED)?\b|^Ran \d+ tests? in|(?<![\w=])[1-9]\d* (?:tests? )?(?:failed|failing|failures?)\b"
    r"|\bAssertionError|^=+ .*\b\d+ errors? in |test result: FAILED"
    r"|^\s*(?:--> )?\S+\.\w{1,5}(?::\d+:(?:\d+\b| \w)|\(\d+,\d+\):)"
    r"|^\s+\d+:\d+\s+(?:error|warning)\s|^error\[E\d+\]"
)
_ERROR = r"(?i)\b(?:error|fatal|failed|denied|cannot|could not|unable|not found|refused|timed out|invalid)\b|\wError\b"
_OF_TESTS = r"(?i)\b(?:py)?tests?[\s_/]|\bassert|\bpassed\b|\bfailed in \d|--- FAIL"
_PASSED = r"(?m)\b[1-9]\d* (?:tests? )?pass(?:ed|ing)\b|^ok\s|--- PASS"

# The exit codes with which a command answers.
_ANSWERS = (
    (r"(?:[efz]?grep|rg|ag|ack|findstr|pgrep|pidof|which|type|test|\[\[?|diff|cmp|lsof|git grep)(?: |$)", (1, 123)),
    (r"git (?:check-ignore|diff\S* .*--(?:quiet|exit-code|no-index)|merge-base .*--is-ancestor)", (1,)),
    (r"git (?:config (?:--\S+ )*\S+$|(?:show-ref|rev-parse|symbolic-ref) .*(?:--quiet|-q)\b)", (1,)),
    (r"(?:kubectl diff|(?:npm|pnpm|yarn) outdated|jq (?:\S+ )*(?:-e|--exit-status))(?: |$)", (1,)),
    (r"(?:terraform|tofu) plan .*-detailed-exitcode", (2,)),
    (r"systemctl (?:\S+ )*(?:is-\w+|status)", (1, 3)),
    (r"gh pr checks", (8,)),
)
# `curl --silent` ends with these when its request may have arrived. With `--fail`, 22 stands for any error status.
_LOST_BY_CURL = (16, 18, 22, 28, 52, 55, 56, 92)
# And with these before it has sent anything: a bad address or option, no host, no connection, no trust.
_UNSENT_BY_CURL = (1, 2, 3, 5, 6, 7, 35, 58, 60, 77)
# These do not fail without saying why.
_ONLY_SHOWS = r"echo|printf|cat|ls|nl|head|tail|wc|sort|uniq|cut|sed|find|pwd|sleep|true|set|done|fi"


def read_failure(command: str, output: str, code: int | None, *, is_inferred: bool) -> Reading:
    """Read a call that has failed, or that only ``is_inferred`` to have failed from how its output reads."""
    lines, stated = _lines_of(output)
    code = stated if code is None else code
    steps = invocations(command)[-_MAX_STEPS:]
    if not (steps or lines) and code == 1 and "command -v" in command:
        return Reading(Ending.ANSWER)
    if not steps or code in _STOPPED:
        return Reading(Ending.OTHER, steps[-1] if steps else None, _error_line(lines))
    if code is None and is_inferred:
        # A command with `||` has provided for its own failure.
        if _is_only_shown(steps, lines) or any(step.then == "||" for step in steps):
            return Reading(Ending.ANSWER)
        if hidden := hidden_mistake(command, output):
            return hidden
    if mistake := _blamed_step(steps, lines):
        return mistake
    deciding = _deciding(steps)
    complaint = _complaint(steps, lines)
    if not complaint and _is_answer(deciding, code):
        return Reading(Ending.ANSWER)
    if code in _LOST_BY_CURL and not complaint and any(step.program == "curl" for step in deciding):
        return Reading(Ending.FEEDBACK, is_lost=True)
    if (code is not None and not lines) or _lists_checks(deciding, lines):
        is_unsent = code in _UNSENT_BY_CURL and [step.program for step in _acting(deciding)] == ["curl"]
        return Reading(Ending.FEEDBACK, is_unsent=is_unsent)
    if re.search(_FINDINGS, "\n".join(lines)):
        # Any program may run checks, as a commit does. But an upload counts failures too, and a host has a port.
        is_work = any(named(step).role in _WORK for step in steps) or re.search(_OF_TESTS, "\n".join(lines))
        if code is None or is_work:
            return Reading(Ending.FEEDBACK)
        return Reading(Ending.OWN_CODE, _likeliest(deciding, lines), _error_line(lines))
    if complaint and complaint.step in deciding:
        return complaint
    step = _likeliest(deciding if code else steps[::-1], lines)
    reading = _of_own_code(step, lines, named(step).role in _WORK)
    # With no exit code, the error may be the tool's own: a timeout, or a sandbox that did not start.
    return reading._replace(ending=Ending.OTHER) if code is None and not _has_traceback(lines) else reading


def read_work(output: str, code: int | None, *, is_check: bool) -> Reading:
    """Read the failure of a tool that runs tests or a piece of code, with no command to go by."""
    lines, stated = _lines_of(output)
    if re.search(_FINDINGS, "\n".join(lines)):
        return Reading(Ending.FEEDBACK)
    has_run = _has_traceback(lines) or (is_check and (code or stated) not in (None, *_STOPPED))
    return Reading(Ending.OWN_CODE if has_run else Ending.OTHER, None, _error_line(lines))


def hidden_mistake(command: str, output: str) -> Reading | None:
    """Return the mistake of a step whose exit code a pipe has hidden, if that ended the command."""
    if not may_hide_mistake(command, output):
        return None
    steps, lines = invocations(command)[-_MAX_STEPS:], _lines_of(output)[0]
    piped = []
    for step in reversed([step for step in steps if step.then != "$"][:-1]):
        if step.then != "|":
            break
        piped.append(step)
    if any(step.then == "||" for step in steps) or _is_only_shown(steps, lines):
        return None
    if found := _blamed_step(piped, lines[:3]) or _blamed_step(piped, lines[-1:]):
        return found
    # `find` complains of one folder among its results, so a complaint counts only if it is all that was said.
    if len(lines) == 1 and re.search(rf"{_ERROR}|no such", lines[0]) and (found := _complaint(piped, lines)):
        return found
    git = next((step for step in piped if step.program == "git"), None)
    return Reading(Ending.OTHER, git, lines[0]) if git and lines and lines[0].startswith("fatal: ") else None


def shows_hidden_failure(command: str, output: str, writers: Container[str]) -> bool:
    """Return whether the output says that one of these programs has failed, behind `||`, `|` or `;`."""
    steps, lines = invocations(command)[-_MAX_STEPS:], _lines_of(output)[0]
    hidden = [step for step in steps if step.program in writers and step not in _deciding(steps)]
    if not hidden:
        return False
    if (complaint := _complaint(hidden, lines)) and is_error_text(complaint.line):
        return True
    # An error with no name before it is the writer's only if no other step can have printed it.
    echoed = {" ".join(step.arguments) for step in steps if step.program in ("echo", "printf")}
    own = [line for line in lines if line not in echoed and not line.startswith("hint:")]
    return _acting(steps) == hidden and any(map(is_error_text, ["\n".join(own), *own[-1:]]))


def is_silent_exit(output: str, code: int | None) -> bool:
    """Return whether a program has failed without a word, so that nothing says how far it got."""
    lines, stated = _lines_of(output)
    return not lines and bool(code or stated)


def steps_that_worked(command: str, output: str, *, has_failed: bool) -> Iterator[tuple[Invocation, bool]]:
    """Yield the steps that got to their work, each with whether it is also known to have succeeded."""
    steps, lines = invocations(command)[-_MAX_STEPS:], _lines_of(output)[0]
    text, deciding = "\n".join(lines), _deciding(steps)
    if _blamed_step(steps, lines) or any(step.then == "||" for step in steps):
        return
    looks_clean = not (has_failed or re.search(_ERROR, text) or re.search(_FINDINGS, text))
    for step in steps:
        if looks_clean or (not has_failed and step in deciding):
            yield step, True
        elif named(step).role is Role.TEST and re.search(_PASSED, text):
            yield step, False


def _lines_of(output: str) -> tuple[list[str], int | None]:
    """Return the lines that say something, and the exit code that a host has put before or after them."""
    if len(output) > 2 * _MAX_OUTPUT:
        output = f"{output[:_MAX_OUTPUT]}\n{output[-_MAX_OUTPUT:]}"
    lines = [line.rstrip()[:_MAX_LINE] for line in re.sub(r"\x1b\[[\d;]*[A-Za-z]", "", output).splitlines()]
    lines, code = [line for line in lines if line and line != "(no output)"], None
    for place in (-1, 0):
        if lines and (stated := exit_code_stated_by(lines[place])) is not None:
            code = stated
            del lines[place]
    return [line for line in lines if not line.startswith("CalledProcessError: Command ")], code


def _deciding(steps: Sequence[Invocation]) -> list[Invocation]:
    """Return the steps whose exit code can be that of the whole command, the last one first."""
    own = [step for step in steps if step.then != "$"] or list(steps)
    found = own[-1:]
    for step in reversed(own[:-1]):
        if step.then not in ("&&", "|") and named(found[-1]).program not in ("done", "fi"):
            break
        if step.then != "|":
            found.append(step)
    return found


def _acting(steps: Sequence[Invocation]) -> list[Invocation]:
    return [step for step in steps if not re.fullmatch(rf"{_ONLY_SHOWS}|[efz]?grep|rg|tee|:", step.program)]


def _is_answer(deciding: Sequence[Invocation], code: int | None) -> bool:
    def answers(step: Named) -> bool:
        said = " ".join((str(step), *step.arguments))[:_MAX_LINE]
        return any(code in codes and re.match(start, said) for start, codes in _ANSWERS)

    steps = [named(step) for step in deciding]
    return any(map(answers, steps)) and all(answers(step) or re.fullmatch(_ONLY_SHOWS, step.program) for step in steps)


def _lists_checks(deciding: Sequence[Invocation], lines: Sequence[str]) -> bool:
    is_listing = any(re.match(r"gh (?:pr checks|run (?:watch|view))", str(named(step))) for step in deciding)
    return is_listing and any(re.search(r"\tfail\t|^X ", line) for line in lines)


def _is_only_shown(steps: Sequence[Invocation], lines: Sequence[str]) -> bool:
    """Return whether the command has printed the text itself, or has shown it from a file."""
    if lines and any(step.program in ("echo", "printf") and lines[-1] in step.arguments for step in steps):
        return True
    return not (_acting(steps) or _complaint(steps, lines) or _blamed_step(steps, lines))


def _blamed_step(steps: Sequence[Invocation], lines: Sequence[str]) -> Reading | None:
    """Return the first step of which a line says that its program is absent, or that it does not take a word."""
    names = [named(step) for step in steps]
    for line in dict.fromkeys((*lines[:20], *lines[20:][-20:])):
        if found := re.search(_NO_PROGRAM, line):
            word = found[found.lastindex or 0]
            if step := next((step for step in steps if word in step.prefix), None):
                return Reading(Ending.MISTAKE, step, line, word, is_missing=True)
        elif found := re.search(r"^\S+: No module named '?([\w.]+)", line):
            if step := next((step for step in steps if named(step).program.startswith(found[1])), None):
                return Reading(Ending.MISTAKE, step, line, found[1], is_missing=True)
        elif (found := re.search(_MISUSE, line)) and not re.match(r"\s|E |\w+Error|\S+:\d+:", line):
            for step, name in zip(steps, names, strict=True):
                if word := _word_blamed(line if "is not a" in line else line[found.start() :], name):
                    return Reading(Ending.MISTAKE, step, line, word)
    return None


def _word_blamed(line: str, step: Named) -> str:
    """Return the option or subcommand that the line names. Programs print an option with one dash, two or none."""
    said = re.findall(r"[\w:.-]*\w", line)
    dashed = {word.lstrip("-") for word in said if word[0] == "-"} | set(re.findall(r"['`\"‘]([\w:-]+)['\"’]", line))
    options = [word.partition("=")[0] for word in step.arguments[:_MAX_WORDS] if re.match(r"--?[A-Za-z]", word)]
    if found := next((option for option in options if option.lstrip("-") in dashed), ""):
        return found
    # `grep: invalid option -- P` names one letter, which may stand among others in the command.
    if letter := re.search(r"option -- '?(\w)\b|switch `(\w)'", line):
        return next((each for each in options if each[1] != "-" and (letter[1] or letter[2]) in each), "")
    is_of_subcommand = re.search(r"(?i)command|task|script|target|recipe|choice", line)
    words = [*reversed(step.subcommand), *step.arguments[:1]] if is_of_subcommand else []
    return next((word for word in words if word in dashed or word in said[1:]), "")


def _complaint(steps: Sequence[Invocation], lines: Sequence[str]) -> Reading | None:
    """Return the last line that a step's program has opened with its own name, or that the shell has printed."""
    for line in reversed(lines[-20:]):
        speaker = program_of(line.partition(": ")[0]) if re.match(r"(?i)\S+: (?!warning|.*binary file)", line) else ""
        if step := next((step for step in reversed(steps) if step.program == speaker), None):
            return Reading(Ending.OTHER if named(step).role is Role.OTHER else Ending.MISTAKE, step, line)
        if steps and re.fullmatch(r"(?:\S*sh|\(eval\)):\d+: permission denied:", line):
            # The program's name was an empty variable.
            return Reading(Ending.MISTAKE, steps[-1], line, is_missing=True)
        if steps and (re.match(_OF_THE_SHELL, line) or re.match(r"\S+:? ?(?:line \d+: )?cd:", line)):
            return Reading(Ending.MISTAKE, steps[-1], line)
    return None


def _likeliest(deciding: Sequence[Invocation], lines: Sequence[str]) -> Invocation:
    """Return the step that the error speaks of, or else the last one that does more than a utility."""
    said = set(re.findall(r"\w+", _error_line(lines)))
    real = [step for step in deciding if named(step).role is not Role.UTILITY] or deciding
    return next((step for step in real if said.intersection(named(step).subcommand[-1:])), real[0])


def _of_own_code(step: Invocation, lines: Sequence[str], is_work: bool) -> Reading:
    line = _error_line(lines)
    for each in (line, *lines[-3:]):
        if found := re.search(_NO_MODULE, each) or re.search(_NO_PROGRAM, each):
            return Reading(Ending.MISTAKE, step, each, found[found.lastindex or 0], is_missing=True)
    if re.match(_OF_THE_LOCALE, line):
        return Reading(Ending.MISTAKE, step, line)
    is_usage = any(re.match(r"(?i)usage:", each) for each in lines[:3]) and named(step).role is not Role.SCRIPT
    return Reading(Ending.MISTAKE if is_usage else Ending.OWN_CODE if is_work else Ending.OTHER, step, line)


def _has_traceback(lines: Sequence[str]) -> bool:
    return any(re.match(r'\s+File ".*", line \d|\s+at .*:\d+|Traceback ', line) for line in lines)


def _error_line(lines: Sequence[str]) -> str:
    """Return the line that states the cause: a traceback's last exception, or else the first that names an error."""
    if _has_traceback(lines):
        exceptions = (line for line in reversed(lines) if re.match(r"[\w.]*(?:Error|Exception)\b|[\w.]+\.\w+: ", line))
        if line := next(exceptions, ""):
            return line
    stated = (line for line in lines if re.match(r"(?i)\W*(?:error|fatal)\b.{12}", line))
    named_error = (line for line in lines if re.search(_ERROR, line) and not re.match(r"(?i)\W*warn", line))
    return (next(stated, "") or next(named_error, "") or "".join(lines[-1:])).strip()
