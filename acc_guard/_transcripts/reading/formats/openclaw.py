"""OpenClaw's entries, which are alike in its JSONL files, its SQLite store and its exports."""

import json
from collections.abc import Callable, Iterator
from functools import cached_property, lru_cache, partial
from pathlib import Path

from acc_guard._records.codec import Json
from acc_guard._transcripts.entries import Entry
from acc_guard._transcripts.reading.formats import content
from acc_guard._transcripts.reading.formats.content import name, table
from acc_guard._transcripts.reading.formats.envelopes import typed_in_chat
from acc_guard._transcripts.reading.pairing import UNSURE

_UNATTENDED = (":cron:", ":subagent:")
_NOT_A_PERSON = ("internal_system", "inter_session")
_DISPATCHER, _NESTED = "tool_call", "openclaw.nested-tool.v1"
_MAX_INDEX = 16_000_000
_MAX_OPEN_CALLS = 256


def wrote(record: Json) -> bool:
    kind = record.get("type")
    if kind == "session":
        return "id" in record and ("cwd" in record or "version" in record or "timestamp" in record)
    if kind == "message":
        return isinstance(record.get("message"), dict) and "uuid" not in record
    return (kind is not None and "parentId" in record) or record.get("traceSchema") == "openclaw-trajectory"


class OpenClaw:
    def __init__(self, state: Json, path: Path, *, brief: bool, session: tuple[str, str] | None = None) -> None:
        """``session`` is its id and key, where the store gives them."""
        self._state, self._path, self.brief = state, path, brief
        self._fixed = session is not None
        # For each open call of the dispatcher: the tool that it names, or None once that has been logged by itself.
        self._dispatched: dict[str, Entry | None] = {}
        if session:
            self._enter(*session)

    def read(self, record: Json, line: int) -> Iterator[Entry]:
        if "traceSchema" in record:
            if record.get("source") != "transcript":
                return
            self._enter(name(record.get("sessionId")), name(record.get("sessionKey")))
            record = _of_export(record)
        kind = record.get("type")
        if kind == "session" and not self._fixed:
            self._enter(name(record.get("id")))
        elif "session" not in self._state:
            # The header is lost, but a file is named after its session.
            self._enter(self._path.name.partition(".")[0])
        if kind == "reset":
            self._state["reset"] = name(record.get("id")) or str(line)
        elif kind == "message":
            yield from self._message(record, table(record.get("message")), line)

    def _enter(self, session: str, key: str | None = None) -> None:
        if self._state.get("session") != session:
            key = self._keys.get(session, "") if key is None else key
            unattended = any(sign in f":{key}" for sign in _UNATTENDED)
            self._state.update(session=session, reset="", unattended=unattended)

    @cached_property
    def _keys(self) -> dict[str, str]:
        index = self._path.parent / "sessions.json"
        try:
            status = index.stat()
            return _keys_in(index, status.st_mtime_ns) if index.is_file() and status.st_size <= _MAX_INDEX else {}
        except OSError:
            return {}

    def _message(self, record: Json, message: Json, line: int) -> Iterator[Entry]:
        role, own = message.get("role"), name(record.get("id"))
        if self.brief and (self._state.get("unattended") or role not in ("user", "assistant")):
            return
        session, reset = self._state["session"], self._state.get("reset")
        timed = not self.brief or role == "user"
        entry = partial(
            Entry,
            conversation=f"{session}/{reset}" if reset else session,
            id=own or f"{UNSURE}{session}/{line}",
            key=f"openclaw/{session}/{own or line}",
            parent=name(record.get("parentId")),
            line=line,
            at=content.moment(record.get("timestamp") or message.get("timestamp")) if timed else None,
        )
        if role == "user":
            yield from self._unanswered()
            text = content.text(message.get("content"))
            automatic = self._state.get("unattended") or table(message.get("provenance")).get("kind") in _NOT_A_PERSON
            words = "" if automatic else typed_in_chat(text)
            yield entry(kind="human" if words else "prompt", text=words or text)
        elif role == "assistant":
            yield from self._assistant(message, entry)
        elif role == "toolResult":
            call_id = name(message.get("toolCallId"))
            tool = name(message.get("toolName"))
            if call_id in self._dispatched:
                if (call := self._dispatched.pop(call_id)) is None:
                    return
                # The dispatcher's own text and signs only wrap the tool's.
                tool, message = call.tool, {**message, **table(table(message.get("details")).get("result"))}
                yield call
            yield _result(entry, message, tool, call_id)
        elif message.get("customType") == _NESTED:
            details = table(message.get("details"))
            tool, call_id = name(details.get("toolName")), name(details.get("toolCallId"))
            if (outer := name(details.get("parentToolCallId"))) in self._dispatched:
                self._dispatched[outer] = None
            yield entry(kind="call", tool=tool, call_id=call_id, arguments=content.arguments(details.get("input")))
            yield _result(entry, {"isError": details.get("isError"), **table(details.get("result"))}, tool, call_id)

    def _assistant(self, message: Json, entry: Callable[..., Entry]) -> Iterator[Entry]:
        # The gateway's notices are not the model's words. Its copy of a delivery is what the user saw and may answer.
        if message.get("provider") == "openclaw" and not (self.brief and message.get("model") == "delivery-mirror"):
            return
        if text := content.text(message.get("content")):
            yield entry(kind="assistant", text=text)
        for block in content.blocks(message.get("content")):
            if block.get("type") != "toolCall":
                continue
            tool, call_id = name(block.get("name")), name(block.get("id"))
            arguments = content.arguments(block.get("arguments"))
            if dispatches := tool == _DISPATCHER and bool(name(arguments.get("id"))):
                tool, arguments = name(arguments["id"]).rpartition(":")[2], content.arguments(arguments.get("args"))
            call = entry(kind="call", tool=tool, call_id=call_id, arguments=arguments)
            if dispatches and not self.brief and len(self._dispatched) < _MAX_OPEN_CALLS:
                self._dispatched[call_id] = call
            else:
                yield call

    def _unanswered(self) -> Iterator[Entry]:
        yield from filter(None, self._dispatched.values())
        self._dispatched.clear()


def _result(entry: Callable[..., Entry], result: Json, tool: str, call_id: str) -> Entry:
    details = table(result.get("details"))
    signs = {"isError": result.get("isError"), "exitCode": details.get("exitCode"), "status": details.get("status")}
    signs = {sign: value for sign, value in signs.items() if isinstance(value, str | int)}
    text = content.result_text(result.get("content")) or content.text(details.get("error"))
    return entry(kind="result", tool=tool, call_id=call_id, text=text, signs=signs)


def _of_export(record: Json) -> Json:
    message = table(record.get("data")).get("message")
    return {
        "type": "message" if isinstance(message, dict) else name(record.get("type")).rpartition(".")[2],
        "id": record.get("entryId"),
        "parentId": record.get("parentEntryId"),
        "timestamp": record.get("ts"),
        "message": message,
    }


@lru_cache(maxsize=1)
def _keys_in(index: Path, _changed: int) -> dict[str, str]:
    """Each session's key. Every file of a folder asks for the same index."""
    try:
        sessions = table(json.loads(index.read_bytes()))
    except (ValueError, RecursionError):
        return {}
    return {name(table(about).get("sessionId")): key for key, about in sessions.items()}
