"""Turns the JSON records of any host, and lists of messages, into entries.

Each record shows its own format, so files that were joined read well too.
"""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Any

from acc_guard._records.codec import Json
from acc_guard._transcripts import messages
from acc_guard._transcripts.codex import Codex
from acc_guard._transcripts.entries import SUCCEEDED, Entry, Opening, remember
from acc_guard._transcripts.gemini import Gemini
from acc_guard._transcripts.message_lists import Lists
from acc_guard._transcripts.messages import as_object, short_text, typed_in_chat, typed_words
from acc_guard._transcripts.opencode import Opencode
from acc_guard._transcripts.pairing import UNSURE

# Claude Code's session files.

_BOOKKEEPING = ("file-history-snapshot", "queue-operation")
_NOT_A_TURN = ("isMeta", "isCompactSummary", "isVisibleInTranscriptOnly")
_REFUSED = ("The user doesn't want to ", "[Request interrupted by user")
_REASONS = ("the user said:", "reason for the rejection:")
_ADVICE = "\n\nNote: The user's next message"
_SESSIONS = 16


def _is_claude_codes(record: Json) -> bool:
    kind = record.get("type")
    if kind in ("user", "assistant"):
        return isinstance(record.get("message"), dict)
    if kind in _BOOKKEEPING or (kind is not None and ("parentUuid" in record or "leafUuid" in record)):
        return True
    return kind is not None and "sessionId" in record and record.keys().isdisjoint(("content", "data", "messages"))


class ClaudeCode:
    def __init__(self, state: Json, *, brief: bool) -> None:
        self._state, self._brief = state, brief
        self._tools = messages.Calls()

    def read(self, record: Json, line: int) -> Iterator[Entry]:
        kind, message = record.get("type"), as_object(record.get("message"))
        queued = as_object(record.get("attachment"))
        # What the user types while the agent works is logged as an attachment.
        if queued.get("type") == "queued_command" and queued.get("commandMode", "prompt") == "prompt":
            kind, message = "user", {"content": queued.get("prompt")}
        is_side_chain = bool(record.get("isSidechain") or record.get("parent_tool_use_id"))
        if kind not in ("user", "assistant") or (is_side_chain and self._brief):
            return
        own = short_text(record.get("uuid"))
        entry = partial(
            Entry,
            conversation=self._side_chain(record, own)
            if is_side_chain
            else self._conversation(record, own or str(line)),
            id=own or f"{UNSURE}{short_text(record.get('sessionId'))}/{line}",
            # A resumed session copies earlier entries, under its own session id.
            key=f"claude/{own or line}/{short_text(record.get('timestamp'))}",
            parent=short_text(record.get("parentUuid")),
            part_of=short_text(message.get("id")),
            line=line,
            **messages.dated(record.get("timestamp")),
        )
        if kind == "assistant":
            if not record.get("isApiErrorMessage") and message.get("model") != "<synthetic>":
                yield from messages.of_assistant(message, entry, self._tools, brief=self._brief)
            return
        said = messages.texts(message.get("content"))
        for block in messages.content_blocks(message.get("content")):
            if block.get("type") == "tool_result":
                text = messages.result_text(block.get("content"))
                # The user's refusal is no failure of the tool.
                if block.get("is_error") and text.startswith(_REFUSED):
                    said.append(_reason(text))
                elif not self._brief:
                    result = messages.of_result_block(block, entry, self._tools)
                    # Claude Code knows when its own tools fail, and only their names begin with a capital.
                    is_sure = result.tool[:1].isupper() and not block.get("is_error")
                    yield replace(result, signs={**result.signs, SUCCEEDED: True}) if is_sure else result
        if any(record.get(flag) for flag in _NOT_A_TURN):
            return
        person = not is_side_chain and as_object(record.get("origin")).get("kind", "human") == "human"
        text = "\n".join(said).strip()
        if person and (words := "\n".join(filter(None, map(typed_words, said)))):
            yield entry(kind="human", text=words)
        elif text and (not person or "<command-name>" in text or not text.startswith(("<", "["))):
            yield entry(kind="prompt", text=text)

    def _conversation(self, record: Json, own: str) -> str:
        """Return the conversation's name, which is that of its first entry, since a resumed session shares that."""
        session = short_text(record.get("sessionId") or record.get("session_id"))
        sessions = messages.table_in(self._state, "sessions")
        if session not in sessions:
            resumed = record.get("parentUuid") and sessions
            name = list(sessions.values())[-1] if resumed else own if "uuid" in record else session or own
            remember(sessions, session, name, _SESSIONS)
        return str(sessions[session])

    def _side_chain(self, record: Json, own: str) -> str:
        if agent := short_text(record.get("agentId") or record.get("parent_tool_use_id")):
            return f"{short_text(record.get('sessionId'))}/{agent}"
        # Older releases mix the side chains of parallel agents, so each is followed by its parents.
        chains = messages.table_in(self._state, "chains")
        chain = str(chains.pop(short_text(record.get("parentUuid")), None) or f"aside/{own}")
        remember(chains, own, chain, _SESSIONS * 16)
        return chain


