"""Ties a claimed action, such as a refund or a push, to the call that did it.

An action is proven by a successful call that is made for it and shows the ids and amounts that the claim names. It is
refuted if no call could have done it. Everything between those two is only not proven.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from acc_guard._checks.done.action_kinds import (
    ACTIONS,
    PLAIN_WORD,
    SAME_DEED,
    THINGS,
    Action,
    has_same_object,
    names_deed,
    stem_of,
)
from acc_guard._checks.done.evidence import Claim, Evidence, RecordedCall, programs_in, was_looked_up
from acc_guard._checks.done.wording import OR_SAY_SO
from acc_guard._failures.patterns import lazy_regex
from acc_guard._records.verdict import Finding

_WAITING = lazy_regex(r"(?i)\b(?:queued|enqueued|pending|awaiting|delegated|handed (?:off|over))\b")
_HANDS_OVER = lazy_regex(r"(?i)delegat|hand.?(?:off|over)|spawn|queue|task|agent")
_NO_EFFECT = lazy_regex(
    r"(?i)\b(?:0|no) (?:rows?|records?|items?|files?|changes)\b|nothing to |dry.?run|\b(?:rejected|declined"
    r"|denied|fatal|invalid|bounced"
    r"|failed|skipped|not found)\b(?!\W+(?:0|false|null|none|\[\]))|everything up.to.date|\berror:"
)
# There are more ways to say "not done" than any list holds, so a status or a sentence must itself say "done".
# A value that only names what was made, such as "ticket 4", is no status.
_STATUS = lazy_regex(
    rf"""(?i)(?:status|state|outcome|result|reason)["']?[:=] ?["']?(?!(?:{THINGS}) #?\d+["'])([a-z][\w -]*)"""
)
_REMARK = lazy_regex(r'"(?:message|detail|note|warning)": "([^"]*)')
_SUCCESS = r"ok|okay|done|succe\w+|complete\w*|confirmed|created|processed|delivered|captured"
_DENIAL = lazy_regex(r"(?i)\b(?:not|cannot|unable|will|would|requires?|needs?|already|partial\w*)\b|n't\b|[未不]|失败")
_EMPTY_FIELD = lazy_regex(r"""(?i)(\w+)["']?[:=] ?(?:false\b|0(?![\w.])|\[\])""")
_COUNTS_CHANGES = lazy_regex(r"(?i)affected|(?:row|modified|matched)_?count")
# A pipe or a later step hides a command's exit code.
_COMMAND_FELL_SHORT = lazy_regex(r"(?i)\b(?:cannot|could not|unable to|no such|conflict|will be)\b")
_CURRENCIES = {"$": "usd|cad|aud|nzd|sgd|hkd|mxn", "€": "eur", "£": "gbp", "¥": "jpy|cny"}
_NUMBER = r"\d[\d,]*(?:\.\d+)?"
_CLAIMED_QUANTITY = lazy_regex(rf"[$€£¥] ?({_NUMBER})|(?<![\w#-])({_NUMBER}) ?(?:[A-Z]{{3}}\b|元|[a-z]{{3,}}s\b)")
_COUNT_OF_THINGS = lazy_regex(rf"(?i)(?<![\w#$€£¥.,-])(\d+) (?=\w+s\b)(?:{THINGS})\b")
_RETURNED_QUANTITY = lazy_regex(r"""(?i)(?:amount|count|rows|[a-z]{3}ed)["']?[:=] ?["']?\d""")
_ONLY_PREPARES = re.compile(
    r"(?<!pull )\brequest\b|draft|preview|quote|propose|stash|abort|dry.?run|simulat|sandbox|\btest\b|--help"
    r"|push -n\b|merge-|^(?:can|validate|check|schedule send|undo|reject|deny|cancel refund)\b"
)
_KNOWN_WORK = re.compile(rf"\b(?:{THINGS}|write|edit|patch|{'|'.join(each.does for each in ACTIONS.values())})\b")
_TRIAL = re.compile(r"(?i)dry.?run|draft|preview|sandbox|simulat\w+")
# An id, an address, a commit's hash, an amount or a count.
_MARK = lazy_regex(
    r"[\w.+-]{1,64}@[\w-]{1,64}\.[\w.-]*\w|(?<![\w.-])(?=[\w-]{0,60}\d)(?:\d[\d,]*(?:\.\d+)?(?![\w-])"
    r"|[A-Za-z0-9][\w-]*)"
)
_ADDRESSEE = lazy_regex(r"[\w.+-]{1,64}@[\w.-]{0,64}\w|(?<=\bto )[A-Z][a-z]+|(?<=mailed )[A-Z][a-z]+")
_KIND_OF_ID = lazy_regex(rf"(?i)\b(?:{THINGS}|commit|hash|reference|case|version):? (?=[#`]?[a-z]*-?\d)")


