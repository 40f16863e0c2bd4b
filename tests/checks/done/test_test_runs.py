"""A claim that tests pass is judged by the runs and the edits among a task's calls."""

import contextlib
import subprocess
import sys

import pytest

from acc_guard import self_heal

PROVEN, UNPROVEN, CONTRADICTED = "verified", None, "unverified"
ALL = "All tests pass."


def shell(command, output="", code=0):
    return "bash", {"command": command}, {"exit_code": code, "output": output}


def edit(path="src/prices.py", old="RATE = 1", new="RATE = 2"):
    return "edit_file", {"path": path, "old": old, "new": new}, "edited"


GOOD = shell("pytest -q", "9 passed in 0.05s")
BAD = shell("pytest -q | tail -2", "FAILED tests/test_tax.py::test_rate - assert 0\n1 failed, 8 passed in 0.05s")
CART = shell("pytest tests/test_cart.py", "=== 3 passed in 0.05s ===")
GO = "ok  \tshop/cart\t0.2s\nok  \tshop/tax\t(cached)"


@pytest.fixture
def outcome(box):
    def judge(answer, *calls):
        with box.guard.task():
            for name, arguments, result in calls:
                with contextlib.suppress(Exception):
                    self_heal(lambda result=result, **_: result, name=name)(**arguments)
            return box.guard.check_done(answer).outcome

    return judge


UNITTEST = "Ran 3 tests in 0.002s\n\n"
CARGO = "test result: {}. {} passed; {} failed; {} ignored; 0 measured; 0 filtered out; finished in 0.00s"
MAVEN = "[INFO] Tests run: 3, Failures: {}, Errors: 0, Skipped: {}"
DOTNET = "{}!  - Failed:     {}, Passed:     {}, Skipped:     {}, Total:     3, Duration: 5 ms - Shop.dll (net8.0)"
NODE = "# tests 3\n# suites 0\n# pass {}\n# fail {}\n# cancelled 0\n# skipped {}"
# Each row has a command, and what it prints when three tests pass, when one fails, and when none runs.
RUNNERS = [
    ("uv run pytest", "== 3 passed, 1 warning in 0.1s ==", "1 failed, 2 passed in 0.1s", "3 skipped in 0.1s"),
    ("tox", "3 passed in 0.1s\n  py312: OK", "1 error in 0.1s", "no tests ran in 0.01s"),
    ("python -m unittest", UNITTEST + "OK", UNITTEST + "FAILED (failures=1)", UNITTEST + "OK (skipped=3)"),
    ("./manage.py test", UNITTEST + "OK", UNITTEST + "FAILED (errors=1)", "Ran 0 tests in 0.000s\n\nOK"),
    ("cargo test", CARGO.format("ok", 3, 0, 0), CARGO.format("FAILED", 2, 1, 0), CARGO.format("ok", 0, 0, 3)),
    ("npm test", "Tests:  3 passed, 3 total", "Tests:  1 failed, 2 passed, 3 total", "Tests:  3 skipped, 3 total"),
    ("npx vitest run", "Tests \x1b[32m3 passed\x1b[39m (3)", "Tests  1 failed | 2 passed (3)", "Tests  3 skipped (3)"),
    ("yarn test", "  3 passing (7ms)", "  2 passing (8ms)\n  1 failing", "  0 passing (2ms)\n  3 pending"),
    ("node --test", NODE.format(3, 0, 0), NODE.format(2, 1, 0), NODE.format(0, 0, 3)),
    ("./mvnw -B test", MAVEN.format(0, 0), MAVEN.format(1, 0), MAVEN.format(0, 3)),
    ("dotnet test", *(DOTNET.format(*x) for x in (("Passed", 0, 3, 0), ("Failed", 1, 2, 0), ("Skipped", 0, 0, 3)))),
    ("bundle exec rspec", "3 examples, 0 failures", "3 examples, 1 failure", "3 examples, 0 failures, 3 pending"),
    ("rake test", "3 runs, 5 assertions, 0 failures, 0 errors", "3 runs, 0 failures, 1 errors", "0 runs, 0 failures"),
    ("vendor/bin/phpunit", "OK (3 tests, 5 assertions)", "Tests: 3, Assertions: 5, Failures: 1.", "No tests executed!"),
    (
        "make test",
        "100% tests passed, 0 tests failed out of 3",
        "67% tests passed, 1 tests failed out of 3",
        "No tests were found!!!",
    ),
    ("mise run test:ci", GO, GO + "\nFAIL\tshop/pay\t0.1s\nFAIL", "ok  \tshop\t0.1s [no tests to run]"),
    ("go test -v ./...", "--- PASS: TestA (0s)\n" + GO, "--- FAIL: TestA (0s)", "--- SKIP: TestA (0s)\n" + GO),
    ("./gradlew test", "> Task :test\nBUILD SUCCESSFUL", "3 tests completed, 1 failed", "> Task :test NO-SOURCE"),
]


