"""Telling a person that a rule names a tool of which the store knows nothing."""

from __future__ import annotations

import difflib
from contextlib import suppress
from typing import TYPE_CHECKING

from acc_guard._records.errors import StoreError
from acc_guard._records.rule import EVERY_TOOL

if TYPE_CHECKING:
    from acc_guard._cli.context import Context
    from acc_guard._records.codec import Json
    from acc_guard._records.rule import Rule


def tool_of(rule: Rule, context: Context) -> Json | None:
    """Return the rule's tool with the nearest known name, or None if it is known or the rule is for all tools."""
    name = rule.condition.tool if rule.condition else rule.tool
    if name is None or name == EVERY_TOOL or name in (known := _known(context)):
        return None
    folded = {each.lower(): each for each in sorted(known)}
    # A host may put a server's name before the tool's, as in `mcp__shop__refund`.
    nearest = [each for each in folded if each.endswith(f"__{name.lower()}")]
    nearest += difflib.get_close_matches(name.lower(), folded, 1, 0.7)
    return {"name": name, "nearest": folded[nearest[0]] if nearest else None}


def warning(tool: Json) -> str:
    nearest = f" The nearest name that it knows is `{tool['nearest']}`." if tool["nearest"] else ""
    return (
        f"The store has never seen a tool named `{tool['name']}`.{nearest} Check the spelling, since the rule applies "
        "to that name alone. A tool that has never failed or written is not in the store."
    )


def _known(context: Context) -> set[str]:
    repository = context.repository
    names = {pattern.tool for pattern in repository.patterns() if pattern.tool}
    names |= {rule.condition.tool for rule in repository.rulebook.all() if rule.condition and rule.matched_at}
    # A rule can be added while the ledger's server is away.
    with suppress(StoreError):
        names |= {write.tool for write in context.ledger.all(context.damaged)}
    return names
