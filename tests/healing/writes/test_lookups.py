"""Which look-ups end a hold."""

import json

import pytest

from acc_guard import Guard, self_heal
from tests.support.tools import TIMEOUT, Script

REFUND = ("issue_refund", {"order_id": "A-17", "cents": 4000})
PAY = ("pay_invoice", {"invoice": "INV-9"})
MESSAGE = ("send_message", {"to": "dana", "text": "Can we move our call to Tuesday?"})
TICKET = ("create_ticket", {"project": "web", "title": "The login page is blank"})
POST = ("bash", {"command": "curl -X POST http://localhost/refunds -d order=A-17"})
SCRIPT = ("bash", {"command": "python3 pay.py A17"})
ORDER = {"order_id": "A-17"}
MADE = {"id": "re_1", "order_id": "A-17", "cents": 4000}
DELIVERED = {**ORDER, "status": "delivered"}
TRANSFER = ("transfer_funds", {"account": "AC-1", "cents": 4000})
NESTED = ("bash", {"command": "curl -X POST http://localhost/orders/A-17/refunds"})
INSERTS = ("bash", {"command": """psql -h db -c "INSERT INTO refunds VALUES ('A-17', 4000)" """})
OTHER = {**MADE, "order_id": "B-2"}
MAIL = ("send_email", {"to": "dana@example.com", "subject": "March invoice", "body": "Please find it attached."})
SQL = ("execute_sql", {"query": "INSERT INTO refunds (order_id, cents) VALUES ('A-17', 4000)"})
COUNT = {"sql": "SELECT count(*) FROM refunds WHERE order_id = 'A-17'"}
PSQL_COUNT = {"command": f'psql -h db -c "{COUNT["sql"]}"'}
COMMENT = ("bash", {"command": "gh issue comment 12 --body 'Fixed now'"})

