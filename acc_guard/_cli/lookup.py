"""Finding the one record that a person means."""

from collections.abc import Iterable
from itertools import chain
from typing import TYPE_CHECKING, TypeVar

from acc_guard._cli.context import Context
from acc_guard._records.episode import Episode
from acc_guard._records.errors import InputError
from acc_guard._records.fact import Fact
from acc_guard._records.fix import Fix
from acc_guard._records.pattern import Pattern, Problem, signature_of_name
from acc_guard._records.rule import Rule
from acc_guard._records.turn import Cue, Turn
from acc_guard._records.write import WriteRecord

if TYPE_CHECKING:
    from acc_guard._memory.agent_records import Item

Record = Pattern | Fix | Rule | Problem | Episode | Turn | Cue | Fact
R = TypeVar("R", bound=Record | WriteRecord)

_LISTED = 5


def find(context: Context, wanted: str, records: Iterable[R], what: str) -> R:
    """By id, else by a pattern's name or signature, else by the start of an id."""
    text = wanted.strip().lower()
    if not text:
        raise InputError(f"the id of the {what} is empty")
    names = (text, signature_of_name(text))
    found = [record for record in records if record.id.lower().startswith(text) or _has_signature(record, names)]
    found = [r for r in found if r.id.lower() == text] or [r for r in found if _has_signature(r, names)] or found
    store = context.places.store_name
    if not found:
        why = "" if context.store_exists else "; there is no store there yet"
        raise InputError(f"{store}: no {what} matches {wanted!r}{why}")
    # Several scopes may have learned one hint, and a decision about it holds for them all.
    if len(found) > 1 and not all(isinstance(each, Fix) and each.id == found[0].id for each in found):
        choices = ", ".join(map(_label, found[:_LISTED]))
        more = f" and {len(found) - _LISTED} more" if len(found) > _LISTED else ""
        raise InputError(f"{store}: {wanted!r} is ambiguous: it matches {choices}{more}")
    return found[0]


def _has_signature(record: object, names: tuple[str, ...]) -> bool:
    return isinstance(record, Pattern) and record.signature.lower() in names


def _label(record: Record | WriteRecord) -> str:
    tool = getattr(record, "tool", None)
    return f"{type(record).__name__.lower().removesuffix('record')} {record.id}" + (f" ({tool})" if tool else "")


def find_item(context: Context, wanted: str) -> "Item":
    """One of this agent's episodes or facts, by its id or the start of that."""
    from acc_guard._memory.agent_records import item_of

    bank, text = context.memory, wanted.strip()
    if text.isascii() and (item := bank.item(text)):
        return item
    records: Iterable[Episode | Fact] = chain(bank.episodes(), bank.facts())
    return item_of(find(context, wanted, records, "episode or fact"))
