"""Translates the model's side of a run onto the SDK's own retry policy, which never replays a streamed reply."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from agents import Agent, ModelRetrySettings, ModelSettings, RetryDecision, RetryPolicyContext

from acc_guard import _clock
from acc_guard._faults import fail_open
from acc_guard._guard.model_requests import (
    MAX_SHORTENINGS,
    NO_RESULT,
    Rewrite,
    Shortened,
    Tries,
    missing_results,
    with_texts,
)
from acc_guard._guard.run import Run
from acc_guard._healing.drivers import off_loop

# Agents that serve as tools inherit the run's config, and may ask their models at the same time.
_current: ContextVar[tuple[Tries, Callable[[Rewrite], None], Shortened]] = ContextVar("acc_guard_model_request")


class Requests:
    """Follows the requests of one run whose history is not kept by the provider."""

    def __init__(self, run: Run) -> None:
        self._run, self._shortened = run, Shortened()
        self._retry = ModelRetrySettings()
        self._known: dict[str, str] | None = None
        self._has_looked_up = False

    def settings_from(self, given: ModelSettings | None) -> ModelSettings:
        """Return the run's settings with our retry policy, unless its author has set one."""
        if given and given.retry:
            return given
        settings = (given or ModelSettings()).resolve(ModelSettings(retry=self._retry))
        self._retry = settings.retry or self._retry
        return settings

    async def prepared(self, agent: Agent[Any], items: list[Any]) -> list[Any]:
        """Return the input to send. Its results are copies, since the SDK sends these very objects again."""
        with fail_open("preparing a request to the model"):
            items = [dict(item) if _type_of(item) == "function_call_output" else item for item in items]
            items = await self._with_every_result(items)
            results = [(item, item["output"]) for item in items if _type_of(item) == "function_call_output"]

            def visit(rewrite: Rewrite) -> None:
                for item, whole in results:
                    item["output"] = with_texts(whole, item["call_id"], rewrite)

            if self._shortened:
                visit(self._shortened.rewrite)
            name = agent.model if isinstance(agent.model, str) else getattr(agent.model, "model", "")
            _current.set(
                (Tries(self._run, str(name), self._shortened, _clock.current.monotonic()), visit, self._shortened)
            )
            # The run's settings override the agent's, so they stay empty for an agent that has its own.
            most = self._run.core.settings.recovery.max_retries + MAX_SHORTENINGS
            ours = (None, None) if agent.model_settings.retry else (most, _decide)
            self._retry.max_retries, self._retry.policy = ours
        return items

    def worked(self) -> None:
        if request := _current.get(None):
            request[0].worked()

    async def _with_every_result(self, items: list[Any]) -> list[Any]:
        answered = {item["call_id"] for item in items if _type_of(item) == "function_call_output"}

        def is_lost(item: Any) -> bool:
            # The result of an async call may come in a later turn.
            return _type_of(item) == "function_call" and item["call_id"] not in answered and not item.get("async")

        if not any(map(is_lost, items)):
            return items
        if not self._has_looked_up:
            self._known, self._has_looked_up = await off_loop(missing_results, self._run), True
        if self._known is None:
            return items
        whole: list[Any] = []
        due: list[Any] = []
        for item in items:
            if _type_of(item) != "function_call":  # The calls of one reply must stay together.
                whole, due = whole + due, []
            elif is_lost(item):
                output = self._known.get(item["call_id"], NO_RESULT)
                due.append({"type": "function_call_output", "call_id": item["call_id"], "output": output})
            whole.append(item)
        return whole + due


async def _decide(context: RetryPolicyContext) -> RetryDecision:
    """Decide on a retry. This is no method, since settings may be copied deeply."""
    if (request := _current.get(None)) is None:
        return RetryDecision(retry=False)
    tries, visit, shortened = request
    wait = tries.after(context.error, visit)
    visit(shortened.rewrite)
    if wait:
        await _clock.current.asleep(wait)
    return RetryDecision(retry=wait is not None, delay=0)


def _type_of(item: object) -> object:
    return item.get("type") if isinstance(item, dict) else None
