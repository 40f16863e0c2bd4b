"""A real OpenClaw gateway, offline, in a scratch home."""

import json
import os
import signal
import socket
import subprocess
import time
import uuid

_OFFLINE = ("OPENCLAW_NO_AUTO_UPDATE", "DO_NOT_TRACK", "OPENCLAW_DISABLE_BONJOUR", "OPENCLAW_OFFLINE")
_CHANNEL = """
import { appendFileSync } from "node:fs";
const plugin = {
  id: "outbox",
  meta: { id: "outbox", label: "Outbox", selectionLabel: "Outbox", docsPath: "/outbox", blurb: "A file." },
  capabilities: { chatTypes: ["direct", "group"] },
  config: { listAccountIds: () => ["default"], resolveAccount: () => ({ accountId: "default", enabled: true }) },
  gateway: { startAccount: ({ abortSignal }) => new Promise((end) => abortSignal.addEventListener("abort", end)) },
  messaging: { targetResolver: { looksLikeId: () => true } },
  outbound: {
    deliveryMode: "direct",
    sendText: async ({ text }) => (appendFileSync(OUTBOX, text), { channel: "outbox", messageId: "1" }),
  },
};
export default {
  id: "outbox",
  register(api) {
    api.registerChannel({ plugin });
    api.registerGatewayMethod("outbox.receive", async ({ params: { text, sender, chat, session }, respond }) => {
      const { finalizeInboundContext, dispatchReplyWithBufferedBlockDispatcher } = api.runtime.channel.reply;
      const ctx = finalizeInboundContext({
        Body: text, RawBody: text, CommandBody: text, From: `outbox:${sender}`, To: `outbox:${session}`,
        SessionKey: `agent:main:${session}`, AccountId: "default", ChatType: chat, SenderId: sender, WasMentioned: true,
        Provider: "outbox", Surface: "outbox", OriginatingChannel: "outbox", OriginatingTo: `outbox:${session}`,
        MessageSid: crypto.randomUUID(), Timestamp: Date.now(),
      });
      await dispatchReplyWithBufferedBlockDispatcher({ ctx, cfg: api.config, dispatcherOptions: { deliver() {} } });
      respond(true, {});
    });
  },
};
"""


class Gateway:
    def __init__(self, program, home, model):
        self.home, self.model, self._program = home, model, program
        self.settings = home / ".openclaw" / "openclaw.json"
        self.workspace = home / ".openclaw" / "workspace"
        self.log, self.outbox = home / "gateway.log", home / "outbox.txt"
        self.environment = {"PATH": os.environ["PATH"], "HOME": str(home), **dict.fromkeys(_OFFLINE, "1")}
        self.workspace.mkdir(parents=True)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        provider = {"baseUrl": f"{model.url}/v1", "apiKey": "none", "api": "openai-completions"}
        settings = {
            "gateway": {"mode": "local", "bind": "loopback", "port": port, "auth": {"mode": "token", "token": "test"}},
            "logging": {"file": str(home / "openclaw.log")},
            "update": {"checkOnStart": False},
            "discovery": {"mdns": {"mode": "off"}},
            "plugins": {"slots": {"memory": "none"}, **self._add_channel()},
            "channels": {"outbox": {"enabled": True}},
            "commands": {"ownerAllowFrom": ["outbox:olga"]},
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
        deadline = time.monotonic() + 200
        while "[heartbeat] started" not in self.log.read_text():
            if self._process.poll() is not None or time.monotonic() > deadline:
                self.__exit__()
                raise RuntimeError(f"The gateway did not start:\n{self.log.read_text()}")
            time.sleep(0.5)
        return self

    def __exit__(self, *_):
        if self._process.poll() is None:
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()

    def run(self, *words):
        done = subprocess.run([self._program, *words], env=self.environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def call(self, method, **parameters):
        printed = self.run(
            "gateway", "call", method, "--json", "--timeout", "200000", "--params", json.dumps(parameters)
        )
        return json.JSONDecoder().raw_decode(printed, printed.index("{"))[0]

    def chat(self, steps, message="Do it.", session=None):
        """One turn through the web chat. Returns what the model was sent last."""
        self.model.script(steps)
        key = f"agent:main:{session or uuid.uuid4().hex}"
        run = self.call("chat.send", sessionKey=key, message=message, idempotencyKey=uuid.uuid4().hex)
        self.call("agent.wait", runId=run["runId"], timeoutMs=180_000)
        return self.model.requests[-1]["messages"]

    def receive(self, steps, message, *, sender, session, chat="direct"):
        """One turn that a sender begins in a channel. The sender "olga" is the owner."""
        self.model.script(steps)
        self.call("outbox.receive", text=message, sender=sender, session=session, chat=chat)
        return self.model.requests[-1]["messages"]

    def abort(self, steps, *, session, when):
        """Start a turn, and stop it as a user would once `when()` holds."""
        self.model.script(steps)
        key, deadline = f"agent:main:{session}", time.monotonic() + 120
        run = self.call("chat.send", sessionKey=key, message="Do it.", idempotencyKey=uuid.uuid4().hex)
        while not when() and time.monotonic() < deadline:
            time.sleep(0.1)
        self.call("chat.abort", sessionKey=key)
        self.call("agent.wait", runId=run["runId"], timeoutMs=180_000)

    def as_owner(self, steps):
        """The same from the terminal, where the agent may schedule jobs."""
        self.model.script(steps)
        self.run("agent", "--message", "Do it.", "--session-id", uuid.uuid4().hex)
        return self.model.requests[-1]["messages"]

    def deliver(self, steps):
        """The same, with the answer sent to a channel. Returns what the channel has sent."""
        self.outbox.write_text("")
        self.model.script(steps)
        words = ("--deliver", "--reply-channel", "outbox", "--reply-to", "reader")
        self.run("agent", "--message", "Do it.", "--session-id", uuid.uuid4().hex, *words)
        return self.outbox.read_text()

    def _add_channel(self):
        """One that writes to a file, since no real one works offline."""
        (folder := self.home / "outbox-plugin").mkdir()
        empty = {"type": "object"}
        manifest = {"id": "outbox", "configSchema": empty, "channels": ["outbox"], "activation": {"onStartup": True}}
        package = {"name": "outbox", "type": "module", "openclaw": {"extensions": ["./index.js"]}}
        (folder / "package.json").write_text(json.dumps(package))
        (folder / "openclaw.plugin.json").write_text(
            json.dumps({**manifest, "channelConfigs": {"outbox": {"schema": empty}}})
        )
        (folder / "index.js").write_text(_CHANNEL.replace("OUTBOX", json.dumps(str(self.outbox))))
        return {"load": {"paths": [str(folder)]}, "entries": {"outbox": {"enabled": True}}}
