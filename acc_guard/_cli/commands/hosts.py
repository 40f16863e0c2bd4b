"""Defines the commands that connect the guard to other programs: a host, a scheduler, or an MCP client.

``install`` and ``schedule`` behave alike. Each acts by default, can be repeated, takes ``--dry-run`` and ``--remove``,
and leaves alone what a person has set.
"""

from __future__ import annotations

import json
import os
import re
import shlex
import shutil
import subprocess
import zoneinfo
from argparse import ArgumentParser, Namespace
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from acc_guard._cli.commands import Command, ProtocolCommand
from acc_guard._config.places import Places, as_path, locate, settings_path
from acc_guard._failures.redact import printable, redact
from acc_guard._llm import JOBS, variable_of
from acc_guard._records.codec import Json, digest
from acc_guard._records.errors import InputError
from acc_guard.integrations._installing import Edit, SettingsFile, apply_edits, command_for, printable_words, shell_line

if TYPE_CHECKING:
    from acc_guard._cli.context import Context
    from acc_guard._cli.screen import Screen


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
        _add_change_options(parser)
        default = "the workspace's .claude/settings.local.json, or OpenClaw's openclaw.json"
        parser.add_argument("--settings", metavar="FILE", help=f"the host's settings; default: {default}")

    def run(self, context: Context, arguments: Namespace) -> Json:
        from acc_guard._workspace.writing import Backups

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


def _add_change_options(parser: ArgumentParser) -> None:
    parser.add_argument("--dry-run", action="store_true", help="show the change, and make none")
    parser.add_argument("--remove", action="store_true", help="take out what this command has added; the store stays")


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


SCHEDULERS = ("crontab", "openclaw")
_JOB_STATUSES = {
    "installed": "Installed: upkeep runs at 04:00, 12:00 and 20:00.",
    "updated": "The job was there; its command is now up to date.",
    "unchanged": "The job is there already.",
    "removed": "Removed the job.",
    "absent": "There is no such job.",
}


class Schedule(Command):
    example = "acc-guard schedule upkeep --dry-run"
    details = "A dry run prints the job and nothing else, so that you can give it to any scheduler."
    json_fields = """
        scheduler, job (a line or an object), status (printed, installed, updated, unchanged, removed or absent),
        dry_run
    """

    def add_arguments(self, parser: ArgumentParser) -> None:
        add = parser.add_argument
        # In release 0.1.0 a line without this word only printed the job. Such a line must fail, and never install one.
        add("job", metavar="upkeep", choices=["upkeep"], help="the job to schedule")
        add("scheduler", nargs="?", choices=SCHEDULERS, default="crontab", help="what runs it; default: crontab")
        _add_change_options(parser)
        add("--generation", choices=("g2", "g3"), help="OpenClaw's format; g2 for one from before 2026.6")

    def run(self, context: Context, arguments: Namespace) -> Json:
        scheduler, generation = arguments.scheduler, arguments.generation or "g3"
        if arguments.generation and scheduler != "openclaw":
            raise InputError("--generation is OpenClaw's; give it with `acc-guard schedule upkeep openclaw`")
        if not (arguments.remove or arguments.dry_run):
            return install_job(context, scheduler, generation)
        invocation, status = _invocation(context.places), "printed"
        if arguments.remove:
            remove = _remove_from_crontab if scheduler == "crontab" else _remove_from_openclaw
            status = "removed" if remove(invocation, dry_run=arguments.dry_run) else "absent"
        return _job_json(invocation, scheduler, generation, status) | {"dry_run": arguments.dry_run}

    def show(self, screen: Screen, result: Json) -> None:
        if result["status"] == "printed":  # Nothing else is printed, so that it can be piped.
            print(result["job"] if isinstance(result["job"], str) else json.dumps(result["job"], indent=2))
        elif result["dry_run"] and result["status"] == "removed":
            screen.field(result["scheduler"], "Would remove the job.")
        else:
            screen.field(result["scheduler"], _JOB_STATUSES[result["status"]])


def install_job(context: Context, scheduler: str, generation: str = "g3") -> Json:
    """Give the scheduler the job that runs upkeep, or bring the command of its present job up to date."""
    invocation = _invocation(context.places)
    status = _add_to_crontab(invocation) if scheduler == "crontab" else _add_to_openclaw(invocation, generation)
    return _job_json(invocation, scheduler, generation, status)


def _job_json(invocation: _Invocation, scheduler: str, generation: str, status: str) -> Json:
    job = _crontab_line(invocation) if scheduler == "crontab" else _openclaw_job(invocation, generation)
    return {"scheduler": scheduler, "status": status, "job": job, "dry_run": False}


