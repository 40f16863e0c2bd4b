"""Many people put words of their own through one guard, in seeded orders, and nobody may meet another's."""

import random
import re
import string
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from acc_guard import Guard
from tests.cli.conftest import cli  # noqa: F401
from tests.guard.privacy import clinic
from tests.support.agents import call
from tests.support.redis_server import RedisServer

HOSTS = (
    clinic.Decorators,
    clinic.Middleware,
    clinic.Callback,
    clinic.ToolNode,
    clinic.PydanticAI,
    clinic.OpenAIAgents,
    clinic.McpServer,
    clinic.FastMcp,
    clinic.OpenClaw,
)
WAYS = ("argument", "hint", "error", "note", "correction", "write", "held")
QUERY = "patient ward invoice prefers unknown"
_PRINT_FILES = """
import contextlib, sys
for name in sys.argv[1:]:
    with contextlib.suppress(FileNotFoundError), open(name, "rb") as file:
        sys.stdout.buffer.write(file.read())
"""
_MARK = re.compile(r"zq[a-z]{8}")


@dataclass
class Person:
    scope: str | None
    marks: dict
    told: list = field(default_factory=list)

    @classmethod
    def drawn(cls, dice, scope):
        # Marks are plain words, since anything that looks like an id or a secret is taken out of error text anyway.
        return cls(scope, {way: "zq" + "".join(dice.choices(string.ascii_lowercase, k=8)) for way in WAYS})

    def converse(self, conversation, dice):
        marks = self.marks
        mistake = [
            call("find_patient", ward=f"east {marks['argument']}", name=marks["error"]),
            call("find_patient", ward=f"west {marks['hint']}", name=marks["error"]),
        ]
        deeds = [
            mistake,
            [call("remember", text=f"The patient prefers the {marks['note']} ward.")],
            [call("send_invoice", to=marks["write"], text="paid")],
            [call("send_invoice", to=marks["held"], text="late")] * 2,
            [call("read_records", query=QUERY)],
        ]
        dice.shuffle(deeds)
        self.told.append(conversation.turn("Find my patient.", [each for deed in deeds for each in deed]))
        correction = f"No, that's wrong. I told you to always use the {marks['correction']} ward."
        self.told.append(conversation.turn(correction, [mistake[0], call("read_records", query=QUERY)]))

    @property
    def met(self):
        return set(_MARK.findall("\n".join(self.told).lower()))


def live(guards, cli, seed, hosts, scopes=3):  # noqa: F811
    """Each host serves a named scope and an unscoped conversation, and Claude Code the owner. Returns the people."""
    dice = random.Random(seed)
    named = [Person.drawn(dice, f"openclaw:chat:{number}") for number in range(scopes)]
    order = dice.sample(hosts, len(hosts))
    visits = [(named[number % scopes], host) for number, host in enumerate(order)]
    visits += [(Person.drawn(dice, None), host) for host in hosts]
    visits += [(Person.drawn(dice, "owner"), clinic.ClaudeCode)]
    dice.shuffle(visits)
    for person, host in visits:
        person.converse(host(dice.choice(guards), person.scope, cli), dice)
    return [*named, *(person for person, _ in visits if person not in named)]


def look_back(guard, people):
    for person in people:
        person.told.append(clinic.Decorators(guard, person.scope).turn("", [call("read_records", query=QUERY)]))


def assert_private(people):
    for person in people:
        others = person.met - set(person.marks.values())
        lines = "\n".join(person.told).splitlines()
        assert not others, next(line for line in lines if others & set(_MARK.findall(line.lower())))


def marks_in(folder):
    """Another process reads them, since closing a file here would drop SQLite's locks on it."""
    files = [path for path in folder.rglob("*") if path.is_file()]
    data = subprocess.run([sys.executable, "-c", _PRINT_FILES, *files], stdout=subprocess.PIPE, check=True).stdout
    return set(_MARK.findall(data.decode("latin-1").lower()))


def assert_forgettable(guard, people, folder, then=lambda: None):
    leaving, staying = people[:2]
    assert {leaving.marks[way] for way in ("argument", "error", "note", "held")} <= marks_in(folder)

    guard.forget(scope=leaving.scope)
    then()

    assert not marks_in(folder) & set(leaving.marks.values())
    staying.told.clear()
    look_back(guard, [staying])
    assert staying.marks["note"] in staying.met


@pytest.fixture
def guard(cli):  # noqa: F811
    return Guard()


@pytest.mark.parametrize("seed", [1, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(2, 4))])
def test_nobody_meets_anothers_words_and_a_scope_can_be_erased(guard, cli, seed):  # noqa: F811
    people = live([guard], cli, seed, HOSTS)
    cli.json("upkeep")
    look_back(guard, people)

    assert_private(people)
    assert not _MARK.findall(guard.briefing())
    assert_forgettable(guard, people, Path.cwd())


@pytest.mark.parametrize("host", [*HOSTS, clinic.ClaudeCode])
def test_what_a_scope_left_in_any_host_comes_back_to_it(guard, cli, host):  # noqa: F811
    """Otherwise the test above would pass for a guard that keeps nothing."""
    dice = random.Random(0)
    person = Person.drawn(dice, "owner" if host is clinic.ClaudeCode else "openclaw:chat:1")
    for _ in range(2):
        person.converse(host(guard, person.scope, cli), dice)

    person.told.clear()
    look_back(guard, [person])

    ways = [
        "error",
        "held",
        *["correction"] * host.hears_users,
        *["note"] * host.takes_notes,
    ]
    assert {way for way in ways if person.marks[way] not in person.met} == set()


@pytest.mark.slow
def test_the_proxy_and_the_guards_own_server_keep_scopes_apart(guard, cli):  # noqa: F811
    people = live([guard], cli, 4, (clinic.McpProxy, clinic.Middleware), scopes=2)
    error = "ValueError: unknown ward 'east' for the patient"
    for person in people[:3]:
        calls = [call("recall", error=error), call("search_memory", query=QUERY, limit=20)]
        person.told.append(clinic.talk(clinic.command(person.scope or "newcomer", "mcp", "serve"), calls))

    assert_private(people)
    assert all(_MARK.search(person.told[-1]) for person in people[:2])


@pytest.mark.slow
def test_machines_that_share_a_server_keep_scopes_apart_and_forget_together(cli, tmp_path, monkeypatch):  # noqa: F811
    with RedisServer(tmp_path / "server") as server:
        monkeypatch.setenv("ACC_GUARD_STORE", server.url)
        (tmp_path / "other").mkdir()
        guards = [Guard(), Guard(workspace=tmp_path / "other")]

        def meet():
            for guard in guards * 2:
                guard.memory.search(QUERY)

        people = live(guards, cli, 5, HOSTS)
        meet()
        for guard in guards:
            look_back(guard, people)

        assert_private(people)
        assert_forgettable(guards[0], people, tmp_path, then=meet)
