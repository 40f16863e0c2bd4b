"""Defines the commands that set a workspace up, write its files from the store, and take in its notes."""

import json
import os
import re
import shlex
import signal
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from pathlib import Path

from acc_guard._cli import wording
from acc_guard._cli.commands import Command
from acc_guard._cli.commands.schedule import SCHEDULERS, Schedule, scheduled
from acc_guard._cli.context import Context
from acc_guard._cli.screen import Screen
from acc_guard._cli.streams import tell
from acc_guard._failures.redact import REDACTED, printable, redact
from acc_guard._failures.secret_names import is_secret_name
from acc_guard._records.codec import OWNER, Json, to_json
from acc_guard._records.errors import InputError, StoreError
from acc_guard._text import counted
from acc_guard._workspace import logs
from acc_guard._workspace.notes_watch import NotesUpdater, Round
from acc_guard._workspace.pages import is_generated
from acc_guard._workspace.sync import is_openclaws, prepare, sync, worth_importing


class Sync(Command):
    example = "acc-guard sync"
    json_fields = "workspace, files [<file>]"

    def takes_in_files(self, arguments: Namespace) -> bool:
        return True

    def run(self, context: Context, arguments: Namespace) -> Json | None:
        require_store(context)
        return synced(context)

    def show(self, screen: Screen, result: Json) -> None:
        screen.field("Workspace", result["workspace"], whole=True)
        for file in result["files"]:
            if file["status"] == "absent" and not file["notes"]:
                continue
            screen.field(file["status"], file["path"].removeprefix(result["workspace"] + os.sep), whole=True)
            for note in filter(None, (*file["notes"], file["error"])):
                screen.field("", note, whole=bool(file["backup"]) and file["backup"] in note)

    def faults_in(self, result: Json) -> list[str]:
        return [each["error"] for each in (*result.get("failed_steps", ()), *result["files"]) if each["error"]]


class Init(Sync):
    example = "acc-guard init"
    details = "It makes the store, the memory folder and the settings, and then syncs."
    json_fields = """
        workspace, files [<file>], store, created, importable, schedule (as in `schedule`, or null without
        --with-cron)
    """

    def add_arguments(self, parser: ArgumentParser) -> None:
        help_text = "also schedule upkeep, in the crontab unless you name openclaw"
        parser.add_argument("--with-cron", nargs="?", const="crontab", choices=SCHEDULERS, help=help_text)

    def run(self, context: Context, arguments: Namespace) -> Json:
        places = context.places
        created = prepare(places, context.repository, has_store=context.store_exists)
        return {
            **synced(context),
            "store": places.store_name,
            "created": list(map(str, created)),
            "importable": list(map(str, worth_importing(places, context.repository))),
            "schedule": arguments.with_cron and scheduled(context.places, arguments.with_cron),
        }

    def show(self, screen: Screen, result: Json) -> None:
        super().show(screen, result)
        for path in result["created"]:
            screen.field("created", path, whole=True)
        if result["schedule"]:
            Schedule().show(screen, result["schedule"])
        screen.heading("Next")
        for path in result["importable"]:
            screen.field("Import", f"acc-guard import {shlex.quote(path)}", whole=True)
        is_sure = is_openclaws(workspace := Path(result["workspace"]))
        # Other agents keep a MEMORY.md too.
        if (is_sure or (workspace / "MEMORY.md").exists()) and not (workspace / "skills" / "acc-guard").is_dir():
            install = f"acc-guard install openclaw --workspace {shlex.quote(str(workspace))}"
            screen.field("In OpenClaw", install, whole=True)
        if not is_sure:
            screen.field("In Python", "Put @self_heal on your tools, or add GuardMiddleware to your agent.")
        screen.field("Or log", 'acc-guard log --pattern NAME --mitigation "what to do instead"', whole=True)
        if not result["schedule"]:
            screen.field("Then", "Run `acc-guard upkeep` from time to time; `acc-guard schedule upkeep` does that.")


def require_store(context: Context) -> None:
    if not context.store_exists and is_generated(context.places.workspace):
        # A mistyped --store must not replace good files with empty ones.
        raise InputError(
            f"{context.places.store}: there is no store here, but this workspace was synced from one; "
            "name it with --store, or start anew with `acc-guard init`"
        )


def synced(context: Context) -> Json:
    """Write the workspace's files, and return what became of each."""
    files = [
        {
            "path": str(each.path),
            "status": each.status,
            "backup": each.backup and str(each.backup),
            "notes": each.notes,
            "error": each.error and redact(each.error),
        }
        for each in sync(context.places, context.repository, cycles_of=context.agent)
    ]
    return {"workspace": str(context.places.workspace), "files": files}


_MAX_NAME = 200
_MAX_VALUE = 16_000
_MAX_FIELDS = 100
_SCALAR = re.compile(r"true|false|-?(?:0|[1-9][0-9]{0,15})(?:\.[0-9]{1,20})?")
_EXACT_INTEGERS = 2**53
"""jq and JavaScript round a larger integer, so it is kept as text."""


