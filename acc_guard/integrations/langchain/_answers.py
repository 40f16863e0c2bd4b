"""Reads a run's final answer and its evidence from the graph's state, and writes the check's reply to it."""

from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.messages import AIMessage, HumanMessage

from acc_guard._guard import check_done
from acc_guard._guard.check_done import Transcript
from acc_guard._guard.langchain_messages import is_from_user
from acc_guard._healing.results import has_failed
from acc_guard._healing.task import CallState, JournalEntry
from acc_guard._healing.tool import Tool

VERDICT_KEY = "guard_verdict"
_SOURCE = "acc_guard"
_SENT_BACK = {"check": "done"}


def final_state(outputs: object) -> Mapping[str, Any] | None:
    """Return any runnable's output as a state with messages, or None when it is no final answer."""
    if isinstance(outputs, Mapping) and not isinstance(outputs.get("messages"), list):
        outputs = outputs.get("output")
    if isinstance(outputs, str | AIMessage):
        outputs = {"messages": [AIMessage(outputs) if isinstance(outputs, str) else outputs]}
    if not isinstance(outputs, Mapping) or not isinstance(outputs.get("messages"), list) or not outputs["messages"]:
        return None
    last = outputs["messages"][-1]
    is_final = (isinstance(last, AIMessage) and not last.tool_calls) or outputs.get("structured_response") is not None
    return outputs if is_final or VERDICT_KEY in outputs else None


def answer_in(state: Mapping[str, Any]) -> str | Mapping[str, Any]:
    """Return the model's last words, or its structured output. A tool's direct result claims nothing."""
    if (structured := state.get("structured_response")) is not None:
        return check_done.answer_of_structured(structured)
    last = state["messages"][-1] if state.get("messages") else None
    return str(last.text) if isinstance(last, AIMessage) else ""


def transcript_of(state: Mapping[str, Any], thread: str | None) -> Transcript:
    messages = list(state["messages"])
    # Structured output arrives as a tool call, which must not be its own evidence.
    is_structured = state.get("structured_response") is not None and getattr(messages[-1], "type", None) == "tool"
    answer_tool = messages[-1].name if is_structured else None
    earlier: list[JournalEntry] = []
    current: list[JournalEntry] = []
    asked: dict[str, Mapping[str, Any]] = {}
    for message in messages:
        kind = getattr(message, "type", None)
        if is_from_user(message):
            earlier, current = earlier + current, []
        elif kind == "tool" and (call := asked.get(message.tool_call_id)):
            failed = message.status == "error" or has_failed(call["name"], message.content, call["args"])
            ended: CallState = "failed" if failed else "ok"
            current.append((Tool(name=call["name"]), (), call["args"], message.content, ended, call["id"], 0.0))
        elif isinstance(message, AIMessage):
            asked.update({call["id"] or "": call for call in message.tool_calls if call["name"] != answer_tool})
    return Transcript(earlier, current, thread=thread)


def sent_back(feedback: str) -> HumanMessage:
    """Return the message that sends an answer back, marked so that nothing takes it for the user's words."""
    return HumanMessage(feedback, additional_kwargs={"lc_source": _SOURCE, "lc_data": dict(_SENT_BACK)})


def times_sent_back(messages: Sequence[Any]) -> int:
    count = 0
    for message in reversed(messages):
        if is_from_user(message):
            break
        if getattr(message, "type", None) == "human":
            count += message.additional_kwargs.get("lc_data") == _SENT_BACK
    return count


def marked_unverified(last: object, mark: str) -> AIMessage:
    """Return the answer with the warning after it, or the warning alone if the run ended on a tool's result."""
    metadata = {_SOURCE: {"outcome": "unverified"}}
    if not isinstance(last, AIMessage):
        return AIMessage(mark, response_metadata=metadata)
    content: Any = last.content
    content = (
        f"{content}\n\n{mark}" if isinstance(content, str) else [*content, {"type": "text", "text": f"\n\n{mark}"}]
    )
    return last.model_copy(update={"content": content, "response_metadata": {**last.response_metadata, **metadata}})
