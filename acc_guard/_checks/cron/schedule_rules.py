"""Checks that a job fires, and fires when its author expects.

Each ``check_`` function is a rule that ``review.py`` lists.
"""

import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from acc_guard._checks.cron.job import Edits, Job, Problem, firing_times, place_name, quoted, stripped_text
from acc_guard._checks.cron.key_rules import ZONE_PLACES
from acc_guard._checks.cron.times import (
    Expression,
    from_ms,
    in_croner_dialect,
    in_utc,
    instant_of,
    iso_text,
    zone_meant_by,
    zone_of,
)

_GRACE = timedelta(minutes=1)
_FURTHEST_AHEAD = timedelta(days=3652.5)
_SHORTEST_MEANT_MS = 10_000
_SHORTEST_TRIGGER_MS = 30_000
_SECONDS_READ_AS_MS = datetime(1970, 3, 1, tzinfo=UTC)
_EXPR, _TZ, _AT = ("schedule", "expr"), ("schedule", "tz"), ("schedule", "at")


def check_misplaced_zone(job: Job) -> Iterator[Problem]:
    for place in ZONE_PLACES:
        if place[1] not in job.part(place[0]):
            continue
        zone, moment = job.part(place[0])[place[1]], job.moment
        edits: Edits = {place: None}
        remedy = "Remove it."
        if job.schedule_kind in ("cron", "") and not job.schedule.get("tz"):
            edits, remedy = {place: None, _TZ: zone} if job.schedule else {}, "Move it to `schedule.tz`."
        elif moment and moment.tzinfo is None and (at := _in_zone(moment, zone)):
            edits, remedy = {place: None, _AT: at}, f'Remove it, and write "at": "{at}".'
        message = f"OpenClaw {'ignores' if job.stored else 'rejects'} `{place_name(place)}`."
        yield Problem(job.if_new, "misplaced_timezone", message, remedy, edits)


def check_timing(job: Job) -> Iterator[Problem]:
    timed = {"cron": _check_cron, "at": _check_at, "every": _check_every}
    yield from timed.get(job.schedule_kind, _check_event_source)(job)


def _check_cron(job: Job) -> Iterator[Problem]:
    yield from _check_zone(job)
    text = stripped_text(job.schedule.get("expr"))
    if not text:
        misplaced = stripped_text(job.schedule.get("cron"))
        remedy = "Rename `schedule.cron` to `schedule.expr`." if misplaced else 'Add one, such as "expr": "0 9 * * *".'
        edits = {("schedule", "cron"): None, _EXPR: misplaced} if misplaced else None
        yield Problem("error", "missing_expr", "The schedule has no `expr`, so it never fires.", remedy, edits)
        return
    try:
        expression = job.expression
    except ValueError as reason:
        better = in_croner_dialect(text, croner=job.croner)
        remedy = f'Write "{better}".' if better else 'Write minute, hour, day, month and weekday, as in "0 9 * * 1-5".'
        message = f"OpenClaw cannot read {quoted(text)}: {reason}."
        yield Problem("error", "invalid_expr", message, remedy, {_EXPR: better} if better else None)
    else:
        yield from _check_meaning(job, text, expression)


def _check_meaning(job: Job, text: str, expression: Expression) -> Iterator[Problem]:
    if next(firing_times(expression, zone_of(job.schedule.get("tz")) or UTC, job.now, skips_gap=False), None) is None:
        message = f"{quoted(text)} names no time after now."
        yield Problem("error", "never_fires", message, "Choose a date that is to come; L is a month's last day.")
    if "?" in text and (job.generation == "g1" or expression.day_fields_disagree):
        effect = "stands for the time when the gateway started" if job.generation == "g1" else "makes it fire every day"
        better = text.replace("?", "*")
        message = f"The ? in {quoted(text)} {effect}."
        yield Problem("warning", "question_mark", message, f'Write "{better}".', {_EXPR: better})
    elif expression.day_fields_disagree:
        message = f"{quoted(text)} fires when the day of the month or the weekday matches, not only when both do."
        remedy = "Leave one of the two as *. For a month's first Monday, write MON#1."
        remedy += " To require both, put + before the weekday." * (job.generation != "g1")
        yield Problem("warning", "day_fields_or", message, remedy)
    yield from _check_frequency(text, expression)
    if expression.fixed_hour and not job.schedule.get("tz") and not _has_misplaced_zone(job):
        message = "The hour has no `tz`, so it follows the gateway's zone, which is often UTC."
        yield Problem("warning", "no_timezone", message, 'Set `schedule.tz` to your zone, such as "Europe/Berlin".')


def _check_frequency(text: str, expression: Expression) -> Iterator[Problem]:
    """Warn of an expression that fires more often than it seems to. It is not mended, since it may be meant."""
    fields = text.split()
    if len(fields) < 5:
        return
    minute = 0 if len(fields) == 5 else 1
    # A stretch, as in "* 9-17 * * *", is a window for polling; a lone hour or minute is a time of day.
    stars = [minute] if fields[minute] == "*" and _are_apart(expression.hours) else []
    if minute and fields[0] == "*" and (stars or _are_apart(expression.minutes)):
        stars.append(0)
    if stars:
        once = " ".join("0" if place in stars else field for place, field in enumerate(fields))
        unit, span = "second" if minute and 0 in stars else "minute", "hour" if minute in stars else "minute"
        message = f"{quoted(text)} fires every {unit} of each {span} that it names, not once."
        remedy = f"To fire once, write {quoted(once)}. If every {unit} is meant, write 0-59 for the *."
        yield Problem("warning", "repeats_in_period", message, remedy)
    elif meant := _without_stray_star(fields, expression):
        message = f"{quoted(text)} has six fields, so the first is seconds and it fires every hour."
        remedy = f"If {fields[1]} is the hour, write {quoted(meant)}; if it is the minute, leave out the seconds."
        yield Problem("warning", "stray_field", message, remedy)


