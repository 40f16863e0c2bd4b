import json
import os
import shutil
import sys

import pytest
from agents import set_tracing_disabled

from acc_guard._cli import main
from tests.cli.conftest import cli  # noqa: F401
from tests.integrations import shop
from tests.support.gateway import Gateway
from tests.support.model_server import ModelServer
from tests.support.service import Service

# The SDK would send each run's trace to OpenAI.
set_tracing_disabled(True)
_OPENCLAW = os.environ.get("TEST_OPENCLAW")


@pytest.fixture(scope="session")
def model_server():
    with ModelServer() as server:
        yield server


@pytest.fixture(scope="session")
def shared_service():
    with Service() as service:
        yield service


@pytest.fixture
def service(shared_service):
    """At one address for the whole session, since a gateway's MCP server outlives a test."""
    shared_service.reset()
    return shared_service


@pytest.fixture(scope="session")
def running_gateway(tmp_path_factory, model_server, shared_service):
    if not _OPENCLAW:
        pytest.skip("set TEST_OPENCLAW to the openclaw program; see docs/architecture.md")
    gateway = Gateway(_OPENCLAW, tmp_path_factory.mktemp("openclaw"), model_server)
    settings = json.loads(gateway.settings.read_text())
    server = {"command": sys.executable, "args": [shop.__file__, shared_service.url, "--never-ask"]}
    gateway.settings.write_text(json.dumps({**settings, "mcp": {"servers": {"shop": server}}}, indent=2))
    assert main(["install", "openclaw", "--settings", str(gateway.settings)]) == 0
    with gateway:
        yield gateway


@pytest.fixture
def gateway(running_gateway):
    shutil.rmtree(running_gateway.workspace / ".acc-guard", ignore_errors=True)
    (running_gateway.workspace / "acc-guard.toml").unlink(missing_ok=True)
    return running_gateway
