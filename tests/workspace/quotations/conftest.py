import pytest

from acc_guard import Guard
from acc_guard._config.settings import Evidence, Settings
from acc_guard._failures.classify import classify_failure
from acc_guard._workspace import passages, quotations


class Workspace:
    def __init__(self, path):
        self.path, self.store = path, path / ".acc-guard"

    def write(self, name, content):
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def refresh(self, **settings):
        return passages.refresh(self.path, self.store, Settings(evidence=Evidence(**settings)))

    def look_up(self, error, tool=None):
        return quotations.best_quotation(
            Guard(workspace=self.path).memory._records(), classify_failure(error, tool=tool)
        )

    def quote(self, error, tool=None, **settings):
        self.refresh(**settings)
        return self.look_up(error, tool)


@pytest.fixture
def space(tmp_path):
    (tmp_path / "space").mkdir()
    return Workspace(tmp_path / "space")
