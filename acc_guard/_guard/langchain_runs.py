"""Finds out which LangChain run, turn and task the current code is part of."""

import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

from acc_guard._guard.langchain_messages import is_from_user, marker_of
from acc_guard._healing.task import Frame, Healer, TaskState, new_id
from acc_guard._records.call import Escalation
from acc_guard._records.codec import digest
from acc_guard._records.failure import Failure

Config = Mapping[str, Any]

TASK_KEY, SCOPE_KEY = "acc_guard_task", "acc_guard_scope"
"""Under these keys the middleware keeps a turn's task id and scope in the graph's state."""

_modules = sys.modules


class Watcher(ABC):
    """Defines the callback handler, as the layers below it see it."""

    @abstractmethod
    def frame_of(self, run_id: object) -> Frame | None: ...

    @abstractmethod
    def note_failures(self, failures: Sequence[Failure], escalation: Escalation | None) -> None: ...


def current_config() -> Config | None:
    """Return the config of the runnable around this code, if there is one."""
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
    """Return the callback handler's frame for this run, or else ``around``. A handler cannot set a context variable."""
    run_id = getattr(config.get("callbacks"), "parent_run_id", None)
    for watcher in watchers_of(config):
        if (watched := watcher.frame_of(run_id)) is not None and watched.parent is around:
            return watched
    return around


def batch_of(config: Config) -> object:
    """Return a value that is equal for the tool calls of one model reply."""
    metadata = config.get("metadata") or {}
    step = metadata.get("langgraph_step")
    graph = str(metadata.get("langgraph_checkpoint_ns", "")).rpartition("|")[0]
    checkpoint = (config.get("configurable") or {}).get("checkpoint_map", {}).get(graph)
    return None if step is None else (graph, step, checkpoint)


def messages_of(config: Config) -> Sequence[Any]:
    return messages if isinstance(messages := _in_state(config, "messages"), list) else ()


def task_in_state(config: Config, around: Frame | None) -> TaskState | None:
    """Return a new task with the id and the scope of the middleware's, unless that is the task ``around`` it."""
    task_id, scope = _in_state(config, TASK_KEY), _in_state(config, SCOPE_KEY)
    if not task_id or (around and scope is None):
        return None
    task = TaskState(task_id)
    task.scope = scope
    return task


def _in_state(config: Config, key: str) -> Any:
    """Read a key of the graph's state from inside a tool, for which LangGraph has no public way."""
    read = (config.get("configurable") or {}).get("__pregel_read")
    with suppress(Exception):
        return read(key) if read else None
    return None


def thread_of(config: Config) -> str | None:
    thread = (config.get("configurable") or {}).get("thread_id")
    return None if thread is None else str(thread)


def task_for(
    core: Healer,
    around: Frame | None,
    config: Config,
    messages: Sequence[Any],
    task_id: str | None = None,
    scope: str | None = None,
) -> TaskState | None:
    """Return the explicit task, else that of the agent's turn, else None. A run of another scope shares no task."""
    if scope is None and not task_id and not (around and (around.call or around.is_in_graph)):
        scope = _in_state(config, SCOPE_KEY)
    if around is not None and not around.implicit and scope in (None, around.task.scope):
        return around.task
    if task_id:
        return core.tasks.get(task_id, scope, _resume)
    asked, replies = _turn_of(messages)
    if not replies:
        return None
    earlier = None if asked else _earlier_task(core, messages)
    # The same after a pause, and different for each run, even of one reused input message.
    task_id = earlier or _turn_id(str(thread_of(config)), asked and asked.id, replies[-1].id or id(replies[-1]))
    task = core.tasks.get(task_id, scope)
    task.host_marks.append(replies[0].id)
    return task


_turn_id = lru_cache(maxsize=256)(digest)


def _turn_of(messages: Sequence[Any]) -> tuple[Any, list[Any]]:
    """Return the user's latest message, if it is still there, and the model's replies since, newest first."""
    replies = []
    for message in reversed(messages):
        kind = getattr(message, "type", None)
        if kind == "ai" or kind == "AIMessageChunk":
            replies.append(message)
        elif is_from_user(message):
            return message, replies
    return None, replies


def _earlier_task(core: Healer, messages: Sequence[Any]) -> str | None:
    """Find the task by the messages that a summary has kept, when it has replaced the start of the turn."""
    marked = (marker_of(message).get("task") for message in reversed(messages))
    kept = {message.id for message in messages if getattr(message, "id", None)}
    return next((task for task in marked if isinstance(task, str)), None) or core.tasks.with_host_mark(kept)


def new_task_id() -> str:
    """Return an id that holds the time, so that a process which resumes the run knows when the task began."""
    return f"{new_id()}-{int(time.time() * 1000)}"


def _resume(task: TaskState) -> None:
    began = task.id.rpartition("-")[2]
    task.started = int(began) / 1000 if began.isdecimal() else task.started
    task.keep_journal()
