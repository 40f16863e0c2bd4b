"""Reads OpenClaw's own files: session dumps, the settings that say where transcripts lie, and its SQLite store."""

import json
import os
import re
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from acc_guard._checks.cron import documents
from acc_guard._config.places import DEFAULT_AGENT, NAMED_WORKSPACE, Places, plugins_store, settings_path, state_folder
from acc_guard._dates import time_in
from acc_guard._text import decode, decode_prose
from acc_guard._transcripts.entries import MAX_RECORD, TOO_LARGE, Broken, Checkpoint, Entry, Exchange, Listener, parse
from acc_guard._transcripts.formats import OpenClaw, is_long_result
from acc_guard._transcripts.json_records import Position
from acc_guard._transcripts.marks import VERSION, Marks, usable
from acc_guard._transcripts.messages import typed_in_chat
from acc_guard._transcripts.pairing import UNSURE, Pairing, identity_digest
from acc_guard._transcripts.source import STDIN, Source, UnreadableFile, zstandard

# The Markdown copy of a session that OpenClaw leaves in ``memory/`` at a reset.

_HEAD = 2048
_HEADER = re.compile(r"\A[\s\ufeff]*+# Session: *(?P<time>[^\n]*+)\s++[-*] \*\*Session (?:Key|ID)\b")
_TIME = re.compile(r"(\d{4}-\d\d-\d\d)[ T](\d\d:\d\d(?::\d\d)?)")
_SESSION_KEY = re.compile(r"\*\*Session Key\W+(\S+)")
_SPEAKER = re.compile(r"(user|assistant):(?:\s|$)")
_FENCE = re.compile(r"(?:(?:user|assistant): )?\s*+(?:`{3,}+|~{3,}+)([^`]*)$")
_DIRECTIVE = re.compile(r"\[\[ ?reply_to[^\]\n]{0,80}\]\]")


def is_dump(text: str) -> bool:
    return _HEADER.match(text[:_HEAD]) is not None


def holds_dump(source: Source) -> bool:
    return is_dump(decode_prose(source.peek(_HEAD)))


def dump_records(source: Source, position: Position) -> Iterator[tuple[int, Entry]]:
    data = bytearray()
    while len(data) <= MAX_RECORD and (chunk := source.read()):
        position.advance(chunk)
        data += chunk
    if len(data) > MAX_RECORD:
        source.pass_over(0, f"only the first {MAX_RECORD // 1_000_000} MB of a session dump are read")
    yield from ((entry.line, entry) for entry in dump_entries(decode_prose(bytes(data))))


def dump_entries(text: str) -> Iterator[Entry]:
    """Yield a dump's entries, after its header as an empty prompt. All get the session's time, as few have one."""
    header = _HEADER.match(text)
    title = header["time"].strip() if header else ""
    at, session = time_in(title), identity_digest("dump", _TIME.findall(title))
    key = _SESSION_KEY.search(text, 0, _HEAD)
    has_person = not (key and re.search(":(?:cron|subagent):", key[1]))
    yield Entry(kind="prompt", conversation=session, id=UNSURE + session, line=1, at=at)
    for index, (line, speaker, said) in enumerate(_turns(text.split("\n"))):
        typed = typed_in_chat(said) if has_person and speaker == "user" else ""
        if (said := _DIRECTIVE.sub("", typed or said).strip()) and not said.startswith("[acc-guard]"):
            entry = partial(Entry, conversation=session, id=f"{UNSURE}{session}/{index}", line=line, at=at, text=said)
            yield entry(kind="human" if typed else "prompt" if speaker == "user" else "assistant")


def _turns(lines: list[str]) -> Iterator[tuple[int, str, str]]:
    starts = list(_starts(lines))
    for start, end in zip(starts, [*starts[1:], len(lines)], strict=False):
        speaker, _, said = "\n".join(lines[start:end]).partition(":")
        if (said := said.strip()).startswith('"'):
            with suppress(ValueError):
                said = json.loads(said)
        yield start + 1, speaker, said


def _starts(lines: list[str]) -> Iterator[int]:
    """Yield the lines that start a turn. ``user: root`` in a fence starts none, unless that fence is never closed."""
    doubtful: list[int] | None = None
    for number, line in enumerate(lines):
        fence, starts = _FENCE.match(line), _SPEAKER.match(line)
        if fence and doubtful is not None and not starts and not fence[1].strip():
            doubtful = None
            continue
        if fence:
            yield from doubtful or ()
        if starts and doubtful is not None and not fence:
            doubtful.append(number)
        elif starts:
            yield number
        if fence:
            doubtful = []
    yield from doubtful or ()


