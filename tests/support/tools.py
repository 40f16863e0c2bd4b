"""Tools whose failures are scripted, for tests in plain code."""

import asyncio
import functools

import pytest

from acc_guard import Escalation, self_heal

BUSY = "429 Too Many Requests"
DOWN = "503 Service Unavailable"
DENIED = "401 Unauthorized"
TIMEOUT = "Read timed out"


class Script:
    """Raises each error in turn, then succeeds. The last one repeats for ever when it is followed by ``...``."""

    def __init__(self, *errors):
        self.errors = errors
        self.calls = []

    def __len__(self):
        return len(self.calls)

    def __call__(self, *args, **kwargs):
        self.calls.append(kwargs or args)
        index = len(self.calls) - 1
        if ... in self.errors:
            index = min(index, len(self.errors) - 2)
        error = self.errors[index] if index < len(self.errors) else None
        if error is None:
            return "ok"
        raise RuntimeError(error) if isinstance(error, str) else error


def heal_async(function, **options):
    """``self_heal`` on the async twin of a function, behind a sync call: one test then covers both drivers."""

    @functools.wraps(function)
    async def twin(*args, **kwargs):
        await asyncio.sleep(0)
        return function(*args, **kwargs)

    guarded = self_heal(twin, **options)
    return lambda *args, **kwargs: asyncio.run(guarded(*args, **kwargs))


def escalation_of(function, *args, **kwargs):
    with pytest.raises(Exception) as raised:  # noqa: PT011
        function(*args, **kwargs)
    escalation = Escalation.of(raised.value)
    assert escalation is not None, raised.value
    return escalation
