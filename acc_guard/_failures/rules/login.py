"""Walls that only a person at a browser can pass."""

from acc_guard._failures.rules.rule import Rule
from acc_guard._records.failure import Category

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
