"""The operator's inbox: listing writes and settling them."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from acc_guard import Guard, self_heal
from acc_guard._schemas import first_problem
from tests.cli.bank import Bank
from tests.store.parts import sql
from tests.support.redis_server import RedisServer

STORE = Path(".acc-guard")


@pytest.fixture
def bank(cli):
    return Bank(Guard())


def test_listing_creates_no_store(cli):
    assert cli.json("writes") == {"total": 0, "writes": []}
    assert cli.json("status")["unknown_writes"] == {"total": 0, "writes": [], "error": None}
    cli("writes", "settle", "w-1", "--happened").refused("w-1", "no store")
    assert not STORE.exists()


def test_one_scopes_writes_can_be_listed(cli):
    guard = Guard()
    pay = self_heal(lambda order: "paid", name="pay", guard=guard)
    for scope in ("ann", "bob"):
        with guard.task(scope=scope):
            pay(order=f"{scope}-1")
    assert cli.json("writes")["total"] == 2
    assert [write["summary"] for write in cli.json("writes", "--scope", "bob")["writes"]] == ["pay(order='bob-1')"]


def test_status_counts_each_refusal_once_whatever_its_cause(cli):
    def pay(order: str):
        raise TimeoutError("the bank did not answer")

    cli("rules", "add", "Never pay B.", "--block", "--tool", "pay", "--argument", "order", "--contains", "B")
    tools = {"pay": self_heal(pay), "wipe": self_heal(lambda order: None, name="wipe", effect="destructive")}
    counts = []
    for turn in ([("pay", "A"), ("pay", "A")], [("pay", "A")], [("pay", "B")], [("wipe", "A")]):
        with Guard().task(conversation="chat") as task:
            assert not any(task.wrap(tools)(name, {"order": order}).ok for name, order in turn)
        counts.append(cli.json("status")["calls"]["refused"])
    assert counts == [1, 2, 3, 4]


def test_open_writes_come_first_and_no_limit_hides_them(cli, bank, box):
    lost = [bank.lose("A-1"), bank.lose("A-2")]
    for n in range(3):
        box.clock.advance(1)
        bank.send(f"B-{n}")
    listed = cli.json("writes", "--limit", "1")
    assert (listed["total"], [write["state"] for write in listed["writes"]]) == (5, ["unknown", "unknown", "done"])
    assert "B-2" in listed["writes"][-1]["summary"]
    assert {write["id"] for write in cli.json("writes", "--state", "unknown")["writes"]} == set(lost)
    assert "writes settle ID --not-happened" in cli("writes").out
    assert "settle" not in cli("writes", "--state", "done").out


@pytest.mark.parametrize(("flag", "state"), [("--happened", "done"), ("--not-happened", "rejected")])
def test_the_printed_command_settles_the_write_for_a_running_agent(cli, bank, flag, state):
    id_ = bank.lose("A-1")
    assert not bank.runs("A-1")
    [line] = [line for line in cli("writes").out.splitlines() if line.endswith(f" {flag}")]
    result = cli.json(*line.split()[1:])
    assert (result["write"]["id"], result["was"], result["write"]["state"]) == (id_, "unknown", state)
    assert bank.runs("A-1") is (state == "rejected")


def test_bad_usage_settles_nothing(cli, bank):
    ids = [bank.lose("A-1"), bank.lose("A-2")]
    cli("writes", "settle", ids[0]).refused("--happened", "--not-happened")
    cli("writes", "settle", ids[0], "--happened", "--not-happened").refused("--happened")
    cli("writes", "settle", "w-", "--happened").refused("ambiguous", *ids)
    cli("writes", "settle", "w-zzz", "--happened").refused("w-zzz")
    cli("writes", "--state", "open").refused("unknown")
    assert cli.json("writes", "--state", "unknown")["total"] == 2
    assert cli.json("writes", "settle", ids[0][:11], "--happened")["write"]["id"] == ids[0]


def test_a_users_text_stays_text(cli, bank):
    bank.lose("[red]A-1[/red]\x1b[2J\u202e", thread="[b]ann\x1b[0m")
    for command in ("writes", "status"):
        shown = cli(command).out
        assert ("[red]A-1[/red]" in shown, {"\x1b", "\u202e"} & set(shown)) == (True, set())
    assert "[b]ann" in cli("writes").out


def test_unknown_writes_lead_the_status_until_they_are_settled(cli, bank):
    id_ = bank.lose("A-1")
    result, shown = cli.json("status"), cli("status").out
    assert (next(iter(result)), result["unknown_writes"]["writes"]) == ("unknown_writes", cli.json("writes")["writes"])
    assert shown.index(f"writes settle {id_} --happened") < shown.index("Store")
    cli.json("writes", "settle", id_, "--happened")
    assert id_ not in cli("status").out


def test_a_damaged_record_is_a_warning_and_a_damaged_file_is_not_an_empty_ledger(cli, bank):
    damaged, sound = bank.lose("A-1"), bank.lose("A-2")
    sql(STORE, "UPDATE Ledger SET value = '{' WHERE key = ?", f"write/{damaged}", name="writes")
    run = cli("writes")
    assert (run.code, sound in run.out, damaged in run.err) == (0, True, True)
    Path("other/writes").mkdir(parents=True)
    Path("other/writes/cache.db").write_bytes(b"x" * 4096)
    cli("writes", "--store", "other").refused("doctor --fix")
    assert cli.json("status", "--store", "other")["unknown_writes"]["total"] is None


@pytest.mark.parametrize("field", ["at", "until"])
def test_a_bad_time_in_a_record_is_reported_and_does_not_stop_the_status(cli, bank, field):
    bank.send("A-1")
    sql(STORE, "UPDATE Ledger SET value = json_set(value, ?, 'x') WHERE key LIKE 'w%'", f"$.{field}", name="writes")
    assert "acc-guard doctor" in cli("writes").err
    assert cli("status").code == 0


def test_stored_writes_follow_the_schema(cli, bank):
    bank.send("A-1")
    bank.send("I-1", tool=bank.pay)
    bank.guard.settle(bank.lose("A-2"), happened=False)
    bank.lose("A-3")
    rows = sql(STORE, "SELECT value FROM Ledger WHERE key LIKE 'write/%'", name="writes")
    assert [first_problem("write", json.loads(text)) for (text,) in rows] == [None] * 4


@pytest.mark.slow
def test_a_running_write_cannot_be_settled_until_its_process_is_killed(cli):
    script = (
        "import acc_guard\n"
        "@acc_guard.self_heal(effect='write')\n"
        "def refund(order):\n"
        "    print(flush=True), input()\n"
        "refund('A-1')"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as worker:
        worker.stdout.readline()
        [write] = cli.json("writes", "--state", "running")["writes"]
        cli("writes", "settle", write["id"], "--not-happened").refused("still running")
        worker.kill()
    assert cli.json("writes", "settle", write["id"], "--not-happened")["was"] == "unknown"


@pytest.mark.slow
def test_another_machine_settles_a_write_and_says_when_the_server_is_away(cli, tmp_path):
    (tmp_path / "worker").mkdir()
    with RedisServer(tmp_path / "server") as server:
        bank, shared = Bank(Guard(server.url, workspace=tmp_path / "worker")), ("--store", server.url)
        id_ = bank.lose("A-1")
        assert (cli.json("writes", *shared)["total"], STORE.exists()) == (1, False)
        cli.json("writes", "settle", id_, "--not-happened", *shared)
        assert bank.runs("A-1")
        assert cli.json("status", *shared)["unknown_writes"]["total"] == 0
    cli("writes", *shared).refused("ledger", server.port)
    cli("writes", "settle", id_, "--happened", *shared).refused(server.port)
    unknown = cli.json("status", *shared)["unknown_writes"]
    assert (unknown["total"], str(server.port) in unknown["error"]) == (None, True)
