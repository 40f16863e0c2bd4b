"""``acc-guard rules library``."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from dataclasses import replace
from typing import TYPE_CHECKING

from acc_guard import _clock
from acc_guard._cli import conditions, wording
from acc_guard._guard import views
from acc_guard._memory import hardening
from acc_guard._records.errors import InputError

if TYPE_CHECKING:
    from acc_guard._cli.context import Context
    from acc_guard._cli.screen import Screen
    from acc_guard._records.codec import Json


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("names", metavar="NAME", nargs="*", help="a built-in rule; default: all")
    parser.add_argument("--install", action="store_true", help="add them to the store's rules")
    help_ = f"with --install, the tool that saves scheduled jobs; default: {hardening.CRON_TOOL}"
    parser.add_argument("--cron-tool", metavar="NAME", help=help_)


def run(context: Context, arguments: Namespace) -> Json:
    known, rulebook = {entry.name: entry for entry in hardening.ENTRIES}, context.repository.rulebook
    if unknown := [name for name in arguments.names if name not in known]:
        raise InputError(f"{unknown[0]!r} is not a built-in rule; choose from {', '.join(known)}")
    if arguments.cron_tool is not None and not arguments.install:
        raise InputError("--cron-tool needs --install")
    tool = hardening.CRON_TOOL if arguments.cron_tool is None else arguments.cron_tool
    rules = {name: known[name].rule(_clock.current.now(), tool) for name in arguments.names or known}
    for rule in rules.values():
        if rule.condition:
            conditions.checked(rule.condition)
    listed = []
    for name, rule in rules.items():
        stored = rulebook.get(rule.id)
        # One that is there keeps its wording and its record, which a person may have amended.
        if arguments.install and stored is None:
            stored = rulebook.put(rule)
        elif stored and rule.condition and arguments.cron_tool and stored.condition != rule.condition:
            stored = rulebook.put(replace(rule, text=stored.text))
        listed.append({"name": name, "installed": stored is not None, **views.of_rule(stored or rule)})
    return {"rules": listed}


def show(screen: Screen, result: Json) -> None:
    for rule in result["rules"]:
        screen.say(rule["name"] + (f" (installed as {rule['id']}, {rule['status']})" if rule["installed"] else ""))
        screen.say(rule["text"], indent=4)
        if condition := rule["condition"]:
            screen.say(f"Enforced on `{condition['tool']}`: {condition['action']}.", indent=4)
    screen.gap()
    if all(rule["installed"] for rule in result["rules"]):
        screen.say(wording.in_force(result["rules"]))
    else:
        screen.say("`acc-guard rules library --install [NAME ...]` turns them on.")
