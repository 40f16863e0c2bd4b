"""One mistake's whole life: it recurs, is hardened into a rule, is blocked, verified and resolved, and returns.

Each step is a process of its own, and only the store joins them. The days pass on a fake clock.
"""

import logging
import subprocess
import sys
import tempfile
from datetime import timedelta

from acc_guard import Blocked, Guard, self_heal
from acc_guard.testing import sandbox

PROTECTED = ("main", "release")
RULE = "Push to a feature branch and open a pull request."


@self_heal
def push(branch: str) -> str:
    if branch in PROTECTED:
        raise RuntimeError(f"remote rejected: protected branch '{branch}' takes no direct push")
    return "pushed"


def work(workspace: str, day: int, branch: str) -> None:
    """One run of an agent."""
    with sandbox() as box:
        box.clock.advance(timedelta(days=day))
        guard = Guard(workspace=workspace)
        with guard.task():
            try:
                outcome = push(branch)
            except Blocked:
                outcome = "blocked before it ran"
            except RuntimeError:
                outcome = "failed"
        [pattern] = guard.patterns() + guard.patterns(resolved=True)
    facts = ["resolved" if pattern.resolved_at else pattern.severity, *(f"rule {r.status}" for r in pattern.rules)]
    print(f"Day {day:2}: push({branch!r}) {outcome}; count {pattern.count}, {', '.join(facts)}")
    if pattern.regressions:
        print(f"A regression. The lesson that failed: {pattern.failed_lesson}")


def main() -> None:
    with tempfile.TemporaryDirectory() as workspace:

        def run(day: int, branch: str) -> None:
            subprocess.run([sys.executable, __file__, workspace, str(day), branch], check=True)

        def command(*words: str) -> None:
            print(f"\n$ acc-guard {subprocess.list2cmdline(words)}", flush=True)
            subprocess.run([sys.executable, "-m", "acc_guard", *words, "--workspace", workspace], check=True)
            print(flush=True)

        for _ in range(3):
            run(0, "main")
        [pattern] = Guard(workspace=workspace).patterns()
        command("rules", "harden", pattern.id, "--text", RULE, "--block", "--argument", "branch", "--contains", "main")
        command("brief")
        run(1, "main")
        for day in (2, 3, 4, 31):
            run(day, "fix-typo")
        # The rule's condition was too narrow: it knew only one protected branch.
        run(40, "release")


if __name__ == "__main__":
    logging.getLogger("acc_guard").setLevel(logging.ERROR)  # The outcomes are printed instead.
    if sys.argv[1:]:
        work(sys.argv[1], int(sys.argv[2]), sys.argv[3])
    else:
        main()
