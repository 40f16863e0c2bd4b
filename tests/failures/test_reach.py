"""How far a request got, and whether a failure can be read at all, judged from texts, replies and plain exceptions."""

import json
import os
import sqlite3
import traceback
from contextlib import closing

import pydantic
import pytest

from acc_guard import classify
from acc_guard._failures.classify import classify_failure
from acc_guard._failures.reach import is_unreadable
from acc_guard._failures.returned import is_failure
from acc_guard._records.failure import Reach
from tests.failures.test_real_errors import raised

REJECTED, UNKNOWN, OTHER = Reach
THROTTLED = {"message": "API rate limit exceeded"}


@pytest.mark.parametrize(
    ("text", "reach"),
    [
        ("rpc error: code = Internal desc = sorry", UNKNOWN),
        ("Error: 15 DATA_LOSS: sorry", UNKNOWN),
        ("Error: 14 UNAVAILABLE: sorry", UNKNOWN),
        ("Error: 7 PERMISSION_DENIED: sorry", REJECTED),
        ("rpc error: code = ResourceExhausted desc = grpc: received message larger than max (9 vs. 4)", UNKNOWN),
        ("rpc error: code = AlreadyExists desc = sorry", OTHER),
        ('{"ok": false, "error": "fatal_error"}', UNKNOWN),
        ('{"ok": false, "error": "internal_error"}', UNKNOWN),
        ('{"ok": false, "error": "request_timeout"}', UNKNOWN),
        ('{"ok": false, "error": "service_unavailable"}', UNKNOWN),
        ('{"ok": false, "error": "ratelimited"}', REJECTED),
        ('{"ok": false, "error": "is_archived"}', OTHER),
        ("main.c:1:10: fatal error: x.h: No such file or directory", OTHER),
        ("Sent 3 of 5 messages, then: rate limit exceeded", UNKNOWN),
        ("2/7 rows inserted: 429 Too Many Requests", UNKNOWN),
        ("3 succeeded, 2 failed", UNKNOWN),
        ("The card was charged, but the receipt met a rate limit", UNKNOWN),
        ("The batch was partially applied", UNKNOWN),
        ("Sent 0 of 5 messages: rate limit exceeded", REJECTED),
        ("Partial refunds are not offered", OTHER),
        ("The invoice was already paid but is still open", OTHER),
        ("The order must be paid but has no card", OTHER),
        ("Nothing was sent, but you can try another address", OTHER),
        ("Insufficient funds", OTHER),
        ("ValueError: no such order", OTHER),
        ("HTTP 409 Conflict", OTHER),
        ("Rate limit exceeded after 3 attempts", UNKNOWN),
        ("Max retries exceeded with url: /x (Caused by ResponseError('too many 429 error responses'))", UNKNOWN),
        ("An error occurred (Throttling) when calling the Publish operation (reached max retries: 0): no", REJECTED),
        ("Error code: 429 - {'error': {'message': 'Rate limit reached'}}", OTHER),
        ("(421, b'4.7.0 Rate limit reached')", UNKNOWN),
        ("SMTPSenderRefused: (421, b'4.7.0 Rate limit reached', 'a@x.test')", REJECTED),
        ("Exception: (500, b'sorry')", UNKNOWN),
        ("HTTP 502: the relay said 451 4.7.1 later", UNKNOWN),
        ("SQLSTATE 40003: result is ambiguous, restart transaction", UNKNOWN),
    ],
)
def test_reach_of_a_text(text, reach):
    assert classify(text).reach is reach


