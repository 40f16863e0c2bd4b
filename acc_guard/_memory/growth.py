"""Computes what an agent's recorded days earn: EXP, its level, scores, quests, its profile and the team's rankings."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import NamedTuple

from acc_guard import _clock
from acc_guard._config.settings import Caps, Weights
from acc_guard._failures import escape
from acc_guard._memory import earning
from acc_guard._memory.earning import ACTIVITIES, DIMENSIONS, IMPORTED, MULTIPLIERS
from acc_guard._memory.repository import Repository
from acc_guard._records.codec import Json, digest
from acc_guard._records.episode import Growth, is_amount, receipts_in
from acc_guard._records.errors import ConfigError

TOP = 100
_POWER = 0.28
_TITLES = ("Apprentice", "Journeyman", "Adept", "Master", "Grandmaster")
_TITLES_CHANGE_AT = (40, 60, 80, 90)


def level_of(exp: float) -> int:
    return max(1, min(TOP, int(exp**_POWER)))


def title_of(level: int) -> str:
    return _TITLES[bisect_right(_TITLES_CHANGE_AT, level)]


def standing(exp: float) -> Json:
    level = level_of(exp)
    start, end = 0.0 if level == 1 else level ** (1 / _POWER), (level + 1) ** (1 / _POWER)
    return {
        "exp": round(exp, 2),
        "level": level,
        "title": title_of(level),
        "next_level_at": None if level == TOP else round(end, 2),
        "progress": 1.0 if level == TOP else round((exp - start) / (end - start), 4),
    }


# From raw points to scores between 0 and 100.

Points = Mapping[str, float]

_SCORE_POINTS = {
    "internalization": (30, 60, 100, 200),
    "application": (15, 30, 60, 120),
    "creation": (5, 15, 30, 50),
    "metacognition": (8, 15, 30, 60),
    "collaboration": (10, 25, 50, 100),
}
"""The raw points that score 20, 40, 60 and 80."""
_STAGES = ("Novice", "Advanced Beginner", "Competent", "Proficient", "Expert")
_STEP = 20
_PERCENTILE_SHARE = {"absolute": 0.0, "blended": 0.5, "percentile": 1.0}


def absolute(dimension: str, raw: float) -> float:
    knots = (0, *_SCORE_POINTS[dimension])
    if raw >= knots[-1]:
        return 80 + min(20, 0.1 * (raw - knots[-1]))
    passed = bisect_right(knots, raw) - 1
    return _STEP * (passed + (raw - knots[passed]) / (knots[passed + 1] - knots[passed]))


def percentile(raw: float, team: Sequence[float]) -> float:
    return 5 + 90 * sum(other < raw for other in team) / len(team)


def stage(dimension: str, raw: float) -> str:
    return _STAGES[bisect_right(_SCORE_POINTS[dimension], raw)]


def _scoring_method(team_size: int) -> str:
    return "absolute" if team_size < 2 else "blended" if team_size < 5 else "percentile"


def by_dimension(own: Points, team: Sequence[Points]) -> dict[str, float]:
    """Return an agent's score in each dimension. ``team`` includes ``own``."""
    share = _PERCENTILE_SHARE[_scoring_method(len(team))]
    return {
        name: (1 - share) * absolute(name, own[name]) + share * percentile(own[name], [each[name] for each in team])
        for name in DIMENSIONS
    }


def _normalised(weights: Weights) -> dict[str, float]:
    total = sum(getattr(weights, name) for name in DIMENSIONS)
    return {name: getattr(weights, name) / total for name in DIMENSIONS}


def overall(scores: Points, weights: Weights) -> float:
    return sum(scores[name] * weight for name, weight in _normalised(weights).items())


# There are three quests a day. None is stored: they are drawn, checked and rewarded from the day's activity.

_BONUS = 15
_A_DAY = 3


class Quest(NamedTuple):
    activity: str
    needed: int
    exp: int
    text: str


# A change to this table would redraw past days, and with them change everyone's EXP.
QUESTS = (
    Quest("note", 1, 5, "Keep a note"),
    Quest("tagged", 1, 5, "Keep a note with a tag"),
    Quest("search", 3, 10, "Find something in memory three times"),
    Quest("review", 1, 10, "Review an item with `acc-guard memory review --done`"),
    Quest("fact", 1, 10, "Distil a fact"),
    Quest("long", 1, 15, "Keep a note of over 200 characters"),
    Quest("healed", 1, 20, "Heal a failure"),
)


def drawn(agent: str, day: str) -> list[Quest]:
    return sorted(QUESTS, key=lambda quest: digest(agent, day, quest.activity))[:_A_DAY]


def _quests_completed(agent: str, day: str, done: Mapping[str, float]) -> list[Quest]:
    return [quest for quest in drawn(agent, day) if done.get(quest.activity, 0) >= quest.needed]


