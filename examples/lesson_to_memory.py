"""From a failure to a memory: an agent fails and heals, and after `upkeep` the lesson is found, filed and counted."""

import json
import logging
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from acc_guard import Guard, self_heal

FILES = {
    "MEMORY.md": "# Memory\n\n## Billing\n\n- Invoices go out on the first working day of the month.\n",
    "memory/2026-01-05.md": "# 2026-01-05\n\n- Decision: amounts are stored in cents, never as floats.\n",
    ".learnings/LEARNINGS.md": """# Learnings

## [LRN-20260105-001] best_practice

**Logged**: 2026-01-05T09:00:00Z
**Priority**: high
**Status**: pending

### Summary
A refund needs the number of its invoice.

### Suggested Action
Look the invoice up before refunding.
""",
}


def from_mirror(currency: str) -> str:
    return f"1 {currency} = 1.08 USD"


@self_heal(fallback=from_mirror)
def get_exchange_rate(currency: str) -> str:
    raise ConnectionRefusedError("Connection refused by the rates API server")


def main() -> None:
    with tempfile.TemporaryDirectory() as workspace:

        def command(*words: str) -> Any:
            line = [sys.executable, "-m", "acc_guard", *words, "--workspace", workspace, "--json"]
            return json.loads(subprocess.run(line, check=True, stdout=subprocess.PIPE).stdout)

        for name, text in FILES.items():
            path = Path(workspace, name)
            path.parent.mkdir(exist_ok=True)
            path.write_text(text, encoding="utf-8")
        command("import", workspace)
        before = command("memory", "profile")

        guard = Guard(workspace=workspace)
        with guard.task("Convert the invoice to dollars", scope="owner"):
            print(f"The tool failed, and its fallback answered: {get_exchange_rate('EUR')}")

        upkeep = command("upkeep")
        print(f"Upkeep promoted {upkeep['learnings']['promoted']} entry of .learnings.")

        [hit] = guard.memory.search("exchange rate connection refused", limit=1)
        print(f"Found: {hit.text.splitlines()[0]}")
        print(f"Filed in: {command('memory', 'show', hit.id)['room']}")
        after = command("memory", "profile")
        was, now = (profile["dimensions"]["application"]["raw"] for profile in (before, after))
        print(f"Counted: application went from {was:g} to {now:g}")


if __name__ == "__main__":
    logging.getLogger("acc_guard").setLevel(logging.ERROR)  # The outcomes are printed instead.
    main()
