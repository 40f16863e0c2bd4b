"""The ledger's writes as an operator sees them, in ``writes``, ``status`` and the report."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from acc_guard._records.codec import to_json
from acc_guard._records.errors import StoreError
from acc_guard._records.write import digest_of_scope

if TYPE_CHECKING:
    from acc_guard._cli.context import Context
    from acc_guard._cli.screen import Screen
    from acc_guard._records.codec import Json
    from acc_guard._records.write import WriteRecord

_LEADING = 10


def writes(context: Context) -> list[WriteRecord]:
    """Return the unknown writes, the running ones and then the rest, each with the latest first."""
    try:
        found = context.ledger.all(context.damaged)
    except StoreError as error:
        raise StoreError(f"the ledger of writes cannot be read: {error}") from None
    if (scope := context.repository.scope) is not None:
        found = [write for write in found if write.scope == digest_of_scope(scope)]
    return sorted(found, key=lambda write: (write.state != "unknown", not write.is_open))


def view(record: WriteRecord) -> Json:
    write = record.public()
    return {
        "id": write.id,
        "tool": write.tool,
        "summary": write.summary,
        "state": write.state,
        "at": to_json(write.at),
        "conversation": write.conversation,
    }


def unknown_writes(context: Context) -> Json:
    """A ledger that cannot be read gives no total, since it must not pass for an empty one."""
    try:
        unknown = [write for write in writes(context) if write.state == "unknown"]
    except StoreError as error:
        return {"total": None, "writes": [], "error": str(error)}
    return {"total": len(unknown), "writes": list(map(view, unknown[:_LEADING])), "error": None}


def show_how_to_settle(screen: Screen, unknown: Sequence[Json]) -> None:
    id_ = unknown[0]["id"] if len(unknown) == 1 else "ID"
    screen.gap()
    screen.say(
        "An unknown write may or may not have taken effect. Look it up in the service that it went to, then run:"
    )
    screen.command(f"acc-guard writes settle {id_} --happened")
    screen.command(f"acc-guard writes settle {id_} --not-happened")
