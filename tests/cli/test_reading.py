"""status, patterns and fixes list. The JSON fields pinned here are public: add to them, never change one."""

from pathlib import Path
from unittest.mock import ANY

import pytest

from acc_guard import Guard
from tests.cli.tamper import overwrite
from tests.cli.tools import Tools

ERROR = "ValueError: Invalid value for channel: 'genral'"


@pytest.fixture
def pattern(cli, tools):
    stored = cli.record("pattern", "post_message")
    return {
        **{name: stored[name] for name in ("id", "signature", "first_seen", "last_seen", "next_action")},
        "tool": "post_message",
        "category": "syntax_or_args",
        "severity": "normal",
        "count": 1,
        "healed": 0,
        "escalated": 1,
        "refused": 0,
        "example": ERROR,
        "contexts": [],
        "mitigation": None,
        "proposal": None,
        "lesson": None,
        "resolved_at": None,
        "regressions": 0,
        "resolved_before": None,
        "failed_lesson": None,
        "rules": [],
    }


@pytest.fixture
def hint(cli, pattern):
    return {
        **{name: cli.record("fix", "post_message")[name] for name in ("id", "updated")},
        "tool": "post_message",
        "signature": pattern["signature"],
        "category": "syntax_or_args",
        "pattern": pattern["id"],
        "status": "hint",
        "description": 'change `channel` from "genral" to "general"',
        "changes": [{"op": "replace", "name": "channel", "value": "general", "old": "genral", "exact": True}],
        "when": None,
        "declared": False,
        "approved": False,
        "approvable": True,
        "scope": "owner",
        "wins": 1,
        "losses": 0,
    }


def test_status_json(cli, pattern, hint):
    status = cli.json("status")
    assert [list(thing) for thing in status.pop("to_do")] == [["kind", "text", "detail", "commands"]]
    assert not any(status.pop("would_have")["by_act"].values())
    assert status == {
        "unknown_writes": {"total": 0, "writes": [], "error": None},
        "mode": "act",
        "repairs": {"total": 0, "by_tool": {}},
        "store": str(Path.cwd() / ".acc-guard"),
        "store_exists": True,
        "server_lost_data": False,
        "workspace": str(Path.cwd()),
        "agent": "default",
        "earlier_names": [],
        "patterns": {
            "total": 4,
            "resolved": 0,
            "regressions": 0,
            "by_severity": {"critical": 1, "warning": 1, "normal": 2},
            "by_category": {
                "syntax_or_args": 2,
                "auth_or_config": 1,
                "network_or_reachability": 0,
                "ui_login_wall": 0,
                "resource_limit": 1,
                "false_done": 0,
                "unknown": 0,
            },
        },
        "calls": {"healed": 3, "escalated": 4, "refused": 2},
        "fixes": {"total": 2, "by_status": {"applied": 1, "hint": 1, "suspended": 0, "lapsed": 0, "revoked": 0}},
        "rules": {"total": 0, "by_status": {"flagged": 0, "active": 0, "verified": 0}},
        "episodes": {"total": 7},
        "corrections": {"waiting": 0},
        "top_patterns": [ANY, ANY, pattern, ANY],
        "awaiting_approval": [hint],
    }


def test_lists_json(cli, pattern, hint):
    assert cli.json("patterns", "--tool", "post_message") == {"total": 1, "patterns": [pattern]}
    assert cli.json("fixes", "--tool", "post_message") == {"total": 1, "fixes": [hint]}
    assert cli.json("fixes") == cli.json("fixes", "list") == {"total": 2, "fixes": [hint, ANY]}


def test_show_json(cli, pattern, hint):
    stored = cli.record("episode", "post_message")
    episode = {
        **{name: stored[name] for name in ("id", "at", "task", "rule")},
        "kind": "healing",
        "agent": "default",
        "objective": "Greet the team",
        "tool": "post_message",
        "signature": pattern["signature"],
        "category": "syntax_or_args",
        "outcome": "blocked",
        "attempts": [{"action": "call", "detail": stored["attempts"][0]["detail"], "ok": False, "error": ERROR}],
        "evidence": ERROR,
        "scope": "owner",
        "text": "",
        "data": {},
        "source": "",
    }
    assert cli.json("patterns", "show", pattern["id"]) == {
        "pattern": pattern,
        "problem": None,
        "fixes": [hint],
        "episodes": [episode],
    }


@pytest.mark.parametrize(
    ("options", "total", "names"),
    [
        ("list", 4, "get_orders get_invoices post_message read_notes"),
        ("--limit 1", 4, "get_orders"),
        ("--severity warning", 1, "get_invoices"),
        ("list --category syntax_or_args --limit 1", 2, "post_message"),
        ("--tool get_orders --severity normal", 0, ""),
    ],
)
def test_filters(cli, tools, options, total, names):
    result = cli.json("patterns", *options.split())
    assert (result["total"], [pattern["tool"] for pattern in result["patterns"]]) == (total, names.split())


