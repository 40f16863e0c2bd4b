"""Judges a tool by the words in its name: its effect (``of_name``), and what a repeat of it means (``kind_of``)."""

import re
from collections.abc import Iterable, Mapping
from enum import Enum
from functools import lru_cache
from itertools import groupby, takewhile
from typing import Final, TypeAlias

from acc_guard._failures.patterns import table
from acc_guard._records.effect import Effect, strictest

# The judges of names, shell text and SQL share these.

StepEffect: TypeAlias = Effect | None
"""The effect of one command, or None if it could do anything."""

UNREADABLE: Final[tuple[StepEffect, ...]] = (None, None)
"""Text that cannot be parsed may hold any number of commands."""


def overall(steps: Iterable[StepEffect]) -> StepEffect:
    """Return the strictest of some effects. One unknown step makes a repeatable whole unknown."""
    distinct = set(steps)
    known = [step for step in distinct if step is not None]
    if not known:
        return None
    effect = strictest(*known)
    return None if effect.repeatable and None in distinct else effect


# The words of tool names. They are never stemmed: `orders` and `deleted` are not commands.

_READS = table("""
    analyse analyze calculate compare describe enumerate estimate explain fetch find geocode get
    getter glob grep inspect locate lookup ls peek recall recommend retrieve search show summarise summarize think
    translate whoami whois
""")
# As often the object of some other verb (`shuffle_list`), so they prove nothing at the end of a name.
_READS_OR_NOUNS = table("list query read view")
_READS_WHEN_FIRST = table("browse cat check compute count diff explore look ping preview scan stat")
# Services are named so too (`compute_instances_stop`), so a verb at the end of the name is no mere noun.
_SERVICES = table("browse compute query scan search translate")
_FINAL_VERBS = table("clear close flush import launch lock pause push refresh reset start stop sync")
# No verb takes these as its object, so `order_get` reads while `email_list` may not.
_READS_AFTER_NOUN = table("describe fetch get getter retrieve")
# Beside a reading verb, these may take or make something: `get_next_job`, `get_new_token`.
_TAKES = table("ack and claim fresh lease nack new next receive take then unclaimed unused")

DESTROYS = table("""
    annihilate decommission del delete deprovision destroy discard drop erase evict expunge flushall flushdb kill nuke
    obliterate prune purge remove revoke rm rmdir rmtree shred teardown terminate truncate uninstall unlink wipe
""")
_DESTROYS_OR_NOUNS = table("clear empty flush reset trash")

WRITES = table("""
    accept ack acknowledge acquire activate add adjust allocate amend append apply approve assign attach authorize buy
    cancel checkin checkout chmod chown click clone configure confirm consume create deactivate decline decr decrement
    deduct deploy dequeue detach disable disburse dismiss dispatch edit emit enable enqueue enroll expire
    generate incr increment ingest initialize initiate insert install invalidate login logout make mark migrate mkdir
    modify move mutate mv notify overwrite pay persist pop populate prepend provision publish put reboot redeem register
    reject remember rename renew replace reserve resize respond restart restore resume revert rollback rotate save sell
    send set setup signup submit subscribe suspend toggle update upgrade upload upsert withdraw write
""")
# Verbs at the start of a name, nouns after a reading verb: `post_comment`, `get_post`.
_WRITES_OR_NOUNS = table("""
    alert archive backup ban bid bill block book bookmark broadcast build bump capture change charge claim close comment
    commit complete copy credit debit deliver deposit draft email export favorite fill fix flag follow fork forward fund
    grant import increase init invite invoice join label launch leave like link lock mail manage merge message mint mute
    open order patch pause pin place post press purchase push record refresh refund release reply report
    resolve retry schedule share ship sign sms snooze star start stop store swap switch sync tag tip touch track trade
    transfer trigger tweet vote wire
""")
# These do whatever they are given.
_RUNS_ANYTHING = table("call do eval evaluate exec execute invoke perform process run")

_DATABASES = table("""
    athena bigquery clickhouse cypher database db duckdb mariadb mongo mongodb mssql mysql neo4j oracle pg postgres
    postgresql psql redis redshift snowflake sql sqlite sqlite3 supabase
""")
_RUNNERS = _DATABASES | table("""
    bash cli cmd command commands console exec execute powershell pwsh queries query run script sh shell ssh statement
    statements terminal zsh
""")
_RUNNER_FILLERS = table("a async batch code in local mcp raw remote sandbox system the tool")
_HTTP = table("api curl fetch http https httpx request requests rest")
_HTTP_FILLERS = table("a call client do endpoint execute generic invoke json make perform raw run send tool url web")

