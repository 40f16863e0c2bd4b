"""Each contender turns a tool's body, and its fallback if it has one, into a body and middleware."""

import re
from collections.abc import Callable
from typing import Any

import httpx
import stamina
import tenacity
from langchain.agents.middleware import ToolCallLimitMiddleware, ToolErrorMiddleware, ToolRetryMiddleware

from acc_guard import Guard, self_heal
from acc_guard.integrations.langchain import GuardMiddleware

Body = Callable[[str], str]
Setup = tuple[Body, list[Any]]
Contender = Callable[[Body, Body | None, Guard], Setup]


def _no_guard(body: Body, fallback: Body | None, guard: Guard) -> Setup:
    return body, []


def _tool_retry(body: Body, fallback: Body | None, guard: Guard) -> Setup:
    return body, [ToolRetryMiddleware()]


def _tenacity(body: Body, fallback: Body | None, guard: Guard) -> Setup:
    """With the error passed to the model, since otherwise every failure would be a crash."""
    retry = tenacity.retry(stop=tenacity.stop_after_attempt(3), wait=tenacity.wait_exponential(), reraise=True)
    return retry(body), [ToolErrorMiddleware(lambda error, request: f"Error: {error}")]


def _hand_tuned(body: Body, fallback: Body | None, guard: Guard) -> Setup:
    """What a careful engineer writes for this service. It gets as many retries as acc-guard."""
    retrying = stamina.retry(on=_worth_retrying, attempts=4)(body)

    def with_fallback(reference: str) -> str:
        try:
            return retrying(reference)
        except httpx.HTTPError:
            if fallback is None:
                raise
            return fallback(reference)

    return with_fallback, [
        ToolCallLimitMiddleware(run_limit=3, exit_behavior="end"),
        ToolErrorMiddleware(lambda error, request: "Error: " + re.sub(r"\?[^\s']+", "", str(error))),
    ]


def _worth_retrying(error: BaseException) -> bool | float:
    if isinstance(error, httpx.HTTPStatusError):
        if error.response.status_code == 429:
            return float(error.response.headers["Retry-After"])
        return error.response.is_server_error and error.request.method == "GET"
    return isinstance(error, httpx.ConnectError) or (
        isinstance(error, httpx.TransportError) and error.request.method == "GET"
    )


def _acc_guard(body: Body, fallback: Body | None, guard: Guard) -> Setup:
    """Default settings, and no declared effects."""
    return self_heal(body, fallback=fallback, guard=guard) if fallback else body, [GuardMiddleware(guard)]


CONTENDERS: dict[str, Contender] = {
    "no guard": _no_guard,
    "`ToolRetryMiddleware`": _tool_retry,
    "tenacity": _tenacity,
    "hand-tuned": _hand_tuned,
    "acc-guard": _acc_guard,
}
