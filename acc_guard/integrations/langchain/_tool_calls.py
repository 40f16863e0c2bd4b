"""Guarding one call in a ToolNode, for the middleware and for hand-built graphs."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from langchain_core.messages import ToolMessage
from langgraph.prebuilt.tool_node import ToolCallRequest

from acc_guard._decorators.guarded import guarded_of
from acc_guard._faults import fail_open
from acc_guard._guard import Guard, healer_for
from acc_guard._healing import frames
from acc_guard._healing.call import GuardedCall
from acc_guard._healing.cycle import heal
from acc_guard._healing.drivers import adrive, drive
from acc_guard._healing.outcome import Ending, Outcome
from acc_guard._healing.task import TaskState
from acc_guard._langchain import runs
from acc_guard._langchain.messages import error_message, marker_of, with_notes
from acc_guard._langchain.results import message_in, messages_in, replacing
from acc_guard._langchain.tools import body_that_runs
from acc_guard._scoping import Scope, named_by
from acc_guard.integrations.langchain._tool_target import Handler, ToolTarget


def guard_call(guard: Guard | None, scope: Scope, request: ToolCallRequest, handler: Handler) -> Any:
    call = _open(guard, scope, request, handler, is_async=False)
    return _answer(call, request, drive(heal(call)))


async def aguard_call(guard: Guard | None, scope: Scope, request: ToolCallRequest, handler: Handler) -> Any:
    call = _open(guard, scope, request, handler, is_async=True)
    return _answer(call, request, await adrive(heal(call)))


def _open(
    guard: Guard | None, scope: Scope, request: ToolCallRequest, handler: Handler, *, is_async: bool
) -> GuardedCall:
    """After a fault the call is still guarded, knowing less."""
    config, around = request.runtime.config, frames.around()
    healer, task = healer_for(guard, None if guard else runs.innermost_frame(config, around)), None
    state = request.state if isinstance(request.state, Mapping) else {}
    named = named_by(scope, request.runtime) or state.get(runs.SCOPE_KEY)
    with fail_open("finding the task"):
        task = runs.task_for(healer, around, config, messages_in(request.state), state.get(runs.TASK_KEY), named)
    if task is None:
        task = TaskState()
        task.scope = named
    target, ours = ToolTarget(request, handler), healer
    if request.tool is not None:
        with fail_open("reading a tool"):
            guarded = guarded_of(body_that_runs(request.tool, is_async=is_async))
            if guarded and guarded.options.guard:
                healer = healer_for(guarded.options.guard, around)
            target.describe(request.tool, guarded)
    call = GuardedCall(target, healer, task, around)
    if ours is not healer:
        call.rulers.append(ours)
    return call


def _answer(call: GuardedCall, request: ToolCallRequest, ending: Ending) -> Any:
    outcome = ending.outcome
    if outcome and outcome.error is None and not (ending.escalation or ending.notes):
        return outcome.value
    name, call_id = request.tool_call["name"], request.tool_call["id"] or ""
    if ending.aborts_run:
        raise dataclasses.replace(ending, outcome=None).as_exception()
    result = outcome.value if outcome else None
    message = message_in(result, call_id)
    if ending.escalation and marker_of(message):
        return result  # The decorator has written it.
    if ending.escalation:
        failed = dataclasses.replace(ending, outcome=Outcome(message))
        new = error_message(failed, name=name, call_id=call_id, task_id=call.task.id)
    elif outcome and outcome.error is not None:
        # The guard has had a fault. Even so, the call gets an answer, and one that can hold no secret.
        return ToolMessage(f"Error: {type(outcome.error).__name__}", name=name, tool_call_id=call_id, status="error")
    elif message is None:
        return result
    else:
        new = with_notes(message, ending.notes)
    return new if message is None else replacing(result, message, new)
