"""What must hold for an install with no extras. Run it outside the checkout."""

from importlib.resources import files
from importlib.util import find_spec

from acc_guard import Guard
from acc_guard.integrations import langchain

assert find_spec("langchain") is None
assert (files("acc_guard") / "py.typed").is_file()
# Checking a setting needs the schemas from the wheel.
langchain.GuardCallbackHandler(Guard(config={"recovery": {"max_retries": 2}}))
message = ""
try:
    _ = langchain.GuardMiddleware
except ImportError as error:
    message = str(error)
assert "acc-guard[langchain]" in message
