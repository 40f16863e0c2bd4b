"""A model's call of a tool in a host whose adapter runs the tool."""

import json
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from typing import Literal

from acc_guard._decorators.guarded import Guarded, guarded_of
from acc_guard._failures.classify import output_of
from acc_guard._failures.returned import is_failure
from acc_guard._healing import advice
from acc_guard._healing.outcome import Outcome, Trouble
from acc_guard._healing.parameters import Arguments, parameters_in, safe_name
from acc_guard._healing.policy import Step
from acc_guard._healing.target import Target, secret_named
from acc_guard._healing.tool import Tool
from acc_guard._healing.writes.conversation import Past

# How the SDKs for Python, TypeScript and Go word it. A tool's own data fails validation under another name.
_TURNED_AWAY = re.compile(
    r"(?i)validation errors? for (?:\w+Arguments|call\[)|input validation error|invalid (?:arguments|param)"
    r"|validating .arguments.|-32602"
)


class HostedCall(Target):
    """An adapter adds ``run``, and says which errors mean that the arguments were turned away."""

    for_model = drops_unknown = True
    reviewed: Literal["never", "always", "sometimes"] = "never"
    """When the host asks a person before this tool runs."""
    other_tools: Collection[str] = ()
    context: object = None
    """What the host hands to its tools, which may hold secrets."""
    mistake: Trouble | None = None

    def __init__(
        self,
        name: str,
        written: object,
        schema: object,
        *,
        hints: Mapping[str, object] | None = None,
        function: object = None,
    ) -> None:
        """``written`` is the arguments, or their JSON. ``function`` is the tool's body, which may be decorated."""
        self.host_name = name
        self.tool = Tool(name=safe_name(name), parameters=parameters_in(schema), hints=hints)
        self.decorator: Guarded | None = guarded_of(function)
        if self.decorator and "generator" not in self.decorator.kind:
            self.expects_heir, self.heir_function = True, self.decorator.function
            # Tier 2 is the decorator's: only it can call a fallback, and it sees the real result.
            own = replace(self.decorator.tool, parameters=self.tool.parameters, hints=hints, fallbacks=(), narrow=None)
            self.tool = replace(own, name=self.decorator.options.name or self.tool.name)
        self.history: Callable[[], Past] = Past
        self.tools: Callable[[], Iterable[Tool]] = tuple
        arguments = _parsed(written)
        self.arguments = arguments or {}
        if arguments is None:
            self.mistake = Trouble(None, failure=advice.unparsable(self.tool.name, self.tool.parameters))

    def is_turned_away(self, error: Exception, arguments: Arguments) -> bool:
        return False

    def past(self) -> Past:
        return self.history()

    def offered(self) -> Iterable[Tool]:
        return self.tools()

    def foresee(self) -> Trouble | None:
        return self.mistake

    def diagnose(self, outcome: Outcome, arguments: Arguments) -> Trouble | None:
        if outcome.error is not None:
            return Trouble(outcome.error, invalid=self.is_turned_away(outcome.error, arguments))
        content = self.content(outcome.value)
        return Trouble(content, by_looks=True) if not self.expects_heir and is_failure(content) else None

    def reported(self, evidence: object, arguments: Arguments) -> Trouble:
        """A failure that a server has put into words. A lenient one may have run a call that its schema forbids."""
        parameters = self.tool.parameters
        if parameters is None or parameters.accepts(arguments):
            return Trouble(evidence)
        return Trouble(evidence, invalid=bool(_TURNED_AWAY.search(output_of(evidence, limit=1000))))

    def secrets(self) -> Arguments:
        return {**super().secrets(), **secret_named(self.context)}

    def bypasses_approval(self, step: Step) -> bool:
        if step.fallback:
            return step.fallback.name in self.other_tools
        if self.reviewed == "never" or step.action == "retry":
            return False
        # A person approved these values. A condition has not seen the repaired call at all.
        return not step.lossless or self.reviewed == "sometimes"


def _parsed(written: object) -> Arguments | None:
    if isinstance(written, str):
        try:
            written = json.loads(written.strip() or "{}")
        except (ValueError, RecursionError):
            return None
    return {} if written is None else written if isinstance(written, Mapping) else None
