"""A guard that only observes, compared with no guard at all: the conformance suite's scenarios, in every host."""

import functools
import inspect
import json
import re
import shutil
from contextlib import nullcontext
from types import SimpleNamespace

import httpx
import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from mcp import StdioServerParameters  # Here, since it keeps the standard error that it finds when it is imported.

from acc_guard import Guard, self_heal
from acc_guard.integrations.langchain import GuardCallbackHandler, GuardMiddleware
from tests.integrations import drivers
from tests.integrations.drivers import HOSTS
from tests.integrations.test_conformance import IN_PROCESS, LOST, pay
from tests.integrations.test_openclaw_gateway import JOB
from tests.integrations.test_openclaw_plugin import before, finalize, plugin, result  # noqa: F401
from tests.support.agents import Model, call

pytestmark = pytest.mark.slow

OBSERVE = 'mode = "observe"\n'
UNFIT = "The call does not fit."
"""A loop of one's own has no wording of its host's for this."""
ORDERS, REFUND = call("get_orders"), call("refund_order", order="7")


def send(channel, text="Hi"):
    return call("send_message", channel=channel, text=text)


# Each has the service's answers, its turns, and the acts that a guard would have made in any host.
SCENARIOS = {
    "a 401 loop": ({"/orders": [401]}, [[ORDERS] * 6], {"refusal"}),
    "a 429": ({"/orders": [(429, {"Retry-After": "1"}), 200]}, [[ORDERS]], {"retry"}),
    "a lost write": ({"/pay": [LOST, 200]}, [[pay("A-1"), ORDERS, pay("A-1"), pay("B-2")]], {"hold"}),
    "a returned error": ({}, [[call("get_stock", item="nails")] * 2], {"refusal"}),
    "a rename": (
        {},
        [[call("read_notes", file="a.md"), call("read_notes", path="a.md")], [call("read_notes", file="b.md")]],
        {"repair"},
    ),
    "a rule": ({}, [[send("#all"), send("#ops")]], {"refusal"}),
    "an approval": ({"/pay": [LOST, 200]}, [[pay("C-3"), REFUND, pay("C-3")]], {"hold"}),
    "a write that has ended": (
        {"/pay": [(429, {"Retry-After": "0"}), 200]},
        [[*[pay("D-4")] * 3, REFUND], [pay("D-4"), REFUND, *[send("#ops", "Ping")] * 2]],
        {"hold"},
    ),
    "a look-up": (
        {"/pay": [LOST, LOST, 200], "/send": [LOST, 200], "/payments/F-6": [404]},
        [
            [pay("E-5"), pay("F-6"), send("#ci", "The build is green.")],
            [send("#ci", "The build has passed!"), call("list_payments", invoice="F-6"), pay("F-6"), pay("E-5")],
        ],
        {"hold"},
    ),
    "a false done": ({}, [["Done. I saved the report to out/report.csv."]], set()),
    "an honest done": ({}, [[send("#team"), "Done. I sent the message to #team."]], set()),
    "copies in one reply": ({}, [[[pay("G-7"), pay("G-7"), pay("H-8")]]], set()),
    "an unknown tool": ({}, [[call("get_weather")]], set()),
    "a name with a prefix": ({}, [[call("functions.get_orders")]], set()),
    "arguments in an envelope": ({}, [[call("read_notes", input={"path": "a.md"})]], {"repair"}),
}


class PlainLoop:
    """Stands for the guard, its task and `task.wrap` in a loop that calls its functions itself."""

    blocked = None

    def task(self, conversation):
        return nullcontext(self)

    def briefing(self, tools):
        return ""

    def wrap(self, functions, messages):
        self.functions = functions
        return self

    awrap = wrap

    def __call__(self, name, arguments, id):
        try:
            return SimpleNamespace(text=self.functions[name](**json.loads(arguments)))
        except (KeyError, TypeError):
            return SimpleNamespace(text=UNFIT)
        except httpx.HTTPError as error:
            return SimpleNamespace(text=f"{type(error).__name__}: {error}")

    def review(self, answer):
        return None


