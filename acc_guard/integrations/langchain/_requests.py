"""Sends one request to the model for the middleware: with a result for every call, and again after an error."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from langchain.agents.middleware import ModelRequest
from langchain.agents.structured_output import StructuredOutputError
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import ToolMessage
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.constants import TAG_NOSTREAM

from acc_guard import _clock
from acc_guard._faults import fail_open
from acc_guard._guard import langchain_messages
from acc_guard._guard.model_requests import NO_RESULT, Rewrite, Shortened, Tries, with_texts, without_own_retries
from acc_guard._guard.run import Run
from acc_guard.integrations.langchain import _deep_agents


class Sending:
    """Represents one request, through all of its tries."""

    _tries: Tries | None = None

    def __init__(self, request: ModelRequest[Any], shortened: Shortened, run: Callable[[], Run]) -> None:
        self._whole, self._shortened, self._run, self._began = request, shortened, run, _clock.current.monotonic()

    @property
    def request(self) -> ModelRequest[Any]:
        if not self._shortened:
            return self._whole
        return self._whole.override(messages=self._with_results(self._shortened.rewrite))

    def wait_after(self, error: Exception) -> float | None:
        """Return how long to wait before the next try, or None if the error stands."""
        # The text of a faulty structured output is the model's own, and says nothing of the provider.
        if langchain_messages.broke_a_stream(error) or isinstance(error, StructuredOutputError):
            return None
        wait, model = None, self._whole.model
        with fail_open("retrying the model"):
            name = getattr(model, "model_name", None) or getattr(model, "model", "")
            self._tries = self._tries or Tries(self._run(), str(name), self._shortened, self._began)
            # deepagents answers an overflow itself, with a summary.
            visit = None if _deep_agents.is_running() else self._with_results
            wait = self._tries.after(error, visit, may_write=any(map(_is_the_providers, self._whole.tools)))
            if wait is not None:
                self._whole = self._whole.override(model=without_own_retries(model))
        return wait

    def worked(self) -> None:
        if self._tries:
            self._tries.worked()

    def _with_results(self, rewrite: Rewrite) -> list[Any]:
        return [
            each.model_copy(update={"content": with_texts(each.content, each.tool_call_id, rewrite)})
            if isinstance(each, ToolMessage)
            else each
            for each in self._whole.messages
        ]


def _is_the_providers(tool: object) -> bool:
    return isinstance(tool, dict) and tool.get("type", "function") != "function"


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
