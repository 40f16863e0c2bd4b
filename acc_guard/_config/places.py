"""Finds the workspace, the store and the agent's name.

For each, an argument outranks a variable, and a variable outranks what is found on disk.
"""

import json
import os
import re
import stat
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from acc_guard._config.files import declares_settings
from acc_guard._records.codec import digest
from acc_guard._records.errors import ConfigError

if TYPE_CHECKING:
    from acc_guard._config.server import Server


# The name under which a workspace's agent first wrote to a store. It keeps its records when its files rename it.

_NAMES_FOLDER = "names"


def _stored_name(workspace: Path, store: Path) -> str | None:
    """Return the name on the agent's records, or None if it has none or shares it with another workspace's agent."""
    own = _name_file(workspace, store)
    with suppress(OSError, ValueError):
        name = own.read_text("utf-8")
        if all(other == own or other.read_text("utf-8") != name for other in own.parent.iterdir()):
            return name or None
    return None


def _keep_name(workspace: Path, store: Path, name: str) -> None:
    """Record the agent's name. It never raises: without the file, the agent goes by the name that it has now."""
    file = _name_file(workspace, store)
    with suppress(OSError, ValueError):
        file.parent.mkdir(0o700, exist_ok=True)
        if not (file.exists() and file.read_text("utf-8") == name):
            file.write_text(name, "utf-8")


def _name_file(workspace: Path, store: Path) -> Path:
    folder, real_store = Path(os.path.realpath(workspace)), Path(os.path.realpath(store))
    # A workspace that holds its store stays the same one when it is moved, or mounted elsewhere.
    return (
        store / _NAMES_FOLDER / digest(str(real_store.relative_to(folder) if folder in real_store.parents else folder))
    )


# Where OpenClaw and our plugin for it keep their files.

PLUGIN_FOLDER = "acc-guard-plugin"
"""This folder lies beside OpenClaw's settings."""
COMMAND_FILE = "command.json"
SKILL = Path("skills", "acc-guard", "SKILL.md")
"""This file lies in the workspace that the plugin was installed for."""


def state_folder() -> Path:
    return _from_variable("OPENCLAW_STATE_DIR", "~/.openclaw")


def settings_path() -> Path:
    return _from_variable("OPENCLAW_CONFIG_PATH", state_folder() / "openclaw.json")


def plugins_store(workspace: Path) -> str | None:
    """Return the folder or URL of the plugin's store, if the plugin was installed for this workspace."""
    if not os.path.lexists(workspace / SKILL):
        return None
    with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
        words = json.loads((settings_path().parent / PLUGIN_FOLDER / COMMAND_FILE).read_bytes())["command"]
        options: dict[str, str] = dict(word.split("=", 1) for word in words if "=" in word)
        if workspace.samefile(options["--workspace"]):
            return options["--store"]
    return None


def _from_variable(variable: str, default: str | Path) -> Path:
    # Path's own method raises when the home folder is not known.
    return Path(os.path.expanduser(os.environ.get(variable, "").strip() or default)).absolute()  # noqa: PTH111


PathArgument = str | os.PathLike[str] | None
DEFAULT_AGENT = "default"
IDENTITY_FILES = ("IDENTITY.md", "SOUL.md")
NAMED_WORKSPACE = "workspace-"
_ADDRESS = (
    r"(?i)^(?:rediss?|valkeys?|unix)(?:\+\w+)?(?::|//)|^[\w.-]*:(?![/\\]).*@"
    r"|^[^/\\]*(?:@[\w.-]+:\d+(?:/\d*)?$|password=)|^[\w.-]{2,}:\d{4,5}(?:/\d*)?$"
)
_URL_OR_FOLDER = "give a folder, such as ./NAME, or a URL as text: redis://[USER:PASSWORD@]HOST[:PORT][/DATABASE]"


@dataclass(frozen=True)
class Places:
    workspace: Path
    store: Path
    """The store's folder. For a shared store, this is the machine's own copy."""
    agent: str
    """The name on its records, which stays when the workspace's files give it another."""
    named: str | None = None
    """The same name if the argument or our own variable gave it, and None if it was detected."""
    server: "Server | None" = None
    detected: str | None = None
    """What the workspace calls the agent now, if this is the workspace's own agent."""

    @property
    def name(self) -> str:
        """Return what the agent is called, for a person and in the settings."""
        return self.detected or self.agent

    def note_agent(self) -> None:
        """Call this when the store is written to, so that the agent finds its records under any later name."""
        if self.detected:
            _keep_name(self.workspace, self.store, self.agent)

    @property
    def store_name(self) -> str:
        """Return the store's folder or URL for a person to read, with no password."""
        return str(self.server or self.store)


