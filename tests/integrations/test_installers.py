import json
import random
import stat
import subprocess
from pathlib import Path

import pyjson5
import pytest

from acc_guard.integrations import _installing

THEIRS = """{
    "permissions": {"allow": ["Bash(ls)"]},
    "env": {"API_KEY": "sk-live-4eC39HqLyjWDarjtT1zdp7dcXk", "NAME": "Zoë"},
    "hooks": {
        "Stop": [{"hooks": [{"type": "command", "command": "say done"}]}]
    }
}
"""
OPENCLAW = """// My gateway
{
  gateway: { auth: { token: 'abc//def' } }, /* on loopback */
  plugins: {
    allow: ["telegram"], // no others
    entries: { telegram: { enabled: true, }, },
  }, // the end
}
"""


@pytest.fixture(params=["claude-code", "openclaw"])
def host(request, cli, tmp_path, monkeypatch):
    """Its name, and its settings as a person has them."""
    monkeypatch.setenv("OPENCLAW_STATE_DIR", str(tmp_path / "state"))
    is_claude = request.param == "claude-code"
    path = tmp_path / (".claude/settings.local.json" if is_claude else "state/openclaw.json")
    path.parent.mkdir()
    path.write_text(THEIRS if is_claude else OPENCLAW, "utf-8")
    return request.param, path


def files_in(folder):
    return {
        path: path.read_bytes()
        for path in folder.rglob("*")
        if path.is_file() and {"backups", ".acc-guard-backups"}.isdisjoint(path.parts) and path.name != ".gitignore"
    }


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_it_installs_once_and_is_undone_to_the_byte(cli, host, tmp_path, encoding, newline):
    name, path = host
    path.write_text(path.read_text("utf-8"), encoding, newline=newline)
    path.chmod(0o600)
    before = files_in(tmp_path)
    [backup] = [file["backup"] for file in cli.json("install", name)["files"] if file["path"] == str(path)]
    assert Path(backup).read_bytes() == before[path] != path.read_bytes()
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    installed = files_in(tmp_path)
    assert cli.json("install", name)["status"] == "unchanged"
    assert files_in(tmp_path) == installed
    assert cli.json("install", name, "--remove")["status"] == "removed"
    assert files_in(tmp_path) == before
    assert cli.json("install", name, "--remove")["status"] == "absent"


def test_a_dry_run_shows_the_change_and_makes_none(cli, host, tmp_path):
    name, path = host
    path.write_text(json.dumps({"env": {"API_KEY": "sk-live-4eC39HqLyjWDarjtT1zdp7dcXk"}}))
    before = sorted(tmp_path.rglob("*")), path.read_bytes()
    shown = cli("install", name, "--dry-run").out
    assert "would change" in shown
    assert ("hook claude-code" if name == "claude-code" else "allowConversationAccess") in shown
    assert "4eC39Hq" not in shown
    assert (sorted(tmp_path.rglob("*")), path.read_bytes()) == before


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"a": 1', "line 1"),
        ("[]", "not a JSON object"),
        ('{"hooks": [], "plugins": []}', "must be an object"),
        ("[" * 100_000, "nested"),
    ],
    ids=lambda value: value[:12],
)
def test_settings_that_cannot_be_read_are_refused(cli, host, tmp_path, text, cause):
    name, path = host
    path.write_text(text)
    before = files_in(tmp_path)
    cli("install", name).refused(path, cause)
    assert files_in(tmp_path) == before


def test_the_persons_own_hooks_stay_and_a_move_updates_ours(cli, tmp_path):
    (path := tmp_path / "settings.json").write_text(THEIRS, "utf-8")
    for store in ("one", "two"):
        cli.json("install", "claude-code", "--settings", path, "--store", store)
    hooks = [hook for group in json.loads(path.read_bytes())["hooks"]["Stop"] for hook in group["hooks"]]
    commands = [hook.get("args", [hook["command"]])[-1] for hook in hooks]
    assert commands[0] == "say done"
    assert [Path(command).name for command in commands[1:]] == ["two"]