@pytest.mark.parametrize(
    ("reply", "reach"),
    [
        ({"errors": [THROTTLED]}, REJECTED),
        ({"data": {"a": {"id": 1}, "b": None}, "errors": [THROTTLED]}, UNKNOWN),
        ({"data": None, "errors": [{**THROTTLED, "path": ["b"]}]}, UNKNOWN),
        ({"data": {"a": None}, "errors": [{**THROTTLED, "path": ["a", "receipt"]}]}, UNKNOWN),
        ({"data": {"a": None}, "errors": [{**THROTTLED, "path": ["a"]}]}, OTHER),
        ({"status": 400, "errors": [{"code": "invalid_type", "message": "Required", "path": ["to"]}]}, REJECTED),
        ({"error": "rate limit exceeded", "sent": ["a@x.test"]}, UNKNOWN),
        ({"error": "rate limit exceeded", "sent": []}, REJECTED),
        ({"error": "rate limit exceeded", "created": 1_800_000_000}, REJECTED),
        ({"error": "rate limit exceeded", "responses": [{"status": 201}, {"status": 429}]}, UNKNOWN),
        ({"error": "rate limit exceeded", "responses": [{"status": 429}]}, REJECTED),
    ],
)
@pytest.mark.parametrize("form", [dict, json.dumps, RuntimeError])
def test_reach_of_a_graphql_or_batch_reply(reply, reach, form):
    assert classify_failure(form(reply)).reach is reach


@pytest.mark.parametrize(
    "text",
    [
        "(sqlite3.OperationalError) database is locked\n[SQL: update o set n = 1]\n(Background on this error at: x)",
        "psycopg.errors.DeadlockDetected: deadlock detected\nDETAIL:  Process 1 waits for ShareLock on transaction 7",
        "SerializationFailure: could not serialize access due to concurrent update",
        "LockNotAvailable: canceling statement due to lock timeout",
        'could not obtain lock on row in relation "orders"',
        "OperationalError: (1213, 'Deadlock found when trying to get lock; try restarting transaction')",
        "OperationalError: (1205, 'Lock wait timeout exceeded; try restarting transaction')",
        (
            "Error: ('40001', '[40001] [ODBC Driver 18 for SQL Server][SQL Server]Transaction (Process ID 52) "
            "was deadlocked on lock resources with another process and has been chosen as the deadlock victim. (1205)')"
        ),
        "Lock request time out period exceeded.",
    ],
)
def test_a_database_lock_is_a_transient_rejection(text):
    failure = classify(text)
    assert (failure.cause, failure.transient, failure.reach) == ("locked", True, REJECTED)


def test_a_real_sqlite_lock_is_a_transient_rejection(tmp_path):
    with closing(sqlite3.connect(tmp_path / "db")) as one, closing(sqlite3.connect(tmp_path / "db", timeout=0)) as two:
        one.execute("begin exclusive")
        failure = classify(raised(two.execute, "create table t (a)"))
    assert (failure.transient, failure.reach) == (True, REJECTED)


@pytest.mark.parametrize(
    ("text", "method"),
    [
        ("POST https://api.example.org/charges: 429 Too Many Requests", "POST"),
        ("GET /orders failed after DELETE /orders/7", "DELETE"),
        ('Get "https://example.org": connection refused', "GET"),
        ("An error occurred (Throttling) when calling the SendMessage operation: no", "POST"),
        ("An error occurred (Throttling) when calling the DescribeInstances operation: no", "GET"),
        ("An error occurred (Throttling) when calling the ReceiveMessage operation: no", "POST"),
        ("550 5.1.1 No such user", "POST"),
        ("Could not get /etc/hosts, or put it back", None),
    ],
)
def test_method_of_a_text(text, method):
    assert classify(text).method == method


def test_a_graphql_mutation_among_the_arguments_is_a_writing_request():
    assert classify_failure("HTTP 429", arguments={"query": "mutation Pay { pay }"}).method == "POST"
    assert classify_failure("HTTP 429", arguments={"query": "mutation rates in yeast"}).method is None


@pytest.mark.parametrize(
    ("headers", "wait"),
    [
        ({}, 60),
        ({"retry-after": "5"}, 5),
        ({"x-ratelimit-remaining": "4000", "x-ratelimit-reset": "3000"}, 60),
        ({"x-ratelimit-remaining": "0", "x-ratelimit-reset": "3000"}, 3000),
    ],
)
def test_the_wait_for_a_secondary_rate_limit(headers, wait):
    reply = {"status": 403, "message": "You have exceeded a secondary rate limit.", "headers": headers}
    assert classify_failure(reply).retry_after == wait


