"""Infers what a tool call does when nobody has declared it.

A wrong `read` repeats a payment, while a wrong `write` only loses a retry. So any sign of writing wins,
and whatever cannot be judged stops a call from counting as a read.

A hook loads this package before every shell command, so it does without `dataclasses`, which is slow to import.
"""

import re
import shlex
from collections import deque
from collections.abc import Mapping, Sequence
from enum import Enum
from itertools import islice
from pathlib import PurePath

from acc_guard._healing.effects import code, shell
from acc_guard._healing.effects.names import (
    SHELL_KEYS,
    UNREADABLE,
    Kind,
    StepEffect,
    is_http_client,
    is_runner,
    kind_of,
    of_name,
    overall,
    table,
    takes_code,
    words_of,
)
from acc_guard._records.effect import Effect
from acc_guard._shell.invocations import invocations
from acc_guard._shell.parser import parse
from acc_guard._shell.roles import Role, named

# A call must not wait for its own inspection. What lies beyond these is unknown, and so no read.
_MAX_VALUES = 2000
_MAX_CHARACTERS = 20_000
_MAX_KEY = 64

# The last word of an argument's name, so that `shell_command` and `sqlQuery` count.
_COMMANDS = table("argv cmd cmdline command commandline")
_SCRIPTS = table("cmds commands script scripts")
_STATEMENTS = table("sql statement statements stmt")
_QUERIES = table("graphql mutation queries query")
_ACTIONS = table("action method op operation verb")
_METHODS = table("http_method http_verb httpMethod method request_method requestMethod verb")
_JUDGED = _COMMANDS | _SCRIPTS | _STATEMENTS | _QUERIES
_OPERATORS = table("& && ; | || > >>")
_UNKNOWN = "$unknown"  # Stands in a command line for a value that is not text.

_MUTATION = r"(?m)(?:^|\})[ \t]*+mutation\b\s*+\w*+\s*+(?:\{|\(\s*\$|@)"
# Cypher, MongoDB and SPARQL, which are not judged.
_OTHER_LANGUAGE = r"(?i)\s*(?:(?:match|merge|create)\s*\(|db\.\w+[.(]|(?:insert|delete)\s+(?:data\s*|where\s*)?\{)"
_GENERAL = frozenset({"api", "browser", "call", "click", "computer", "execute", "http", "request", "run", "submit"})


def infer(name: str, arguments: Mapping[str, object], *, hints: Mapping[str, object] | None = None) -> Effect | None:
    """Return the effect that the MCP hints, the name and the arguments suggest, or None with no sign either way."""
    return judge(name, arguments, hints or {})[0]


def is_general(name: str) -> bool:
    """Return whether a tool of this name could do anything: a shell, a browser, an HTTP client, or an unclear one."""
    return of_name(name) is None or is_runner(name) or not _GENERAL.isdisjoint(words_of(name))


def has_several_steps(arguments: Mapping[str, object]) -> bool:
    """Return whether a command before the last may write, so that a rejected call may still have changed something."""
    return any(step is not Effect.READ for step in _evidence("", arguments).steps[:-1])


def judge(name: str, arguments: Mapping[str, object], hints: Mapping[str, object]) -> tuple[Effect | None, bool]:
    """Return the effect, and whether it rests on more than the name: on hints, a command, a statement or a method."""
    found = _evidence(name, arguments)
    by_name = of_name(name)
    hinted = _of_hints(hints, by_name)
    # `cron(command="ls")` need not run its command, so harmless arguments only vouch for a tool that obeys them.
    obeys = (found.steps and is_runner(name)) or (found.gets and is_http_client(name))
    sign = hinted or (Effect.READ if obeys else by_name)
    return overall([sign, *found.steps, *found.cautions]), bool(hinted or found.steps or found.gets)


