"""Reads the SQLite stores of OpenClaw and opencode.

They also hold credentials, so only their transcript tables are ever selected. Each query is short and ends before
anything is handed on, so that no writer has to wait.
"""

import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from acc_guard._transcripts.entries import (
    MAX_RECORD,
    TOO_LARGE,
    Broken,
    Checkpoint,
    Entry,
    Exchange,
    Listener,
    parse,
    with_time_checked,
)
from acc_guard._transcripts.formats import OpenClaw, is_long_result
from acc_guard._transcripts.marks import VERSION, Marks, usable
from acc_guard._transcripts.messages import as_object, short_text
from acc_guard._transcripts.opencode import Opencode
from acc_guard._transcripts.pairing import Pairing, identity_digest
from acc_guard._transcripts.source import STDIN, UnreadableFile, zstandard

_LEAST_PAGE = 512
_BEFORE_ALL = -(1 << 63)
_BATCH = 2000


def is_database(path: Path) -> bool:
    """Ask SQLite whether this is a database. Closing the file ourselves would drop this process's locks on it."""
    try:
        if path == STDIN or not path.is_file() or (size := path.stat().st_size) % _LEAST_PAGE or not size:
            return False
        connect_read_only(path).close()
    except OSError:
        return False
    except sqlite3.Error as error:
        return error.sqlite_errorname != "SQLITE_NOTADB"
    return True


def connect_read_only(path: Path) -> sqlite3.Connection:
    real = path.resolve()
    connection = sqlite3.connect(f"{real.as_uri()}?mode=ro", uri=True)
    try:
        connection.execute("PRAGMA schema_version").fetchall()
    except sqlite3.Error as error:
        connection.close()
        # On a read-only disk SQLite cannot make its shared memory. With no log beside the file, nobody is writing.
        if not error.sqlite_errorname.startswith(("SQLITE_CANTOPEN", "SQLITE_READONLY")):
            raise
        if any(Path(f"{real}{suffix}").exists() for suffix in ("-wal", "-journal")):
            raise
        return sqlite3.connect(f"{real.as_uri()}?mode=ro&immutable=1", uri=True)
    return connection


@contextmanager
def opened(path: Path, listener: Listener) -> "Iterator[_OpenClawStore | _OpencodeStore]":
    try:
        with closing(connect_read_only(path)) as connection:
            connection.text_factory = bytes
            is_opencodes = b"message_id" in _columns(connection, "part")
            yield (_OpencodeStore if is_opencodes else _OpenClawStore)(connection, path, listener)
    except sqlite3.Error as error:
        raise UnreadableFile(path, f"SQLite cannot read it: {error}") from None


def _columns(connection: sqlite3.Connection, table: str) -> set[bytes]:
    return {row[1] for row in connection.execute(f"PRAGMA table_info({table})")}


def _text(value: object) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


