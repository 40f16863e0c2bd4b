import json
from pathlib import Path

import pytest

from acc_guard._store.merging import COUNTERS, synced

ROOT = Path(__file__).parents[3]


def joined(kind, *sides):
    texts = (None if side is None else json.dumps({"record": kind, "format": 1, **side}) for side in sides)
    return json.loads(synced(*texts) or "null")


@pytest.mark.parametrize(
    ("kind", "base", "mine", "theirs", "expected"),
    [
        ("pattern", {"count": 1}, {"count": 2}, {"count": 2}, {"count": 3}),
        (
            "pattern",
            None,
            {"count": 2, "first_seen": "b"},
            {"count": 5, "first_seen": "a"},
            {"count": 7, "first_seen": "a"},
        ),
        ("pattern", {"count": 9}, {"count": 10}, None, {"count": 1}),
        ("pattern", {"count": 9}, None, {"count": 10}, {"count": 1}),
        (
            "pattern",
            {"count": 9, "first_seen": "a", "last_seen": "b"},
            {"count": 1, "first_seen": "c"},
            {"count": 1, "first_seen": "d"},
            {"count": 2, "first_seen": "c"},
        ),
        ("pattern", {"regressions": 0}, {"regressions": 1}, {"regressions": 1}, {"regressions": 1}),
        ("pattern", {"later": 1}, {"later": 1, "count": 1}, {"later": 2}, {"later": 2}),
        (
            "fix",
            {"wins": 1, "revoked": False},
            {"wins": 2, "revoked": False},
            {"wins": 1, "revoked": True},
            {"wins": 2, "revoked": True},
        ),
        (
            "fix",
            None,
            {"revoked": False, "updated": "b"},
            {"revoked": True, "updated": "a"},
            {"revoked": True, "updated": "b"},
        ),
        ("rule", {"text": "a"}, {"text": "b", "created_at": "1"}, {"text": "c", "created_at": "2"}, {"text": "c"}),
        ("fact", {"tags": ["a", "b"]}, {"tags": ["b", "c"]}, {"tags": ["a", "b", "d"]}, {"tags": ["b", "d", "c"]}),
        (
            "growth",
            None,
            {"activity": {"a": 1}, "counted": {"x": ["1"]}},
            {"activity": {"a": 2}, "counted": {"x": ["2"]}},
            {"activity": {"a": 3}, "counted": {"x": ["2", "1"]}},
        ),
        ("scoped_fix", {"wins": 1}, {"wins": 2}, {"wins": 3}, {"wins": 4}),
        (
            "scoped_pattern",
            {"contexts": ["a"], "example": "x"},
            {"contexts": ["a", "b"], "example": "x"},
            {"contexts": ["c"], "example": ""},
            {"contexts": ["c", "b"], "example": ""},
        ),
        ("pattern", {"count": 1, "example": "x"}, {"count": 2, "example": "x"}, None, {"count": 1, "example": ""}),
        ("pattern", {"count": 1}, {"count": 2}, {"format": 2, "count": 7}, {"format": 2, "count": 7}),
    ],
)
def test_two_changes_are_joined(kind, base, mine, theirs, expected):
    assert joined(kind, base, mine, theirs).items() >= expected.items()


@pytest.mark.parametrize("kind", ["rule", "fix", "fact", "episode", "scoped_pattern"])
def test_what_is_removed_on_either_side_stays_removed(kind):
    assert joined(kind, {"a": 1}, {"a": 2}, None) is joined(kind, {"a": 1}, None, {"a": 2}) is None


def test_two_tombstones_cover_all_that_either_does():
    mine, theirs = {"at": "2", "texts": ["a"]}, {"at": "1", "texts": ["b"]}
    assert json.loads(synced(None, json.dumps(mine), json.dumps(theirs))) == {"at": "2", "texts": ["b", "a"]}


def test_every_number_of_a_record_is_known_to_count_or_not():
    others = {"format", "signature_version", "regressions", "straight_losses", "number", "line", "errors", "resolved"}
    for kind in ("pattern", "fix", "rule", "episode", "trace", "growth", "fact", "turn", "problem", "cue", "totals"):
        fields = json.loads((ROOT / "schemas" / f"{kind}.schema.json").read_text("utf-8"))["properties"]
        numbers = {name for name, field in fields.items() if field.get("type") in ("integer", "number")}
        assert numbers - others <= set(COUNTERS.get(kind, ())) <= set(fields), kind
