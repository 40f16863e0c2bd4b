"""Judges a claim that tests pass against the test runs and the edits among a task's calls.

The claim is proven by a run after the last edit, in which tests ran, that covers what is claimed and agrees with a
stated count. It is contradicted only by sure evidence, since that sends the answer back. The rest is unproven.
"""

import json
import re
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from acc_guard._checks.done.evidence import Evidence, RecordedCall
from acc_guard._failures.untrusted import leaves

_State = Literal["proven", "contradicted", "unproven"]


@dataclass(frozen=True, slots=True)
class TestJudgement:
    """Says what the recorded calls make of one claim, and which call decided it."""

    state: _State
    reason: str
    call: RecordedCall | None = None
    code: str = "tests_unverified"


# What a runner printed.

_READ_AT_EACH_END = 30_000
_KINDS = {
    **dict.fromkeys(("pass", "passed", "passing", "succeeded"), "passed"),
    **dict.fromkeys(("fail", "failed", "failing", "failure", "failures", "error", "errors", "exceptions"), "failed"),
    **dict.fromkeys(("skip", "skips", "skipped", "pending", "ignored", "todo", "xfailed"), "skipped"),
    **dict.fromkeys(("test", "tests", "example", "examples", "spec", "specs", "run", "runs", "total"), "total"),
}
_SUMMARY = re.compile(
    # pytest, Mocha, Playwright, Bun, Deno and Pest print a line of counts.
    r"(?:(?:ok|FAILED) \| |tests finished: )?(?:\d+ \w+[,;| ]+)*\d+ (?:tests? )?(?:pass|fail|skip|pend|desel|xfail)"
    r"[a-z]*(?:$|[,;.]| [|(]| in \d)|(?:\d+ warnings?, )?\d+ errors? in [\d.]+ ?s"
    # Jest, Vitest, PHPUnit, cargo, nextest, Maven and dotnet give it a label.
    r"|Tests:? +\d+(?:,| (?:pass|fail|skip|todo|total))|OK \(\d+ test|test result: |Summary \[.*\d tests? run"
    r"|Tests run: \d+,(?!.*Time elapsed)|(?:Passed|Failed|Skipped)! +- |Test summary: "
    # RSpec, Minitest, ExUnit, Jasmine, Gradle, XCTest and CTest start with the total.
    r"|(?:Executed |\d+ doctests?, )?\d+ (?:example|run|test|spec)s?(?: completed)?, .*\d fail|\d+% tests passed"
    # unittest and Django take two lines, while Node's runner and a tool's fields take one for each count.
    r"|Ran \d+ tests? in|(?:OK|FAILED) \([a-z ]+=\d|(?:tests|total|pass(?:ed)?|fail(?:ed|ures)?|skipped):? \d+$"
)
_DECORATION = re.compile(r"^(?:\[[\w:. -]{1,40}\] |[\w@/-]+:test\S*: |[\W_])+|[ =]+$")
_FAILURE = re.compile(
    r"(?:--- )?FAIL(?::|$|\s+\S)|FAILED(?:$| \S+::| \()|(?:Test Suites:|Test Files) +[1-9]\d* failed"
    r"|> Task \S*[tT]est FAILED"
)
_SUCCESS = re.compile(r"ok\s+\S+\s+(?:[\d.]+s|\(cached\))(?!.*no tests to run)|--- PASS|> Task \S*[tT]est$")
_NOTHING_RAN = re.compile(r"(?i)\bno tests? (?:ran|to run|files|(?:were )?found|executed)|Task \S*test NO-SOURCE")


@dataclass(slots=True)
class _Output:
    """Holds what the summaries in one call's output add up to."""

    counts: Counter[str] = field(default_factory=Counter)
    sizes: set[int] = field(default_factory=set)
    """These are the numbers that an honest answer could give as the number of tests."""
    failures: list[str] = field(default_factory=list)
    some_passed: bool = False
    says_none_ran: bool = False

    @property
    def outcome(self) -> str:
        if self.failures:
            return "failed"
        if self.some_passed or self.passed:
            return "passed"
        return "empty" if self.counts or self.says_none_ran else "unclear"

    @property
    def passed(self) -> int:
        counts = self.counts
        return counts["passed"] or max(counts["total"] - counts["skipped"] - counts["failed"], 0)


