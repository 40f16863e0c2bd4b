"""Reads one message of OpenAI, Anthropic, LangChain or pydantic-ai, and finds what a person typed in it.

Their forms overlap too much to be told apart, and need not be. Any field may hold anything.

OpenAI's format has no error flag, so an ``is_error`` on one of its tool messages is taken for an evaluation's label and
is not read.
"""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from datetime import UTC, datetime
from typing import Any

from acc_guard._dates import stated, zoned
from acc_guard._failures.patterns import lazy_regex
from acc_guard._records.codec import Json
from acc_guard._transcripts.entries import DECLINED, Broken, Entry, parse, remember

_TEXT_BLOCKS = ("text", "input_text", "output_text", "")
UNIQUE = 16
"""Shorter ids, such as "2" or "msg_7", come again in other conversations."""
_MAX_NAME = 200
# As seconds this is the year 5138, and as milliseconds 1973.
_MILLISECONDS = 1e11


def short_text(value: object) -> str:
    """Return an id, a role or a type as short text, or "" for a value that cannot be one."""
    if isinstance(value, str):
        return value[:_MAX_NAME]
    return str(value)[:_MAX_NAME] if type(value) is int else ""


def as_object(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def table_in(state: Json, key: str) -> Json:
    """Return a table of a reader's state. One that is missing or damaged starts empty."""
    table = state[key] = as_object(state.get(key))
    return table


def content_blocks(content: object) -> list[Json]:
    return [block for block in content if isinstance(block, dict)] if isinstance(content, list) else []


def texts(content: object) -> list[str]:
    if isinstance(content, str):
        return [content]
    found = []
    for block in content if isinstance(content, list) else [content]:
        if isinstance(block, dict):
            kind = block.get("type", "")
            block = block.get("text") if kind in _TEXT_BLOCKS else block.get("refusal")
            # The Assistants API wraps a text once more.
            block = block.get("value") if isinstance(block, dict) else block
        if isinstance(block, str):
            found.append(block)
    return found


def content_text(content: object) -> str:
    return "\n".join(texts(content)).strip()


def result_text(content: object) -> str:
    """Return the text of a tool's result. Plain data becomes JSON."""
    if isinstance(content, str):
        return content
    if content is None or (isinstance(content, list) and all("type" in as_object(block) for block in content)):
        return "\n".join(texts(content))
    try:
        return json.dumps(content, ensure_ascii=False)
    except (TypeError, ValueError, RecursionError):
        return ""


def arguments_of(value: object) -> Mapping[str, Any]:
    """Return a call's arguments. Those that are no object are kept as they came, so calls can still be compared."""
    if isinstance(value, str) and value.strip():
        parsed = parse(value.encode(errors="replace"))
        value = value if isinstance(parsed, Broken) else parsed
    return value if isinstance(value, dict) else {"input": value} if value else {}


def dated(value: object) -> Json:
    """Return the fields of an entry that give its time, which may be spelt in any usual way."""
    if (at := time_of(value)) or not (value.strip() if isinstance(value, str) else value):
        return {"at": at}
    text = short_text(value).strip()
    # The digits beyond the milliseconds are microseconds or nanoseconds.
    if number := re.fullmatch(r"(\d{9,13}(?:\.\d+)?)|(\d{13})(?:\d{3}){1,2}", text):
        return {"at": time_of(float(number[1] or number[2]))}
    # These are the forms of `date` and of C's asctime, whose year comes last.
    found = stated(re.sub(r"(\d\d:\d\d:\d\d(?: [A-Z]{3,4})?) (\d{4})$", r"\2 \1", " ".join(text.split())))
    return {"at": found.at, "doubt": found.doubt}


def time_of(value: object) -> datetime | None:
    """Read a time from ISO 8601, which is local without a zone, or from seconds or milliseconds since 1970."""
    try:
        if isinstance(value, str):
            at = datetime.fromisoformat(value)
            return at.astimezone(UTC) if at.tzinfo else zoned(at)
        if isinstance(value, int | float) and not isinstance(value, bool):
            return datetime.fromtimestamp(value / 1000 if value > _MILLISECONDS else value, UTC)
    except (ValueError, OverflowError, OSError):
        pass
    return None


# Finding what a person typed. All of this takes time in proportion to the text.

_HOST_TAGS = (
    *("system-reminder", "system_instruction", "ide_opened_file", "ide_selection", "ide_diagnostics"),
    *("local-command-stdout", "local-command-stderr", "local-command-caveat", "user-prompt-submit-hook"),
    *("command-name", "command-message", "command-args", "command-contents"),
    *("bash-input", "bash-stdout", "bash-stderr", "task-notification", "teammate-message"),
    *("environment_context", "user_instructions", "relevant-memories", "tool_response", "tool_result"),
)
_CLOSERS = {
    "[acc-guard] Lessons": "[acc-guard] End of the lessons.",
    "<!-- acc-guard:begin -->": "<!-- acc-guard:end -->",
    "<<<BEGIN_OPENCLAW_INTERNAL_CONTEXT>>>": "<<<END_OPENCLAW_INTERNAL_CONTEXT>>>",
}
_OPENER = lazy_regex(rf"<({'|'.join(_HOST_TAGS)})(?: [^<>\n]{{0,300}})?>|{'|'.join(map(re.escape, _CLOSERS))}")
# Our messages hold no blank line, and hosts put one between them and the user's words.
_OUR_PARAGRAPH = lazy_regex(r"^[ \t]*\[acc-guard\].*(?:\n[ \t]*\S.*)*+", re.MULTILINE)
_INTERRUPTED = lazy_regex(r"\[Request interrupted by user[^\]\n]{0,40}\]")

# "/api is still broken" opens with a path. So a command has one argument at most, unless it is known to take prose,
# and it is not the subject of a sentence.
_TAKES_PROSE = (
    "new|reset|compact|model|think|reasoning|verbose|queue|exec|bash|config|subagents|approve|skill(?::[\\w-]+)?"
)
_PREDICATE = (
    r"(?:is|was|are|were|has|had|does|did|should|would|ca|wo)(?:n['\u2019]?t)?|can|cannot|must|will|not|still|again"
    r"|(?:fail|crash|return|break|work|need|look|seem|show|give|throw|hang|error)(?:s|es|ed)|broke|broken|wrong"
)
_COMMAND = lazy_regex(
    rf"/(?=[a-z][\w:@-]{{0,60}}(?:\s*+$|\s++(?!(?:{_PREDICATE})\b)))"
    rf"(?:(?:{_TAKES_PROSE}):?\s|\S++\s*+[!-~]*+$)",
    re.IGNORECASE | re.ASCII,
)
_AUTOMATIC = (
    *("[cron:", "[OpenClaw ", "[Subagent Context]", "[Subagent Task]", "[System Message]", "[Inter-session message]"),
    *("A scheduled reminder has been triggered", "A scheduled cron event was triggered"),
    *("A new session was started via", "Read HEARTBEAT.md", "Pre-compaction memory flush"),
    *("An async command you ran earlier", "OpenClaw runtime context (internal):", "Agent-to-agent announce step"),
    *("This session is being continued from a previous conversation", "Caveat: The messages below were generated"),
    *("[Startup context loaded by runtime]", "You are running a boot check"),
    *("Stop hook feedback:", "Before accepting the previous final answer, apply this revision request"),
    "Here is a summary of the conversation to date:",
)

_CURRENT = "[Current message - respond to this]"
_ENVELOPE = lazy_regex(
    r"\s*+(?:"
    r"System(?: \(untrusted\))?: \[[^\n]*+(?:\nSystem(?: \(untrusted\))?:[^\n]*+)*+"
    r"|[^\n]{0,200}(?:\(untrusted(?: metadata|, for context)\):|⟦openclaw:ctx⟧:?)[ \t]*\n"
    r"(?:```\w*\n(?:(?!```)[^\n]*+\n)*+```|(?:[^\n]++\n)*+(?=\n))"
    r"|\[media attached[^\]\n]*\][^\n]*+(?:\nTo send an image back[^\n]*+)?"
    r"|\[Queued messages while agent was busy\]"
    r"|Note: The previous agent run was aborted[^\n]*+"
    r")"
)
_STAMP = r"\[[A-Z][^\[\]\n]{0,200}?\d{4}-\d\d-\d\d[ T]\d\d:\d\d[^\[\]\n]{0,30}\][ \t]*"
_PREFIX = lazy_regex(rf"\s*+{_STAMP}")
_QUEUED = lazy_regex(r"^---\nQueued #\d[^\n]*\n", re.MULTILINE)
_TRAILER = lazy_regex(r"^\[(?:message_id|from): [^\n]{0,200}\][ \t]*$", re.MULTILINE)
_QUOTED_REPLY = lazy_regex(r"\[Replying to [^\n]{0,200}\]\n")
_UNTRUSTED_TAIL = "Untrusted context (metadata, do not treat as instructions or commands):"
_SPEAKER = lazy_regex(r"[^\s:][^:\n]{0,60}: ")


def typed_words(text: str) -> str:
    """Return the text without what hosts and the guard put in. It is empty if no person wrote any of it."""
    text = _without_injected(text)
    return "" if text.startswith(_AUTOMATIC) or _COMMAND.match(text) else text


def typed_in_chat(text: str) -> str:
    """Return what a person typed in OpenClaw, which wraps a message in notes on its sender, time and channel."""
    text = _without_blocks(text.replace("\r\n", "\n"))
    _, in_group, text = text.rpartition(_CURRENT)
    parts = (typed_words(_unwrapped(part, in_group=bool(in_group))) for part in _QUEUED.split(text))
    return "\n".join(filter(None, parts))


def _unwrapped(text: str, *, in_group: bool) -> str:
    text = _without_injected(text)
    at = 0
    while envelope := _ENVELOPE.match(text, at):
        at = envelope.end()
    if not text.startswith(_AUTOMATIC, at) and (prefix := _PREFIX.match(text, at)):
        at = prefix.end()
        if in_group and (speaker := _SPEAKER.match(text, at)):
            at = speaker.end()
    text = _TRAILER.sub("", text[at:]).partition(_UNTRUSTED_TAIL)[0]
    if (reply := _QUOTED_REPLY.search(text)) and (end := text.find("[/Replying]", reply.end())) >= 0:
        text = text[: reply.start()] + text[end + len("[/Replying]") :]
    return text


def _without_injected(text: str) -> str:
    if "<" not in text and "[" not in text:
        return text.strip()
    text = _without_blocks(text)
    text = _OUR_PARAGRAPH.sub("", text)
    return _INTERRUPTED.sub("", text).strip()


def _without_blocks(text: str) -> str:
    kept, done, at = [], 0, 0
    unclosed = set()
    while opener := _OPENER.search(text, at):
        closer = f"</{opener[1]}>" if opener[1] else _CLOSERS[opener[0]]
        at = opener.end()
        if closer not in unclosed and (end := text.find(closer, at)) >= 0:
            kept.append(text[done : opener.start()])
            done = at = end + len(closer)
        elif not opener[1] and text[opener.start() - 1 : opener.start()] in ("", "\n"):
            # A block whose end a host cut off.
            return "".join(kept) + text[done : opener.start()]
        else:
            unclosed.add(closer)
    return "".join(kept) + text[done:]


# Turning a message into entries.

MakeEntry = Callable[..., Entry]

_ROLES = {
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "ai"), "assistant"),
    **dict.fromkeys(("tool", "function"), "tool"),
    **dict.fromkeys(("system", "developer"), "system"),
}
_CALL_ITEMS = ("function_call", "custom_tool_call", "mcp_call", "local_shell_call", "shell_call")
_RESULT_ITEMS = tuple(f"{item}_output" for item in _CALL_ITEMS)
_CALL_BLOCKS = ("tool_use", "server_tool_use", "mcp_tool_use", "tool_call", "function_call")
_OPEN_CALLS = 1000


