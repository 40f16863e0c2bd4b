"""What the guard makes of a shell command's end: an answer, feedback or a mistake, and the lesson of a mended one."""

import subprocess
import sys

import pytest

from acc_guard import Escalation, GuardError, self_heal

NO_PYTEST = "bash: line 1: pytest: command not found"
NO_STAT = "unknown flag: --stat\n\nUsage:  gh pr diff [<number>] [flags]"
FAILING = "--- FAIL: TestCart (0.01s)\n    cart_test.go:9: permission denied, got 401\nFAIL"


def traceback(last):
    return f'Traceback (most recent call last):\n  File "a.py", line 3, in <module>\n    main()\n{last}'


def run(command, output="", code=0):
    """Run one call of a shell, and return its escalation if it has failed."""
    try:
        self_heal(lambda command: {"exit_code": code, "output": output}, name="shell", on_failure="raise")(command)
    except GuardError as error:
        return Escalation.of(error)
    return None


@pytest.fixture
def conversation(box):
    def play(*calls):
        with box.guard.task(scope="team"):
            return [run(*each) for each in calls]

    return play


@pytest.fixture
def briefing(box):
    def read(scope="team"):
        with box.guard.task(scope=scope):
            return box.guard.briefing()

    return read


def learned(box):
    return [str(fix) for pattern in box.guard.patterns() for fix in pattern.fixes]


@pytest.mark.parametrize(
    ("command", "output", "code"),
    [
        ("grep -rn old src", "", 1),
        ("cd src && cat a.py | rg 'def x'", "", 1),
        ("grep a x.py\ngrep b x.py", "a = 1", 1),
        ("git ls-files | xargs grep TODO", "", 123),
        ("diff a b", "1c1\n< error: a\n> b", 1),
        ("git -C app diff --quiet", "", 1),
        ("which ruff", "ruff not found", 1),
        ("[ -f .env ] && echo yes", "", 1),
        ("sleep 60; gh pr checks 7", "lint\tpending", 8),
        ("bash -lc 'grep x y'", "", 1),
        ("command -v cargo", "", 1),
    ],
)
def test_an_exit_code_that_answers_is_a_success(box, command, output, code):
    assert run(command, output, code) is None
    assert box.guard.patterns() == []


@pytest.mark.parametrize(
    ("command", "output", "code"),
    [
        ("grep x gone.py", "grep: gone.py: No such file or directory", 2),
        ("cat gone.py | grep x", "cat: gone.py: No such file or directory", 1),
        ("rg x", "zsh: command not found: rg", 127),
        ("curl -sf -X POST http://localhost/pay && grep ok log", "", 1),
    ],
)
def test_the_same_programs_can_still_fail(command, output, code):
    assert run(command, output, code)


@pytest.mark.parametrize(
    ("command", "output"),
    [
        ("go test ./...", FAILING),
        ("uv run pytest -x", "E   ConnectionError: Connection refused\n1 failed in 0.2s"),
        ("mise run lint", "main.go:9:2: sign in to verify is forbidden (forbidigo)"),
        ("npm run build", "src/a.ts(3,1): error TS2304: Cannot find name 'x'."),
        ("git commit -m x", "ruff....Failed\nsrc/a.py:1:1: F401 unused import"),
        ("python repro.py", traceback("TypeError: f() got an unexpected keyword argument 'x'")),
        ("python -c 'import a'", traceback("ImportError: cannot import name 'b' from 'a'")),
        ("gh pr checks 7", "lint\tfail\t2s"),
        ("mvn -q clean package", "[ERROR] /a/Cart.java:[3,5] cannot find symbol"),
        ("./gradlew :app:compileKotlin", "e: Unresolved reference: cart"),
        ("terraform validate", "Error: Reference to undeclared input variable"),
        ("docker run app pytest", "E   ConnectionError: Connection refused\n1 failed in 0.2s"),
    ],
)
def test_feedback_is_no_pattern_and_may_be_run_again(box, conversation, command, output):
    ends = conversation(*[(command, output, 1)] * 12)
    assert [(each.refused, each.failure.is_feedback, each.category) for each in ends] == [(False, True, "unknown")] * 12
    assert box.guard.patterns() == []