_TIMES = "0 4,12,20 * * *"
# To redaction `--key` may be a sort key; to a model's command it is not.
_KEY_OPTION = re.compile(r"(?i)(?:\s-k|\s--[\w-]*key|KEY)[= ]+\S{16,}")
_MODELS = ("ACC_MODELS", *map(variable_of, JOBS))
_OPENCLAW = ("OPENCLAW_STATE_DIR", "OPENCLAW_CONFIG_PATH")
_KEPT_VARIABLES = (*_MODELS, "AGENT_ID", *_OPENCLAW, "ACC_GUARD_TEAM_MODE", "ANIMA_AGENT_NAME", "ANIMA_TEAM_MODE")


@dataclass(frozen=True)
class _Invocation:
    """Represents the command that a scheduler runs."""

    name: str
    """The name is the same for one workspace and agent, so that their job is found again."""
    argv: list[str]


def _invocation(places: Places) -> _Invocation:
    """Return the command with everything named in full, since a scheduler has its own folder, PATH and variables."""
    argv = command_for(places, "upkeep", "--quiet")
    if variables := _variables():
        argv = printable_words(["env", *variables, *argv])
    return _Invocation(f"acc-guard upkeep {digest(str(places.workspace.resolve()), places.named, length=8)}", argv)


def _variables() -> list[str]:
    """Return the NAME=VALUE words that upkeep needs from this environment, and refuse any that holds a secret."""
    kept = {name: value for name in _KEPT_VARIABLES if (value := os.environ.get(name, "").strip())}
    models = {name: kept[name] for name in _MODELS if name in kept}
    for name, commands in models.items():
        if redact(commands) != commands or _KEY_OPTION.search(commands):
            raise InputError(f"{name} holds a secret, which a schedule would store; move it into a script")
    if models:
        folders = (folder for folder in map(Path, os.get_exec_path()) if folder.is_absolute() and os.path.isdir(folder))  # noqa: PTH112
        kept["PATH"] = os.pathsep.join(map(str, dict.fromkeys(folders)))
    return [f"{name}={value}" for name, value in kept.items()]


_SCHEDULER_SECONDS = 120


def _run_scheduler(name: str, *words: str, given: bytes = b"") -> subprocess.CompletedProcess[bytes]:
    if (path := shutil.which(name)) is None:
        raise InputError(f"{name}: no such program on the PATH; with --dry-run, `schedule upkeep` prints the job")
    try:
        return subprocess.run([path, *words], input=given, capture_output=True, timeout=_SCHEDULER_SECONDS, check=False)
    except subprocess.TimeoutExpired:
        raise InputError(f"{name}: no answer within {_SCHEDULER_SECONDS} s") from None


def _scheduler_error(what: str, result: subprocess.CompletedProcess[bytes]) -> InputError:
    said = printable(redact((result.stderr or result.stdout).decode(errors="replace"), limit=400))
    return InputError(f"`{what}` failed with status {result.returncode}: {said or 'it gave no reason'}")


# The first wording is that of Vixie cron and its forks, and the second is BusyBox's.
_NO_CRONTAB_YET = re.compile(rb"(?i)no crontab for|can't open .*no such file")


def _crontab_line(invocation: _Invocation) -> str:
    # To cron a % ends the command. Outside the quotes, `\%` is a % whether or not cron removes the backslash.
    words = ("\\%".join(map(shlex.quote, word.split("%"))) for word in invocation.argv)
    return f"{_TIMES} {' '.join(words)} # {invocation.name}"


def _add_to_crontab(invocation: _Invocation) -> str:
    lines, line = _read_crontab(), os.fsencode(_crontab_line(invocation))
    ours = [old for old in lines if _is_ours(old, invocation)]
    # The times are the person's to change, and so is commenting the line out.
    command = line.removeprefix(_TIMES.encode())
    times = re.match(rb"[#\s]*(?:@\w+|(?:\S+[ \t]+){4}\S+)", ours[0]) if ours else None
    if len(ours) == 1 and times and ours[0][times.end() :].strip() == command.strip():
        return "unchanged"
    place = lines.index(ours[0]) if ours else len(lines)
    rest = [old for old in lines if old not in ours]
    _write_crontab([*rest[:place], times[0] + command if times else line, *rest[place:]])
    return "updated" if ours else "installed"


def _remove_from_crontab(invocation: _Invocation, *, dry_run: bool) -> bool:
    """Remove our line, unless this is a dry run, and return whether there was one."""
    lines = _read_crontab()
    rest = [line for line in lines if not _is_ours(line, invocation)]
    if rest != lines and not dry_run:
        _write_crontab(rest)
    return rest != lines


def _is_ours(line: bytes, invocation: _Invocation) -> bool:
    return line.rstrip().endswith(f" # {invocation.name}".encode())


