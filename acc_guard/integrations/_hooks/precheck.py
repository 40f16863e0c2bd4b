"""Decides whether an event can be passed over without loading the guard, which takes twice as long as the rest.

It reads stored JSON as it lies, and errs toward loading. A hook cannot stop its host to complain, so it goes on with
the settings and rules that were last good.
"""

import json
import os
import re
import sqlite3
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, NamedTuple

from acc_guard._store import last_good
from acc_guard._store.database import Database
from acc_guard._store.last_good import InForce, in_force
from acc_guard._text import encoding_of
from acc_guard.integrations._hooks import Call, HookPaths, short_digest

_MAX_BYTES = 1_000_001
_UNREADABLE = "\0"


class _KnownSettings(NamedTuple):
    """Holds the settings file as hooks know it: its last good tables, and what is wrong with it now."""

    tables: dict[str, Any]
    fault: str = ""
    broken_text: str = ""

    def names(self, tool: str) -> bool:
        """Return whether a good table declares something of this tool, for any agent."""
        return any(tool in each.get("tools", ()) for each in (self.tables, *self.tables.get("agents", {}).values()))

    def mentions(self, key: str) -> bool:
        """Return whether the broken file has this key, or a table of this name."""
        if not self.fault:
            return False
        lines = (line for line in self.broken_text.split("\n") if not line.lstrip().startswith("#"))
        return bool(re.search(rf"""(?m)(^|[.{{,])[ \t]*["']?{re.escape(key)}["']?[ \t]*([].=:]|$)""", "\n".join(lines)))

    @property
    def is_unknown(self) -> bool:
        """Return whether the file cannot be opened, and no good state of it is known."""
        return self.broken_text == _UNREADABLE and not self.tables


def read_settings(paths: HookPaths) -> _KnownSettings:
    """Return the settings. The file is parsed and checked only when it has changed, since that is slow."""
    name, text = f"settings-{short_digest(str(paths.workspace))}", _text_in(paths.workspace)
    kept = last_good.read(paths.store, name)
    if kept.pop("checksum", None) != short_digest(repr(kept)):
        kept = {}
    if not text:
        if kept:
            last_good.remove(paths.store, name)
        return _KnownSettings({})
    if kept.get("digest") != short_digest(text):
        kept, storable = _checked(paths.workspace, kept.get("good", {}), short_digest(text))
        last_good.write(paths.store, name, {**storable, "checksum": short_digest(repr(storable))})
    if fault := kept["fault"]:
        paths.report(f"The settings are broken: {fault}. The last good ones apply until that is mended.")
    return _KnownSettings(kept["tables"], fault, text if fault else "")


