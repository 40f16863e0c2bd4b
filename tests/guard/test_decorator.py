"""``@self_heal`` keeps a function what it was, and refuses misuse at once."""

import asyncio
import copy
import functools
import inspect
import multiprocessing
import pickle
import typing

import pytest

from acc_guard import ConfigError, Escalation, Fix, Guard, self_heal
from tests.support.guarded import Client, fetch, plain
from tests.support.tools import BUSY, DENIED, DOWN, Script


def test_the_signature_and_kind_are_kept():
    def function(a: int, *, b: str = "x") -> float:
        """Doc."""

    async def coroutine(): ...

    def generator():
        yield

    async def async_generator():
        yield

    guarded = self_heal(function)
    assert (guarded.__name__, guarded.__doc__) == ("function", "Doc.")
    assert inspect.signature(guarded) == inspect.signature(function)
    assert typing.get_type_hints(guarded) == typing.get_type_hints(function)
    assert inspect.iscoroutinefunction(self_heal(coroutine))
    assert inspect.isgeneratorfunction(self_heal(generator))
    assert inspect.isasyncgenfunction(self_heal(async_generator))


@pytest.mark.parametrize(
    "method",
    [
        lambda: Client().get,
        lambda: functools.partial(Client.get, Client()),
        lambda: Client.get_by_class,
        lambda: Client().get_by_class_below,
        lambda: Client.get_static,
        lambda: Client().get_static_below,
        lambda: self_heal(Client().get_bare),
        lambda: self_heal(functools.partial(plain)),
    ],
)
def test_methods_of_every_kind_heal_and_are_repaired(method):
    assert method()(Script(BUSY)) == "ok"
    assert method()(SCRIPT=Script()) == "ok"


def test_a_methods_fallback_gets_self():
    client = Client()
    assert client.get_or_cached(Script(DENIED)) is client


def test_a_callable_object_that_is_async():
    class Fetch:
        async def __call__(self, script):
            return script()

    assert asyncio.run(self_heal(Fetch())(Script(BUSY))) == "ok"


def test_varargs_survive_a_changed_call():
    def total(first, *more, scale=0, **named):
        return (first + sum(more) + sum(named.values())) / scale

    assert self_heal(total, effect="read", fixes=[Fix.set("scale", 2)])(1, 2, 3, extra=4) == 5


@pytest.mark.parametrize("clone", [copy.copy, copy.deepcopy, lambda it: pickle.loads(pickle.dumps(it))])
@pytest.mark.parametrize(
    "make",
    [
        lambda: fetch,
        lambda: Client().get,
        lambda: Client.get_by_class,
        lambda: Client.get_static,
        lambda: self_heal(plain, effect="read"),
    ],
)
def test_a_copy_is_still_guarded(clone, make):
    assert clone(make())(Script(BUSY)) == "ok"


@pytest.mark.slow
def test_a_spawned_process_uses_the_same_guard(tmp_path):
    guard = Guard(tmp_path)
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert pool.apply(self_heal(plain, guard=guard), (Script(BUSY),)) == "ok"
    assert [pattern.healed for pattern in guard.patterns()] == [1]


def test_an_escalated_exception_pickles():
    with pytest.raises(RuntimeError) as raised:
        fetch(Script(DENIED))
    assert Escalation.of(pickle.loads(pickle.dumps(raised.value))) == Escalation.of(raised.value)


@pytest.fixture(params=["sync", "async"])
def rows(request):
    """From two scripts, one run before the first item and one after it, to all the items."""

    def list_rows(before, after):
        before()
        yield "Error: just a row"
        after()
        yield 2

    async def alist_rows(before, after):
        for row in list_rows(before, after):
            yield row

    def collect(seen, before, after, **options):
        async def consume():
            async for row in self_heal(alist_rows, effect="read", **options)(before, after):
                seen.append(row)

        if request.param == "async":
            asyncio.run(consume())
        else:
            seen.extend(self_heal(list_rows, **options)(before, after))
        return seen

    return collect


