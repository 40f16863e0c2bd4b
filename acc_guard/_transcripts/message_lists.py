"""Reads lists of messages: bare or under a key, with one conversation or one message to a record.

A record that holds all the messages of an earlier record in its file, and more, continues that conversation. A history
that was trimmed or summarised starts a new conversation. A message with no id is known by its place, its time and the
conversation before it. Two files with the same words and no ids or times are therefore taken for copies, and removing
earlier messages from such a file makes the later messages count as new.
"""

import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from typing import Any, NamedTuple

from acc_guard._failures.redact import redact
from acc_guard._records.codec import Json
from acc_guard._transcripts import messages
from acc_guard._transcripts.entries import Entry, Opening, Thread, remember
from acc_guard._transcripts.messages import UNIQUE, as_object, short_text
from acc_guard._transcripts.pairing import UNSURE, identity_digest

# A record may repeat an earlier one and go on from it, as each line of a request log does.

MAX_OPEN = 10_000
_MAX_PASSED = 1000


class _Start(NamedTuple):
    """Says how a conversation began."""

    number: int
    salt: str
    """What sets its messages apart from equal ones in other conversations."""


def _checksums(thread: str, chat: Iterable[tuple[str, Json, str]]) -> Iterator[str]:
    """Yield a checksum of the chat up to each message, which comes as its role, its fields and its identity.

    Only what is read of a message counts, since a reply loses fields when it is sent back.
    """
    crc, adler, calls = zlib.crc32(thread.encode(errors="replace")), 1, messages.Calls()
    for count, (role, message, identity) in enumerate(chat, 1):
        with suppress(RecursionError):
            data = ascii([identity, *messages.entries_of(role, message, dict, calls, brief=False)]).encode()  # type: ignore[arg-type]
            crc, adler = zlib.crc32(data, crc), zlib.adler32(data, adler)
        yield f"{count}-{crc:08x}{adler:08x}"


def _placed(state: Json, sums: list[str], new: _Start, *, is_named: bool) -> tuple[_Start, int]:
    """Return the record's conversation, and how many of its messages that conversation has had already.

    Without a thread's name, a record that is equal to another may be another user's.
    """
    ends, passed = (messages.table_in(state, key) for key in ("ends", "passed"))
    start, known = new, 0
    for count in range(len(sums) - (not is_named), 0, -1):
        if starts := ends.get(checksum := sums[count - 1]):
            start, known = _Start(*starts.pop(0)), count
            if not starts:
                del ends[checksum]
            remember(passed, checksum, start.salt, _MAX_PASSED)
            break
        if checksum in passed:
            # A retry or an edit: a conversation of its own, in which the repeated messages keep their identity.
            start = _Start(new.number, passed[checksum])
            break
    if sums:
        remember(ends, sums[-1], [*ends.get(sums[-1], ())[-99:], list(start)], MAX_OPEN)
    return start, known


# Reading the lists.

LIST_KEYS = ("messages", "input", "items", "conversations")
_THREAD_KEYS = ("conversation_id", "thread_id", "session_id", "conversationId", "threadId", "sessionId")
WRAPPER_KEYS = (*_THREAD_KEYS, "id", "tools", "timestamp", "created_at")

_DEPTH = 3
_HASHED = 500


def entries_in(chat: Iterable[Any], *, brief: bool = False) -> Iterator[Entry]:
    """Yield the entries of a running agent's messages, which are LangChain's objects or OpenAI's items."""
    fields = [message if isinstance(message, dict) else getattr(message, "__dict__", {}) for message in chat]
    return Lists({}, origin="", brief=brief).conversation(fields, {}, 0)


