"""Finds the arguments that say what a call does: commands, statements, methods and actions."""

import re
import shlex
from collections import deque
from collections.abc import Mapping, Sequence
from enum import Enum
from itertools import islice
from pathlib import PurePath

from acc_guard._healing.effects import http, shell, sql
from acc_guard._healing.effects.names import of_name, takes_code, words_of
from acc_guard._healing.effects.steps import UNREADABLE, Step, table
from acc_guard._records.effect import Effect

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


class Evidence:
    def __init__(self) -> None:
        self.steps: list[Step] = []
        """The commands that the call runs, in order."""
        self.cautions: list[Step] = []
        """Signs that can only make the effect stricter."""
        self.gets = False
        """The call's own method argument is GET or HEAD."""


def evidence(name: str, arguments: Mapping[str, object]) -> Evidence:
    search = _Search(name)
    try:
        search.walk(arguments)
        methods = (_text(arguments.get(key)) or "" for key in _METHODS)
        search.found.gets = any(method.strip().lower() in ("get", "head") for method in methods)
    except Exception:  # noqa: BLE001 - A caller's own mapping can raise anything, and then it is simply unknown.
        search.found.cautions.append(None)
    return search.found


class _Search:
    def __init__(self, name: str) -> None:
        self.name = name
        self.found = Evidence()
        self.values_left = _MAX_VALUES
        self.characters_left = _MAX_CHARACTERS

    def walk(self, arguments: Mapping[str, object]) -> None:
        """Breadth first, so that a large payload cannot crowd out the command beside it."""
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
        """Judges one argument, and returns what is left to look into."""
        if kind in _ACTIONS and (action := _text(value)):
            effect = http.METHODS.get(action[:_MAX_KEY].strip().lower()) or of_name(action[:_MAX_KEY])
            if effect not in (None, Effect.READ):
                self.found.cautions.append(effect)
        # A database tool may call its statement anything.
        if kind not in _JUDGED and isinstance(value, str) and takes_code(self.name) and sql.is_sql(value[:2000]):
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

    def steps(self, kind: str, text: str) -> list[Step]:
        if not text.strip():
            return []
        if kind in _STATEMENTS:
            return sql.steps(text)
        if kind not in _QUERIES:
            return _command_steps(text)
        if re.search(_MUTATION, text):
            return [Effect.WRITE]
        if sql.is_sql(text):
            return sql.steps(text)
        if takes_code(self.name):
            return [Effect.WRITE if step is Effect.DESTRUCTIVE else step for step in sql.steps(text)]
        return [None] if re.match(_OTHER_LANGUAGE, text) else []


def _command_lines(kind: str, items: list[object], options: object) -> list[object]:
    """A list is one command's words, unless its first item is a whole command already."""
    first = _text(items[0])
    if first is None:
        return items
    if len(items) > 1 and (kind == "argv" or " " not in first):
        items = [_join(items)]
    if options and (last := _text(items[-1])):
        rest = _join(options) if isinstance(options, list | tuple) else _text(options) or _UNKNOWN
        return [*items[:-1], f"{last} {rest}"]
    return items


def _command_steps(text: str) -> list[Step]:
    """Database tools also call their statement a command."""
    first = "".join(text.split(maxsplit=1)[:1]).lower()
    starts_like_sql = first in ("select", "insert", "update", "delete", "drop", "create", "alter", "with", "show")
    return sql.steps(text) if starts_like_sql and sql.is_sql(text) else shell.steps(text)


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