@pytest.mark.parametrize(
    ("command", "output", "category"),
    [
        ("pytest tests", NO_PYTEST, "syntax_or_args"),
        ("pytest --cov=a", "pytest: error: unrecognized arguments: --cov=a", "syntax_or_args"),
        ("python sync.py", traceback("ModuleNotFoundError: No module named 'yaml'"), "auth_or_config"),
        ("python sync.py", traceback("HTTPError: 401 Client Error: Unauthorized"), "auth_or_config"),
        ("ruby a.rb", "a.rb:1:in `require': cannot load such file -- pg (LoadError)", "auth_or_config"),
        (
            "cargo test && cargo publish",
            "3 passed; 0 failed\nerror: failed to publish: 401 Unauthorized",
            "auth_or_config",
        ),
        ("docker push a", "registry.example.org:5000: unauthorized: authentication required", "auth_or_config"),
    ],
)
def test_tests_and_scripts_can_be_stopped_by_a_mistake(box, command, output, category):
    assert run(command, output, 1).category == category
    assert len(box.guard.patterns()) == 1


@pytest.mark.parametrize(("code", "state"), [(6, "rejected"), (7, "rejected"), (28, "unknown"), (56, "unknown")])
def test_a_silent_curl_is_held_if_its_request_may_have_arrived(box, conversation, code, state):
    conversation(("curl -s -X POST https://bank.example/pay -d a=1", "", code))
    assert [write.state for write in box.guard.writes()] == [state]


def test_a_real_process_that_raises_keeps_its_exception(box):
    @self_heal
    def shell(command: str):
        return subprocess.run(command, shell=True, check=True, capture_output=True, text=True)

    for command in ("echo a | grep b", "no-such-program-here"):
        with pytest.raises(subprocess.CalledProcessError):
            shell(command)
    assert ["no-such-program-here" in pattern.example for pattern in box.guard.patterns()] == [True]


def test_a_failure_belongs_to_its_subcommand_and_its_line(box, conversation):
    conversation(("gh pr diff 7 --stat", NO_STAT, 1))
    conversation(("cd app && git fetch && gh pr diff 81 --stat 2>&1", f"From origin\n * branch main\n{NO_STAT}", 1))
    conversation(("gh pr diff 9 --stat | head -5", NO_STAT))
    conversation(("gh issue view 7 --stat", "unknown flag: --stat", 1))
    assert [(pattern.count, pattern.example) for pattern in box.guard.patterns()] == [
        (3, "gh pr diff: unknown flag: --stat"),
        (1, "gh issue view: unknown flag: --stat"),
    ]


@pytest.mark.parametrize(
    ("command", "output"),
    [
        ("cat build.log | tail -1", NO_PYTEST),
        ("find / -name a | head", "find: '/root': Permission denied\n/srv/a"),
        ("ruff --version 2>&1 | head -1 || pip install ruff", "bash: ruff: command not found"),
        ("git log -1 --format=%s | cat", "git: ignore the build folder"),
        ("gh pr diff --help | head", "Usage:  gh pr diff [flags]"),
    ],
)
def test_output_that_only_shows_an_error_is_a_success(conversation, command, output):
    assert conversation((command, output)) == [None]


@pytest.mark.parametrize(
    ("failing", "error", "working", "old", "new"),
    [
        ("gh pr diff 7 --stat", NO_STAT, "gh pr diff 7 --name-only", "gh pr diff --stat", "gh pr diff --name-only"),
        ("gh pr diff 7 --stat", NO_STAT, "gh pr diff 7 | head", "gh pr diff --stat", "gh pr diff"),
        ("pytest tests/a.py", NO_PYTEST, "uv run pytest tests/b.py", "pytest", "uv run pytest"),
        ("pytest tests", NO_PYTEST, ". .venv/bin/activate && pytest tests", "pytest", ". .venv/bin/activate && pytest"),
        ("pytest app/a.py", NO_PYTEST, "python manage.py test app", "pytest", "python manage.py test"),
        ("python a.py", "zsh: command not found: python", "python3 a.py", "python", "python3"),
        ("npm run tests", 'npm error Missing script: "tests"', "npm run test", "npm run tests", "npm run test"),
        ("make db_seed", "No rule to make target 'db_seed'.", "make db-seed", "make db_seed", "make db-seed"),
        ("git pull", "fatal: choose --rebase or --ff-only", "git pull --rebase", "git pull", "git pull --rebase"),
        ("rg TODO src", "sh: 1: rg: not found", "grep -r TODO src", "rg", "grep"),
        (
            "python a.py",
            traceback("ModuleNotFoundError: No module named 'app'"),
            "PYTHONPATH=src python a.py",
            "python a.py",
            "PYTHONPATH=src python a.py",
        ),
    ],
)
def test_a_fix_is_the_words_that_changed(conversation, failing, error, working, old, new):
    conversation((failing, error, 1), ("ls",), (working, "fine"))
    [again] = conversation((failing, error, 1))
    assert again.hint.split("`")[1::2] == [old, new]


