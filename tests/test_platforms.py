"""Python 3.14 and Windows. Tests of one platform run only there; docs/architecture.md says how."""

import json
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from acc_guard import NOT_FOUND, Guard, GuardError, Text, guard_delivery, self_heal
from tests.cli.conftest import cli  # noqa: F401

if TYPE_CHECKING:
    from decimal import Decimal

    from langchain.tools import ToolRuntime

DEFERRED = pytest.mark.skipif(sys.version_info < (3, 14), reason="annotations are deferred from Python 3.14")
ON_WINDOWS = pytest.mark.skipif(sys.platform != "win32", reason="it needs Windows")
POWERSHELL = os.environ.get("TEST_POWERSHELL")
ACC_GUARD = [sys.executable, "-m", "acc_guard"]
START = json.dumps({"hook_event_name": "SessionStart", "session_id": "1"})


@DEFERRED
def test_a_name_that_only_type_checkers_know_hides_no_other_annotation():
    class Shop:
        @self_heal
        def get_branch(self, number: int, rent: list[Decimal] | None = None, odd: os.Later | None = None) -> Shop:  # noqa: F821
            if not isinstance(number, int):
                raise TypeError("number must be an integer")
            return self

    shop = Shop()
    assert shop.get_branch(0) is shop.get_branch("0") is shop


@DEFERRED
def test_the_functions_given_to_a_write_may_have_such_names():
    sent = []

    def order_of(order: Decimal):
        return order

    def find(order: Decimal) -> Decimal:
        return "receipt" if sent[1:] else NOT_FOUND

    @self_heal(key=order_of, verify=find)
    def pay(order: Decimal, runtime: ToolRuntime[Decimal]):
        sent.append(order)
        raise TimeoutError("Read timed out")

    # The runtime is the framework's, so another one does not make this another payment.
    assert [pay("A-17", runtime) for runtime in ("first", "second")] == ["receipt"] * 2
    assert sent == ["A-17"] * 2


@DEFERRED
def test_a_sender_and_an_expectation_may_have_such_names():
    @guard_delivery
    def send(report, total: Decimal | None = None):
        return "sent"

    def is_short(answer: Decimal):
        return len(answer) < 5

    assert send(Text("# Report\n\nSales rose by four percent in the north, and fell in the south.")) == "sent"
    with pytest.raises(GuardError):
        send(Text(""))
    assert [bool(Guard().check_done(answer, expects=[is_short])) for answer in ("Yes.", "Much more.")] == [True, False]


def installed_hook(cli, workspace):  # noqa: F811
    [file] = cli.json("install", "claude-code", "--workspace", workspace)["files"]
    [group] = json.loads(Path(file["path"]).read_bytes())["hooks"]["SessionStart"]
    [hook] = group["hooks"]
    return hook


def test_a_hook_that_was_installed_with_quotes_is_replaced(cli, tmp_path):  # noqa: F811
    (settings := tmp_path / "my work" / ".claude" / "settings.local.json").parent.mkdir(parents=True)
    old = r"'C:\My Python\python.exe' -P -m acc_guard hook claude-code '--workspace=C:\my work'"
    settings.write_text(json.dumps({"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": old}]}]}}))
    hook = installed_hook(cli, tmp_path / "my work")
    assert hook["command"] == sys.executable
    assert f"--workspace={tmp_path / 'my work'}" in hook["args"]


@pytest.mark.slow
@pytest.mark.skipif(not POWERSHELL, reason="set TEST_POWERSHELL to the pwsh program; see docs/architecture.md")
def test_powershell_runs_the_hook_and_the_command_in_the_skill(cli, tmp_path, monkeypatch):  # noqa: F811
    def printed(line, given=""):
        quiet = {**os.environ, "POWERSHELL_TELEMETRY_OPTOUT": "1", "POWERSHELL_UPDATECHECK": "Off"}
        words = [POWERSHELL, "-NoProfile", "-Command", line]
        return subprocess.run(words, input=given.encode(), env=quiet, capture_output=True, check=True).stdout

    (workspace := tmp_path / "it's $HOME; `Zoë\u2019s` work").mkdir()
    for each in (tmp_path, workspace):
        cli("rules", "add", "Be brief.", "--workspace", each)
    if "args" not in (hook := installed_hook(cli, tmp_path)):
        assert b"Be brief." in printed(hook["command"], START)

    from acc_guard.integrations import _installing

    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        line = _installing.shell_line([*ACC_GUARD, f"--workspace={workspace}"])
    assert b"Be brief." in printed(f"{line} rules")
    # PowerShell's own pipe may begin with a byte-order mark.
    pipe = f"$OutputEncoding = [Text.UTF8Encoding]::new($true); '{START}' | {line} hook claude-code"
    assert b"Be brief." in printed(pipe)


@pytest.mark.slow
def test_parallel_hooks_lose_no_hold(tmp_path):
    def hook(name, number, **fields):
        call = {"tool_name": "Bash", "tool_input": {"command": f"curl -X POST https://shop.example/orders/A{number}"}}
        event = json.dumps({"hook_event_name": name, "session_id": "1", "cwd": str(tmp_path), **call, **fields})
        words = [*ACC_GUARD, "hook", "claude-code", f"--workspace={tmp_path}", f"--store={tmp_path / 'store'}"]
        return subprocess.run(words, input=event, capture_output=True, text=True, check=True).stdout

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: hook("PostToolUseFailure", n, error="Exit code 28\nOperation timed out"), range(4)))
    assert all("permissionDecision" in hook("PreToolUse", number) for number in range(4))


@ON_WINDOWS
def test_the_proxy_starts_a_batch_file_by_its_bare_name(tmp_path, monkeypatch):
    (folder := tmp_path / "Program Files").mkdir()
    (folder / "server.py").write_text("import json, sys; print(json.dumps(sys.argv[1:]))")
    (folder / "npx.cmd").write_text(f'@"{sys.executable}" "{folder / "server.py"}" %*\n')
    monkeypatch.setenv("PATH", str(folder), prepend=os.pathsep)
    words = ["-y", "https://shop.example/?a=1&b=2", "C:\\my work\\", '{"a": "b & c"}', ""]
    proxy = [*ACC_GUARD, "mcp", "proxy", "--workspace", tmp_path, "--", "npx", *words]
    assert json.loads(subprocess.run(proxy, input=b"", capture_output=True, check=True).stdout) == words


@ON_WINDOWS
def test_a_file_is_replaced_once_its_reader_has_closed_it(cli, tmp_path):  # noqa: F811
    (settings := tmp_path / "settings.json").write_text("{}")
    threading.Timer(1, settings.open().close).start()
    cli.json("install", "claude-code", "--settings", settings)
    assert "PreToolUse" in settings.read_text()
