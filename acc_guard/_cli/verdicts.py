"""What the ``check`` commands share."""

from __future__ import annotations

from typing import TYPE_CHECKING

from acc_guard._guard.guard import guard_at, healer_for

if TYPE_CHECKING:
    from acc_guard._cli.context import Context
    from acc_guard._cli.screen import Screen
    from acc_guard._guard.core import Core
    from acc_guard._records.codec import Json


def core_for(context: Context) -> Core:
    """With the store that tools use: trouble there must not change a verdict."""
    return healer_for(guard_at(context.places), None)


def show_findings(screen: Screen, verdict: Json) -> None:
    for finding in verdict["findings"]:
        screen.field(finding["level"], f"{finding['code']}: {finding['message']}", indent=2)
        screen.field("", finding["remedy"], indent=2)
