"""Reads opencode's SQLite database. It also holds credentials, so only three of its tables are ever selected."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

from acc_guard._transcripts.entries import Entry, Listener, parse
from acc_guard._transcripts.messages import as_object, short_text
from acc_guard._transcripts.openclaw_files import connect_read_only
from acc_guard._transcripts.opencode import Opencode
from acc_guard._transcripts.source import UnreadableFile

_SESSIONS = "SELECT id, parent_id FROM session ORDER BY time_created, id"
_MESSAGES = "SELECT id, CAST(data AS BLOB) FROM message WHERE session_id = ? ORDER BY time_created, id"
_PARTS = "SELECT CAST(data AS BLOB) FROM part WHERE message_id = ? ORDER BY id"


def is_opencodes(path: Path) -> bool:
    with suppress(sqlite3.Error), closing(connect_read_only(path)) as connection:
        connection.execute("SELECT parent_id, message.data, part.message_id FROM session, message, part LIMIT 0")
        return True
    return False


def entries(path: Path, listener: Listener, *, brief: bool) -> Iterator[Entry]:
    """Yield the entries of all sessions. Each query ends before anything is handed on, so that no writer waits."""
    reader = Opencode({}, brief=brief)
    try:
        with closing(connect_read_only(path)) as connection:
            for session, parent in connection.execute(_SESSIONS).fetchall():
                yield from reader.read({"info": {"id": session, "parentID": parent}, "messages": []}, 0)
                for number, (own, data) in enumerate(connection.execute(_MESSAGES, (session,)).fetchall(), 1):
                    info, *parts = (parse(row or b"") for (row,) in [(data,), *connection.execute(_PARTS, (own,))])
                    if not all(isinstance(each, dict) for each in (info, *parts)):
                        place = f"session {short_text(session)}, event {number}"
                        listener.passed_over(path, place, "a part of the message cannot be read")
                    yield from reader.read({"info": {**as_object(info), "id": own}, "parts": parts}, number)
    except sqlite3.Error as error:
        raise UnreadableFile(path, f"SQLite cannot read it: {error}") from None
