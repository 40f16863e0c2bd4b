"""Keeps track of the instructions that a session's briefing had no room for, and gives each beside its first call.

The session's file holds ids and digests but no words, so an instruction that is forgotten meanwhile is not given.
"""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from acc_guard._store.database import make_folders
from acc_guard.integrations._hooks import HookPaths, short_digest

if TYPE_CHECKING:
    from acc_guard._memory.reminders import Reminder

_WORD = re.compile(r"[^\W_]+")


def keep(paths: HookPaths, waiting: Mapping[str, "Reminder"]) -> None:
    file = paths.conversation_file("unsaid")
    with suppress(OSError):
        if not waiting:
            file.unlink()
            return
        from acc_guard._workspace.writing import replacing

        # The last word of a name is the most telling, as "push" is in `git push`.
        last = {
            id_: [word for name in each.names for word in _WORD.findall(name)[-1:]] for id_, each in waiting.items()
        }
        make_folders(paths.store, file.parent)
        with replacing(file, mode=0o600) as stream:
            stream.write(json.dumps({id_: list(map(short_digest, words)) for id_, words in last.items()}).encode())


def reminder(paths: HookPaths, tool: str, arguments: Mapping[str, Any]) -> str:
    """Return what to say before this call. The guard is loaded only if the call has a word of a name."""
    try:
        kept = dict(json.loads(paths.conversation_file("unsaid").read_bytes()))
        words = set(map(short_digest, _WORD.findall(f"{tool} {arguments.get('command', '')}")))
        if paths.unusable or all(map(words.isdisjoint, kept.values())):
            return ""
    except (OSError, ValueError, TypeError):
        return ""
    from acc_guard._healing.effects.command_lines import command_in
    from acc_guard._memory.briefing import compose
    from acc_guard._memory.reminders import take
    from acc_guard.integrations._hooks.opening import repository_at

    repository, places = repository_at(paths)
    every = compose(repository.within(paths.scope), 0, agent=places.agent).reminders
    waiting = {id_: each for id_, each in every.items() if id_ in kept}
    text = take(waiting, tool, command_in(tool, arguments))
    keep(paths, waiting)
    return text
