"""Defines ``acc-guard audit``."""

from argparse import ArgumentParser, Namespace

from acc_guard._cli.audit import Audit, Learner
from acc_guard._cli.audit.findings import summary
from acc_guard._cli.audit.showing import audit_page, show_audit
from acc_guard._cli.commands import Command
from acc_guard._cli.context import Context
from acc_guard._cli.options import add_limit, page_path, write_page
from acc_guard._cli.progress import Progress
from acc_guard._cli.screen import Screen
from acc_guard._config.places import state_folder
from acc_guard._records.codec import Json
from acc_guard._records.errors import InputError
from acc_guard._transcripts import mining, project_files, reading, turns

_ROWS, _JSON_ROWS = 5, 100


class AuditRuns(Command):
    example = "acc-guard audit --html audit.html"
    json_fields = """
        files, files_without_calls, runs, first_seen, last_seen, calls {total, by_tool, unanswered, refused,
        feedback}, failures {total, by_tool, by_category}, patterns {total, top [{id, tool, signature, category,
        count, runs, example, fix, <place>}]}, repeats {within_runs, across_runs}, fixes {total, offered}, loops
        {total, spared, good_refused, good_after_end, stalls, top [{tool, spared, good_refused, <place>}]}, claims
        {checked, total, by_name, top [{name, text, <place>}]}, corrections {total, by_name, top, and the same under
        doubtful}, priorities [{kind (failure, correction or claim), name, problem, example, next_step, <place>}],
        lessons (their texts, best first), learned (null, or {patterns, fixes, corrections, doubtful}), html,
        passed_over [<skip>] (the first 100), passed_over_total
    """

    def add_arguments(self, parser: ArgumentParser) -> None:
        help_text = "files, folders, globs, or -; default: the sessions of coding agents in this project"
        parser.add_argument("paths", metavar="PATH", nargs="*", help=help_text)
        parser.add_argument("--learn", action="store_true", help="store the patterns, hints and corrections")
        add_limit(parser, f"the length of each list; default: {_ROWS}, or {_JSON_ROWS} with --json")
        parser.add_argument("--html", metavar="FILE", help="also write it as a page; - for standard output")

    def takes_in_files(self, arguments: Namespace) -> bool:
        return bool(arguments.learn)

    def run(self, context: Context, arguments: Namespace) -> Json | None:
        # Before the work, so that a bad name is refused with nothing learned.
        path = None if arguments.html is None else page_path(arguments.html, with_json=arguments.json)
        repository, paths = context.repository, arguments.paths or _own_transcripts(context)
        learner = Learner(repository, context.places.agent) if arguments.learn else None
        audit = Audit(repository.settings, cues=turns.active_cues(repository), learner=learner)
        with Progress() as progress:
            for file in reading.find(paths, progress):
                with reading.unless_named(file, arguments.paths, progress):
                    audit.read(file, progress)
        if not audit.findings.totals["files"]:
            cause = "; {path}: {reason}".format_map(progress.listed[0]) if progress.listed else ""
            raise InputError(f"no transcript in {', '.join(paths[:3])}{cause}")
        limit = arguments.limit or (_JSON_ROWS if arguments.json else _ROWS)
        result = {
            **summary(audit.findings, limit),
            "lessons": [lesson.text for lesson in audit.lessons()[:limit]],
            "learned": learner.learned if learner else None,
            "passed_over": progress.listed,
            "passed_over_total": progress.total,
            "html": path and str(path),
        }
        if arguments.html is None:
            return result
        write_page(path, audit_page(result))
        return result if path else None

    def show(self, screen: Screen, result: Json) -> None:
        show_audit(screen, result)


def _own_transcripts(context: Context) -> list[str]:
    """Return what ``mine`` reads by itself, and the sessions of coding agents in this project."""
    places = context.places
    found = mining.default_paths(context.repository.settings, places)
    if found := found + project_files.project_transcripts(places.workspace):
        return found
    raise InputError(
        f"{places.workspace}: this project has no transcript in {project_files.projects_folder()} (Claude Code) or "
        f"{state_folder()} (OpenClaw), nor of Codex or Gemini CLI; run this in the project's folder, or give a PATH"
    )
