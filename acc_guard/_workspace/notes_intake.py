"""Stores what notes files hold, and lets an edited entry take the place of its older version.

Each file has a register of the entries that it has held. It is written after the new versions and before the old ones
go, so a run that is killed loses nothing, and the next one finishes its work.

The registers are not exported. In a new store, or after a rename, a file must therefore be read once before it is
edited, or the old version stays.

A store can also hold a whole section as one record. Its entries take its place, or are forgotten if it was.
"""

import os
import re
from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator
from dataclasses import replace
from functools import partial

from acc_guard._failures.redact import REDACTED, redact
from acc_guard._failures.untrusted import without_joiners
from acc_guard._memory import agent_records, instructions, notes, removal, tables, transfer
from acc_guard._memory.agent_records import AgentRecords, item_of
from acc_guard._memory.episodes import is_note_of
from acc_guard._memory.imports import ImportBatch, NoteSection, Receipt, Skip
from acc_guard._records.codec import Json, digest
from acc_guard._records.episode import UNDATED, Episode, Fact, episode_id, fact_id, is_archived, stated_at
from acc_guard._workspace.notes_edits import Wording, heading_and_body, successors, taken_out
from acc_guard._workspace.notes_reader import HEADING, day_of, with_text
from acc_guard._workspace.searched_files import forgotten_lines_of, is_forgotten

Note = Episode | Fact


