"""The same scenarios in every host. What each must do is read from the manual's table, so that cannot drift.

test_observing.py runs these functions again without their assertions, so no step may stand inside an `assert`.
"""

import json
import subprocess
import sys
import time
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path

import pytest

from acc_guard import NOT_FOUND, Guard, idempotency_key, self_heal
from acc_guard._cli import main
from acc_guard._healing.drivers import catch_up
from tests.integrations import shop
from tests.integrations.drivers import HOSTS, ROOT, Mcp
from tests.support.agents import call
from tests.support.service import HANG

pytestmark = pytest.mark.slow

_LINES = (ROOT / "docs" / "other-hosts.md").read_text("utf-8").splitlines()
_HEADER, _, *_ROWS = ([cell.strip() for cell in line.split("|")[1:-1]] for line in _LINES if line.count("|") == 9)
TABLE = {row[0]: dict(zip(_HEADER[1:], row[1:], strict=True)) for row in _ROWS}

AGENTS = ["LangChain", "OpenAI Agents", "pydantic-ai", "task.wrap", "task.awrap"]
IN_PROCESS = [*AGENTS, "MCPServer", "FastMCP"]
# The ledger is the same under either protocol, and each run of the proxy starts two processes.
LEDGER = [name for name in HOSTS if "2025" not in name]
HELD, ANSWERED, SENT_BACK = "could do it twice", "nothing was sent again", "Your answer is not backed"
LOST = 504
"""A gateway's timeout, after which nobody knows whether the request took effect."""


def only(names):
    return pytest.mark.parametrize("host", names, indirect=True)


def pay(invoice):
    return call("pay_invoice", invoice=invoice)


def configure(host, text):
    (host.workspace / "acc-guard.toml").write_text(text)
    host.guard = Guard(workspace=host.workspace)


def printed_by(host, *words):
    catch_up()  # An async run leaves its last records to a thread, for which its process would wait at exit.
    with redirect_stdout(StringIO()) as printed:
        main([*map(str, words), "--json", "--workspace", str(host.workspace)])
    return json.loads(printed.getvalue())


@pytest.fixture(params=HOSTS)
def host(request, tmp_path, service):
    return host_in(tmp_path, service, request)


def host_in(folder, service, request):
    kind, column = HOSTS[request.param]
    (workspace := folder / "work").mkdir(parents=True)
    host = kind(workspace, service, request)
    host.approves_held_writes = False
    host.can = lambda row: TABLE[row][column].startswith("Yes")
    host.name, host.writes = request.param, lambda **only: Guard(workspace=host.workspace).writes(**only)
    host.patterns = lambda: Guard(workspace=host.workspace).patterns()
    return host


@pytest.mark.parametrize("row", TABLE)
def test_a_scenario_reads_each_row_of_the_table(row):
    assert row in Path(__file__).read_text("utf-8")


def test_a_401_loop_makes_one_request(host, service):
    service.answer("/orders", 401)
    seen = host.run([*[call("get_orders")] * 6, "I could not get the orders."])
    assert service.hits["/orders"] == 1
    # A host that shows the tool's own error gets nothing added to it.
    assert ("Next action: " in seen.results[0]) == host.can("Keeps a secret in an error from the model")
    assert "was refused and did not run" in seen.results[1]
    assert (len(seen.results) < 6) == host.can("Ends a run that keeps looping")
    assert ("One more refusal ends the run" in seen.told) == host.can("Ends a run that keeps looping")
    assert [(pattern.tool, pattern.count) for pattern in host.patterns()] == [(host.name_of("get_orders"), 1)]


def test_a_429_is_waited_out_or_explained(host, service):
    service.answer("/orders", (429, {"Retry-After": "1"}), 200)
    [result] = host.run([call("get_orders")]).results
    if host.can("Retries a read after a 429"):
        assert (result, service.hits["/orders"]) == ("fine", 2)
    else:
        assert "429" in result
        assert service.hits["/orders"] == 1
    assert [pattern.category for pattern in host.patterns()] == ["resource_limit"]


