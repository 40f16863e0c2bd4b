"""``@guard_cron``."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, TypedDict, Unpack, overload

from acc_guard._checking.cron import check_cron, checked_options
from acc_guard._checks.cron.generations import Generation
from acc_guard._core import Core
from acc_guard._decorators.checked import Checked, Precondition, guard_step
from acc_guard._decorators.self_heal import Guardable
from acc_guard._errors import ConfigError
from acc_guard._guard import Guard, check_guard


class _Keywords(TypedDict, total=False):
    job: str | None
    strict: bool
    generation: Generation | None
    guard: Guard | None


@overload
def guard_cron(function: Guardable, /, **options: Unpack[_Keywords]) -> Guardable: ...
@overload
def guard_cron(**options: Unpack[_Keywords]) -> Callable[[Guardable], Guardable]: ...
def guard_cron(
    function: Any = None, /, *, job: Any = None, strict: Any = True, generation: Any = None, guard: Any = None
) -> Any:
    """Let a step save an OpenClaw job only if the job passes the cron check.

    Otherwise the step does not run: plain code gets ``CheckFailed``, and a LangChain agent reads the findings.
    A job with neither ``state`` nor ``createdAtMs`` is judged as new, even if it has an ``id``.

    Args:
        job: The name of the parameter that holds the job. Default: the first after ``self``.
        strict: Whether the job must produce and deliver content. Turn it off for reminders and silent chores.
        generation: ``"g1"``, ``"g2"`` or ``"g3"``. Default: inferred from the job's keys, else the newest.
        guard: Default: the current task's, else the default one.

    Raises:
        ConfigError: An option is wrong, or does not suit the function.
    """
    if job is not None and not isinstance(job, str):
        raise ConfigError(f"guard_cron: job is a parameter's name, not a {type(job).__name__}")
    check = partial(_check, strict, checked_options(strict, generation))
    precondition = Precondition(
        decorator="guard_cron", option="job", parameter=job, check=check, guard=check_guard(guard)
    )
    return partial(guard_step, precondition=precondition) if function is None else guard_step(function, precondition)


def _check(strict: bool, generation: Generation | None, core: Core, job: object, _: Mapping[str, Any]) -> Checked:
    return Checked(check_cron(core, job, strict=strict, generation=generation, being_saved=True))
