"""Every parser gives a result or a clear error for a valid sample that has been damaged.

Any other exception fails the test, and so does a fault that the guard swallows.
"""

import json
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from acc_guard import Guard, GuardError, classify, detect_correction
from acc_guard._failures.classify import classify_failure
from acc_guard._healing.effects import infer
from acc_guard._memory.transfer import key_of
from acc_guard._store import raw_files, salvage
from acc_guard._transcripts import entries, reading
from acc_guard._workspace.importing import ImportReader
from acc_guard.integrations import _installing
from tests.checks.cron import jobs
from tests.checks.delivery import samples
from tests.cli.imported import entry, write

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
FROZEN = ROOT / "tests/store/frozen/0.1.0"

ODD_TEXTS = [*"\0\n\"'\\([{|*#²٣İ\u2028\ufeff", "```", "<!--", "$(", "/*", "9" * 4400, "0000", "1e999", "\\ud800"]
ODD_VALUES = [None, True, -1, 1.5, 10**400, float("nan"), "", "\0", "\ud800", "9999-12-31T23:59:59-14:00", [], {}, [[]]]


def _places(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from _places(value[key], (*path, key))


def _with(value, path, new):
    if not path:
        return new
    copy = value.copy()
    copy[path[0]] = _with(value[path[0]], path[1:], new)
    return copy


@st.composite
def damaged(draw, valid):
    """Bytes. JSON mostly gets a value of the wrong kind; anything may have a stretch replaced, or be cut off."""
    sample = draw(st.sampled_from(valid))
    if not isinstance(sample, str | bytes):
        place = draw(st.sampled_from(list(_places(sample))))
        sample = json.dumps(_with(sample, place, draw(st.sampled_from(ODD_VALUES))))
        if draw(st.integers(0, 4)) < 4:
            return sample.encode()
    data = sample.encode() if isinstance(sample, str) else sample
    for _ in range(draw(st.integers(1, 3))):
        at, gone = draw(st.integers(0, len(data))), draw(st.sampled_from([0, 0, 1, 1, 2, 4, 20, len(data)]))
        new = draw(st.one_of(st.sampled_from(ODD_TEXTS).map(str.encode), st.binary(min_size=1, max_size=4)))
        data = data[:at] + new + data[at + gone :]
    return data


def text_of(data):
    return data.decode(errors="replace")


def lines_of(path):
    return [json.loads(line) for line in path.read_text("utf-8").splitlines()]


def an_error(data):
    for failure in (classify(text_of(data)), classify_failure(text_of(data))):
        assert (len(failure.signature), failure.message.isprintable()) == (16, True)


def a_command(data):
    for tool, name in (("bash", "command"), ("run_sql", "query")):
        assert infer(tool, {name: text_of(data)}) in (None, "read", "idempotent", "write", "destructive")


def a_transcript(data):
    list(reading.messages(write("talk.jsonl", data), entries.Listener(), {}.get))


def pages_of(data):
    whole = raw_files.image_of(raw_files.Snapshot(data, b""))
    assert all(isinstance(json.loads(text), dict) for text in salvage.find_records(whole, key_of).records.values())
    with suppress(raw_files.Unsound):
        raw_files.rows_of(whole)


def imported(name):
    return lambda data: ImportReader(agent="ops", now=datetime(2026, 7, 1, tzinfo=UTC)).add(data, name, Path(name))


def delivered(name):
    return lambda data: Guard().check_delivery(write(name, data))


AT = "2026-06-01T10:30:00Z"
PARSERS = {
    "errors": (
        an_error,
        ["429 for https://a.example/?key=1. Try again in 2s.", {"error": {"code": 401, "message": "no"}}],
    ),
    "commands": (a_command, ["cd a && rm -r \"$(ls 'b')\" <<E\nx\nE", "WITH a AS (SELECT 'b') /* c */ DELETE FROM d"]),
    "corrections": (lambda data: detect_correction("It is 5.", text_of(data)), ["No, I meant `6`.", "不对，是 6"]),
    "cron expressions": (lambda data: Guard().check_cron(jobs.cron(text_of(data))), ["*/5 9-17 L JAN 5#2", "@daily"]),
    "cron jobs": (lambda data: Guard().check_cron(text_of(data), strict=True), [jobs.GOOD, jobs.at(AT)]),
    "answers": (
        lambda data: Guard().check_done(text_of(data)),
        [
            "Done. I saved `out/a.csv` and ran the tests.\n\nDONE_CHECKLIST\n- Objective met: yes\n- Artifact: a.md\n",
            {"objective_met": True, "artifact": ["a.md"], "validation": "ran it", "remaining_blocker": None},
        ],
    ),
    "Markdown": (delivered("a.md"), [samples.report()]),
    "HTML": (delivered("a.html"), ['<html><title>2026-06-01</title><h2>Sales</h2><img src="a.png"></html>']),
    "Word": (delivered("a.docx"), [samples.docx(samples.paragraph("Sales", style="2"))]),
    "CSV": (delivered("a.csv"), ['Daily report\narea,note\nNorth,"All is well"\n']),
    "JSON Lines": (delivered("a.jsonl"), ['{"a": 1}\n{"a": "two"}\n']),
    "zip": (delivered("a.zip"), [samples.archive({"a.md": samples.report(), "a.pdf": samples.PDF})]),
    "PDF": (delivered("a.pdf"), [samples.PDF]),
    **{name: (delivered(name), [samples.IMAGES[name]]) for name in ("a.png", "a.jpg", "a.gif", "alpha.webp")},
    "transcripts": (
        a_transcript,
        [*lines_of(ROOT / "examples/transcript.jsonl")[:5], [{"role": "user", "content": "No."}]],
    ),
    "learnings": (imported("ERRORS.md"), [entry(Error="```\nexit 1\n```", Metadata="- Recurrence-Count: 2")]),
    "state": (imported("acc-state.json"), [{"activePatterns": {"a": {"count": 2, "lastSeen": AT}}, "config": {}}]),
    "events": (imported("brain-events.jsonl"), [{"ts": AT, "type": "acc", "event": "sent", "count": 1}]),
    "watermark": (imported("acc-watcher-watermark.json"), [{"session": None, "line": 0, "timestamp": AT}]),
    "cues": (imported("learned-patterns.json"), [{"patterns": [{"pattern": r"\byou\ skipped\b"}], "version": 1}]),
    "write-backs": (imported("self-heal.md"), ["## Self-heal: 2026-06-01 a\n- Attempt1: b -> ok\n- Final: success\n"]),
    "notebook": (imported("error-notebook.md"), ["### Problem #1: Late\n**Date:** 2026-06-01\n**Fix:** Wait.\n"]),
    "notes": (imported("2026-06-01.md"), ["---\ntags: [a]\n---\n# 2026-06-01\n\n## 10:30 Billing\n\n- In cents.\n"]),
    "settings": (
        lambda data: Guard(config=write("other.toml", data)),
        ['[recovery]\nmax_retries = 2\n[[failures.rules]]\nregex = "a+"\ncategory = "unknown"\n'],
    ),
    "pages": (pages_of, [(FROZEN / "episodes/cache.db").read_bytes()]),
}
EVENT = {"session_id": "1", "tool_name": "Bash", "tool_input": {"command": "ls"}, "error": "timed out", "prompt": "No."}
HOOKS = ("UserPromptSubmit", "PreToolUse", "PostToolUse", "PostToolUseFailure")
COMMANDS = {
    "exports": (["import", "-"], list({each["record"]: each for each in lines_of(FROZEN / "export.jsonl")}.values())),
    "Claude Code's events": (["hook", "claude-code"], [EVENT | {"hook_event_name": name} for name in HOOKS]),
    "OpenClaw's events": (
        ["hook", "openclaw"],
        [
            {
                "hook": "result",
                "toolName": "exec",
                "params": {"command": "ls"},
                "text": "401",
                "signs": {"isError": True},
            }
        ],
    ),
}


@pytest.mark.parametrize("name", PARSERS)
@settings(max_examples=20)
@given(st.data())
def test_a_parser_gives_a_result_or_its_own_error(cli, name, data):
    parse, valid = PARSERS[name]
    with suppress(GuardError):
        parse(data.draw(damaged(valid)))


@pytest.mark.parametrize("name", COMMANDS)
@settings(max_examples=20)
@given(st.data())
def test_a_command_succeeds_or_says_why_in_one_line(cli, name, data):
    words, valid = COMMANDS[name]
    run = cli(*words, stdin=data.draw(damaged(valid)))
    if run.code:
        assert (run.out, run.err.count("\n")) == ("", 1)
        assert run.err.startswith("acc-guard: error: standard input")


LEAVES = st.one_of(st.none(), st.integers(2, 9), st.text("a\"'\\/*,}", max_size=4))
KEYS = st.sampled_from("abc")
VALUES = st.recursive(LEAVES, lambda each: st.lists(each, max_size=3) | st.dictionaries(KEYS, each), max_leaves=6)
OBJECTS = st.dictionaries(KEYS, VALUES)


@settings(max_examples=150)
@given(OBJECTS, OBJECTS, st.sampled_from([None, 2]))
def test_spliced_settings_read_as_intended_and_keep_their_comment(old, new, indent):
    comment = "// Mine: {a, 'b'}\n"
    text = _installing.changed_text(comment + json.dumps(old, indent=indent), old, new)
    assert text.startswith(comment)
    assert json.loads(text.removeprefix(comment)) == new
