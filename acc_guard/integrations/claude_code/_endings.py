"""How calls and background commands have ended, where no event of their own says so."""

import re
import time
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from acc_guard._records.write import State

_TAIL_BYTES = 4_000_000
_MAX_SUBAGENTS = 16
_PAUSES = (0.1, 0.2, 0.4)


def of_calls(transcript: object, ids: Collection[str], *, waits: bool = False) -> "dict[str, State]":
    """Read them from the session's transcript and its sub-agents'. With ``waits``, these are given time to catch up."""
    from acc_guard.integrations.claude_code._transcript import records_in

    found: dict[str, State] = {}
    for pause in (*(_PAUSES if waits else ()), None):
        paths = _paths(Path(transcript)) if isinstance(transcript, str) else []
        for record in (each for path in paths for each in records_in(str(path), _TAIL_BYTES, b'"tool_result"')):
            found |= {id_: _state(record, block) for id_, block in _results_in(record) if id_ in ids}
        if pause is None or not paths or found.keys() >= set(ids):
            break
        time.sleep(pause)
    return found


def of_jobs(notification: str) -> Iterator[tuple[str, bool]]:
    """Yield the name of each background command that has ended, and whether it has succeeded."""
    for part in notification.split("<task-notification>"):
        job, status = (re.search(f"<{tag}>([^<]+)</{tag}>", part) for tag in ("task-id", "status"))
        if job and status and status[1] in ("completed", "failed", "killed", "stopped"):
            yield job[1], status[1] == "completed"


def _paths(transcript: Path) -> list[Path]:
    try:
        others = (transcript.parent / transcript.stem / "subagents").rglob("*.jsonl")
        latest = sorted(others, key=lambda path: path.stat().st_mtime)[-_MAX_SUBAGENTS:]
        return [transcript, *latest] if transcript.is_file() else []
    except (OSError, ValueError):
        return []


def _results_in(record: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    content = message.get("content") if isinstance(message := record.get("message"), dict) else None
    for block in content if isinstance(content, list) else ():
        if isinstance(block, dict) and block.get("type") == "tool_result":
            yield str(block.get("tool_use_id")), block


def _state(record: dict[str, Any], block: dict[str, Any]) -> "State":
    """The words are no guide: a call that was stopped while it ran is also said to be rejected."""
    decision, output = record.get("permissionDecision"), record.get("toolUseResult")
    is_denied = isinstance(decision, dict) and decision.get("decision") == "reject"
    if is_denied or record.get("toolDenialBeforeRun") or record.get("toolDenialKind") == "permission-rule":
        return "rejected"
    is_running = isinstance(output, dict) and output.get("backgroundTaskId")
    return "unknown" if block.get("is_error") or is_running else "done"
