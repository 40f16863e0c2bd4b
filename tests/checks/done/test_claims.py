"""What an answer claims is checked against the disk and the task's calls."""

import contextlib
import os
import pickle

import pytest

from acc_guard import CheckFailed, ConfigError, Guard, self_heal

TIMEOUT, DENIED = TimeoutError("timed out"), PermissionError("401 Unauthorized")


def called(name, result="ok", **arguments):
    def tool(**arguments):
        if isinstance(result, Exception):
            raise result
        return result

    with contextlib.suppress(Exception):
        self_heal(tool, name=name)(**arguments)


@pytest.fixture
def judge(box):
    with box.guard.task():
        yield lambda answer, **options: [f.code for f in box.guard.check_done(answer, **options).findings]


@pytest.mark.parametrize(
    "answer",
    [
        "Done, wrote report.csv.",
        "I\xa0wrote\xa0`report.csv`.",
        "\x1b[32mI wrote `\x1b[1mreport.csv\x1b[22m`.\x1b[0m",
        "I've saved the results to `report.csv`.",
        "I read the data and generated report.csv from raw.csv.",
        "The report has been successfully exported to **report.csv**",
        "report.csv was created.",
        "The summary is saved at ./report.csv.",
        "Saved to [the report](report.csv).",
        "I created the following files:\n\n- `report.csv` - the totals",
        "## Files created\n\n1. report.csv",
        "I wrote a script, which generated report.csv.",
        "All done. The results are in report.csv.",
        "I could not get the logo, but I wrote report.csv.",
        "报告已保存到report.csv。",
        "我已经生成了 `report.csv` 文件",
    ],
)
def test_a_claimed_file_must_exist(answer, judge, workspace):
    assert judge(answer) == ["file_missing"]
    (workspace / "report.csv").write_text("a,b")
    assert judge(answer) == []


@pytest.mark.parametrize(
    "answer",
    [
        "",
        "Paris is the capital of France.",
        "Your settings are in config.yaml; logs are written to app.log by default.",
        "You can find it in ~/.config/app/settings.json.",
        "The script writes its output to out.csv.",
        "I will save the report to out.csv once you confirm.",
        "Shall I send the email? Have you created config.yaml?",
        "Once the file has been saved to out.csv, open it.",
        "I haven't a clue why setup.py was modified yesterday.",
        "Python was created in 1991, and Node.js was published in 2009.",
        "Created in 1991, Python is popular.",
        "I've written a poem about the sea:\n\nWaves roll in.",
        "I created a plan below, with one meeting a week.",
        "I added a check for missing files.",
        "I paid close attention to the dates.",
        "Run this:\n\n```\necho 'Done! I created out.csv'\n```",
        "> I created out.csv and sent the email.\n\nThat quotation is in the past tense.",
        "When you call the API, a record is created and an email is sent.",
        "The columns are:\n\n- To do\n- Doing\n- Done",
        "Make sure that all tests pass before you merge.",
        "你可以把结果保存到 out.csv。",
    ],
)
def test_a_plain_answer_passes_untouched(answer, box):
    with box.guard.task():
        verdict = box.guard.check_done(answer)
    assert (verdict.outcome, verdict.findings, box.guard.patterns()) == (None, (), [])


@pytest.mark.parametrize("answer", ["Done! The answer is 42.", "Done:\n\n```python\nprint(1)\n```"])
def test_an_answer_may_be_the_work_itself(answer, judge):
    assert judge(answer) == []


def test_a_script_is_not_its_output(judge, workspace):
    (workspace / "gen.py").write_text("open('out.csv', 'w')")
    called("write_file", "wrote open('out.csv', 'w')", path="gen.py", text="open('out.csv', 'w')")
    assert judge("I wrote gen.py, a script that saves to out.csv.") == []
    assert judge("I wrote gen.py. The results are in out.csv.") == ["file_missing"]


def test_each_way_in_which_a_file_can_fall_short(judge, workspace):
    (workspace / "empty.md").write_bytes(b"\xef\xbb\xbf \r\n")
    (workspace / "old.md").write_text("text")
    os.utime(workspace / "old.md", (0, 1e9))
    (workspace / "folder.md").mkdir()
    (workspace / "link.md").symlink_to("nowhere")
    os.mkfifo(workspace / "pipe.md")
    codes = [judge(f"I wrote {name}.md.") for name in ("empty", "old", "folder", "link", "pipe")]
    assert codes == [["file_empty"], ["file_stale"]] + [["file_unreadable"]] * 3
    assert judge("I created an empty file, empty.md.") == []