ABSENT = [
    (COMMENT, "bash", {"command": "gh issue view 12 --comments"}, "author:\tbob\n--\nAny news?"),
    (REFUND, "get_order", ORDER, {**ORDER, "refunds": {"data": [], "has_more": False}}),
    (REFUND, "get_order", ORDER, {**ORDER, "total_refunded": "0.00"}),
    (REFUND, "get_order", ORDER, "Order A-17\nRefunded: $0.00"),
    (REFUND, "get_refund", ORDER, {"detail": "Couldn't find it."}),
    (REFUND, "get_refund", ORDER, {"success": True, "data": None}),
    (REFUND, "get_refund", ORDER, "没有退款记录"),
    (REFUND, "run_query", COUNT, [(0,)]),
    (REFUND, "run_query", COUNT, {"columns": ["count"], "rows": [[0]]}),
    (INSERTS, "bash", PSQL_COUNT, " count\n-------\n     0\n(1 row)"),
    (SQL, "run_query", COUNT, [{"count": 0}]),
    (SQL, "run_query", {"query": "SELECT * FROM refunds"}, [OTHER]),
    (MAIL, "search_sent_mail", {"query": "March invoice"}, "0 results for March invoice"),
    (MAIL, "search_sent_mail", {"query": "March invoice"}, [{"to": "bob@example.com", "subject": "March invoice"}]),
    (TRANSFER, "get_account", {"account": "AC-1"}, {"balance": 900, "transactions": []}),
    (("place_order", {"user": "C-4", "sku": "S-1", "qty": 2}), "list_orders", {"user": "C-4"}, [{"sku": "S-7"}]),
    (REFUND, "list_refunds", {"limit": 2, "page": 1, "offset": 0, "cursor": None, "after": ""}, [OTHER]),
    (REFUND, "list_refunds", {"limit": 1}, {"data": [OTHER], "has_more": False}),
    (REFUND, "list_refunds", {**ORDER, "limit": 1, "after": "2020-01-01"}, "No refunds found."),
    (REFUND, "list_refunds", {"per_page": 50}, {"data": [OTHER], "page": 1, "total": 1}),
    (POST, "bash", {"command": "curl -s 'http://localhost/refunds?order=A-17&per_page=5' | head -20"}, "[]"),
    (REFUND, "list_refunds", ORDER, {**ORDER, "refunds": []}),
    (REFUND, "list_refunds", ORDER, []),
    (REFUND, "list_refunds", ORDER, "No refunds found for order A-17."),
    (REFUND, "list_refunds", ORDER, "Refunds for A-17:"),
    (REFUND, "list_refunds", ORDER, [{**MADE, "cents": 500}]),
    (REFUND, "list_refunds", ORDER, [{**MADE, "status": "failed"}]),
    (REFUND, "list_refunds", ORDER, {"object": "list", "data": [], "has_more": False}),
    (REFUND, "list_refunds", {}, [{**MADE, "order_id": "A-170"}]),
    (REFUND, "get_refund", ORDER, None),
    (REFUND, "list_refunds", ORDER, [{**MADE, "created": "2019-01-05T10:00:00Z"}]),
    (REFUND, "get_refund", ORDER, {**ORDER, "found": False}),
    (REFUND, "refund_status", ORDER, {**ORDER, "status": "none"}),
    (REFUND, "get_order", ORDER, {"id": "A-17", "refunded": False, "refunded_cents": 0, "refund_policy": "30 days"}),
    (REFUND, "get_order", ORDER, "Order A-17: 40.00, not refunded"),
    (REFUND, "refund_status", ORDER, {**ORDER, "status": "none", "total": 4000}),
    (REFUND, "list_refunds", ORDER, {"total": 0, "refundable_cents": 4000}),
    (REFUND, "list_refunds", ORDER, "No pending refunds"),
    (REFUND, "list_refunds", ORDER, "re_1 | 4000 | failed"),
    (REFUND, "list_refunds", ORDER, [("re_1", 4000, "failed")]),
    (REFUND, "list_refunds", ORDER, b"[]"),
    (PAY, "get_invoice", {"invoice": "INV-9"}, {"id": "INV-9", "status": "unpaid", "payment_method": "card"}),
    (PAY, "list_invoices", {}, [{"id": "INV-8", "status": "paid"}, {"id": "INV-9", "status": "open"}]),
    (PAY, "list_payments", {}, {"payments": [{"id": "p_1", "invoice": "INV-8"}]}),
    (MESSAGE, "list_messages", {"to": "dana"}, [{"id": "m1", "text": "Thanks for the slides!"}]),
    (TICKET, "search_tickets", {"query": "login page"}, {"query": "login page", "results": []}),
    (TICKET, "list_tickets", {"project": "web"}, [{"id": 4, "title": "Export is slow"}]),
    (POST, "bash", {"command": "curl -s 'http://localhost/refunds?order=A-17'"}, "[]"),
    (REFUND, "get_order", ORDER, {**DELIVERED, "refunds": []}),
    (REFUND, "get_order", ORDER, {"order": {**DELIVERED, "refundStatus": "none"}}),
    (("refund_order", ORDER), "list_orders", {}, [{**DELIVERED, "amount_refunded": 0}]),
    (("process_refund", ORDER), "list_refunds", ORDER, []),
    (("cancel_order", ORDER), "get_order", ORDER, {**ORDER, "status": "open"}),
    (PAY, "get_invoice", {"invoice": "INV-9"}, "INV-9: 40.00, unpaid"),
    (TRANSFER, "list_transactions", {"account": "AC-1"}, [{"id": "t1", "cents": -500}]),
    (MESSAGE, "read_chat", {"name": "dana"}, []),
    (POST, "list_refunds", ORDER, []),
    (POST, "WebFetch", {"url": "http://127.0.0.1/refunds?order=A-17"}, "[]"),
    (NESTED, "bash", {"command": "curl http://localhost/orders/A-17"}, json.dumps({**DELIVERED, "refunded": False})),
    (SCRIPT, "bash", {"command": "python3 check_payment.py A17"}, "No payment found."),
    (INSERTS, "bash", {"command": """psql -h db -c "SELECT * FROM refunds" """}, "(0 rows)"),
    (("bash", {"command": "git push origin main"}), "bash", {"command": "git status"}, "Ahead of 'origin/main' by 1"),
    (("bash", {"command": "gh pr create -t Fix"}), "bash", {"command": "gh pr list"}, ""),
    (
        ("bash", {"command": "stripe refunds create"}),
        "bash",
        {"command": "curl https://api.stripe.com/v1/refunds"},
        "[]",
    ),
]
SHOWN = [
    (COMMENT, "bash", {"command": "gh issue view 12 --comments"}, "author:\tme\n--\nFixed now"),
    (REFUND, "list_refunds", ORDER, [{**MADE, "status": "not_settled"}]),
    (PAY, "get_invoice", {"invoice": "INV-9"}, "INV-9: paid, amount due: 0"),
    (REFUND, "list_refunds", ORDER, [{**MADE, "order_date": "2019-01-05"}]),
    (INSERTS, "bash", PSQL_COUNT, " count\n-------\n     1\n(1 row)"),
    (SQL, "run_query", COUNT, [(1,)]),
    (SQL, "run_query", {"query": "SELECT * FROM refunds"}, [OTHER, MADE]),
    (("process_refund", ORDER), "list_refunds", ORDER, [MADE]),
    (INSERTS, "bash", {"command": """psql -h db -c "SELECT * FROM refunds" """}, "A-17 | 4000"),
    (PAY, "get_invoice", {"invoice": "INV-9"}, {"id": "INV-9", "status": "settled"}),
    (("place_order", {"sku": "S-1", "qty": 2}), "list_orders", {}, [{"id": "o1", "sku": "S-1", "total": 80}]),
    (REFUND, "list_refunds", ORDER, {**ORDER, "refunds": [MADE]}),
    (REFUND, "list_refunds", ORDER, {"refunds": ["A-17"]}),
    (REFUND, "list_refunds", ORDER, json.dumps([{"id": "re_1", "amount": "40.00"}])),
    (REFUND, "list_refunds", ORDER, str([MADE])),
    (REFUND, "list_refunds", ORDER, "re_1: $40.00"),
    (REFUND, "list_refunds", ORDER, "Found 1 refund: re_1"),
    (REFUND, "list_refunds", {}, [{**MADE, "order_id": "B-2"}, MADE]),
    (REFUND, "get_refund", ORDER, MADE),
    (REFUND, "get_refund", ORDER, {**ORDER, "cents": 4000}),
    (REFUND, "get_order", ORDER, {"id": "A-17", "status": "refunded"}),
    (REFUND, "get_order", ORDER, {"id": "A-17", "refunded": True}),
    (REFUND, "get_order", ORDER, {"id": "A-17", "refunded_cents": 4000}),
    (REFUND, "get_order", ORDER, {"order": {"id": "A-17", "refunds": [{"cents": 4000}]}}),
    (REFUND, "get_order", ORDER, "Order A-17 was refunded in full."),
    (REFUND, "get_refund", ORDER, {"amount": 4000, "currency": "usd"}),
    (REFUND, "list_refunds", ORDER, "id,cents,error\nre_1,4000,none"),
    (REFUND, "list_refunds", ORDER, "re_1 | 4000 | fee 0 | succeeded"),
    (REFUND, "list_refunds", ORDER, "Refund re_1 for A-17: $40.00, not yet settled"),
    (REFUND, "list_refunds", ORDER, [("re_1", 4000, None)]),
    (REFUND, "list_refunds", ORDER, {"refunds": 1}),
    (PAY, "get_invoice", {"invoice": "INV-9"}, {"id": "INV-9", "status": "paid"}),
    (PAY, "list_payments", {}, ["INV-8", "INV-9"]),
    (PAY, "count_payments", {"invoice": "INV-9"}, 1),
    (PAY, "count_payments", {"invoice": "INV-9"}, {"count": 1}),
    (MESSAGE, "list_messages", {"to": "dana"}, [{"id": "m2", "text": "Can we move our call to Tuesday?"}]),
    (MESSAGE, "read_chat", {"name": "dana"}, "dana: Hi\nme: Can we move our call to Tuesday?"),
    (TICKET, "list_tickets", {"project": "web"}, [{"id": 5, "title": "The login page is blank"}]),
    (POST, "bash", {"command": "curl -s 'http://localhost/refunds?order=A-17'"}, json.dumps([MADE])),
    (SCRIPT, "bash", {"command": "grep A17 payments.log"}, "A17 paid"),
    (SCRIPT, "bash", {"command": "cat payments.log"}, "B2 500\nA17 500"),
]
LEFT_OPEN = [
    *(
        (REFUND, "get_refund_status", ORDER, answer)
        for answer in ("yes", "Refund approved", "1 refund", {"status": "approved"}, {"refund": "re_1"}, {"total": 1})
    ),
    (("create_user", {"email": "ann@example.com"}), "get_user", {"email": "ann@example.com"}, {"name": "Ann"}),
    (MAIL, "search_sent_mail", {"query": "March invoice"}, [{"id": "18c", "subject": "March invoice"}]),
    (TICKET, "search_tickets", {"query": "The login page is blank"}, "#41 The login page is blank (open)"),
    (POST, "bash", {"command": "curl localhost/refunds?order=A-17 | jq length"}, "1"),
    (POST, "bash", {"command": "curl localhost/refunds?order=A-17"}, "<html><h1>502 Bad Gateway</h1></html>"),
    (("post_message", {"channel": "ops", "text": "Deploy done"}), "read_channel", {"channel": "ops"}, ["Deploy done"]),
    (("create_issue", {"project": "web", "title": "No login"}), "list_issues", {"project": "web"}, "#41 No login"),
    (REFUND, "get_order", ORDER, {"id": "A-17", "refund_status": "pending"}),
    (REFUND, "get_order", ORDER, {"id": "A-17", "status": "refund in progress"}),
    (REFUND, "get_order", ORDER, {"id": "A-17", "status": "refunding"}),
    (REFUND, "get_order", ORDER, {"id": "A-17", "status": "open", "events": ["refund issued"]}),
    (REFUND, "get_refund", ORDER, {"status": "queued"}),
    (REFUND, "refund_status", ORDER, "pending"),
    (REFUND, "get_refund", ORDER, object()),
    (REFUND, "list_refunds", {}, [{"id": "re_1", "cents": 4000, "charge": "ch_9"}]),
]
ABOUT_SOMETHING_ELSE = [
    (MAIL, "list_emails", {"folder": "INBOX"}, []),
    (TICKET, "list_tickets", {"status": "closed"}, []),
    (TICKET, "search_tickets", {"query": "printer"}, []),
    (TICKET, "get_ticket", {"ticket_id": "WEB-3"}, {"id": "WEB-3", "title": "Export is slow"}),
    (REFUND, "run_query", {"sql": "SELECT * FROM refunds WHERE order_id = 'B-2'"}, []),
    (SQL, "run_query", {"query": "SELECT * FROM customers"}, []),
    (REFUND, "get_buyer", ORDER, {**ORDER, "name": "Acme", "city": "Oslo"}),
    (PAY, "get_address", {"invoice": "INV-9"}, "1 Main St"),
    (REFUND, "get_weather", {"city": "Oslo"}, "Rain"),
    (REFUND, "list_refunds", {"order_id": "B-2"}, []),
    (REFUND, "get_order", {"id": "A-170"}, {"status": "paid"}),
    (REFUND, "list_refunds", {}, {"data": [{**MADE, "order_id": "B-2"}], "has_more": True}),
    (REFUND, "list_refunds", {}, {"data": [{**MADE, "order_id": "B-2"}], "pageInfo": {"hasNextPage": True}}),
    (REFUND, "list_refunds", {}, {"data": [{**MADE, "order_id": "B-2"}], "@odata.nextLink": "/refunds?skip=1"}),
    (REFUND, "list_refunds", {}, {"data": [{**MADE, "order_id": "B-2"}], "NextToken": "a"}),
    (REFUND, "list_refunds", {}, {"data": [{**MADE, "order_id": "B-2"}], "page": 1, "total_pages": 3}),
    (REFUND, "list_refunds", {**ORDER, "status": "failed"}, []),
    (REFUND, "check_refund_eligibility", ORDER, {"eligible": False}),
    (REFUND, "list_refunds", ORDER, "Error: 503 Service Unavailable"),
    (REFUND, "think", {"thought": "The refund of A-17 has failed."}, ""),
    (REFUND, "get_refund_policy", {}, "30 days"),
    (REFUND, "add_note", ORDER, "saved"),
    (SCRIPT, "bash", {"command": "cat pay.py"}, "charge()"),
    (SCRIPT, "bash", {"command": "echo A17"}, "A17"),
]
COULD_NOT_SHOW_IT = [
    *(
        (write, name, ORDER, result)
        for write in (REFUND, ("refund_order", ORDER), ("reimburse_order", ORDER))
        for name, result in [("get_order", DELIVERED), ("get_shipping_status", DELIVERED), ("get_order_items", [])]
    ),
    (REFUND, "get_order", {"id": "A-17"}, {"id": "A-17", "status": "paid", "total": 4000, "refundable": True}),
    (REFUND, "get_order", ORDER, {"id": "A-17", "status": "pending"}),
    (PAY, "get_account", {"invoice": "INV-9"}, {"balance": 0, "owner": "Acme"}),
    (PAY, "search", {"query": "INV-9"}, {"query": "INV-9", "hits": []}),
    (SCRIPT, "bash", {"command": "grep A17 payments.log"}, ""),
    (REFUND, "get_order", ORDER, {**DELIVERED, "can_refund": False, "refundable": False, "policy": "No refunds"}),
    (REFUND, "get_order", ORDER, {**DELIVERED, "refunded_cents": 4500}),
    (REFUND, "get_order", ORDER, "Error: 404 Not Found"),
    (REFUND, "search_articles", {"query": "refund"}, []),
    (("refund_payment", {"payment_id": "P-1"}), "get_payment", {"payment_id": "P-1"}, {"status": "succeeded"}),
    (PAY, "list_invoices", {"status": "open"}, [{"id": "INV-8", "status": "open"}]),
    (PAY, "list_payment_methods", {}, []),
    (TRANSFER, "get_balance", {"account": "AC-1"}, {"balance": 900}),
    (TRANSFER, "list_transactions", {"account": "AC-1"}, [{"id": "TX-1", "cents": -4000}]),
    (NESTED, "bash", {"command": "curl http://localhost/orders/A-17"}, json.dumps(DELIVERED)),
]
ASKS_ANOTHER_SERVICE = [
    *(
        (write, "bash", {"command": command}, "")
        for write in (POST, REFUND)
        for command in ("cat refunds.py", "grep -rn A-17 .", "rg refunds", "tail refunds.log", "git log --grep A-17")
    ),
    (POST, "bash", {"command": "curl 'http://localhost:8001/refunds?order=A-17'"}, "[]"),
    (POST, "bash", {"command": "git log -- refunds.py"}, ""),
    (POST, "bash", {"command": """sqlite3 test.db "SELECT * FROM refunds" """}, ""),
    (POST, "WebFetch", {"url": "https://wiki.example/refunds"}, ""),
    (POST, "read_file", {"path": "refunds.py"}, "def f(): pass"),
    (POST, "Grep", {"pattern": "A-17", "path": "refunds"}, ""),
    (INSERTS, "bash", {"command": """psql -h staging -c "SELECT * FROM refunds" """}, "(0 rows)"),
]
PART_OF_A_LIST = [
    *(
        (REFUND, "list_refunds", {**which, **page}, [])
        for which in ({}, ORDER)
        for page in ({"page": 2}, {"offset": "20"}, {"starting_after": "re_0"}, {"paging": {"pageToken": "a"}})
    ),
    *((REFUND, "list_refunds", {name: 1}, [OTHER]) for name in ("limit", "per_page", "maxResults", "pageSize")),
    (REFUND, "list_refunds", {**ORDER, "limit": 1}, {"refunds": [{**MADE, "cents": 500}]}),
    (REFUND, "list_refunds", {"limit": 2}, "B-2 | 500\nB-3 | 700"),
    (REFUND, "list_refunds", ORDER, {"data": [{**MADE, "cents": 500}], "has_more": True}),
    (REFUND, "list_refunds", {}, {"data": [OTHER], "total_count": 7}),
    (REFUND, "list_refunds", {}, {"results": [OTHER], "next": None, "previous": "/refunds"}),
    (REFUND, "get_url", {"url": "https://shop.example/refunds?page[number]=2"}, []),
    (REFUND, "run_query", {"sql": "SELECT * FROM refunds LIMIT 1"}, [OTHER]),
    (POST, "bash", {"command": "curl -s 'http://localhost/refunds?order=A-17&page=2'"}, "[]"),
    (POST, "bash", {"command": "curl -s 'http://localhost/refunds?limit=5' | grep A-17"}, ""),
    (POST, "bash", {"command": "curl -s 'http://localhost/refunds?order=A-17' | head -n 2"}, "Refunds\n-------"),
]