def _of_hints(hints: Mapping[str, object], by_name: Effect | None) -> Effect | None:
    # MCP's defaults would make every unannotated tool destructive, so only stated hints count.
    read_only = hints.get("readOnlyHint", hints.get("read_only_hint"))
    destructive = hints.get("destructiveHint", hints.get("destructive_hint"))
    if read_only is True:
        return Effect.READ  # Some servers send the default of `destructiveHint` beside it.
    if destructive is True or (by_name is Effect.DESTRUCTIVE and destructive is not False):
        return Effect.DESTRUCTIVE
    if hints.get("idempotentHint", hints.get("idempotent_hint")) is True:
        return Effect.IDEMPOTENT
    return Effect.WRITE if read_only is False or by_name is Effect.DESTRUCTIVE else None


class _Evidence:
    """Holds what a call's arguments show about its effect."""

    def __init__(self) -> None:
        self.steps: list[StepEffect] = []
        """The commands that the call runs, in order."""
        self.cautions: list[StepEffect] = []
        """Signs that can only make the effect stricter."""
        self.gets = False
        """The call's own method argument is GET or HEAD."""


def _evidence(name: str, arguments: Mapping[str, object]) -> _Evidence:
    """Find and judge the arguments that say what a call does: commands, statements, methods and actions."""
    search = _Search(name)
    try:
        search.walk(arguments)
        methods = [_text(arguments[key]) or "" for key in _METHODS if key in arguments]
        search.found.gets = any(method.strip().lower() in ("get", "head") for method in methods)
    except Exception:  # noqa: BLE001 - A caller's own mapping can raise anything, and then it is simply unknown.
        search.found.cautions.append(None)
    return search.found


class _Search:
    def __init__(self, name: str) -> None:
        self.name = name
        self.found = _Evidence()
        self.values_left = _MAX_VALUES
        self.characters_left = _MAX_CHARACTERS

    def walk(self, arguments: Mapping[str, object]) -> None:
        """Visit the arguments breadth first, so that a large payload cannot crowd out the command beside it."""
        pending: deque[object] = deque([arguments])
        seen: dict[int, object] = {}
        while pending:
            value = pending.popleft()
            if id(value) in seen:
                continue
            seen[id(value)] = value
            children: list[object] = []
            if isinstance(value, Mapping):
                for key in islice(value, self.allowance(len(value))):
                    children.append(self.argument(_kind(key), value[key], value))
            elif isinstance(value, list | tuple):
                children += value[: self.allowance(len(value))]
            pending += (child for child in children if isinstance(child, Mapping | list | tuple))

    def allowance(self, wanted: int) -> int:
        allowed = min(wanted, self.values_left)
        self.values_left -= allowed
        if allowed < wanted:
            self.found.cautions.append(None)
        return allowed

    def argument(self, kind: str, value: object, siblings: Mapping[str, object]) -> object:
        """Judge one argument, and return what is left to look into."""
        if kind in _ACTIONS and (action := _text(value)):
            effect = shell.METHODS.get(action[:_MAX_KEY].strip().lower()) or of_name(action[:_MAX_KEY])
            if effect not in (None, Effect.READ):
                self.found.cautions.append(effect)
        # A database tool may call its statement anything.
        if kind not in _JUDGED and isinstance(value, str) and takes_code(self.name) and code.is_sql(value[:2000]):
            kind = "sql"
        if kind not in _JUDGED or value is None or isinstance(value, bool):
            return value
        items = list(value[: _MAX_VALUES + 1]) if isinstance(value, list | tuple) else [value]
        if kind in _COMMANDS and items:
            items = _command_lines(kind, items, siblings.get("args") or siblings.get("arguments"))
        others = []
        for item in items[: self.allowance(len(items))]:
            if (text := _text(item)) is not None:
                self.judge(kind, text)
            else:
                others.append(item)
        if others and kind not in _QUERIES:
            self.found.cautions.append(None)
        return others

    def judge(self, kind: str, text: str) -> None:
        if len(text) > self.characters_left:
            # The start still shows a plain write, and the rest could hold anything.
            text, self.characters_left = text[: self.characters_left], 0
            self.found.steps += [*self.steps(kind, text), *UNREADABLE]
        else:
            self.characters_left -= len(text)
            self.found.steps += self.steps(kind, text)

    def steps(self, kind: str, text: str) -> list[StepEffect]:
        if not text.strip():
            return []
        if kind in _STATEMENTS:
            return code.sql_steps(text)
        if kind not in _QUERIES:
            return _command_steps(text)
        if re.search(_MUTATION, text):
            return [Effect.WRITE]
        if code.is_sql(text):
            return code.sql_steps(text)
        if takes_code(self.name):
            return [Effect.WRITE if step is Effect.DESTRUCTIVE else step for step in code.sql_steps(text)]
        return [None] if re.match(_OTHER_LANGUAGE, text) else []


