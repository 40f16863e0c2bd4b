"""What a slow test needs, and a machine may lack."""

import os
from importlib import import_module
from importlib.util import find_spec

import pytest


def missing(reason):
    """Skip the test, or fail it where TEST_NO_SKIPS says that everything was installed."""
    (pytest.fail if os.environ.get("TEST_NO_SKIPS") else pytest.skip)(reason)


def need(module):
    if not find_spec(module):
        missing(f'{module} is not installed: pip install -e ".[test-slow]"')
    return import_module(module)


def claude_sdk():
    return need("claude_agent_sdk")
