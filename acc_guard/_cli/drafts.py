"""Draft rules from failures, which wait for a person to harden them."""

from __future__ import annotations

import shlex
from typing import TYPE_CHECKING

from acc_guard._failures.redact import printable
from acc_guard._memory import hardening
from acc_guard._records.errors import InputError

if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence

    from acc_guard._cli.screen import Screen
    from acc_guard._memory.repository import Repository
    from acc_guard._records.codec import Json
    from acc_guard._records.fact import Fact


def proposed(repository: Repository, facts: Iterable[Fact]) -> list[Json]:
    """Each with the command that hardens it. Wording that the pattern lacks stands in the command, to be read."""
    from acc_guard._memory.pyramid import advice_for

    found = []
    for draft in (fact for fact in facts if fact.level == "draft_rule" and fact.pattern):
        if (pattern := repository.pattern(draft.pattern or "")) is None or pattern.rules:
            continue
        command = f"acc-guard rules harden {pattern.id}"
        try:
            hardening.hardened(pattern, repository, None, None)
        except InputError:
            advice = advice_for(pattern)
            wording = advice if draft.text.startswith(advice) else printable(draft.text)[: hardening.MAX_TEXT]
            command += f" --text {shlex.quote(wording)}"
        found.append({"id": draft.id, "pattern": pattern.id, "text": draft.text, "command": command})
    return found


def show(screen: Screen, drafts: Sequence[Json]) -> None:
    if drafts:
        screen.heading("Proposed for hardening")
    for draft in drafts:
        screen.say(draft["text"])
        screen.field("Harden", draft["command"], indent=2, whole=True)
