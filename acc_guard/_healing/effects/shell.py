"""Judges each command of a shell text by the program that it starts."""

import re
from itertools import takewhile

from acc_guard._healing.effects import code, programs
from acc_guard._healing.effects.names import UNREADABLE, StepEffect, overall
from acc_guard._healing.effects.options import request_of, split_options, statements_of
from acc_guard._records.effect import Effect
from acc_guard._shell.invocations import SHELLS, SSH_OPTIONS, WRAPPERS, after_options, program_of
from acc_guard._shell.parser import EXPANDED, Command, is_sink, parse

_MAX_DEPTH = 8
_MAX_OPTIONS = 2000  # Characters; the tables' patterns are not linear.
_ASSIGNMENT = r"[A-Za-z_]\w*\+?="
_FIND_RUNS = ("-exec", "-execdir", "-ok", "-okdir")


def steps(text: str, depth: int = 0) -> list[StepEffect]:
    """Return the effect of each command in a shell text."""
    commands, complete = parse(text)
    found = [step for command in commands for step in _of_command(command, depth)]
    if any(command.words[:1] == ["do"] for command in commands):
        found *= 2  # A loop can fail on its second round.
    return found if complete else [*found, *UNREADABLE]


def argv_steps(words: list[str], depth: int = 0, stdin: str | None = None) -> list[StepEffect]:
    if depth > _MAX_DEPTH:
        return list(UNREADABLE)
    words = words[sum(1 for _ in takewhile(re.compile(_ASSIGNMENT).match, words)) :]
    if not words or words[0] in ("done", "fi", "for", "export", "unset") or words[:2] == ["command", "-v"]:
        return []
    program, arguments = program_of(words[0]), words[1:]
    if wrapper := WRAPPERS.get(program):
        return _of_wrapper(program, after_options(arguments, wrapper.valued)[wrapper.operands :], depth + 1, stdin)
    if program in SHELLS:
        return _of_shell(program, arguments, depth + 1, stdin)
    if program in programs.SQL_CLIENTS:
        return _of_sql_client(program, arguments, stdin)
    if program == "eval":
        return steps(" ".join(arguments), depth + 1)
    if program == "ssh":
        remote = after_options(arguments, SSH_OPTIONS)[1:]
        return steps(" ".join(remote), depth + 1) or [None]
    if program == "find":
        return _of_find(arguments, depth + 1)
    if re.fullmatch(r"python[\d.]*", program) and arguments[:2] == ["-m", "pip"]:
        return [_of_program("pip", arguments[2:])]
    return [_of_program(program, arguments)]


def _of_command(command: Command, depth: int) -> list[StepEffect]:
    found = argv_steps(command.words, depth, command.stdin)
    return [*found[:-1], overall([*found[-1:], Effect.WRITE])] if command.output is not None else found


def _of_wrapper(program: str, words: list[str], depth: int, stdin: str | None) -> list[StepEffect]:
    if program == "xargs":
        return argv_steps([*words, EXPANDED], depth) * 2 if words else [Effect.READ]
    return argv_steps(words, depth, stdin) or [Effect.READ if program == "env" else None]


def _of_shell(program: str, arguments: list[str], depth: int, stdin: str | None) -> list[StepEffect]:
    windows = program in ("cmd", "powershell", "pwsh")
    for at, argument in enumerate(arguments, start=1):
        if re.fullmatch(r"(?i)/[ck]|-c|-command" if windows else r"-[a-z]*c[a-z]*", argument):
            return steps(" ".join(arguments[at : None if windows else at + 1]), depth) or [None]
        if not re.fullmatch(r"(?i)-(?!f|enc)[\w-]+|/\w|pipefail|bypass", argument):
            return [None]  # A script file; any later `-c` is its own.
    return steps(stdin, depth) if stdin else [None]


def _of_sql_client(program: str, arguments: list[str], stdin: str | None) -> list[StepEffect]:
    found = [step for text in [*statements_of(program, arguments), stdin or ""] for step in _of_client_text(text)]
    uses_file = any(name in ("file", "saves") for name, _ in split_options(arguments, programs.SQL_CLIENTS[program])[1])
    return [*found, None] if uses_file or not found else found