class _OpenClawStore:
    def __init__(self, connection: sqlite3.Connection, path: Path, listener: Listener) -> None:
        self._run, self._path, self._listener = connection.execute, path, listener
        columns = _columns(connection, "transcript_events")
        if not {b"session_id", b"seq", b"event_json"} <= columns:
            raise UnreadableFile(path, "an SQLite database, but without OpenClaw's table transcript_events")
        self._packed = "event_zstd" if b"event_zstd" in columns else "NULL"
        self._has_keys = {b"session_id", b"session_key"} <= _columns(connection, "session_windows")
        connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MAX_RECORD)

    def entries(self) -> Iterator[Entry]:
        for session, key in self._sessions():
            reader = OpenClaw({}, self._path, brief=False, session=(session, key))
            for batch in self._batches(session, _BEFORE_ALL):
                yield from self._read(session, batch, reader)

    def exchanges(self, marks: Marks | None) -> Iterator[Exchange | Checkpoint]:
        for session, key in self._sessions():
            name = identity_digest("session", session)
            mark = usable(marks(name) if marks else None, "seq", "crc")
            if not mark or self._checksum(session, mark["seq"]) != mark["crc"]:
                mark = {"seq": _BEFORE_ALL, "formats": {}, "threads": {}}
            reader = OpenClaw(mark["formats"], self._path, brief=True, session=(session, key))
            pairing = Pairing(str(self._path), mark["threads"])
            for batch in self._batches(session, mark["seq"]):
                place = {"reader": VERSION, "seq": batch[-1], "crc": self._checksum(session, batch[-1])}
                read = self._read(session, batch, reader)
                checked = (with_time_checked(entry, self._path, self._listener) for entry in read)
                yield from filter(None, map(pairing.add, checked))
                yield Checkpoint(name, place | {"formats": dict(mark["formats"]), "threads": pairing.state()})

    def _sessions(self) -> Iterator[tuple[str, str]]:
        session = ""
        while found := self._one("SELECT min(session_id) FROM transcript_events WHERE session_id > ?", session):
            session = _text(found)
            query = "SELECT session_key FROM session_windows WHERE session_id = ?"
            yield session, _text(self._one(query, session) or b"") if self._has_keys else ""

    def _batches(self, session: str, after: int) -> Iterator[list[int]]:
        query = "SELECT seq FROM transcript_events WHERE session_id = ? AND seq > ? ORDER BY seq LIMIT ?"
        while batch := [seq for (seq,) in self._run(query, (session, after, _BATCH))]:
            yield batch
            after = batch[-1]

    def _read(self, session: str, batch: list[int], reader: OpenClaw) -> Iterator[Entry]:
        for seq in batch:
            data, size = self._event(session, seq)
            self._listener.advanced(size)
            if data is None or (isinstance(data, bytes) and reader.brief and is_long_result(data)):
                continue
            record = parse(data) if isinstance(data, bytes) else data
            if isinstance(record, dict):
                yield from reader.read(record, seq)
            else:
                reason = record.reason if isinstance(record, Broken) else "not a message"
                self._listener.passed_over(self._path, f"session {session[:80]}, event {seq}", reason)

    def _checksum(self, session: str, seq: int) -> int:
        data, _ = self._event(session, seq)
        return zlib.crc32(data) if isinstance(data, bytes) else -1 if data else -2

    def _event(self, session: str, seq: int) -> tuple[bytes | Broken | None, int]:
        """Return the event, or None if it has been archived meanwhile, and its stored size."""
        query = f"SELECT event_json, {self._packed} FROM transcript_events WHERE session_id = ? AND seq = ?"
        try:
            rows = self._run(query, (session, seq)).fetchall()
        except sqlite3.DataError:
            return Broken(TOO_LARGE), 0
        if not rows:
            return None, 0
        text, packed = rows[0]
        if isinstance(text, bytes) and text:
            return text, len(text)
        return (self._unpacked(packed), len(packed)) if isinstance(packed, bytes) else (Broken("empty"), 0)

    def _unpacked(self, packed: bytes) -> bytes | Broken:
        module = zstandard(self._path)
        data = bytearray()
        try:
            reader = module.ZstdDecompressor().stream_reader(packed)
            while len(data) <= MAX_RECORD and (more := reader.read(1 << 16)):
                data += more
        except module.ZstdError:
            return Broken("the compressed data is damaged")
        return bytes(data)

    def _one(self, query: str, value: str) -> Any:
        rows = self._run(query, (value,)).fetchall()
        return rows[0][0] if rows else None


_SESSIONS = "SELECT id, parent_id FROM session ORDER BY time_created, id"
_MESSAGES = "SELECT id, CAST(data AS BLOB) FROM message WHERE session_id = ? ORDER BY time_created, id"
_PARTS = "SELECT CAST(data AS BLOB) FROM part WHERE message_id = ? ORDER BY id"


class _OpencodeStore:
    def __init__(self, connection: sqlite3.Connection, path: Path, listener: Listener) -> None:
        self._run, self._path, self._listener = connection.execute, path, listener
        connection.text_factory = str

    def entries(self, *, brief: bool = False) -> Iterator[Entry]:
        reader = Opencode({}, brief=brief)
        for session, parent in self._run(_SESSIONS).fetchall():
            yield from reader.read({"info": {"id": session, "parentID": parent}, "messages": []}, 0)
            for number, (own, data) in enumerate(self._run(_MESSAGES, (session,)).fetchall(), 1):
                info, *parts = (parse(row or b"") for (row,) in [(data,), *self._run(_PARTS, (own,))])
                if not all(isinstance(each, dict) for each in (info, *parts)):
                    place = f"session {short_text(session)}, event {number}"
                    self._listener.passed_over(self._path, place, "a part of the message cannot be read")
                yield from reader.read({"info": {**as_object(info), "id": own}, "parts": parts}, number)

    def exchanges(self, _: Marks | None) -> Iterator[Exchange]:
        # Its rows change in place, so no mark would hold. An exchange that comes again is known by its id.
        return filter(None, map(Pairing(str(self._path)).add, self.entries(brief=True)))
