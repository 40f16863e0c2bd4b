"""Stores rules, checks their conditions, and caches them together with the tools that are down.

A blocking rule must survive a damaged store, so the rules in force come from a last good copy beside it.
"""

import math
import weakref
from collections import defaultdict
from collections.abc import Callable, Container, Iterable
from contextlib import closing, suppress
from dataclasses import replace
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from acc_guard import _clock, _schemas
from acc_guard._failures.redact import REDACTED, redact
from acc_guard._faults import log
from acc_guard._memory import tables
from acc_guard._memory.tables import RecordTable
from acc_guard._records.codec import Json, digest, load
from acc_guard._records.errors import RecordError, StoreError
from acc_guard._records.failure import ACCESS_CATEGORIES
from acc_guard._records.pattern import EVERY_TOOL, Condition, Pattern, Rule, pattern_id, rule_id, verifying_tools
from acc_guard._store.base import Store
from acc_guard._store.database import Database
from acc_guard._store.file import StoreFile
from acc_guard._store.last_good import UNREAD, InForce, in_force

if TYPE_CHECKING:
    from acc_guard._memory.repository import Repository


class _Everything:
    def __contains__(self, _: object) -> bool:
        return True


class RuleCache:
    """Holds what a process knows of the rules and outages, so that a call need not read the store."""

    def __init__(self, repository: "Repository") -> None:
        # A cycle would keep a dropped guard's files open until the next collection.
        self._repository: Repository = weakref.proxy(repository)
        self._settings = repository.settings.rules
        self._enforced: dict[str, list[Rule]] = {}
        self._unproven: dict[str, list[Rule]] = {}
        self._down = set[str]()
        self._known: list[Rule] | None = None
        self._fault = ""
        self._warned_at: dict[str, float] = {}
        self.stale_at = -math.inf
        self.tools: Container[str] = frozenset()
        """The tools that have a rule to enforce or to verify, or an outage."""

    def refresh(self) -> None:
        repository, started = self._repository, _clock.current.monotonic()
        # The store is read first, since that makes a new machine fetch the rules of a shared store.
        down = repository.outages.tools()
        found, rules = repository.rule_table.in_force(), repository.rule_table.stored()
        # A store that cannot be read seems empty, and that must lift no block.
        if not repository.records.unreadable:
            self._unproven, self._down = _by_tool(rules, verifying_tools), down
        enforced = self._in_force(found) if found else rules
        self._enforced = _by_tool(enforced, lambda rule: [rule.condition.tool] if rule.condition else [])
        tools = frozenset({*self._enforced, *self._unproven, *self._down})
        self.tools = _Everything() if EVERY_TOOL in self._enforced else tools
        self.stale_at = started + self._settings.refresh_seconds

    def _in_force(self, found: InForce) -> list[Rule]:
        """Return the rules to enforce. If some may be missing, add one that blocks every call."""
        if found.fault and found.fault != self._fault and not found.is_whole:
            log.warning("%s", found.fault)
        self._fault = found.fault
        if not found.is_read and not found.rules and self._known is not None:
            return self._known  # The copy has gone with the store, or could never be written.
        rules = _oldest_first(load(Rule, data) for data in found.rules.values())
        if found.is_whole:
            self._known = rules
            return rules
        refusal = Condition(tool=EVERY_TOOL, action="block")
        return [*rules, Rule(id=UNREAD, text=found.fault, condition=refusal, created_at=_clock.current.now())]

    def expire(self) -> None:
        self.stale_at = -math.inf

    def enforced_on(self, tool: str) -> list[Rule]:
        return [*self._enforced.get(tool, ()), *self._enforced.get(EVERY_TOOL, ())]

    def verified_by(self, tool: str) -> list[Rule]:
        """Return the rules that a success of this tool helps to verify."""
        return self._unproven.get(tool, [])

    def is_down(self, tool: str) -> bool:
        return tool in self._down

    def worked(self, tool: str) -> None:
        """Count a success of a tool that was down."""
        for id_ in self._repository.outages.worked(tool):
            self._repository.recovered(id_)
            self.expire()

    def passed(self, rule: Rule) -> None:
        """Count a task that passed where the rule's pattern used to fail."""
        result = self._repository.rule_table.passed(rule, needed=self._settings.verify_after)
        if result is None or result.status != "active":
            self.expire()
            if pattern := self._repository.pattern(pattern_id(rule.tool, rule.signature or "")):
                self._repository.update_views(pattern)

    def should_store_warning(self, rule: Rule) -> bool:
        """Return whether to store that a rule has warned. That is done only now and then, since it costs a write."""
        now = _clock.current.monotonic()
        if now - self._warned_at.get(rule.id, -math.inf) < self._settings.refresh_seconds:
            return False
        self._warned_at[rule.id] = now
        return True

    def matched(self, rule: Rule, *, blocked: bool) -> None:
        if not self._fault:
            self._repository.rule_table.matched(rule, blocked=blocked)


