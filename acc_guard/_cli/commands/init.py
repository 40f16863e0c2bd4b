"""``acc-guard init``."""

from __future__ import annotations

import shlex
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from acc_guard._cli.commands import schedule
from acc_guard._cli.commands import sync as syncs
from acc_guard._cli.commands.sync import synced, unless_failed

if TYPE_CHECKING:
    from acc_guard._cli.context import Context
    from acc_guard._cli.screen import Screen
    from acc_guard._records.codec import Json


def add_arguments(parser: ArgumentParser) -> None:
    help_ = "also schedule upkeep, in the crontab unless you name openclaw"
    parser.add_argument("--with-cron", nargs="?", const="crontab", choices=schedule.SCHEDULERS, help=help_)


def takes_in_files(_: Namespace) -> bool:
    return True


def run(context: Context, arguments: Namespace) -> Json:
    from acc_guard._workspace import sync

    places = context.places
    created = sync.prepare(places, context.repository, has_store=context.store_exists)
    result = {
        **synced(context),
        "store": places.store_name,
        "created": list(map(str, created)),
        "importable": list(map(str, sync.worth_importing(places, context.repository))),
        "schedule": arguments.with_cron and schedule.scheduled(context, arguments.with_cron, "install"),
    }
    return unless_failed(result, show, as_json=arguments.json)


def show(screen: Screen, result: Json) -> None:
    from acc_guard._workspace.sync import is_openclaws

    syncs.show(screen, result)
    for path in result["created"]:
        screen.field("created", path, whole=True)
    if result["schedule"]:
        schedule.show(screen, result["schedule"])
    screen.heading("Next")
    for path in result["importable"]:
        screen.field("Import", f"acc-guard import {shlex.quote(path)}", whole=True)
    is_sure = is_openclaws(workspace := Path(result["workspace"]))
    # Other agents keep a MEMORY.md too.
    if (is_sure or (workspace / "MEMORY.md").exists()) and not (workspace / "skills" / "acc-guard").is_dir():
        screen.field("In OpenClaw", f"acc-guard install openclaw --workspace {shlex.quote(str(workspace))}", whole=True)
    if not is_sure:
        screen.field("In Python", "Put @self_heal on your tools, or add GuardMiddleware to your agent.")
    screen.field("Or log", 'acc-guard log --pattern NAME --mitigation "what to do instead"', whole=True)
    if not result["schedule"]:
        screen.field(
            "Then", "Run `acc-guard upkeep` from time to time; `acc-guard schedule --install` does it for you."
        )
