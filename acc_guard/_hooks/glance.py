"""Whether an event can be passed over without loading the guard, which takes twice as long as all the rest.

It reads stored JSON as it lies, and errs toward loading.
"""

import json
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

from acc_guard._hooks.site import Site
from acc_guard._store.database import Database
from acc_guard._textfile import decode_prose

_RECORDS = "SELECT value FROM Cache WHERE raw = 1 AND key > ? AND key < ?"
_MAX_SETTINGS = 1_000_000


def may_object(site: Site, tool: str) -> bool:
    """Before a call."""
    if _task_lists(site, "barred", tool) or _is_held(site, tool):
        return True
    rules = _records(site, "rule/")
    return rules is None or any(_guarded_by(rule) in (tool, "*") for rule in rules) or _is_declared(site, tool)


def may_write(site: Site, tool: str, arguments: dict[str, Any], folder: object) -> bool:
    """Return whether a call may have an effect beyond this machine's files, and so belongs in the ledger."""
    from acc_guard._healing import effects

    kind = effects.kind_of(tool, arguments)
    if kind is effects.Kind.COMMAND:
        return bool(effects.outside_steps(arguments, Path(folder) if isinstance(folder, str) else site.workspace))
    effect = effects.infer(tool, arguments)
    return not (kind in (effects.Kind.LOCAL, effects.Kind.GESTURE) or (effect is not None and effect.repeatable))


def awaits_success(site: Site, tool: str) -> bool:
    """Whether a success could teach a fix, end a refusal or a hold, verify a rule or end an outage.

    The tool "" is the whole run.
    """
    if tool and (_task_lists(site, "awaits", tool) or site.open_mark.exists()):
        return True
    rules, outages = _records(site, "rule/"), _records(site, "local/outage/")
    if rules is None or outages is None:
        return True
    unproven = [
        rule for rule in rules if rule.get("signature") and not (rule.get("verified_at") or rule.get("flagged_at"))
    ]
    return any(tool in (each.get("tool") or "", _guarded_by(each)) for each in (*unproven, *outages))


def has_records(site: Site, *prefixes: str) -> bool:
    return any(_records(site, prefix, " LIMIT 1") != [] for prefix in prefixes)


def _is_held(site: Site, tool: str) -> bool:
    try:
        return tool in json.loads(site.open_mark.read_bytes())
    except OSError:
        return False
    except (ValueError, TypeError):
        return True


def _task_lists(site: Site, name: str, tool: str) -> bool:
    tools = site.stored_task().get(name)
    return isinstance(tools, list) and (tool in tools or "*" in tools)


def _guarded_by(rule: dict[str, Any]) -> object:
    condition = rule.get("condition")
    return condition.get("tool") if isinstance(condition, dict) else None


def _records(site: Site, prefix: str, limit: str = "") -> list[dict[str, Any]] | None:
    """None when they cannot be read."""
    try:
        with closing(Database(site.store, "records")) as database:
            return [dict(json.loads(text)) for (text,) in database.select(_RECORDS + limit, prefix, f"{prefix}\x7f")]
    except (sqlite3.Error, OSError, ValueError, TypeError):
        return None


def _is_declared(site: Site, tool: str) -> bool:
    for path in (site.workspace / "acc-guard.toml", site.workspace / "pyproject.toml"):
        if path.is_file():
            with path.open("rb") as file:
                lines = decode_prose(file.read(_MAX_SETTINGS)).split("\n")
            text = "\n".join(line for line in lines if not line.lstrip().startswith("#"))
            return "tools" in text and tool in text
    return False
