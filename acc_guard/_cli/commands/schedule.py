"""Defines ``acc-guard schedule``, which gives a crontab or OpenClaw the job that runs upkeep.

It can be repeated, and leaves alone what a person has set, such as the job's times.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import zoneinfo
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from acc_guard._cli.commands import Command
from acc_guard._cli.context import Context
from acc_guard._cli.options import add_change_options
from acc_guard._cli.screen import Screen
from acc_guard._config.places import Places
from acc_guard._failures.redact import printable, redact
from acc_guard._llm import JOBS, variable_of
from acc_guard._records.codec import Json, digest
from acc_guard._records.errors import InputError
from acc_guard.integrations._installing import command_for, printable_words, shell_line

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
        add_change_options(parser)
        add("--generation", choices=("g2", "g3"), help="OpenClaw's format; g2 for one from before 2026.6")

    def run(self, context: Context, arguments: Namespace) -> Json:
        if arguments.generation and arguments.scheduler != "openclaw":
            raise InputError("--generation is OpenClaw's; give it with `acc-guard schedule upkeep openclaw`")
        options = {name: getattr(arguments, name) for name in ("generation", "remove", "dry_run")}
        return scheduled(context.places, arguments.scheduler, **options)

    def show(self, screen: Screen, result: Json) -> None:
        if result["status"] == "printed":  # Nothing else is printed, so that it can be piped.
            print(result["job"] if isinstance(result["job"], str) else json.dumps(result["job"], indent=2))
        elif result["dry_run"] and result["status"] == "removed":
            screen.field(result["scheduler"], "Would remove the job.")
        else:
            screen.field(result["scheduler"], _JOB_STATUSES[result["status"]])


def scheduled(
    places: Places, scheduler: str, *, generation: str | None = None, remove: bool = False, dry_run: bool = False
) -> Json:
    """Install or remove the job. One that is there already has its command brought up to date."""
    # The name is the same for one workspace and agent, so that their job is found again.
    name = f"acc-guard upkeep {digest(str(places.workspace.resolve()), places.named, length=8)}"
    # Everything is named in full, since a scheduler has its own folder, PATH and variables.
    argv = command_for(places, "upkeep", "--quiet")
    if variables := _variables():
        argv = printable_words(["env", *variables, *argv])
    table = _Crontab(name, argv) if scheduler == "crontab" else _OpenClawJobs(name, argv, generation or "g3")
    if remove:
        status = "removed" if table.remove(dry_run=dry_run) else "absent"
    else:
        status = "printed" if dry_run else table.add()
    return {"scheduler": scheduler, "status": status, "job": table.job, "dry_run": dry_run}


_TIMES = "0 4,12,20 * * *"
# To redaction `--key` may be a sort key; to a model's command it is not.
_KEY_OPTION = re.compile(r"(?i)(?:\s-k|\s--[\w-]*key|KEY)[= ]+\S{16,}")
_MODELS = ("ACC_MODELS", *map(variable_of, JOBS))
_OPENCLAW = ("OPENCLAW_STATE_DIR", "OPENCLAW_CONFIG_PATH")
_KEPT_VARIABLES = (*_MODELS, "AGENT_ID", *_OPENCLAW, "ACC_GUARD_TEAM_MODE", "ANIMA_AGENT_NAME", "ANIMA_TEAM_MODE")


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


def _output_of(what: str, *more: str, given: bytes = b"", means_empty: re.Pattern[bytes] | None = None) -> bytes:
    """Run a scheduler's command. A failure is an error, unless its message matches ``means_empty``."""
    name, *words = what.split()
    if (path := shutil.which(name)) is None:
        raise InputError(f"{name}: no such program on the PATH; with --dry-run, `schedule upkeep` prints the job")
    try:
        line = [path, *words, *more]
        result = subprocess.run(line, input=given, capture_output=True, timeout=_SCHEDULER_SECONDS, check=False)
    except subprocess.TimeoutExpired:
        raise InputError(f"{name}: no answer within {_SCHEDULER_SECONDS} s") from None
    if not result.returncode:
        return result.stdout
    if means_empty and means_empty.search(result.stderr):
        return b""
    said = printable(redact((result.stderr or result.stdout).decode(errors="replace"), limit=400))
    raise InputError(f"`{what}` failed with status {result.returncode}: {said or 'it gave no reason'}")


# The first wording is that of Vixie cron and its forks, and the second is BusyBox's.
_NO_CRONTAB_YET = re.compile(rb"(?i)no crontab for|can't open .*no such file")


