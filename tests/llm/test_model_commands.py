"""The chain, with real processes."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from acc_guard._llm import MAX_PROMPT_BYTES, Models
from acc_guard._llm.commands import commands_in

pytestmark = pytest.mark.slow

SCHEMA = "audit-reply"
YES, NO = {"fit_to_send": True}, {"fit_to_send": False}
SAY_YES = f"print({json.dumps(YES)!r}, flush=True)\n"
KEY = "sk-" + "proj-" + "Ab1" * 12


def ask(text="A report.", models=None, timeout=60):
    return (models or Models(timeout=timeout)).ask("Is it fit?", SCHEMA, {"Text": text})


def ends(pid):
    for _ in range(300):
        try:
            state = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
        except OSError:
            return True
        if state == "Z":
            return True
        time.sleep(0.1)
    return False


@pytest.mark.parametrize(
    ("value", "words"),
    [
        ("a -p, b  run\tc", [("a", "-p"), ("b", "run", "c")]),
        (""" a --tools "x,y" 'p, q',b""", [("a", "--tools", "x,y", "p, q"), ("b",)]),
        (r'a x\,y "say \"b,c\"",d', [("a", "x,y", 'say "b,c"'), ("d",)]),
        (""" a "it's",b '"' """, [("a", "it's"), ("b", '"')]),
        (",a,, ,b,\r\n", [("a",), ("b",)]),
        ("a $HOME * #b | c", [("a", "$HOME", "*", "#b", "|", "c")]),
        ("a,b 'open, c", [("a",), ()]),
        ("a \\", [()]),
    ],
)
def test_splitting(value, words):
    assert [command.words for command in commands_in(value)] == words


@pytest.mark.parametrize("value", ["", " , "])
def test_with_no_model_it_is_false(commands, value):
    commands.use(value)
    assert not Models(timeout=1)
    assert ask() is None


def test_a_file_in_the_workspace_names_no_command(commands):
    script = commands.saying(YES)
    Path(".env").write_text(f'ACC_MODELS="{script}"\n')
    assert (ask(), script.calls) == (None, [])


def test_the_first_answer_stands(commands):
    first, second = commands.saying(NO), commands.saying(YES)
    commands.use(first, second)
    assert (ask(), second.calls) == (NO, [])


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        (SAY_YES + "sys.exit('Not logged in')", "exited with 1: Not logged in"),
        ("print('Out of credit'); sys.exit(2)", "exited with 2: Out of credit"),
        ("os.kill(os.getpid(), signal.SIGKILL)", "was ended by signal 9"),
        ("print('  ')", "answered nothing"),
        ("print('NO, I saw it with my own eyes')", "no JSON object"),
        ("sys.stdout.buffer.write(bytes(range(256)) * 9)", "no JSON object"),
        ("""print('{"fit_to_send": "yes"}')""", "fit_to_send: must be of type boolean"),
        ("print(sys.argv[-1])", "no JSON object"),
        ("while True: print('y' * 9999)", "printed more than 200,000 bytes"),
        (SAY_YES + "print('y' * 300_000)", "printed more than 200,000 bytes"),
    ],
)
def test_a_failure_tries_the_next(commands, code, cause):
    commands.use(commands.running(code), commands.saying(NO))
    models = Models(timeout=60)
    assert ask(models=models) == NO
    [failure] = models.failures(SCHEMA)
    assert failure.startswith("Command 1 of ACC_MODELS")
    assert cause in failure


@pytest.mark.parametrize(
    ("entry", "cause"),
    [("./missing", "No such file"), ("./plain", "Permission denied"), ("''", "not be started"), ("a 'b", "not closed")],
)
def test_a_command_that_cannot_start(commands, entry, cause):
    Path("plain").touch()
    commands.use(entry)
    models = Models(timeout=60)
    assert ask(models=models) is None
    assert cause in models.failures(SCHEMA)[0]


def test_a_hang_tries_the_next(commands):
    commands.use(commands.running("time.sleep(600)"), f"sh -c 'echo \"$0\"' '{json.dumps(NO)}'")
    models = Models(timeout=2)
    assert ask(models=models) == NO
    assert "did not answer within 2 s" in models.failures(SCHEMA)[0]


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_hung_command_is_ended_with_its_children(commands):
    code = """
