"""Installs the plugin in a temporary OpenClaw folder, and sends it what a gateway would. It needs only Node."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

GATEWAY = """
const [plugin, call] = process.argv.slice(1), hooks = {};
(await import(plugin)).default.register({ on: (name, hook) => (hooks[name] = hook) });
console.log((await hooks.before_tool_call(JSON.parse(call), { runId: "example" }))?.blockReason ?? "It may run.");
"""


def job(expr: str) -> dict[str, object]:
    return {
        "name": "Morning report",
        "schedule": {"kind": "cron", "expr": expr, "tz": "Europe/Berlin"},
        "sessionTarget": "isolated",
        "payload": {"kind": "agentTurn", "message": "Write the report."},
        "delivery": {"mode": "announce", "channel": "telegram", "to": "12345"},
    }


with tempfile.TemporaryDirectory() as folder:
    (settings := Path(folder, "openclaw.json")).write_text("{}\n")
    subprocess.run([sys.executable, "-m", "acc_guard", "install", "openclaw", "--settings", settings], check=True)
    plugin = Path(folder, "acc-guard-plugin", "index.js").as_uri()
    for expr in ("0 9 30 2 *", "0 9 * * *"):
        print(f"\n== The agent schedules {expr}", flush=True)
        call = json.dumps({"toolName": "automations", "params": {"action": "add", "job": job(expr)}})
        subprocess.run(["node", "--input-type=module", "-e", GATEWAY, plugin, call], check=True)
