"""What happens just past each limit of docs/limits.md that the tests of its reader do not reach."""

import json
import os
import tracemalloc
from pathlib import Path

import pytest

from acc_guard import ConfigError, Guard, GuardError
from acc_guard._cli.commands import hook
from acc_guard._healing.effects import infer
from acc_guard._llm import Chat, NoAnswer, _json_objects
from tests.checks.cron.jobs import cron
from tests.checks.delivery.samples import IMAGES, archive, png
from tests.support.agents import Model


def sparse(name, size):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(b"{}")
    os.truncate(name, size)
    return name


def nested(key, levels):
    return json.loads(f'{{"{key}":' * (levels - 1) + '{"minimum": 1}' + "}" * (levels - 1))


RULE = ["rules", "add", "Ask first.", "--block", "--tool", "refund"]


@pytest.mark.parametrize(
    ("words", "size", "cause"),
    [
        (["check", "done"], 10_000_001, "10,000,000 bytes"),
        (["check", "cron"], 16 * 2**20 + 1, "16 MiB"),
        ([*RULE, "--schema"], 1_000_001, "1,000,000 bytes"),
        (["install", "claude-code", "--dry-run", "--settings"], 5_000_001, "5,000,000 bytes"),
    ],
)
def test_a_large_file_is_refused(cli, words, size, cause):
    cli(*words, sparse("large.json", size)).refused("large.json", cause)


def test_a_large_policy_is_refused(cli):
    with pytest.raises(ConfigError, match=r"policy\.json.*1,000,000"):
        Guard().check_delivery(b"Sales are up.", sparse("policy.json", 1_000_001))


def test_large_standard_input_is_refused(cli):
    cli("check", "delivery", "-", stdin=bytes(50_000_001)).refused("50,000,000 bytes")
    run = cli("hook", "claude-code", stdin=b"{}".ljust(hook.MAX_BYTES + 1))
    assert (run.code, run.out, "64,000,000 bytes" in run.err) == (1, "", True)


@pytest.mark.parametrize(
    ("words_for", "limit"),
    [
        (lambda size: ["rules", "add", "x" * size], 1000),
        (lambda size: ["event", "x" * size], 200),
        (lambda size: ["event", "sent", *(f"n{n}=1" for n in range(size))], 100),
        (lambda size: ["event", "sent", "text=" + "x" * size], 16_000),
        (lambda size: ["memory", "add", "A note.", "--tag", "x" * size], 100),
        (lambda size: ["memory", "add", "A note.", "--source", "x" * size], 2000),
        (lambda size: [*RULE, "--schema", json.dumps(nested("not", size))], 40),
    ],
    ids=["rule", "event's name", "event's fields", "event's value", "tag", "source", "schema's levels"],
)
def test_an_argument_may_reach_its_limit_and_not_pass_it(cli, words_for, limit):
    cli.json(*words_for(limit))
    cli(*words_for(limit + 1)).refused(f"{limit:,}")


def test_deep_settings_are_refused(cli):
    for levels in (10, 11):
        with pytest.raises(ConfigError) as raised:
            Guard(config=nested("a", levels - 1))
        assert ("nested too deeply" in str(raised.value)) == (levels > 10)


def test_a_deep_line_of_an_export_is_refused(cli):
    cli.json("log", "--pattern", "stale report")
    pattern = next(record for record in cli.records() if record["record"] == "pattern")
    assert cli.send([pattern | {"later": nested("a", 127)}], "--store", "other").code == 0
    cli.send([pattern | {"later": nested("a", 128)}], "--store", "other").refused("more than 128 levels")


def test_deep_json_in_an_imported_file_is_refused(cli):
    state = Path("acc-state.json")
    state.write_text(json.dumps({"version": "2.0", "activePatterns": {}, "later": nested("a", 63)}))
    cli.json("import", state)
    state.write_text(json.dumps({"version": "2.0", "activePatterns": {}, "later": nested("a", 64)}))
    cli("import", state).refused("more than 64 levels")