def _are_apart(values: list[int]) -> bool:
    return all(value + 1 not in values for value in values)


def _without_stray_star(fields: list[str], expression: Expression) -> str | None:
    if len(fields) != 6 or fields[2] != "*" or not fields[0].isdigit() or not re.fullmatch(r"[\d,-]+", fields[1]):
        return None
    if expression.minutes == [0] and fields[4] == "*":  # The usual way to write "hourly" with seconds.
        return None
    return in_croner_dialect(" ".join(fields[:5] if fields[5] == "*" else fields[:2] + fields[3:]))


def _check_zone(job: Job) -> Iterator[Problem]:
    name = job.schedule.get("tz")
    if name is None or (isinstance(name, str) and not name.strip()) or zone_of(name):
        return
    meant = zone_meant_by(stripped_text(name))
    message = f"{quoted(name)} is no IANA time zone."
    remedy = f'Write "{meant}".' if meant else 'Use an IANA name, such as "Europe/Berlin" or "Asia/Shanghai".'
    yield Problem("error", "invalid_timezone", message, remedy, {_TZ: meant} if meant else None)


def _check_at(job: Job) -> Iterator[Problem]:
    given, moment = job.schedule.get("at"), job.moment
    if moment is None or not isinstance(given, str | None):
        meant = instant_of(given, lenient=True)
        remedy = f'Write an ISO time with an offset, such as "at": "{iso_text(meant or job.now)}".'
        message = f"`schedule.at` is {quoted(given or job.schedule.get('atMs'))}, not an ISO time that exists."
        yield Problem("error", "invalid_at", message, remedy, {_AT: iso_text(meant)} if meant else None)
        return
    yield from _check_distance(job, in_utc(moment))
    if moment.tzinfo is None and not _has_misplaced_zone(job):
        at = _in_zone(moment, job.schedule.get("tz"))
        message = "`schedule.at` has no offset, so it is read as UTC" + (", whatever `tz` says." if at else ".")
        remedy = f'Write "at": "{at}".' if at else "End it with your offset, such as +02:00, or with Z for UTC."
        yield Problem("warning", "no_timezone", message, remedy, {_AT: at, _TZ: None} if at else None)


def _check_distance(job: Job, moment: datetime) -> Iterator[Problem]:
    choose = f"Choose a time in the next 10 years; it is now {iso_text(job.now)}."
    if moment < _SECONDS_READ_AS_MS and (meant := from_ms(round(moment.timestamp() * 1e6))) and meant > moment:
        message = f"The time is read as epoch milliseconds, which gives {iso_text(moment)}."
        edits = {_AT: iso_text(meant), ("schedule", "atMs"): None}
        yield Problem("error", "at_in_past", message, f'If seconds were meant, write "at": "{iso_text(meant)}".', edits)
    elif job.now - moment > _GRACE:
        has_run = job.stored and (not job.enabled or job.part("state").get("lastRunAtMs"))
        if not has_run:
            yield Problem(job.if_new, "at_in_past", f"{iso_text(moment)} has passed.", choose)
    elif moment - job.now > _FURTHEST_AHEAD:
        yield Problem(job.if_new, "at_too_far", f"{iso_text(moment)} is more than 10 years away.", choose)


def _check_every(job: Job) -> Iterator[Problem]:
    interval, given = job.interval, job.schedule.get("everyMs")
    remedy = "Give `schedule.everyMs` as a whole number of milliseconds; an hour is 3600000."
    if interval is None:
        yield Problem("error", "invalid_interval", f"`schedule.everyMs` is {quoted(given)}.", remedy)
    elif given != interval and not job.stored and job.generation != "g3":
        edits = {("schedule", "everyMs"): int(interval)}
        yield Problem("error", "invalid_interval", f"`schedule.everyMs` is {quoted(given)}.", remedy, edits)
    elif job.given.get("trigger") and interval < _SHORTEST_TRIGGER_MS:
        remedy = f"Raise `schedule.everyMs` to {_SHORTEST_TRIGGER_MS} or more."
        yield Problem(job.if_new, "invalid_interval", "The interval is too short for a job with a trigger.", remedy)
    elif interval < _SHORTEST_MEANT_MS and job.payload_kind in ("agentTurn", "systemEvent"):
        message = f"The job starts a model turn every {interval / 1000:g} s; seconds may have been meant."
        yield Problem("warning", "short_interval", message, remedy)


def _check_event_source(job: Job) -> Iterator[Problem]:
    kind, command = job.schedule_kind, job.schedule.get("command")
    if kind == "on-exit" and not stripped_text(command):
        remedy = "Set `schedule.command` to the command to wait for, as text."
        yield Problem("error", "invalid_event_source", "An on-exit schedule needs a command.", remedy)
    if kind == "stream" and not is_argv(command):
        remedy = 'Give `schedule.command` as a list, such as ["tail", "-F", "app.log"].'
        yield Problem("error", "invalid_event_source", "A stream schedule needs a command and its arguments.", remedy)
    if kind == "stream" and (job.word(job.schedule.get("mode")) == "match") != bool(job.schedule.get("match")):
        remedy = 'Give both "mode": "match" and `match`, or neither.'
        yield Problem("error", "invalid_event_source", "The stream's `mode` and `match` disagree.", remedy)


def is_argv(value: object) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(word, str) and word for word in value)


def _has_misplaced_zone(job: Job) -> bool:
    return any(job.part(part).get(key) for part, key in ZONE_PLACES)


def _in_zone(wall: datetime, name: object) -> str | None:
    zone = zone_of(name)
    return iso_text(wall.replace(tzinfo=zone)) if zone else None
