"""A loop of your own on the plain OpenAI SDK, whose payment times out. The model is scripted, on loopback."""

import logging
import sys
import tempfile
from typing import Any

try:
    from openai import OpenAI
except ModuleNotFoundError:
    sys.exit("This example needs the OpenAI SDK: pip install openai")

from scripted_model import PAYING, serving

from acc_guard import Guard

payments: list[str] = []
logging.getLogger("acc_guard").setLevel(logging.ERROR)  # The escalations are printed instead.


def pay_invoice(invoice: str) -> str:
    payments.append(invoice)
    raise TimeoutError("the bank did not answer")


SCHEMA = {"type": "object", "properties": {"invoice": {"type": "string"}}, "required": ["invoice"]}
TOOLS: Any = [{"type": "function", "function": {"name": "pay_invoice", "parameters": SCHEMA}}]


def run_turn(client: OpenAI, guard: Guard, messages: list[Any], chat_id: str) -> str:
    with guard.task(conversation=chat_id) as task:
        call = task.wrap({"pay_invoice": pay_invoice}, messages=messages)
        system: Any = {"role": "system", "content": f"You pay invoices.\n\n{guard.briefing()}"}
        while not call.blocked:
            response = client.chat.completions.create(model="scripted", messages=[system, *messages], tools=TOOLS)
            messages.append(message := response.choices[0].message)
            asked = [each for each in message.tool_calls or () if each.type == "function"]
            for each in asked:
                reply = call(each.function.name, each.function.arguments, id=each.id)
                messages.append({"role": "tool", "tool_call_id": each.id, "content": reply.text})
                print(f"The model reads:\n{reply.text}\n")
            if not asked:
                if not (feedback := call.review(answer := message.content or "")):
                    return answer
                messages.append({"role": "user", "content": feedback})
                print(f"The model reads:\n{feedback}\n")
        return call.blocked


with tempfile.TemporaryDirectory() as folder, serving(PAYING) as url, OpenAI(base_url=url, api_key="none") as client:
    answer = run_turn(client, Guard(workspace=folder), [{"role": "user", "content": "Pay invoice A-17."}], "chat-1")
print(f"Answer: {answer}\nPayments sent: {len(payments)}")
