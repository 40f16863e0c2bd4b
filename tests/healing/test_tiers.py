"""Direct fix, safe fallback, escalation; and the budget that bounds them."""

import asyncio
import logging
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context

import pytest

from acc_guard import Category, Escalation, Fix, Guard, GuardError, self_heal
from tests.support.tools import BUSY, DENIED, DOWN, Script, escalation_of


def test_a_transient_failure_backs_off_three_times(heal, box):
    script = Script(DOWN, ...)
    escalation = escalation_of(heal(script, effect="read"))
    assert len(script) == 4
    for wait, base in zip(box.clock.waits, (0.2, 0.4, 0.8), strict=True):
        assert base <= wait <= base * 1.5
    assert (escalation.category, len(escalation.tried)) == (Category.NETWORK_OR_REACHABILITY, 3)


def test_the_original_exception_comes_back_with_one_note(heal):
    first, later = TimeoutError("timed out"), TimeoutError("timed out")
    fetch = heal(Script(first, later, later, later, first, ...), effect="read")
    for _ in range(2):
        with pytest.raises(TimeoutError) as raised:
            fetch()
        assert raised.value is first
        assert raised.value.__notes__ == [str(Escalation.of(first))]


def test_a_failed_result_is_retried_and_comes_back_itself(heal):
    results = []

    def fetch():
        results.append({"ok": False, "error": DOWN})
        return results[-1]

    assert heal(fetch)() is results[0]
    assert len(results) == 4


def test_a_real_process_that_exits_non_zero_is_a_failure(heal, box):
    def run():
        return subprocess.run([sys.executable, "-c", "import nowhere"], capture_output=True, text=True, check=False)

    assert heal(run)().returncode == 1
    [pattern] = box.guard.patterns()
    assert pattern.category == Category.AUTH_OR_CONFIG
    assert "nowhere" in pattern.next_action


def test_on_failure(heal):
    assert "Next action:" in heal(Script(DENIED), on_failure="return")()
    with pytest.raises(GuardError) as raised:
        heal(lambda: {"error": DENIED}, on_failure="raise")()
    assert Escalation.of(raised.value).category == Category.AUTH_OR_CONFIG


def test_failed_replaces_the_built_in_test(heal, box):
    asked = []
    assert heal(lambda: {"error": DENIED}, failed=lambda result: False)() == {"error": DENIED}
    assert box.guard.patterns() == []
    search = heal(
        lambda: [*()], effect="read", failed=lambda hits: asked.append(hits) or not hits, fallback=lambda: [1]
    )
    assert (search(), asked) == ([1], [[], [1]])


@pytest.mark.parametrize(
    ("fix", "error", "healed"),
    [
        (Fix.set("region", "eu", when="Region Unsupported"), "400 region unsupported", {"region": "eu"}),
        (Fix.set("region", "eu", when=Category.AUTH_OR_CONFIG), DENIED, {"region": "eu"}),
        (Fix.drop("region"), "400 Bad Request", {"region": None}),
        (Fix.set("region", "eu", when="region unsupported"), "400 Bad Request", None),
        (Fix.set("region", "eu", when="auth_or_config"), "400 Bad Request", None),
        (Fix.set("region", "us"), "400 Bad Request", None),
    ],
)
def test_a_declared_fix_applies_when_it_says(heal, fix, error, healed):
    script = Script(error)
    fetch = heal(lambda region=None: script(region=region), name="fetch", fixes=[fix], on_failure="return")
    assert (fetch("us") == "ok") == bool(healed)
    assert script.calls[1:] == ([healed] if healed else [])


def test_a_declared_rename_and_a_repair_from_annotations(heal):
    def repeat(text: str, /, times: int, *, upper: bool = False):
        return (text.upper() if upper is True else text) * times

    guarded = heal(repeat, effect="read", fixes=[Fix.rename("count", "times")])
    assert guarded("a", count=2) == "aa"
    assert guarded("a", "3", upper="true") == "AAA"