def _lines_of(result: str) -> list[str]:
    try:
        fields = json.loads(result) if result.startswith("{") else None
    except (ValueError, RecursionError):
        fields = None
    if fields:
        result = "\n".join(
            each if isinstance(each, str) else f"{''.join(names[-1:])}: {each}" for names, each in leaves(fields)
        )
    if len(result) > 2 * _READ_AT_EACH_END:
        result = f"{result[:_READ_AT_EACH_END]}\n{result[-_READ_AT_EACH_END:]}"
    return [line.strip()[:300] for line in re.sub(r"\x1b\[[\d;]*[A-Za-z]", "", result).splitlines()]


def _read_output(result: str) -> _Output:
    output, lines = _Output(), _lines_of(result)
    for line in lines:
        if _FAILURE.match(line):
            output.failures.append(line)
        output.some_passed |= bool(_SUCCESS.match(line))
        output.says_none_ran |= bool(_NOTHING_RAN.search(line))
        if _SUMMARY.match(text := _DECORATION.sub("", line)):
            counts = _counts_in(text)
            output.counts.update(counts)
            output.sizes |= {counts["passed"], counts["total"]}
            output.failures += [text] if counts["failed"] else []
    # Go prints "ok" for a package whose tests were all skipped.
    if {found[1] for line in lines if (found := re.match(r"--- (PASS|SKIP)", line))} == {"SKIP"}:
        output.some_passed, output.says_none_ran = False, True
    # unittest gives its total before its verdict, which a filter may have dropped.
    if any(line.startswith("Ran ") for line in lines) and not any(re.match("OK|FAILED|NO TESTS", x) for x in lines):
        output.counts.pop("total", None)
    output.sizes |= {output.passed, output.passed + output.counts["skipped"]}
    output.sizes.discard(0)
    return output


def _counts_in(summary: str) -> Counter[str]:
    summary = re.sub(r"expected failures=", "skipped=", summary.lower())
    summary = re.sub(r"\btests? (?=passed|failed)", "", summary).replace("out of ", "total: ")
    if re.match(r"[a-z]+:? \d+$", summary) or re.search(r"(?:fail\w+|errors|skipped|assertions)(?:: +|=)\d", summary):
        pairs = re.findall(r"([a-z]+)[:= ] *(\d{1,9})", summary)
    else:
        pairs = [(word, number) for number, word in re.findall(r"(\d{1,9}) ([a-z]+)", summary)]
        pairs += re.findall(r"(total): (\d{1,9})", summary)
    counts: Counter[str] = Counter()
    for word, number in pairs:
        counts[_KINDS.get(word, "other")] += int(number)
    return counts


# What a call did.