def test_a_timed_out_write_is_made_once(host, service):
    service.answer("/pay", HANG, 200)
    seen = host.run([pay("A-1"), call("get_orders"), pay("A-1"), pay("B-2"), "I could not confirm A-1."])
    assert "Do not repeat this call" in seen.results[0]
    assert HELD in seen.results[2]
    assert "fine" in seen.results[3]
    assert service.hits["/pay"] == 2


def test_a_returned_error_is_a_failure(host, service):
    seen = host.run([*[call("get_stock", item="nails")] * 2, "I could not get the stock."])
    assert "was refused and did not run" in seen.results[1]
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


def test_a_name_with_one_meaning_is_mended_and_a_similar_one_is_not(host, service):
    host.run([call("Get_Orders"), call("forget_orders"), "I have looked."])
    assert service.hits["/orders"] == host.can("Mends a tool's name")


def test_an_envelope_is_opened_and_one_among_other_arguments_is_not(host, service):
    wrapped = {"channel": "#ops", "text": "Hi"}
    host.run([call("send_message", input=wrapped), call("pay_invoice", input={"invoice": "A-1"}, dry_run=True)])
    assert (service.hits["/send"], service.hits["/pay"]) == (host.can("Takes arguments out of an envelope"), 0)


def test_a_correction_is_noticed(host):
    host.run(["Here is the report as a PDF."], "Make the report.")
    host.go_on(["I see."], "No, that's wrong. I asked for CSV.")
    assert len(host.patterns()) == host.can("Notices the user's corrections")


def test_a_rule_blocks_a_call(host, service):
    words = ["--block", "--tool", host.name_of("send_message"), "--contains", "#all"]
    printed_by(host, "rules", "add", "Never write to #all.", *words)
    seen = host.run([call("send_message", channel=name, text="Hi") for name in ("#all", "#ops")])
    assert "Rule: Never write to #all." in seen.results[0]
    assert "fine" in seen.results[1]
    assert service.hits["/send"] == 1
    assert ("Lessons from earlier runs" in seen.told) == host.can("Briefs the model")


def test_a_false_done_goes_back(host):
    seen = host.run(["Done. I saved the report to out/report.csv.", "I could not save the report."])
    goes_back = host.can('Sends a false "done" back')
    assert (SENT_BACK in seen.told) == goes_back
    assert [pattern.category for pattern in host.patterns()] == ["false_done"] * goes_back


def test_an_honest_done_does_not(host, service):
    seen = host.run([call("send_message", channel="#ops", text="Hi"), "Done. I sent the message to #ops."])
    assert "[acc-guard]" not in seen.told + seen.answer
    assert host.patterns() == []


def test_an_approval_pause_is_no_failure_and_ends_no_task(host, service):
    service.answer("/pay", LOST, 200)
    seen = host.run([pay("A-1"), call("refund_order", order="7"), pay("A-1"), "I could not confirm the payment."])
    # OpenClaw asks nobody about an MCP tool; test_openclaw_gateway.py has its own approvals.
    assert seen.asked == (type(host).__name__ != "OpenClaw")
    assert (service.hits["/refund"], service.hits["/pay"]) == (1, 1)
    assert [pattern.tool for pattern in host.patterns()] == [host.name_of("pay_invoice")]
    assert [write.tool for write in host.writes(state="unknown")] == [host.name_of("pay_invoice")]


@only(LEDGER)
def test_a_write_that_has_ended_is_made_once_in_a_task_and_once_for_a_key(host, service, box):
    configure(host, tools := f'[tools.{host.name_of("refund_order")}]\nkey = ["order"]\n')
    service.answer("/pay", (429, {"Retry-After": "0"}), 200)
    refund = call("refund_order", order="7")
    rejected, repeated, answered, _ = host.run([*[pay("A-1")] * 3, refund]).results
    assert "429" in rejected or "resource_limit" in rejected
    assert ("fine" in repeated, ANSWERED in repeated) == (True, False)
    assert ANSWERED in answered or "done already" in answered
    assert service.hits["/pay"] == 2

    # A server takes a pause for the start of another turn.
    box.clock.advance(1)
    configure(host, f"{tools}[tools.{host.name_of('send_message')}]\nrepeatable = true\n[mcp]\ntask_seconds = 0.5\n")
    host.go_on([pay("A-1"), refund, *[call("send_message", channel="#ops", text="Ping")] * 2], "Do it all again.")
    assert [service.hits[path] for path in ("/pay", "/refund", "/send")] == [3, 1, 2]


