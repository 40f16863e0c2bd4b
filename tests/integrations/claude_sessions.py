"""Sessions of Claude Code: one that is played event by event, and one of the real program."""

import json
import os
import signal
import subprocess
import uuid
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from importlib.util import find_spec
from pathlib import Path
from typing import get_args, get_type_hints

from acc_guard._cli import main
from tests.integrations.drivers import seen_in
from tests.support.optional import claude_sdk


def assert_fits(fields, name):
    """The SDK is heavy, so only the slow tests, which have it, check events against its types."""
    if not (find_spec("claude_agent_sdk") and (kind := getattr(claude_sdk().types, name, None))):
        return
    hints = get_type_hints(kind)
    assert kind.__required_keys__ <= fields.keys() <= hints.keys()
    for name, value in fields.items():
        choices = [choice for choice in get_args(hints[name]) if isinstance(choice, str)]
        assert not choices or value in choices


class Session:
    def __init__(self, cli, folder, id_="s1"):
        self.cli, self.folder, self.id, self.transcript = cli, folder, id_, folder / f"{id_}.jsonl"
        self.call = "1"

    def event(self, name, **fields):
        base = {"session_id": self.id, "transcript_path": str(self.transcript), "cwd": str(self.folder)}
        event = {**base, "hook_event_name": name, **fields}
        assert_fits(event, f"{name}HookInput")
        return json.dumps(event).encode()

    def send(self, name, **fields):
        run = self.cli("hook", "claude-code", stdin=self.event(name, **fields))
        assert run.code == 0, run.err
        reply = json.loads(run.out or "{}")
        assert_fits({"continue_" if key == "continue" else key: reply[key] for key in reply}, "SyncHookJSONOutput")
        if specific := reply.pop("hookSpecificOutput", {}):
            assert_fits(specific, f"{name}HookSpecificOutput")
        assert specific.get("permissionDecision") != "allow"
        assert "updatedInput" not in specific
        return reply | specific

    def before(self, arguments, tool="Bash"):
        """Start a new call, to which the next events belong."""
        self.call = uuid.uuid4().hex
        return self.send("PreToolUse", tool_name=tool, tool_input=arguments, tool_use_id=self.call)

    def succeeds(self, arguments, tool="Bash", response="fine"):
        return self.send(
            "PostToolUse", tool_name=tool, tool_input=arguments, tool_use_id=self.call, tool_response=response
        )

    def fails(self, arguments, error, tool="Bash", **more):
        reply = self.send(
            "PostToolUseFailure", tool_name=tool, tool_input=arguments, tool_use_id=self.call, error=error, **more
        )
        return reply.get("additionalContext", "")

    def denies(self, arguments, tool="Bash"):
        return self.before(arguments, tool).get("permissionDecision") == "deny"

    def asks(self, arguments, tool="Bash"):
        return self.before(arguments, tool).get("permissionDecision") == "ask"

    def runs(self, arguments, tool="Bash", response="fine"):
        assert self.before(arguments, tool) == {}
        return self.succeeds(arguments, tool, response).get("additionalContext", "")

    def write(self, role, content, **more):
        record = {"type": role, "uuid": f"{role}{content}"[:60], "timestamp": datetime.now(UTC).isoformat()}
        with self.transcript.open("a") as file:
            file.write(json.dumps({**record, **more, "message": {"role": role, "content": content}}) + "\n")

    def stop(self, answer, *, again=False, written=True):
        if written:
            self.write("assistant", answer)
        return self.send("Stop", last_assistant_message=answer, stop_hook_active=again)


class Program:
    """The real program in print mode, in a scratch home. Each turn is a new process, which resumes the session."""

    def __init__(self, folder, model):
        # With the space, the hooks are installed as they are on Windows: as a program and its arguments.
        self.workspace, self.home, self.model = folder / "my work", folder / "home", model
        self.workspace.mkdir()
        self.home.mkdir(exist_ok=True)
        self._id, self._is_new = str(uuid.uuid4()), True
        assert main(["install", "claude-code", "--workspace", str(self.workspace)]) == 0

    @contextmanager
    def started(self, steps, prompt="Do it.", words=()):
        """At the end of the block it is killed, if it still runs."""
        self.model.script(steps)
        program = Path(claude_sdk().__file__).parent / "_bundled" / "claude"
        session, self._is_new = ("--session-id" if self._is_new else "--resume", self._id), False
        environment = {
            "PATH": os.environ["PATH"],
            "ANTHROPIC_BASE_URL": self.model.url,
            "ANTHROPIC_API_KEY": "none",
            **dict.fromkeys(("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_AUTOUPDATER"), "1"),
            **dict.fromkeys(("HOME", "TMPDIR", "CLAUDE_CODE_TMPDIR"), str(self.home)),
        }
        options = ("--setting-sources=local", "--permission-mode=default", "--allowedTools=Bash", *session, *words)
        with subprocess.Popen(
            [program, "-p", prompt, *options],
            cwd=self.workspace,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            start_new_session=True,
        ) as process:
            try:
                yield process
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)

    def run(self, steps, prompt="Do it.", words=()):
        """Return what the model has read after each call of the session."""
        with self.started(steps, prompt, words) as process:
            assert process.wait(120) == 0
        messages = self.model.requests[-1]["messages"]
        return seen_in(messages, lambda message: '"tool_use"' in json.dumps(message)).results