class Intake:
    """Stores the entries of notes files. Call ``take`` for each file, then ``finish``."""

    def __init__(self, memory: AgentRecords, *, dry_run: bool = False) -> None:
        self._memory, self._dry_run = memory, dry_run
        self._prefix = tables.of_agent(tables.NOTES_FILES, memory.agent)
        self._counted: dict[tuple[type, str], Note] = {}
        """What a dry run would have stored, by its kind and its text or id."""
        self._has_outdated = False
        self.stored: list[str] = []
        """The ids of the new episodes and facts."""

    def take(self, batch: ImportBatch, name: str, text: str) -> Receipt:
        """Store one file's entries. ``name`` is its name within its workspace, and ``text`` is what was read."""
        memory, receipt = self._memory, Receipt(skipped=list(batch.skipped), redacted=batch.redacted)
        records: list[Note] = [*batch.facts, *batch.episodes]
        if lines := set(forgotten_lines_of(memory.repository.records, redact(name))):
            rests = (self._without(each, lambda _, line: is_forgotten(line, lines), batch) for each in records)
            records = list(filter(None, rests))
        given = _by_mark(records)
        path, prefix = redact(batch.origin), f"{self._prefix}{digest(redact(name))}/"
        stored = self._memory.repository.records.get(key := prefix + digest(path))
        before = stored or self._of_moved_file(prefix, set(given))
        known: dict[str, str] = before.get("gone", {}) | before.get("held", {})
        wholes = {} if stored and stored.get("split") else self._whole_sections(batch, given)
        known |= wholes
        vanished = {mark: old for mark, id_ in known.items() if mark not in given and (old := self._replaceable(id_))}
        forgotten = {
            mark: id_
            for mark, id_ in known.items()
            if mark not in given and mark not in vanished and (not id_ or agent_records.is_forgotten_id(memory, id_))
        }
        if forgotten:
            given = _by_mark(self._unforgotten(records, forgotten, batch))
            vanished = {mark: old for mark, old in vanished.items() if mark not in given}
        if not before.get("split"):
            known |= self._left_whole({mark: id_ for mark, id_ in known.items() if mark not in given}, given)
            vanished = {mark: old for mark, old in vanished.items() if not self._stays_whole(old.id)}
        recent = {*before.get("held", {}).values(), *wholes.values()}
        last, lost = next(reversed(given), None), sum(old.id in recent for old in vanished.values())
        is_suspect = not text.endswith("\n") or lost > 1 or last == before.get("cut")
        cut = last if is_suspect and last and last not in known and _is_cut(given[last], vanished) else None
        if cut:
            del given[cut]
            receipt.skipped.append(Skip("", "its last entry has lost its end; the longer version stays"))

        held, results, days = {}, {}, Counter(record.text for record in given.values())
        repeats = {mark: count for mark, record in given.items() if (count := batch.repeats[record.text])}
        for mark, record in given.items():
            # An entry that the last reading did not find has been written since, which is date enough.
            dated = _as_dated(record) if before.get("split") else record
            held[mark], results[mark] = self._keep_for_its_day(
                record, known.get(mark), is_alone=days[record.text] == 1
            ) or self._keep(dated, known.get(mark), revives=batch.revives)
            is_new_repeat = repeats.get(mark, 0) > before.get("repeats", repeats).get(mark, 0)
            if mark in repeats and (is_new_repeat or UNDATED not in record.data):
                results[mark] = self._restate(held[mark], record, results[mark])
        olds = [Wording.of(old, old.id) for old in vanished.values() if old.id not in held.values()]
        present = [Wording.of(given[mark], held[mark]) for mark in given if olds]
        fresh = [each for mark, each in zip(given, present, strict=False) if mark not in known]
        outdated = successors(olds, fresh, recent)
        edited = set(outdated.values())
        for mark, result in results.items():
            kind = type(given[mark]).__name__.lower()
            receipt.outcomes["merged" if result == "added" and held[mark] in edited else result, kind] += 1

        if not cut:
            outdated = taken_out([old for old in olds if old.id in recent], present, recent) | outdated
        gone = forgotten | {mark: old.id for mark, old in vanished.items() if old.id not in outdated}
        outdated = before.get("outdated", {}) | outdated
        register = {"path": path, "held": held, "gone": gone, "cut": cut, "outdated": outdated, "split": True}
        register["repeats"] = repeats
        if not self._dry_run and register != stored and (stored or held or gone):
            self._memory.repository.records.update(key, lambda _: register)
        if not (self._dry_run or cut) and instructions.holds_instructions(name, text):
            kept = [(held[mark], heading_and_body(each)[0], each) for mark, each in given.items()]
            kept = [each for each in kept if not agent_records.was_forgotten(self._memory, each[2].text)]
            instructions.note_file(self._memory.repository, self._memory.agent, path, kept)
        self._has_outdated |= bool(register["outdated"])
        return receipt

    def finish(self) -> None:
        """Remove the versions that were replaced, and the instructions of deleted files.

        It runs once for all files, since it reads every register and fact.
        """
        if not self._dry_run:
            self._drop_instructions_of_deleted_files()
        if self._dry_run or not self._has_outdated:
            return
        registers = dict(self._memory.repository.records.scan(self._prefix))
        outdated = {old: new for each in registers.values() for old, new in each.get("outdated", {}).items()}
        needed: set[str] = set()
        for register in registers.values():
            shared = outdated.keys() & register.get("held", {}).values()
            needed |= shared if shared and _is_there(register) else set()
        replaced = list(filter(None, (self._hand_over(*ids) for ids in outdated.items() if ids[0] not in needed)))
        removal.retire(self._memory, replaced)
        # A note of another day with the same words now takes the repeats.
        marks, log = {digest(old.text) for old in replaced}, self._memory.repository.episodes
        for held in (register.get("held", {}) for register in registers.values()):
            for note in filter(None, (log.get(held[mark]) for mark in marks & held.keys())):
                log.adopt(note)
        for key, register in registers.items():
            if register.get("outdated"):
                self._memory.repository.records.update(key, partial(_without_outdated, outdated))
        self._has_outdated = False

    def _drop_instructions_of_deleted_files(self) -> None:
        """Only a file that this machine has read counts, and none whose whole folder has moved or is not mounted."""
        repository, agent = self._memory.repository, self._memory.agent
        if deleted := set(filter(_is_deleted, instructions.files_of(repository, agent))):
            for path in deleted & {register.get("path") for _, register in repository.records.scan(self._prefix)}:
                instructions.note_file(repository, agent, path, [])

    def _whole_sections(self, batch: ImportBatch, given: dict[str, Note]) -> dict[str, str]:
        """Return the id of each section that is stored whole, or "" if it was forgotten whole, by its digest."""
        memory, found = self._memory, {}
        for text in (without_joiners(f"{written}\n{body}".strip()) for _, written, body in batch.sections):
            if digest(text) in given:
                continue
            fact = memory.fact(fact_id(batch.agent, "noted", text))
            if (id_ := fact.id if fact else notes.same_note(memory, text)) or agent_records.was_forgotten(memory, text):
                found[digest(text)] = id_ or ""
        return found

    def _stays_whole(self, id_: str) -> bool:
        """Return whether splitting a record would undo something: a merge, its archiving, or forgetting its fact."""
        memory = self._memory
        is_kept = not self._replaceable(id_) or is_archived(memory.trace(id_))
        return is_kept or agent_records.is_forgotten_id(memory, fact_id(memory.agent, id_))

    def _left_whole(self, absent: dict[str, str], given: dict[str, Note]) -> dict[str, str]:
        """Return, by each entry's digest, the id of the record that holds it already and stays whole."""
        items = (item for id_ in absent.values() if id_ and (item := self._memory.item(id_)) and self._stays_whole(id_))
        holders = {place: item.id for item in items for place in Wording.of(item.record, "").places}
        places = {mark: Wording.of(record, "").places for mark, record in given.items() if holders}
        return {mark: holders[each[0]] for mark, each in places.items() if each and holders.keys() >= set(each)}

    def _unforgotten(self, records: list[Note], forgotten: Container[str], batch: ImportBatch) -> Iterator[Note]:
        """Yield the records without what was forgotten as an entry or a section, to which lines may have been added."""
        places: set[tuple[str, str]] = set()
        own = (NoteSection(heading, heading, body) for heading, body in map(heading_and_body, records))
        for heading, written, body in (*own, *batch.sections):
            for start in (body[: end.start()] for end in re.finditer("(?m)$", body)):
                text = f"{written}\n{start}".strip()
                if digest(text) in forgotten or digest(without_joiners(text)) in forgotten:
                    places.update(Wording.under(heading, start).places)
        for record in records:
            if rest := self._without(record, lambda *line: bool(places & {*Wording.under(*line).places}), batch):
                yield rest
            elif not self._dry_run:  # The entry must stay forgotten when its section is edited or moved.
                agent_records.mark_forgotten(self._memory, item_of(record))

    def _keep_for_its_day(self, note: Note, id_: str | None, *, is_alone: bool) -> tuple[str, str] | None:
        """Keep a note whose words are stored for another day, as ``_keep`` does. For any other record, return None.

        ``is_alone`` says that its file has these words for no other day.
        """
        if isinstance(note, Fact) or UNDATED in note.data:
            return None
        memory, log = self._memory, self._memory.repository.episodes
        own = episode_id(day_of(note.at), digest(note.agent, note.text))
        if log.get(own) or (Episode, own) in self._counted:
            return own, "unchanged"
        other = log.get(id_) if id_ else log.note(note.agent, note.text) or self._counted.get((Episode, note.text))
        if not (isinstance(other, Episode) and is_note_of(other, note.agent, note.text)):
            return None
        is_same_day = UNDATED not in other.data and day_of(other.at) == day_of(note.at)
        if is_same_day or (is_alone and other.source == note.source):
            return None
        if (first := log.note(note.agent, note.text)) and first.id != other.id and day_of(first.at) == day_of(note.at):
            return first.id, "unchanged"
        is_gone = any(agent_records.is_forgotten_id(memory, each) for each in (own, note.id))
        if is_gone or agent_records.was_forgotten(memory, note.text):
            return None
        if self._dry_run:
            self._counted[Episode, own] = note
        else:
            self.stored.append(notes.keep(memory, replace(note, id=own), beside=True)[0].id)
        return own, "added"

    def _restate(self, id_: str, record: Note, result: str) -> str:
        """Give a stored record the time at which its file last repeats it, and return what has become of it."""
        memory, at = self._memory, stated_at(record)
        # A time to come stands as the time of this reading, and would move with each.
        is_due = UNDATED in record.data or not isinstance(record, Fact) or at < record.updated
        if not (is_due and (item := memory.item(id_)) and at > stated_at(item.record)):
            return result
        if not self._dry_run:
            if isinstance(item.record, Fact):
                memory.change_fact(id_, lambda old: old and notes.said_again(old, at))
            else:
                memory.change_trace(id_, lambda old: replace(old, distilled=False))
                memory.repository.episodes.amend(id_, lambda old: old and notes.said_again(old, at))
            self.stored.append(id_)
        return "merged"

    def _keep(self, record: Note, id_: str | None, *, revives: bool) -> tuple[str, str]:
        """Store a record if it is new, and return its stored id with "added" or "unchanged"."""
        memory = self._memory
        if id_ and (not revives or memory.item(id_)):
            return id_, "unchanged"
        if agent_records.was_forgotten(memory, record.text) or self._is_merged(record):
            return record.id, "unchanged"
        if (same := self._stored_id(record)) or (type(record), record.text) in self._counted:
            return same or record.id, "unchanged"
        if self._dry_run:
            self._counted[type(record), record.text] = record
            return record.id, "added"
        if isinstance(record, Fact):
            fact = record
            memory.change_fact(fact.id, lambda stored: stored or fact)
        else:
            record = notes.keep(memory, record)[0]
        self.stored.append(record.id)
        return record.id, "added"

    def _without(self, record: Note, is_gone: Callable[[str, str], bool], batch: ImportBatch) -> Note | None:
        """Return the record without its forgotten lines, or None if none is left. ``is_gone`` gets heading and line."""
        heading, body = heading_and_body(record)
        rest = "\n".join(line for line in body.split("\n") if not is_gone(heading, line)).strip()
        if rest == body or self._stored_id(record):
            return record
        return with_text(record, f"{heading}\n{rest}".strip(), batch) if rest else None

    def _stored_id(self, record: Note) -> str | None:
        if isinstance(record, Fact):
            return record.id if self._memory.fact(record.id) else None
        return notes.same_note(self._memory, record.text)

    def _is_merged(self, record: Note) -> bool:
        key = tables.of_agent(tables.FACTS, record.agent) + record.id
        return isinstance(record, Fact) and transfer.was_merged_away(self._memory.repository.records, key)

    def _of_moved_file(self, prefix: str, marks: set[str]) -> Json:
        """Return the register of a file of this name that is gone, and had a section in common with this one."""
        registers = (register for _, register in self._memory.repository.records.scan(prefix))
        return next((each for each in registers if marks & set(each.get("held", ())) and not _is_there(each)), {})

    def _replaceable(self, id_: str) -> Note | None:
        """Return the record if it came from a file alone: nobody added it by hand, and nothing was merged into it."""
        item = self._memory.item(id_)
        record = item.record if item else None
        if record is None or HEADING not in record.data or record.data.get("added"):
            return None
        return None if ((record.sources or record.merged) if isinstance(record, Fact) else record.repeats) else record

    def _hand_over(self, old: str, new: str) -> Note | None:
        """Give the new version the old one's room and accesses, and return the old one if it may go."""
        memory = self._memory
        if old == new or not (record := self._replaceable(old)) or not memory.item(new):
            return None
        if (trace := memory.trace(old)) and not memory.trace(new):
            memory.change_trace(new, lambda _: replace(trace, id=new, distilled=False, archived_at=None, links=()))
        return record


