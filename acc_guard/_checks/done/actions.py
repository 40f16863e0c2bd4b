"""Whether the recorded calls bear out a claimed action."""

import re
from collections.abc import Iterator

from acc_guard._checks.done.blockers import was_looked_up
from acc_guard._checks.done.claims import ActionClaim
from acc_guard._checks.done.evidence import Evidence, Receipt
from acc_guard._checks.done.wording import ACTIONS, OR_SAY_SO
from acc_guard._records.verdict import Finding, error

# A command that runs other code, or talks to a service, could have done anything.
_OPEN_ENDED = re.compile(r"(?:^|[\s;&|])(?:curl|wget|http|python\S*|node|npx|npm run|make|bash|sh|gh|aws|psql|\./)")


def check_action(claim: ActionClaim, evidence: Evidence, *, restated: bool) -> Iterator[Finding]:
    # An earlier turn backs a state, or a deed that the answer says is old news. It does not back a new deed.
    receipts = evidence.receipts if restated or not claim.by_author else evidence.current
    attempts = [each for each in receipts if not each.reads and _is_meant_for(claim, each)]
    if any(each.state == "ok" or (each.state == "unknown" and was_looked_up(each, receipts)) for each in attempts):
        return
    stem = claim.verb.removesuffix("ed").removesuffix("l")[:6]
    shown = (each for each in receipts if each.state == "ok" and stem in f"{each.result} {_short(each)}".lower())
    if any(each.wrote or not claim.by_author for each in shown):
        return
    # Once the fitting call has failed, an unrelated success proves nothing.
    if attempts and ACTIONS[claim.action].signs:
        could_have = [each for each in receipts if each.wrote and each.general and _mentions_action(claim, each)]
    else:
        could_have = [each for each in receipts if each.wrote and _could_have(claim, each)]
    if not could_have:
        yield error("action_unverified", f'No successful call backs "{claim.quote}"', f"Do it with a tool, {OR_SAY_SO}")


def _is_meant_for(claim: ActionClaim, receipt: Receipt) -> bool:
    action, name = ACTIONS[claim.action], receipt.tool.lower()
    return bool(re.search(action.signs, name)) and not (action.unlike and re.search(action.unlike, name))


def _mentions_action(claim: ActionClaim, receipt: Receipt) -> bool:
    return bool(re.search(ACTIONS[claim.action].signs, _short(receipt).lower()))


def _could_have(claim: ActionClaim, receipt: Receipt) -> bool:
    action, name = ACTIONS[claim.action], receipt.tool.lower()
    if receipt.command is not None:
        open_ended = not receipt.checks and _OPEN_ENDED.search(receipt.command)
        return bool(open_ended or action.needs_object or re.search(action.signs, receipt.command.lower()))
    if receipt.general:
        return True
    if action.unlike and re.search(action.unlike, name):
        return False
    # Services send confirmations by themselves, and a tool may be named for the thing that it sends.
    is_side_effect = claim.action == "send" and not claim.by_author and not receipt.earlier and "file" not in name
    return is_side_effect or any(word in name for word in re.findall(r"[a-z]{5,}", claim.quote.lower()))


def _short(receipt: Receipt) -> str:
    """Its arguments that can name an action, as opposed to holding content."""
    return " ".join(value for value in receipt.values if len(value) < 200 and not receipt.reads)
