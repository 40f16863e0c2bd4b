"""The benchmark on recorded runs sees what the ledger stops, so that a count of zero means something."""

import json

from benchmarks import holds
from benchmarks.options import Options


def recording(tool, arguments, *results):
    messages = [{"role": "user", "content": "Go on."}]
    for number, result in enumerate(results):
        call = {"id": f"c{number}", "function": {"name": tool, "arguments": json.dumps(arguments)}}
        messages.append({"role": "assistant", "content": "", "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": result, "is_error": result != "ok"})
    return json.dumps({"id": tool, "tools": [], "messages": messages})


def test_it_counts_each_held_and_answered_call_once(tmp_path):
    sets = {
        "trajectories": recording("pay_invoice", {"invoice": "A-17"}, "ok", "ok"),
        "claude_code": recording("Bash", {"command": "git push origin main"}, "Command timed out", "ok", "ok"),
        "swebench": recording("bash", {"command": "pytest"}, "Command timed out", "ok", "ok"),
    }
    for name, line in sets.items():
        (tmp_path / f"{name}.jsonl").write_text(line)
    _, calls = holds.run(Options(trajectories=tmp_path / "trajectories.jsonl"))
    assert [tuple(row[:3]) for row in calls.rows] == [
        ("good, held", "Bash", "c1"),
        ("good, answered", "pay_invoice", "c1"),
        ("failing, starts a hold", "Bash", "c0"),
    ]
