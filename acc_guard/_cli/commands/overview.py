"""Defines the commands that sum up a store: for a person (``status``, ``report``) and for an agent (``brief``,
``recall``).
"""

from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Iterable
from itertools import filterfalse
from typing import get_args

from acc_guard import _clock
from acc_guard._cli import wording
from acc_guard._cli.commands import Command
from acc_guard._cli.commands.growth import earlier_names
from acc_guard._cli.commands.writes import unknown_writes
from acc_guard._cli.context import Context
from acc_guard._cli.options import add_limit, add_run_scope, add_scope, page_path, positive_int, read_input, write_page
from acc_guard._cli.screen import Screen
from acc_guard._cli.streams import tell
from acc_guard._cli.to_do import is_feedback, things_to_do
from acc_guard._failures import escape
from acc_guard._guard import views
from acc_guard._memory import tables
from acc_guard._memory.growth import profile
from acc_guard._records.codec import Json, to_json
from acc_guard._records.episode import REFUSED_CALL, REPAIRED, WOULD_ACT, Act, Episode
from acc_guard._records.errors import ConfigError, InputError
from acc_guard._records.failure import Category
from acc_guard._records.pattern import Pattern, Severity
from acc_guard._records.turn import QUEUE, WAITING
from acc_guard._store.task_counts import tasks_by_day
from acc_guard._text import counted, decode_prose

_TOP_IN_STATUS = 5


class Status(Command):
    example = "acc-guard status"
    json_fields = """
        unknown_writes {total, writes [<write>] (the latest ten), error} (total is null when the ledger cannot be
        read), store, store_exists, workspace, agent (null with team_mode and no agent named), earlier_names,
        server_lost_data, patterns {total (the active ones), resolved, regressions, by_severity, by_category}, calls
        {healed, escalated, refused} (a call that met two failures counts twice), fixes and rules {total, by_status},
        episodes {total}, corrections {waiting}, top_patterns [<pattern>], awaiting_approval [<fix>], to_do [{kind,
        text, detail, commands}] (at most five, the most pressing first), mode, would_have {total, by_act, examples
        [{act, what, tool, scope, at}] (the latest of each act)} (what the guard left undone while it only observed),
        repairs {total, by_tool} (calls whose name or form was repaired before they could fail, of the kept episodes)
    """

    def add_arguments(self, parser: ArgumentParser) -> None:
        add_scope(parser)

    def run(self, context: Context, arguments: Namespace) -> Json:
        _warn_of_faults(context)
        names = earlier_names(context) if context.agent else []
        is_lost = bool(context.replica and context.replica.has_lost_data)
        patterns = context.repository.patterns()
        result = {**_totals(context, patterns), "earlier_names": names, "server_lost_data": is_lost}
        active = [pattern for pattern in patterns if not pattern.resolved_at]
        return {**result, "to_do": things_to_do(context.repository, result, active)}

    def show(self, screen: Screen, result: Json) -> None:
        """Print at most 24 lines, which is a small terminal's screen."""
        for number, thing in enumerate(result["to_do"], 1):
            screen.line(f"{number}. {thing['text']}", style="bold")
            screen.line(thing["detail"], indent=3)
            for command in thing["commands"]:
                screen.command(command, indent=3)
        if not result["to_do"]:
            no_store = f"There is no store yet; {wording.FIRST_FAILURE}."
            screen.say("Nothing needs you." if result["store_exists"] else no_store)
        screen.gap()
        if undone := wording.undone(result):
            screen.field("Observing", f"it would have made {undone}")
            # The things to do come first on a small screen.
            for example in result["would_have"]["examples"][: 2 * (5 - len(result["to_do"]))]:
                screen.line(f"It would {example['what']}", indent=3)
        if result["store_exists"]:
            screen.field("Patterns", _total(result["patterns"], "by_severity"))
            screen.field("Calls", f"{result['repairs']['total']} repaired, " + wording.calls(result["calls"]))
            screen.field("Fixes", _total(result["fixes"], "by_status"))
            screen.field("Rules", _total(result["rules"], "by_status"))
        screen.field("Store", result["store"], whole=True)
        screen.field("Workspace", result["workspace"], whole=True)
        screen.field("Agent", result["agent"], whole=True)


def _warn_of_faults(context: Context) -> None:
    """Warn of faults in the rules or the delivery policy that would affect calls.

    A store that cannot be read at all is the command's own error, and needs a warning only if it stops calls.
    """
    if (rules := context.repository.rule_table.in_force()) and rules.fault and (rules.is_read or not rules.is_whole):
        tell(f"warning: {rules.fault}")
    if policy := context.repository.settings.openclaw.delivery_policy:
        from acc_guard._checks.delivery.policy import load_policy

        try:
            load_policy(policy, context.places.workspace)
        except ConfigError as fault:
            tell(f"warning: {fault}")


