"""From raw points to scores between 0 and 100."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence

from acc_guard._config.settings import Weights
from acc_guard._growth.activities import DIMENSIONS

Points = Mapping[str, float]

KNOTS = {
    "internalization": (30, 60, 100, 200),
    "application": (15, 30, 60, 120),
    "creation": (5, 15, 30, 50),
    "metacognition": (8, 15, 30, 60),
    "collaboration": (10, 25, 50, 100),
}
"""The raw points that score 20, 40, 60 and 80."""
STAGES = ("Novice", "Advanced Beginner", "Competent", "Proficient", "Expert")
_STEP = 20
_PERCENTILE_SHARE = {"absolute": 0.0, "blended": 0.5, "percentile": 1.0}


def absolute(dimension: str, raw: float) -> float:
    knots = (0, *KNOTS[dimension])
    if raw >= knots[-1]:
        return 80 + min(20, 0.1 * (raw - knots[-1]))
    passed = bisect_right(knots, raw) - 1
    return _STEP * (passed + (raw - knots[passed]) / (knots[passed + 1] - knots[passed]))


def percentile(raw: float, team: Sequence[float]) -> float:
    return 5 + 90 * sum(other < raw for other in team) / len(team)


def stage(dimension: str, raw: float) -> str:
    return STAGES[bisect_right(KNOTS[dimension], raw)]


def method(team_size: int) -> str:
    return "absolute" if team_size < 2 else "blended" if team_size < 5 else "percentile"


def by_dimension(own: Points, team: Sequence[Points]) -> dict[str, float]:
    """``team`` includes ``own``."""
    share = _PERCENTILE_SHARE[method(len(team))]
    return {
        name: (1 - share) * absolute(name, own[name]) + share * percentile(own[name], [each[name] for each in team])
        for name in DIMENSIONS
    }


def normalised(weights: Weights) -> dict[str, float]:
    total = sum(getattr(weights, name) for name in DIMENSIONS)
    return {name: getattr(weights, name) / total for name in DIMENSIONS}


def overall(scores: Points, weights: Weights) -> float:
    return sum(scores[name] * weight for name, weight in normalised(weights).items())