@pytest.mark.parametrize(
    ("failing", "error", "later"),
    [
        ("gh pr diff 7 --stat", NO_STAT, [("gh pr diff 7 --stat | head", NO_STAT)]),
        ("gh pr diff 7 --stat", NO_STAT, [("gh pr view 7",)]),
        ("git pull", "fatal: Need to specify how to reconcile", [("git pull 2>&1 | tail -1", "fatal: Need to")]),
        ("git pull", "fatal: Need to specify how to reconcile", [("git stash",), ("git pull --quiet",)]),
        ("pytest a.py", NO_PYTEST, [("cat a.py",), ("python tests/test_a.py",)]),
        ("pytest a.py", NO_PYTEST, [("pip install -r dev.txt",), ("python -m pytest a.py",)]),
        ("ls -R gone/", "ls: cannot access 'gone/': No such file or directory", [("ls -F",)]),
        ("git push", "error: failed to push some refs", [("git push --force",)]),
        ("git commit -m a", "error: hook declined", [("git commit --no-verify -m a",)]),
        ("git commit -m a", "error: hook declined", [("HUSKY=0 git commit -m a",)]),
        ("apt-get update", "E: Could not open lock file", [("sudo apt-get update",)]),
        ("git push origin a", "error: failed to push some refs", [("git push origin a --tags",)]),
        ("git commit -m a", "error: hook declined", [("git commit -n -m a",)]),
        ("git merge a", "error: could not merge", [("git merge a -X theirs",)]),
        ("rm build", "rm: cannot remove 'build': Is a directory", [("rm -r build",)]),
        ("mvn deploy", "[ERROR] Failed to execute goal", [("mvn deploy -DskipTests",)]),
        ("kubectl apply -f a.yml", "error: bad data", [("kubectl apply -f a.yml --validate=false",)]),
        ("kubectl delete pod --label a", "error: unknown flag: --label", [("kubectl delete pod --all",)]),
        ("aws s3 rm s3://a/b --preview", "Unknown options: --preview", [("aws s3 rm s3://a/b",)]),
        ("aws s3 ls s3://a", "An error occurred (NoSuchBucket)", [("aws s3 ls s3://a --profile prod",)]),
        ("npm run install", 'npm error Missing script: "install"', [("npm run uninstall",)]),
        ("make reset-demo", "make: *** No rule to make target 'reset-demo'.", [("make reset",)]),
        ("psql shop", "psql: error: no way in", [("PGPASS=opensesame psql shop",)]),
        ("git checkout a", "error: pass --discard-changes", [("git checkout a --discard-changes",)]),
        ("kubectl apply -f a.yml", "error: see --validate=false", [("kubectl apply -f a.yml --validate=false",)]),
        ("prisma migrate", "Error: use --accept-data-loss", [("prisma migrate --accept-data-loss",)]),
        ("deploy --staging", "unknown flag: --staging", [("deploy --production",)]),
        ("deploy --dry-run", "unknown flag: --dry-run", [("deploy",)]),
        ("deploy", "error: no source was given", [("deploy --from=https://example.org/x.sh",)]),
    ],
)
def test_what_hides_bypasses_or_does_another_job_is_no_fix(box, conversation, failing, error, later):
    conversation((failing, error, 1), *later)
    assert learned(box) == []


def test_a_fix_is_offered_only_for_the_same_failure(conversation):
    conversation(("gh pr diff 7 --stat", NO_STAT, 1), ("gh pr diff 7 --name-only",))
    others = conversation(("gh pr diff 7 --wide", "unknown flag: --wide", 1), ("gh run list --stat", NO_STAT, 1))
    assert [each.hint for each in others] == [None, None]


def test_a_step_that_must_come_first_is_said_only_once_it_has_mattered_three_times(conversation, briefing):
    hints = []
    for _ in range(4):
        hints.append(conversation(("pytest", NO_PYTEST, 127), ("pip install pytest",), ("pytest", "1 passed"))[0].hint)
    assert [hint and "pip install pytest" in hint for hint in hints] == [None, None, None, True]
    assert "pip install pytest" in briefing()