_CONJUNCTIONS = table("after also and before else n or plus then")
PREPOSITIONS = table("as at by for from in into of on to with")
# After "and", these continue a list of things; any other word may be a second verb.
_NOUNS = table("address body content data date id metadata name price size status text time title type url value")
# `get_upload_status` is about an upload, and makes none.
ABOUT = table("count details history info limit limits log logs progress quota records result results state status")
_ASKS_ABOUT = table("check describe get list show")

# Writes that start like reads. Matched against the words of a name, joined by spaces.
_IDIOMS = (
    r"\bcheck (?:\w+ )?(?:in|out|off)$",
    r"\bcheck (?:in|out|off)\b",
    r"\blist\b.* (?:for (?:sale|rent|auction|lease)|(?:on|to) \w+)\b",
    r"\bget (?:lock|lease|paid|rid|started)$",
    r"\bget rid\b",
    r"\b(?:as|to) (?:read|viewed)\b",
    r"\b(?:to|into) (?:cart|csv|database|db|disk|file|queue|s3|sheet|table)\b",
)

# Chinese has no spaces, so these are found anywhere in a name and stand for the English word.
_CHINESE = {
    "get": "获取 查询 查看 读取 取得 列出 列举 查找 查",
    "search": "搜索 检索 搜寻 浏览",
    "check": "检查 统计 预览",
    "calculate": "计算 分析 翻译",
    "delete": "删除 刪除 删 移除 清空 清除 清理 销毁 抹除 卸载 注销 终止 重置",
    "write": """创建 新建 新增 添加 增加 插入 写入 写 保存 更新 修改 编辑 替换 发送 发布 提交 上传 支付 付款
        转账 退款 扣款 下单 购买 预订 预约 取消 标记 部署 安装 移动 重命名 注册 登录 生成 充值 提现 签到 领取
        导入 同步 推送 转发 回复 审批 重启 启动 停止 關閉 关闭 發送 創建 寫入""",
    "post": "设置 评论 通知 分享 备份 导出 订阅 收藏 复制",
    "run": "执行 运行 调用",
    "command": "命令 脚本 终端 语句",
    "database": "数据库",
    "and": "并且 并 並 然后 之后 后 再 且 或者 或 和 及 与",
    "records": "记录 状态 历史 结果 详情 进度 列表 信息 日志",
    # Listed so that the verb or conjunction inside is not found.
    "things": "已删除 已发送 已保存 已发布 已支付 已取消 最后 售后 后台 调查 审查",
}


# The effect of a name.

_MAX_NAME = 256
_ENGLISH = {chinese: english for english, words in _CHINESE.items() for chinese in words.split()}
_WORD = "|".join([*sorted(_ENGLISH, key=len, reverse=True), r"[A-Z]+(?![a-z])\d*|[A-Z]?[a-z]+\d*|[&+]"])
_NAMESPACE = r"__+|[./:]"


@lru_cache(maxsize=2048)
def of_name(name: str) -> Effect | None:
    """Return the effect that a name suggests, or None."""
    if len(name) > _MAX_NAME:
        return None
    *namespaces, own = _segments(name)
    # A server's name says nothing about its tool, unless it is a bare verb: `delete.user`.
    verbs = [_plain_verb(words[0]) for words in namespaces if len(words) == 1]
    effect = overall([_of_words(own), *filter(None, verbs)])
    return None if effect is Effect.READ and _TAKES.intersection(own) else effect


@lru_cache(maxsize=2048)
def is_runner(name: str) -> bool:
    """Return whether the tool does no more than run the command that it is given."""
    words = set(_segments(name)[-1])
    return bool(words & _RUNNERS) and words <= _RUNNERS | _RUNNER_FILLERS


@lru_cache(maxsize=2048)
def is_http_client(name: str) -> bool:
    """Return whether the tool does no more than make the request that it is given."""
    words = set(_segments(name)[-1])
    return bool(words & _HTTP) and words <= _HTTP | _HTTP_FILLERS