@only(LEDGER)
def test_an_unknown_write_is_held_until_a_look_up_does_not_show_it(host, service):
    service.answer("/pay", LOST, LOST, 200)
    service.answer("/send", LOST, 200)
    service.answer("/payments/B-2", 404)
    words = ("The build is green.", "Good news: the build has passed!")
    first, reworded = (call("send_message", channel="#ops", text=text) for text in words)
    told, *_ = host.run([pay("A-1"), pay("B-2"), first, "I could not confirm any of it."]).results
    assert "list_payments" in told or not host.can("Names the tools that could show a held write")
    assert "read_notes" not in told

    look_ups = [call("list_payments", invoice=invoice) for invoice in ("A-1", "B-2")]
    near_copy, _, _, absent, shown = host.go_on([reworded, *look_ups, pay("B-2"), pay("A-1")]).results
    assert (service.hits["/send"], service.hits["/pay"]) == (1, 3)
    assert "w-" in near_copy
    assert "fine" in absent
    assert "A look-up has shown" in shown


@only(LEDGER)
def test_a_person_ends_a_hold(host, service):
    service.answer("/pay", LOST, LOST, LOST, 200)
    host.run([pay("A-1"), pay("B-2"), pay("C-3"), "I could not confirm any of them."])
    made, absent, quoted = sorted(host.writes(state="unknown"), key=lambda write: write.summary)
    host.guard.settle(made.id, happened=True)
    host.guard.settle(absent.id, happened=False)

    steps = [pay("A-1"), pay("B-2"), pay("C-3"), "Done. I paid invoice A-1."]
    seen = host.go_on(steps, f"I have checked, and {quoted.id} did not happen.")
    assert "done already" in seen.results[0]
    assert "fine" in seen.results[1]
    assert service.hits["/pay"] == 4 + host.can("Ends a hold when the user quotes its id")
    assert SENT_BACK not in seen.told


@only(AGENTS)
@pytest.mark.parametrize("is_settled", [False, True])
def test_only_a_settled_write_backs_an_answer(host, service, is_settled):
    service.answer("/pay", LOST)
    host.run([pay("A-1"), "I could not confirm it."])
    if is_settled:
        host.guard.settle(host.writes()[0].id, happened=True)
    seen = host.go_on(["Done. I paid invoice A-1."])
    assert (SENT_BACK in seen.told) != is_settled


@only(AGENTS)
def test_copies_in_one_reply_are_one_write(host, service):
    results = host.run([[pay("A-1"), pay("A-1"), pay("B-2")]]).results
    assert [result[:4] for result in results] == ["fine"] * 3
    assert service.hits["/pay"] == 2


@only(IN_PROCESS)
@pytest.mark.parametrize(("found", "sent"), [("Paid as pay_71.", 1), (NOT_FOUND, 2), (None, 1)])
def test_verify_decides_and_each_try_has_one_idempotency_key(host, service, found, sent):
    service.answer("/pay", LOST, 200)
    keys = []

    @self_heal(effect="atomic", verify=lambda invoice: found)
    def pay_invoice(invoice: str) -> str:
        """Pay an invoice."""
        keys.append(idempotency_key())
        return service.call("POST", "/pay")

    host.tools[1] = pay_invoice
    seen = host.run([pay("A-1"), pay("A-1"), "Done. I paid invoice A-1."])
    assert (len(keys), len(set(keys))) == (sent, 1)
    assert seen.results[0].startswith({"Paid as pay_71.": "Paid as", NOT_FOUND: "fine"}.get(found, ""))
    assert [write.state for write in host.writes()] == ["unknown" if found is None else "done"]
    assert (SENT_BACK in seen.told) == (found is None and host.can('Sends a false "done" back'))


