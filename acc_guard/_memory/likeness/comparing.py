"""How two statements relate. A wrong merge loses a fact and a missed one loses nothing, so doubt keeps both."""

from enum import StrEnum

from acc_guard._memory.likeness.statements import Statement
from acc_guard._memory.likeness.vocabulary import NEGATIVE_PREFIXES, TURNING

_BORDERLINE = 0.7
"""The part of the threshold from which a pair is worth a model's opinion."""
_MIN_CLAIM = 2
_MIN_SHARE = 0.3


class Relation(StrEnum):
    SAME = "same"
    CONFLICT = "conflict"
    UNSURE = "unsure"
    DIFFERENT = "different"


def relation(one: Statement, other: Statement, threshold: float) -> Relation:
    """``threshold`` is the share of the longer one's words that near-duplicates must exceed."""
    shared = one.words & other.words
    overlap = len(shared) / longer if (longer := max(len(one.words), len(other.words))) else 1.0
    if overlap < min(_MIN_SHARE, threshold) or one.labels != other.labels:
        return Relation.DIFFERENT
    doubt = Relation.UNSURE if overlap >= threshold * _BORDERLINE else Relation.DIFFERENT
    if len(shared) < min(len(one.words), len(other.words)):
        # One word stands for another, and only a model knows a synonym from a second thing.
        return Relation.CONFLICT if _is_negated_by_prefix(one, other) else doubt
    if not shared.issuperset(one.names + other.names) or _has_other_roles(one, other, shared):
        return doubt
    is_close = overlap > threshold or overlap == 1
    ours, theirs = _order(one, shared), _order(other, shared)
    is_denied, is_reversed = _is_denied(one, other, shared), _sides(one, shared) != _sides(other, shared)
    if not (_is_rotation(ours, theirs) or _has_moved_phrase(one, other, shared)):
        # "Tabs, not spaces" rules its mirror out. "A calls B" does not.
        is_choice = is_denied or ("prefer" in shared and "over" in shared) or ("befor" in shared and not is_reversed)
        return Relation.CONFLICT if is_close and is_choice and one.values == other.values else doubt
    if one.values != other.values:
        if one.is_event and other.is_event:
            return Relation.DIFFERENT
        if ours != theirs and sorted(one.values) == sorted(other.values):
            return doubt
        is_rival = not (_is_within(one.values, other.values) or _is_within(other.values, one.values))
        # "Never on Friday" agrees with "on Monday", and with "never on Sunday".
        is_rival = is_rival and not (is_denied or is_reversed or (one.denied and other.denied and _has_days(one)))
        return Relation.CONFLICT if is_close and is_rival and shared else doubt
    if is_denied != is_reversed:
        # One may go on to give its reason.
        return Relation.CONFLICT if is_close or len(shared) > _MIN_CLAIM else doubt
    return Relation.SAME if is_close and not is_denied and one.denials == other.denials else doubt


def _order(said: Statement, shared: frozenset[str]) -> tuple[str, ...]:
    return tuple(word for word in said.order if word in shared)


def _sides(said: Statement, shared: frozenset[str]) -> list[tuple[str, int]]:
    return sorted((side for side in said.sides if side[0] in shared), key=lambda side: side[0])


def _is_denied(one: Statement, other: Statement, shared: frozenset[str]) -> bool:
    """Whether one denies what the other says."""
    ours, theirs = shared.intersection(one.denied), shared.intersection(other.denied)
    return ours != theirs and (ours.isdisjoint(theirs) or one.denials != other.denials)


def _is_rotation(ours: tuple[str, ...], theirs: tuple[str, ...]) -> bool:
    """Moving a clause to the front keeps the meaning, where swapping two words does not."""
    if ours == theirs:
        return True
    ours, theirs = tuple(dict.fromkeys(ours)), tuple(dict.fromkeys(theirs))
    start = ours.index(theirs[0])
    return len(ours) > _MIN_CLAIM and start > 0 and ours[start:] + ours[:start] == theirs


def _has_moved_phrase(one: Statement, other: Statement, shared: frozenset[str]) -> bool:
    """A word that takes its preposition along keeps its role."""
    rest = shared.difference(word for word, _ in set(one.leads).intersection(other.leads))
    leads = [sorted(lead for lead in said.leads if lead[0] in shared) for said in (one, other)]
    is_plain = not (one.sides or one.denied or other.denied) and len({lead for _, lead in leads[0]}) == len(leads[0])
    return is_plain and leads[0] == leads[1] and _order(one, rest) == _order(other, rest)


def _has_other_roles(one: Statement, other: Statement, shared: frozenset[str]) -> bool:
    unshared = set(one.leads).symmetric_difference(other.leads)
    return {one.persons, other.persons} == {1, 2} or any(word in shared and lead in TURNING for word, lead in unshared)


def _is_negated_by_prefix(one: Statement, other: Statement) -> bool:
    if len(one.order) != len(other.order) or len(one.words ^ other.words) != 2:
        return False
    changed = [sorted(pair, key=len) for pair in zip(one.order, other.order, strict=True) if pair[0] != pair[1]]
    is_alike = len(one.order) > 1 and (one.values, one.denials, one.sides) == (other.values, other.denials, other.sides)
    return is_alike and all(any(prefix + plain == word for prefix in NEGATIVE_PREFIXES) for plain, word in changed)


def _is_within(values: tuple[str, ...], others: tuple[str, ...]) -> bool:
    return len(values) < len(others) and set(values) <= set(others)


def _has_days(said: Statement) -> bool:
    return any(value.endswith("day") for value in said.values)
