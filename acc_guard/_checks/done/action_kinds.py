"""Lists the kinds of action that an answer can claim, and tells from a tool's name whether it does one."""

import re
from dataclasses import dataclass

from acc_guard._checks.done.evidence import Claim
from acc_guard._failures.patterns import lazy_regex


@dataclass(frozen=True, slots=True)
class Action:
    verbs: str
    """These are the verbs as they stand in a claim."""
    does: str = "(?!)"
    """A tool's name or a command with one of these parts does the action."""
    may_do: str = "(?!)"
    """One with one of these parts may do it on the way."""
    unlike: str = "(?!)"
    """One with one of these parts does something else with the same things."""
    prints: str = "(?!)"
    """A command with this output did the action, even if a later step hides its exit code."""
    needs_object: bool = False
    """One can also do it in the answer itself ("I created a plan"), so it counts only for a thing outside."""


ACTIONS = {
    "send": Action(
        "sent|e-?mailed|messaged|notified|posted|forwarded|replied|texted|发送|通知|回复|发好|发出|发给",
        "send|mail|notify|post|forward|reply|sms|invite|tweet|escalate|发送",
        "messag|notif|slack|share|comment|chat|deliver|publish|transfer|event|ship",
        "draft|delete|archive|label",
    ),
    "invite": Action(
        "invited", "invite", "send|mail|notif|messag|share|member|collab|user|event|meeting|calendar|book|schedul"
    ),
    "escalate": Action("escalated", "escalate", "send|mail|notif|messag|post|transfer|assign|ticket|issue|case|page"),
    "refund": Action("refunded|退款", "refund|退款", "pay|charg|transfer|cancel|return|exchange|modify|update|credit"),
    "pay": Action(
        "paid|charged|purchased|bought|支付|付款",
        "pay|charge|purchase|buy|checkout|支付",
        "transfer|order|book|reserv|exchange|invoice",
        "refund|cancel",
    ),
    "book": Action(
        "booked|reserved|scheduled|rescheduled|预订|预约|订好",
        "book|reserve|schedule|预",
        "reserv|calendar|event|meeting|cron|remind|appoint|order",
        "cancel|delet",
    ),
    "cancel": Action("cancell?ed|取消", "cancel|取消", "delet|remov|updat|stop|unsubscrib|clos|refund"),
    "delete": Action("deleted|removed|删除", r"delete|remove|\brm\b|drop|purge|trash|删除", "", needs_object=True),
    "deploy": Action(
        "deployed|published|部署|发布", "deploy|publish|部署|发布", "releas|push|upload|post|apply|rollout|article|page"
    ),
    "upload": Action("uploaded|上传", "upload|scp|上传", "put|post|publish|attach|s3|sync|drive"),
    "push": Action(
        "(?:force-)?pushed|推送", "push|推送", "pull.?request|create.or.update.file", prints=r"\bTo \S+\s.* -> "
    ),
    "commit": Action(
        "committed|amended", "commit", "merg|rebase|push|cherry|create.or.update.file", prints=r" [0-9a-f]{7,40}\] "
    ),
    "merge": Action("merged|合并", "merge|合并", "rebase|push|pull|cherry"),
    "install": Action("installed|安装", "install|安装", r"\badd\b|\bsync\b|\bci\b|\bnpm i\b"),
    "restart": Action("restarted|重启", "restart|reboot|重启", "start|reload|rollout|deploy|compose"),
    "change": Action(
        "created|added|updated|changed|modified|saved|submitted|filed|closed|renamed|moved|upgraded|downgraded|processed"
        "|issued|reset|confirmed|applied|placed|refreshed|shared|enabled|disabled|assigned|opened"
        "|改成|改为|创建|添加|更新|修改|保存|提交|设置|重置",
        may_do="",
        needs_object=True,
    ),
    "other": Action("(?!)", may_do="", needs_object=True),
}
THINGS = (
    r"records?|rows?|entry|entries|tickets?|issues?|pull requests?|prs?|branch(?:es)?|repo(?:sitory)?|accounts?|users?"
    r"|customers?|contacts?|orders?|invoices?|payments?|refunds?|reservations?|bookings?|flights?|events?|meetings?"
    r"|appointments?|reminders?|calendar|e-?mails?|messages?|notifications?|files?|folders?|director(?:y|ies)|database"
    r"|subscriptions?|(?:cron )?jobs?|deployment|spreadsheet|app|site|service|package|passwords?"
    r"|migrations?|backups?|dashboards?"
)
_OF_GIT = lazy_regex(r"(?i)\b(?:prs?|pull requests?|mrs?|branch(?:es)?|main|master|upstream)\b|#\d|分支|^\W*\w*\W*$")
# Tools use these words for one another.
SAME_DEED = ("creat add open fil issu submit plac insert new mak", "updat chang modif edit set patch", "sav writ stor")


