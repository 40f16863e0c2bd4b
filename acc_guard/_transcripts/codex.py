"""Reads the rollouts of Codex CLI, which hold the items of OpenAI's Responses API.

A command may outlast its call, and the model then polls it with further calls. They are read as one call, whose result
is all the output with the exit code at the end.
"""

import re
import shlex
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import PureWindowsPath

from acc_guard._failures.patterns import lazy_regex
from acc_guard._records.codec import Json
from acc_guard._shell.invocations import SHELLS
from acc_guard._transcripts import messages
from acc_guard._transcripts.entries import DECLINED, Entry, exited
from acc_guard._transcripts.messages import UNIQUE, MakeEntry, arguments_of, as_object, short_text
from acc_guard._transcripts.pairing import MAX_TEXT

_ENVELOPES = ("session_meta", "response_item", "event_msg", "turn_context", "compacted")
_OLD_HEADER = frozenset({"id", "timestamp", "instructions"})
_SHELL_TOOLS = ("shell", "shell_command", "exec_command", "local_shell", "container.exec")
_LABELS = ("justification", "prefix_rule", "yield_time_ms", "max_output_tokens", "type")
_POLLED = {"write_stdin": "session_id", "wait": "cell_id"}

_HEADER = lazy_regex(
    r"(?:Command: .*\n)?(?:(?:Chunk ID:|Wall time|Original token count:|Total output lines:|Warning: truncated).*\n"
    r"|(?:Exit code:|Process exited with code) (?P<code>-?\d{1,10})\n"
    r"|(?:Process running with session|Script running with cell) ID (?P<running>\S+)\n"
    r"|Script (?P<script>completed|failed|terminated)\n)++Output:\n*"
)
_STOPPED = lazy_regex(
    r"(?:Wall time.*\n)?aborted(?: by user|$)|(?:exec command |patch )?rejected by (?:user|configuration)"
    r"|user (?:rejected|cancelled) MCP tool call|automatic approval review denied"
    r"|(?:exec_command failed|Script error:\n).*Rejected\("
)
_OWN_ERROR = lazy_regex(
    r"(?:apply_patch verification|exec_command|write_stdin) failed|failed (?:to parse function arguments|in sandbox)"
    r"|unsupported (?:custom tool )?call|execution error: |patch rejected: |tool call (?:error|failed)"
)
_SCRIPTED_TOOL = lazy_regex(r"\btools\.(\w+)\(")
_SCRIPTED_COMMAND = lazy_regex(r'\bcmd"?: *("(?:[^"\\]|\\.)*+")\s*[,}]')
_HAS_ITEM = ("exec_command", "write_stdin", "apply_patch", "mcp__")

# Codex wraps whatever it says in the user's name in one tag, and adds new tags with most releases.
_INJECTED = lazy_regex(r"\s*(?:<([a-z_]+)[ >].*</\1>\s*\Z|# AGENTS\.md instructions|</?image\b)", re.DOTALL)
_NOTICES = ("Another language model started to solve this problem", "Warning: apply_patch was requested via")
_AFTER_EDITORS_CONTEXT = lazy_regex(r"^## My request(?: for Codex)?:", re.MULTILINE)


