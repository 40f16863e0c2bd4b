"""What a slow test needs, and a machine may lack."""

import os
from importlib import import_module
from importlib.util import find_spec

import pytest


def missing(reason):
    """Skip the test, or fail it where TEST_NO_SKIPS says that everything was installed."""
    (pytest.fail if os.environ.get("TEST_NO_SKIPS") else pytest.skip)(reason)


def claude_sdk():
    if not find_spec("claude_agent_sdk"):
        missing('claude-agent-sdk is not installed: pip install -e ".[test-slow]"')
    return import_module("claude_agent_sdk")
