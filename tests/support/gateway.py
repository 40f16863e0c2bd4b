"""A real OpenClaw gateway, offline, in a scratch home."""

import json
import os
import signal
import socket
import subprocess
import time
import uuid

_OFFLINE = ("OPENCLAW_NO_AUTO_UPDATE", "DO_NOT_TRACK", "OPENCLAW_DISABLE_BONJOUR", "OPENCLAW_OFFLINE")


class Gateway:
    def __init__(self, program, home, model):
        self.home, self.model, self._program = home, model, program
        self.settings = home / ".openclaw" / "openclaw.json"
        self.workspace = home / ".openclaw" / "workspace"
        self.log = home / "gateway.log"
        self.environment = {"PATH": os.environ["PATH"], "HOME": str(home), **dict.fromkeys(_OFFLINE, "1")}
        self.workspace.mkdir(parents=True)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        provider = {"baseUrl": f"{model.url}/v1", "apiKey": "none", "api": "openai-completions"}
        settings = {
            "gateway": {"mode": "local", "bind": "loopback", "port": port, "auth": {"mode": "token", "token": "test"}},
            "update": {"checkOnStart": False},
            "discovery": {"mdns": {"mode": "off"}},
            "plugins": {"slots": {"memory": "none"}},
            "agents": {"defaults": {"model": {"primary": "mock/m"}, "skipBootstrap": True}},
            "models": {
                "catalogRefresh": {"enabled": False},
                "providers": {"mock": {**provider, "models": [{"id": "m", "name": "m"}]}},
            },
        }
        self.settings.write_text(json.dumps(settings, indent=2))

    def __enter__(self):
        with self.log.open("w") as log:
            self._process = subprocess.Popen(
                [self._program, "gateway", "run"],
                env=self.environment,
                cwd=self.home,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        deadline = time.monotonic() + 400
        while "[gateway] ready" not in self.log.read_text():
            if self._process.poll() is not None or time.monotonic() > deadline:
                self.__exit__()
                raise RuntimeError(f"The gateway did not start:\n{self.log.read_text()}")
            time.sleep(0.5)
        return self

    def __exit__(self, *_):
        if self._process.poll() is None:
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()

    def call(self, method, **parameters):
        words = ["gateway", "call", method, "--json", "--timeout", "200000", "--params", json.dumps(parameters)]
        done = subprocess.run([self._program, *words], env=self.environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return json.JSONDecoder().raw_decode(done.stdout, done.stdout.index("{"))[0]

    def chat(self, steps, message="Do it.", session=None):
        """One turn. Returns what the model was sent last."""
        self.model.script(steps)
        key = f"agent:main:{session or uuid.uuid4().hex}"
        run = self.call("chat.send", sessionKey=key, message=message, idempotencyKey=uuid.uuid4().hex)
        self.call("agent.wait", runId=run["runId"], timeoutMs=180_000)
        return self.model.requests[-1]["messages"]
