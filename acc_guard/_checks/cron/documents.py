"""Reads cron jobs and their logged runs from files, text or Python objects.

Bad input raises ValueError, with the place and the cause.
"""

import json
import os
import re
import stat
import sys
from collections.abc import Mapping
from datetime import date
from enum import Enum
from typing import Any

from acc_guard._text import decode, open_without_waiting

MAX_BYTES = 16 * 2**20
_MAX_DEPTH = 32
_MAX_JOBS = 2000
_TOO_DEEP = f"nested more than {_MAX_DEPTH} levels deep"
_TOO_LARGE = f"larger than {MAX_BYTES >> 20} MiB"


def parse_json(text: str, *, first_line: int = 1) -> Any:
    """Parse JSON, or JSON5 as OpenClaw's store allows."""
    text = text.removeprefix("\ufeff")
    if not text.strip():
        raise ValueError("it is empty")
    try:
        return json.loads(text)
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None
    except ValueError:
        return _parse_json5(text, first_line)


def _parse_json5(text: str, first_line: int) -> Any:
    import pyjson5

    try:
        return pyjson5.decode(text, _MAX_DEPTH)
    except pyjson5.Json5NestingTooDeep:
        raise ValueError(_TOO_DEEP) from None
    except pyjson5.Json5EOF:
        before, cause = text.rstrip(), "the JSON ends before all its quotes and brackets are closed"
    except pyjson5.Json5Exception as error:
        # The library gives the place only in its message.
        near = re.search(r"near (\d+)", str(error.message))
        before = text[: max(int(near[1]) - 1, 0)] if near else ""
        cause = f"not JSON or JSON5, at {text[len(before) : len(before) + 1]!r}"
    line, column = first_line + before.count("\n"), len(before) - before.rfind("\n")
    raise ValueError(f"line {line}, column {column}: {cause}")


def one_job(given: object) -> dict[str, Any]:
    """Return a copy, in plain JSON values, of a job that is a mapping, a pydantic model or JSON text."""
    if isinstance(given, str | bytes):
        if len(given) > MAX_BYTES:
            raise ValueError(_TOO_LARGE)
        given = parse_json(decode(given) if isinstance(given, bytes) else given)
    job = json_copy(given)
    if not isinstance(job, dict):
        raise ValueError(f"it is {'null' if job is None else f'of type {type(job).__name__}'}, not an object")
    # OpenClaw's own tool carries the job under this key.
    return job["job"] if isinstance(job.get("job"), dict) and "schedule" not in job else job


def json_copy(value: Any, depth: int = 0) -> Any:
    """Return a copy in plain JSON values. Raises ValueError for what JSON cannot hold."""
    if depth > _MAX_DEPTH:
        raise ValueError(_TOO_DEEP)
    if isinstance(value, Enum):
        return json_copy(value.value, depth + 1)
    if isinstance(value, int | float) and not abs(value) < 1e308:
        raise ValueError("it holds NaN or Infinity, which JSON lacks")
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Mapping):
        return {str(key): json_copy(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [json_copy(item, depth + 1) for item in value]
    if isinstance(value, date):
        return value.isoformat()
    if callable(getattr(value, "model_dump", None)) and not isinstance(value, type):
        return json_copy(value.model_dump(mode="json", by_alias=True, exclude_none=True), depth + 1)
    raise ValueError(f"JSON cannot hold a value of type {type(value).__name__}")


def jobs_in(document: Any) -> list[Any]:
    """Return the jobs of a document that is one job, a list, a store or a listing."""
    jobs = document.get("jobs", [document]) if isinstance(document, dict) else document
    if not isinstance(jobs, list):
        raise ValueError('expected a job, a list of jobs, or an object with such a list under "jobs"')
    if len(jobs) > _MAX_JOBS:
        raise ValueError(f"more than {_MAX_JOBS} jobs")
    return jobs


def with_jobs(document: Any, jobs: list[Any]) -> Any:
    """Return the document in its own form, with other jobs."""
    if isinstance(document, list):
        return jobs
    return {**document, "jobs": jobs} if "jobs" in document else jobs[0]


def runs_in(text: str) -> list[dict[str, Any]]:
    """Return the runs of a log that has one on each line, of a list, or of the output of ``cron runs``."""
    numbered = enumerate(text.split("\n"), 1)
    lines = [(number, line) for number, line in numbered if line.strip() and not line.startswith(("//", "#"))]
    if all(line.startswith("{") for _, line in lines[:2]) and (not lines or lines[0][1].rstrip().endswith("}")):
        documents = [parse_json(line, first_line=number) for number, line in lines]
    else:
        documents = [parse_json(text)]
    runs: list[Any] = []
    for document in documents:
        entries = document.get("entries", document) if isinstance(document, dict) else document
        runs += entries if isinstance(entries, list) else [entries]
    for number, run in enumerate(runs, 1):
        if not isinstance(run, dict) or not ("status" in run or "action" in run):
            raise ValueError(f"entry {number} is no run, since it has no `status`")
    return [json_copy(run) for run in runs]


def read_file(file: str) -> str:
    """Return the text of a file, or of standard input for ``-``, and never wait for a named pipe.

    Raises OSError or ValueError.
    """
    if file == "-":
        if sys.stdin is None:
            raise ValueError("it is closed")
        data = sys.stdin.buffer.read(MAX_BYTES + 1)
    else:
        with open(os.path.expanduser(file), "rb", opener=open_without_waiting) as stream:  # noqa: PTH111  # Path's raises.
            if not stat.S_ISREG(os.fstat(stream.fileno()).st_mode):
                raise ValueError("not a regular file; to read a pipe, give - and send it to standard input")
            data = stream.read(MAX_BYTES + 1)
    if data.startswith(b"SQLite format 3"):
        raise ValueError("a database; give the output of `openclaw cron list --all --json` instead")
    if len(data) > MAX_BYTES:
        raise ValueError(_TOO_LARGE)
    return decode(data)
