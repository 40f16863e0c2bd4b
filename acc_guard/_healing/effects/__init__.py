"""Infers what a tool call does when nobody has declared it.

A wrong `read` repeats a payment, while a wrong `write` only loses a retry. So any sign of writing wins,
and whatever cannot be judged stops a call from counting as a read.

A hook loads this package before every shell command, so it does without `dataclasses`, which is slow to import.
"""

import re
from collections.abc import Mapping
from functools import lru_cache
from itertools import islice

from acc_guard._failures.patterns import table
from acc_guard._healing.effects import code, programs, shell
from acc_guard._healing.effects.command_lines import MAX_VALUES, as_text, command_in, command_lines
from acc_guard._healing.effects.names import (
    UNREADABLE,
    StepEffect,
    is_http_client,
    is_runner,
    of_name,
    overall,
    takes_code,
    words_of,
)
from acc_guard._records.effect import Effect
from acc_guard._shell.invocations import invocations
from acc_guard._shell.parser import parse
from acc_guard._shell.roles import Role, named

# A call must not wait for its own inspection. What lies beyond these is unknown, and so no read.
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
    return any(step is not Effect.READ for step in _Evidence("", arguments).steps[:-1])


def judge(name: str, arguments: Mapping[str, object], hints: Mapping[str, object]) -> tuple[Effect | None, bool]:
    """Return the effect, and whether it rests on more than the name: on hints, a command, a statement or a method."""
    found = _Evidence(name, arguments)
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
    """Finds and judges the arguments that say what a call does: commands, statements, methods and actions."""

    def __init__(self, name: str, arguments: Mapping[str, object]) -> None:
        self.name = name
        self.steps: list[StepEffect] = []
        """The commands that the call runs, in order."""
        self.cautions: list[StepEffect] = []
        """Signs that can only make the effect stricter."""
        self.gets = False
        """The call's own method argument is GET or HEAD."""
        self.values_left, self.characters_left = MAX_VALUES, _MAX_CHARACTERS
        try:
            self.walk(arguments)
            methods = [as_text(arguments[key]) or "" for key in _METHODS if key in arguments]
            self.gets = any(method.strip().lower() in ("get", "head") for method in methods)
        except Exception:  # noqa: BLE001 - A caller's own mapping can raise anything, and then it is simply unknown.
            self.cautions.append(None)

    def walk(self, arguments: Mapping[str, object]) -> None:
        """Visit the arguments breadth first, so that a large payload cannot crowd out the command beside it."""
        pending: list[object] = [arguments]
        seen = set()
        for value in pending:  # The list grows while it is read.
            if id(value) in seen:
                continue
            seen.add(id(value))
            if isinstance(value, Mapping):
                keys = islice(value, self.allowance(len(value)))
                pending += [self.argument(_kind(key), value[key], value) for key in keys]
            elif isinstance(value, list | tuple):
                pending += value[: self.allowance(len(value))]

    def allowance(self, wanted: int) -> int:
        allowed = min(wanted, self.values_left)
        self.values_left -= allowed
        if allowed < wanted:
            self.cautions.append(None)
        return allowed

    def argument(self, kind: str, value: object, siblings: Mapping[str, object]) -> object:
        """Judge one argument, and return what is left to look into."""
        if kind in _ACTIONS and (action := as_text(value)):
            effect = programs.METHODS.get(action[:_MAX_KEY].strip().lower()) or of_name(action[:_MAX_KEY])
            if effect not in (None, Effect.READ):
                self.cautions.append(effect)
        # A database tool may call its statement anything.
        if kind not in _JUDGED and isinstance(value, str) and takes_code(self.name) and code.is_sql(value[:2000]):
            kind = "sql"
        if kind not in _JUDGED or value is None or isinstance(value, bool):
            return value
        items = list(value[: MAX_VALUES + 1]) if isinstance(value, list | tuple) else [value]
        if kind in _COMMANDS and items:
            items = command_lines(kind, items, siblings)
        others = []
        for item in items[: self.allowance(len(items))]:
            if (text := as_text(item)) is not None:
                self.judge(kind, text)
            else:
                others.append(item)
        if others and kind not in _QUERIES:
            self.cautions.append(None)
        return others

    def judge(self, kind: str, text: str) -> None:
        # The start of a text that is too long still shows a plain write, and the rest could hold anything.
        start = text[: self.characters_left]
        self.characters_left -= len(start)
        self.steps += [*self.steps_of(kind, start), *(UNREADABLE if start != text else ())]

    def steps_of(self, kind: str, text: str) -> list[StepEffect]:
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


def _command_steps(text: str) -> list[StepEffect]:
    """Judge a command as shell text, or as SQL, since database tools also call their statement a command."""
    first = "".join(text.split(maxsplit=1)[:1]).lower()
    starts_like_sql = first in ("select", "insert", "update", "delete", "drop", "create", "alter", "with", "show")
    return code.sql_steps(text) if starts_like_sql and code.is_sql(text) else shell.steps(text)


def _kind(key: object) -> str:
    return _kind_of_name(key[-_MAX_KEY:]) if isinstance(key, str) else ""


@lru_cache(maxsize=2048)
def _kind_of_name(name: str) -> str:
    words = [word for word in words_of(name) if word not in ("line", "list", "str", "string", "text")]
    return "sql" if words[-2:] == ["sql", "query"] else "".join(words[-1:])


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
