"""Guards the tools of an agent loop that a program runs itself. ``Task.wrap`` and ``Task.awrap`` lead here."""

import inspect
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from acc_guard._checks.done.contract import Contract
from acc_guard._failures.untrusted import text_of
from acc_guard._faults import fail_open
from acc_guard._guard import history
from acc_guard._guard.core import Core
from acc_guard._guard.decorator_options import Binding, binds, kind_of
from acc_guard._guard.hosted_calls import HostedCall
from acc_guard._guard.langchain_tools import layers_of
from acc_guard._guard.run import Options, Run
from acc_guard._healing import advice
from acc_guard._healing.drivers import Flow, adrive, drive, without_blocking
from acc_guard._healing.parameters import Arguments, Parameters, quote, safe_name
from acc_guard._healing.target import CallResult, Outcome, RawFailure
from acc_guard._healing.task import Frame, new_id
from acc_guard._healing.tool import Tool
from acc_guard._records.errors import ConfigError
from acc_guard._records.verdict import Verdict
from acc_guard._transcripts.entries import Entry

Written = Mapping[str, Any] | str | None


@dataclass(frozen=True, kw_only=True, slots=True)
class Reply:
    """Says how a call through ``Task.wrap`` has ended."""

    ok: bool
    text: str
    """What the model should read: the result as text or JSON, or the error, with what the guard has to add."""
    value: Any = None
    """What the function returned. It is None if the function raised or did not run."""


class InvalidCall(TypeError):
    """The arguments do not fit the function's signature, so it was not called."""


class _Binding(Binding):
    """Keeps from the model the keywords that ``partial`` has fixed, which is how a loop binds a tool to its user."""

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        self.fixed = {name for layer in layers_of(function) if isinstance(layer, partial) for name in layer.keywords}
        whole = self.parameters
        offered = {name: schema for name, schema in whole.properties.items() if name not in self.fixed}
        # The defaults stay whole, since `key` and `verify` may take a fixed value.
        self.parameters = Parameters(
            {**whole.schema, "properties": offered}, defaults=whole.defaults, bound=whole.bound
        )


class _FunctionCall(HostedCall):
    def __init__(self, name: str, written: object, function: Any, binding: _Binding | None, *, checks: bool) -> None:
        super().__init__(name, written, binding and binding.parameters.schema, function=function)
        self.tool = replace(self.tool, parameters=binding.parameters) if binding else self.tool
        self.drops_unknown = False
        self._function, self._binding, self._checks = function, binding, checks

    def run(self, arguments: Arguments) -> Any:
        value = self._bound(arguments)()
        if inspect.iscoroutine(value):
            value.close()
            raise ConfigError(f"`{self.tool.name}` is async, so it needs task.awrap")
        return value

    def _bound(self, arguments: Arguments) -> Callable[[], Any]:
        if self._binding is None:
            raise InvalidCall(f"There is no tool named `{self.tool.name}`.")
        if self.mistake:  # While the guard only observes, nothing else keeps a cut call from running with defaults.
            raise InvalidCall("Invalid arguments: they are no JSON object")
        if fixed := self._binding.fixed & arguments.keys():
            raise InvalidCall(f"Invalid arguments: unknown argument {quote(min(fixed))}")
        args, kwargs = packed = self._binding.pack(arguments)
        problems = self._binding.parameters.problems(arguments)
        if (problems and self._checks) or not binds(self._binding.signature, packed):
            raise InvalidCall(f"Invalid arguments: {'; '.join(problems) or 'they do not fit the function'}")
        return partial(self._function, *args, **kwargs)

    def is_turned_away(self, error: Exception, arguments: Arguments) -> bool:
        return isinstance(error, InvalidCall)


class _AsyncFunctionCall(_FunctionCall):
    async def run(self, arguments: Arguments) -> Any:
        import asyncio

        bound = self._bound(arguments)
        value = bound() if kind_of(self._function) == "coroutine" else await asyncio.to_thread(_in_thread, bound)
        return await value if inspect.isawaitable(value) else value


def _in_thread(function: Callable[[], Any]) -> Any:
    try:
        return function()
    except StopIteration as error:  # It cannot cross from a thread to a future, which would then never end.
        raise RuntimeError("the tool raised StopIteration") from error


