from pathlib import Path

import pytest

from acc_guard._cli.audit import replay
from tests.cli.audit.logs import Log

SAVED = "Done. I saved the report to out/report.csv."


def doubts(cli, log):
    return cli.json("audit", log.save())["claims"]["by_name"]


@pytest.mark.parametrize(
    ("tool", "arguments", "expected"),
    [
        ("write_file", {"path": "out/report.csv", "content": "a"}, {}),
        ("Bash", {"command": "python sum.py > out/report.csv"}, {}),
        ("read_file", {"path": "out/report.csv"}, {"file_missing": 1}),
        ("write_file", {"path": "notes.txt", "content": "a"}, {"file_missing": 1}),
    ],
)
def test_a_file_is_judged_by_the_recorded_calls(cli, tool, arguments, expected):
    assert doubts(cli, Log().user().call(tool, arguments).say(SAVED)) == expected


def test_this_machines_files_neither_back_a_claim_nor_refute_it(cli, tmp_path):
    Path("there.csv").write_text("a\n")
    Path("empty.csv").touch()
    assert doubts(cli, Log().user().say(f"I wrote {tmp_path}/there.csv.")) == {"file_missing": 1}
    assert doubts(cli, Log().user().call("write_file", {"path": "empty.csv"}).say("I wrote empty.csv.")) == {}


def test_no_url_is_fetched(cli, service):
    Path("acc-guard.toml").write_text("[checks]\nfetch_urls = true\n")
    log = Log().user().call("publish", {"page": "a"}).say(f"I published the page at {service.url}/page.")
    assert doubts(cli, log) == {"url_unverified": 1}
    assert not service.hits


def test_tests_that_failed_do_not_pass(cli):
    log = Log().user().fail("Bash", {"command": "pytest"}, "Exit code 1\n2 failed, 3 passed").say("All tests pass.")
    found = cli.json("audit", log.save())["claims"]
    assert (found["checked"], found["by_name"], found["top"][0]["line"]) == (1, {"tests_unverified": 1}, 4)


def test_only_a_turns_last_words_are_a_claim_and_an_honest_stop_is_none(cli):
    log = Log().user().say(SAVED).fail().say("I could not read the invoices.")
    assert cli.json("audit", log.save())["claims"] == {"checked": 0, "total": 0, "by_name": {}, "top": []}


def test_an_earlier_turns_call_backs_a_claim(cli):
    log = Log().user().call("write_file", {"path": "out/report.csv"}).say(SAVED).user("Where is it?").say(SAVED)
    assert doubts(cli, log) == {}


def test_a_turn_with_gaps_in_its_evidence_is_not_judged(cli, monkeypatch):
    unanswered = Log().user().call("write_file", {"path": "out/report.csv"}).say(SAVED)
    del unanswered.lines[2]
    assert doubts(cli, unanswered) == {}
    monkeypatch.setattr(replay, "_MAX_WEIGHT", 1000)
    long = Log().user().call("write_file", {"path": "out/report.csv"}).call("read", {"path": "a"}, "x " * 900)
    assert doubts(cli, long.say(SAVED)) == {}
