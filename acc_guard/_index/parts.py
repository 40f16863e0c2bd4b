"""Parts of a stemmed collection, which keep one reader's entries from another's.

A source lies in the part that its name begins with. The words of a part are stored behind a tag of its own, so a
query for them meets no other part's entries, and costs the same however many parts there are.
"""

from typing import NamedTuple

from acc_guard._records.codec import digest

SHARED = " shared"
"""In the version of a source of the main part that the readers of other parts may be given."""
# No text gives a word that mixes Chinese with ASCII, so no query can name these or a tagged word.
_ANY, _SHARED, _TAG = "全0", "共0", "{}区"


class Part(NamedTuple):
    prefix: str = ""
    """It ends in a slash. The main part has none, and its sources' names hold no slash."""
    only_shared: bool = False

    @property
    def census(self) -> str:
        """An FTS5 expression for all its entries."""
        return f'"{_SHARED if self.only_shared else self._tag + _ANY}"'

    def expression(self, word: str) -> str:
        """An FTS5 expression for its entries that hold this word."""
        return f'("{word}" AND "{_SHARED}")' if self.only_shared else f'"{self._tag}{word}"'

    def condition(self, table: str) -> tuple[str, tuple[str, ...]]:
        """An SQL condition, with its values, for its rows of a table that has a collection and a source."""
        if self.prefix:
            return f"{table}.source > ? AND {table}.source < ?", (self.prefix, self.prefix + "\U0010ffff")
        shared = (
            " AND EXISTS (SELECT 1 FROM sources AS s"
            f" WHERE s.collection = {table}.collection AND s.name = {table}.source AND instr(s.version, '{SHARED}'))"
        )
        return f"NOT instr({table}.source, '/'){shared * self.only_shared}", ()

    @property
    def _tag(self) -> str:
        return self.prefix and _TAG.format(digest(self.prefix))


def split(source: str) -> tuple[str, str]:
    """Return the prefix of a source's part, and the rest of its name."""
    prefix, slash, rest = source.rpartition("/")
    return prefix + slash, rest


def stored(source: str, version: str, words: str) -> str:
    tag = Part(split(source)[0])._tag
    return " ".join([tag + _ANY, *[_SHARED] * (SHARED in version), *(tag + word for word in words.split())])


def untagged(text: str) -> str:
    """Return the words that ``stored`` was given."""
    first, _, words = text.partition(" ")
    tag = first.removesuffix(_ANY)
    return words.replace(tag, "") if tag else words.removeprefix(f"{_SHARED} ")
