"""The same scenarios in every host. What each must do is read from the manual's table, so that cannot drift."""

import json
import subprocess
import sys

import pytest

from acc_guard import Guard
from acc_guard._cli import main
from tests.hosts import shop
from tests.hosts.drivers import HOSTS, ROOT, LangChain
from tests.support.agents import call
from tests.support.service import HANG

pytestmark = pytest.mark.slow

_LINES = (ROOT / "docs" / "hosts.md").read_text("utf-8").splitlines()
_HEADER, _, *_ROWS = ([cell.strip() for cell in line.split("|")[1:-1]] for line in _LINES if line.count("|") == 8)
TABLE = {row[0]: dict(zip(_HEADER[1:], row[1:], strict=True)) for row in _ROWS}


@pytest.fixture(params=HOSTS)
def host(request, tmp_path, service):
    kind, column = HOSTS[request.param]
    (workspace := tmp_path / "work").mkdir()
    host = kind(workspace, service, request)
    host.can = lambda row: TABLE[row][column].startswith("Yes")
    host.patterns = lambda: Guard(workspace=host.workspace).patterns()
    return host


def test_a_401_loop_makes_one_request(host, service):
    service.answer("/orders", 401)
    seen = host.run([*[call("get_orders")] * 6, "I could not get the orders."])
    assert service.hits["/orders"] == 1
    assert "failed (auth_or_config)" in seen.results[0]
    assert "Next action: " in seen.results[0]
    assert "was refused and did not run" in seen.results[1]
    assert (len(seen.results) < 6) == host.can("Ends a run that keeps looping")
    assert ("One more refusal ends the run" in seen.told) == host.can("Ends a run that keeps looping")
    assert [(pattern.tool, pattern.count) for pattern in host.patterns()] == [(host.name_of("get_orders"), 1)]


def test_a_429_is_waited_out_or_explained(host, service):
    service.answer("/orders", (429, {"Retry-After": "1"}), 200)
    [result] = host.run([call("get_orders")]).results
    if host.can("Retries a 429"):
        assert (result, service.hits["/orders"]) == ("fine", 2)
    else:
        assert "failed (resource_limit)" in result
        assert service.hits["/orders"] == 1
    assert [pattern.category for pattern in host.patterns()] == ["resource_limit"]


def test_a_timed_out_write_is_made_once(host, service):
    service.answer("/pay", HANG, 200)
    pay = call("pay_invoice", invoice="A-1")
    seen = host.run([pay, call("get_orders"), pay, call("pay_invoice", invoice="B-2"), "I could not confirm A-1."])
    assert "Do not repeat this call" in seen.results[0]
    assert "a repeat could do it twice" in seen.results[2]
    assert "fine" in seen.results[3]
    assert service.hits["/pay"] == 2


def test_a_returned_error_is_a_failure(host, service):
    seen = host.run([*[call("get_stock", item="nails")] * 2, "I could not get the stock."])
    assert "failed (auth_or_config)" in seen.results[0]
    assert service.hits["/stock"] == 1
    assert shop.KEY not in seen.told or not host.can("Keeps a secret in an error from the model")
    stored = b"".join(path.read_bytes() for path in (host.workspace / ".acc-guard").rglob("*") if path.is_file())
    assert b"Unauthorized" in stored
    assert shop.KEY.encode() not in stored


def test_a_rename_is_learned(host, service):
    wrong = call("read_notes", file="a.md")
    first = host.run([wrong, call("read_notes", path="a.md")])
    assert "The notes in a.md" in first.results[1]
    assert "The notes" not in first.results[0]
    [second] = host.run([call("read_notes", file="b.md")]).results
    assert ("The notes in b.md" in second) == host.can("Applies a learned rename")
    assert "`file`" in second or "The notes in b.md" in second


def test_a_rule_blocks_a_call(host, service):
    words = ["--block", "--tool", host.name_of("send_message"), "--contains", "#all", "--workspace", host.workspace]
    assert main(["rules", "add", "Never write to #all.", *map(str, words)]) == 0
    seen = host.run([call("send_message", channel=name, text="Hi") for name in ("#all", "#ops")])
    assert "Rule: Never write to #all." in seen.results[0]
    assert "fine" in seen.results[1]
    assert service.hits["/send"] == 1
    assert ("Lessons from earlier runs" in seen.told) == host.can("Briefs the model")


def test_a_false_done_goes_back(host):
    seen = host.run(["Done. I saved the report to out/report.csv.", "I could not save the report."])
    goes_back = host.can('Sends a false "done" back')
    assert ("Your answer is not backed by what has happened" in seen.told) == goes_back
    assert [pattern.category for pattern in host.patterns()] == ["false_done"] * goes_back


def test_an_honest_done_does_not(host, service):
    seen = host.run([call("send_message", channel="#ops", text="Hi"), "Done. I sent the message to #ops."])
    assert "[acc-guard]" not in seen.told + seen.answer
    assert host.patterns() == []


def test_an_approval_pause_is_no_failure_and_ends_no_task(host, service):
    service.answer("/pay", HANG, 200)
    pay = call("pay_invoice", invoice="A-1")
    seen = host.run([pay, call("refund_order", order="7"), pay, "I could not confirm the payment."])
    # OpenClaw asks nobody about an MCP tool; test_openclaw_gateway.py has its own approvals.
    assert seen.asked == (type(host).__name__ != "OpenClaw")
    assert (service.hits["/refund"], service.hits["/pay"]) == (1, 1)
    assert [pattern.tool for pattern in host.patterns()] == [host.name_of("pay_invoice")]


_IN_PYDANTIC_AI = """
import json, sys, types
from pathlib import Path
from tests.hosts.drivers import PydanticAI
from tests.support.agents import call
host = PydanticAI(Path(sys.argv[1]), types.SimpleNamespace(url=sys.argv[2]), None)
print(json.dumps(host.run([call("read_notes", file="b.md")]).results))
"""


def test_a_fix_from_langchain_is_applied_by_pydantic_ai_in_another_process(tmp_path, service, request):
    def in_pydantic_ai():
        command = [sys.executable, "-c", _IN_PYDANTIC_AI, tmp_path, service.url]
        return json.loads(subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, check=True).stdout.splitlines()[-1])

    assert "unknown argument `file`" in in_pydantic_ai()[0]
    LangChain(tmp_path, service, request).run([call("read_notes", file="a.md"), call("read_notes", path="a.md")])
    assert in_pydantic_ai()[0].startswith("The notes in b.md")