def _command_lines(kind: str, items: list[object], options: object) -> list[object]:
    """Return a list as command lines. It is one command's words, unless its first item is a whole command."""
    first = _text(items[0])
    if first is None:
        return items
    if len(items) > 1 and (kind == "argv" or " " not in first):
        items = [_join(items)]
    if options and (last := _text(items[-1])):
        rest = _join(options) if isinstance(options, list | tuple) else _text(options) or _UNKNOWN
        return [*items[:-1], f"{last} {rest}"]
    return items


def _command_steps(text: str) -> list[StepEffect]:
    """Judge a command as shell text, or as SQL, since database tools also call their statement a command."""
    first = "".join(text.split(maxsplit=1)[:1]).lower()
    starts_like_sql = first in ("select", "insert", "update", "delete", "drop", "create", "alter", "with", "show")
    return code.sql_steps(text) if starts_like_sql and code.is_sql(text) else shell.steps(text)


def _kind(key: object) -> str:
    if not isinstance(key, str):
        return ""
    words = [word for word in words_of(key[-_MAX_KEY:]) if word not in ("line", "list", "str", "string", "text")]
    return "sql" if words[-2:] == ["sql", "query"] else "".join(words[-1:])


def _text(value: object) -> str | None:
    if isinstance(value, Enum):
        value = value.value
    if isinstance(value, bytes):
        return value[: _MAX_CHARACTERS + 1].decode("latin-1")
    return value[: _MAX_CHARACTERS + 1] if isinstance(value, str) else None


def _join(items: Sequence[object]) -> str:
    line = ""
    for item in items:
        if len(line) > _MAX_CHARACTERS:
            break
        word = str(item) if isinstance(item, int | float | PurePath) else _text(item)
        # Some tools hand the joined list to a shell, so a bare operator is taken for one, except where it ends `-exec`.
        is_operator = word in _OPERATORS and not (word == ";" and " -exec " in line)
        line += f"{_UNKNOWN if word is None else word if is_operator else shlex.quote(word)} "
    return line


# Commands that test or build code. A timeout leaves nothing that a rerun would double.

_NAMES = frozenset({"pytest", "unittest", "lint", "typecheck"})
_ONLY_SHOWS = table("cat echo grep head set source . tail tee true")


def is_check(name: str, arguments: Mapping[str, object]) -> bool:
    """Return whether a call only tests, lints or builds code."""
    words = set(words_of(name))
    if words & _NAMES or ({"run"} <= words and words & {"test", "tests", "specs"} and len(words) <= 3):
        return True
    text = command_in(name, arguments)
    if text is None or len(text) > _MAX_CHARACTERS or not parse(text)[1]:
        return False
    steps = [named(each) for each in invocations(text)]
    others = [step for step in steps if step.role not in (Role.TEST, Role.CHECK)]
    return len(others) < len(steps) and all(step.program in _ONLY_SHOWS for step in others)


def command_in(name: str, arguments: Mapping[str, object]) -> str | None:
    """Return the shell text that a call runs, or None if it is no call of a shell."""
    key = next((key for key in SHELL_KEYS if arguments.get(key)), None)
    if key is None or kind_of(name, arguments) is not Kind.COMMAND:
        return None
    given = arguments[key]
    items = list(given[:_MAX_VALUES]) if isinstance(given, list | tuple) else [given]
    if key not in ("commands", "script"):
        items = _command_lines(key, items, arguments.get("args") or arguments.get("arguments"))
    return "\n".join(item for item in items if isinstance(item, str)) or None
