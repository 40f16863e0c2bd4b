"""Finding and replacing the message in what a ToolNode's handler returns."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.messages import ToolMessage


def messages_in(state: object) -> Sequence[Any]:
    messages = state.get("messages") if isinstance(state, Mapping) else getattr(state, "messages", state)
    return messages if isinstance(messages, list) else ()


def message_in(result: object, call_id: str | None) -> ToolMessage | None:
    """A tool may answer with a message, a Command that holds one, or a list of those."""
    if isinstance(result, ToolMessage):
        return result
    parts = result if isinstance(result, list) else messages_in(getattr(result, "update", None))
    found = (message_in(part, call_id) for part in parts)
    return next((message for message in found if message and message.tool_call_id == call_id), None)


def replacing(result: Any, old: ToolMessage, new: ToolMessage) -> Any:
    if result is old:
        return new
    if isinstance(result, list):
        return [replacing(part, old, new) for part in result]
    update = getattr(result, "update", None)
    if isinstance(update, dict) and "messages" in update:
        return dataclasses.replace(result, update={**update, "messages": replacing(update["messages"], old, new)})
    return dataclasses.replace(result, update=replacing(update, old, new)) if isinstance(update, list) else result
