"""Telling text that may be overwritten from text that a person, or another store, has put there."""

from collections.abc import Iterable, Sequence

from acc_guard._patterns import keys
from acc_guard._patterns.repository import Repository
from acc_guard._records.codec import digest

_SEAL = "<!-- Written by `acc-guard sync`; do not edit. "


def sealed(lines: Sequence[str]) -> list[str]:
    """With a first line that holds a checksum of the others. Blank lines and blanks at the ends do not count."""
    return [f"{_SEAL}{digest(_words(lines), length=8)} -->", *lines]


def is_intact(lines: Sequence[str]) -> bool:
    words = _words(lines)
    return words == sealed(words[1:])


def has_seal(text: str) -> bool:
    return text.startswith(_SEAL)


def has_written(repository: Repository, name: str) -> bool:
    """If not, what the file holds may be all that is left of a store that is lost, or on another machine."""
    return repository.records.get(_key(name)) is not None


def note_written(repository: Repository, name: str) -> None:
    if not has_written(repository, name):
        repository.records.update(_key(name), lambda _: {"written": True})


def noted(repository: Repository, name: str) -> set[str]:
    """The checksums that :func:`note_lines` has kept."""
    return set((repository.records.get(_key(name)) or {}).get("lines", ()))


def note_lines(repository: Repository, name: str, lines: Iterable[str]) -> set[str]:
    """Add the lines' checksums to those under this name, and return them all."""
    new = set(map(digest, lines))
    if not new <= (known := noted(repository, name)):
        repository.records.update(_key(name), lambda old: {"lines": sorted(new.union((old or {}).get("lines", ())))})
    return known | new


def _key(name: str) -> str:
    return f"{keys.LOCAL}synced/{name}"


def _words(lines: Sequence[str]) -> list[str]:
    return [line.strip() for line in "\n".join(lines).split("\n") if line.strip()]
