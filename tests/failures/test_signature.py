import json

import pytest

from acc_guard._failures.classify import classify_failure
from acc_guard._failures.signature import VERSION, mask_values, signature_of


def test_signatures_are_a_stored_format():
    assert VERSION == 1
    assert [
        signature_of("HTTPError: 401 Client Error: Unauthorized for url: https://example.org/orders/7"),
        signature_of("channel '#a' not found", {"channel": "#a"}),
        signature_of("调用失败：密钥无效"),
        classify_failure(FileNotFoundError(2, "No such file or directory", "/tmp/a.csv")).signature,
        classify_failure({"ok": False, "status": 429, "error": {"code": "slow", "message": "wait 5s"}}).signature,
        classify_failure({"exit_code": 2, "stdout": "", "stderr": "no rule"}).signature,
    ] == [
        "28c4f1774d15a0e0",
        "071d757a22fa547b",
        "742899d75687fc13",
        "3b51161224a36c22",
        "259b06c3fafe56f2",
        "0ab038b4292e9ed4",
    ]


@pytest.mark.parametrize(
    ("template", "values"),
    [
        ("channel '{}' not found", ["#a", "#b", "a", "error", "channel", "not found", 1, 404, "x/y z", "频道"]),
        ("Error: city {} is not served", ["Paris", "New York", "北京", 7]),
        ("HTTP 404: order {} is missing", [1, 404, "abc", "A-17"]),
        ("401 Unauthorized for url: https://x.org/orders/{}", ["abc", "xyz?full=1", "orders", 401, "a b"]),
        ("no such user: {}", ["a", "bob", "bob@example.org"]),
    ],
)
def test_argument_values_do_not_split(template, values):
    spell = (lambda value: str(value).replace(" ", "%20")) if "url" in template else str
    assert len({signature_of(template.format(spell(value)), {"x": value}) for value in values}) == 1


@pytest.mark.parametrize("value", [1, "a", "error", 404, "404", "not", "Not Found", True, "", None])
def test_an_unrelated_argument_changes_nothing(value):
    text = "error: HTTP 404 Not Found: a page was not there after 1 try"
    assert signature_of(text, {"x": value}) == signature_of(text)


@pytest.mark.parametrize(
    "template", ["HTTP {}", "status code {}", "Error code: {} - no", "failed ({})", '{{"status": {}}}', "[Errno {}]"]
)
def test_codes_survive(template):
    assert signature_of(template.format(401), {"id": 401}) != signature_of(template.format(403), {"id": 403})


def test_secrets_do_not_split():
    one, other = (signature_of(f"rejected {key}", {"api_key": key}) for key in ("open-sesame", "hunter-two"))
    assert one == other


@pytest.mark.parametrize("error", [KeyError("a"), TimeoutError(), ValueError("two\nlines"), OSError(28, "Disk full")])
def test_an_exception_and_its_text_agree(error):
    one, other = classify_failure(error), classify_failure(f"{type(error).__name__}: {error}")
    assert (one.signature, one.cause, one.reach) == (other.signature, other.cause, other.reach)


@pytest.mark.parametrize(
    "result",
    [
        {"error": "频道 'a' not found", "request_id": "q"},
        {"ok": False, "zone": "b", "left": None},
        {"exit_code": 1, "stdout": "a\nb", "stderr": "boom"},
        {"isError": True, "content": [{"type": "text", "text": "boom"}]},
    ],
)
def test_a_dict_and_its_text_agree(result):
    forms = (result, json.dumps(result), json.dumps(result, indent=2, sort_keys=True, ensure_ascii=False), str(result))
    assert {classify_failure(form).signature for form in forms} == {signature_of(json.dumps(result))}


def test_failing_tests_are_told_apart_but_their_timing_is_not():
    def run(name, seconds):
        return signature_of(
            "collected 9 items\n" + "".join(f"ok {c}\n" for c in "abcdefg") + f"FAILED {name} {seconds}s"
        )

    assert run("test_a", 1.2) == run("test_a", 30) != run("test_b", 1.2)


def test_mask():
    text = "HTTP 503 from https://x.org/a?b=1 at 2026-01-02T03:04:05Z: /tmp/a.txt, job 9f8e7d6c, 12 rows, a@x.org"
    assert mask_values(text) == "HTTP 503 from <url> at <time>: <path>, job <id>, <n> rows, <email>"


WRAPPINGS = [
    "Error: {name}: {error}",
    "Error: {error!r}\n Please fix your mistakes.",
    "<tool_use_error>{name}: {error}</tool_use_error>",
    "Tool 'post' failed after 3 attempts with {name}: {error}. Please try again.",
    "Error executing tool 'post' with kwargs {{'a': 1}} with error:\n {error!r}\n Please fix the error and try again.",
    'Traceback (most recent call last):\n  File "a.py", line 1, in post\n    send()\nchat.api.{name}: {error}',
    '{{"error": {quoted}}}',
]
WITHOUT_THE_CLASS = [
    "{error}",
    "Error: {error}",
    "Error executing tool post: {error}",
    "MCP error -32603: Error calling tool 'post': {error}",
    "An error occurred while running the tool. Please try again. Error: {error}",
    "{error}\n\nFix the errors and try again.",
]
TELLING = [
    ValueError("bad channel"),
    ValueError("the date '3/4' isn't \"valid\"\nfor a booking"),
    RuntimeError('{"error": "no seats", "request": "q"}'),
    PermissionError("401 Unauthorized: the key has expired"),
    FileNotFoundError(2, "No such file or directory", "/tmp/a.csv"),
    LookupError("找不到这个频道"),
]


class NoSeats(Exception):
    pass


@pytest.mark.parametrize("error", [*TELLING, KeyError("STRIPE_KEY"), TimeoutError("slow"), NoSeats("none left")])
def test_a_hosts_wrapping_does_not_split(error):
    name = type(error).__name__
    wrappings = WRAPPINGS + WITHOUT_THE_CLASS * (error in TELLING)
    texts = [each.format(name=name, error=error, quoted=json.dumps(f"{name}: {error}")) for each in wrappings]
    assert [text for text in texts if classify_failure(text).signature != classify_failure(error).signature] == []


@pytest.mark.parametrize("message", ["", "request failed", "/tmp/a/b.csv", "job 17 of 20", "失败"])
def test_the_class_counts_where_the_message_says_little(message):
    assert classify_failure(TimeoutError(message)).signature != classify_failure(PermissionError(message)).signature
