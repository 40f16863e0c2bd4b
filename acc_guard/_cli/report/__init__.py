"""Draws the page of ``acc-guard report``.

It first says whether the agents are getting better, and then what backs that. Failed checks, refusals and imported
records appear only in the all-time figures.
"""

from collections.abc import Callable, Iterator

from acc_guard._cli import wording
from acc_guard._cli.report import page
from acc_guard._cli.report.page import Content, Html, badge, card, more, muted, note, prose, quoted, section, tag
from acc_guard._cli.report.trend import WEEK, has_rate
from acc_guard._records.codec import Json
from acc_guard._text import counted

_HEADLINES = {"better": "Getting better", "worse": "Getting worse", "steady": "No clear change"}
_CHANGES = {"better": "down from", "worse": "up from", "steady": "against"}
_NO_RATE = (
    "It is not known how much work that was. Tasks are counted in an agent's host and in `guard.task()`, "
    "and not for a tool that is called by itself."
)
_FIRST_STEPS = (
    "To start this report, put `@self_heal` on a tool, give an agent `GuardMiddleware()`, or run `acc-guard install` "
    "or `acc-guard audit --learn`. If you expected another store, name it with `--store` or `--workspace`."
)
_CAVEATS = (
    "Unhealed means escalated, corrected by a user, or logged. "
    "A task is one user turn or job. A call outside any task adds its failure, but no task."
)
_ELSEWHERE = (
    "Other agents on this store have recent failures. Report on one with `--agent NAME`, "
    "or on all with `ACC_GUARD_TEAM_MODE=true` and no agent named."
)
_TOOLS, _FIXES, _ATTEMPTS, _ROOMS = 10, 3, 8, 6


def report_page(figures: Json) -> str:
    whose = ("Agent ", quoted(figures["agent"], 80)) if figures["agent"] else "Every agent"
    trend, history = figures["trend"], figures["history"]
    key_figures = _key_figures(trend) if history["total"] else None
    return page.document(
        "report",
        (whose, f" · {wording.moment(figures['generated_at'])}"),
        _unknown_writes(figures["unknown_writes"]),
        _would_have(figures),
        page.lead_section("Are our agents getting better?", *in_words(figures), key_figures, state=trend["direction"]),
        _over_time(history, whose) if history["total"] else None,
        _repairs(figures["repairs"], whose),
        _all_time(figures) if figures["failures"]["total"] else None,
        _memory(figures),
        footer=("Store: ", quoted(figures["store"])),
    )


def in_words(figures: Json) -> tuple[str, str]:
    """Return a headline that says whether the agents are getting better, and the sentence that backs it."""
    trend, history = figures["trend"], figures["history"]
    if figures["history_is_elsewhere"]:
        return "No recent history for this agent", _ELSEWHERE
    if not history["total"]:
        if not figures["failures"]["total"]:
            return "No failure is recorded yet", _FIRST_STEPS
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


def _key_figures(trend: Json) -> Content:
    measures: dict[str, Callable[[Json], str]] = {
        "Tasks with an unhealed failure": _rate,
        "Tasks": lambda sums: f"{sums['tasks']:,}" if sums["tasks"] else "–",
        "Failures healed": lambda sums: page.percent(sums["by_outcome"]["healed"], sums["total"]),
        "Failures that were repeats": lambda sums: page.percent(sums["repeats"], sums["total"]),
    }
    recent, before = trend["recent"], trend["before"]
    has_before = before and (before["total"] or before["tasks"])

    def tile(label: str) -> Html:
        was = tag("dd", f"was {measures[label](before)}", class_="muted") if has_before else None
        return tag("div", tag("dt", label), tag("dd", measures[label](recent), class_="value"), was)

    span = f"The last {trend['days']} days" + f", against the {trend['days']} before" * bool(has_before)
    return tag("h2", span), tag("dl", map(tile, measures), class_="tiles"), note(_CAVEATS)