def test_a_generator_heals_before_its_first_item(rows):
    assert rows([], Script(DOWN, DOWN), Script()) == ["Error: just a row", 2]
    assert rows([], Script(DENIED), Script(), fallback=lambda before, after: [7, 8]) == [7, 8]


def test_a_generator_never_runs_again_after_its_first_item(rows, box):
    seen, before = [], Script()
    with pytest.raises(RuntimeError) as raised:
        rows(seen, before, Script(DOWN), fallback=lambda before, after: [7])
    assert (seen, len(before), Escalation.of(raised.value).tried) == (["Error: just a row"], 1, ())
    assert len(box.guard.patterns()) == 1


def test_a_generator_can_yield_the_escalation(rows):
    assert ["Next action:" in str(row) for row in rows([], Script(DENIED), Script(), on_failure="return")] == [True]
    assert ["Next action:" in str(row) for row in rows([], Script(), Script(DENIED), on_failure="return")] == [
        False,
        True,
    ]


def test_a_generator_keeps_its_protocol(box):
    closed = []

    @self_heal
    def echo():
        try:
            received = yield "ready"
            try:
                yield received
            except KeyError:
                yield "caught"
            return "result"
        finally:
            closed.append(True)

    generator = echo()
    assert [next(generator), generator.send("hi"), generator.throw(KeyError())] == ["ready", "hi", "caught"]
    with pytest.raises(StopIteration, match="result"):
        next(generator)
    next(generator := echo())
    with pytest.raises(ValueError, match="the consumer's"):
        generator.throw(ValueError("the consumer's"))
    next(generator := echo())
    generator.close()
    assert (closed, box.guard.patterns()) == ([True] * 3, [])


def test_a_decorator_prefers_its_own_guard_then_the_tasks(tmp_path, box):
    own, tasks = Guard(tmp_path / "own"), Guard(tmp_path / "task")
    with tasks.task():
        self_heal(Script(BUSY), name="a", guard=own)()
        self_heal(Script(BUSY), name="b")()
    self_heal(Script(BUSY), name="c")()
    assert [[pattern.tool for pattern in guard.patterns()] for guard in (own, tasks, box.guard)] == [
        ["a"],
        ["b"],
        ["c"],
    ]


def test_a_successful_read_touches_no_store(box):
    with box.guard.task():
        for _ in range(2):
            self_heal(Script(), name="get_order")("A-17")
    assert not box.store.exists()


async def later(argument): ...


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"effect": "readonly"}, "effect"),
        ({"on_failure": "ignore"}, "on_failure"),
        ({"name": 3}, "name"),
        ({"guard": "folder"}, "guard"),
        ({"fixes": [("a", "b")]}, "fixes"),
        ({"fixes": [Fix.set("scrpit", 1)]}, "scrpit"),
        ({"fixes": [Fix.rename("a", "b")]}, "no parameter 'b'"),
        ({"fixes": [Fix.drop("script")]}, "requires it"),
        ({"fallback": "mirror"}, "fallback"),
        ({"fallback": lambda one, two: None}, "fallback"),
        ({"fallback": later}, "fallback is async"),
        ({"confirm": later}, "confirm is async"),
        ({"confirm": True}, "confirm"),
        ({"narrow": later}, "narrow"),
        ({"failed": lambda: True}, "failed"),
    ],
)
def test_misuse_fails_at_decoration_and_names_the_option(options, named):
    with pytest.raises(ConfigError, match=named):
        self_heal(**options)(plain)


@pytest.mark.parametrize(
    "misuse",
    [
        lambda: self_heal("read"),
        lambda: self_heal(Client),
        lambda: Fix.rename("a", "a"),
        lambda: Fix.set("", 1),
        lambda: Fix.drop("a", when=404),
    ],
)
def test_other_misuse(misuse):
    with pytest.raises(ConfigError):
        misuse()
