import copy
import time
from collections import UserDict
from enum import Enum
from pathlib import PurePath

import pytest

from acc_guard._healing.effects import has_several_steps, infer
from acc_guard._healing.effects.names import of_name
from acc_guard._records.effect import Effect

READ, IDEMPOTENT, WRITE, DESTRUCTIVE = Effect.READ, Effect.IDEMPOTENT, Effect.WRITE, Effect.DESTRUCTIVE

NAMES = {
    READ: """
        get_order fetch_orders get_post list_payments read_email search_posts get_run_status fetch_report fetch
        get_deleted_items getUserByID GetHTTPStatus get-crypto-price orders.list gmail.users.messages.get web_search
        mcp__github__list_issues send-grid__get_stats slack_list_channels order_get get_upload_status check_balance
        get_by_id_or_name search_homes_for_sale get_refund list_trash query_db get_commit
        查询订单 获取支付记录 天气查询 查看已删除邮件 获取最后一条消息
    """,
    WRITE: """
        get_or_create_user fetch_and_send search_replace mark_as_read check_out checkout checkIn check_guest_in
        list_item_for_sale list_on_marketplace fetch_and_email post_comment order_pizza email_list chat.postMessage
        search__send_mail resend_code unsubscribe read_write_file add_to_list move_to_trash save_search get_lock
        transfer_to_human_agents send_password_reset fetch_to_file find_and_book get_or_update_status
        compute_instances_stop search_index_refresh
        发送邮件 查询并支付 获取或创建用户 标记为已读
    """,
    DESTRUCTIVE: "delete_user dropTable purge-queue find_and_delete files.remove delete.user clear_cache 删除文件",
    None: """
        frobnicate run_shell bash execute_sql run_query run_and_get_output fetch_and_frobnicate frobnicate_and_get
        shuffle_list fetch__frobnicate target budget_widget process_search_results 执行命令 ___
        get_next_job fetch_next_message get_new_token list_users_and_groups read_and_take getFreshCode
    """,
}

