"""Finds the command line in a call's arguments, which may give it as a text, as words, or with its options apart."""

import shlex
from collections.abc import Mapping, Sequence
from enum import Enum
from pathlib import PurePath

from acc_guard._failures.patterns import table
from acc_guard._healing.effects.names import SHELL_KEYS, Kind, kind_of
from acc_guard._shell.invocations import MAX_TEXT

MAX_VALUES = 2000
_OPERATORS = table("& && ; | || > >>")
_UNKNOWN = "$unknown"  # Stands in a command line for a value that is not text.


def command_in(name: str, arguments: Mapping[str, object]) -> str | None:
    """Return the shell text that a call runs, or None if it is no call of a shell."""
    key = next((key for key in SHELL_KEYS if arguments.get(key)), None)
    if key is None or kind_of(name, arguments) is not Kind.COMMAND:
        return None
    return command_under(key, arguments) or None


def command_under(key: str, arguments: Mapping[str, object]) -> str:
    given = arguments.get(key)
    items = list(given[:MAX_VALUES]) if isinstance(given, list | tuple) else [given]
    if len(items) == 1 or (items and key != "commands"):
        items = command_lines(key, items, arguments)
    return "\n".join(item for item in items if isinstance(item, str))


def command_lines(kind: str, items: list[object], beside: Mapping[str, object]) -> list[object]:
    """Return a list as command lines. It is one command's words, unless its first item is a whole command."""
    first, options = as_text(items[0]), beside.get("args") or beside.get("arguments")
    if first is None:
        return items
    if len(items) > 1 and (kind == "argv" or " " not in first):
        items = [_join(items)]
    if options and (last := as_text(items[-1])):
        rest = _join(options) if isinstance(options, list | tuple) else as_text(options) or _UNKNOWN
        return [*items[:-1], f"{last} {rest}"]
    return items


def as_text(value: object) -> str | None:
    if isinstance(value, Enum):
        value = value.value
    if isinstance(value, bytes):
        return value[: MAX_TEXT + 1].decode("latin-1")
    return value[: MAX_TEXT + 1] if isinstance(value, str) else None


def _join(items: Sequence[object]) -> str:
    line = ""
    for item in items:
        if len(line) > MAX_TEXT:
            break
        word = str(item) if isinstance(item, int | float | PurePath) else as_text(item)
        # Some tools hand the joined list to a shell, so a bare operator is taken for one, except where it ends `-exec`.
        is_operator = word in _OPERATORS and not (word == ";" and " -exec " in line)
        line += f"{_UNKNOWN if word is None else word if is_operator else shlex.quote(word)} "
    return line
