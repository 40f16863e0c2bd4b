"""Whether an event can be passed over without loading the guard, which takes twice as long as all the rest.

It reads stored JSON as it lies, and errs toward loading.
"""

import json
import sqlite3
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from acc_guard._hooks import declared
from acc_guard._hooks.site import Site
from acc_guard._store.database import Database
from acc_guard._store.rule_copy import InForce, in_force

_RECORDS = "SELECT value FROM Cache WHERE raw = 1 AND key > ? AND key < ?"


def may_object(site: Site, tool: str) -> bool:
    """Before a call."""
    return _task_lists(site, "barred", tool) or _is_held(site, tool) or is_protected(site, tool)


def is_protected(site: Site, tool: str) -> bool:
    """Return whether a rule or a setting is about this tool, or may be about it and cannot be read."""
    found, settings = rules_in_force(site), declared.read(site)
    if site.unusable or not found.is_whole or any(_guarded_by(rule) in (tool, "*") for rule in found.rules.values()):
        return True
    return settings.names(tool) or settings.mentions(tool)


def rules_in_force(site: Site) -> InForce:
    with closing(Database(site.store, "records")) as database:
        found = in_force(database, site.store, is_shared=bool(site.url))
    if found.fault:
        site.report(found.fault)
    return found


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
    unproven = [
        rule for rule in rules if rule.get("signature") and not (rule.get("verified_at") or rule.get("flagged_at"))
    ]
    return any(tool in (each.get("tool") or "", _guarded_by(each)) for each in (*unproven, *outages))


def has_records(site: Site, *prefixes: str) -> bool:
    return any(_records(site, prefix, " LIMIT 1") for prefix in prefixes)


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


def _records(site: Site, prefix: str, limit: str = "") -> list[dict[str, Any]]:
    """Return those that can be read, since they serve only learning."""
    with suppress(sqlite3.Error, OSError), closing(Database(site.store, "records")) as database:
        return [_parsed(text) for (text,) in database.select(_RECORDS + limit, prefix, f"{prefix}\x7f")]
    return []


def _parsed(text: str) -> dict[str, Any]:
    with suppress(ValueError, TypeError):
        return dict(json.loads(text))
    return {}
