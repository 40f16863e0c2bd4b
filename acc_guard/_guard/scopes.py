"""Finds the scope of the code that is running, and reads the ``scope=`` option of a host."""

from collections.abc import Callable
from typing import Any

from acc_guard._config.settings import Settings
from acc_guard._guard import langchain_runs
from acc_guard._healing.task import Healer, around
from acc_guard._healing.threads import scope_outside
from acc_guard._records.codec import ANONYMOUS, checked_scope, is_of_conversation, scope_of_conversation
from acc_guard._records.errors import ConfigError

Scope = str | Callable[[Any], str | None] | None
"""The option is a scope's name, or a function of the host's own context that gives one."""


def checked_option(scope: object) -> Scope:
    if scope is None or callable(scope):
        return scope
    return checked_scope(scope)


def named_by(scope: Scope, context: object) -> str | None:
    """Return the scope that the option names. If a function names nobody, no default scope applies either."""
    if not callable(scope):
        return scope
    if (name := scope(context)) is None:
        return ANONYMOUS
    if not isinstance(name, str):
        raise ConfigError(f"the scope function must return text or None, not {type(name).__name__}")
    return checked_scope(name)


def current(settings: Settings) -> str | None:
    """Return the scope of the task or run that this code is part of, or None outside any."""
    frame, config = around(), langchain_runs.current_config()
    frame = langchain_runs.innermost_frame(config, frame) if config else frame
    if frame and frame.call and frame.call.is_in_conversation:
        return frame.call.scope
    frame = frame if frame and not frame.implicit else None
    task, thread = frame.task if frame else None, frame.thread if frame else None
    if config:
        # A graph's nodes are inside no frame of ours, and know their run only by its state.
        thread = langchain_runs.thread_of(config) or thread
        task = (None if frame and frame.is_in_graph else langchain_runs.task_in_state(config, frame)) or task
    if task is None:
        return (settings.scope or scope_of_conversation(thread)) if thread else None
    return task.scope_in(thread, settings)


def current_or_owner(healer: Healer) -> str:
    return current(healer.settings) or scope_outside(healer)


def inherited(settings: Settings) -> str | None:
    """Return the scope for a task inside another: one that was named is handed down, and a conversation's is not."""
    around = current(settings)
    if around is None or around == settings.scope:
        return None
    return (ANONYMOUS if settings.scope else None) if is_of_conversation(around) else around
