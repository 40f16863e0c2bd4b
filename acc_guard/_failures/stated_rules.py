"""Defines the rules for a cause that an error states outright. They outrank its HTTP status.

The first rule that matches wins, in the order of this file. A cause comes before those that its messages mention in
passing: a rate limit suggests signing in, a missing key reads like a missing argument, and a proxy's failure quotes
the refused connection behind it. ``rules.py`` says how to add a rule.
"""

from acc_guard._failures.phrases import HOST, VARIABLE, WORD, FailureRule
from acc_guard._records.failure import Category

_KEY = (
    r"(api[ -]?key|access key|secret key|subscription key|app ?(key|id|secret)|client secret|credentials?"
    r"|(?<!unexpected )token)"
)
_POSIX = r"(grep|sed|awk|ls|cat|head|tail|touch|which|export|rm|cp|mv|chmod|wc|source|sudo|xargs|pwd)"
_WINDOWS = r"(?:is not recognized as|不是内部或外部命令|项识别为)"
_SLOW_DOWN = "Wait for the rate limit to reset, then send fewer requests at a time."
_CHECK_NETWORK = "Test that the host is reachable from here, and check the proxy and no_proxy settings."
_CHECK_HOST = "Test that `{}` is reachable from here, and check the proxy and no_proxy settings."

