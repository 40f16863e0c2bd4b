"""Finds the test runs and the edits among a task's calls, and reads what each runner printed."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice, pairwise
from typing import Literal

from acc_guard._checks.done.evidence import RecordedCall, brief
from acc_guard._failures.untrusted import leaves
from acc_guard._shell.invocations import Invocation, Shell
from acc_guard._shell.roles import Role, named

_READ_AT_EACH_END = 30_000
MAX_RUNS = 100
_MAX_STEPS = 50
_MAX_STEP_TEXT = 2000


# What a runner printed.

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
    r"|Tests run: \d+,(?!.*(?:Time elapsed|- in ))|(?:Passed|Failed|Skipped)! +- |Test summary: "
    # RSpec, Minitest, ExUnit, Jasmine, Gradle, XCTest and CTest start with the total.
    r"|(?:Executed |\d+ doctests?, )?\d+ (?:example|run|test|spec)s?(?: completed)?, .*\d fail|\d+% tests passed"
    # unittest and Django take two lines, while Node's runner and a tool's fields take one for each count.
    r"|Ran \d+ tests? in|(?:OK|FAILED) \([a-z ]+=\d|(?:tests|total|pass(?:ed)?|fail(?:ed|ures)?|skipped):? \d+$"
)
_DECORATION = re.compile(r"^(?:\[[\w:. -]{1,40}\] |[\w@/-]+:test\S*: |[\W_])+|[ =]+$")
_FAILURE = re.compile(
    r"--- FAIL|FAIL(?:$|\s+\S)|FAILED(?:$| \S+::| \()|(?:Test Suites:|Test Files) +[1-9]\d* failed"
    r"|> Task \S*[tT]est FAILED|!+ (?:KeyboardInterrupt|Interrupted)|Errors +[1-9]\d* errors?$"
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


def read_output(result: str) -> _Output:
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
    output.sizes = (output.sizes | {output.passed, output.passed + output.counts["skipped"]}) - {0}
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

TEST_FILE = re.compile(r"(?i)(?:^|/)(?:test[\w-]*|[\w.-]+(?:[._](?:test|spec)|(?-i:Tests?)))\.\w+$")
_MAY_TEST = re.compile(r"(?!python\S* -).*(?:test|\b(?:ci|check|verify|build|mvnw?)\b)")
_LISTS = re.compile(r" (?:--co|--collect-only|--?list\w*|--no-run|--help|--version|--dry-run|-DskipTests)\b")
# These neither run tests nor change what the code does.
_HARMLESS = re.compile(
    r"(?:popd|source|\.|set|echo|printf|true|done|fi|sleep|pwd|ls|cat|head|tail|grep|rg|wc|sort"
    r"|uniq|cut|awk|sed|tee|find|diff|which|mkdir|touch|chmod|gh (?:pr|issue) (?:create|edit|comment)"
    r"|git (?:add|commit|push|status|diff|log|show|branch|fetch|tag|checkout -b|switch -c)"
    r"|ruff|black|isort|flake8|mypy|pyright|eslint|prettier|tsc|gofmt|golangci-lint"
    r"|(?:go|cargo|npm|pnpm|yarn|make|mise|just)(?: run)? (?:lint\S*|fmt|format|vet|clippy|typecheck)"
    r"|(?:go|cargo) (?:build|check))(?: |$)"
)
MOVES_FILES = re.compile(r"(?:rm|mv|cp|git|patch|pip3?|uv pip|npm (?:i|ci|install))(?: |$)")
_TAKES_VALUE = re.compile(r"-[ncjW]|--?(?:timeout|count|tags|tb|parallel|settings|verbosity|maxfail|reporter)")
_SELECTS = re.compile(
    r"-k.+|--?(?:[mtg]|run|filter|grep|tests?|ignore|deselect|package|test\w+Pattern|Dtest)=.*"
    r"|--?(?:lf|last-failed|lib|doc|short|changed|onlyChanged)"
)
_EVERYTHING = re.compile(r"(?:\./)?(?:\.|\.\.\.|tests?|specs?|src)?/?|\d+|no:\w+")
_SOURCE = re.compile(r"\.(?:py|[cm]?[jt]sx?|go|rs|java|kt|scala|rb|php|cs|swift|exs?|c|cc|cpp|h|hpp|vue|dart)$")
_OF_THE_PROJECT = re.compile(r"^(?!/tmp/|/dev/|-).*(?<!\.log)(?<!\.out)$")
_SCRATCH = re.compile(
    r"(?i)^/tmp/[^/]+$|(?:^|/)(?:docs?|examples?|scripts?)/|(?:^|/)(?:repro|debug|demo|scratch)[^/]*$"
)
_EDITOR = re.compile(
    r"Edit|(?i:(?<![a-z])(?:edit|patch|replace)|^write$|(?:write|create|save|update|append)_?(?:to_)?(?:file|code))"
)
_TEST_TOOL = re.compile(r"(?i)(?:^|_)(?:(?:run|execute)_?(?:\w+_)?(?:tests?|specs)|pytest|jest)(?:_suite)?$|^tests?$")
_ONLY_TALKS = re.compile(r"(?i)plan|question|todo|list|skill|lsp|think")


@dataclass(frozen=True, slots=True, eq=False)
class CallEvent:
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

    def __str__(self) -> str:
        return f"`{brief(self.text)}`"

    @property
    def shown(self) -> str:
        """Return the command, with the lines in which it names what passed."""
        passed = (line for line in _lines_of(self.call.result) if _SUCCESS.match(line) or re.search(r"\bPASS", line))
        return "\n".join((self.text, *passed))


@dataclass(frozen=True, slots=True)
class Step:
    """Represents one program that a command starts."""

    text: str
    """This is the program, without its launcher and its folder, and then its arguments."""
    words: list[str]
    then: str = ";"
    output: str | None = None
    selection: tuple[str, ...] | None = None
    """These words narrow the run, if the program is a test runner."""


def steps_of(command: str) -> list[Step]:
    """Return what a command starts. A last step of dots stands for what is unread."""
    shell = Shell("")
    runs = list(islice(shell.invocations(command), _MAX_STEPS + 1))
    is_cut = len(runs) > _MAX_STEPS or shell.trace.unread
    return [*map(_step, runs[:_MAX_STEPS]), *([Step("...", [])] if is_cut else [])]


def _step(run: Invocation) -> Step:
    name = named(run)
    words = [name.program.rpartition("/")[2], *name.subcommand, *name.arguments]
    selection = None
    if name.role is Role.TEST:
        # The name of a file of tests, or of a task such as `test:unit`, narrows the run too.
        part = re.fullmatch(r"(?:tests?|spec)[:_-](?!(?:all|ci|cov\w*)$)(.+)", "".join(name.subcommand[-1:]))
        own = [words[0]] if re.match(r"test[_-]|.+[._](?:test|spec)\.", words[0]) else [part[1]] if part else []
        has_verb = name.arguments[:1] in (["run"], ["discover"])
        selection = _selection_in(" ".join([*own, *name.arguments[has_verb:]])[:_MAX_STEP_TEXT])
    return Step(" ".join(words)[:_MAX_STEP_TEXT], words, run.then, run.output, selection)


def _selection_in(arguments: str) -> tuple[str, ...]:
    words = arguments.split()
    return tuple(
        word
        for before, word in zip(["", *words], words, strict=False)
        if (_SELECTS.fullmatch(word) if word[0] == "-" else not _TAKES_VALUE.fullmatch(before))
        and not _EVERYTHING.fullmatch(word)
    )


def _edit(call: RecordedCall, path: str) -> CallEvent:
    is_sure = _SOURCE.search(path) and not _SCRATCH.search(path) and call.state == "ok"
    return CallEvent("edit" if is_sure else "change", call, path)


def _tool_events(call: RecordedCall) -> Iterator[CallEvent]:
    if _TEST_TOOL.search(call.tool):
        output = read_output(call.result)
        outcome = "broken" if call.state == "failed" and not output.failures else output.outcome
        said = "\n".join(_lines_of(call.result))
        if outcome == "unclear" and re.fullmatch(
            r"(?i)ok|(?:all )?(?:tests )?passed\W?|(?:exit_?|return)code: 0", said
        ):
            outcome = "passed"
        values = " ".join(value for value in call.values if value != "all")
        yield CallEvent("run", call, f"{call.tool} {values}".strip(), output, outcome, _selection_in(values))
    elif call.reads or call.command == "view":
        return
    elif _EDITOR.search(call.tool):
        paths = re.findall(r"(?m)^(?:\*\*\* \w+ File:|\+\+\+) (\S+)", "\n".join(call.values))
        paths = paths or [value for value in call.values if re.fullmatch(r"[\w ./\\:~@+-]{1,300}\.\w+", value)][:1]
        texts = [re.sub(r"(?m)(?:^|\s)(?:# |//).*|\s", "", value) for value in call.values if value not in paths]
        only_comments = len(texts) > 1 and texts[-1] == texts[-2]
        for path in (paths or [call.tool]) if call.state != "failed" else []:
            yield CallEvent("change", call, path) if only_comments else _edit(call, path)
    elif call.general and not _ONLY_TALKS.search(call.tool):
        yield CallEvent("unknown", call, call.tool)
    elif "file" in call.tool.lower():
        yield CallEvent("change", call, call.tool)


def _shell_events(call: RecordedCall, command: str) -> Iterator[CallEvent]:
    steps, output = steps_of(command), read_output(call.result)
    shows_tests = (output.counts or output.some_passed) and all(step.selection is None for step in steps)
    for at, step in enumerate(steps):
        text, words, runner = step.text, step.words, step.selection is not None
        written = [step.output] if step.output else []
        written += words[1:] if re.match(r"tee |(?:sed|perl) (?:-\w+ )*(?:-\w?i|--in-place)", text) else []
        if runner and _LISTS.search(text):
            continue
        is_harmless = _HARMLESS.match(text) and {"--fix", "-delete", "-exec"}.isdisjoint(words)
        if sources := [path for path in written if _SOURCE.search(path)]:
            yield from (_edit(call, path) for path in sources)
        elif is_harmless and not runner:
            yield from [CallEvent("change", call, text)] if any(map(_OF_THE_PROJECT.search, written)) else []
        elif MOVES_FILES.match(text):
            yield CallEvent("change", call, text)
        elif runner or TEST_FILE.search(text.partition(" ")[0]) or (shows_tests and _MAY_TEST.match(text)):
            is_whole = re.fullmatch(r"(?:\w+ )*(?:ci|check|verify|build|install)(?:\.sh)?", text)
            selection = () if is_whole else _selection_in(text) if step.selection is None else step.selection
            yield CallEvent("run", call, text, output, _outcome(call, output, steps, at), selection)
        else:
            yield CallEvent("unknown", call, text)


def _outcome(call: RecordedCall, output: _Output, steps: list[Step], at: int) -> str:
    """Return how the run in one step ended, given that the exit code and the output belong to the whole command."""
    if call.state == "unknown" or any(step.text.startswith("git stash") for step in steps):
        return "unclear"
    if output.outcome == "failed":
        # The same command may have been run again after a mend, and the output does not say which run failed.
        is_repeated = output.passed and sum(step.text == steps[at].text for step in steps) > 1
        return "unclear" if is_repeated else "failed"
    # A summary that the command prints by itself is no runner's.
    if any(step.words[:1] == ["echo"] and _SUMMARY.match(" ".join(step.words[1:])) for step in steps):
        return "unclear"
    if call.state == "failed" and all(step.then == "|" for step in steps[at:-1]):
        # The exit code of a pipe is that of its last program, and grep fails when it finds no failure.
        return "unclear" if output.outcome == "passed" or at < len(steps) - 1 else "broken"
    # Go and cargo report on each package in turn, so a part of their output can look like a success.
    if output.outcome == "passed" and (output.some_passed or "test result:" in call.result):
        for before, step in pairwise(steps[at:]):
            if before.then != "|":
                break
            text = step.text
            limit = re.match(r"head\D*(\d*)", text)
            if limit and len(_lines_of(call.result)) >= int(limit[1][:9] or 10):
                return "unclear"
            if text.startswith(("grep", "rg")) and not re.search("(?i)fail| -v ", text):
                return "unclear"
    return output.outcome


def events_of(calls: Sequence[RecordedCall]) -> list[CallEvent]:
    events: list[CallEvent] = []
    for call in calls:
        last = events[-1] if events else None
        command = None if _EDITOR.search(call.tool) else call.command
        if command is None and call.values[:2] in (("bash", "-lc"), ("bash", "-c"), ("sh", "-c")):
            command = "".join(call.values[2:3])
        # A run in the background, or into a log, is read by a later call that names it.
        if last and last.kind == "run" and last.outcome == "unclear" and (call.reads or command is None):
            names = [word for value in call.values[:3] for word in value[:300].split() if re.search(r"\w[./\d]", word)]
            if (
                any(name in last.call.text for name in names)
                and (read := read_output(call.result)).outcome != "unclear"
            ):
                events[-1] = replace(last, output=read, outcome=read.outcome)
                continue
        if command is None:
            # An edit that swaps the texts of the last one takes it back.
            edit = next((event.call for event in reversed(events) if event.kind == "edit"), call)
            undoes = edit.values != call.values and sorted(edit.values) == sorted(call.values)
            events += [CallEvent("change", call, call.tool)] if undoes else _tool_events(call)
        elif not call.reads:
            events += _shell_events(call, command)
    return events