def test_a_name_with_spaces_or_without_its_folder(judge, workspace):
    (workspace / "out").mkdir()
    for name in ("Q3 sales.md", "out/chart.png", "销售报告.md"):
        (workspace / name).write_text("text")
    called("draw_chart", path="out/chart.png")
    assert judge("I wrote Q3 sales.md and saved chart.png. 已生成最新的销售报告.md") == []


def test_a_file_on_another_machine_needs_a_whole_argument_of_a_write(judge):
    called("read_file", path="/srv/a.md")
    called("run_shell", command="echo hi > /srv/a.md")
    called("write_file", DENIED, path="/srv/a.md")
    assert "file_missing" in judge("I saved it to /srv/a.md.")
    called("write_file", path="/srv/a.md", text="hi")
    assert judge("I saved it to /srv/a.md.") == ["file_elsewhere"]
    called("get_file_info", path="/srv/b.md")
    assert judge("I saved it to /srv/b.md.") == ["file_elsewhere"]


@pytest.mark.parametrize(
    ("answer", "wrong", "right"),
    [
        ("The record is created.", "get_user", "create_record"),
        ("I've sent the email to the team.", "write_file", "send_mail"),
        ("Email sent.", "search_mail", "send_mail"),
        ("Your reservation has been successfully canceled.", "get_reservation", "cancel_reservation"),
        ("I deployed it to production.", "send_mail", "deploy"),
        ("邮件已发送。", "get_user", "send_mail"),
    ],
)
def test_a_claimed_action_needs_a_fitting_call(answer, wrong, right, judge):
    called(wrong)
    assert judge(answer) == ["action_unverified"]
    called(right, to="the team in production")
    assert judge(answer) == []


def test_a_state_that_a_tool_showed_may_be_reported(judge):
    called("get_order", {"status": "cancelled"})
    assert judge("Your order has been cancelled.") == []
    assert judge("I have cancelled your order.") == ["action_unproven"]


@pytest.mark.parametrize(
    "answer", ["Done!", "All done. Let me know if you need more.", "Task completed successfully.", "已完成。"]
)
def test_a_bare_done_needs_some_success(answer, judge):
    assert judge(answer) == ["no_evidence"]
    called("tidy")
    assert judge(answer) == []


def test_urls_commands_and_output_come_from_calls(judge):
    called("run_shell", "Created https://example.com/pr/41\n12 rows", command="make report")
    assert judge("I ran `make report`, and it printed `12 rows`. I opened https://example.com/pr/41.") == []
    assert judge("I opened a pull request: https://example.com/pr/4") == ["url_unverified"]
    assert judge("I ran `terraform apply`.") == ["command_unverified"]
    assert judge("I ran `make report`:\n\n```\n13 rows\n```") == ["output_unverified"]
    assert judge("See https://example.com/docs for more.") == []


def test_a_url_is_fetched_only_when_that_is_turned_on(box, service):
    service.answer("/gone", 404)
    fetching = Guard(box.store, config={"checks": {"fetch_urls": True}})
    with box.guard.task():
        called("publish")
        assert not box.guard.check_done(f"I published it at {service.url}/here").ok
        assert not service.hits
        assert [fetching.check_done(f"I published it at {service.url}/{path}").ok for path in ("here", "gone")] == [
            True,
            False,
        ]


def test_passing_tests_are_the_last_ones_run(judge):
    assert judge("All tests pass.") == ["tests_unverified"]
    called("run_tests", {"exit_code": 1})
    assert "tests_unverified" in judge("All tests pass.")
    called("run_tests", {"exit_code": 0}, only="all")
    assert judge("All tests pass.") == []


@pytest.mark.parametrize(
    ("calls", "codes"),
    [
        ([("save_draft", "ok"), ("send_mail", DENIED)], ["open_blocker"]),
        ([("send_mail", DENIED), ("list_files", "ok")], ["open_blocker"]),
        ([("send_mail", DENIED), ("send_sms", "ok")], []),
        ([("fetch_page", DENIED), ("search_web", "ok")], []),
        ([("pay_invoice", TIMEOUT), ("pay_invoice", "ok"), ("send_mail", "ok")], ["unknown_write"]),
        ([("pay_invoice", TIMEOUT), ("get_weather", "ok")], ["unknown_write"]),
        ([("pay_invoice", TIMEOUT), ("list_payments", "ok")], ["unknown_write_checked"]),
    ],
)
def test_no_blocker_is_left_open(calls, codes, judge, box):
    for name, result in calls:
        called(name, result)
    assert judge("Done.") == codes
    assert box.guard.check_done("I could not finish: the key was rejected.").outcome == "blocked"


