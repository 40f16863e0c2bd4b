import json
import shutil
from pathlib import Path

import pytest

from acc_guard import Blocked, Guard, self_heal
from acc_guard._cli.audit import findings
from tests.cli.audit.logs import NO_KEY, Log, chat, openclaw


def test_failures_are_counted_by_tool_class_and_signature(cli):
    log = Log().user().call("read", {"path": "a"}).fail()
    for name in ("a.txt", "b.txt"):
        log.call("read", {"path": name}, f"Error: no such file: '{name}'")
    found = cli.json("audit", log.save())
    assert (found["calls"]["total"], found["failures"]["total"]) == (4, 3)
    assert found["failures"]["by_tool"] == {"read": 2, "list_invoices": 1}
    assert {k: n for k, n in found["failures"]["by_category"].items() if n} == {
        "syntax_or_args": 2,
        "auth_or_config": 1,
    }
    rows = [(each["tool"], each["count"], each["line"]) for each in found["patterns"]["top"]]
    assert rows == [("read", 2, 7), ("list_invoices", 1, 5)]


def test_repeats_within_and_across_runs(cli):
    files = Log("one").user().fail().user().fail().save(), Log("two").user().fail(times=3).save()
    found = cli.json("audit", *files)
    assert (found["runs"], found["repeats"]) == (2, {"within_runs": 3, "across_runs": 1})
    assert [(each["count"], each["runs"]) for each in found["patterns"]["top"]] == [(5, 2)]


@pytest.mark.parametrize(
    ("text", "details", "failed"),
    [
        ("nothing to see", {"status": "completed", "exitCode": 2}, 1),
        ("", {"status": "error"}, 1),
        ("Error: this line is the file's content", {"status": "completed", "exitCode": 0}, 0),
        ("Error: connection refused", {}, 1),
    ],
)
def test_the_hosts_signs_count(cli, text, details, failed):
    assert cli.json("audit", openclaw(text, details))["failures"]["total"] == failed


def test_a_result_that_mentions_errors_or_hands_back_an_argument_is_no_failure(cli):
    log = (
        Log().user().call("read", {"path": "app.log"}, "2026-01-01 INFO up\n2026-01-01 ERROR lost\n2026-01-01 INFO up")
    )
    for text in ("Error: disk full", "Error: OSError: disk full"):
        log.call("echo", {"text": text}, text)
    assert cli.json("audit", log.save())["failures"]["total"] == 0


def test_labels_beside_openai_messages_change_nothing(cli):
    reports = []
    for label in (True, False):
        messages = chat(["Error: order not found", '{"id": 1}'], is_error=label)
        Path("runs.jsonl").write_text(json.dumps({"messages": messages, "success": label}) + "\n")
        reports.append(cli.json("audit", "runs.jsonl"))
    assert reports[0] == reports[1]
    assert reports[0]["failures"]["by_tool"] == {"get_order": 1}


@pytest.mark.parametrize(
    "text",
    [
        "The user doesn't want to proceed with this tool use. The tool use was rejected.",
        "[Request interrupted by user for tool use]",
        "User rejected the tool call for `pay` with id c1",
        "<tool_use_error>Sibling tool call errored</tool_use_error>",
    ],
)
def test_a_rejection_is_no_failure(cli, text):
    found = cli.json("audit", Log().user().fail(result=text, times=3).save())
    assert (found["failures"]["total"], found["calls"]["unanswered"], found["loops"]["total"]) == (0, 3, 0)


def test_in_a_guarded_run_the_failure_counts_and_the_refusal_does_not(cli, box):
    @self_heal(on_failure="return")
    def list_invoices(status):
        raise PermissionError(NO_KEY)

    with box.guard.task():
        failed, refused = list_invoices("unpaid"), list_invoices("unpaid")
    log = Log().user().fail(result=failed).fail(result=refused).call("read", {"path": "agent.log"}, f"up\n{failed}")
    found = cli.json("audit", log.save())
    assert (found["failures"]["by_tool"], found["calls"]["refused"]) == ({"list_invoices": 1}, 1)
    assert found["patterns"]["top"][0]["id"] == box.guard.patterns()[0].id


