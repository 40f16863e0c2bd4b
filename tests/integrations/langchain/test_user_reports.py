"""What users of agent frameworks report about tool errors, retries and loops."""

import itertools

import pytest
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt

from tests.support.agents import EVERY_SETUP, LAST_WORDS, WITH_MIDDLEWARE, Model, Run, Setup, call
from tests.support.service import HANG

every_setup = pytest.mark.parametrize("name", EVERY_SETUP)
with_middleware = pytest.mark.parametrize("name", WITH_MIDDLEWARE)


def read_file(path: str) -> str:
    """Read a file."""
    return f"the text of {path}"


def fetch_report() -> str:
    """Fetch."""
    return "Error: 401 Unauthorized"


@every_setup
def test_the_same_failing_call_is_warned_of_and_then_ends_cleanly(name):
    run = Setup(name).run(itertools.repeat(call("fetch_report")), fetch_report)
    assert "nothing has changed since" in run.results[1].text
    assert ["ends the run" in result.text for result in run.results] == [False, False, True, False]
    assert "I am blocked" in run.answer
    assert "401" in run.answer
    assert not run.unanswered


@every_setup
@pytest.mark.parametrize("between", ["read_file", "ponder"])
def test_a_failing_call_that_alternates_with_a_good_one_is_stopped(name, between, service):
    service.answer("/orders", 403)

    def fetch_orders() -> str:
        """Fetch."""
        return service.call("GET", "/orders")

    def ponder(path: str) -> str:
        """A tool with no sign of its effect."""
        return "hm"

    steps = itertools.cycle([call("fetch_orders"), call(between, path="a")])
    run = Setup(name).run(steps, fetch_orders, read_file, ponder)
    assert service.hits["/orders"] == (10 if between == "read_file" else 11)
    assert "closed for this task" in run.answer


@every_setup
def test_a_poll_with_a_changing_result_is_never_stopped(name):
    progress = itertools.count()

    def get_status(job: str) -> str:
        """Poll."""
        return f"{next(progress)}% done"

    run = Setup(name).run([call("get_status", job="a")] * 40, get_status)
    assert [result.text for result in run.results] == [f"{n}% done" for n in range(40)]


@every_setup
def test_a_model_that_ignores_a_refusal_gets_few_calls(name):
    run = Setup(name).run(itertools.repeat(call("fetch_report")), fetch_report)
    assert run.model_calls == (4 if "middleware" in name else 5)


@pytest.mark.slow
@every_setup
def test_a_retry_does_not_repeat_a_side_effect(name, service):
    service.answer("/charges", HANG)

    def create_charge(cents: int) -> str:
        """Charge."""
        return service.call("POST", "/charges", cents=cents)

    run = Setup(name).run([call("create_charge", cents=500)] * 2, create_charge)
    assert service.hits["/charges"] == 1
    assert run.results[0].tool_call_id != run.results[1].tool_call_id
    assert "Check whether it took effect" in run.results[1].text


def unparsable(name="read_file", call_id="bad"):
    return AIMessage("", invalid_tool_calls=[{"name": name, "args": '{"path": "/srv/ap', "id": call_id, "error": None}])


def malformed():
    return AIMessage("", response_metadata={"finish_reason": "MALFORMED_FUNCTION_CALL"})


@with_middleware
@pytest.mark.parametrize("reply", [unparsable, malformed])
def test_malformed_arguments_get_a_second_try(name, reply):
    setup, model = Setup(name), Model([reply(), call("read_file", path="a")])
    run = Run(setup.invoke(setup.agent(model, [setup.tool(read_file)])), model)
    assert "`read_file`" in model.prompts[1][-1].text
    assert (run.results[-1].text, run.answer) == ("the text of a", LAST_WORDS)


