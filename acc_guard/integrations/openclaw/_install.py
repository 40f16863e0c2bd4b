"""Installs or removes the plugin, the skill, and their entries in OpenClaw's settings."""

import json
import shlex
from pathlib import Path

from acc_guard._config.places import COMMAND_FILE, PLUGIN_FOLDER, SKILL, Places, as_path
from acc_guard._records.codec import Json
from acc_guard._records.errors import InputError
from acc_guard.integrations._installing import Edit, SettingsFile, branch, command_for, prune, shell_line

_ID = "acc-guard"
_HERE = Path(__file__).parent
_PLUGIN_FILES = ("index.js", "package.json", "openclaw.plugin.json")


def workspace_in(file: SettingsFile) -> Path:
    named = branch(file.content(), ("agents", "defaults"), dict, file).get("workspace")
    return as_path(f"{file.path}: agents.defaults.workspace", named) if named else file.path.parent / "workspace"


def edits(places: Places, file: SettingsFile, *, remove: bool) -> list[Edit]:
    """Return the edits in order. The settings come last, or first to remove, since a gateway reloads as they change."""
    folder = file.path.parent / PLUGIN_FOLDER
    texts = {folder / name: (_HERE / "plugin" / name).read_text("utf-8") for name in _PLUGIN_FILES}
    texts[folder / COMMAND_FILE] = json.dumps({"command": command_for(places, "hook", "openclaw")}, indent=2) + "\n"
    skill = (_HERE / "SKILL.md").read_text("utf-8").replace("{command}", shell_line(command_for(places)))
    texts[places.workspace / SKILL] = skill
    files = [Edit.of(path, None if remove else text.encode()) for path, text in texts.items()]
    settings = file.content()
    if "$include" in branch(settings, ("plugins",), dict, file):
        raise InputError(f"{file.path}: `plugins` is included from another file; move it here, or add the plugin there")
    (_leave if remove else _enter)(settings, file, str(folder))
    edit = file.edit(settings, is_undoing=remove)
    return [edit, *files] if remove else [*files, edit]


def notes_on(places: Places, file: SettingsFile, *, remove: bool) -> list[str]:
    if remove:
        return ["Restart the gateway to unload the plugin: openclaw gateway restart"]
    where = f"Run other commands in OpenClaw's workspace, or give them --workspace {shlex.quote(str(places.workspace))}"
    plugins = branch(file.content(), ("plugins",), dict, file)
    if plugins.get("enabled") is False or _ID in (plugins.get("deny") or ()):
        return ["`plugins.enabled` or `plugins.deny` keeps the plugin from loading.", where]
    return ["Restart the gateway to load the plugin: openclaw gateway restart", where]


def _enter(settings: Json, file: SettingsFile, folder: str) -> None:
    if folder not in (paths := branch(settings, ("plugins", "load", "paths"), list, file)):
        paths.append(folder)
    # An empty list allows every plugin, and one with only ours would switch the others off.
    if settings["plugins"].get("allow") and _ID not in (allowed := branch(settings, ("plugins", "allow"), list, file)):
        allowed.append(_ID)
    branch(settings, ("plugins", "entries", _ID), dict, file)["enabled"] = True
    branch(settings, ("plugins", "entries", _ID, "hooks"), dict, file)["allowConversationAccess"] = True


def _leave(settings: Json, file: SettingsFile, folder: str) -> None:
    paths = branch(settings, ("plugins", "load", "paths"), list, file)
    paths[:] = [path for path in paths if path != folder]
    allowed = settings["plugins"].get("allow")
    if isinstance(allowed, list) and _ID in allowed and len(allowed) > 1:
        allowed.remove(_ID)
    branch(settings, ("plugins", "entries"), dict, file).pop(_ID, None)
    prune(settings, ("plugins", "load", "paths"))
    prune(settings, ("plugins", "entries"))