def _totals(context: Context, all_patterns: list[Pattern]) -> Json:
    """Return the figures that ``status`` and the report share."""
    patterns = [pattern for pattern in all_patterns if not pattern.resolved_at]
    mistakes, rules = list(filterfalse(is_feedback, patterns)), context.repository.rule_table.all()
    severities = [*(pattern.severity for pattern in mistakes), *[Severity.NORMAL] * (len(patterns) - len(mistakes))]
    turns = context.repository.turns.scan(tables.TURNS)
    fixes = views.without_copies(views.of_fixes(context.repository.fix_table.all()))
    calls = {name: sum(getattr(p, name) for p in all_patterns) for name in ("healed", "escalated", "refused")}
    episodes, undone, repairs = 0, [], Counter[str | None]()
    for episode in filter(context.shows, context.repository.episodes):
        if (episode.kind, episode.text) == ("event", WOULD_ACT):
            undone.append(episode)
        elif (episode.kind, episode.text) == ("event", REPAIRED):
            repairs[episode.tool] += 1
        elif (episode.kind, episode.text) == ("event", REFUSED_CALL):
            calls["refused"] += 1
        else:
            episodes += 1
    return {
        "unknown_writes": unknown_writes(context),
        "mode": context.repository.settings.mode,
        "would_have": _would_have(undone),
        "repairs": {"total": repairs.total(), "by_tool": dict(repairs.most_common())},
        "store": context.places.store_name,
        "store_exists": context.store_exists,
        "workspace": str(context.places.workspace),
        "agent": context.agent and context.places.name,
        "patterns": {
            "total": len(patterns),
            "resolved": len(all_patterns) - len(patterns),
            "regressions": sum(bool(pattern.regressions) for pattern in mistakes),
            "by_severity": _count(reversed(Severity), severities),
            "by_category": _count(Category, (pattern.category for pattern in patterns)),
        },
        "calls": calls,
        "fixes": {"total": len(fixes), "by_status": _count(views.FIX_STATUSES, (fix["status"] for fix in fixes))},
        "rules": {"total": len(rules), "by_status": _count(views.RULE_STATUSES, (rule.status for rule in rules))},
        "episodes": {"total": episodes},
        "corrections": {"waiting": min(sum(turn.status == WAITING for turn in turns), QUEUE)},
        "top_patterns": [views.of_pattern(pattern) for pattern in mistakes[:_TOP_IN_STATUS]],
        "awaiting_approval": [fix for fix in fixes if fix["status"] == "hint" and fix["approvable"]],
    }


def _would_have(events: list[Episode]) -> Json:
    latest = {event.outcome: event for event in events}
    examples = [
        {"act": act, "what": str(each.data.get("what")), "tool": each.tool, "scope": each.scope, "at": to_json(each.at)}
        for act in get_args(Act)
        if (each := latest.get(act))
    ]
    return {"total": len(events), "by_act": _count(get_args(Act), (e.outcome for e in events)), "examples": examples}


def _count(names: Iterable[str], found: Iterable[str]) -> dict[str, int]:
    counts = Counter(found)
    return {str(name): counts[name] for name in names}


def _total(counts: Json, by: str) -> str:
    return f"{counts['total']} ({wording.breakdown(counts[by])})" if counts["total"] else "0"


_REPORT_FILE = "acc-guard-report.html"
_TOP_IN_REPORT = 10
_ONLY_IN_STATUS = ("workspace", "episodes", "corrections", "top_patterns", "awaiting_approval")


class Report(Command):
    example = "acc-guard report progress.html"
    json_fields = """
        file, generated_at, failures {total, repeats}, trend {direction (better, worse, steady or null), days, recent
        <sums>, before <sums> (null when it is too early); both also have tasks and failed_tasks}, history {<sums>,
        kept_days, period_days, periods [{from, to, <sums>}]}, history_is_elsewhere (whether only another agent has
        one), top_patterns (each as in `patterns show`), blocked_deliveries {total, patterns [<pattern>]};
        mode, would_have, repairs, unknown_writes, store, store_exists, agent, patterns, calls, fixes and rules as in
        `status`; memory, palace and profile as in those commands of `memory`
    """

    def add_arguments(self, parser: ArgumentParser) -> None:
        help_text = f"where to write it, or - for standard output; default: {_REPORT_FILE}"
        parser.add_argument("file", metavar="FILE", nargs="?", default=_REPORT_FILE, help=help_text)
        add_scope(parser)

    def run(self, context: Context, arguments: Namespace) -> Json | None:
        from acc_guard._cli.report import report_page

        path = page_path(arguments.file, with_json=arguments.json)
        figures = _report_figures(context)
        write_page(path, report_page(figures))
        return {"file": str(path), **figures} if path else None

    def show(self, screen: Screen, result: Json) -> None:
        from acc_guard._cli.report import in_words

        screen.field("Warning", result["unknown_writes"]["error"])
        if total := result["unknown_writes"]["total"]:
            screen.say(f"{counted(total, 'write waits', 'writes wait')} to be settled; see `acc-guard writes`.")
        screen.say(". ".join(in_words(result)))
        screen.field("Page", result["file"], whole=True)


