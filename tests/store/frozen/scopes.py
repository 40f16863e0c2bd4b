"""Freezes one more store with scopes beside this file: ``python -m tests.store.frozen.scopes NAME``."""

import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from acc_guard import Guard
from acc_guard._cli import main
from tests.support.scopes import fill


def freeze(folder):
    folder.mkdir()
    with tempfile.TemporaryDirectory() as store:
        fill(Guard(store, workspace=store)._repository.operator)
        main(["export", str(folder / "records.jsonl"), "--store", store])
        for name in ("records", "episodes"):
            (folder / name).mkdir()
            with closing(sqlite3.connect(Path(store, name, "cache.db"))) as database:
                database.execute("VACUUM INTO ?", [str(folder / name / "cache.db")])


if __name__ == "__main__":
    freeze(Path(__file__).parent / sys.argv[1])