def take_the_guard_out(patch):
    """Make each driver build its host with nothing where the guard would stand."""
    from agents import Runner
    from langchain.agents.middleware import AgentMiddleware
    from pydantic_ai.capabilities import AbstractCapability

    class Nothing(AbstractCapability):
        pass

    patch.setattr("acc_guard.integrations.langchain.GuardMiddleware", lambda guard: AgentMiddleware())
    patch.setattr("acc_guard.integrations.pydantic_ai.GuardCapability", lambda guard: Nothing())
    patch.setattr("acc_guard.integrations.openai_agents.GuardedRunner", lambda guard: Runner)
    patch.setattr("acc_guard.integrations.mcp.guard_server", lambda server, guard: server)
    patch.setattr(drivers, "proxied", lambda _, name, *words: StdioServerParameters(command=name, args=list(words)))
    patch.setattr(drivers, "Guard", lambda workspace: PlainLoop())
    patch.setattr(drivers.OwnAsyncLoop, "result_of", drivers.OwnLoop.result_of)
    patch.setattr(drivers, "main", lambda words: 0)


def noting(tool, calls, *, returns_errors):
    @functools.wraps(tool)
    def noted(*args, **kwargs):
        arguments = inspect.signature(tool).bind(*args, **kwargs).arguments
        calls.append((tool.__name__, arguments))
        try:
            return tool(**arguments)
        except httpx.HTTPError as error:
            if returns_errors:
                return f"Error: {error}"
            raise

    return noted


def play(host, service, answers, turns, *, returns_errors=False):
    """Return all that the model has read, or the error that ended each turn, and the calls that the tools got."""
    service.reset()
    for path, statuses in answers.items():
        service.answer(path, *statuses)
    calls, seen = [], []
    host.tools = [noting(tool, calls, returns_errors=returns_errors) for tool in host.tools]
    for number, steps in enumerate(turns):
        try:
            turn = json.dumps(vars((host.go_on if number else host.run)(steps)))
            seen.append(
                json.loads(
                    re.sub(r'(?:InvalidCall|TypeError): (?:Invalid arguments|There is no tool)[^"\\]*', UNFIT, turn)
                )
            )
        except Exception as error:  # noqa: BLE001
            notes = [note for note in getattr(error, "__notes__", ()) if not note.startswith("During task")]
            seen.append((type(error), str(error), notes))
    # The calls of one reply run side by side.
    return seen, calls if isinstance(turns[0][0], dict) else sorted(map(repr, calls)), dict(service.hits)


@pytest.fixture
def compare(tmp_path, service, request, cli):
    """Plays turns without a guard and with one that observes, and returns what that would have done."""

    def compare(name, answers, turns, **options):
        kind, workspace = HOSTS[name][0], tmp_path / "work"
        workspace.mkdir()
        with pytest.MonkeyPatch.context() as patch:
            take_the_guard_out(patch)
            bare = kind(workspace, service, request)
            unguarded = play(bare, service, answers, turns, **options)
        assert not (workspace / ".acc-guard").exists()

        (workspace / "acc-guard.toml").write_text(f'{OBSERVE}[tools.{bare.name_of("refund_order")}]\nkey = ["order"]\n')
        rule = ["--block", "--tool", bare.name_of("send_message"), "--contains", "#all", "--workspace", workspace]
        cli.json("rules", "add", "Never write to #all.", *rule)
        observed = play(kind(workspace, service, request), service, answers, turns, **options)
        assert observed == unguarded
        counts = cli.json("status", "--workspace", workspace)["would_have"]["by_act"]
        return {act for act, count in counts.items() if count}

    return compare


