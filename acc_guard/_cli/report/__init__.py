"""Draws the page of ``acc-guard report``.

It first says whether the agents are getting better, and then what backs that.

The trend compares the shares of tasks that had an unhealed failure, so more work alone changes nothing. Failed checks,
refusals and imported records appear only in the all-time figures.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator

from acc_guard._cli import wording
from acc_guard._cli.report import charts, page
from acc_guard._cli.report.charts import WEEK, has_rate
from acc_guard._cli.report.page import Content, Html, Series, badge, card, more, note, prose, quoted, section, tag
from acc_guard._memory.notes import BANDS
from acc_guard._records.codec import Json
from acc_guard._text import counted

_HEADLINES = {"better": "Getting better", "worse": "Getting worse", "steady": "No clear change"}
_CHANGES = {"better": "down from", "worse": "up from", "steady": "against"}
_NO_RATE = (
    "It is not known how much work that was. Tasks are counted in an agent's host and in `guard.task()`, "
    "and not for a tool that is called by itself."
)
_ELSEWHERE = (
    "Other agents on this store have recent failures. Report on one with `--agent NAME`, "
    "or on all with `ACC_GUARD_TEAM_MODE=true` and no agent named."
)


def in_words(figures: Json) -> tuple[str, str]:
    """Return a headline that says whether the agents are getting better, and the sentence that backs it."""
    trend, history = figures["trend"], figures["history"]
    if figures["history_is_elsewhere"]:
        return "No recent history for this agent", _ELSEWHERE
    if not history["total"]:
        if not figures["failures"]["total"]:
            return "No failure is recorded yet", "The first failure of a guarded tool starts this report."
        whose = "this agent has" if figures["agent"] else "there is"
        kept = f"no episode of a failure from the last {history['kept_days']:g} days"
        return "No recent history", f"The store has all-time totals, but {whose} {kept}."
    span, recent, before = trend["days"], trend["recent"], trend["before"]
    lately = f"{counted(recent['total'], 'failure')} in the last {span} days"
    if has_rate(recent):
        share = f"{_rate(recent)} of {counted(recent['tasks'], 'task')}"
        lately = f"{share} had an unhealed failure in the last {span} days"
    if before is None and recent["tasks"]:
        setting = ", and storage.episode_days keeps less" * (history["kept_days"] < 2 * WEEK)
        return "Too early to tell", f"{lately}. A trend needs {2 * WEEK} days of counted tasks{setting}."
    if not has_rate(recent):
        return "Cannot tell", f"{lately}. {_NO_RATE}"
    if (direction := trend["direction"]) is None:
        return "Cannot tell", f"{lately}, but the {span} before have no rate to compare with."
    earlier = f"{_rate(before)} of {before['tasks']:,} in the {span} before"
    return _HEADLINES[direction], f"{lately}, {_CHANGES[direction]} {earlier}."


def _rate(span: Json) -> str:
    return page.percent(span["failed_tasks"], span["tasks"] if has_rate(span) else 0)


# The writes that wait for a person, which lead the report.

_QUESTION = "Does anything need you?"
_TOOLS = 10


def _unknown_writes(unknown: Json) -> Content:
    if unknown["error"]:
        cause = f"Some may wait, but {unknown['error']}."
        return page.lead_section(_QUESTION, "Open writes cannot be listed", cause, state="unknown")
    if not (total := unknown["total"]):
        return None
    cards = tag("div", map(_write_card, unknown["writes"]), class_="cards")
    rest = more(total - len(unknown["writes"]), "`acc-guard writes --state unknown` lists all.")
    headline = f"{counted(total, 'write waits', 'writes wait')} to be settled"
    advice = f"{wording.HOW_TO_SETTLE}, then settle it."
    return page.lead_section(_QUESTION, headline, advice, cards, rest, state="unknown")


def _settle_command(write: Json, flag: str) -> Html:
    """Return the command that settles a write. Its flag is not broken, since half of it would say the opposite."""
    return tag("code", "acc-guard writes settle ", quoted(write["id"], 80), " ", tag("b", flag))


def _write_card(write: Json) -> Html:
    return card(
        None,
        tag("h3", quoted(write["tool"], 80)),
        page.example(write["summary"], 400),
        page.fields(
            ("Sent", f"{page.day(write['at'])}, {write['at'][11:16]} UTC"),
            ("Conversation", write["conversation"] and quoted(write["conversation"], 80)),
            ("If it happened", _settle_command(write, "--happened")),
            ("If it did not", _settle_command(write, "--not-happened")),
        ),
    )


def _would_have(figures: Json) -> Content:
    if not (headline := wording.undone(figures).capitalize()):
        return None
    examples = (note(f"It would {each['what']}") for each in figures["would_have"]["examples"])
    advice = 'This was left undone with `mode = "observe"`. Below is the latest example of each kind.'
    return page.lead_section("What would the guard have done?", headline, advice, *examples)


def _repairs(repairs: Json, whose: Content) -> Content:
    if not repairs["total"]:
        return None
    tools = [(quoted(tool, 80), count, f"{count:,}") for tool, count in list(repairs["by_tool"].items())[:_TOOLS]]
    made = f"{counted(repairs['total'], 'call')} had a wrong name or form, and did not fail, since that was repaired."
    return section("Repaired calls", whose, card(None, charts.bars(tools), note(made)))


# The top patterns and the blocked deliveries.

_FIXES, _ATTEMPTS = 3, 8


def _pattern_sections(figures: Json) -> Content:
    top, blocked = figures["top_patterns"], figures["blocked_deliveries"]
    ranking = page.entries(map(_pattern, top)) if top else card(None, note("No pattern is active."))
    unblocked = card(None, note("None. `@guard_delivery` stops a stale or broken file before it is sent."))
    listing = "`acc-guard patterns --all --tool check:delivery` lists them."
    return (
        section(
            "Top patterns",
            "Active ones, most frequent first · all time, every agent",
            ranking,
            more(figures["patterns"]["total"] - len(top), "`acc-guard patterns` lists them."),
        ),
        section(
            "Blocked deliveries",
            "By reason, each counted once in a task · all time, every agent",
            page.entries(map(_reason, blocked["patterns"])) if blocked["total"] else unblocked,
            more(blocked["total"] - len(blocked["patterns"]), listing),
        ),
    )


def _pattern(details: Json) -> Html:
    pattern, fixes = details["pattern"], details["fixes"]
    name = quoted(pattern["tool"] or pattern["signature"], 80)
    title = name, " ", badge(wording.status_of(pattern)), " ", page.class_of(pattern["category"])
    outcomes = ", ".join(f"{pattern[name]:,} {name}" for name in page.CALLS if pattern[name])
    advice = pattern["mitigation"] if pattern["mitigation"] != pattern["proposal"] else None
    # A healed failure's next action is only what would have been said, had it not healed.
    is_open = not (pattern["lesson"] or (pattern["healed"] and not pattern["escalated"]))
    rest = more(len(fixes) - _FIXES, "`acc-guard fixes` lists them.")
    return page.entry(
        *_times(pattern),
        title,
        page.example(pattern["example"]) if pattern["example"] != pattern["signature"] else None,
        page.fields(
            ("Attempts", _attempts(details["episodes"])),
            ("Fixes", [*map(_fix, fixes[:_FIXES]), rest] if fixes else None),
            ("Rule", [*map(_rule, pattern["rules"])]),
            ("Mitigation", advice and prose(advice)),
            ("Next action", prose(pattern["next_action"]) if is_open and pattern["next_action"] else None),
        ),
        _seen(pattern, outcomes),
    )


def _reason(pattern: Json) -> Html:
    title = quoted(pattern["signature"], 80), " ", badge("resolved") if pattern["resolved_at"] else None
    remedy = page.fields(("Remedy", pattern["next_action"] and prose(pattern["next_action"])))
    return page.entry(*_times(pattern), title, page.example(pattern["example"]), remedy, _seen(pattern))


def _times(pattern: Json) -> tuple[str, str]:
    return f"{pattern['count']:,}", "time" if pattern["count"] == 1 else "times"


def _seen(pattern: Json, outcomes: str = "") -> Html:
    dates = page.days(pattern["first_seen"], pattern["last_seen"])
    return tag("p", outcomes and f"{outcomes} · ", dates, " · ", tag("code", quoted(pattern["id"], 40)), class_="note")


def _attempts(episodes: list[Json]) -> Content:
    """Return the attempts of the latest cycle. Of a long one the middle is left out, as the end tells what worked."""
    if (episode := next((each for each in episodes if each["attempts"]), None)) is None:
        return None
    attempts = episode["attempts"]
    steps = [*map(_attempt, attempts)]
    if len(steps) > _ATTEMPTS:
        steps[_ATTEMPTS - 2 : -1] = [tag("li", f"{len(attempts) - _ATTEMPTS + 1:,} more")]
    return tag("ol", steps, class_="attempts", aria_label=f"The latest cycle, on {page.day(episode['at'])}")


def _attempt(attempt: Json) -> Html:
    outcome = tag("b", "worked", class_="good") if attempt["ok"] else tag("b", "failed", class_="bad")
    return tag("li", prose(attempt["detail"], 120), " ", outcome)


def _fix(fix: Json) -> Html:
    record = f"{counted(fix['wins'], 'win')}, {counted(fix['losses'], 'loss', 'losses')}"
    return tag("p", prose(fix["description"]), " ", badge(fix["status"]), " ", tag("span", record, class_="muted"))


def _rule(rule: Json) -> Html:
    blocked = tag("span", f"blocked {counted(rule['blocked'], 'call')}", class_="muted") if rule["blocked"] else None
    return tag("p", prose(rule["text"]), " ", badge(rule["status"]), " ", blocked)


# The palace, the decay and the profile.

_ROOMS, _LOCATIONS = 6, 3


def _memory_sections(figures: Json) -> Content:
    memory, profile = figures["memory"], figures["profile"]
    period = "Agent ", quoted(memory["agent"], 80), " · as it stands now"
    if not (any(memory["kinds"].values()) or profile["exp"]):
        nothing = "Nothing is remembered yet. Healed failures are kept here, and notes from `acc-guard memory add`."
        return section("Memory", period, card(None, note(nothing)))
    return section(
        "Memory",
        period,
        card("Palace", _palace(figures["palace"])),
        card("Decay", _decay(memory)),
        card("Profile", _profile(profile)),
    )


def _palace(palace: Json) -> Content:
    rooms, locations = Counter[str](), defaultdict[str, Counter[str]](Counter)
    for floor in palace["floors"]:
        for room in floor["rooms"]:
            rooms[room["name"]] += room["total"]
            locations[room["name"]].update({each["name"]: each["total"] for each in room["locations"]})

    def label(room: str) -> Content:
        fullest = ", ".join(name for name, _ in locations[room].most_common(_LOCATIONS))
        return quoted(room, 40), " ", tag("span", quoted(fullest, 60), class_="muted")

    episodes, knowledge = (floor["total"] for floor in palace["floors"])
    return (
        charts.bars([(label(room), total, f"{total:,}") for room, total in rooms.most_common(_ROOMS)]),
        note(f"Two floors: {counted(episodes, 'episode')}, and {counted(knowledge, 'item')} of knowledge."),
        more(len(rooms) - _ROOMS, "`acc-guard memory palace` shows every room."),
    )


def _decay(memory: Json) -> Content:
    def label(band: str) -> Content:
        strength = f" from {BANDS[band]:g}" if BANDS[band] else f" under {BANDS['forgetting']:g}"
        return band.replace("_", " ").capitalize(), tag("span", strength, class_="muted")

    bars = charts.bars([(label(band), n, f"{n:,}") for band, n in memory["bands"].items()])
    return bars, map(note, _decay_notes(memory))


def _decay_notes(memory: Json) -> Iterator[str]:
    due, bands = memory["alerts_total"], memory["bands"]
    yield "Use renews an item's strength."
    if bands["forgetting"]:
        covered = bands["forgetting"] - due
        parts = [
            f"{due:,} to save with `acc-guard memory review`" * bool(due),
            f"{covered:,} of little use, summed up by a fact or replaced" * bool(covered),
        ]
        yield f"Forgetting: {', and '.join(filter(None, parts))}."
    if bands["archivable"]:
        yield "Archivable: faded, but found by search until `acc-guard memory archive --faded`."
    if memory["archived"]:
        yield f"{counted(memory['archived'], 'item is', 'items are')} archived."


def _profile(profile: Json) -> Content:
    level = tag("b", f"Level {profile['level']}"), f" {profile['title']}"
    goal = f"{profile['exp']:,.0f}" + (f" of {profile['next_level_at']:,.0f}" if profile["next_level_at"] else "")
    among = f", among {counted(profile['team_size'], 'agent')}" * (profile["team_size"] > 1)
    return (
        charts.radar({name.capitalize(): each["score"] for name, each in profile["dimensions"].items()}),
        charts.bars([(level, profile["progress"], f"{goal} EXP")], full=1),
        note(f"Score {profile['score']:.0f} of 100{among}."),
    )


# The whole page, and the figures over time.

_CAVEATS = (
    "Unhealed means escalated, corrected by a user, or logged. "
    "A task is one user turn or job. A call outside any task adds its failure, but no task."
)
_FIRST_STEPS = {
    "Guard a tool": "Put `@self_heal` on a function, or give a LangChain agent `GuardMiddleware()`.",
    "Guard a host": "Run `acc-guard install claude-code` or `acc-guard install openclaw`.",
    "Start from your logs": "`acc-guard audit --learn` keeps the failures of runs that you have made already.",
}


def report_page(figures: Json) -> str:
    whose = ("Agent ", quoted(figures["agent"], 80)) if figures["agent"] else "Every agent"
    made = figures["generated_at"]
    if figures["failures"]["total"] or figures["history"]["total"]:
        body: Content = _over_time(figures["history"], whose), _all_time(figures), _pattern_sections(figures)
    else:
        body = _first_steps(figures)
    trend = figures["trend"]
    key_figures = _key_figures(trend) if figures["history"]["total"] else None
    return page.document(
        "report",
        (whose, f" · {page.day(made)}, {made[11:16]} UTC"),
        _unknown_writes(figures["unknown_writes"]),
        _would_have(figures),
        page.lead_section("Are our agents getting better?", *in_words(figures), key_figures, state=trend["direction"]),
        _repairs(figures["repairs"], whose),
        body,
        _memory_sections(figures),
        footer=("Store: ", quoted(figures["store"])),
    )


def _key_figures(trend: Json) -> Content:
    measures: dict[str, Callable[[Json], str]] = {
        "Tasks with an unhealed failure": _rate,
        "Tasks": lambda sums: f"{sums['tasks']:,}" if sums["tasks"] else "–",
        "Failures healed": lambda sums: page.percent(sums["by_outcome"]["healed"], sums["total"]),
        "Failures that were repeats": lambda sums: page.percent(sums["repeats"], sums["total"]),
    }
    recent, before = trend["recent"], trend["before"]
    has_before = before and (before["total"] or before["tasks"])
    return (
        tag("h2", f"The last {trend['days']} days" + f", against the {trend['days']} before" * bool(has_before)),
        page.tiles((label, of(recent), f"was {of(before)}" if has_before else "") for label, of in measures.items()),
        note(_CAVEATS),
    )


def _over_time(history: Json, whose: Content) -> Content:
    if not (periods := history["periods"]):
        return None
    step = history["period_days"]
    bar = "a day" if step == 1 else f"the {step} days up to its date"
    period = (
        whose,
        f" · {page.days(periods[0]['from'], periods[-1]['to'])} · a bar is {bar}, in UTC",
        f" · episodes are kept for {history['kept_days']:g} days",
    )
    # The unhealed lie on the axis, where their heights can be compared.
    outcomes = {name: page.OUTCOMES[name] for name in ("escalated", "reported", "healed")}
    return section(
        "Failures over time",
        period,
        card("By outcome", charts.columns(history, "by_outcome", outcomes)),
        card("By class", charts.columns(history, "by_category", page.CLASSES)),
    )


def _all_time(figures: Json) -> Html:
    total, repeats, found = figures["failures"]["total"], figures["failures"]["repeats"], figures["patterns"]
    calls = [(series, figures["calls"][name]) for name, series in page.CALLS.items()]
    firsts = [(Series("First of its kind", "blue"), total - repeats), (Series("Repeat", "amber"), repeats)]
    status = {"active": found["total"], "resolved": found["resolved"], "regression": found["regressions"]}
    return section(
        "All time",
        "Every agent on this store · with failed checks and refusals, which leave no episode",
        card("How failed calls ended", charts.shares(calls), note("A refused call was stopped before it ran.")),
        card(
            "Share of repeats",
            charts.shares(firsts),
            note(f"{counted(total, 'failure')}, each counted once in a task."),
        ),
        card(
            "What was learned",
            page.fields(
                ("Patterns", _counts(status)),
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