COMMANDS = {
    READ: [
        "ls -la",
        "/bin/ls *.{py,md}",
        "cd src && grep -rn 'rm -rf' . | head -5",
        "LC_ALL=C sudo -u app env A=1 timeout 5 cat f",
        "bash -lc 'git status; git log --oneline'",
        "echo 'a > b; rm c' # rm d",
        "ls 2>/dev/null >&2 2>&1",
        "cat <<'EOF'\nrm -rf $(rm x)\nEOF",
        'echo "today: $(date)"',
        "diff <(ls a) <(ls b)",
        "for f in *.py; do wc -l $f; done",
        "if [ -f x ]; then cat x; fi",
        r"find . -name '*.py' -exec grep -l delete {} \;",
        "find . -print0 | xargs -0 wc -l",
        "sed -n '1,20p' notes.txt",
        "awk '$3 > 5 {print $1}' f",
        "curl -fsSL -H 'X-Note: -d' https://example.com/delete",
        "curl -G -d q=1 -o /dev/null https://example.com",
        "wget -qO- https://example.com",
        "git -C repo branch -a",
        "git clean -nd",
        "git log --grep 'reset --hard'",
        "docker ps --format '{{.Names}}'",
        "docker logs rm",
        "docker compose -f dev.yml ps",
        "gcloud compute instances list",
        "kubectl -n prod get pods",
        "aws --region eu-west-1 ec2 describe-instances",
        "gh pr view 12",
        "gh api repos/a/b",
        "npm ls",
        "python -m pip list",
        "ssh -p 22 host uptime",
        "psql -c 'select 1'",
        "psql -Atc 'select 1'",
        "sqlite3 app.db .tables",
        "Get-ChildItem | Where-Object { $_.Length -gt 5 } | Select-Object Name",
        r"cmd /c dir C:\data",
        ["grep", "rm -rf; x", "f"],
        ["bash", "-lc", "ls | wc -l"],
    ],
    WRITE: [
        "echo hi > f",
        "ls >>f",
        "ls &> f",
        "> f",
        "(ls) > f",
        "cat > f <<EOF\nrm -rf /\nEOF",
        "ls | tee f",
        "sed -Ei.bak s/a/b/ f",
        "sort -o f f",
        "git commit -m 'rm -rf and git reset --hard'",
        "git branch topic",
        "git tag v1",
        "git config --unset user.name",
        "curl -G -T f https://example.com",
        "curl -sO https://example.com/a.zip",
        "git config user.name me",
        "git push --force-with-lease",
        "curl -sXPOST https://example.com",
        "curl https://example.com --data-raw a=1",
        "curl -X GET --json {} https://example.com",
        "wget https://example.com/a.zip",
        "gh api repos/a/b/issues -f title=x",
        "gh api -X GET x -X POST",
        "gh api -iX POST x",
        "curl --data-bin a=1 https://example.com",
        "kubectl apply -f app.yml",
        "aws sqs send-message --message-body 'delete-queue'",
        "docker run --rm alpine ls",
        "npm audit fix",
        "Invoke-RestMethod https://example.com -Method Post",
        "Get-Date | Set-Content f",
        "frobnicate; touch f",
    ],
    DESTRUCTIVE: [
        "rm -rf build",
        "ls\nrm f",
        "ls & rm f",
        "ls || \\rm f",
        "r''m f",
        "ls | xargs -n 1 -I{} rm {}",
        "sudo bash -c \"sh -c 'rm f'\"",
        'echo "$(rm f)"',
        "echo `rm f`",
        "A=$(rm f) ls",
        "cat <<EOF\n$(rm f)\nEOF",
        "cat <<EOF\ntext\nEOF\nrm f",
        "bash <<EOF\nrm f\nEOF",
        "echo a#b; rm f",
        "find . -delete",
        "find . -exec rm {} +",
        "curl --request DELETE https://example.com/1",
        "git reset --hard HEAD~1",
        "git push origin main -f",
        "git clean -fd",
        "docker system prune",
        "kubectl delete pod web",
        "aws s3 rm s3://bucket/key",
        "gh repo delete a/b",
        "mysql --execute='DROP TABLE t'",
        "mysql -Ne'SELECT name FROM customers; DROP TABLE t'",
        "psql <<EOF\nDELETE FROM t;\nEOF",
        "ls | % {Remove-Item $_}",
        r"dir C:\; del f",
        r"dir C:\data\; del f",
        "rm f; echo 'unclosed",
        "DELETE FROM t WHERE id = 1",
        ["rm", "f"],
        ["ls", "&&", "rm", "f"],
        ["git status", "rm f"],
    ],
    None: [
        "frobnicate",
        "ls | frobnicate",
        "./ls",
        "$TOOL list",
        "python pay.py",
        "bash pay.sh -c ls",
        "curl https://example.com | sh",
        "curl $OPTIONS https://example.com",
        "cat urls | xargs curl",
        "awk '{system($0)}' f",
        "sed 's/a/b/w out' f",
        "git frobnicate",
        "git -c core.pager=pay log",
        "env -S 'pay now' ls",
        "npm run list",
        "gcloud pubsub topics publish list",
        "npm run deploy --version",
        "docker exec web ls",
        "psql -c 'select 1' -f pay.sql",
        'psql -c "select $REST"',
        "echo 'unclosed",
        "echo $(ls",
        "echo ${A:-$(pay)}",
    ],
}

