"""The service could not be reached, or did not answer."""

from acc_guard._failures.phrases import HOST, Rule
from acc_guard._records.failure import Category

# Limits of a service, a model or the machine.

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


# The service could not be reached, or did not answer.

_NETWORK = Category.NETWORK_OR_REACHABILITY
_TEST = "Test that the host is reachable from here, and check the proxy and no_proxy settings."
_TEST_HOST = "Test that `{}` is reachable from here, and check the proxy and no_proxy settings."

# reach.py reads these two as well: both say that no connection was made.
DNS_PHRASES = r"""
    name or service not known; nodename nor servname; getaddrinfo; gaierror; enotfound; no such host; name resolution
    (cannot|failed to) resolve (the )?(host|proxy|address|dns); name not resolved; unknown ?host(?! key); nxdomain
    dns (error|lookup|resolution|query|probe); no address associated; cannot translate host name; eai again
    remote name cannot be resolved
    (域名|dns)~(解析|失败|错误); 无法解析~(主机|域名|地址)
"""
REFUSED_PHRASES = r"""
    connection (was )?refused; econnrefused; actively refused; refused (to connect|the connection)
    connect call failed; failed to establish a new connection; all connection attempts failed; no route to host
    e(host|net)unreach; (network|host|address) (is )?unreachable
    cannot connect to (the )?(host|server|docker|\w+ server); winerror 10061; connection to the server ~ was refused
    拒绝连接; 连接被拒; 积极拒绝; (网络|主机)不可达; 无法建立连接
"""

