import pytest

from acc_guard._config.settings import Settings, Weights
from acc_guard._memory import growth
from acc_guard._memory.earning import ACTIVITIES, DIMENSIONS
from acc_guard._memory.growth import QUESTS


@pytest.mark.parametrize(
    ("exp", "level"),
    [(0, 1), (11, 1), (12, 2), (50, 2), (51, 3), (1000, 6), (10_000, 13), (100_000, 25), (365 * 230, 23), (1e12, 100)],
)
def test_levels(exp, level):
    assert growth.level_of(exp) == level


def test_titles_change_at_40_60_80_and_90():
    assert [n for n in range(2, 101) if growth.title_of(n) != growth.title_of(n - 1)] == [40, 60, 80, 90]


@pytest.mark.parametrize(
    ("exp", "progress", "goal"), [(0, 0, 11.89), (6, 0.5047, 11.89), (128.5, 0.8587, 141.32), (1e12, 1, None)]
)
def test_progress_runs_from_one_level_to_the_next(exp, progress, goal):
    standing = growth.standing(exp)
    assert (standing["progress"], standing["next_level_at"]) == (progress, goal)


def test_animas_check_values():
    raw = dict(zip(DIMENSIONS, (45, 30, 25, 12, 35), strict=True))
    scored = growth.by_dimension(raw, [raw])
    assert [round(score, 2) for score in scored.values()] == [30, 40, 53.33, 31.43, 48]
    assert round(growth.overall(scored, Weights()), 2) == 41.65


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
    assert (growth.absolute("creation", raw), growth.stage("creation", raw)) == (score, stage)


@pytest.mark.parametrize(
    ("others", "score"), [([], 40), ([1], (40 + 50) / 2), ([1, 2, 15], (40 + 50) / 2), ([1, 2, 3, 99], 59)]
)
def test_the_size_of_the_team_picks_the_method(others, score):
    team = [dict.fromkeys(DIMENSIONS, raw) for raw in (15, *others)]
    assert growth.by_dimension(team[0], team)["creation"] == score


@pytest.mark.parametrize(
    ("dimension", "knots", "cap"),
    [
        ("internalization", (30, 60, 100, 200), 50),
        ("application", (15, 30, 60, 120), 40),
        ("creation", (5, 15, 30, 50), 60),
        ("metacognition", (8, 15, 30, 60), 30),
        ("collaboration", (10, 25, 50, 100), 50),
    ],
)
def test_animas_knots_and_caps(dimension, knots, cap):
    assert [growth.absolute(dimension, raw) for raw in knots] == [20, 40, 60, 80]
    assert getattr(Settings().caps, dimension) == cap


def test_the_tables_from_which_past_days_are_paid_never_change():
    assert [quest[:3] for quest in QUESTS] == [
        ("note", 1, 5),
        ("tagged", 1, 5),
        ("search", 3, 10),
        ("review", 1, 10),
        ("fact", 1, 10),
        ("long", 1, 15),
        ("healed", 1, 20),
    ]
    paid = {name: {key: each[1:3] for key, each in ACTIVITIES.items() if each.dimension == name} for name in DIMENSIONS}
    assert paid == {
        "internalization": {"note": (1, 1), "fact": (2, 2), "long": (0.5, 0), "tagged": (0.5, 0)},
        "application": {"search": (2, 2), "healed": (3, 3), "rule_verified": (10, 10)},
        "creation": {"draft_rule": (4, 4), "theme": (10, 10)},
        "metacognition": {"review": (5, 5), "learning": (2, 2), "profile_view": (1, 0), "quest": (2, 0)},
        "collaboration": {"rule_shared": (5, 5), "fix_shared": (4, 3), "correction": (3, 3)},
    }