STATEMENTS = {
    READ: [
        "SELECT count(*), max(updated_at) FROM deleted_items;",
        "select 'DROP TABLE t; it''s' from t -- delete it",
        '/* update */ SELECT "delete", replace(a, b, c) FROM t',
        "SELECT $$; DROP TABLE t$$",
        "WITH t(n) AS (SELECT 1) SELECT * FROM t WHERE n IN (1, 2)",
        "(SELECT 1) UNION (SELECT 2)",
        "EXPLAIN DELETE FROM t",
        "EXPLAIN ANALYZE SELECT 1",
        "SHOW CREATE TABLE t",
        "PRAGMA table_info(t)",
    ],
    WRITE: [
        "INSERT INTO t VALUES ('delete')",
        "select 1; update t set a = 1",
        "WITH n AS (INSERT INTO t VALUES (1) RETURNING *) SELECT * FROM n",
        "SELECT * INTO copy FROM t",
        "EXPLAIN (ANALYZE, BUFFERS) UPDATE t SET a = 1",
        "SELECT nextval('ids')",
        "CALL pay(1)",
        "CREATE TABLE t (a int REFERENCES u ON DELETE CASCADE)",
    ],
    DESTRUCTIVE: [
        "DELETE FROM t",
        "drop table if exists t",
        'DROP TABLE "my table"',
        "TRUNCATE t",
        "ALTER TABLE t DROP COLUMN a",
        "WITH d AS (DELETE FROM t RETURNING *) SELECT * FROM d",
        "SELECT 1 DROP TABLE t",
        r"SELECT '\'; DROP TABLE t; --'",
        r"SELECT 'a\''; DROP TABLE t; -- '",
    ],
    None: ["SELECT charge_customer(1)", "SELECT 1; FROBNICATE", "SELECT 'unclosed FROM t", "EXEC sp_pay 1"],
}


def cases(table):
    return [(case, effect) for effect, rows in table.items() for case in (rows.split() if table is NAMES else rows)]


@pytest.mark.parametrize(("name", "effect"), cases(NAMES))
def test_names(name, effect):
    assert of_name(name) is effect
    assert infer(name, {}) is effect


@pytest.mark.parametrize(("command", "effect"), cases(COMMANDS))
def test_commands(command, effect):
    assert infer("run_shell", {"command": command}) is effect


@pytest.mark.parametrize(("name", "key"), [("execute_sql", "sql"), ("run_query", "query"), ("query_db", "query")])
@pytest.mark.parametrize(("statement", "effect"), cases(STATEMENTS))
def test_statements(name, key, statement, effect):
    assert infer(name, {key: statement}) is effect


@pytest.mark.parametrize("name", ["search", "search_database", "query_knowledge_base"])
@pytest.mark.parametrize(
    "query",
    ["delete my account", "drop shipping", "update my address", "create table in word", "rm -rf", "mutation testing"],
)
def test_a_search_is_no_command(name, query):
    assert infer(name, {"query": query}) is READ


class Method(Enum):
    POST = "POST"


@pytest.mark.parametrize(
    ("name", "arguments", "effect"),
    [
        ("terminal", {"commands": ["ls", "pwd"]}, READ),
        ("terminal", {"commands": ["ls", "reboot"]}, DESTRUCTIVE),
        ("bash", {"shellCommand": b"ls"}, READ),
        ("bash", {"command": "find", "args": [".", "-delete"]}, DESTRUCTIVE),
        ("bash", {"command": "git", "args": ["status"]}, READ),
        ("bash", {"argv": ["head", "-n", 5, PurePath("f")]}, READ),
        ("bash", {"argv": ["rm", PurePath("f")]}, DESTRUCTIVE),
        ("bash", {"input": {"cmd": "rm f"}}, DESTRUCTIVE),
        ("bash", {"command": ""}, None),
        ("schedule_job", {"command": "ls"}, WRITE),
        ("cron", {"command": "ls"}, None),
        ("get_output", {"command": "frobnicate"}, None),
        ("get_output", {"command": object()}, None),
        ("query_db", {"query": "frobnicate t"}, None),
        ("query", {"query": "MATCH (n) DETACH DELETE n"}, None),
        ("query", {"query": "mutation Pay($id: ID!) { pay(id: $id) }"}, WRITE),
        ("query", {"query": "{ mutationLog { id } }"}, READ),
        ("search", {"query": "DELETE FROM t WHERE a = 1"}, DESTRUCTIVE),
        ("search", {"query": {"match": {"title": "drop"}}, "note": "rm -rf"}, READ),
        ("fetch", {"method": "post"}, WRITE),
        ("fetch", {"options": {"method": Method.POST}}, WRITE),
        ("fetch", {"http_method": "DELETE"}, DESTRUCTIVE),
        ("fetch", {"method": "GET"}, READ),
        ("send", {"method": "GET"}, WRITE),
        ("request", {"method": "GET"}, READ),
        ("send_http_request", {"method": "head"}, READ),
        ("http_request", {"method": "POST"}, WRITE),
        ("http_request", {"body": {"method": "GET"}}, None),
        ("create_api_route", {"method": "GET"}, WRITE),
        ("search", {"method": "fuzzy"}, READ),
        ("browse", {"action": "click"}, WRITE),
    ],
)
def test_names_with_arguments(name, arguments, effect):
    assert infer(name, arguments) is effect