REGION = Rule(
    "region_blocked",
    _NETWORK,
    False,
    "Use a provider or an endpoint that serves this region.",
    r"""
    (country|territory|user location) ~ not supported; unsupported (country|location); geo[ -]?(block|restrict)
    not (\w+ )?(available|supported|allowed) (in|from) (your|unsupported) (\w+ )?(countr|region|location)
    (unavailable|blocked|restricted) (in|from) (your|this) (countr|region|location)
    (restricted|banned|blocked) (the )?(country|region|location); for legal reasons
    (地区|国家|区域)~(不支持|不可用|限制|无法); 不支持~(地区|国家)
    """,
)
TLS = Rule(
    "tls",
    _NETWORK,
    False,
    "Check the URL's scheme and the server's certificate, and install the CA bundle that it needs.",
    r"""
    certificate (verif|has expired|is not (yet )?(valid|trusted)|signed by unknown|problem|chain|is valid for|expired)
    self[ -]signed; local issuer; x509; pkix; err (cert|ssl|tls); cert (has expired|verification)
    wrong version number; verify (the first|leaf); hostname mismatch; trust relationship; (sslv3|tlsv1\d?) alert
    handshake failure; unknown issuer
    证书~(失败|过期|无效|错误|不受信任)
    """,
)
PROXY = Rule(
    "proxy",
    _NETWORK,
    None,
    "Check that the proxy in HTTPS_PROXY is running, or add the host to no_proxy.",
    r"""
    proxy ?error; (connect to|resolve) (the )?proxy; proxyconnect; proxy connection
    tunnel(ing)? (connection|socket|failed); from proxy after connect; socks\d? ~ (error|fail)
    代理~(失败|错误|无法|不可用)
    """,
)
TEMPORARY_DNS = Rule("dns", _NETWORK, True, _TEST, "temporary failure (in name|resolving); eai again", HOST, _TEST_HOST)
DNS = Rule(
    "dns",
    _NETWORK,
    None,
    "Check the spelling of the host name, then DNS and the proxy settings.",
    DNS_PHRASES,
    HOST,
    "Check the spelling of the host `{}`, then DNS and the proxy settings.",
)
REFUSED = Rule(
    "connection_refused",
    _NETWORK,
    True,
    "Start the service, or correct its host and port.",
    REFUSED_PHRASES,
    HOST,
    "Start the service on `{}`, or correct its host and port.",
)
SLOW_COMMAND = Rule(
    "command_timeout",
    _NETWORK,
    None,
    "Give the command less work or a longer timeout, and make sure that it waits for no input.",
    r"""
    timeout expired: command; (command|process|script|execution|task) (§ )?timed out; statement timeout
    execution time ~ exceeded; exit\w* (with )?(code|status):? 124
    (命令|执行)超时
    """,
)
TIMEOUT = Rule(
    "timeout",
    _NETWORK,
    True,
    _TEST,
    r"""
    timed[ -]?out; e(socket)?timedout
    time-?out (error|exception|expired|exceeded|occurred|after|while|was reached|reached|waiting|awaiting)
    (read|write|connect|connection|request|socket|gateway|pool|i/o) time-?out(?! must|=)
    (operation|handshake|upstream|response|navigation) time-?out(?! must|=); timeout (of )?\d+ ?m?s exceeded
    deadline (exceeded|expired); did not (\w+ )?respond; (due to|because of) (a )?timeout; took too long
    no response (from|within|after); winerror 10060
    超时(?!时间|参数|设置); (没有|无|未)响应
    """,
    HOST,
    _TEST_HOST,
)
DROPPED = Rule(
    "connection_lost",
    _NETWORK,
    True,
    _TEST,
    r"""
    connection (was |has been |is )?(reset|aborted|closed|lost|broken|dropped|terminated|interrupted|ended|died)
    reset by peer; econn(reset|aborted); epipe\b; broken pipe; socket (hang up|closed|disconnected); forcibly closed
    winerror 1005[34]; (server|remote|peer|client|stream) (end |host )?(disconnected|closed|hung up)
    closed (the )?connection; lost connection; incomplete (read|chunked|message body); empty (reply|response) from
    err empty response; chunked encoding; premature; server has gone away; early eof
    unexpected eof(?! while (looking|parsing)); eof (occurred|detected); §: eof$; goaway; unexpected eof while reading
    other side closed; stream (error|reset|ended|was not closed); rst stream; transfer closed; remote protocol error
    payload is not completed; read error; (recv|send) failure; communications link failure
    websocket ~ (clos|fail|error|disconnect); (closed|code):? \(?1006; abnormal closure; no close frame
    type error: terminated
    连接~(重置|中断|断开|关闭|丢失); 强迫关闭; 断开连接; 断连
    """,
    HOST,
    _TEST_HOST,
)
UNAVAILABLE = Rule(
    "service_unavailable",
    _NETWORK,
    True,
    "Wait a few minutes for the service to recover, or use another endpoint.",
    r"""
    bad gateway; (service|server|temporarily|currently) (is )?(unavailable|not available|down); no healthy upstream
    upstream (connect |request )?(error|failed); (under|for|scheduled) maintenance
    system is (starting up|shutting down); (code|status) ?[=:.]? ?unavailable; 14 unavailable
    服务~(不可用|维护); 网关~(错误|异常); 上游~(错误|异常|失败); 维护中
    """,
)
MAIL_DEFERRED = Rule("mail_deferred", _NETWORK, True, "Wait a few minutes: the mail server asks for a later attempt.")
UNREACHABLE = Rule(
    "unreachable",
    _NETWORK,
    True,
    _TEST,
    r"""
    (connection|connect|network|socket|transport|ssl|tls) ?(error|fail|issue|problem|exception); fetch failed
    net::err; (cannot|failed to|error) (connect|reach|establish); failed to fetch$; unreachable(?! code); dial tcp
    offline; network is down; handshake; max retries exceeded; error sending request
    no (internet|network|servers? available); not connected; (error|failed|exception|fatal):? (\w+ )?timeout\b
    ^timeout\b:?( §)?$
    网络~(错误|异常|故障|失败|不通); 连接~(失败|错误|异常); 无法(连接|访问)
    """,
    HOST,
    _TEST_HOST,
)