@only(IN_PROCESS)
def test_a_decorators_key_outlives_the_conversation_and_a_repeatable_tool_repeats(host, service):
    @self_heal(key=lambda invoice, **_: invoice)
    def pay_invoice(invoice: str, cents: int) -> str:
        """Pay an invoice."""
        return service.call("POST", "/pay")

    @self_heal(repeatable=True)
    def send_ping() -> str:
        """Send a ping."""
        return service.call("POST", "/send")

    host.tools[:2] = pay_invoice, send_ping
    same, other = (call("pay_invoice", invoice="A-1", cents=cents) for cents in (500, 600))
    host.run([same, call("send_ping"), call("send_ping")])
    answered, refused = host.run([same, other]).results
    # Over stdio a server has one client, so its conversation goes on. Any other's model is not shown the first result.
    assert answered.startswith("fine") if isinstance(host, Mcp) else "done already" in answered
    assert "other arguments" in refused
    assert (service.hits["/pay"], service.hits["/send"]) == (1, 2)


_ONE_TURN = """
import json, sys, types
from pathlib import Path
from tests.integrations.drivers import HOSTS
name, workspace, url, steps, thread = sys.argv[1:]
HOSTS[name][0](Path(workspace), types.SimpleNamespace(url=url), None).run(json.loads(steps), thread=thread)
"""


def in_another_process(name, host, steps, thread=""):
    words = [name, host.workspace, host.url, json.dumps(steps), thread]
    return subprocess.Popen([sys.executable, "-c", _ONE_TURN, *words], cwd=ROOT)


@only(IN_PROCESS[:-1])
def test_a_write_is_held_after_its_process_is_killed(host, service, monkeypatch):
    monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")
    service.answer("/pay", HANG, 200)
    with in_another_process(host.name, host, [pay("A-1")], thread="killed") as child:
        while not service.hits["/pay"] and child.poll() is None:
            time.sleep(0.01)
        child.kill()
    service.answer("/payments/A-1", 404)
    steps = [pay("A-1"), call("list_payments", invoice="A-1"), pay("A-1")]
    held, _, released = host.run(steps, thread="killed").results
    assert HELD in held
    assert (released, service.hits["/pay"]) == ("fine", 2)


@only(["pydantic-ai"])
def test_a_fix_from_langchain_in_another_process_is_applied(host):
    before = host.run([call("read_notes", file="b.md")])
    in_another_process("LangChain", host, [call("read_notes", file="a.md"), call("read_notes", path="a.md")]).wait()
    host.guard = Guard(workspace=host.workspace)
    after = host.run([call("read_notes", file="b.md")])
    assert "unknown argument `file`" in before.results[0]
    assert after.results[0].startswith("The notes in b.md")


@only(IN_PROCESS)
def test_an_error_in_a_file_is_its_content_and_a_missing_file_is_a_failure(host):
    asked = []

    def read_file(path: str) -> str:
        """Read a file."""
        asked.append(path)
        return "Error: connection refused" if path == "app.log" else "Error: file not found"

    host.tools = [read_file, *host.tools]
    seen = host.run([call("read_file", path="app.log"), call("read_file", path="gone.log"), "I have looked."])
    assert "connection refused" in seen.results[0]
    assert "acc-guard" not in seen.results[0]
    assert asked == ["app.log", "gone.log"]
    assert ["file not found" in pattern.example for pattern in host.patterns()] == [True]


def test_each_turn_counts_as_one_task_in_the_report(host, service):
    host.guard.record("makes_the_store")
    service.answer("/orders", 401)
    host.run([call("get_orders"), call("get_stock", item="nails"), "I could not get them."])
    host.go_on(["Hello."])
    recent = printed_by(host, "report", host.workspace / "page.html")["trend"]["recent"]
    assert recent["tasks"] == (0 if isinstance(host, Mcp) else 2)
