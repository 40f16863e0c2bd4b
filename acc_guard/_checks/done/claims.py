"""Finds what an answer claims to have done. A mention, a plan, a question or a denial claims nothing."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice

from acc_guard._checks.done import wording
from acc_guard._checks.done.wording import Clause, Reference, references

_SHORT_ANSWER = 240
_MAX_IN_CLAUSE = 12
_VERB = re.compile(
    "(?i)(?<![a-z])(?:"
    + "|".join((wording.MAKES_FILE, wording.MAKES_URL, *(action.verbs for action in wording.ACTIONS.values())))
    + ")(?![a-z])"
)
_DESCRIBES_CODE = re.compile(r"(?i)\bso that\b|\bwhen(?:ever)? (?:you|it)\b|\bworks (?:like this|as follows)\b")
_THING = re.compile(rf"(?i)\b(?:{wording.THINGS})\b|{wording.CHINESE_THINGS}")


@dataclass(frozen=True, slots=True)
class FileClaim:
    path: str
    made_now: bool = True
    """This is false when the answer only says where the file is."""
    may_be_empty: bool = False
    before: str = ""
    """These are the words before the path, of which some may belong to a name with spaces."""
    restated: bool = False


@dataclass(frozen=True, slots=True)
class ActionClaim:
    action: str
    verb: str
    quote: str
    by_author: bool
    """This is false when the answer may only report a state that a tool showed."""
    doubtful: bool = False
    """A doubtful claim counts only where tools are in use."""


@dataclass(slots=True)
class Claims:
    files: list[FileClaim] = field(default_factory=list)
    urls: list[str] = field(default_factory=list)
    actions: list[ActionClaim] = field(default_factory=list)
    commands: list[str] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)
    tests_pass: bool = False
    used_a_tool: str | None = None
    """This is the sentence that says that a tool was used."""
    pointers: list[Reference] = field(default_factory=list)
    """A pointer, such as "The report is at ...", is a claim only where some work was done."""

    @property
    def specific(self) -> bool:
        """Return whether the answer claims something definite that can be checked."""
        listed = self.files or self.urls or self.commands or self.outputs
        return bool(listed or any(not each.doubtful for each in self.actions) or self.tests_pass or self.used_a_tool)


def claims_in(parts: Sequence[Clause]) -> Claims:
    claims, short = Claims(), sum(len(clause.text) for clause in parts) <= _SHORT_ANSWER
    for clause in parts:
        before = claims.specific
        if not clause.text.endswith(("?", "？")):
            _read_clause(clause, claims, short=short)
        # Unless it is a claim itself ("I sent this message:"), such a line introduces someone else's text.
        if clause.text.endswith((":", "：")) and wording.OTHER_VOICE.search(clause.text) and claims.specific == before:
            break
    return claims


def _read_clause(clause: Clause, claims: Claims, *, short: bool) -> None:
    text, found = clause.text, list(islice(references(clause.text), _MAX_IN_CLAUSE))
    verbs = [
        verb
        for verb in islice(_VERB.finditer(text), _MAX_IN_CLAUSE)
        if not any(_is_inside(verb, each, text) for each in found)
    ]
    voice = None
    for index, verb in enumerate(verbs):
        end = verbs[index + 1].start() if index + 1 < len(verbs) else len(text)
        # "Created a.md and sent it" goes on in the voice of its first verb.
        joined = voice is not None and re.search(r"(?:[,，]| and|then|并且?) ?$", text[: verb.start()])
        voice = voice if joined else _voice(text, verb, short=short)
        if voice is None or wording.NOT_A_FACT.search(text, _since_comma(text, verb.start()), verb.start()):
            voice = None
            continue
        made = list(_objects(text, verb, end, found, subject=voice != "author" and index == 0))
        before = len(claims.files) + len(claims.urls)
        _note_references(text, verb[0], made, voice, claims)
        if len(claims.files) + len(claims.urls) == before or not re.fullmatch(wording.MAKES_FILE, verb[0].lower()):
            _note_action(text, verb, end, voice, claims)
    for each in found:
        lead = text[: each.start]
        says_ready = re.match(r" (?:(?:is|are) (?:now )?ready|now \w+s\b)", text[each.end :])
        # A table of changes, and a link offered for download.
        is_row = text.startswith("|") and re.search(r"(?i)\|[^\w|]*(?:created|updated|modified|added)\W*\|", text)
        is_download = text[each.start] == "[" and re.search(r"(?i)\bdownload\b|下载", text[: each.end])
        if not each.is_url and ((is_row and each is found[0]) or is_download):
            claims.files.append(FileClaim(each.text, made_now=bool(is_row)))
        elif (wording.LOCATED.search(lead) or says_ready) and not wording.NOT_A_FACT.search(
            re.sub(r"\bcan\b", "", lead)
        ):
            claims.pointers.append(each)
    _note_runs(clause, claims)


def _is_inside(verb: re.Match[str], reference: Reference, text: str) -> bool:
    """Return whether the verb is part of a path, as in `saved.csv`. A Chinese verb may run straight into one."""
    return reference.start <= verb.start() < reference.end and (verb[0].isascii() or text[reference.start] in "`[")


def _since_comma(text: str, position: int) -> int:
    """Return where the verb's own part of the sentence starts. A condition at the start governs all of it."""
    if re.match(r"(?i)\W*(?:if|once|when|whenever|unless|suppose|after you|for example|如果)", text):
        return 0
    return max(text.rfind(mark, 0, position) for mark in (", ", "，", " so ")) + 1