def _oldest_first(rules: Iterable[Rule]) -> list[Rule]:
    return sorted(rules, key=lambda rule: (rule.created_at, rule.id))


def _by_tool(rules: Iterable[Rule], tools_of: Callable[[Rule], Iterable[str]]) -> dict[str, list[Rule]]:
    found = defaultdict[str, list[Rule]](list)
    for rule in rules:
        for tool in tools_of(rule):
            found[tool].append(rule)
    return dict(found)


# An outage is a failure that somebody else must mend, and that only a later success shows to be over.

_OUTAGES = tables.LOCAL + "outage/"
_PER_TOOL = 50
# A tool may be refused by one service and welcome at the next, so one success says little about a key.
_SUCCESSES_FOR_ACCESS = 10


class Outages:
    """Keeps one record for each tool that is down: its patterns, each with the successes that will end it."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def tools(self) -> set[str]:
        return {str(record.get("tool")) for _, record in self._store.scan(_OUTAGES)}

    def note(self, pattern: Pattern) -> bool:
        """Note a failure that did not heal, and return whether it is an outage."""
        is_access = pattern.category in ACCESS_CATEGORIES
        if not pattern.tool or not (pattern.transient or is_access):
            return False
        needed, key = 1 if pattern.transient else _SUCCESSES_FOR_ACCESS, _OUTAGES + digest(pattern.tool)

        def change(old: Json | None) -> Json:
            return {"tool": pattern.tool, "left": dict([*_left(old).items(), (pattern.id, needed)][-_PER_TOOL:])}

        with suppress(RecordError):
            if _left(self._store.get(key)).get(pattern.id) != needed:
                self._store.update(key, change)
        return True

    def worked(self, tool: str) -> list[str]:
        """Count a success, and return the patterns that it ends."""
        ended: list[str] = []

        def change(old: Json | None) -> Json | None:
            ended[:] = [id_ for id_, left in _left(old).items() if left <= 1]
            rest = {id_: left - 1 for id_, left in _left(old).items() if left > 1}
            return {"tool": tool, "left": rest} if rest else None

        self._store.update(_OUTAGES + digest(tool), change)
        return ended


def _left(record: Json | None) -> dict[str, int]:
    left = (record or {}).get("left")
    return {id_: count for id_, count in left.items() if type(count) is int} if isinstance(left, dict) else {}


# The stored rules.

MAX_CONDITION = 10_000
_ACTIONS = ("warn", "block")


def fault_of(condition: Condition) -> str | None:
    """Return why a condition cannot be stored, or None if it can."""
    if condition.action not in _ACTIONS:
        return f"the action must be {' or '.join(_ACTIONS)}"
    if not condition.tool.strip():
        return "the tool's name is empty"
    if condition.tool != EVERY_TOOL and any(sign in condition.tool for sign in "*?,"):
        return "a rule is for one tool, or with * alone for all; a name is no pattern or list"
    if condition.contains is not None and not condition.contains.strip():
        return "the text to look for is empty"
    if condition.command is not None and (fault := _fault_of_command(condition.command)):
        return f"the command: {fault}"
    if condition.argument is not None and not condition.argument.strip():
        return "the argument's name is empty"
    if condition.schema is not None and not condition.schema:
        return "an empty schema would match every call"
    if condition.tool == EVERY_TOOL and not condition.tests_value and not condition.argument:
        return "it would match every call of every tool"
    if len(str(condition)) > MAX_CONDITION:
        return f"it is longer than {MAX_CONDITION:,} characters"
    if condition.schema is not None and (fault := _schemas.fault_of(condition.schema)):
        return f"the schema: {fault}"
    # JSON Schema passes over a word that it does not know, so `{"force": true}` would match every call.
    if condition.schema is not None and (word := _schemas.unknown_keyword(condition.schema)):
        return f'the schema: {word!r} is no keyword of JSON Schema; an argument goes under "properties"'
    texts = _texts([condition.command, condition.contains, condition.schema])
    if any(REDACTED in redact(text, limit=MAX_CONDITION) for text in texts):
        return "it holds a secret, and rules are stored and shown; match a part that is not secret, such as its prefix"
    return None


def _fault_of_command(command: str) -> str | None:
    from acc_guard._shell.matching import wanted_by

    try:
        wanted_by(command[:MAX_CONDITION])
    except ValueError as error:
        return str(error)
    except RecursionError:
        return "it has too many wrappers"
    return None


def _texts(value: object) -> list[str]:
    if isinstance(value, dict | list):
        return [text for item in (value.values() if isinstance(value, dict) else value) for text in _texts(item)]
    return [value] if isinstance(value, str) else []


class RuleCopy(StoreFile):
    """Reads the rules past the layers that hide a store's faults, so that damage cannot pass for a removal."""

    def __init__(self, root: Path, *, is_shared: bool) -> None:
        super().__init__(Database(root, "records"), timeout=0, group=root)
        self._root, self.is_shared = root, is_shared

    def in_force(self, removed: str = "") -> InForce:
        with self._lock, closing(self._database):
            return in_force(self._database, self._root, is_shared=self.is_shared, removed=removed)


