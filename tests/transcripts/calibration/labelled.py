"""Turns of people who object in ways that the built-in rules do not know."""

import json
import shlex
import sys
from datetime import UTC, datetime, timedelta
from itertools import count

from acc_guard._records.turn import CORRECTION, NO_CORRECTION, Turn
from acc_guard._transcripts import turns

NOW = datetime(2025, 6, 1, tzinfo=UTC)
ANSWER = "Here are the invoices for March."
CUE = "pure codswallop"
OBJECTIONS = [f"Pure codswallop, {rest}." for rest in ("friend", "alas", "honestly", "chief", "mate", "pal")]
REQUESTS = [f"Send page {number} to the printer." for number in range(40)]

_numbers = count()


def said(texts, status, **fields):
    usual = {"agent": "default", "assistant_text": ANSWER, "status": status, "judge": "person"}
    numbered = ((next(_numbers), text) for text in texts)
    return [Turn(id=f"t{n}", at=NOW + timedelta(seconds=n), user_text=text, **usual | fields) for n, text in numbered]


def right(texts, **fields):
    return said(texts, CORRECTION, **fields)


def harmless(texts, **fields):
    return said(texts, NO_CORRECTION, **fields)


def store(repository, labels):
    for turn in labels:
        turns.settle(repository, turn)


def model(folder, *signs):
    """A command that sees a correction wherever one of the signs is in its prompt."""
    yes = json.dumps({"is_correction": True, "name": "factual_error", "mitigation": "Check first."})
    no = json.dumps({"is_correction": False})
    script = folder / "model.py"
    script.write_text(f"import sys\nprint({yes!r} if any(sign in sys.argv[-1] for sign in {signs!r}) else {no!r})\n")
    return shlex.join([sys.executable, "-S", str(script)])