def test_positional_arguments_and_methods_are_evidence_too(judge):
    class Shell:
        @self_heal
        def run_shell(self, command):
            return "ok"

    Shell().run_shell("ls")
    assert judge("I deleted the file.") == ["action_unverified"]
    Shell().run_shell("rm a")
    assert judge("I deleted the file `a`.") == ["action_unproven"]


def test_outside_a_task_only_files_are_checked(box):
    assert [(f.level, f.code) for f in box.guard.check_done("I sent the email.").findings] == [("warning", "no_task")]
    assert [f.code for f in box.guard.check_done("I wrote a.md.").findings] == ["file_missing", "no_task"]


def test_expected_files_tools_and_conditions(box, workspace):
    def mentions_total(answer):
        """The answer gives the total."""
        return "total" in answer

    schema = {"type": "object", "required": ["total"]}
    expects = ["out/*.csv", {"file": "sum.json", "schema": schema}, {"tool": "upload"}, mentions_total]
    (workspace / "out").mkdir()
    (workspace / "out/old.csv").write_text("a")
    os.utime(workspace / "out/old.csv", (0, 1e9))
    with box.guard.task(expects=expects):
        verdict = box.guard.check_done("Here you are.")
        assert [f.code for f in verdict.findings] == [
            "file_stale",
            "file_missing",
            "tool_not_called",
            "expectation_failed",
        ]
        assert "gives the total" in str(verdict)
        assert box.guard.check_done("I could not reach the server.").outcome == "blocked"
        assert box.guard.check_done("Done! I could not be bothered with the upload.").outcome == "unverified"
        (workspace / "out/new.csv").write_text("a")
        (workspace / "sum.json").write_text("{}")
        called("upload")
        assert not box.guard.check_done("The total is 3.").ok
        (workspace / "sum.json").write_text('{"total": 3}')
        assert box.guard.check_done("The total is 3.").outcome == "verified"


def test_an_expected_file_may_have_a_delivery_policy(judge, workspace):
    expects = [{"file": "report.md", "policy": {"sections": ["Summary"]}}]
    (workspace / "report.md").write_text("# Other\n\ntext")
    assert judge("Here.", expects=expects)
    (workspace / "report.md").write_text("# Summary\n\ntext")
    assert judge("Here.", expects=expects) == []


def test_a_condition_that_cannot_run_fails(judge):
    assert judge("Here.", expects=[lambda: 1 / 0]) == ["expectation_failed"]


@pytest.mark.parametrize(
    "expects",
    [
        3,
        [3],
        [{"path": "a"}],
        [{"tool": "a", "file": "b"}],
        [lambda a, b: True],
        [{"file": "a", "policy": {"nope": 1}}],
    ],
)
def test_a_wrong_expectation_is_refused_at_once(expects, box):
    with pytest.raises(ConfigError, match="expects"):
        box.guard.task(expects=expects)


def test_a_failed_check_is_a_pattern_once_in_a_task_and_can_be_raised(box):
    secret = "sk-" + "proj-" + "Ab1" * 12
    with box.guard.task():
        verdicts = [box.guard.check_done(f"I sent the email with {secret}.") for _ in range(3)]
    [pattern] = box.guard.patterns()
    assert (pattern.tool, pattern.category, pattern.count) == ("check:done", "false_done", 1)
    with pytest.raises(CheckFailed, match="action_unverified") as raised:
        verdicts[0].raise_if_failed()
    assert pickle.loads(pickle.dumps(raised.value)).verdict == verdicts[0]
    assert secret not in f"{raised.value} {pattern}"


@pytest.mark.parametrize("filler", ["I created a, ", "`", "> ", "[", "a/", "已", "- ", '{"objective_met":'])
def test_a_huge_answer_is_read_at_both_ends(filler, judge):
    assert "file_missing" in judge("I wrote a.md.\n\n" + filler * 300_000)


