"""The job as one of OpenClaw's, installed through its gateway."""

import json
import os
import shlex
import zoneinfo
from typing import Any

from acc_guard._errors import InputError
from acc_guard._records.codec import Json
from acc_guard._upkeep import programs
from acc_guard._upkeep.invocation import TIMES, Invocation


def job(invocation: Invocation, generation: str = "g3") -> Json:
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


def install(invocation: Invocation, generation: str = "g3") -> str:
    wanted, ours = job(invocation, generation), _ours(invocation)
    if not ours:
        _call("cron.add", wanted)
        return "installed"
    # The times, and whether it is enabled, are the person's to change.
    if wanted["payload"].items() <= ours[0].get("payload", {}).items():
        return "unchanged"
    _call("cron.update", {"id": ours[0].get("id"), "patch": {"payload": wanted["payload"]}})
    return "updated"


def remove(invocation: Invocation) -> str:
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
    result = programs.run("openclaw", "gateway", "call", method, "--json", "--params", json.dumps(parameters))
    if result.returncode:
        raise programs.refusal(what, result)
    # Warnings about its configuration may come first.
    text = result.stdout.decode(errors="replace")
    try:
        return json.JSONDecoder().raw_decode(text, 0 if text.startswith("{") else text.index("\n{") + 1)[0]
    except ValueError:
        raise InputError(f"`{what}` did not answer with JSON") from None
