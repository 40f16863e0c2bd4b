"""Finding the workspace, the store and the agent's name."""

import os
from dataclasses import dataclass
from pathlib import Path

from acc_guard._config.files import declares_settings
from acc_guard._errors import ConfigError

PathArgument = str | os.PathLike[str] | None
DEFAULT_AGENT = "default"
IDENTITY_FILES = ("IDENTITY.md", "SOUL.md")
NAMED_WORKSPACE = "workspace-"


@dataclass(frozen=True)
class Places:
    workspace: Path
    store: Path
    agent: str
    named: str | None = None
    """The same name if the argument or our own variable gave it, and None if it was detected."""


def locate(store: PathArgument, workspace: PathArgument, agent: str | None) -> Places:
    """Paths come back absolute, so that a tool which changes directory does not move the store."""
    folder = _path("workspace", workspace, "ACC_GUARD_WORKSPACE") or _nearest_workspace()
    if os.path.isfile(folder):  # noqa: PTH113  # Path.is_file raises for a folder that we may not search.
        raise ConfigError(f"workspace: {folder} is a file, not a folder")
    if agent is not None and not (isinstance(agent, str) and agent.strip()):
        raise ConfigError("agent must be a name")
    named = agent or os.environ.get("ACC_GUARD_AGENT", "").strip() or None
    return Places(
        workspace=folder,
        store=_path("store", store, "ACC_GUARD_STORE") or folder / ".acc-guard",
        agent=named or os.environ.get("ANIMA_AGENT_NAME", "").strip() or _detected(folder) or DEFAULT_AGENT,
        named=named,
    )


def as_path(option: str, given: object, kind: str = "a folder") -> Path:
    text = os.fspath(given) if isinstance(given, str | os.PathLike) else None
    if not isinstance(text, str) or not text.strip() or "\0" in text:
        raise ConfigError(f"{option} must be {kind}'s path")
    if "://" in text:
        # The rest of a URL may hold a password.
        raise ConfigError(f"{option} must be {kind}'s path, not a {text.partition('://')[0]} URL")
    try:
        return Path(text).expanduser().absolute()
    except RuntimeError:
        raise ConfigError(f"{option}: the home folder in {text} is not known") from None
    except FileNotFoundError:
        raise ConfigError(f"{option}: the working directory has been deleted; give a full path") from None


def _detected(workspace: Path) -> str | None:
    """Most workspaces name nobody, and are spared loading the reader."""
    if not (workspace.name.startswith(NAMED_WORKSPACE) or any(os.path.lexists(workspace / f) for f in IDENTITY_FILES)):
        return None
    from acc_guard._config.identity import name_in

    return name_in(workspace)


def _path(option: str, given: PathArgument, variable: str) -> Path | None:
    if given is None:
        option, given = variable, os.environ.get(variable, "").strip().strip("\"'") or None
    return None if given is None else as_path(option, given)


def _nearest_workspace() -> Path:
    start = as_path("workspace", os.curdir)
    for folder in (start, *start.parents):
        marked = any(os.path.exists(folder / name) for name in (".acc-guard", "acc-guard.toml"))  # noqa: PTH110
        if marked or declares_settings(folder / "pyproject.toml"):
            return folder
    return start
