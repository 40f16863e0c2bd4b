import json
from dataclasses import dataclass
from pathlib import Path
from subprocess import CompletedProcess
from types import SimpleNamespace

import pytest
from langchain_core.messages import ToolMessage

from acc_guard import GuardError, self_heal
from acc_guard._failures.classify import classify_failure
from acc_guard._failures.returned import is_failure

BENIGN = [json.loads(line) for line in (Path(__file__).parent / "data/benign.jsonl").read_text("utf-8").splitlines()]
LOGIN_PAGE = '<html><title>Acme</title><h1>Log in</h1><form><input type="password"></form></html>'


@dataclass
class Outcome:
    success: bool


def blocks(text):
    return [{"type": "text", "text": text}]


@pytest.mark.parametrize("row", BENIGN, ids=lambda row: row["id"])
def test_recorded_successes(row):
    assert not is_failure({"exit_code": 0, "stdout": row["text"]})
    assert not is_failure(f"{row['text']}\nExit code: 0")
    assert row["needs_context"] or not is_failure(row["text"])


@pytest.mark.parametrize(
    "result",
    [
        {"ok": False},
        {"success": False, "data": None},
        {"isError": True},
        {"error": True},
        {"error": "no", "id": 1, "jsonrpc": "2.0"},
        {"error": {"code": 3}},
        [{"error": "disk full"}],
        (False, "Client error '401 Unauthorized' for url 'http://localhost/a'"),
        {"id": 7, "status": "failed", "error": "disk full"},
        {"name": "nightly", "status": "error"},
        {"status": "error", "message": "no"},
        {"status": 404, "message": "Not Found"},
        {"statusCode": 500, "body": "no", "headers": {}},
        {"errors": [{"message": "no"}], "data": None},
        {"errcode": 40001, "errmsg": "invalid credential"},
        {"exit_code": -9},
        {"isError": False, "content": blocks("Error: no")},
        {"ok": False, "log": "x" * 100_000},
        blocks('{"error": "no"}'),
        {"httpCode": 400, "body": "too short"},
        {"success": True, "response_code": 502, "body": "no"},
        {"status": "success", "result": {"exit_code": 1, "stderr": "no"}},
        {"status": "OK", "output": '{"returncode": 2}'},
        {"success": True, "data": {"success": False, "message": "no"}},
        {"ok": True, "response": {"http_code": 403}},
        {"statusCode": 200, "body": '{"error": "no"}'},
        {"success": True, "content": blocks('{"ok": false}')},
        {"status": "success", "output": "bwrap: setting up uid map: Permission denied"},
        blocks('{"status": "success", "result": {"exit_code": 1}}'),
    ],
    ids=lambda result: str(result)[:50],
)
def test_failed_data_and_its_text(result):
    assert is_failure(result)
    assert is_failure(json.dumps(result))
    assert is_failure(json.dumps(result, indent=2))


@pytest.mark.parametrize(
    "result",
    [
        {},
        {"error": None},
        {"error": ""},
        {"error": 0.03},
        {"error": {"code": 0, "message": "ok"}},
        {"ok": True, "error": "one row skipped"},
        {"exit_code": 0, "stderr": "Error: retrying"},
        {"url": "/old", "status": 404, "checked": "today"},
        {"id": 7, "status": "failed", "last_error": "disk full"},
        {"data": {"user": 1}, "errors": [{"message": "no avatar"}]},
        {"success": 0, "failed": 0},
        {"errcode": 0, "errmsg": "ok"},
        {"jobs": [{"ok": False}] * 10_000},
        [{"job": 7, "error": "disk full"}],
        {"error": {"code": "ok", "message": ""}, "data": [1]},
        {"error": {"rate": 0.1, "count": 3}},
        (False, "the room is taken"),
        ["Error: one", "Error: two"],
        {"httpCode": 201, "body": "made"},
        {"status": "success", "result": {"exit_code": 0, "stderr": "Error: retrying"}},
        {"success": True, "data": {"job_id": 7, "exit_code": 1}},
        {"success": True, "data": "Error: the first line of a file"},
        {"id": 7, "status": "completed", "result": {"ok": False}},
        {"exit_code": 0, "output": '{"error": "in a file"}'},
    ],
    ids=lambda result: str(result)[:50],
)
def test_ordinary_data_and_its_text(result):
    assert not is_failure(result)
    assert not is_failure(json.dumps(result))


