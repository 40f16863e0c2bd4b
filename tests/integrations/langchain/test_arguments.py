"""The middleware's repairs of a model's arguments, and what it learns about them."""

import enum
from typing import Annotated, Literal

import pytest
from langchain.tools import ToolRuntime
from langchain_core.messages import AIMessage
from langchain_core.tools import BaseTool, InjectedToolCallId, StructuredTool, Tool, tool
from pydantic import BaseModel, field_validator

from acc_guard import Fix, Guard
from tests.support.agents import LAST_WORDS, WITH_MIDDLEWARE, Setup, call


@pytest.fixture(params=WITH_MIDDLEWARE)
def setup(request):
    return Setup(request.param)


def read_file(path: str) -> str:
    """Read."""
    return f"text of {path}"


class Order(enum.StrEnum):
    ASC = "asc"
    DESC = "desc"


class Filter(BaseModel):
    field: str
    values: list[int]


def search(
    query: str,
    tags: list[str] | None = None,
    max_hits: int = 10,
    order: Order = Order.ASC,
    mode: Literal["fast", "exact"] = "fast",
    where: Filter | None = None,
) -> str:
    """Search."""
    return f"{query} {tags} {max_hits} {order} {mode} {where}"


@pytest.mark.parametrize(
    ("sent", "result"),
    [
        ({"query": "q", "tags": '["a", "b"]'}, "q ['a', 'b'] 10 asc fast None"),
        ({"query": "q", "tags": "a"}, "q ['a'] 10 asc fast None"),
        ({"query": 2024}, "2024 None 10 asc fast None"),
        ({"Query": "q"}, "q None 10 asc fast None"),
        ({"query": "q", "maxHits": 2}, "q None 2 asc fast None"),
        ({"query": "q", "order": "DESC", "mode": "Exact"}, "q None 10 desc exact None"),
        ({"query": "q", "max_hits": None}, "q None 10 asc fast None"),
        ({"query": "q", "where": '{"field": "a", "values": "[1]"}'}, "q None 10 asc fast field='a' values=[1]"),
        ({"query": "q", "where": {"field": "a", "values": 1}}, "q None 10 asc fast field='a' values=[1]"),
    ],
)
def test_a_lossless_repair_needs_no_model_turn(setup, sent, result, box):
    run = setup.run([call("search", **sent)], search)
    assert (run.shown, run.model_calls) == (result, 2)
    assert run.messages[1].tool_calls[0]["args"] == sent
    [episode] = box.episodes()
    assert [attempt.action for attempt in episode.attempts] == ["call", "repair"]


@pytest.mark.parametrize(
    "sent",
    [
        {"query": "q", "tags": '["a", "b'},
        {"query": "q", "tags": "a, b"},
        {"query": "q", "max_hits": "many"},
        {"query": "q", "max_hits": 2.5},
        {"query": "q", "order": "descending"},
        {"q": "q"},
        {},
    ],
)
def test_nothing_is_guessed(setup, sent):
    run = setup.run([call("search", **sent)], search)
    assert run.statuses == ["error"]
    assert "`query` (string, required)" in run.shown


@pytest.mark.parametrize("teacher", ["middleware", "callback", "decorator+callback+async"])
def test_a_corrected_name_is_applied_by_the_next_guard(setup, teacher, box):
    Setup(teacher).run([call("read_file", file_path="a"), call("read_file", path="a")], read_file)
    assert [str(fix) for pattern in box.guard.patterns() for fix in pattern.fixes] == ["rename `file_path` to `path`"]
    later = Guard(box.store)
    run = Setup("+".join(setup.layers), later).run([call("read_file", file_path="b")], read_file)
    assert (run.shown, run.model_calls) == ("text of b", 2)
    assert [(fix.wins, fix.losses) for pattern in later.patterns() for fix in pattern.fixes] == [(2, 0)]


def test_a_repair_and_a_retry_make_one_episode(setup, service, box):
    service.answer("/file", 503, 200)

    def read_file(path: str) -> str:
        """Read."""
        return service.call("GET", "/file")

    assert setup.run([call("read_file", Path="a")], read_file).shown == "fine"
    [episode] = box.episodes()
    assert [attempt.action for attempt in episode.attempts] == ["call", "repair", "retry"]
    assert [(pattern.count, pattern.healed) for pattern in box.guard.patterns()] == [(1, 1), (1, 1)]


def test_a_declared_rename_is_applied_before_the_decorator_is_reached():
    run = Setup("decorator+middleware").run(
        [call("read_file", file="a")], read_file, fixes=[Fix.rename("file", "path")]
    )
    assert run.shown == "text of a"


def test_a_read_with_a_misnamed_option_runs_says_so_and_teaches_unless_it_is_a_number(setup):
    slip = call("search", query="q", limit=2)
    run = setup.run([slip, call("search", query="q", max_hits=2)], search)
    assert run.statuses == ["success", "success"]
    assert "`limit`: not a parameter" in run.results[0].text
    assert "`max_hits`" in run.results[0].text
    assert setup.run([slip], search).shown.startswith("q None 10 asc fast None")

    slip = call("search", query="q", labels=["a"])
    setup.run([slip, call("search", query="q", tags=["a"])], search)
    assert setup.run([slip], search).shown == "q ['a'] 10 asc fast None"


