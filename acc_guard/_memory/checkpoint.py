"""Tells whether a store has changed since its last upkeep, from its feed of changes and without reading its records."""

from contextlib import suppress
from typing import Any

from acc_guard._memory import tables
from acc_guard._memory.agent_records import AgentRecords, AllScopes
from acc_guard._records.codec import digest
from acc_guard._records.errors import RecordError

OWN_EVENT = "analysis"
"""Each upkeep logs an event of this name, which gives the next one nothing to do."""
_RULES = 1
"""Raise this number whenever the evolution would make something else of the same records."""
_MODEL_JOBS = ("grading", "distilling", "duplicates", "filing")


class Checkpoint:
    """Make one before the work, and save it afterwards. Other settings or models count as a change."""

    def __init__(self, memory: AgentRecords) -> None:
        self._memory, self._key = memory, f"{tables.LOCAL}checkpoint/{digest(memory.agent)}"
        models = [bool(memory.models.of(job)) for job in _MODEL_JOBS]
        self._conditions = digest(_RULES, repr(memory.settings), models, memory.embeddings is None)
        stored: dict[str, Any] = {}
        with suppress(RecordError):
            stored = dict(memory.repository.records.get(self._key) or {})
        self._history = memory.repository.history.changes(str(stored.get("history", "")))
        self._records = memory.repository.records.changes(str(stored.get("records", "")))
        changed = [each.keys for each in (self._history, self._records) if each.keys is not None]
        news = (key for keys in changed for key in keys if self._is_news(key) and not _is_trace(key))
        self.is_current = stored.get("conditions") == self._conditions and len(changed) == 2 and not any(news)
        self._filing, self.result = stored.get("filing"), stored.get("result") if self.is_current else None
        """What was saved with the checkpoint, unless anything has changed."""
        if self.is_current and any(map(_is_trace, changed[1])):
            # A hit of a search changes only its item's strength, which gives the evolution nothing to do.
            self.is_current, self.result = self._filing == self._read_filing(), None
        self._inputs = set() if self.is_current else self._read_inputs()

    def save(self, result: object) -> None:
        """Note that the work is done for all that the store held when this was made."""
        records, cursor = self._memory.repository.records, self._records.cursor
        if not self.is_current:
            # The work writes records, so their cursor is taken after it, unless others have added some meanwhile.
            cursor, self._filing = records.changes("").cursor, self._read_filing()
            if not self._read_inputs() <= self._inputs:
                return
        reached = {"history": self._history.cursor, "records": cursor, "conditions": self._conditions, "result": result}
        with suppress(RecordError):
            records.update(self._key, lambda _: reached | {"filing": self._filing})

    def _is_news(self, key: str) -> bool:
        if key.startswith(tables.EPISODES):
            with suppress(RecordError):
                data = self._memory.repository.history.get(key) or {}
                return (data.get("kind"), data.get("text")) != ("event", OWN_EVENT)
        return not key.startswith((tables.LOCAL, tables.GROWTH))

    def _read_filing(self) -> str:
        """Return a digest of what the evolution reads in the traces."""
        traces = AllScopes.of(self._memory).traces().values()
        return digest([[each.id, each.room, each.filed_by, each.distilled, bool(each.archived_at)] for each in traces])

    def _read_inputs(self) -> set[str]:
        """Return a digest of each record that the work reads and does not write."""
        records = self._memory.repository.records
        places = (tables.PATTERNS, tables.FIXES, tables.RULES)
        facts = (data for place in (tables.FACTS, tables.SCOPES) for _, data in records.scan(place))
        imported = (digest(data.get("id"), data.get("text")) for data in facts if data.get("source"))
        return {*imported, *(digest(data) for place in places for _, data in records.scan(place))}


def _is_trace(key: str) -> bool:
    return tables.plain(key).startswith(tables.TRACES)