def test_a_long_cue_is_skipped(cli):
    cues = [{"pattern": "you skipped ".ljust(size, "z")} for size in (60, 61)]
    Path("learned-patterns.json").write_text(json.dumps({"patterns": cues, "version": 1}))
    [skip] = cli.json("import", "learned-patterns.json")["passed_over"]
    assert (skip["place"], "60 characters" in skip["reason"]) == ("pattern 2", True)


def test_an_artifact_past_the_default_size_fails(cli):
    def codes(size):
        return [each.code for each in Guard().check_delivery(sparse("a.bin", size), {"fresh": False}).findings]

    assert ("too_large" in codes(500_000_000), "too_large" in codes(500_000_001)) == (False, True)


def test_a_chat_models_long_reply_is_no_answer():
    assert len(Chat(Model(["y" * 200_000])).reply("Well?", 60)) == 200_000
    with pytest.raises(NoAnswer, match="200,000"):
        Chat(Model(["y" * 200_001])).reply("Well?", 60)


def test_a_reply_of_too_many_objects_is_no_answer():
    with pytest.raises(NoAnswer, match="500 JSON objects"):
        list(_json_objects('{"a": 1} ' * 500))
    assert len(list(_json_objects('{"a": 1} ' * 499))) == 499


def test_a_long_condition_is_refused(cli):
    cli(*RULE, "--contains", "x " * 5001).refused("10,000 characters")


@pytest.mark.parametrize("levels", [41, 150])
def test_a_deep_schema_is_refused_wherever_it_comes_from(cli, levels):
    cli(*RULE, "--schema", json.dumps(nested("not", levels))).refused("more than 40 levels")
    with pytest.raises(ConfigError, match="more than 40 levels"):
        Guard().check_delivery(b"{}", {"schema": nested("items", levels)})
    cli.json(*RULE, "--schema", '{"minimum": 1}')
    [rule] = [record for record in cli.records() if record["record"] == "rule"]
    rule["condition"]["schema"] = nested("not", min(levels, 120))
    cli.send([rule], "--store", "other").refused("more than 40 levels")


@pytest.mark.parametrize("form", ["{} = 1", "[{}]", "x = {{y = 1, {} = 1}}"])
@pytest.mark.parametrize("part", ["a", '"a\\""', " 'a' "])
def test_a_long_dotted_key_is_refused(cli, form, part):
    file = Path("long.toml")
    for use in (lambda: Guard(config=file), lambda: Guard().check_delivery(b"Sales are up.", file)):
        for parts in (100, 101):
            file.write_text("# Settings\n" + form.format(".".join([part] * parts)))
            with pytest.raises(GuardError) as raised:
                use()
            assert ("line 2: a key has more than 100 parts" in str(raised.value)) == (parts > 100)


@pytest.mark.parametrize(
    ("name", "make", "cause"),
    [
        ("a.md", lambda: b"a" * 2_000_001, "more Markdown"),
        ("a.md", lambda: "".join(f"![a]({n}.png) " for n in range(201)).encode(), "200 local images"),
        ("a.zip", lambda: archive({f"{n}".ljust(60_000, "a"): "" for n in range(84)}), "too many files"),
        ("a.png", lambda: png(1)[:-12] + b"\0\0\0\0teXt\0\0\0\0" * 1000 + png(1)[-12:], "1,000 parts"),
        ("a.jpg", lambda: IMAGES["a.jpg"][:2] + b"\xff\xfe\0\2" * 1000 + IMAGES["a.jpg"][2:], "1,000 parts"),
    ],
)
def test_a_large_artifact_fails(cli, monkeypatch, name, make, cause):
    monkeypatch.setattr("acc_guard._checks.delivery.images._MAX_PARTS", 1000)
    Path(name).write_bytes(make())
    [finding] = Guard().check_delivery(name, {"fresh": False, "min_width": 1}).findings
    assert (finding.code, cause in finding.message) == ("too_large", True)


def test_a_long_cron_expression_fails(cli):
    assert Guard().check_cron(cron("0," * 495 + "10 9 * * *")).ok
    findings = Guard().check_cron(cron("0," * 496 + "0 9 * * *")).findings
    assert [each.level for each in findings if "1000 characters" in each.message] == ["error"]


