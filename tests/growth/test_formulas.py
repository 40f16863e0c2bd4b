import pytest

from acc_guard._config.settings import Weights
from acc_guard._growth import levels, scores
from acc_guard._growth.activities import DIMENSIONS


@pytest.mark.parametrize(
    ("exp", "level"),
    [(0, 1), (11, 1), (12, 2), (50, 2), (51, 3), (1000, 6), (10_000, 13), (100_000, 25), (365 * 230, 23), (1e12, 100)],
)
def test_levels(exp, level):
    assert levels.level_of(exp) == level


def test_titles_change_at_40_60_80_and_90():
    assert [n for n in range(2, 101) if levels.title_of(n) != levels.title_of(n - 1)] == [40, 60, 80, 90]


@pytest.mark.parametrize(
    ("exp", "progress", "goal"), [(0, 0, 11.89), (6, 0.5047, 11.89), (128.5, 0.8587, 141.32), (1e12, 1, None)]
)
def test_progress_runs_from_one_level_to_the_next(exp, progress, goal):
    standing = levels.standing(exp)
    assert (standing["progress"], standing["next_level_at"]) == (progress, goal)


def test_animas_check_values():
    raw = dict(zip(DIMENSIONS, (45, 30, 25, 12, 35), strict=True))
    scored = scores.by_dimension(raw, [raw])
    assert [round(score, 2) for score in scored.values()] == [30, 40, 53.33, 31.43, 48]
    assert round(scores.overall(scored, Weights()), 2) == 41.65


@pytest.mark.parametrize(
    ("raw", "score", "stage"),
    [
        (0, 0, "Novice"),
        (4, 16, "Novice"),
        (5, 20, "Advanced Beginner"),
        (15, 40, "Competent"),
        (30, 60, "Proficient"),
        (50, 80, "Expert"),
        (150, 90, "Expert"),
        (9000, 100, "Expert"),
    ],
)
def test_knots_and_stages(raw, score, stage):
    assert (scores.absolute("creation", raw), scores.stage("creation", raw)) == (score, stage)


@pytest.mark.parametrize(
    ("others", "score"), [([], 40), ([1], (40 + 50) / 2), ([1, 2, 15], (40 + 50) / 2), ([1, 2, 3, 99], 59)]
)
def test_the_size_of_the_team_picks_the_method(others, score):
    team = [dict.fromkeys(DIMENSIONS, raw) for raw in (15, *others)]
    assert scores.by_dimension(team[0], team)["creation"] == score