def test_a_result_that_claude_code_saved_to_a_file_is_a_success():
    text = "Error: result (580,000 characters) exceeds maximum allowed tokens. Output has been saved to /x.txt."
    assert not is_failure(text)
    assert not is_failure([{"type": "text", "text": text}])
    assert is_failure("Error: MCP tool response (90000 tokens) exceeds maximum allowed tokens (25000).")


class Receipt(pydantic.BaseModel):
    id: int


def wrapped(accident, error):
    def tool():
        try:
            accident()
        except Exception as cause:
            raise error from cause

    return tool


def refuse(error):
    def tool():
        raise error

    return tool


def printed(error):
    return "".join(traceback.format_exception(error))


ACCIDENTS = [
    lambda: json.loads(""),
    lambda: b"\xff".decode(),
    lambda: {"id": 1}["receipt"],
    lambda: json.loads("[]")[0],
    lambda: None.id,
    lambda: json.dumps(object()),
    lambda: Receipt.model_validate({}),
]


@pytest.mark.parametrize("accident", ACCIDENTS)
@pytest.mark.parametrize("form", [lambda error: error, printed, repr, "Error calling tool 'pay': {}".format])
def test_an_accident_is_unreadable(accident, form):
    evidence = form(raised(accident))
    assert is_unreadable(evidence)
    assert classify(evidence).reach is not REJECTED


@pytest.mark.parametrize("accident", ACCIDENTS)
def test_a_wrapped_accident_is_unreadable(accident):
    error = raised(wrapped(accident, RuntimeError("The payment failed")))
    assert is_unreadable(error)
    assert is_unreadable(printed(error))


@pytest.mark.parametrize(
    "evidence",
    [
        "Error executing tool pay_invoice",
        "Error calling tool 'pay_invoice'",
        "An error occurred while running the tool.",
        {"isError": True, "content": [{"type": "text", "text": "Error executing tool pay_invoice"}]},
        RuntimeError("Error executing tool pay_invoice"),
        "TypeError: Cannot read properties of undefined (reading 'id')",
    ],
)
def test_a_hidden_cause_is_unreadable(evidence):
    assert is_unreadable(evidence)


@pytest.mark.parametrize(
    "tool",
    [
        refuse(ValueError("no such order")),
        refuse(RuntimeError("Insufficient funds")),
        refuse(KeyError("There is no order A-17")),
        refuse(TypeError("cents must be an integer")),
        wrapped(lambda: {}["A-17"], ValueError("no such order")),
        lambda: os.environ["ACC_NO_SUCH_VARIABLE"],
        lambda: __import__("acc_no_such_module"),
        lambda: refuse(),
    ],
)
def test_a_refusal_or_a_missing_setting_is_readable(tool):
    error = raised(tool)
    assert not is_unreadable(error)
    assert not is_unreadable(printed(error))
    assert not is_unreadable(f"Error executing tool pay: {error}")


def test_a_key_error_that_the_tool_raises_itself_may_also_follow_its_request():
    assert is_unreadable(raised(refuse(KeyError("receipt"))))


@pytest.mark.parametrize("model", ["payArguments", "call[pay]", "PayInput", "pay"])
def test_invalid_arguments_are_readable(model):
    text = f"1 validation error for {model}\ncents\n  Field required [type=missing, input_value={{}}, input_type=dict]"
    assert not is_unreadable(text)
    assert classify(text).reach is REJECTED


def test_a_command_that_the_shell_cannot_parse_is_readable():
    assert not is_unreadable("Exit code 1\nzsh: parse error near `)'")
    assert is_unreadable("Exit code 5\njq: parse error: Invalid numeric literal at line 1, column 9")