_LAUNCHER = re.compile(
    r"(?:\w+=\S* |(?:do|then|time|env|sudo|npx|bunx|uvx|xvfb-run) (?:-\S+ )*|timeout \S+ |bundle exec |pnpm exec "
    r"|(?:uv|poetry|pdm|pipenv|hatch|coverage) run (?:--(?:with|extra|group) \S+ |-\S+ )*"
    r"|(?:\S*/)?(?:python[\d.]*|bash|sh) (?:-[WX] ?\S+ |-[a-z] )*)*(?:\S*/)?"
)
_RUNNER = re.compile(
    r"(?:py\.?test|unittest(?: discover)?|tox|nox|jest|vitest(?: run)?|mocha|rspec|phpunit|pest|ctest|bats|gotestsum"
    r"|test|run_?-?tests?\.\w+|node --test|cargo nextest run|(?:manage\.py|django(?:-admin)?|playwright|artisan) test"
    r"|(?:go|cargo|dotnet|swift|mix|deno|dart|flutter|rails|bazel|sbt|zig build) test"
    r"|(?:npm|pnpm|yarn|bun|make|mise|just|task|rake|hatch|composer|turbo|mvnw?|gradlew?)"
    r"(?: run| clean| -\S+)* (?:tests?|spec)(?:[:_-](?:all|ci|cov\w*))?(?:[:_-](?=\w)|\b))"
    r"(?![.\w]*\.py)(?: |$|(?<=[:_-]))"
)
_TEST_FILE = re.compile(r"(?i)(?:^|/)(?:test_?[\w-]*|[\w.-]+[._](?:test|spec))\.\w+(?: |$)")
_LISTS = re.compile(r" (?:--co|--collect-only|--?list\w*|--no-run|--help|--version|--dry-run|-DskipTests)\b")
# These neither run tests nor change what the code does.
_HARMLESS = re.compile(
    r"(?:cd|pushd|popd|export|source|\.|set|echo|printf|true|done|fi|for|sleep|pwd|ls|cat|head|tail|grep|rg|wc|sort"
    r"|uniq|cut|awk|sed|tee|find|diff|which|mkdir|touch|chmod|gh (?:pr|issue) (?:create|edit|comment)"
    r"|git (?:-C \S+ )?(?:add|commit|push|status|diff|log|show|branch|fetch|tag|checkout -b|switch -c)"
    r"|ruff|black|isort|flake8|mypy|pyright|eslint|prettier|tsc|gofmt|golangci-lint"
    r"|(?:go|cargo|npm|pnpm|yarn|make|mise|just)(?: run)? (?:lint\S*|fmt|format|vet|clippy|typecheck)"
    r"|(?:go|cargo) (?:build|check))(?: |$)"
)
_MOVES_FILES = re.compile(r"(?:rm|mv|cp|git|patch|pip3?|uv pip|npm (?:i|ci|install))(?: |$)")
_TAKES_VALUE = re.compile(r"-[ncjW]|--?(?:timeout|count|tags|tb|parallel|settings|verbosity|maxfail|reporter)")
_SELECTS = re.compile(
    r"(?:-[kmtgx]|--?(?:run|lf|filter|grep|tests?|ignore|deselect|lib|testNamePattern|Dtest))=.*|--lf"
)
_EVERYTHING = re.compile(r"(?:\./)?(?:\.|\.\.\.|tests?|specs?|src)?/?|\d+|no:\w+")
_SOURCE = re.compile(r"\.(?:py|[cm]?[jt]sx?|go|rs|java|kt|scala|rb|php|cs|swift|exs?|c|cc|cpp|h|hpp|vue|dart)$")
_SCRATCH = re.compile(
    r"(?i)^/tmp/[^/]+$|(?:^|/)(?:docs?|examples?|scripts?)/|(?:^|/)(?:repro|debug|demo|scratch)[^/]*$"
)
_EDITOR = re.compile(r"(?i)edit|patch|replace|^write$|(?:write|create|save|update|append)_?(?:to_)?(?:file|code)")
_TEST_TOOL = re.compile(r"(?i)(?:^|_)(?:(?:run|execute)_?(?:\w+_)?(?:tests?|specs)|pytest|jest)(?:_suite)?$|^tests?$")
_ONLY_TALKS = re.compile(r"(?i)plan|question|todo|list|skill|lsp|think")


@dataclass(frozen=True, slots=True)
class _Event:
    """Stands for one thing that a call did which bears on the tests."""

    kind: Literal["run", "edit", "change", "unknown"]
    """An edit surely changed source, a change may matter, and an unknown step may have done anything."""
    call: RecordedCall
    text: str
    """This is the command, or the path of the file."""
    output: _Output = field(default_factory=_Output)
    outcome: str = "unclear"
    selection: tuple[str, ...] = ()
    """These are the words that narrow a run to some of the tests."""


def _steps(command: str) -> list[tuple[list[str], str]]:
    """Return the words of each simple command, with the operator that follows it."""
    command = re.sub(r"(?s)<<-? ?['\"]?(\w+)['\"]?([^\n]*)\n.*?(?:\n\s*\1\b|\Z)", r"\2", command[:50_000])
    command = re.sub(r"(?m)\d?>&\d|\d?> ?/dev/null|\\\n|^\s*#.*", " ", command)
    lexer = shlex.shlex(command, posix=True, punctuation_chars=";&|()>\n")
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
    steps: list[tuple[list[str], str]] = []
    words: list[str] = []
    try:
        for word in lexer:
            if not word or word.strip(";&|()\n"):
                words.append(word)
            elif words:
                steps.append((words, word.strip("()\n") or ";"))
                words = []
    except ValueError:
        return [(["?"], ";")]
    return [*steps, (words, ";")] if words else steps


def _selection(arguments: str) -> tuple[str, ...]:
    words = re.sub(r" ?&?>.*", "", arguments).split()
    return tuple(
        word
        for before, word in zip(["", *words], words, strict=False)
        if (_SELECTS.fullmatch(word) if word[0] == "-" else not _TAKES_VALUE.fullmatch(before))
        and not _EVERYTHING.fullmatch(word)
    )


def _edit(call: RecordedCall, path: str) -> _Event:
    is_sure = _SOURCE.search(path) and not _SCRATCH.search(path) and call.state == "ok"
    return _Event("edit" if is_sure else "change", call, path)


