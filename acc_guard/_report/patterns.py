"""The report's top patterns and blocked deliveries."""

from acc_guard._plural import number
from acc_guard._records.codec import Json
from acc_guard._report import swatches
from acc_guard._report.markup import Content, Html, prose, stored, tag
from acc_guard._report.page import badge, card, day, days, entries, entry, fields, more, note, section

_FIXES, _ATTEMPTS = 3, 8


def sections(figures: Json) -> Content:
    top, blocked = figures["top_patterns"], figures["blocked_deliveries"]
    ranking = entries(map(_pattern, top)) if top else card(None, note("No pattern is active."))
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
            entries(map(_reason, blocked["patterns"])) if blocked["total"] else unblocked,
            more(blocked["total"] - len(blocked["patterns"]), listing),
        ),
    )


def class_of(category: str) -> Html:
    series = swatches.CLASSES[category]
    return tag("span", swatches.swatch(series), series.label, class_="class")


def example(text: str) -> Html:
    return tag("p", stored(text), class_="example")


def _pattern(details: Json) -> Html:
    pattern, fixes = details["pattern"], details["fixes"]
    standing = "regression" if pattern["regressions"] else pattern["severity"]
    title = (
        stored(pattern["tool"] or pattern["signature"], 80),
        " ",
        badge(standing),
        " ",
        class_of(pattern["category"]),
    )
    endings = ", ".join(f"{pattern[name]:,} {name}" for name in swatches.CALLS if pattern[name])
    advice = pattern["mitigation"] if pattern["mitigation"] != pattern["proposal"] else None
    # A healed failure's next action is only what would have been said, had it not healed.
    is_open = not (pattern["lesson"] or (pattern["healed"] and not pattern["escalated"]))
    rest = more(len(fixes) - _FIXES, "`acc-guard fixes` lists them.")
    return entry(
        *_times(pattern),
        title,
        example(pattern["example"]) if pattern["example"] != pattern["signature"] else None,
        fields(
            ("Attempts", _attempts(details["episodes"])),
            ("Fixes", [*map(_fix, fixes[:_FIXES]), rest] if fixes else None),
            ("Rule", [*map(_rule, pattern["rules"])]),
            ("Mitigation", advice and prose(advice)),
            ("Next action", prose(pattern["next_action"]) if is_open and pattern["next_action"] else None),
        ),
        _seen(pattern, endings),
    )


def _reason(pattern: Json) -> Html:
    title = stored(pattern["signature"], 80), " ", badge("resolved") if pattern["resolved_at"] else None
    remedy = pattern["next_action"] and prose(pattern["next_action"])
    return entry(*_times(pattern), title, example(pattern["example"]), fields(("Remedy", remedy)), _seen(pattern))


def _times(pattern: Json) -> tuple[str, str]:
    return f"{pattern['count']:,}", "time" if pattern["count"] == 1 else "times"


def _seen(pattern: Json, endings: str = "") -> Html:
    dates = days(pattern["first_seen"], pattern["last_seen"])
    return tag("p", endings and f"{endings} · ", dates, " · ", tag("code", stored(pattern["id"], 40)), class_="note")


def _attempts(episodes: list[Json]) -> Content:
    """Those of the latest cycle. Of a long one the middle is left out, since the end tells what worked."""
    if (episode := next((each for each in episodes if each["attempts"]), None)) is None:
        return None
    attempts = episode["attempts"]
    steps = [*map(_attempt, attempts)]
    if len(steps) > _ATTEMPTS:
        steps[_ATTEMPTS - 2 : -1] = [tag("li", f"{len(attempts) - _ATTEMPTS + 1:,} more")]
    return tag("ol", steps, class_="attempts", aria_label=f"The latest cycle, on {day(episode['at'])}")


def _attempt(attempt: Json) -> Html:
    ending = tag("b", "worked", class_="good") if attempt["ok"] else tag("b", "failed", class_="bad")
    return tag("li", prose(attempt["detail"], 120), " ", ending)


def _fix(fix: Json) -> Html:
    record = f"{number(fix['wins'], 'win')}, {number(fix['losses'], 'loss', 'losses')}"
    return tag("p", prose(fix["description"]), " ", badge(fix["status"]), " ", tag("span", record, class_="muted"))


def _rule(rule: Json) -> Html:
    blocked = tag("span", f"blocked {number(rule['blocked'], 'call')}", class_="muted") if rule["blocked"] else None
    return tag("p", prose(rule["text"]), " ", badge(rule["status"]), " ", blocked)
