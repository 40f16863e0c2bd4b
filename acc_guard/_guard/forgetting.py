"""Forgets records or a whole scope, in the store and in all that was made of them.

The records go first, and those that were named last of them, so that a run which is cut off can name them again. A note
in the store's folder says what the files are still to lose, and any later run finishes that. Our own files lose the
forgotten words, and a user's are only searched for them.
"""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial

from acc_guard._faults import log
from acc_guard._guard import forgetting_files as files
from acc_guard._guard.forgetting_choice import (
    Choice,
    Quotes,
    Record,
    all_records,
    identity,
    own_records,
    scope_of,
    texts_of,
)
from acc_guard._guard.forgetting_files import Phrases
from acc_guard._healing.writes.ledger import Ledger
from acc_guard._memory import instructions, removal, tables, tombstones
from acc_guard._memory.agent_records import AgentRecords
from acc_guard._memory.opening import replica_at
from acc_guard._records.call import digest_of_scope
from acc_guard._records.codec import OWNER, UNATTRIBUTED, digest, scope_of_conversation
from acc_guard._records.episode import LESSON, Episode, Fact
from acc_guard._records.errors import StoreError
from acc_guard._records.instruction import Instruction
from acc_guard._records.pattern import Pattern, Problem, Rule
from acc_guard._records.turn import Turn
from acc_guard._store.base import FILES, Update
from acc_guard._store.disk import DiskStore
from acc_guard._transcripts import turns

_LINE_NUMBER = re.compile(r"[:#]L?\d+$")


