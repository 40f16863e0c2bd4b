"""Jobs for the cron tests."""

import json
from datetime import UTC, datetime
from pathlib import Path

from acc_guard._guard.check_cron import check_cron
from acc_guard._guard.default import core_for

DATA = Path(__file__).parent / "data"
NOW = datetime(2026, 10, 1, tzinfo=UTC)
GOOD = {
    "name": "Digest",
    "enabled": True,
    "schedule": {"kind": "cron", "expr": "0 9 * * *", "tz": "Europe/Berlin"},
    "sessionTarget": "isolated",
    "wakeMode": "now",
    "payload": {"kind": "agentTurn", "message": "Write the digest."},
    "delivery": {"mode": "announce", "channel": "telegram", "to": "100000001"},
}


def rows(name):
    return [json.loads(line) for line in (DATA / name).read_text(encoding="utf-8").splitlines()]


def job(**changes):
    """A good job; a change to ``...`` removes the key."""
    return {key: value for key, value in {**GOOD, **changes}.items() if value is not ...}


def cron(expr, **more):
    return job(schedule={"kind": "cron", "expr": expr, "tz": "UTC", **more})


def at(time, **more):
    return job(schedule={"kind": "at", "at": time, **more})


def turn(**more):
    return {**GOOD["payload"], **more}


def announce(**more):
    return job(delivery={"mode": "announce", **more})


def reminder(text="Stretch.", **changes):
    return job(
        **{"sessionTarget": "main", "payload": {"kind": "systemEvent", "text": text}, "delivery": ..., **changes}
    )


def stored(given, **state):
    return {**given, "id": "job-1", "state": state}


def check(given, **options):
    """With the default guard, which is the test's own."""
    return check_cron(core_for(None, None), given, **{"now": NOW, **options})


def found(given, **options):
    """The codes in order, an error's with "!"."""
    findings = check(given, **options).findings
    return " ".join(finding.code + "!" * (finding.level == "error") for finding in findings)
