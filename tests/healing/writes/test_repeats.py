"""What happens when the same write comes again, in plain code."""

import asyncio
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from langchain_core.runnables import RunnableLambda

from acc_guard import NOT_FOUND, Blocked, ConfigError, Guard, GuardError, idempotency_key, self_heal
from tests.support.tools import BUSY, TIMEOUT, Script, escalation_of, heal_async


@pytest.fixture(params=["sync", "async"])
def heal(request):
    return self_heal if request.param == "sync" else heal_async


def states(box):
    return [write.state for write in box.guard.writes()]


@pytest.mark.parametrize(
    ("name", "options", "runs"),
    [
        ("send_mail", {}, 1),
        ("create_ticket", {}, 1),
        ("pay_invoice", {"effect": "atomic"}, 1),
        ("send_mail", {"repeatable": True}, 2),
        ("update_order", {}, 2),
        ("click", {}, 2),
        ("weather", {}, 2),
    ],
)
def test_only_what_creates_sends_or_pays_happens_once_in_a_task(heal, box, name, options, runs):
    script = Script()
    tool = heal(script, name=name, **options)
    with box.guard.task():
        assert [tool(item="A-17", count=5), tool(item="A-17", count="5")] == ["ok", "ok"]
    assert len(script) == runs
    with box.guard.task():
        tool(item="A-17", count=5)
    assert len(script) == runs + 1


def test_a_message_is_sent_again_once_another_to_its_receiver_has_followed(heal, box):
    sent = []
    send = heal(lambda to, text: sent.append((to, text)), name="send_message")
    messages = [("lamp-1", "on"), ("lamp-1", "off"), ("lamp-1", "on"), ("lamp-2", "off")]
    with box.guard.task():
        for to, text in [*messages, ("lamp-1", "on")]:
            send(to=to, text=text)
    assert sent == messages


@pytest.mark.parametrize("result", [timedelta(days=1), "x" * 100_000, {"password": "swordfish"}], ids=type)
def test_a_result_that_the_ledger_cannot_keep_answers_repeats_in_its_task(heal, box, result):
    runs = []
    create = heal(lambda item: runs.append(item) or result, name="create_ticket", key="item")
    with box.guard.task():
        assert [create(item="A-17"), create(item="A-17")] == [result, result]
    with box.guard.task(), pytest.raises(Blocked, match="done already"):
        create(item="A-17")
    assert runs == ["A-17"]


def test_outside_a_task_every_call_runs(heal):
    script = Script(TIMEOUT)
    pay = heal(script, name="pay", effect="write", on_failure="return")
    assert [pay("A") for _ in range(3)][1:] == ["ok", "ok"]
    assert len(script) == 3


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"version": "3.1"}, {"version": "3.10"}),
        ({"cents": 5, "idempotency_key": "a"}, {"cents": 5, "idempotency_key": "b"}),
        ({"cents": 5, "token": "tok_" + "a1B2" * 6}, {"cents": 5, "token": "tok_" + "c3D4" * 6}),
        ({"text": "x" * 9000 + "a"}, {"text": "x" * 9000 + "b"}),
        ({"rows": [[n] for n in range(500)]}, {"rows": [[n] for n in range(499)] + [[0]]}),
        ({"file": object()}, {"file": object()}),
    ],
)
def test_a_call_that_differs_at_all_is_never_answered_from_another(box, first, second):
    script = Script()
    create = self_heal(script, name="create_release")
    with box.guard.task():
        create(**first), create(**second)
    assert len(script) == 2


def test_instances_and_closures_are_other_senders(box):
    sent = []

    class Channel:
        def __init__(self, name):
            self.name, self.count = name, 0

        @self_heal(on_failure="return")
        def send(self, text):
            self.count += 1
            sent.append(self.name)
            if self.name == "down":
                raise TimeoutError

    def sender(name):
        def send_note(text):
            sent.append(name)

        return self_heal(send_note)

    channels = [Channel("down"), Channel("a"), Channel("b")]
    with box.guard.task():
        for send in [*(each.send for each in channels * 2), sender("c"), sender("d")]:
            send("hello")
    assert sent == ["down", "a", "b", "c", "d"]


