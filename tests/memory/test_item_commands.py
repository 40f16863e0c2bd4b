from datetime import timedelta
from pathlib import Path

import pytest


def test_an_empty_memory_says_how_to_start_and_makes_no_store(cli):
    assert all("memory add" in " ".join(cli("memory", *words).out.split()) for words in ((), ("list",)))
    cli("memory", "show", "abc").refused("no episode or fact matches")
    assert not Path(".acc-guard").exists()


@pytest.mark.parametrize(
    ("words", "stdin", "cause"),
    [
        (["-"], b"", "empty"),
        (["-"], b"ok\n\xff", "line 2"),
        (["-"], b"x" * 90_000, "max_chars"),
        (["note", "--at", "soon"], b"", "--at"),
    ],
    ids=["empty", "encoding", "long", "time"],
)
def test_bad_input_is_one_line(cli, words, stdin, cause):
    cli("memory", "add", *words, stdin=stdin).refused(cause)


def test_status_list_and_show(cli, box):
    old = cli.json("memory", "add", "-", stdin=b"Principle: always use sudo in the deploy script\n")["item"]
    cli("memory", "add", "Principle: never use sudo in the deploy script")
    cli("memory", "add", "Somebody else's", "--agent", "bo")
    cli.json("memory", "evolve")
    newer, older = cli.json("memory", "list", "--kind", "fact")["items"]
    box.clock.advance(timedelta(days=7))
    shown = cli.json("memory", "show", older["id"][:10])
    assert (shown["sources"], shown["conflicts"][0]["id"], shown["superseded_by"]) == ([old], newer["id"], newer["id"])
    assert (shown["room"], shown["strength"], shown["band"]) == ("technical", 0.2207, "forgetting")
    assert f"by {newer['id']}" in cli("memory", "show", older["id"]).out
    assert "Cited by" in cli("memory", "show", old["id"]).out
    assert "And 3 older" in cli("memory", "list", "--limit", "1").out
    status = cli.json("memory")
    assert (status["kinds"]["note"], status["superseded"], status["alerts_total"]) == (2, 1, 1)
    assert "2 facts, 1 superseded" in cli("memory").out
