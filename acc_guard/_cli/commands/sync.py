"""``acc-guard sync``."""

from __future__ import annotations

import json
import os
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from acc_guard._errors import InputError

if TYPE_CHECKING:
    from acc_guard._cli.context import Context
    from acc_guard._cli.screen import Screen
    from acc_guard._records.codec import Json


def add_arguments(parser: ArgumentParser) -> None:
    """It has none of its own."""


def run(context: Context, arguments: Namespace) -> Json:
    from acc_guard._workspace.state_page import is_generated

    if not context.store_exists and is_generated(context.places.workspace):
        # A mistyped --store must not replace good files with empty ones.
        raise InputError(
            f"{context.places.store}: there is no store here, but this workspace was synced from one; "
            "name it with --store, or start anew with `acc-guard init`"
        )
    return unless_failed(synced(context), show, as_json=arguments.json)


def show(screen: Screen, result: Json) -> None:
    screen.field("Workspace", result["workspace"], whole=True)
    for file in result["files"]:
        if file["status"] == "absent" and not file["notes"]:
            continue
        screen.field(file["status"], file["path"].removeprefix(result["workspace"] + os.sep), whole=True)
        for note in filter(None, (*file["notes"], file["error"])):
            screen.field("", note, whole=bool(file["backup"]) and file["backup"] in note)


def synced(context: Context) -> Json:
    from acc_guard._failures.redact import redact
    from acc_guard._workspace.sync import sync

    files = [
        {
            "path": str(each.path),
            "status": each.status,
            "backup": each.backup and str(each.backup),
            "notes": each.notes,
            "error": each.error and redact(each.error),
        }
        for each in sync(context.places, context.ledger, cycles_of=context.agent)
    ]
    return {"workspace": str(context.places.workspace), "files": files}


def unless_failed(result: Json, show_result: Callable[[Screen, Json], None], *, as_json: bool) -> Json:
    """A failed file means exit 2, but the person must still learn what became of the others."""
    errors = [file["error"] for file in result["files"] if file["error"]]
    if not errors:
        return result
    with suppress(BrokenPipeError):
        if as_json:
            print(json.dumps(result, indent=2))
        else:
            from acc_guard._cli.screen import Screen

            show_result(Screen(), result)
    raise InputError(errors[0] + (f" ({len(errors)} files failed in all)" if errors[1:] else ""))