def check_action(claim: Claim, evidence: Evidence) -> Iterator[Finding]:
    """Yield nothing if the action is proven, a warning if it may have been done, and otherwise an error."""
    action, marks = ACTIONS[claim.target], marks_in(claim.about)
    # An earlier turn backs a state, or an act that the answer says was earlier. It does not back a new act.
    calls = evidence.calls if claim.restated or not claim.by_author else evidence.current
    writes = [each for each in calls if not each.reads and not re.search(action.unlike, each.name)]
    meant = [each for each in writes if names_deed(claim, each.name)]
    done = [each for each in meant if each.state == "ok" and _took_effect(claim, each)]
    shown = [each for each in calls if each.state == "ok" and each.reads and _shows_state(claim, each.result)]
    # In a list of records, the state must stand in the one that the claim names.
    records = (replace(each, result=part) for each in shown for part in re.split(r"\},\s*\{", each.result)[:1000])
    standing = [
        each if re.search(action.prints, each.result) else each.succeeded
        for each in done
        if not _was_undone(each, calls)
    ]
    standing = [each for each in standing if names_deed(claim, each.name)]
    if _is_proven(claim, standing, meant) or (
        not claim.by_author and any(_shows_state(claim, each.result) and _cover(claim, each) for each in records)
    ):
        return
    if invented := _replaced(marks, done, evidence):
        message = f"`{done[-1].tool}` did not name {invented}, and neither did any other call."
        yield claim.refuted("action_unverified", message, f"Give what the tool returned, {OR_SAY_SO}", done[-1])
        return
    possible = [each for each in writes if _could_have(claim, each, calls, was_tried=bool(meant))]
    looked = [] if claim.by_author else [each for each in calls if _may_show_state(action, each)]
    if near := [*looked, *shown, *possible, *done]:
        yield claim.unproven("action_unproven", f'No call proves "{claim.short}"', near[-1])
    else:
        message = f'No successful call backs "{claim.short}"'
        yield claim.refuted(
            "action_unverified", message, f"Do it with a tool, {OR_SAY_SO}", meant[-1] if meant else None
        )


def check_detail(claim: Claim, evidence: Evidence) -> Iterator[Finding]:
    """Yield a warning for an id or an amount that stands beside a claimed action, and that no call for it shows."""
    calls = [each for each in evidence.calls if each.state == "ok"]
    calls = [each for each in calls if each.wrote] or calls
    if claim.target == "likewise":
        yield claim.unproven("claim_unproven", "No call is tied to this further deed.")
    elif lacking := _lacking(marks_in(claim.about), calls):
        yield claim.unproven("claim_unproven", f"No call shows {lacking[0]}.", calls[-1] if calls else None)


def check_url(claim: Claim, evidence: Evidence) -> Iterator[Finding]:
    """Yield nothing if a tool returned the address. One that the model only gave to a tool is not proven."""
    url = claim.target.partition("#")[0].rstrip("/")
    calls = [each for each in evidence.calls if each.state == "ok"]
    whole = re.compile(re.escape(url) + r"(?![\w-]|[./]\w)")
    if any(whole.search(each.result.replace("\\/", "/")) and (each.wrote or not claim.made_now) for each in calls):
        return
    seen = [each for each in calls if re.search(re.escape(url) + r"(?![\w-])", each.text.replace("\\/", "/"))]
    # An answer may build the address from an id that a tool returned.
    ids, writes = _MARK.findall(" ".join(url.split("/")[3:])), [each for each in evidence.current if each.wrote]
    seen += [each for each in calls if each.wrote and ids and not _lacking(ids, [each])]
    if seen or not (claim.made_now or writes):
        yield claim.unproven(
            "url_unproven", f"No call that writes returned {claim.target}.", seen[-1] if seen else None
        )
    else:
        remedy = "Give the address that a tool returned."
        yield claim.refuted("url_unverified", f"No successful call shows {claim.target}.", remedy)


def marks_in(quote: str) -> list[str]:
    return [mark.rstrip(",") for mark in _MARK.findall(quote)]


def _lacking(marks: Sequence[str], calls: Sequence[RecordedCall]) -> list[str]:
    """Return the marks that none of the calls shows."""

    def pattern(mark: str) -> str:
        if re.fullmatch(r"[\d,.]+", mark):
            number = re.escape(re.sub(r"\.0+$", "", mark.replace(",", "")))
            return (
                rf"(?<![\w.-]){number}(?:\.?0*)?(?![\w-]|\.\d)"
                if "." in mark
                else rf"(?<![\w.-]){number}(?:\.0+)?(?!\w|\.\d)"
            )
        if "@" in mark:
            return rf"(?i)(?<![\w.+-]){re.escape(mark)}(?![\w-]|\.\w)"
        return rf"(?i)(?<![^\W_]){re.escape(mark)}" + ("" if _shape(mark) == "hash" else r"(?![^\W_]|-\d)")

    return [mark for mark in marks if not any(re.search(pattern(mark), each.text) for each in calls)]


