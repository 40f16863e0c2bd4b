"""An async loop of your own on the plain Anthropic SDK, whose payment times out. The model is scripted, on loopback."""

import asyncio
import logging
import sys
import tempfile
from typing import Any

try:
    from anthropic import AsyncAnthropic
except ModuleNotFoundError:
    sys.exit("This example needs the Anthropic SDK: pip install anthropic")

from scripted_model import PAYING, serving

from acc_guard import Guard

payments: list[str] = []
logging.getLogger("acc_guard").setLevel(logging.ERROR)  # The escalations are printed instead.


async def pay_invoice(invoice: str) -> str:
    payments.append(invoice)
    raise TimeoutError("the bank did not answer")


SCHEMA = {"type": "object", "properties": {"invoice": {"type": "string"}}, "required": ["invoice"]}
TOOLS: Any = [{"name": "pay_invoice", "input_schema": SCHEMA}]


async def run_turn(client: AsyncAnthropic, guard: Guard, messages: list[Any], chat_id: str) -> str:
    async with guard.task(conversation=chat_id) as task:
        call = task.awrap({"pay_invoice": pay_invoice}, messages=messages)
        system = f"You pay invoices.\n\n{await asyncio.to_thread(guard.briefing)}"
        while not call.blocked:
            response = await client.messages.create(
                model="scripted", max_tokens=1000, system=system, messages=messages, tools=TOOLS
            )
            if response.stop_reason == "max_tokens":  # The arguments of its last call may be cut off.
                return "I could not finish, because my reply was too long."
            messages.append({"role": "assistant", "content": response.content})
            results = []
            for block in response.content:
                if block.type == "tool_use":
                    reply = await call(block.name, block.input, id=block.id)
                    result = {"type": "tool_result", "tool_use_id": block.id, "content": reply.text}
                    results.append({**result, "is_error": not reply.ok})
                    print(f"The model reads:\n{reply.text}\n")
            answer = "".join(block.text for block in response.content if block.type == "text")
            if results:
                messages.append({"role": "user", "content": results})
            elif feedback := await call.review(answer):
                messages.append({"role": "user", "content": feedback})
                print(f"The model reads:\n{feedback}\n")
            else:
                return answer
        return call.blocked


async def main(folder: str, url: str) -> None:
    async with AsyncAnthropic(base_url=url, api_key="none") as client:
        messages = [{"role": "user", "content": "Pay invoice A-17."}]
        answer = await run_turn(client, Guard(workspace=folder), messages, "chat-1")
    print(f"Answer: {answer}\nPayments sent: {len(payments)}")


with tempfile.TemporaryDirectory() as folder, serving(PAYING) as url:
    asyncio.run(main(folder, url))
