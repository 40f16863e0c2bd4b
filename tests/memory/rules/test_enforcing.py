"""Rules with a condition are enforced before the call."""

import asyncio
import json
import logging
import threading
from dataclasses import dataclass
from decimal import Decimal
from enum import Enum
from pathlib import Path

import pytest
from pydantic import BaseModel

from acc_guard import Blocked, Escalation, Fix, Guard, self_heal
from acc_guard._store.disk import DiskStore
from tests.support.agents import EVERY_SETUP, Setup, call

RULE = "Never delete recursively."
BLOCK = ("--block", "--tool", "shell", "--contains", "rm -rf")


def shell_tool(ran):
    def shell(command: str) -> str:
        """Run a command."""
        ran.append(command)
        return "done"

    return shell


@pytest.mark.parametrize("setup", EVERY_SETUP)
def test_a_blocked_call_never_runs_and_the_model_reads_the_rule(add_rule, cli, setup):
    add_rule(RULE, *BLOCK)
    ran = []
    run = Setup(setup).run([call("shell", command="sudo RM   -rf /data"), call("shell", command="ls")], shell_tool(ran))
    assert (ran, run.statuses) == (["ls"], ["error", "success"])
    assert f"Rule: {RULE}" in run.results[0].text
    assert cli.json("rules")["rules"][0]["blocked"] == 1


@pytest.mark.parametrize("setup", EVERY_SETUP)
def test_a_warning_is_given_once_in_a_run(add_rule, setup):
    add_rule(RULE, "--warn", *BLOCK[1:])
    ran = []
    run = Setup(setup).run([call("shell", command=f"rm -rf {name}") for name in "ab"], shell_tool(ran))
    assert (len(ran), run.statuses, run.shown.count(RULE)) == (2, ["success"] * 2, 1)
    assert run.results[0].text.startswith("done")


@pytest.mark.parametrize("setup", EVERY_SETUP)
def test_a_model_that_insists_is_stopped(add_rule, setup):
    add_rule(RULE, *BLOCK)
    ran = []
    run = Setup(setup).run([call("shell", command=f"rm -rf {n}") for n in range(20)], shell_tool(ran))
    assert (ran, len(run.results)) == ([], 3)
    assert RULE in run.answer


def test_plain_code_gets_blocked_from_every_kind_of_function(add_rule):
    add_rule(RULE, *BLOCK)
    ran = []

    async def coroutine(command):
        ran.append(command)

    def generator(command):
        yield ran.append(command)

    named = self_heal(name="shell", confirm=lambda _: True)
    ways = [
        lambda: named(shell_tool(ran))("rm -rf x"),
        lambda: asyncio.run(named(coroutine)("rm -rf x")),
        lambda: list(named(generator)(command="rm -rf x")),
    ]
    for way in ways:
        with pytest.raises(Blocked) as caught:
            way()
        assert (Escalation.of(caught.value).lesson, Escalation.of(caught.value).refused) == (RULE, True)
    assert ran == []


def test_a_warning_leaves_codes_result_alone_and_does_not_nag(add_rule, caplog):
    add_rule(RULE, "--warn", *BLOCK[1:])
    shell = self_heal(shell_tool([]))
    with caplog.at_level(logging.WARNING, "acc_guard"):
        assert {shell("rm -rf x") for _ in range(50)} == {"done"}
    assert caplog.text.count(RULE) == 1


class Mode(Enum):
    FORCE = "force"


@dataclass
class Order:
    amount: Decimal


OUTSIDER = json.dumps({"not": {"pattern": "@example.com$"}})
LARGE = json.dumps({"properties": {"amount": {"minimum": 1000}}})