@pytest.mark.parametrize(
    "result",
    [
        "Error: no seats",
        "Upload failed: timeout. No retry succeeded.",
        "missing required parameter: owner",
        "Tool call timed out.",
        "Unauthorized.",
        "bwrap: loopback: Failed RTM_NEWADDR: Operation not permitted",
        "sandbox-exec: sandbox_apply: Operation not permitted",
        "The sandbox was not found",
        "Command blocked by sandbox policy: network",
        "[Tool result missing due to internal error]",
        "File not found",
        "Could not open the door",
        "Please sign in to continue",
        "ValueError('no')",
        "HTTP 503 Service Unavailable",
        "bash: rgg: command not found",
        "\x1b[31merror:\x1b[0m no",
        "查询失败：没有权限",
        "{'ok': False}",
        "ran 3 tests\n" * 1000 + "Exit code: 1",
        "Exit code 2\nno",
        'Traceback (most recent call last):\n  File "a.py", line 1\n    x\nNameError: x',
        LOGIN_PAGE,
        ValueError(),
        CompletedProcess([], 1),
        Outcome(success=False),
        ToolMessage("no", id="1", tool_call_id="1", status="error"),
        SimpleNamespace(isError=False, content=[SimpleNamespace(type="text", text="Error: no")]),
    ],
    ids=lambda result: ascii(result)[:50],
)
def test_failures(result):
    assert is_failure(result)


@pytest.mark.parametrize(
    "result",
    [
        None,
        False,
        404,
        "",
        "404",
        "No results found",
        "No errors",
        "Sandbox is running",
        "The sandbox is not available on the free plan, says the manual.",
        "bwrap: /usr/bin/bwrap",
        "Error: None",
        "error: 0",
        "Sorry, I could not find any flights on that day.",
        "Failed: 0, passed: 12",
        "Tests failed: 0",
        "Download failed: reset. Retry succeeded, and the file is saved.",
        "Standard error: 0.03",
        "Error handling in Rust is explicit.",
        "Error rate fell to 2%",
        "The word 'error' was not found",
        "Set it, and the script ends with exit code 1",
        "Error: disk full\n2026-01-02 10:00:00 INFO cleaned up",
        "Error: first\nError: second\nError: third",
        "Error: first entry\n" + "a line of the log\n" * 200,
        "成功：3，失败：0",
        "<Response [200 OK]>",
        LOGIN_PAGE.replace("<h1>", "<p>" + "An article. " * 100 + "</p><h1>"),
        CompletedProcess([], 0, "Error: no"),
        Outcome(success=True),
        ToolMessage("fine", id="1", tool_call_id="1"),
    ],
    ids=lambda result: ascii(result)[:50],
)
def test_successes(result):
    assert not is_failure(result)


@pytest.mark.parametrize(
    ("result", "cause"),
    [
        (LOGIN_PAGE, "login_required"),
        (blocks("Error: rate limit exceeded"), "rate_limit"),
        (ToolMessage("permission denied", tool_call_id="1", status="error"), "permission_denied"),
        (SimpleNamespace(isError=True, content=[SimpleNamespace(type="text", text="disk is full")]), "disk_full"),
        ({"exit_code": 127}, "command_not_found"),
        ({"ok": False, "why": "the token has expired"}, "bad_credentials"),
    ],
)
def test_the_cause_of_a_returned_failure(result, cause):
    assert classify_failure(result).cause == cause


@pytest.mark.parametrize("wrap", [dict, json.dumps, lambda fields: blocks(json.dumps(fields))])
@pytest.mark.parametrize(
    ("tool", "fields", "fails"),
    [
        ("get_job", {"id": 7, "state": "finished", "error": "disk full"}, False),
        ("get_job", {"id": 7, "status": "failed", "error": "disk full"}, False),
        ("get_job", {"id": 7, "owner": "ops", "tries": 3, "error": "disk full"}, False),
        ("get_job", {"id": 7, "error": "no such job"}, True),
        ("get_job", {"id": 7, "status": "error", "error": "no such job", "request_id": "a1"}, True),
        ("get_job", {"id": 7, "state": "finished", "ok": False, "error": "no access"}, True),
        ("get_job", {"error": "no access", "limit": 100, "used": 101}, True),
        ("create_job", {"id": 7, "state": "finished", "error": "disk full"}, True),
    ],
)
def test_the_error_of_a_record_that_was_read_is_data(box, wrap, tool, fields, fails):
    guarded = self_heal(lambda job: wrap(fields), name=tool, on_failure="raise")
    if fails:
        with pytest.raises(GuardError):
            guarded(7)
    else:
        assert guarded(7) == wrap(fields)
