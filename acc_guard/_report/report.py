"""The page of a store: the answer first, then what backs it."""

from collections.abc import Callable

from acc_guard._plural import number
from acc_guard._records.codec import Json
from acc_guard._report import charts, memory, patterns, swatches, timeline, verdict, writes
from acc_guard._report.history import unhealed
from acc_guard._report.markup import Content, Html, prose, stored, tag
from acc_guard._report.page import badge, card, day, days, document, fields, hero, note, percent, section, tiles
from acc_guard._report.swatches import Series

_CAVEATS = (
    "Unhealed means escalated, corrected by a user, or logged. "
    "Successes are not recorded, so less work also shows as fewer failures."
)
_FIRST_STEPS = {
    "Guard a tool": "Put `@self_heal` on a function, or give a LangChain agent `GuardMiddleware()`.",
    "Guard a host": "Run `acc-guard install claude-code` or `acc-guard install openclaw`.",
    "Start from your logs": "`acc-guard audit PATH --learn` keeps the failures of runs that you have made already.",
}


def report_page(figures: Json) -> str:
    whose = ("Agent ", stored(figures["agent"], 80)) if figures["agent"] else "Every agent"
    made = figures["generated_at"]
    if figures["failures"]["total"] or figures["history"]["total"]:
        body: Content = _over_time(figures["history"], whose), _all_time(figures), patterns.sections(figures)
    else:
        body = _first_steps(figures)
    trend = figures["trend"]
    glance = _glance(trend) if figures["history"]["total"] else None
    return document(
        "report",
        (whose, f" · {day(made)}, {made[11:16]} UTC"),
        writes.inbox(figures["unknown_writes"]),
        hero("Are our agents getting better?", *verdict.in_words(figures), glance, state=trend["direction"]),
        body,
        memory.sections(figures),
        footer=("Store: ", stored(figures["store"])),
    )


def _glance(trend: Json) -> Content:
    measures: dict[str, Callable[[Json], str]] = {
        "Unhealed": lambda sums: f"{unhealed(sums):,}",
        "All failures": lambda sums: f"{sums['total']:,}",
        "Healed": lambda sums: percent(sums["by_outcome"]["healed"], sums["total"]),
        "Repeats": lambda sums: percent(sums["repeats"], sums["total"]),
    }
    recent, before = trend["recent"], trend["before"]
    has_before = before and before["total"]
    return (
        tag("h2", f"The last {trend['days']} days" + f", against the {trend['days']} before" * bool(has_before)),
        tiles((label, of(recent), f"was {of(before)}" if has_before else "") for label, of in measures.items()),
        note(_CAVEATS),
    )


def _over_time(history: Json, whose: Content) -> Content:
    if not (periods := history["periods"]):
        return None
    step = history["period_days"]
    bar = "a day" if step == 1 else f"the {step} days up to its date"
    period = (
        whose,
        f" · {days(periods[0]['from'], periods[-1]['to'])} · a bar is {bar}, in UTC",
        f" · episodes are kept for {history['kept_days']:g} days",
    )
    # The unhealed lie on the axis, where their heights can be compared.
    outcomes = {name: swatches.OUTCOMES[name] for name in ("escalated", "reported", "healed")}
    return section(
        "Failures over time",
        period,
        card("By outcome", timeline.columns(history, "by_outcome", outcomes)),
        card("By class", timeline.columns(history, "by_category", swatches.CLASSES)),
    )


def _all_time(figures: Json) -> Html:
    total, repeats, found = figures["failures"]["total"], figures["failures"]["repeats"], figures["patterns"]
    calls = [(series, figures["calls"][name]) for name, series in swatches.CALLS.items()]
    firsts = [(Series("First of its kind", "blue"), total - repeats), (Series("Repeat", "amber"), repeats)]
    standing = {"active": found["total"], "resolved": found["resolved"], "regression": found["regressions"]}
    return section(
        "All time",
        "Every agent on this store · with failed checks and refusals, which leave no episode",
        card("How failed calls ended", charts.shares(calls), note("A refused call was stopped before it ran.")),
        card(
            "Share of repeats",
            charts.shares(firsts),
            note(f"{number(total, 'failure')}, each counted once in a task."),
        ),
        card(
            "What was learned",
            fields(
                ("Patterns", _counts(standing)),
                ("Fixes", _counts(figures["fixes"]["by_status"])),
                ("Rules", _counts(figures["rules"]["by_status"])),
            ),
        ),
    )


def _counts(by_status: Json) -> Content:
    shown = [tag("span", tag("b", f"{n:,}"), " ", badge(name), class_="count") for name, n in by_status.items() if n]
    return shown or tag("span", "None yet", class_="muted")


def _first_steps(figures: Json) -> Html:
    missing = "There is no store here yet. If you expected one, name it with `--store` or `--workspace`."
    steps = (card(title, tag("p", prose(text))) for title, text in _FIRST_STEPS.items())
    return section("Getting started", None if figures["store_exists"] else prose(missing), steps)