@pytest.mark.parametrize(
    ("options", "arguments", "blocked"),
    [
        (("--schema", LARGE), {"amount": 5000}, True),
        (("--schema", LARGE), {"amount": 5}, False),
        (("--schema", LARGE), {"amount": "5"}, False),
        (("--schema", LARGE), {"amount": "5000"}, True),
        (("--schema", LARGE), {"amount": Decimal(5000)}, True),
        (("--schema", LARGE), {}, False),
        (("--argument", "value.amount", "--schema", '{"minimum": 1000}'), {"value": Order(Decimal(1000))}, True),
        (("--argument", "value.amount", "--schema", '{"minimum": 1000}'), {"value": Order(Decimal(999))}, False),
        (("--argument", "branch", "--schema", '{"const": "main"}'), {}, True),
        (("--argument", "branch"), {"branch": "main"}, False),
        (("--argument", "branch"), {"branch": "other"}, True),
        (("--argument", "branch", "--contains", "prod"), {"value": "prod"}, False),
        (("--contains", "push --force"), {"value": ["git", "push", "--force"]}, True),
        (("--contains", "force"), {"value": Mode.FORCE}, True),
        (("--contains", "/etc"), {"value": Path("/etc/hosts")}, True),
        (("--contains", "drop"), {"value": b"DROP TABLE"}, True),
        (("--contains", "drop"), {"value": [{"sql": "select"}] * 5000 + [{"sql": "x" * 300_000 + " drop"}]}, True),
        (("--contains", "value"), {"value": "x"}, False),
        (("--contains", " rm "), {"value": "format it"}, False),
        (("--contains", "a.c"), {"value": "abc"}, False),
        (("--every-call",), {}, True),
        (("--argument", "value"), {"value": False}, False),
        (("--argument", "value", "--schema", '{"minimum": 1000}'), {"value": "5"}, False),
        (("--argument", "value", "--schema", '{"minimum": 1000}'), {"value": "5000.00"}, True),
        (("--argument", "value", "--schema", '{"minimum": 1000}'), {"value": "all"}, False),
        (("--argument", "value", "--schema", OUTSIDER), {"value": ["a@example.com", "b@example.org"]}, True),
        (("--argument", "value", "--schema", OUTSIDER), {"value": ["a@example.com"]}, False),
        (("--schema", f'{{"properties": {{"value": {OUTSIDER}}}}}'), {"value": ["b@example.org"]}, True),
        (("--argument", "value", "--schema", '{"minItems": 2}'), {"value": ["a", "b"]}, True),
        (("--argument", "value", "--schema", '{"minItems": 2}'), {"value": ["a"]}, False),
        (("--schema", f'{{"anyOf": [{LARGE}, {{"properties": {{"value": {{"const": true}}}}}}]}}'), {}, False),
        (("--schema", f'{{"$schema": "http://json-schema.org/draft-07/schema#", {LARGE[1:]}'), {}, False),
        (("--schema", f'{{"$ref": "#/$defs/a", "$defs": {{"a": {LARGE}}}}}'), {"amount": 1000}, True),
    ],
)
def test_which_calls_match(add_rule, options, arguments, blocked):
    add_rule(RULE, "--block", "--tool", "act", *options)

    @self_heal
    def act(amount: float | None = None, branch: str = "main", value=None):
        return "ran"

    try:
        assert (act(**arguments), blocked) == ("ran", False)
    except Blocked:
        assert blocked


def test_an_unknown_argument_is_no_way_past_a_rule(add_rule):
    add_rule(
        RULE, "--block", "--tool", "pay", "--schema", '{"properties": {"amount": {"type": "integer", "minimum": 9}}}'
    )
    paid = []

    def pay(amount: int) -> str:
        """Pay."""
        paid.append(amount)
        return "paid"

    Setup("middleware").run([call("pay", amount="50", remark="x")], pay)
    assert paid == []


def test_arguments_that_cannot_be_read_are_blocked_and_a_cycle_is_not(add_rule):
    add_rule(RULE, *BLOCK)
    shell, deep, cycle = self_heal(shell_tool([])), [], []
    cycle.append(cycle)
    for _ in range(5000):
        deep = [deep]
    assert shell(cycle) == "done"
    with pytest.raises(Blocked):
        shell(deep)


def test_a_rule_for_every_tool(add_rule):
    add_rule("Stay out of production.", "--block", "--tool", "*", "--contains", "prod-db")
    with pytest.raises(Blocked):
        self_heal(shell_tool([]))("psql prod-db")


def test_the_guard_does_not_break_a_rule_with_a_fix_or_a_fallback(add_rule):
    add_rule("Never force.", "--block", "--tool", "get_page", "--argument", "force")
    add_rule("The mirror is stale.", "--block", "--tool", "get_mirror", "--every-call")
    ran = []

    def get_mirror(url):
        ran.append("mirror")

    @self_heal(fixes=[Fix.set("force", True)], fallback=get_mirror, confirm=lambda _: True)
    def get_page(url, force=False):
        ran.append(force)
        raise ValueError("400 Bad Request: the page is locked")

    with pytest.raises(ValueError, match="locked") as caught:
        get_page("x")
    assert ran == [False]
    assert "a rule forbids" in Escalation.of(caught.value).hint


def test_a_rule_that_arrives_during_retries_ends_them(add_rule, box):
    ran = []

    @self_heal
    def get_page():
        ran.append(1)
        add_rule("Leave it.", "--block", "--tool", "get_page", "--every-call")
        self_heal(shell_tool([]))("ls")
        raise ConnectionError("Connection refused")

    with pytest.raises(ConnectionError):
        get_page()
    assert ran == [1]


