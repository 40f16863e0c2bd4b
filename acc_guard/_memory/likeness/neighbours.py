"""The few statements, of any number, that may be like a given one."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from itertools import pairwise

from acc_guard._memory.likeness.statements import Statement

_BUDGET = 60
_LATEST = 6
_MAX_WORDS = 8


class Neighbours:
    """An inverted index. A look-up reads only the rarest words' entries, so its cost does not grow with the store."""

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
    """These find a restatement, and a changed value, even when each of its words is common."""
    return hash((said.words, said.labels, said.values)), hash((said.words, said.labels))


def _words(said: Statement) -> Iterator[str]:
    # One Chinese character is too common to lead anywhere.
    pairs = (first + second for first, second in pairwise(said.order) if not first.isascii() and len(first) == 1)
    return iter(dict.fromkeys((*said.order, *said.labels, *said.values, *pairs)))
