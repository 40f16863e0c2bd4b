import os

import pytest

from acc_guard import ConfigError, Guard


def agent(**options):
    return Guard(**options)._places.agent


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("# IDENTITY.md\n\n- **Name:** Clawd\n- **Creature:** lobster", "Clawd"),
        ("* **Name**: `night_shift` 🦞", "night_shift"),
        ("__Name:__ 🦞 Dr Who (the second)", "Dr Who"),
        ("- **Name:**\n  Zoë\n- **Vibe:** calm", "Zoë"),
        ("- **Name:** Ada — keeper of the ledger", "Ada"),
        ("## Name\n\nYour name is **Claw**. You run locally.", "Claw"),
        ("## Name\n\nClaw", "Claw"),
        ("- **名字：** 小爪（Claw）", "小爪"),
        ("You are Patient.\n\nName: C-3PO", "C-3PO"),
        ("My name is Ada and I keep the books.", "Ada"),
        ("You are **Ada**, a careful accountant.", "Ada"),
        ("你好，我叫「小爪」，负责运维。", "小爪"),
        ("我是**枢衡**，团队的架构师。", "枢衡"),
        ("你是 Ada。", "Ada"),
        ("## My human\nName: Sam\n## Me\nName: Ada", "Ada"),
    ],
)
@pytest.mark.parametrize("file", ["IDENTITY.md", "SOUL.md"])
def test_a_file_gives_the_name(save, file, text, name):
    save(text, file)
    assert agent() == name


@pytest.mark.parametrize(
    "text",
    [
        "- **Name:**\n  _(pick something you like)_\n- **Creature:**\n  _(a robot?)_",
        "- **Name:** *(choose one)*",
        "- **Name:**\n- **Creature:** lobster",
        "## Name\n\n## Vibe",
        *(f"Name: {value}" for value in ("[Your name]", "{{agent}}", "<name>", "$NAME", "TBD", "N/A", "待定", "___")),
        "Name: What your agent calls itself",
        "Name: " + "n" * 50,
        "Name: a\x1b]0;b",
        "<!-- Name: Old -->\n```\nName: Example\n```",
        "---\nname: soul-template\n---\nBe kind.",
        "_You're not a chatbot. You're becoming someone._",
        "You are a helpful assistant.\nI am An Assistant.\nYou are NOT a toy.\nI am Claude's friend.",
        "# 我是谁\n我是一个助手。\n你是我的朋友。\n我是认真的。\n你是编程专家。",
        b"\xff\xfe\xfd\x00\x80" * 9000,
    ],
    ids=lambda text: ascii(text[:30]),
)
def test_what_names_nobody(save, text):
    save(text, "IDENTITY.md")
    assert agent() == "default"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "utf-32", "gb18030"])
def test_encodings(save, encoding):
    save("# Identity\r\n- **名字：** 小爪\r\n".encode(encoding), "IDENTITY.md")
    assert agent() == "小爪"


def test_a_windows_file(save):
    save("Name: Zoë Ödön\r\n".encode("cp1252"), "IDENTITY.md")
    assert agent() == "Zoë Ödön"


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_or_a_folder_names_nobody(workspace):
    os.mkfifo(workspace / "IDENTITY.md")
    (workspace / "SOUL.md").mkdir()
    assert agent() == "default"


def test_the_order_of_the_sources(save, monkeypatch):
    folder = save("[agents.Ada.recovery]\nmax_retries = 1", "workspace-research/acc-guard.toml").parent
    monkeypatch.chdir(folder)
    assert agent() == "research"
    (folder / "SOUL.md").write_text("I am Soul.")
    assert agent() == "Soul"
    (folder / "IDENTITY.md").write_text("Name: Ada")
    assert (agent(), Guard()._repository.settings.recovery.max_retries) == ("Ada", 1)
    for variable in ("ANIMA_AGENT_NAME", "ACC_GUARD_AGENT"):
        monkeypatch.setenv(variable, variable.lower())
        assert agent() == variable.lower()
    assert agent(agent="given") == "given"


@pytest.mark.parametrize(
    ("ours", "file", "animas", "is_on"),
    [
        ("", "", "", False),
        ("", "", "True", True),
        ("", "", "perhaps", False),
        ("", "team_mode = false", "true", False),
        ("", "[agents.default]\nteam_mode = true", "", True),
        ("off", "team_mode = true", "true", False),
        ("'yes'", "team_mode = false", "", True),
    ],
)
def test_team_mode(save, settings, monkeypatch, ours, file, animas, is_on):
    save(file)
    monkeypatch.setenv("ACC_GUARD_TEAM_MODE", ours)
    monkeypatch.setenv("ANIMA_TEAM_MODE", animas)
    assert settings().team_mode is is_on


def test_a_team_mode_that_is_no_boolean_is_an_error(monkeypatch):
    monkeypatch.setenv("ACC_GUARD_TEAM_MODE", "perhaps")
    with pytest.raises(ConfigError, match="ACC_GUARD_TEAM_MODE: team_mode: must be of type boolean"):
        Guard()
