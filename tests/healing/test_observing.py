"""A guard that only observes: what it leaves alone, what stays in force, and what it shows afterwards."""

import json

import httpx
import pytest

from acc_guard import Blocked, CheckFailed, Guard, Text, guard_delivery, idempotency_key, self_heal
from tests.cli.conftest import cli  # noqa: F401

LOST = 504


@pytest.fixture
def guard(cli, tmp_path):  # noqa: F811
    (tmp_path / "acc-guard.toml").write_text('mode = "observe"\n')
    return Guard(workspace=tmp_path)


@pytest.fixture
def would_have(cli):  # noqa: F811
    def counts(*options):
        return {act: count for act, count in cli.json("status", *options)["would_have"]["by_act"].items() if count}

    return counts


def test_a_failure_is_recorded_and_raised_as_it_is(guard, service, would_have):
    service.answer("/orders", 429, 200)
    asked = []

    @self_heal(guard=guard, effect="read", fallback=lambda: asked.append("fallback"), on_failure="return")
    def get_orders():
        return service.call("GET", "/orders")

    with pytest.raises(httpx.HTTPStatusError) as raised:
        self_heal(lambda: get_orders(), guard=guard, name="list_all")()
    assert not hasattr(raised.value, "__notes__")
    assert (service.hits["/orders"], asked) == (1, [])
    assert [(pattern.tool, pattern.count) for pattern in guard.patterns()] == [("get_orders", 1)]
    assert would_have() == {"retry": 1}


def test_a_destructive_tool_still_needs_approval(guard):
    wiped = []

    def wipe(table):
        wiped.append(table)

    with pytest.raises(Blocked):
        self_heal(wipe, guard=guard, effect="destructive")("users")
    self_heal(wipe, guard=guard, effect="destructive", confirm=lambda call: True)("logs")
    assert wiped == ["logs"]


def test_a_key_still_answers_and_holds(guard, service):
    service.answer("/pay", 200, LOST, 200)

    @self_heal(guard=guard, key="invoice")
    def pay(invoice):
        return service.call("POST", "/pay")

    assert [pay("A-1"), pay("A-1")] == ["fine", "fine"]
    with pytest.raises(httpx.HTTPStatusError):
        pay("B-2")
    with pytest.raises(Blocked):
        pay("B-2")
    assert service.hits["/pay"] == 2


def test_a_delivery_is_still_checked_and_the_model_is_told(guard):
    sent = []

    @guard_delivery(guard=guard)
    def send_report(text: str):
        sent.append(text)

    with pytest.raises(CheckFailed):
        send_report(Text(""))
    reply = guard.task().wrap({"send": lambda text: send_report(Text(text))})("send", {"text": ""})
    assert (reply.ok, "[acc-guard]" in reply.text, sent) == (False, True, [])


@pytest.mark.parametrize(("repeat", "is_held"), [(None, True), (429, True), (LOST, True), (200, False)])
def test_a_write_that_is_unknown_is_held_once_the_guard_acts(guard, service, tmp_path, would_have, repeat, is_held):
    service.answer("/pay", LOST, repeat or 200)
    keys, asked = [], []

    @self_heal(effect="write", confirm=asked.append)
    def pay(invoice: str):
        keys.append(idempotency_key())
        return service.call("POST", "/pay")

    call = guard.task(conversation="chat").wrap({"pay": pay})
    for _ in range(2 if repeat else 1):
        call("pay", {"invoice": "A-1"})
    assert (service.hits["/pay"], len(set(keys)), asked) == (2 if repeat else 1, 1, [])
    assert would_have().get("hold", 0) == bool(repeat)

    acting, before = Guard(workspace=tmp_path, config={"mode": "act"}), service.hits["/pay"]
    acting.task(conversation="chat").wrap({"pay": pay})("pay", {"invoice": "A-1"})
    assert service.hits["/pay"] == before + (not is_held)


def test_a_rename_that_was_learned_is_applied_once_the_guard_acts(guard, tmp_path):
    def read_notes(path: str):
        return f"The notes in {path}"

    call = guard.task().wrap({"read_notes": read_notes})
    assert [call("read_notes", {name: "a.md"}).ok for name in ("file", "path", "file")] == [False, True, False]
    acting = Guard(workspace=tmp_path, config={"mode": "act"})
    assert acting.task().wrap({"read_notes": read_notes})("read_notes", {"file": "b.md"}).value == "The notes in b.md"


def test_arguments_that_are_no_json_never_become_a_call_without_any(guard):
    deleted = []
    call = guard.task().wrap({"delete_orders": lambda status=None: deleted.append(status)})
    assert (call("delete_orders", '{"status": "dra').ok, call("made_up").ok, deleted) == (False, False, [])
    assert "made_up" not in [pattern.tool for pattern in guard.patterns()]


@pytest.mark.parametrize("forgetting", [("--scope", "ann"), ("--tool", "check:done")])
def test_examples_stay_in_their_scope_and_are_forgotten(guard, cli, tmp_path, would_have, forgetting):  # noqa: F811
    assert guard.task(scope="ann").wrap({}).review("Done. I saved the report to out/ann-payslip.csv.") is None
    assert (would_have(), would_have("--scope", "ann"), would_have("--scope", "bob")) == (*[{"send_back": 1}] * 2, {})
    shown = cli("status").out
    assert "1 send-back" in shown
    assert "It would send the answer back" in shown
    assert "ann-payslip.csv" in cli("report", "-").out
    assert "ann-payslip.csv" not in cli("report", "-", "--scope", "bob").out

    cli.json("forget", *forgetting)
    assert "ann-payslip.csv" not in json.dumps([cli.json("status"), cli.records()])
