"""A guard that only observes, compared with no guard at all: the conformance suite's scenarios, in every host."""

import functools
import inspect
import json
import re
import shutil
from collections import Counter
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from mcp import StdioServerParameters  # Here, since it keeps the standard error that it finds when it is imported.

from acc_guard import Guard, self_heal
from acc_guard.integrations.langchain import GuardCallbackHandler, GuardMiddleware
from tests.integrations import drivers, test_conformance
from tests.integrations.test_conformance import IN_PROCESS, LEDGER, LOST, host_in, only, pay, printed_by
from tests.integrations.test_openclaw_gateway import JOB
from tests.integrations.test_openclaw_plugin import before, finalize, plugin, result  # noqa: F401
from tests.support.agents import Model, call

pytestmark = pytest.mark.slow

OBSERVE = 'mode = "observe"\n'
UNFIT = "The call does not fit."
"""A loop of one's own has no wording of its host's for this."""
ORDERS = call("get_orders")

# The assertions describe a guard that acts, so they are compiled away, as by `python -O`. The steps stay as they are.
CONFORMANCE = {"__name__": __name__}
exec(compile(Path(test_conformance.__file__).read_bytes(), test_conformance.__file__, "exec", optimize=1), CONFORMANCE)

DEMANDED = "test_a_decorators_key_outlives_the_conversation_and_a_repeatable_tool_repeats"
"""What the author has demanded in code stays in force, so this one scenario must end as it does when the guard acts."""
WOULD_HAVE = {
    "test_a_401_loop_makes_one_request": "refusal",
    "test_a_timed_out_write_is_made_once": "hold",
    "test_a_returned_error_is_a_failure": "refusal",
    "test_a_rule_blocks_a_call": "refusal",
    "test_an_approval_pause_is_no_failure_and_ends_no_task": "hold",
    "test_a_write_that_has_ended_is_made_once_in_a_task_and_once_for_a_key": "hold",
    "test_an_unknown_write_is_held_until_a_look_up_does_not_show_it": "hold",
    "test_a_write_is_held_after_its_process_is_killed": "hold",
}
WOULD_HAVE_IN_PROCESS = {
    "test_a_429_is_waited_out_or_explained": "retry",
    "test_a_rename_is_learned": "repair",
    "test_an_envelope_is_opened_and_one_among_other_arguments_is_not": "repair",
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
    patch.setitem(CONFORMANCE, "idempotency_key", str)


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


def play(host, method, tools, steps, *more, returns_errors, **options):
    """Return all that the model has read in a turn, or the error that has ended it, and the tools' calls."""
    calls, own = [], host.tools
    host.tools = [noting(tool, calls, returns_errors=returns_errors) for tool in tools]
    try:
        seen = getattr(drivers.Host, method)(host, steps, *more, **options)
    except Exception as error:  # noqa: BLE001
        notes = [note for note in getattr(error, "__notes__", ()) if not note.startswith("During task")]
        seen = drivers.Seen(answer=repr((type(error), str(error), notes)))
    host.tools = own
    text = json.dumps(vars(seen)).replace(str(host.workspace.parent), "")
    text = re.sub(r'(?:InvalidCall|TypeError): (?:Invalid arguments|There is no tool)[^"\\]*', UNFIT, text)
    # The calls of one reply run side by side.
    return seen, (json.loads(text), sorted(map(repr, calls)) if list in map(type, steps) else calls)


@pytest.fixture(params=[name for name in LEDGER if name != "OpenClaw"])
def host(request, tmp_path, service, monkeypatch):
    """A host whose guard observes. Each turn is first played in a twin with no guard, and must be the same there."""
    if request.param == "OpenClaw":
        pytest.skip("the gateway has no twin without the plugin, so OpenClaw has a test of its own")
    monkeypatch.setenv("ACC_GUARD_MODE", "observe")
    with pytest.MonkeyPatch.context() as patch:
        take_the_guard_out(patch)
        twin = host_in(tmp_path / "a", service, request)
    host = host_in(tmp_path / "b", service, request)
    # An exception ends an unguarded run in these two, so there the tools return their errors and the scenario goes on.
    host.returns_errors, host.turns = host.name in ("LangChain", "pydantic-ai"), 0

    def in_both(method, *given, **options):
        if not host.turns:  # Another process may have begun the OpenAI SDK's session.
            for file in host.workspace.parent.glob("sessions.db*"):
                shutil.copy(file, twin.workspace.parent)
        hits, options = Counter(service.hits), {**options, "returns_errors": host.returns_errors}
        with pytest.MonkeyPatch.context() as patch:
            take_the_guard_out(patch)
            _, unguarded = play(twin, method, map(inspect.unwrap, host.tools), *given, **options)
        requests, service.hits = service.hits, hits
        seen, observed = play(host, method, host.tools, *given, **options)
        assert (observed, service.hits) == (unguarded, requests)
        assert not (twin.workspace / ".acc-guard").exists()
        host.turns += 1
        return seen

    host.run, host.go_on = (functools.partial(in_both, method) for method in ("run", "go_on"))
    return host


def would_have(host):
    return {act for act, count in printed_by(host, "status")["would_have"]["by_act"].items() if count}


def compared(scenario):
    @functools.wraps(scenario)
    def test(host, **fixtures):
        scenario(host, **fixtures)
        assert host.turns
        acts = WOULD_HAVE | (WOULD_HAVE_IN_PROCESS if host.name in IN_PROCESS else {})
        assert scenario.__name__ not in acts or acts[scenario.__name__] in would_have(host)

    return test


for _name, _scenario in list(CONFORMANCE.items()):
    if _name.startswith("test_") and _name != DEMANDED and "host" in inspect.signature(_scenario).parameters:
        globals()[_name] = compared(_scenario)


@only(IN_PROCESS)
def test_a_decorators_key_stays_in_force(host, service):
    del host.run, host.go_on
    getattr(test_conformance, DEMANDED)(host, service)


@only(["LangChain", "pydantic-ai"])
@pytest.mark.parametrize("step", [ORDERS, pay("A-1")])
def test_an_exception_ends_the_run_as_it_does_with_no_guard(host, service, step):
    service.answer("/orders", 429, 200)
    service.answer("/pay", LOST, 200)
    host.returns_errors = False
    assert "HTTPStatusError" in host.run([step]).answer
    assert would_have(host)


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