def runs_again(box, write, *lookups, restarts=False):
    script = Script(TIMEOUT)
    tool = self_heal(script, name=write[0], on_failure="return")
    with box.guard.task(id="job"):
        tool(**write[1])
    with (Guard(box.store) if restarts else box.guard).task(id="job"):
        for name, arguments, result in lookups:
            self_heal(lambda _result=result, **_: _result, name=name, on_failure="return")(**arguments)
        tool(**write[1])
    return len(script) == 2


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("row", ABSENT)
def test_a_look_up_that_does_not_show_the_write_lets_it_run(box, row, restarts):
    assert runs_again(box, row[0], row[1:], restarts=restarts)


@pytest.mark.parametrize(
    "row", SHOWN + LEFT_OPEN + ABOUT_SOMETHING_ELSE + COULD_NOT_SHOW_IT + ASKS_ANOTHER_SERVICE + PART_OF_A_LIST
)
def test_any_other_look_up_leaves_it_held(box, row):
    assert not runs_again(box, row[0], row[1:])


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("order", [1, -1])
def test_a_look_up_that_shows_it_outranks_one_that_does_not(box, restarts, order):
    lookups = [("list_refunds", ORDER, [MADE]), ("get_order", ORDER, {"id": "A-17"})]
    assert not runs_again(box, REFUND, *lookups[::order], restarts=restarts)


