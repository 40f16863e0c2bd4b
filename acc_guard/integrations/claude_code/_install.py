"""Adds our hooks to a Claude Code settings file, or removes them."""

import re
import shlex
from contextlib import suppress
from typing import Any

from acc_guard._config.places import Places
from acc_guard._records.codec import Json
from acc_guard.integrations._installing import Edit, SettingsFile, branch, command_for, prune
from acc_guard.integrations.claude_code._hook import HANDLERS

# Claude Code would wait ten minutes.
_TIMEOUT_SECONDS = 20


def edits(places: Places, file: SettingsFile, *, remove: bool) -> list[Edit]:
    settings = file.content()
    command = None if remove else _fields_for(command_for(places, "hook", "claude-code"))
    for event in HANDLERS:
        groups: list[Any] = branch(settings, ("hooks", event), list, file)
        running = [hook for group in groups for hook in _hooks_in(group) if _runs_us(hook)]
        ours = list(filter(_is_ours, running))
        # The first stays where it is, with the matcher and the timeout that the person may have given it.
        for hook in ours if remove else ours[1:]:
            _take_out(hook, groups)
        if command and ours:
            if "args" not in command:
                ours[0].pop("args", None)
            ours[0].update(command)
        elif command and not running:
            groups.append({"hooks": [{"type": "command", **command, "timeout": _TIMEOUT_SECONDS}]})
        prune(settings, ("hooks", event))
    return [file.edit(settings, is_undoing=remove)]


def _fields_for(words: list[str]) -> Json:
    """Return a hook's command. No quoting suits both sh and PowerShell, so words that need any go without a shell."""
    line = " ".join(words)
    return {"command": line} if line == shlex.join(words) else {"command": words[0], "args": words[1:]}


def _line_of(hook: Json) -> str:
    command, args = str(hook.get("command")), hook.get("args")
    return shlex.join([command, *map(str, args)]) if isinstance(args, list) else command


def _hooks_in(group: object) -> list[Any]:
    hooks = group.get("hooks") if isinstance(group, dict) else None
    return hooks if isinstance(hooks, list) else []


def _runs_us(hook: object) -> bool:
    return isinstance(hook, dict) and bool(re.search(r"""acc[_-]guard(\.exe)?['"]? hook claude-code""", _line_of(hook)))


def _is_ours(hook: Any) -> bool:
    """Return whether a hook is exactly as we write it. One that a person has added to is theirs."""
    with suppress(ValueError):
        words = shlex.split(command := _line_of(hook))
        is_plain = shlex.join(words) == command and all(word.startswith("--") for word in words[6:])
        return is_plain and words[1:6] == ["-P", "-m", "acc_guard", "hook", "claude-code"]
    return False


def _take_out(hook: Json, groups: list[Any]) -> None:
    group = next(group for group in groups if any(each is hook for each in _hooks_in(group)))
    group["hooks"] = [each for each in group["hooks"] if each is not hook]
    if not group["hooks"]:
        groups[:] = [each for each in groups if each is not group]