def _report_figures(context: Context) -> Json:
    from acc_guard._cli.commands.memory import MemoryStatus
    from acc_guard._cli.commands.palace import ShowPalace
    from acc_guard._cli.commands.patterns import pattern_details
    from acc_guard._cli.report import trend

    repository, now = context.repository, _clock.current.now()
    all_patterns = repository.patterns()
    totals = _totals(context, all_patterns)
    active = [pattern for pattern in all_patterns if not (pattern.resolved_at or is_feedback(pattern))]
    deliveries = [pattern for pattern in all_patterns if pattern.tool == "check:delivery"]
    counts = [pattern.count for pattern in all_patterns]
    kept_days = repository.settings.storage.episode_days
    tasks = tasks_by_day(context.places.store, repository.records, context.agent)
    episodes = filter(context.shows, repository.episodes)
    over_time = trend.history_and_trend(episodes, all_patterns, tasks, now, kept_days)
    # This is a second pass over the episodes, so it is made only where the page would otherwise be silent.
    hidden = () if over_time["history"]["total"] else filterfalse(context.shows, repository.episodes)
    return {
        "generated_at": to_json(now),
        **{name: figure for name, figure in totals.items() if name not in _ONLY_IN_STATUS},
        "failures": {"total": sum(counts), "repeats": sum(count - 1 for count in counts if count)},
        **over_time,
        "history_is_elsewhere": trend.holds_a_failure(hidden, now, kept_days),
        "top_patterns": [pattern_details(context, pattern) for pattern in active[:_TOP_IN_REPORT]],
        "blocked_deliveries": {
            "total": len(deliveries),
            "patterns": [views.of_pattern(pattern) for pattern in deliveries[:_TOP_IN_REPORT]],
        },
        "memory": MemoryStatus().run(context, Namespace()),
        "palace": ShowPalace().run(context, Namespace(room=None)),
        "profile": profile(repository, context.places.agent, writes=False),
    }


class Brief(Command):
    example = "acc-guard brief --max-chars 1000"
    json_fields = "text, items [{section, id, text}], complete (false when an item did not fit)"

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--max-chars", metavar="N", type=positive_int, help="default: briefing.max_chars, 2000")
        parser.add_argument("--tool", metavar="NAME", action="append", help="leave out other tools; may be repeated")
        add_scope(parser, "whose briefing; default: owner")

    def run(self, context: Context, arguments: Namespace) -> Json:
        from acc_guard._memory.briefing import compose

        briefing = compose(context.repository, arguments.max_chars, arguments.tool, agent=context.places.agent)
        return {
            "text": str(briefing),
            "items": [{"section": item.section, "id": item.id, "text": item.text} for item in briefing.items],
            "complete": briefing.complete,
        }

    def show(self, screen: Screen, result: Json) -> None:
        """Print the briefing unwrapped, and nothing when it is empty, since it goes into a prompt."""
        if result["text"]:
            print(result["text"])


_MAX_ERROR_BYTES = 1_000_000
_MAX_HITS = 1000


class Recall(Command):
    example = 'acc-guard recall "HTTP 429 Too Many Requests"'
    details = "An error's earlier fixes come first, and then what `memory search` finds."
    json_fields = """
        lessons, fixes [{id, tool, status, description}], files_indexed, hits [{file, line, text, has_fix, best,
        superseded, scope}], passed_over [{place, reason}]
    """

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("error", metavar="TEXT", nargs="+", help="an error or a question; - for standard input")
        add_limit(parser, "only the first N hits", 5)
        add_run_scope(parser, "only what this scope may read; default: all scopes")

    def run(self, context: Context, arguments: Namespace) -> Json:
        from acc_guard._guard.recall import recall

        return recall(context.memory, _error_text(arguments.error), min(arguments.limit, _MAX_HITS))

    def show(self, screen: Screen, result: Json) -> None:
        hits, files, skipped = result["hits"], result["files_indexed"], result["passed_over"]
        if is_known := result["fixes"] or result["lessons"]:
            screen.heading("In the store")
        for fix in result["fixes"]:
            screen.say(f"Fix {fix['id']} for `{fix['tool']}` ({fix['status']}): {fix['description']}", indent=2)
        for lesson in result["lessons"]:
            screen.say(f"Lesson: {lesson}", indent=2)
        if not (files or is_known or hits):
            screen.say("There is nothing to search: no text file lies under the setting evidence.roots.")
        elif not (is_known or any(hit["best"] for hit in hits)):
            screen.say(f"No earlier fix found in {counted(files, 'file')}.")
        for hit in hits:
            kind = "best fix" if hit["best"] else "fix" if hit["has_fix"] else "related"
            place = escape.line(hit["file"]) + (f":{hit['line']}" if hit["line"] else "")
            scope = f", scope {escape.line(hit['scope'])}" if "scope" in hit else ""
            screen.heading(f"{place} ({'superseded' if hit['superseded'] else kind}{scope})")
            screen.say(escape.line(hit["text"]), indent=2)
        screen.passed_over([{name: escape.line(text) for name, text in each.items()} for each in skipped], len(skipped))


def _error_text(words: list[str]) -> str:
    text = decode_prose(read_input("-", _MAX_ERROR_BYTES)) if words == ["-"] else " ".join(words)
    if not text.strip():
        raise InputError(f"{'standard input' if words == ['-'] else 'TEXT'}: empty; give the error's text")
    return text
