"""Neither a repair nor a learned fix changes an amount or a version."""

import subprocess
import sys
from decimal import Decimal
from typing import Literal

import pytest

from acc_guard import Fix, Guard, self_heal
from tests.support.agents import Setup, call


def statuses(guard):
    return [fix.status for pattern in guard.patterns() for fix in pattern.fixes]


def taught(guard, wrong, right, value, **options):
    """A tool with the one parameter ``right``, which a caller has once mended, and the values that it gets later."""
    got, names = [], {}
    exec(f"def work({right}): got.append({right})", {"got": got}, names)
    tool = self_heal(names["work"], guard=guard, on_failure="return", **options)
    with guard.task():
        tool(**{wrong: value})
        tool(**{right: value})
    got.clear()
    return tool, got


@pytest.mark.parametrize(
    ("kind", "sent", "expected"),
    [
        (str, 3, ["3"]),
        (str, 3.10, []),
        (str, 3.0, []),
        (list[str], [3, 4], [["3", "4"]]),
        (list[str], [3, 3.10], []),
        (list[str], 3.10, []),
        (list[str], "[3.10]", []),
        (list[str], "3.10", [["3.10"]]),
        (list[str], "null", []),
        (Literal["5", "10"], "-5", []),
        (Literal["v11-0", "v2-0"], "V1-10", []),
        (Literal["v11-0", "v2-0"], "V2_0", ["v2-0"]),
    ],
)
def test_a_repair_keeps_a_number_as_it_was_written(kind, sent, expected):
    got = []

    def deploy(version: kind) -> str:
        """Deploy."""
        got.append(version)
        return "Deployed."

    Setup("middleware").run([call("deploy", version=sent)], deploy)
    assert got == expected


def test_a_whole_number_in_a_text_reaches_the_tool_as_an_integer(box):
    @self_heal(effect="read")
    def pages(count: int):
        return list(range(count))

    assert pages("2.0") == [0, 1]


def test_a_conversion_that_was_learned_on_an_integer_leaves_a_fraction_alone(box):
    @self_heal(effect="read", on_failure="return")
    def release(version):
        if not isinstance(version, str):
            raise TypeError("version must be str")
        return version

    with box.guard.task():
        release(version=3)
        release(version="3")
    assert release(version=4) == "4"
    assert "must be str" in release(version=3.10)


@pytest.mark.parametrize(
    ("wrong", "right", "effect", "is_applied"),
    [
        ("q", "query", "read", True),
        ("file_path", "path", "write", True),
        ("to", "toAddress", "write", True),
        ("cc", "to", "write", False),
        ("to", "token_name", "write", False),
        ("source", "target", None, False),
    ],
)
def test_a_rename_is_applied_on_a_read_or_where_one_name_holds_the_other(wrong, right, effect, is_applied, box):
    guard = box.guard
    tool, got = taught(guard, wrong, right, "one", effect=effect)
    answer = tool(**{wrong: "two"})
    assert (got, statuses(guard)) == ((["two"], ["applied"]) if is_applied else ([], ["hint"]))
    assert is_applied or f"`{right}` in place of `{wrong}`" in answer


@pytest.mark.parametrize("effect", ["read", "write"])
@pytest.mark.parametrize(("first", "status"), [(5, "hint"), ("all", "applied")])
@pytest.mark.parametrize("amount", [1999, 19.99, Decimal(1999), "1999", "$1,999.00", [1999], {"A": 1999}])
def test_a_rename_never_carries_a_number_over(effect, first, status, amount, box):
    guard = box.guard
    tool, got = taught(guard, "amount_cents", "amount", first, effect=effect)
    answer = tool(amount_cents=amount)
    assert (got, statuses(guard)) == ([], [status])
    assert "do not copy" in answer


def test_a_declared_rename_carries_a_number_over():
    @self_heal(effect="write", fixes=[Fix.rename("amount", "cents")])
    def refund(cents: int):
        return cents

    assert refund(amount=1999) == 1999


@pytest.mark.slow
def test_an_approved_rename_carries_a_number_over(tmp_path):
    def command(*words):
        line = [sys.executable, "-m", "acc_guard", "--store", str(tmp_path), "fixes", *words]
        return subprocess.run(line, capture_output=True, text=True, check=True).stdout

    guard = Guard(tmp_path)
    taught(guard, "amount", "cents", 5, effect="write")
    (fix,) = guard.patterns()[0].fixes
    assert '"hint"' in command("--json")
    command("approve", fix.id)

    @self_heal(effect="write", guard=Guard(tmp_path))
    def work(cents):
        return cents

    assert work(amount=1999) == 1999
