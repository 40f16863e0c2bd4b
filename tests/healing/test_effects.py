"""What the guard may do after a failure depends on what the call does."""

import asyncio
import dataclasses
import io
import socket
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from acc_guard import Blocked, Fix, Guard, self_heal
from tests.support.service import HANG
from tests.support.tools import BUSY, DENIED, DOWN, TIMEOUT, Script, escalation_of


@pytest.mark.slow
@pytest.mark.parametrize(
    ("effect", "answer", "requests", "fallbacks"),
    [
        ("read", HANG, 3, 1),
        ("idempotent", 503, 3, 1),
        ("atomic", 429, 3, 1),
        ("atomic", 401, 1, 1),
        ("atomic", 422, 1, 1),
        ("atomic", 409, 1, 0),
        ("atomic", HANG, 1, 0),
        ("atomic", 500, 1, 0),
        ("atomic", (503, {"Retry-After": "1"}), 1, 0),
        ("write", 429, 1, 0),
        ("write", 401, 1, 0),
        ("write", HANG, 1, 0),
        (None, 429, 1, 0),
    ],
)
def test_the_table_of_effects(heal, service, effect, answer, requests, fallbacks):
    service.answer("/it", answer)
    fallback = Script()
    heal(lambda: service.call("POST", "/it"), effect=effect, fallback=fallback, on_failure="return")()
    assert (service.hits["/it"], len(fallback)) == (requests, fallbacks)


def test_a_write_that_made_no_connection_is_retried(heal, box):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unheard.getsockname()[1]}"
        escalation = escalation_of(heal(lambda: httpx.post(url, trust_env=False, verify=False), effect="atomic"))
    assert len(escalation.tried) == 3


@pytest.mark.parametrize(
    ("name", "effect", "error", "runs"),
    [
        ("save_row", "atomic", "database is locked", 2),
        ("save_row", "atomic", "Insufficient funds", 1),
        ("save_row", "write", "database is locked", 1),
        ("save_row", None, BUSY, 1),
        ("weather", None, BUSY, 2),
        ("weather", None, TIMEOUT, 1),
        ("get_weather", None, TIMEOUT, 2),
        ("get_next_job", None, TIMEOUT, 1),
    ],
)
def test_a_decorated_tool_runs_again_only_on_evidence(heal, name, effect, error, runs):
    script = Script(error)
    heal(script, name=name, effect=effect, on_failure="return")()
    assert len(script) == runs


def test_a_tool_of_several_steps_gets_no_fix_and_no_fallback(heal):
    script, fallback = Script(BUSY, ...), Script()
    checkout = heal(lambda card: script(), name="checkout", fixes=Fix.set("card", "other"), fallback=fallback)
    assert 'effect="atomic"' in escalation_of(checkout, "visa").reason
    assert (len(script), len(fallback)) == (1, 0)


@pytest.mark.parametrize(("error", "waits"), [(BUSY, []), (f"{BUSY}. Retry after 10 seconds", [10])])
def test_the_callers_own_repeat_of_a_rejected_write_runs_after_the_wait(heal, box, error, waits):
    pay = heal(Script(error), effect="write")
    with box.guard.task():
        escalation_of(pay)
        assert pay() == "ok"
    assert box.clock.waits == pytest.approx(waits)


def test_a_write_that_broke_halfway_is_not_repaired(heal):
    charged = []

    def charge(cents: int):
        charged.append(cents)
        return cents + 1

    escalation_of(heal(charge), "5")
    assert charged == ["5"]


def test_a_fallback_with_an_unknown_outcome_ends_the_cycle(heal, box):
    second = Script()
    pay = heal(Script(DENIED, ...), effect="atomic", fallback=[Script(TIMEOUT), second])
    with box.guard.task():
        assert "outcome is unknown" in escalation_of(pay).reason
        heal(Script(), name="other")()
        assert escalation_of(pay).refused
    assert len(second) == 0


def test_confirm_lets_a_held_write_run_once_more(heal, box):
    script, answers, asked = Script(TIMEOUT), [False, True], []
    pay = heal(lambda amount: script(), name="pay", confirm=lambda call: asked.append(call) or answers.pop(0))
    with box.guard.task():
        escalation_of(pay, 5)
        assert asked == []
        with pytest.raises(Blocked):
            pay(5)
        assert [pay(5), pay(5), pay(6)] == ["ok"] * 3
    assert [(call.tool, call.arguments) for call in asked] == [("pay", {"amount": 5})] * 2


