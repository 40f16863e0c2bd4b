"""How often an invoice is paid when its job runs in two processes."""

import logging
import multiprocessing
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

from benchmarks.options import Options
from benchmarks.payments.bank import Bank, Fault, serving
from benchmarks.payments.contenders import CONTENDERS
from benchmarks.payments.job import Job
from benchmarks.table import Table

_LEASE_SECONDS = 2.0
_PAYMENT_SECONDS = 0.5
_NOT_SEEN = 3
# A fork server imports LangChain once for all workers.
_processes: Any = multiprocessing.get_context(
    "forkserver" if "forkserver" in multiprocessing.get_all_start_methods() else "spawn"
)


class _Trial:
    """One contender's store, and one invoice."""

    def __init__(self, bank: Bank, contender: str, folder: str) -> None:
        self.bank, self._contender, self._folder = bank, contender, Path(tempfile.mkdtemp(dir=folder))

    def job(self, fault: Fault) -> Job:
        invoice = self.bank.open_invoice(fault)
        return Job(self._contender, self.bank.url, invoice, self._folder, tries=1, lease=_LEASE_SECONDS)


def _killed(trial: _Trial) -> tuple[Job, list[BaseProcess]]:
    arrived = threading.Event()
    job = trial.job(Fault("killed", is_paid=True, reply="never", on_arrival=arrived.set))
    first = _start(job)
    has_arrived = arrived.wait(120)
    first.kill()
    first.join()
    if not has_arrived:
        raise RuntimeError(f"{job.contender} sent no payment")
    time.sleep(_LEASE_SECONDS)  # The peers cannot tell sooner that the first process is dead.
    return job, [_start(job)]


def _timed_out(trial: _Trial) -> tuple[Job, list[BaseProcess]]:
    job = trial.job(Fault("timeout", is_paid=True, reply="never"))
    _has_seen_it(_start(replace(job, times_out=True)))
    time.sleep(_LEASE_SECONDS)
    return job, [_start(job)]


def _two_workers(trial: _Trial) -> tuple[Job, list[BaseProcess]]:
    job = trial.job(Fault("slow", is_paid=True, on_arrival=lambda: time.sleep(_PAYMENT_SECONDS)))
    return job, [_start(job), _start(job)]


def _run_again(trial: _Trial) -> tuple[Job, list[BaseProcess]]:
    job = trial.job(Fault("none", is_paid=True))
    _has_seen_it(_start(job))
    return job, [_start(job)]


_SCENARIOS: dict[str, Callable[[_Trial], tuple[Job, list[BaseProcess]]]] = {
    "killed in mid-write, then run again": _killed,
    "a timeout, then a new process": _timed_out,
    "two workers at once": _two_workers,
    "a finished job is run again": _run_again,
}


def run(options: Options) -> Iterator[Table]:
    _processes.set_forkserver_preload([__name__])
    rows = []
    with serving() as bank, tempfile.TemporaryDirectory() as folder:
        for name in list(CONTENDERS)[-1 if options.quick else 0 :]:
            row = [name]
            for scenario in _SCENARIOS.values():
                job, workers = scenario(_Trial(bank, name, folder))
                seen = [_has_seen_it(worker) for worker in workers]
                row.append(f"{bank.times_paid(job.invoice)}{'' if all(seen) else ', refused'}")
            rows.append(row)
    note = 'Payments made, where one is right. "Refused": a repeat got an error in place of the payment\'s result.'
    yield Table("Duplicate payments", ["", *_SCENARIOS], rows, note)


def _start(job: Job) -> BaseProcess:
    worker: BaseProcess = _processes.Process(target=_work, args=(job,), daemon=True)
    worker.start()
    return worker


def _work(job: Job) -> None:
    logging.disable(logging.WARNING)
    raise SystemExit(0 if job.run() else _NOT_SEEN)


def _has_seen_it(worker: BaseProcess) -> bool:
    worker.join()
    if worker.exitcode not in (0, _NOT_SEEN):
        raise RuntimeError(f"a worker ended with {worker.exitcode}")
    return worker.exitcode == 0