@pytest.mark.parametrize(
    ("listed", "is_run"),
    [
        ([{**MADE, "cents": 3884}], False),
        ("re_1 A-17 $38.84", False),
        ([{**MADE, "cents": 2000}], True),
        ([{**OTHER, "cents": 3884}], True),
    ],
)
def test_an_entry_for_a_little_less_may_be_the_write_without_its_fee(box, listed, is_run):
    assert runs_again(box, REFUND, ("list_refunds", {}, listed)) == is_run


@pytest.mark.parametrize(
    ("asked", "is_run"),
    [
        ({"query": "from:dana@example.com"}, False),
        ({"sender": "dana@example.com"}, False),
        ({"query": "from:me to:dana@example.com"}, True),
    ],
)
def test_a_search_for_mail_from_the_recipient_ends_no_hold(box, asked, is_run):
    assert runs_again(box, MAIL, ("search_mail", asked, [])) == is_run


def test_an_empty_later_page_takes_nothing_from_a_whole_list(box):
    assert runs_again(box, REFUND, ("list_refunds", {}, [OTHER]), ("list_refunds", {"page": 2}, []))


@pytest.mark.parametrize(("asked", "runs"), [({}, 1), ({"limit": 5, "page": 1}, 1), ({"limit": 5}, 2)])
def test_the_defaults_of_a_look_up_say_where_its_list_starts_and_ends(box, asked, runs):
    script = Script(TIMEOUT)
    refund = self_heal(script, name="issue_refund", on_failure="return")
    with box.guard.task():
        refund(**ORDER)
        self_heal(lambda limit=1, page=0: [OTHER], name="list_refunds")(**asked)
        refund(**ORDER)
    assert len(script) == runs


