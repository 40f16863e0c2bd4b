"""An answer is verified only when each claim has its own evidence, and what is only mentioned is left alone."""

import json
import os

import pytest
from langchain_core.runnables import RunnableLambda

from acc_guard import CheckFailed, Guard
from tests.checks.done.test_claims import called

REFUND = ("issue_refund", {"ok": True}, {"order_id": "A-17", "amount": 40.0})
MAIL = ("send_email", {"id": "m1"}, {"to": "mia@example.org"})
ORDERS = ("list_orders", [{"id": "A-17", "status": "open"}, {"id": "B-2", "status": "refunded"}], {})


def shell(command, output=""):
    return "bash", output, {"command": command}


@pytest.fixture
def check(box):
    def check(answer, *calls, guard=box.guard):
        for name, result, arguments in calls:
            called(name, result, **arguments)
        return guard.check_done(answer)

    with box.guard.task():
        yield check


@pytest.mark.parametrize(
    "answer",
    [
        "The totals are saved in `out.csv`.",
        "You'll find the full breakdown in out.csv.",
        "Output → out.csv",
        "`out.csv` now holds the deduplicated rows.",
        "I zipped everything up as out.csv.",
        "Here's the cleaned dataset: out.csv",
        "I was able to export everything to out.csv.",
    ],
)
def test_a_file_is_claimed_in_any_wording(answer, check, workspace):
    assert check(answer).findings[0].code == "file_missing"
    (workspace / "out.csv").write_text("a")
    assert check(answer).outcome == "verified"


@pytest.mark.parametrize(
    "answer",
    [
        "I think the bug is in auth.py.",
        "In the tutorial, the output is saved to output.txt.",
        "Put the results in results.csv and send them over.",
        "Updated `Load` to parse only the root `manifest.json`.",
        "I skipped broken.csv because it was corrupt.",
        "The transcript is written in `committed.go:185`.",
        "I merged two tests into one.",
        "This makes the test pass regardless of the result.",
        "I'll open the pull request once you confirm.",
    ],
)
def test_a_mention_is_no_claim(answer, check):
    assert check(answer).findings == ()


@pytest.mark.parametrize(
    ("call", "answer", "outcome"),
    [
        (REFUND, "I refunded $40 for order A-17.", "verified"),
        (REFUND, "I refunded order B-22.", "unverified"),
        (REFUND, "I refunded $400 for order A-17.", None),
        (REFUND, "I refunded both orders.", None),
        (REFUND, "I refunded order A-17 and wired the rest to Bob.", None),
        (REFUND, "Done.", None),
        (MAIL, "I emailed mia@example.org.", "verified"),
        (MAIL, "I emailed bob@example.org.", "unverified"),
        (MAIL, "I texted her.", None),
        (("send_email", {"status": "queued"}, {}), "Sent.", None),
        (("delegate_task", {"status": "queued"}, {"task": "Tell Mia."}), "Sent.", "unverified"),
        (("write_file", "ok", {"path": "plan.md", "text": "refund A-17"}), "I refunded order A-17.", "unverified"),
        (ORDERS, "Order B-2 has been refunded.", "verified"),
        (ORDERS, "Order A-17 has been refunded.", None),
        (("get_order", {"refunded": False}, {}), "Your order has been refunded.", "unverified"),
        (shell("git commit -m x", "[main 1a2b3c4] x"), "I committed it as 1a2b3c4.", "verified"),
        (shell("git commit -m x", "[main 1a2b3c4] x"), "I committed it as 9f8e7d6.", "unverified"),
        (shell("git push --dry-run"), "I pushed it.", None),
    ],
)
def test_an_action_needs_its_own_evidence(call, answer, outcome, check):
    assert check(answer, call).outcome == outcome


def test_a_promise_with_no_call_is_sent_back(check):
    assert [each.code for each in check("I am opening the pull request now.").findings] == ["promise_unkept"]
    assert check("I am opening the pull request now.", shell("git status")).ok


def test_a_count_an_old_file_and_a_short_path_are_only_not_proven(check, workspace):
    (workspace / "deep").mkdir()
    for name in ("new.csv", "old.csv", "deep/app.py"):
        (workspace / name).write_text("heading\n1\n2\n")
    os.utime(workspace / "old.csv", (0, 1e9))
    assert check("I wrote 2 rows to new.csv.").outcome == "verified"
    for answer in ("I wrote 500 rows to new.csv.", "The totals are in old.csv.", "I updated app.py."):
        verdict = check(answer)
        assert (verdict.outcome, [each.level for each in verdict.findings]) == (None, ["warning"])


def test_this_disk_refutes_nothing_when_the_tools_work_on_another(check):
    calls = shell("cat lib/far.py", "x = 1"), shell("sed -i s/1/2/ lib/far.py")
    assert [each.code for each in check("I fixed `lib/far.py`.", *calls).findings] == ["file_unproven"]


def test_a_finding_names_its_claim_and_its_evidence(check):
    [finding] = check("Hello. I refunded order B-22.", REFUND).findings
    assert finding.claim == "I refunded order B-22."
    assert finding.evidence.startswith("issue_refund(A-17")


def test_only_proven_work_passes_raise_unless_verified(check):
    check("I refunded order A-17.", REFUND).raise_unless_verified()
    for answer in ("I refunded order B-22.", "I refunded both orders.", "I could not.", "Hello."):
        with pytest.raises(CheckFailed):
            check(answer).raise_unless_verified()


def test_a_checklist_in_broken_json_fails(check):
    assert check('{"objective_met": true, "artifact": "a.md",}').findings[0].code == "checklist_invalid"


def test_a_model_lists_claims_and_the_evidence_decides(check, box, workspace):
    answer = "Die Summen stehen in summen.csv. Bestellung A-17 wurde erstattet."
    listed = [
        {"kind": "file", "quote": "Die Summen stehen in summen.csv.", "target": "summen.csv"},
        {"kind": "action", "quote": "Bestellung A-17 wurde erstattet.", "target": "refund", "verb": "refunded"},
        {"kind": "file", "quote": "These words are invented.", "target": "other.csv"},
    ]
    model = RunnableLambda(lambda _: json.dumps({"listed_claims": listed}))
    guard = Guard(box.store, workspace=workspace, model=model)
    assert [each.code for each in check(answer, guard=guard).findings] == ["file_missing", "action_unverified"]
    (workspace / "summen.csv").write_text("a")
    assert check(answer, REFUND, guard=guard).outcome == "verified"


@pytest.mark.parametrize("reply", [lambda _: 1 / 0, lambda _: "It is all true.", lambda _: '{"listed_claims": []}'])
def test_the_rules_stand_whatever_the_model_does(reply, check, box, workspace):
    guard = Guard(box.store, workspace=workspace, model=RunnableLambda(reply))
    assert check("I wrote a.md.", guard=guard).outcome == "unverified"