class Codex:
    def __init__(self, state: Json, *, brief: bool) -> None:
        self._state, self._brief = state, brief
        self._tools = messages.Calls()
        self._polls = messages.Calls()
        """For each open poll, the number of the process or script that it asks about."""
        self._running: dict[str, Entry] = {}
        """Under each such number, the result so far."""
        self._scripts: dict[str, Entry] = {}
        """The open scripts whose calls are logged one by one. They count only if they fail themselves."""
        self._has_items = False

    def claims(self, record: Json) -> bool:
        if "payload" in record:
            return record.get("type") in _ENVELOPES
        # Until September 2025, bare items followed a header.
        is_item = "record_type" in record or bool(messages.role_and_fields(record) and "type" in record)
        return record.keys() - {"git"} == _OLD_HEADER or (is_item and bool(self._session.get("bare")))

    @property
    def _session(self) -> Json:
        return as_object(self._state.get("codex"))

    def read(self, record: Json, line: int) -> Iterator[Entry]:
        item = as_object(record.get("payload", record))
        if record.get("type") == "session_meta" or record.keys() >= _OLD_HEADER:
            self._enter(item, is_bare=item is record)
            return
        session = self._state["codex"] = self._session
        name, when = short_text(session.get("id")), messages.dated(record.get("timestamp") or session.get("began"))
        call_id = short_text(item.get("call_id") or as_object(item.get("item")).get("id"))
        # A fork copies the items of its parent with new times.
        own = f"codex/{call_id}" if len(call_id) >= UNIQUE else f"codex/{name}/{line}"
        entry = partial(Entry, conversation=f"codex-{name}", id=own, key=own, line=line, **when)
        role = (messages.role_and_fields(item) or ("",))[0]
        if record.get("type") == "event_msg":
            if item.get("type") == "item_completed" and not self._brief:
                yield from self._finished_item(as_object(item.get("item")), entry)
        elif role in ("user", "assistant"):
            session["said"] = count + 1 if type(count := session.get("said")) is int else 1
            own = f"codex/{name}/{session['said']}/{len(messages.content_text(item.get('content')))}"
            yield from self._message(role, item, partial(entry, id=own, key=own))
        elif role == "call":
            yield from self._call(next(messages.entries_of(role, item, entry, self._tools, brief=self._brief)))
        elif role == "tool" and not self._brief:
            output = item.get("output")
            text = messages.result_text(as_object(output).get("content", output))
            yield from self._output(entry(kind="result", tool=self._tools.get(call_id, ""), call_id=call_id, text=text))

    def _enter(self, meta: Json, *, is_bare: bool) -> None:
        name, before = short_text(meta.get("id") or meta.get("session_id")), self._session
        # A sub-agent's rollout may go on with a copy of its parent's, header and all.
        is_sub_agent = "subagent" in as_object(meta.get("source")) or (
            name == before.get("parent") and before.get("sub")
        )
        began = messages.time_of(meta.get("timestamp"))
        self._state["codex"] = {
            "id": name,
            "parent": short_text(meta.get("forked_from_id")) or None,
            "sub": is_sub_agent,
            "bare": is_bare,
            "began": began and began.isoformat(),
        }
        self._has_items = meta.get("history_mode") == "paginated"

    def _message(self, role: str, item: Json, entry: MakeEntry) -> Iterator[Entry]:
        if role == "assistant":
            yield from messages.of_assistant(item, entry, self._tools, brief=self._brief)
            return
        said = [
            _AFTER_EDITORS_CONTEXT.split(text)[-1]
            for text in messages.texts(item.get("content"))
            if not (_INJECTED.match(text) or text.startswith(_NOTICES))
        ]
        if said:
            self._running.clear()
        yield from messages.of_prompt(said, entry, is_person=not self._session.get("sub"))

    def _call(self, call: Entry) -> Iterator[Entry]:
        arguments = call.arguments
        if (polled := short_text(arguments.get(_POLLED.get(call.tool, "")))) in self._running:
            self._polls.note(call.call_id, polled)
            if arguments.get("chars") == "\x03" or arguments.get("terminate"):
                self._running[polled] = replace(self._running[polled], signs={DECLINED: True})
        elif call.tool == "exec" and isinstance(script := arguments.get("input"), str):
            used, command = _SCRIPTED_TOOL.findall(script), _SCRIPTED_COMMAND.search(script)
            if self._has_items and used and all(tool.startswith(_HAS_ITEM) for tool in used):
                self._scripts[call.call_id] = call
            elif used == ["exec_command"] and command:
                yield replace(call, tool="exec_command", arguments=arguments_of(f'{{"cmd": {command[1]}}}'))
            else:
                yield call
        elif call.tool in _SHELL_TOOLS:
            kept = {name: value for name, value in arguments.items() if name not in _LABELS and value is not None}
            yield replace(call, arguments=kept | ({"command": _line(kept["command"])} if "command" in kept else {}))
        else:
            yield call

    def _output(self, result: Entry) -> Iterator[Entry]:
        text, code, running, script = _unwrapped(result.text)
        signs: Json = {}
        if script == "terminated" or (code is None and _STOPPED.match(text)):
            signs = {DECLINED: True}
        elif code is not None:
            signs = exited(code)
        elif script == "failed" or _OWN_ERROR.match(text):
            signs = {"isError": True}
        if so_far := self._running.pop(self._polls.pop(result.call_id, ""), None):
            result = replace(result, tool=so_far.tool, call_id=so_far.call_id)
            text, signs = so_far.text + text, dict(so_far.signs) or signs
        result = replace(result, text=text, signs=signs)
        if running:
            self._running[running] = replace(result, text=text[-8 * MAX_TEXT :])
        elif (call := self._scripts.pop(result.call_id, None)) is None:
            yield result
        elif script == "failed":
            yield from (call, result)

    def _finished_item(self, item: Json, entry: MakeEntry) -> Iterator[Entry]:
        """Yield a call that a script has made. Any other has been read from the model's own items."""
        kind, call_id, status = item.get("type"), short_text(item.get("id")), item.get("status")
        self._has_items |= kind == "UserMessage"
        if call_id in self._tools or not self._has_items or item.get("source") == "user_shell":
            return
        signs: Json = {"isError": status == "failed"}
        if kind == "CommandExecution":
            tool, arguments, text = "exec_command", {"cmd": _line(item.get("command"))}, item.get("aggregated_output")
            signs = exited(item.get("exit_code")) or signs
        elif kind == "FileChange":
            patch = "\n".join(f"*** Update File: {path}" for path in as_object(item.get("changes")))
            tool, arguments, text = "apply_patch", {"input": patch}, item.get("stderr") or item.get("stdout")
        elif kind == "McpToolCall":
            tool = f"mcp__{short_text(item.get('server'))}__{short_text(item.get('tool'))}"
            arguments = dict(arguments_of(item.get("arguments")))
            text = as_object(item.get("error")).get("message") or as_object(item.get("result")).get("content")
        else:
            return
        signs = {DECLINED: True} if status == "declined" else signs
        yield entry(kind="call", tool=tool, call_id=call_id, arguments=arguments)
        yield entry(kind="result", tool=tool, call_id=call_id, text=messages.result_text(text), signs=signs)


def _unwrapped(text: str) -> tuple[str, object, str | None, str | None]:
    """Return the output, the exit code, the number of what is still running, and how a script has ended."""
    header = _HEADER.match(text)
    running, script = (header["running"], header["script"]) if header else (None, None)
    text = text[header.end() :] if header else text
    if header and not script:
        return text, header["code"] and int(header["code"]), running, None
    # Older releases wrap a command's output in JSON, and a script often prints such an object.
    fields = arguments_of(text) if text.startswith("{") else {}
    code = as_object(fields.get("metadata", fields)).get("exit_code")
    if isinstance(fields.get("output"), str) and code is not None:
        return fields["output"], code, None, script
    return text, None, None, script


def _line(command: object) -> object:
    """Return a list of words as the line that a person would type: ``["bash", "-lc", "ls"]`` is ``ls``."""
    if not isinstance(command, list) or not all(isinstance(word, str) for word in command):
        return command
    is_wrapped = len(command) > 2 and command[-2].lower() in ("-c", "-lc", "-command", "/c")
    return command[-1] if is_wrapped and PureWindowsPath(command[0]).stem.lower() in SHELLS else shlex.join(command)
