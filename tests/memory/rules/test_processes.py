"""The loop, across real processes."""

import os
import subprocess
import sys

import pytest

from examples import mistake_to_rule

pytestmark = pytest.mark.slow

WORKER = """
import time
from acc_guard import Blocked, self_heal

@self_heal
def send_mail(to):
    return "sent"

print(send_mail("all"), flush=True)
try:
    for _ in range(6000):
        send_mail("all")
        time.sleep(0.01)
except Blocked:
    print("blocked;", send_mail("one"))
"""


def test_a_mistakes_whole_life(tmp_path):
    example = [sys.executable, mistake_to_rule.__file__]
    printed = subprocess.run(example, cwd=tmp_path, check=True, capture_output=True, text=True).stdout
    assert [line for line in printed.splitlines() if line.startswith(("Day", "A regression"))] == [
        "Day  0: push('main') failed; count 1, normal",
        "Day  0: push('main') failed; count 2, warning",
        "Day  0: push('main') failed; count 3, critical",
        "Day  1: push('main') blocked before it ran; count 3, critical, rule active",
        "Day  2: push('fix-typo') pushed; count 3, critical, rule active",
        "Day  3: push('fix-typo') pushed; count 3, critical, rule active",
        "Day  4: push('fix-typo') pushed; count 3, critical, rule verified",
        "Day 31: push('fix-typo') pushed; count 3, resolved, rule verified",
        "Day 40: push('release') failed; count 4, critical, rule flagged",
        f"A regression. The lesson that failed: {mistake_to_rule.RULE}",
    ]
    assert f"Rule: {mistake_to_rule.RULE}" in printed


def test_a_process_that_started_before_there_was_a_store_gets_the_rule(cli):
    environment = {**os.environ, "ACC_GUARD_RULES_REFRESH_SECONDS": "0.05"}
    with subprocess.Popen([sys.executable, "-c", WORKER], env=environment, stdout=subprocess.PIPE, text=True) as worker:
        assert worker.stdout.readline() == "sent\n"
        cli.json("rules", "add", "Never mail everybody.", "--block", "--tool", "send_mail", "--contains", "all")
        assert worker.stdout.read() == "blocked; sent\n"