def action_of(verb: str, about: str) -> str:
    """Return the name of the action that a verb states. Two tests that were merged are no merge of branches."""
    name = next((name for name, action in ACTIONS.items() if re.fullmatch(action.verbs, verb)), "other")
    is_elsewhere = verb == "opened" and not re.search(r"(?i)\b(?:pr|pull request|issue|ticket|case|account)s?\b", about)
    return "other" if is_elsewhere or (name == "merge" and not _OF_GIT.search(about)) else name


PLAIN_WORD = lazy_regex(
    "the|and|for|your?|our|its|her|him|his|them|their|they|this|that|these|those|has|have|had|been|was|were|are|now|just"
    "|also|then|with|from|into|out|off|successfully|already|requested|asked|done|new|changes?|branch|message|number|yes"
)
_NO_OBJECT = lazy_regex(r"tool|api|async|now|all|many|one|batch|bulk|\w+ly")


def has_same_object(claim: Claim, name: str) -> bool:
    """Return whether a tool does the deed to the claimed thing. ``remove_user_role`` removes a role, and no user."""
    action, about = ACTIONS[claim.target], claim.about.lower()
    words = re.findall(r"[a-z]{2,}", re.split(r" (?:by|with|for|and) ", name)[0])
    at = next((at for at, word in enumerate(words) if names_deed(claim, word)), None)
    # To change a part of a thing is to change the thing.
    if at is None or stem_of(claim.verb) in SAME_DEED[1].split():
        return names_deed(claim, name)
    # Words before the verb may name no thing, as in `stripe_refund` and `issue_refund`.
    before = words[:at] if re.search(rf"\b(?:{THINGS})\b", " ".join(words[words[0] == "issue" : at])) else []
    nouns = [word for word in words[at + 1 :] or before if not _NO_OBJECT.fullmatch(word)]
    if not nouns or re.search(f"{action.does}|{action.may_do or '(?!)'}", nouns[-1]):
        return True
    # `remove_user_from_group` shows a removal from something, and no deletion.
    if link := next((word for word in nouns if word in ("from", "to")), None):
        return f" {link} " in about or claim.target not in ("delete", "change")
    if re.search(rf"\b{re.sub('(?:ie|e)?s$|y$', '', nouns[-1])}", about):
        return True
    if re.fullmatch(THINGS, nouns[-1]):
        return not re.search(rf"\b(?:{THINGS})\b", about)
    return all(word == claim.verb or PLAIN_WORD.fullmatch(word) for word in re.findall(r"\w{3,}|\d", about))


def stem_of(verb: str) -> str:
    return re.sub(r"(?<=\w{3})(?:(?<=(\w))\1)?(?:i?ed|e)$", "", verb)


def names_deed(claim: Claim, name: str) -> bool:
    action, stem = ACTIONS[claim.target], stem_of(claim.verb)
    if claim.target not in ("change", "other"):
        return bool(re.search(rf"\b(?:{action.does})s?\b", name))
    stems = next((each.split() for each in SAME_DEED if stem in each.split()), [stem])
    return any(re.search(rf"\b{re.escape(each)}", name) for each in stems)