def holds_a_secret(value: object) -> bool:
    from acc_guard._failures.redact import REDACTED, redact

    if isinstance(value, dict | list):
        return any(map(holds_a_secret, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str) and REDACTED in redact(value, limit=_MAX_BYTES)


def _checked(workspace: Path, good: dict[str, Any], digest: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return what is known of the file, and as much of that as may be stored."""
    from acc_guard._config.settings import settings_file, valid_tables
    from acc_guard._failures.redact import redact

    file = settings_file(workspace)
    tables, fault = valid_tables(file, good) if file else ({}, "")
    safe = {name: table for name, table in tables.items() if not holds_a_secret(table)}
    known = {"digest": digest, "fault": redact(fault), "tables": tables, "good": good if fault else safe}
    # With no digest, the file is read again at each event.
    return known, known if safe == tables else {**known, "digest": "", "tables": safe}


def _text_in(workspace: Path) -> str:
    """Return the text of the file that may hold the settings, which is empty if there is none."""
    own = workspace / "acc-guard.toml"
    path = own if os.path.lexists(own) else workspace / "pyproject.toml"
    try:
        if not path.is_file():  # To open a pipe would wait for ever.
            raise FileNotFoundError
        with path.open("rb") as file:
            data = file.read(_MAX_BYTES)
    except OSError:
        return _UNREADABLE if path is own else ""
    text = data.decode(encoding_of(data), "replace")
    return text if path is own or "acc-guard" in text or "acc_guard" in text else ""


_RECORDS = "SELECT value FROM Cache WHERE raw = 1 AND key > ? AND key < ?"


def may_object(paths: HookPaths, tool: str) -> bool:
    """Return whether the guard might block or hold a call of this tool."""
    return _task_lists(paths, "barred", tool) or _is_held(paths, tool) or _is_protected(paths, tool)


def _is_protected(paths: HookPaths, tool: str) -> bool:
    """Return whether a rule or a setting is about this tool, or may be about it and cannot be read."""
    found, settings = rules_in_force(paths), read_settings(paths)
    if paths.unusable or not found.is_whole or any(_guarded_by(rule) in (tool, "*") for rule in found.rules.values()):
        return True
    return settings.names(tool) or settings.mentions(tool)


def rules_in_force(paths: HookPaths) -> InForce:
    with closing(Database(paths.store, "records")) as database:
        found = in_force(database, paths.store, is_shared=bool(paths.url))
    if found.fault:
        paths.report(found.fault)
    return found


def may_write(paths: HookPaths, call: Call) -> bool:
    """Return whether a call may have an effect beyond this machine's files, and so belongs in the ledger."""
    if not call.is_open_ended:
        return False
    from acc_guard._healing import effects
    from acc_guard._healing.effects import names, outside

    kind = names.kind_of(call.tool, call.arguments)
    if kind is names.Kind.COMMAND:
        folder = Path(call.folder) if isinstance(call.folder, str) else paths.workspace
        return bool(outside.outside_steps(call.arguments, folder))
    effect = effects.infer(call.tool, call.arguments)
    return not (kind in (names.Kind.LOCAL, names.Kind.GESTURE) or (effect is not None and effect.repeatable))


def awaits_success(paths: HookPaths, tool: str) -> bool:
    """Return whether a success could teach a fix, end a refusal or a hold, verify a rule or end an outage.

    The tool "" is the whole run.
    """
    if tool and (_task_lists(paths, "awaits", tool) or paths.open_mark.exists()):
        return True
    rules, outages = _records(paths, "rule/"), _records(paths, "local/outage/")
    unproven = [
        rule for rule in rules if rule.get("signature") and not (rule.get("verified_at") or rule.get("flagged_at"))
    ]
    return any(tool in (each.get("tool") or "", _guarded_by(each)) for each in (*unproven, *outages))


def command_lessons(paths: HookPaths) -> list[dict[str, Any]]:
    """Return the scope's fixes of commands that have not worked as they were since."""
    prefix = "fix/"
    if paths.scope != "owner":
        from acc_guard._memory.tables import within

        prefix = within(paths.scope, prefix)
    found = _records(paths, prefix, """ AND value LIKE '%"op":"command"%' AND value NOT LIKE '%"mended_in":[]%'""")
    return [fix for fix in found if _is_lesson(fix)]


def _is_lesson(fix: dict[str, Any]) -> bool:
    match fix:
        case {"tool": str(), "mended_in": [_, *_], "changes": [{"op": "command", "old": str(), "value": str()}]}:
            return True
    return False


def has_records(paths: HookPaths, *prefixes: str) -> bool:
    return any(_records(paths, prefix, " LIMIT 1") for prefix in prefixes)


def _is_held(paths: HookPaths, tool: str) -> bool:
    try:
        return tool in json.loads(paths.open_mark.read_bytes())
    except OSError:
        return False
    except (ValueError, TypeError):
        return True


def _task_lists(paths: HookPaths, name: str, tool: str) -> bool:
    tools = paths.stored_task().get(name)
    return isinstance(tools, list) and (tool in tools or "*" in tools)


def _guarded_by(rule: dict[str, Any]) -> object:
    condition = rule.get("condition")
    return condition.get("tool") if isinstance(condition, dict) else None


def _records(paths: HookPaths, prefix: str, clause: str = "") -> list[dict[str, Any]]:
    """Return the records under a prefix. They serve only learning, so one that cannot be read is empty."""
    with suppress(sqlite3.Error, OSError), closing(Database(paths.store, "records")) as database:
        return [_parsed(text) for (text,) in database.select(_RECORDS + clause, prefix, f"{prefix}\x7f")]
    return []


def _parsed(text: str) -> dict[str, Any]:
    with suppress(ValueError, TypeError):
        return dict(json.loads(text))
    return {}
