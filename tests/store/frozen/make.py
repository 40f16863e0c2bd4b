"""Freezes one more store beside this file: ``python -m tests.store.frozen.make NAME``. It never replaces one."""

import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

# The store keeps the full path of each file that it has read, which must tell nothing of who made it.
_WORKSPACE = "/workspace"
_TABLES = {"records": "Cache", "episodes": "Cache", "writes": "Ledger"}


def freeze(folder):
    folder.mkdir()
    with tempfile.TemporaryDirectory() as temporary:
        workspace = Path(temporary).resolve()

        def run(*words):
            variables = {"HOME": str(workspace), "PYTHONPATH": str(Path(__file__).parents[3])}
            return subprocess.check_output([sys.executable, *words], cwd=workspace, env=variables, encoding="utf-8")

        for module in ("work", "ledger"):
            run("-c", f"from tests.store.frozen.{module} import fill; fill()")
        for name, words in (("writes.json", ["writes", "--json"]), ("export.jsonl", ["export"])):
            (folder / name).write_bytes(run("-m", "acc_guard", *words).replace(str(workspace), _WORKSPACE).encode())
        for name, table in _TABLES.items():
            (folder / name).mkdir()
            with closing(sqlite3.connect(workspace / ".acc-guard" / name / "cache.db", isolation_level=None)) as file:
                file.execute(f"UPDATE {table} SET value = replace(value, ?, ?)", (str(workspace), _WORKSPACE))
                file.execute("VACUUM INTO ?", [str(folder / name / "cache.db")])
    assert not any(workspace.name.encode() in path.read_bytes() for path in folder.rglob("*.*"))


if __name__ == "__main__":
    freeze(Path(__file__).parent / sys.argv[1])
