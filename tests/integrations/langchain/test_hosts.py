"""The decorator around LangChain's tool objects, the handler on its own, and hand-built graphs."""

import asyncio
import copy
import itertools
from typing import Annotated

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import ToolRetryMiddleware
from langchain_core.messages import ToolMessage
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import BaseTool, InjectedToolCallId, ToolException, tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import tools_condition
from langgraph.types import Command

from acc_guard import Blocked, ConfigError, Escalation, Guard, self_heal
from acc_guard.integrations.langchain import GuardCallbackHandler, GuardMiddleware, blocked_answer, guarded_tool_node
from tests.support.agents import LAST_WORDS, Model, Run, Setup, both_ways, call
from tests.support.service import HANG

bare_or_not = pytest.mark.parametrize("name", both_ways("bare", "callback", "middleware", "callback+middleware"))


def fetch_report(day: str = "mon") -> str:
    """Fetch."""
    return "Error: 401 Unauthorized"


@bare_or_not
@pytest.mark.parametrize("form", ["above", "below", "both", "renamed", "class", "method", "bare function"])
def test_every_way_to_decorate_a_tool(name, form, service, box):
    service.answer("/orders", 503)

    def fetch() -> str:
        """Fetch."""
        return service.call("GET", "/orders")

    def request() -> str:
        """Fetch."""
        return fetch()

    class Plain(BaseTool):
        name: str = "fetch"
        description: str = "Fetch."

        def _run(self) -> str:
            return fetch()

    class Decorated(Plain):
        @self_heal
        def _run(self) -> str:
            return fetch()

    guarded = {
        "above": lambda: copy.deepcopy(self_heal(tool(fetch))),
        "below": lambda: tool(self_heal(fetch)),
        "both": lambda: self_heal(tool(self_heal(fetch))),
        "renamed": lambda: tool("fetch")(self_heal(request)),
        "class": lambda: self_heal(Plain()),
        "method": Decorated,
        "bare function": lambda: self_heal(fetch),
    }[form]()
    setup, model = Setup(name), Model([call("fetch")] * 2)
    run = Run(setup.invoke(setup.agent(model, [guarded])), model)
    assert (service.hits["/orders"], run.statuses) == (4, ["error", "error"])
    assert [(pattern.tool, pattern.count) for pattern in box.guard.patterns()] == [("fetch", 1)]
    assert len(box.episodes()) == 1


@bare_or_not
def test_a_tool_with_an_artifact(name):
    @tool(response_format="content_and_artifact")
    @self_heal
    def get_chart(kind: str) -> tuple[str, bytes]:
        """Chart."""
        if kind == "raise":
            raise ValueError("bad kind")
        return ("Error: 404 Not Found" if kind == "return" else "a chart"), b"png"

    run = Setup(name).run([call("get_chart", kind=kind) for kind in ("raise", "return", "pie")], get_chart)
    assert [(result.status, result.artifact) for result in run.results] == [
        ("error", None),
        ("error", b"png"),
        ("success", b"png"),
    ]


@bare_or_not
@pytest.mark.parametrize("form", ["function", "tool"])
def test_a_guarded_helper_raises_to_the_tool_that_calls_it(name, form):
    def post(text: str) -> str:
        """Post."""
        raise PermissionError("401 Unauthorized")

    helper = self_heal(post) if form == "function" else tool(self_heal(post)).invoke

    @tool
    def publish() -> str:
        """Publish."""
        try:
            helper("hi")
        except PermissionError:
            return "kept as a draft"
        return "published"

    assert Setup(name).run([call("publish")], publish).shown == "kept as a draft"


@pytest.mark.parametrize("name", both_ways("middleware", "decorator", "decorator+callback+middleware"))
def test_a_helpers_failure_is_not_retried_or_counted_again(name, service, box):
    service.answer("/orders", 503)

    @self_heal
    def fetch_page() -> str:
        return service.call("GET", "/orders")

    def get_orders() -> str:
        """Orders."""
        return fetch_page()

    run = Setup(name).run([call("get_orders")], get_orders)
    assert (service.hits["/orders"], run.statuses) == (4, ["error"])
    assert [pattern.tool for pattern in box.guard.patterns()] == ["fetch_page"]
    assert len(box.episodes()) == 1