def _reason(refusal: str) -> str:
    for lead in _REASONS:
        if lead in refusal:
            return refusal.partition(lead)[2].partition(_ADVICE)[0]
    return ""


# OpenClaw's entries, which are alike in its JSONL files, its SQLite store and its exports.

_UNATTENDED = (":cron:", ":subagent:")
_NOT_A_PERSON = ("internal_system", "inter_session")
_DISPATCHER, _NESTED = "tool_call", "openclaw.nested-tool.v1"
_MAX_INDEX = 16_000_000
_MAX_OPEN_CALLS = 256


def _is_openclaws(record: Json) -> bool:
    kind = record.get("type")
    if kind == "session":
        return "id" in record and ("cwd" in record or "version" in record or "timestamp" in record)
    if kind == "message":
        return isinstance(record.get("message"), dict) and "uuid" not in record
    return (kind is not None and "parentId" in record) or record.get("traceSchema") == "openclaw-trajectory"


class OpenClaw:
    def __init__(self, state: Json, path: Path, *, brief: bool, session: tuple[str, str] | None = None) -> None:
        """``session`` is the session's id and key, where OpenClaw's database gives them."""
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
            self._enter(short_text(record.get("sessionId")), short_text(record.get("sessionKey")))
            record = _of_export(record)
        kind = record.get("type")
        if kind == "session" and not self._fixed:
            self._enter(short_text(record.get("id")))
        elif "session" not in self._state:
            # The header is lost, but a file is named after its session.
            self._enter(self._path.name.partition(".")[0])
        if kind == "reset":
            self._state["reset"] = short_text(record.get("id")) or str(line)
        elif kind == "message":
            yield from self._message(record, as_object(record.get("message")), line)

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
        role, own = message.get("role"), short_text(record.get("id"))
        if self.brief and (self._state.get("unattended") or role not in ("user", "assistant")):
            return
        session, reset = self._state["session"], self._state.get("reset")
        timed = not self.brief or role == "user"
        entry = partial(
            Entry,
            conversation=f"{session}/{reset}" if reset else session,
            id=own or f"{UNSURE}{session}/{line}",
            key=f"openclaw/{session}/{own or line}",
            parent=short_text(record.get("parentId")),
            line=line,
            **messages.dated((record.get("timestamp") or message.get("timestamp")) if timed else None),
        )
        if role == "user":
            yield from self._unanswered()
            text = messages.content_text(message.get("content"))
            automatic = (
                self._state.get("unattended") or as_object(message.get("provenance")).get("kind") in _NOT_A_PERSON
            )
            words = "" if automatic else typed_in_chat(text)
            yield entry(kind="human" if words else "prompt", text=words or text)
        elif role == "assistant":
            yield from self._assistant(message, entry)
        elif role == "toolResult":
            call_id = short_text(message.get("toolCallId"))
            tool = short_text(message.get("toolName"))
            if call_id in self._dispatched:
                if (call := self._dispatched.pop(call_id)) is None:
                    return
                # The dispatcher's own text and signs only wrap the tool's.
                tool, message = call.tool, {**message, **as_object(as_object(message.get("details")).get("result"))}
                yield call
            yield _result(entry, message, tool, call_id)
        elif message.get("customType") == _NESTED:
            details = as_object(message.get("details"))
            tool, call_id = short_text(details.get("toolName")), short_text(details.get("toolCallId"))
            if (outer := short_text(details.get("parentToolCallId"))) in self._dispatched:
                self._dispatched[outer] = None
            yield entry(kind="call", tool=tool, call_id=call_id, arguments=messages.arguments_of(details.get("input")))
            yield _result(entry, {"isError": details.get("isError"), **as_object(details.get("result"))}, tool, call_id)

    def _assistant(self, message: Json, entry: Callable[..., Entry]) -> Iterator[Entry]:
        # The gateway's notices are not the model's words. Its copy of a delivery is what the user saw and may answer.
        if message.get("provider") == "openclaw" and not (self.brief and message.get("model") == "delivery-mirror"):
            return
        if text := messages.content_text(message.get("content")):
            yield entry(kind="assistant", text=text)
        for block in messages.content_blocks(message.get("content")):
            if block.get("type") != "toolCall":
                continue
            tool, call_id = short_text(block.get("name")), short_text(block.get("id"))
            arguments = messages.arguments_of(block.get("arguments"))
            if dispatches := tool == _DISPATCHER and bool(short_text(arguments.get("id"))):
                tool, arguments = (
                    short_text(arguments["id"]).rpartition(":")[2],
                    messages.arguments_of(arguments.get("args")),
                )
            call = entry(kind="call", tool=tool, call_id=call_id, arguments=arguments)
            if dispatches and not self.brief and len(self._dispatched) < _MAX_OPEN_CALLS:
                self._dispatched[call_id] = call
            else:
                yield call

    def _unanswered(self) -> Iterator[Entry]:
        yield from filter(None, self._dispatched.values())
        self._dispatched.clear()


