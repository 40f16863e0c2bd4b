"""fixes approve, fixes revoke and forget, judged by what another Guard then does."""

from contextlib import suppress

import pytest

from acc_guard import Guard, self_heal
from tests.cli.tamper import overwrite
from tests.cli.tools import Tools


def test_an_approved_value_is_applied_to_its_exact_old_value_only(cli, tools):
    with pytest.raises(ValueError, match="genral"):
        Tools(Guard()).post_message(channel="genral", text="before")
    assert cli.process("fixes", "approve", cli.id("fix", "post_message")[:8]).returncode == 0
    later = Tools(Guard())
    later.post_message(channel="genral", text="after")
    with pytest.raises(ValueError, match="random"):
        later.post_message(channel="random", text="private")
    assert later.posted == [("general", "after")]
    assert cli.json("status")["awaiting_approval"] == []


def test_a_revoked_rename_is_not_applied_or_relearned_until_approved(cli, tools):
    id_ = cli.id("fix", "read_notes")
    assert Tools(Guard()).read_notes(file_path="a") == "notes in a"
    assert cli.json("fixes", "revoke", id_) == {"fix": cli.json("fixes", "--tool", "read_notes")["fixes"][0]}
    Tools(Guard()).work()
    with pytest.raises(TypeError):
        Tools(Guard()).read_notes(file_path="a")
    assert cli.json("fixes", "approve", id_)["fix"]["status"] == "applied"
    assert Tools(Guard()).read_notes(file_path="a") == "notes in a"


def test_revoking_a_rename_shows_under_its_other_signatures(cli, tools):
    rename = cli.record("fix", "read_notes")
    cli.send([rename | {"id": "a" * 12, "signature": "another"}])
    assert "Revoked" in cli("fixes", "revoke", "a" * 12).out
    assert [fix["status"] for fix in cli.json("fixes", "--tool", "read_notes")["fixes"]] == ["revoked", "revoked"]
    cli("fixes", "approve", rename["id"]).refused("a" * 12)
    assert "Approved" in cli("fixes", "approve", "a" * 12).out
    assert [fix["status"] for fix in cli.json("fixes", "--tool", "read_notes")["fixes"]] == ["applied", "applied"]


def test_a_hint_with_a_redacted_value_cannot_be_approved(cli):
    guard = Guard()

    @self_heal(guard=guard, effect="read")
    def search(query: str, password: str = ""):
        if not password:
            raise ValueError("Missing required parameter: password")

    with guard.task():
        with suppress(ValueError):
            search("x")
        search("x", password="hunter2hunter2")
    [fix] = cli.json("fixes")["fixes"]
    assert (fix["status"], fix["approvable"], cli.json("status")["awaiting_approval"]) == ("hint", False, [])
    cli("fixes", "approve", fix["id"]).refused(fix["id"], "redacted")
    assert cli.send(cli.records(), "--store", "copy").code == 0
    assert cli.records("--store", "copy") == cli.records()


def test_a_newer_fix_is_not_rewritten_but_can_be_forgotten(cli, tools):
    fix = cli.record("fix", "post_message") | {"format": 2}
    overwrite(fix)
    cli("fixes", "approve", fix["id"]).refused("newer format")
    assert cli.record("fix", "post_message") == fix
    assert cli.json("forget", "--tool", "post_message")["fixes"] == [fix["id"]]
    assert fix not in cli.records()


def test_forgetting_a_pattern_takes_its_fixes_and_episodes(cli, tools):
    before = cli.records()
    pattern, fix, episode = (cli.id(kind, "read_notes") for kind in ("pattern", "fix", "episode"))
    expected = {"patterns": [pattern], "fixes": [fix], "rules": [], "problems": [], "episodes": [episode]}
    expected |= {"turns": [], "instructions": [], "cues": [], "facts": [], "remaining": []}
    assert cli.json("forget", pattern[:6], "--dry-run") == {"dry_run": True, **expected}
    assert "Would forget 1 pattern, 1 fix and 1 episode" in cli("forget", pattern, "--dry-run").out
    assert cli.records() == before
    assert cli.json("forget", pattern) == {"dry_run": False, **expected}
    assert cli.records() == [record for record in before if record["tool"] != "read_notes"]
    with pytest.raises(TypeError):
        Tools(Guard()).read_notes(file_path="a")


def test_episodes_that_a_pattern_no_longer_points_to_go_too(cli, tools):
    for _ in range(5):
        tools.get_orders()
    assert len(cli.json("forget", cli.id("pattern", "get_orders"))["episodes"]) == 8


def test_a_fix_goes_alone_and_a_cycle_with_those_that_read_alike(cli, tools):
    before, fix = cli.records(), cli.id("fix", "read_notes")
    assert len(cli.json("forget", fix, cli.id("episode", "get_orders"))["episodes"]) == 3
    others = [record for record in cli.records() if record["tool"] != "get_orders"]
    assert others == [record for record in before if record["id"] != fix and record["tool"] != "get_orders"]
    assert (cli.record("pattern", "get_orders")["count"], cli.record("pattern", "get_orders")["example"]) == (3, "")


def test_forgetting_a_tool_takes_fixes_that_have_no_pattern(cli, tools):
    before = cli.records()
    cli.send([cli.record("fix", "read_notes") | {"id": "a" * 12, "signature": "no pattern"}])
    assert len(cli.json("forget", "--tool", "read_notes")["fixes"]) == 2
    assert cli.records() == [record for record in before if record["tool"] != "read_notes"]


def test_one_bad_id_removes_nothing(cli, tools):
    before, good = cli.records(), cli.id("pattern", "read_notes")
    cli("forget", good, "nothing").refused("'nothing'")
    cli("forget", good, cli.id("episode", "read_notes")[:4]).refused("ambiguous", "more")
    cli("forget", good, "--tool", "read_notes").refused("either")
    cli("forget").refused("either")
    assert cli.records() == before