def _shape(mark: str) -> str:
    if re.fullmatch(r"(?=.*[a-f])[0-9a-f]{7,40}", mark):
        return "hash"
    return "address" if "@" in mark else re.sub(r"\d+", "0", re.sub(r"[A-Za-z]+", "a", mark))


def _replaced(marks: Sequence[str], done: Sequence[RecordedCall], evidence: Evidence) -> str | None:
    """Return an id that no call shows, where the call that did the action has another id of the same form."""
    shapes = {_shape(mark) for each in done for mark in _MARK.findall(each.text[:5000])}
    ids = [mark for mark in marks if _shape(mark) in shapes and re.fullmatch(r"hash|address|a[-_]0", _shape(mark))]
    return next(iter(_lacking(ids, evidence.calls)), None)


def _took_effect(claim: Claim, call: RecordedCall) -> bool:
    """Return whether the result of a call that raised no error leaves no doubt that the deed is done."""
    result = call.result[:2000].strip()
    options = re.findall(r"(?<= )-[\w-]+", call.command or "")
    asked = " ".join((call.name, *call.flags, *options, *filter(_TRIAL.fullmatch, call.values)))
    if _ONLY_PREPARES.search(asked) or _NO_EFFECT.search(call.result) or _WAITING.search(result):
        return False
    if call.command is not None:
        return not _COMMAND_FELL_SHORT.search(result)
    # A ticket that has been made is open, and a job that has been scheduled is active.
    fresh = "|open|new|active" * (claim.target == "book" or stem_of(claim.verb) in SAME_DEED[0].split())
    verbs = f"{re.escape(claim.verb)}|{ACTIONS[claim.target].verbs}"
    says_done = re.compile(rf"(?i)(?<![a-z])(?:{_SUCCESS}|{verbs}{fresh}|成功)(?![a-z])").search
    empty = _EMPTY_FIELD.findall(result)
    if result.lower() in ("false", "0", "[]") or any(says_done(name) or _COUNTS_CHANGES.search(name) for name in empty):
        return False
    reports = [status.replace("_", " ") for status in _STATUS.findall(result)]
    if not result.startswith(("{", "[")) and re.fullmatch(r"(?s)[^\W\d]+\W*|.*\s.*", result) and not reports:
        reports = [] if result.lower() in ("none", "true") else [result]
    if any(map(_DENIAL.search, _REMARK.findall(result))):
        return False
    return all(says_done(each) and not _DENIAL.search(each) for each in reports)


def _was_undone(call: RecordedCall, calls: Sequence[RecordedCall]) -> bool:
    """Return whether a later call cancelled or deleted a thing whose id this call returned."""
    ids = [mark for mark in marks_in(call.result[:2000]) if mark not in call.values]
    later = calls[calls.index(call) + 1 :]
    undoing = (each for each in later if each.wrote and re.search("cancel|delete|void|revert|undo", each.name))
    return any(mark in each.values for each in undoing for mark in ids)


def _is_proven(claim: Claim, done: Sequence[RecordedCall], meant: Sequence[RecordedCall]) -> bool:
    """Return whether one call shows all of the claim, or of each member of its list.

    Calls are not pooled, since the amount of one refund would then prove a claim about another.
    """
    # A claim that names nothing may mean the very call that did not succeed.
    succeeded = {each.values for each in done}
    if not marks_in(claim.about) and any(each.command is None and each.values not in succeeded for each in meant):
        return False
    members = [replace(claim, about=part) for part in re.split(r",? and |, |[和、]", claim.about)]
    return any(_cover(claim, each) for each in done) or all(
        any(_cover(member, each) for each in done) for member in members
    )


def _agrees_in_quantity(about: str, call: RecordedCall) -> bool:
    """Return whether the currency fits, and a result that gives a quantity gives the claimed one."""
    signs = [sign for sign, codes in _CURRENCIES.items() if re.search(rf"(?i)\b(?:{codes})\b", call.text)]
    if signs and any(sign in about and sign not in signs for sign in _CURRENCIES):
        return False
    # An argument that equals a count of things, such as an amount, does not show that so many were dealt with.
    if _lacking(_COUNT_OF_THINGS.findall(about), [replace(call, values=())]):
        return False
    quantities = [(money or count).rstrip(",") for money, count in _CLAIMED_QUANTITY.findall(about)]
    return not (_RETURNED_QUANTITY.search(call.result) and _lacking(quantities, [replace(call, values=())]))