def _quest_exp(quests: list[Quest]) -> int:
    return sum(quest.exp for quest in quests) + _BONUS * (len(quests) == _A_DAY)


# From an agent's records to its raw points and EXP.


@dataclass(frozen=True, kw_only=True)
class Day:
    id: str
    done: dict[str, float]
    """How often each activity was done, without what was imported from Anima."""
    points: dict[str, float]
    earned: dict[str, float]
    """EXP by dimension, within the caps."""
    carried: float
    quest_exp: int
    is_active: bool

    @property
    def exp(self) -> float:
        return sum(self.earned.values()) + self.carried + self.quest_exp


def days_of(records: Iterable[Growth], caps: Caps) -> list[Day]:
    seen = set[tuple[str, str]]()
    return [_day(growth, _counts(growth, seen), caps) for growth in records]


def _total_exp(days: Iterable[Day]) -> float:
    return round(sum(day.exp for day in days), 6)


def raw_points(days: list[Day]) -> dict[str, float]:
    return {name: sum(day.points[name] for day in days) for name in DIMENSIONS}


def _counts(growth: Growth, seen: set[tuple[str, str]]) -> dict[str, float]:
    """Count a day's activities, without receipts already ``seen``: two zones or merged stores may repeat one."""
    counts = {label: times for label, times in growth.activity.items() if is_amount(times)}
    for label, receipts in receipts_in(growth):
        activity, before = earning.split_label(label)[0], len(seen)
        seen.update((activity, receipt) for receipt in receipts)
        counts[label] = counts.get(label, 0) + len(seen) - before
    return counts


def _day(growth: Growth, counts: dict[str, float], caps: Caps) -> Day:
    done = defaultdict[str, float](float)
    points, exp = dict.fromkeys(DIMENSIONS, 0.0), dict.fromkeys(DIMENSIONS, 0.0)
    for label, stated in counts.items():
        name, grade = earning.split_label(label)
        if activity := ACTIVITIES.get(name):  # A newer release may know more.
            times = min(stated, 1) if activity.once_a_day else stated
            points[activity.dimension] += activity.points * times
            exp[activity.dimension] += activity.exp * MULTIPLIERS.get(grade, 1) * times
            done[name] += 0 if grade == IMPORTED else times
    completed = _quests_completed(growth.agent, growth.id, done)
    points[ACTIVITIES["quest"].dimension] += ACTIVITIES["quest"].points * len(completed)
    carried = sum(filter(is_amount, growth.carried.values()))
    return Day(
        id=growth.id,
        done=dict(done),
        points=points,
        earned={name: min(exp[name], getattr(caps, name)) for name in DIMENSIONS},
        carried=carried,
        quest_exp=_quest_exp(completed),
        is_active=bool(carried) or any(times for label, times in counts.items() if label != "profile_view"),
    )


_MAX_DAYS = 36_500


def _team_members(repository: Repository) -> dict[str, list[Day]]:
    """Return the days of the agents that were active lately. Nothing else here reads other agents' records."""
    settings = repository.settings
    if not settings.team_mode:
        raise ConfigError(
            "ranking reads other agents' records, and team_mode is off; "
            "set team_mode = true in acc-guard.toml, or ACC_GUARD_TEAM_MODE=true"
        )
    since = earning.day_of(_clock.current.now() - timedelta(days=min(settings.growth.active_days, _MAX_DAYS)), settings)
    everyone = {agent: days_of(each, settings.caps) for agent, each in earning.of_everyone(repository).items()}
    return {agent: days for agent, days in everyone.items() if any(day.is_active and day.id >= since for day in days)}


# The profile, quests and rankings, as the commands print them.


def profile(repository: Repository, agent: str, *, writes: bool = True) -> Json:
    """Return an agent's profile. With ``writes``, looking at it is counted as an activity once a day."""
    settings, day = repository.settings, earning.today(repository.settings)
    records = earning.record_days(repository, agent, writes=writes)
    days = days_of(_with_profile_view(records, repository, agent, day) if writes else records, settings.caps)
    raw, now = raw_points(days), _on(day, days)
    others = _team_members(repository) if settings.team_mode else {}
    everyone = [raw, *(raw_points(theirs) for name, theirs in others.items() if name != agent)]
    scored, weights = by_dimension(raw, everyone), _normalised(settings.weights)
    return {
        "agent": agent,
        **standing(_total_exp(days)),
        "exp_today": round(now.exp, 2) if now else 0.0,
        "score": round(overall(scored, settings.weights), 2),
        "scoring": _scoring_method(len(everyone)),
        "team_size": len(everyone),
        "dimensions": {
            name: {
                "raw": raw[name],
                "score": round(scored[name], 2),
                "stage": stage(name, raw[name]),
                "weight": round(weights[name], 4),
                "exp_today": round(now.earned[name], 2) if now else 0.0,
                "cap": getattr(settings.caps, name),
            }
            for name in DIMENSIONS
        },
    }


