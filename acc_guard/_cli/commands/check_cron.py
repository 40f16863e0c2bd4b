"""``acc-guard check cron``."""

from __future__ import annotations

import json
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator
from datetime import datetime
from typing import TYPE_CHECKING, Any, TypeVar

from acc_guard._checks.cron import documents
from acc_guard._checks.cron.job import GENERATIONS, next_times, part_of, text_of
from acc_guard._checks.cron.times import instant_of, spelled
from acc_guard._cli import verdicts
from acc_guard._cli.streams import tell
from acc_guard._failures.redact import redact
from acc_guard._guard import views
from acc_guard._guard.check_cron import Inspection, inspect_jobs
from acc_guard._records.errors import InputError
from acc_guard._records.verdict import Verdict

if TYPE_CHECKING:
    from acc_guard._cli.context import Context
    from acc_guard._cli.screen import Screen
    from acc_guard._records.codec import Json

T = TypeVar("T")

is_offline = True  # A verdict must not depend on a server.


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="FILE", help="a job, a list, jobs.json or `cron list --json` output; - for standard input")
    add("--strict", action="store_true", help="each job must produce and deliver content")
    add("--generation", choices=GENERATIONS, help="OpenClaw's format; default: inferred from each job, else the newest")
    add("--fix", action="store_true", help="print the corrected JSON, and the findings on standard error")
    add("--runs", metavar="FILE", action="append", default=[], help="a run log or `cron runs` output; may be repeated")
    add("--now", metavar="TIME", help="judge as of this ISO time; without an offset it is UTC")


def run(context: Context, arguments: Namespace) -> Json:
    if [arguments.file, *arguments.runs].count("-") > 1:
        raise InputError("standard input can hold only one of the files")
    now = _now(arguments.now)
    document, entries = _load(arguments.file, _jobs)
    runs = [run for file in arguments.runs for run in _load(file, documents.runs_in)]
    listing = document if isinstance(document, dict) else {}
    if listing.get("hasMore"):
        tell("warning: this is one page of a longer list, and only its jobs are checked")
    options = {"strict": arguments.strict, "generation": arguments.generation, "now": now}
    previews = part_of(listing, "deliveryPreviews")
    inspections = inspect_jobs(verdicts.core_for(context), entries, runs=runs, previews=previews, **options)
    jobs = list(map(_view, inspections))
    ids = {job["id"] for job in jobs}
    if runs and None not in ids and not any(run.get("jobId") is None or str(run["jobId"]) in ids for run in runs):
        tell("warning: --runs: no run belongs to any of these jobs")
    findings = [{**finding, "job": index} for index, job in enumerate(jobs) for finding in job["findings"]]
    result = {"check": "cron", "ok": all(job["ok"] for job in jobs), "findings": findings, "jobs": jobs}
    if arguments.fix:
        mended = [job["corrected"] or entry for job, entry in zip(jobs, entries, strict=True)]
        result["corrected"] = documents.with_jobs(document, mended) if all(map(_can_be_saved, jobs)) else None
    return result


def show(screen: Screen, result: Json) -> None:
    if "corrected" in result:
        _show_fix(result)
        return
    jobs = result["jobs"]
    for number, job in enumerate(jobs, 1):
        screen.say(f"{_title(job, number)}: {'passed' if job['ok'] else 'failed'}")
        screen.field("generation", job["generation"], indent=2)
        screen.field("next", ", ".join(job["next"]), indent=2)
        verdicts.show_findings(screen, job)
        screen.gap()
    failed = sum(not job["ok"] for job in jobs)
    screen.say(f"{len(jobs) - failed} passed, {failed} failed." if jobs else "The file holds no jobs.")
    if any(job["corrected"] for job in jobs) and all(map(_can_be_saved, jobs)):
        screen.say("--fix prints the corrected JSON.")


def _show_fix(result: Json) -> None:
    """Standard output holds only what can be saved."""
    for number, job in enumerate(result["jobs"], 1):
        for fate, finding in _fates(job):
            tell(f"{_title(job, number)}: {fate}: {finding['code']}: {finding['message']} {finding['remedy']}")
    if result["corrected"] is None:
        tell("nothing is printed, since an error above needs your decision; mend it and run --fix again")
        return
    text = json.dumps(result["corrected"], indent=2, ensure_ascii=False)
    # The stream would write what it cannot encode with escapes that JSON lacks, and a terminal obeys controls.
    is_safe = (sys.stdout.encoding or "").lower() == "utf-8" and text.replace("\n", "").isprintable()
    print(text if is_safe else json.dumps(result["corrected"], indent=2))


def _fates(job: Json) -> Iterator[tuple[str, Json]]:
    """Each finding of the job as given, then those that only the mended job has."""
    left, told = {finding["code"] for finding in job["remaining"]}, set()
    for finding in job["findings"]:
        if job["corrected"] and (finding["fixed"] or finding["code"] not in left):
            yield "mended", finding
        else:
            told.add((finding["code"], finding["message"]))
            yield finding["level"], finding
    for finding in job["remaining"]:
        if (finding["code"], finding["message"]) not in told:
            yield f"{finding['level']} after mending", finding


def _can_be_saved(job: Json) -> bool:
    return bool(job["ok"] or job["corrected"])


def _title(job: Json, number: int) -> str:
    return str(job["name"] or job["id"] or f"Job {number}")


def _view(inspection: Inspection) -> Json:
    job = inspection.job
    return {
        "id": (job.id or None) if job else None,
        "name": (redact(text_of(job.given.get("name")), limit=200) or None) if job else None,
        "generation": job.generation if job else None,
        **views.of_verdict(inspection.verdict),
        "next": [spelled(instant) for instant in next_times(job)] if job else [],
        "corrected": inspection.corrected,
        "remaining": views.of_verdict(Verdict("cron", inspection.remaining))["findings"],
    }


def _jobs(text: str) -> tuple[Any, list[Any]]:
    document = documents.plain(documents.parse(text))
    return document, documents.jobs_in(document)


def _load(file: str, interpret: Callable[[str], T]) -> T:
    name = "standard input" if file == "-" else file or '""'
    try:
        return interpret(documents.read(file))
    except OSError as error:
        raise InputError(f"{name}: {error.strerror}") from None
    except ValueError as error:
        raise InputError(f"{name}: {error}") from None


def _now(text: str | None) -> datetime | None:
    if text is None:
        return None
    instant = instant_of(text, lenient=True)
    if instant is None or not 2000 <= instant.year < 3000:
        raise InputError(f"--now: {text!r} is not a time such as 2026-10-01T09:00:00Z")
    return instant
