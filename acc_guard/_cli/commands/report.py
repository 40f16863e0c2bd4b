"""``acc-guard report``."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from itertools import filterfalse
from typing import TYPE_CHECKING

from acc_guard import _clock
from acc_guard._cli import options, output, report
from acc_guard._cli.commands import memory_palace, memory_status, patterns_show, status
from acc_guard._cli.report import charts, report_page
from acc_guard._guard import views
from acc_guard._memory.growth import profile
from acc_guard._records.codec import to_json
from acc_guard._text import number

if TYPE_CHECKING:
    from acc_guard._cli.context import Context
    from acc_guard._cli.screen import Screen
    from acc_guard._records.codec import Json

_FILE = "acc-guard-report.html"
_TOP = 10
_FROM_STATUS = ("unknown_writes", "store", "store_exists", "agent", "patterns", "calls", "fixes", "rules")


def add_arguments(parser: ArgumentParser) -> None:
    help_ = f"where to write it, or - for standard output; default: {_FILE}"
    parser.add_argument("file", metavar="FILE", nargs="?", default=_FILE, help=help_)
    options.add_scope(parser)


def run(context: Context, arguments: Namespace) -> Json | None:
    path = output.page_path(arguments.file, with_json=arguments.json)
    figures = _figures(context)
    output.write_page(path, report_page(figures))
    return {"file": str(path), **figures} if path else None


def show(screen: Screen, result: Json) -> None:
    screen.field("Warning", result["unknown_writes"]["error"])
    if total := result["unknown_writes"]["total"]:
        screen.say(f"{number(total, 'write waits', 'writes wait')} to be settled; see `acc-guard writes`.")
    screen.say(". ".join(report.in_words(result)))
    screen.field("Page", result["file"], whole=True)


def _figures(context: Context) -> Json:
    repository, now = context.repository, _clock.current.now()
    ever = repository.patterns()
    totals = status.summary(context, ever)
    active = [pattern for pattern in ever if not pattern.resolved_at]
    deliveries = [pattern for pattern in ever if pattern.tool == "check:delivery"]
    counts = [pattern.count for pattern in ever]
    kept_days = repository.settings.storage.episode_days
    over_time = charts.figures(filter(context.shows, repository.episodes), ever, now, kept_days)
    # A second pass over the episodes, so only where the page would otherwise be silent.
    hidden = () if over_time["history"]["total"] else filterfalse(context.shows, repository.episodes)
    return {
        "generated_at": to_json(now),
        **{name: totals[name] for name in _FROM_STATUS},
        "failures": {"total": sum(counts), "repeats": sum(count - 1 for count in counts if count)},
        **over_time,
        "history_is_elsewhere": charts.holds_a_failure(hidden, now, kept_days),
        "top_patterns": [patterns_show.details(context, pattern) for pattern in active[:_TOP]],
        "blocked_deliveries": {
            "total": len(deliveries),
            "patterns": [views.of_pattern(pattern) for pattern in deliveries[:_TOP]],
        },
        "memory": memory_status.run(context, Namespace()),
        "palace": memory_palace.run(context, Namespace(room=None)),
        "profile": profile(repository, context.places.agent, writes=False),
    }
