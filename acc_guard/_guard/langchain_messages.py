"""Reads and writes LangChain's messages: a tool's result, the guard's words in it, and the model's reply."""

import dataclasses
import json
import sys
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from contextvars import ContextVar
from functools import cache
from typing import TYPE_CHECKING, Any

from acc_guard._faults import fail_open, log
from acc_guard._healing import advice
from acc_guard._healing.advice import STOPPED_EARLY, cut_call
from acc_guard._healing.results import has_failed
from acc_guard._healing.target import CallResult, RawFailure
from acc_guard._healing.task import new_id
from acc_guard._healing.tool import Tool
from acc_guard._healing.writes.conversation import Past
from acc_guard._records.call import Escalation
from acc_guard._records.codec import digest

if TYPE_CHECKING:
    from langchain_core.messages import AIMessage, ToolMessage
    from langchain_core.outputs import LLMResult


# In response_metadata, which is saved with the thread and never sent to a model.
_MARKER = "acc_guard"


def marker_of(message: object) -> Mapping[str, Any]:
    marker = (getattr(message, "response_metadata", None) or {}).get(_MARKER)
    return marker if isinstance(marker, Mapping) else {}


def is_from_user(message: Any) -> bool:
    """Return whether a user typed the message. Summaries and other middleware's feedback carry ``lc_source``."""
    return getattr(message, "type", None) == "human" and "lc_source" not in message.additional_kwargs


def error_message(
    call_result: CallResult, *, name: str, call_id: str, task_id: str, artifact: object = None
) -> "ToolMessage":
    from langchain_core.messages import ToolMessage

    marker: dict[str, Any] = {"task": task_id}
    if call_result.ends_run and call_result.escalation:
        marker["answer"] = advice.final_answer(call_result.escalation)
    original = call_result.outcome.value if call_result.outcome else None
    blocks = getattr(original, "content", original)
    # A screenshot of the failure is worth keeping; its text is in the call's result, redacted.
    media = [block for block in blocks if _is_media(block)] if isinstance(blocks, list) else []
    return ToolMessage(
        [*media, {"type": "text", "text": call_result.text}] if media else call_result.text,
        name=name,
        tool_call_id=call_id,
        status="error",
        artifact=artifact if artifact is not None else getattr(original, "artifact", None),
        response_metadata={_MARKER: marker},
    )


def pending_answer(messages: Sequence[Any]) -> str | None:
    """Return the answer that must end the run, if one of the latest tool results calls for it."""
    for message in reversed(messages):
        if getattr(message, "type", None) != "tool":
            break
        if isinstance(answer := marker_of(message).get("answer"), str):
            return answer
    return None


def blocked_reply(text: str) -> "AIMessage":
    from langchain_core.messages import AIMessage

    return AIMessage(text, id=f"acc-guard-{new_id()}", response_metadata={_MARKER: {"outcome": "blocked"}})


def with_notes(result: Any, notes: Sequence[str]) -> Any:
    """Return a tool's result with the notes after it. The result's own content is not touched."""
    from langchain_core.messages import ToolMessage
    from langchain_core.messages.tool import ToolOutputMixin

    text = "\n".join(notes)
    if isinstance(result, ToolMessage):
        return result.model_copy(update={"content": with_notes(result.content, notes)})
    if (
        isinstance(result, list)
        and result
        and all(isinstance(block, dict) and _is_known_block(block) for block in result)
    ):
        return [*result, {"type": "text", "text": text}]
    if isinstance(result, ToolOutputMixin) or (
        isinstance(result, list) and any(isinstance(i, ToolOutputMixin) for i in result)
    ):
        return result
    return f"{_as_text(result)}\n\n{text}"


def _is_known_block(block: Mapping[str, Any]) -> bool:
    return block.get("type") == "text" or _is_media(block)


def _is_media(block: object) -> bool:
    return isinstance(block, dict) and block.get("type") in ("image", "image_url", "audio", "video", "file", "document")


def _as_text(result: object) -> str:
    """Return a result as LangChain would have written it."""
    try:
        return result if isinstance(result, str) else json.dumps(result, ensure_ascii=False)
    except (TypeError, ValueError):
        return str(result)


# Finding, replacing and storing the message in what a tool returns.


def messages_in(state: object) -> Sequence[Any]:
    messages = state.get("messages") if isinstance(state, Mapping) else getattr(state, "messages", state)
    return messages if isinstance(messages, list) else ()


def is_output(value: object) -> bool:
    """Return whether a tool has written its own message, or a Command, in place of a plain value."""
    base = getattr(sys.modules.get("langchain_core.messages.tool"), "ToolOutputMixin", ())
    return isinstance(value[0] if type(value) is list and value else value, base)