@pytest.mark.parametrize(("command", "passed", "failed", "empty"), RUNNERS, ids=[row[0] for row in RUNNERS])
def test_the_summary_decides_where_a_pipe_hides_the_exit_code(outcome, command, passed, failed, empty):
    piped = f"cd shop && CI=1 {command} 2>&1 | tail -20"
    found = [outcome(ALL, edit(), shell(piped, output)) for output in (passed, failed, empty, "Starting")]
    assert found == [PROVEN, CONTRADICTED, CONTRADICTED, UNPROVEN]
    counted = [outcome(f"All {count} tests pass.", shell(piped, passed)) for count in (3, 40)]
    assert counted == ([PROVEN, CONTRADICTED] if "3" in passed else [UNPROVEN, UNPROVEN])


@pytest.mark.slow
@pytest.mark.parametrize("runner", ["pytest", "unittest"])
@pytest.mark.parametrize(
    ("body", "expected"), [("pass", PROVEN), ("self.fail()", CONTRADICTED), ("self.skipTest('x')", CONTRADICTED)]
)
def test_a_real_runner_is_understood(outcome, tmp_path, runner, body, expected):
    (tmp_path / "test_it.py").write_text(f"import unittest\nclass T(unittest.TestCase):\n def test_it(self): {body}\n")
    ran = subprocess.run([sys.executable, "-m", runner], cwd=tmp_path, capture_output=True, text=True, check=False)
    assert outcome(ALL, shell(f"python -m {runner} 2>&1 | cat", ran.stdout + ran.stderr)) == expected


@pytest.mark.parametrize(
    ("later", "expected"),
    [
        ([edit()], CONTRADICTED),
        ([shell("sed -i 's/1/2/' src/prices.py")], CONTRADICTED),
        ([shell("cat > src/prices.py <<'EOF'\nRATE = 2  # it's new\nEOF")], CONTRADICTED),
        ([edit(), shell("ruff check . && git commit -am 'Run pytest'")], CONTRADICTED),
        ([edit(), shell("pytest --collect-only", "9 tests collected")], CONTRADICTED),
        ([shell("sed --in-place s/1/2/ src/prices.py")], CONTRADICTED),
        ([shell("echo 'rate: 2' > config.yaml")], UNPROVEN),
        ([shell("find . -name '*.py' -delete")], UNPROVEN),
        ([shell("pytest; sed -i s/1/2/ src/a.py; pytest", "1 failed in 0.1s\n9 passed in 0.1s")], UNPROVEN),
        ([edit(), GOOD], PROVEN),
        ([shell("ruff check . && git add -A && git commit -m 'Fix it; again'")], PROVEN),
        ([shell("pytest -k typo | tail", "9 deselected in 0.1s")], PROVEN),
        ([edit("README.md")], UNPROVEN),
        ([edit(new="RATE = 1  # A reason.")], UNPROVEN),
        ([edit(), shell("./all.sh")], UNPROVEN),
        ([edit(), shell("git checkout src/prices.py")], UNPROVEN),
        ([edit(), BAD, edit(old="RATE = 2", new="RATE = 1")], UNPROVEN),
        ([edit(), shell("pytest -q", "Starting")], UNPROVEN),
        ([shell("git stash && pytest; git stash pop", "1 failed in 0.1s")], UNPROVEN),
        ([BAD], CONTRADICTED),
        ([shell("pytest -q", "Segmentation fault", 139)], CONTRADICTED),
    ],
)
def test_what_follows_a_good_run(outcome, later, expected):
    assert outcome(ALL, GOOD, *later) == expected