@dataclasses.dataclass
class Invoice:
    number: int


class Order:
    def __init__(self, number):
        self.number = number


@pytest.mark.parametrize("kind", [Invoice, Order])
def test_a_hold_recognises_equal_objects(heal, box, kind):
    script = Script(TIMEOUT)
    pay = heal(script, name="pay")
    with box.guard.task():
        escalation_of(pay, kind(1))
        assert escalation_of(pay, kind(1)).refused
        assert pay(kind(2)) == "ok"


def test_a_hold_recognises_an_object_that_the_call_changed(heal, box):
    session = Order(0)

    def pay(session):
        session.number += 1
        raise TimeoutError

    with box.guard.task():
        escalation_of(heal(pay), session)
        session.number += 1
        assert escalation_of(heal(pay), session).refused


def test_a_declared_destructive_call_needs_approval_every_time(heal):
    script, asked = Script(BUSY), []
    with pytest.raises(Blocked, match="confirm"):
        heal(script, effect="destructive")()
    with pytest.raises(Blocked, match="not approved"):
        heal(script, effect="destructive", confirm=lambda call: 1 / 0)()
    assert len(script) == 0
    assert heal(script, effect="destructive", confirm=lambda call: asked.append(call) or True)() == "ok"
    assert len(asked) == len(script) == 2


def test_approval_is_for_the_exact_arguments(heal):
    script = Script("404 Not Found")
    wipe = heal(
        lambda table: script(),
        effect="destructive",
        fixes=[Fix.set("table", "users")],
        confirm=lambda call: call.arguments == {"table": "logs"},
    )
    assert "approval" in escalation_of(wipe, "logs").reason
    assert len(script) == 1


@pytest.mark.parametrize("has_failed_before", [False, True])
def test_a_write_that_is_cancelled_in_flight_is_held_but_not_counted(box, has_failed_before):
    started = asyncio.Event()

    @self_heal
    async def pay():
        started.set()
        await asyncio.Event().wait()

    async def main():
        async with box.guard.task():
            if has_failed_before:
                self_heal(Script(BUSY), name="fetch")()
            running = asyncio.create_task(pay())
            await started.wait()
            running.cancel()
            with pytest.raises(asyncio.CancelledError):
                await running
            with pytest.raises(Blocked, match="may have taken effect"):
                await asyncio.wait_for(pay(), 5)

    asyncio.run(main())
    assert "pay" not in [pattern.tool for pattern in box.guard.patterns()]


@pytest.mark.parametrize(("inner", "error", "runs"), [("pay", TIMEOUT, 1), ("fetch", DOWN, 4)])
def test_a_guarded_call_in_a_worker_thread_is_not_run_again_from_outside(heal, inner, error, runs):
    script = Script(error, ...)

    def get_statement():
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(self_heal(script, name=inner)).result()

    escalation_of(heal(get_statement))
    assert len(script) == runs


def test_an_exception_object_that_two_tools_raise_is_no_inner_call(heal):
    shared = RuntimeError(DOWN)
    scripts = {"fetch": Script(shared, ...), "search": Script(shared, ...)}
    for name, script in scripts.items():
        escalation_of(heal(script, name=name))
    assert [len(script) for script in scripts.values()] == [4, 4]


def test_an_async_confirm_and_fallback():
    async def yes(call):
        return True

    async def delete_copy():
        return "deleted"

    @self_heal(effect="atomic", fallback=delete_copy, confirm=yes)
    async def archive():
        raise PermissionError(DENIED)

    assert asyncio.run(archive()) == "deleted"


def test_an_inferred_destructive_call_runs_once_as_written(heal):
    script, fallback = Script(BUSY), Script()
    escalation_of(heal(script, name="delete_user", fallback=fallback))
    assert (len(script), len(fallback)) == (1, 0)


def test_a_destructive_fallback_needs_confirm(heal):
    def drop_cache():
        pytest.fail("It ran.")

    script = Script(DOWN, ...)
    assert "needs `confirm`" in escalation_of(heal(script, effect="read", fallback=drop_cache)).hint
    assert len(script) == 4


@pytest.mark.parametrize(("command", "runs"), [("ls -l", 4), ("touch a", 1), ("rm -rf build", 1)])
def test_a_shell_command_decides(heal, command, runs):
    script = Script(TIMEOUT, ...)
    escalation_of(heal(lambda command: script(), name="run_shell"), command)
    assert len(script) == runs


