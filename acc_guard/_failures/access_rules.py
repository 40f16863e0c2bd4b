"""Credentials, permissions and the set-up of the machine."""

from acc_guard._failures.phrases import VARIABLE, WORD, Rule
from acc_guard._records.failure import Category

# Walls that only a person at a browser can pass.

_WALL = Category.UI_LOGIN_WALL

CAPTCHA = Rule(
    "captcha",
    _WALL,
    False,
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
SECOND_FACTOR = Rule(
    "second_factor",
    _WALL,
    False,
    "Ask the user to complete the second sign-in step, then call again.",
    r"""
    (two|2|multi|second)[ -]?(factor|step verif); [2m]fa\b; [et]?otp\b; one[ -]time (pass|code|pin); authenticator
    (verification|security|sms|login|\d-digit|six-digit) code; code ~ sent to your; approve ~ (sign|log)[ -]?in
    (more|additional|another) (\w+ )?factors?\b; additional (verification|authentication) ~ required; step-up auth
    (touch|insert|tap) your ~ key; passkey; duo push; device (verification|approval); session password needed
    (二次|两步|双重|双因素|多因素|短信)(身份)?(验证|认证); 动态(口令|码|密码)
    """,
)
NO_BROWSER = Rule(
    "browser_not_attached",
    _WALL,
    False,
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
LOGIN = Rule(
    "login_required",
    _WALL,
    False,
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


# Credentials, permissions and the set-up of the machine.

_CONFIG = Category.AUTH_OR_CONFIG
_KEY = (
    r"(api[ -]?key|access key|secret key|subscription key|app ?(key|id|secret)|client secret|credentials?"
    r"|(?<!unexpected )token)"
)

MISSING_VARIABLE = Rule(
    "missing_variable",
    _CONFIG,
    False,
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
MISSING_CREDENTIALS = Rule(
    "missing_credentials",
    _CONFIG,
    False,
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
BAD_TOKEN = Rule(
    "bad_credentials",
    _CONFIG,
    False,
    "Check which configuration is active, and that its token is current and has the scope for this call.",
    rf"""
    (invalid|incorrect|wrong|bad|expired|revoked|malformed) (x-|\w+ ){{0,2}}{_KEY}\b(?! (count|limit|at position))
    {_KEY} (\w+ ){{0,6}}(invalid|incorrect|expired|revoked|not valid|disabled|rejected|no longer valid|leaked)
    """,
)
BAD_CREDENTIALS = Rule(
    BAD_TOKEN.cause,
    _CONFIG,
    False,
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
EXECUTION_POLICY = Rule(
    "execution_policy",
    _CONFIG,
    False,
    "Ask the user to allow this script under PowerShell's execution policy.",
    r"execution[ _]polic; running scripts is disabled; not digitally signed; 禁止运行脚本",
)
PERMISSION = Rule(
    "permission_denied",
    _CONFIG,
    False,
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
MISSING_MODULE = Rule(
    "missing_module",
    _CONFIG,
    False,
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
CONFIGURATION = Rule(
    "bad_configuration",
    _CONFIG,
    False,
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
UNAUTHORIZED = Rule(
    BAD_CREDENTIALS.cause, _CONFIG, False, BAD_CREDENTIALS.action, r"unauthori[sz]ed; log[io]n (error|denied)"
)
FORBIDDEN = Rule(
    PERMISSION.cause, _CONFIG, False, PERMISSION.action, r"forbidden; permission ?error; not permitted; denied\b"
)
