"""Reads the cron jobs that OpenClaw has stored on this machine, and their logged runs.

Up to 2026.5 the jobs are in ``cron/jobs.json``, later with their state in ``jobs-state.json``, and each has a log in
``cron/runs/``. From 2026.6.1 all of it is in ``state/openclaw.sqlite``. That also holds credentials, so only the tables
of jobs and runs are ever selected.
"""

import json
import os
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from acc_guard._checks.cron import documents
from acc_guard._checks.cron.job import part_of, stripped_text
from acc_guard._config.places import settings_path, state_folder
from acc_guard._records.codec import Json
from acc_guard._transcripts.databases import connect_read_only
from acc_guard._transcripts.source import UnreadableFile

_MAX_RUNS = 200
_MAX_LOG_BYTES = 2 * 2**20

# Rows stay behind when the setting `cron.store` changes, so only the store that was written last is read.
_JOBS = """
    SELECT job_id, job_json, state_json, coalesce(runtime_updated_at_ms, updated_at) FROM cron_jobs WHERE store_key =
    (SELECT store_key FROM cron_jobs ORDER BY coalesce(runtime_updated_at_ms, updated_at) DESC LIMIT 1)
"""
# The first releases with a database had a table for these runs alone. Later ones move its rows and drop it.
_RUNS = {
    "cron_run_logs": "SELECT entry_json, ts FROM cron_run_logs WHERE job_id = ? ORDER BY ts DESC LIMIT ?",
    "task_runs": """
        SELECT detail_json, ended_at FROM task_runs WHERE runtime = 'cron' AND source_id = ? AND ended_at IS NOT NULL
        ORDER BY ended_at DESC LIMIT ?
    """,
}


class StoredJobs:
    """Holds the jobs by their ids. Making it, or reading runs, raises UnreadableFile for a damaged store."""

    def __init__(self) -> None:
        state = state_folder()
        with _reading(path := settings_path()):
            settings = part_of(_document(path), "cron")
        self.scheduler_is_on = settings.get("enabled") is not False
        named = os.path.expanduser(stripped_text(settings.get("store")))  # noqa: PTH111  # Path's method raises.
        self._file, self._database = Path(named or state / "cron" / "jobs.json"), state / "state" / "openclaw.sqlite"
        in_database = dict(self._jobs_in_database())
        self._is_in_database = bool(in_database)
        self.jobs: dict[str, Json] = in_database or dict(self._jobs_in_file())

    def runs(self, id_: str) -> list[Json]:
        """Return the job's latest runs, the oldest first."""
        if self._is_in_database:
            rows = self._select(_RUNS, id_, _MAX_RUNS)
            return [{**run, "ts": ended} for text, ended in reversed(rows) if "status" in (run := _object(text))]
        path = self._file.parent / "runs" / f"{id_}.jsonl"
        with _reading(path):
            if Path(id_).name != id_ or not path.is_file():
                return []
            with path.open("rb") as log:
                log.seek(max(path.stat().st_size - _MAX_LOG_BYTES, 0))
                # A line that is cut off, or still being written, is passed over.
                return [run for line in log.readlines()[-_MAX_RUNS:] if "status" in (run := _object(line))]

    def _jobs_in_database(self) -> Iterator[tuple[str, Json]]:
        for id_, text, state, updated in self._select({"cron_jobs": _JOBS}):
            if job := _object(text):
                yield str(id_), {**job, "id": str(id_), "state": _object(state), "updatedAtMs": updated}

    def _jobs_in_file(self) -> Iterator[tuple[str, Json]]:
        with _reading(self._file):
            jobs = documents.jobs_in(_document(self._file) or [])
        with _reading(path := self._file.with_name(f"{self._file.name.removesuffix('.json')}-state.json")):
            states = part_of(_document(path), "jobs")
        for job in jobs:
            if isinstance(job, dict) and (id_ := stripped_text(job.get("id") or job.get("jobId"))):
                kept = part_of(states, id_)
                yield id_, {**job, **{key: kept[key] for key in ("state", "updatedAtMs") if key in kept}}

    def _select(self, queries: Mapping[str, str], *values: object) -> list[Any]:
        """Run the query of the first of these tables that exists."""
        with _reading(self._database):
            if not self._database.is_file():
                return []
            with closing(connect_read_only(self._database)) as connection:
                tables = (name for name in queries if connection.execute(f"PRAGMA table_info({name})").fetchall())
                return next((connection.execute(queries[table], values).fetchall() for table in tables), [])


def _document(path: Path) -> Json:
    text = documents.read_file(str(path)) if path.exists() else ""
    document = documents.json_copy(documents.parse_json(text)) if text.strip() else {}
    return document if isinstance(document, dict) else {"jobs": document}


def _object(text: Any) -> Json:
    with suppress(ValueError, TypeError, RecursionError):
        if isinstance(value := documents.json_copy(json.loads(text)), dict):
            return value
    return {}


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, sqlite3.Error) as error:
        raise UnreadableFile(path, str(error)) from None