def test_a_subagent_shares_its_callers_holds(service):
    service.answer("/pay", HANG)

    @tool
    def pay() -> str:
        """Pay."""
        return service.call("POST", "/pay")

    @tool
    def ask_treasurer(request: str) -> str:
        """Delegate."""
        agent = create_agent(Model([call("pay")]), [pay], middleware=[GuardMiddleware()])
        return agent.invoke({"messages": [request]})["messages"][-1].text

    Setup("middleware").run([call("ask_treasurer", request=text) for text in ("Pay.", "Pay, please.")], ask_treasurer)
    assert service.hits["/pay"] == 1


def test_runs_inside_a_decorated_function_are_tasks_of_their_own(box):
    @self_heal
    def serve():
        return [Setup("decorator").run([call("fetch_report")], fetch_report).shown for _ in range(2)]

    assert not any("refused" in shown for shown in serve())


@pytest.mark.parametrize("retry_first", [True, False])
def test_langchains_own_retries_do_not_repeat_a_decorated_payment(retry_first, service):
    service.answer("/pay", HANG)

    @tool
    @self_heal(on_failure="raise")
    def pay() -> str:
        """Pay."""
        return service.call("POST", "/pay")

    layers = [ToolRetryMiddleware(initial_delay=0), GuardMiddleware()]
    model = Model([call("pay")])
    agent = create_agent(model, [pay], middleware=layers if retry_first else layers[::-1])
    assert Run(agent.invoke({"messages": ["Pay."]}), model).statuses == ["error"]
    assert service.hits["/pay"] == 1


def test_a_handled_tool_error_and_a_command_are_judged_too():
    def find_user() -> str:
        """Find."""
        raise ToolException("no such user")

    @tool
    def get_plan(call_id: Annotated[str, InjectedToolCallId]) -> Command:
        """Plan."""
        return Command(update={"messages": [ToolMessage("403 Forbidden", tool_call_id=call_id, status="error")]})

    handled = tool(find_user)
    handled.handle_tool_error = True
    run = Setup("middleware").run([call("find_user"), call("get_plan")], handled, get_plan)
    assert all("Next action:" in result.text for result in run.results)


def test_mcp_hints_in_a_tools_metadata_count(service):
    service.answer("/forecast", 503, 200)

    @tool
    def forecast() -> str:
        """Forecast."""
        return service.call("GET", "/forecast")

    forecast.metadata = {"readOnlyHint": True}
    assert Setup("middleware").run([call("forecast")], forecast).shown == "fine"


def test_the_middleware_adds_no_graph_step_per_turn():
    @tool
    def read(number: int) -> int:
        """Read."""
        return number

    agent = create_agent(Model([call("read", number=n) for n in range(5)]), [read], middleware=[GuardMiddleware()])
    result = agent.invoke({"messages": ["Go."]}, {"recursion_limit": 14})
    assert sorted(result) == ["guard_verdict", "messages"]


@pytest.mark.parametrize("is_async", [False, True])
def test_the_handler_gives_any_runnable_one_task_and_its_guard(is_async, tmp_path):
    runs, guard = [], Guard(tmp_path)

    @self_heal(on_failure="return")
    def fetch():
        runs.append(1)
        raise PermissionError("401 Unauthorized")

    step = RunnableLambda(lambda _: fetch())
    handler, chain = GuardCallbackHandler(guard), step | step
    for _ in range(2):
        config = {"callbacks": [handler]}
        text = asyncio.run(chain.ainvoke("", config)) if is_async else chain.invoke("", config)
        assert "refused" in text
    assert (len(runs), len(handler.failures), len(handler.escalations)) == (2, 2, 4)
    assert [pattern.count for pattern in guard.patterns()] == [2]
    assert handler._runs == {}


@pytest.mark.parametrize("name", both_ways("callback"))
def test_the_handler_records_a_models_failure(name, box):
    setup = Setup(name)
    with pytest.raises(RuntimeError):
        setup.run([RuntimeError("Error code: 429 - You exceeded your current quota")], fetch_report)
    [failure], [pattern] = setup.handler.failures, box.guard.patterns()
    assert (failure.category, failure.transient, pattern.tool) == ("resource_limit", False, "model:Model")


