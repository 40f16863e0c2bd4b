import io
import json
import subprocess
import sys
from dataclasses import dataclass

import pytest

from acc_guard import Guard
from acc_guard._cli import main
from acc_guard._healing.drivers import catch_up
from tests.cli.tools import Tools


@dataclass
class Run:
    code: int
    out: str
    err: str

    def refused(self, *causes):
        """Exit 2, no output, and one line that names each cause."""
        assert (self.code, self.out, len(self.err.splitlines())) == (2, "", 1), self
        assert [cause for cause in causes if str(cause) not in self.err] == [], self.err


class Cli:
    def __init__(self, capsys, monkeypatch):
        self._capsys, self._monkeypatch = capsys, monkeypatch

    def __call__(self, *argv, stdin=b""):
        catch_up()  # An async run leaves its last records to a thread, for which its process would wait at exit.
        self._monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        self._capsys.readouterr()
        return Run(main([str(word) for word in argv]), *self._capsys.readouterr())

    def json(self, *argv, **options):
        run = self(*argv, "--json", **options)
        assert run.code == 0, run.err
        return json.loads(run.out)

    def records(self, *argv):
        return [json.loads(line) for line in self("export", *argv).out.splitlines()]

    def record(self, kind, tool):
        return next(record for record in self.records() if (record["record"], record["tool"]) == (kind, tool))

    def id(self, kind, tool):
        return self.record(kind, tool)["id"]

    def send(self, records, *argv):
        return self("import", "-", *argv, stdin="".join(json.dumps(record) + "\n" for record in records).encode())

    def process(self, *argv, python=(), **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
        return subprocess.run([sys.executable, *python, "-m", "acc_guard", *argv], check=False, **options)


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Runs commands in a workspace of its own, which has no store yet."""
    (tmp_path / "acc-guard.toml").touch()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")
    for name in ("FORCE_COLOR", "TTY_COMPATIBLE", "PYTHONUNBUFFERED"):
        monkeypatch.delenv(name, raising=False)
    return Cli(capsys, monkeypatch)


@pytest.fixture
def tools(cli, monkeypatch):
    """The tools whose calls have filled the workspace's store, in a program with one owner."""
    monkeypatch.setenv("ACC_GUARD_SCOPE", "owner")
    tools = Tools(Guard())
    tools.work()
    return tools