def test_an_outer_fallback_is_no_way_around_a_rule(add_rule):
    add_rule(RULE, *BLOCK)
    ran = []

    @self_heal(fallback=lambda: ran.append("fallback"))
    def get_space():
        return self_heal(shell_tool(ran))("rm -rf x")

    with pytest.raises(Blocked):
        get_space()
    assert ran == []


def test_a_running_guard_notices_within_seconds_and_reads_nothing_between(cli, box, monkeypatch):
    shell, reads = self_heal(shell_tool([])), []
    shell("rm -rf x")
    rule = cli.json("rules", "add", RULE, *BLOCK)["rule"]
    box.clock.advance(5)
    with pytest.raises(Blocked):
        shell("rm -rf x")
    for method in ("get", "scan", "update"):
        original = getattr(DiskStore, method)
        monkeypatch.setattr(DiskStore, method, lambda *args, run=original: reads.append(args[1]) or run(*args))
    for _ in range(100):
        shell("ls")
    assert reads == []
    cli("forget", rule["id"])
    box.clock.advance(5)
    assert shell("rm -rf x") == "done"


def test_async_code_reads_the_rules_off_the_loop(add_rule, monkeypatch):
    add_rule(RULE, *BLOCK)
    threads, scan = [], DiskStore.scan
    monkeypatch.setattr(DiskStore, "scan", lambda *args: threads.append(threading.current_thread()) or scan(*args))

    @self_heal
    async def get_rate():
        return 1

    asyncio.run(get_rate())
    assert threads
    assert threading.main_thread() not in threads


def test_a_store_that_turns_unreadable_lifts_no_block(add_rule, box):
    add_rule(RULE, *BLOCK)
    guard = Guard(box.store)
    shell = self_heal(shell_tool([]), guard=guard)
    shell("ls")
    guard._repository.close()
    (box.store / "records" / "cache.db").write_bytes(b"not a database" * 500)
    box.clock.advance(5)
    with pytest.raises(Blocked):
        shell("rm -rf x")


def test_a_warning_does_not_keep_the_guard_from_learning(add_rule, box):
    add_rule("Mind the unit.", "--warn", "--tool", "get_weather", "--contains", "celsius")

    def get_weather(unit: str) -> str:
        """Weather."""
        if unit != "celsius":
            raise ValueError("400 Bad Request: invalid unit")
        return "20"

    Setup("middleware").run([call("get_weather", unit="C"), call("get_weather", unit="celsius")], get_weather)
    assert len(box.guard.patterns()[0].fixes) == 1


@pytest.mark.parametrize("setup", EVERY_SETUP)
@pytest.mark.parametrize("guarded_charge", [True, False])
def test_a_block_midway_does_not_make_the_payment_repeat(add_rule, setup, guarded_charge):
    add_rule("No private addresses.", "--block", "--tool", "send_receipt", "--contains", "private")
    charged = []
    charge = self_heal(charged.append, name="charge", effect="write") if guarded_charge else charged.append
    send_receipt = self_heal(lambda to: "sent", name="send_receipt")

    def checkout(invoice: str, to: str) -> str:
        """Pay, and send the receipt."""
        charge(invoice)
        return send_receipt(to)

    run = Setup(setup).run([call("checkout", invoice="7", to="private")] * 3, checkout)
    assert charged == ["7"]
    assert "may have taken effect" in run.results[0].text
    assert "No private addresses." in run.results[0].text


class Options(BaseModel):
    copies: int
    env: str = "prod"


@pytest.mark.parametrize("setup", EVERY_SETUP)
def test_a_rule_sees_what_the_host_converts_and_fills_in(add_rule, setup):
    add_rule("Never force.", "--block", "--tool", "deploy", "--argument", "force", "--schema", '{"const": true}')
    add_rule("Not to production.", "--block", "--tool", "deploy", "--argument", "options.env", "--contains", "prod")
    ran = []

    def deploy(options: Options, force: bool = False) -> str:
        """Deploy."""
        ran.append((options.env, force))
        return "deployed"

    test = {"copies": 1, "env": "test"}
    calls = [
        call("deploy", options=test, force="yes"),
        call("deploy", options={"copies": 2}),
        call("deploy", options=test),
    ]
    Setup(setup).run(calls, deploy)
    assert ran == [("test", False)]


@pytest.mark.parametrize(("action", "runs"), [("--block", 0), ("--warn", 1)])
def test_a_tool_with_a_guard_of_its_own_keeps_the_middlewares_rules(add_rule, tmp_path, action, runs):
    add_rule(RULE, action, *BLOCK[1:])
    ran = []
    run = Setup("middleware").run(
        [call("shell", command="rm -rf x")], self_heal(shell_tool(ran), guard=Guard(tmp_path))
    )
    assert (len(ran), run.shown.count(RULE)) == (runs, 1)