@lru_cache(maxsize=2048)
def takes_code(name: str) -> bool:
    """Return whether the tool's `query` is in a query language rather than a person's words."""
    words = {word for segment in _segments(name) for word in segment}
    return bool(words & _DATABASES) and "search" not in words


def words_of(text: str) -> list[str]:
    return [_ENGLISH.get(word) or ("and" if word in "&+" else word.lower()) for word in re.findall(_WORD, text)]


def _segments(name: str) -> list[list[str]]:
    """Return the words of each namespace in a name, and last those of the tool itself."""
    return [words for part in re.split(_NAMESPACE, name[-_MAX_NAME:]) if (words := words_of(part))] or [[]]


def _of_words(words: list[str]) -> StepEffect:
    clauses = [list(clause) for joins, clause in groupby(words, _CONJUNCTIONS.__contains__) if not joins]
    steps = [_of_clause(clause) for at, clause in enumerate(clauses) if at == 0 or not _is_more_nouns(clause)]
    if re.search("|".join(_IDIOMS), " ".join(words)):
        steps.append(Effect.WRITE)
    return overall(steps)


def _is_more_nouns(clause: list[str]) -> bool:
    return (clause[0] in _NOUNS or _is_plural(clause[0])) and not any(map(_plain_verb, clause))


def _of_clause(words: list[str]) -> StepEffect:
    reader = next((at for at in range(len(words)) if _reads(words, at)), None)
    signs = [effect for at, word in enumerate(words) if (effect := _plain_verb(word)) and not _is_topic(words, at)]
    before = words[:reader]
    if reader is not None and words[reader] in _READS_AFTER_NOUN:
        before = [word for word in before if word not in _WRITES_OR_NOUNS]
    # Only the first verb can destroy: `move_to_trash` and `send_password_reset` merely write.
    if not signs and (verb := next(filter(None, map(_verb_or_noun, before)), None)):
        signs.append(verb)
    if words[0] in _SERVICES and words[-1] in _FINAL_VERBS:
        signs.append(Effect.WRITE)
    if signs:
        return overall(signs)
    return None if reader is None or _RUNS_ANYTHING.intersection(before) else Effect.READ


def _reads(words: list[str], at: int) -> bool:
    word = words[at]
    if at == 0:
        return word in _READS or word in _READS_OR_NOUNS or word in _READS_WHEN_FIRST
    if PREPOSITIONS.intersection(words[:at]):
        return False
    if word in _READS_OR_NOUNS:
        return at < len(words) - 1 or _is_plural(words[at - 1]) or words[at - 1] in _DATABASES
    return word in _READS


def _is_topic(words: list[str], at: int) -> bool:
    return 0 < at < len(words) - 1 and words[at - 1] in _ASKS_ABOUT and words[at + 1] in ABOUT


def _is_plural(word: str) -> bool:
    return word.endswith("s") and not word.endswith(("ss", "us"))


def _plain_verb(word: str) -> StepEffect:
    if word in DESTROYS:
        return Effect.DESTRUCTIVE
    return Effect.WRITE if word in WRITES or _without_prefix(word) in WRITES else None


def _verb_or_noun(word: str) -> StepEffect:
    if word in _DESTROYS_OR_NOUNS:
        return Effect.DESTRUCTIVE
    return Effect.WRITE if word in _WRITES_OR_NOUNS or _without_prefix(word) in _WRITES_OR_NOUNS else None


def _without_prefix(word: str) -> str:
    """Drop a prefix, since `resend` and `unsubscribe` write as `send` and `subscribe` do."""
    return word[2:] if word.startswith(("re", "un")) and word != "reset" else word


# The kind of a call that is no read.


class Kind(Enum):
    CREATES = "creates"
    """It creates, sends or pays something outside, so a second identical call in one task is unwanted."""
    GESTURE = "gesture"
    """It clicks, types, scrolls or navigates."""
    LOCAL = "local"
    """It edits a local file, or keeps the agent's own books."""
    COMMAND = "command"
    """It runs the shell command or the code that it is given."""
    OTHER = "other"