def test_a_file_that_speaks_of_the_write_does_not_outrank_its_service(box):
    source = ("bash", {"command": "cat refunds.py"}, "# A-17 was refunded.")
    assert runs_again(box, POST, source, ("bash", {"command": "curl localhost/refunds"}, "[]"))


@pytest.mark.parametrize(
    ("command", "status", "shown"),
    [
        ("alembic upgrade head", "alembic current", "ae1027a6acf"),
        ("python manage.py migrate", "python manage.py showmigrations", "shop\n [X] 0001_initial\n [ ] 0002_prices"),
        ("bin/rails db:migrate", "bin/rails db:migrate:status", "up 20270101 Create orders"),
    ],
)
def test_a_migration_is_held_until_its_status_has_been_read(box, command, status, shown):
    script = Script(TIMEOUT)
    bash = self_heal(lambda command: script() and shown, name="bash", on_failure="return")
    with box.guard.task():
        for step, runs in [(command, 1), (command, 1), (status, 2), (command, 3)]:
            bash(command=step)
            assert len(script) == runs


@pytest.mark.parametrize(
    ("command", "said", "held"),
    [
        ("alembic upgrade head", "KeyError: 'price'", False),
        ("alembic upgrade head", "", True),
        ("alembic upgrade head && python pay.py", "KeyError: 'price'", True),
    ],
)
def test_a_migration_that_reports_its_own_crash_is_not_held(box, command, said, held):
    bash = self_heal(lambda command: {"exit_code": 1, "stdout": "", "stderr": said}, name="bash", on_failure="return")
    with box.guard.task():
        bash(command=command)
    assert bool(box.guard.writes(state="unknown")) is held


