"""Decides whether two statements say the same, contradict each other, or say different things. It does no I/O.

A wrong merge loses a fact and a missed one loses nothing, so in doubt both are kept.
"""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator
from enum import StrEnum
from itertools import pairwise

from acc_guard._memory.statements import NUMBER, UNITS, Statement

# Comparing two statements.

_WHEN = re.compile(r".(?:day|ly|end|uary|ber)$|^(?:march|april|may|june|august|(?:19|20)\d\d)$")
_NEGATIVE_PREFIXES = ("un", "in", "im", "ir", "il", "non", "dis")
_REVERSING = frozenset(("from", "by", "被"))
"""These prepositions reverse who does what to whom."""
_BORDERLINE = 0.7
"""From this share of the threshold on, a pair is worth a model's opinion."""
_MIN_CLAIM = 2
_MIN_SHARE = 0.3


class Relation(StrEnum):
    SAME = "same"
    CONFLICT = "conflict"
    UNSURE = "unsure"
    DIFFERENT = "different"


def relation(one: Statement, other: Statement, threshold: float) -> Relation:
    """Return how two statements relate. Near-duplicates share more than ``threshold`` of the longer one's words."""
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
        is_opposed = not (_is_within(one.values, other.values) or _is_within(other.values, one.values))
        # "Never on Friday" agrees with "on Monday", and with "never on Sunday".
        is_opposed = is_opposed and not (is_denied or is_reversed or (one.denied and other.denied and _has_days(one)))
        # Two days or years with two prices are two facts.
        changed = set(one.values).symmetric_difference(other.values)
        times = set(filter(_WHEN.search, changed))
        is_opposed = is_opposed and not (times and any(map(NUMBER.fullmatch, changed - times)))
        # A time of day says when, and a duration how long.
        is_opposed = is_opposed and not (any(":" in value for value in changed) and changed & UNITS)
        # A word more may name another case, as "on my laptop" does.
        return Relation.CONFLICT if overlap == 1 and is_opposed and shared else doubt
    if is_denied != is_reversed:
        # One may go on to give its reason.
        return Relation.CONFLICT if is_close or len(shared) > _MIN_CLAIM else doubt
    return Relation.SAME if is_close and not is_denied and one.denials == other.denials else doubt


def _order(said: Statement, shared: frozenset[str]) -> tuple[str, ...]:
    return tuple(word for word in said.order if word in shared)


def _sides(said: Statement, shared: frozenset[str]) -> list[tuple[str, int]]:
    return sorted((side for side in said.sides if side[0] in shared), key=lambda side: side[0])


def _is_denied(one: Statement, other: Statement, shared: frozenset[str]) -> bool:
    """Return whether one denies what the other says."""
    ours, theirs = shared.intersection(one.denied), shared.intersection(other.denied)
    return ours != theirs and (ours.isdisjoint(theirs) or one.denials != other.denials)


def _is_rotation(ours: tuple[str, ...], theirs: tuple[str, ...]) -> bool:
    """Return whether at most a clause has moved to the front, which keeps the meaning as swapping words does not."""
    if ours == theirs:
        return True
    ours, theirs = tuple(dict.fromkeys(ours)), tuple(dict.fromkeys(theirs))
    start = ours.index(theirs[0])
    return len(ours) > _MIN_CLAIM and start > 0 and ours[start:] + ours[:start] == theirs


def _has_moved_phrase(one: Statement, other: Statement, shared: frozenset[str]) -> bool:
    """Return whether the only words that have moved took their prepositions along, and so kept their roles."""
    rest = shared.difference(word for word, _ in set(one.leads).intersection(other.leads))
    leads = [sorted(lead for lead in said.leads if lead[0] in shared) for said in (one, other)]
    is_plain = not (one.sides or one.denied or other.denied) and len({lead for _, lead in leads[0]}) == len(leads[0])
    return is_plain and leads[0] == leads[1] and _order(one, rest) == _order(other, rest)


def _has_other_roles(one: Statement, other: Statement, shared: frozenset[str]) -> bool:
    unshared = set(one.leads).symmetric_difference(other.leads)
    return {one.persons, other.persons} == {1, 2} or any(
        word in shared and lead in _REVERSING for word, lead in unshared
    )


def _is_negated_by_prefix(one: Statement, other: Statement) -> bool:
    if len(one.order) != len(other.order) or len(one.words ^ other.words) != 2:
        return False
    changed = [sorted(pair, key=len) for pair in zip(one.order, other.order, strict=True) if pair[0] != pair[1]]
    is_alike = len(one.order) > 1 and (one.values, one.denials, one.sides) == (other.values, other.denials, other.sides)
    return is_alike and all(any(prefix + plain == word for prefix in _NEGATIVE_PREFIXES) for plain, word in changed)


def _is_within(values: tuple[str, ...], others: tuple[str, ...]) -> bool:
    return len(values) < len(others) and set(values) <= set(others)


def _has_days(said: Statement) -> bool:
    return any(value.endswith("day") for value in said.values)


# Finding the few statements that may be like a given one.

_BUDGET = 60
_LATEST = 6
_MAX_WORDS = 8


class Neighbours:
    """Finds statements by the words that they hold.

    A look-up reads only the rarest words' entries, so its cost does not grow with the store.
    """

    def __init__(self) -> None:
        self._holders: defaultdict[Hashable, list[str]] = defaultdict(list)

    def add(self, id_: str, said: Statement) -> None:
        for key in (*_whole(said), *_words(said)):
            self._holders[key].append(id_)

    def of(self, said: Statement) -> list[str]:
        found = [id_ for key in _whole(said) for id_ in self._holders.get(key, [])[-_LATEST:]]
        lists = sorted(filter(None, map(self._holders.get, _words(said))), key=len)
        for holders in lists[:_MAX_WORDS]:
            if len(found) + len(holders) > _BUDGET:
                found += holders[-_LATEST:]
                break
            found += holders
        return list(dict.fromkeys(found))


def _whole(said: Statement) -> tuple[int, int]:
    """Return keys that find a restatement, and a changed value, even when each word is common."""
    return hash((said.words, said.labels, said.values)), hash((said.words, said.labels))


def _words(said: Statement) -> Iterator[str]:
    # One Chinese character is too common to lead anywhere.
    pairs = (first + second for first, second in pairwise(said.order) if not first.isascii() and len(first) == 1)
    return iter(dict.fromkeys((*said.order, *said.labels, *said.values, *pairs)))
