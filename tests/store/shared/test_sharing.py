"""What one machine learns reaches the others."""

import json
import subprocess
import sys

import pytest

from acc_guard import Blocked, self_heal
from acc_guard._store.shared import remote
from tests.store.shared.conftest import counts, eventually, sync

pytestmark = pytest.mark.slow


def read_notes(path: str) -> str:
    return f"The notes in {path}"


def on(cli, guard, server, *words):
    return cli.json(*words, "--store", server.url, "--workspace", guard._places.workspace)


def is_blocked(tool):
    try:
        return not tool("a")
    except Blocked:
        return True


def test_a_fix_and_a_rule_reach_a_running_machine_by_themselves(machine, server, cli, box):
    one, two = machine("one"), machine("two")
    here, there = (self_heal(read_notes, guard=guard) for guard in (one, two))
    assert there("a") == "The notes in a"
    with one.task():
        with pytest.raises(TypeError):
            here(file="a")
        here(path="a")

    def fixes():
        box.clock.advance(6)
        return two._repository.fixes("read_notes")

    eventually(fixes)
    assert there(file="b") == "The notes in b"
    on(cli, one, server, "rules", "add", "Leave them.", "--block", "--tool", "read_notes", "--every-call")
    eventually(lambda: box.clock.advance(6) or is_blocked(there))


def test_a_new_machines_first_call_keeps_the_rules(machine, server, cli):
    on(cli, machine("one"), server, "rules", "add", "Leave them.", "--block", "--tool", "read_notes", "--every-call")
    assert is_blocked(self_heal(read_notes, guard=machine("two")))


def test_each_machine_keeps_its_own_index_and_briefing(machine):
    one, two = machine("one"), machine("two")
    assert two.memory.search("invoices") == []
    note = one.memory.add("Invoices go out on the 5th.")
    for guard in (one, two, one):
        guard.record("wrong currency", mitigation="Ask for the currency.")
    sync(one, two)
    assert [hit.id for hit in two.memory.search("invoices")] == [note.id]
    assert "Critical" in two.briefing() == one.briefing()
    assert two.memory.forget(note.id)
    sync(two, one)
    assert one.memory.search("invoices") == []


def test_changes_made_apart_are_joined(machine, server, cli):
    one, two = machine("one"), machine("two")
    one.record("shared", context="first")
    sync(one, two)
    server.kill()
    for _ in range(3):
        one.record("shared", context="from one")
        one.record("only one")
        two.record("shared", context="from two", mitigation="Ask.")
        two.record("only two")
    server.start()
    sync(one, two)
    for guard in (one, two):
        assert counts(guard) == {"shared": 7, "only_one": 3, "only_two": 3}
        shared = guard.patterns()[0]
        assert (sorted(shared.contexts), shared.mitigation) == (["first", "from one", "from two"], "Ask.")
    books = [on(cli, guard, server, "patterns", "notebook")["problems"] for guard in (one, two)]
    assert books[0] == books[1]
    assert len({problem["number"] for problem in books[0]}) == 3


def test_what_was_forgotten_stays_so_on_a_machine_that_was_away(machine, server, cli, monkeypatch):
    one, two = machine("one"), machine("two")
    old = one.record("old")
    sync(one, two)
    del two
    on(cli, one, server, "forget", old.id)
    for number in range(8):
        one.record(f"new {number}")
        sync(one)
    # So much has happened since that the server no longer lists it all.
    monkeypatch.setattr(remote, "KEPT_BATCHES", 3)
    server.client.xtrim("{acc-guard}:records:changes", 3, approximate=False)
    two = machine("two")
    sync(two, one)
    assert counts(two) == counts(one) == {f"new_{number}": 1 for number in range(8)}


def test_forgotten_words_leave_every_byte_of_each_copy_and_the_server(machine, server):
    one, two = machine("one"), machine("two")
    note = one.memory.add("Zorblatt has diabetes.")
    sync(one, two)
    two.memory.add("Zorblatt has diabetes.")
    assert one.memory.forget(note.id)
    sync(one, two)
    stores = [guard._places.store / name for guard in (one, two) for name in ("records", "episodes")]
    # In another process, since closing a handle to a file ends this one's locks on it.
    found = subprocess.run(["grep", "-rl", "Zorblatt", *stores], capture_output=True, text=True, check=False)
    assert (found.returncode, found.stdout) == (1, "")
    assert "Zorblatt" not in str([server.client.hgetall(f"{{acc-guard}}:{name}") for name in ("records", "episodes")])


def test_export_and_import_move_a_store_either_way(machine, server, cli, tmp_path):
    for words in (["log", "--pattern", "late"], ["rules", "add", "Be brief."], ["memory", "add", "Pay on Fridays."]):
        cli.json(*words)
    records = cli.records()
    assert cli.send(records, "--store", server.url).code == 0
    (other := tmp_path / "other").mkdir()
    shared = cli.records("--store", server.url, "--workspace", other)
    assert shared == records
    cli.send(shared, "--store", tmp_path / "back")
    assert cli.records("--store", tmp_path / "back") == records


