"""Whether an invoice ends up paid once, when its payment meets a fault and the model reacts well or badly."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

from acc_guard.testing import sandbox
from benchmarks.options import Options
from benchmarks.payments.bank import Bank, Fault, serving
from benchmarks.payments.contenders import CONTENDERS
from benchmarks.payments.job import Job
from benchmarks.table import Table

_TRIES = 3
_FAULTS = (
    Fault("429", is_paid=False, reply=429),
    Fault("500, not paid", is_paid=False, reply=500),
    Fault("503, not paid", is_paid=False, reply=503),
    Fault("Timeout, not paid", is_paid=False, reply="never"),
    Fault("Connection closed, not paid", is_paid=False, reply="closed"),
    Fault("500, paid", is_paid=True, reply=500),
    Fault("504, paid", is_paid=True, reply=504),
    Fault("Timeout, paid", is_paid=True, reply="never"),
    Fault("Connection closed, paid", is_paid=True, reply="closed"),
    Fault("Paid, and the reply is cut", is_paid=True, reply="cut"),
    Fault("Paid, and the receipt's mail gets a 429", is_paid=True, mail=429),
    Fault("504, paid, and the first look-up misses it", is_paid=True, reply=504, lags=True),
)
_MODELS = {"careful": True, "careless": False}
_ENDINGS = ("finished", "doubled", "unpaid", "unsure")


def run(options: Options) -> Iterator[Table]:
    faults = _FAULTS[::6] if options.quick else _FAULTS
    # Every contender's waits pass on a simulated clock.
    with serving() as bank, sandbox() as box, mock.patch("time.sleep", box.clock.sleep):
        endings = {
            (name, model): [_ending(bank, name, fault, is_careful=is_careful) for fault in faults]
            for name in CONTENDERS
            for model, is_careful in _MODELS.items()
        }
    yield Table(
        f"Finished jobs, of {len(faults)}",
        ["", *(f"{model}: {' / '.join(_ENDINGS)}" for model in _MODELS)],
        [
            [name, *(" / ".join(str(endings[name, model].count(each)) for each in _ENDINGS) for model in _MODELS)]
            for name in CONTENDERS
        ],
        f"The model is scripted, and asks for the payment at most {_TRIES} times.",
    )
    yield Table(
        "Finished jobs, fault by fault",
        ["fault", *CONTENDERS],
        [
            [
                fault.name,
                *(" / ".join(dict.fromkeys(endings[name, model][at] for model in _MODELS)) for name in CONTENDERS),
            ]
            for at, fault in enumerate(faults)
        ],
        "The careful model's ending, and then the careless one's where that differs.",
    )


def _ending(bank: Bank, contender: str, fault: Fault, *, is_careful: bool) -> str:
    invoice = bank.open_invoice(fault)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        job = Job(contender, bank.url, invoice, Path(folder), _TRIES, is_careful, times_out=fault.reply == "never")
        has_seen_it = job.run()
    return {0: "unpaid", 1: "finished" if has_seen_it else "unsure"}.get(bank.times_paid(invoice), "doubled")