@pytest.mark.parametrize("name", both_ways("callback"))
@pytest.mark.parametrize("on_loop", ["end", "raise", "warn"])
def test_the_handler_alone_notices_a_loop(name, on_loop, box, caplog):
    setup = Setup(name)
    setup.handler = GuardCallbackHandler(on_loop=on_loop)
    steps = [call("fetch_report")] * 8
    if on_loop == "raise":
        with pytest.raises(Blocked) as raised:
            setup.run(steps, fetch_report)
        assert Escalation.of(raised.value).category == "auth_or_config"
    else:
        run = setup.run(steps, fetch_report)
        assert len(run.results) == (4 if on_loop == "end" else 8)
        assert ("I am blocked" in run.answer) == (on_loop == "end")
        assert ("The run is looping" in caplog.text) == (on_loop == "warn")
    assert [pattern.count for pattern in box.guard.patterns()] == [1]


def test_the_handler_leaves_a_model_that_gives_up_its_own_words():
    run = Setup("decorator+callback").run([*[call("fetch_report")] * 4, "The key is bad."], fetch_report)
    assert run.answer == "The key is bad."


@pytest.mark.parametrize("name", both_ways("bare"))
def test_a_hand_built_graph(name, service):
    service.answer("/orders", 429, 200)

    def get_orders() -> str:
        """Orders."""
        return service.call("GET", "/orders")

    model = Model(itertools.chain([call("get_orders")], itertools.repeat(call("fetch_report"))))
    graph = StateGraph(MessagesState)
    graph.add_node("model", lambda state: {"messages": [blocked_answer(state) or model.invoke(state["messages"])]})
    graph.add_node(guarded_tool_node([get_orders, fetch_report]))
    graph.add_edge(START, "model").add_conditional_edges("model", tools_condition).add_edge("tools", "model")
    run = Run(Setup(name).invoke(graph.compile()), model)
    assert run.statuses == ["success"] + ["error"] * 4
    assert "I am blocked" in run.answer


def test_a_graph_that_nothing_ends_gets_an_exception_at_last():
    model = Model(itertools.repeat(call("fetch_report")))
    graph = StateGraph(MessagesState)
    graph.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
    graph.add_node(guarded_tool_node([fetch_report]))
    graph.add_edge(START, "model").add_conditional_edges("model", tools_condition).add_edge("tools", "model")
    with pytest.raises(Blocked, match="401"):
        graph.compile().invoke({"messages": ["Go."]})
    assert len(model.prompts) == 31


@pytest.mark.parametrize("name", ["decorator", "decorator+callback", "middleware"])
def test_the_blocked_answer_is_streamed_and_ends_only_its_own_run(name):
    setup = Setup(name)
    agent = setup.agent(Model([call("fetch_report")] * 6), [setup.tool(fetch_report)])
    config = {"callbacks": [setup.handler] if setup.handler else []}
    streamed = agent.stream({"messages": ["Go."]}, config, stream_mode="messages")
    assert sum("I am blocked" in message.text for message, _ in streamed) == 1
    assert agent.invoke({"messages": ["Go."]}, config)["messages"][-1].text == LAST_WORDS


@pytest.mark.parametrize(
    ("make", "option"),
    [
        (lambda: GuardMiddleware("store"), "guard"),
        (lambda: GuardCallbackHandler(on_loop="stop"), "on_loop"),
        (lambda: guarded_tool_node(fetch_report), "tools"),
    ],
)
def test_misuse_names_the_option(make, option):
    with pytest.raises(ConfigError, match=option):
        make()


def test_a_middleware_without_a_guard_briefs_from_the_store_of_the_handler(box, tmp_path):
    guard, model = Guard(workspace=tmp_path), Model([])
    for _ in range(5):
        guard.record("stale numbers", mitigation="Fetch the report anew.")
    agent = create_agent(model, [], middleware=[GuardMiddleware()])
    agent.invoke({"messages": [("user", "Go.")]}, {"callbacks": [GuardCallbackHandler(guard)]})
    assert "Fetch the report anew." in model.prompts[0][0].text
