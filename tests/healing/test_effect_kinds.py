import pytest

from acc_guard._healing.effects import judge
from acc_guard._healing.effects.names import Kind, kind_of, undoes

NAMES = {
    Kind.CREATES: """
        send_message issue_refund pay_invoice book_room create_issue post_comment add_comment charge transfer checkout
        mcp__slack__post_message mcp__slack__slack_post_message chat.postMessage refunds.create place_order order_pizza
        create_pull_request send_email_with_attachment gmail_send_email transfer_funds charge_card create_order
        process_payment reply_to_thread add_issue_comment send_password_reset send_status_update schedule_meeting
        create_payment_intent send_slack_message refund_order send_file_to_user capture_payment initiate_transfer
        stripe_trigger_payout apply_refund execute_trade debit_account issue_credit
    """,
    Kind.GESTURE: """
        click browser_click mcp__playwright__browser_type browser_press_key send_keys scroll_down navigate type_text
        write_stdin puppeteer_fill go_back
    """,
    Kind.LOCAL: """
        Edit Write MultiEdit NotebookEdit TodoWrite TaskCreate ExitPlanMode AskUserQuestion KillShell apply_patch edit
        create_file create_directory write_file filesystem__move_file edit_text_file_contents wait update_plan
    """,
    Kind.OTHER: """
        add add_to_cart create_session generate_image generate_invoice update_order Task frobnicate execute_sql
        cancel_order approve_refund update_book add_book sort_order git_checkout checkout_branch send_request
        transfer_to_human_agents mcp__github__create_or_update_file drive__create_folder create_email_draft
        open_email book_details refund_policy order_total email_validator charge_battery sessions_spawn
        create_press_kit upload_file transfer_to_booking order_update invite_delete apply_label cancel_issue_refund
    """,
}


@pytest.mark.parametrize(("name", "kind"), [(name, kind) for kind, names in NAMES.items() for name in names.split()])
def test_kinds_by_name(name, kind):
    assert kind_of(name, {}) is kind


@pytest.mark.parametrize(
    ("name", "arguments", "kind"),
    [
        ("Bash", {"command": "make"}, Kind.COMMAND),
        ("exec", {"command": ["git", "push"]}, Kind.COMMAND),
        ("run_python", {"code": "print(1)"}, Kind.COMMAND),
        ("process_refund", {"code": "DAMAGED"}, Kind.CREATES),
        ("redeem_coupon", {"code": "SPRING"}, Kind.OTHER),
        ("execute_transfer", {"code": "123456"}, Kind.CREATES),
        ("execute_sql", {"command": "DELETE FROM t"}, Kind.OTHER),
        ("str_replace_editor", {"command": "create"}, Kind.LOCAL),
        ("message", {"action": "send"}, Kind.CREATES),
        ("message", {"action": "react"}, Kind.OTHER),
        ("message", {"action": "delete"}, Kind.OTHER),
        ("order", {"action": "amend"}, Kind.OTHER),
        ("browser", {"action": "act"}, Kind.GESTURE),
        ("computer", {"action": "left_click"}, Kind.GESTURE),
        ("process", {"action": "write"}, Kind.GESTURE),
    ],
)
def test_kinds_by_arguments(name, arguments, kind):
    assert kind_of(name, arguments) is kind


@pytest.mark.parametrize(
    ("name", "arguments", "expected"),
    [
        ("cancel_order", {}, True),
        ("mcp__github__close_issue", {}, True),
        ("voidInvoice", {}, True),
        ("message", {"action": "delete"}, True),
        ("http_request", {"method": "DELETE"}, True),
        ("update_issue", {"state": "closed"}, True),
        ("list_issues", {"state": "closed"}, False),
        ("create_order", {}, False),
        ("send_cancel_link", {}, False),
    ],
)
def test_undoing(name, arguments, expected):
    assert undoes(name, arguments) is expected


@pytest.mark.parametrize(
    ("name", "arguments", "hints", "proven"),
    [
        ("get_order", {}, None, False),
        ("search", {"query": "shoes"}, None, False),
        ("get_order", {}, {"destructiveHint": False}, False),
        ("get_order", {}, {"readOnlyHint": True}, True),
        ("set_title", {}, {"idempotent_hint": True}, True),
        ("Bash", {"command": "git status"}, None, True),
        ("Bash", {"command": "git push"}, {"readOnlyHint": True}, False),
        ("cron", {"command": "ls"}, None, False),
        ("query_db", {"query": "SELECT 1"}, None, True),
        ("http_request", {"method": "GET"}, None, True),
        ("http_request", {"method": "PUT"}, None, False),
        ("get_next_job", {"method": "GET"}, None, False),
    ],
)
def test_a_name_alone_proves_no_read(name, arguments, hints, proven):
    effect, beyond_name = judge(name, arguments, hints or {})
    assert (beyond_name and effect is not None and effect.repeatable) is proven
