"""``guard.memory``."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from datetime import datetime

from acc_guard._errors import ConfigError, StoreError
from acc_guard._healing import background
from acc_guard._healing.task import new_id
from acc_guard._memory import evolution, notes
from acc_guard._memory.bank import Bank
from acc_guard._records.episode import Episode
from acc_guard._records.hit import Hit
from acc_guard._records.scope import OWNER, UNATTRIBUTED, of_conversation
from acc_guard._remembering.searching import MAX_HITS, remembered


class Memory:
    """One agent's memory. Made by :attr:`Guard.memory`."""

    def __init__(self, bank: Callable[[], Bank]) -> None:
        """``bank`` is called at each use, since the scope may differ from one call to the next."""
        self._bank = bank

    def _bank_or(self, scope: str | None) -> Bank:
        """Return the current scope's records, or in a thread that may work for any user, those of ``scope``."""
        bank = self._bank()
        if bank.repository.scope != UNATTRIBUTED:
            return bank
        return replace(bank, repository=bank.repository.within(scope or bank.settings.scope or OWNER))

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
        bank = self._bank()
        if bank.repository.scope == UNATTRIBUTED:
            raise ConfigError(
                "this thread is in no task while users' tasks are running, so it is not known whose note this is; "
                'open guard.task(scope=...) in the thread ("owner" for a note of your own), '
                "or start the thread with contextvars.copy_context().run"
            )
        history = bank.repository.history
        if history.unsaved:
            history.close()  # This tries the store again at once, and it reopens by itself.
        episode = notes.add(bank, text, at=at, source=source, tags=tags)
        if history.unsaved:
            raise StoreError(f"{bank.store}: cannot be written, so the note is not saved; see `acc-guard doctor`")
        if bank.settings.memory.auto_distill:
            evolution.evolve(bank, only=[episode.id])
        return episode

    def search(self, query: str, *, limit: int = 5) -> list[Hit]:
        """The items of every layer that match best, best first. Any text is a valid query. Each hit is refreshed."""
        if not isinstance(query, str):
            raise ConfigError("query must be text")
        if type(limit) is not int or not 0 <= limit <= MAX_HITS:
            raise ConfigError(f"limit must be a whole number from 0 to {MAX_HITS}")
        background.catch_up()
        return remembered(self._bank_or(of_conversation(new_id())), query, limit)

    def forget(self, id: str) -> bool:
        """Remove an episode or a fact, and its words from all that was made of it. False if none has this id.

        Raises:
            StoreError: The words may still be somewhere. Calling it again finishes the job.
        """
        from acc_guard._forgetting import Choice, Job

        if not isinstance(id, str):
            raise ConfigError("id must be text: the id of an episode or of a hit")
        background.catch_up()
        job = Job(bank := self._bank_or(None))
        job.catch_up()
        item = bank.item(id) if id.isascii() else None
        was_begun = job.is_unfinished(id)
        job.forget(Choice(job.records(), [item.record]) if item else Choice([], []), [id])
        job.log()
        return was_begun or item is not None

    def evolve(self) -> dict[str, int]:
        """Distil, file, promote and link, as ``acc-guard upkeep`` does, but with this guard's models.

        Returns how much is new, by kind.
        """
        background.catch_up()
        return evolution.evolve(self._bank_or(None)).counts()
