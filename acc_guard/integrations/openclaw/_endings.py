"""How calls and background commands have ended, in OpenClaw's own signs."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from acc_guard._hooks import news
from acc_guard._hooks.site import Site

if TYPE_CHECKING:
    from acc_guard._records.write import State
    from acc_guard._transcripts.entries import Entry

_NOTICE = r"(?m)^(?:System[^\n]{0,60}\] )?Exec (completed|failed) \(([\w-]+), ([^)\n]*)\)"
_NAME_IN_NOTICE = 8


def never_ran(signs: Mapping[str, Any]) -> bool:
    """Return whether a call was blocked, or lacks an approval that a person has refused or has yet to give."""
    return str(signs.get("status")).startswith(("approval-", "blocked"))


def was_aborted(signs: Mapping[str, Any], text: str) -> bool:
    """Return whether the run was stopped while the call ran."""
    return bool(signs.get("isError")) and text.strip() in ("Aborted", "Operation aborted", "Command aborted")


def of_calls(conversation: "Callable[[], Iterable[Entry]]", ids: Collection[str]) -> "dict[str, State]":
    """The id of a dispatched call holds that of the call which the history shows."""
    results = [entry for entry in conversation() if entry.kind == "result"]
    return {id_: _state(each) for each in results for id_ in ids if f":{each.call_id}:" in f":{id_}:"}


def hear_process(site: Site, params: Mapping[str, Any], signs: Mapping[str, Any], listed: object) -> None:
    """Note what the `process` tool has said of a command, or of those that it has ``listed``."""
    action, job = params.get("action"), params.get("sessionId")
    if action in ("kill", "remove"):  # Its status is that of the request, and says nothing of the command.
        news.jobs_ended(site, str(job).__eq__)
    told = [{**signs, "sessionId": job}] if action in ("poll", "log") else listed
    for each in told if isinstance(told, list) else ():
        if isinstance(each, dict) and each.get("status") in ("completed", "failed"):
            # A command that exits with an error has "completed" too.
            succeeded = each["status"] == "completed" and each.get("exitCode") == 0
            news.jobs_ended(site, str(each.get("sessionId")).__eq__, succeeded=succeeded)


def hear_notices(site: Site, prompt: str) -> None:
    """Note the end of each command that nobody has polled. A notice has only the start of its name."""
    for status, name, cause in re.findall(_NOTICE, prompt):

        def is_named(job: str, name: str = name) -> bool:
            return job[:_NAME_IN_NOTICE] == name

        news.jobs_ended(site, is_named, succeeded=(status, cause) == ("completed", "code 0"))


def _state(result: "Entry") -> "State":
    from acc_guard._failures.classify import classify
    from acc_guard._failures.returned import is_failure
    from acc_guard._records.failure import Reach

    if never_ran(result.signs):
        return "rejected"
    if is_failure({**result.signs, "content": [{"type": "text", "text": result.text}]}):
        return "rejected" if classify(result.text).reach is Reach.REJECTED else "unknown"
    return "unknown" if result.signs.get("status") == "running" else "done"
