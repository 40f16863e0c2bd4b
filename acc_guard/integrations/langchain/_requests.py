"""Changes one request to the model, and never the saved messages."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from langchain.agents.middleware import ModelRequest
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import SystemMessage, ToolMessage
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.constants import TAG_NOSTREAM

from acc_guard._guard.model_requests import NO_RESULT, Rewrite, with_texts
from acc_guard._memory.briefing import HEAD
from acc_guard.integrations.langchain import _deep_agents


def with_briefing(request: ModelRequest[Any], text: str) -> ModelRequest[Any]:
    """Add the briefing to the request, and never to the state, so that no transcript takes it for the user's words."""
    if not text:
        return request
    # Some providers refuse a second system message.
    if request.system_message is None and request.messages and isinstance(first := request.messages[0], SystemMessage):
        return request.override(messages=[_extended(first, text), *request.messages[1:]])
    return request.override(system_message=_extended(request.system_message or SystemMessage(""), text))


def _extended(message: SystemMessage, text: str) -> SystemMessage:
    """Add the text at the end of a system message, so that a cached prefix stays as it is."""
    if HEAD in message.text:  # The author has put `guard.briefing()` there.
        return message
    content: Any = message.content
    if isinstance(content, str):
        return message.model_copy(update={"content": f"{content}\n\n{text}" if content else text})
    return message.model_copy(update={"content": [*content, {"type": "text", "text": f"\n\n{text}"}]})


def with_results(request: ModelRequest[Any], rewrite: Rewrite) -> ModelRequest[Any]:
    messages = [
        each.model_copy(update={"content": with_texts(each.content, each.tool_call_id, rewrite)})
        if isinstance(each, ToolMessage)
        else each
        for each in request.messages
    ]
    return request.override(messages=messages)


def unanswered(messages: Sequence[Any]) -> list[tuple[int, Mapping[str, Any]]]:
    """Return each call that has no result, with the place of its reply."""
    lost: list[tuple[int, Mapping[str, Any]]] = []
    waiting: dict[str, tuple[int, Mapping[str, Any]]] = {}
    for place, message in enumerate(messages):
        kind = getattr(message, "type", None)
        if kind == "tool":
            if message.status != "error" or not _deep_agents.is_placeholder(message):
                waiting.pop(message.tool_call_id, None)
        elif kind == "ai" or kind == "AIMessageChunk":
            for call in message.tool_calls:
                if call["id"] in waiting:  # Some providers number the calls of every reply alike.
                    lost.append(waiting[call["id"]])
                if call["id"]:
                    waiting[call["id"]] = place, call
    return [*lost, *waiting.values()]


def with_every_result(request: ModelRequest[Any], known: Mapping[str, str]) -> ModelRequest[Any]:
    """Put a result right after each call that has none. Providers refuse a request without it."""
    added: dict[int, list[ToolMessage]] = {}
    for place, call in unanswered(request.messages):
        result = ToolMessage(known.get(call["id"], NO_RESULT), name=call["name"], tool_call_id=call["id"])
        added.setdefault(place, []).append(result)
    replaced = {result.tool_call_id for results in added.values() for result in results}
    messages: list[Any] = []
    for place, message in enumerate(request.messages):
        if not (_deep_agents.is_placeholder(message) and getattr(message, "tool_call_id", None) in replaced):
            messages += [message, *added.get(place, ())]
    return request.override(messages=messages)


@contextmanager
def unstreamed(request: ModelRequest[Any]) -> Iterator[ModelRequest[Any]]:
    """Keep the model's reply out of the graph's stream, which then gets the messages that the node returns."""
    config = var_child_runnable_config.get() or {}
    token = var_child_runnable_config.set({**config, "tags": [*config.get("tags", ()), TAG_NOSTREAM]})
    try:
        if isinstance(request.model, BaseChatModel):  # `astream_events` and callbacks take no notice of the tag.
            request = request.override(model=request.model.model_copy(update={"disable_streaming": True}))
        yield request
    finally:
        var_child_runnable_config.reset(token)