class AddEvent(Command):
    example = "acc-guard event deployed version=2.4"
    json_fields = "id, at, event, data, path"

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name", metavar="NAME", help="what happened, such as analysis")
        parser.add_argument("fields", metavar="KEY=VALUE", nargs="*", default=[], help="the event's fields")

    def run(self, context: Context, arguments: Namespace) -> Json:
        given = _event_fields(arguments.fields)
        if "=" in arguments.name:
            raise InputError("the event's name comes before its fields; see `acc-guard event --help`")
        name = _checked_name(arguments.name, "the event's name", given)
        data = {key: _field_value(key, given) for key in given}
        event = context.repository.episodes.add_event(name, data, agent=context.places.agent)
        try:
            logs.append_events(context.places.workspace, context.repository.within(OWNER), context.agent)
        except OSError as error:
            later = "the event is stored, and the next `acc-guard sync` appends it"
            raise InputError(f"{error.filename}: {error.strerror}; {later}") from None
        path = str(context.places.workspace / logs.EVENT_LOG)
        return {"id": event.id, "at": to_json(event.at), "event": name, "data": data, "path": path}

    def show(self, screen: Screen, result: Json) -> None:
        screen.say(f"Appended {result['event']} to {result['path']}.")


def _event_fields(words: Sequence[str]) -> dict[str, str]:
    """Parse the KEY=VALUE words. An error names a field by its place, since a word without a key may be a secret."""
    if len(words) > _MAX_FIELDS:
        raise InputError(f"an event has at most {_MAX_FIELDS} fields")
    pairs: dict[str, str] = {}
    for place, word in enumerate(words, 1):
        key, equals, value = word.partition("=")
        if not equals:
            raise InputError(f"field {place}: must be KEY=VALUE; put quotes around a value that has spaces")
        key = _checked_name(key, f"field {place}: the key", {})
        if key in logs.RESERVED:
            raise InputError(f"field {place}: acc-guard sets `{key}` itself; choose another key")
        if key in pairs:
            raise InputError(f"field {place}: `{key}` is given twice")
        if len(value) > _MAX_VALUE:
            raise InputError(f"field {place}: `{key}` is longer than {_MAX_VALUE:,} characters")
        pairs[key] = value
    return pairs


def _checked_name(text: str, what: str, given: dict[str, str]) -> str:
    if len(text) > _MAX_NAME or not (name := printable(redact(text, arguments=given))):
        raise InputError(f"{what} must have 1 to {_MAX_NAME} characters")
    return name


def _field_value(key: str, given: dict[str, str]) -> object:
    """Return a field's redacted value, as a number or a boolean if JSON spells it in the same way."""
    text = REDACTED if given[key] and is_secret_name(key) else redact(given[key], arguments=given)
    if _SCALAR.fullmatch(text) and json.dumps(value := json.loads(text)) == text and abs(value) < _EXACT_INTEGERS:
        return value
    return text


_FILES_NAMED = 10


class WatchNotes(Command):
    example = "acc-guard memory watch --once"
    details = "It watches MEMORY.md and the daily notes until Ctrl-C or SIGTERM."
    json_fields = "workspace, and the numbers read (files), added, edited (sections) and failed (files)"

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--once", action="store_true", help="take in what has changed, and stop")

    def run(self, context: Context, arguments: Namespace) -> Json:
        follower = NotesUpdater(context.places.workspace, context.agent_records)
        result: Json = {"workspace": str(context.places.workspace), "read": 0, "added": 0, "edited": 0, "failed": 0}
        if arguments.once:
            _count_changes(follower.catch_up(), result)
        else:
            _watch(context, follower, result)
        return result

    def show(self, screen: Screen, result: Json) -> None:
        added, edited = counted(result["added"], "new note"), counted(result["edited"], "edit")
        if result["added"] or result["edited"]:
            screen.say(f"Took in {added} and {edited}.")
        elif result["read"] or result["failed"]:
            screen.say(f"Nothing new in {counted(result['read'], 'file')}.")
        else:
            screen.say(f"{result['workspace']} has no MEMORY.md, and no notes in memory/.")


def _watch(context: Context, follower: NotesUpdater, result: Json) -> None:
    if context.replica:
        context.replica.follow()
    handlers = {each: signal.signal(each, lambda *_: follower.stop()) for each in (signal.SIGINT, signal.SIGTERM)}
    fault = ""
    try:
        _count_changes(follower.catch_up(), result)
        tell(f"Watching MEMORY.md and memory/ in {context.places.workspace}; Ctrl-C ends it.")
        while follower.wait():
            try:
                _count_changes(follower.catch_up(), result)
                fault = ""
            except StoreError as error:
                if fault != str(error):
                    tell(f"warning: {error}; trying again")
                fault = str(error)
    finally:
        for each, handler in handlers.items():
            signal.signal(each, handler)


def _count_changes(reading: Round, result: Json) -> None:
    result["read"] += reading.files
    result["failed"] += len(reading.faults)
    for fault in reading.faults:
        tell(f"warning: {redact(fault)}; passed over")
    for doubt in reading.doubts[:_FILES_NAMED]:
        tell(f"warning: {redact(doubt)}")
    if (more := len(reading.doubts) - _FILES_NAMED) > 0:
        tell(f"warning: {counted(more, 'more date')} in doubt; `acc-guard import --dry-run --json` lists them")
    for index, (name, counts) in enumerate(reading.changes.items()):
        result["added"] += counts["added"]
        result["edited"] += counts["edited"]
        if index < _FILES_NAMED:
            tell(f"{redact(name)}: {wording.breakdown(counts)}")
    if (more := len(reading.changes) - _FILES_NAMED) > 0:
        tell(f"and {counted(more, 'more file')}")