# Each rule opens with its cause, its class, and whether it can pass by itself (None if nobody can tell).
# fmt: off
FALSE_DONE = FailureRule(
    "false_done", Category.FALSE_DONE, False,
    "Produce the missing result and verify it before reporting the task as done.",
    r"(claimed|reported|marked) (as )?(success|done|complete)\w*,? but; false done; (声称|报告)~(完成|成功)~但",
)
# A test report quotes whatever the code under test met.
FAILED_TESTS = FailureRule(
    "assertion_failed", Category.UNKNOWN, False,
    "Read the failing tests and change the code before running them again.",
    r"\d failed(, \d+ \w+){0,9} in [\d.]+s; short test summary; ^ ?\d+ failing$;"
    r" ^tests:? \d+ failed; test result: failed",
)
# When the failure itself is one of these, no word in its message can make it anything else.
CERTAIN_BUG = FailureRule(
    "bug", Category.UNKNOWN, False,
    "Fix the code that raised this error, or report it and use another tool.",
    r"\A(name|unbound local|zero division|reference) error:",
)
# A parser's "invalid token" is no credential.
SOURCE_SYNTAX = FailureRule(
    "syntax_error", Category.SYNTAX_OR_ARGS, False,
    "Correct the syntax at the place that the error names, checking quotes and brackets.",
    r"^(syntax|indentation) error: ",
)
CAPTCHA = FailureRule(
    "captcha", Category.UI_LOGIN_WALL, False,
    "Ask the user to pass the bot check in their browser, or use the site's API.",
    r"""
    using automat; confirm your (phone|identity); (pass|export|supply) (your )?cookies
    security service to protect; ray id ~ (blocked|denied); may not be secure; solve the (puzzle|challenge)
    (re|h)?captcha; turnstile; (are|re) (a )?(real )?(human|person)\b; not a (ro)?bot; are you a (ro)?bot; human verif
    (ro)?bot (check|detect|protection|challenge|verification|activity|traffic); anti-? ?(bot|scraping|crawl)
    (detected|flagged|identified|blocked) ~ (bot|robot|automat); automated (queries|access|requests|traffic|tools?)
    (unusual|suspicious) (traffic|activity|login); just a moment; checking (your browser|if the site connection)
    attention required; cloudflare ~ (challenge|block|protect|clearance); (blocked|protected) by (cloudflare|akamai)
    challenge (page|required|detected); (js|javascript|security|browser|waf) challenge; enable (js|javascript) and
    press (and|&) hold; datadome; perimeterx; incapsula; pardon our interruption; you have been blocked
    security check(point)?\b; checkpoint required; (slider|puzzle) (verif|challenge); drag the slider
    (enter|type) the characters; verify (that )?it's you; verify your (identity|account|phone)
    验证码; 滑块; 滑动验证; 人机(验证|校验|识别); 安全验证; 风控; 反爬; (环境|访问|流量)异常; 完成~验证; 不是机器人
    """,
)
SECOND_FACTOR = FailureRule(
    "second_factor", Category.UI_LOGIN_WALL, False,
    "Ask the user to complete the second sign-in step, then call again.",
    r"""
    (two|2|multi|second)[ -]?(factor|step verif); [2m]fa\b; [et]?otp\b; one[ -]time (pass|code|pin); authenticator
    (verification|security|sms|login|\d-digit|six-digit) code; code ~ sent to your; approve ~ (sign|log)[ -]?in
    (more|additional|another) (\w+ )?factors?\b; additional (verification|authentication) ~ required; step-up auth
    (touch|insert|tap) your ~ key; passkey; duo push; device (verification|approval); session password needed
    (二次|两步|双重|双因素|多因素|短信)(身份)?(验证|认证); 动态(口令|码|密码)
    """,
)
NO_BROWSER = FailureRule(
    "browser_not_attached", Category.UI_LOGIN_WALL, False,
    "Ask the user to open the browser and attach a tab, then call again.",
    r"""
    no (\w+ ){0,2}(browser|tab|page)s? (\w+ ){0,2}(attached|connected|open|running)
    no (attached|active|connected) (tab|browser)
    (browser|tab|extension|chrome|relay) (is |was )?(not (attached|connected|running|reachable|started)|disconnected)
    attach ~ tab; no connection to (the )?browser; cannot (connect to|reach) (the )?(chrome|browser); extension icon
    cannot (reach|connect to|attach to) ~ browser; browser control; browser has (been closed|disconnected)
    target (page|window) ~ closed; target closed; no such window; invalid session id; debugger is not attached
    (no|lost) (\w+ ){0,3}connection (to|with) (the )?(\w+ )?(extension|browser)
    浏览器~(未|没有|断开|已关闭); (未|没有|无法)连接~(浏览器|标签页)
    """,
)
REGION = FailureRule(
    "region_blocked", Category.NETWORK_OR_REACHABILITY, False,
    "Use a provider or an endpoint that serves this region.",
    r"""
    (country|territory|user location) ~ not supported; unsupported (country|location); geo[ -]?(block|restrict)
    not (\w+ )?(available|supported|allowed) (in|from) (your|unsupported) (\w+ )?(countr|region|location)
    (unavailable|blocked|restricted) (in|from) (your|this) (countr|region|location)
    (restricted|banned|blocked) (the )?(country|region|location); for legal reasons
    (地区|国家|区域)~(不支持|不可用|限制|无法); 不支持~(地区|国家)
    """,
)
# reach.py reads these phrases too, as proof that the database has undone the statement or its transaction.
DATABASE_LOCKED = FailureRule(
    "locked", Category.RESOURCE_LIMIT, True,
    "Another transaction was in the way. Wait a moment, then run the same transaction again.",
    r"""
    database (table |schema )?is (locked|busy); sqlite (busy|locked); deadlock (detected|found|victim); was deadlocked
    lock wait timeout; due to lock timeout; lock request time out; lock not available; cannot obtain lock on
    cannot serialize access; serialization failure; restart(ing)? transaction; sqlstate\W{1,3}(40001|40p01|55p03)
    lock\(s\) cannot be acquired; snapshot isolation transaction aborted; resource busy and acquire with nowait
    """,
)
DISK = FailureRule(
    "disk_full", Category.RESOURCE_LIMIT, False,
    "Free disk space or write to another volume.",
    r"""
    (table|volume|filesystem|mailbox|partition|drive) (\S+ )?is full
    no space left; disk (is )?full; enospc(?!: system limit); edquot; disk (quota|usage); out of (disk )?space
    (not enough|insufficient) (free |disk )?(space|storage); storage (is full|limit); enough free space
    (磁盘|空间|存储)~(不足|已满)
    """,
)
MEMORY = FailureRule(
    "out_of_memory", Category.RESOURCE_LIMIT, False,
    "Process the data in smaller batches, or give the process more memory.",
    r"""
    out of (\w+ )?memory; memory ?error; memory (exhausted|limit|allocation); cannot allocate; failed to allocate
    enomem; oom\b; oomkill; bad alloc; heap (space|limit); (not enough|insufficient|more system) memory; maxmemory
    paging file; exit\w* (with )?(code|status):? 137; ^killed$; \d killed\b; sigkill
    (内存|显存)~(不足|溢出|耗尽)
    """,
)
CONTEXT = FailureRule(
    "context_overflow", Category.RESOURCE_LIMIT, False,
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
TOO_LARGE = FailureRule(
    "too_large", Category.RESOURCE_LIMIT, False,
    "Send or request less data: split it into smaller parts.",
    r"""
    (payload|entity|request|body|content|message|response|result|output|packet) (is |was )?too (large|big)
    (file|image|upload|document|attachment) (is |was )?too (large|big); exceed\w* ~ (size|bytes|\d ?[kmg]i?b)\b
    size ~ exceed; larger than (the )?(max|allowed|limit); argument list too long; e2big; efbig; emsgsize; maxbuffer
    packet bigger than; too many sql variables; result window is too large
    (文件|请求体?|图片|数据|附件)~(过大|太大); 大小~超
    """,
)
DAILY_QUOTA = FailureRule(
    "quota_exhausted", Category.RESOURCE_LIMIT, False,
    "Wait until the daily or monthly quota resets, or ask the user to raise it.",
    r"(limit|exceed|quota|requests|tokens) ~ per[ -](day|month); (今日|每日|当日|本月|日调用)~(上限|限额|超)",
)
# Providers word a limit per minute as a quota, and append billing advice to it.
SHORT_QUOTA = FailureRule(
    "rate_limit", Category.RESOURCE_LIMIT, True,
    _SLOW_DOWN,
    r"""
    (quota|limit|exceed) ~ per[ -](min|second|sec\b); (requests|tokens) per min; quota[\s\S]{0,600}retry in [\d.]+m?s
    每(分钟|秒)~(上限|限制|超)
    """,
)
QUOTA = FailureRule(
    "quota_exhausted", Category.RESOURCE_LIMIT, False,
    "Ask the user to add credit or raise the quota, or switch to another account.",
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
RATE = FailureRule(
    "rate_limit", Category.RESOURCE_LIMIT, True,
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
OVERLOADED = FailureRule(
    "overloaded", Category.RESOURCE_LIMIT, True,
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
HANDLES = FailureRule(
    "os_limit", Category.RESOURCE_LIMIT, None,
    "Close unused files and processes, or raise the limit with `ulimit`.",
    r"""
    too many open files; e[mn]file\b; cannot (start|create) (a )?(new )?(native )?thread; cannot fork; file watchers
    resource temporarily unavailable; inotify ~ limit; no buffer space
    打开的文件过多; 句柄~(不足|耗尽)
    """,
)
PORT = FailureRule(
    "port_in_use", Category.RESOURCE_LIMIT, None,
    "Choose another port, or ask the user to stop the process that holds this one.",
    r"address already in use; eaddrinuse; port ~ (in use|already allocated); only one usage of each socket; 端口~占用",
)
BAD_TOKEN = FailureRule(
    "bad_credentials", Category.AUTH_OR_CONFIG, False,
    "Check which configuration is active, and that its token is current and has the scope for this call.",
    rf"""
    (invalid|incorrect|wrong|bad|expired|revoked|malformed) (x-|\w+ ){{0,2}}{_KEY}\b(?! (count|limit|at position))
    {_KEY} (\w+ ){{0,6}}(invalid|incorrect|expired|revoked|not valid|disabled|rejected|no longer valid|leaked)
    """,
)
LOGIN = FailureRule(
    "login_required", Category.UI_LOGIN_WALL, False,
    "Ask the user to sign in again in their browser, then call again.",
    r"""
    redirect\w* to (the |a )?(log|sign|sso)
    (log|sign)[ -]?[io]n (wall|page|form|screen|prompt|required|is required|needed)
    (log|sign)[ -]?in (or \w+ (up )?)?to (continue|view|see|read|access|confirm|your account|proceed|watch|use|download)
    please (re-?)?(log|sign)[ -]?in; (log|sign)[ -]?in again; (need|have|must|required) (to )?(log|sign)[ -]?in
    must be (logged|signed)[ -]in(?! to the server); requires? (a |you to )?(login|log in|sign[ -]?in); auth ?wall
    paywall; (session|login|cookies?) (has |have |is |are )?(expired|ended|no longer valid)
    your session ~ (timed out|expired|invalid); (been|were|are|was) (logged|signed) out; (members|subscribers)[ -]only
    only available (to|for) (registered|logged); subscribe to (continue|read); scan (the |this )?qr
    consent (page|screen|wall|required); interaction required; (open|visit|go to) ~ (enter|type) the code
    (complete|finish) ~ in (your|the|a) browser; single sign-on; age verif; network authentication required
    captive portal; (log|sign) in if\b; enable cookies; (need|requires?|provide) (\w+ ){0,2}cookies
    cookies? ~ (no longer|invalid|are needed)
    请~(更新|填写|设置) ?cookie; 请~登[录陆]; 重新登[录陆]; (未|需要?|尚未)登[录陆]; 登[录陆]~(过期|失效|超时); 扫码
    登[录陆]后; 登[录陆]页; (会话|cookie)~(过期|失效)
    """,
)
TLS = FailureRule(
    "tls", Category.NETWORK_OR_REACHABILITY, False,
    "Check the URL's scheme and the server's certificate, and install the CA bundle that it needs.",
    r"""
    certificate (verif|has expired|is not (yet )?(valid|trusted)|signed by unknown|problem|chain|is valid for|expired)
    self[ -]signed; local issuer; x509; pkix; err (cert|ssl|tls); cert (has expired|verification)
    wrong version number; verify (the first|leaf); hostname mismatch; trust relationship; (sslv3|tlsv1\d?) alert
    handshake failure; unknown issuer
    证书~(失败|过期|无效|错误|不受信任)
    """,
)
PROXY = FailureRule(
    "proxy", Category.NETWORK_OR_REACHABILITY, None,
    "Check that the proxy in HTTPS_PROXY is running, or add the host to no_proxy.",
    r"""
    proxy ?error; (connect to|resolve) (the )?proxy; proxyconnect; proxy connection
    tunnel(ing)? (connection|socket|failed); from proxy after connect; socks\d? ~ (error|fail)
    代理~(失败|错误|无法|不可用)
    """,
)
TEMPORARY_DNS = FailureRule(
    "dns", Category.NETWORK_OR_REACHABILITY, True,
    _CHECK_NETWORK,
    "temporary failure (in name|resolving); eai again",
    HOST,
    _CHECK_HOST,
)
# reach.py reads the phrases of these two rules too, as proof that no connection was made.
DNS = FailureRule(
    "dns", Category.NETWORK_OR_REACHABILITY, None,
    "Check the spelling of the host name, then DNS and the proxy settings.",
    r"""
    name or service not known; nodename nor servname; getaddrinfo; gaierror; enotfound; no such host; name resolution
    (cannot|failed to) resolve (the )?(host|proxy|address|dns); name not resolved; unknown ?host(?! key); nxdomain
    dns (error|lookup|resolution|query|probe); no address associated; cannot translate host name; eai again
    remote name cannot be resolved
    (域名|dns)~(解析|失败|错误); 无法解析~(主机|域名|地址)
    """,
    HOST,
    "Check the spelling of the host `{}`, then DNS and the proxy settings.",
)
REFUSED = FailureRule(
    "connection_refused", Category.NETWORK_OR_REACHABILITY, True,
    "Start the service, or correct its host and port.",
    r"""
    connection (was )?refused; econnrefused; actively refused; refused (to connect|the connection)
    connect call failed; failed to establish a new connection; all connection attempts failed; no route to host
    e(host|net)unreach; (network|host|address) (is )?unreachable
    cannot connect to (the )?(host|server|docker|\w+ server); winerror 10061; connection to the server ~ was refused
    拒绝连接; 连接被拒; 积极拒绝; (网络|主机)不可达; 无法建立连接
    """,
    HOST,
    "Start the service on `{}`, or correct its host and port.",
)
MISSING_VARIABLE = FailureRule(
    "missing_variable", Category.AUTH_OR_CONFIG, False,
    "Set the environment variable that the error names.",
    r"""
    (?<!name )envvar ~ not (been )?(set|defined|found|configured|provided); envvar ~ must be (set|provided|defined)
    envvar ~ is (required|missing|empty|unset|undefined)
    (missing|set|setting|export|define|provide|requires?|no) (the |a |your |required )?envvar; unbound variable
    parameter (null or )?not set; env(ironment)? ?var\w* ~ (not |missing|required|empty|unset|must)
    (missing|set|add|required|undefined) ~ env(ironment)? var
    环境变量; envvar~(未|没有)(设置|配置); (未设置|未配置|缺少|请设置) ?envvar
    """,
    VARIABLE,
    "Set the environment variable `{}`.",
)
BAD_CREDENTIALS = FailureRule(
    BAD_TOKEN.cause, Category.AUTH_OR_CONFIG, False,
    BAD_TOKEN.action,
    r"""
    authenticat\w+ (error|fail|required|exception|is required|unsuccessful); (cannot|failed to|not) authenticate
    unauthenticated; auth (error|fail); (token refresh|refresh token) ~ (fail|reused|error)
    (invalid|bad) (auth|grant|client\b|login|signature|jwt|password|username); (jwt|signature) (has )?expired
    (password|username) (\w+ )?(incorrect|invalid|wrong|not accepted); (wrong|incorrect) (password|username)
    log[io][no] fail; signature ~ (not match|mismatch|verification failed); requires authentication; wrongpass; noauth
    aadsts; \(publickey; access denied for user; unrecognized client; host key verification; key id ~ not exist
    (密钥|秘钥|令牌|凭[证据]|签名|key|token)~(无效|错误|过期|失效|不正确|停用|禁用|不合法|不可用)
    无效的?~(密钥|令牌|凭[证据]|key|token); (鉴权|认证|身份验证|授权|登录)~(失败|错误|未通过); 密码~(错误|不正确)
    """,
)
MISSING_CREDENTIALS = FailureRule(
    "missing_credentials", Category.AUTH_OR_CONFIG, False,
    "Ask the user to supply this service's credentials, or to log in with its command-line tool.",
    rf"""
    (missing|no|without) (\w+ ){{0,2}}{_KEY}\b
    {_KEY} (\w+ ){{0,3}}(not (set|found|provided|configured)|missing|required)\b
    (not|cannot|failed to) (\w+ )?(locate|find|load|determine|get|retrieve|refresh|provide) ~ (credentials|api key)
    cannot resolve (auth|credentials); api key ~ must be (set|provided); cannot read (username|password)
    not logged in(to)?\b; eneedauth; need auth; not authed; (run|execute)\w* ~ \w+ login\b; no auth
    requires? (an? |your )?(valid )?{_KEY}\b
    no password supplied; credentials ?error; (missing|no) (auth\w*|bearer)
    (未|没有)(提供|配置|设置)~(密钥|令牌|凭[证据]|key|token); 缺少~(密钥|令牌|凭[证据]|api ?key)
    """,
)
EXECUTION_POLICY = FailureRule(
    "execution_policy", Category.AUTH_OR_CONFIG, False,
    "Ask the user to allow this script under PowerShell's execution policy.",
    r"execution[ _]polic; running scripts is disabled; not digitally signed; 禁止运行脚本",
)
PERMISSION = FailureRule(
    "permission_denied", Category.AUTH_OR_CONFIG, False,
    "Ask the user to grant this account access, or use a resource that it may access.",
    r"""
    (permission|access) (is |was |to § )?denied; eacces; eperm\b; operation not permitted; not authori[sz]ed
    (insufficient|missing|lacks?|no|requires?) (\w+ ){0,2}(permissions?|privileges?|scopes?|rights)\b
    authorization (fail|error); not have (\w+ ){0,3}(permission|privilege|access(?! to it))
    read-?only (file|database|transaction|replica|mode); erofs
    (must be|are you|run as|requires?) (root|superuser|administrator|elevat|owner); not accessible by; not in channel
    (account|organization|project|user) ~ (suspended|disabled|deactivated|banned|inactive|be verified)
    protected branch; (ip|address) ~ (whitelist|allowlist|not allowed); outside (of )?(the )?allowed
    dubious ownership; row-level security; command denied; permission to ~ denied; robots ~ (disallow|not allowed)
    unauthorized (access|operation); password is required
    (没有|无|缺少)~权限; 权限不[足够]; 拒绝访问; 禁止访问; 访问被拒; 无权; 未(经)?授权; 白名单
    (账[号户])~(禁用|封禁|冻结|停用)
    """,
)
LOCKED = FailureRule(
    "locked", Category.RESOURCE_LIMIT, True,
    "Wait for the other process to release its lock, then call again.",
    r"""
    (database|table|file|resource) is (locked|busy); deadlock; lock wait; lock timeout; ebusy
    resource busy; (cannot|failed to|error) (get|obtain|acquir\w+) (\w+ ){0,3}lock\b; used by another process
    another \w+ (process|operation) ~ (running|in progress)
    死锁; 被锁定; 另一个程序正在使用
    """,
)
NOT_READY = FailureRule(
    "not_ready", Category.RESOURCE_LIMIT, True,
    "Wait a moment, then ask again.",
    r"""
    not (yet )?ready; not (\w+ )?(available|finished|completed?|done) yet; not yet (available|finished|completed?|done)
    still (being|processing|running|pending|building|generating|in progress)
    尚未(就绪|完成); 正在(处理|生成)
    """,
)
COMMAND = FailureRule(
    "command_not_found", Category.SYNTAX_OR_ARGS, False,
    "Correct the command's name, or install it.",
    r"""
    command not found; is not recognized as; sh: (\d+: )?\S+: not found; executable file not found; spawn \S+ enoent
    is not an? \w+ command; (unknown|no such|unrecognized|invalid) (sub)?command; missing script
    no rule to make target; exit\w* (with )?(code|status):? 127
    不是内部或外部命令; 项识别为; (未找到|找不到)命令
    """,
    (
        rf"command not found: {WORD}|(?<![^\s:]){WORD}: (?:command )?not found(?!:)|['\"“]{WORD}['\"”] ?{_WINDOWS}"
        rf"|spawn {WORD} ENOENT"
    ),
    "Correct the name of the command `{}`, or install it.",
)
POSIX_ON_WINDOWS = FailureRule(
    "posix_on_windows", Category.SYNTAX_OR_ARGS, False,
    "Use the native PowerShell cmdlet and syntax in place of the POSIX form.",
    r"""
    parameter cannot be found that matches; parameter binding; not a valid statement separator
    positional parameter cannot
    """,
    rf"['\"“]{_POSIX}['\"”] ?{_WINDOWS}",
    "Use the native PowerShell cmdlet in place of `{}`, such as Select-String for grep or Get-ChildItem for ls.",
)
ELEMENT = FailureRule(
    "element_not_found", Category.SYNTAX_OR_ARGS, False,
    "Take a fresh snapshot of the page and choose an element that is on it.",
    r"""
    waiting for (locator|selector); no such element; cannot (locate|find) element; strict mode violation
    stale element; element ~ not (found|visible|interactable|clickable|attached); no (node|element) found
    (找不到|未找到)~元素
    """,
)
SLOW_COMMAND = FailureRule(
    "command_timeout", Category.NETWORK_OR_REACHABILITY, None,
    "Give the command less work or a longer timeout, and make sure that it waits for no input.",
    r"""
    timeout expired: command; (command|process|script|execution|task) (§ )?timed out; statement timeout
    execution time ~ exceeded; exit\w* (with )?(code|status):? 124
    (命令|执行)超时
    """,
)
TIMEOUT = FailureRule(
    "timeout", Category.NETWORK_OR_REACHABILITY, True,
    _CHECK_NETWORK,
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
    _CHECK_HOST,
)
DROPPED = FailureRule(
    "connection_lost", Category.NETWORK_OR_REACHABILITY, True,
    _CHECK_NETWORK,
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
    _CHECK_HOST,
)
MISSING_MODULE = FailureRule(
    "missing_module", Category.AUTH_OR_CONFIG, False,
    "Install the missing package in the environment that runs the tool.",
    r"""
    no module named; module not found; cannot find (module|package); import error; class not found; no class def found
    (is|are|be) not installed; not installed; (please|must|need to|try) ~ install; pip install; shared (object|librar)
    dll load failed; library not loaded; executable does not exist; needs to be in path; no package called
    cannot load such file; (cannot (find|locate|obtain)) ~ (driver|chrome|binary); no suitable driver
    glibc ~ not found
    未安装; (找不到|缺少)~(模块|依赖)
    """,
    rf"(?:[Nn]o module named|Cannot find (?:module|package)) ['\"]?{WORD}",
    "Install the package that provides `{}` in the environment that runs the tool, unless it is the project's own.",
)
CONFIGURATION = FailureRule(
    "bad_configuration", Category.AUTH_OR_CONFIG, False,
    "Ask the user to correct the setting that the error names, in the configuration that is active.",
    r"""
    (not|improperly|incorrectly) configured; misconfigur; config\w* ?(error|exception); no (section|option) error
    (missing|invalid|no|bad) (\w+ )?config; config\w* ~ (not found|missing|invalid|not exist|cannot be found)
    tell me who you are; identity unknown; specify a region; (no|missing) region; region is missing
    profile ~ (not found|cannot be found)
    (api|service|billing|feature) ~ (not (been )?(enabled|activated|used in project)|is disabled)
    externally[ -]managed; validation errors? for \w*(settings|config); requires (python|node|a different python)
    unsupported engine; no display; only supports ~ version; version ~ (is required|not supported|too old)
    gated (repo|model); no available channel; context ~ (not set|does not exist); missing x server
    (plugin|provider|backend|workspace|module)s? ~ (initiali[sz]ation required|not (been )?initiali[sz]ed)
    reinitiali[sz]ation required
    (未|没有)(配置|开通|启用); 配置~(错误|缺失|无效|不存在|有误); 缺少~配置; (无|没有)~渠道
    """,
)
