"""The public API lasts for ever. A change here may add; it may never remove or rename."""

import importlib
import inspect
import subprocess
import sys

import pytest

from acc_guard import Category, ConfigError, Guard, classify

_AGENT_OPTIONS = (
    "guard=None, *, scope=None, expects=(), require_checklist=False, check_done=True, briefing=True, corrections=True, "
    "check_before_streaming=False"
)
SNAPSHOT = {
    "acc_guard": {
        "Blocked": None,
        "Call": None,
        "Category": None,
        "CheckFailed": None,
        "Finding": None,
        "Text": "content",
        "Verdict": None,
        "Verdict.raise_if_failed": "self",
        "guard_cron": "function=None, /, *, job=None, strict=True, generation=None, stored=None, guard=None",
        "guard_delivery": "function=None, /, *, policy=None, artifact=None, method=None, notify=None, audit=None, "
        "guard=None",
        "Guard.check_cron": "self, job, *, strict=False, generation=None, now=None",
        "Guard.check_delivery": "self, artifact, policy=None, *, method=None",
        "Guard.check_done": "self, answer, *, expects=(), require_checklist=False",
        "ConfigError": None,
        "Episode": None,
        "Escalation": None,
        "Escalation.of": "error",
        "Event": None,
        "Failure": None,
        "Fix": None,
        "Fix.drop": "name, *, when=None",
        "Fix.rename": "old, new",
        "Fix.set": "name, value, *, when=None",
        "Guard": "store=None, *, agent=None, workspace=None, model=None, embeddings=None, config=None, on_event=None",
        "Guard.classify": "self, error, *, tool=None",
        "Guard.briefing": "self, *, max_chars=None, tools=None",
        "Guard.mine": "self, paths=None, *, full=False, limit=None",
        "Guard.patterns": "self, *, resolved=False",
        "Guard.record": "self, failure, *, context=None, mitigation=None",
        "Guard.task": "self, objective='', *, id=None, conversation=None, scope=None, expects=(), "
        "require_checklist=False",
        "Guard.settle": "self, write_id, *, happened",
        "Guard.writes": "self, *, state=None",
        "GuardError": None,
        "NOT_FOUND": None,
        "Write": None,
        "idempotency_key": "",
        "Hit": None,
        "Memory": None,
        "Memory.add": "self, text, *, at=None, source=None, tags=()",
        "Memory.evolve": "self",
        "Memory.forget": "self, id",
        "Memory.search": "self, query, *, limit=5",
        "MiningResult": None,
        "Pattern": None,
        "Rule": None,
        "StoreError": None,
        "Reply": None,
        "Task": None,
        "Task.wrap": "self, functions, *, messages=None",
        "Task.awrap": "self, functions, *, messages=None",
        "classify": "error",
        "detect_correction": "assistant_text, user_text",
        "self_heal": "function=None, /, *, effect=None, key=None, verify=None, repeatable=None, fixes=(), "
        "fallback=None, narrow=None, failed=None, confirm=None, on_failure=None, name=None, guard=None",
    },
    "acc_guard.integrations.langchain": {
        "GuardCallbackHandler": "guard=None, *, scope=None, on_loop='end', on_false_done='warn'",
        "GuardMiddleware": _AGENT_OPTIONS,
        "MemoryRetriever": None,
        "blocked_answer": "state",
        "guarded_tool_node": "tools, *, guard=None, name='tools', scope=None",
        "memory_tools": "guard=None",
    },
    "acc_guard.integrations.openai_agents": {
        "GuardedRunner": _AGENT_OPTIONS,
        "GuardedRunner.run": "self, starting_agent, input, **options",
        "GuardedRunner.run_streamed": "self, starting_agent, input, **options",
        "GuardedRunner.run_sync": "self, starting_agent, input, **options",
        "verdict_of": "result",
    },
    "acc_guard.integrations.pydantic_ai": {"GuardCapability": _AGENT_OPTIONS, "verdict_of": "result"},
    "acc_guard.integrations.mcp": {"guard_server": "server, *, guard=None, scope=None"},
    "acc_guard.integrations.opentelemetry": {"telemetry": "*, tracer_provider=None, meter_provider=None"},
    "acc_guard.integrations.claude_code": {},
    "acc_guard.integrations.openclaw": {},
    "acc_guard.testing": {
        "FakeClock": "",
        "FakeClock.advance": "self, seconds",
        "Sandbox": None,
        "Sandbox.episodes": "self",
        "sandbox": "*, config=None",
    },
}


@pytest.mark.parametrize("name", SNAPSHOT)
def test_names_and_signatures(name):
    module = importlib.import_module(name)
    assert sorted(module.__all__) == sorted(path for path in SNAPSHOT[name] if "." not in path)
    for path, expected in SNAPSHOT[name].items():
        member = module
        for part in path.split("."):
            member = getattr(member, part)
        if expected is not None:
            bare = [p.replace(annotation=p.empty) for p in inspect.signature(member).parameters.values()]
            assert str(inspect.Signature(bare)) == f"({expected})", path


def test_categories():
    assert list(Category) == [
        "syntax_or_args",
        "auth_or_config",
        "network_or_reachability",
        "ui_login_wall",
        "resource_limit",
        "false_done",
        "unknown",
    ]


def loaded_by(code):
    script = f"import sys; {code}; print(*sys.modules)"
    return set(
        subprocess.run([sys.executable, "-c", script], check=True, capture_output=True, text=True).stdout.split()
    )


def test_importing_loads_nothing():
    added = loaded_by("import acc_guard") - loaded_by("pass")
    assert {name for name in added if name.partition(".")[0] not in sys.stdlib_module_names} == {"acc_guard"}


def test_plain_code_loads_no_framework():
    loaded = loaded_by("from acc_guard import self_heal; self_heal(len)('')")
    assert not loaded & {"langchain_core", "langchain", "jsonschema", "rich", "pydantic"}


def test_the_handler_loads_with_langchain_core_alone():
    assert not loaded_by("import acc_guard.integrations.langchain") & {"langchain", "langgraph"}


def test_record_takes_an_exception_a_failure_or_a_name(box):
    error = TimeoutError("timed out after 3 s")
    assert [box.guard.record(given).count for given in (error, classify(error), "Tone mismatch", "tone_mismatch")] == [
        1,
        2,
        1,
        2,
    ]
    secret = "sk-" + "proj-" + "Ab1" * 12
    assert secret.lower() not in repr(box.guard.record(f"leaked {secret}", context=secret, mitigation=secret)).lower()


@pytest.mark.parametrize(
    ("misuse", "named"),
    [
        (lambda guard: guard.record(""), "failure"),
        (lambda guard: guard.record("a", context=3), "context"),
        (lambda guard: guard.task(3), "objective"),
        (lambda guard: guard.task(id=""), "id"),
        (lambda guard: Guard(3), "store"),
    ],
)
def test_misuse_names_the_argument(box, misuse, named):
    with pytest.raises(ConfigError, match=named):
        misuse(box.guard)