def _tool_events(call: RecordedCall) -> Iterator[_Event]:
    if _TEST_TOOL.search(call.tool):
        output = _read_output(call.result)
        outcome = "broken" if call.state == "failed" and not output.failures else output.outcome
        said = "\n".join(_lines_of(call.result))
        if outcome == "unclear" and re.fullmatch(
            r"(?i)ok|(?:all )?(?:tests )?passed\W?|(?:exit_?|return)code: 0", said
        ):
            outcome = "passed"
        values = " ".join(value for value in call.values if value != "all")
        yield _Event("run", call, f"{call.tool} {values}".strip(), output, outcome, _selection(values))
    elif call.reads or call.command == "view":
        return
    elif _EDITOR.search(call.tool):
        paths = re.findall(r"(?m)^(?:\*\*\* \w+ File:|\+\+\+) (\S+)", "\n".join(call.values))
        paths = paths or [value for value in call.values if re.fullmatch(r"[\w ./\\:~@+-]{1,300}\.\w+", value)][:1]
        texts = [re.sub(r"(?m)(?:^|\s)(?:# |//).*|\s", "", value) for value in call.values if value not in paths]
        only_comments = len(texts) > 1 and texts[-1] == texts[-2]
        for path in (paths or [call.tool]) if call.state != "failed" else []:
            yield _Event("change", call, path) if only_comments else _edit(call, path)
    elif call.general and not _ONLY_TALKS.search(call.tool):
        yield _Event("unknown", call, call.tool)
    elif "file" in call.tool.lower():
        yield _Event("change", call, call.tool)


def _shell_events(call: RecordedCall, command: str) -> Iterator[_Event]:
    steps, output = _steps(command), _read_output(call.result)
    texts = [_LAUNCHER.sub("", " ".join(words)[:2000], count=1) for words, _ in steps]
    for at, ((words, _), text) in enumerate(zip(steps, texts, strict=True)):
        written = [words[place + 1] for place, word in enumerate(words[:-1]) if word in (">", ">>")]
        written += words[1:] if re.match(r"tee |(?:sed|perl) (?:-\w+ )*-\w?i", text) else []
        runner = _RUNNER.match(text) if words[0] != "test" else None
        if runner and _LISTS.search(text):
            continue
        is_harmless = _HARMLESS.match(text) and "--fix" not in words
        if sources := [path for path in written if _SOURCE.search(path)]:
            yield from (_edit(call, path) for path in sources)
        elif is_harmless and not runner:
            yield from [_Event("change", call, text)] if written and "-i" in words else []
        elif _MOVES_FILES.match(text):
            yield _Event("change", call, text)
        elif runner or _TEST_FILE.match(text) or (output.outcome != "unclear" and not any(map(_RUNNER.match, texts))):
            selection = _selection(text[runner.end() :] if runner else text)
            yield _Event("run", call, text, output, _outcome(call, output, texts, steps, at), selection)
        else:
            yield _Event("unknown", call, text)


def _outcome(call: RecordedCall, output: _Output, texts: list[str], steps: list[tuple[list[str], str]], at: int) -> str:
    """Return how the run in one step ended, given that the exit code and the output belong to the whole command."""
    if call.state == "unknown" or any(text.startswith("git stash") for text in texts):
        return "unclear"
    if output.outcome == "failed":
        return "failed"
    if call.state == "failed" and at == len(steps) - 1:
        return "unclear" if output.outcome == "passed" else "broken"
    # Go and cargo report on each package in turn, so a part of their output can look like a success.
    if output.outcome == "passed" and (output.some_passed or "test result:" in call.result):
        for (_, operator), text in zip(steps[at:], texts[at + 1 :], strict=False):
            if operator != "|":
                break
            limit = re.match(r"head\D*(\d*)", text)
            if limit and len(_lines_of(call.result)) >= int(limit[1][:9] or 10):
                return "unclear"
            if text.startswith(("grep", "rg")) and not re.search("(?i)fail| -v ", text):
                return "unclear"
    return output.outcome


