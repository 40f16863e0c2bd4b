"""With no path, the audit reads this project's transcripts and no other's."""

import re

import pytest

from tests.cli.audit.logs import Log


@pytest.fixture
def home(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for name in ("CLAUDE_CONFIG_DIR", "OPENCLAW_STATE_DIR", "OPENCLAW_HOME"):
        monkeypatch.delenv(name, raising=False)
    return tmp_path / "home"


def session(config, cwd, tool, file=None):
    """Save a session in which one tool fails, where Claude Code would."""
    name = re.sub("[^A-Za-z0-9]", "-", str(cwd))
    path = config / "projects" / (name if len(name) <= 200 else f"{name[:200]}-1x2y3z") / (file or f"{tool}.jsonl")
    path.parent.mkdir(parents=True, exist_ok=True)
    log = Log(tool).user().fail(tool)
    log.lines = [{**line, "cwd": str(cwd)} for line in log.lines]
    log.save(path)


def failed_tools(cli, project):
    project.mkdir(parents=True, exist_ok=True)
    return set(cli.json("audit", "--workspace", project)["failures"]["by_tool"])


@pytest.mark.parametrize("name", ["my_app.v2", "Проект [old]", "long" * 55])
def test_it_reads_the_projects_sessions_with_their_sub_agents(cli, home, tmp_path, name):
    project, config = tmp_path / name, home / ".claude"
    session(config, project, "main")
    session(config, project, "sub_agent", "main/subagents/agent-1.jsonl")
    session(config, project / ".claude" / "worktrees" / "fix", "worktree")
    session(config, tmp_path / f"{name}-2", "neighbour")
    session(config, tmp_path.with_name(f"{tmp_path.name}-{name}"), "same_folder_name")
    assert failed_tools(cli, project) == {"main", "sub_agent", "worktree"}


def test_it_follows_claude_codes_variable(cli, home, tmp_path, monkeypatch):
    session(home / ".claude", tmp_path, "usual")
    session(home / "work", tmp_path, "moved")
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", "~/work")
    assert failed_tools(cli, tmp_path) == {"moved"}


def test_it_reads_both_hosts_in_openclaws_workspace(cli, home):
    project, sessions = home / ".openclaw" / "workspace", home / ".openclaw" / "agents" / "main" / "sessions"
    sessions.mkdir(parents=True)
    Log("claw").user().fail("claw").save(sessions / "one.jsonl")
    session(home / ".claude", project, "claude")
    assert failed_tools(cli, project) == {"claw", "claude"}


def test_with_none_it_says_where_it_looked(cli, home, tmp_path):
    session(home / ".claude", tmp_path.parent / "other", "other")
    cli("audit").refused(home / ".claude" / "projects", "OpenClaw", "PATH")