def test_a_secret_in_a_body_of_text_stays_out_of_the_ledger(box):
    body = json.dumps({"order": "A17", "env": [{"name": "DB_PASSWORD", "value": "swordfish"}]})
    assert not runs_again(box, ("submit", {"body": body}))
    assert not any(b"swordfish" in path.read_bytes() for path in box.store.rglob("*") if path.is_file())


def test_not_found_is_an_answer(box):
    assert runs_again(box, REFUND, ("get_refund", ORDER, "Error: 404 Not Found"))


def test_a_look_up_is_good_for_one_later_repeat(box):
    script = Script(TIMEOUT, ...)
    refund = self_heal(script, name="issue_refund", on_failure="return")
    look = self_heal(lambda order_id: [], name="list_refunds")
    with box.guard.task():
        for step, runs in [(look, 0), (refund, 1), (refund, 1), (look, 1), (refund, 2), (refund, 2)]:
            step(**ORDER)
            assert len(script) == runs


@pytest.mark.parametrize("restarts", [False, True])
def test_of_a_pending_and_an_absent_write_the_later_look_up_counts(box, restarts):
    pending, absent = (("refund_status", ORDER, {"status": status}) for status in ("pending", "none"))
    assert runs_again(box, REFUND, pending, absent, restarts=restarts)
    assert not runs_again(box, ("issue_refund", {**ORDER, "cents": 5}), absent, pending, restarts=restarts)


