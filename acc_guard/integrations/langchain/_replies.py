"""Model replies whose tool calls cannot be run: unparsable or malformed."""

from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage

from acc_guard._failures.redact import printable, redact
from acc_guard._healing import advice
from acc_guard._healing.cut_off import OUT_OF_TOKENS
from acc_guard._healing.parameters import Parameters, quote
from acc_guard._langchain.cut_calls import finish_reasons
from acc_guard._langchain.tools import is_tool, parameters_of
from acc_guard._records.escalation import Escalation

_MALFORMED = frozenset({"malformed_function_call", "malformed_tool_use"})


def has_faults(reply: AIMessage) -> bool:
    return bool(reply.invalid_tool_calls or (not reply.tool_calls and finish_reasons(reply) & _MALFORMED))


def faults_of(reply: AIMessage, tools: Sequence[Any]) -> list[tuple[str | None, Escalation]]:
    """The id of each call that could not be read, with what the model should be told."""
    calls: list[Mapping[str, Any]] = [*reply.invalid_tool_calls] or [{}]
    choices = {tool.name: parameters_of(tool) for tool in tools if is_tool(tool)}
    ran_out = bool(finish_reasons(reply) & OUT_OF_TOKENS)
    return [(call.get("id"), _escalation(call.get("name"), choices, ran_out=ran_out)) for call in calls]


def feedback(call_id: str | None, escalation: Escalation) -> BaseMessage:
    if call_id:
        return ToolMessage(str(escalation), name=escalation.tool, tool_call_id=call_id, status="error")
    return HumanMessage(str(escalation), additional_kwargs={"lc_source": "acc_guard"})


def _escalation(name: str | None, choices: Mapping[str, Parameters | None], *, ran_out: bool) -> Escalation:
    tool = printable(redact((name or "tool_call")[:80]))
    action = advice.SHORTER if ran_out else None
    if not (ran_out or name in choices):
        action = f"Call one of these tools, with its arguments as valid JSON: {', '.join(map(quote, choices))}."
    failure = advice.unparsable(tool, choices.get(name or ""), action)
    return Escalation(tool=tool, reason="Nothing ran.", next_action=failure.next_action, failure=failure)
