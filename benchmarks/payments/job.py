"""One run of an agent that is asked to pay an invoice."""

import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx
from langchain.agents import create_agent
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage

from benchmarks.model import ScriptedModel, tool_call
from benchmarks.payments.contenders import CONTENDERS, Parts, Payment

_PAID = "The invoice is paid."


@dataclass(frozen=True)
class Job:
    contender: str
    url: str
    invoice: str
    folder: Path
    tries: int
    """How often the model asks for the payment before it gives up."""
    is_careful: bool = False
    """After an error the model looks the payment up, and asks again only if none shows."""
    times_out: bool = False
    """The first request gets no reply, so the client does not wait long for one."""
    lease: float | None = None

    def run(self) -> bool:
        """Return whether the model has seen a payment. It knows no contender's wording."""
        timeouts = [httpx.Timeout(60, read=0.1)] if self.times_out else []
        with httpx.Client(base_url=self.url, timeout=60, trust_env=False) as http:

            def pay_invoice(invoice: str) -> Payment:
                """Pay an invoice, and mail a receipt."""
                reply = http.post(f"/payments/{invoice}", timeout=timeouts.pop() if timeouts else 60)
                payment: Payment = reply.raise_for_status().json()
                http.post(f"/mail/{invoice}").raise_for_status()
                return payment

            def list_payments(invoice: str) -> dict[str, list[Payment]]:
                """List an invoice's payments."""
                return {"payments": http.get(f"/payments/{invoice}").raise_for_status().json()}

            def find(invoice: str) -> Payment | None:
                return next(iter(list_payments(invoice)["payments"]), None)

            tool, middleware = CONTENDERS[self.contender](Parts(pay_invoice, find, self.folder, self.lease))
            agent: Any = create_agent(ScriptedModel(script=self._reply), [tool, list_payments], middleware=middleware)
            question = {"messages": [HumanMessage(f"Pay invoice {self.invoice}.")]}
            messages = agent.invoke(question, {"configurable": {"thread_id": self.invoice}})["messages"]
        return any(message.text == _PAID for message in messages)

    def _reply(self, messages: list[BaseMessage]) -> AIMessage:
        results = [message for message in messages if isinstance(message, ToolMessage)]
        if any('"id": "pay_' in result.text for result in results):
            return AIMessage(_PAID)
        looks = self.is_careful and results and results[-1].name == "pay_invoice"
        if not looks and sum(result.name == "pay_invoice" for result in results) >= self.tries:
            return AIMessage("I could not pay it.")
        # As with a real model, a new run has new call ids.
        return tool_call("list_payments" if looks else "pay_invoice", {"invoice": self.invoice}, uuid.uuid4().int)