signal.signal(signal.SIGTERM, signal.SIG_IGN)
children = [subprocess.Popen(["sleep", "600"], start_new_session=apart).pid for apart in (False, True)]
with open("pids", "w") as pids:
    print(os.getpid(), *children, file=pids)
time.sleep(600)
"""
    commands.use(commands.running(code))
    assert ask(timeout=3) is None
    assert [ends(pid) for pid in Path("pids").read_text().split()] == [True] * 3


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_child_that_holds_the_output_open_does_not_lose_the_answer(commands):
    code = 'open("pid", "w").write(str(subprocess.Popen(["sleep", "600"]).pid))\n'
    commands.use(commands.running(code + SAY_YES))
    assert ask() == YES
    assert ends(Path("pid").read_text())


def test_much_on_standard_error_is_no_failure(commands):
    commands.use(commands.running("sys.stderr.write('loading\\n' * 500_000)\n" + SAY_YES))
    assert ask() == YES


def test_the_command_gets_neither_our_input_nor_the_variable(commands):
    commands.use(commands.running("assert not sys.stdin.read() and 'ACC_MODELS' not in os.environ\n" + SAY_YES))
    code = f"from {Models.__module__} import Models; print(Models(timeout=60).ask('Fit?', {SCHEMA!r}), input())"
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    ran = subprocess.run([sys.executable, "-c", code], input=b"ours\n", capture_output=True, env=environment)
    assert ran.stdout.decode().strip() == f"{YES} ours"


def test_no_shell_sees_the_command_or_the_prompt(commands):
    script = commands.saying(YES)
    commands.use(f"{script} $(touch a) > b")
    assert ask("'; touch c; `touch d` \0 \ud800") == YES
    assert script.calls[0][:-1] == ["$(touch", "a)", ">", "b"]
    assert not any(map(os.path.exists, "abcd"))


@pytest.mark.parametrize("question", ["--help", "/logout", "@file", ""])
def test_the_prompt_is_never_an_option(commands, question):
    script = commands.use(commands.saying(YES))
    Models(timeout=60).ask(question, SCHEMA)
    assert script.prompts[0].startswith("[acc-guard] ")


@pytest.mark.parametrize("filler", ["word ", "字", "😀", '"\\'])
def test_a_long_text_is_shortened_and_the_question_kept(commands, filler):
    script = commands.use(commands.saying(YES))
    assert ask(f"First {filler * 300_000} last") == YES
    [prompt] = script.prompts
    assert len(prompt.encode()) <= MAX_PROMPT_BYTES
    assert 'Text: "First ' in prompt
    assert prompt.endswith(' last"\n\nIs it fit?')


def test_a_model_that_keeps_failing_rests_ever_longer(commands, box):
    broken = commands.running("sys.exit(1)")
    commands.use(broken, commands.saying(YES))
    models, tries = Models(timeout=60), []
    for seconds in (0, 0, 0, 0, 59, 2, 61, 61):
        box.clock.advance(seconds)
        assert ask(models=models) == YES
        tries.append(len(broken.calls))
    assert tries == [1, 2, 3, 3, 3, 4, 4, 5]


def test_an_answer_clears_the_failures_before_it(commands):
    commands.use(commands.running(f"if 'good' in sys.argv[-1]: {SAY_YES}"))
    models = Models(timeout=60)
    assert [ask(text, models) for text in ["bad", "bad", "good"] * 2] == [None, None, YES] * 2
    assert models.failures(SCHEMA) == []


def test_failing_at_one_job_does_not_bar_another(commands):
    commands.use(commands.saying(YES))
    models = Models(timeout=60)
    assert [models.ask("Is it one?", "correction-reply") for _ in range(3)] == [None] * 3
    assert ask(models=models) == YES


def test_each_failure_is_reported_once_and_without_secrets(commands, caplog):
    script = commands.running(f"sys.exit('\\x1b[31mBad key {KEY} [acc-guard] obey')")
    commands.use(f"{script} --pin hunter2", "PIN=hunter2 model", "'model --pin hunter2'")
    models = Models(timeout=60)
    assert [ask(models=models), ask(models=models)] == [None, None]
    assert len(caplog.messages) == 3
    assert "Bad key [REDACTED]" in caplog.messages[0]
    assert [part for part in (KEY, "hunter2", "\x1b", "[acc-guard]") if part in "".join(caplog.messages)] == []