# Which of OpenClaw's agents works in a workspace, and where its transcripts lie.

_MAIN = "main"


def own_transcripts(places: Places) -> list[str]:
    """Return the workspace's transcripts. If it is not OpenClaw's, the chats at home are somebody else's."""
    state = state_folder()
    if (agent := _agent_at(places, state)) is None:
        return []
    sessions, database = (state / "agents" / agent / part for part in ("sessions", "agent/openclaw-agent.sqlite"))
    found = (sessions if any(sessions.glob("*.jsonl*")) else None, database if database.is_file() else None)
    return [str(path) for path in found if path]


def own_agents(places: Places) -> set[str | None]:
    """Return the id of the workspace's agent, if it has one, and None too if that is the default agent."""
    state = state_folder()
    if (agent := _agent_at(places, state)) is None:
        return set()
    return {agent, None} if agent == _workspaces(state)[0] else {agent}


def _agent_at(places: Places, state: Path) -> str | None:
    first, workspaces = _workspaces(state)
    here = [agent for agent, folder in workspaces.items() if _is_same(folder, places.workspace)]
    # A name that was detected in the workspace's files is no OpenClaw agent's id.
    asked = places.named if places.named not in (None, DEFAULT_AGENT) else os.environ.get("AGENT_ID")
    # The plugin keeps the memories of all of a gateway's agents in one store, so there each may be asked for.
    if first in here or (not here and plugins_store(places.workspace)):
        return asked or first
    return next((agent for agent in here if not asked or agent == asked), None)


def _workspaces(state: Path) -> tuple[str, dict[str, Path]]:
    """Return the default agent's id, and each agent's workspace."""
    path = settings_path()
    named = {each.name.removeprefix(NAMED_WORKSPACE): each for each in state.glob(f"{NAMED_WORKSPACE}*")}
    try:
        agents = (
            documents.parse_json(decode(path.read_bytes()).strip() or "{}").get("agents", {}) if path.exists() else {}
        )
        listed = {each["id"]: each for each in agents.get("list", ())} | agents.get("entries", {})
        first = next((id_ for id_, each in listed.items() if each.get("default")), next(iter(listed), _MAIN))
        named[first] = Path(agents.get("defaults", {}).get("workspace") or state / "workspace")
        return first, named | {id_: Path(each["workspace"]) for id_, each in listed.items() if each.get("workspace")}
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return _MAIN, {}  # Settings that cannot be read tie no workspace to an agent.


def _is_same(folder: Path, workspace: Path) -> bool:
    with suppress(OSError, RuntimeError, ValueError):
        return folder.expanduser().is_absolute() and folder.expanduser().samefile(workspace)
    return False


# The SQLite store. It also holds credentials, so only its two transcript tables are ever selected.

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


def check_database(path: Path) -> None:
    with _opened(path, Listener()):
        pass


def database_entries(path: Path, listener: Listener) -> Iterator[Entry]:
    with _opened(path, listener) as store:
        for session, key in store.sessions():
            reader = OpenClaw({}, path, brief=False, session=(session, key))
            for batch in store.batches(session, _BEFORE_ALL):
                yield from store.entries(session, batch, reader)


def database_exchanges(path: Path, listener: Listener, marks: Marks | None) -> Iterator[Exchange | Checkpoint]:
    with _opened(path, listener) as store:
        for session, key in store.sessions():
            name = identity_digest("session", session)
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
    """Reads the tables. Each query is short and ends before anything is handed on, so that no writer has to wait."""

    def __init__(self, connection: sqlite3.Connection, path: Path, listener: Listener) -> None:
        self._run, self._path, self._listener = connection.execute, path, listener
        connection.text_factory = bytes
        columns = self._columns("transcript_events")
        if not {b"session_id", b"seq", b"event_json"} <= columns:
            raise UnreadableFile(path, "an SQLite database, but without OpenClaw's table transcript_events")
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
            if data is None or (isinstance(data, bytes) and reader.brief and is_long_result(data)):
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
        with closing(connect_read_only(path)) as connection:
            yield _Store(connection, path, listener)
    except sqlite3.Error as error:
        raise UnreadableFile(path, f"SQLite cannot read it: {error}") from None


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
