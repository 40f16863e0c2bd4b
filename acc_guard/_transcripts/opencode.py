"""Reads the sessions of opencode, from what ``opencode export`` prints or from its SQLite database."""

import re
from collections.abc import Iterator
from functools import partial

from acc_guard._records.codec import Json
from acc_guard._transcripts import messages
from acc_guard._transcripts.entries import DECLINED, SUCCEEDED, Entry, exited
from acc_guard._transcripts.messages import MakeEntry, as_object, content_blocks, short_text

# These return what a file or a page says, so only their status tells of a failure.
_READERS = ("read", "grep", "glob", "list", "webfetch", "skill", "task")
_STOPPED = re.compile(
    r"(?:Error: )?(?:Tool execution aborted|The user (?:dismissed this question|has specified a rule which prevents"
    r"|rejected permission to use this specific tool call(?: with the following feedback: (?P<reason>.*))?))",
    re.DOTALL,
)
_ABORTED = re.compile(r"<(?:\w+_)?metadata>\nUser aborted the command")
_TIMED_OUT = re.compile(r"<\w+_metadata>\n\w+ tool terminated command")
_USERS_OWN_COMMAND = "The following tool was executed by the user"


class Opencode:
    def __init__(self, state: Json, *, brief: bool) -> None:
        self._state, self._brief = state, brief
        self._is_users_command = False

    def claims(self, record: Json) -> bool:
        info = as_object(record.get("info"))
        return ("parts" in record and "role" in info) or short_text(info.get("id")).startswith("ses_")

    def read(self, record: Json, line: int) -> Iterator[Entry]:
        if "parts" not in record:
            info = record["info"]
            self._state["opencode"] = {"id": short_text(info.get("id")), "sub": bool(info.get("parentID"))}
        session = as_object(self._state.get("opencode"))
        for message in content_blocks(record.get("messages", [record])):
            info, parts = as_object(message.get("info")), content_blocks(message.get("parts"))
            name = short_text(info.get("sessionID") or session.get("id"))
            when = messages.dated(as_object(info.get("time")).get("created"))
            own = f"opencode/{name}/{short_text(info.get('id')) or when['at']}"
            entry = partial(Entry, conversation=name, id=own, key=own, part_of=own, line=line, **when)
            if info.get("role") == "user":
                self._is_users_command = any(part.get("text") == _USERS_OWN_COMMAND for part in parts)
                typed = [part for part in parts if not (part.get("synthetic") or part.get("ignored"))]
                yield from messages.of_prompt(messages.texts(typed), entry, is_person=not session.get("sub"))
            elif not (info.get("summary") or self._is_users_command):
                yield from self._assistant(parts, entry)

    def _assistant(self, parts: list[Json], entry: MakeEntry) -> Iterator[Entry]:
        # One message may hold several steps of the model. The calls of one step were all made before any result.
        results: list[Entry] = []
        for part in parts:
            if part.get("type") != "tool":
                yield from results
                results = []
                if not part.get("synthetic") and (text := messages.content_text(part)):
                    yield entry(kind="assistant", text=text)
                continue
            tool, state = short_text(part.get("tool")), as_object(part.get("state"))
            arguments = dict(messages.arguments_of(state.get("input")))
            if tool == "bash":
                arguments.pop("description", None)
            step = partial(entry, tool=tool, call_id=short_text(part.get("callID")))
            yield step(kind="call", arguments=arguments)
            text = messages.result_text(state.get("error") or state.get("output"))
            if not self._brief and state.get("status") in ("completed", "error"):
                results.append(step(kind="result", text=text, signs=_signs(tool, state, text)))
            if state.get("status") == "error" and (stopped := _STOPPED.match(text)) and stopped["reason"]:
                results += messages.of_prompt([stopped["reason"]], entry, is_person=True)
        yield from results


def _signs(tool: str, state: Json, text: str) -> Json:
    if state["status"] == "error":
        return {DECLINED: True} if _STOPPED.match(text) else {"isError": True}
    if tool == "bash" and _ABORTED.search(text):
        return {DECLINED: True}
    # opencode hands a call that it cannot parse to a tool named "invalid", which completes.
    if tool == "invalid" or (tool == "bash" and _TIMED_OUT.search(text)):
        return {"isError": True}
    return exited(as_object(state.get("metadata")).get("exit")) or ({SUCCEEDED: True} if tool in _READERS else {})