def quests_today(repository: Repository, agent: str) -> Json:
    day = earning.today(repository.settings)
    now = _on(day, days_of(earning.record_days(repository, agent), repository.settings.caps))
    done = now.done if now else {}
    completed = _quests_completed(agent, day, done)
    return {
        "agent": agent,
        "day": day,
        "quests": [
            {
                "id": quest.activity,
                "text": quest.text,
                "progress": min(int(done.get(quest.activity, 0)), quest.needed),
                "needed": quest.needed,
                "done": quest in completed,
                "exp": quest.exp,
            }
            for quest in drawn(agent, day)
        ],
        "bonus": _BONUS,
        "earned": _quest_exp(completed),
    }


def _with_profile_view(days: list[Growth], repository: Repository, agent: str, day: str) -> list[Growth]:
    records = {growth.id: growth for growth in days}
    current = records.get(day) or Growth(id=day, agent=agent)
    # Looking at nothing creates neither a store nor an agent.
    if records and not current.activity.get("profile_view"):
        earning.count_activity(repository, agent, "profile_view")
        records[day] = replace(current, activity={**current.activity, "profile_view": 1})
    return list(records.values())


def _on(day: str, days: list[Day]) -> Day | None:
    return next((each for each in days if each.id == day), None)


_TOP = 10
_MAX_NAME = 80


def rankings(repository: Repository) -> Json:
    """Return the team's top ten on each board. Raise ConfigError without ``team_mode``."""
    members, today = _team_members(repository), earning.today(repository.settings)
    # Yesterday's boards are worked out from the same records, so nothing has to be stored or run every day.
    earlier = {agent: [day for day in days if day.id < today] for agent, days in members.items()}
    earlier = {agent: days for agent, days in earlier.items() if any(day.is_active for day in days)}
    boards, before = (_boards(each, repository.settings.weights) for each in (members, earlier))
    return {
        "day": today,
        "team_size": len(members),
        "scoring": _scoring_method(len(members)),
        "rankings": {name: list(_top(values, before[name], boards["exp"])) for name, values in boards.items()},
    }


def _boards(members: Mapping[str, list[Day]], weights: Weights) -> dict[str, Points]:
    exp = {agent: _total_exp(days) for agent, days in members.items()}
    raw = {agent: raw_points(days) for agent, days in members.items()}
    scored = {agent: by_dimension(points, list(raw.values())) for agent, points in raw.items()}
    boards: dict[str, Points] = {
        "exp": exp,
        "level": {agent: level_of(exp[agent]) for agent in members},
        "score": {agent: overall(scored[agent], weights) for agent in members},
        **{name: {agent: scored[agent][name] for agent in members} for name in DIMENSIONS},
    }
    return {name: {agent: round(value, 2) for agent, value in values.items()} for name, values in boards.items()}


def markdown(result: Json) -> str:
    return "\n".join(_lines(result)) + "\n"


def _top(values: Points, before: Points, exp: Points) -> Iterator[Json]:
    """Yield the top rows. Equal values share a rank, and are listed by EXP and then by name."""
    for agent in sorted(values, key=lambda agent: (-values[agent], -exp[agent], agent))[:_TOP]:
        ahead = _ahead_of(agent, values)
        yield {
            "rank": 1 + len(ahead),
            "agent": agent,
            "value": values[agent],
            "change": len(_ahead_of(agent, before)) - len(ahead) if agent in before else None,
            "gap": round(min(ahead) - values[agent], 2) if ahead else None,
        }


def _ahead_of(agent: str, values: Points) -> list[float]:
    return [value for value in values.values() if value > values[agent]]


def _lines(result: Json) -> Iterator[str]:
    yield from (f"# Team rankings, {result['day']}", "")
    if not result["team_size"]:
        yield "No agent has been active lately."
        return
    yield f"Active agents: {result['team_size']}. Scoring: {result['scoring']}."
    for name, rows in result["rankings"].items():
        title = "EXP" if name == "exp" else name.capitalize()
        yield from ("", f"## {title}", "", f"| Rank | Agent | {title} | Since yesterday | Gap to the next |")
        yield "|---:|---|---:|---:|---:|"
        for row in rows:
            change = "new" if row["change"] is None else f"{row['change']:+}" if row["change"] else "0"
            gap = "-" if row["gap"] is None else f"{row['gap']:,.15g}"
            agent = escape.cell(row["agent"], _MAX_NAME)
            yield f"| {row['rank']} | {agent} | {row['value']:,.15g} | {change} | {gap} |"
