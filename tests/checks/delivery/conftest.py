import os
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest


class Desk:
    """A working directory at noon UTC on 14 March 2031."""

    def __init__(self, box):
        self.guard, self.clock = box.guard, box.clock
        self.clock.advance(datetime(2031, 3, 14, 12, tzinfo=UTC) - self.clock.now())

    def write(self, name, content, **age):
        path = Path(name)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        written = (self.clock.now() - timedelta(**age)).timestamp()
        os.utime(path, (written, written))
        return str(name)

    def check(self, artifact, method=None, **policy):
        return self.guard.check_delivery(artifact, {"timezone": "UTC", **policy}, method=method)

    def codes(self, artifact, **policy):
        return [finding.code for finding in self.check(artifact, **policy).findings]

    def of(self, content, name="report.md", **policy):
        return self.codes(self.write(name, content), **policy)


@pytest.fixture
def desk(box, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Desk(box)
