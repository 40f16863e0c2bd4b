"""Which of OpenClaw's agents works in a workspace, and where its transcripts lie."""

import os
from contextlib import suppress
from pathlib import Path

from acc_guard._checks.cron.documents import parse
from acc_guard._config import openclaw
from acc_guard._config.places import DEFAULT_AGENT, NAMED_WORKSPACE, Places
from acc_guard._textfile import decode

_MAIN = "main"


def own_transcripts(places: Places) -> list[str]:
    """Empty for a workspace that is not OpenClaw's: the chats in the home folder are then somebody else's."""
    state = openclaw.state_folder()
    if (agent := _agent_at(places, state)) is None:
        return []
    sessions, database = (state / "agents" / agent / part for part in ("sessions", "agent/openclaw-agent.sqlite"))
    found = (sessions if any(sessions.glob("*.jsonl*")) else None, database if database.is_file() else None)
    return [str(path) for path in found if path]


def _agent_at(places: Places, state: Path) -> str | None:
    first, workspaces = _workspaces(state)
    here = [agent for agent, folder in workspaces.items() if _is_same(folder, places.workspace)]
    # A name that was detected in the workspace's files is no OpenClaw agent's id.
    asked = places.named if places.named not in (None, DEFAULT_AGENT) else os.environ.get("AGENT_ID")
    # The plugin keeps the memories of all of a gateway's agents in one store, so there each may be asked for.
    if first in here or (not here and openclaw.plugins_store(places.workspace)):
        return asked or first
    return next((agent for agent in here if not asked or agent == asked), None)


def _workspaces(state: Path) -> tuple[str, dict[str, Path]]:
    """The default agent's id, and each agent's workspace."""
    path = openclaw.settings_path()
    named = {each.name.removeprefix(NAMED_WORKSPACE): each for each in state.glob(f"{NAMED_WORKSPACE}*")}
    try:
        agents = parse(decode(path.read_bytes()).strip() or "{}").get("agents", {}) if path.exists() else {}
        listed = {each["id"]: each for each in agents.get("list", ())} | agents.get("entries", {})
        first = next((id_ for id_, each in listed.items() if each.get("default")), next(iter(listed), _MAIN))
        named[first] = Path(agents.get("defaults", {}).get("workspace") or state / "workspace")
        return first, named | {id_: Path(each["workspace"]) for id_, each in listed.items() if each.get("workspace")}
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return _MAIN, {}  # Settings that cannot be read tie no workspace to an agent.


def _is_same(folder: Path, workspace: Path) -> bool:
    with suppress(OSError, RuntimeError, ValueError):
        return folder.expanduser().is_absolute() and folder.expanduser().samefile(workspace)
    return False