def message_in(result: object, call_id: str | None) -> "ToolMessage | None":
    """Return a call's message from a result, which may be a message, a Command that holds one, or a list of those."""
    if getattr(result, "type", None) == "tool":
        return result  # type: ignore[return-value]
    if _is_written_out(result):
        from langchain_core.messages import convert_to_messages

        return convert_to_messages([result])[0]  # type: ignore[list-item, return-value]
    parts = result if isinstance(result, list) else messages_in(getattr(result, "update", None))
    found = (message_in(part, call_id) for part in parts)
    return next((message for message in found if message and message.tool_call_id == call_id), None)


def with_message_replaced(result: Any, old: "ToolMessage", new: "ToolMessage") -> Any:
    if result is old or (_is_written_out(result) and result["tool_call_id"] == old.tool_call_id):
        return new
    if isinstance(result, list):
        return [with_message_replaced(part, old, new) for part in result]
    update = getattr(result, "update", None)
    if isinstance(update, dict) and "messages" in update:
        return dataclasses.replace(
            result, update={**update, "messages": with_message_replaced(update["messages"], old, new)}
        )
    return (
        dataclasses.replace(result, update=with_message_replaced(update, old, new))
        if isinstance(update, list)
        else result
    )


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
    """Return what ``stored`` was given as the answer to another call, or None for another host's form."""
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
    """Return whether this is a tool message written as a dict, which LangGraph also takes."""
    if not isinstance(message, dict):
        return False
    return "tool" in (message.get("role"), message.get("type")) and {"tool_call_id", "content"} <= message.keys()


def _is_blocks(content: object) -> bool:
    return isinstance(content, list) and all(isinstance(block, dict) and "type" in block for block in content)


# The model's replies, and ending a looping run by replacing one.


def reply_of(messages: Sequence[Any], call_id: str | None) -> str | None:
    """Return a name for the model's reply that holds this call. It is the same after a pause."""
    for message in reversed(messages):
        if call_id in (ids := [call["id"] for call in getattr(message, "tool_calls", ())]):
            return str(message.id or ids)
    return None


def past_of(messages: Sequence[Any]) -> Past:
    past = Past()
    for message in messages:
        if is_from_user(message):
            past.add_turn(str(message.text))
        elif getattr(message, "type", None) == "tool" and (asked := past.call(message.tool_call_id)):
            failed = message.status == "error" or has_failed(asked.tool, message.content, asked.arguments)
            past.add_result(asked.id, message.content, has_failed=failed)
        for number, call in enumerate(getattr(message, "tool_calls", ())):
            past.add_call(
                call["id"] or "", call["name"], call["args"], is_new_reply=not number, reply_name=message.id or ""
            )
    return past


def replace_reply(response: "LLMResult", escalation: Escalation, *, calling: str | None = None) -> bool:
    """Put the blocked answer in place of a reply that calls a tool. A model that gives up keeps its own words."""
    from langchain_core.outputs import ChatGeneration

    generation = response.generations[0][0]
    if not isinstance(generation, ChatGeneration):
        return False
    if not any(calling in (None, call["name"]) for call in getattr(generation.message, "tool_calls", ())):
        return False
    answer = advice.final_answer(escalation)
    log.warning("Ending the run. %s", answer)
    # A callback's return value is ignored, but the caller reads its reply from this same object.
    generation.message, generation.text = blocked_reply(answer), answer
    return True


def end_at_next_call(config: Mapping[str, Any], tool: str, escalation: Escalation) -> None:
    """Make the model's next call of this tool end the run, where there is neither middleware nor handler to do so."""
    from langchain_core.callbacks import BaseCallbackHandler

    class ReplyReplacer(BaseCallbackHandler):
        run_inline = True
        ends_on: str | None = tool

        def on_llm_end(self, response: "LLMResult", **_: Any) -> None:
            with fail_open("ending a looping run"):
                if self.ends_on and replace_reply(response, escalation, calling=self.ends_on):
                    self.ends_on = None

    # A tool has no public way to reach the rest of its run.
    call = (config.get("configurable") or {}).get("__pregel_call")
    loop = getattr(getattr(call, "keywords", {}).get("schedule_task"), "__self__", None)
    manager = getattr(loop, "manager", None)
    if manager is not None and not any(
        getattr(known, "ends_on", None) == tool for known in manager.inheritable_handlers
    ):
        # A new list, since other runs may share the old one.
        manager.inheritable_handlers = [*manager.inheritable_handlers, ReplyReplacer()]


# Calls that were cut off. LangChain closes the open brackets of a streamed call and drops the text that arrived, so
# `{"amount": 4` looks like a whole call for 4. A missing finish reason proves nothing, since some providers never send
# one. The text of the chunks does, and only a callback sees it.

# In response_metadata, so that a run which resumes in another process still knows.
_CUT = "acc_guard_cut_calls"
_STREAMED = "_acc_guard_streamed"
_MAX_STREAMS = 1000
_cut_lately: deque[str] = deque(maxlen=100)
"""Whoever calls ``model.stream`` joins the chunks into a message of their own, which cannot be marked."""


