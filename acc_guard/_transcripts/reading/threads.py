"""The last words of conversations that each message names, kept for the next run and the next file."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from acc_guard._failures.redact import redact
from acc_guard._records.codec import Json
from acc_guard._transcripts.entries import Checkpoint, Entry, Exchange, Thread
from acc_guard._transcripts.reading.marks import VERSION, Marks, usable
from acc_guard._transcripts.reading.pairing import MAX_THREADS, Pairing, digest

_CLOCKS_DIFFER = 60


class Threads:
    """Each has a mark of its own, since a log may hold any number of them, and be rotated in the middle of any."""

    def __init__(self, path: Path, marks: Marks | None) -> None:
        self._pairing, self._marks = Pairing(str(path)), marks
        self._folder = redact(str(path.absolute().parent))
        self._open: dict[str, Json] = {}
        """Under each mark's key, where and when the assistant last acted. The most recent comes last."""
        self._changed = set[str]()

    def add(self, entry: Entry, thread: Thread) -> Iterator[Exchange | Checkpoint]:
        key = digest("thread", thread.name, "" if thread.is_unique else self._folder)
        if key not in self._open and len(self._open) >= MAX_THREADS:
            yield from self._checkpoint(oldest := next(iter(self._open)))
            self._pairing.forget(oldest)
            del self._open[oldest]
        at = int(entry.at.timestamp()) if entry.at else 0
        acted = self._open.pop(key) if key in self._open else self._recall(key, thread, at)
        if entry.kind in ("assistant", "call"):
            acted = {"opening": thread.opening, "step": thread.step, "at": at}
        self._open[key] = acted
        self._changed.add(key)
        if exchange := self._pairing.add(replace(entry, conversation=key)):
            yield exchange

    def checkpoints(self) -> Iterator[Checkpoint]:
        for key in sorted(self._changed):
            yield from self._checkpoint(key)

    def _checkpoint(self, key: str) -> Iterator[Checkpoint]:
        if key in self._changed and self._open[key]:
            mark = {"reader": VERSION, "formats": {}, "threads": self._pairing.state(key), **self._open[key]}
            yield Checkpoint(key, mark, is_position=False)
        self._changed.discard(key)

    def _recall(self, key: str, thread: Thread, at: int) -> Json:
        if not (mark := usable(self._marks(key) if self._marks else None, "step", "at")):
            return {}
        # When a file is read again, or an older one late, the stored words come after this message.
        is_further_on = mark.get("opening") == thread.opening and mark["step"] >= thread.step
        if is_further_on or 0 < at < mark["at"] - _CLOCKS_DIFFER:
            return {}
        self._pairing.restore(mark["threads"])
        return {name: mark.get(name) for name in ("opening", "step", "at")}
