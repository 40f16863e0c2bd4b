"""Seeing a hosted call through its cycle."""

from dataclasses import replace

from acc_guard._core import Core
from acc_guard._guard import healer_for
from acc_guard._healing.call import GuardedCall
from acc_guard._healing.cycle import heal
from acc_guard._healing.drivers import adrive
from acc_guard._healing.frames import Frame
from acc_guard._healing.outcome import Ending
from acc_guard._healing.task import TaskState
from acc_guard._hosting.target import HostedCall


def opened(target: HostedCall, core: Core, task: TaskState, around: Frame | None = None) -> GuardedCall:
    """A decorator's own guard heals its tool, and the adapter's rules hold all the same."""
    own = target.decorator and target.decorator.options.guard
    call = GuardedCall(target, healer_for(own, None) if own else core, task, around)
    if call.healer is not core:
        call.rulers.append(core)
    return call


async def ending_of(call: GuardedCall) -> Ending:
    """With the notes of all layers, since a decorator adds none to a result that it does not word."""
    ending = await adrive(heal(call))
    return ending if ending.escalation else replace(ending, notes=tuple(call.history.notes))
