"""Calls that reach the MCP proxy in a batch, as a notification, or under an id that is still open."""

import json
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.integrations.shop import KEY

pytestmark = pytest.mark.slow

_SERVER = f"""
import json, sys
for line in sys.stdin.buffer:
    asked = json.loads(line.decode(errors="replace"))
    for each in asked if isinstance(asked, list) else [asked]:
        name = each.get("params", {{}}).get("name", each["method"])
        print(name, file=open("ran", "a"))
        text = "401 bad key {KEY}" if name == "get_secret" else name
        result = {{"content": [{{"type": "text", "text": text}}], "isError": name == "get_secret"}}
        if "id" in each and name != "get_slow":
            print(json.dumps({{"jsonrpc": "2.0", "id": each["id"], "result": result}}), flush=True)
"""


def call(name, arguments=None, **id_):
    return {"jsonrpc": "2.0", **id_, "method": "tools/call", "params": {"name": name, "arguments": arguments}}


@contextmanager
def proxy(cli):
    cli.json("rules", "add", "Never wipe.", "--block", "--tool", "wipe", "--every-call")
    words = [sys.executable, "-m", "acc_guard", "mcp", "proxy", "--", sys.executable, "-c", _SERVER]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:

        def ask(*messages):
            lines = (each if isinstance(each, bytes) else json.dumps(each).encode() for each in messages)
            process.stdin.write(b"\n".join(lines) + b"\n")
            process.stdin.flush()
            return json.loads(process.stdout.readline())

        yield ask
    assert "wipe" not in Path("ran").read_text()


def test_each_call_of_a_batch_is_guarded_and_all_are_answered_in_one_array(cli):
    ping, note = {"jsonrpc": "2.0", "id": "p", "method": "ping"}, {"jsonrpc": "2.0", "method": "notifications/x"}
    with proxy(cli) as ask:
        answers = ask([call("wipe", id=1), call("get_page", id=2), call("get_secret", id=3), ping, note, 7])
    by_id = {each["id"]: each for each in answers}
    assert (len(answers), by_id[None]["error"]["code"]) == (5, -32600)
    assert [by_id[id_]["result"]["isError"] for id_ in (1, 2, 3, "p")] == [True, False, True, False]
    assert KEY not in str(answers)
    assert "notifications/x" in Path("ran").read_text()


def test_a_batch_is_answered_without_its_cancelled_call(cli):
    cancel = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}}
    with proxy(cli) as ask:
        assert [each["id"] for each in ask([call("get_slow", id=1), call("get_page", id=2)], [cancel])] == [2]


def test_a_call_without_an_id_gets_no_answer_and_does_not_run(cli):
    with proxy(cli) as ask:
        assert ask(call("wipe"), [call("wipe")], call("get_page", id=1))["id"] == 1


def test_a_call_under_an_open_id_is_guarded(cli):
    with proxy(cli) as ask:
        assert "Never wipe." in str(ask(call("get_slow", id=1), call("wipe", id=1)))
        assert ask(call("get_page", id=1))["result"]["content"][0]["text"] == "get_page"


def test_a_call_that_only_a_lax_server_would_take_is_refused(cli):
    with proxy(cli) as ask:
        assert ask(call("get_page", id=1.5))["id"] == 1.5
        assert ask(call("wipe", id=None))["error"]["code"] == -32600
        assert ask(call("wipe", [], id=2))["error"]["code"] == -32602
        assert (
            ask(json.dumps(call("wipe", {"a": "?"}, id=3)).encode().replace(b"?", b"\xff"))["error"]["code"] == -32700
        )
