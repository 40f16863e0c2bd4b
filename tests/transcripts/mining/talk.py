"""Conversations, as OpenClaw records them and as turns."""

import json
from datetime import timedelta
from pathlib import Path

from acc_guard import _clock
from acc_guard._records.pattern import pattern_id
from acc_guard._records.turn import CORRECTION, Turn

ANSWER = "I have written the report as plain text."
SURE = "No, that's wrong. I asked for CSV."
DOUBTFUL = "Are you sure?"
PLAIN = "Thanks. Now send it to the team."


def ago(days):
    return _clock.current.now() - timedelta(days=days)


def said(id_, days=0, **fields):
    usual = {"agent": "default", "user_text": f"words of {id_}", "status": CORRECTION, "name": "wrong_format"}
    return Turn(id=id_, at=ago(days), **usual | fields)


def pattern(repository, name="wrong_format"):
    return repository.pattern(pattern_id(None, name))


def counts(repository):
    return {each.signature: each.count for each in repository.patterns()}


def total(repository):
    return sum(counts(repository).values())


class Session:
    def __init__(self, path, *replies, days=0.5):
        self.path, self._name, self._entries = Path(path), Path(path).stem, 0
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.path.write_text(json.dumps({"type": "session", "version": 3, "id": self._name}) + "\n")
        self._message("user", "Write the report.", days)
        self.add(*replies, days=days)

    def add(self, *replies, days=0.5):
        for reply in replies:
            self._message("assistant", ANSWER, days)
            self._message("user", reply, days)
        return self

    def _message(self, role, text, days):
        self._entries += 1
        entry = {
            "type": "message",
            "id": f"{self._name}-{self._entries}",
            "parentId": f"{self._name}-{self._entries - 1}" if self._entries > 1 else None,
            "timestamp": (ago(days) + timedelta(seconds=self._entries)).isoformat(),
            "message": {"role": role, "content": [{"type": "text", "text": text}]},
        }
        with self.path.open("a") as file:
            file.write(json.dumps(entry) + "\n")
