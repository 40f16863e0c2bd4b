"""The command that a scheduler runs."""

import json
import os
import re
import shlex
import shutil
import subprocess
import zoneinfo
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from acc_guard._config.places import Places
from acc_guard._failures.redact import printable, redact
from acc_guard._llm.chain import JOBS, variable_of
from acc_guard._records.codec import Json, digest
from acc_guard._records.errors import InputError
from acc_guard.integrations._installing import printable_words, program

# The command that a scheduler runs.

TIMES = "0 4,12,20 * * *"
# To redaction `--key` may be a sort key; to a model's command it is not.
_KEY_OPTION = re.compile(r"(?i)(?:\s-k|\s--[\w-]*key|KEY)[= ]+\S{16,}")
_MODELS = ("ACC_MODELS", *map(variable_of, JOBS))
_OPENCLAW = ("OPENCLAW_STATE_DIR", "OPENCLAW_CONFIG_PATH")
_KEPT = (*_MODELS, "AGENT_ID", *_OPENCLAW, "ACC_GUARD_TEAM_MODE", "ANIMA_AGENT_NAME", "ANIMA_TEAM_MODE")


@dataclass(frozen=True)
class Invocation:
    name: str
    """The same for one workspace and agent, so that their job is found again."""
    argv: list[str]


def invocation(places: Places) -> Invocation:
    """Everything is named in full, since a scheduler has its own working directory, PATH and variables."""
    argv = program(places, "upkeep", "--quiet")
    if variables := _variables():
        argv = printable_words(["env", *variables, *argv])
    return Invocation(f"acc-guard upkeep {digest(str(places.workspace.resolve()), places.named, length=8)}", argv)


def _variables() -> list[str]:
    kept = {name: value for name in _KEPT if (value := os.environ.get(name, "").strip())}
    models = {name: kept[name] for name in _MODELS if name in kept}
    for name, commands in models.items():
        if redact(commands) != commands or _KEY_OPTION.search(commands):
            raise InputError(f"{name} holds a secret, which a schedule would store; move it into a script")
    if models:
        folders = (folder for folder in map(Path, os.get_exec_path()) if folder.is_absolute() and os.path.isdir(folder))  # noqa: PTH112
        kept["PATH"] = os.pathsep.join(map(str, dict.fromkeys(folders)))
    return [f"{name}={value}" for name, value in kept.items()]


# Running the scheduler's own program.

_SECONDS = 120


def run(program: str, *words: str, given: bytes = b"") -> subprocess.CompletedProcess[bytes]:
    if (path := shutil.which(program)) is None:
        raise InputError(f"{program}: no such program on the PATH; without --install, `schedule` prints the job")
    try:
        return subprocess.run([path, *words], input=given, capture_output=True, timeout=_SECONDS, check=False)
    except subprocess.TimeoutExpired:
        raise InputError(f"{program}: no answer within {_SECONDS} s") from None


def refusal(what: str, result: subprocess.CompletedProcess[bytes]) -> InputError:
    said = printable(redact((result.stderr or result.stdout).decode(errors="replace"), limit=400))
    return InputError(f"`{what}` failed with status {result.returncode}: {said or 'it gave no reason'}")


# The job as a line of the user's crontab.

# Vixie cron and its heirs, then BusyBox.
_NONE_YET = re.compile(rb"(?i)no crontab for|can't open .*no such file")


def job(invocation: Invocation) -> str:
    # To cron a % ends the command. Outside the quotes, `\%` is a % whether or not cron removes the backslash.
    words = ("\\%".join(map(shlex.quote, word.split("%"))) for word in invocation.argv)
    return f"{TIMES} {' '.join(words)} # {invocation.name}"


def install(invocation: Invocation) -> str:
    lines, line = _read(), os.fsencode(job(invocation))
    ours = [old for old in lines if _is_ours(old, invocation)]
    # The times are the person's to change, and so is commenting the line out.
    command = line.removeprefix(TIMES.encode())
    times = re.match(rb"[#\s]*(?:@\w+|(?:\S+[ \t]+){4}\S+)", ours[0]) if ours else None
    if len(ours) == 1 and times and ours[0][times.end() :].strip() == command.strip():
        return "unchanged"
    place = lines.index(ours[0]) if ours else len(lines)
    rest = [old for old in lines if old not in ours]
    _write([*rest[:place], times[0] + command if times else line, *rest[place:]])
    return "updated" if ours else "installed"


