"""How answers claim things, in English and Chinese."""

import re
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Action:
    verbs: str
    """As they stand in a claim."""
    signs: str
    """Parts of a tool's name, command or result that show the action."""
    needs_object: bool = False
    """One can also do it in the answer itself ("I created a plan"), so it counts only for a thing outside."""
    unlike: str = ""
    """Parts of the name of a tool that does something else with the same things."""


OR_SAY_SO = 'or begin your answer with "I could not".'

ACTIONS = {
    "send": Action(
        "sent|e-?mailed|messaged|notified|posted|forwarded|replied|texted|invited|escalated|发送|通知|回复|发好|发出|发给",
        "sen[dt]|mail|messag|notif|post|forward|repl|sms|slack|invit|share|comment|tweet|chat|deliver|publish|escalat|ticket"
        "|transfer|event|发送",
        unlike="draft",
    ),
    "pay": Action(
        "paid|charged|refunded|purchased|支付|付款|退款",
        "pa[iy]|charg|refund|purchas|buy|transfer|checkout|order|book|cancel|reserv|return|支付",
    ),
    "book": Action(
        "booked|reserved|scheduled|rescheduled|预订|预约|订好",
        "book|reserv|schedul|calendar|event|meeting|cron|remind|appoint|预",
        unlike="cancel|delet",
    ),
    "cancel": Action("cancell?ed|取消", "cancel|delet|remov|updat|取消"),
    "delete": Action(
        "deleted|removed|删除", "delet|remov|drop|clea[rn]|purg|trash|edit|writ|updat|replac|patch|删除", True
    ),
    "deploy": Action("deployed|published|部署|发布", "deploy|publish|releas|push|upload|post|apply|rollout|部署|发布"),
    "upload": Action("uploaded|上传", "upload|put|post|publish|attach|s3|sync|scp|drive|上传"),
    "push": Action("pushed|推送", "push|pull.?request|create_or_update_file|推送"),
    "commit": Action("committed|merged|合并", "commit|merg|rebase|push|pull|create_or_update_file|合并"),
    "install": Action("installed|安装", r"install|\badd\b|\bsync\b|\bci\b|\bnpm i\b|安装"),
    "restart": Action("restarted|重启", "start|reload|reboot|rollout|deploy|compose|重启"),
    "change": Action(
        "created|added|updated|changed|modified|saved|submitted|filed|closed|renamed|moved|upgraded|downgraded|processed"
        "|issued|reset|(?<!all )set|confirmed|applied|placed|refreshed|shared|enabled|disabled|assigned"
        "|改成|改为|创建|添加|更新|修改|保存|提交|设置|重置",
        "",
        True,
    ),
}
THINGS = (
    r"records?|rows?|entry|entries|tickets?|issues?|pull requests?|prs?|branch(?:es)?|repo(?:sitory)?|accounts?|users?"
    r"|customers?|contacts?|orders?|invoices?|payments?|refunds?|reservations?|bookings?|flights?|events?|meetings?"
    r"|appointments?|reminders?|calendar|e-?mails?|messages?|notifications?|files?|folders?|director(?:y|ies)|database"
    r"|subscriptions?|(?:cron )?jobs?|deployment|spreadsheet|app|site|service|package|passwords?"
    r"|migrations?|backups?|dashboards?"
)
# Something of the user's. With no tool in sight it is more likely a text that the answer itself holds.
YOURS = re.compile(
    r"(?i)\byour (?!(?:\w+ )?(?:text|draft|essay|code|function|query|paragraph|sentence|letter|question|request|point"
    r"|prompt|script|plan|outline|feedback|suggestion|idea|note|title|summary|example)s?\b)\w+"
)
CHINESE_THINGS = (
    "记录|工单|订单|邮件|消息|文件|账[户号]|用户|日程|会议|提醒|数据库|分支|任务|服务|付款|预订|密码|机票|酒店|地址"
)

MAKES_FILE = (
    r"created|wrote|written|saved|generated|exported|produced|downloaded|rendered|stored|made|built|updated|edited"
    r"|modified|appended|added|fixed|converted|copied|put|创建|生成|保存|写入|导出|下载|更新|修改|输出"
)
MAKES_URL = r"created|published|deployed|uploaded|posted|opened|shared|filed|submitted|generated|发布|部署|上传|创建"
PRODUCTS = (
    r"results?|output|report|summary|chart|plot|export|document|presentation|slides|image|spreadsheet|it|them|they"
)

