"""Defines the commands that check an answer, a delivery or a cron job.

They ask no shared store's server, so that a verdict never depends on one.
"""

import json
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from datetime import datetime
from typing import TYPE_CHECKING

from acc_guard._checks.cron import documents
from acc_guard._checks.cron.job import GENERATIONS, next_times, part_of, stripped_text
from acc_guard._checks.cron.times import instant_of, iso_text
from acc_guard._cli.commands import Command
from acc_guard._cli.context import Context
from acc_guard._cli.options import add_repeated, errors_named, expanded, read_input, read_text
from acc_guard._cli.screen import Screen
from acc_guard._cli.streams import tell
from acc_guard._failures.redact import redact
from acc_guard._guard import views
from acc_guard._records.codec import Json
from acc_guard._records.errors import InputError
from acc_guard._records.verdict import Verdict

if TYPE_CHECKING:
    from acc_guard._checks.cron.review import Review

_MAX_ANSWER_BYTES = 10_000_000


class CheckDone(Command):
    example = "acc-guard check done answer.md --expect report.pdf"
    json_fields = "check, ok, outcome, findings [<finding>], checklist. See schemas/verdict.schema.json."
    is_offline = True

    def add_arguments(self, parser: ArgumentParser) -> None:
        add = parser.add_argument
        add("file", metavar="FILE", help="the answer, or a checklist in JSON; - for standard input")
        add_repeated(parser, "--expect", "PATH", "a file or glob that must exist")
        add("--require-checklist", action="store_true", help="fail without a DONE_CHECKLIST block")

    def run(self, context: Context, arguments: Namespace) -> Json:
        from acc_guard._guard.check_done import check_done, contract_from

        core = context.core()
        contract = contract_from(core, arguments.expect, arguments.require_checklist)
        verdict = check_done(core, read_text(arguments.file, _MAX_ANSWER_BYTES), contract, None)
        checklist = verdict.checklist
        return {**views.of_verdict(verdict), "checklist": checklist and views.of_checklist(checklist)}

    def show(self, screen: Screen, result: Json) -> None:
        undecided = "Not proven." if result["findings"] else "Nothing to check."
        screen.say(f"{result['outcome'].capitalize()}." if result["outcome"] else undecided)
        screen.findings(result["findings"])


_MAX_DELIVERY_BYTES = 50_000_000


class CheckDelivery(Command):
    example = "acc-guard check delivery report.md --policy daily-report"
    json_fields = "check, ok, outcome, findings [<finding>]. See schemas/verdict.schema.json."
    is_offline = True

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("files", metavar="FILE", nargs="+", help="what is to be sent, or - for standard input")
        parser.add_argument("--policy", metavar="POLICY", help="a JSON or TOML file, or a preset: daily-report")
        parser.add_argument("--method", metavar="NAME", help="how it will be sent")
        parser.add_argument("--audit", action="store_true", help="a model of ACC_MODELS must approve it too")

    def run(self, context: Context, arguments: Namespace) -> Json:
        from acc_guard._guard.check_delivery import ModelAudit, check_delivery

        files = dict.fromkeys(arguments.files)
        items = [read_input(file, _MAX_DELIVERY_BYTES) if file == "-" else expanded(file) for file in files]
        policy = arguments.policy and expanded(arguments.policy)
        audit = ModelAudit(by_guard=True) if arguments.audit else None
        verdict = check_delivery(context.core(), items, policy, method=arguments.method, audit=audit)
        return views.of_verdict(verdict)

    def show(self, screen: Screen, result: Json) -> None:
        screen.say("Fit to send." if result["ok"] else "Not fit to send.")
        screen.findings(result["findings"])


