"""Finding out which LangChain run, turn and tool call the current code is part of."""

import json
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from acc_guard._failures.returned import has_failed
from acc_guard._healing import advice
from acc_guard._healing import task as frames
from acc_guard._healing.target import CallResult
from acc_guard._healing.task import Frame, Healer, TaskState, new_id
from acc_guard._healing.writes.conversation import Past
from acc_guard._records.call import Escalation
from acc_guard._records.codec import digest
from acc_guard._records.failure import Failure

if TYPE_CHECKING:
    from langchain_core.messages import AIMessage, ToolMessage


# Tool messages that carry the guard's words to the model.

# In response_metadata, which is saved with the thread and never sent to a model.
_MARKER = "acc_guard"


def marker_of(message: object) -> Mapping[str, Any]:
    marker = (getattr(message, "response_metadata", None) or {}).get(_MARKER)
    return marker if isinstance(marker, Mapping) else {}


def is_from_user(message: Any) -> bool:
    """Summaries and other middleware's feedback carry lc_source: the user did not type them."""
    return getattr(message, "type", None) == "human" and "lc_source" not in message.additional_kwargs


def error_message(
    ending: CallResult, *, name: str, call_id: str, task_id: str, artifact: object = None
) -> "ToolMessage":
    from langchain_core.messages import ToolMessage

    marker: dict[str, Any] = {"task": task_id}
    if ending.ends_run and ending.escalation:
        marker["answer"] = advice.final_answer(ending.escalation)
    original = ending.outcome.value if ending.outcome else None
    blocks = getattr(original, "content", original)
    # A screenshot of the failure is worth keeping; its text is in the ending, redacted.
    media = [block for block in blocks if _is_media(block)] if isinstance(blocks, list) else []
    return ToolMessage(
        [*media, {"type": "text", "text": ending.text}] if media else ending.text,
        name=name,
        tool_call_id=call_id,
        status="error",
        artifact=artifact if artifact is not None else getattr(original, "artifact", None),
        response_metadata={_MARKER: marker},
    )


def pending_answer(messages: Sequence[Any]) -> str | None:
    """The answer that must end the run, if one of the latest tool results calls for it."""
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
    """A tool's result with the notes after it. The result's own content is not touched."""
    from langchain_core.messages import ToolMessage
    from langchain_core.messages.tool import ToolOutputMixin

    text = "\n".join(notes)
    if isinstance(result, ToolMessage):
        return result.model_copy(update={"content": with_notes(result.content, notes)})
    if isinstance(result, list) and result and all(isinstance(block, dict) and _is_block(block) for block in result):
        return [*result, {"type": "text", "text": text}]
    if isinstance(result, ToolOutputMixin) or (
        isinstance(result, list) and any(isinstance(i, ToolOutputMixin) for i in result)
    ):
        return result
    return f"{_as_text(result)}\n\n{text}"


def _is_block(block: Mapping[str, Any]) -> bool:
    return block.get("type") == "text" or _is_media(block)


def _is_media(block: object) -> bool:
    return isinstance(block, dict) and block.get("type") in ("image", "image_url", "audio", "video", "file", "document")


def _as_text(result: object) -> str:
    """As LangChain would have written it."""
    try:
        return result if isinstance(result, str) else json.dumps(result, ensure_ascii=False)
    except (TypeError, ValueError):
        return str(result)


# Finding out which LangChain run, turn and tool call the current code is part of.

Config = Mapping[str, Any]

TASK_KEY, SCOPE_KEY = "acc_guard_task", "acc_guard_scope"
"""Where the middleware keeps a turn's task id and scope in the graph's state."""

_modules = sys.modules


class Watcher(ABC):
    """The callback handler, as the layers below it see it."""

    @abstractmethod
    def frame_of(self, run_id: object) -> Frame | None: ...

    @abstractmethod
    def hear(self, failures: Sequence[Failure], escalation: Escalation | None) -> None: ...


def current_config() -> Config | None:
    """The config of the runnable around this code, if there is one."""
    module = _modules.get("langchain_core.runnables.config")
    try:
        config: Config | None = None if module is None else module.var_child_runnable_config.get()
    except AttributeError:  # Another thread is still importing it.
        return None
    return config


def watchers_of(config: Config) -> list[Watcher]:
    callbacks = config.get("callbacks")
    return [handler for handler in getattr(callbacks, "handlers", callbacks) or () if isinstance(handler, Watcher)]


