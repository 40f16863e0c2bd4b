"""The wrapper for each kind of function. A sync wrapper never sees a coroutine's or a generator's errors."""

from typing import Any

from acc_guard._decorators.guarded import Guarded
from acc_guard._decorators.options import Options, kind_of
from acc_guard._decorators.proxy import Proxy
from acc_guard._decorators.streams import GuardedAsyncGenerator, GuardedGenerator
from acc_guard._failures.control_flow import is_control_flow
from acc_guard._failures.returned import is_failure
from acc_guard._healing import frames
from acc_guard._healing.cycle import heal
from acc_guard._healing.drivers import adrive, drive
from acc_guard._healing.outcome import Outcome

_enter, _leave = frames.current.set, frames.current.reset


class _GuardedFunction(Guarded):
    def call(self, function: Any, instance: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        frame = self.quick_frame(args, kwargs)
        if frame is None:
            call = self.open(function, instance, (args, kwargs))
            return self.conclude(call, drive(heal(call)))
        token = _enter(frame)
        try:
            value = function(*args, **kwargs)
        except Exception as error:
            if is_control_flow(error):
                raise
            outcome, failed = Outcome(error=error), True
        else:
            failed = is_failure(value) if self.options.failed is None else self.has_failed(value, args, kwargs)
            if not failed and ((task := frame.known_task) is None or not task.troubled):
                if task is not None and task.journal is not None:
                    task.journal.append((self, args, kwargs, value, "ok", None, frame.started))
                return value
            outcome = Outcome(value)
        finally:
            _leave(token)
            frame.ended = True
        call = self.open(function, instance, (args, kwargs), ran_in=frame, failed=outcome if failed else None)
        return self.conclude(call, drive(heal(call, (outcome, frame))))

    async def acall(self, function: Any, instance: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        frame = self.quick_frame(args, kwargs)
        if frame is None:
            call = self.open(function, instance, (args, kwargs))
            return self.conclude(call, await adrive(heal(call)))
        token = _enter(frame)
        try:
            value = await function(*args, **kwargs)
        except Exception as error:
            if is_control_flow(error):
                raise
            outcome, failed = Outcome(error=error), True
        else:
            failed = is_failure(value) if self.options.failed is None else self.has_failed(value, args, kwargs)
            if not failed and ((task := frame.known_task) is None or not task.troubled):
                if task is not None and task.journal is not None:
                    task.journal.append((self, args, kwargs, value, "ok", None, frame.started))
                return value
            outcome = Outcome(value)
        finally:
            _leave(token)
            frame.ended = True
        call = self.open(function, instance, (args, kwargs), ran_in=frame, failed=outcome if failed else None)
        return self.conclude(call, await adrive(heal(call, (outcome, frame))))


def wrap(function: Any, options: Options) -> Any:
    wrapper: Any
    match kind_of(function):
        case "function":
            wrapper = _GuardedFunction(function, options).call
        case "coroutine":
            wrapper = _GuardedFunction(function, options).acall
        case "generator":
            wrapper = GuardedGenerator(function, options).call
        case "async generator":
            wrapper = GuardedAsyncGenerator(function, options).call
    return Proxy(function, wrapper, (wrap, options))