def test_the_installed_command_runs_from_anywhere(cli, tmp_path):
    (workspace := tmp_path / "it's $HOME; `here`").mkdir()
    (tmp_path / "json.py").write_text("raise SystemExit(2)")
    cli("rules", "add", "Be brief.", "--workspace", workspace)
    [file] = cli.json("install", "claude-code", "--workspace", workspace)["files"]
    [group] = json.loads(Path(file["path"]).read_bytes())["hooks"]["SessionStart"]
    event = b'{"hook_event_name": "SessionStart", "session_id": "1"}'
    [hook] = group["hooks"]
    done = subprocess.run([hook["command"], *hook["args"]], input=event, capture_output=True, check=True)
    assert b"Be brief." in done.stdout
    cli.json("install", "claude-code", "--workspace", workspace, "--remove")
    assert not (workspace / ".claude").exists()


@pytest.mark.parametrize("host", ["openclaw"], indirect=True)
def test_openclaw_keeps_its_comments_and_gets_its_own_workspace(cli, host, tmp_path):
    _, path = host
    assert cli.json("install", "openclaw")["workspace"] == str(path.parent / "workspace")
    plugins = pyjson5.decode(text := path.read_text())["plugins"]
    assert [comment for comment in ("// My gateway", "/* on loopback */", "// no others") if comment not in text] == []
    assert plugins["allow"] == ["telegram", "acc-guard"]
    assert (Path(plugins["load"]["paths"][0]) / "index.js").is_file()
    assert (path.parent / "workspace/skills/acc-guard/SKILL.md").read_text().startswith("---\nname: acc-guard\n")


def test_openclaw_must_have_been_set_up(cli, tmp_path):
    cli("install", "openclaw", "--settings", tmp_path / "none.json").refused("none.json", "set OpenClaw up first")


def any_value(dice, depth):
    kind = dice.randrange(4 if depth else 2)
    if kind < 2:
        return dice.choice([1, None, "a,]}", "// no comment", 'say "x"', 2.5])
    items = [any_value(dice, depth - 1) for _ in range(dice.randrange(4))]
    return items if kind == 2 else dict(zip(dice.sample("abcd", len(items)), items, strict=True))


@pytest.mark.parametrize("seed", range(20))
def test_any_change_can_be_spliced_in(seed):
    dice = random.Random(seed)
    for _ in range(50):
        old, new = ({"a": any_value(dice, 3), "b": any_value(dice, 3)} for _ in range(2))
        text = json.dumps(old, indent=dice.choice([None, 2]))
        text = text.replace("\n", dice.choice(["\n", " // [,\n", ' /* " */\n']))
        assert pyjson5.decode(_installing.changed_text(text, old, new)) == new


def test_a_hook_that_runs_ours_among_others_is_the_persons(cli, tmp_path):
    theirs = [{"hooks": [{"type": "command", "command": "acc-guard hook claude-code; ./notify.sh"}]}]
    (path := tmp_path / "settings.json").write_text(json.dumps({"hooks": {"Stop": theirs}}))
    for words in ((), ("--remove",)):
        cli.json("install", "claude-code", "--settings", path, *words)
        assert json.loads(path.read_bytes())["hooks"]["Stop"] == theirs


@pytest.mark.parametrize("host", ["openclaw"], indirect=True)
def test_the_gateways_keys_are_not_copied_into_the_agents_workspace(cli, host):
    workspace = Path(cli.json("install", "openclaw")["workspace"])
    assert not any(b"abc//def" in path.read_bytes() for path in workspace.rglob("*") if path.is_file())


@pytest.mark.parametrize("host", ["openclaw"], indirect=True)
def test_openclaw_is_told_the_next_steps_and_where_its_backup_is(cli, host):
    _, path = host
    installed = cli.json("install", "openclaw")
    assert installed["notes"][-1].endswith(f"--workspace {path.parent / 'workspace'}")
    assert Path(installed["files"][-1]["backup"]).parent == path.parent / ".acc-guard-backups"
    assert "openclaw gateway restart" in cli.json("install", "openclaw", "--remove")["notes"][0]
    assert cli.json("install", "openclaw", "--remove")["notes"] == []
