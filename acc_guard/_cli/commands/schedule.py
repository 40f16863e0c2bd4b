"""``acc-guard schedule``."""

from __future__ import annotations

import json
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from acc_guard._records.errors import InputError

if TYPE_CHECKING:
    from acc_guard._cli.context import Context
    from acc_guard._cli.screen import Screen
    from acc_guard._records.codec import Json

SCHEDULERS = ("crontab", "openclaw")
_SAID = {
    "installed": "Installed: upkeep runs at 04:00, 12:00 and 20:00.",
    "updated": "The job was there; its command is now up to date.",
    "unchanged": "The job is there already.",
    "removed": "Removed the job.",
    "absent": "There is no such job.",
}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "scheduler", nargs="?", choices=SCHEDULERS, default="crontab", help="what runs it; default: crontab"
    )
    change = parser.add_mutually_exclusive_group().add_argument
    change("--install", action="store_true", help="install the job, once, in place of printing it")
    change("--remove", action="store_true", help="remove the installed job")
    parser.add_argument("--generation", choices=("g2", "g3"), help="g2 for an OpenClaw from before 2026.6")


def run(context: Context, arguments: Namespace) -> Json:
    if arguments.generation and arguments.scheduler != "openclaw":
        raise InputError("--generation is OpenClaw's; give it with `acc-guard schedule openclaw`")
    action = "install" if arguments.install else "remove" if arguments.remove else "print"
    return scheduled(context, arguments.scheduler, action, arguments.generation or "g3")


def scheduled(context: Context, scheduler: str, action: str, generation: str = "g3") -> Json:
    from acc_guard._cli import scheduling
    from acc_guard._cli.scheduling import invocation

    command, status = invocation(context.places), "printed"
    is_crontab = scheduler == "crontab"
    if action == "install":
        status = scheduling.install(command) if is_crontab else scheduling.openclaw_install(command, generation)
    elif action == "remove":
        status = (scheduling.remove if is_crontab else scheduling.openclaw_remove)(command)
    job = scheduling.job(command) if is_crontab else scheduling.openclaw_job(command, generation)
    return {"scheduler": scheduler, "status": status, "job": job}


def show(screen: Screen, result: Json) -> None:
    if result["status"] != "printed":
        screen.field(result["scheduler"], _SAID[result["status"]])
    else:  # Nothing else, so that it can be piped.
        print(result["job"] if isinstance(result["job"], str) else json.dumps(result["job"], indent=2))
