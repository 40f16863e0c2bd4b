"""Redaction beside detect-secrets: the secrets that each finds, the harmless text that each takes, and the cost."""

import random
import re
import string
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from detect_secrets.core.scan import scan_line
from detect_secrets.settings import default_settings, get_plugins

from acc_guard._failures.redact import REDACTED, redact
from benchmarks.corrections import half
from benchmarks.jsonl import read_rows
from benchmarks.options import Options
from benchmarks.table import Table

_SAMPLES = Path(__file__).parent / "data" / "redaction.txt"
_MIXED = string.ascii_letters + string.digits
_ALPHABETS = {
    "a": _MIXED,
    "l": string.ascii_lowercase + string.digits,
    "u": string.ascii_uppercase + string.digits,
    "h": "0123456789abcdef",
    "d": string.digits,
    "w": _MIXED + "-_",
    "b": _MIXED + "+/",
}
_KEYS = ("<a32>", "<h32>", "<w40>", "<h8>-<h4>-<h4>-<h4>-<h12>")
_PASSWORDS = ("<a16>", "Winter<d4>!", "tulip<d3>", "<a5>%<d1>*<a5>")
_RUNS = ("trajectories", "claude_code", "swebench")
_HALVES = ("tuning", "held out")
_PART = 8
"""A secret has got through if so many of its random characters in a row are left."""

_Sample = tuple[str, list[str]]
"""A text and the secret parts of it."""


def run(options: Options) -> Iterator[Table]:
    tools: dict[str, Callable[[str], str]] = {"acc-guard": redact, "detect-secrets": _detect_secrets}
    # These settings leave out the filter that would try each finding on its vendor's server.
    with default_settings():
        yield Table(
            "Secrets removed",
            ["half", "samples", "texts", *tools],
            [
                [part, kind, len(found), *(sum(is_removed(tool, each) for each in found) for tool in tools.values())]
                for part in _HALVES
                for kind, found in secrets(part).items()
            ],
        )
        yield Table(
            "Harmless texts changed",
            ["half", "samples", "texts", *tools],
            [
                [part, kind, len(texts), *(sum(is_changed(tool, text) for text in texts) for tool in tools.values())]
                for part in _HALVES
                for kind, texts in harmless(part, options).items()
            ],
        )
        yield _costs(tools, 20 if options.quick else 2000)


def secrets(part: str) -> dict[str, list[_Sample]]:
    sections, chance = _sections(), random.Random(0)
    return {
        "tokens with a prefix": [
            _filled(error, "<token>", token, chance)
            for token in sections["tokens"]
            for error in sections["errors that quote a token"]
            if half(token) == part
        ],
        "secrets known by their place": [
            _filled(line, *(("<key>", key) if "<key>" in line else ("<password>", password)), chance)
            for line in sections["secrets known by their place"]
            for key, password in zip(_KEYS, _PASSWORDS, strict=True)
            if half(line) == part
        ],
    }


def harmless(part: str, options: Options) -> dict[str, list[str]]:
    chance = random.Random(0)
    notes = [_filled(line, "<key>", "", chance)[0] for line in _sections()["harmless"] if half(line) == part]
    found = {"notes that speak of secrets": notes}
    if options.trajectories:
        results = {
            message["content"][:2000]
            for name in _RUNS
            for row in read_rows(options.trajectories.with_stem(name))
            for message in row["messages"]
            if message["role"] == "tool" and message["content"]
        }
        chosen = sorted(text for text in results if half(text) == part)
        found["every tenth recorded tool result"] = chosen[:: 500 if options.quick else 10]
    return found


def is_removed(tool: Callable[[str], str], sample: _Sample) -> bool:
    left = tool(sample[0])
    return not any(
        part[start : start + _PART] in left for part in sample[1] for start in range(max(len(part) - _PART, 0) + 1)
    )


def is_changed(tool: Callable[[str], str], text: str) -> bool:
    return tool(text).count(REDACTED) > text.count(REDACTED)


def _sections() -> dict[str, list[str]]:
    blocks = (block.splitlines() for block in _SAMPLES.read_text(encoding="utf-8").split("\n\n")[1:])
    return {title.strip("[]"): [line.replace("\\n", "\n") for line in lines] for title, *lines in blocks}


def _filled(line: str, slot: str, form: str, chance: random.Random) -> _Sample:
    parts: list[str] = []

    def draw(match: re.Match[str]) -> str:
        parts.append("".join(chance.choices(_ALPHABETS[match[1]], k=int(match[2]))))
        return parts[-1]

    value = re.sub(r"<(\w)(\d+)>", draw, form) if slot in line else ""
    text = re.sub(r"<(\w)(\d+)>", draw, line).replace(slot, value)
    return text, [part for part in parts if len(part) >= _PART] or [value]


def _detect_secrets(text: str) -> str:
    """It reports and does not replace, so a line with any finding counts as removed whole."""
    return "\n".join(REDACTED if _has_finding(line) else line for line in text.split("\n"))


def _has_finding(line: str) -> bool:
    # scan_line drops the entropy limits, to show what each string would score. A scan of a file applies them.
    limited = {plugin.secret_type: plugin for plugin in get_plugins() if hasattr(plugin, "entropy_limit")}
    return any(
        plugin.calculate_shannon_entropy(found.secret_value) > plugin.entropy_limit
        if (plugin := limited.get(found.type))
        else found.type != "Public IP (ipv4)"
        for found in scan_line(line)
    )


def _costs(tools: dict[str, Callable[[str], str]], count: int) -> Table:
    forms = ("ord_{}", "Refund order {} to the customer", "HTTP 404 for https://api.example.org/v1/orders/{}?page=2")
    return Table(
        "Redacting a harmless text",
        ["text", *tools],
        [
            [f"`{form.format('N')}`", *(_cost(tool, [form.format(n) for n in range(count)]) for tool in tools.values())]
            for form in forms
        ],
        "No text comes twice, so no cache helps.",
    )


def _cost(tool: Callable[[str], str], texts: Sequence[str]) -> str:
    tool(texts[0])
    start = time.process_time()
    for text in texts[1:]:
        tool(text)
    return f"{(time.process_time() - start) / len(texts[1:]) * 1e6:,.1f} µs"