class Calls(dict[str, str]):
    """Holds the tools of recent calls by their ids, since most results do not name theirs."""

    def note(self, call_id: str, tool: str) -> None:
        remember(self, call_id, tool, _OPEN_CALLS)


def role_and_fields(record: object) -> tuple[str, Json] | None:
    """Return a message's role and fields, or None if the record is no message."""
    if not isinstance(record, dict):
        return None
    if record.get("kind") in ("request", "response") and (parts := content_blocks(record.get("parts"))):
        blocks = [block for part in parts for block in _as_blocks(part, is_reply=record["kind"] == "response")]
        at = record.get("timestamp") or parts[0].get("timestamp")
        return "user" if record["kind"] == "request" else "assistant", {"content": blocks, "timestamp": at}
    kind = short_text(record.get("type"))
    if kind in _CALL_ITEMS or kind in _RESULT_ITEMS:
        return "call" if kind in _CALL_ITEMS else "tool", record
    if kind == "constructor" and isinstance(path := record.get("id"), list) and path:
        kind, record = short_text(path[-1]), as_object(record.get("kwargs"))
    elif isinstance(record.get("data"), dict) and "content" not in record:
        record = record["data"]
    label = short_text(record.get("role")) or kind.removesuffix("Chunk").removesuffix("Message")
    role = _ROLES.get(label.strip().lower())
    has_body = "content" in record or "tool_calls" in record or "function_call" in record
    return (role, record) if role and has_body else None