class _Crontab:
    def __init__(self, name: str, argv: list[str]) -> None:
        # To cron a % ends the command. Outside the quotes, `\%` is a % whether or not cron removes the backslash.
        words = ("\\%".join(map(shlex.quote, word.split("%"))) for word in argv)
        self.job = f"{_TIMES} {' '.join(words)} # {name}"
        self._mark = f" # {name}".encode()

    def add(self) -> str:
        (lines, ours), line = self._read(), os.fsencode(self.job)
        # The times are the person's to change, and so is commenting the line out.
        command = line.removeprefix(_TIMES.encode())
        times = re.match(rb"[#\s]*(?:@\w+|(?:\S+[ \t]+){4}\S+)", ours[0]) if ours else None
        if len(ours) == 1 and times and ours[0][times.end() :].strip() == command.strip():
            return "unchanged"
        place = lines.index(ours[0]) if ours else len(lines)
        rest = [old for old in lines if old not in ours]
        self._write([*rest[:place], times[0] + command if times else line, *rest[place:]])
        return "updated" if ours else "installed"

    def remove(self, *, dry_run: bool) -> bool:
        lines, ours = self._read()
        if ours and not dry_run:
            self._write([line for line in lines if line not in ours])
        return bool(ours)

    def _read(self) -> tuple[list[bytes], list[bytes]]:
        """Return all lines, and ours. A failure must not pass for an empty table, which would replace the real one."""
        table = _output_of("crontab -l", means_empty=_NO_CRONTAB_YET)
        lines = table.removesuffix(b"\n").split(b"\n") if table else []
        return lines, [line for line in lines if line.rstrip().endswith(self._mark)]

    def _write(self, lines: list[bytes]) -> None:
        _output_of("crontab -", given=b"".join(line + b"\n" for line in lines))


class _OpenClawJobs:
    def __init__(self, name: str, argv: list[str], generation: str) -> None:
        # Before g3 there are no command jobs, so a model runs the command.
        ask = "Run this command exactly as it is. Answer with its error if it fails, and otherwise with OK:"
        turn = {"kind": "agentTurn", "message": f"{ask}\n{shell_line(argv)}"}
        self.job: Json = {
            "name": name,
            "enabled": True,
            "schedule": {"kind": "cron", "expr": _TIMES, "tz": _time_zone()},
            "sessionTarget": "isolated",
            "wakeMode": "now",
            "payload": {"kind": "command", "argv": argv} if generation == "g3" else turn,
            "delivery": {"mode": "none"},
        }

    def add(self) -> str:
        if not (ours := self._ours()):
            _call_gateway("cron.add", self.job)
            return "installed"
        # The times, and whether it is enabled, are the person's to change.
        if self.job["payload"].items() <= ours[0].get("payload", {}).items():
            return "unchanged"
        _call_gateway("cron.update", {"id": ours[0].get("id"), "patch": {"payload": self.job["payload"]}})
        return "updated"

    def remove(self, *, dry_run: bool) -> bool:
        ours = self._ours()
        for each in () if dry_run else ours:
            _call_gateway("cron.remove", {"id": each.get("id")})
        return bool(ours)

    def _ours(self) -> list[Json]:
        jobs, page = [], dict[str, int]()
        while True:
            answer = _call_gateway("cron.list", {"includeDisabled": True, **page})
            if not isinstance(answer, dict) or not isinstance(answer.get("jobs"), list):
                raise InputError("`openclaw gateway call cron.list` answered with no list of jobs")
            jobs += answer["jobs"]
            following = answer.get("nextOffset")
            if not answer.get("hasMore") or not isinstance(following, int) or following <= page.get("offset", 0):
                return [each for each in jobs if isinstance(each, dict) and each.get("name") == self.job["name"]]
            page = {"offset": following}


def _time_zone() -> str:
    """Return the name of this machine's time zone, of which Python knows only the offset."""
    names = (os.environ.get("TZ", "").lstrip(":"), os.path.realpath("/etc/localtime"))
    known = zoneinfo.available_timezones()
    return next((zone for name in names if (zone := name.rpartition("zoneinfo/")[2]) in known), "UTC")


def _call_gateway(method: str, parameters: Json) -> Any:
    what = f"openclaw gateway call {method}"
    text = _output_of(what, "--json", "--params", json.dumps(parameters)).decode(errors="replace")
    try:
        # Warnings about its configuration may come first.
        return json.JSONDecoder().raw_decode(text, 0 if text.startswith("{") else text.index("\n{") + 1)[0]
    except ValueError:
        raise InputError(f"`{what}` did not answer with JSON") from None
