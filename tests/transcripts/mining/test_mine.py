"""``acc-guard mine``."""

import json
import shlex
import shutil
import sys
from pathlib import Path

import pytest

from acc_guard._records.turn import Cue
from acc_guard._transcripts import mining
from tests.transcripts.mining.talk import ANSWER, DOUBTFUL, PLAIN, SURE, Session, ago, counts, total

KEY = "sk-proj-" + "a1B2c3D4" * 5


def found(result):
    return result["exchanges"], result["corrections"], result["doubtful"]


def model(monkeypatch, reply):
    """A command that notes each prompt."""
    Path("model.py").write_text(f"import sys\nprint(repr(sys.argv[-1]), file=open('prompts', 'a'))\nprint({reply!r})")
    monkeypatch.setenv("ACC_MODELS", shlex.join([sys.executable, "model.py"]))


def test_json(cli):
    Session("a.jsonl", SURE, PLAIN, DOUBTFUL)
    assert cli.json("mine", "a.jsonl") == {
        "files": 1,
        "exchanges": 3,
        "corrections": 1,
        "doubtful": 1,
        "dismissed": 0,
        "unanswered": 0,
        "already_imported": 0,
        "waiting": 1,
        "dropped": 0,
        "complete": True,
        "by_name": {"misunderstood_intent": 1},
        "pending": None,
        "passed_over": [],
        "passed_over_total": 0,
    }
    assert cli.json("status")["corrections"] == {"waiting": 1}
    assert "1 doubtful correction waits" in cli("status").out


def test_a_second_run_judges_only_what_was_appended(cli, repository):
    session = Session("a.jsonl", SURE, PLAIN)
    assert "1 new correction" in cli("mine", "a.jsonl").out
    assert found(cli.json("mine", "a.jsonl")) == (0, 0, 0)
    session.add(SURE)
    assert found(cli.json("mine", "a.jsonl")) == (1, 1, 0)
    assert total(repository) == 2


def test_reading_again_counts_nothing_twice(cli, repository):
    Session("a.jsonl", SURE, DOUBTFUL)
    cli("mine", "a.jsonl")
    before = cli.records()
    assert found(cli.json("mine", "a.jsonl", "--full")) == (2, 0, 0)
    shutil.copy("a.jsonl", "copy.jsonl")
    assert found(cli.json("mine", "copy.jsonl"))[1:] == (0, 0)
    assert cli.records() == before


def test_a_half_written_line_is_mined_once_it_is_whole(cli):
    path = Session("a.jsonl", PLAIN, SURE).path
    whole = path.read_bytes()
    path.write_bytes(whole[:-30])
    assert found(cli.json("mine", path)) == (1, 0, 0)
    path.write_bytes(whole)
    assert found(cli.json("mine", path)) == (1, 1, 0)


@pytest.mark.parametrize("full", [False, True])
def test_the_next_run_goes_on_where_the_limit_stopped(cli, repository, full):
    Session("logs/a.jsonl", SURE, PLAIN, PLAIN)
    messages = [{"role": "user", "content": "Write it."}]
    for text in (PLAIN, PLAIN, SURE, PLAIN):
        messages += [{"role": "assistant", "content": ANSWER}, {"role": "user", "content": text}]
    Path("logs/b.json").write_text(json.dumps(messages, indent=2))
    if full:
        cli("mine", "logs")
    runs = [cli.json("mine", "logs", "--limit", 2, *["--full"] * (full and not run)) for run in range(5)]
    assert [(run["exchanges"], run["complete"]) for run in runs] == [*[(2, False)] * 3, (1, True), (0, True)]
    assert total(repository) == 2


def test_an_imported_watermark_holds_unless_full(cli, repository):
    Session("a.jsonl", SURE, days=9).add(SURE, days=1)
    repository.records.update("local/mining/since", lambda _: {"at": ago(5).isoformat()})
    first = cli.json("mine", "a.jsonl")
    assert (first["corrections"], first["already_imported"]) == (1, 1)
    assert cli.json("mine", "a.jsonl", "--full")["corrections"] == 1


def test_pending_lists_the_candidates_for_another_agent_to_answer(cli, repository):
    Session("a.jsonl", f"{SURE} Use the key {KEY}", PLAIN, DOUBTFUL)
    assert cli.json("mine", "a.jsonl", "--pending", "out/pending.json")["pending"]["total"] == 2
    sure, doubtful = json.loads(Path("out/pending.json").read_text())
    assert doubtful.keys() == {"id", "assistant_text", "user_text", "timestamp"}
    assert (doubtful["assistant_text"], doubtful["user_text"]) == (ANSWER, DOUBTFUL)
    assert sure["user_text"].startswith(SURE)
    assert KEY not in sure["user_text"] + cli("export").out
    cli("mine", "a.jsonl", "--pending", "out/pending.json")
    assert json.loads(Path("out/pending.json").read_text()) == [sure, doubtful]
    cli.json("mine", "review", "--reject", sure["id"], "--accept", doubtful["id"], "--pattern", "Unchecked")
    cli.json("mine", "a.jsonl", "--full", "--pending", "out/pending.json")
    assert (json.loads(Path("out/pending.json").read_text()), counts(repository)) == ([], {"unchecked": 1})