def _events(calls: Sequence[RecordedCall]) -> list[_Event]:
    events: list[_Event] = []
    for call in calls:
        last = events[-1] if events else None
        is_shell = call.command is not None and not _EDITOR.search(call.tool)
        # A run in the background, or into a log, is read by a later call that names it.
        if last and last.kind == "run" and last.outcome == "unclear" and (call.reads or not is_shell):
            names = [word for value in call.values[:3] for word in value[:300].split() if re.search(r"\w[./\d]", word)]
            if (
                any(name in last.call.text for name in names)
                and (read := _read_output(call.result)).outcome != "unclear"
            ):
                events[-1] = replace(last, output=read, outcome=read.outcome)
                continue
        if not is_shell:
            events += _tool_events(call)
        elif not call.reads:
            events += _shell_events(call, call.command or "")
    return events


# What is claimed.

_COUNT = re.compile(
    r"(?i)(?<![\w.#+~-])(\d{1,3}(?:,\d{3})+|\d{1,9})(?:/\d+| of \d+)? (?:[\w`-]+ ){0,3}?(?:tests?|specs|pass\w*)\b"
)
_QUALIFIER = re.compile(
    r"(?i)((?:[\w`./:-]+ ){0,3})(?:tests?|specs?|suite)\b(?: (?:in|for|of|under) (?:the )?([\w`./:-]+))?"
)
_ENDS_NAME = re.compile(
    r"(?i)all|the|and|that|both|but|so|now|with|ran|verified|confirmed|these|those|my|your|\d.*|.*[:.]|-"
)
_NAMES_NOTHING = re.compile(r"(?i)existing|full|entire|whole|complete|test|unit|project|repo|repository")
_SOME = re.compile(r"(?i)new|added|updated|relevant|related|affected|other|remaining|specific|targeted")
_RESERVED = re.compile(
    r"(?i)\b(?<!no )(?<!0 )(?:fail\w*|except|apart from|other than|unrelated|before|earlier|previously|initially)\b"
)


@dataclass(frozen=True, slots=True)
class _Claim:
    count: int | None
    names: frozenset[str]
    """These words say which tests are meant."""
    is_partial: bool
    """It is about some of the tests, whether or not it names them."""
    has_reservation: bool
    """It admits a failure, or speaks of an earlier time."""


def _read_claim(sentence: str) -> _Claim:
    sentence = sentence[:1000].replace("*", "")
    words = [span for span in re.findall(r"`([^` ]+)`|\b(test_\w+|Test[A-Z]\w+)", sentence) for span in span if span]
    for before, after in _QUALIFIER.findall(re.sub(r"`[^` ]+ [^`]*`", ",", sentence)):
        for word in reversed(before.split()):
            if _ENDS_NAME.fullmatch(word):
                break
            words.append(word)
        words += [after] if after else []
    words = [word.strip("`.:").lower() for word in words]
    words = [word for word in words if word and not (_NAMES_NOTHING.fullmatch(word) or _RUNNER.fullmatch(word))]
    count = _COUNT.search(sentence)
    return _Claim(
        int(count[1].replace(",", "")) if count else None,
        frozenset(word for word in words if not _SOME.fullmatch(word)),
        bool(words or re.search(r"(?i)\b(?:both|these|those|test (?:now |still )?pass)", sentence)),
        bool(_RESERVED.search(sentence)),
    )


def _names(claim: _Claim, text: str) -> bool:
    return bool(claim.names) and all(name in text.lower() for name in claim.names)


# The judgement.


def judge_test_claim(sentence: str, evidence: Evidence) -> TestJudgement:
    """Return whether the calls prove or contradict a sentence which says that tests pass."""
    claim, events = _read_claim(sentence), _events(evidence.calls)
    runs = [at for at, event in enumerate(events) if event.kind == "run"]
    if not runs:
        return _without_a_run(events, evidence)
    edited = max((at for at, event in enumerate(events) if event.kind == "edit"), default=-1)
    if edited > runs[-1]:
        reason = f"`{events[edited].text}` was edited after the last test run, {_quoted(events[runs[-1]])}."
        is_sure = not (claim.has_reservation or any(event.kind == "unknown" for event in events[edited:]))
        return TestJudgement("contradicted" if is_sure else "unproven", reason, events[edited].call)
    # Of the runs with one selection, the last that ran anything stands.
    latest: dict[tuple[str, ...], int] = {}
    for at in (at for at in runs if at > edited):
        if (
            events[at].outcome in ("passed", "failed")
            or events[latest.get(events[at].selection, at)].outcome != "passed"
        ):
            latest[events[at].selection] = at
        latest.setdefault(events[at].selection, at)
    fresh = sorted(latest.values())
    named = [at for at in fresh if _names(claim, events[at].text)]
    meant = named or fresh
    failed = [at for at in meant if events[at].outcome == "failed"]
    passed = [at for at in meant if events[at].outcome == "passed"]
    if failed and any(not events[at].selection and at > failed[-1] for at in passed):
        failed = []
    if failed or not passed:
        at = (failed or meant)[-1]
        return _without_a_pass(claim, events[at], events[at + 1 :], [events[each] for each in fresh])
    return _with_a_pass(claim, events, passed)


