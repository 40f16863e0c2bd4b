"""Redaction and signatures, as the manual describes them, on generated errors."""

import json
import os
import string
import subprocess
import sys
from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from acc_guard import classify
from acc_guard._failures.classify import classify_failure as classify_call
from acc_guard._failures.redact import redact

pytestmark = pytest.mark.slow


def drawn(alphabet, size):
    return st.text(alphabet, min_size=size, max_size=size)


LETTERS = string.ascii_letters + string.digits
SECRETS = drawn(LETTERS, 32).map("x7Q2".__add__)
PLACES = [
    "ghp_{}",
    "sk-ant-api03-{}",
    "https://app:{}@db.example/orders",
    "https://api.example/orders?api_key={}&page=2",
    "Authorization: Bearer {}",
    "Cookie: session={}",
    "STRIPE_KEY={}",
    '{{"password": "{}"}}',
    "deploy --token {}",
    "the password for staging is {}",
    "密码是 {}",
]
WORDS = st.sampled_from(
    ["Error:", "failed", "401", "request", "to", "无法连接", "(retry)", "\n", "\x1b[31m", "a=1", "{}"]
)
PROSE = st.lists(WORDS, max_size=8).map(" ".join)
MARKS = st.sampled_from(
    [*"=:\"' \n,&@/|[]{}\\-", "password", "token", "api_key", " is ", "Bearer ", "https://", "[REDACTED]"]
)
SOUP = st.lists(st.one_of(MARKS, MARKS, WORDS, SECRETS, st.text(max_size=3)), max_size=14).map("".join)


@settings(max_examples=200)
@given(PROSE, st.sampled_from(PLACES), SECRETS, SECRETS, PROSE)
def test_a_secret_leaves_no_trace_in_a_failure(before, place, secret, other, after):
    one, two = (classify(f"{before} {place.format(each)}\n{after}") for each in (secret, other))
    assert secret not in repr(one)
    assert (one.message, one.signature) == (two.message, two.signature)


@settings(max_examples=100)
@given(st.text(LETTERS + " /+&é", min_size=6, max_size=30).map("x7{}Q".format), st.booleans(), st.integers(0, 3))
def test_a_secret_argument_is_removed_wherever_it_is_echoed(secret, is_encoded, depth):
    arguments, echo = {"password": secret}, quote(secret, safe="") if is_encoded else secret
    for _ in range(depth):
        arguments = {"options": [arguments]}
    assert redact(f"Refused: {echo}!", arguments=arguments) == "Refused: [REDACTED]!"


@settings(max_examples=100)
@given(st.sampled_from(PLACES), SECRETS, st.integers(0, 300), st.integers(0, 300), st.integers(60, 200))
def test_a_cut_lays_bare_no_part_of_a_secret(place, secret, before, after, limit):
    short = redact(f"{'.' * before} {place.format(secret)}\n{'.' * after}", limit=limit)
    assert len(short) <= limit
    assert not [at for at in range(len(secret) - 5) if secret[at : at + 6] in short]


@settings(max_examples=500)
@given(SOUP)
def test_redacting_again_changes_nothing(text):
    """Stored text is redacted anew on each import, and must then keep its bytes."""
    assert redact(once := redact(text)) == once


NAMES = drawn(string.ascii_lowercase, 6)
ERRORS = [
    st.builds("401 Unauthorized for url: https://api.example/orders/{}?page={}".format, NAMES, st.integers(0, 9999)),
    st.builds("403 Forbidden for url: https://api.example/orders/{}".format, NAMES),
    st.builds("[Errno 2] No such file or directory: '/srv/{}/{}.csv'".format, NAMES, NAMES),
    st.builds(
        "The job {} was lost at {:%Y-%m-%dT%H:%M:%SZ}".format,
        st.uuids(),
        st.datetimes().filter(lambda at: at.year > 999),
    ),
    st.builds("Read timed out after {} seconds".format, st.integers(1, 10**6)),
    st.just("No module named 'pandas'"),
    st.just("No module named 'boto3'"),
]


@settings(max_examples=40)
@given(st.tuples(*ERRORS), st.tuples(*ERRORS))
def test_one_cause_has_one_signature_and_no_other_cause_shares_it(first, second):
    signatures = [classify(text).signature for text in first]
    assert len(set(signatures)) == len(first)
    assert [classify(f"Error: {text}").signature for text in second] == signatures
    assert [classify(RuntimeError(text)).signature for text in second] == signatures


@settings(max_examples=100)
@given(st.lists(st.text(LETTERS + "#_-é值", min_size=1, max_size=20), min_size=2, max_size=2))
def test_an_argument_does_not_change_the_signature(values):
    one, two = (classify_call(f"channel '{each}' not found", arguments={"channel": each}) for each in values)
    assert one.signature == two.signature


_ELSEWHERE = """
import json, sys
from acc_guard import classify
print(json.dumps([classify(text).signature for text in json.load(sys.stdin)]))
"""


def test_another_process_gives_the_same_signatures():
    texts = []

    @settings(max_examples=200)
    @given(st.one_of(SOUP, *ERRORS))
    def collect(text):
        texts.append(text)

    collect()
    variables = os.environ | {"PYTHONHASHSEED": "1", "TZ": "Asia/Tokyo", "LC_ALL": "C"}
    printed = subprocess.check_output(
        [sys.executable, "-c", _ELSEWHERE], input=json.dumps(texts), env=variables, text=True
    )
    assert json.loads(printed) == [classify(text).signature for text in texts]
