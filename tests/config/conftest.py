import pytest

from acc_guard import Guard


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / ".acc-guard").mkdir()  # The search upward ends here, whatever lies above.
    return tmp_path


@pytest.fixture
def save(workspace):
    def save(content, name="acc-guard.toml"):
        path = workspace / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.fixture
def settings():
    return lambda **options: Guard(**options)._core.settings