def test_tier_one_leaves_a_retry_for_each_of_tier_two(heal, box):
    primary, mirror = Script(DOWN, ...), Script(DOWN, ...)
    fetch = heal(
        lambda limit: primary(limit=limit),
        effect="read",
        fallback=lambda limit: mirror(limit=limit),
        narrow=lambda arguments: {"limit": arguments["limit"] // 2},
    )
    escalation_of(fetch, 8)
    assert ([call["limit"] for call in primary.calls], len(mirror)) == ([8, 8, 4], 1)
    assert [attempt.action for attempt in box.episodes()[0].attempts] == ["call", "retry", "fallback", "narrow"]


def test_fallbacks_run_in_order_and_their_errors_stay_out_of_the_way(heal, box):
    assert heal(Script(DENIED), effect="read", fallback=[Script("404 Not Found"), lambda: "second"])() == "second"
    original = PermissionError(DENIED)
    with pytest.raises(PermissionError) as raised:
        heal(Script(original), name="other", effect="read", fallback=Script(KeyError("x")))()
    assert raised.value is original
    assert {pattern.category for pattern in box.guard.patterns()} == {Category.AUTH_OR_CONFIG}


@pytest.mark.parametrize(
    "fallback",
    [
        lambda query, limit: (query, limit),
        lambda limit, query: (query, limit),
        lambda q, n: (q, n),
        lambda query: (query, 10),
        lambda **named: (named["query"], 10),
    ],
)
@pytest.mark.parametrize("by_name", [False, True])
def test_a_fallback_gets_the_arguments_however_it_spells_them(heal, fallback, by_name):
    def search(query, limit=10):
        raise PermissionError(DENIED)

    guarded = heal(search, fallback=fallback)
    assert (guarded(query="q", limit=10) if by_name else guarded("q")) == ("q", 10)


def test_narrowing_repeats_until_it_fits_or_ends(heal):
    def fetch(ids):
        if len(ids) > 1:
            raise RuntimeError("413 Payload Too Large")
        return ids

    def halve(arguments):
        return {"ids": arguments["ids"][: len(arguments["ids"]) // 2]}

    ids = [1, 2, 3, 4]
    assert heal(fetch, narrow=halve)(ids) == [1]
    assert ids == [1, 2, 3, 4]
    assert escalation_of(heal(fetch, narrow=lambda arguments: None), ids).tried == ()


def test_a_wait_that_is_too_long_goes_to_the_fallback(heal, box):
    assert heal(Script(f"{BUSY}. Retry after 90 seconds"), effect="read", fallback=lambda: "cached")() == "cached"
    assert box.clock.waits == []


def test_a_success_restores_the_budget_and_a_task_shares_it(heal, box):
    limited, down = Script(*[BUSY, None] * 30), Script(DOWN, ...)
    with box.guard.task():
        assert [heal(limited, name="get_item")(n) for n in range(30)] == ["ok"] * 30
        for n in range(5):
            escalation_of(heal(down, name="get_page"), n)
    assert len(down) == 5 + 3
    assert [pattern.count for pattern in box.guard.patterns()] == [1, 1]


def test_threads_and_coroutines_share_a_tasks_budget(box):
    script = Script(DOWN, ...)

    @self_heal(on_failure="return")
    def fetch(n):
        return script(n)

    @self_heal(on_failure="return", name="fetch")
    async def afetch(n):
        return script(n)

    async def gather():
        await asyncio.gather(*map(afetch, range(10, 20)))

    with box.guard.task(), ThreadPoolExecutor(10) as pool:
        futures = [pool.submit(copy_context().run, fetch, n) for n in range(4)]
        [future.result() for future in futures]
        asyncio.run(gather())
    assert len(script) == 14 + 3


def test_a_cancelled_retry_gives_its_place_back(box):
    runs = []

    @self_heal
    async def fetch(n):
        runs.append(n)
        if n < 3 and runs.count(n) == 2:
            await asyncio.Event().wait()
        raise RuntimeError(DOWN)

    async def main():
        async with box.guard.task():
            stuck = [asyncio.create_task(fetch(n)) for n in range(3)]
            while len(runs) < 6:
                await asyncio.sleep(0.001)
            for task in stuck:
                task.cancel()
            with pytest.raises(RuntimeError):
                await fetch(3)

    asyncio.run(main())
    assert runs.count(3) == 4


def test_a_recursive_tool_does_not_wait_for_itself(box):
    script = Script(DOWN, ...)

    @self_heal(effect="read")
    def walk(depth):
        if len(script) > depth:
            walk(depth + 1)
        script(depth)

    escalation_of(walk, 0)
    assert len(script) == 4


def test_a_call_has_a_cap_and_a_deadline(heal, box):
    words = ["alpha", "beta", "gamma", "delta", "kappa", "sigma", "omega", "theta", "zeta"]
    shifting = Script(*(f"{DOWN} because of {word}" for word in words))
    escalation_of(heal(shifting, effect="read"))
    assert len(shifting) == 7
    slow = Script(DOWN, ...)
    escalation = escalation_of(heal(lambda: box.clock.advance(70) or slow(), effect="read"))
    assert (len(slow), escalation.reason) == (3, "The time for retries is over.")


def test_the_throttle_spares_a_service_that_is_down_and_probes_it_later(heal, box):
    script = Script(DOWN, ...)
    fetch = heal(script, effect="read", on_failure="return")
    for _ in range(50):
        fetch()
    assert len(script) == 50 + 15
    box.clock.advance(31)
    fetch()
    assert len(script) == 65 + 2


def test_max_retries_is_a_setting(heal, box):
    script = Script(DOWN, ...)
    escalation_of(heal(script, effect="read", guard=Guard(box.store, config={"recovery": {"max_retries": 1}})))
    assert len(script) == 2


def test_a_users_rule_decides(heal, box):
    rule = {"match": "warming up", "category": "resource_limit", "transient": True, "next_action": "Warm it."}
    guard, script = Guard(box.store, config={"failures": {"rules": [rule]}}), Script("Warming up", ...)
    assert escalation_of(heal(script, effect="read", guard=guard)).next_action == "Warm it."
    assert len(script) == 4
    assert guard.classify("still warming up").category == Category.RESOURCE_LIMIT


def test_escalations_are_warnings_and_other_steps_debug(heal, caplog):
    caplog.set_level(logging.DEBUG, "acc_guard")
    heal(Script(BUSY), effect="read")()
    assert {record.levelname for record in caplog.records if record.name == "acc_guard"} == {"DEBUG"}
    escalation = escalation_of(heal(Script(DENIED)))
    assert [record.getMessage() for record in caplog.records if record.levelno > logging.DEBUG] == [str(escalation)]


def test_an_episode_tells_the_whole_cycle(heal, box):
    def from_cache():
        return "the secret result"

    with box.guard.task("Publish the report", id="nightly"):
        heal(Script(DENIED), name="fetch", fallback=from_cache)()
    [episode], [pattern] = box.episodes(), box.guard.patterns()
    assert (episode.task, episode.objective, episode.outcome) == ("nightly", "Publish the report", "success")
    assert (episode.signature, episode.category) == (pattern.signature, Category.AUTH_OR_CONFIG)
    assert [(attempt.ok, DENIED in attempt.error) for attempt in episode.attempts] == [(False, True), (True, False)]
    assert episode.rule.endswith("Use the fallback `from_cache`.")
    assert episode.evidence == "Attempt 2 returned a value of type str and length 17."


def test_the_model_is_told_the_type_of_an_optional_parameter(box):
    def search(query: str, limit: int | None = None, tags: list[str] | None = None, extra=None):
        return []

    with box.guard.task() as task:
        reply = task.wrap({"search": search})("search", {})
    assert "`query` (string, required), `limit` (integer), `tags` (array), `extra`." in reply.text