def innermost_frame(config: Config, around: Frame | None) -> Frame | None:
    """A handler cannot reliably set a context variable, so its frames are looked up by run."""
    run_id = getattr(config.get("callbacks"), "parent_run_id", None)
    for watcher in watchers_of(config):
        if (watched := watcher.frame_of(run_id)) is not None and watched.parent is around:
            return watched
    return around


def batch_of(config: Config) -> object:
    """Equal for the tool calls of one model reply."""
    metadata = config.get("metadata") or {}
    step = metadata.get("langgraph_step")
    graph = str(metadata.get("langgraph_checkpoint_ns", "")).rpartition("|")[0]
    checkpoint = (config.get("configurable") or {}).get("checkpoint_map", {}).get(graph)
    return None if step is None else (graph, step, checkpoint)


def messages_of(config: Config) -> Sequence[Any]:
    return messages if isinstance(messages := _in_state(config, "messages"), list) else ()


def turn_in(healer: Healer, state: Mapping[str, Any]) -> tuple[TaskState, str]:
    """Return the task and the scope of the middleware's run that has this state."""
    config, around = current_config() or {}, frames.around()
    task = task_for(healer, around, config, state["messages"], state.get(TASK_KEY), state.get(SCOPE_KEY)) or TaskState()
    if around and around.call and around.task is task:
        return task, around.call.scope
    return task, task.scope_in(thread_of(config), healer.settings)


def task_in_state(config: Config, around: Frame | None) -> TaskState | None:
    """Return a stand-in with the id and the scope of the middleware's task, unless that is the task ``around`` it."""
    task_id, scope = _in_state(config, TASK_KEY), _in_state(config, SCOPE_KEY)
    if not task_id or (around and scope is None):
        return None
    task = TaskState(task_id)
    task.scope = scope
    return task


def _in_state(config: Config, key: str) -> Any:
    """LangGraph has no public way to read the graph's state from inside a tool."""
    read = (config.get("configurable") or {}).get("__pregel_read")
    with suppress(Exception):
        return read(key) if read else None
    return None


def thread_of(config: Config) -> str | None:
    thread = (config.get("configurable") or {}).get("thread_id")
    return None if thread is None else str(thread)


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


def task_for(
    healer: Healer,
    around: Frame | None,
    config: Config,
    messages: Sequence[Any],
    task_id: str | None = None,
    scope: str | None = None,
) -> TaskState | None:
    """An explicit task, else the agent's turn. None when there is neither. A run of another scope shares no task."""
    if scope is None and not task_id and not (around and (around.call or around.is_in_graph)):
        scope = _in_state(config, SCOPE_KEY)
    if around is not None and not around.implicit and scope in (None, around.task.scope):
        return around.task
    if task_id:
        return healer.tasks.get(task_id, scope, _resume)
    asked, replies = _turn_of(messages)
    if not replies:
        return None
    earlier = None if asked else _earlier_task(healer, messages)
    # The same after a pause, and different for each run, even of one reused input message.
    task_id = earlier or _turn_id(str(thread_of(config)), asked and asked.id, replies[-1].id or id(replies[-1]))
    task = healer.tasks.get(task_id, scope)
    task.landmarks.append(replies[0].id)
    return task


_turn_id = lru_cache(maxsize=256)(digest)


def _turn_of(messages: Sequence[Any]) -> tuple[Any, list[Any]]:
    """The user's latest message, if it is still there, and the model's replies since, newest first."""
    replies = []
    for message in reversed(messages):
        kind = getattr(message, "type", None)
        if kind == "ai" or kind == "AIMessageChunk":
            replies.append(message)
        elif is_from_user(message):
            return message, replies
    return None, replies


def _earlier_task(healer: Healer, messages: Sequence[Any]) -> str | None:
    """When a summary has replaced the start of the turn, the messages that it kept lead back to the task."""
    marked = (marker_of(message).get("task") for message in reversed(messages))
    kept = {message.id for message in messages if getattr(message, "id", None)}
    return next((task for task in marked if isinstance(task, str)), None) or healer.tasks.with_landmark(kept)


def new_task_id() -> str:
    """It holds the time, so that a process which resumes the run knows when the task began."""
    return f"{new_id()}-{int(time.time() * 1000)}"


def _resume(task: TaskState) -> None:
    began = task.id.rpartition("-")[2]
    task.started = int(began) / 1000 if began.isdecimal() else task.started
    task.keep_journal()
