"""Says what is known of a shell command before it runs, and what its end may teach, without loading the guard."""

from collections.abc import Iterator, Mapping
from typing import Any

from acc_guard._failures.pipes import may_hide_mistake
from acc_guard.integrations._hooks import LABELS_AND_LIMITS, HookPaths, precheck

_CONVERSATIONS = 2
"""A lesson is given before the call once it has mended so many."""


def forewarning(paths: HookPaths, tool: str, arguments: Mapping[str, Any]) -> str:
    """Return the fix for a command that is about to repeat a failure, or nothing. The command still runs."""
    proven = (fix for fix in _repeated(paths, tool, arguments) if len(fix["mended_in"]) >= _CONVERSATIONS)
    if (best := max(proven, key=lambda fix: fix.get("wins", 0), default=None)) is None:
        return ""
    from acc_guard._healing.advice import forewarned
    from acc_guard._records.codec import load
    from acc_guard._records.fix import Fix

    return forewarned(load(Fix, best))


def may_teach(paths: HookPaths, tool: str, arguments: Mapping[str, Any], result: object) -> bool:
    """Return whether a command that has succeeded disproves a lesson, or hides a mistake behind a pipe."""
    if tool not in LABELS_AND_LIMITS or not isinstance(command := arguments.get("command"), str):
        return False
    if may_hide_mistake(command, output := str(result)):
        from acc_guard._failures.commands import hidden_mistake

        if hidden_mistake(command, output):
            return True
    return any(_repeated(paths, tool, arguments))


def _repeated(paths: HookPaths, tool: str, arguments: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """Yield the stored lessons whose failing form the command has."""
    if tool not in LABELS_AND_LIMITS or not isinstance(command := arguments.get("command"), str):
        return
    for fix in precheck.command_lessons(paths):
        change = fix["changes"][0]
        is_in_force = not (fix.get("revoked") or fix.get("suspended")) and change.get("exact", True)
        if fix["tool"] == tool and is_in_force and all(word in command for word in change["old"].split()):
            from acc_guard._shell.forms import repeats
            from acc_guard._shell.invocations import invocations

            if any(repeats(step, change["old"], change["value"]) for step in invocations(command)):
                yield fix
