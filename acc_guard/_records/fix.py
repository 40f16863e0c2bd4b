"""Defines fixes, and what of a fix another scope may see.

A fix is data that the guard applies or offers, never code.
"""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from acc_guard._records.codec import OWNER, Stored, digest
from acc_guard._records.errors import ConfigError
from acc_guard._records.failure import Category

LOSSLESS = frozenset({"rename", "convert"})
VALUE_CHANGES = frozenset({"set", "replace", "drop", "swap"})
TIERS = frozenset({"fallback", "narrow"})
_OF_A_GIVEN_NAME = LOSSLESS | {"swap"}
AGAIN_AND_AGAIN = 3
_DIGEST = re.compile(r"#[0-9a-f]{16}")


@dataclass(frozen=True, slots=True)
class Change(Stored):
    """Represents one operation of a fix.

    ======== ============== =============================================
    op       name           value
    ======== ============== =============================================
    rename   the wrong name the right name
    swap     the wrong name the right name, which may mean something else
    convert  an argument    the JSON type to convert it to
    set      an argument    its value
    replace  an argument    its value, where it was ``old``
    drop     an argument
    command                 the form of a shell command that works, where ``old`` fails
    first    another tool, or a command to run before ``old``
    fallback the fallback
    narrow
    ======== ============== =============================================
    """

    op: str
    name: str = ""
    value: Any = None
    old: Any = None
    exact: bool = True
    """This is False if a value was redacted or shortened. Such a change can be shown, but never applied."""

    @property
    def is_withheld(self) -> bool:
        """Whether a digest stands in for the name, which is another scope's words."""
        return bool(_DIGEST.fullmatch(self.name))

    @property
    def place(self) -> str:
        """The argument as a reader knows it. A dot in the name parts an argument from a field inside it."""
        return " in ".join(f"`{part}`" for part in reversed(self.name.split(".", 1)))

    def __str__(self) -> str:
        name = "the unknown argument" if self.is_withheld else f"`{self.name}`"
        value, old = (json.dumps(item, ensure_ascii=False, default=repr) for item in (self.value, self.old))
        return {
            "rename": f"rename {name} to `{self.value}`",
            "swap": f"use `{self.value}` in place of {name}",
            "convert": f"send {name} as {self.value}",
            "set": f"set `{self.name}` to {value}" if self.exact or self.value else f"give {self.place}",
            "replace": f"change `{self.name}` from {old} to {value}",
            "drop": f"leave out `{self.name}`",
            "command": f"`{self.old}` fails here: use `{self.value}`",
            "first": f"{'run' if self.old else 'call'} `{self.name}` first",
            "fallback": f"use the fallback `{self.name}`",
            "narrow": "narrow the arguments",
        }.get(self.op, self.op)


@dataclass(frozen=True, kw_only=True, slots=True)
class Fix(Stored):
    """Represents a change that makes a failing call work, with its wins and losses.

    Declare one with :meth:`rename`, :meth:`set` or :meth:`drop`; read learned ones from ``Pattern.fixes``.
    """

    changes: tuple[Change, ...]
    when: str | None = None
    """The class of failure, or the piece of error text, to which a declared fix is limited."""
    id: str = ""
    tool: str = ""
    signature: str = ""
    category: Category = Category.UNKNOWN
    declared: bool = False
    """Whether the tool's author wrote it in code. Any other fix was learned."""
    parameters: Mapping[str, str] | None = None
    """The tool's parameter names and types when the fix last worked."""
    wins: int = 0
    """How often the call worked with this fix."""
    losses: int = 0
    straight_losses: int = 0
    mended_in: tuple[str, ...] = ()
    """Digests of the latest conversations in which it has worked, since the call last worked without it."""
    approved: bool = False
    revoked: bool = False
    suspended: bool = False
    """Whether it has failed too often in a row to be used."""
    lapsed: bool = False
    """Whether the tool's parameters have changed since it last worked."""
    updated: datetime | None = None
    scope: str = OWNER

    @classmethod
    def rename(cls, old: str, new: str) -> "Fix":
        """Return a fix that passes the argument ``old`` as ``new`` after a failure."""
        if _name("Fix.rename", "old", old) == _name("Fix.rename", "new", new):
            raise ConfigError(f"Fix.rename: old and new are both {old!r}")
        return cls(changes=(Change("rename", old, new),), declared=True)

    @classmethod
    def set(cls, name: str, value: Any, *, when: Category | str | None = None) -> "Fix":
        """Return a fix that sets an argument after a failure.

        ``when`` limits it to failures of that class, or to those whose text contains it.
        """
        change = Change("set", _name("Fix.set", "name", name), value)
        return cls(changes=(change,), when=_when("Fix.set", when), declared=True)

    @classmethod
    def drop(cls, name: str, *, when: Category | str | None = None) -> "Fix":
        """Return a fix that leaves an argument out after a failure.

        ``when`` limits it to failures of that class, or to those whose text contains it.
        """
        change = Change("drop", _name("Fix.drop", "name", name))
        return cls(changes=(change,), when=_when("Fix.drop", when), declared=True)

    @property
    def ops(self) -> frozenset[str]:
        """The kinds of change that it makes, such as ``rename``."""
        return frozenset(change.op for change in self.changes)

    @property
    def status(self) -> str:
        """Whether it is ``applied`` by the guard, offered as a ``hint``, ``suspended``, ``lapsed`` or ``revoked``."""
        if self.revoked:
            return "revoked"
        if self.lapsed:
            return "lapsed"
        if self.suspended:
            return "suspended"
        return "applied" if self.declared or self.approved or self.ops <= LOSSLESS | TIERS else "hint"

    def __str__(self) -> str:
        return " and ".join(map(str, self.changes))


