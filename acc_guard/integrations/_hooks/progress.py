"""Watches a turn for calls that bring nothing new. Each event is a process, so their digests are kept in a file."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from acc_guard._healing import progress
from acc_guard._store.database import make_folders
from acc_guard.integrations._hooks import LABELS_AND_LIMITS, HookPaths, short_digest

_LINE = 64
_MAX_BYTES = 100 * progress.WINDOW * _LINE


class Stalled(NamedTuple):
    text: str = ""
    ends_run: bool = False


def note_call(paths: HookPaths, tool: str, arguments: Mapping[str, Any], result: str, *, has_failed: bool) -> Stalled:
    """Note a call's end, and return what to say if the turn has stalled. Without a usable store it never does."""
    # A failing test says how long it took, which is no news.
    timeless = re.sub(r"(?<![\d.])[\d.]+ ?m?s\b", "", result) if has_failed else result
    command = arguments.get("command")
    targets = progress.targets_in(arguments, command if isinstance(command, str) else None)
    said = short_digest(paths.session + tool + targets + timeless)
    labels = LABELS_AND_LIMITS.get(tool, ((), ()))[0]
    arguments = {name: value for name, value in arguments.items() if name not in labels}
    call = progress.Seen(short_digest(said + json.dumps(arguments, sort_keys=True)), said)
    with suppress(OSError, ValueError):
        make_folders(paths.store, paths.progress_file.parent)
        with paths.progress_file.open("a+b") as file:
            file.seek(max(file.tell() - progress.WINDOW * _LINE, 0))
            earlier = [_read(line) for line in file.read().decode().splitlines() if len(line) == _LINE - 1]
            call = progress.judged(call, earlier, lambda: _described(paths, tool, arguments, result))
            if file.tell() > _MAX_BYTES and not call.cycles:
                file.truncate(0)
            file.write(f"{call.whole} {call.result} {call.cycles} {call.is_varied:d}".ljust(_LINE - 1).encode() + b"\n")
        if call.cycles > 1:
            return _stalled(paths, tool, call, earlier)
    return Stalled()


def _read(line: str) -> progress.Seen:
    whole, result, cycles, is_varied = line.split()
    return progress.Seen(whole, result, int(cycles), is_varied == "1")


def _described(paths: HookPaths, tool: str, arguments: Mapping[str, Any], result: str) -> progress.Described:
    from acc_guard.integrations._hooks import precheck

    if not precheck.read_settings(paths).names(tool):
        return progress.Described(tool, arguments, result)
    from acc_guard.integrations._hooks.opening import settings_at

    declared = settings_at(paths)[1].tools.get(tool)
    return progress.Described(tool, arguments, result, bool(declared and declared.repeatable))


def _stalled(paths: HookPaths, tool: str, call: progress.Seen, earlier: list[progress.Seen]) -> Stalled:
    from acc_guard._healing import advice
    from acc_guard.integrations._hooks.opening import settings_at

    loops = settings_at(paths)[1].loops
    stage = progress.stage_of(call, earlier, first=loops.stall_cycles, last=loops.max_cycles)
    if stage == "over":
        return Stalled(advice.final_answer(advice.looping(tool)), ends_run=True)
    return Stalled(advice.LOOP_NOTES.get(stage, ""))
