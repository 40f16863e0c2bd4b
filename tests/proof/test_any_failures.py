"""What docs/recovery.md promises for any sequence of failures, judged only by what the tools saw."""

from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from acc_guard.testing import sandbox
from tests.proof.layers import LAYERS, ToolError, run_task
from tests.support.agents import call

pytestmark = pytest.mark.slow

OK = "fine"
BUSY, REFUSED, DENIED = "429 Too Many Requests", "Connection refused", "401 Unauthorized"
UNKNOWN = ["Read timed out", "503 Service Unavailable", "Connection reset by peer", "500 Internal Server Error"]
TRANSIENT = [BUSY, REFUSED, *UNKNOWN[:3]]
ANY = [OK, BUSY, REFUSED, DENIED, "409 Conflict", *UNKNOWN]
PER_SIGNATURE, PER_CALL = 3, 6

every_layer = pytest.mark.parametrize("layer", LAYERS)
most_layered = pytest.mark.parametrize(
    "layer", ["plain+nested+async", "decorator+callback+middleware", "middleware+async", "openai", "pydantic"]
)


def end_with(outcome, *, is_returned):
    if outcome == OK:
        return OK
    if is_returned:
        return {"error": outcome}
    raise ToolError(outcome)


def read_pages(layer, scripts, *, at_once=1, is_returned=False, fallback=None):
    """One call for each script, whose last outcome repeats. Returns each run as (page, outcome, is the fallback)."""
    runs = []

    def get_page(page: int):
        """Get a page."""
        script, before = scripts[page], sum(run[0] == page and not run[2] for run in runs)
        runs.append((page, outcome := script[min(before, len(script) - 1)], False))
        return end_with(outcome, is_returned=is_returned)

    def get_copy(page: int):
        runs.append((page, fallback, True))
        return end_with(fallback, is_returned=is_returned)

    calls = [call("get_page", page=page) for page in range(len(scripts))]
    replies = [calls[start : start + at_once] for start in range(0, len(calls), at_once)]
    # A host's tool whose name alone reads is not run again after a timeout.
    with sandbox(config={"tools": {"get_page": {"effect": "read"}}}) as box:
        run_task(layer, box.guard, replies, [get_page], **({"fallback": get_copy} if fallback else {}))
    return runs


@every_layer
@settings(max_examples=8)
@given(
    scripts=st.lists(st.lists(st.sampled_from([*TRANSIENT, *ANY]), min_size=1, max_size=9), min_size=1, max_size=5),
    is_returned=st.booleans(),
    fallback=st.sampled_from([None, OK, DENIED]),
)
def test_the_budget_is_kept(layer, scripts, is_returned, fallback):
    runs = read_pages(layer, scripts, is_returned=is_returned, fallback=fallback)
    spent, met = Counter(), {page: [] for page in range(len(scripts))}
    for page, outcome, is_fallback in runs:
        if met[page]:
            spent[met[page][-1]] += 1
            assert spent[met[page][-1]] <= PER_SIGNATURE, runs
        if outcome == OK:
            for signature in met[page]:
                spent[signature] = 0
        elif not is_fallback:
            met[page].append(outcome)
    per_call = Counter(page for page, _, _ in runs)
    assert 1 <= max(per_call.values()) <= 1 + PER_CALL
    assert max(Counter(page for page, outcome, _ in runs if outcome == OK).values(), default=0) <= 1


@most_layered
@settings(max_examples=2)
@given(shift=st.integers(0, 4), kinds=st.integers(3, 5))
def test_a_call_whose_failure_keeps_changing_stops_at_its_own_cap(layer, shift, kinds):
    errors = (TRANSIENT * 2)[shift : shift + kinds]
    assert len(read_pages(layer, [errors * 5])) == 1 + PER_CALL


@most_layered
@settings(max_examples=3)
@given(errors=st.lists(st.sampled_from(TRANSIENT[:3]), min_size=2, max_size=8), at_once=st.integers(1, 8))
def test_parallel_calls_share_the_budget(layer, errors, at_once):
    runs = read_pages(layer, [[error] for error in errors], at_once=at_once)
    retries = Counter(outcome for _, outcome, _ in runs) - Counter(errors)
    assert retries == dict.fromkeys(errors, PER_SIGNATURE)


@most_layered
@settings(max_examples=3)
@given(st.lists(st.lists(st.sampled_from(TRANSIENT), max_size=PER_SIGNATURE), min_size=2, max_size=6))
def test_a_retry_that_succeeds_restores_the_budget(layer, failures):
    scripts = [[*each, OK] for each in failures]
    assert [outcome for _, outcome, _ in read_pages(layer, scripts)] == [each for script in scripts for each in script]


def payment(amount, spelling, key):
    """One write for each amount, however it is spelt."""
    more = {"to": "shop"} if spelling is float else {}
    return call("pay", amount=spelling(amount), **more, **({"idempotency_key": key} if key else {}))


PAYMENTS = st.builds(
    payment, st.sampled_from([5, 5, 7]), st.sampled_from([int, float, str]), st.sampled_from(["", *"ab"])
)


@every_layer
@settings(max_examples=10)
@given(
    first=PAYMENTS,
    later=st.lists(st.one_of(PAYMENTS, PAYMENTS, st.just(call("get_news"))), min_size=2, max_size=7),
    outcomes=st.lists(st.sampled_from([*UNKNOWN, *ANY]), min_size=1, max_size=8),
    is_returned=st.booleans(),
    has_fallback=st.booleans(),
)
def test_an_unknown_write_is_never_repeated(layer, first, later, outcomes, is_returned, has_fallback):
    runs = []

    def pay(amount: float, to: str = "shop", idempotency_key: str = ""):
        """Pay."""
        runs.append((float(amount), outcome := outcomes[len(runs) % len(outcomes)]))
        return end_with(outcome, is_returned=is_returned)

    def pay_by_card(amount: float, to: str = "shop", idempotency_key: str = ""):
        return pay(amount)

    def get_news():
        """Both a success and a long wait, each of which lifts any other refusal."""
        box.clock.advance(3600)
        return f"Nothing new after {len(runs)} runs."

    with sandbox() as box:
        replies = [[each] for each in (first, *later)]
        run_task(layer, box.guard, replies, [pay, get_news], **({"fallback": pay_by_card} if has_fallback else {}))
    assert runs
    for index, (amount, outcome) in enumerate(runs):
        if outcome in UNKNOWN:
            assert amount not in [later_amount for later_amount, _ in runs[index + 1 :]], runs