def test_what_was_undone_may_be_made_again(box):
    script = Script()
    book, cancel = self_heal(script, name="book_room"), self_heal(Script(), name="cancel_booking")
    with box.guard.task():
        book(room="R-1")
        self_heal(Script(), name="delete_draft")(name="notes")
        book(room="R-1")
        assert len(script) == 1
        cancel(room="R-1")
        book(room="R-1")
    assert len(script) == 2


@pytest.mark.parametrize(
    ("repeat", "is_held"),
    [
        ({"invoice": "A-17", "amount": 500.0, "memo": "Second try, sorry"}, True),
        ({"invoice": "A-17", "amount": "500.00", "urgent": True, "timeout": 60, "idempotency_key": "new"}, True),
        ({"invoice": "A-17", "amount": 500, "currency": "EUR"}, True),
        ({"invoice": "A-18", "amount": 500, "memo": "Rent"}, False),
        ({"invoice": "A-17", "amount": 50, "memo": "Rent"}, False),
    ],
)
def test_a_hold_covers_near_copies_in_later_tasks_of_other_guards(box, repeat, is_held):
    script = Script(TIMEOUT)
    pay = self_heal(script, name="pay_invoice", on_failure="return")
    with box.guard.task(id="job"):
        pay(invoice="A-17", amount=500, memo="Rent")
    with Guard(box.store).task(id="job"):
        pay(**repeat)
    assert len(script) == (1 if is_held else 2)


@pytest.mark.parametrize(
    ("name", "first", "second", "is_held"),
    [
        ("send_message", {"to": "ann", "text": "Shall we meet?"}, {"to": "ann", "text": "Can you come?"}, True),
        ("send_message", {"to": ["a", "b"], "text": "Hi"}, {"to": ["b", "a"], "text": "Hello"}, True),
        ("send_message", {"to": "ann", "text": "A-17 is due"}, {"to": "ann", "text": "A-18 is due"}, False),
        ("post_update", {"text": "The van leaves at four"}, {"text": "The van leaves at four today"}, True),
        ("post_update", {"text": "The van leaves at four"}, {"text": "Lunch is ready"}, False),
        ("delegate", {"agent": "a", "prompt": "Count the stock"}, {"agent": "a", "prompt": "Draft a plan"}, False),
    ],
)
def test_which_texts_make_another_write(box, name, first, second, is_held):
    script = Script(TIMEOUT)
    tool = self_heal(script, name=name, on_failure="return")
    with box.guard.task():
        tool(**first), tool(**second)
    assert len(script) == (1 if is_held else 2)


def test_a_hold_is_its_conversations_own_and_lasts_a_day(box):
    script = Script(TIMEOUT)
    pay = self_heal(script, name="pay", on_failure="return")
    for id_, hours, runs in [("a", 0, 1), ("b", 0, 2), ("a", 23, 2), ("a", 2, 3)]:
        box.clock.advance(timedelta(hours=hours))
        with box.guard.task(id=id_):
            pay("A-17")
        assert len(script) == runs
    assert [write.conversation for write in box.guard.writes(state="unknown")] == ["a"]


@pytest.mark.parametrize("name", ["write_file", "click", "run_tests"])
def test_local_work_is_never_held(box, name):
    tool = self_heal(Script(TIMEOUT), name=name, on_failure="return")
    with box.guard.task():
        assert [tool("a"), tool("a")][1] == "ok"
    assert box.guard.writes(state="unknown") == []


@pytest.mark.parametrize(("error", "state"), [(KeyError("id"), "unknown"), (ValueError("no such order"), "rejected")])
def test_an_accident_leaves_the_outcome_unknown_and_a_refusal_does_not(box, error, state):
    with box.guard.task():
        escalation_of(self_heal(Script(error), name="pay"))
    assert states(box) == [state]