def _read_crontab() -> list[bytes]:
    """Return the crontab's lines. A failure must not pass for an empty table, which would replace the real one."""
    result = _run_scheduler("crontab", "-l")
    if result.returncode and not _NO_CRONTAB_YET.search(result.stderr):
        raise _scheduler_error("crontab -l", result)
    return result.stdout.removesuffix(b"\n").split(b"\n") if result.stdout and not result.returncode else []


def _write_crontab(lines: list[bytes]) -> None:
    if (result := _run_scheduler("crontab", "-", given=b"".join(line + b"\n" for line in lines))).returncode:
        raise _scheduler_error("crontab -", result)


def _openclaw_job(invocation: _Invocation, generation: str) -> Json:
    """Return the job in OpenClaw's format. Before g3 there are no command jobs, so a model runs the command."""
    ask = "Run this command exactly as it is. Answer with its error if it fails, and otherwise with OK:"
    turn = {"kind": "agentTurn", "message": f"{ask}\n{shell_line(invocation.argv)}"}
    return {
        "name": invocation.name,
        "enabled": True,
        "schedule": {"kind": "cron", "expr": _TIMES, "tz": _time_zone()},
        "sessionTarget": "isolated",
        "wakeMode": "now",
        "payload": {"kind": "command", "argv": invocation.argv} if generation == "g3" else turn,
        "delivery": {"mode": "none"},
    }


def _add_to_openclaw(invocation: _Invocation, generation: str) -> str:
    wanted, ours = _openclaw_job(invocation, generation), _our_openclaw_jobs(invocation)
    if not ours:
        _call_gateway("cron.add", wanted)
        return "installed"
    # The times, and whether it is enabled, are the person's to change.
    if wanted["payload"].items() <= ours[0].get("payload", {}).items():
        return "unchanged"
    _call_gateway("cron.update", {"id": ours[0].get("id"), "patch": {"payload": wanted["payload"]}})
    return "updated"


def _remove_from_openclaw(invocation: _Invocation, *, dry_run: bool) -> bool:
    """Remove our jobs, unless this is a dry run, and return whether there were any."""
    ours = _our_openclaw_jobs(invocation)
    for each in () if dry_run else ours:
        _call_gateway("cron.remove", {"id": each.get("id")})
    return bool(ours)


def _time_zone() -> str:
    """Return the name of this machine's time zone, of which Python knows only the offset."""
    names = (os.environ.get("TZ", "").lstrip(":"), os.path.realpath("/etc/localtime"))
    known = zoneinfo.available_timezones()
    return next((zone for name in names if (zone := name.rpartition("zoneinfo/")[2]) in known), "UTC")


def _our_openclaw_jobs(invocation: _Invocation) -> list[Json]:
    ours: list[Json] = []
    page: Json = {}
    while True:
        answer = _call_gateway("cron.list", {"includeDisabled": True, **page})
        if not isinstance(answer, dict) or not isinstance(answer.get("jobs"), list):
            raise InputError("`openclaw gateway call cron.list` answered with no list of jobs")
        ours += [each for each in answer["jobs"] if isinstance(each, dict) and each.get("name") == invocation.name]
        following = answer.get("nextOffset")
        if not answer.get("hasMore") or not isinstance(following, int) or following <= page.get("offset", 0):
            return ours
        page = {"offset": following}


def _call_gateway(method: str, parameters: Json) -> Any:
    what = f"openclaw gateway call {method}"
    result = _run_scheduler("openclaw", "gateway", "call", method, "--json", "--params", json.dumps(parameters))
    if result.returncode:
        raise _scheduler_error(what, result)
    # Warnings about its configuration may come first.
    text = result.stdout.decode(errors="replace")
    try:
        return json.JSONDecoder().raw_decode(text, 0 if text.startswith("{") else text.index("\n{") + 1)[0]
    except ValueError:
        raise InputError(f"`{what}` did not answer with JSON") from None


class McpProxy(ProtocolCommand):
    example = "acc-guard mcp proxy -- python server.py"

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.usage = "%(prog)s [options] -- COMMAND [ARGUMENT ...]"
        parser.add_argument(
            "command", metavar="COMMAND", nargs="+", help="the command that starts the MCP server, on stdio"
        )

    def main(self, arguments: Namespace) -> int:
        from acc_guard._cli.context import Context
        from acc_guard.integrations.mcp import _proxy

        return _proxy.run(Context(arguments.store, arguments.workspace, arguments.agent).core(), arguments.command)


class McpServe(ProtocolCommand):
    example = "acc-guard mcp serve"

    def main(self, arguments: Namespace) -> int:
        from acc_guard._cli.context import Context
        from acc_guard.integrations import needing

        try:
            with needing("mcp", "mcp", what="`acc-guard mcp serve`"):
                from acc_guard.integrations.mcp._serve import server_for
        except ImportError as error:
            raise InputError(str(error)) from None
        server_for(Context(arguments.store, arguments.workspace, arguments.agent).places).run()
        return 0