@dataclass
class Job:
    """Represents one request to forget.

    Each method raises StoreError if it cannot finish, and may then be called again.
    """

    memory: AgentRecords
    dry_run: bool = False
    gone: list[Record] = field(default_factory=list)
    remaining: list[str] = field(default_factory=list)
    """These places still hold the words, and are not ours to change."""
    notes: list[str] = field(default_factory=list)
    """These lines say what else the person should know."""

    def __post_init__(self) -> None:
        self.memory = self.memory.within(OWNER)
        self._repository, self._places = self.memory.repository.operator, self.memory.places
        self._replica = replica_at(self._places, self.memory.settings)
        self._seconds = self.memory.settings.storage.timeout_seconds

    def catch_up(self) -> None:
        """Save what this process has postponed, and fetch what the server has. Call this before any other method."""
        with self._reporting():
            self._save()

    def records(self) -> list[Record]:
        """Return every record that can be forgotten."""
        with self._reporting():
            records = all_records(self._repository)
            self._insist_on_store()
        return records

    def is_unfinished(self, request: str) -> bool:
        """Return whether an earlier run with this id removed its record, and was cut off before it had finished."""
        return any(digest(request) in note.requests for note in tombstones.unfinished(self._places.store))

    def forget(self, choice: Choice, requests: Iterable[str] = (), *, is_whole: bool = False) -> None:
        """Remove the chosen records. ``requests`` are the ids as they were given."""
        with self._reporting():
            quotes = Quotes(self._repository, choice, is_whole=is_whole)
            going = [*choice.going, *quotes.records]
            removals = [removal.Removal(each.repository, each.agent, items) for each, items in self._by_agent(going)]
            resting = (record for each in removals for record in each.gone.values())
            self.gone = list({(identity(each), scope_of(each)): each for each in (*going, *resting)}.values())
            self._insist_on_store()
            if self.dry_run:
                return
            phrases = _phrases_of(self.gone)
            if self.gone or quotes.names:
                changed = [*self.gone, *(fact for each in removals for fact in each.changed_facts.values())]
                names = [*quotes.names, *(tables.within(scope_of(record), "") + record.id for record in changed)]
                tombstones.note_unfinished(self._places.store, names, map(digest, requests))
                files.clear_backups(self.memory, ours := _phrases_of(self._owners()))
                self._repository.records.update_all(dict(_tombstones(changed)))
                files.announce(self.memory, ours, [])
                quotes.remove()
                self._remove(choice, going)
                # Once more, since the other machines write their files from the records that are left.
                files.announce(self.memory, ours, [])
            self._finish(phrases)

    def scope_named(self, name: str, ledger: Ledger) -> str:
        """Return the scope of this name, or if there has never been one, that of the conversation with this id."""
        is_known = partial(self._has_records, ledger=ledger, or_tombstones=True)
        is_an_id = name != OWNER and not is_known(name) and is_known(scope_of_conversation(name))
        return scope_of_conversation(name) if is_an_id else name

    def forget_scope(self, scope: str, ledger: Ledger) -> None:
        """Remove all that belongs to a scope, except the counts."""
        if scope != UNATTRIBUTED and not self.dry_run and self._has_records(UNATTRIBUTED, ledger):
            self.forget_scope(UNATTRIBUTED, ledger)
        with self._reporting():
            own = own_records(view := self._repository.within(scope))
            if not self.dry_run:
                if self._places.store.exists():
                    tombstones.note_unfinished(self._places.store, [tables.within(scope, "")])
                ledger.forget(scope)
                files.clear_tasks(self._places.store, digest_of_scope(scope))
                files.announce(self.memory, Phrases(()), [digest_of_scope(scope)])
                if scope == OWNER:
                    self._repository.fix_table.withhold_names()
        if scope == OWNER:
            # Its records lie among those that cross scopes, and so go one by one.
            self.forget(Choice(self.records(), own), is_whole=True)
            return
        with self._reporting():
            self.gone, words = own, view.pattern_table.own_words()
            if self.dry_run or not self._places.store.exists():
                return
            phrases = _phrases_of((*self.gone, *words))
            self._remove_scope(scope)
            self._finish(phrases)

    def _has_records(self, scope: str, ledger: Ledger, *, or_tombstones: bool = False) -> bool:
        stores = (self._repository.records, self._repository.history)
        prefixes = [*tables.prefixes_of(scope), *[tombstones.prefix_of(scope)] * or_tombstones]
        with self._reporting():
            has_writes = digest_of_scope(scope) in {write.scope for write in ledger.all()}
            return has_writes or any(any(store.scan(prefix)) for store in stores for prefix in prefixes)

    def log(self) -> None:
        """Tell a program's operator what the command would print."""
        for line in self.remarks():
            log.warning("%s", line)

    def remarks(self) -> list[str]:
        standing = f"The words still stand where acc-guard changes nothing: {', '.join(self.remaining)}"
        return [*self.notes, *[standing] * bool(self.remaining)]

    def _by_agent(self, records: Iterable[Record]) -> Iterator[tuple[AgentRecords, list[Episode | Fact]]]:
        grouped = defaultdict[tuple[str, str], list[Episode | Fact]](list)
        for record in records:
            if isinstance(record, Fact) or (isinstance(record, Episode) and record.kind != "event"):
                grouped[record.scope, record.agent].append(record)
        for (scope, agent), items in grouped.items():
            yield replace(self.memory.within(scope), agent=agent), items

    def _remove(self, choice: Choice, going: Sequence[Record]) -> None:
        repository = self._repository
        implied = [record for record in going if identity(record) not in choice.named]
        alike = [each for each in going if identity(each) in choice.named and identity(each) not in choice.asked]
        for records in (implied, alike, [record for record in going if identity(record) in choice.asked]):
            # A pattern that comes back must be able to teach its lesson again.
            may_return = {record.id for record in records if records is implied}
            for memory, items in self._by_agent(records):
                removal.forget(memory, (item.id for item in items), may_return=may_return)
            for turn in (record for record in records if isinstance(record, Turn)):
                turns.erase(repository, turn)
            for instruction in (record for record in records if isinstance(record, Instruction)):
                instructions.erase(repository, instruction)
            repository.forget(record for record in records if not isinstance(record, Turn | Instruction | Fact))

    def _remove_scope(self, scope: str) -> None:
        repository, prefixes = self._repository, (*tables.prefixes_of(scope), tombstones.prefix_of(scope))
        stored = (data for file in (repository.records, repository.history) for _, data in file.scan(prefixes[0]))
        tombstones.mark_scope_forgotten(repository.records, scope, stored)
        self._insist_on_store()
        # On the bare files, so that a damaged record goes too.
        for name in FILES:
            with closing(DiskStore(self._places.store, name, timeout=self._seconds)) as file:
                for prefix in prefixes:
                    file.delete_all(prefix, keep=tombstones.prefix_of(scope) + tombstones.WHOLE_SCOPE)
        repository.fix_table.read_again()
        repository.refresh_views()

    def _finish(self, phrases: Phrases) -> None:
        if not (unfinished := tombstones.unfinished(self._places.store)):
            return
        self._insist_on_store()
        names = {name for note in unfinished for name in note.names}

        def clear_store() -> None:
            backups = tombstones.clear(self._places.store, names, self._seconds)
            self.notes += (f"The backup {backup} held it, and has been deleted." for backup in backups)

        views = partial(files.rewrite_views, self.memory)
        backups = partial(files.clear_backups, self.memory, _phrases_of(self._owners()))
        files.run_all([views, backups, partial(self._search, phrases), self._save, clear_store])
        if self._replica and (remark := self._replica.remote.rewrite_files(self._seconds)):
            self.notes.append(remark)
        for note in unfinished:
            note.path.unlink(missing_ok=True)

    def _owners(self) -> list[Record]:
        """Return the owner's removed records. No other scope's words are written to the workspace."""
        return [record for record in self.gone if scope_of(record) == OWNER]

    def _search(self, phrases: Phrases) -> None:
        sources = {_LINE_NUMBER.sub("", getattr(each, "source", "")) for each in self.gone}
        sources = {name for name in sources if name and os.path.isfile(self._places.workspace / name)}  # noqa: PTH113
        spoken = _phrases_of(filter(_holds_own_words, self._owners()))
        self.remaining += files.search_files(self.memory, phrases, spoken, sorted(sources))
        self.remaining += sorted({each.file for each in self.gone if isinstance(each, Turn) and each.file})
        written: list[Rule | Problem] = [*self._repository.rule_table.all(), *self._repository.notebook.all()]
        for record in written:
            if not getattr(record, "draft", False) and phrases.places("\n".join(texts_of(record)).split("\n")):
                self.remaining.append(f"{type(record).__name__.lower()} {record.id}")
        lessons = (each for each in self.memory.repository.patterns() if phrases.places([each.mitigation or ""]))
        self.remaining += (f"pattern {pattern.id}" for pattern in lessons)
        files.refresh_evidence(self.memory)

    def _save(self) -> None:
        """Write what this process has postponed, and exchange all changes with the server if there is one."""
        if not self.memory.is_saved:
            self._repository.close()  # This tries the store again at once, and it reopens by itself.
        self._insist_on_store()
        if self._replica:
            self._replica.probe()
            self._replica.sync()

    def _insist_on_store(self) -> None:
        if not self.memory.is_saved:
            raise StoreError(f"{self._places.store}: cannot be used")

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except files.FAULTS as error:
            fault = error if isinstance(error, StoreError) else StoreError()
            fault.args = (f"{error}; the words may still be there, so forget them again once that is mended",)
            raise fault from None


