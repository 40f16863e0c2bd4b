"""The promises that hold however the guard is attached."""

import logging

import pytest
from langgraph.checkpoint.memory import InMemorySaver

from acc_guard import Guard
from tests.support.agents import EVERY_SETUP, LAST_WORDS, WITH_DECORATOR, Model, Run, Setup, call
from tests.support.service import HANG


@pytest.fixture(params=EVERY_SETUP)
def setup(request):
    return Setup(request.param)


@pytest.fixture
def fetch_orders(service):
    def fetch_orders(day: str = "today") -> str:
        """List orders."""
        return service.call("GET", "/orders", day=day)

    return fetch_orders


@pytest.fixture
def pay(service):
    service.answer("/pay", HANG)

    def pay(amount: float, to: str = "acme", idempotency_key: str | None = None) -> str:
        """Pay."""
        return service.call("POST", "/pay", amount=amount)

    return pay


def test_a_repeated_401_is_one_request(setup, service, fetch_orders, box):
    service.answer("/orders", 401)
    run = setup.run([call("fetch_orders")] * 10, fetch_orders)
    assert service.hits["/orders"] == 1
    assert set(run.statuses) == {"error"}
    assert "auth_or_config" in run.results[0].text
    assert "Next action:" in run.results[0].text
    assert not run.unanswered
    [pattern] = box.guard.patterns()
    assert (pattern.tool, pattern.count, pattern.escalated) == ("fetch_orders", 1, 1)
    assert pattern.refused == len(run.results) - 1
    assert len(box.episodes()) == 1


def test_a_429_waits_as_asked_and_succeeds(setup, service, fetch_orders, box):
    service.answer("/orders", (429, {"Retry-After": "10"}), 200)
    run = setup.run([call("fetch_orders")], fetch_orders)
    assert (service.hits["/orders"], run.shown, run.model_calls) == (2, "fine", 2)
    assert box.clock.waits == [pytest.approx(10)]
    [episode] = box.episodes()
    assert [(attempt.action, attempt.ok) for attempt in episode.attempts] == [("call", False), ("retry", True)]


@pytest.mark.slow
def test_a_payment_that_times_out_is_written_once(setup, service, pay):
    respelled = [call("pay", amount="5", to="acme"), call("pay", amount=5.0, idempotency_key="another")]
    run = setup.run([call("pay", amount=5), call("pay", amount=5), *respelled], pay)
    assert service.hits["/pay"] == 1
    assert run.statuses == ["error"] * 4
    assert all("Check whether it took effect" in result.text for result in run.results)


@pytest.mark.slow
def test_the_hold_outlasts_other_successes_and_the_turn(setup, service, pay, fetch_orders):
    model = Model([call("pay", amount=5), call("fetch_orders"), call("pay", amount=5), "stuck", call("pay", amount=5)])
    agent = setup.agent(model, [setup.tool(pay), setup.tool(fetch_orders)], checkpointer=InMemorySaver())
    setup.invoke(agent, thread_id="1")
    assert service.hits["/pay"] == 1
    setup.invoke(agent, "Continue.", thread_id="1")
    assert service.hits["/pay"] == 1


def test_a_failing_read_runs_four_times_and_counts_once(setup, service, fetch_orders, box):
    service.answer("/orders", 503)
    run = setup.run([call("fetch_orders", day=day) for day in ("mon", "mon", "tue")], fetch_orders)
    assert service.hits["/orders"] == 4 + 0 + 1
    assert run.statuses == ["error"] * 3
    assert [pattern.count for pattern in box.guard.patterns()] == [1]
    assert [len(episode.attempts) for episode in box.episodes()] == [4, 1]
    if setup.handler:
        assert len(setup.handler.failures) == 2
        assert [escalation.refused for escalation in setup.handler.escalations] == [False, True, False]


def test_parallel_calls_share_one_budget(setup, service, fetch_orders):
    service.answer("/orders", 503)
    setup.run([[call("fetch_orders", day=f"day-{n}") for n in range(6)]], fetch_orders)
    assert service.hits["/orders"] == 6 + 3


def test_thirty_parallel_items_that_each_meet_one_429_all_heal(setup, service):
    def get_item(number: int) -> str:
        """Get an item."""
        return service.call("GET", f"/items/{number}")

    for number in range(30):
        service.answer(f"/items/{number}", 429, 200)
    run = setup.run([[call("get_item", number=number) for number in range(30)]], get_item)
    assert run.statuses == ["success"] * 30
    assert service.hits.total() == 60


def test_each_run_is_a_new_task_even_with_one_reused_input(setup, service, fetch_orders, box):
    from langchain_core.messages import HumanMessage

    service.answer("/orders", 401)
    agent = setup.agent(Model([call("fetch_orders"), "no"] * 3), [setup.tool(fetch_orders)])
    given = {"messages": [HumanMessage("Do it.")]}
    for _ in range(3):
        setup.invoke(agent, given)
    assert service.hits["/orders"] == 3
    assert [(pattern.count, pattern.severity) for pattern in box.guard.patterns()] == [(3, "critical")]


def test_an_explicit_task_spans_runs(setup, service, fetch_orders, box):
    service.answer("/orders", 401)
    with box.guard.task("Get the orders") as task:
        for _ in range(2):
            setup.run([call("fetch_orders")], fetch_orders)
    assert service.hits["/orders"] == 1
    assert [(episode.task, episode.objective) for episode in box.episodes()] == [(task.id, "Get the orders")]