def test_a_write_with_a_misnamed_option_does_not_run(setup):
    runs = []

    def deploy(app: str, dry_run: bool = False) -> str:
        """Deploy."""
        runs.append(dry_run)
        return "deployed"

    run = setup.run([call("deploy", app="a", simulate=True)], deploy)
    assert (runs, run.statuses) == ([], ["error"])
    assert "`simulate`" in run.shown
    assert "`dry_run`" in run.shown


def test_a_surplus_argument_that_stands_for_nothing_only_earns_a_note(setup, box):
    def send_ping(host: str) -> str:
        """Ping."""
        return "sent"

    run = setup.run([call("send_ping", host="a", reason="to see")], send_ping)
    assert run.statuses == ["success"]
    assert run.shown.count("`reason`: not a parameter") == 1
    assert box.guard.patterns() == []


def test_a_validation_error_in_the_body_is_not_blamed_on_the_model(setup):
    runs = []

    def create_user(name: str, age: int) -> str:
        """Create."""
        runs.append(name)
        return str(Filter.model_validate({"field": name}))

    run = setup.run([call("create_user", name="a", age="5")], create_user)
    assert (runs, run.statuses) == (["a"], ["error"])
    assert "values" in run.shown
    assert "again with corrected arguments" not in run.shown


def test_a_custom_validator_is_quoted():
    class Input(BaseModel):
        path: str

        @field_validator("path")
        @classmethod
        def absolute(cls, path):
            raise ValueError("the path must be absolute")

    run = Setup("middleware").run([call("read_file", path="a")], tool(read_file, args_schema=Input))
    assert "the path must be absolute" in run.shown
    assert "syntax_or_args" in run.shown


def test_injected_arguments_neither_hide_a_repeat_nor_get_stored(setup, box):
    runs = []

    def fetch(url: str, runtime: ToolRuntime, call_id: Annotated[str, InjectedToolCallId]) -> str:
        """Fetch."""
        runs.append((runtime.tool_call_id, call_id))
        raise PermissionError("401 Unauthorized")

    setup.run([call("fetch", url="a")] * 2, fetch)
    [(from_runtime, injected)] = runs
    assert from_runtime == injected


def test_a_tool_with_a_json_schema_is_repaired_after_its_server_objects():
    seen = []

    def server(**arguments):
        seen.append(arguments)
        return "3 rows" if arguments["limit"] == 3 else "Input validation error: '3' is not of type 'integer'"

    schema = {"type": "object", "properties": {"limit": {"type": "integer"}}, "required": ["limit"]}
    remote = StructuredTool(name="list_rows", description="Rows.", args_schema=schema, func=server)
    assert Setup("middleware").run([call("list_rows", limit="3")], remote).shown == "3 rows"
    assert seen == [{"limit": "3"}, {"limit": 3}]


def test_a_remote_reference_in_a_schema_is_not_fetched(service):
    schema = {"type": "object", "properties": {"limit": {"$ref": f"{service.url}/schema"}}}
    remote = StructuredTool(
        name="list_rows", description="Rows.", args_schema=schema, func=lambda **_: "Error: invalid"
    )
    assert Setup("middleware").run([call("list_rows", limit="3")], remote).statuses == ["error"]
    assert not service.hits


def test_tools_without_a_model_of_their_arguments_work():
    class Lookup(BaseTool):
        name: str = "lookup"
        description: str = "Look up."

        def _run(self, word: str) -> str:
            return word.upper()

    single = Tool("echo", lambda text: text, "Echo.")
    run = Setup("middleware").run([call("lookup", Word="a"), call("echo", anything="b")], Lookup(), single)
    assert run.shown == "A\nb"


def test_a_call_that_ran_out_of_tokens_does_not_run(setup):
    written = []

    def write_file(path: str, text: str) -> str:
        """Write."""
        written.append(path)
        return "written"

    calls = [{**call("write_file", path=path, text="def ma"), "id": path} for path in ("whole", "cut")]
    run = setup.run([AIMessage("", tool_calls=calls, response_metadata={"stop_reason": "max_tokens"})], write_file)
    assert (written, run.statuses) == (["whole"], ["success", "error"])
    assert "cut off" in run.shown


def test_a_valid_and_an_unparsable_call_in_one_reply_are_both_answered(setup):
    reply = AIMessage(
        "",
        tool_calls=[{**call("read_file", path="a"), "id": "good"}],
        invalid_tool_calls=[{"name": "read_file", "args": "{", "id": "bad", "error": None}],
    )
    run = setup.run([reply], read_file)
    assert {result.tool_call_id: result.status for result in run.results} == {"good": "success", "bad": "error"}
    assert run.answer == LAST_WORDS
