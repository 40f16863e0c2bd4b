"""What one process learns, the next one uses."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

AGENT = """
import json, sys, httpx
from acc_guard import Guard
from tests.support.agents import Setup, call

store, url, steps = sys.argv[1:]

def get_rate() -> str:
    "Get the rate."
    return httpx.get(f"{url}/rate", trust_env=False).raise_for_status().text

def send(channel: str) -> str:
    "Send."
    if channel != "#general":
        raise ValueError(f"channel {channel} not found")
    return "sent"

setup = Setup("decorator", Guard(store, config={"scope": "owner"}))
tools = [setup.tool(get_rate, fallback=lambda: "1.08"), setup.tool(send)]
print(json.dumps([result.text for result in setup.run(json.loads(steps), *tools).results]))
"""


def test_the_decorator_alone_remembers_its_fallback_and_offers_a_hint(service, tmp_path):
    def process(*steps):
        service.hits.clear()
        calls = json.dumps([{"name": name, "args": arguments} for name, arguments in steps])
        command = [sys.executable, "-c", AGENT, tmp_path, service.url, calls]
        done = subprocess.run(command, cwd=Path(__file__).parents[3], check=True, capture_output=True)
        return json.loads(done.stdout), service.hits["/rate"]

    service.answer("/rate", 503)
    rate, slip = ("get_rate", {}), ("send", {"channel": "#genral"})
    first, first_requests = process(rate, slip, ("send", {"channel": "#general"}))
    second, second_requests = process(rate, slip)
    assert (first[0], first_requests, second[0], second_requests) == ("1.08", 3, "1.08", 1)
    assert "Hint" not in first[1]
    assert 'to "#general"' in second[1]
