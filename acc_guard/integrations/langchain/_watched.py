"""A tool call as a callback sees it: a name, the inputs, and how it ended."""

from typing import Any

from acc_guard._failures.returned import is_failure
from acc_guard._healing.outcome import Outcome, Trouble
from acc_guard._healing.parameters import Arguments
from acc_guard._healing.target import Target
from acc_guard._healing.tool import Tool


class WatchedTarget(Target):
    observes = True
    expects_heir = True

    def __init__(self, name: str, arguments: Arguments, call_id: str | None, thread: str | None) -> None:
        self.tool = Tool(name=name)
        self.arguments = dict(arguments)
        self.host_name, self.call_id, self.thread = name, call_id, thread

    def diagnose(self, outcome: Outcome, arguments: Arguments) -> Trouble | None:
        if outcome.error is not None:
            return Trouble(outcome.error)
        result = outcome.value
        if getattr(result, "type", None) == "tool":
            if result.status == "error":
                return Trouble(result.content)
            result = result.content
        return Trouble(result, by_looks=True) if is_failure(result) else None

    def content(self, value: Any) -> object:
        return value.content if getattr(value, "type", None) == "tool" else value
