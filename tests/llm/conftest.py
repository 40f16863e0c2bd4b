import itertools
import json
import shlex
import sys

import pytest

PRELUDE = """\
import json, os, signal, subprocess, sys, time
with open(__file__ + ".calls", "a") as calls:
    print(json.dumps(sys.argv[1:]), file=calls)
"""


class Script:
    """A real command, which notes the arguments of each call."""

    def __init__(self, path, code):
        self.path = path
        path.write_text(PRELUDE + code, encoding="utf-8")

    def __str__(self):
        return shlex.join([sys.executable, "-S", str(self.path)])

    @property
    def calls(self):
        noted = self.path.with_suffix(".py.calls")
        return [json.loads(line) for line in noted.read_text().splitlines()] if noted.exists() else []

    @property
    def prompts(self):
        return [arguments[-1] for arguments in self.calls]


class Commands:
    def __init__(self, folder, monkeypatch):
        self._folder, self._monkeypatch, self._numbers = folder, monkeypatch, itertools.count()

    def running(self, code):
        return Script(self._folder / f"model{next(self._numbers)}.py", code)

    def saying(self, reply):
        return self.running(f"print({reply if isinstance(reply, str) else json.dumps(reply)!r})")

    def use(self, *commands):
        self._monkeypatch.setenv("ACC_MODELS", ",".join(map(str, commands)))
        return commands[0]


@pytest.fixture(autouse=True)
def commands(tmp_path, monkeypatch):
    monkeypatch.delenv("ACC_MODELS", raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    return Commands(tmp_path, monkeypatch)
