"""Run one agent twice, in two processes, against a flaky local service.

The model is scripted, so no API key is needed, and it makes the same slips both times. The service, the HTTP
calls, the agent and the store are real.
"""

import json
import logging
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

import httpx
from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool

from acc_guard import Guard, self_heal
from acc_guard.integrations.langchain import GuardCallbackHandler, GuardMiddleware

TASK = "Read notes.txt, get the orders, the EUR rate and the invoices, and pay invoice A-17."


def run_agent(url: str, store: str) -> None:
    http = httpx.Client(base_url=url, timeout=1, trust_env=False)

    @tool
    def read_notes(path: str) -> str:
        """Read a file of notes."""
        return http.get("/notes", params={"path": path}).raise_for_status().text

    @tool
    def get_orders() -> str:
        """List today's orders."""
        return http.get("/orders").raise_for_status().text

    def rate_from_mirror(currency: str) -> str:
        return http.get("/mirror", params={"currency": currency}).raise_for_status().text

    @tool
    @self_heal(fallback=rate_from_mirror)
    def get_rate(currency: str) -> str:
        """Get an exchange rate."""
        return http.get("/rate", params={"currency": currency}).raise_for_status().text

    @tool
    def get_invoices() -> str:
        """List the open invoices."""
        return http.get("/invoices", params={"api_key": "an-expired-key"}).raise_for_status().text

    @tool
    def pay_invoice(invoice: str) -> str:
        """Pay an invoice."""
        return http.post("/pay", params={"invoice": invoice}).raise_for_status().text

    model = ScriptedModel()  # For a real model: model = "openai:gpt-5-mini", with langchain-openai installed.
    guard = Guard(store)
    tools = [read_notes, get_orders, get_rate, get_invoices, pay_invoice]
    agent = create_agent(model, tools, middleware=[GuardMiddleware(guard)])
    watcher = GuardCallbackHandler(guard)  # Only for the figures below.
    messages = agent.invoke({"messages": [{"role": "user", "content": TASK}]}, {"callbacks": [watcher]})["messages"]
    print(json.dumps(summary(messages, watcher)))


def summary(messages: list[BaseMessage], watcher: GuardCallbackHandler) -> dict[str, Any]:
    blocked = {escalation.tool for escalation in watcher.escalations}
    return {
        "turns": sum(isinstance(message, AIMessage) for message in messages),
        "healed": {failure.tool: failure.message for failure in watcher.failures if failure.tool not in blocked},
        "escalated": {item.tool: item.next_action for item in watcher.escalations if not item.refused},
        "refused": [item.tool for item in watcher.escalations if item.refused],
    }


class ScriptedModel(BaseChatModel):
    """Misnames an argument until it is told, and repeats each other failed call once."""

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, tools: Any, **kwargs: Any) -> Self:
        return self

    def _generate(self, messages: list[BaseMessage], *args: Any, **kwargs: Any) -> ChatResult:
        plan: dict[str, list[dict[str, str]]] = {
            "read_notes": [{"file_path": "notes.txt"}, {"path": "notes.txt"}],
            "get_orders": [{}] * 2,
            "get_rate": [{"currency": "EUR"}] * 2,
            "get_invoices": [{}] * 2,
            "pay_invoice": [{"invoice": "A-17"}] * 2,
        }
        reply = AIMessage("I read what I could. The invoices and the payment need a person.")
        for name, tries in plan.items():
            results = [
                message.status for message in messages if isinstance(message, ToolMessage) and message.name == name
            ]
            if "success" not in results and len(results) < len(tries):
                reply = AIMessage(
                    "", tool_calls=[{"name": name, "args": tries[len(results)], "id": f"c{len(messages)}"}]
                )
                break
        return ChatResult(generations=[ChatGeneration(message=reply)])


requests = Counter[str]()


class FlakyService(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        route = self.path.partition("?")[0]
        requests[route] += 1
        limited = route == "/orders" and requests[route] == 1
        self.send_response(429 if limited else {"/rate": 503, "/invoices": 401}.get(route, 200))
        if limited:
            self.send_header("Retry-After", "1")
        self.end_headers()
        self.wfile.write(f"the data of {route}".encode())

    def do_POST(self) -> None:
        requests[self.path.partition("?")[0]] += 1
        time.sleep(1.5)  # The payment has landed, and its answer never comes.

    def log_message(self, *args: Any, **kwargs: Any) -> None:
        pass


def main() -> None:
    server = ThreadingHTTPServer(("127.0.0.1", 0), FlakyService)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    runs = []
    with tempfile.TemporaryDirectory() as store:
        for number in (1, 2):
            requests.clear()
            command = [sys.executable, __file__, f"http://127.0.0.1:{server.server_port}", store]
            run = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
            runs.append({**run, "requests": requests.copy()})
            print(f"Run {number}: {run['turns']} model turns, {requests.total()} requests, {requests['/pay']} payment")
            for name, error in run["healed"].items():
                print(f"  healed     {name}: {error.partition(' for url')[0]}")
            for name, action in run["escalated"].items():
                print(f"  escalated  {name}: {action}")
            for name in run["refused"]:
                print(f"  refused    {name}: the model asked again, and nothing was sent")
        first, second = runs
        print("What the second run no longer got wrong:")
        for fix in (fix for pattern in Guard(store).patterns() for fix in pattern.fixes if fix.wins > 1):
            print(f"  {fix.tool}: it knew to {fix}")
        turns, saved = first["turns"] - second["turns"], first["requests"].total() - second["requests"].total()
        print(f"  That saved {turns} model turn(s) and {saved} request(s).")


if __name__ == "__main__":
    if len(sys.argv) == 3:
        logging.getLogger("acc_guard").setLevel(logging.ERROR)  # The summary says what the warnings would.
        run_agent(*sys.argv[1:])
    else:
        main()
