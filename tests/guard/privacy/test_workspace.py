"""A workspace reads its own agent's transcripts, uses its own plugin's store, and keeps its own agent's memory."""

import json
import pickle
from pathlib import Path

import pytest

from acc_guard import Guard
from tests.cli.conftest import cli
from tests.transcripts.mining.talk import SURE, Session

__all__ = ["cli"]


@pytest.fixture
def state(cli, tmp_path, monkeypatch):
    """OpenClaw's folder. Its agent `main` has been corrected once, and `night` twice."""
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    state = tmp_path / "home/.openclaw"
    Session(state / "agents/main/sessions/a.jsonl", SURE)
    Session(state / "agents/night/sessions/b.jsonl", SURE, SURE)
    (state / "openclaw.json").write_text("{}")
    return state


def enter(monkeypatch, folder):
    folder.mkdir(parents=True, exist_ok=True)
    monkeypatch.chdir(folder)


def name(text, folder="."):
    Path(folder, "IDENTITY.md").write_text(f"- **Name:** {text}\n")


def found(guard):
    return sorted(hit.text for hit in guard.memory.search("invoices"))


@pytest.mark.parametrize("options", [[], ["--agent", "main"], ["--agent", "night"]])
@pytest.mark.parametrize("settings", ["{}", "{broken", '{"agents": {"defaults": {"workspace": "."}}}'])
def test_another_project_reads_nothing_from_the_home_folder(cli, state, options, settings):
    (state / "openclaw.json").write_text(settings)
    cli("init")
    assert cli.json("upkeep", *options)["mined"] is None
    cli("mine", *options).refused("mining.paths")


@pytest.mark.parametrize(
    ("folder", "agents", "corrections"),
    [
        (".openclaw/workspace", {}, 1),
        (".openclaw/workspace-night", {}, 2),
        ("clawd", {"defaults": {"workspace": "~/clawd"}}, 1),
        ("late", {"list": [{"id": "main"}, {"id": "night", "workspace": "~/late"}]}, 2),
        ("late", {"entries": {"main": {}, "night": {"workspace": "~/late"}}}, 2),
        (".openclaw/workspace", {"list": [{"id": "main"}, {"id": "night", "default": True}]}, 2),
    ],
)
def test_a_workspace_reads_its_own_agent(cli, state, monkeypatch, folder, agents, corrections):
    (state / "openclaw.json").write_text(json.dumps({"agents": agents}))
    enter(monkeypatch, state.parent / folder)
    name("Clawd")
    cli("init", "--workspace", ".")
    assert cli.json("mine")["corrections"] == corrections


def test_one_agents_workspace_cannot_ask_for_anothers_chats(cli, state, monkeypatch):
    enter(monkeypatch, state / "workspace-night")
    cli("init", "--workspace", ".")
    monkeypatch.setenv("AGENT_ID", "main")
    cli("mine").refused("mining.paths")


@pytest.mark.parametrize("store", [None, "elsewhere"])
def test_commands_use_the_plugins_store(cli, state, monkeypatch, tmp_path, store):
    enter(monkeypatch, state.parent)
    cli("init")
    installed = cli.json("install", "openclaw", *(["--store", tmp_path / store] if store else []))
    enter(monkeypatch, state / "workspace/deep/down")
    assert (
        cli.json("status")["store"] == installed["store"] == str(tmp_path / (store or state / "workspace/.acc-guard"))
    )
    assert cli.json("status", "--store", tmp_path / "named")["store"] == str(tmp_path / "named")


def test_a_copy_of_the_skill_does_not_lead_to_the_plugins_store(cli, state, monkeypatch, tmp_path):
    cli.json("install", "openclaw")
    enter(monkeypatch, tmp_path / "project/skills/acc-guard")
    Path("SKILL.md").write_bytes((state / "workspace/skills/acc-guard/SKILL.md").read_bytes())
    assert cli.json("status")["store"] == str(tmp_path / "project/.acc-guard")


@pytest.mark.parametrize("store", [None, "../store"])
def test_the_agent_keeps_its_memory_under_each_name(cli, monkeypatch, tmp_path, store):
    enter(monkeypatch, tmp_path / "workspace")
    Path("acc-guard.toml").touch()
    Guard(store).memory.add("Invoices: first")
    Guard(store, agent="night").memory.add("Invoices: at night")
    name("Clawd")
    Guard(store).memory.add("Invoices: second")
    name("Molty")
    for guard in (Guard(store), Guard(store, agent="Molty"), pickle.loads(pickle.dumps(Guard(store)))):
        assert found(guard) == ["Invoices: first", "Invoices: second"]
    assert found(Guard(store, agent="night")) == ["Invoices: at night"]


def test_settings_follow_the_new_name(cli):
    Guard().memory.add("Invoices go out on the 5th.")
    name("Clawd")
    Path("acc-guard.toml").write_text("[agents.Clawd.memory]\nmax_chars = 100\n")
    cli("memory", "add", "word " * 30).refused("memory.max_chars")


def test_workspaces_on_one_store_do_not_take_each_others_memory(cli, tmp_path):
    def guard(folder):
        (tmp_path / folder).mkdir(exist_ok=True)
        return Guard(tmp_path / "store", workspace=tmp_path / folder)

    guard("one").memory.add("Invoices: one")
    guard("two").memory.add("Unrelated")
    guard("three")
    for folder, text in (("two", "Ada"), ("three", "Bob")):
        name(text, tmp_path / folder)
        guard(folder).memory.add(f"Invoices: {folder}")
    assert [found(guard(folder)) for folder in ("one", "two", "three")] == [
        ["Invoices: one"],
        ["Invoices: two"],
        ["Invoices: three"],
    ]
