"""An error that a file holds is no failure of the tool that reads it."""

import pytest

from acc_guard import Guard, self_heal

REFUSED = "Error: connection refused"


def read_with(name, result, **options):
    guarded = self_heal(lambda path: result, name=name, effect="read", fallback=lambda path: "other", **options)
    return guarded("logs/app.log")


@pytest.mark.parametrize("name", ["read_file", "readTextFile", "mcp__fs__read", "get_pod_logs", "get_file_contents"])
@pytest.mark.parametrize(
    "content",
    [
        REFUSED,
        REFUSED.encode(),
        [{"type": "text", "text": REFUSED}],
        '{"error": "quota exceeded"}',
        "Building.\nExit code: 1",
        "Error: [Errno 2] No such file or directory: '/etc/shop/keys.pem'",
        'Traceback (most recent call last):\n  File "app.py", line 3, in <module>\nKeyError: 7',
    ],
)
def test_the_content_is_returned_as_it_is(name, content):
    assert read_with(name, content) == content
    assert Guard().patterns() == []


@pytest.mark.parametrize(
    "error",
    [
        "Error: file not found",
        "Error: [Errno 2] No such file or directory",
        "Error: /srv/logs/app.log is too large",
        "Error: Permission denied",
        "Error: 'utf-8' codec can't decode byte 0xff in position 0",
        "Error executing tool read_file: connection refused",
        {"ok": False, "error": "connection refused"},
    ],
)
def test_the_tools_own_error_is_a_failure(error):
    assert read_with("read_file", error) == "other"


@pytest.mark.parametrize("name", ["get_profile", "get_catalog", "get_login", "get_file_size", "read_and_send_file"])
def test_a_name_that_only_looks_alike_is_not_exempt(name):
    assert read_with(name, REFUSED) == "other"


def test_the_authors_own_test_decides():
    assert read_with("read_file", REFUSED, failed=lambda text: text == REFUSED) == "other"
