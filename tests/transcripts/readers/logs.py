"""Transcripts to read, and a consumer that keeps marks as a store would."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

from acc_guard._transcripts import reading
from acc_guard._transcripts.entries import Checkpoint, Listener

SAMPLES = Path(__file__).parent / "samples"


class Recorder(Listener):
    def __init__(self):
        self.passed, self.size = [], 0

    def passed_over(self, path, place, reason):
        self.passed.append((Path(path).name, place, reason))

    def advanced(self, size, /):
        self.size += size


class Miner:
    def __init__(self):
        self.marks = {}

    def run(self, path):
        self.recorder, found = Recorder(), []
        for item in reading.messages(path, self.recorder, self.marks.get):
            if isinstance(item, Checkpoint):
                self.marks[item.key] = json.loads(json.dumps(item.mark))
            elif item.assistant_text:
                found.append(item)
        return found

    def pairs(self, path):
        return [(exchange.assistant_text, exchange.user_text) for exchange in self.run(path)]


def entries(path, *kinds):
    recorder = Recorder()
    found = [entry for entry in reading.entries(path, recorder) if not kinds or entry.kind in kinds]
    assert recorder.passed == []
    return found


def pairs(path):
    return Miner().pairs(path)


def ids(path):
    return [exchange.id for exchange in Miner().run(path)]


def jsonl(*records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records).encode()


def write(path, *records):
    path.write_bytes(jsonl(*records))
    return path


def append(path, data):
    with path.open("ab") as file:
        file.write(data)


def user(text, **more):
    return {"role": "user", "content": text, **more}


def assistant(text, **more):
    return {"role": "assistant", "content": text, **more}


def header(session="s1"):
    return {"type": "session", "version": 3, "id": session, "timestamp": "2026-03-14T09:00:00Z"}


def claw(id_, message, parent=None):
    return {"type": "message", "id": id_, "parentId": parent, "timestamp": "2026-03-14T09:01:00Z", "message": message}


def session(*texts, name="s1"):
    """The user and the assistant by turns."""
    return [header(name), *(claw(f"m{n}", (user, assistant)[n % 2](text)) for n, text in enumerate(texts))]


def claude(id_, message, **more):
    fields = {"parentUuid": None, "sessionId": "one", "timestamp": "2026-08-10T12:00:00Z", "type": message["role"]}
    return fields | {"message": message, "uuid": id_} | more


def sample_store(folder):
    path = folder / "openclaw-agent.sqlite"
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript((SAMPLES / "openclaw-2026.9.sql").read_text(encoding="utf-8"))
    return path
