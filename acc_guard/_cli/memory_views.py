"""An episode or a fact, as the memory's commands print it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from acc_guard._failures import escape
from acc_guard._failures.untrusted import shortened
from acc_guard._memory.notes import grade_of
from acc_guard._records.codec import OWNER, to_json
from acc_guard._records.fact import LEVELS

if TYPE_CHECKING:
    from acc_guard._cli.screen import Screen
    from acc_guard._config.settings import Settings
    from acc_guard._memory.agent_records import Item
    from acc_guard._records.codec import Json

KINDS = ("note", "healing", "correction", "request", *LEVELS)
HOW_TO_START = "`acc-guard memory add TEXT` keeps a note, and `acc-guard import` takes in a workspace."
_PREVIEW = 300


def of_item(item: Item, settings: Settings) -> Json:
    return {
        "id": item.id,
        "kind": item.kind,
        "text": item.text,
        "source": item.source,
        "at": to_json(item.at),
        "tags": list(item.tags),
        "grade": grade_of(item, settings),
        **({} if item.record.scope == OWNER else {"scope": item.record.scope}),
    }


def show_item(screen: Screen, item: Json, *marks: str) -> None:
    """A line that names it, and the start of its text."""
    marks = (*marks, f"scope {escape.line(item['scope'])}" if "scope" in item else "")
    screen.say(f"{item['id']} ({', '.join(filter(None, (item['kind'], item['grade'], item['at'][:10], *marks)))})")
    screen.say(shortened(item["text"], _PREVIEW), indent=4)
