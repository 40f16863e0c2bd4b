"""Defines the commands that connect the guard to a host or an MCP client.

``install`` acts by default, can be repeated, and leaves alone what a person has set.
"""

import os
from argparse import ArgumentParser, Namespace

from acc_guard._cli.commands import Command, ProtocolCommand
from acc_guard._cli.context import Context
from acc_guard._cli.options import add_change_options
from acc_guard._cli.screen import Screen
from acc_guard._config.places import Places, as_path, locate, settings_path
from acc_guard._failures.redact import printable
from acc_guard._records.codec import Json
from acc_guard._records.errors import InputError
from acc_guard._workspace.writing import Backups
from acc_guard.integrations import needing
from acc_guard.integrations._installing import Edit, SettingsFile, apply_edits

_HOSTS = ("claude-code", "openclaw")
_PAST_TENSE = {"create": "created", "change": "changed", "delete": "deleted"}


class Install(Command):
    example = "acc-guard install claude-code --dry-run"
    json_fields = """
        host, status (installed, unchanged, removed or absent), dry_run, workspace, store, files [{path, action
        (create, change or delete), diff, backup}], notes
    """

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("host", choices=_HOSTS, help="the program that runs the agent")
        add_change_options(parser)
        default = "the workspace's .claude/settings.local.json, or OpenClaw's openclaw.json"
        parser.add_argument("--settings", metavar="FILE", help=f"the host's settings; default: {default}")

    def run(self, context: Context, arguments: Namespace) -> Json:
        plan = _openclaw_edits if arguments.host == "openclaw" else _claude_code_edits
        places, edits, notes = plan(context.places, arguments)
        # The host's settings hold its keys, and must not be copied to where its agent works.
        settings = next(edit.path for edit in edits if edit.is_settings)
        beside = Backups(settings.parent / ".acc-guard-backups", within="")
        backup_folder = Backups(places.store) if settings.is_relative_to(places.workspace) else beside
        backups = {} if arguments.dry_run else apply_edits(edits, backup_folder)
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

    def show(self, screen: Screen, result: Json) -> None:
        if not result["files"]:
            screen.say("It is installed already." if result["status"] == "unchanged" else "It is not installed.")
        for file in result["files"]:
            label = f"would {file['action']}" if result["dry_run"] else _PAST_TENSE[file["action"]]
            screen.field(label, file["path"], whole=True)
            screen.field("backup", file["backup"], whole=True)
            # Our own files are long, and the same for everyone.
            is_ours = file["action"] != "change" and result["host"] == "openclaw"
            for line in file["diff"].split("\n") if result["dry_run"] and not is_ours else ():
                print(f"  {line[:1]}{' ' * (len(line[1:]) - len(line[1:].lstrip()))}{printable(line[1:]).strip()}")
        if result["status"] == "installed":
            screen.field("store", result["store"], whole=True)
        for note in result["notes"]:
            screen.say(note)


def _claude_code_edits(places: Places, arguments: Namespace) -> tuple[Places, list[Edit], list[str]]:
    from acc_guard.integrations.claude_code import _install

    # The local file is the default, since the hooks name paths of this machine.
    path = as_path("--settings", arguments.settings or places.workspace / ".claude" / "settings.local.json", "a file")
    file = SettingsFile(path, json5=False)
    is_off = file.content().get("disableAllHooks")
    notes = ["`disableAllHooks` keeps the hooks from running." if is_off else "The hooks run from the next session on."]
    return places, _install.edits(places, file, remove=arguments.remove), [] if arguments.remove else notes


def _openclaw_edits(places: Places, arguments: Namespace) -> tuple[Places, list[Edit], list[str]]:
    from acc_guard.integrations.openclaw._install import edits, notes_on, workspace_in

    path = as_path("--settings", arguments.settings, "a file") if arguments.settings else settings_path()
    if not (path.exists() or arguments.remove):
        raise InputError(f"{path}: no such file; set OpenClaw up first, or name its settings with --settings")
    file = SettingsFile(path, json5=True)
    if not (arguments.workspace or os.environ.get("ACC_GUARD_WORKSPACE", "").strip()):
        places = locate(arguments.store, workspace_in(file), arguments.agent)
    return places, edits(places, file, remove=arguments.remove), notes_on(places, file, remove=arguments.remove)


class McpProxy(ProtocolCommand):
    example = "acc-guard mcp proxy -- python server.py"

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.usage = "%(prog)s [options] -- COMMAND [ARGUMENT ...]"
        parser.add_argument("command", metavar="COMMAND", nargs="+", help="what starts the MCP server, on stdio")

    def main(self, arguments: Namespace) -> int:
        from acc_guard.integrations.mcp import _proxy

        return _proxy.run(Context(arguments.store, arguments.workspace, arguments.agent).core(), arguments.command)


class McpServe(ProtocolCommand):
    example = "acc-guard mcp serve"

    def main(self, arguments: Namespace) -> int:
        try:
            with needing("mcp", "mcp", what="`acc-guard mcp serve`"):
                from acc_guard.integrations.mcp._serve import server_for
        except ImportError as error:
            raise InputError(str(error)) from None
        server_for(Context(arguments.store, arguments.workspace, arguments.agent).places).run()
        return 0