def _unknown_writes(unknown: Json) -> Content:
    question = "Does anything need you?"
    if unknown["error"]:
        cause = f"Some may wait, but {unknown['error']}."
        return page.lead_section(question, "Open writes cannot be listed", cause, state="unknown")
    if not (total := unknown["total"]):
        return None
    cards = tag("div", map(_write_card, unknown["writes"]), class_="cards")
    rest = more(total - len(unknown["writes"]), "`acc-guard writes --state unknown` lists all.")
    headline = f"{counted(total, 'write waits', 'writes wait')} to be settled"
    advice = f"{wording.HOW_TO_SETTLE}, then settle it."
    return page.lead_section(question, headline, advice, cards, rest, state="unknown")


def _write_card(write: Json) -> Html:
    def settle(flag: str) -> Html:
        # The flag is not broken across lines, since half of it would say the opposite.
        return tag("code", "acc-guard writes settle ", quoted(write["id"], 80), " ", tag("b", flag))

    facts = page.fields(
        ("Sent", wording.moment(write["at"])),
        ("Conversation", write["conversation"] and quoted(write["conversation"], 80)),
        ("If it happened", settle("--happened")),
        ("If it did not", settle("--not-happened")),
    )
    return card(None, tag("h3", quoted(write["tool"], 80)), page.example(write["summary"], 400), facts)


def _would_have(figures: Json) -> Content:
    if not (headline := wording.undone(figures).capitalize()):
        return None
    examples = (note(f"It would {each['what']}") for each in figures["would_have"]["examples"])
    advice = 'This was left undone with `mode = "observe"`. Below is the latest example of each kind.'
    return page.lead_section("What would the guard have done?", headline, advice, *examples)


def _over_time(history: Json, whose: Content) -> Html:
    step, kept = counted(history["period_days"], "day"), f"{history['kept_days']:g} days"
    return section(
        "Failures over time",
        (whose, f" · a column is {step}, in UTC · episodes are kept for {kept}"),
        card("By outcome", page.columns(history["periods"], "by_outcome")),
        card("By class", page.columns(history["periods"], "by_category")),
    )


def _repairs(repairs: Json, whose: Content) -> Content:
    if not (total := repairs["total"]):
        return None
    tools = [(quoted(tool, 80), count, f"{count:,}") for tool, count in list(repairs["by_tool"].items())[:_TOOLS]]
    made = f"{counted(total, 'call')} had a wrong name or form, and did not fail, since that was repaired."
    return section("Repaired calls", whose, card(None, page.bars(tools, total), note(made)))


def _all_time(figures: Json) -> Iterator[Html]:
    total, repeats, found = figures["failures"]["total"], figures["failures"]["repeats"], figures["patterns"]
    firsts = {"First of its kind": total - repeats, "Repeat": repeats}
    patterns = {"active": found["total"], "resolved": found["resolved"], "came back": found["regressions"]}
    learned = page.fields(
        ("Patterns", wording.breakdown(patterns)),
        ("Fixes", wording.breakdown(figures["fixes"]["by_status"]) or "None yet"),
        ("Rules", wording.breakdown(figures["rules"]["by_status"]) or "None yet"),
    )
    yield section(
        "All time",
        "Every agent on this store · with failed checks and refusals, which leave no episode",
        card("How failed calls ended", page.shares(figures["calls"]), note("A refused call never ran.")),
        card("Share of repeats", page.shares(firsts), note("A failure counts once in a task.")),
        card("What was learned", learned),
    )
    if top := [_pattern(each["pattern"], each["fixes"], each["episodes"]) for each in figures["top_patterns"]]:
        rest = more(found["total"] - len(top), "`acc-guard patterns` lists them.")
        yield section("Top patterns", "Active ones, most frequent first · all time, every agent", top, rest)
    if reasons := [_pattern(each, [], []) for each in figures["blocked_deliveries"]["patterns"]]:
        listing = "`acc-guard patterns --all --tool check:delivery` lists them."
        rest = more(figures["blocked_deliveries"]["total"] - len(reasons), listing)
        yield section("Blocked deliveries", "By reason · all time, every agent", reasons, rest)


