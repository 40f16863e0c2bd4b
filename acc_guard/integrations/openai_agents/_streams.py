"""Defines a streamed result that keeps the final answer back until it has been checked."""

from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

import wrapt
from agents import MaxTurnsExceeded, RawResponsesStreamEvent, RunResultStreaming, StreamEvent
from openai.types.responses import ResponseTextDeltaEvent

from acc_guard._guard.run import Run

_GOES_ON = ("tool_output", "handoff_requested", "handoff_occured")


class CheckedStream(wrapt.ObjectProxy):  # type: ignore[type-arg]
    """Stands for the SDK's result, and for that of the next run once an answer has been sent back."""

    def __init__(
        self,
        result: RunResultStreaming,
        run: Run,
        go_on: Callable[[RunResultStreaming, bool], Awaitable[tuple[RunResultStreaming, Callable[[], object]] | None]],
    ) -> None:
        """``go_on`` reviews a result, and may return the next run with a function that joins the two at its end."""
        super().__init__(result)
        self._self_run, self._self_go_on, self._self_is_read = run, go_on, False

    async def stream_events(self) -> AsyncIterator[StreamEvent]:
        if self._self_is_read:
            return
        self._self_is_read = True
        before: tuple[RunResultStreaming, list[StreamEvent], Callable[[], object]] | None = None
        while True:
            result, kept, may_send_back = self.__wrapped__, list[StreamEvent](), True
            try:
                async for event in result.stream_events():
                    kept.append(event)
                    if _shows_no_answer(event):
                        while kept:
                            yield kept.pop(0)
                if before:
                    before[2]()
            except MaxTurnsExceeded:
                if before is None:
                    raise
                # The answer that was sent back is better than none.
                result, kept, may_send_back = before[0], before[1], False
                self.__wrapped__ = result
            if not (following := await self._self_go_on(result, may_send_back)):
                break
            self.__wrapped__, before = following[0], (result, kept, following[1])
        for event in _with_warning(kept, self._self_run.warning if isinstance(result.final_output, str) else None):
            yield event


def _shows_no_answer(event: Any) -> bool:
    """Return whether the run goes on after the events so far. A hosted tool's call is part of the answering reply."""
    if event.type == "run_item_stream_event":
        return event.name in _GOES_ON or getattr(event.item.raw_item, "type", None) == "function_call"
    return bool(event.type == "agent_updated_stream_event")


def _with_warning(events: list[Any], warning: str | None) -> list[Any]:
    deltas = [
        place for place, each in enumerate(events) if isinstance(getattr(each, "data", None), ResponseTextDeltaEvent)
    ]
    if warning and deltas:
        more = events[deltas[-1]].data.model_copy(update={"delta": f"\n\n{warning}"})
        events.insert(deltas[-1] + 1, RawResponsesStreamEvent(more))
    return events