def locate(store: "PathArgument | Server", workspace: PathArgument, agent: str | None) -> Places:
    """Find the places. Paths come back absolute, so that a tool which changes directory does not move the store."""
    option, chosen = _argument_or_variable("workspace", workspace)
    folder = _nearest_workspace() if chosen is None else as_path(option, chosen)
    if os.path.isfile(folder):  # noqa: PTH113  # Path.is_file raises for a folder that we may not search.
        raise ConfigError(f"workspace: {folder} is a file, not a folder")
    if agent is not None and not (isinstance(agent, str) and agent.strip()):
        raise ConfigError("agent must be a name")
    named = agent or os.environ.get("ACC_GUARD_AGENT", "").strip() or None
    option, chosen = _argument_or_variable("store", store)
    chosen = plugins_store(folder) if chosen is None else chosen
    given, detected = named or os.environ.get("ANIMA_AGENT_NAME", "").strip(), _detected_name(folder)
    name = given or detected or DEFAULT_AGENT
    if chosen is not None and (server := _server(option, chosen)):
        # Every machine must come to the same name, so it cannot rest on a file of this one.
        return Places(folder, _local_copy_of(server, folder), name, named, server)
    path = folder / ".acc-guard" if chosen is None else as_path(option, chosen)
    if name != (detected or DEFAULT_AGENT):
        return Places(folder, path, name, named)
    return Places(folder, path, _stored_name(folder, path) or name, named, detected=name)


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


def _detected_name(workspace: Path) -> str | None:
    """Return the name that the workspace gives its agent. Most give none, and do not load the reader."""
    if not (workspace.name.startswith(NAMED_WORKSPACE) or any(os.path.lexists(workspace / f) for f in IDENTITY_FILES)):
        return None
    from acc_guard._config.identity import name_in

    return name_in(workspace)


def _server(option: str, given: object) -> "Server | None":
    if isinstance(given, os.PathLike | str) and not (isinstance(given, str) and "://" in given):
        # As a folder it would share nothing, and have the password in its name.
        if re.search(_ADDRESS, str(os.fspath(given)).strip()):
            raise ConfigError(f"{option}: {_URL_OR_FOLDER}")
        return None
    from importlib.util import find_spec

    from acc_guard._config.server import Server, is_url, server_at

    server = given if isinstance(given, Server) else server_at(option, str(given)) if is_url(given) else None
    if server is None and isinstance(given, str):
        raise ConfigError(f"{option}: {_URL_OR_FOLDER}")
    if server and find_spec("redis") is None:
        raise ConfigError(f'{option}: a shared store needs the redis extra: pip install "acc-guard[redis]"')
    return server


def _local_copy_of(server: "Server", workspace: Path) -> Path:
    """Return the folder for this machine's copy of a shared store."""
    home = workspace / ".acc-guard"
    if not os.access(next(each for each in (home, *home.parents) if os.path.exists(each)), os.W_OK):  # noqa: PTH110
        home = _temporary_home() / digest(str(workspace))
    return home / f"shared-{digest(server.place, dict(server.options).get('db'), length=8)}"


@cache
def _temporary_home() -> Path:
    """Return a private folder for a container whose files are read-only, the same one for all its processes."""
    import tempfile

    with suppress(OSError, AttributeError):
        (home := Path(tempfile.gettempdir(), f"acc-guard-{os.getuid()}")).mkdir(0o700, exist_ok=True)
        status = home.lstat()
        if stat.S_ISDIR(status.st_mode) and status.st_uid == os.getuid() and not status.st_mode & 0o077:
            return home
    return Path(tempfile.mkdtemp(prefix="acc-guard-"))


def _argument_or_variable(option: str, given: object) -> tuple[str, object]:
    """Return a value, if there is one, and the name of its source for an error."""
    variable = f"ACC_GUARD_{option.upper()}"
    text = os.environ.get(variable, "").strip().strip("\"'")
    return (variable, text) if given is None and text else (option, given)


def _nearest_workspace() -> Path:
    start = as_path("workspace", os.curdir)
    for folder in (start, *start.parents):
        marked = any(os.path.exists(folder / name) for name in (".acc-guard", "acc-guard.toml", SKILL))  # noqa: PTH110
        if marked or declares_settings(folder / "pyproject.toml"):
            return folder
    return start
