"""Defines the public ``guard.memory``, through which a program adds, searches and forgets what an agent knows."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from datetime import datetime

from acc_guard._guard.recall import find
from acc_guard._healing import drivers, threads
from acc_guard._healing.task import new_id
from acc_guard._memory import evolution, notes
from acc_guard._memory.agent_records import AgentRecords
from acc_guard._records.codec import OWNER, UNATTRIBUTED, scope_of_conversation
from acc_guard._records.episode import Episode, Hit
from acc_guard._records.errors import ConfigError, StoreError

MAX_HITS = 1000


class Memory:
    """Represents one agent's memory. Made by :attr:`Guard.memory`."""

    def __init__(self, records: Callable[[], AgentRecords]) -> None:
        """``records`` is called at each use, since the scope may differ from one call to the next."""
        self._records = records

    def _records_or(self, scope: str | None) -> AgentRecords:
        """Return the current scope's records, or in a thread that may work for any user, those of ``scope``."""
        records = self._records()
        if records.repository.scope != UNATTRIBUTED:
            return records
        return replace(records, repository=records.repository.within(scope or records.settings.scope or OWNER))

    def add(
        self, text: str, *, at: datetime | None = None, source: str | None = None, tags: Iterable[str] = ()
    ) -> Episode:
        """Keep a note, without its secrets. An exact repeat is merged into the first.

        Args:
            at: When it happened. Default: now.
            source: Where it came from; its hits carry this.

        Raises:
            ConfigError: The text is empty or too long, an argument is of the wrong type, or the scope is not known.
            StoreError: The store cannot take the note. It is safe to add it again.
        """
        records = self._records()
        if records.repository.scope == UNATTRIBUTED:
            raise ConfigError(threads.WHOSE)
        history = records.repository.history
        if history.unsaved:
            history.close()  # This tries the store again at once, and it reopens by itself.
        episode = notes.add(records, text, at=at, source=source, tags=tags)
        if history.unsaved:
            raise StoreError(f"{records.store}: cannot be written, so the note is not saved; see `acc-guard doctor`")
        if records.settings.memory.auto_distill:
            evolution.evolve(records, only=[episode.id])
        return episode

    def search(self, query: str, *, limit: int = 5) -> list[Hit]:
        """Return at most ``limit`` items of any layer, fixes or passages of files, best first, and refresh each.

        Any text is a valid query. Raises ConfigError if the query is no text, or the limit is not from 0 to 1,000.
        """
        if not isinstance(query, str):
            raise ConfigError("query must be text")
        if type(limit) is not int or not 0 <= limit <= MAX_HITS:
            raise ConfigError(f"limit must be a whole number from 0 to {MAX_HITS}")
        drivers.catch_up()
        return [hit for hit, _ in find(self._records_or(scope_of_conversation(new_id())), query, limit)]

    def forget(self, id: str) -> bool:
        """Remove an episode or a fact, and its words from all that was made of it. Return whether the id was known.

        Raises:
            StoreError: The words may still be somewhere. Calling it again finishes the job.
        """
        from acc_guard._guard.forgetting import Job
        from acc_guard._guard.forgetting_choice import Choice

        if not isinstance(id, str):
            raise ConfigError("id must be text: the id of an episode or of a hit")
        drivers.catch_up()
        job = Job(records := self._records_or(None))
        job.catch_up()
        item = records.item(id) if id.isascii() else None
        was_begun = job.is_unfinished(id)
        job.forget(Choice(job.records(), [item.record]) if item else Choice([], []), [id])
        job.log()
        return was_begun or item is not None

    def evolve(self) -> dict[str, int]:
        """Distil, file, promote and link, as ``acc-guard upkeep`` does, but with this guard's models.

        It returns how much is new, by kind.
        """
        drivers.catch_up()
        return evolution.evolve(self._records_or(None)).counts()