def _pattern(pattern: Json, fixes: list[Json], episodes: list[Json]) -> Html:
    name = pattern["signature"] if pattern["tool"] in (None, "check:delivery") else pattern["tool"]
    advice = pattern["mitigation"] if pattern["mitigation"] != pattern["proposal"] else None
    # A healed failure's next action is only what would have been said, had it not healed.
    is_open = not (pattern["lesson"] or (pattern["healed"] and not pattern["escalated"]))
    outcomes = wording.breakdown({each: pattern[each] for each in ("healed", "escalated", "refused")})
    seen = (outcomes, wording.days(pattern["first_seen"], pattern["last_seen"]), f"`{pattern['id']}`")
    return page.entry(
        f"{pattern['count']:,}",
        "time" if pattern["count"] == 1 else "times",
        (quoted(name, 80), " ", badge(wording.status_of(pattern)), " ", muted(page.label_of(pattern["category"]))),
        page.example(pattern["example"]) if pattern["example"] != pattern["signature"] else None,
        page.fields(
            ("Attempts", _attempts(next((each["attempts"] for each in episodes if each["attempts"]), []))),
            ("Fixes", fixes and [*map(_fix, fixes[:_FIXES]), more(len(fixes) - _FIXES, "See `acc-guard fixes`.")]),
            ("Rule", [*map(_rule, pattern["rules"])]),
            ("Mitigation", advice and prose(advice)),
            ("Next action", prose(pattern["next_action"]) if is_open and pattern["next_action"] else None),
        ),
        note(" · ".join(filter(None, seen))),
    )


def _attempts(attempts: list[Json]) -> list[Html]:
    """Return the attempts of a cycle. Of a long one the middle is left out, as the end tells what worked."""
    steps = [
        tag("p", prose(each["detail"], 120), " ", badge("worked" if each["ok"] else "failed")) for each in attempts
    ]
    if len(steps) > _ATTEMPTS:
        steps[_ATTEMPTS - 2 : -1] = [tag("p", f"{len(attempts) - _ATTEMPTS + 1:,} more")]
    return steps


def _fix(fix: Json) -> Html:
    record = f"{counted(fix['wins'], 'win')}, {counted(fix['losses'], 'loss', 'losses')}"
    return tag("p", prose(fix["description"]), " ", badge(fix["status"]), " ", muted(record))


def _rule(rule: Json) -> Html:
    blocked = muted(f"blocked {counted(rule['blocked'], 'call')}") if rule["blocked"] else None
    return tag("p", prose(rule["text"]), " ", badge(rule["status"]), " ", blocked)


def _rooms(palace: Json) -> Iterator[tuple[Content, int, str]]:
    for floor in palace["floors"]:
        for room in filter(lambda room: room["total"], floor["rooms"]):
            locations = muted(quoted(", ".join(each["name"] for each in room["locations"]), 60))
            yield (quoted(room["name"], 40), " ", locations), room["total"], f"{room['total']:,} in {floor['name']}"


def _memory(figures: Json) -> Content:
    memory, palace, profile = figures["memory"], figures["palace"], figures["profile"]
    if not (any(memory["kinds"].values()) or profile["exp"]):
        return None
    rooms = sorted(_rooms(palace), key=lambda room: -room[1])
    fullest = page.bars(rooms[:_ROOMS], palace["total"])
    saving = f"{memory['alerts_total']:,} worth saving with `acc-guard memory review`, {memory['archived']:,} archived."
    scores = (
        (name.capitalize(), each["score"], f"{each['score']:.0f}") for name, each in profile["dimensions"].items()
    )
    level = f"Level {profile['level']}, {profile['title']}: {profile['exp']:,.0f} EXP, score {profile['score']:.0f}."
    return section(
        "Memory",
        ("Agent ", quoted(memory["agent"], 80), " · as it stands now"),
        card("Palace", fullest, more(len(rooms) - _ROOMS, "`acc-guard memory palace` shows every room.")),
        card("Decay", page.shares(memory["bands"]), note(f"Use renews an item's strength. {saving}")),
        card("Profile, out of 100", page.bars(scores, 100), note(level)),
    )
