"""Stores fixes with their wins and losses. A hint that holds values stays in its scope until it is approved.

An argument name that the tool does not declare may be a user's words too. The shared record of such a fix holds the
tallies and the name's digest, or the name itself if it is the owner's. Any other scope keeps a copy, of which only the
names are read.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from copy import copy
from dataclasses import replace
from datetime import datetime
from typing import Self

from acc_guard import _clock
from acc_guard._config.settings import Learning
from acc_guard._memory import tables
from acc_guard._memory.tables import RecordTable, ScopedTable
from acc_guard._records.codec import OWNER, UNATTRIBUTED
from acc_guard._records.episode import Tally
from acc_guard._records.errors import InputError, RecordError
from acc_guard._records.fix import (
    AGAIN_AND_AGAIN,
    Fix,
    crosses_scopes,
    obstacle_to_approval,
    with_shared_revocations,
    withheld,
)

_MAX_HINTS_PER_SIGNATURE = 8
_MAX_CACHED_TOOLS = 1000


class FixTable:
    def __init__(self, table: RecordTable[Fix], settings: Learning) -> None:
        self._table = table
        self._settings = settings
        self._scope: str | None = None
        self._cached: dict[tuple[str, str], tuple[float, tuple[Fix, ...]]] = {}

    def within(self, scope: str) -> Self:
        view = copy(self)
        view._scope = scope
        return view

    def of_tool(self, tool: str) -> tuple[Fix, ...]:
        """Return the fixes that a call may use. The operator gets the owner's.

        This process's changes show at once, and those of others within ``refresh_seconds``.
        """
        shared = self._stored(OWNER, tool)
        if self._scope is None or self._scope == OWNER:
            return shared
        if self._scope == UNATTRIBUTED:
            return tuple(filter(crosses_scopes, shared))
        # A person's decision outranks the scope's own copy.
        decided = {fix.id for fix in shared if _is_decided(fix)}
        own = (fix for fix in self._stored(self._scope, tool) if fix.id not in decided)
        return tuple(self._joined((*filter(crosses_scopes, shared), *own)))

    def _stored(self, scope: str, tool: str) -> tuple[Fix, ...]:
        now = _clock.current.monotonic()
        read_at, fixes = self._cached.get((scope, tool), (None, ()))
        if read_at is None or not 0 <= now - read_at < self._settings.refresh_seconds:
            if len(self._cached) >= _MAX_CACHED_TOOLS:
                self._cached.clear()
            fixes = tuple(self._table.scan(tables.within(scope, tables.fixes_of(tool))))
            self._cached[scope, tool] = (now, fixes)
        return fixes

    def at_hand(self, tool: str) -> list[Fix]:
        """Return the scope's own fixes of a tool as they were last read, without I/O."""
        return list(self._cached.get((self._scope or OWNER, tool), (0.0, ()))[1])

    def of_scope(self) -> Iterator[Fix]:
        """Yield the fixes that this view has learned or may use, without reading those of other scopes."""
        for scope in dict.fromkeys((OWNER, self._scope or OWNER)):
            fixes = self._table.scan(tables.within(scope, tables.FIXES))
            yield from fixes if scope == (self._scope or OWNER) else filter(crosses_scopes, fixes)

    def read_again(self) -> None:
        """Clear the cache, after fixes have been deleted by other means."""
        self._cached.clear()

    def all(self) -> Iterator[Fix]:
        """Yield every fix. The operator gets a hint once for each scope that has learned it."""
        return self._joined(self._records())

    def _joined(self, records: Iterable[Fix]) -> Iterator[Fix]:
        """Yield each shared fix once, with the names that this view may read."""
        records = list(records)
        shared = {fix.id for fix in records if fix.scope == OWNER and crosses_scopes(fix)}
        named = {fix.id: fix.changes for fix in records if fix.scope != OWNER}
        for fix in records:
            if fix.id not in shared:
                yield fix
            elif fix.scope == OWNER and fix.id in named:
                yield replace(fix, changes=named[fix.id])
            elif fix.scope == OWNER:
                yield fix if self._scope in (None, OWNER) else withheld(fix)

    def _records(self) -> Iterator[Fix]:
        is_shared = crosses_scopes if self._scope != OWNER else None
        return ScopedTable(self._table, self._scope, is_shared).scan(tables.FIXES)

    def by_pattern(self) -> dict[tuple[str | None, str], list[Fix]]:
        grouped = defaultdict[tuple[str | None, str], list[Fix]](list)
        for fix in with_shared_revocations(self.all()):
            grouped[fix.tool, fix.signature].append(fix)
        return grouped

    def tally(self, tally: Tally) -> None:
        """Count a fix's win, loss or lapse, or that a call worked without it. Its first win stores it."""
        learned, event = tally
        now, scope, home = _clock.current.now(), self._scope or OWNER, self._scope_of(learned)
        fix = learned if home == scope else withheld(replace(learned, approved=False))

        def change(stored: Fix | None) -> Fix | None:
            if event == "win":
                return _won(stored, fix, now)
            # A fix that was forgotten meanwhile stays forgotten.
            if stored is None and not fix.declared:
                return None
            if event == "retire":
                return stored and replace(stored, mended_in=(), updated=now)
            if event == "lapse":
                return replace(stored or fix, lapsed=True, updated=now)
            return _lost(stored or fix, now, self._settings.suspend_after)

        result = self._update(home, fix, change)
        if result and event == "win" and home != scope and learned.changes != withheld(result).changes:
            self._update(scope, fix, lambda stored: stored or replace(result, changes=learned.changes))
        if result and result.status == "hint" and result.wins == 1:
            self._drop_weakest_hints(result)

    def approve(self, fix: Fix) -> Fix:
        """Let a fix be applied in code, and lift any suspension or revocation."""
        if obstacle := obstacle_to_approval(fix):
            raise InputError(f"fix {fix.id} {obstacle}")
        new = None if fix.scope == OWNER else fix
        self._update(OWNER, fix, lambda stored: replace(stored, changes=fix.changes) if stored else new)
        approved = self._decide(OWNER, fix, approved=True)
        for scope in self._holders(fix) - {OWNER}:
            self._update(scope, fix, lambda _: None)
        return approved

    def revoke(self, fix: Fix) -> Fix:
        """Keep a fix from being applied, offered or learned again."""
        for scope in self._holders(fix) - {fix.scope}:
            self._decide(scope, fix, approved=False)
        return self._decide(fix.scope, fix, approved=False)

    def delete(self, fix: Fix) -> None:
        """Delete a fix, with its names in every scope if it is shared. Another scope keeps a hint that it learned."""
        copies = self._holders(fix) - {OWNER} if fix.scope == OWNER and crosses_scopes(fix) else ()
        for scope in (*copies, fix.scope):
            self._table.delete(tables.within(scope, tables.fixes_of(fix.tool) + fix.id))
            self._cached.pop((scope, fix.tool), None)

    def withhold_names(self) -> None:
        """Replace the names that the owner's model made up with their digests, by which the fixes still work."""
        for fix in self._table.scan(tables.FIXES):
            if crosses_scopes(fix) and withheld(fix) != fix:
                self._update(OWNER, fix, lambda stored: stored and withheld(stored))

    def _holders(self, fix: Fix) -> set[str]:
        return {each.scope for each in self._records() if each.id == fix.id}

    def _scope_of(self, fix: Fix) -> str:
        """Return the scope that keeps a fix's tallies."""
        if self._scope is None or self._scope == OWNER or crosses_scopes(replace(fix, approved=False)):
            return OWNER
        shared = self._table.get(tables.fixes_of(fix.tool) + fix.id)
        return OWNER if shared and _is_decided(shared) else self._scope

    def _decide(self, scope: str, fix: Fix, *, approved: bool) -> Fix:
        now = _clock.current.now()
        decided = self._update(
            scope,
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

    def _update(self, scope: str, fix: Fix, change: Callable[[Fix | None], Fix | None]) -> Fix | None:
        key = tables.within(scope, tables.fixes_of(fix.tool) + fix.id)
        result = self._table.update(key, lambda old: (new := change(old)) and replace(new, scope=scope))
        self._cached.pop((scope, fix.tool), None)
        return result

    def _drop_weakest_hints(self, new: Fix) -> None:
        """Bound the hints of one signature, which would pile up since every corrected value is a hint of its own."""
        others = [
            fix
            for fix in self._stored(new.scope, new.tool)
            if fix.signature == new.signature and fix.id != new.id and fix.status == "hint"
        ]
        others.sort(key=lambda fix: (fix.wins - fix.losses, str(fix.updated)), reverse=True)
        for fix in others[_MAX_HINTS_PER_SIGNATURE - 1 :]:
            self._update(new.scope, fix, lambda _: None)


def _is_decided(fix: Fix) -> bool:
    return fix.approved or fix.revoked


def _won(stored: Fix | None, fix: Fix, now: datetime) -> Fix:
    base = stored or replace(fix, wins=0, losses=0, approved=False)
    return replace(
        base,
        changes=base.changes if any(each.is_withheld for each in fix.changes) else fix.changes,
        wins=base.wins + 1,
        mended_in=tuple(dict.fromkeys((*base.mended_in, *fix.mended_in)))[-AGAIN_AND_AGAIN:],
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
    losses, straight = fix.losses + 1, fix.straight_losses + 1
    # A hint that is wrong as often as right costs the model as many turns as it saves.
    suspended = straight >= suspend_after or (fix.status == "hint" and losses >= fix.wins)
    return replace(fix, losses=losses, straight_losses=straight, suspended=suspended, updated=now)