def test_a_long_write_back_is_skipped(cli):
    entry = "## Self-heal: 2026-01-05 {}\n- Signature: {}\n- Attempt1: retry -> ok\n- Final: success\n\n"
    Path("self-heal.md").write_text(entry.format("long", "word " * 20_001) + entry.format("short", "Timed out"))
    result = cli.json("import", "self-heal.md")
    assert result["added"]["episodes"] == 1
    assert [skip["reason"] for skip in result["passed_over"]] == ["longer than 100,000 characters"]


def test_a_large_file_of_animas_is_skipped(cli):
    sparse("anima/facts/episodic/a.md", 100_000_001)
    Path("anima/facts/episodic/b.md").write_text("---\ntype: episodic\n---\n\nBackups run at two.\n")
    result = cli.json("import", "anima")
    assert result["added"]["episodes"] == 1
    assert [skip["reason"].partition(";")[0] for skip in result["passed_over"]] == ["larger than 100,000,000 bytes"]


def test_a_large_state_file_is_left_alone(cli):
    cli.json("log", "--pattern", "stale report")
    name = sparse("memory/acc-state.json", 100_000_001)
    files = json.loads(cli("sync", "--json").out)["files"]
    [failed] = [file for file in files if file["status"] == "failed"]
    assert "100,000,000 bytes" in failed["error"]
    assert (Path(name).stat().st_size, Path("ACC_STATE.md").exists()) == (100_000_001, True)


def test_a_large_rule_file_is_left_alone(cli):
    cli.json("rules", "add", "Ask first.")
    name = sparse("AGENTS.md", 10_000_001)
    [failed] = [file for file in json.loads(cli("sync", "--json").out)["files"] if file["status"] == "failed"]
    assert ("10,000,000 bytes" in failed["error"], Path(name).stat().st_size) == (True, 10_000_001)


def test_evidence_skips_a_huge_file_and_those_past_the_count(cli, monkeypatch):
    monkeypatch.setattr("acc_guard._workspace.searched_files.MAX_FILES", 2)
    sparse("memory/a.md", 2_000_000_001)
    sparse("memory/b.md", 2)
    assert [skip["reason"] for skip in cli.json("recall", "timed out")["passed_over"]] == [
        "larger than 2,000,000,000 bytes"
    ]
    sparse("memory/c.md", 2)
    assert "only the first 2 files" in str(cli.json("recall", "timed out")["passed_over"])


@pytest.mark.slow
def test_evidence_is_sought_only_in_the_end_of_a_large_file(cli):
    error = "ConnectionRefusedError: the billing service refused the connection"
    entry = f"## Billing\n\n{error}\nFix: start the tunnel first.\n"
    Path("memory").mkdir()
    for size, is_found in ((999_000, True), (1_001_000, False)):
        Path("memory/a.md").write_text(entry + "\n## Other\n" + ("so it goes".ljust(999) + "\n") * (size // 1000))
        assert ("memory/a.md:3" in cli("recall", error).out) == is_found


@pytest.mark.parametrize(
    ("command_for", "within", "past"),
    [
        (lambda size: "echo $(" * size + "ls" + ")" * size, 5, 21),
        (lambda size: "env " * size + "ls", 8, 9),
        (lambda size: "git log " + "a" * size, 1990, 2001),
        (lambda size: "cat " + "a" * size, 19_990, 20_001),
    ],
    ids=["substitutions", "programs", "options", "characters"],
)
def test_a_command_that_cannot_be_read_whole_is_no_read(command_for, within, past):
    assert infer("bash", {"command": command_for(within)}) == "read"
    assert infer("bash", {"command": command_for(past)}) != "read"


def test_the_event_log_is_not_held_in_memory(cli):
    cli.json("event", "first")
    log = Path("memory/brain-events.jsonl")
    with log.open("a") as file:
        file.write((json.dumps({"type": "other", "text": "x" * 1000}) + "\n") * 10_000)
    tracemalloc.start()
    try:
        cli.json("event", "second")
        assert tracemalloc.get_traced_memory()[1] < 5_000_000
    finally:
        tracemalloc.stop()
    assert [json.loads(line).get("event") for line in log.read_text().splitlines() if "acc" in line] == [
        "first",
        "second",
    ]
