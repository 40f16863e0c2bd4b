import json

import pytest

from acc_guard._failures.classify import classify, classify_result
from acc_guard._failures.signature import VERSION, mask, signature_of


def test_signatures_are_a_stored_format():
    assert VERSION == 1
    assert [
        signature_of("HTTPError: 401 Client Error: Unauthorized for url: https://example.org/orders/7"),
        signature_of("channel '#a' not found", {"channel": "#a"}),
        signature_of("调用失败：密钥无效"),
        classify(FileNotFoundError(2, "No such file or directory", "/tmp/a.csv")).signature,
        classify_result({"ok": False, "status": 429, "error": {"code": "slow", "message": "wait 5s"}}).signature,
        classify_result({"exit_code": 2, "stdout": "", "stderr": "no rule"}).signature,
    ] == [
        "77bb6aaf1c021bf5",
        "071d757a22fa547b",
        "742899d75687fc13",
        "2213ee929b02c6d0",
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
    one, other = classify(error), classify(f"{type(error).__name__}: {error}")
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
    assert {classify_result(form).signature for form in forms} == {signature_of(json.dumps(result))}


def test_failing_tests_are_told_apart_but_their_timing_is_not():
    def run(name, seconds):
        return signature_of(
            "collected 9 items\n" + "".join(f"ok {c}\n" for c in "abcdefg") + f"FAILED {name} {seconds}s"
        )

    assert run("test_a", 1.2) == run("test_a", 30) != run("test_b", 1.2)


def test_mask():
    text = "HTTP 503 from https://x.org/a?b=1 at 2026-01-02T03:04:05Z: /tmp/a.txt, job 9f8e7d6c, 12 rows, a@x.org"
    assert mask(text) == "HTTP 503 from <url> at <time>: <path>, job <id>, <n> rows, <email>"
