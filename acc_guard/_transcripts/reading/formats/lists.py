"""Lists of messages: bare or under a key, one conversation to a record or one message to a record."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from acc_guard._records.codec import Json
from acc_guard._transcripts.entries import Entry
from acc_guard._transcripts.reading.formats import content, messages
from acc_guard._transcripts.reading.formats.content import name, table
from acc_guard._transcripts.reading.pairing import UNSURE, digest
from acc_guard._transcripts.reading.records import Opening

LIST_KEYS = ("messages", "input", "items", "conversations")
_THREAD_KEYS = ("conversation_id", "thread_id", "session_id", "conversationId", "threadId", "sessionId")
WRAPPER_KEYS = (*_THREAD_KEYS, "id", "tools", "timestamp", "created_at")

# Shorter ids, such as "2" or "msg_7", come again in other conversations.
_UNIQUE = 16
_DEPTH = 3


class Lists:
    def __init__(self, state: Json, *, origin: str, brief: bool) -> None:
        """``origin`` tells this file from others, whose conversations have the same numbers."""
        self._state, self._origin, self._brief = state, origin, brief
        self._calls = messages.Calls()
        self._fields: Json = {}
        self.known = self.finished = self._in_list = self._stranger = False

    def read(self, record: Any, line: int) -> list[Entry] | None:
        self.finished = False
        if isinstance(record, Opening):
            self._state["open"], self._fields, self._in_list = False, record.fields, True
            return []
        if message := messages.unwrapped(record):
            return list(self._loose(record, *message, line))
        if isinstance(record, dict) and record.get("type") == "tools" and self._state.get("open"):
            return list(self._tools(record, self._named(self._fields)[0], line))
        entries = self._whole(record, line, _DEPTH)
        self.finished = entries is not None
        return entries

    def conversation(self, records: list[Any], fields: Json, line: int) -> Iterator[Entry]:
        self._begin()
        conversation, salt = self._named(fields)
        yield from self._tools(fields, conversation, line)
        for index, record in enumerate(records):
            if message := messages.unwrapped(record):
                yield from self._entries(*message, fields, conversation, f"{salt}/{index}", line)
            elif "role" in table(record) and "content" in record:
                self._stranger = True

    def met_stranger(self) -> bool:
        """Whether a message was left out for its role since this was last asked."""
        met, self._stranger = self._stranger, False
        return met

    def _whole(self, record: Any, line: int, depth: int) -> list[Entry] | None:
        fields = table(record)
        items = next((fields[key] for key in LIST_KEYS if isinstance(fields.get(key), list)), record)
        if not isinstance(items, list) or not depth:
            return None
        if any(map(messages.unwrapped, items)):
            # A logged request has the answer beside it.
            replies = [choice.get("message") for choice in content.blocks(fields.get("choices"))[:1]]
            entries = list(self.conversation(items + content.blocks(fields.get("output")) + replies, fields, line))
            self._state["open"], self._fields = False, {}
            return entries
        inner = [self._whole(item, line, depth - 1) for item in items]
        if items and all(entries is None for entries in inner):
            return None
        return [entry for entries in inner for entry in entries or ()]

    def _loose(self, record: Json, role: str, message: Json, line: int) -> Iterator[Entry]:
        """A message that is a record of its own."""
        state = self._state
        named = any(key in record for key in _THREAD_KEYS)
        # A log that opens with a system prompt opens each further chat with one too.
        prompt = role == "system" and not content.text(message.get("content")).startswith("[acc-guard]")
        again = prompt and state.get("prompt") and not (named or self._in_list)
        if not state.get("open") or again:
            self._begin()
            state.update(open=True, index=0, prompt=prompt)
            yield from self._tools(self._fields, self._named(self._fields)[0], line)
        conversation, salt = self._named({key: record.get(key) for key in _THREAD_KEYS} if named else self._fields)
        index = _count(state, "index")
        state["index"] = index + 1
        yield from self._entries(role, message, self._fields, conversation, f"{salt}/{index}", line)

    def _begin(self) -> None:
        self.known = True
        self._state["conversations"] = _count(self._state, "conversations") + 1
        self._calls.clear()

    def _named(self, fields: Json) -> tuple[str, str]:
        """The conversation's name, and what sets its messages apart from equal ones in the same file."""
        number = _count(self._state, "conversations")
        given = next((name(fields[key]) for key in (*_THREAD_KEYS, "id") if name(fields.get(key))), "")
        conversation = digest(self._origin, number, given)
        return conversation, given or str(number)

    def _entries(
        self, role: str, message: Json, fields: Json, conversation: str, place: str, line: int
    ) -> Iterator[Entry]:
        if self._brief and role in ("tool", "system"):
            return
        own = name(message.get("id"))
        unique = len(own) >= _UNIQUE
        times = (source.get(key) for source in (message, fields) for key in ("timestamp", "created_at"))
        at = content.moment(next(filter(None, times), None))
        entry = partial(
            Entry,
            conversation=conversation,
            id=own if unique else f"{UNSURE}{own or place}",
            key=own if unique else f"{conversation}/{place}",
            line=line,
            at=at,
        )
        yield from messages.entries(role, message, entry, self._calls, brief=self._brief)

    def _tools(self, fields: Json, conversation: str, line: int) -> Iterator[Entry]:
        if self._brief:
            return
        tools = (table(tool.get("function")) or tool for tool in content.blocks(fields.get("tools")))
        schemas = {
            name(tool["name"]): table(tool.get("parameters") or tool.get("input_schema") or tool.get("inputSchema"))
            for tool in tools
            if name(tool.get("name"))
        }
        if schemas:
            yield Entry(kind="tools", conversation=conversation, id=f"{UNSURE}tools", line=line, arguments=schemas)


def _count(state: Json, key: str) -> int:
    return value if type(value := state.get(key)) is int else 0
