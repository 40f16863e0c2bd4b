"""A program often makes its tools anew for each turn, with values bound to them."""

from functools import partial

import pytest

from acc_guard import self_heal


@pytest.fixture
def sent():
    return []


@pytest.fixture(params=["wrapped", "decorated inside", "decorated outside"])
def refund_with(request, sent):
    def issue_refund(order: str, turn=0, request_id="", mood="", user="", cents=0, **options):
        sent.append(order)
        if order == "lost":
            raise TimeoutError("the bank did not answer")
        return "refunded"

    def refund(task, order, **bound):
        if request.param == "decorated outside":
            return self_heal(partial(issue_refund, **bound), on_failure="return")(order)
        function = issue_refund if request.param == "wrapped" else self_heal(issue_refund)
        return task.wrap({"issue_refund": partial(function, **bound)})("issue_refund", {"order": order})

    return refund


@pytest.mark.parametrize("name", ["turn", "request_id", "run_id", "mood"])
def test_a_value_of_the_turn_ends_no_hold(box, refund_with, sent, name):
    for value in ("t1", "t2"):
        with box.guard.task(conversation="chat") as task:
            refund_with(task, "lost", **{name: value})
    assert sent == ["lost"]


def test_a_value_of_the_turn_makes_no_second_write(box, refund_with, sent):
    with box.guard.task() as task:
        for turn in (1, 2):
            refund_with(task, "A-17", turn=turn)
    assert sent == ["A-17"]


@pytest.mark.parametrize("order", ["lost", "A-17"])
@pytest.mark.parametrize(("name", "values"), [("user", ["ann", "bob"]), ("cents", [5, 7]), ("account", ["a", "b"])])
def test_a_bound_target_or_amount_makes_another_write(box, refund_with, sent, order, name, values):
    with box.guard.task() as task:
        for value in values:
            refund_with(task, order, **{name: value})
    assert sent == [order, order]


def test_a_closure_over_the_turn_ends_no_hold(box, sent):
    def tool_for(trace_id):
        @self_heal(on_failure="return")
        def issue_refund(order: str):
            sent.append(trace_id)
            raise TimeoutError("the bank did not answer")

        return issue_refund

    for tool in [tool_for("t1"), tool_for("t2")]:
        with box.guard.task(conversation="chat"):
            tool("A-17")
    assert sent == ["t1"]