SHELL_KEYS = ("command", "cmd", "commands", "argv", "shell_command", "command_line", "commandLine", "script")
CODE_KEYS = ("code", "python_code", "source_code")
_RUNS = table("""
    bash cli cmd command commands console eval evaluate exec execute interpreter ipython javascript monitor node
    powershell pwsh python python3 repl run script sh shell ssh terminal zsh
""")

# These send or pay whatever follows them, unless it is in _NOT_OUTSIDE.
_SENDS = table("buy disburse donate invite notify pay remit reserve send")
# These are also nouns (`refund_policy`), so they must end the name or have a known object.
_SENDS_OR_NOUNS = table("""
    book charge checkout comment deposit email order payout post publish purchase refund reply retweet sell sms transfer
    tweet wire withdraw
""")
_OBJECTS = table("""
    account article car card cart cash class client credit flight food fund hotel item money pizza product restaurant
    ride room seat share slot stock table taxi thread token trip user
""")
_MAKES = table("add create execute file forward issue make open place process schedule submit")
_MADE = table("""
    account appointment bill booking charge claim comment contact customer deployment discussion email event expense
    incident intent invitation invite invoice issue lead mail meeting message order payment payout post pr purchase
    refund release reminder reply request reservation review shipment sms subscription ticket transaction transfer tweet
    user
""")
# These verbs pay only with such an object: `apply_refund`, but not `apply_label`.
_PAYS = (
    r"(?:\w+ )?(?:apply|capture|execute|grant|initiate|issue|place|request|trigger)"
    r" (?:bid|charge|credit|payment|payout|refund|trade|transfer|withdrawal)s?"
    r"|(?:bill|credit|debit) (?:account|customer|user)|add (?:credits?|funds)"
)
_NOT_OUTSIDE = table("""
    action api command data details graphql heartbeat history http info input key keys period ping query rate raw
    request rpc sessions signal status stub typing
""")
_OTHER_VERBS = (WRITES - _SENDS - _SENDS_OR_NOUNS) | DESTROYS | table("draft git preview sort validate")
_GESTURES = table("""
    click dblclick drag goto hotkey hover keydown keypress keystroke keystrokes keyup mouse navigate press scroll stdin
    swipe tap
""")
_SCREENS = table("android appium browser chrome computer playwright puppeteer selenium terminal tmux")
_ON_SCREEN = table("""
    act back choose close dialog enter fill focus forward input key keys move open paste refresh reload resize select
    send submit switch tab tabs type write
""")
_GESTURE_NAMES = table("""
    browser computer computer_use fill fill_form go_back go_forward input_text interact_with_process select_option
    send_input send_key send_keys type type_text
""")
_EDITS = table("append apply copy create delete edit insert make modify move patch remove rename replace save write")
_FILES = table("cell contents dir directory directories diff file files folder line lines notebook patch")
_REMOTE = table("""
    azure box bucket cloud drive dropbox ftp gcs gdrive github gitlab onedrive remote s3 sftp sharepoint slack
""")
_BOOKKEEPING = table("scratchpad sequentialthinking sleep todo todos wait")
_LOCAL_NAMES = table("""
    ask_followup_question ask_human ask_question ask_user ask_user_question attempt_completion bash_output edit
    edit_block enter_plan_mode enter_worktree exit_plan_mode exit_worktree kill_bash kill_shell mkdir multi_edit
    notebook_edit request_user_input schedule_wakeup search_replace sequential_thinking session_status sessions_yield
    skill slash_command str_replace str_replace_based_edit_tool str_replace_editor structured_output task_output
    task_stop text_editor update_plan write
""")
# Claude Code's list of tasks. Spelt `task_create`, the same words are as likely a tracker's.
_TASK_LIST = table("TaskCreate TaskUpdate SendMessage")
_UNDOES = DESTROYS | table("""
    abort cancel close deactivate retract reverse revert rollback trash unassign unbook undo unpublish unschedule
    unsend unsubscribe void
""")
_MAX_ACTION = 64


def kind_of(name: str, arguments: Mapping[str, object]) -> Kind:
    kind = kind_of_name(name, _action(arguments))
    given = (arguments.get(key) for key in (*SHELL_KEYS, *CODE_KEYS))
    runs = kind is not Kind.CREATES and _runs(name) and any(isinstance(each, str | list | tuple) for each in given)
    return Kind.COMMAND if runs else kind


