"""Defines a model's call of a tool in a host whose adapter runs the tool, and the tasks of an MCP server's clients."""

import hashlib
import json
import math
import re
from collections import deque
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any, Literal, NamedTuple
from weakref import WeakKeyDictionary

from acc_guard import _clock
from acc_guard._failures.classify import output_of
from acc_guard._failures.returned import is_failure
from acc_guard._guard.core import Core
from acc_guard._guard.default import core_for
from acc_guard._guard.function_calls import Guarded, guarded_of
from acc_guard._healing import advice
from acc_guard._healing.call import GuardedCall
from acc_guard._healing.cycle import heal
from acc_guard._healing.drivers import adrive
from acc_guard._healing.parameters import Arguments, parameters_in, safe_name
from acc_guard._healing.policy import Step
from acc_guard._healing.target import CallResult, Outcome, RawFailure, Target, secret_named
from acc_guard._healing.task import Frame, TaskState
from acc_guard._healing.tool import Tool
from acc_guard._healing.writes.conversation import Past
from acc_guard._records.codec import digest

# How the SDKs for Python, TypeScript and Go word it. A tool's own data fails validation under another name.
_TURNED_AWAY = re.compile(
    r"(?i)validation errors? for (?:\w+Arguments|call\[)|input validation error|invalid (?:arguments|param)"
    r"|validating .arguments.|-32602"
)


class HostedCall(Target):
    """Represents one call for the healing cycle.

    An adapter adds ``run``, and says which errors mean invalid arguments.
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
        arguments = _parsed(written)
        self.arguments = arguments or {}
        if arguments is None:
            self.mistake = RawFailure(None, failure=advice.unparsable(self.tool.name, self.tool.parameters))

    def is_turned_away(self, error: Exception, arguments: Arguments) -> bool:
        return False

    def past(self) -> Past:
        return self.history()

    def offered(self) -> Iterable[Tool]:
        return self.tools()

    def foresee(self) -> RawFailure | None:
        return self.mistake

    def diagnose(self, outcome: Outcome, arguments: Arguments) -> RawFailure | None:
        if outcome.error is not None:
            return RawFailure(outcome.error, invalid=self.is_turned_away(outcome.error, arguments))
        content = self.content(outcome.value)
        return RawFailure(content, by_looks=True) if not self.expects_inner_call and is_failure(content) else None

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


def _parsed(written: object) -> Arguments | None:
    if isinstance(written, str):
        try:
            written = json.loads(written.strip() or "{}")
        except (ValueError, RecursionError):
            return None
    return {} if written is None else written if isinstance(written, Mapping) else None


def open_call(target: HostedCall, core: Core, task: TaskState, around: Frame | None = None) -> GuardedCall:
    """Open a call in a task. A decorator's own guard heals its tool, and the adapter's rules hold all the same."""
    own = target.decorator and target.decorator.options.guard
    call = GuardedCall(target, core_for(own, None) if own else core, task, around)
    if call.healer is not core:
        call.rule_sources.append(core)
    return call


async def run_call(call: GuardedCall) -> CallResult:
    """Run a call, and return its result with the notes of all layers, since a decorator inside it adds none."""
    call_result = await adrive(heal(call))
    return call_result if call_result.escalation else replace(call_result, notes=tuple(call.history.notes))


# A server never sees where a user's turn begins, so its clients' tasks are renewed by time.

_RECENT_CALLS = 20
_failed_at: WeakKeyDictionary[TaskState, float] = WeakKeyDictionary()
_NAMES_A_CALLER = re.compile(
    r"(?:^|-)(?:authorization|api-?key|(?:access|api|auth)-token|user|email|tenant|account|customer)(?:-?(?:id|name))?$"
)


class Client(NamedTuple):
    name: str
    """It names the client's conversation, and is the same in every process."""
    is_one: bool = True
    """It is false where nothing tells the client from others at its address."""


def client_of(server: str, request: Any) -> Client:
    """Return whoever sent an HTTP request. Over stdio there is no request, and one client."""
    if request is None:
        return Client(f"mcp/{server}")
    headers = getattr(request, "headers", None) or {}
    if session := headers.get("mcp-session-id"):
        return Client(f"mcp/{server}/{digest(session)}")
    # A token is renewed from time to time, and the person for whom it was issued stays.
    token: Any = getattr(getattr(request, "scope", {}).get("user"), "access_token", None)
    if subject := getattr(token, "subject", None):
        return Client(f"mcp/{server}/{digest((token.claims or {}).get('iss'), token.client_id, subject)}")
    signs = sorted(pair for pair in headers.items() if _NAMES_A_CALLER.search(pair[0])) or headers.get("cookie")
    address = getattr(getattr(request, "client", None), "host", None)
    return Client(f"mcp/{server}/{_slow_digest(ascii(signs), str(address))}", is_one=bool(signs))


async def serve(core: Core, instance: str, client: Client, target: HostedCall, scope: str | None = None) -> CallResult:
    """Run a call in its client's own task, which ends with this ``instance`` of the server."""
    task, limits = core.tasks.get(digest(instance, client.name), scope), core.settings.mcp
    target.thread, target.hold_seconds, task.seconds = client.name, limits.hold_seconds, limits.task_seconds
    if task.journal is None:
        # After a restart, a look-up may come before this process knows of the write that it is about.
        task.journal = deque(maxlen=_RECENT_CALLS)
    if task in _failed_at and _clock.current.monotonic() - _failed_at[task] >= limits.task_seconds:
        del _failed_at[task]
        task.renew()
    call = open_call(target, core, task)
    if not (client.is_one or task.named_scope(core.settings)):
        # The same write may be another person's, who must not get the first one's result in place of their own.
        task.seconds, target.is_anonymous = -math.inf, True
    try:
        return await run_call(call)
    finally:
        if call.history.failures or task.met:
            _failed_at.setdefault(task, _clock.current.monotonic())


@lru_cache(maxsize=1000)
def _slow_digest(credential: str, address: str) -> str:
    """Hash a credential slowly, since the result is stored and a quick hash of a password could be guessed."""
    return hashlib.pbkdf2_hmac("sha256", credential.encode(), address.encode(), 20_000).hex()[:12]
