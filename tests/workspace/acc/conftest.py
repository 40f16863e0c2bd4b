import json
from dataclasses import dataclass
from pathlib import Path

import pytest

from acc_guard import Guard, _clock
from acc_guard._memory.imports import ImportBatch, import_batch
from acc_guard._workspace import logs, state_reader, state_writer
from acc_guard._workspace.writing import Backups


@dataclass
class Workspace:
    """A workspace with a store of its own."""

    folder: Path
    guard: Guard

    @property
    def repository(self):
        return self.guard._repository

    @property
    def state(self):
        return self.folder / state_reader.PATH

    @property
    def log(self):
        return self.folder / logs.EVENT_LOG

    @property
    def patterns(self):
        return {pattern.signature: pattern for pattern in self.repository.patterns()}

    @property
    def totals(self):
        totals = state_writer.totals(self.repository, self.repository.patterns())
        return totals.errors, totals.resolved, totals.regressions

    @property
    def document(self):
        return json.loads(self.state.read_text())

    @property
    def backups(self):
        return sorted(self.folder.rglob("*.bak"))

    def records(self):
        stores = (self.repository.records, self.repository.history)
        return {key: data for store in stores for key, data in store.scan("") if not key.startswith("local/")}

    def take(self, content, reader=state_reader, origin="a file", **options):
        text = content if isinstance(content, str) else json.dumps(content)
        batch = ImportBatch(origin=origin, agent="main", now=_clock.current.now())
        assert reader.recognises(text)
        reader.read(text, "the.file", batch)
        return import_batch(batch, self.repository, **options)

    def put(self, document):
        self.state.parent.mkdir(exist_ok=True)
        self.state.write_text(json.dumps(document, indent=2))

    def write(self):
        return state_writer.write(self.folder, self.repository, "main", Backups(self.folder / ".acc-guard"))


@pytest.fixture
def new_workspace(tmp_path):
    sites = []

    def make(**options):
        folder = tmp_path / f"workspace{len(sites)}"
        folder.mkdir()
        sites.append(Workspace(folder, Guard(folder / ".acc-guard", workspace=folder, **options)))
        return sites[-1]

    yield make
    for workspace in sites:
        workspace.repository.close()


@pytest.fixture
def workspace(new_workspace):
    return new_workspace()