class _Tools:
    _call: type[_FunctionCall]

    def __init__(self, core: Core, frame: Frame, functions: object, messages: Sequence[Any] | None) -> None:
        if not isinstance(functions, Mapping):
            raise ConfigError("functions must be a dict of the tools' names and their functions")
        for name, function in functions.items():
            if not (isinstance(name, str) and callable(function)) or "generator" in kind_of(function):
                raise ConfigError(f"functions: {name!r} must be the name of a function that returns its result")
            if self._call is _FunctionCall and kind_of(function) == "coroutine":
                raise ConfigError(f"`{name}` is async, so it needs task.awrap")
        if messages is not None and not isinstance(messages, list):
            raise ConfigError("messages must be the list to which the loop appends its messages")
        self._functions, self._messages = dict(functions), [] if messages is None else messages
        self._bindings = {name: _Binding(function) for name, function in functions.items()}
        self._parameters = {name: binding.parameters for name, binding in self._bindings.items()}
        options = Options(None, None, Contract(), check_done=True, briefing=False, corrections=messages is not None)
        self._run = run = Run(options, core, frame.task, frame)
        run.id, run.thread = frame.task.id, frame.thread or (frame.task.id if frame.task.is_named else None)
        if messages is not None:
            run.conversation = partial(_entries_in, messages)
            with fail_open("reading the conversation"):
                # A call with no result leads to the conversation of its first try, unless its id is only a number.
                unanswered = (each.id for each in (() if run.thread else run.past().calls) if not each.is_answered)
                run.is_resumed = any(not history.is_numbered(history.host_id(id_)) for id_ in unanswered)
            without_blocking(run.record_correction)

    @property
    def blocked(self) -> str | None:
        """The answer with which the loop should end, once the model keeps making refused calls. Until then, None."""
        blocker = self._run.blocker
        return advice.final_answer(blocker.escalation) if blocker and blocker.escalation else None

    @property
    def verdict(self) -> Verdict | None:
        """The verdict on the answer that ``review`` has let through."""
        return self._run.verdict

    def _calling(self, name: str, written: Written, id_: str | None) -> Flow[Reply]:
        if not (isinstance(name, str) and isinstance(id_, str | None)):
            raise ConfigError("a call's name and id must be text")
        run = self._run
        name, arguments = run.repaired(name, written, self._parameters, self._parameters.get)
        checks = not run.core.settings.only_observes
        call = self._call(name, arguments, self._functions.get(name), self._bindings.get(name), checks=checks)
        if name not in self._functions:
            call.mistake = RawFailure(None, failure=advice.unknown_tool(call.tool.name, list(self._functions)))
        call.call_id, call.other_tools, call.tools = id_ or new_id(), self._functions, self._offered
        # An id like `call_0` may come again in the next reply, and is then no replay.
        call.batch = call.reply = self._reply_of(id_) or (id_ if id_ and not history.is_numbered(id_) else new_id())
        return _as_reply((yield from run.calling(call)), is_observed=not checks)

    def _offered(self) -> Iterable[Tool]:
        return (Tool(name=safe_name(name), parameters=each) for name, each in self._parameters.items())

    def _reply_of(self, id_: str | None) -> str | None:
        """Return a name that is equal for the calls of one model reply, if this call is in the latest."""
        asked: list[str] = []
        with fail_open("reading the conversation"):
            # Only the latest reply is read, so that a long history costs nothing.
            for place in reversed(range(len(self._messages) if id_ else 0)):
                entries = list(_entries_in(self._messages[place : place + 1]))
                if any(each.kind in ("human", "prompt") or (asked and each.kind == "result") for each in entries):
                    break
                if calls := [each.call_id for each in entries if each.kind == "call"]:
                    asked, start = calls + asked, place
        return history.distinct_id(asked[0], self._run.id, start) if id_ in asked else None


class Tools(_Tools):
    """Runs a model's tool calls under the guard. Made by ``Task.wrap``."""

    _call = _FunctionCall

    def __call__(self, name: str, arguments: Written = None, id: str | None = None) -> Reply:
        """Run one call, whose arguments are a dict or JSON text. A tool's error is in the reply, and is not raised."""
        return drive(self._calling(name, arguments, id))

    def review(self, answer: object) -> str | None:
        """Check the final answer. Return what to tell the model if it should go back, or None if the turn is over."""
        self._run.verdict = None
        return self._run.review(answer)


class AsyncTools(_Tools):
    """Runs a model's tool calls under the guard, on an event loop. Made by ``Task.awrap``."""

    _call = _AsyncFunctionCall

    async def __call__(self, name: str, arguments: Written = None, id: str | None = None) -> Reply:
        """Run one call, as ``Tools`` does. A function that is not async runs in a thread."""
        return await adrive(self._calling(name, arguments, id))

    async def review(self, answer: object) -> str | None:
        """Check the final answer, as ``Tools.review`` does."""
        self._run.verdict = None
        return await self._run.areview(answer)


def _entries_in(messages: Sequence[Any]) -> Iterable[Entry]:
    from acc_guard._transcripts.message_lists import entries_in

    return entries_in(map(_as_data, list(messages)))


def _as_data(value: Any) -> Any:
    """Return a message without the SDKs' own objects, which a loop may append whole or as its content."""
    if isinstance(value, dict):
        return {key: _as_data(item) if key in ("content", "tool_calls") else item for key, item in value.items()}
    if isinstance(value, list):
        return [_as_data(item) for item in value]
    return value.model_dump(warnings=False) if hasattr(value, "model_dump") else value


def _as_reply(call_result: CallResult, *, is_observed: bool) -> Reply:
    outcome = call_result.outcome or Outcome()
    if call_result.escalation:
        return Reply(ok=False, text=call_result.text, value=outcome.value)
    if outcome.error is not None:
        # Unless it only observes, the guard has had a fault, and cannot say that the error holds no secret.
        kind = type(outcome.error).__name__
        return Reply(ok=False, text=f"{kind}: {text_of(outcome.error)}" if is_observed else kind)
    return Reply(ok=True, text="\n\n".join([_as_text(outcome.value), *call_result.notes]), value=outcome.value)


def _as_text(value: object) -> str:
    if not isinstance(value, str):
        with suppress(Exception):  # It may be cyclic, or have keys that JSON cannot.
            return json.dumps(value, ensure_ascii=False, default=_as_json)
    return text_of(value)


def _as_json(value: Any) -> object:
    return value.model_dump(mode="json") if hasattr(value, "model_dump") else text_of(value)
