"""OpenClaw's SQLite store. It also holds credentials, so only its two transcript tables are ever selected."""

import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from acc_guard._transcripts.entries import Checkpoint, Entry, Exchange
from acc_guard._transcripts.reading.formats import needless
from acc_guard._transcripts.reading.formats.openclaw import OpenClaw
from acc_guard._transcripts.reading.listener import Listener
from acc_guard._transcripts.reading.marks import VERSION, Marks, usable
from acc_guard._transcripts.reading.pairing import Pairing, digest
from acc_guard._transcripts.reading.records import MAX_RECORD, TOO_LARGE, Broken, parse
from acc_guard._transcripts.reading.source import STDIN, Unreadable, zstandard

_LEAST_PAGE = 512
_BEFORE_ALL = -(1 << 63)
_BATCH = 2000


def is_database(path: Path) -> bool:
    """SQLite is asked, because closing the file ourselves would drop the locks of any connection in this process."""
    try:
        if path == STDIN or not path.is_file() or (size := path.stat().st_size) % _LEAST_PAGE or not size:
            return False
        _connect(path).close()
    except OSError:
        return False
    except sqlite3.Error as error:
        return error.sqlite_errorname != "SQLITE_NOTADB"
    return True


def check(path: Path) -> None:
    with _opened(path, Listener()):
        pass


def entries(path: Path, listener: Listener) -> Iterator[Entry]:
    with _opened(path, listener) as store:
        for session, key in store.sessions():
            reader = OpenClaw({}, path, brief=False, session=(session, key))
            for batch in store.batches(session, _BEFORE_ALL):
                yield from store.entries(session, batch, reader)


def exchanges(path: Path, listener: Listener, marks: Marks | None) -> Iterator[Exchange | Checkpoint]:
    with _opened(path, listener) as store:
        for session, key in store.sessions():
            name = digest("session", session)
            mark = usable(marks(name) if marks else None, "seq", "crc")
            if not mark or store.checksum(session, mark["seq"]) != mark["crc"]:
                mark = {"seq": _BEFORE_ALL, "formats": {}, "threads": {}}
            reader = OpenClaw(mark["formats"], path, brief=True, session=(session, key))
            pairing = Pairing(str(path), mark["threads"])
            for batch in store.batches(session, mark["seq"]):
                place = {"reader": VERSION, "seq": batch[-1], "crc": store.checksum(session, batch[-1])}
                yield from filter(None, map(pairing.add, store.entries(session, batch, reader)))
                yield Checkpoint(name, place | {"formats": dict(mark["formats"]), "threads": pairing.state()})


class _Store:
    """Every query is short and finished before anything is handed on, so that no writer has to wait."""

    def __init__(self, connection: sqlite3.Connection, path: Path, listener: Listener) -> None:
        self._run, self._path, self._listener = connection.execute, path, listener
        connection.text_factory = bytes
        columns = self._columns("transcript_events")
        if not {b"session_id", b"seq", b"event_json"} <= columns:
            raise Unreadable(path, "an SQLite database, but without OpenClaw's table transcript_events")
        self._packed = "event_zstd" if b"event_zstd" in columns else "NULL"
        self._has_keys = {b"session_id", b"session_key"} <= self._columns("session_windows")
        connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MAX_RECORD)

    def sessions(self) -> Iterator[tuple[str, str]]:
        session = ""
        while found := self._one("SELECT min(session_id) FROM transcript_events WHERE session_id > ?", session):
            session = _text(found)
            query = "SELECT session_key FROM session_windows WHERE session_id = ?"
            yield session, _text(self._one(query, session) or b"") if self._has_keys else ""

    def batches(self, session: str, after: int) -> Iterator[list[int]]:
        query = "SELECT seq FROM transcript_events WHERE session_id = ? AND seq > ? ORDER BY seq LIMIT ?"
        while batch := [seq for (seq,) in self._run(query, (session, after, _BATCH))]:
            yield batch
            after = batch[-1]

    def entries(self, session: str, batch: list[int], reader: OpenClaw) -> Iterator[Entry]:
        for seq in batch:
            data, size = self._event(session, seq)
            self._listener.advanced(size)
            if data is None or (isinstance(data, bytes) and reader.brief and needless(data)):
                continue
            record = parse(data) if isinstance(data, bytes) else data
            if isinstance(record, dict):
                yield from reader.read(record, seq)
            else:
                reason = record.reason if isinstance(record, Broken) else "not a message"
                self._listener.passed_over(self._path, f"session {session[:80]}, event {seq}", reason)

    def checksum(self, session: str, seq: int) -> int:
        data, _ = self._event(session, seq)
        return zlib.crc32(data) if isinstance(data, bytes) else -1 if data else -2

    def _event(self, session: str, seq: int) -> tuple[bytes | Broken | None, int]:
        """The event, or None if it has been archived meanwhile, and its stored size."""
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

    def _columns(self, table: str) -> set[bytes]:
        return {row[1] for row in self._run(f"PRAGMA table_info({table})")}

    def _one(self, query: str, value: str) -> Any:
        rows = self._run(query, (value,)).fetchall()
        return rows[0][0] if rows else None


def _text(value: object) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


@contextmanager
def _opened(path: Path, listener: Listener) -> Iterator[_Store]:
    try:
        with closing(_connect(path)) as connection:
            yield _Store(connection, path, listener)
    except sqlite3.Error as error:
        raise Unreadable(path, f"SQLite cannot read it: {error}") from None


def _connect(path: Path) -> sqlite3.Connection:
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
