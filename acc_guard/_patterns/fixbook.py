"""Stored fixes, with their wins and losses."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import datetime

from acc_guard import _clock
from acc_guard._config.settings import Learning
from acc_guard._errors import InputError, RecordError
from acc_guard._patterns import keys
from acc_guard._patterns.shelf import Shelf
from acc_guard._records.fix import Fix, obstacle_to_approval, with_shared_revocations
from acc_guard._records.report import Tally

MAX_HINTS_PER_SIGNATURE = 8
_MAX_CACHED_TOOLS = 1000


class FixBook:
    def __init__(self, shelf: Shelf[Fix], settings: Learning) -> None:
        self._shelf = shelf
        self._settings = settings
        self._cached: dict[str, tuple[float, tuple[Fix, ...]]] = {}

    def of_tool(self, tool: str) -> tuple[Fix, ...]:
        """Other processes' changes show within ``refresh_seconds``; our own show at once."""
        now = _clock.current.monotonic()
        read_at, fixes = self._cached.get(tool, (None, ()))
        if read_at is None or not 0 <= now - read_at < self._settings.refresh_seconds:
            if len(self._cached) >= _MAX_CACHED_TOOLS:
                self._cached.clear()
            fixes = tuple(self._shelf.scan(keys.fixes_of(tool)))
            self._cached[tool] = (now, fixes)
        return fixes

    def all(self) -> Iterator[Fix]:
        return self._shelf.scan(keys.FIXES)

    def by_pattern(self) -> dict[tuple[str | None, str], list[Fix]]:
        grouped = defaultdict[tuple[str | None, str], list[Fix]](list)
        for fix in with_shared_revocations(self.all()):
            grouped[fix.tool, fix.signature].append(fix)
        return grouped

    def tally(self, tally: Tally) -> None:
        fix, event = tally
        now = _clock.current.now()

        def change(stored: Fix | None) -> Fix | None:
            if event == "win":
                return _won(stored, fix, now)
            # A fix that was forgotten meanwhile stays forgotten.
            if stored is None and not fix.declared:
                return None
            if event == "lapse":
                return replace(stored or fix, lapsed=True, updated=now)
            return _lost(stored or fix, now, self._settings.suspend_after)

        result = self._update(fix, change)
        if result and result.status == "hint" and result.wins == 1:
            self._drop_weakest_hints(result)

    def approve(self, fix: Fix) -> Fix:
        """Let a fix be applied in code, and lift any suspension or revocation."""
        if obstacle := obstacle_to_approval(fix):
            raise InputError(f"fix {fix.id} {obstacle}")
        return self._decide(fix, approved=True)

    def revoke(self, fix: Fix) -> Fix:
        """Keep a fix from being applied, offered or learned again."""
        return self._decide(fix, approved=False)

    def delete(self, fix: Fix) -> None:
        self._shelf.delete(keys.fixes_of(fix.tool) + fix.id)
        self._cached.pop(fix.tool, None)

    def _decide(self, fix: Fix, *, approved: bool) -> Fix:
        now = _clock.current.now()
        decided = self._update(
            fix,
            lambda stored: (
                stored
                and replace(
                    stored, approved=approved, revoked=not approved, suspended=False, straight_losses=0, updated=now
                )
            ),
        )
        if decided is None:
            raise RecordError(f"fix {fix.id} is no longer in the store")
        return decided

    def _update(self, fix: Fix, change: Callable[[Fix | None], Fix | None]) -> Fix | None:
        result = self._shelf.update(keys.fixes_of(fix.tool) + fix.id, change)
        self._cached.pop(fix.tool, None)
        return result

    def _drop_weakest_hints(self, new: Fix) -> None:
        """Every corrected value is a hint of its own, so without a bound they would pile up."""
        rivals = [
            fix
            for fix in self.of_tool(new.tool)
            if fix.signature == new.signature and fix.id != new.id and fix.status == "hint"
        ]
        rivals.sort(key=lambda fix: (fix.wins - fix.losses, str(fix.updated)), reverse=True)
        for fix in rivals[MAX_HINTS_PER_SIGNATURE - 1 :]:
            self.delete(fix)


def _won(stored: Fix | None, fix: Fix, now: datetime) -> Fix:
    base = stored or replace(fix, wins=0, losses=0, approved=False)
    return replace(
        base,
        wins=base.wins + 1,
        straight_losses=0,
        suspended=False,
        lapsed=False,
        declared=fix.declared,
        # The approval was for a tool that has changed since.
        approved=base.approved and not base.lapsed,
        parameters=fix.parameters or base.parameters,
        updated=now,
    )


def _lost(fix: Fix, now: datetime, suspend_after: int) -> Fix:
    straight = fix.straight_losses + 1
    return replace(
        fix, losses=fix.losses + 1, straight_losses=straight, suspended=straight >= suspend_after, updated=now
    )