def is_offered(fix: Fix) -> bool:
    """Return whether a fix may be said. Any call may come between a failure and a success, so "first" needs proof."""
    return "first" not in fix.ops or fix.wins >= AGAIN_AND_AGAIN


def crosses_scopes(fix: Fix) -> bool:
    """Return whether every scope may use a fix: it holds only names, or a person has declared or approved it."""
    names_only = fix.ops <= LOSSLESS | TIERS | {"swap", "drop", "first"} and all(c.old is None for c in fix.changes)
    # A name that the tool does not declare, such as a column in a filter, may be made of a user's words.
    is_declared = all(each.name in (fix.parameters or ()) for each in fix.changes if each.op == "drop")
    # With no schema, a rename is learned only from a tool that checks names, and so knows the one that worked.
    targets = (each.value for each in fix.changes if each.op in ("rename", "swap"))
    is_declared = is_declared and (fix.parameters is None or all(name in fix.parameters for name in targets))
    return (names_only and is_declared) or fix.declared or fix.approved


def withheld(fix: Fix) -> Fix:
    """Return a fix as other scopes get it, with a digest for each name that a model may have made up."""
    if fix.declared or fix.approved:
        return fix
    changes = (each if each.name in (fix.parameters or ()) else _digested(each) for each in fix.changes)
    return replace(fix, changes=tuple(changes))


def with_names(fix: Fix, names: Iterable[str]) -> Fix:
    """Return the fix with these names, which are a call's own, in place of their digests."""
    if not any(each.is_withheld for each in fix.changes):
        return fix
    known = {_digest_of(name): name for name in names}
    return replace(fix, changes=tuple(replace(each, name=known.get(each.name, each.name)) for each in fix.changes))


def _digested(change: Change) -> Change:
    is_open = change.op in _OF_A_GIVEN_NAME and not change.is_withheld
    return replace(change, name=_digest_of(change.name)) if is_open else change


def _digest_of(name: str) -> str:
    return "#" + digest(name, length=16)


def obstacle_to_approval(fix: Fix) -> str | None:
    """Return why a fix cannot be approved, as the end of a sentence, or None if it can."""
    if not fix.ops <= LOSSLESS | VALUE_CHANGES | TIERS:
        return "can only be a hint: the guard never calls another tool or changes a command by itself"
    if not fix.declared and not all(change.exact for change in fix.changes):
        return "holds a redacted or shortened value; declare it in code with Fix.set"
    return "has lapsed: the tool's parameters changed after it was learned" if fix.lapsed else None


def revoked_duplicate(fix: Fix, others: Iterable[Fix]) -> Fix | None:
    """Return a revoked fix with the same changes, since a rename or conversion is revoked for the whole tool."""
    if fix.declared or not fix.ops <= LOSSLESS:
        return None
    revoked = (other for other in others if other.revoked and other.tool == fix.tool)
    return next((o for o in revoked if [*map(_digested, o.changes)] == [*map(_digested, fix.changes)]), None)


def with_shared_revocations(fixes: Iterable[Fix]) -> list[Fix]:
    """Return the fixes, with each marked as revoked if one with the same changes is."""
    fixes = list(fixes)
    revoked = [fix for fix in fixes if fix.revoked]
    return [replace(fix, revoked=True) if revoked_duplicate(fix, revoked) else fix for fix in fixes]


def fix_id(tool: str, signature: str, changes: tuple[Change, ...]) -> str:
    """Return an id that is equal for equal changes, so that learning a fix again counts as its win."""
    # What must come first is the same whichever command has needed it.
    parts = [(each.op, each.name, each.value, None if each.op == "first" else each.old) for each in changes]
    return digest(tool, signature, parts)


def _name(maker: str, option: str, value: object) -> str:
    if not isinstance(value, str) or not value:
        raise ConfigError(f"{maker}: {option} must be an argument's name")
    return value


def _when(maker: str, value: object) -> str | None:
    if value is not None and not (isinstance(value, str) and value.strip()):
        raise ConfigError(f"{maker}: when must be a category or a piece of the error's text")
    return None if value is None else str(value)