def undoes(name: str, arguments: Mapping[str, object]) -> bool:
    """Return whether the call cancels, deletes, voids, closes or reverts something."""
    if of_name(name) is Effect.READ or kind_of_name(name) is Kind.CREATES:
        return False
    words = [*_segments(name)[-1], *_segments(_action(arguments))[-1], _word(arguments, "method")]
    state = _word(arguments, "status") or _word(arguments, "state")
    return not _UNDOES.isdisjoint(words) or state in ("canceled", "cancelled", "closed", "deleted", "void", "voided")


@lru_cache(maxsize=2048)
def kind_of_name(name: str, action: str = "") -> Kind:
    """Return a name's kind. An action counts as the start of the name: `message` with `send` is `send_message`."""
    *namespaces, own = _segments(name)
    words = [*_segments(action)[-1], *own]
    everywhere = {word for segment in (*namespaces, words) for word in segment}
    if "_".join(own) in _LOCAL_NAMES or name in _TASK_LIST or (_BOOKKEEPING & set(words) and not namespaces):
        return Kind.OTHER if everywhere & _REMOTE else Kind.LOCAL
    is_gesture = _GESTURES.intersection(words) and not _MADE.intersection(words) and "create" not in words
    if is_gesture or "_".join(own) in _GESTURE_NAMES or (everywhere & _SCREENS and _ON_SCREEN.intersection(words)):
        return Kind.GESTURE
    if own == ["process"] and action:
        return Kind.GESTURE  # OpenClaw's input to a running command.
    if _EDITS.intersection(words) and _is_about_files(words) and not everywhere & _REMOTE:
        return Kind.LOCAL
    if len(words) == 1 and namespaces and words[0] in _MAKES:
        words += namespaces[-1][-1:]  # `refunds.create`
    creates = "git" not in everywhere and of_name(name) is not Effect.READ and _creates(words, bool(action))
    return Kind.CREATES if creates else Kind.OTHER


def _is_about_files(words: list[str]) -> bool:
    return words[-1] in _FILES and (words[-1] != "contents" or "file" in words)


def _creates(words: list[str], has_action: bool) -> bool:
    if re.fullmatch(_PAYS, " ".join(words)) and words[0] not in _UNDOES:
        return True
    verbs = [at for at, word in enumerate(words) if word in _SENDS or word in _SENDS_OR_NOUNS or word in _MAKES]
    if not verbs or (has_action and verbs[0] > 0) or _OTHER_VERBS.intersection(words[: verbs[0]]):
        return False
    before, verb, rest = words[: verbs[0]], words[verbs[0]], words[verbs[0] + 1 :]
    # The object is the last word before a preposition, or else the last word: `reply_to_thread`.
    things = list(takewhile(lambda word: word not in PREPOSITIONS, rest)) or rest
    thing = "".join(things[-1:])
    if verb in _SENDS:
        return (thing or "".join(before[-1:])) not in _NOT_OUTSIDE | _UNDOES
    if verb == "transfer" and rest[:1] == ["to"]:
        return thing == "account"  # Frameworks hand over to another agent with `transfer_to_booking`.
    if verb in _SENDS_OR_NOUNS:
        # After an unknown word it may be that word's object: `track_order`.
        return thing.removesuffix("s") in (_MADE | _OBJECTS) - {"request"} if thing else not before
    if verb in ("add", "open", "process"):  # One adds an event to a list, and opens a mail to read it.
        return thing in ("comment", "payment", "refund", "reply")
    if thing in ("intent", "request"):
        return things[-2:-1] in (["merge"], ["payment"], ["pull"])
    return (thing or "".join(before[-1:])).removesuffix("s") in _MADE


@lru_cache(maxsize=2048)
def _runs(name: str) -> bool:
    words = _segments(name)[-1]
    runs = _RUNS.intersection(words) or words[-2:] == ["start", "process"]
    return bool(runs) and not (takes_code(name) or _EDITS.intersection(words) or "_".join(words) in _LOCAL_NAMES)


def _action(arguments: Mapping[str, object]) -> str:
    action = arguments.get("action") or arguments.get("operation")
    return action[:_MAX_ACTION] if isinstance(action, str) else ""


def _word(arguments: Mapping[str, object], key: str) -> str:
    value = arguments.get(key)
    return value[:_MAX_ACTION].lower() if isinstance(value, str) else ""
