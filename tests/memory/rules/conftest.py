import pytest

from tests.cli.conftest import Cli


@pytest.fixture
def cli(box, monkeypatch, capsys):
    """Runs commands on the default guard's store."""
    monkeypatch.chdir(box.store.parent)
    monkeypatch.setenv("ACC_GUARD_WORKSPACE", str(box.store.parent))
    monkeypatch.setenv("COLUMNS", "200")
    return Cli(capsys, monkeypatch)


@pytest.fixture
def add_rule(cli, box):
    """Adds a rule, and lets the time pass in which a running guard notices it."""

    def add(text, *options):
        rule = cli.json("rules", "add", text, *options)["rule"]
        box.clock.advance(5)
        return rule

    return add


@pytest.fixture
def harden(cli, box):
    def harden(pattern, *options):
        rule = cli.json("rules", "harden", pattern, *options)["rule"]
        box.clock.advance(5)
        return rule

    return harden