@pytest.mark.parametrize("effect", [None, "atomic"])
@pytest.mark.parametrize(
    "reply",
    ["curl: (22) The requested URL returned error: 429", "curl: (7) Connection refused"],
)
def test_a_rejection_late_in_a_script_does_not_rerun_its_start(heal, reply, effect):
    script = Script(reply, ...)
    shell = heal(lambda command: script(), name="run_shell", effect=effect)
    assert escalation_of(shell, "./charge.sh && curl -f http://localhost/done").failure.reach == "other"
    assert len(script) == 1


def test_an_assumed_write_says_how_to_declare_a_read(heal, box):
    assert 'effect="read"' in escalation_of(heal(Script(TIMEOUT), name="weather")).reason
    assert 'effect="read"' not in escalation_of(heal(Script(TIMEOUT), name="send_mail")).reason
    for config in ({"recovery": {"default_effect": "read"}}, {"tools": {"weather": {"effect": "read"}}}):
        assert heal(Script(TIMEOUT), name="weather", guard=Guard(box.store, config=config))() == "ok"


@pytest.mark.parametrize(
    ("name", "effect", "method", "requests"),
    [("get_quote", None, "POST", 1), ("get_quote", "read", "POST", 4), ("send_quote", None, "GET", 1)],
)
def test_the_http_method_only_makes_an_undeclared_effect_stricter(heal, service, name, effect, method, requests):
    service.answer("/quote", 503)
    escalation_of(heal(lambda: service.call(method, "/quote"), name=name, effect=effect))
    assert service.hits["/quote"] == requests


@pytest.mark.parametrize("outer", ["checkout", "get_receipt"])
def test_a_call_is_not_run_again_after_a_guarded_write_inside_it(heal, box, outer):
    charges, fallback = Script(), Script()
    charge = self_heal(charges, name="charge_card")

    def body():
        charge()
        raise RuntimeError(BUSY)

    guarded = heal(body, name=outer, fallback=fallback)
    with box.guard.task():
        escalation_of(guarded)
        box.clock.advance(60)
        assert escalation_of(guarded).refused
    assert (len(charges), len(fallback)) == (1, 0)


def test_an_outer_fallback_does_not_follow_an_unknown_or_unapproved_inner_call(heal):
    fallback = Script()
    for inner in (self_heal(Script(TIMEOUT), name="pay"), self_heal(Script(), effect="destructive")):
        escalation_of(heal(lambda inner=inner: inner(), effect="read", fallback=fallback))
    assert len(fallback) == 0


def test_an_outer_fallback_follows_an_inner_read(heal):
    script = Script(DOWN, ...)
    inner = self_heal(script, name="fetch")
    assert heal(lambda: inner(), effect="read", fallback=lambda: "cached")() == "cached"
    assert len(script) == 4


@pytest.mark.parametrize("wrap", [lambda stream: stream, lambda stream: {"file": ("a.txt", stream)}])
def test_a_stream_that_was_read_is_not_sent_again(heal, wrap):
    script = Script(BUSY)
    escalation_of(heal(lambda data: script(), name="upload"), wrap(io.BytesIO(b"report")))
    assert len(script) == 1


def test_a_timeout_while_handling_an_inner_failure_is_its_own(heal):
    charges, get_customer = Script(TIMEOUT), self_heal(Script("404 Not Found"), name="get_customer")

    def charge():
        try:
            get_customer()
        except RuntimeError:
            charges()

    assert "outcome is unknown" in escalation_of(heal(charge, fallback=charges)).reason
    assert len(charges) == 1


def test_a_fallback_that_the_settings_call_destructive_needs_confirm(heal, box):
    def tidy():
        pytest.fail("It ran.")

    guard = Guard(box.store, config={"tools": {"tidy": {"effect": "destructive"}}})
    escalation_of(heal(Script(DENIED), effect="read", fallback=tidy, guard=guard))


@pytest.mark.parametrize(("name", "refused"), [("approve_request", False), ("pay", True)])
def test_a_request_id_is_a_nonce_unless_it_names_the_item(heal, box, name, refused):
    tool = heal(Script(TIMEOUT, ...), name=name)
    with box.guard.task():
        escalation_of(tool, request_id="A", note="ok")
        assert escalation_of(tool, request_id="B", note="ok").refused == refused


def test_sql_is_judged_under_any_name(heal):
    script = Script(TIMEOUT, ...)
    escalation_of(heal(script, name="query_db"), q="UPDATE t SET a = a + 1")
    assert len(script) == 1
