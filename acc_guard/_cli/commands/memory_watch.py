"""``acc-guard memory watch``."""

from __future__ import annotations

import signal
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from acc_guard import _text
from acc_guard._cli import wording
from acc_guard._cli.streams import tell
from acc_guard._failures.redact import redact
from acc_guard._records.errors import StoreError

if TYPE_CHECKING:
    from acc_guard._cli.context import Context
    from acc_guard._cli.screen import Screen
    from acc_guard._records.codec import Json
    from acc_guard._workspace.notes_watch import Follower, Round

_FILES_NAMED = 10


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--once", action="store_true", help="take in what has changed, and stop")


def run(context: Context, arguments: Namespace) -> Json:
    from acc_guard._workspace.notes_watch import Follower

    follower = Follower(context.places.workspace, context.bank)
    result: Json = {"workspace": str(context.places.workspace), "read": 0, "added": 0, "edited": 0, "failed": 0}
    if arguments.once:
        _count(follower.catch_up(), result)
    else:
        _watch(context, follower, result)
    return result


def show(screen: Screen, result: Json) -> None:
    added, edited = _text.number(result["added"], "new note"), _text.number(result["edited"], "edit")
    if result["added"] or result["edited"]:
        screen.say(f"Took in {added} and {edited}.")
    elif result["read"] or result["failed"]:
        screen.say(f"Nothing new in {_text.number(result['read'], 'file')}.")
    else:
        screen.say(f"{result['workspace']} has no MEMORY.md, and no notes in memory/.")


def _watch(context: Context, follower: Follower, result: Json) -> None:
    from acc_guard._workspace.notes_watch import Bell

    if context.replica:
        context.replica.follow()
    bell, fault = Bell(context.places.workspace, context.repository.settings.memory.watch_seconds), ""
    handlers = {each: signal.signal(each, lambda *_: bell.stop()) for each in (signal.SIGINT, signal.SIGTERM)}
    try:
        with bell:
            _count(follower.catch_up(lambda: bell.stopped), result)
            tell(f"Watching MEMORY.md and memory/ in {context.places.workspace}; Ctrl-C ends it.")
            while bell.wait():
                try:
                    _count(follower.catch_up(lambda: bell.stopped), result)
                    fault = ""
                except StoreError as error:
                    if fault != str(error):
                        tell(f"warning: {error}; trying again within a minute")
                    fault = str(error)
    finally:
        for each, handler in handlers.items():
            signal.signal(each, handler)


def _count(round_: Round, result: Json) -> None:
    result["read"] += round_.files
    result["failed"] += len(round_.faults)
    for fault in round_.faults:
        tell(f"warning: {redact(fault)}; passed over")
    for index, (name, counts) in enumerate(round_.changes.items()):
        result["added"] += counts["added"]
        result["edited"] += counts["edited"]
        if index < _FILES_NAMED:
            tell(f"{redact(name)}: {wording.breakdown(counts)}")
    if (more := len(round_.changes) - _FILES_NAMED) > 0:
        tell(f"and {_text.number(more, 'more file')}")
