"""A write that is like an earlier one, but is not that write: a second refund, or another user's."""

import pytest

from acc_guard import NOT_FOUND, Guard, idempotency_key, self_heal

REFUND = {"order_id": "A-17", "cents": 4000}
BUSY, TIMEOUT = RuntimeError("429 Too Many Requests"), TimeoutError("Read timed out")


class Bank:
    """It drops a request whose idempotency key it knows. Only a busy bank fails before it has made the refund."""

    def __init__(self, guard, *errors, **options):
        self.guard, self.errors, self.refunds = guard, list(errors), {}
        refund = self_heal(self.issue_refund, guard=guard, **options) if options else self.issue_refund
        self.tools = {"issue_refund": refund, "list_refunds": lambda order_id: list(self.refunds.values())}

    def issue_refund(self, order_id: str, cents: int):
        error = self.errors.pop(0) if self.errors else None
        if error is not BUSY:
            self.refunds.setdefault(idempotency_key(), {"id": f"re_{len(self.refunds) + 1}", "cents": cents})
        if error:
            raise error
        return "refunded"

    def turn(self, said, *tools):
        with self.guard.task(conversation="chat") as task:
            run = task.wrap(self.tools, messages=[{"role": "user", "content": said}])
            return [run(tool, REFUND if tool == "issue_refund" else {"order_id": "A-17"}) for tool in tools]

    def refund_and_look(self):
        self.turn("Refund the mug.", "issue_refund", "list_refunds")
        return self.guard.writes()[0].id


def test_a_write_that_was_shown_is_made_again_only_as_its_refusal_says(box):
    bank = Bank(box.guard, TIMEOUT)
    first = bank.refund_and_look()
    for said in ("continue", "try again", "Refund another 40."):
        [refusal] = bank.turn(said, "issue_refund")
        assert (f'reply "Repeat {first}"' in refusal.text, len(bank.refunds)) == (True, 1)
    assert all(each.ok for each in bank.turn(f"Repeat {first}", "issue_refund", "issue_refund"))
    assert len(bank.refunds) == 2
    assert [(write.id == first, write.state) for write in box.guard.writes()] == [(False, "done"), (True, "done")]


@pytest.mark.parametrize(("error", "states"), [(BUSY, ["done", "done"]), (TIMEOUT, ["done", "unknown"])])
def test_the_second_write_has_an_outcome_of_its_own(box, error, states):
    bank = Bank(box.guard, TIMEOUT, error)
    bank.turn(f"Repeat {bank.refund_and_look()}", "issue_refund", "issue_refund")
    assert (len(bank.refunds), sorted(write.state for write in box.guard.writes())) == (2, states)


def test_both_refunds_back_the_answer(box):
    bank = Bank(box.guard, TIMEOUT, confirm=lambda call: True)
    with box.guard.task() as task:
        run = task.wrap(bank.tools)
        run("issue_refund", REFUND), run("list_refunds", {"order_id": "A-17"}), run("issue_refund", REFUND)
        assert (len(bank.refunds), box.guard.check_done("I refunded order A-17.").outcome) == (2, "verified")


def test_a_guard_that_only_observes_lets_the_second_write_through(box):
    bank = Bank(Guard(box.store, config={"mode": "observe"}), TIMEOUT, TIMEOUT)
    bank.refund_and_look()
    bank.turn("Refund another 40.", "issue_refund", "issue_refund")
    assert len(bank.refunds) == 2


def test_a_write_that_verify_does_not_find_keeps_its_idempotency_key(box):
    answers = [None, NOT_FOUND]
    bank = Bank(box.guard, TIMEOUT, verify=lambda: answers.pop(0))
    bank.refund_and_look()
    assert (bank.turn("try again", "issue_refund")[0].ok, len(bank.refunds)) == (True, 1)


@pytest.mark.parametrize("options", [{}, {"key": "order_id"}])
def test_a_write_that_was_undone_lends_no_idempotency_key(box, options):
    bank = Bank(box.guard, **options)
    bank.turn("Refund the mug.", "issue_refund")
    box.guard.settle(box.guard.writes()[0].id, happened=False)
    bank.turn("Refund the mug.", "issue_refund")
    assert len(bank.refunds) == 2


@pytest.mark.parametrize(
    ("period", "told", "outcome"), [("May", "another user's", "unverified"), ("INV-9", "done already", "verified")]
)
def test_another_conversations_write_counts_as_done_only_if_it_names_an_item(box, period, told, outcome):
    runs = []
    tools = {"refund_fee": self_heal(lambda period: runs.append(period), name="refund_fee", key="period")}
    for user in ("ann", "bob"):
        with box.guard.task(conversation=user) as task:
            text = task.wrap(tools)("refund_fee", {"period": period}).text
            verdict = box.guard.check_done("I refunded the fee.")
    assert (len(runs), told in text, verdict.outcome) == (1, True, outcome)