def test_a_short_process_sends_what_it_has_recorded(machine, server, tmp_path):
    code = "import sys, acc_guard; acc_guard.Guard(sys.argv[1], workspace=sys.argv[2]).record('brief')"
    subprocess.run([sys.executable, "-c", code, server.url, tmp_path / "gone"], check=True)
    assert counts(machine("other")) == {"brief": 1}


def test_a_hook_leaves_the_server_to_another_process(machine, server, cli, tmp_path):
    event = {
        "hook_event_name": "PostToolUseFailure",
        "session_id": "1",
        "tool_name": "Bash",
        "tool_input": {"command": "gh pr list"},
        "error": "401 Unauthorized",
    }
    words = ("hook", "claude-code", "--store", server.url)
    cli.json("status", "--store", server.url)
    done = cli.process(*words, input=json.dumps(event).encode(), python=("-X", "importtime"))
    assert b" redis" not in done.stderr
    other = machine("other")
    assert eventually(other.patterns)[0].tool == "Bash"


def refusal(cli, url, command):
    """Return why a hook refuses a command, or nothing if it lets it run."""
    event = {
        "hook_event_name": "PreToolUse",
        "session_id": "1",
        "tool_name": "Bash",
        "tool_input": {"command": command},
    }
    done = cli.process("hook", "claude-code", "--store", url, input=json.dumps(event).encode())
    assert done.returncode == 0
    return json.loads(done.stdout or "{}").get("hookSpecificOutput", {}).get("permissionDecisionReason", "")


def test_a_new_machines_first_event_has_the_rules_and_keeps_them_in_an_outage(fleet, cli):
    server, on = fleet
    on("one", "rules", "add", "Keep the locks.", "--block", "--tool", "Bash", "--contains", "lock.json")
    assert "Keep the locks." in refusal(cli, server.url, "touch lock.json")
    server.kill()
    assert "Keep the locks." in refusal(cli, server.url, "touch lock.json")
    assert not refusal(cli, server.url, "touch notes")


@pytest.mark.parametrize("fault", ["?db=x", "?db=99", "kill", "freeze"])
def test_only_reads_run_until_a_new_machine_has_had_the_rules(server, cli, fault):
    url = server.url + fault * fault.startswith("?")
    if url == server.url:
        getattr(server, fault)()
    assert str(server.port) in refusal(cli, url, "touch notes")
    assert not refusal(cli, url, "ls")
    if fault == "kill":
        server.start()
        eventually(lambda: not refusal(cli, url, "touch notes"))


def test_another_machines_backups_lose_what_is_forgotten(fleet, tmp_path):
    server, on = fleet
    there = tmp_path / "two"
    on("one", "log", "--pattern", "late", "--context", "Zorblatt waited an hour for the invoice.")
    on("two", "sync")
    for name, old, new in (("ACC_STATE.md", "# ACC", "Mine.\n# ACC"), ("memory/acc-state.json", "{", '{"mine": 1,')):
        (there / name).write_text((there / name).read_text().replace(old, new, 1))
    on("two", "sync")
    [backups] = there.glob(".acc-guard/shared-*/backups")
    assert any(b"Zorblatt" in path.read_bytes() for path in backups.glob("*.bak"))
    on("one", "forget", "late")
    on("two", "status")
    assert [path for path in there.rglob("*") if path.is_file() and b"zorblatt" in path.read_bytes().lower()] == []
    assert "Mine." in next(backups.glob("ACC_STATE.md*")).read_text()
    assert "zorblatt" not in str(server.client.hgetall("{acc-guard}:records")).lower()


@pytest.mark.parametrize(("scope", "stays"), [("owner", False), ("alice", True)])
def test_another_machines_hooks_lose_the_tasks_of_a_forgotten_scope(fleet, tmp_path, scope, stays):
    server, on = fleet
    there = tmp_path / "two"
    on("two", "status")
    [copy] = there.glob(".acc-guard/shared-*")
    (copy / "hook-synced").touch()
    event = {"hook_event_name": "PostToolUseFailure", "session_id": "s", "cwd": str(there), "tool_name": "Read"}
    event |= {"tool_input": {"file_path": "zorblatt.txt"}, "error": "File does not exist: zorblatt.txt"}
    hook = [sys.executable, "-m", "acc_guard", "hook", "claude-code", "--store", server.url, "--workspace", there]
    subprocess.run(hook, input=json.dumps(event), text=True, check=True)
    [task] = copy.glob("tasks/*.json")
    assert "zorblatt" in task.read_text()
    on("two", "status")
    on("one", "forget", "--scope", scope)
    on("two", "status")
    assert task.exists() == stays


def test_the_report_counts_the_tasks_of_every_machine_once(machine, server, cli, tmp_path):
    one, two = machine("one"), machine("two")
    one.record("late")
    sync(one, two)
    for guard in (one, two, two):
        with guard.task():
            pass
        sync(guard, one, two)
    for guard in (one, two):
        assert on(cli, guard, server, "report", tmp_path / "page.html")["trend"]["recent"]["tasks"] == 3