def test_pending_holds_the_latest_corrections_until_they_are_judged(cli, monkeypatch):
    monkeypatch.setattr(mining, "MAX_UNCONFIRMED", 2)
    Session("a.jsonl", DOUBTFUL, *(f"{SURE} {n}" for n in range(3)))

    def listed():
        return {row["user_text"][-1]: row["id"] for row in json.loads(cli("mine", "a.jsonl", "--pending", "-").out)}

    assert list(listed()) == list(listed()) == ["?", "1", "2"]
    cli("mine", "review", "--accept", listed()["2"])
    assert list(listed()) == ["?", "0", "1"]


def test_missing_paths_are_reported_once_the_others_have_been_mined(cli, repository):
    Session("a.jsonl", SURE)
    Path("acc-guard.toml").write_text('[mining]\npaths = ["gone", "a.jsonl", "lost"]\n')
    run = cli("mine")
    run.refused("gone: no such file or folder")
    run.refused("lost: no such file or folder")
    assert total(repository) == 1


@pytest.mark.parametrize("target", ["logs", "logs/a.jsonl", "logs/a.jsonl/x"])
def test_pending_never_replaces_a_transcript(cli, repository, target):
    before = Session("logs/a.jsonl", SURE).path.read_bytes()
    cli("mine", "logs", "--pending", target).refused("--pending")
    assert (Path("logs/a.jsonl").read_bytes(), total(repository)) == (before, 0)


def test_a_model_confirms_and_names_each_candidate_once(cli, repository, monkeypatch):
    model(monkeypatch, json.dumps({"is_correction": True, "name": "tone_mismatch", "mitigation": "Be brief."}))
    Session("a.jsonl", f"{SURE} {KEY}", PLAIN, DOUBTFUL)
    assert found(cli.json("mine", "a.jsonl")) == (3, 2, 0)
    cli("mine", "a.jsonl", "--full")
    assert [(p.signature, p.count, p.mitigation) for p in repository.patterns()] == [("tone_mismatch", 2, "Be brief.")]
    prompts = Path("prompts").read_text()
    assert (len(prompts.splitlines()), KEY in prompts) == (2, False)


def test_the_rules_decide_when_the_model_fails_and_a_later_model_overrules_them(cli, repository, monkeypatch):
    model(monkeypatch, "Yes, I think so.")
    Session("a.jsonl", SURE, DOUBTFUL)
    first = cli.json("mine", "a.jsonl")
    assert (*found(first), first["unanswered"]) == (2, 1, 1, 2)
    model(monkeypatch, json.dumps({"is_correction": False}))
    second = cli.json("mine", "a.jsonl", "--full")
    assert (second["dismissed"], second["waiting"], counts(repository)) == (2, 0, {})


@pytest.mark.parametrize(("status", "hits"), [("active", 1), ("dropped", 0)])
def test_only_active_cues_are_used(cli, repository, status, hits):
    repository.cues.update("cue/c", lambda _: Cue(id="c", phrase="wide of the mark", status=status, updated=ago(0)))
    Session("a.jsonl", "Wide of the mark, my friend.")
    assert sum(found(cli.json("mine", "a.jsonl"))[1:]) == hits


def test_default_paths(cli, tmp_path):
    (settings := tmp_path / "home/.openclaw/openclaw.json").parent.mkdir(parents=True)
    settings.write_text(json.dumps({"agents": {"defaults": {"workspace": str(Path.cwd())}}}))
    cli("mine").refused("mining.paths")
    Session(tmp_path / "home/.openclaw/agents/main/sessions/a.jsonl", SURE)
    Session(tmp_path / "home/.openclaw/agents/night/sessions/b.jsonl", SURE, SURE)
    assert [cli.json("mine", *agent)["corrections"] for agent in ([], ["--agent", "night"])] == [1, 2]
    Session("logs/c.jsonl", SURE, SURE, SURE)
    Path("acc-guard.toml").write_text('[mining]\npaths = ["logs"]\n')
    assert cli.json("mine")["corrections"] == 3


def test_an_unknown_format_is_refused_by_name_and_costs_no_other_file(cli, repository):
    Session("logs/a.jsonl", SURE)
    Path("logs/other.jsonl").write_text('{"price": 3}\n')
    cli("mine", "logs/other.jsonl", "logs/a.jsonl").refused("other.jsonl")
    assert total(repository) == 1
    assert [Path(each["path"]).name for each in cli.json("mine", "logs")["passed_over"]] == ["other.jsonl"]
