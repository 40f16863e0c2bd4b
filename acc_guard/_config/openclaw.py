"""Where OpenClaw keeps its files, and where the guard's plugin for it keeps its own."""

import json
import os
from contextlib import suppress
from pathlib import Path

PLUGIN_FOLDER = "acc-guard-plugin"
"""It lies beside OpenClaw's settings."""
COMMAND_FILE = "command.json"
SKILL = Path("skills", "acc-guard", "SKILL.md")
"""In the workspace that the plugin was installed for."""


def state_folder() -> Path:
    return _from_variable("OPENCLAW_STATE_DIR", "~/.openclaw")


def settings_path() -> Path:
    return _from_variable("OPENCLAW_CONFIG_PATH", state_folder() / "openclaw.json")


def plugins_store(workspace: Path) -> str | None:
    """The folder or URL of the store that the plugin uses, if it was installed for this workspace."""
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
