"""Telling a call whose arguments were cut off from a whole one.

LangChain closes the open brackets of a streamed call and drops the text that arrived, so `{"amount": 4` looks like a
whole call for 4. A missing finish reason proves nothing, since some providers never send one. The text of the chunks
does, and only a callback sees it.
"""

import json
import sys
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from contextvars import ContextVar
from functools import cache
from typing import Any

from acc_guard._faults import fail_open
from acc_guard._healing.cut_off import STOPPED_EARLY, cut_call
from acc_guard._healing.outcome import Trouble
from acc_guard._healing.tool import Tool
from acc_guard._records.codec import digest

# In response_metadata, so that a run which resumes in another process still knows.
_CUT = "acc_guard_cut_calls"
_MAX_STREAMS = 1000
_cut_lately: deque[str] = deque(maxlen=100)
"""Whoever calls ``model.stream`` joins the chunks into a message of their own, which cannot be marked."""


def trouble_with(messages: Sequence[Any], call_id: str | None, tool: Tool) -> Trouble | None:
    """The reason not to run this call of the latest reply, if its arguments may be cut off."""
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
                self._chunks.setdefault(run_id, []).append(message)
                if len(self._chunks) > _MAX_STREAMS:  # A cancelled stream may report no end.
                    self._chunks.pop(next(iter(self._chunks)), None)

        def on_llm_error(self, error: BaseException, *, run_id: object, **_: Any) -> None:
            self._chunks.pop(run_id, None)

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
    """A call that a person has edited since is another one, and runs."""
    return digest(call["id"], call["name"], json.dumps(call["args"], sort_keys=True, default=str))
