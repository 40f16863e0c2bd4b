"""Kill an agent in the middle of a payment, start it again, and count the payments.

The model is scripted, so no API key is needed, and it makes the same slips both times. The agent, the service, the
kill and the store are real.
"""

import logging
import multiprocessing
import tempfile
import textwrap
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

import httpx
from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult

from acc_guard import Guard, self_heal
from acc_guard.integrations.langchain import GuardMiddleware


def run_agent(url: str, folder: str) -> None:
    logging.getLogger("acc_guard").setLevel(logging.ERROR)  # The lines below say what the warnings would.
    http = httpx.Client(base_url=url, timeout=30, trust_env=False)

    def read_notes(path: str) -> str:
        """Read a file of notes."""
        return http.get("/notes", params={"path": path}).raise_for_status().text

    def rate_from_mirror(currency: str) -> str:
        return http.get("/mirror", params={"currency": currency}).raise_for_status().text

    @self_heal(fallback=rate_from_mirror)
    def get_rate(currency: str) -> str:
        """Get an exchange rate."""
        return http.get("/rate", params={"currency": currency}).raise_for_status().text

    def pay_invoice(invoice: str) -> str:
        """Pay an invoice."""
        return http.post("/payments", content=invoice).raise_for_status().text

    def list_payments(invoice: str) -> str:
        """List an invoice's payments."""
        return http.get("/payments", params={"invoice": invoice}).raise_for_status().text

    model = ScriptedModel()  # For a real model: model = "openai:gpt-5-mini", with langchain-openai installed.
    guard = Guard(folder, workspace=folder)
    agent = create_agent(model, [read_notes, get_rate, pay_invoice, list_payments], middleware=[GuardMiddleware(guard)])

    # The thread id tells the guard that both processes work on one job.
    task = HumanMessage("Read notes.txt, get the EUR rate, and pay invoice A-17.")
    for state in agent.stream({"messages": [task]}, {"configurable": {"thread_id": "job-1"}}, stream_mode="values"):
        if isinstance(last := state["messages"][-1], ToolMessage):
            show(last.name, last.text)
    show("the answer", last.text)

    print("What the second run no longer got wrong:")
    for fix in (fix for pattern in guard.patterns() for fix in pattern.fixes if fix.wins > 1):
        print(f"  {fix.tool}: it knew to {fix}")


def show(name: str | None, text: str) -> None:
    print(f"  {name:14} {textwrap.shorten(text, 105, placeholder=' ...')}", flush=True)


class ScriptedModel(BaseChatModel):
    """Misnames an argument until it is told, and looks for a payment only after it has failed to make one."""

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, tools: Any, **kwargs: Any) -> Self:
        return self

    def _generate(self, messages: list[BaseMessage], *args: Any, **kwargs: Any) -> ChatResult:
        match messages[-1]:
            case HumanMessage():
                reply = call("read_notes", file_path="notes.txt")
            case ToolMessage(name="read_notes", status="error"):
                reply = call("read_notes", path="notes.txt")
            case ToolMessage(name="read_notes"):
                reply = call("get_rate", currency="EUR")
            case ToolMessage(name="get_rate"):
                reply = call("pay_invoice", invoice="A-17")
            case ToolMessage(name="pay_invoice", status="error"):
                reply = call("list_payments", invoice="A-17")
            case result:
                reply = AIMessage(f"The bank says: {result.text}")
        return ChatResult(generations=[ChatGeneration(message=reply)])


def call(tool: str, **arguments: str) -> AIMessage:
    return AIMessage("", tool_calls=[{"name": tool, "args": arguments, "id": uuid.uuid4().hex}])


payments: list[str] = []


class Service(BaseHTTPRequestHandler):
    """Its rates are down, and their mirror works."""

    def do_GET(self) -> None:
        pages = {"/notes": "Invoice A-17 is due.", "/mirror": "1.08", "/payments": "\n".join(payments)}
        self.answer(pages.get(self.path.partition("?")[0]))

    def do_POST(self) -> None:
        invoice = self.rfile.read(int(self.headers["Content-Length"])).decode()
        payments.append(f"Payment P-{len(payments) + 1} paid invoice {invoice}.")
        if len(payments) > 1:
            self.answer(payments[-1])
            return
        show("pay_invoice", "The bank takes the money, and the agent is killed before it hears so.")
        for agent in multiprocessing.active_children():
            agent.kill()

    def answer(self, text: str | None) -> None:
        self.send_response(503 if text is None else 200)
        self.end_headers()
        self.wfile.write((text or "").encode())

    def log_message(self, *args: Any, **kwargs: Any) -> None:
        pass


def main() -> None:
    with ThreadingHTTPServer(("127.0.0.1", 0), Service) as server, tempfile.TemporaryDirectory() as folder:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        for title in ("Run 1", "Run 2, the same job in a new process"):
            print(title, flush=True)
            agent = multiprocessing.get_context("spawn").Process(target=run_agent, args=(url, folder))
            agent.start()
            agent.join()
        server.shutdown()
    print(f"Payments made: {len(payments)}")
    raise SystemExit(agent.exitcode)


if __name__ == "__main__":
    main()