def _by_mark(records: Iterable[Note]) -> dict[str, Note]:
    """Return the records by the digests of their texts. A text that the file has had for another day adds its own."""
    found: dict[str, Note] = {}
    for record in records:
        first = found.setdefault(digest(record.text), record)
        if isinstance(record, Episode) and UNDATED not in record.data and day_of(first.at) != day_of(record.at):
            found[digest(record.text, day_of(record.at).timestamp())] = record
    return found


def _as_dated(record: Note) -> Note:
    return replace(record, data={key: value for key, value in record.data.items() if key != UNDATED})


def _is_cut(last: Note, vanished: dict[str, Note]) -> bool:
    """Return whether the last section is the start of one that has vanished, as in a file that is half written."""
    return any(old.text.startswith(last.text) for old in vanished.values())


def _is_there(register: Json) -> bool:
    return os.path.isfile(register.get("path", ""))  # noqa: PTH113  # Path's raises where we may not search.


def _is_deleted(path: str) -> bool:
    folder, name = os.path.split(path)
    try:
        return REDACTED not in name and name not in os.listdir(folder)  # noqa: PTH208  # Path lists "." for "".
    except OSError:
        return False


def _without_outdated(done: dict[str, str], register: Json | None) -> Json | None:
    left = {old: new for old, new in (register or {}).get("outdated", {}).items() if old not in done}
    return register and register | {"outdated": left}
