"""A decorated function inside a LangChain run: finding its place there, and answering a model."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from acc_guard._decorators.options import Options
from acc_guard._decorators.target import FunctionTarget
from acc_guard._failures.returned import is_failure
from acc_guard._faults import fail_open
from acc_guard._guard import healer_for
from acc_guard._healing.call import GuardedCall
from acc_guard._healing.frames import Frame
from acc_guard._healing.outcome import Ending, Outcome
from acc_guard._healing.tool import Tool
from acc_guard._langchain import results, runs, tools
from acc_guard._langchain.messages import error_message, with_notes

if TYPE_CHECKING:
    from langchain_core.tools import BaseTool


def as_known_to_model(tool: Tool, options: Options, host: "BaseTool") -> Tool:
    parameters = tools.parameters_of(host) or tool.parameters
    return replace(tool, name=options.name or host.name, parameters=parameters, hints=tools.hints_of(host))


def open_call(
    target: FunctionTarget, options: Options, host: "BaseTool | None", around: Frame | None, config: runs.Config
) -> GuardedCall:
    """``host`` is the tool whose body the function is, if it is one."""
    around = runs.innermost_frame(config, around)
    healer = healer_for(options.guard, around)
    messages = () if around and around.opened and around.call_id else runs.messages_of(config)
    target.config, target.listeners = config, runs.watchers_of(config)
    if host is not None:
        target.host, target.host_name, target.origin = host, host.name, None
        target.tool = as_known_to_model(target.tool, options, host)
        call_id = (config.get("metadata") or {}).get("lc_tool_call_id")
        if call_id and _answers_the_model(host.name, call_id, around, messages):
            target.for_model, target.call_id, target.batch = True, call_id, runs.batch_of(config)
    call = GuardedCall.inside(around, target, healer, runs.task_for(healer, around, config, messages))
    outer = around.opened if around else None
    if outer and host is not None and outer.heir is None and outer.target.host_name == host.name:
        call.take_over(outer)
    return call


def as_tool_message(call: GuardedCall, target: FunctionTarget, ending: Ending) -> Any:
    assert target.host is not None
    assert target.call_id is not None
    # Another layer of ours would end the run by itself.
    if ending.ends_run and ending.escalation and target.config and not (call.outer or target.listeners):
        from acc_guard._langchain.ending import end_at_next_call

        with fail_open("ending a looping run"):
            end_at_next_call(target.config, target.host.name, ending.escalation)
    value = ending.outcome.value if ending.outcome else None
    artifact = value[1] if target.has_artifact and isinstance(value, tuple) and len(value) == 2 else None
    own = results.message_in(value, target.call_id) if results.is_output(value) else None
    ending = replace(ending, outcome=Outcome(own)) if own else ending
    message = error_message(
        ending, name=target.host.name, call_id=target.call_id, task_id=call.task.id, artifact=artifact
    )
    if own:
        return results.replacing(value, own, message)
    return (message, None) if target.has_artifact else message


def refusal(function: Any, instance: object, ending: Ending, around: Frame | None, config: runs.Config) -> Any:
    """The error message for a function that a model has called, or None when its caller is code."""
    host, call_id = tools.calling_tool(function, instance), (config.get("metadata") or {}).get("lc_tool_call_id")
    if host is None or not call_id or not _answers_the_model(host.name, call_id, around, runs.messages_of(config)):
        return None
    message = error_message(ending, name=host.name, call_id=call_id, task_id=around.task.id if around else "")
    return (message, None) if host.response_format == "content_and_artifact" else message


def warned(function: Any, instance: object, value: Any, notes: Sequence[str], config: runs.Config) -> Any:
    """The value with notes, if the function is the body of the tool that the model called."""
    host, call_id = tools.calling_tool(function, instance), (config.get("metadata") or {}).get("lc_tool_call_id")
    asked = tools.requested_call(runs.messages_of(config), call_id) if call_id else None
    # A note would hide a returned error from the layers around this one.
    if host is None or asked is None or asked["name"] != host.name or is_failure(value):
        return value
    return noted(value, notes, has_artifact=host.response_format == "content_and_artifact")


def noted(value: Any, notes: Sequence[str], *, has_artifact: bool) -> Any:
    with fail_open("adding a note"):
        if has_artifact and isinstance(value, tuple) and len(value) == 2:
            return with_notes(value[0], notes), value[1]
        return with_notes(value, notes)
    return value


def _answers_the_model(name: str, call_id: str, around: Frame | None, messages: Any) -> bool:
    """A tool that another tool invokes inherits that one's call id, but answers to its code."""
    if around is not None and any(frame.call_id == call_id and not frame.opened for frame in around.lineage()):
        return False
    if around is not None and around.opened and around.call_id:
        return around.opened.target.host_name == name
    asked = tools.requested_call(messages, call_id)
    return asked is None or asked["name"] == name
