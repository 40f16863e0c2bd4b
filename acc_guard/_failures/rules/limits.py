"""Limits of a service, a model or the machine."""

from acc_guard._failures.rules.rule import Rule
from acc_guard._records.failure import Category

_LIMIT = Category.RESOURCE_LIMIT
_SLOW_DOWN = "Wait for the rate limit to reset, then send fewer requests at a time."
_TOP_UP = "Ask the user to add credit or raise the quota, or switch to another account."

CONTEXT = Rule(
    "context_overflow",
    _LIMIT,
    False,
    "Split the input into smaller parts and send them one at a time.",
    r"""
    length limit was reached; length finish reason
    context (length|window|size|limit|overflow); maximum context
    (prompt|input|conversation|messages?) (is |was |are )?too long
    too many (input |total )?tokens(?!,? (please wait|per)); token (count|length) ~ exceed; reduce the length
    exceed\w* ~ (max\w*|model|allowed) ~ tokens(?! per); token limit(?! ~ per)
    (prompt|input) (length|tokens) ~ exceed; max\w* (sequence|model|prompt|input) length; range of input length
    tokens ~ must (be <=|have less than)
    上下文~(长度|过长|超|窗口); (输入|提示词|文本|内容|prompt)~(过长|太长|超长); tokens?~超[过出限]
    超[过出]~最大~(长度|token)
    """,
)
TOO_LARGE = Rule(
    "too_large",
    _LIMIT,
    False,
    "Send or request less data: split it into smaller parts.",
    r"""
    (payload|entity|request|body|content|message|response|result|output|packet) (is |was )?too (large|big)
    (file|image|upload|document|attachment) (is |was )?too (large|big); exceed\w* ~ (size|bytes|\d ?[kmg]i?b)\b
    size ~ exceed; larger than (the )?(max|allowed|limit); argument list too long; e2big; efbig; emsgsize; maxbuffer
    packet bigger than; too many sql variables; result window is too large
    (文件|请求体?|图片|数据|附件)~(过大|太大); 大小~超
    """,
)
DAILY_QUOTA = Rule(
    "quota_exhausted",
    _LIMIT,
    False,
    "Wait until the daily or monthly quota resets, or ask the user to raise it.",
    r"(limit|exceed|quota|requests|tokens) ~ per[ -](day|month); (今日|每日|当日|本月|日调用)~(上限|限额|超)",
)
# Providers word a limit per minute as a quota, and append billing advice to it.
SHORT_QUOTA = Rule(
    "rate_limit",
    _LIMIT,
    True,
    _SLOW_DOWN,
    r"""
    (quota|limit|exceed) ~ per[ -](min|second|sec\b); (requests|tokens) per min; quota[\s\S]{0,600}retry in [\d.]+m?s
    每(分钟|秒)~(上限|限制|超)
    """,
)
QUOTA = Rule(
    "quota_exhausted",
    _LIMIT,
    False,
    _TOP_UP,
    r"""
    (?<!disk )quota ~ (exceeded|exhausted|reached|used up|depleted|not enough|insufficient)
    (exceed\w*|exhausted|reached|out of|insufficient|over|used) (\w+ ){0,4}quota; credit balance; payment required
    check your ~ billing; insufficient (\w+ )?(credits?|balance|funds)
    (out of|no|not enough|more) (\w+ )?(credits|searches)\b
    (credits?|balance) ~ (too low|exhausted|depleted|insufficient|used up|not enough|run out); negative balance
    (billing|spend\w{0,5}|usage|budget|plan|monthly|daily|weekly|credit|trial) (\w+ ){0,2}(limit|cap)\b
    budget ~ exceeded
    free (tier|trial|plan) ~ (exhausted|ended|expired|used); arrear; overdue; (top up|recharge) your
    used all ~ credits
    (余额|额度|配额|积分|点数|次数|资源包)~(不足|用[尽完光]|耗尽); 欠费; 充值; 超[出过]~(配额|额度)
    """,
)
RATE = Rule(
    "rate_limit",
    _LIMIT,
    True,
    _SLOW_DOWN,
    r"""
    rate[ -]?limit; too many (\w+ )?(requests|calls|attempts|tokens); throttl; slow down; rate exceeded
    abuse detection; request (rate|limit) ~ (large|high|exceeded|reached); requests? too (quickly|fast|frequent)
    resource (has been )?exhausted; throughput exceeded; concurren\w+ ~ (limit|exceed); flood (wait|control)
    (qps|rpm|tpm) ~ (limit|exceed); toomanyrequests; wait a (few|moment|while) ~ (again|retry); wait of \d+ seconds
    cooling down; (frequency|call) limit; freq out of limit
    频繁; 限流; 频率~(限|超|高|快); 速率限制; 并发~(上限|超|过高|限制); 请求~(过多|太多|过快|太快)
    """,
)
OVERLOADED = Rule(
    "overloaded",
    _LIMIT,
    True,
    "Wait a minute for the service to recover, or switch to another model or endpoint.",
    r"""
    experiencing ~ (traffic|volume|load)
    overloaded(?! function); (server|service|system|model) (is )?(too |currently )?busy
    (at|over|insufficient|no) (\w+ )?capacity; capacity (exceeded|exhausted); (high|heavy) (demand|load)
    queue is full; too many (connections|clients); connection slots; max\w* (number of )?(clients|connections)
    pool ~ (exhausted|is full); pool limit; no (available|healthy) (accounts?|deployments?|workers?)
    繁忙; 负载~(饱和|过高|满); 过载; 拥挤; 连接数~(过多|上限); 访问量过大
    """,
)
MEMORY = Rule(
    "out_of_memory",
    _LIMIT,
    False,
    "Process the data in smaller batches, or give the process more memory.",
    r"""
    out of (\w+ )?memory; memory ?error; memory (exhausted|limit|allocation); cannot allocate; failed to allocate
    enomem; oom\b; oomkill; bad alloc; heap (space|limit); (not enough|insufficient|more system) memory; maxmemory
    paging file; exit\w* (with )?(code|status):? 137; ^killed$; \d killed\b; sigkill
    (内存|显存)~(不足|溢出|耗尽)
    """,
)
DISK = Rule(
    "disk_full",
    _LIMIT,
    False,
    "Free disk space or write to another volume.",
    r"""
    (table|volume|filesystem|mailbox|partition|drive) (\S+ )?is full
    no space left; disk (is )?full; enospc(?!: system limit); edquot; disk (quota|usage); out of (disk )?space
    (not enough|insufficient) (free |disk )?(space|storage); storage (is full|limit); enough free space
    (磁盘|空间|存储)~(不足|已满)
    """,
)
HANDLES = Rule(
    "os_limit",
    _LIMIT,
    None,
    "Close unused files and processes, or raise the limit with `ulimit`.",
    r"""
    too many open files; e[mn]file\b; cannot (start|create) (a )?(new )?(native )?thread; cannot fork; file watchers
    resource temporarily unavailable; inotify ~ limit; no buffer space
    打开的文件过多; 句柄~(不足|耗尽)
    """,
)
# reach.py reads these as well: the database has undone the statement or its transaction.
DATABASE_LOCKED = Rule(
    "locked",
    _LIMIT,
    True,
    "Another transaction was in the way. Wait a moment, then run the same transaction again.",
    r"""
    database (table |schema )?is (locked|busy); sqlite (busy|locked); deadlock (detected|found|victim); was deadlocked
    lock wait timeout; due to lock timeout; lock request time out; lock not available; cannot obtain lock on
    cannot serialize access; serialization failure; restart(ing)? transaction; sqlstate\W{1,3}(40001|40p01|55p03)
    lock\(s\) cannot be acquired; snapshot isolation transaction aborted; resource busy and acquire with nowait
    """,
)
LOCKED = Rule(
    "locked",
    _LIMIT,
    True,
    "Wait for the other process to release its lock, then call again.",
    r"""
    (database|table|file|resource) is (locked|busy); deadlock; lock wait; lock timeout; ebusy
    resource busy; (cannot|failed to|error) (get|obtain|acquir\w+) (\w+ ){0,3}lock\b; used by another process
    another \w+ (process|operation) ~ (running|in progress)
    死锁; 被锁定; 另一个程序正在使用
    """,
)
PORT = Rule(
    "port_in_use",
    _LIMIT,
    None,
    "Choose another port, or ask the user to stop the process that holds this one.",
    r"address already in use; eaddrinuse; port ~ (in use|already allocated); only one usage of each socket; 端口~占用",
)
OTHER_LIMIT = Rule(
    "limit_exceeded",
    _LIMIT,
    None,
    "Ask for less than the limit that the error names, or ask the user to raise it.",
    r"""
    limit (\w+ ){0,2}(exceeded|reached); (exceed\w{0,5}|reached|hit) ~ (limit|maximum number)\b
    上限; 超限; 超[出过]~限制
    """,
)