@pytest.mark.parametrize("happened", [True, False])
def test_a_person_settles_a_write(box, happened):
    script = Script(TIMEOUT)
    refund = self_heal(script, name="issue_refund", on_failure="return")
    with box.guard.task(id="job"):
        refund(order="A-17", note="Broken")
        assert box.guard.check_done("I refunded order A-17.").outcome == "unverified"
    [write] = box.guard.writes(state="unknown")
    assert (write.tool, write.conversation, "A-17" in write.summary) == ("issue_refund", "job", True)
    assert box.guard.settle(write.id, happened=happened).state == ("done" if happened else "rejected")
    with (worker := Guard(box.store)).task(id="job"):
        assert worker.check_done("I refunded order A-17.").outcome == ("verified" if happened else "unverified")
        refund(order="A-17", note="It came broken"), refund(order="A-17", note="It came broken")
    assert len(script) == (1 if happened else 2)


def test_only_a_known_write_that_has_ended_can_be_settled(box):
    with pytest.raises(GuardError, match="no write"):
        box.guard.settle("w-000000000000", happened=True)

    @self_heal(effect="write")
    def pay():
        with pytest.raises(GuardError, match="still running"):
            box.guard.settle(box.guard.writes()[0].id, happened=False)

    pay()
    assert states(box) == ["done"]


def test_a_second_worker_waits_for_the_first_and_gets_its_result(box):
    started, go_on, runs = threading.Event(), threading.Event(), []

    def refund(order):
        runs.append(order)
        started.set()
        go_on.wait(30)
        return {"id": "re_1"}

    impatient = Guard(box.store, config={"recovery": {"deadline_seconds": 0.05}})
    first, second, third = (
        self_heal(refund, key="order", guard=each) for each in (box.guard, Guard(box.store), impatient)
    )
    with ThreadPoolExecutor(2) as pool:
        results = [pool.submit(first, "A")]
        started.wait(30)
        results.append(pool.submit(second, "A"))
        assert escalation_of(third, "A").refused
        go_on.set()
        assert [each.result() for each in results] == [{"id": "re_1"}] * 2
    assert runs == ["A"]


@pytest.mark.parametrize(
    "key", ["order", ["order", "shop"], lambda order, **_: order, lambda order, shop: (order, shop)]
)
def test_a_key_names_one_write_for_thirty_days_with_or_without_a_task(heal, box, key):
    script = Script()

    def refund(order, cents, shop="main"):
        return script()

    refund = heal(refund, key=key)
    refund("A", 5)
    box.clock.advance(timedelta(days=29))
    with box.guard.task():
        assert refund(order="A", cents=5, shop="main") == "ok"
    with pytest.raises(Blocked, match="other arguments"):
        refund("A", 6)
    assert len(script) == 1
    refund("B", 5)
    box.clock.advance(timedelta(days=2))
    refund("A", 5)
    assert len(script) == 3


def test_the_settings_give_a_key_to_a_tool(box):
    script = Script()
    guard = Guard(box.store, config={"tools": {"get_ticket": {"key": ["person"]}, "get_pass": {"key": "persn"}}})
    get_ticket, get_pass = (self_heal(lambda person: script(), name=n, guard=guard) for n in ("get_ticket", "get_pass"))
    assert [get_ticket("ann"), get_ticket("ann")] == ["ok", "ok"]
    assert "persn" in escalation_of(get_pass, "ann").reason
    assert len(script) == 1


def test_a_key_that_cannot_be_made_stops_the_write():
    script = Script()
    assert escalation_of(self_heal(lambda order: script(), key=lambda order: order["id"]), {}).refused
    assert len(script) == 0


@pytest.mark.parametrize(
    "options",
    [
        {"key": "missing"},
        {"key": lambda missing: missing},
        {"key": 3},
        {"verify": lambda missing: None},
        {"verify": "find"},
        {"verify": asyncio.sleep},
        {"key": "order", "effect": "read"},
        {"key": "order", "repeatable": True},
        {"repeatable": "yes"},
    ],
)
def test_a_wrong_declaration_fails_at_decoration(options):
    with pytest.raises(ConfigError):
        self_heal(lambda order: None, **options)