class Lists:
    def __init__(self, state: Json, *, origin: str, brief: bool) -> None:
        """``origin`` tells this file from others, whose conversations have the same numbers."""
        self._state, self._origin, self._brief = state, origin, brief
        self._calls = messages.Calls()
        self._fields: Json = {}
        self.known = self.finished = self._in_list = self._unknown_role = False

    def read(self, record: Any, line: int) -> list[Entry] | None:
        self.finished = False
        if isinstance(record, Opening):
            self._state["open"], self._fields, self._in_list = False, record.fields, True
            return []
        if message := messages.role_and_fields(record):
            return list(self._single_message(record, *message, line))
        if isinstance(record, dict) and record.get("type") == "tools" and self._state.get("open"):
            return list(self._tools(record, self._start(self._fields), line))
        entries = self._whole(record, line, _DEPTH)
        self.finished = entries is not None
        return entries

    def conversation(self, records: list[Any], fields: Json, line: int) -> Iterator[Entry]:
        self._begin()
        chat = []
        for record in records:
            if not (found := messages.role_and_fields(record)):
                self._unknown_role |= "role" in as_object(record) and "content" in record
            elif found[0] != "system":  # It may change with each request.
                chat.append(found)
        thread, new = _given(fields, _THREAD_KEYS), self._start(fields)
        sums = list(_checksums(thread, ((role, each, _identity(role, each)) for role, each in chat)))
        start, known = _placed(self._state, sums, new, is_named=bool(thread))
        if self._brief:
            # Pairing goes through the history once more, so that no mark has to hold it.
            start = _Start(new.number, start.salt)
        yield from self._tools(fields, start, line)
        for index, (role, message) in enumerate(chat):
            entry = self._maker(message, fields, start, f"{start.salt}/{index}", sums[index], line)
            for each in messages.entries_of(role, message, entry, self._calls, brief=self._brief):
                if index >= known:
                    yield each
                elif self._brief:
                    yield replace(each, is_repeat=True)

    def met_unknown_role(self) -> bool:
        """Return whether a message was left out for its role since this was last asked."""
        met, self._unknown_role = self._unknown_role, False
        return met

    def _whole(self, record: Any, line: int, depth: int) -> list[Entry] | None:
        fields = _as_chat(as_object(record))
        items = next((fields[key] for key in LIST_KEYS if isinstance(fields.get(key), list)), record)
        if not isinstance(items, list) or not depth:
            return None
        if any(map(messages.role_and_fields, items)):
            # A logged request has the answer beside it.
            replies = [choice.get("message") for choice in messages.content_blocks(fields.get("choices"))[:1]]
            entries = list(
                self.conversation(items + messages.content_blocks(fields.get("output")) + replies, fields, line)
            )
            self._state["open"], self._fields = False, {}
            return entries
        inner = [self._whole(item, line, depth - 1) for item in items]
        if items and all(entries is None for entries in inner):
            return None
        return [entry for entries in inner for entry in entries or ()]

    def _single_message(self, record: Json, role: str, message: Json, line: int) -> Iterator[Entry]:
        """Yield the entries of a message that is a record of its own."""
        state = self._state
        named = any(key in record for key in _THREAD_KEYS)
        # A log that opens with a system prompt opens each further chat with one too.
        prompt = role == "system" and not messages.content_text(message.get("content")).startswith("[acc-guard]")
        again = prompt and state.get("prompt") and not (named or self._in_list)
        if not state.get("open") or again:
            self._begin()
            state.update(open=True, index=0, prompt=prompt)
            self.finished = bool(again)
            yield from self._tools(self._fields, self._start(self._fields), line)
        if role == "system":
            return
        index = _count(state, "index")
        state["index"] = index + 1
        start = self._start({key: record.get(key) for key in _THREAD_KEYS} if named else self._fields)
        place, thread = f"{start.salt}/{index}", None
        if given := _given(record, _THREAD_KEYS):
            # Threads interleave and outlive a file, so a message is known by all before it in the file.
            if role in ("user", "assistant"):
                words = redact(messages.content_text(message.get("content")), limit=_HASHED)
                state["chain"] = identity_digest(
                    state.get("chain"), start.salt, short_text(message.get("id")), _reading(message), words
                )
                state.setdefault("opening", state["chain"])
            thread = Thread(start.salt, len(given) >= UNIQUE, str(state.get("opening")), index, str(state.get("chain")))
        entry = partial(
            self._maker(message, self._fields, start, place, f"{start.number}/{index}", line), thread=thread
        )
        yield from messages.entries_of(role, message, entry, self._calls, brief=self._brief)

    def _begin(self) -> None:
        self.known = True
        self._state["conversations"] = _count(self._state, "conversations") + 1
        self._calls.clear()

    def _start(self, fields: Json) -> _Start:
        number = _count(self._state, "conversations")
        given = _given(fields, (*_THREAD_KEYS, "id"))
        return _Start(number, identity_digest(given) if given else f"{number}{_stamp(fields)}")

    def _maker(self, message: Json, fields: Json, start: _Start, place: str, key: str, line: int) -> messages.MakeEntry:
        own = short_text(message.get("id"))
        unique, when = len(own) >= UNIQUE, messages.dated(_time(message))
        if not when["at"] and _time(fields):
            when = messages.dated(_time(fields))
        return partial(
            Entry,
            conversation=identity_digest(self._origin, *start),
            id=own if unique else f"{UNSURE}{own or place}{_stamp(message)}",
            key=own if unique else f"{self._origin}/{start.salt}/{key}",
            line=line,
            **when,
        )

    def _tools(self, fields: Json, start: _Start, line: int) -> Iterator[Entry]:
        if self._brief:
            return
        tools = (as_object(tool.get("function")) or tool for tool in messages.content_blocks(fields.get("tools")))
        schemas = {
            short_text(tool["name"]): as_object(
                tool.get("parameters") or tool.get("input_schema") or tool.get("inputSchema")
            )
            for tool in tools
            if short_text(tool.get("name"))
        }
        if schemas:
            conversation = identity_digest(self._origin, *start)
            yield Entry(kind="tools", conversation=conversation, id=f"{UNSURE}tools", line=line, arguments=schemas)


def _as_chat(fields: Json) -> Json:
    """Return an exchange of acc-error-memory's ``pending-errors.json`` as a chat, and any other record as it is."""
    # With an id it is from `mine --pending`, and has been counted.
    if not fields.keys() >= {"assistant_text", "user_text"} or fields.keys() >= {"id", "timestamp", "user_text"}:
        return fields
    chat = [{"role": role, "content": fields[f"{role}_text"]} for role in ("assistant", "user")]
    # Each run writes the file anew, so an exchange is known by its origin and not by its place.
    origin = [fields.get(key) for key in ("session", "line", "timestamp")]
    return {"messages": chat, "timestamp": origin[-1], "id": identity_digest(origin) if any(origin) else ""}


def _given(fields: Json, keys: tuple[str, ...]) -> str:
    return next(filter(None, (short_text(fields.get(key)) for key in keys)), "")


def _time(fields: Json) -> object:
    return fields.get("timestamp") or fields.get("created_at")


def _reading(fields: Json) -> datetime | None:
    """Return the time as an identity holds it, which must not depend on this machine's zone."""
    return at.replace(tzinfo=UTC) if (at := messages.time_of(_time(fields))) else None


def _stamp(fields: Json) -> str:
    return f"@{at.isoformat()}" if (at := _reading(fields)) else ""


def _identity(role: str, message: Json) -> str:
    """Return what tells a message from one of the same words. A reply that is sent back may lose its id and time."""
    return short_text(message.get("id")) + _stamp(message) if role == "user" else ""


def _count(state: Json, key: str) -> int:
    return value if type(value := state.get(key)) is int else 0