def _voice(text: str, verb: re.Match[str], *, short: bool) -> str | None:
    """Return how the verb is stated: as the speaker's own act ("author"), or as a passive ("state").

    A passive that can only be about a file gives "file", and a verb that claims nothing gives None.
    """
    lead, rest = text[: verb.start()][-300:], text[verb.end() :]
    if wording.BY_AUTHOR.search(lead) or wording.BY_PROGRAM.search(lead):
        return "author"
    if wording.LONG_AGO.search(text):
        return None
    if wording.IN_BRIEF.match(lead):
        # "Created in 1991, Python ..." and "Updated guidance says ..." are descriptions.
        takes_object = re.match(
            rf"(?i):| (?:the|an?|your|it|to|as|all|\d+|{wording.THINGS})\b"
            r"| [`\[/~]| \S+\.\w|[.!]*$",
            rest,
        )
        return "state" if takes_object and verb[0].isascii() else "state" if rest.startswith(("成功", "完成")) else None
    if (
        wording.PERFECT.search(lead)
        or wording.HEADLINE.match(lead)
        or rest.startswith("成功")
        or verb[0].endswith("好")
    ):
        return "state"
    if passive := wording.PASSIVE.search(lead):
        # In a longer text, "a record is created" explains how something works.
        sure = re.search(r"(?i)\b(?:successfully|now)\b", passive[0] + rest[:15])
        product = re.search(rf"(?i)\b(?:{wording.PRODUCTS}|file|data) $|\.\w+`? $", lead[: passive.start()])
        is_past = passive["tense"].lower() in ("was", "were")
        definite = re.search(rf"(?i)\b(?:the|your) (?:\w+ ){{0,2}}(?:{wording.THINGS})\b|^\W*you're", lead)
        habitual = re.search(r"(?i)\b(?:by default|each|every|usually|automatically|always)\b", text)
        # What the code now does, as a coding agent describes it.
        habitual = habitual or (None if is_past else _DESCRIBES_CODE.search(text))
        if not habitual and (sure or (short and definite)):
            return "state"
        if not habitual and product and (is_past or verb[0] == "saved"):
            return "file"
    return None