class CheckCron(Command):
    example = "acc-guard check cron jobs.json --strict"
    json_fields = "check, ok, findings, jobs, and with --fix corrected. See schemas/cron-report.schema.json."
    is_offline = True

    def add_arguments(self, parser: ArgumentParser) -> None:
        add = parser.add_argument
        add("file", metavar="FILE", help="a job, a list, jobs.json or `cron list --json` output; - for standard input")
        add("--strict", action="store_true", help="each job must produce and deliver content")
        add("--generation", choices=GENERATIONS, help="OpenClaw's format; default: each job's own, else the newest")
        add("--fix", action="store_true", help="print the corrected JSON, and the findings on standard error")
        add_repeated(parser, "--runs", "FILE", "a run log or `cron runs` output")
        add("--now", metavar="TIME", help="judge as of this ISO time; without an offset it is local")

    def run(self, context: Context, arguments: Namespace) -> Json:
        from acc_guard._guard.check_cron import inspect_jobs

        if [arguments.file, *arguments.runs].count("-") > 1:
            raise InputError("standard input can hold only one of the files")
        now = _parse_now(arguments.now)
        with errors_named(arguments.file, ValueError):
            document = documents.json_copy(documents.parse_json(documents.read_file(arguments.file)))
            entries = documents.jobs_in(document)
        runs = []
        for file in arguments.runs:
            with errors_named(file, ValueError):
                runs += documents.runs_in(documents.read_file(file))
        listing = document if isinstance(document, dict) else {}
        if listing.get("hasMore"):
            tell("warning: this is one page of a longer list, and only its jobs are checked")
        options = {"strict": arguments.strict, "generation": arguments.generation, "now": now}
        previews = part_of(listing, "deliveryPreviews")
        inspections = inspect_jobs(context.core(), entries, runs=runs, previews=previews, **options)
        jobs = list(map(_job_json, inspections))
        ids = {job["id"] for job in jobs}
        if runs and None not in ids and not any(run.get("jobId") is None or str(run["jobId"]) in ids for run in runs):
            tell("warning: --runs: no run belongs to any of these jobs")
        findings = [{**finding, "job": index} for index, job in enumerate(jobs) for finding in job["findings"]]
        result = {"check": "cron", "ok": all(job["ok"] for job in jobs), "findings": findings, "jobs": jobs}
        if arguments.fix:
            mended = [job["corrected"] or entry for job, entry in zip(jobs, entries, strict=True)]
            result["corrected"] = documents.with_jobs(document, mended) if all(map(_can_be_saved, jobs)) else None
        return result

    def show(self, screen: Screen, result: Json) -> None:
        if "corrected" in result:
            _show_fix(result)
            return
        jobs = result["jobs"]
        for position, job in enumerate(jobs, 1):
            screen.say(f"{_job_title(job, position)}: {'passed' if job['ok'] else 'failed'}")
            screen.field("generation", job["generation"], indent=2)
            screen.field("next", ", ".join(job["next"]), indent=2)
            screen.findings(job["findings"])
            screen.gap()
        failed = sum(not job["ok"] for job in jobs)
        screen.say(f"{len(jobs) - failed} passed, {failed} failed." if jobs else "The file holds no jobs.")
        if any(job["corrected"] for job in jobs) and all(map(_can_be_saved, jobs)):
            screen.say("--fix prints the corrected JSON.")


def _show_fix(result: Json) -> None:
    """Print the corrected jobs, and the findings on standard error, so that the output can be saved as it is."""
    for position, job in enumerate(result["jobs"], 1):
        for label, finding in _labelled_findings(job):
            tell(f"{_job_title(job, position)}: {label}: {finding['code']}: {finding['message']} {finding['remedy']}")
    if result["corrected"] is None:
        tell("nothing is printed, since an error above needs your decision; mend it and run --fix again")
        return
    text = json.dumps(result["corrected"], indent=2, ensure_ascii=False)
    # The stream would write what it cannot encode with escapes that JSON lacks, and a terminal obeys controls.
    is_safe = (sys.stdout.encoding or "").lower() == "utf-8" and text.replace("\n", "").isprintable()
    print(text if is_safe else json.dumps(result["corrected"], indent=2))


def _labelled_findings(job: Json) -> Iterator[tuple[str, Json]]:
    """Yield each finding of the job as it was given, and then those that only the mended job has, with labels."""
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


def _job_title(job: Json, position: int) -> str:
    return str(job["name"] or job["id"] or f"Job {position}")


def _job_json(inspection: "Review") -> Json:
    job = inspection.job
    return {
        "id": (job.id or None) if job else None,
        "name": (redact(stripped_text(job.given.get("name")), limit=200) or None) if job else None,
        "generation": job.generation if job else None,
        **views.of_verdict(Verdict("cron", inspection.findings)),
        "next": [iso_text(instant) for instant in next_times(job)] if job else [],
        "corrected": inspection.corrected,
        "remaining": views.of_verdict(Verdict("cron", inspection.remaining))["findings"],
    }


def _parse_now(text: str | None) -> datetime | None:
    if text is None:
        return None
    instant = instant_of(text, lenient=True)
    if instant is None or not 2000 <= instant.year < 3000:
        raise InputError(f"--now: {text!r} is not a time such as 2026-10-01T09:00:00Z")
    return instant
