"""The message in what a tool or a ToolNode's handler returns: finding it, replacing it, and keeping it for a repeat."""

import dataclasses
import json
import sys
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from langchain_core.messages import ToolMessage


def messages_in(state: object) -> Sequence[Any]:
    messages = state.get("messages") if isinstance(state, Mapping) else getattr(state, "messages", state)
    return messages if isinstance(messages, list) else ()


def is_output(value: object) -> bool:
    """Return whether a tool has written its own message, or a Command, in place of a plain value."""
    base = getattr(sys.modules.get("langchain_core.messages.tool"), "ToolOutputMixin", ())
    return isinstance(value[0] if type(value) is list and value else value, base)


def message_in(result: object, call_id: str | None) -> "ToolMessage | None":
    """A tool may answer with a message, a Command that holds one, or a list of those."""
    if getattr(result, "type", None) == "tool":
        return result  # type: ignore[return-value]
    if _is_written_out(result):
        from langchain_core.messages import convert_to_messages

        return convert_to_messages([result])[0]  # type: ignore[list-item, return-value]
    parts = result if isinstance(result, list) else messages_in(getattr(result, "update", None))
    found = (message_in(part, call_id) for part in parts)
    return next((message for message in found if message and message.tool_call_id == call_id), None)


def replacing(result: Any, old: "ToolMessage", new: "ToolMessage") -> Any:
    if result is old or (_is_written_out(result) and result["tool_call_id"] == old.tool_call_id):
        return new
    if isinstance(result, list):
        return [replacing(part, old, new) for part in result]
    update = getattr(result, "update", None)
    if isinstance(update, dict) and "messages" in update:
        return dataclasses.replace(result, update={**update, "messages": replacing(update["messages"], old, new)})
    return dataclasses.replace(result, update=replacing(update, old, new)) if isinstance(update, list) else result


def stored(result: Any, call_id: str | None) -> tuple[str, object]:
    """Return the form and the data of a message, or of a Command that holds one message."""
    if (message := message_in(result, call_id)) is None:
        return "", None
    fields = {"content": message.content, "artifact": message.artifact}
    if message is result:
        return ("value", message.content) if message.artifact is None else ("message", fields)
    update = getattr(result, "update", None)
    if not isinstance(update, dict) or len(update["messages"]) != 1:
        return "", None
    others = {name: value for name, value in update.items() if name != "messages"}
    return "command", {"message": fields, "update": others, "goto": result.goto or [], "graph": result.graph}


def restored(form: str, data: Any, name: str, call_id: str) -> Any:
    """Return what ``stored`` was given, as the answer to another call. None for another host's form."""
    from langchain_core.messages import ToolMessage

    if form == "value":
        content = data if isinstance(data, str) or _is_blocks(data) else json.dumps(data, ensure_ascii=False)
        return ToolMessage(content, name=name, tool_call_id=call_id)
    if form == "message":
        return ToolMessage(**data, name=name, tool_call_id=call_id)
    if form != "command":
        return None
    from langgraph.types import Command

    update = {**data["update"], "messages": [restored("message", data["message"], name, call_id)]}
    return Command(update=update, goto=data["goto"], graph=data["graph"])


def _is_written_out(message: object) -> bool:
    """LangGraph also takes a message as a dict."""
    if not isinstance(message, dict):
        return False
    return "tool" in (message.get("role"), message.get("type")) and {"tool_call_id", "content"} <= message.keys()


def _is_blocks(content: object) -> bool:
    return isinstance(content, list) and all(isinstance(block, dict) and "type" in block for block in content)
