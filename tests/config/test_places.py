"""Finding the workspace and the store."""

import pytest

from acc_guard import ConfigError, Guard


@pytest.fixture
def project(workspace, monkeypatch):
    (workspace / "project" / "src").mkdir(parents=True)
    monkeypatch.chdir(workspace / "project" / "src")
    return workspace / "project"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (".acc-guard/.gitignore", "*"),
        ("acc-guard.toml", ""),
        ("pyproject.toml", "[tool.acc-guard]"),
        ("pyproject.toml", '[tool."acc-guard".loops]'),
        ("pyproject.toml", "[tool]\nacc-guard = {}"),
        ("pyproject.toml", "tool.acc-guard.loops.end_after = 2"),
    ],
)
def test_nearest_marked_folder_is_the_workspace(project, save, name, content):
    save(content, f"project/{name}")
    Guard().record("slip")
    assert (project / ".acc-guard" / "records").is_dir()


@pytest.mark.parametrize(
    "content",
    [
        '[project]\ndependencies = ["acc-guard"]',
        '[tool.poetry.dependencies]\nacc-guard = "^0.1"',
        "[tool.acc-guard-extras]",
        'tool = "acc-guard"',
        "[tool.uv.sources]\nacc-guard = { broken",
        b"# \xe9 acc-guard",
    ],
)
def test_a_pyproject_without_our_table_marks_nothing(project, workspace, save, content):
    save(content, "project/pyproject.toml")
    assert Guard()._places.workspace == workspace


def test_with_no_mark_it_is_the_working_directory(project, workspace):
    (workspace / ".acc-guard").rmdir()
    if any((folder / ".acc-guard").exists() for folder in workspace.parents):
        pytest.skip("the temporary folder lies in a workspace")
    assert Guard()._places.workspace == project / "src"


def test_arguments_outrank_variables(workspace, monkeypatch):
    monkeypatch.setenv("ACC_GUARD_WORKSPACE", "named")
    assert Guard()._places.store == workspace / "named" / ".acc-guard"
    assert Guard(workspace="given")._places.store == workspace / "given" / ".acc-guard"
    monkeypatch.setenv("ACC_GUARD_STORE", '"my store"\r')
    assert Guard(workspace="given")._places.store == workspace / "my store"
    monkeypatch.setenv("HOME", str(workspace / "home"))
    assert Guard("~/given")._places.store == workspace / "home" / "given"


def test_changing_directory_does_not_move_the_store(project, monkeypatch):
    guard = Guard("store")
    monkeypatch.chdir(project)
    guard.record("slip")
    assert (project / "src" / "store" / "records").is_dir()


def test_deleted_working_directory(project):
    (project / "src").rmdir()
    with pytest.raises(ConfigError, match="workspace: the working directory has been deleted"):
        Guard()
    assert Guard(workspace=project).record("slip").count == 1