class RuleTable:
    """Reads and writes rules, and keeps their last good copy in step."""

    def __init__(self, table: RecordTable[Rule], copy: RuleCopy | None) -> None:
        self._table, self._copy = table, copy

    def in_force(self, removed: str = "") -> InForce | None:
        """Update the copy, restore what the store has lost, and return the rules. Return None for a store in memory."""
        if self._copy is None:
            return None
        found = self._copy.in_force(removed)
        if not found.lost or self._copy.is_shared:
            return found
        with suppress(StoreError):
            self._table.store.update_all(
                {tables.RULES + id_: partial(_stored_or, found.rules[id_]) for id_ in found.lost}
            )
        return self._copy.in_force()

    def all(self) -> list[Rule]:
        """Return the rules, oldest first, after restoring any that the store has lost."""
        self.in_force()
        return self.stored()

    def stored(self) -> list[Rule]:
        return _oldest_first(self._table.scan(tables.RULES))

    def get(self, id_: str) -> Rule | None:
        return self._table.get(tables.RULES + id_)

    def of_pattern(self, pattern: str) -> Rule | None:
        return self.get(rule_id(pattern))

    def put(self, rule: Rule) -> Rule:
        """Store a rule. A changed rule starts its verification again, and keeps its count of blocked calls."""

        def change(old: Rule | None) -> Rule:
            return replace(rule, blocked=old.blocked, matched_at=old.matched_at, extra=old.extra) if old else rule

        stored = self._table.update(tables.RULES + rule.id, change)
        self.in_force()
        return stored or rule

    def delete(self, id_: str) -> None:
        self._table.delete(tables.RULES + id_)
        self.in_force(removed=id_)

    def flag(self, rule: Rule, at: datetime) -> Rule | None:
        """Note that the rule's pattern has come back. The flag stays until a person hardens the pattern again."""
        return self._change(
            rule, lambda old: replace(old, flagged_at=at) if at >= (old.flagged_at or old.created_at) else old
        )

    def passed(self, rule: Rule, *, needed: int) -> Rule | None:
        now = _clock.current.now()

        def change(old: Rule) -> Rule:
            if old.status != "active" or old.created_at != rule.created_at:
                return old
            return replace(old, passes=old.passes + 1, verified_at=now if old.passes + 1 >= needed else None)

        return self._change(rule, change)

    def matched(self, rule: Rule, *, blocked: bool) -> None:
        now = _clock.current.now()
        self._change(rule, lambda old: replace(old, matched_at=now, blocked=old.blocked + blocked))

    def _change(self, rule: Rule, change: Callable[[Rule], Rule]) -> Rule | None:
        return self._table.update(tables.RULES + rule.id, lambda old: old and change(old))


def _stored_or(lost: Json, stored: Json | None) -> Json:
    return stored or lost
