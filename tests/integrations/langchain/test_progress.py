"""Which runs go on, and which are ended for going nowhere."""

import pytest

from tests.support.agents import Setup, call

PAGE = "Refunds are paid within fourteen days of the return, to the card that paid for the order, less any postage."


@pytest.fixture
def play():
    return Setup("middleware").run


def search_docs(query: str) -> str:
    """Search."""
    return "Refunds: see page 4." if query.startswith("refund policy") else "Nothing found."


def read_page(path: str, lines: int = 0) -> str:
    """Read."""
    return f"{path}: {PAGE}"


def terminal(command: str) -> dict:
    """Run."""
    return {"exit_code": 1, "output": "1 failed in 0.1s"} if "pytest" in command else {"exit_code": 0, "output": "a"}


@pytest.mark.parametrize(
    ("steps", "length"),
    [
        ([call("read_page", path="a")] * 90, 1),
        ([call("read_page", path=path) for path in "abba" * 30], 2),
        ([call("read_page", path="a", lines=n) for n in range(90)], 1),
        ([call("search_docs", query=f"refund policy {n}") for n in range(90)], 1),
        ([call("terminal", command=f"cat a  # try {n}") for n in range(90)], 1),
        ([call("terminal", command="pytest")] * 90, 1),
    ],
)
def test_calls_that_bring_nothing_new_are_warned_of_and_then_end_the_run(play, steps, length):
    run = play(steps, search_docs, read_page, terminal)
    assert 29 * length <= len(run.results) <= 31 * length
    assert 1 <= sum("acc-guard" in result.text for result in run.results[:-1]) <= 2


def test_tests_may_fail_for_as_long_as_the_agent_changes_things(play):
    steps = [call("terminal", command=each) for n in range(40) for each in (f"sed -i s/{n}/x/ a.py", "pytest")]
    run = play(steps, terminal)
    assert (len(run.results), "acc-guard" in run.shown) == (80, False)


def get_plan(user_id: str) -> str:
    """Get."""
    return PAGE


@pytest.mark.parametrize(
    "steps",
    [
        [call("get_plan", user_id=f"u{n}") for n in range(40)],
        [call("search_docs", query=f"user{n}@example.org") for n in range(40)],
        [call("search_docs", query=f"question {n}") for n in range(40)],
    ],
)
def test_a_batch_goes_on_although_each_item_gets_the_same_answer(play, steps):
    run = play(steps, get_plan, search_docs)
    assert (len(run.results), "acc-guard" in run.shown) == (40, False)


def test_a_server_that_is_starting_may_be_polled(play):
    def shell(command: str) -> dict:
        """Run."""
        return {"exit_code": 7, "output": "curl: (7) Failed to connect to localhost port 3000: Connection refused"}

    run = play([call("shell", command="sleep 5; curl localhost:3000/health")] * 8, shell)
    assert ["exit_code" in result.text for result in run.results] == [True] * 8


def test_working_through_a_queue_is_no_loop(play):
    def process_next(queue: str) -> str:
        """Handle one item."""
        return "ok"

    run = play([call("process_next", queue="mail")] * 40, process_next)
    assert [result.text for result in run.results] == ["ok"] * 40


def test_a_job_that_is_not_ready_may_be_polled(play, box):
    polls = []

    def get_export(id: str) -> str:
        """Get."""
        polls.append(id)
        if len(polls) < 40:
            raise RuntimeError("409 Conflict: the export is still being generated")
        return "rows"

    run = play([call("get_export", id="a")] * 40, get_export)
    assert run.results[-1].text == "rows"
    assert box.guard.patterns() == []


@pytest.mark.parametrize(
    ("error", "target", "runs"),
    [
        ("404 Not Found", "order {}", 15),
        ("403 Forbidden", "order {}", 15),
        ("401 Unauthorized", "https://site{}.example/a", 15),
        ("401 Unauthorized", "order {}", 10),
    ],
)
def test_a_tool_is_closed_only_by_a_failure_that_holds_for_every_target(play, error, target, runs):
    asked = []

    def get_record(name: str) -> str:
        """Get."""
        asked.append(name)
        raise RuntimeError(error)

    play([call("get_record", name=target.format(n)) for n in range(15)], get_record)
    assert len(asked) == runs
