"""Asks a model to list an answer's claims, which it can do in any language. The model judges nothing.

Its list is added to that of the rules, so a model that fails, is slow or leaves a claim out cannot excuse an answer.
"""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from acc_guard._checks.done.action_kinds import ACTIONS
from acc_guard._checks.done.actions import marks_in
from acc_guard._checks.done.deeds import is_fact
from acc_guard._checks.done.evidence import Claim

if TYPE_CHECKING:
    from acc_guard._llm import Models

_QUESTION = f"""List what the answer says has been done in this task. Do not judge whether it is true.
Leave out plans, advice, questions, denials, and things that are only mentioned.
Reply with one JSON object. Its key listed_claims holds a list of objects, which have these keys:
- quote: the words of the claim, copied exactly from the answer.
- kind: file (a file was made or changed), url (something was published there), command (it was run), tests (they \
pass), promise (the answer ends by saying that it acts right now), or action (anything else that was done).
- target: the path, address or command, copied exactly. For an action it is one of: {", ".join(ACTIONS)}.
- verb: for an action, its English past participle.
- names: for an action, a list of the people, firms and places that it was done to, copied exactly."""


def listed_by(models: "Models", answer: str) -> Iterator[Claim]:
    """Yield the claims that the model lists, without any whose words are not in the answer."""
    reply = models.ask(_QUESTION, "claims-reply", {"answer": answer}) if answer.strip() else None
    for item in reply["listed_claims"] if reply else ():
        kind, quote, target = item["kind"], item["quote"], item.get("target") or ""
        if quote not in answer:
            continue
        # A model's mistake must not send an answer back, so a denial or a plan that it lists is only a doubt.
        lead = re.split(r"[.!?]\s|[\n。]", answer[: answer.index(quote)])[-1]
        is_sure = is_fact(lead + quote, len(lead + quote)) or kind == "promise"
        if kind == "action":
            name = target if target in ACTIONS else "other"
            # The list does not say who acted, so a read that shows the state backs the claim.
            verb = (item.get("verb") or "done").lower()
            # Ids, amounts and names are the same in every language.
            names = item["names"] if isinstance(item.get("names"), list) else []
            about = " ".join([*(each for each in map(str, names) if each in quote), *marks_in(quote)]) or quote
            yield Claim(kind, quote, name, verb=verb, about=about, by_author=False, is_sure=is_sure and name != "other")
        elif kind in ("tests", "promise") or (target and target in answer):
            yield Claim(kind, quote, target, is_sure=is_sure)
