"""``acc-guard install``."""

from __future__ import annotations

import os
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from acc_guard._cli.context import Context
    from acc_guard._cli.screen import Screen
    from acc_guard._config.places import Places
    from acc_guard._records.codec import Json
    from acc_guard.integrations._installing import Edit

HOSTS = ("claude-code", "openclaw")
_DONE = {"create": "created", "change": "changed", "delete": "deleted"}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("host", choices=HOSTS, help="the program that runs the agent")
    parser.add_argument("--dry-run", action="store_true", help="show the change, and make none")
    parser.add_argument("--remove", action="store_true", help="take the guard out of the host; the store stays")
    default = "the workspace's .claude/settings.local.json, or OpenClaw's openclaw.json"
    parser.add_argument("--settings", metavar="FILE", help=f"the host's settings; default: {default}")


def run(context: Context, arguments: Namespace) -> Json:
    from acc_guard._workspace.writing import Backups
    from acc_guard.integrations._installing import carry_out

    places, edits, notes = (_openclaw if arguments.host == "openclaw" else _claude_code)(context.places, arguments)
    # The host's settings hold its keys, and must not be copied to where its agent works.
    settings = next(edit.path for edit in edits if edit.is_settings)
    beside = Backups(settings.parent / ".acc-guard-backups", within="")
    keeper = Backups(places.store) if settings.is_relative_to(places.workspace) else beside
    backups = {} if arguments.dry_run else carry_out(edits, keeper)
    files = [
        {
            "path": str(edit.path),
            "action": edit.action,
            "diff": edit.diff(),
            "backup": str(backups[edit.path]) if edit.path in backups else None,
        }
        for edit in edits
        if edit.action != "unchanged"
    ]
    status = ("removed" if files else "absent") if arguments.remove else "installed" if files else "unchanged"
    return {
        "host": arguments.host,
        "status": status,
        "dry_run": arguments.dry_run,
        "workspace": str(places.workspace),
        "store": places.store_name,
        "files": files,
        "notes": notes if files and not arguments.dry_run else [],
    }


def show(screen: Screen, result: Json) -> None:
    from acc_guard._failures.redact import printable

    if not result["files"]:
        screen.say("It is installed already." if result["status"] == "unchanged" else "It is not installed.")
    for file in result["files"]:
        screen.field(
            f"would {file['action']}" if result["dry_run"] else _DONE[file["action"]], file["path"], whole=True
        )
        screen.field("backup", file["backup"], whole=True)
        # Our own files are long, and the same for everyone.
        is_ours = file["action"] != "change" and result["host"] == "openclaw"
        for line in file["diff"].split("\n") if result["dry_run"] and not is_ours else ():
            print(f"  {line[:1]}{' ' * (len(line[1:]) - len(line[1:].lstrip()))}{printable(line[1:]).strip()}")
    if result["status"] == "installed":
        screen.field("store", result["store"], whole=True)
    for note in result["notes"]:
        screen.say(note)


def _claude_code(places: Places, arguments: Namespace) -> tuple[Places, list[Edit], list[str]]:
    from acc_guard._config.places import as_path
    from acc_guard.integrations._installing import SettingsFile
    from acc_guard.integrations.claude_code import _install

    # The local file, since the command names paths of this machine.
    path = as_path("--settings", arguments.settings or places.workspace / ".claude" / "settings.local.json", "a file")
    file = SettingsFile(path, json5=False)
    is_off = file.content().get("disableAllHooks")
    notes = ["`disableAllHooks` keeps the hooks from running." if is_off else "They run from the next session on."]
    return places, _install.edits(places, file, remove=arguments.remove), [] if arguments.remove else notes


def _openclaw(places: Places, arguments: Namespace) -> tuple[Places, list[Edit], list[str]]:
    from acc_guard._config.places import as_path, locate, settings_path
    from acc_guard._records.errors import InputError
    from acc_guard.integrations._installing import SettingsFile
    from acc_guard.integrations.openclaw._install import edits, notes_on, workspace_in

    path = as_path("--settings", arguments.settings, "a file") if arguments.settings else settings_path()
    if not (path.exists() or arguments.remove):
        raise InputError(f"{path}: no such file; set OpenClaw up first, or name its settings with --settings")
    file = SettingsFile(path, json5=True)
    if not (arguments.workspace or os.environ.get("ACC_GUARD_WORKSPACE", "").strip()):
        places = locate(arguments.store, workspace_in(file), arguments.agent)
    return (
        places,
        edits(places, file, remove=arguments.remove),
        notes_on(places, file, remove=arguments.remove),
    )
