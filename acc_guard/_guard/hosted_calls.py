"""Defines a model's call of a tool in a host whose adapter runs the tool."""

import json
import re
from abc import abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any, Literal

from acc_guard._failures.classify import output_of
from acc_guard._failures.returned import is_failure
from acc_guard._faults import fail_open
from acc_guard._guard.core import Core
from acc_guard._guard.default import core_for
from acc_guard._guard.function_calls import Guarded, guarded_of
from acc_guard._healing import advice
from acc_guard._healing.call import GuardedCall
from acc_guard._healing.cycle import heal, is_no_call
from acc_guard._healing.drivers import Flow
from acc_guard._healing.parameters import Arguments, parameters_in, safe_name
from acc_guard._healing.policy import Step
from acc_guard._healing.target import CallResult, Outcome, RawFailure, Target, secret_named
from acc_guard._healing.task import Frame, TaskState
from acc_guard._healing.tool import Tool
from acc_guard._healing.writes.conversation import Past
from acc_guard._memory import reminders

# How the SDKs for Python, TypeScript and Go word it. A tool's own data fails validation under another name.
_TURNED_AWAY = re.compile(
    r"(?i)validation errors? for (?:\w+Arguments|call\[)|input validation error|invalid (?:arguments|param)"
    r"|validating .arguments.|-32602"
)


class HostedCall(Target):
    """Represents one call for the healing cycle.

    An adapter implements ``run`` and sets ``call_id``. It may also set ``tools``, and override ``is_turned_away``.
    """

    for_model = drops_unknown = True
    reviewed: Literal["never", "always", "sometimes"] = "never"
    """This says when the host asks a person before the tool runs."""
    other_tools: Collection[str] = ()
    context: object = None
    """The host hands this to its tools, and it may hold secrets."""
    mistake: RawFailure | None = None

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
            self.expects_inner_call, self.inner_function = True, self.decorator.function
            # Fallbacks and narrowing are the decorator's: only it can call a fallback, and it sees the real result.
            own = replace(self.decorator.tool, parameters=self.tool.parameters, hints=hints, fallbacks=(), narrow=None)
            self.tool = replace(own, name=self.decorator.options.name or self.tool.name)
        self.history: Callable[[], Past] = Past
        self.tools: Callable[[], Iterable[Tool]] = tuple
        arguments = parsed_arguments(written)
        self.arguments = arguments or {}
        if arguments is None:
            self.mistake = RawFailure(None, failure=advice.unparsable(self.tool.name, self.tool.parameters))

    @abstractmethod
    def run(self, arguments: Arguments) -> Any:
        """Run the host's tool. Under ``Run.call`` it is awaited, so it must be async even where the tool is not."""

    def is_turned_away(self, error: Exception, arguments: Arguments) -> bool:
        """Return whether the error says that the arguments were invalid, so that the tool's body never ran."""
        return False

    def past(self) -> Past:
        return self.history()

    def offered(self) -> Iterable[Tool]:
        return self.tools()

    def known_mistake(self) -> RawFailure | None:
        return self.mistake

    def diagnose(self, outcome: Outcome, arguments: Arguments) -> RawFailure | None:
        if self.mistake and is_no_call(self.mistake):  # It gets this far only while the guard observes.
            return self.mistake
        if outcome.error is not None:
            return RawFailure(outcome.error, invalid=self.is_turned_away(outcome.error, arguments))
        content = self.content(outcome.value)
        return RawFailure(content, is_inferred=True) if not self.expects_inner_call and is_failure(content) else None

    def reported(self, evidence: object, arguments: Arguments) -> RawFailure:
        """Return the failure that a server has put into words. A lenient one may have run a call that is invalid."""
        parameters = self.tool.parameters
        if parameters is None or parameters.accepts(arguments):
            return RawFailure(evidence)
        return RawFailure(evidence, invalid=bool(_TURNED_AWAY.search(output_of(evidence, limit=1000))))

    def secrets(self) -> Arguments:
        return {**super().secrets(), **secret_named(self.context)}

    def bypasses_approval(self, step: Step) -> bool:
        if step.fallback:
            return step.fallback.name in self.other_tools
        if self.reviewed == "never" or step.action == "retry":
            return False
        # A person approved these values. A condition has not seen the repaired call at all.
        return not step.lossless or self.reviewed == "sometimes"


def parsed_arguments(written: object) -> Arguments | None:
    if isinstance(written, str):
        try:
            written = json.loads(written.strip() or "{}")
        except (ValueError, RecursionError):
            return None
    return {} if written is None else written if isinstance(written, Mapping) else None


def open_call(
    target: Target, decorator: Guarded | None, core: Core, task: TaskState, around: Frame | None
) -> GuardedCall:
    """Open a call in a task. A decorator's own guard heals its tool, and the adapter's rules hold all the same."""
    own = decorator and decorator.options.guard
    call = GuardedCall(target, core_for(own, None) if own else core, task, around)
    if call.healer is not core:
        call.rule_sources.append(core)
    if task.unrepaired and repr((target.host_name, target.arguments)) in task.unrepaired:
        call.history.would = "repair"  # Repaired, it would not have failed, so nothing more would have been done.
    return call


def running(call: GuardedCall) -> Flow[CallResult]:
    """Run a call, and return its result with the notes of all layers, since a decorator inside it adds none."""
    call_result = yield from heal(call)
    if call_result.escalation:
        return call_result
    return reminded(call, replace(call_result, notes=tuple(call.history.notes)))


def reminded(call: GuardedCall, call_result: CallResult) -> CallResult:
    """Add the instructions that name this call, and for which the briefing had no room."""
    if call.task.reminders and not (call_result.escalation or call.settings.only_observes):
        with fail_open("giving an instruction"):
            if note := reminders.take(call.task.reminders, call.target.host_name or call.tool.name, call.command):
                return replace(call_result, notes=(*call_result.notes, note))
    return call_result
