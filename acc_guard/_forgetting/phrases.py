"""Finding forgotten texts in files, however those have escaped them or cut them short."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from acc_guard._records.codec import digest
from acc_guard._records.words import words_in

_WORDS = 10
"""A line is known by so many of its first words, since a view may show no more."""
_SHORTEST = 12
"""In characters. A shorter phrase is found only where it is a whole line."""
_ESCAPE = re.compile(r"\\(?:u([0-9a-fA-F]{4})|[nrt])|&(?:lt|gt|amp);")

_Phrase = tuple[str, ...]


class Phrases:
    def __init__(self, texts: Iterable[str]) -> None:
        self._longest: dict[_Phrase, set[_Phrase]] = defaultdict(set)
        """For the longest line of each text, all its lines."""
        self._by_start: dict[_Phrase, set[_Phrase]] = defaultdict(set)
        for text in set(texts):
            if lines := {phrase for line in text.split("\n") if (phrase := tuple(words_in(line)[:_WORDS]))}:
                self._longest[max(sorted(lines), key=_size)] |= lines
                for phrase in lines:
                    self._by_start[phrase[:2]].add(phrase)

    def __bool__(self) -> bool:
        return bool(self._longest)

    def digests(self) -> list[list[str]]:
        """Return what ``DigestedPhrases`` needs: for each text a digest of each line, and the longest's first."""
        return sorted([digest(key), *sorted(map(digest, lines - {key}))] for key, lines in self._longest.items())

    def places(self, lines: Sequence[str]) -> list[int]:
        """Return the indexes of the lines that hold a text. Its lesser lines count only beside its longest."""
        found = {index: phrases for index, line in enumerate(lines) if (phrases := self._in(line))}
        held = {each for phrases in found.values() for phrase in phrases for each in self._longest.get(phrase, ())}
        return [index for index, phrases in found.items() if not held.isdisjoint(phrases)]

    def _in(self, line: str) -> set[_Phrase]:
        words = _words(line)
        return {
            phrase
            for at in range(len(words))
            for start in (words[at : at + 1], words[at : at + 2])
            for phrase in self._by_start.get(start, ())
            if words[at : at + len(phrase)] == phrase and (_size(phrase) >= _SHORTEST or phrase == words)
        }


class DigestedPhrases(Phrases):
    """Finds the same lines without knowing the words, as a machine must that has only a tombstone."""

    def __init__(self, digests: Iterable[Sequence[str]]) -> None:
        super().__init__(())
        for lines in digests:
            self._longest[lines[0],] |= {(line,) for line in lines}
        self._all = {phrase for lines in self._longest.values() for phrase in lines}

    def _in(self, line: str) -> set[_Phrase]:
        words = _words(line)
        runs = {words[at : at + length] for at in range(len(words)) for length in range(1, _WORDS + 1)}
        return self._all & {(digest(run),) for run in runs if _size(run) >= _SHORTEST or run == words}


def _words(line: str) -> _Phrase:
    return tuple(words_in(_ESCAPE.sub(lambda match: chr(int(match[1] or "20", 16)), line)))


def _size(phrase: _Phrase) -> int:
    """In bytes, since Chinese says as much in a third of the characters."""
    return len(" ".join(phrase).encode(errors="replace"))
