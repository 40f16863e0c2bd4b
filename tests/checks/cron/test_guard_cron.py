import asyncio
import copy
import pickle

import pytest
from langchain_core.tools import tool

from acc_guard import CheckFailed, ConfigError, Guard, guard_cron
from tests.checks.cron.jobs import GOOD, at, check, cron, job, reminder
from tests.support.agents import Setup, as_coroutine, both_ways, call

BAD = job(sessionTarget="main")


@guard_cron
def save(job):
    return "saved"


def test_it_is_strict_unless_told_otherwise():
    saved = []

    def add(job):
        saved.append(job)

    with pytest.raises(CheckFailed, match="strict_payload"):
        guard_cron(add)(reminder())
    assert saved == []
    guard_cron(strict=False)(add)(reminder())
    assert saved == [reminder()]


def test_options_on_an_async_method(tmp_path):
    guard = Guard(tmp_path / "store")

    class Gateway:
        @guard_cron(job="spec", strict=False, generation="g1", guard=guard)
        async def add(self, owner, spec):
            return owner

    assert asyncio.run(Gateway().add("me", reminder())) == "me"
    with pytest.raises(CheckFailed):
        asyncio.run(Gateway().add("me", spec=reminder(enabled=...)))
    assert [pattern.signature for pattern in guard.patterns()] == ["missing_enabled"]


def test_copies_stay_guarded():
    for twin in (pickle.loads(pickle.dumps(save)), copy.deepcopy(save)):
        assert twin(GOOD) == "saved"
        with pytest.raises(CheckFailed):
            twin(BAD)


@pytest.mark.parametrize(
    "options", [{"job": "spec"}, {"job": GOOD}, {"strict": "no"}, {"generation": 3}, {"guard": "store"}]
)
def test_misuse_fails_at_decoration(options):
    with pytest.raises(ConfigError, match=next(iter(options))):
        guard_cron(**options)(lambda job: None)


@pytest.mark.parametrize("above", [False, True])
@pytest.mark.parametrize("layers", both_ways("alone", "callback", "middleware", "callback+middleware"))
def test_a_model_reads_the_findings_and_saves_a_mended_job(layers, above, box):
    saved = []

    def add_job(job: dict) -> str:
        """Schedule a job."""
        saved.append(job)
        return "saved"

    body = as_coroutine(add_job) if "async" in layers else add_job
    guarded = guard_cron(tool(body)) if above else tool(guard_cron(body))
    run = Setup(layers).run([call("add_job", job=BAD), call("add_job", job=GOOD), "It runs at nine."], guarded)
    assert (run.statuses, saved, run.answer) == (["error", "success"], [GOOD], "It runs at nine.")
    assert 'Set `sessionTarget` to "isolated"' in run.results[0].text
    counts = {(pattern.tool, pattern.signature): pattern.count for pattern in box.guard.patterns()}
    assert counts == {("check:cron", "main_agent_turn"): 1, ("check:cron", "strict_target"): 1}


@pytest.mark.parametrize("key", ["id", "jobId"])
@pytest.mark.parametrize("faulty", [at("2020-01-01T00:00:00Z"), cron("0 9 * * *", timezone="UTC"), job(retries=3)])
def test_a_made_up_id_excuses_nothing(faulty, key):
    named = {**faulty, key: "daily"}
    with pytest.raises(CheckFailed) as failed:
        save(named)
    assert all(
        key not in (finding.message.split("`")) for finding in failed.value.verdict.findings if finding.level == "error"
    )
    assert save({**GOOD, key: "daily"}) == save({**named, "state": {}}) == save({**named, "createdAtMs": 1}) == "saved"
    assert check(named).ok
