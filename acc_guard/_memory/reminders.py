"""Gives an instruction that the briefing had no room for beside the first call that it names. It does no I/O."""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from acc_guard._records.call import MARK

PROGRAM = (
    r"(?:npm|npx|pnpm|yarn|bun|pip3?|pipenv|poetry|conda|uv|brew|apt(?:-get)?|sudo|rm|curl|wget|grep|sed|rsync|scp|ssh"
    r"|git|gh|docker|podman|kubectl|helm|terraform|aws|gcloud|cargo|mvn|gradle|pytest|jest|psql|chmod|python3?)"
)
"""These are programs even where nobody has marked them as code."""
# Options are left out, since an instruction may be about the very one that a call lacks.
_NAMED = re.compile(rf"`([\w./][\w./:-]*(?: [a-z][\w:-]*)?)[^`]*`|\b({PROGRAM}|[A-Za-z]\w*_\w+|\w+(?= tool\b))\b")
_MAX_AT_ONCE = 3


class Reminder(NamedTuple):
    id: str
    text: str
    names: tuple[str, ...]
    """The tools and commands that it names."""


def names_in(text: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(code or bare for code, bare in _NAMED.findall(text)))


def take(waiting: dict[str, Reminder], tool: str, command: str | None) -> str:
    """Remove the reminders that name this tool or a part of this command, and return what to tell the model."""
    due = [each for each in list(waiting.values()) if _is_named(each.names, tool, command)][:_MAX_AT_ONCE]
    # Of two parallel calls, only one gets each.
    lines = (f"{MARK} A standing instruction applies here: {each.text}" for each in due if waiting.pop(each.id, None))
    return "\n".join(lines)


def _is_named(names: Iterable[str], tool: str, command: str | None) -> bool:
    from acc_guard._shell.matching import runs

    for name in names:
        # A host may put its server's name before a tool's.
        if name in (tool, tool.rpartition("__")[2]):
            return True
        with suppress(ValueError):  # The name is no command.
            if command and name.partition(" ")[0] in command and runs(command, name):
                return True
    return False