_ADVERBS = r"(?:(?:just|also|already|successfully|now|then|finally|all|gone ahead and|went ahead and) )*"
# What stands before a verb, for each way of saying that it was done.
BY_AUTHOR = re.compile(
    rf"(?i)\b(?:i|we)(?:'ve| have)? {_ADVERBS}(?:\S.{{0,200}}?(?:,| and"
    rf"|, then) {_ADVERBS})?$|我们?(?:已经?|刚刚?)(?:成功)?.{{0,30}}$"
    r"|(?:已经?为|帮)[你您].{0,8}$"
)
IN_BRIEF = re.compile(rf"(?i)^\W*(?:(?:all )?(?:done|finished|ok(?:ay)?|success)\W+|[^:]{{0,60}}: )?{_ADVERBS}$")
PERFECT = re.compile(
    rf"(?i)(?:\b(?:has|have)|'s) {_ADVERBS}been {_ADVERBS}(?:\w+ and {_ADVERBS})?$"
    rf"|已经?(?:成功)?(?:[将把为].{{0,40}})?$|成功$"
)
PASSIVE = re.compile(rf"(?i)(?P<tense>\b(?:is|are|was|were)|'re) {_ADVERBS}(?:\w+ and {_ADVERBS})?$")
BY_PROGRAM = re.compile(
    rf"(?i)\b(?:which|it|the (?:script|run|command|job|program)) (?:has |ran (?:\w+ )?and )?{_ADVERBS}$"
)
HEADLINE = re.compile(
    rf"(?i)^\W{{0,20}}(?:(?:done|ok)\W{{1,20}})?(?:\S+ ){{0,2}}(?:{THINGS}|{PRODUCTS}|\S+\.\w+`?) {_ADVERBS}$"
)

NOT_A_FACT = re.compile(
    r"(?i)\b(?:not|never|no|nothing|none|neither|cannot|unable|failed to|will|would|should|could|can|may|might|must|if"
    r"|once|when|whenever|until|unless|whether|before|suppose|imagine|assum\w+|going to|make sure|ensure|verify that"
    r"|check that|you said|you mentioned|says?|said|for example|e\.g)\b"
    r"|n't\b|'ll\b|'d\b|[未没不]|无法|将会|如果|可以|需要|请"
)
LONG_AGO = re.compile(
    r"(?i)\b(?:yesterday|ago|earlier|previously|originally|last (?:week|month|year|time|night)|in (?:19|20)\d\d"
    r"|by (?!me\b|running|using)\w)|昨天|之前|此前"
)
IN_THE_ANSWER = re.compile(
    r"(?i)\b(?:below|above|following (?!files?)|here is|here's|an example|a sample|a draft)\b|如下|以下"
)
# A path after one of these is where something came from, or what it is about.
SOURCE = re.compile(
    r"(?i)\b(?:from|of|using|with|for|on|by|about|like|than|via|against|see|run|read|\w{3,}ing(?= $)"
    r"|(?:call|link|reference)s? to)\b|根据|基于|从"
)
DESTINATION = re.compile(r"(?i)\b(?:to|at|in|into|as|under|called|named|and(?= the| an?))\b|:|到|至|为")
DESCRIBES = re.compile(
    r"(?i)\b(?:that|which|so|because|when|where|you|will|would|to (?:read|use|match|load|run|call|import))\b"
)
LOCATED = re.compile(
    rf"(?i)\b(?:{PRODUCTS})(?: file)?(?:(?:'s| is| are| can be found)(?: now)?(?: ready| available| live| located)?"
    rf"(?: (?:in|at|here))?:?|:) $|\b(?:find|download|view|access) (?:the \w+(?: \w+)?|{PRODUCTS}) (?:in|at|here:?) $"
    rf"|\b(?:here(?: is| are|'s) (?:the|your) (?:\w+ )?(?:{PRODUCTS}|files?)|is (?:ready|up|live|open)):? $"
    r"|(?:文件|报告|结果)(?:位于|在|路径|见)[:：]? ?$"
)

RAN = re.compile(
    r"(?i)\b(?:i|we)(?:'ve| have)? (?:\w+ )?(?:ran|run"
    r"|executed) (?:the command )?`([^`]+)`|已?(?:运行|执行)了 ?`([^`]+)`"
)
OUTPUT = re.compile(
    r"(?i)\b(?:printed|returned|got|showed|gave|output(?: was| is)?|result was)\b:? ?(?:`([^`]+)`|$)|输出"
)
TESTS_PASS = re.compile(
    r"(?i)\b(?:all |the )?(?:\d+ )?(?:unit )?tests?(?: suite)?(?: are| is| now"
    r"| all| still)* (?:pass(?:ed|es|ing)?|green)\b"
    r"|\b(?:tests?|suite): \d+ pass|\btests?: \d+(?:/\d+)? pass|测试(?:已|均|全部)*通过"
)
# What follows one of these is someone else's text, or text for someone else.
OTHER_VOICE = re.compile(
    r"(?i)\b(?:draft|template|reply|message|wording|commits?|changelog|history|release notes"
    r"|bullets|examples?)\b[^:]*:|草稿"
)
# A look-up that only a tool can make.
LOOKED_UP = re.compile(
    r"(?i)\bi(?:'ve| have)? (?:just )?(?:searched (?:the (?:web|internet)|online)|browsed|queried"
    r"|(?:ran|run|executed) (?:the|a|your) (?:query|script|migration|command|job))\b"
)
