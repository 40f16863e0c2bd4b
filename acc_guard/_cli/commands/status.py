"""``acc-guard status``."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Iterable
from typing import TYPE_CHECKING

from acc_guard import _text
from acc_guard._cli import inbox, options, wording
from acc_guard._cli.earlier_names import earlier_names, mentions
from acc_guard._cli.streams import tell
from acc_guard._guard import views
from acc_guard._memory import tables
from acc_guard._records.errors import ConfigError
from acc_guard._records.failure import Category
from acc_guard._records.pattern import Severity
from acc_guard._records.turn import WAITING

if TYPE_CHECKING:
    from acc_guard._cli.context import Context
    from acc_guard._cli.screen import Screen
    from acc_guard._records.codec import Json
    from acc_guard._records.pattern import Pattern

_TOP = 5


def add_arguments(parser: ArgumentParser) -> None:
    options.add_scope(parser)


def run(context: Context, arguments: Namespace) -> Json:
    _warn_of_faults(context)
    names = earlier_names(context) if context.agent else []
    is_lost = bool(context.replica and context.replica.has_lost_data)
    return {**summary(context, context.repository.patterns()), "earlier_names": names, "server_lost_data": is_lost}


def _warn_of_faults(context: Context) -> None:
    """A store that cannot be read at all is the command's own error, and needs a warning only if it stops calls."""
    if (rules := context.repository.rulebook.in_force()) and rules.fault and (rules.is_read or not rules.is_whole):
        tell(f"warning: {rules.fault}")
    if policy := context.repository.settings.openclaw.delivery_policy:
        from acc_guard._checks.delivery.policy import load_policy

        try:
            load_policy(policy, context.places.workspace)
        except ConfigError as fault:
            tell(f"warning: {fault}")


def summary(context: Context, ever: list[Pattern]) -> Json:
    """The part that the report shares."""
    patterns, rules = [pattern for pattern in ever if not pattern.resolved_at], context.repository.rulebook.all()
    fixes = views.of_fixes(context.repository.fixbook.all())
    return {
        "unknown_writes": inbox.unknown_writes(context),
        "store": context.places.store_name,
        "store_exists": context.store_exists,
        "workspace": str(context.places.workspace),
        "agent": context.agent and context.places.name,
        "patterns": {
            "total": len(patterns),
            "resolved": len(ever) - len(patterns),
            "regressions": sum(bool(pattern.regressions) for pattern in patterns),
            "by_severity": _count(reversed(Severity), (pattern.severity for pattern in patterns)),
            "by_category": _count(Category, (pattern.category for pattern in patterns)),
        },
        "calls": {name: sum(getattr(p, name) for p in ever) for name in ("healed", "escalated", "refused")},
        "fixes": {"total": len(fixes), "by_status": _count(views.FIX_STATUSES, (fix["status"] for fix in fixes))},
        "rules": {"total": len(rules), "by_status": _count(views.RULE_STATUSES, (rule.status for rule in rules))},
        "episodes": {"total": sum(map(context.shows, context.repository.episodes))},
        "corrections": {"waiting": sum(turn.status == WAITING for turn in context.repository.turns.scan(tables.TURNS))},
        "top_patterns": [views.of_pattern(pattern) for pattern in patterns[:_TOP]],
        "awaiting_approval": [fix for fix in fixes if fix["status"] == "hint" and fix["approvable"]],
    }


def show(screen: Screen, result: Json) -> None:
    _show_writes(screen, result["unknown_writes"])
    screen.field("Store", result["store"], whole=True)
    if result["server_lost_data"]:
        screen.field("Warning", "The server has lost data, and this is the machine's copy. Run `acc-guard restore`.")
    screen.field("Workspace", result["workspace"], whole=True)
    screen.field("Agent", result["agent"])
    screen.gap()
    for note in mentions(result):
        screen.say(note)
        screen.gap()
    if not result["store_exists"]:
        screen.say(f"There is no store yet; {wording.FIRST_FAILURE}.")
        return
    screen.field("Patterns", _total(result["patterns"], "by_severity"))
    screen.field("Regressions", result["patterns"]["regressions"] or None)
    screen.field("Resolved", result["patterns"]["resolved"] or None)
    screen.field("Classes", wording.breakdown(result["patterns"]["by_category"]))
    screen.field("Calls", wording.calls(result["calls"]))
    screen.field("Fixes", _total(result["fixes"], "by_status"))
    screen.field("Rules", _total(result["rules"], "by_status"))
    screen.field("Episodes", result["episodes"]["total"])
    if waiting := result["corrections"]["waiting"]:
        screen.field("Review", wording.awaiting_review(waiting))
    if result["top_patterns"]:
        screen.heading("Top patterns")
        screen.patterns(result["top_patterns"])
    if hints := result["awaiting_approval"]:
        screen.heading("Hints that await approval")
        screen.fixes(hints[:_TOP])
        screen.gap()
        if len(hints) > _TOP:
            screen.say(f"`acc-guard fixes` lists {len(hints) - _TOP} more.")
        screen.say("`acc-guard fixes approve ID` lets the guard apply one by itself.")


def _show_writes(screen: Screen, unknown: Json) -> None:
    if unknown["error"]:
        screen.say(f"Writes may wait to be settled, but {unknown['error']}.")
        screen.gap()
    elif total := unknown["total"]:
        screen.say(f"{_text.number(total, 'write waits', 'writes wait')} to be settled.")
        screen.gap()
        screen.writes(unknown["writes"])
        if hidden := total - len(unknown["writes"]):
            screen.say(f"`acc-guard writes --state unknown` lists {hidden:,} more.")
        inbox.show_how_to_settle(screen, unknown["writes"])
        screen.gap()


def _count(names: Iterable[str], found: Iterable[str]) -> dict[str, int]:
    counts = Counter(found)
    return {str(name): counts[name] for name in names}


def _total(counts: Json, by: str) -> str:
    return f"{counts['total']} ({wording.breakdown(counts[by])})" if counts["total"] else "0"
