"""A pydantic-ai agent whose payment times out. It needs the pydantic-ai extra; the model is scripted."""

import logging
import sys
import tempfile

try:
    from pydantic_ai import Agent
    from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
    from pydantic_ai.models.function import FunctionModel
except ModuleNotFoundError:
    sys.exit('This example needs the pydantic-ai extra: pip install ".[pydantic-ai]"')

from acc_guard import Guard
from acc_guard.integrations.pydantic_ai import GuardCapability, verdict_of

payments: list[str] = []
logging.getLogger("acc_guard").setLevel(logging.ERROR)  # The escalations are printed instead.


def pay_invoice(invoice: str) -> str:
    """Pay an invoice."""
    payments.append(invoice)
    raise TimeoutError("the bank did not answer")


replies = iter(
    [
        ModelResponse([ToolCallPart("pay_invoice", {"invoice": "A-17"})]),
        ModelResponse([ToolCallPart("pay_invoice", {"invoice": "A-17"})]),
        ModelResponse([TextPart("Done. I paid invoice A-17.")]),
        ModelResponse([TextPart("I could not confirm the payment of A-17. Please check with the bank.")]),
    ]
)
model = FunctionModel(lambda messages, info: next(replies))

with tempfile.TemporaryDirectory() as folder:
    agent = Agent(model, tools=[pay_invoice], capabilities=[GuardCapability(Guard(workspace=folder))])
    result = agent.run_sync("Pay invoice A-17.")

for part in (part for message in result.all_messages()[1:] if message.kind == "request" for part in message.parts):
    print(f"The model read:\n{getattr(part, 'content', '')}\n")
verdict = verdict_of(result)
print(f"Answer ({verdict and verdict.outcome}): {result.output}\nPayments sent: {len(payments)}")