@pytest.mark.parametrize(
    ("answer", "result", "runs", "state"),
    [
        ({"id": "re_1"}, {"id": "re_1"}, 1, "done"),
        (NOT_FOUND, "ok", 2, "done"),
        (None, None, 1, "unknown"),
        (False, None, 1, "unknown"),
        ([], None, 1, "unknown"),
        (ConnectionError(), None, 1, "unknown"),
    ],
)
def test_verify_decides_an_unknown_outcome(heal, box, answer, result, runs, state):
    script = Script(TIMEOUT)

    def find(order):
        if isinstance(answer, Exception):
            raise answer
        return answer

    refund = heal(lambda order, cents: script(), name="refund", verify=find, on_failure="return")
    with box.guard.task():
        given = refund("A", 5)
    assert (given == result, len(script), states(box)) == (result is not None, runs, [state])


def test_verify_is_asked_again_at_a_repeat_and_may_be_async(box):
    script, answers = Script(TIMEOUT), [None, {"id": "re_1"}]

    async def find(**_):
        return answers.pop(0)

    refund = heal_async(lambda order: script(), name="refund", key="order", verify=find)
    escalation_of(refund, "A")
    assert [refund("A"), refund("A")] == [{"id": "re_1"}] * 2
    assert (len(script), states(box)) == (1, ["done"])


def test_a_write_that_never_lands_is_sent_again_only_within_the_budget(box):
    script = Script(TIMEOUT, ...)
    with box.guard.task():
        escalation_of(self_heal(script, name="pay", verify=lambda: NOT_FOUND))
    assert (len(script), states(box)) == (4, ["rejected"])


def test_verify_finds_the_first_step_of_a_tool_whose_last_was_rejected(box):
    script = Script(BUSY)
    checkout = self_heal(script, name="checkout", verify=lambda: "charged", on_failure="return")
    with box.guard.task():
        assert [checkout(), checkout()][1] == "charged"
    assert len(script) == 1


@pytest.mark.parametrize("effect", ["atomic", "idempotent", None])
@pytest.mark.parametrize("in_task", [True, False])
def test_the_idempotency_key_is_equal_for_the_tries_of_one_write_only(heal, box, effect, in_task):
    script = Script(BUSY)
    tool = heal(lambda order: script(idempotency_key()), name="settle_up", effect=effect)
    if in_task:
        with box.guard.task():
            tool("A"), tool("B")
    else:
        tool("A"), tool("B")
    first, second, other = (uuid.UUID(key) for (key,) in script.calls)
    assert first == second != other


def test_the_idempotency_key_outlives_the_guard(box):
    script = Script(TIMEOUT)
    pay = self_heal(lambda: script(idempotency_key()), name="pay", confirm=lambda call: True, on_failure="return")
    for _ in range(2):
        with Guard(box.store).task(id="job"):
            pay()
    assert script.calls[0] == script.calls[1]
    with pytest.raises(GuardError, match="inside a tool"):
        idempotency_key()


def test_two_decorators_on_one_function_make_one_write(box):
    script = Script(BUSY)
    with box.guard.task():
        assert self_heal(self_heal(script, name="pay", effect="atomic"), name="pay")("A") == "ok"
    assert states(box) == ["done"]


def test_each_change_of_state_is_an_event(box):
    events = []
    guard = Guard(box.store, on_event=events.append)
    with guard.task():
        held = escalation_of(self_heal(Script(TIMEOUT), name="pay")).write
    guard.settle(held, happened=True)
    changes = [(event.write, event.outcome) for event in events if event.step == "write"]
    assert changes == [(held, "running"), (held, "unknown"), (held, "done")]


def test_a_settled_message_does_not_swallow_the_next_one_to_that_person(box):
    script = Script(TIMEOUT)
    send = self_heal(script, name="send_message", on_failure="return")
    with box.guard.task():
        send(to="ann", text="Can we meet on Tuesday?")
        box.guard.settle(box.guard.writes()[0].id, happened=True)
        send(to="ann", text="Could we meet on Tuesday?"), send(to="ann", text="The slides are attached.")
    assert [call["text"] for call in script.calls] == ["Can we meet on Tuesday?", "The slides are attached."]


