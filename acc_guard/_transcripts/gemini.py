"""Reads the sessions of Gemini CLI: one JSON document in older releases, and JSON Lines in newer ones.

The lines hold a message again each time that it changes, and now and then the whole history.
"""

import re
from collections.abc import Iterator
from functools import partial

from acc_guard._records.codec import Json
from acc_guard._transcripts import messages
from acc_guard._transcripts.entries import DECLINED, SUCCEEDED, Entry, exited
from acc_guard._transcripts.messages import UNIQUE, MakeEntry, as_object, content_blocks, short_text

_SHELL = "run_shell_command"
# These return what a file or a page says, so only their status tells of a failure.
_READERS = ("read_file", "read_many_files", "search_file_content", "grep_search", "glob", "list_directory", "web_fetch")
_NOT_TYPED = (
    *("<session_context>", "<hook_context>", "<state_snapshot>", "System: ", "This is the Gemini CLI. We are setting"),
    *("I ran the following shell command:", "Here is the user's editor context", "Here is a summary of changes in the"),
)
_ATTACHED = "--- Content from referenced files ---"
_UNTRUSTED = re.compile(r"\s*<untrusted_context>\n?(.*?)\n?</untrusted_context>\s*", re.DOTALL)
_BEFORE_OUTPUT = re.compile(r"(?:Command: .*?\nDirectory: [^\n]*\n)?(?:Output|Stdout): (?:\(empty\))?", re.DOTALL)
_AFTER_OUTPUT = ("Process Group PGID", "Background PIDs", "Signal", "Exit Code", "Error")


class Gemini:
    def __init__(self, state: Json, *, brief: bool) -> None:
        self._state, self._brief = state, brief
        self._seen = set[tuple[str, str]]()

    def claims(self, record: Json) -> bool:
        if record.get("type") == "gemini" or record.keys() >= {"sessionId", "projectHash"}:
            return True
        is_message = record.keys() >= {"id", "timestamp", "type", "content"}
        return "gemini" in self._state and (is_message or "$set" in record or "$rewindTo" in record)

    def read(self, record: Json, line: int) -> Iterator[Entry]:
        if "projectHash" in record:
            self._state["gemini"] = {"id": short_text(record.get("sessionId")), "sub": record.get("kind") == "subagent"}
            self._seen.clear()
        session = as_object(self._state.get("gemini"))
        name = short_text(session.get("id"))
        for message in content_blocks(as_object(record.get("$set", record)).get("messages")) or [record]:
            own = short_text(message.get("id")) or str(line)
            own = f"gemini/{own}" if len(own) >= UNIQUE else f"gemini/{name}/{own}"
            when = messages.dated(message.get("timestamp"))
            entry = partial(Entry, conversation=f"gemini-{name}", id=own, key=own, line=line, **when)
            for each in self._message(message, entry, is_person=not session.get("sub")):
                step = (each.kind, each.call_id if len(each.call_id) >= UNIQUE else f"{own}/{each.call_id}")
                if step not in self._seen:
                    self._seen.add(step)
                    yield each

    def _message(self, message: Json, entry: MakeEntry, *, is_person: bool) -> Iterator[Entry]:
        if message.get("type") == "user":
            said = [text for text in _texts(message.get("content")) if not text.lstrip().startswith(_NOT_TYPED)]
            typed = "\n".join(_texts(message.get("displayContent")) or said).partition(_ATTACHED)[0]
            yield from messages.of_prompt([typed], entry, is_person=is_person)
        elif message.get("type") == "gemini":
            if text := "".join(_texts(message.get("content"))).strip():
                yield entry(kind="assistant", text=text)
            results = []
            for call in content_blocks(message.get("toolCalls")):
                tool, arguments = short_text(call.get("name")), dict(messages.arguments_of(call.get("args")))
                if tool == _SHELL:
                    arguments.pop("description", None)
                step = partial(entry, tool=tool, call_id=short_text(call.get("id")))
                yield step(kind="call", arguments=arguments)
                if not self._brief and call.get("status") in ("success", "error", "cancelled"):
                    text, signs = _result(call)
                    results.append(step(kind="result", text=text, signs=signs))
            yield from results


def _texts(content: object) -> list[str]:
    parts = content if isinstance(content, list) else [content]
    return messages.texts([part for part in parts if not as_object(part).get("thought")])


def _result(call: Json) -> tuple[str, Json]:
    given = call.get("result")
    parts = content_blocks(given if isinstance(given, list) else [given])
    replies = [as_object(part["functionResponse"]) for part in parts if "functionResponse" in part]
    # Some releases give each call the replies to its whole batch.
    own = [reply for reply in replies if reply.get("id") == call.get("id")] or replies
    response = as_object(own[0].get("response")) if own else {"output": "\n".join(_texts(given))}
    text = messages.result_text(response.get("error") or response.get("output", response))
    text = wrapped[1] if (wrapped := _UNTRUSTED.fullmatch(text)) else text
    if call["status"] == "cancelled" or text.startswith(("[Operation Cancelled]", "Command was cancelled by user")):
        return text, {DECLINED: True}
    failed = call["status"] == "error" or bool(response.get("error"))
    if call.get("name") == _SHELL:
        if start := _BEFORE_OUTPUT.match(text):
            return _of_command(text[start.end() :], failed=failed)
        failed |= text.startswith("Command was automatically cancelled")
    if failed:
        return text or messages.content_text(call.get("resultDisplay")), {"isError": True}
    return text, {SUCCEEDED: True} if call.get("name") in _READERS else {}


def _of_command(text: str, *, failed: bool) -> tuple[str, Json]:
    """Split off the lines after a command's output. Its status is a success whatever they say."""
    said = {}
    for label in _AFTER_OUTPUT:
        before, _, last = text.rpartition("\n")
        # The exit code is left out when it is 0, and then an "Error: " is the command's own output.
        if last.startswith(f"{label}: ") and (label != "Error" or last == "Error: (none)"):
            text, said[label] = before, last.partition(": ")[2]
    text = text.removesuffix("\nStderr: (empty)").replace("\nStderr: ", "\n", 1).strip()
    if re.fullmatch(r"-?[1-9]\d{0,9}", code := said.get("Exit Code", "")):
        return text, exited(int(code))
    return text, {"isError": True} if failed or said.get("Signal", "0") not in ("0", "(none)") else exited(0)
