"""Tool messages that carry the guard's words to the model."""

import json
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from acc_guard._healing import advice
from acc_guard._healing.outcome import Ending
from acc_guard._healing.task import new_id

if TYPE_CHECKING:
    from langchain_core.messages import AIMessage, ToolMessage

# In response_metadata, which is saved with the thread and never sent to a model.
_MARKER = "acc_guard"


def marker_of(message: object) -> Mapping[str, Any]:
    marker = (getattr(message, "response_metadata", None) or {}).get(_MARKER)
    return marker if isinstance(marker, Mapping) else {}


def is_from_user(message: Any) -> bool:
    """Summaries and other middleware's feedback carry lc_source: the user did not type them."""
    return getattr(message, "type", None) == "human" and "lc_source" not in message.additional_kwargs


def error_message(ending: Ending, *, name: str, call_id: str, task_id: str, artifact: object = None) -> "ToolMessage":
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
