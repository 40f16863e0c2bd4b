"""When a job fires."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import MAXYEAR, UTC, datetime, time, timedelta, timezone, tzinfo
from itertools import islice, product

from acc_guard._checks.cron.expression import Expression, parse
from acc_guard._checks.cron.job import Job, text_of
from acc_guard._checks.cron.times import from_ms, in_utc, instant_of, zone_of

# The rarest date, 29 February on a given weekday, comes within 40 years.
_YEARS_SEARCHED = 41
_MAX_MS = 864e13
_OFFSETS = [timezone(timedelta(minutes=minutes)) for minutes in (*range(-720, 841, 30), 345, 525, 765)]


def next_times(job: Job, count: int = 3) -> list[datetime]:
    """In the job's zone, else in UTC. Empty for a job that is off, broken or started by an event."""
    found: list[datetime] = []
    if job.enabled:
        with suppress(ValueError, OverflowError):
            found.extend(islice(_times(job), count))
    return found


def due_by(job: Job, last: datetime) -> datetime | None:
    """The latest time at which a recurring job fires again after ``last``."""
    with suppress(ValueError, OverflowError):
        if job.schedule_kind == "every" and (interval := interval_of(job)):
            return last + timedelta(milliseconds=interval)
        if job.schedule_kind != "cron":
            return None
        expression, name = expression_of(job), job.schedule.get("tz")
        # Without `tz` the gateway's zone is unknown: it may be any, and its clocks may go back an hour.
        zones = filter(None, [zone_of(name)]) if name else _OFFSETS
        slack = timedelta(hours=not name and len(expression.hours) < 24)
        if isinstance(stagger := job.schedule.get("staggerMs"), int | float):
            slack += timedelta(milliseconds=max(stagger, 0))
        times = [next(firings(expression, zone, last, skips_gap=job.generation == "g3"), None) for zone in zones]
        if times and all(times):
            return max(in_utc(each) for each in times if each) + slack
    return None


def croner_of(job: Job) -> int:
    return 9 if job.generation == "g1" else 10


def expression_of(job: Job) -> Expression:
    return parse(text_of(job.schedule.get("expr")), croner=croner_of(job))


def moment_of(job: Job) -> datetime | None:
    """Of a one-shot."""
    return instant_of(job.schedule.get("at") or job.schedule.get("atMs"), lenient=job.generation != "g3")


def interval_of(job: Job) -> float | None:
    """In milliseconds."""
    value = job.schedule.get("everyMs")
    with suppress(ValueError, OverflowError):
        if isinstance(value, str | int | float) and not isinstance(value, bool) and 1 <= float(value) <= _MAX_MS:
            return float(value) // 1
    return None


def firings(expression: Expression, zone: tzinfo, after: datetime, *, skips_gap: bool) -> Iterator[datetime]:
    """A time that the clocks repeat fires once. One that they leave out is skipped, or fires that much later."""
    while True:
        for wall in _wall_times(expression, after.astimezone(zone).replace(tzinfo=None)):
            instant = wall.replace(tzinfo=zone).astimezone(UTC)
            local = instant.astimezone(zone)
            if instant > after and not (skips_gap and local.replace(tzinfo=None) != wall):
                after = instant
                yield local
                break
        else:
            return


def _times(job: Job) -> Iterator[datetime]:
    if job.schedule_kind == "cron":
        name = job.schedule.get("tz")
        if zone := zone_of(name) if name else UTC:
            yield from firings(expression_of(job), zone, job.now, skips_gap=job.generation == "g3")
    elif job.schedule_kind == "at":
        if (moment := moment_of(job)) and in_utc(moment) > job.now:
            yield in_utc(moment)
    elif job.schedule_kind == "every" and (interval := interval_of(job)):
        step = timedelta(milliseconds=interval)
        # OpenClaw counts from the last run when that was late, and only the state shows it.
        anchors = (job.part("state").get("nextRunAtMs"), job.schedule.get("anchorMs"), job.given.get("createdAtMs"))
        due = next(filter(None, map(from_ms, anchors)), job.now)
        if due <= job.now:
            due += ((job.now - due) // step + 1) * step
        while True:
            yield due
            due += step


def _wall_times(expression: Expression, after: datetime) -> Iterator[datetime]:
    years = (year for year in expression.years or range(after.year, MAXYEAR) if year >= after.year)
    for year, month in product(islice(years, _YEARS_SEARCHED), expression.months):
        if (year, month) < (after.year, after.month):
            continue
        for day in (day for day in expression.days_in(year, month) if day >= after.date()):
            start = (after.hour, after.minute, after.second) if day == after.date() else ()
            for clock in product(expression.hours, expression.minutes, expression.seconds):
                if clock > start:
                    yield datetime.combine(day, time(*clock))
