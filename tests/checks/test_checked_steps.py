"""What ``@guard_delivery`` and ``@guard_cron`` share."""

import asyncio
import pickle

import pytest
from langchain_core.tools import tool

from acc_guard import CheckFailed, Text, guard_cron, guard_delivery, self_heal
from tests.support.agents import Setup, both_ways, call

GOOD, BAD = Text("Sales are steady."), Text("Sales were {{ total }}.")
WITHOUT_ZONE = {
    "name": "digest",
    "schedule": {"kind": "cron", "expr": "0 9 * * *"},
    "sessionTarget": "isolated",
    "payload": {"kind": "agentTurn", "message": "Write the digest."},
}


@guard_delivery
def send_all(*reports, to="team"):
    return len(reports)


def test_every_item_of_varargs_is_checked_also_after_pickling():
    step = pickle.loads(pickle.dumps(send_all))
    assert step(GOOD, GOOD) == 2
    with pytest.raises(CheckFailed):
        step(GOOD, BAD)


def test_a_methods_receiver_may_have_any_name():
    class Mailer:
        @guard_delivery
        def send(this, report):
            return "sent"

    assert Mailer().send(GOOD) == "sent"


def test_generators_are_checked_before_their_first_item():
    @guard_delivery
    def chunks(report):
        yield str(report)

    @guard_delivery
    async def achunks(report):
        yield str(report)

    async def collect(report):
        return [chunk async for chunk in achunks(report)]

    for run in (lambda report: list(chunks(report)), lambda report: asyncio.run(collect(report))):
        assert run(GOOD) == [str(GOOD)]
        with pytest.raises(CheckFailed):
            run(BAD)


def test_a_notify_that_cannot_be_awaited_is_reported(caplog):
    async def tell(verdict): ...

    with pytest.raises(CheckFailed):
        guard_delivery(lambda report: None, notify=lambda verdict: tell(verdict))(BAD)
    assert "cannot await" in caplog.text


@pytest.mark.parametrize("name", both_ways("bare", "decorator", "middleware"))
def test_a_model_reads_the_warnings_and_code_gets_its_value(name):
    @guard_cron
    def add_job(job: dict) -> str:
        """Add."""
        return "saved"

    assert add_job(WITHOUT_ZONE) == "saved"
    guarded = tool(self_heal(add_job) if "decorator" in name else add_job)
    run = Setup(name).run([call("add_job", job=WITHOUT_ZONE)], guarded)
    assert run.statuses == ["success"]
    assert run.shown.startswith("saved\n\n[acc-guard] warning")