def test_the_users_own_rules_classify(cli):
    Path("acc-guard.toml").write_text('[[failures.rules]]\nmatch = "is frozen"\ncategory = "resource_limit"\n')
    found = cli.json("audit", Log().user().fail(result="The ledger is frozen").save())
    assert found["failures"]["by_category"]["resource_limit"] == 1


def test_a_result_without_its_call_counts_and_makes_no_loop(cli):
    log = Log().user().fail(times=2)
    del log.lines[3], log.lines[1]
    found = cli.json("audit", log.save())
    assert (found["failures"]["total"], found["loops"]["total"]) == (2, 0)


def test_one_conversation_in_several_files_counts_once(cli):
    log = Log().user().fail().say("Done, I saved out.csv.").user("No, that's wrong.")
    early = log.save("early.jsonl")
    whole = log.fail(times=2).save("whole.jsonl")
    shutil.copy(whole, "copy.jsonl")
    alone, together = cli.json("audit", whole), cli.json("audit", early, whole, "copy.jsonl")
    assert (together["files"], together["runs"], alone["loops"]["spared"]) == (3, 1, 1)
    for name in ("calls", "failures", "repeats"):
        assert together[name] == alone[name]
    for name in ("loops", "claims", "corrections"):
        assert together[name]["total"] == alone[name]["total"] == 1


def test_counts_stay_exact_when_examples_are_dropped(cli, monkeypatch):
    monkeypatch.setattr(findings, "MAX_PATTERNS", 4)
    log = Log().user().fail(times=3)
    for word in ("amber", "birch", "cedar", "dune", "elm", "fern", "gorse"):
        log.user().fail("build", result=f"Error: the {word} step broke")
    found = cli.json("audit", log.save())
    assert (found["failures"]["total"], found["patterns"]["total"]) == (10, 8)
    assert len(found["patterns"]["top"]) <= 4
    assert found["patterns"]["top"][0]["count"] == 3


class TestLoops:
    def test_it_spares_what_a_live_guard_refuses(self, cli):
        script = ["a", "a", "b", "a", "ok", "a", "a"]
        refused, log = 0, Log().user()

        @self_heal
        def get_page(name):
            if name != "ok":
                raise PermissionError(NO_KEY)

        with Guard().task():
            for name in script:
                log.call("get_page", {"name": name}, "fine" if name == "ok" else NO_KEY, error=name != "ok")
                try:
                    get_page(name)
                except Blocked:
                    refused += 1
                except PermissionError:
                    pass
        loops = cli.json("audit", log.save())["loops"]
        assert (loops["spared"], loops["good_refused"]) == (refused, 0) == (3, 0)

    def test_a_good_call_that_it_would_have_refused_is_reported(self, cli):
        log = Log().user().fail().call("list_invoices", {"status": "unpaid"})
        assert cli.json("audit", log.save())["loops"]["good_refused"] == 1
        assert "1 good call refused" in cli("audit", log.save()).out

    def test_good_calls_after_the_end_of_a_turn_are_reported(self, cli):
        loops = cli.json("audit", Log().user().fail(times=4).call("read", {"path": "a"}).save())["loops"]
        assert (loops["spared"], loops["good_after_end"]) == (3, 1)

    @pytest.mark.parametrize(("pause", "spared"), [(5, 1), (60, 0)])
    def test_recorded_time_lifts_a_transient_bar(self, cli, box, pause, spared):
        busy = {"tool": "get_orders", "result": "429 Too Many Requests. Retry after 20 seconds"}
        log = Log().user().fail(**busy).wait(pause).fail(**busy)
        assert cli.json("audit", log.save())["loops"]["spared"] == spared
        assert box.clock.waits == []

    def test_a_new_turn_and_calls_in_flight_are_not_refused(self, cli):
        call = ("list_invoices", {"status": "unpaid"}, NO_KEY, True)
        found = cli.json("audit", Log().user().together(call, call).user().fail().save())
        assert (found["failures"]["total"], found["loops"]["spared"]) == (3, 0)

    def test_a_stall_is_counted(self, cli):
        assert cli.json("audit", Log().user().call("get_job", {"id": 1}, times=5).save())["loops"]["stalls"] == 1