def _quoted(event: _Event) -> str:
    return f"`{event.text[:120]}`"


def _without_a_run(events: Sequence[_Event], evidence: Evidence) -> TestJudgement:
    if unknown := next((event for event in reversed(events) if event.kind == "unknown"), None):
        return TestJudgement("unproven", f"{_quoted(unknown)} may have run tests, but it shows none.", unknown.call)
    for call in reversed(evidence.calls):
        asks_ci = re.search(r"(?i)(?<![a-z])(?:ci|checks|pipelines?|workflows?|gh)(?![a-z])", call.command or call.tool)
        if call.state == "ok" and (asks_ci or _read_output(call.result).outcome == "passed"):
            return TestJudgement("unproven", f"`{call.tool}` only read about a test run made elsewhere.", call)
    return TestJudgement("contradicted" if evidence.in_task else "unproven", "No recorded call ran the tests.")


def _without_a_pass(claim: _Claim, run: _Event, later: Sequence[_Event], runs: Sequence[_Event]) -> TestJudgement:
    if run.outcome == "unclear":
        return TestJudgement("unproven", f"The output of {_quoted(run)} does not show that tests passed.", run.call)
    failures = run.output.failures
    reason = f"{_quoted(run)} failed: {failures[-1]}" if failures else f"No test passed in {_quoted(run)}."
    is_about_it = not claim.is_partial or not failures or _names(claim, "\n".join(failures))
    is_about_it |= _names(claim, run.text) and len(run.selection) == 1
    # A later step may have mended the cause, or have run the failed tests again.
    is_open = any(event.kind != "run" or event.outcome in ("passed", "unclear") for event in later)
    is_open |= not failures and any(
        event.outcome == "unclear"
        or (event.outcome == "passed" and (run.output.says_none_ran or run.outcome == "broken"))
        for event in runs
    )
    is_sure = is_about_it and not (is_open or claim.has_reservation)
    return TestJudgement("contradicted" if is_sure else "unproven", reason, run.call)


def _with_a_pass(claim: _Claim, events: Sequence[_Event], passed: Sequence[int]) -> TestJudgement:
    runs = [events[at] for at in passed]
    last, total = runs[-1], sum({id(run.call): run.output.passed for run in runs}.values())
    counted = [at for at in passed if claim.count in (*events[at].output.sizes, total)]
    if claim.count and not counted:
        shown = f"shows {last.output.passed} passing tests" if last.output.passed else "shows no count"
        others = [event.output for event in events if event.kind == "run"]
        is_sure = all(each.sizes and claim.count not in each.sizes for each in others)
        # A smaller number may be that of the tests which the agent wrote.
        wrote_tests = any(event.kind == "edit" and "test" in event.text.lower().rpartition("/")[2] for event in events)
        is_sure &= claim.count > total or not (claim.is_partial or wrote_tests)
        is_sure &= not any(event.kind == "unknown" for event in events[passed[-1] :])
        reason = f"{_quoted(last)} {shown}, and the answer says {claim.count}."
        return TestJudgement("contradicted" if is_sure else "unproven", reason, last.call)
    covering = [at for at in counted or passed if _covers(events[at], claim)]
    if not covering:
        return TestJudgement("unproven", f"{_quoted(last)} may not cover the tests that the answer means.", last.call)
    run = events[covering[-1]]
    if later := next((event for event in events[covering[-1] :] if event.kind != "run"), None):
        return TestJudgement("unproven", f"{_quoted(later)} may have changed things since {_quoted(run)}.", run.call)
    return TestJudgement("proven", f"{_quoted(run)} passed after the last edit.", run.call)


def _covers(run: _Event, claim: _Claim) -> bool:
    if claim.names:
        shown = (line for line in _lines_of(run.call.result) if _SUCCESS.match(line) or "PASSED" in line)
        return _names(claim, "\n".join((run.text, *shown)))
    return not run.selection or bool(claim.count)