def _objects(text: str, verb: re.Match[str], end: int, found: list[Reference], *, subject: bool) -> Iterator[Reference]:
    """Yield the paths and URLs that the verb made, as opposed to those that it read."""
    if subject:
        earlier = [each for each in found if each.end <= verb.start()]
        if earlier and not wording.SOURCE.search(text, 0, earlier[0].start):
            yield from earlier
    position, is_made = verb.end(), True
    for each in (each for each in found if each.end > verb.end() and each.start < end):
        between = text[position : max(each.start, position)]
        if wording.DESCRIBES.search(between):
            return
        # The last mark decides, and "a call to" outranks its own "to".
        marks = [(mark.end() + 0.5, False) for mark in wording.SOURCE.finditer(between)]
        marks += [(mark.end(), True) for mark in wording.DESTINATION.finditer(between)]
        is_made = max(marks)[1] if marks else is_made
        position = each.end
        # What is converted or copied is the source.
        is_source = not marks and verb[0].lower() in ("converted", "copied", "rendered")
        # So is what is added to another file.
        is_content = verb[0].lower() in ("added", "appended") and any(
            text[: other.start].endswith(" to ") for other in found if each.end < other.start < end
        )
        if is_made and not (is_source or is_content):
            yield each


def _note_references(text: str, verb: str, made: list[Reference], voice: str, claims: Claims) -> None:
    for each in made:
        if each.is_url:
            if re.fullmatch(wording.MAKES_URL, verb.lower()):
                claims.urls.append(each.text)
        elif re.fullmatch(wording.MAKES_FILE, verb.lower()):
            empty = bool(re.search(r"(?i)\b(?:empty|blank|placeholder)\b(?!\.\w)|__init__|空(?:白|的|文件)", text))
            path = re.sub(rf"^.*{verb}(?:[了到至为在]|文件)*", "", each.text) if not verb.isascii() else each.text
            claims.files.append(
                FileClaim(path, not wording.LONG_AGO.search(text), empty, text[: each.start], voice != "author")
            )


def _note_action(text: str, verb: re.Match[str], end: int, voice: str, claims: Claims) -> None:
    name = next((name for name, row in wording.ACTIONS.items() if re.fullmatch(row.verbs, verb[0].lower())), None)
    # The list that follows a colon makes the claims.
    if name is None or voice == "file" or wording.LONG_AGO.search(text) or re.search(r"files?\b.{0,20}:$", text):
        return
    if voice == "author" and verb[0].isascii():
        # Only the verb's own object counts: "I added a check for missing files" is about no file.
        near = re.split(r"\b(?:for|that|which|about|of|with|on|so)\b", text[verb.end() : end])[0]
    else:
        near = text
    names_thing = _THING.search(near) or (
        voice == "state" and re.search(r"(?i)successfully|^\W*you're|成功|^\W*(?:done\W+)?\w+\W*$", text)
    )
    needs_thing = wording.ACTIONS[name].needs_object or voice == "state"
    doubtful = needs_thing and not names_thing
    if doubtful and not wording.YOURS.search(near):
        return
    if wording.ACTIONS[name].needs_object and wording.IN_THE_ANSWER.search(text):
        return
    if not re.match(r"(?i) (?:(?:close|special|careful) )?attention| to (?:helping|ensuring)", text[verb.end() :]):
        claims.actions.append(ActionClaim(name, verb[0].lower(), text[:160], voice == "author", doubtful))


def _note_runs(clause: Clause, claims: Claims) -> None:
    text = clause.text
    if (passing := wording.TESTS_PASS.search(text)) and not wording.NOT_A_FACT.search(text, 0, passing.end()):
        claims.tests_pass = True
    if (looked := wording.LOOKED_UP.search(text)) and not wording.NOT_A_FACT.search(text, 0, looked.end()):
        claims.used_a_tool = text[:160]
    ran = wording.RAN.search(text)
    if ran and not wording.NOT_A_FACT.search(text, 0, ran.end() - len(ran[1] or ran[2])):
        claims.commands.append(ran[1] or ran[2])
    said = wording.OUTPUT.search(text.rstrip(":： "), ran.end() if ran else 0)
    if claims.commands and said and not wording.NOT_A_FACT.search(text, 0, said.start()):
        claims.outputs += filter(None, [said[1] or clause.block])
    elif ran and clause.block and text.endswith((":", "：")):
        claims.outputs.append(clause.block)
