"""Odd errors, odd arguments and our own faults: the call still heals or escalates."""

import asyncio
import dataclasses

import pytest

from acc_guard import Blocked, Escalation, _faults, self_heal
from acc_guard._healing import recovery
from acc_guard.testing import sandbox
from tests.support.tools import BUSY, DENIED, DOWN, Script, escalation_of


class Unprintable(Exception):
    def __str__(self):
        raise RuntimeError("no text")

    __repr__ = __str__


@dataclasses.dataclass(frozen=True)
class Frozen(Exception):
    code: int


class Hostile:
    def __repr__(self):
        raise RuntimeError("no text")

    def __eq__(self, other):
        raise RuntimeError("no comparing")


def cyclic():
    value = {"items": []}
    value["items"] += [value, value]
    return value


def deep():
    value = []
    for _ in range(5000):
        value = [value]
    return value


ODD_ARGUMENTS = {
    "huge text": lambda: "x" * 10_000_000,
    "huge list": lambda: list(range(500_000)),
    "huge number": lambda: 10**5000,
    "cyclic": cyclic,
    "deep": deep,
    "hostile": Hostile,
    "bytes and sets": lambda: {b"\xff": {1, "a"}, (1, 2): float("nan"), None: "\ud800"},
}


@pytest.mark.slow
@pytest.mark.parametrize("make", ODD_ARGUMENTS.values(), ids=ODD_ARGUMENTS)
def test_odd_arguments_heal_escalate_loop_and_teach(heal, box, make):
    value, script = make(), Script(BUSY, None, "400 Bad Request")

    def fetch(data: dict, mode: str = "a"):
        return script()

    guarded = heal(fetch)
    with box.guard.task():
        assert guarded(value) == "ok"
        assert len(str(escalation_of(guarded, value))) < 2000
        assert escalation_of(guarded, value).refused
        assert guarded(value, "b") == "ok"
        script.errors = (*script.errors, None, "422 Unprocessable")
        escalation_of(guarded, {})
        assert guarded({}, value) == "ok"


def test_a_huge_error_heals_and_escalates_briefly(heal):
    assert heal(Script(f"{DOWN} " + "x " * 5_000_000), effect="read")() == "ok"
    assert len(heal(Script(f"{DENIED} " + "x " * 5_000_000), on_failure="return")()) < 20_000


@pytest.mark.parametrize("make", [Unprintable, lambda: Frozen(1)])
def test_an_odd_exception_escalates_as_itself(make):
    error, caught = make(), None
    try:
        self_heal(Script(error))()
    except Exception as raised:  # noqa: BLE001
        caught = raised
    assert caught is error
    assert type(error).__name__ in str(Escalation.of(error))


@pytest.mark.parametrize("error", [KeyboardInterrupt, SystemExit, asyncio.CancelledError])
def test_control_flow_passes_uncounted(error, box):
    script, fallback = Script(error()), Script()
    with pytest.raises(error):
        self_heal(script, effect="read", fallback=fallback)()
    assert (len(script), len(fallback), box.guard.patterns()) == (1, 0, [])


def test_an_option_that_raises_is_passed_over_with_a_warning(heal, caplog):
    assert heal(Script(), failed=lambda result: 1 / 0)() == "ok"
    assert escalation_of(heal(Script(DENIED), narrow=lambda arguments: arguments["none"])).tried == ()
    assert "The `failed` function" in caplog.text
    assert "The `narrow` function" in caplog.text


def test_our_own_fault_leaves_the_tools_result_and_no_secret(heal, monkeypatch, caplog):
    monkeypatch.setattr(_faults, "watchers", [faults := []])
    monkeypatch.setattr(recovery, "next_step", None)
    secret = "hunter" + "2-horse"
    script = Script(error := RuntimeError(f"{secret} is wrong"))
    with pytest.raises(RuntimeError) as raised:
        heal(script)()
    assert (raised.value, len(script), len(faults)) == (error, 1, 1)
    assert "acc-guard failed while healing" in caplog.text
    assert secret not in caplog.text


def test_our_own_fault_approves_nothing(heal, monkeypatch):
    monkeypatch.setattr(_faults, "watchers", [])
    monkeypatch.setattr("acc_guard._healing.cycle.admit", None)
    with pytest.raises(Blocked):
        heal(Script(), effect="destructive", confirm=lambda call: True)()


def test_a_swallowed_fault_fails_a_test(monkeypatch):
    monkeypatch.setattr(_faults, "watchers", [])
    monkeypatch.setattr(recovery, "next_step", None)
    with pytest.raises(AssertionError, match="swallowed 1 fault"), sandbox():
        self_heal(lambda: {"error": DENIED})()


def test_an_event_loop_without_threads_still_heals(box):
    @self_heal
    async def fetch(script):
        return script()

    async def main():
        await asyncio.get_running_loop().shutdown_default_executor()
        return await fetch(Script(BUSY))

    assert asyncio.run(main()) == "ok"
    assert len(box.episodes()) == 1


@pytest.mark.parametrize("kind", ["default", "labelled", "header"])
def test_a_secret_that_is_no_named_argument_is_redacted(kind):
    secret = "Correct" + "Horse!"

    def set_option(name, value, password=secret if kind == "default" else None):
        raise ValueError(f"Illegal header value b'{secret}\\n'" if kind == "header" else f"{secret} was turned down")

    arguments = ("STRIPE_API_KEY", secret) if kind == "labelled" else ("a", "b")
    assert "Horse" not in str(escalation_of(self_heal(set_option), *arguments))