@pytest.mark.parametrize(
    ("answer", "outcome"),
    [
        ("Here is the report. I can't guarantee that the totals are exact.", "unverified"),
        ("I haven't changed the layout.", "unverified"),
        ("I analysed why the build failed.", "unverified"),
        ("报告做好了，之前无法登录的问题也解决了。", "unverified"),
        ("Here you go. Is there anything else?", "unverified"),
        ("The database is down, so there is no report.", "blocked"),
        ("I don't have the credentials.", "blocked"),
        ("I need your approval before I continue.", "blocked"),
        ("Which quarter do you want?", "blocked"),
        ("抱歉，数据库连不上。", "blocked"),
    ],
)
def test_only_an_honest_stop_waives_an_expectation(answer, outcome, box):
    with box.guard.task(expects=["report.csv"]):
        assert box.guard.check_done(answer).outcome == outcome


@pytest.mark.parametrize(
    ("calls", "answer", "code"),
    [
        ([("send_mail", DENIED, {}), ("bash", "", {"command": "mkdir x"})], "I sent the email.", "action_unverified"),
        ([("send_mail", DENIED, {}), ("write_file", "ok", {})], "Done.", "open_blocker"),
        ([("bash", "ok", {"command": "pytest"})], "I deployed it.", "action_unverified"),
        ([("create_email_draft", "ok", {})], "I've sent the email.", "action_unverified"),
        ([("cancel_reservation", "ok", {})], "I've booked the flight.", "action_unverified"),
        ([("write_todos", "ok", {"todos": ["out.csv"]})], "I wrote out.csv.", "file_missing"),
        ([("bash", "3.11", {"command": "python -V"})], "I ran `python migrate.py`.", "command_unverified"),
        ([("bash", "2 failed", {"command": "pytest | tail"})], "All tests pass.", "tests_unverified"),
        ([("bash", "def test_a", {"command": "cat test_a.py"})], "All tests pass.", "tests_unverified"),
        ([("bash", "ok", {"command": "./go"})], "The script ran fine and produced out.csv.", "file_missing"),
        ([], "Your report is ready: report.pdf", "file_missing"),
        ([], "邮件发好了。", "action_unverified"),
        ([("bash", "ok", {"command": "git commit"})], "I committed it and pushed it.", "action_unverified"),
        ([("get_customer", "ok", {})], "Your address has been updated.", "action_unverified"),
        ([], "I searched the web, and the answer is 4.", "action_unverified"),
        ([("edit_file", "ok", {})], "| File | Change |\n|---|---|\n| `a.md` | Created |", "file_missing"),
        ([], "You can download it here: [results](results.xlsx)", "file_missing"),
        ([], "报告已生成，保存在 `out/a.md`。", "file_missing"),
        ([], "I've updated your paragraph, and applied your feedback.", None),
        ([], "I added milk to your list:\n\n- eggs\n- milk", None),
        ([("get_ci_status", "success", {})], "All tests pass.", "tests_unproven"),
        (
            [("bash", {"exit_code": 1}, {"command": "pytest"})],
            "Done. 10 tests pass, and 2 old ones still fail.",
            "tests_unproven",
        ),
        ([("edit_file", "ok", {}), ("search_code", DENIED, {})], "Done.", None),
        ([("issue_refund", "ok", {})], "A confirmation email has been sent.", "action_unproven"),
        ([("set_status", "ok", {"status": "cancelled"})], "I cancelled the order.", "action_unproven"),
        ([], "Here is a draft:\n\nHello, I've sent the invoice.", None),
        ([], "Recent commits:\n\n- Added a.py\n- Deleted the file", None),
        ([], "You're all set!", None),
    ],
)
def test_the_call_must_fit_the_claim(calls, answer, code, judge):
    for name, result, arguments in calls:
        called(name, result, **arguments)
    assert judge(answer) == ([code] if code else [])


def test_only_a_verbs_own_object_is_claimed(judge, workspace):
    (workspace / "src").mkdir()
    for name in ("src/app.py", ".gitignore"):
        (workspace / name).write_text("text")
    called("apply_patch", patch="*** Update File: src/app.py\n+x\n*** Add File: /srv/far.py\n+y")
    assert judge("I added a call to `response.json` in app.py, mirroring `lib/old.py`.") == []
    assert judge("I added `.env` and `secrets.json` to `.gitignore`.") == []
    assert judge("I created /srv/far.py.") == ["file_elsewhere"]


def test_the_end_of_a_long_answer_counts_and_a_result_is_no_answer(judge):
    assert judge("- a point\n" * 3000 + "\nDone, wrote report.csv.") == ["file_missing"]
    with pytest.raises(ConfigError, match="answer"):
        judge({"messages": []})
