"""Guarding generators. Getting the first item is a call like any other; after that nothing runs again."""

from collections.abc import AsyncGenerator, AsyncIterator, Generator
from contextlib import aclosing, closing
from dataclasses import dataclass
from typing import Any

from acc_guard._decorators.guarded import Guarded
from acc_guard._failures.control_flow import is_control_flow
from acc_guard._healing.call import GuardedCall
from acc_guard._healing.cycle import heal
from acc_guard._healing.drivers import adrive, drive
from acc_guard._healing.outcome import Ending, Outcome


@dataclass(frozen=True, slots=True)
class _Started:
    rest: Any
    first: tuple[Any, ...]
    """The first item, or nothing."""
    result: Any = None

    def __repr__(self) -> str:
        """What the classifier reads when ``failed`` rejects the first item."""
        return "".join(map(str, self.first))


def _start(items: Any) -> _Started:
    rest = _forward(items)
    try:
        return _Started(rest, (next(rest),))
    except StopIteration as stop:
        return _Started(rest, (), stop.value)


def _forward(items: Any) -> Generator[Any, Any, Any]:
    return (yield from items)


async def _astart(items: Any) -> _Started:
    items = await items if hasattr(items, "__await__") else items
    rest = items if isinstance(items, AsyncGenerator) else _aforward(items)
    try:
        return _Started(rest, (await anext(rest),))
    except StopAsyncIteration:
        return _Started(rest, ())


async def _aforward(items: Any) -> AsyncIterator[Any]:
    if hasattr(items, "__aiter__"):
        async for item in items:
            yield item
    else:
        for item in items:
            yield item


class _GuardedStream(Guarded):
    def has_failed(self, result: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
        """A stream's first item is data, unless ``failed`` says otherwise."""
        assert isinstance(result, _Started)
        return bool(self.options.failed and result.first) and super().has_failed(result.first[0], args, kwargs)

    def _started(self, call: GuardedCall, ending: Ending, start_with: Any) -> _Started:
        """The stream to pass on. With ``on_failure="return"`` the escalation's text is its one item."""
        result = self.conclude(call, ending)
        return result if isinstance(result, _Started) else _Started(start_with(()), (result,))

    def _broken_off(self, call: GuardedCall) -> GuardedCall:
        """The same call again, for a failure after the first item: recorded and escalated, never run."""
        call.target.observes = True
        return GuardedCall(call.target, call.healer, call.task, call.parent)


class GuardedGenerator(_GuardedStream):
    def call(
        self, function: Any, instance: object, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Generator[Any, Any, Any]:
        call = self.open(function, instance, (args, kwargs), start=_start)
        started = self._started(call, drive(heal(call)), _forward)
        if not started.first:
            return started.result
        item, thrown = started.first[0], None
        with closing(started.rest) as rest:
            while True:
                try:
                    sent, thrown = (yield item), None
                except Exception as error:  # noqa: BLE001  # The consumer's exception goes to the generator.
                    sent, thrown = None, error
                try:
                    item = rest.throw(thrown) if thrown else rest.send(sent)
                except StopIteration as stop:
                    return stop.value
                except Exception as error:
                    if error is thrown or is_control_flow(error):
                        raise
                    broken = self._broken_off(call)
                    item = self._started(broken, drive(heal(broken, (Outcome(error=error), None))), _forward).first[0]


class GuardedAsyncGenerator(_GuardedStream):
    async def call(
        self, function: Any, instance: object, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> AsyncIterator[Any]:
        call = self.open(function, instance, (args, kwargs), start=_astart)
        started = self._started(call, await adrive(heal(call)), _aforward)
        if not started.first:
            return
        item, thrown = started.first[0], None
        async with aclosing(started.rest) as rest:
            while True:
                try:
                    sent, thrown = (yield item), None
                except Exception as error:  # noqa: BLE001  # The consumer's exception goes to the generator.
                    sent, thrown = None, error
                try:
                    item = await (rest.athrow(thrown) if thrown else rest.asend(sent))
                except StopAsyncIteration:
                    return
                except Exception as error:
                    if error is thrown or is_control_flow(error):
                        raise
                    broken = self._broken_off(call)
                    ending = await adrive(heal(broken, (Outcome(error=error), None)))
                    item = self._started(broken, ending, _aforward).first[0]
