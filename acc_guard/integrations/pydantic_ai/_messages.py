"""pydantic-ai's messages as a conversation."""

from collections.abc import Container, Iterator, Sequence
from functools import partial

from pydantic_ai.messages import (
    BaseToolCallPart,
    BaseToolReturnPart,
    ModelMessage,
    TextPart,
    UserPromptPart,
)

from acc_guard._records.escalation import MARK
from acc_guard._transcripts.entries import Entry


def paused_turn(messages: Sequence[ModelMessage]) -> ModelMessage | None:
    """The user's latest message, if the model has replied since. Its run's id names the task, where it has one."""
    opening = None
    for message, opens in _with_openings(messages):
        opening = message if opens else opening
    return opening if opening is not None and opening is not messages[-1] else None


def conversation_of(messages: Sequence[ModelMessage], *, without: Container[str]) -> Iterator[Entry]:
    """``without`` the tools that carry structured output, which must not be its own evidence."""
    for number, (message, opens) in enumerate(_with_openings(messages)):
        entry = partial(Entry, conversation="", id=f"{message.run_id}/{number}", part_of=str(number))
        for part in message.parts:
            if isinstance(part, UserPromptPart) and opens:
                texts = [part.content] if isinstance(part.content, str) else part.content
                text = "\n".join(each for each in texts if isinstance(each, str))
                yield entry(kind="human", text=text, at=part.timestamp, key=f"{part.timestamp}/{number}")
            elif isinstance(part, TextPart):
                yield entry(kind="assistant", text=part.content)
            elif isinstance(part, BaseToolCallPart) and part.tool_name not in without:
                yield entry(kind="call", tool=part.tool_name, call_id=part.tool_call_id, arguments=part.args_as_dict())
            # For a call that was interrupted, pydantic-ai makes up a result which says nothing of its outcome.
            elif isinstance(part, BaseToolReturnPart) and part.outcome != "interrupted":
                text, signs = part.model_response_str(wrap_if_error=False), {"isError": part.outcome != "success"}
                yield entry(kind="result", tool=part.tool_name, call_id=part.tool_call_id, text=text, signs=signs)


def _with_openings(messages: Sequence[ModelMessage]) -> Iterator[tuple[ModelMessage, bool]]:
    """A user's part in the middle of a run is ours or a tool's."""
    answered: str | None = None
    for message in messages:
        is_first = message.run_id is None or message.run_id != answered
        yield message, is_first and any(map(_is_the_users, message.parts))
        answered = message.run_id if message.kind == "response" else answered


def _is_the_users(part: object) -> bool:
    return isinstance(part, UserPromptPart) and not str(part.content).startswith(MARK)
