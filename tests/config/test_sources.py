"""Which source wins, and how the sources merge."""

import pytest

from acc_guard import Guard, self_heal


def retries(number):
    return {"recovery": {"max_retries": number}}


def test_each_source_outranks_those_below_it(save, settings, monkeypatch):
    def now(**options):
        return settings(agent="billing", **options).recovery.max_retries

    assert now() == 3
    save("[tool.acc-guard.recovery]\nmax_retries = 4", "pyproject.toml")
    assert now() == 4
    save("recovery.max_retries = 5")
    assert now() == 5
    save("agents.billing.recovery.max_retries = 6\nrecovery.max_retries = 5")
    assert now() == 6
    assert settings(agent="other").recovery.max_retries == 5
    monkeypatch.setenv("ACC_GUARD_RECOVERY_MAX_RETRIES", "7")
    assert now() == 7
    assert now(config=retries(8)) == 8
    assert now(config=save("recovery.max_retries = 9", "other.toml")) == 9
    assert now(config={**retries(8), "agents": {"billing": retries(10)}}) == 10


def test_own_file_replaces_pyproject(save, settings):
    save("[tool.acc-guard.recovery]\nmax_retries = 4", "pyproject.toml")
    save("")
    assert settings().recovery.max_retries == 3


def test_tables_merge_deeply(save, settings, monkeypatch):
    save("""
        recovery = { max_retries = 1, backoff_seconds = 1 }
        tools = { pay.effect = "write", ping.effect = "write" }
        agents.billing.recovery.backoff_seconds = 2
    """)
    monkeypatch.setenv("ACC_GUARD_AGENT", "billing")
    monkeypatch.setenv("ACC_GUARD_RECOVERY_DEADLINE_SECONDS", "9")
    merged = settings(config={"recovery": {"max_call_retries": 4}, "tools": {"ping": {"effect": "read"}, "pay": {}}})
    limits = merged.recovery
    assert (limits.max_retries, limits.backoff_seconds, limits.deadline_seconds) == (1, 2, 9)
    assert (limits.max_call_retries, limits.max_wait_seconds) == (4, 30)
    assert {name: tool.effect for name, tool in merged.tools.items()} == {"pay": "write", "ping": "read"}


def test_rules_add_up_with_the_stronger_first(save):
    save("""failures.rules = [
        { match = "E42", category = "auth_or_config" }, { match = "E43", category = "ui_login_wall" },
    ]""")
    guard = Guard(config={"failures": {"rules": [{"match": "E42", "category": "resource_limit"}]}})
    assert [guard.classify(text).category for text in ("E42", "E43")] == ["resource_limit", "ui_login_wall"]


def test_a_file_changes_what_a_call_does(save):
    save('recovery.max_retries = 1\ntools.frobnicate.effect = "read"')
    runs = []

    @self_heal(guard=Guard())
    def frobnicate():
        runs.append(1)
        raise TimeoutError("timed out")

    with pytest.raises(TimeoutError):
        frobnicate()
    assert len(runs) == 2


@pytest.mark.parametrize(
    ("variable", "text", "value"),
    [
        ("RECOVERY_MAX_RETRIES", " 05\r", 5),
        ("RECOVERY_MAX_RETRIES", '"5"', 5),
        ("RECOVERY_MAX_RETRIES", "5.0", 5),
        ("RECOVERY_MAX_RETRIES", "", 3),
        ("RECOVERY__MAX_RETRIES", "0", 0),
        ("RECOVERY_BACKOFF_SECONDS", ".5", 0.5),
        ("RECOVERY_DEFAULT_EFFECT", "READ", "read"),
        ("MEMORY_EMBEDDINGS", "/srv/Models/MiniLM", "/srv/Models/MiniLM"),
        ("OPENCLAW_DELIVERY_POLICY", "'Daily.toml'", "Daily.toml"),
        ("LEARNING_ENABLED", "False", False),
        ("LEARNING_ENABLED", "0", False),
        ("LEARNING_ENABLED", "'off'", False),
    ],
)
def test_variables(settings, monkeypatch, variable, text, value):
    monkeypatch.setenv(f"ACC_GUARD_{variable}", text)
    section, _, name = variable.lower().partition("_")
    found = getattr(getattr(settings(), section), name.lstrip("_"))
    assert (found, type(found)) == (value, type(value))


def test_variables_outside_the_tables_lose_their_quotes_too(settings, monkeypatch):
    monkeypatch.setenv("ACC_GUARD_SCOPE", '"Team-A"')
    monkeypatch.setenv("ACC_GUARD_MODE", '"Observe"')
    assert (settings().scope, settings().mode) == ("Team-A", "observe")


def test_a_stronger_list_of_roots_replaces_the_weaker(save, settings, monkeypatch):
    save('[evidence]\nroots = ["notes", "logs"]\n[agents.night.evidence]\nroots = []\n')
    assert settings().evidence.roots == ("notes", "logs")
    assert settings(agent="night").evidence.roots == ()
    monkeypatch.setenv("ACC_GUARD_EVIDENCE_ROOTS", '"My Notes, skills/*/SKILL.md,"')
    assert settings().evidence.roots == ("My Notes", "skills/*/SKILL.md")
    assert settings(config={"evidence": {"roots": ["wiki"]}}).evidence.roots == ("wiki",)
