"""Each error names its source and its key, and never quotes a value."""

import pytest

from acc_guard import ConfigError, Guard

SECRET = "hunter2"
RULE = 'category = "unknown"'


def refusal(**options):
    with pytest.raises(ConfigError) as caught:
        Guard(**options)
    assert SECRET not in str(caught.value)
    return str(caught.value)


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        ("recovry.max_retries = 1", "unknown key 'recovry'; choose from recovery,"),
        ("recovery.retries = 1", "recovery: unknown key 'retries'; choose from max_retries,"),
        (f'recovery.max_retries = "{SECRET}"', "recovery.max_retries: must be of type integer"),
        ("recovery.max_retries = true", "recovery.max_retries: must be of type integer"),
        ("recovery.max_retries = 2026-01-01", "recovery.max_retries: must be of type integer"),
        ("recovery.max_retries = -1", "recovery.max_retries: must be at least 0"),
        ("recovery.backoff_seconds = nan", "recovery.backoff_seconds: must be a finite number"),
        ("storage.episode_days = 1e9", "storage.episode_days: must be at most"),
        ("recovery = 3", "recovery: must be of type object"),
        (f'tools.pay.effect = "{SECRET}"', "tools.pay.effect: must be one of read,"),
        ("agents.other.loops.end_after = 0", "agents.other.loops.end_after: must be at least 1"),
        (f"[[failures.rules]]\n{RULE}", "failures.rules[0]: needs match, regex or exception"),
        ('[[failures.rules]]\nmatch = "x"', "failures.rules[0]: 'category' is a required"),
        (f"[failures.rules]\n{RULE}", "failures.rules: must be of type array"),
        (f'[[failures.rules]]\n{RULE}\nregex = "a{{99999999999}}"', "failures.rules[0].regex: "),
        (f'[[agents.a.failures.rules]]\n{RULE}\nregex = "("', "agents.a.failures.rules[0].regex: missing )"),
    ],
)
def test_wrong_setting(save, content, problem):
    path = save(content)
    assert refusal().startswith(f"{path}: {problem}")


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("[loops]\nend_after = 1\nend_after = 2\n", ["line 3"]),
        ("[loops]\nend_after =\xa02", ["line 2", "NO-BREAK SPACE"]),
        ("[tools.pay]\neffect = “write”", ["line 2", "LEFT DOUBLE QUOTATION MARK"]),
        ("[loops]\nend_after ＝ 2", ["line 2", "FULLWIDTH EQUALS SIGN"]),
        ("```toml\n[loops]\n```", ["line 1", "Markdown fence"]),
        ('[[failures.rules]]\nregex = "E\\d+"', ["line 2", "single quotes"]),
        ("[loops]\n# réglages\n".encode("cp1252"), ["line 2", "save the file as UTF-8"]),
        (b"\xef\xbb\xbf#\n\xe9", ["line 2", "save the file as UTF-8"]),
        ("[loops]\n# 上\n#".encode("utf-16")[:-1], ["line 3", "save the file as UTF-8"]),
        ("a = " + "[" * 5000, ["nested too deeply"]),
        ("#" * 1_000_001, ["larger than"]),
    ],
    ids=lambda value: value[-1] if isinstance(value, list) else "",
)
def test_unreadable_file(save, content, words):
    path = save(content)
    message = refusal()
    assert [word for word in (str(path), *words) if word not in message] == []


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        ("[tool.acc-guard.loops]\nend_after = 0", "loops.end_after"),
        ("[tool.acc-guard]\n[broken\n", "line 2"),
        (b"# \xe9\n[tool.acc-guard]", "line 1"),
        ("[tool.acc_guard]", "must be spelt [tool.acc-guard]"),
        ("tool.acc-guard = 3", "must be of type object"),
    ],
)
def test_wrong_pyproject(save, content, problem):
    path = save(content, "pyproject.toml")
    assert refusal().startswith(f"{path}: ")
    assert problem in refusal()


def test_link_that_leads_nowhere(workspace):
    (workspace / "acc-guard.toml").symlink_to("gone")
    assert refusal().endswith("acc-guard.toml: no such file")


@pytest.mark.parametrize(
    ("variable", "text", "problem"),
    [
        ("RECOVERY_MAX_RETRIES", SECRET, "recovery.max_retries: must be of type integer"),
        ("RECOVERY_MAX_RETRIES", "1.5", "recovery.max_retries: must be of type integer"),
        ("RECOVERY_BACKOFF_SECONDS", "0,5", "recovery.backoff_seconds: must be of type number"),
        ("RECOVERY_BACKOFF_SECONDS", "inf", "recovery.backoff_seconds: must be a finite number"),
        ("RECOVERY_RETRIES", "1", "recovery: unknown key 'retries'"),
        ("LEARNING_ENABLED", "maybe", "learning.enabled: must be of type boolean"),
        ("STORE", f"postgres://:{SECRET}@localhost", "or a URL as text"),
        ("STORE", f"redis://:{SECRET}@localhost/zero", "give the URL as"),
    ],
)
def test_wrong_variable(monkeypatch, variable, text, problem):
    monkeypatch.setenv(f"ACC_GUARD_{variable}", text)
    assert refusal().startswith(f"ACC_GUARD_{variable}")
    assert problem in refusal()


def cyclic():
    tables = {}
    tables["agents"] = tables
    return tables


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"config": {"loops": {"end_after": None}}}, "config: loops.end_after: must be of type integer"),
        ({"config": cyclic()}, "nested too deeply"),
        ({"config": 3}, "config must be a path or a dict, not int"),
        ({"config": ""}, "config must be a file's path"),
        ({"config": "missing.toml"}, "missing.toml: no such file"),
        ({"config": ".acc-guard"}, ".acc-guard: not a file"),
        ({"store": 3}, "store must be a folder's path"),
        ({"store": "a\0b"}, "store must be a folder's path"),
        ({"store": "~no-such-user/store"}, "store: the home folder"),
        ({"workspace": __file__}, "is a file, not a folder"),
        ({"agent": " "}, "agent must be a name"),
    ],
)
def test_wrong_argument(options, problem):
    assert problem in refusal(**options)


def test_a_stronger_source_does_not_hide_a_wrong_one(save):
    path = save("loops.end_after = 0")
    assert refusal(config={"loops": {"end_after": 2}}).startswith(str(path))