def _result(entry: Callable[..., Entry], result: Json, tool: str, call_id: str) -> Entry:
    details = as_object(result.get("details"))
    signs = {"isError": result.get("isError"), "exitCode": details.get("exitCode"), "status": details.get("status")}
    signs = {sign: value for sign, value in signs.items() if isinstance(value, str | int)}
    text = messages.result_text(result.get("content")) or messages.content_text(details.get("error"))
    return entry(kind="result", tool=tool, call_id=call_id, text=text, signs=signs)


def _of_export(record: Json) -> Json:
    message = as_object(record.get("data")).get("message")
    return {
        "type": "message" if isinstance(message, dict) else short_text(record.get("type")).rpartition(".")[2],
        "id": record.get("entryId"),
        "parentId": record.get("parentEntryId"),
        "timestamp": record.get("ts"),
        "message": message,
    }


@lru_cache(maxsize=1)
def _keys_in(index: Path, _changed: int) -> dict[str, str]:
    """Return each session's key. It is cached, since every file of a folder asks for the same index."""
    try:
        sessions = as_object(json.loads(index.read_bytes()))
    except (ValueError, RecursionError):
        return {}
    return {short_text(as_object(about).get("sessionId")): key for key, about in sessions.items()}


# Choosing the format of each record.

_LONG_LINE = 1000
_TOOL_RESULT = re.compile(
    rb'\{(?:"type": ?"message",[^{]{0,300}\{"role": ?"toolResult"|"role": ?"tool"'
    rb'|"traceSchema"[^{]{0,300}"type": ?"tool\.)'
)
_CLAUDE_RESULT = re.compile(rb'\{[^{]{0,700}"message": ?\{"role": ?"user", ?"content": ?\[\{[^{]{0,80}"tool_result"')


def is_long_result(line: bytes) -> bool:
    """Return whether a line is a tool's long result, which no exchange needs. Most of a transcript's bytes are."""
    if len(line) < _LONG_LINE or not line.endswith(b"}"):
        return False
    if _TOOL_RESULT.match(line):
        return True
    # A refusal, or a text block beside the result, may hold the user's words.
    return _CLAUDE_RESULT.match(line) is not None and b"The user " not in line and b'"text"' not in line


class Formats:
    """Reads records of any format. ``state`` lets another run go on. ``brief`` leaves out what no exchange needs."""

    def __init__(self, path: Path, state: Json, *, brief: bool, origin: str = "") -> None:
        self.state = state
        self.known = bool(state)
        """Whether any record so far was a transcript's."""
        self.finished = False
        """Whether the last record was a whole conversation."""
        self._openclaw = OpenClaw(state, path, brief=brief)
        self._claude_code = ClaudeCode(state, brief=brief)
        self._others: list[Codex | Gemini | Opencode] = [host(state, brief=brief) for host in (Codex, Gemini, Opencode)]
        self.lists = Lists(state, origin=origin, brief=brief)

    def read(self, record: Any, line: int) -> list[Entry] | None:
        """Return a record's entries, or None if it is of no known format."""
        self.finished = False
        entries: list[Entry] | None
        fields = record.fields if isinstance(record, Opening) else as_object(record)
        if isinstance(record, Entry):  # Of a session dump, which is no JSON.
            entries, self.known = [record] if record.text else [], True
        elif isinstance(record, dict) and _is_openclaws(record):
            entries, self.known = list(self._openclaw.read(record, line)), True
        elif isinstance(record, dict) and _is_claude_codes(record):
            entries, self.known = list(self._claude_code.read(record, line)), True
        elif host := next((each for each in self._others if each.claims(fields)), None):
            entries, self.known = list(host.read(fields, line)), True
        else:
            entries = self.lists.read(record, line)
            self.known |= self.lists.known
            self.finished = self.lists.finished
        if entries is None and self.known and isinstance(record, dict) and "type" in record:
            # Hosts add new kinds of bookkeeping with every release.
            return []
        if self.known:
            self.state["known"] = True
        return entries