@pytest.mark.parametrize(
    ("answer", "calls", "expected"),
    [
        (ALL, [CART], UNPROVEN),
        ("The tests pass.", [CART], PROVEN),
        ("The cart tests pass.", [BAD, CART], PROVEN),
        ("The cart tests pass.", [BAD], UNPROVEN),
        ("The tax tests pass.", [BAD, CART], CONTRADICTED),
        ("The tests pass with `pytest tests/test_cart.py`.", [CART], PROVEN),
        ("The tests pass with `make test-e2e`.", [GOOD], UNPROVEN),
        ("The payment tests pass.", [CART], UNPROVEN),
        ("The cart tests pass.", [shell("pytest tests/test_cart.py -k empty", "1 passed in 0.1s")], UNPROVEN),
        (ALL, [BAD, CART], CONTRADICTED),
        (ALL, [BAD, shell("pytest tests/test_tax.py", "2 passed in 0.1s")], UNPROVEN),
        ("The tests pass.", [BAD, edit(), CART], UNPROVEN),
        (ALL, [BAD, edit(), GOOD], PROVEN),
        (ALL, [BAD, shell("npm test", "3 passing")], UNPROVEN),
        (ALL, [shell("make test-e2e | tail", "1 failed"), edit(), shell("make test", "9 passed")], UNPROVEN),
        ("The unit tests pass.", [GOOD, shell("make test-e2e | tail", "1 failed")], UNPROVEN),
        ("The unit and integration tests pass.", [GOOD], UNPROVEN),
        (ALL, [shell("pytest", "1 passed, 30 skipped in 0.1s")], UNPROVEN),
        (ALL, [shell("go test ./... | head -2", GO)], UNPROVEN),
        (ALL, [shell("go test ./... | grep ok", GO)], UNPROVEN),
    ],
)
def test_a_run_must_cover_what_is_claimed(outcome, answer, calls, expected):
    assert outcome(answer, *calls) == expected


@pytest.mark.parametrize(
    ("answer", "calls", "expected"),
    [
        ("All 12 tests pass.", [CART, shell("pytest tests/test_tax.py", "9 passed in 0.1s")], UNPROVEN),
        ("All 4 tests pass.", [GOOD], CONTRADICTED),
        ("All 4 tests pass.", [edit("tests/test_cart.py"), GOOD], UNPROVEN),
        ("All 10 tests pass.", [shell("pytest", "9 passed, 1 skipped in 0.1s")], UNPROVEN),
        ("On Python 3 all tests pass.", [GOOD], PROVEN),
    ],
)
def test_a_count_is_contradicted_only_if_no_run_could_give_it(outcome, answer, calls, expected):
    assert outcome(answer, *calls) == expected


@pytest.mark.parametrize(
    ("calls", "expected"),
    [
        ([edit(), shell("cat tests/test_cart.py", "def test_a(): ...")], CONTRADICTED),
        ([shell("pip install pytest")], CONTRADICTED),
        ([shell("./all.sh", "Finished.")], UNPROVEN),
        ([shell("python -c \"print('9 passed')\"", "9 passed")], UNPROVEN),
        ([shell("cat old.log", "9 passed in 0.1s")], UNPROVEN),
        ([shell("pytest > out.log"), shell("tail out.log", "9 passed in 0.1s")], PROVEN),
        ([shell("pytest > out.log"), shell("tail out.log", "1 failed in 0.1s")], CONTRADICTED),
        ([shell("pytest | tail", "!!! KeyboardInterrupt !!!\n4 passed in 3.1s")], CONTRADICTED),
        ([shell("npx vitest run | tail", "Tests  9 passed (9)\nErrors  1 error")], CONTRADICTED),
        ([shell("pytest > /dev/null; echo 9 passed", "9 passed")], UNPROVEN),
        ([shell("pytest -s", "FAIL: no connection, retrying\n9 passed in 0.1s")], PROVEN),
        ([shell("python -m unittest 2>&1 | grep Ran", "Ran 3 tests in 0.002s")], UNPROVEN),
        ([shell("make check", "9 passed in 0.1s")], PROVEN),
        ([("run_tests", {}, {"passed": 9, "failed": 0})], PROVEN),
        ([("run_tests", {}, {"passed": 8, "failed": 1})], CONTRADICTED),
    ],
)
def test_what_counts_as_a_run(outcome, calls, expected):
    assert outcome(ALL, *calls) == expected
