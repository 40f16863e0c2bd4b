"""One agent's profile and quests, as the commands print them."""

from dataclasses import replace

from acc_guard._growth import levels, quests, scores, team
from acc_guard._growth.activities import DIMENSIONS
from acc_guard._growth.days import today
from acc_guard._growth.earning import count, foreseen, settle
from acc_guard._growth.tally import Day, days_of, raw_points, total_exp
from acc_guard._patterns.repository import Repository
from acc_guard._records.codec import Json
from acc_guard._records.growth import Growth


def profile(repository: Repository, agent: str, *, writes: bool = True) -> Json:
    """The look itself is counted, once a day, unless nothing may be written."""
    settings, day = repository.settings, today(repository.settings)
    days = days_of(_viewed(repository, agent, day) if writes else foreseen(repository, agent), settings.caps)
    raw, now = raw_points(days), _on(day, days)
    others = team.members(repository) if settings.team_mode else {}
    everyone = [raw, *(raw_points(theirs) for name, theirs in others.items() if name != agent)]
    scored, weights = scores.by_dimension(raw, everyone), scores.normalised(settings.weights)
    return {
        "agent": agent,
        **levels.standing(total_exp(days)),
        "exp_today": round(now.exp, 2) if now else 0.0,
        "score": round(scores.overall(scored, settings.weights), 2),
        "scoring": scores.method(len(everyone)),
        "team_size": len(everyone),
        "dimensions": {
            name: {
                "raw": raw[name],
                "score": round(scored[name], 2),
                "stage": scores.stage(name, raw[name]),
                "weight": round(weights[name], 4),
                "exp_today": round(now.earned[name], 2) if now else 0.0,
                "cap": getattr(settings.caps, name),
            }
            for name in DIMENSIONS
        },
    }


def quests_today(repository: Repository, agent: str) -> Json:
    day = today(repository.settings)
    now = _on(day, days_of(settle(repository, agent), repository.settings.caps))
    done = now.done if now else {}
    completed = quests.completed(agent, day, done)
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
            for quest in quests.drawn(agent, day)
        ],
        "bonus": quests.BONUS,
        "earned": quests.pay(completed),
    }


def _viewed(repository: Repository, agent: str, day: str) -> list[Growth]:
    records = {growth.id: growth for growth in settle(repository, agent)}
    current = records.get(day) or Growth(id=day, agent=agent)
    # Looking at nothing creates neither a store nor an agent.
    if records and not current.activity.get("profile_view"):
        count(repository, agent, "profile_view")
        records[day] = replace(current, activity={**current.activity, "profile_view": 1})
    return list(records.values())


def _on(day: str, days: list[Day]) -> Day | None:
    return next((each for each in days if each.id == day), None)