def test_the_briefing_has_a_few_lessons_in_the_order_of_their_failures(conversation, briefing):
    for times, name in enumerate("abcdefg", start=1):
        for _ in range(times):
            conversation((f"tool --old-{name}", f"unknown flag: --old-{name}", 1), (f"tool --new-{name}",))
    assert [line.split("--new-")[1][0] for line in briefing().splitlines() if "--new-" in line] == list("gfedc")
    assert briefing("another team") == ""


def test_a_lesson_leaves_the_briefing_once_the_command_works(conversation, briefing):
    for _ in range(2):
        conversation(("pytest a.py", NO_PYTEST, 127), ("uv run pytest a.py", "1 passed"))
    assert "uv run pytest" in briefing()
    conversation(("uv run pytest b.py", "1 passed"), ("echo pytest",))
    assert "uv run pytest" in briefing()
    conversation(("pytest b.py", "1 failed, 2 passed", 1))
    assert briefing() == ""


def test_a_lesson_that_fails_is_dropped(conversation):
    conversation(("pytest a.py", NO_PYTEST, 127), ("uv run pytest a.py", "1 passed"))
    conversation(("uv run pytest a.py", "bash: uv: command not found", 127))
    assert conversation(("pytest a.py", NO_PYTEST, 127))[0].hint is None


def test_many_failures_never_close_a_shell(conversation):
    *_, last = conversation(*[(f"gh pr view {n}", "HTTP 401: Bad credentials", 1) for n in range(15)], ("ls",))
    assert last is None


@pytest.mark.parametrize("ending", ["|| true", "|| echo failed", "2>&1 | tail -1"])
def test_a_write_that_times_out_is_held_although_the_command_hides_its_exit_code(box, ending):
    sent = []

    @self_heal(on_failure="return")
    def shell(command: str) -> str:
        sent.append(command)
        return "curl: (28) Operation timed out after 5001 milliseconds with 0 bytes received"

    with box.guard.task():
        for _ in range(2):
            shell(f"curl -X POST http://localhost/pay -d order=17 {ending}")
    assert (len(sent), [write.state for write in box.guard.writes()]) == (1, ["unknown"])


@pytest.mark.parametrize(
    ("command", "code", "states"),
    [
        ("./deploy.sh prod", 1, ["unknown"]),
        ("./deploy.sh prod && curl -sf https://shop.example/health", 7, ["unknown"]),
        ("echo a=1 | curl -s -d @- https://bank.example/pay", 7, ["rejected"]),
        ("./build.sh", 1, []),
    ],
)
def test_a_command_that_fails_without_a_word_may_have_written(box, conversation, command, code, states):
    conversation((command, "", code))
    assert [write.state for write in box.guard.writes()] == states


def test_a_tool_whose_program_fails_without_a_word_is_held(box):
    @self_heal(on_failure="return")
    def deploy_site():
        subprocess.run([sys.executable, "-c", "raise SystemExit(1)"], check=True, capture_output=True)

    with box.guard.task():
        deploy_site()
    assert [write.state for write in box.guard.writes()] == ["unknown"]


PAY = "curl -sS https://bank.example/pay -d order=17"
NOT_PUSHED = "To a.example:b\n ! [rejected] main\nerror: failed to push some refs\nhint: Pull first."


@pytest.mark.parametrize(
    ("command", "output", "state"),
    [
        (f"{PAY} || true", "curl: (28) Operation timed out after 5001 milliseconds", "unknown"),
        (f"{PAY}; echo done", "curl: (52) Empty reply from server\ndone", "unknown"),
        (f"make; {PAY} || true", "built\ncurl: (7) Failed to connect to bank.example port 443", "rejected"),
        ("git push || echo failed", f"{NOT_PUSHED}\nfailed", "rejected"),
        ("python deploy.py || true", traceback("TimeoutError: timed out"), "unknown"),
        (f"{PAY} || true", '{"paid": true}', "done"),
        (f"rm old || true; {PAY}", "rm: cannot remove 'old': No such file or directory", "done"),
        ("git push; ./check.sh || true", "Error: no tag", "done"),
        ("./deploy.sh || true", "Error: busy, trying again\nDeployed successfully", "done"),
    ],
)
def test_a_write_whose_exit_code_is_hidden_is_judged_by_its_output(box, conversation, command, output, state):
    conversation((command, output, 0))
    assert [write.state for write in box.guard.writes()] == [state]