def test_no_secret_reaches_the_model_the_log_or_the_store(setup, service, box, caplog):
    in_url, in_argument, in_error = "u" + "R7x" * 8, "hunter" + "2-horse", "sk-" + "proj-" + "Ab1" * 12
    service.answer("/orders", 401)

    def fetch_orders() -> str:
        """List orders."""
        return service.call("GET", "/orders", api_key=in_url)

    def get_session(user: str, password: str) -> dict:
        """Log in."""
        if user == "ann":
            return {"ok": False, "error": f"{password} is wrong for this user, as is {in_error}"}
        return {"ok": True}

    caplog.set_level(logging.DEBUG, "acc_guard")
    steps = [call("fetch_orders")] * 2 + [
        call("get_session", user="ann", password=in_argument),
        call("get_session", user="anne", password=in_argument + "!"),
        call("get_session", user="ann", password=in_argument),
    ]
    run = setup.run(steps, fetch_orders, get_session)
    assert len(box.guard.patterns()) == 2
    stored = b"".join(path.read_bytes() for path in box.store.rglob("*") if path.is_file()).decode("latin-1")
    logged = "\n".join(record.getMessage() for record in caplog.records if record.name == "acc_guard")
    assert all("is wrong for this user" in text for text in (stored, logged, run.shown))
    for secret in (in_url, in_argument, in_error):
        assert secret not in stored + logged + run.shown


def test_a_corrected_channel_is_only_ever_a_hint(setup, box):
    sent = []

    def send_message(channel: str, text: str) -> str:
        """Send."""
        if channel != "#general":
            raise ValueError(f"channel {channel} not found")
        sent.append(text)
        return "sent"

    slip, correction = (call("send_message", channel=name, text="hi") for name in ("#genral", "#general"))
    first, later = (Setup("+".join(setup.layers), Guard(box.store, config={"scope": "ann"})) for _ in range(2))
    assert "Hint" not in first.run([slip, correction], send_message).shown
    run = later.run([slip, call("send_message", channel="#hr-privat", text="salaries")], send_message)
    assert sent == ["hi"]
    assert run.statuses == ["error", "error"]
    assert 'from "#genral" to "#general"' in run.results[0].text
    assert "#general" not in run.results[1].text


def test_calls_of_one_reply_do_not_correct_each_other(setup, box):
    def get_weather(city: str) -> str:
        """Weather."""
        if city == "Austin":
            raise ValueError(f"unknown city {city}")
        return "sunny"

    model = Model([[call("get_weather", city="Austin"), call("get_weather", city="Austria")]])
    setup.invoke(setup.agent(model, [setup.tool(get_weather)]))
    assert [pattern.fixes for pattern in box.guard.patterns()] == [()]


def test_the_model_reads_a_long_failure_whole(setup):
    lines = [f"test_case_{n} FAILED: assert {n} == {n + 1}" for n in range(60)]

    def run_tests() -> dict:
        """Run the tests."""
        return {"exit_code": 1, "stdout": "\n".join(lines)}

    run = setup.run([call("run_tests")], run_tests)
    assert all(line in run.shown for line in lines)
    assert "acc-guard" not in run.shown


def test_a_stall_earns_one_note_and_no_refusal(setup):
    def get_colour() -> str:
        """Read the setting."""
        return "auto"

    run = setup.run([call("get_colour")] * 8, get_colour)
    assert run.statuses == ["success"] * 8
    assert ["same results" in result.text for result in run.results] == [False, False, True] + [False] * 5


def test_edit_and_test_cycles_go_on(setup):
    edits = []

    def edit_file(text: str) -> str:
        """Edit."""
        edits.append(text)
        return "saved"

    def run_tests() -> dict:
        """Test."""
        return {"exit_code": int(len(edits) < 15), "stdout": "1 test"}

    steps = [step for n in range(15) for step in (call("edit_file", text=f"v{n}"), call("run_tests"))]
    run = setup.run(steps, edit_file, run_tests)
    assert (run.statuses[-1], run.answer) == ("success", LAST_WORDS)
    assert "refused" not in run.shown


@pytest.mark.parametrize("name", WITH_DECORATOR)
def test_the_model_is_told_of_a_narrowed_result(name):
    def search(query: str, limit: int = 100) -> list:
        """Search."""
        if limit > 25:
            raise RuntimeError("413 Payload Too Large")
        return ["a", "b"]

    run = Setup(name).run([call("search", query="q")], search, narrow=lambda a: {**a, "limit": a["limit"] // 2})
    assert run.statuses == ["success"]
    assert run.shown.startswith('["a", "b"]')
    assert run.shown.count("narrowed (`limit`=25)") == 1


@pytest.mark.slow
def test_a_hold_survives_a_resume_in_another_process(setup, service, pay, box):
    from langchain.agents.middleware import HumanInTheLoopMiddleware
    from langgraph.types import Command

    saver, approve = InMemorySaver(), Command(resume={"decisions": [{"type": "approve"}]})
    model = Model([call("pay", amount=5)] * 2)
    for given in ("Pay.", approve, approve):
        # A new Guard knows no more than a new process would.
        fresh = Setup("+".join(setup.layers), Guard(box.store))
        agent = fresh.agent(model, [fresh.tool(pay)], [HumanInTheLoopMiddleware({"pay": True})], checkpointer=saver)
        run = Run(fresh.invoke(agent, given, thread_id="1"), model)
    assert service.hits["/pay"] == 1
    assert (run.statuses, run.answer) == (["error", "error"], LAST_WORDS)