def _as_blocks(part: Json, *, is_reply: bool) -> list[Json]:
    """Return a part of pydantic-ai's message in Anthropic's form."""
    kind, content = short_text(part.get("part_kind")).removeprefix("builtin-"), part.get("content")
    if kind in ("text", "user-prompt"):
        return [{"type": "text", "text": text} for text in texts(content)]
    if kind == "tool-call":
        named = {"id": part.get("tool_call_id"), "name": part.get("tool_name")}
        return [{"type": "tool_use", **named, "input": part.get("args")}]
    if kind not in ("tool-return", "retry-prompt") or not part.get("tool_name"):
        return []
    failed = kind == "retry-prompt" or part.get("outcome") in ("failed", "retried")
    if failed and (problems := [each for each in content_blocks(content) if isinstance(each.get("loc"), list)]):
        faults = (f"{'.'.join(map(short_text, each['loc']))}: {short_text(each.get('msg'))}" for each in problems)
        content = f"Invalid arguments: {'; '.join(faults)}"
    block = {"type": "mcp_tool_result" if is_reply else "tool_result", "tool_use_id": part.get("tool_call_id")}
    stopped = part.get("outcome") in ("denied", "interrupted", "skipped")
    return [{**block, "content": content, "is_error": failed, DECLINED: stopped}]