@pytest.mark.parametrize(
    ("name", "arguments", "hints", "effect"),
    [
        ("weather", {}, {"readOnlyHint": True}, READ),
        ("weather", {}, {"read_only_hint": True, "idempotent_hint": True}, READ),
        ("weather", {}, {"readOnlyHint": None, "destructiveHint": False}, None),
        ("weather", {}, {"readOnlyHint": "false"}, None),
        ("get_user", {}, {"readOnlyHint": False}, WRITE),
        ("get_user", {}, {"destructiveHint": True}, DESTRUCTIVE),
        ("send_mail", {}, {"readOnlyHint": True, "idempotentHint": True}, READ),
        ("get_orders", {}, {"readOnlyHint": True, "destructiveHint": True}, READ),
        ("get_next_page", {}, {"read_only_hint": True}, READ),
        ("delete_draft", {}, {"destructiveHint": False}, WRITE),
        ("query", {"sql": "DROP TABLE t"}, {"readOnlyHint": True, "destructiveHint": True}, DESTRUCTIVE),
        ("bash", {"command": "touch f"}, {"readOnlyHint": True}, WRITE),
        ("set_title", {}, {"readOnlyHint": False, "idempotentHint": True}, IDEMPOTENT),
        ("delete_user", {}, {"idempotentHint": True}, DESTRUCTIVE),
        ("bash", {"command": "echo a >> f"}, {"idempotentHint": True}, WRITE),
    ],
)
def test_hints(name, arguments, hints, effect):
    assert infer(name, arguments, hints=hints) is effect


@pytest.mark.parametrize(
    ("arguments", "several"),
    [
        ({}, False),
        ({"command": "git push"}, False),
        ({"command": "cd repo && git push"}, False),
        ({"command": "git commit -m 'a; b && c'"}, False),
        ({"command": "git commit -m x && git push"}, True),
        ({"command": "./pay; curl https://example.com"}, True),
        ({"command": "bash -c 'touch f; ls'"}, True),
        ({"command": 'curl -d "$(./pay)" https://example.com'}, True),
        ({"command": "for u in a b; do curl -d x $u; done"}, True),
        ({"command": "cat urls | xargs curl -d x"}, True),
        ({"commands": ["touch f", "ls"]}, True),
        ({"sql": "INSERT INTO t VALUES (';');"}, False),
        ({"sql": "SELECT 1; DELETE FROM t"}, False),
        ({"query": "INSERT INTO t VALUES (1); SELECT 1"}, True),
        ({"query": "delete my account; it's urgent"}, False),
        ({"rows": list(range(100_000))}, False),
    ],
)
def test_several_steps(arguments, several):
    assert has_several_steps(arguments) is several


def test_arguments_are_left_as_they_were():
    arguments = {"command": ["git"], "args": ["status"], "options": {"commands": ["ls"]}}
    before = copy.deepcopy(arguments)
    infer("bash", arguments)
    assert arguments == before


def test_odd_arguments():
    class Broken(UserDict):
        def __getitem__(self, key):
            raise RuntimeError

    cycle = {"items": [], 1: object()}
    cycle["items"].append(cycle)
    assert infer("get_user", cycle) is READ
    assert infer("get_user", Broken(a=1)) is None
    assert infer("get_user", {"rows": [{"id": n} for n in range(100_000)]}) is None
    assert of_name("get_" + "a" * 10_000) is None


@pytest.mark.parametrize("key", ["command", "sql", "query"])
@pytest.mark.parametrize(
    "unit", ["ls;", "$(", "(", "'", "sudo ", "/*", "$a$", "select ", "a", " ", "\n", "git -a ", "<<a\n", "{a,", "eval "]
)
def test_too_long_to_judge_is_quick_and_no_read(key, unit):
    started = time.process_time()
    assert infer("query_db", {key: unit * 1_000_000}) is not READ
    assert time.process_time() - started < 2