def test_a_command_that_was_killed_is_held(box):
    with box.guard.task():
        escalation_of(self_heal(Script("Exit code 137"), name="bash"), command="git push")
    assert states(box) == ["unknown"]


@pytest.mark.parametrize("verified", [False, True])
def test_once_a_message_is_known_to_have_arrived_the_next_one_runs(box, verified):
    script, answers = Script(TIMEOUT), [None, "m1"]
    options = {"verify": lambda to: answers.pop(0)} if verified else {}
    send = self_heal(lambda to, text: script(text), name="send_message", on_failure="return", **options)
    with box.guard.task():
        send("ann", "Here is your invoice.")
        if not verified:
            self_heal(lambda to: [{"text": "Here is your invoice."}], name="list_messages")("ann")
        assert send("ann", "The meeting is cancelled.") == "ok"
        send("ann", "Here is your invoice.")
    assert len(script) == 2


def test_verify_is_not_trusted_about_arguments_that_it_was_not_given(box):
    script = Script(TIMEOUT)

    def find(order, cents):
        return None if cents == 100 else NOT_FOUND

    refund = self_heal(lambda order, cents: script(), name="refund", key="order", verify=find)
    escalation_of(refund, "A", 100)
    assert escalation_of(refund, "A", 120).refused


@pytest.mark.parametrize(
    ("name", "first", "second", "runs"),
    [
        ("weather", {"city": "Oslo"}, {"city": "Oslo"}, 2),
        ("process_payment", {"invoice": "A-17"}, {"invoice": "A-17"}, 1),
        ("set_lock", {"door": "D-1", "locked": False}, {"door": "D-1", "locked": True}, 2),
        ("issue_refund", {"order": "A-17", "notify": False}, {"order": "A-17", "notify": True}, 1),
    ],
)
def test_what_is_still_held_in_the_next_task(box, name, first, second, runs):
    script = Script(TIMEOUT)
    tool = self_heal(script, name=name, on_failure="return")
    for arguments in (first, second):
        thread = {"configurable": {"thread_id": "t"}}
        RunnableLambda(lambda given: tool(**given)).invoke(arguments, thread)
    assert len(script) == runs


@pytest.mark.parametrize(
    ("between", "arguments", "runs"),
    [
        ("edit_file", {"path": "out/report.md"}, 2),
        ("edit_file", {"path": "notes.md"}, 1),
        ("update_report", {"title": "New"}, 2),
        ("delete_note", {"customer": "C-17", "force": True}, 1),
    ],
)
def test_a_report_is_sent_again_only_after_it_has_changed(box, between, arguments, runs):
    script = Script()
    send = self_heal(script, name="send_report")
    with box.guard.task():
        send(customer="C-17", path="report.md")
        self_heal(Script(), name=between)(**arguments)
        send(customer="C-17", path="report.md")
    assert len(script) == runs


def test_a_key_never_gives_one_instance_the_result_of_another():
    class Shop:
        def __init__(self, name):
            self.name = name

        @self_heal(key="order")
        def refund(self, order):
            return self.name

        @self_heal(key=lambda self, order: (self.name, order))
        def ship(self, order):
            return self.name

    one, other = Shop("one"), Shop("other")
    assert [one.refund(1), one.ship(1), other.ship(1)] == ["one", "one", "other"]
    assert escalation_of(other.refund, 1).refused
    assert escalation_of(one.refund, object()).refused


def test_each_helper_call_and_each_new_write_has_its_own_idempotency_key(box):
    keys = []
    set_valve = self_heal(lambda state: keys.append(idempotency_key()), effect="idempotent")
    with box.guard.task():
        self_heal(lambda: [set_valve(state) for state in "ab"], effect="write")()
        for state in ("open", "shut", "open"):
            set_valve(state)
    assert len(set(keys)) == 5


def test_confirm_is_told_which_write_it_would_repeat(box):
    asked = []
    pay = self_heal(Script(TIMEOUT), name="pay", confirm=asked.append)
    with box.guard.task():
        held = escalation_of(pay).write
        escalation_of(pay)
    assert [call.held for call in asked] == [held]