@with_middleware
def test_the_second_tries_are_bounded(name, box):
    run = Setup(name).run((unparsable(call_id=f"bad-{n}") for n in itertools.count()), read_file)
    assert run.model_calls == 3
    assert [result.tool_call_id for result in run.results] == ["bad-0", "bad-1", "bad-2"]
    assert "I am blocked" in run.answer
    assert [pattern.count for pattern in box.guard.patterns()] == [1]


@every_setup
def test_a_failure_that_arrives_as_a_success_is_caught_and_a_log_is_not(name):
    log = "Error: disk check started\n" + "\n".join(f"12:00:{n:02} INFO volume {n} is fine" for n in range(30))

    def list_issues() -> dict:
        """List."""
        return {"isError": False, "content": [{"type": "text", "text": "missing required parameter: owner"}]}

    def list_pulls() -> str:
        """List."""
        return "missing required parameter: owner"

    def read_log() -> str:
        """Read."""
        return log

    run = Setup(name).run(
        [call("list_issues"), call("list_pulls"), call("read_log")], list_issues, list_pulls, read_log
    )
    assert run.statuses == ["error", "error", "success"]
    assert run.results[2].text == log


@every_setup
def test_a_tool_exception_leaves_the_thread_whole(name):
    def get_total() -> float:
        """Total."""
        return 1 / 0

    setup, model = Setup(name), Model([call("get_total"), "It failed.", "Hello."])
    agent = setup.agent(model, [setup.tool(get_total)], checkpointer=InMemorySaver())
    setup.invoke(agent, thread_id="1")
    run = Run(setup.invoke(agent, "Hello?", thread_id="1"), model)
    assert (run.answer, run.statuses, run.unanswered) == ("Hello.", ["error"], set())


@every_setup
def test_an_approval_pause_passes_through(name, box):
    entries, fallbacks = [], []

    def get_clearance() -> str:
        """Ask."""
        entries.append(1)
        return interrupt("May I?")

    setup, model = Setup(name), Model([call("get_clearance")])
    agent = setup.agent(
        model, [setup.tool(get_clearance, fallback=lambda: fallbacks.append(1))], checkpointer=InMemorySaver()
    )
    assert len(setup.invoke(agent, thread_id="1")["__interrupt__"]) == len(entries) == 1
    assert Run(setup.invoke(agent, Command(resume="yes"), thread_id="1"), model).shown == "yes"
    assert (fallbacks, box.guard.patterns(), box.episodes()) == ([], [], [])


@every_setup
@pytest.mark.parametrize(("asked", "requests", "status"), [(10, 2, "success"), (120, 1, "error")])
def test_retry_after_is_honoured_or_escalated(name, asked, requests, status, service, box):
    service.answer("/search", (429, {"Retry-After": str(asked)}), 200)

    def search() -> str:
        """Search."""
        return service.call("GET", "/search")

    run = Setup(name).run([call("search")], search)
    assert (service.hits["/search"], run.statuses) == (requests, [status])
    assert box.clock.waits == ([pytest.approx(10)] if asked == 10 else [])
    assert ("Wait 120 s" in run.shown) == (asked == 120)


@with_middleware
def test_an_invented_tool_and_two_bad_calls_are_answered_with_the_choices(name):
    steps = [
        call("write_file", path="a"),
        call("read_file"),
        call("read_file", path=["a", "b"]),
        call("read_file", path="a"),
    ]
    run = Setup(name).run(steps, read_file, fetch_report)
    assert run.statuses == ["error", "error", "error", "success"]
    assert "`read_file`, `fetch_report`" in run.results[0].text
    assert all("`path` (string, required)" in result.text for result in run.results[1:3])


@with_middleware
def test_ever_new_invented_tools_end_the_run(name):
    run = Setup(name).run((call(f"tool_{n}") for n in itertools.count()), read_file)
    assert run.model_calls == 10
    assert "I am blocked" in run.answer


@with_middleware
def test_an_argument_error_gives_both_names(name):
    run = Setup(name).run([call("read_file", file_path="a")], read_file)
    assert "missing required argument `path`; unknown argument `file_path`" in run.shown