def _of_client_text(text: str) -> list[StepEffect]:
    if re.fullmatch(r"(?:\\(?:d\w*|l)\+?|\.(?:tables|schema|indexes))(?: [\w.*]+)?", text):
        return [Effect.READ]
    return [*code.sql_steps(text), *([None] if re.search(r"(?<![\w$])\$[A-Za-z{]\w*+(?!\$)", text) else [])]


def _of_find(arguments: list[str], depth: int) -> list[StepEffect]:
    found: list[StepEffect] = [Effect.READ]
    words = iter(arguments)
    for word in words:
        if word in _FIND_RUNS:
            found += argv_steps(list(takewhile(lambda each: each not in (";", "+"), words)), depth) * 2
        elif word == "-delete":
            found.append(Effect.DESTRUCTIVE)
        elif word.startswith(("-fprint", "-fls")):
            found.append(Effect.WRITE)
        elif word.startswith(EXPANDED):
            found.append(None)
    return found


def _of_program(program: str, arguments: list[str]) -> StepEffect:
    if program in programs.DESTROYS:
        return Effect.DESTRUCTIVE
    if program in programs.WRITES:
        return Effect.WRITE
    if program in programs.READS or (arguments == ["--version"] and "/" not in program):
        return Effect.READ
    if re.fullmatch(rf"{EXPANDED}\$_(?:\.\w+)*", program) and "".join(arguments[:1]).startswith("-"):
        return Effect.READ  # A PowerShell comparison: `$_.Length -gt 5`.
    effect = _by_arguments(program, arguments)
    hidden = any(argument.startswith(EXPANDED) for argument in arguments)
    return overall([effect, None]) if hidden else effect


def _by_arguments(program: str, arguments: list[str]) -> StepEffect:
    # HTTPie posts whatever is piped to it.
    if program in programs.HTTP_CLIENTS and program not in programs.HTTPIE:
        return _of_request(program, arguments)
    if program == "gh" and arguments[:1] == ["api"]:
        return programs.METHODS.get(request_of("gh api", arguments[1:]).method)
    if suite := programs.SUITES.get(program):
        return _of_suite(suite, arguments)
    if rows := programs.READS_UNLESS.get(program):
        line = " ".join(arguments)
        fallback = Effect.READ if len(line) <= _MAX_OPTIONS else None
        return next((effect for pattern, effect in rows if re.search(pattern, line[:_MAX_OPTIONS])), fallback)
    cmdlet = re.fullmatch(r"([a-z]+)-[a-z0-9]+", program)
    return programs.POWERSHELL_VERBS.get(cmdlet[1]) if cmdlet else None


def _of_request(program: str, arguments: list[str]) -> StepEffect:
    request = request_of(program, arguments)
    given, files = dict(request.options), [value for name, value in request.options if name == "saves"]
    saves = any(name.startswith("remote-name") for name in given) or not all(f == "-" or is_sink(f) for f in files)
    downloads = program == "wget" and not (files or "spider" in given)
    is_write = saves or downloads or (request.bodies and "get" not in given)
    # A file of settings, or a table that PowerShell spreads, may hold any option.
    is_hidden = "config" in given or (program in programs.POWERSHELL_CLIENTS and any(w[:1] == "@" for w in arguments))
    return overall(
        [programs.METHODS.get(request.method), Effect.WRITE if is_write else None if is_hidden else Effect.READ]
    )


def _of_suite(suite: programs.Suite, arguments: list[str]) -> StepEffect:
    # A quoted message stays one word, so that nothing in it looks like an option.
    line = " ".join(re.sub(r"\s", "_", word) for word in after_options(arguments, suite.valued))
    rows = ((suite.destroys, Effect.DESTRUCTIVE), (suite.reads, Effect.READ), (suite.writes, Effect.WRITE))
    effect = next((each for pattern, each in rows if re.match(rf"(?:{pattern})(?: |$)", line[:_MAX_OPTIONS])), None)
    return effect if len(line) <= _MAX_OPTIONS else overall([effect, None])