def cut_off_failure(messages: Sequence[Any], call_id: str | None, tool: Tool) -> RawFailure | None:
    """Return the reason not to run a call of the latest reply, if its arguments may be cut off."""
    reply = next((message for message in reversed(messages) if getattr(message, "tool_calls", None)), None)
    call = next((call for call in reply.tool_calls if call["id"] == call_id), None) if reply else None
    if reply is None or call is None or (tool.parameters and not tool.parameters.properties):
        return None
    reasons, marked = finish_reasons(reply), reply.response_metadata.get(_CUT) or tuple(_cut_lately)
    was_stopped = reasons & STOPPED_EARLY and call is reply.tool_calls[-1] and not reply.invalid_tool_calls
    return cut_call(tool.name, reasons) if was_stopped or (marked and _fingerprint(call) in marked) else None


def finish_reasons(reply: Any) -> set[str]:
    metadata = reply.response_metadata
    details = metadata.get("incomplete_details")
    reasons = [metadata.get(key) for key in ("finish_reason", "stop_reason", "stopReason", "done_reason", "status")]
    reasons.append(details.get("reason") if isinstance(details, Mapping) else None)
    return {str(reason).lower() for reason in reasons if reason}


def broke_a_stream(error: BaseException) -> bool:
    """Return whether a model raised this after it had streamed a part of its reply."""
    return _STREAMED in vars(error)


def watch_streams() -> None:
    """From now on, read the calls that models stream in this process. Without LangChain this does nothing."""
    if "langchain_core" in sys.modules:
        with fail_open("watching streamed calls"):
            _register()


@cache
def _register() -> None:
    from langchain_core.callbacks import BaseCallbackHandler
    from langchain_core.tracers.context import register_configure_hook

    class StreamReader(BaseCallbackHandler):
        run_inline = ignore_chain = ignore_agent = ignore_retriever = ignore_retry = ignore_custom_event = True

        def __init__(self) -> None:
            self._chunks: dict[object, list[Any]] = {}

        def on_chat_model_start(self, *_: Any, **__: Any) -> None:
            """Without this method LangChain would turn the whole prompt into text for ``on_llm_start``."""

        def on_llm_new_token(self, token: Any, *, chunk: Any = None, run_id: object, **_: Any) -> None:
            if getattr(message := getattr(chunk, "message", None), "tool_call_chunks", None):
                self._begin(run_id).append(message)
            elif token or getattr(message, "content", None) or getattr(message, "additional_kwargs", None):
                self._begin(run_id)

        def on_stream_event(self, event: Any, *, run_id: object, **_: Any) -> None:
            if event["event"].startswith("content-block"):
                self._begin(run_id)

        def _begin(self, run_id: object) -> list[Any]:
            if len(self._chunks) > _MAX_STREAMS:  # A cancelled stream may report no end.
                self._chunks.pop(next(iter(self._chunks)), None)
            return self._chunks.setdefault(run_id, [])

        def on_llm_error(self, error: BaseException, *, run_id: object, **_: Any) -> None:
            if self._chunks.pop(run_id, None) is not None:
                vars(error)[_STREAMED] = True

        def on_llm_end(self, response: Any, *, run_id: object, **_: Any) -> None:
            if (chunks := self._chunks.pop(run_id, None)) or _cut_lately:
                with fail_open("reading a streamed call"):
                    for generations in response.generations:
                        for generation in generations:
                            _mark(getattr(generation, "message", None), chunks)

    # A hook reaches the model of a hand-built graph too, which no middleware wraps.
    reader = StreamReader()
    register_configure_hook(ContextVar("acc_guard_stream_reader", default=reader), inheritable=False)


def _mark(reply: Any, chunks: list[Any] | None) -> None:
    for call in getattr(reply, "tool_calls", ()):
        with suppress(ValueError):
            _cut_lately.remove(_fingerprint(call))
    if reply is None or not chunks:
        return
    joined, has_ended = chunks[0] + chunks[1:], bool(finish_reasons(reply) - {"in_progress"})
    texts = {chunk["id"]: chunk["args"] or "" for chunk in joined.tool_call_chunks}
    # A call with no text is one without arguments, unless the stream stopped there without a word.
    cut = [
        _fingerprint(call)
        for call in joined.tool_calls
        if not _is_whole(texts[call["id"]] or ("{}" if has_ended or call is not joined.tool_calls[-1] else ""))
    ]
    if cut:
        reply.response_metadata[_CUT] = cut
        if hasattr(reply, "tool_call_chunks"):
            _cut_lately.extend(cut)


def _is_whole(text: str) -> bool:
    try:
        json.JSONDecoder(strict=False).raw_decode(text.lstrip())
    except ValueError:
        return False
    return True


def _fingerprint(call: Mapping[str, Any]) -> str:
    """Return a digest of the call. One that a person has edited since has another, and so runs."""
    return digest(call["id"], call["name"], json.dumps(call["args"], sort_keys=True, default=str))
