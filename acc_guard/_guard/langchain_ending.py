"""Ending a run from below the model's node, by replacing the model's next reply."""

from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.outputs import ChatGeneration, LLMResult

from acc_guard._faults import fail_open, log
from acc_guard._guard.langchain_runs import Config, blocked_reply
from acc_guard._healing import advice
from acc_guard._records.call import Escalation


def replace_reply(response: LLMResult, escalation: Escalation, *, calling: str | None = None) -> bool:
    """Put the blocked answer in place of a reply that calls a tool. A model that gives up keeps its own words."""
    generation = response.generations[0][0]
    if not isinstance(generation, ChatGeneration):
        return False
    if not any(calling in (None, call["name"]) for call in getattr(generation.message, "tool_calls", ())):
        return False
    answer = advice.final_answer(escalation)
    log.warning("Ending the run. %s", answer)
    # A callback's return value is ignored, but the caller reads its reply from this same object.
    generation.message, generation.text = blocked_reply(answer), answer
    return True


def end_at_next_call(config: Config, tool: str, escalation: Escalation) -> None:
    """For a run with neither middleware nor handler. A tool has no public way to reach the rest of its run."""
    call = (config.get("configurable") or {}).get("__pregel_call")
    loop = getattr(getattr(call, "keywords", {}).get("schedule_task"), "__self__", None)
    manager = getattr(loop, "manager", None)
    if manager is not None and not any(
        getattr(known, "ends_on", None) == tool for known in manager.inheritable_handlers
    ):
        # A new list, since other runs may share the old one.
        manager.inheritable_handlers = [*manager.inheritable_handlers, _Ender(tool, escalation)]


class _Ender(BaseCallbackHandler):
    run_inline = True

    def __init__(self, tool: str, escalation: Escalation) -> None:
        self.ends_on: str | None = tool
        self._escalation = escalation

    def on_llm_end(self, response: LLMResult, **_: Any) -> None:
        with fail_open("ending a looping run"):
            if self.ends_on and replace_reply(response, self._escalation, calling=self.ends_on):
                self.ends_on = None
