"""Judges each command of a shell text by the program that it starts."""

import re
from collections.abc import Iterator
from itertools import pairwise, takewhile

from acc_guard._failures.patterns import table
from acc_guard._healing.effects import code, programs
from acc_guard._healing.effects.names import UNREADABLE, StepEffect, overall
from acc_guard._records.effect import Effect
from acc_guard._shell.invocations import SHELLS, SSH_OPTIONS, WRAPPERS, after_options, program_of
from acc_guard._shell.parser import EXPANDED, Command, is_sink, parse

# The effect of an HTTP method, and of a client's command line.

METHODS = {
    **dict.fromkeys(("get", "head", "options"), Effect.READ),
    **dict.fromkeys(("patch", "post", "put"), Effect.WRITE),
    "delete": Effect.DESTRUCTIVE,
}

_CURL_VALUED = "AbcCdDeEFHKmoPQrtTuUwxXyYz"
_CURL_SENDS = table("-F -Q -T --form --form-string --json --mail-rcpt --quote --upload-file")
_CURL_SAVES = table("-c -D -o -O --cookie-jar --dump-header --output --remote-name --remote-name-all")


def _of_curl(arguments: list[str]) -> StepEffect:
    options = list(_options(arguments, _CURL_VALUED))
    as_query = any(option in ("-G", "--get") for option, _ in options)
    signs: list[StepEffect] = [Effect.READ]
    for option, value in options:
        sends = option in _CURL_SENDS or (option.startswith(("-d", "--data")) and not as_query)
        if option in ("-X", "--request"):
            signs.append(METHODS.get(value.lower()))
        elif option in ("-K", "--config"):
            signs.append(None)
        elif sends or (option in _CURL_SAVES and value != "-" and not is_sink(value)):
            signs.append(Effect.WRITE)
    return overall(signs)


def _of_wget(arguments: list[str]) -> StepEffect:
    options = dict(_options(arguments, "aeioOPtTUw"))
    output = options.get("-O", options.get("--output-document", ""))
    saves = not ("--spider" in options or output == "-" or is_sink(output))
    sends = any(option.startswith(("--post", "--body")) for option in options)
    return overall(
        [METHODS.get(options.get("--method", "get").lower()), Effect.WRITE if saves or sends else Effect.READ]
    )


def _of_powershell(arguments: list[str]) -> StepEffect:
    # PowerShell accepts any unambiguous start of a parameter's name.
    line = " ".join(arguments).lower()
    method = re.search(r"(?:^| )-(?:me|cu)\w*[ :](\S*)", line)
    sends = re.search(r"(?:^| )-(?:bo|fo|in|outf)", line)
    splatted = [None for argument in arguments if argument.startswith("@")]
    return overall([METHODS.get(method[1] if method else "get"), Effect.WRITE if sends else Effect.READ, *splatted])


def _options(arguments: list[str], valued: str) -> Iterator[tuple[str, str]]:
    """Yield each option with what may be its value; `-sXPOST` is `-s` and `-X POST`."""
    for word, following in zip(arguments, [*arguments[1:], ""], strict=False):
        if word.startswith("--"):
            option, equals, value = word.partition("=")
            yield option, value if equals else following
        elif word.startswith("-"):
            for at, letter in enumerate(word[1:], start=2):
                if letter in valued:
                    yield f"-{letter}", word[at:] or following
                    break
                yield f"-{letter}", ""


_CLIENTS = {
    "curl": _of_curl,
    "wget": _of_wget,
    **dict.fromkeys(table("invoke-restmethod invoke-webrequest irm iwr"), _of_powershell),
}


# The effect of any command.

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


def statements_of(program: str, arguments: list[str]) -> list[str]:
    """Return the SQL on the command line of a database's client."""
    options = programs.SQL_CLIENTS[program].split()
    words = [part for word in arguments for part in (word.split("=", 1) if word.startswith("--") else [word])]
    texts = [value for option, value in pairwise(words) if option in options]
    if program in ("sqlite3", "duckdb"):
        texts += [word for word in after_options(words, " ".join(options))[1:] if word not in (*options, *texts[:9])]
    return texts


def _of_sql_client(program: str, arguments: list[str], stdin: str | None) -> list[StepEffect]:
    found = [step for text in [*statements_of(program, arguments), stdin or ""] for step in _of_client_text(text)]
    uses_file = any(re.match(r"-[fio]|--(?:file|output)", word) for word in arguments)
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
    if client := _CLIENTS.get(program):
        return client(arguments)
    if suite := programs.SUITES.get(program):
        return _of_suite(suite, arguments)
    if rows := programs.READS_UNLESS.get(program):
        line = " ".join(arguments)
        fallback = Effect.READ if len(line) <= _MAX_OPTIONS else None
        return next((effect for pattern, effect in rows if re.search(pattern, line[:_MAX_OPTIONS])), fallback)
    cmdlet = re.fullmatch(r"([a-z]+)-[a-z0-9]+", program)
    return programs.POWERSHELL_VERBS.get(cmdlet[1]) if cmdlet else None


def _of_suite(suite: programs.Suite, arguments: list[str]) -> StepEffect:
    # A quoted message stays one word, so that nothing in it looks like an option.
    line = " ".join(re.sub(r"\s", "_", word) for word in after_options(arguments, suite.valued))
    rows = ((suite.destroys, Effect.DESTRUCTIVE), (suite.reads, Effect.READ), (suite.writes, Effect.WRITE))
    effect = next((each for pattern, each in rows if re.match(rf"(?:{pattern})(?: |$)", line[:_MAX_OPTIONS])), None)
    return effect if len(line) <= _MAX_OPTIONS else overall([effect, None])
