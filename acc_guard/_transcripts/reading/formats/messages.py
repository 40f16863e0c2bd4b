"""One message of OpenAI, Anthropic or LangChain. Their forms overlap too much to be told apart, and need not be."""

from collections.abc import Callable, Iterator

from acc_guard._records.codec import Json
from acc_guard._transcripts.entries import Entry
from acc_guard._transcripts.reading.formats import content
from acc_guard._transcripts.reading.formats.content import name, table
from acc_guard._transcripts.reading.formats.envelopes import typed

Make = Callable[..., Entry]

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
    """The tools of recent calls by their ids, since most results do not name theirs."""

    def note(self, call_id: str, tool: str) -> None:
        self[call_id] = tool
        if len(self) > _OPEN_CALLS:
            del self[next(iter(self))]


def unwrapped(record: object) -> tuple[str, Json] | None:
    """The message's role and fields; None if it is no message."""
    if not isinstance(record, dict):
        return None
    kind = name(record.get("type"))
    if kind in _CALL_ITEMS or kind in _RESULT_ITEMS:
        return "call" if kind in _CALL_ITEMS else "tool", record
    if kind == "constructor" and isinstance(path := record.get("id"), list) and path:
        kind, record = name(path[-1]), table(record.get("kwargs"))
    elif isinstance(record.get("data"), dict) and "content" not in record:
        record = record["data"]
    label = name(record.get("role")) or kind.removesuffix("Chunk").removesuffix("Message")
    role = _ROLES.get(label.strip().lower())
    has_body = "content" in record or "tool_calls" in record or "function_call" in record
    return (role, record) if role and has_body else None


def entries(role: str, message: Json, entry: Make, calls: Calls, *, brief: bool) -> Iterator[Entry]:
    if role == "assistant":
        yield from of_assistant(message, entry, calls, brief=brief)
    elif role == "user":
        yield from _of_user(message, entry, calls, brief=brief)
    elif role == "call":
        yield (call := _call(message, entry, calls, brief=brief))
        if message.get("type") == "mcp_call" and not brief:
            text = content.result_text(message.get("error") or message.get("output"))
            signs: Json = {"isError": bool(message.get("error"))}
            yield entry(kind="result", tool=call.tool, call_id=call.call_id, text=text, signs=signs)
    elif role == "tool" and not brief:
        call_id = name(message.get("tool_call_id") or message.get("call_id"))
        tool = name(message.get("name")) or calls.get(call_id, "")
        # OpenAI's form has no flag for an error: an is_error here is somebody's label, and is never read.
        flagged: Json = (
            {"isError": message["server_flagged"]} if isinstance(message.get("server_flagged"), bool) else {}
        )
        signs = flagged | ({"status": "error"} if message.get("status") == "error" else {})
        text = content.result_text(message.get("content", message.get("output")))
        yield entry(kind="result", tool=tool, call_id=call_id or tool, text=text, signs=signs)


def of_assistant(message: Json, entry: Make, calls: Calls, *, brief: bool) -> Iterator[Entry]:
    extras = table(message.get("additional_kwargs"))
    text = content.text(message.get("content")) or content.text(message.get("refusal"))
    if text and not text.startswith("[acc-guard]"):
        yield entry(kind="assistant", text=text)
    blocks = content.blocks(message.get("content"))
    # LangChain keeps the provider's form of each call beside its own.
    listed = (
        content.blocks(message.get("tool_calls")) + content.blocks(message.get("invalid_tool_calls"))
        or content.blocks(extras.get("tool_calls"))
        or [block for block in blocks if block.get("type") in _CALL_BLOCKS]
        or content.blocks([message.get("function_call") or extras.get("function_call")])
    )
    for call in listed:
        yield _call(call, entry, calls, brief=brief)
    if not brief:
        yield from (of_result_block(block, entry, calls) for block in blocks if block.get("type") == "mcp_tool_result")


def of_result_block(block: Json, entry: Make, calls: Calls) -> Entry:
    call_id = name(block.get("tool_use_id"))
    signs = {"isError": block["is_error"]} if isinstance(block.get("is_error"), bool) else {}
    text = content.result_text(block.get("content"))
    return entry(kind="result", tool=calls.get(call_id, ""), call_id=call_id, text=text, signs=signs)


def _of_user(message: Json, entry: Make, calls: Calls, *, brief: bool) -> Iterator[Entry]:
    body = message.get("content")
    if not brief:
        results = (block for block in content.blocks(body) if block.get("type") == "tool_result")
        yield from (of_result_block(block, entry, calls) for block in results)
    # A summary, or a middleware's feedback within a turn.
    if "lc_source" in table(message.get("additional_kwargs")):
        return
    said = content.texts(body)
    if words := "\n".join(filter(None, map(typed, said))):
        yield entry(kind="human", text=words)
    elif (text := "\n".join(said).strip()) and not text.startswith(("<", "[acc-guard]")):
        yield entry(kind="prompt", text=text)


def _call(call: Json, entry: Make, calls: Calls, *, brief: bool) -> Entry:
    body = table(call.get("function")) or table(call.get("custom")) or call
    tool = name(body.get("name")) or name(call.get("type")).removesuffix("_call")
    call_id = name(call.get("call_id") or call.get("id")) or tool
    if brief:
        return entry(kind="call", tool=tool, call_id=call_id)
    calls.note(call_id, tool)
    given = next((body[key] for key in ("arguments", "args", "input", "action") if key in body), None)
    return entry(kind="call", tool=tool, call_id=call_id, arguments=content.arguments(given))