def _tombstones(records: Iterable[Record]) -> Iterator[tuple[str, Update]]:
    for record in records:
        key = tombstones.record_key(scope_of(record), type(record).__name__.lower(), record.id)
        yield key, tombstones.tombstone_change(texts=texts_of(record) if isinstance(record, Pattern) else ())
        if isinstance(record, Pattern):
            yield tombstones.signature_key(record.signature), tombstones.tombstone_change()


def _holds_own_words(record: Record) -> bool:
    """Return whether a record holds somebody's words. A tool's error does not, so notes on it stay searchable."""
    if isinstance(record, Episode):
        return bool(record.source) or record.kind not in ("healing", "event")
    return isinstance(record, Turn) or (isinstance(record, Fact) and LESSON not in record.data)


def _phrases_of(records: Iterable[Record]) -> Phrases:
    return Phrases(text for record in records for text in _identifying_texts(record))


def _identifying_texts(record: Record) -> list[str]:
    """Return the texts by which to know a record in a file, without the guard's own stock phrases."""
    if isinstance(record, Episode) and record.source and record.kind == "healing":
        return [*texts_of(record), str(record.data.get("signature", ""))]
    if isinstance(record, Episode):
        return [] if record.kind == "event" else [record.text, record.objective, *(a.error for a in record.attempts)]
    if isinstance(record, Pattern):
        return [text for text in texts_of(record) if text != record.next_action]
    return [record.user_text] if isinstance(record, Turn) else texts_of(record)
