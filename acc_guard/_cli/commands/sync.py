"""``acc-guard sync``."""

from __future__ import annotations

import json
import os
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from acc_guard._records.errors import InputError

if TYPE_CHECKING:
    from acc_guard._cli.context import Context
    from acc_guard._cli.screen import Screen
    from acc_guard._records.codec import Json
    from acc_guard._workspace.sync import Outcome


def add_arguments(parser: ArgumentParser) -> None:
    """It has none of its own."""


def takes_in_files(_: Namespace) -> bool:
    return True


def run(context: Context, arguments: Namespace) -> Json:
    insist_on_store(context)
    return unless_failed(synced(context), show, as_json=arguments.json)


def insist_on_store(context: Context) -> None:
    from acc_guard._workspace.pages import is_generated

    if not context.store_exists and is_generated(context.places.workspace):
        # A mistyped --store must not replace good files with empty ones.
        raise InputError(
            f"{context.places.store}: there is no store here, but this workspace was synced from one; "
            "name it with --store, or start anew with `acc-guard init`"
        )


def show(screen: Screen, result: Json) -> None:
    screen.field("Workspace", result["workspace"], whole=True)
    for file in result["files"]:
        if file["status"] == "absent" and not file["notes"]:
            continue
        screen.field(file["status"], file["path"].removeprefix(result["workspace"] + os.sep), whole=True)
        for note in filter(None, (*file["notes"], file["error"])):
            screen.field("", note, whole=bool(file["backup"]) and file["backup"] in note)


def synced(context: Context) -> Json:
    from acc_guard._workspace.sync import sync

    return view(context, sync(context.places, context.repository, cycles_of=context.agent))


def view(context: Context, outcomes: list[Outcome]) -> Json:
    from acc_guard._failures.redact import redact

    files = [
        {
            "path": str(each.path),
            "status": each.status,
            "backup": each.backup and str(each.backup),
            "notes": each.notes,
            "error": each.error and redact(each.error),
        }
        for each in outcomes
    ]
    return {"workspace": str(context.places.workspace), "files": files}


def unless_failed(result: Json, show_result: Callable[[Screen, Json], None], *, as_json: bool) -> Json:
    """A failed file means exit 2, but the person must still learn what became of the others."""
    errors = [each["error"] for each in (*result.get("failed_steps", ()), *result["files"]) if each["error"]]
    if not errors:
        return result
    with suppress(BrokenPipeError):
        if as_json:
            print(json.dumps(result, indent=2))
        else:
            from acc_guard._cli.screen import Screen

            show_result(Screen(), result)
    raise InputError(errors[0] + (f" ({len(errors)} failures in all)" if errors[1:] else ""))
