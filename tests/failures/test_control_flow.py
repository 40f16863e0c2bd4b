import asyncio
import concurrent.futures

import pytest
from langgraph.errors import GraphInterrupt, GraphRecursionError

from acc_guard._failures.control_flow import is_control_flow


def named(module, name):
    return type(name, (Exception,), {"__module__": module})


@pytest.mark.parametrize(
    "error",
    [
        GraphInterrupt(),
        asyncio.CancelledError(),
        concurrent.futures.CancelledError(),
        type("Mine", (named("pydantic_ai.exceptions", "ModelRetry"),), {})(),
        named("agents.exceptions", "MaxTurnsExceeded")(),
        ExceptionGroup("outer", [ValueError(), ExceptionGroup("inner", [GraphInterrupt()])]),
    ],
)
def test_signals(error):
    assert is_control_flow(error)


@pytest.mark.parametrize(
    "error", [ValueError(), GraphRecursionError(), named("shop", "CancelledError")(), ExceptionGroup("g", [OSError()])]
)
def test_failures(error):
    assert not is_control_flow(error)


def test_an_invalid_resume():
    error = ValueError()
    error._langgraph_invalid_resume = True
    assert is_control_flow(error)
