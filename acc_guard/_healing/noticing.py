"""Recording a failure that belongs to no tool run: a model's own error, or a call that could not be read."""

from functools import partial

from acc_guard._faults import fail_open, log
from acc_guard._healing.commands import Flow, Io
from acc_guard._healing.healer import Healer, Memory
from acc_guard._healing.task import TaskState
from acc_guard._records.failure import Failure
from acc_guard._records.report import Report, Sighting


def notice(failure: Failure, healer: Healer, task: TaskState, scope: str) -> Flow[None]:
    log.debug("`%s`: %s", failure.tool, failure.message)
    if healer.on_event:
        from acc_guard._healing import telemetry

        telemetry.of_failure(healer, failure, task.id)
    counts = task.meets_first(healer.store, failure.tool or "", failure.signature)
    yield Io(partial(_save, healer.memory.within(scope), Report((Sighting(failure, counts),))))


def _save(memory: Memory, report: Report) -> None:
    with fail_open("recording a failure"):
        memory.save(report)
