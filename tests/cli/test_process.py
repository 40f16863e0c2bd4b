"""Usage, start-up and the streams of a real process."""

import os
from importlib.metadata import version
from pathlib import Path

import pytest


def test_version(cli):
    assert cli.process("--version").stdout.decode() == f"acc-guard {version('acc-guard')}\n"


@pytest.mark.parametrize("position", range(4))
def test_common_options_may_stand_anywhere(cli, tools, position):
    words = ["patterns", "show", cli.id("pattern", "get_orders")]
    expected = cli(*words, "--json").out
    Path(".acc-guard").rename("moved")
    words[position:position] = ["--store", "moved", "--json", "--agent=default", "--workspace", "."]
    assert cli(*words).out == expected


def test_the_workspace_is_found_upward_or_named(cli, tools, monkeypatch):
    Path("below").mkdir()
    monkeypatch.chdir("below")
    assert cli.json("patterns")["total"] == 4
    assert cli.json("patterns", "--workspace", ".")["total"] == 0


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("stats", "choose from init, status"),
        ("fixes aprove x", "choose from list, approve, revoke"),
        ("fixes approve", "ID"),
        ("fixes revoke abc", "no store"),
        ("patterns --limit 0", "--limit"),
        ("patterns --severity high", "critical"),
        ("status --verbose", "--verbose"),
        ("status --store", "--store"),
        ("status --store acc-guard.toml", "this is a file"),
        ("status --workspace mistyped", "no such folder"),
    ],
)
def test_bad_usage_is_one_line(cli, words, cause):
    cli(*words.split()).refused(cause)


def test_bad_settings_and_a_broken_store_are_one_line(cli):
    Path("broken/records").mkdir(parents=True)
    Path("broken/records/cache.db").write_text("not a database" * 100)
    cli("status", "--store", "broken").refused(Path("broken/records/cache.db"))
    Path("acc-guard.toml").write_text("[patterns\n")
    cli("status").refused("acc-guard.toml", "line 1")


@pytest.mark.parametrize("words", ["--help", "import --help", "status --json", "patterns --json", "export"])
def test_help_and_json_load_nothing_heavy(cli, tools, words, monkeypatch):
    monkeypatch.delenv("ACC_GUARD_SCOPE")  # Any setting is checked against its schema.
    run = cli.process(*words.split(), python=("-X", "importtime"))
    loaded = {line.rpartition("|")[2].strip().partition(".")[0] for line in run.stderr.decode().splitlines()}
    assert (run.returncode, "acc_guard" in loaded) == (0, True)
    assert not loaded & {"rich", "jsonschema", "wrapt", "langchain", "langchain_core"}


@pytest.mark.skipif(os.name != "posix", reason="Windows reports a closed pipe differently")
@pytest.mark.parametrize("words", ["--help", "status", "status --json", "export"])
def test_a_closed_pipe_is_no_error(cli, tools, words):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "wb") as pipe:
        run = cli.process(*words.split(), stdout=pipe)
    assert (run.returncode, run.stderr) == (0, b"")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize("words", ["status", "export"])
def test_a_full_disk_is_one_line(cli, tools, words):
    with Path("/dev/full").open("wb") as full:
        run = cli.process(words, stdout=full)
    assert (run.returncode, run.stderr) == (2, b"acc-guard: error: standard output: No space left on device\n")


def test_a_terminal_that_is_not_utf8_gets_escapes(cli, tools):
    tools.fail("查", "it broke")
    run = cli.process("patterns", env={**os.environ, "PYTHONIOENCODING": "ascii"})
    assert (run.returncode, run.stderr, b"\\u67e5" in run.stdout) == (0, b"", True)