@pytest.mark.parametrize(
    ("change", "runs"),
    [
        ({"currency": "USD"}, 1),
        ({"order_id": "#a-17"}, 1),
        ({"amount": "$40.00"}, 1),
        ({"amount": "$400"}, 2),
        ({"currency": "eur"}, 2),
    ],
)
def test_another_spelling_ends_no_hold(box, change, runs):
    script, first = Script(TIMEOUT), {**ORDER, "amount": 40, "currency": "usd"}
    refund = self_heal(script, name="issue_refund", on_failure="return")
    with box.guard.task():
        refund(**first)
        refund(**first | change)
    assert len(script) == runs


INSERT = "INSERT INTO payments (customer, invoice, cents, currency) VALUES ('Acme', 'INV-9', 4000, 'usd')"


@pytest.mark.parametrize(
    ("name", "first", "respelt", "other"),
    [
        ("sql", INSERT, INSERT.replace(", ", ",").replace("VALUES", "values") + ";", INSERT.replace("4000", "400")),
        ("data", '{"order":"A17","cents":5}', '{"cents": 5, "order": "A17"}', '{"order":"A17","cents":6}'),
        ("url", "https://shop.example/refunds", "https://shop.example/refunds/", "https://shop.example/refund"),
        ("to", "+1 555 010 2000", "+15550102000", "+1 555 010 2001"),
        ("to", "Ann <ann@example.com>, bob@example.com", ["bob@example.com", "ann@example.com"], "bob@example.com"),
        ("amount", "$40", "40.00", "€40"),
        (
            "body",
            '{"order":"A17","cents":5}',
            '{"cents": 5, "order": "A17", "memo": "Again"}',
            '{"order":"A17","cents":6}',
        ),
        ("body", '[{"to":"ann","cents":5}]', '[{"to": "Ann", "cents": 5.0}]', '[{"to":"bob","cents":5}]'),
        ("body", "order=A17&cents=5", "cents=5&order=A17&memo=Again", "order=A17&cents=6"),
        ("amount", "1,200.00", 1200, "1,20"),
        ("at", "2027-01-02T10:00:00Z", "2027-01-02T10:00:00+00:00", "2027-01-02T10:00:00+01:00"),
    ],
)
def test_a_value_is_the_same_in_any_spelling(box, name, first, respelt, other):
    script = Script(TIMEOUT)
    submit = self_heal(script, name="submit", on_failure="return")
    with box.guard.task():
        for value, runs in [(first, 1), (respelt, 1), (other, 2)]:
            submit(**{name: value})
            assert len(script) == runs