def remove(invocation: Invocation) -> str:
    lines = _read()
    rest = [line for line in lines if not _is_ours(line, invocation)]
    if rest == lines:
        return "absent"
    _write(rest)
    return "removed"


def _is_ours(line: bytes, invocation: Invocation) -> bool:
    return line.rstrip().endswith(f" # {invocation.name}".encode())


def _read() -> list[bytes]:
    """Any other failure must not pass for an empty table, which would then replace the real one."""
    result = run("crontab", "-l")
    if result.returncode and not _NONE_YET.search(result.stderr):
        raise refusal("crontab -l", result)
    return result.stdout.removesuffix(b"\n").split(b"\n") if result.stdout and not result.returncode else []


def _write(lines: list[bytes]) -> None:
    if (result := run("crontab", "-", given=b"".join(line + b"\n" for line in lines))).returncode:
        raise refusal("crontab -", result)


# The job as one of OpenClaw's, installed through its gateway.


def openclaw_job(invocation: Invocation, generation: str = "g3") -> Json:
    """Before g3 there are no command jobs, so a model has to run the command."""
    ask = "Run this command exactly as it is. Answer with its error if it fails, and otherwise with OK:"
    turn = {"kind": "agentTurn", "message": f"{ask}\n{shlex.join(invocation.argv)}"}
    return {
        "name": invocation.name,
        "enabled": True,
        "schedule": {"kind": "cron", "expr": TIMES, "tz": _zone()},
        "sessionTarget": "isolated",
        "wakeMode": "now",
        "payload": {"kind": "command", "argv": invocation.argv} if generation == "g3" else turn,
        "delivery": {"mode": "none"},
    }


def openclaw_install(invocation: Invocation, generation: str = "g3") -> str:
    wanted, ours = openclaw_job(invocation, generation), _ours(invocation)
    if not ours:
        _call("cron.add", wanted)
        return "installed"
    # The times, and whether it is enabled, are the person's to change.
    if wanted["payload"].items() <= ours[0].get("payload", {}).items():
        return "unchanged"
    _call("cron.update", {"id": ours[0].get("id"), "patch": {"payload": wanted["payload"]}})
    return "updated"


def openclaw_remove(invocation: Invocation) -> str:
    ours = _ours(invocation)
    for each in ours:
        _call("cron.remove", {"id": each.get("id")})
    return "removed" if ours else "absent"


def _zone() -> str:
    """This machine's, by name. Python knows only its offset."""
    names = (os.environ.get("TZ", "").lstrip(":"), os.path.realpath("/etc/localtime"))
    known = zoneinfo.available_timezones()
    return next((zone for name in names if (zone := name.rpartition("zoneinfo/")[2]) in known), "UTC")


def _ours(invocation: Invocation) -> list[Json]:
    ours: list[Json] = []
    page: Json = {}
    while True:
        answer = _call("cron.list", {"includeDisabled": True, **page})
        if not isinstance(answer, dict) or not isinstance(answer.get("jobs"), list):
            raise InputError("`openclaw gateway call cron.list` answered with no list of jobs")
        ours += [each for each in answer["jobs"] if isinstance(each, dict) and each.get("name") == invocation.name]
        following = answer.get("nextOffset")
        if not answer.get("hasMore") or not isinstance(following, int) or following <= page.get("offset", 0):
            return ours
        page = {"offset": following}


def _call(method: str, parameters: Json) -> Any:
    what = f"openclaw gateway call {method}"
    result = run("openclaw", "gateway", "call", method, "--json", "--params", json.dumps(parameters))
    if result.returncode:
        raise refusal(what, result)
    # Warnings about its configuration may come first.
    text = result.stdout.decode(errors="replace")
    try:
        return json.JSONDecoder().raw_decode(text, 0 if text.startswith("{") else text.index("\n{") + 1)[0]
    except ValueError:
        raise InputError(f"`{what}` did not answer with JSON") from None