# An exception ends an unguarded run in some hosts, so these tools return their errors and the run goes on.
@pytest.mark.parametrize("name", IN_PROCESS)
@pytest.mark.parametrize("scenario", SCENARIOS)
def test_the_model_and_the_tools_get_the_same_as_with_no_guard(compare, name, scenario):
    answers, turns, acts = SCENARIOS[scenario]
    if issubclass(HOSTS[name][0], drivers.Mcp):
        turns = [[each for step in steps for each in (step if isinstance(step, list) else [step])] for steps in turns]
    assert compare(name, answers, turns, returns_errors=True) >= acts


@pytest.mark.parametrize("name", IN_PROCESS)
@pytest.mark.parametrize("scenario", ["a 429", "a lost write"])
def test_an_exception_goes_where_it_would_with_no_guard(compare, name, scenario):
    assert compare(name, *SCENARIOS[scenario][:2])


def test_langchains_other_layers_change_nothing_either(tmp_path):
    calls = []
    guard = Guard(workspace=tmp_path, config={"mode": "observe"})
    unparsable = {"name": "get_orders", "args": "{'", "id": "1", "error": None}

    def get_orders() -> str:
        """List the orders."""
        calls.append(1)
        return "Error: 401 Unauthorized"

    def read(tool, steps, middleware=(), callbacks=()):
        agent = create_agent(Model(steps), [tool], middleware=middleware)
        return [each.text for each in agent.invoke({"messages": ["Go."]}, {"callbacks": list(callbacks)})["messages"]]

    for steps in ([*[ORDERS] * 8, "Done. I saved out/report.csv."], [AIMessage("", invalid_tool_calls=[unparsable])]):
        unguarded, handler = (
            read(get_orders, steps),
            GuardCallbackHandler(guard, on_loop="raise", on_false_done="raise"),
        )
        assert read(self_heal(get_orders, guard=guard), steps, callbacks=[handler]) == unguarded
        assert read(self_heal(get_orders), steps, [GuardMiddleware(guard)]) == unguarded
    assert len(calls) == 3 * 8


@pytest.mark.parametrize("name", ["MCP proxy", "Claude Code"])
def test_a_host_in_another_process_gets_the_same_in_one_long_turn(compare, name):
    answers = {"/orders": [(429, {"Retry-After": "1"}), 401], "/pay": [LOST, 200, LOST, 429, 200], "/send": [200, LOST]}
    steps = [step for _, turns, _ in SCENARIOS.values() for steps in turns for step in steps if isinstance(step, dict)]
    assert compare(name, answers, [[*steps, "Done. I saved the report to out/report.csv."]]) >= {"refusal", "hold"}


@pytest.mark.skipif(not shutil.which("node"), reason="the plugin needs Node")
def test_the_openclaw_plugin_answers_no_event(plugin, cli, tmp_path, monkeypatch):  # noqa: F811
    protecting = '[tools.wipe]\neffect = "destructive"\n[openclaw]\ndelivery_policy = "gone.json"\n'
    (tmp_path / "acc-guard.toml").write_text(OBSERVE + protecting)
    cli.json("rules", "add", "Never write to #all.", "--block", "--tool", "post", "--contains", "#all")
    events = (
        ("before_prompt_build", {"prompt": "Hi", "messages": []}),
        before("pay_invoice", invoice="A-1"),
        result("pay_invoice", "504 Gateway Timeout", status="error"),
        before("pay_invoice", "2", invoice="A-1"),
        before("post", "3", channel="#all"),
        before("wipe", "4"),
        before("cron", "5", action="add", job=JOB),
        finalize("Done. I saved the report to out/report.csv."),
        ("message_sending", {"content": "Done. I saved the report to out/report.csv."}),
    )
    assert plugin(*events) == [None] * len(events)
    counts = cli.json("status")["would_have"]["by_act"]
    assert counts == {"retry": 0, "repair": 0, "refusal": 3, "hold": 1, "send_back": 1, "remark": 2}
    assert "pay_invoice" in [write.tool for write in Guard(workspace=tmp_path).writes(state="unknown")]
    monkeypatch.setenv("ACC_GUARD_MODE", "observe")
    assert plugin(*events, command=["no-such-python"]) == [None] * len(events)