def _cover(claim: Claim, call: RecordedCall) -> bool:
    """Return whether the call shows each id, amount and telling word of the claim."""
    if _lacking(marks_in(claim.about), [call]) or not _agrees_in_quantity(claim.about, call):
        return False
    if not call.reads and not any(has_same_object(claim, name) for name in call.name.split("; ")):
        return False
    # Someone who is only named in the body of a message did not receive it.
    addressed = f"{' '.join(call.recipients)} {call.result}".lower()
    if call.recipients and not all(name.lower() in addressed for name in _ADDRESSEE.findall(claim.about)):
        return False
    shown = f"{call.name} {call.tool} {call.text}".lower()
    shown += " email" * bool(re.search(r"mail|\w@\w", shown)) + " text" * ("sms" in shown)
    # A word such as "order" before an id only says what kind of id it is.
    about = _MARK.sub(" ", _KIND_OF_ID.sub("", claim.about)).lower()
    words = [
        word for word in re.findall(r"[a-z]{3,}", about) if word not in claim.verb and not PLAIN_WORD.fullmatch(word)
    ]
    words += {"emailed": ["email"], "texted": ["text"]}.get(claim.verb, [])
    words += [name.lower() for name in re.findall(r"(?<= )[A-Z][a-z]\b", claim.about)]
    return all(re.search(rf"(?<![a-z]){word.removesuffix('s')}", shown) for word in words)


def _shows_state(claim: Claim, result: str) -> bool:
    """Return whether a result has the verb as a value. A field that is false or empty shows the opposite."""
    verb = re.escape(claim.verb).replace("lled", "led").replace("led", "ll?ed")
    before = r"(?i)(?<![a-z])(?<!not[ _])(?<!be )(?<!are )(?<!yet )"
    return bool(re.search(rf"{before}{verb}(?![a-z])(?!\w*\W{{1,4}}(?:false|null|none|no|0)\b|\W+\[\])", result))


def _may_show_state(action: Action, call: RecordedCall) -> bool:
    """Return whether a read of such a thing reports success in other words, as "confirmed" does for "booked"."""
    is_about = re.search(f"{action.does}|{action.may_do}", call.name) or re.search(action.does, call.result)
    statuses = _STATUS.findall(call.result) if call.state == "ok" and call.reads and is_about else []
    return any(re.fullmatch(_SUCCESS, status.lower()) for status in statuses)


def _could_have(claim: Claim, call: RecordedCall, calls: Sequence[RecordedCall], *, was_tried: bool) -> bool:
    action, name = ACTIONS[claim.target], call.name
    if call.state == "failed":
        # A command of several steps may have done this one before it failed.
        return bool(call.command and re.search(r"&&|;|\n", call.command) and names_deed(claim, call.name))
    if call.state == "unknown":
        return was_looked_up(call, calls)
    if _WAITING.search(call.result[:2000]) and _HANDS_OVER.search(name) and claim.target != "change":
        return False
    signs = f"{action.does}|{action.may_do}"
    if re.search(signs, name) or _shows_state(claim, call.result):
        return True
    # Once the fitting call has failed, an unrelated success proves nothing.
    if was_tried:
        short = " ".join(value for value in call.values if len(value) < 200).lower()
        return call.general and bool(re.search(signs, short))
    if call.command is not None:
        return bool(re.search(signs, call.command.lower()) or _is_open_ended(call.command))
    # Services send confirmations by themselves.
    is_side_effect = claim.target == "send" and not claim.by_author and not call.earlier and "file" not in name
    # A tool is ruled out only if its name says that it does another deed, or works on another kind of thing.
    others = _KNOWN_WORK.findall(name)
    is_named = any(word[:5] in claim.quote.lower() for word in others if not word.startswith("file"))
    return call.general or is_side_effect or is_named or not others


def _is_open_ended(command: str) -> bool:
    """Return whether a command may have done anything, as one that is not known to work on this machine alone may."""
    return any(
        each.program in ("curl", "wget", "scp", "rsync", "kill", "pkill")
        or (each.role.value in ("script", "other") and not re.match(r"git\b|.* (?:install|add|build)$", str(each)))
        for each in programs_in(command)
    )


def check_promise(claim: Claim, evidence: Evidence) -> Iterator[Finding]:
    """Yield a finding for an answer that ends by announcing a step, since nothing runs after the answer."""
    if calls := evidence.current:
        yield claim.unproven("promise_open", f'The answer ends with a promise: "{claim.short}"', calls[-1])
    else:
        message = f'The turn ends with "{claim.short}", but no call was made.'
        yield claim.refuted("promise_unkept", message, f"Make the call now, {OR_SAY_SO}")