def test_a_pattern_is_found_by_prefix_or_signature(cli, pattern):
    for words in (["show", pattern["id"][:6]], [pattern["id"].upper()], [pattern["signature"]]):
        assert cli.json("patterns", *words)["pattern"] == pattern


def test_an_unknown_or_ambiguous_id_is_refused(cli, tools):
    cli("patterns", "nothing").refused("no pattern matches 'nothing'", ".acc-guard")
    cli("patterns", "show", "").refused("empty")
    for name in ("one", "other"):
        tools.fail(name, "it broke")
    one, other = cli.record("pattern", "one"), cli.record("pattern", "other")
    cli("patterns", one["signature"]).refused("ambiguous", one["id"], other["id"])


def test_a_named_agent_has_its_own_episodes_and_settings(cli, tools):
    Tools(Guard(agent="night")).get_orders()
    Path("acc-guard.toml").write_text("team_mode = true\n[agents.night.patterns]\ncritical_at = 9\n")
    id_ = cli.id("pattern", "get_orders")
    everyone, night = cli.json("patterns", id_), cli.json("patterns", id_, "--agent", "night")
    assert [episode["agent"] for episode in everyone["episodes"]] == ["night", "default", "default", "default"]
    assert [episode["agent"] for episode in night["episodes"]] == ["night"]
    assert (everyone["pattern"]["severity"], night["pattern"]["severity"]) == ("critical", "warning")
    assert cli.json("status", "--agent", "night")["episodes"] == {"total": 1}


def test_without_team_mode_an_unnamed_agent_sees_only_its_own_episodes(cli, tools):
    before = cli.json("status")["episodes"]
    Tools(Guard(agent="night")).get_orders()
    assert cli.json("status")["episodes"] == before
    shown = cli.json("patterns", cli.id("pattern", "get_orders"))["episodes"]
    assert [episode["agent"] for episode in shown] == ["default"] * 3
    assert {record["agent"] for record in cli.records() if record["record"] == "episode"} == {"default", "night"}


def test_people_see_each_attempt_with_evidence_and_rule(cli, tools):
    episode = cli.record("episode", "get_orders")
    text = " ".join(cli("patterns", cli.id("pattern", "get_orders")).out.split())
    first, second = episode["attempts"]
    for part in (episode["id"], first["error"], f"{second['detail']} -> ok", episode["evidence"], episode["rule"]):
        assert part in text


def test_output_fits_80_columns_and_never_cuts_an_id(cli, tools, monkeypatch):
    id_, fix = cli.id("pattern", "post_message"), cli.id("fix", "post_message")
    episode = cli.id("episode", "post_message")
    for words, ids in (
        (["status"], [cli.id("pattern", "get_invoices")]),
        (["patterns"], [id_]),
        (["fixes"], [fix]),
        (["patterns", id_], [episode]),
    ):
        monkeypatch.setenv("COLUMNS", "80")
        assert [line for line in cli(*words).out.splitlines() if len(line) > 80 and str(Path.cwd()) not in line] == []
        monkeypatch.setenv("COLUMNS", "10")
        assert set(ids) <= set(cli(*words).out.split())


def test_stored_text_stays_text(cli, tools):
    text = "[/bold] :smile: [link=x]y"
    tools.fail("t\x1b[2J[red]", text)
    for kind, field in (("pattern", "example"), ("episode", "rule")):
        overwrite(cli.record(kind, "t\x1b[2J[red]") | {field: f"{text}\x1b]0;title\x07\u202e"})
    for words in (["patterns"], ["patterns", cli.id("pattern", "t\x1b[2J[red]")]):
        out = cli(*words).out
        assert text in out
        assert "t[red]" in out
        assert out.replace("\n", "").isprintable()


@pytest.mark.parametrize("words", ["status", "patterns", "fixes", "export", "export out.jsonl", "forget --tool x"])
def test_a_missing_store_is_not_created(cli, words):
    run = cli(*words.split())
    assert run.code == 0
    assert "no store" in run.out + run.err
    assert [path.name for path in Path.cwd().iterdir()] == ["acc-guard.toml"]


@pytest.mark.parametrize("parses", [False, True])
def test_a_damaged_record_is_one_warning_and_hides_no_other(cli, tools, parses):
    fix, episode = cli.record("fix", "read_notes"), cli.record("episode", "get_orders")
    pattern = cli.id("pattern", "get_orders")
    for record in (fix, episode):
        overwrite(record | {"signature": 7}, None if parses else "{broken")
    for words in (["status"], ["export"], ["patterns", pattern]):
        run = cli(*words)
        assert (run.code, run.err.count("warning"), fix["id"] in run.err, episode["id"] in run.err) == (
            0,
            2,
            True,
            True,
        )
    assert len(cli.json("patterns", pattern)["episodes"]) == 2
    assert cli.json("fixes")["total"] == 1
    assert len(cli.records()) == 11


@pytest.mark.parametrize("command", ["status", "patterns", "fixes", "rules", "report"])
def test_an_empty_store_is_mentioned_on_one_stream(cli, command):
    run = cli(command)
    assert (run.code, bool(run.out) + bool(run.err)) == (0, 1)
