"""Freezes one more ledger of writes beside this file: ``python -m tests.store.frozen.ledger NAME``."""

import os
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing, suppress
from pathlib import Path

from acc_guard import Guard, self_heal
from tests.cli.bank import Bank


def fill():
    """Leave a write in each state. The process dies in the last one, which so stays running."""
    bank = Bank(guard := Guard())
    bank.send("done")
    bank.send("keyed", tool=bank.pay)
    with suppress(ConnectionRefusedError):
        bank.send("rejected", error=ConnectionRefusedError("Connection refused"))
    guard.settle(bank.lose("settled"), happened=True)
    bank.lose("held")

    @self_heal(guard=guard, effect="atomic")
    def refund(order_id: str):
        os._exit(0)

    bank.send("running", tool=refund)


def freeze(folder):
    (folder / "writes").mkdir(parents=True)
    with tempfile.TemporaryDirectory() as workspace:
        variables = {"HOME": workspace, "PYTHONPATH": str(Path(__file__).parents[3])}
        options = {"cwd": workspace, "env": variables, "check": True, "capture_output": True}
        subprocess.run([sys.executable, "-c", "from tests.store.frozen.ledger import fill; fill()"], **options)
        listed = subprocess.run([sys.executable, "-m", "acc_guard", "writes", "--json"], **options)
        (folder / "writes.json").write_bytes(listed.stdout)
        with closing(sqlite3.connect(Path(workspace, ".acc-guard/writes/cache.db"))) as database:
            database.execute("VACUUM INTO ?", [str(folder / "writes/cache.db")])


if __name__ == "__main__":
    freeze(Path(__file__).parent / sys.argv[1])
