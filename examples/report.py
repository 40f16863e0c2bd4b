"""Six weeks of a made-up agent's work, and the page that `acc-guard report` makes of them.

The calls are guarded for real, on a temporary store and a fake clock. The page goes to the working directory.
"""

import logging
import random
import subprocess
import sys
import tempfile
from contextlib import suppress
from datetime import timedelta

from acc_guard import Blocked, CheckFailed, Guard, Text, guard_delivery, self_heal
from acc_guard.testing import sandbox

DAYS = 42
RULE = "Push to a feature branch and open a pull request."
NOTES = {
    3: "Decision: amounts are stored in cents, never as floats.",
    12: "The release deadline for the billing project is the last Friday of the month.",
    20: "The finance team wants feedback on invoices before the Monday meeting.",
    30: "Important: always deploy the database migration before the API server.",
    36: "Decision: we chose the mirror for exchange rates, because the main API is often down.",
    39: "Remember: the next release must add refunds to the roadmap.",
    41: "Lesson: a review by the finance team is required before a refund goes out.",
}
chance = random.Random(7).random


def rate_from_mirror(currency: str) -> float:
    return 1.08


@self_heal(effect="read", fallback=rate_from_mirror)
def get_rate(currency: str) -> float:
    raise ConnectionRefusedError("Connection refused by rates.example:443")


@self_heal(effect="read")
def get_orders() -> list[str]:
    if chance() < 0.3:
        raise RuntimeError("HTTP 429 Too Many Requests")
    return ["A-17"]


@self_heal(effect="read")
def read_notes(path: str) -> str:
    return f"the notes in {path}"


@self_heal(effect="read")
def list_invoices(has_key: bool) -> list[str]:
    if not has_key:
        raise RuntimeError("401 Unauthorized: the environment variable BILLING_API_KEY is not set")
    return ["INV-4"]


@self_heal
def post_message(channel: str) -> None:
    if channel.startswith("#"):
        raise ValueError(f"Invalid value for channel: '{channel}'")


@self_heal
def push(branch: str) -> None:
    if branch == "main":
        raise RuntimeError("remote rejected: protected branch 'main' takes no direct push")


@guard_delivery
def send_summary(summary: Text) -> None:
    pass


def work(guard: Guard, day: int) -> None:
    """One task. The key is set on day 24, and the model's slips get rarer."""
    slips = 0.45 * (1 - day / (DAYS + 6))
    with suppress(RuntimeError):
        get_orders()
    if chance() < 0.2:
        get_rate("EUR")
    if chance() < 0.25:
        try:
            read_notes(file_path="notes.txt")  # type: ignore[call-arg]
        except TypeError:
            read_notes(path="notes.txt")
    for _ in range(2 if chance() < 0.3 else 0):  # The model insists, and is refused.
        with suppress(RuntimeError, Blocked):
            list_invoices(has_key=day >= 24)
    if chance() < slips / 2:
        with suppress(ValueError):
            post_message("#sales")
        post_message("sales")
    with suppress(RuntimeError, Blocked):
        push("main" if chance() < slips else "fix-typo")
    if chance() < slips / 5:
        with suppress(CheckFailed):
            send_summary(Text("Sales this week: {{total}}" if chance() < 0.7 else ""))
    if chance() < slips / 4:
        guard.record("wrong_file_format", mitigation="Send tables as CSV unless the user asks for another format.")


def main() -> None:
    with sandbox() as box, tempfile.TemporaryDirectory() as workspace:

        def command(*words: str, quiet: bool = True) -> None:
            line = [sys.executable, "-m", "acc_guard", *words, "--workspace", workspace, "--agent", "billing"]
            subprocess.run(line, check=True, stdout=subprocess.DEVNULL if quiet else None)

        guard = Guard(workspace=workspace, agent="billing")
        box.clock.advance(timedelta(days=-DAYS))
        for day in range(DAYS):
            tasks = (6 if day % 7 in (2, 3) else 12) + day // 4  # The agent gets more work as the weeks go by.
            for _ in range(tasks):
                with guard.task("Send the daily sales summary"):
                    work(guard, day)
                box.clock.advance(timedelta(hours=23.9 / tasks))
            if day in NOTES:
                guard.memory.add(NOTES[day])
                guard.memory.search(NOTES[day])
            if day == 20:
                [pattern] = [each for each in guard.patterns() if each.tool == "push"]
                condition = "--block", "--argument", "branch", "--contains", "main"
                command("rules", "harden", pattern.id, "--text", RULE, *condition)
        command("memory", "evolve")
        command("report", *sys.argv[1:], quiet=False)


if __name__ == "__main__":
    logging.getLogger("acc_guard").setLevel(logging.ERROR)  # The page shows the outcomes.
    main()
