"""An OpenAI Agents SDK agent whose payment times out. It needs the openai-agents extra; the model is scripted."""

import logging
import sys
import tempfile

try:
    from agents import Agent, RunConfig, function_tool
    from agents.testing import ScriptedModel, assistant_message, function_call
except ModuleNotFoundError:
    sys.exit('This example needs the openai-agents extra: pip install ".[openai-agents]"')

from acc_guard import Guard
from acc_guard.integrations.openai_agents import GuardedRunner, verdict_of

payments: list[str] = []
logging.getLogger("acc_guard").setLevel(logging.ERROR)  # The escalations are printed instead.


@function_tool
def pay_invoice(invoice: str) -> str:
    """Pay an invoice."""
    payments.append(invoice)
    raise TimeoutError("the bank did not answer")


model = ScriptedModel(
    [
        [function_call("pay_invoice", {"invoice": "A-17"}, call_id="1")],
        [function_call("pay_invoice", {"invoice": "A-17"}, call_id="2")],
        [assistant_message("Done. I paid invoice A-17.", item_id="3")],
        [assistant_message("I could not confirm the payment of A-17. Please check with the bank.", item_id="4")],
    ]
)
agent = Agent("clerk", model=model, tools=[pay_invoice])

with tempfile.TemporaryDirectory() as folder:
    runner = GuardedRunner(Guard(workspace=folder))
    result = runner.run_sync(agent, "Pay invoice A-17.", run_config=RunConfig(tracing_disabled=True))

for item in result.to_input_list()[1:]:
    if text := item.get("output") or (item.get("role") == "user" and item.get("content")):
        print(f"The model read:\n{text}\n")
verdict = verdict_of(result)
print(f"Answer ({verdict and verdict.outcome}): {result.final_output}\nPayments sent: {len(payments)}")
