"""`task.wrap` by itself. The conformance suite and `test_repairs.py` run it as a host."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import date
from functools import partial

import pytest

from acc_guard import ConfigError, Guard, self_heal


def get_page(number: int = 1):
    return number


@pytest.fixture
def paid():
    return []


@pytest.fixture
def tools(paid):
    def pay_invoice(invoice: str, cents: int = 100):
        paid.append((invoice, cents))
        if invoice == "lost":
            raise TimeoutError("the bank did not answer")
        return {"paid": invoice, "on": date(2026, 3, 1)}

    def write_file(path, /, text):
        paid.append((path, text))

    return {"pay_invoice": pay_invoice, "write_file": write_file}


@pytest.mark.parametrize(
    "arguments",
    [{"invoice": "A", "cents": 5}, '{"invoice": "A", "cents": "5"}', "{'invoice': 'A', 'cents': 5}"],
)
def test_a_reply_has_the_value_and_its_text(box, tools, paid, arguments):
    with box.guard.task() as task:
        reply = task.wrap(tools)("pay_invoice", arguments)
    assert (reply.ok, reply.value["on"], paid) == (True, date(2026, 3, 1), [("A", 5)])
    assert reply.text == '{"paid": "A", "on": "2026-03-01"}'


@pytest.mark.parametrize(
    ("name", "arguments", "told"),
    [
        ("pay", {}, "`pay_invoice`, `write_file`"),
        ("pay_invoice", '{"invoice": "A', "could not be parsed"),
        ("pay_invoice", "[1]", "could not be parsed"),
        ("pay_invoice", None, "missing required argument `invoice`"),
        ("pay_invoice", {"invoice": "A", "dry_run": True}, "unknown argument `dry_run`"),
        ("pay_invoice", {"invoice": "A", "cents": "five"}, "`cents` must be integer"),
    ],
)
def test_a_mistake_runs_nothing_and_holds_nothing(box, tools, paid, name, arguments, told):
    with box.guard.task() as task:
        reply = task.wrap(tools)(name, arguments)
    assert (reply.ok, reply.value, paid, box.guard.writes(state="unknown")) == (False, None, [], [])
    assert told in reply.text


@pytest.mark.parametrize("name", [{"id": "job"}, {"conversation": "chat"}])
def test_a_hold_outlives_the_guard_and_stays_in_its_conversation(box, tools, paid, name):
    for each in (name, name, dict.fromkeys(name, "other")):
        with Guard(box.store).task(**each) as task:
            assert not task.wrap(tools)("pay_invoice", {"invoice": "lost"}).ok
    assert len(paid) == 2


def test_the_messages_name_a_conversation_that_has_no_id(box, tools, paid):
    messages = []
    for turn in range(2):
        id_ = f"toolu_01HXq7Zr{turn}abc"
        messages.append({"role": "user", "content": "Pay it."})
        with box.guard.task() as task:
            call = task.wrap(tools, messages=messages)
            asked = {"type": "tool_use", "id": id_, "name": "pay_invoice", "input": {"invoice": "lost"}}
            messages.append({"role": "assistant", "content": [asked]})
            text = call("pay_invoice", asked["input"], id=id_).text
            messages.append({"role": "user", "content": [{"type": "tool_result", "tool_use_id": id_, "content": text}]})
    assert len(paid) == 1


def test_a_later_turn_may_pay_again_and_one_turn_may_not(box, tools, paid):
    for _ in range(2):
        with box.guard.task(conversation="chat") as task:
            call = task.wrap(tools)
            first, again = (call("pay_invoice", {"invoice": "A"}) for _ in range(2))
            assert "nothing was sent again" in again.text
            assert "nothing was sent again" not in first.text
    assert len(paid) == 2


@pytest.mark.parametrize(("id_", "runs"), [("call_Zx81KqpLm3", 1), ("call_0", 2), (None, 2)])
def test_a_replayed_id_runs_once_unless_the_provider_only_numbers_its_calls(box, tools, paid, id_, runs):
    with box.guard.task() as task:
        call = task.wrap(tools)
        assert all(call("write_file", {"path": "a", "text": "b"}, id=id_).ok for _ in range(2))
    assert len(paid) == runs


def asking_to_pay(id_):
    asked = {"type": "tool_use", "id": id_, "name": "pay_invoice", "input": {"invoice": "A"}}
    return [{"role": "user", "content": "Pay it."}, {"role": "assistant", "content": [asked]}]


@pytest.mark.parametrize("later", [[], [{"role": "user", "content": "Go on."}]])
@pytest.mark.parametrize("has_ended", [True, False])
@pytest.mark.parametrize(
    ("id_", "conversation"), [("toolu_01HXq7Zr", "chat"), ("toolu_01HXq7Zr", None), ("c_0", "chat")]
)
def test_a_call_that_a_cancel_left_without_a_result_is_answered_from_the_ledger(
    box, paid, id_, conversation, has_ended, later
):
    async def pay_invoice(invoice: str):
        paid.append(invoice)
        if not has_ended:
            raise asyncio.CancelledError
        return "receipt 1"

    async def turn(messages, asked):
        async with Guard(box.store).task(conversation=conversation) as task:
            call = task.awrap({"pay_invoice": pay_invoice}, messages=messages)
            messages += asked
            return await call("pay_invoice", {"invoice": "A"}, id=id_)

    prompt, reply = asking_to_pay(id_)
    with suppress(asyncio.CancelledError):
        asyncio.run(turn([prompt], [reply]))
    again = asyncio.run(turn([prompt, reply, *later], []))
    assert (paid, again.ok) == (["A"], has_ended)
    assert ("receipt 1" if has_ended else "may have taken effect") in again.text


def test_a_numbered_call_without_a_result_does_not_join_a_strangers_conversation(box, tools, paid):
    for _ in range(2):
        with box.guard.task() as task:
            task.wrap(tools, messages=asking_to_pay("call_0"))("pay_invoice", {"invoice": "A"}, id="call_0")
    assert len(paid) == 2


def test_calls_from_other_threads_are_evidence_for_check_done(box, tools):
    with box.guard.task(scope="ann") as task, ThreadPoolExecutor() as pool:
        call = task.wrap(tools)
        assert box.guard.check_done("Done. I paid invoice A-17.").outcome == "unverified"
        assert pool.submit(call, "pay_invoice", {"invoice": "A-17"}).result().ok
        assert box.guard.check_done("Done. I paid invoice A-17.").outcome == "verified"
    with box.guard.task(scope="bob"):
        assert box.guard.writes() == []
    with box.guard.task(scope="ann"):
        assert len(box.guard.writes()) == 1


def test_an_answer_goes_back_twice_and_then_has_its_verdict(box, tools):
    with box.guard.task(expects=["report.csv"]) as task:
        call = task.wrap(tools)
        assert [call.review("Here it is.") is None for _ in range(3)] == [False, False, True]
    assert call.verdict.outcome == "unverified"


def test_feedback_names_a_sentence_with_two_false_claims_once(box, tools):
    with box.guard.task() as task:
        feedback = task.wrap(tools).review("Done. I refunded order A-17 and emailed the receipt.")
    assert feedback.count("A-17") == 1


def test_a_correction_in_the_messages_is_counted(box, tools):
    said = [("user", "When is it?"), ("assistant", "It is on Monday."), ("user", "No, that's wrong. It is on Friday.")]
    with box.guard.task(conversation="chat") as task:
        task.wrap(tools, messages=[{"role": role, "content": text} for role, text in said])
    assert len(box.guard.patterns()) == 1


def test_a_destructive_tool_needs_its_approval_under_any_spelling(box):
    asked = []

    @self_heal(effect="destructive", confirm=asked.append)
    def drop_table(table: str):
        pytest.fail("nobody has approved it")

    with box.guard.task() as task:
        assert not task.wrap({"drop_table": drop_table})("functions.drop_table", {"input": {"table": "users"}}).ok
    assert [(each.tool, each.arguments) for each in asked] == [("drop_table", {"table": "users"})]


def test_an_invalid_call_of_a_tool_that_destroys_is_neither_repaired_nor_told_to_wait_for_approval(box):
    ran = []

    def purge(dry_run: bool = True):
        ran.append(dry_run)

    with box.guard.task() as task:
        call = task.wrap({"purge": purge})
        told = call("purge", {"dry_run": "False"}).text
        assert (ran, "approval" in told, "`dry_run` must be boolean" in told) == ([], False, True)
        assert call("purge", {"dry_run": False}).ok


def refund_for(order: str, user: str):
    return f"{order} to {user}"


def refund_with_options(order: str, **options):
    return f"{order} to {options['user']}"


@pytest.mark.parametrize("mode", ["act", "observe"])
@pytest.mark.parametrize("function", [refund_for, refund_with_options, self_heal(refund_for)])
def test_the_model_cannot_replace_what_partial_has_fixed(box, function, mode):
    with Guard(box.store, config={"mode": mode}).task(scope="ann") as task:
        call = task.wrap({"issue_refund": partial(function, user="ann")})
        assert "user" not in call("issue_refund", {}).text
        assert not call("issue_refund", {"order": "A", "user": "bob"}).ok
        assert call("issue_refund", {"order": "B", "User": "bob"}).value in (None, "B to ann")
        assert call("issue_refund", {"order": "C"}).value == "C to ann"


def test_key_and_verify_get_what_partial_has_fixed(box):
    @self_heal(key=("user", "order"), verify=refund_for)
    def issue_refund(order: str, user: str):
        raise TimeoutError("the bank did not answer")

    with box.guard.task() as task:
        calls = [task.wrap({"issue_refund": partial(issue_refund, user=user)}) for user in ("ann", "bob")]
        assert [call("issue_refund", {"order": "A"}).value for call in calls] == ["A to ann", "A to bob"]


@pytest.mark.parametrize("inside", ['{"order": "B', '{"ordr": "B"}'])
def test_a_learned_rename_does_not_take_a_faulty_envelope_for_a_value(box, inside):
    def get_order(order: str):
        return order

    with box.guard.task() as task:
        call = task.wrap({"get_order": get_order})
        assert [call("get_order", {name: "A"}).ok for name in ("input", "order")] == [False, True]
    with box.guard.task() as task:
        call = task.wrap({"get_order": get_order})
        assert call("get_order", {"input": "B"}).value == "B"
        assert not call("get_order", {"input": inside}).ok


def test_while_observing_a_call_runs_as_written_and_a_cut_one_does_not(box):
    with Guard(box.store, config={"mode": "observe"}).task() as task:
        call = task.wrap({"get_page": get_page})
        assert call("get_page", {"number": "5"}).value == "5"
        assert not call("get_page", '{"number": 5').ok


def test_numbered_calls_are_told_apart_by_their_replies(box, tools, paid):
    messages, arguments = [{"role": "user", "content": "Write it."}], '{"path": "a", "text": "b"}'
    with box.guard.task() as task:
        call = task.wrap(tools, messages=messages)
        for _ in range(2):
            ids = ("call_0", "call_1")
            messages += [
                {"type": "function_call", "call_id": id_, "name": "write_file", "arguments": arguments} for id_ in ids
            ]
            for id_ in ids:
                text = call("write_file", arguments, id=id_).text
                messages.append({"type": "function_call_output", "call_id": id_, "output": text})
    assert len(paid) == 2


def test_awrap_awaits_async_functions_and_keeps_others_off_the_loop(box):
    async def get_thread():
        return threading.get_ident()

    functions = {"get_a": get_thread, "get_b": lambda: threading.get_ident() + 0, "get_c": lambda: next(iter(()))}

    async def turn():
        async with box.guard.task() as task:
            return await asyncio.gather(*map(task.awrap(functions), functions))

    awaited, threaded, failed = asyncio.run(turn())
    assert awaited.value == threading.get_ident() != threaded.value
    assert (threaded.ok, failed.ok) == (True, False)
    with pytest.raises(ConfigError, match="awrap"):
        box.guard.task().wrap(functions)


@pytest.mark.parametrize(("functions", "messages"), [([len], None), ({"a": 1}, None), ({}, "Hello")])
def test_misuse_is_refused_at_once(box, functions, messages):
    with pytest.raises(ConfigError):
        box.guard.task().wrap(functions, messages=messages)
