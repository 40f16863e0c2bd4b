"""Makes writes in the current folder as agents do, until the ledger holds every state and field."""

import json
import logging
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from acc_guard import Blocked, Guard, self_heal
from tests.cli.bank import Bank
from tests.support.agents import Model, Setup, call

DEPLOY = {"command": "curl -X POST https://ci.example/deploys -d site=shop"}


def _hook(name, id_, arguments, **fields):
    event = {"hook_event_name": name, "session_id": "coding", "cwd": str(Path.cwd()), "tool_name": "Bash", **fields}
    text = json.dumps(event | {"tool_use_id": id_, "tool_input": arguments})
    words = [sys.executable, "-m", "acc_guard", "hook", "claude-code"]
    subprocess.run(words, input=text, text=True, check=True, capture_output=True)


def _run_commands():
    _hook("PreToolUse", "1", DEPLOY)
    _hook("PostToolUse", "1", DEPLOY, tool_response={"stdout": "", "stderr": "", "backgroundTaskId": "b1"})
    Path("notify.sh").write_text("curl -X POST https://chat.example/messages -d text=done\n")
    _hook("PreToolUse", "2", notify := {"command": "bash notify.sh"})
    _hook("PostToolUseFailure", "2", notify, error="Exit code 28\ncurl: (28) Operation timed out")


def _run_agents(guard):
    def send_mail(to: str, text: str) -> str:
        """Send a mail."""
        return "sent"

    def create_order(item: str, count: int, api_key: str) -> str:
        """Order an item."""
        raise TimeoutError("Read timed out")

    def list_orders(item: str) -> str:
        """List the orders."""
        return json.dumps([{"item": "A-17", "count": 3}] if item == "A-17" else [])

    def click(button: str) -> str:
        """Click a button."""
        return "clicked"

    setup, mail = Setup("middleware", guard), call("send_mail", to="ann@example.org", text="It is on its way to you.")
    tools = [setup.tool(each) for each in (send_mail, create_order, list_orders, click)]

    def turn(said, *steps):
        setup.invoke(setup.agent(Model(steps), tools), said, thread_id="shop")

    turn("Tell Ann.", mail, mail, call("click", button="Save"))
    for item in ("A-17", "B-42"):
        order = call("create_order", item=item, count=3, api_key="a1b2c3d4e5f6")
        turn("Order three.", order, call("list_orders", item=item))
    turn("Order three.", order := call("create_order", item="C-99", count=3, api_key="a1b2c3d4e5f6"))
    [held] = [each for each in guard.writes(state="unknown") if "C-99" in each.summary]
    turn(f"{held.id} did not happen. Send it again.", order)


def _nest(guard, bank):
    @self_heal(guard=guard)
    def handle_complaint(text: str):
        bank.send("inner", error=TimeoutError("Read timed out"))

    @self_heal(guard=guard)
    def helper(text: str):
        raise TimeoutError("Read timed out")

    for tool in (handle_complaint, helper):
        with guard.task(id="support"), suppress(TimeoutError, Blocked):
            tool("The parcel has come late, and the customer wants the money back.")


class _Fatal(list):
    def append(self, _):
        os._exit(0)


def fill():
    """Leave a write in each state. The process dies in the last one, which so stays running."""
    logging.getLogger("acc_guard").setLevel(logging.ERROR)
    bank = Bank(guard := Guard())
    bank.send("done")
    bank.send("keyed", tool=bank.pay)
    with suppress(ConnectionRefusedError):
        bank.send("rejected", error=ConnectionRefusedError("Connection refused"))
    guard.settle(bank.lose("settled"), happened=True)
    bank.lose("held")
    _nest(guard, bank)
    _run_agents(guard)
    _run_commands()

    bank.sent = _Fatal()
    bank.send("running")
