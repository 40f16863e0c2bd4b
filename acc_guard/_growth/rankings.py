"""The team's top tens."""

from collections.abc import Iterator, Mapping

from acc_guard._failures import inert
from acc_guard._growth import levels, scores, team
from acc_guard._growth.activities import DIMENSIONS
from acc_guard._growth.days import today
from acc_guard._growth.tally import raw_points, total_exp
from acc_guard._patterns.repository import Repository
from acc_guard._records.codec import Json

_TOP = 10
_MAX_NAME = 80


def rankings(repository: Repository) -> Json:
    """Raises ConfigError without ``team_mode``."""
    members = team.members(repository)
    exp = {agent: total_exp(days) for agent, days in members.items()}
    raw = {agent: raw_points(days) for agent, days in members.items()}
    scored = {agent: scores.by_dimension(points, list(raw.values())) for agent, points in raw.items()}
    boards: dict[str, Mapping[str, float]] = {
        "exp": exp,
        "level": {agent: levels.level_of(exp[agent]) for agent in members},
        "score": {agent: scores.overall(scored[agent], repository.settings.weights) for agent in members},
        **{name: {agent: scored[agent][name] for agent in members} for name in DIMENSIONS},
    }
    return {
        "day": today(repository.settings),
        "team_size": len(members),
        "scoring": scores.method(len(members)),
        "rankings": {name: _top(values, exp) for name, values in boards.items()},
    }


def markdown(result: Json) -> str:
    return "\n".join(_lines(result)) + "\n"


def _top(values: Mapping[str, float], exp: Mapping[str, float]) -> list[Json]:
    """Equal values share a rank, and are listed by EXP, then by name."""
    shown = {agent: round(value, 2) for agent, value in values.items()}
    order = sorted(shown, key=lambda agent: (-shown[agent], -exp[agent], agent))[:_TOP]
    return [
        {"rank": 1 + sum(shown[other] > shown[agent] for other in order), "agent": agent, "value": shown[agent]}
        for agent in order
    ]


def _lines(result: Json) -> Iterator[str]:
    yield from (f"# Team rankings, {result['day']}", "")
    if not result["team_size"]:
        yield "No agent has been active lately."
        return
    yield f"Active agents: {result['team_size']}. Scoring: {result['scoring']}."
    for name, rows in result["rankings"].items():
        title = "EXP" if name == "exp" else name.capitalize()
        yield from ("", f"## {title}", "", f"| Rank | Agent | {title} |", "|---:|---|---:|")
        yield from (f"| {row['rank']} | {inert.cell(row['agent'], _MAX_NAME)} | {row['value']:,.15g} |" for row in rows)