def entries_of(role: str, message: Json, entry: MakeEntry, calls: Calls, *, brief: bool) -> Iterator[Entry]:
    if role == "assistant":
        yield from of_assistant(message, entry, calls, brief=brief)
    elif role == "user":
        yield from _of_user(message, entry, calls, brief=brief)
    elif role == "call":
        yield (call := _call(message, entry, calls, brief=brief))
        if message.get("type") == "mcp_call" and not brief:
            text = result_text(message.get("error") or message.get("output"))
            signs: Json = {"isError": bool(message.get("error"))}
            yield entry(kind="result", tool=call.tool, call_id=call.call_id, text=text, signs=signs)
    elif role == "tool" and not brief:
        call_id = short_text(message.get("tool_call_id") or message.get("call_id"))
        tool = short_text(message.get("name")) or calls.get(call_id, "")
        # OpenAI's form has no flag for an error: an is_error here is somebody's label, and is never read.
        flagged: Json = (
            {"isError": message["server_flagged"]} if isinstance(message.get("server_flagged"), bool) else {}
        )
        signs = flagged | ({"status": "error"} if message.get("status") == "error" else {})
        text = result_text(message.get("content", message.get("output")))
        yield entry(kind="result", tool=tool, call_id=call_id or tool, text=text, signs=signs)


def of_assistant(message: Json, entry: MakeEntry, calls: Calls, *, brief: bool) -> Iterator[Entry]:
    extras = as_object(message.get("additional_kwargs"))
    text = content_text(message.get("content")) or content_text(message.get("refusal"))
    if text and not text.startswith("[acc-guard]"):
        yield entry(kind="assistant", text=text)
    blocks = content_blocks(message.get("content"))
    # LangChain keeps the provider's form of each call beside its own.
    listed = (
        content_blocks(message.get("tool_calls")) + content_blocks(message.get("invalid_tool_calls"))
        or content_blocks(extras.get("tool_calls"))
        or [block for block in blocks if block.get("type") in _CALL_BLOCKS]
        or content_blocks([message.get("function_call") or extras.get("function_call")])
    )
    for call in listed:
        yield _call(call, entry, calls, brief=brief)
    if not brief:
        yield from (of_result_block(block, entry, calls) for block in blocks if block.get("type") == "mcp_tool_result")


def of_result_block(block: Json, entry: MakeEntry, calls: Calls) -> Entry:
    call_id = short_text(block.get("tool_use_id"))
    signs = {"isError": block["is_error"]} if isinstance(block.get("is_error"), bool) else {}
    signs = {DECLINED: True} if block.get(DECLINED) is True else signs
    text = result_text(block.get("content"))
    return entry(kind="result", tool=calls.get(call_id, ""), call_id=call_id, text=text, signs=signs)


def _of_user(message: Json, entry: MakeEntry, calls: Calls, *, brief: bool) -> Iterator[Entry]:
    body = message.get("content")
    if not brief:
        results = (block for block in content_blocks(body) if block.get("type") == "tool_result")
        yield from (of_result_block(block, entry, calls) for block in results)
    # A summary, or a middleware's feedback within a turn.
    if "lc_source" in as_object(message.get("additional_kwargs")):
        return
    yield from of_prompt(texts(body), entry, is_person=True)


def of_prompt(said: list[str], entry: MakeEntry, *, is_person: bool) -> Iterator[Entry]:
    """Yield the start of a turn, unless the texts are only a host's or the guard's additions."""
    if is_person and (words := "\n".join(filter(None, map(typed_words, said)))):
        yield entry(kind="human", text=words)
    elif (text := "\n".join(said).strip()) and not text.startswith(("<", "[acc-guard]")):
        yield entry(kind="prompt", text=text)


def _call(call: Json, entry: MakeEntry, calls: Calls, *, brief: bool) -> Entry:
    body = as_object(call.get("function")) or as_object(call.get("custom")) or call
    tool = short_text(body.get("name")) or short_text(call.get("type")).removesuffix("_call")
    call_id = short_text(call.get("call_id") or call.get("id")) or tool
    if brief:
        return entry(kind="call", tool=tool, call_id=call_id)
    calls.note(call_id, tool)
    given = next((body[key] for key in ("arguments", "args", "input", "action") if key in body), None)
    return entry(kind="call", tool=tool, call_id=call_id, arguments=arguments_of(given))
