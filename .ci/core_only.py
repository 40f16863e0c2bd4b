"""What must hold for an install with no extras. Run it outside the checkout."""

from importlib import import_module
from importlib.resources import files
from importlib.util import find_spec

from acc_guard import Guard
from acc_guard.integrations import langchain

assert [name for name in ("langchain", "agents", "pydantic_ai", "mcp", "fastmcp") if find_spec(name)] == []
assert (files("acc_guard") / "integrations" / "openclaw" / "plugin" / "index.js").is_file()
assert (files("acc_guard") / "py.typed").is_file()
# Checking a setting needs the schemas from the wheel.
langchain.GuardCallbackHandler(Guard(config={"recovery": {"max_retries": 2}}))
message = ""
try:
    _ = langchain.GuardMiddleware
except ImportError as error:
    message = str(error)
assert "acc-guard[langchain]" in message
for host in ("openai_agents", "pydantic_ai"):
    try:
        import_module(f"acc_guard.integrations.{host}")
    except ImportError as error:
        message = str(error)
    assert f"acc-guard[{host.replace('_', '-')}]" in message
