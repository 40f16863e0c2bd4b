"""Translates the model's side of a pydantic-ai run: its errors, its missing results and its streamed answer."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Any

from pydantic_ai import RunContext
from pydantic_ai.exceptions import RetryModelRequest
from pydantic_ai.messages import (
    ModelMessage,
    ModelRequest,
    ModelResponse,
    TextPart,
    ToolReturnPart,
    UserPromptPart,
    repair_messages,
)
from pydantic_ai.models import (
    CompletedStreamedResponse,
    Model,
    ModelRequestContext,
    ModelRequestParameters,
    StreamedResponse,
)
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.settings import ModelSettings

from acc_guard import _clock
from acc_guard._faults import fail_open
from acc_guard._guard.model_requests import Rewrite, Shortened, Tries, missing_results, without_own_retries
from acc_guard._guard.run import Run
from acc_guard._healing.drivers import off_loop


class Requests:
    """Follows the requests of one run. pydantic-ai reports an error only while it has streamed nothing."""

    def __init__(self, run: Run) -> None:
        self._run, self._shortened = run, Shortened()
        self._known: dict[str, str] | None = None
        self._tries: Tries | None = None
        self._whole: list[ModelMessage] = []

    async def prepared(self, request: ModelRequestContext) -> ModelRequestContext:
        with fail_open("preparing a request to the model"):
            if self._known is None:
                parts = (part for message in repair_messages(request.messages) for part in message.parts)
                is_missing = any(isinstance(part, ToolReturnPart) and part.outcome == "interrupted" for part in parts)
                self._known = (await off_loop(missing_results, self._run) if is_missing else None) or {}
            if self._tries is None:
                self._tries = Tries(self._run, request.model.model_name, self._shortened, _clock.current.monotonic())
            self._whole = repair_messages(request.messages) if self._known else request.messages
            if self._known or self._shortened:
                return replace(request, messages=self._with_results(self._shortened.rewrite))
        return request

    async def retry(self, request: ModelRequestContext, error: Exception) -> None:
        """Raise ``RetryModelRequest``, unless the error stands."""
        may_write = bool(request.model_request_parameters.native_tools)
        if self._tries and (wait := self._tries.after(error, self._with_results, may_write=may_write)) is not None:
            await _clock.current.asleep(wait)
            model = request.model.wrapped if isinstance(request.model, CheckedModel) else request.model
            same = model
            with fail_open("retrying the model"):
                model = without_own_retries(model)
            raise RetryModelRequest(None if model is same else model)

    def begin(self) -> None:
        """Begin a step, which shows that the last one's request has worked."""
        if self._tries:
            self._tries.worked()
        self._tries = None

    def _with_results(self, rewrite: Rewrite) -> list[ModelMessage]:
        def rewritten(part: Any) -> Any:
            if not isinstance(part, ToolReturnPart):
                return part
            if part.outcome == "interrupted":
                return replace(part, content=(self._known or {}).get(part.tool_call_id, part.content))
            whole = part.model_response_str(wrap_if_error=False)
            text = rewrite(part.tool_call_id, whole)
            return part if text is whole else replace(part, content=[text, *part.files] if part.files else text)

        return [
            replace(each, parts=list(map(rewritten, each.parts))) if isinstance(each, ModelRequest) else each
            for each in self._whole
        ]


class CheckedModel(WrapperModel):
    """Streams each reply only when it is whole, and an answer in words only when it has been checked."""

    def __init__(
        self, model: Model, ctx: RunContext[Any], run: Run, review: Callable[[str], Awaitable[str | None]]
    ) -> None:
        super().__init__(model)
        self._ctx, self._run, self._review = ctx, run, review

    @asynccontextmanager
    async def request_stream(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
        run_context: RunContext[Any] | None = None,
    ) -> AsyncIterator[StreamedResponse]:
        asked = model_request_parameters
        while True:
            reply = await self.wrapped.request(messages, model_settings, asked)
            if not _is_an_answer(reply, asked):
                break
            if not (feedback := await self._review(reply.text or "")):
                if warning := self._run.warning:
                    *before, last = reply.parts
                    assert isinstance(last, TextPart)
                    reply = replace(reply, parts=[*before, replace(last, content=f"{last.content}\n\n{warning}")])
                break
            instructions = getattr(messages[-1], "instructions", None)
            self._ctx.usage.incr(reply.usage)
            self._ctx.usage.requests += 1
            messages = [*messages, reply, ModelRequest(parts=[UserPromptPart(feedback)], instructions=instructions)]
        yield CompletedStreamedResponse(reply, model_request_parameters=asked, replay_events=True)


def _is_an_answer(reply: ModelResponse, asked: ModelRequestParameters) -> bool:
    in_words = asked.allow_text_output and asked.output_object is None
    return in_words and not reply.tool_calls and bool(reply.parts) and isinstance(reply.parts[-1], TextPart)
