"""Finding the workspace, the store and the agent's name."""

import os
from dataclasses import dataclass
from pathlib import Path

from acc_guard._config.sources import declares_settings
from acc_guard._errors import ConfigError

PathArgument = str | os.PathLike[str] | None


@dataclass(frozen=True)
class Places:
    workspace: Path
    store: Path
    agent: str


def locate(store: PathArgument, workspace: PathArgument, agent: str | None) -> Places:
    """Paths come back absolute, so that a tool which changes directory does not move the store."""
    folder = _path("workspace", workspace, "ACC_GUARD_WORKSPACE") or _nearest_workspace(Path.cwd())
    if os.path.isfile(folder):  # noqa: PTH113  # Path.is_file raises for a folder that we may not search.
        raise ConfigError(f"workspace: {folder} is a file, not a folder")
    if agent is not None and not (isinstance(agent, str) and agent.strip()):
        raise ConfigError("agent must be a name")
    return Places(
        workspace=folder,
        store=_path("store", store, "ACC_GUARD_STORE") or folder / ".acc-guard",
        agent=agent or os.environ.get("ACC_GUARD_AGENT") or "default",
    )


def _path(option: str, given: PathArgument, variable: str) -> Path | None:
    if given is None:
        option, given = variable, os.environ.get(variable) or None
    if given is None:
        return None
    if not isinstance(given, str | os.PathLike) or not (text := os.fspath(given)) or "\0" in str(text):
        raise ConfigError(f"{option} must be a folder's path")
    if "://" in text:
        # The rest of a URL may hold a password.
        raise ConfigError(f"{option} must be a folder's path, not a {text.partition('://')[0]} URL")
    return Path(text).expanduser().absolute()


def _nearest_workspace(start: Path) -> Path:
    for folder in (start, *start.parents):
        marked = any(os.path.exists(folder / name) for name in (".acc-guard", "acc-guard.toml"))  # noqa: PTH110
        if marked or declares_settings(folder / "pyproject.toml"):
            return folder
    return start
