"""Works out what a later read says about a write whose outcome is unknown.

A model that looks the write up and then repeats it has judged that it did not happen. The guard checks that the read
was about the same thing, that it could have shown the write, and that its result does not plainly do so.
"""

import json
import re
from collections.abc import Iterable, Iterator, Set
from dataclasses import dataclass

from acc_guard._failures.patterns import table
from acc_guard._failures.untrusted import leaves, text_of
from acc_guard._healing import effects
from acc_guard._healing.effects import names, outside
from acc_guard._healing.effects.names import ABOUT, DESTROYS, WRITES, words_of
from acc_guard._healing.parameters import Arguments
from acc_guard._healing.tool import CallEffect, Tool
from acc_guard._healing.writes.answers import as_rows, parsed
from acc_guard._healing.writes.pages import is_partial
from acc_guard._healing.writes.recognizer import EDITS, FILES, Recognizer, stems
from acc_guard._healing.writes.subject import is_id, tokens_of
from acc_guard._records.call import WriteRecord
from acc_guard._records.effect import Effect

# These read no state that a write could have changed.
_THINKS = table("""
    analyse analyze calculate compare compute docs documentation eligibility estimate explain faq help method methods
    policies policy summarise summarize template templates think translate
""")


@dataclass(frozen=True, slots=True)
class Read:
    """Represents a successful call that may have looked something up."""

    words: frozenset[str]
    values: tuple[tuple[str, str], ...]
    result: object
    arguments: Arguments
    defaults: Arguments
    services: Set[str] = frozenset()
    """The hosts, databases or programs that it has asked, as far as the call shows them."""
    is_of_files: bool = False

    @property
    def given(self) -> str:
        return " ".join(value for _, value in self.values)


def read_of(tool: Tool, arguments: Arguments, call_effect: CallEffect, result: object) -> Read | None:
    """Return what a successful call has looked up, or None if it looks nothing up."""
    if names.kind_of(tool.name, arguments) is names.Kind.COMMAND:
        if outside.outside_steps(arguments, None) or (found := outside.subject_of_read(arguments)) is None:
            return None
        return Read(stems(found[0]), tuple(found[1].items()), result, arguments, {}, found[2])
    words = name_words(tool.name)
    # A name such as `order_status` has no verb, and can hardly do anything but read.
    names_a_state = ABOUT.intersection(words[-1:]) and (WRITES | DESTROYS | EDITS).isdisjoint(words)
    if not (call_effect.effect is Effect.READ or (names_a_state and not call_effect.declared)):
        return None
    if _THINKS.intersection(words) or isinstance(result, Iterator):
        return None
    values = tuple(("".join(path[-1:]), text_of(value)[:2000]) for path, value in leaves(arguments))
    is_of_files = words == ["read"] or not FILES.isdisjoint(words)
    # A URL or a statement names what it reads. The words of a search do not.
    for name, value in values:
        if name in ("url", "path", "sql") or (name == "query" and re.search(r"(?i)\bselect\b|\{", value)):
            words += words_of(value)
    services = {outside.service_of(value) for name, value in values if name == "url" and "://" in value}
    defaults = tool.parameters.defaults if tool.parameters else {}
    return Read(stems(words), values, result, arguments, defaults, services, is_of_files)


def learn_from(read: Read, write: WriteRecord) -> None:
    """Release the write if the read is about it and does not show it. A write that was once shown stays held."""
    if write.shown or write.job or not (recognizer := Recognizer(write)).is_subject_of(read):
        return
    data = as_rows(parsed(read.result))
    is_filtered = recognizer.is_named_in(read.given)
    if recognizer.is_shown_in(data, read, is_filtered=is_filtered):
        write.shown, write.released = True, False
    elif recognizer.may_be_in(data, read, is_filtered=is_filtered):
        write.released = False
    elif recognizer.could_be_shown_in(data, read, is_filtered=is_filtered):
        write.released |= not is_partial(read.arguments, read.defaults, data)


def fitting_tools(write: WriteRecord, offered: Iterable[tuple[Tool, CallEffect]]) -> list[str]:
    """Return the names of the reading tools that could show the write, the likeliest first."""
    reads = [(tool, read) for tool, call_effect in offered if (read := read_of(tool, {}, call_effect, None))]
    if not reads:
        return []  # A hook knows no tools, and so need not load the stemmer.
    known, scores = Recognizer(write), {}
    for tool, read in reads:
        shared = known.ids.keys() & (tool.parameters.properties if tool.parameters else {})
        scores[tool.name] = 2 * len(read.words & known.signs) + len(read.words & known.nouns) + len(shared)
    return sorted((name for name in scores if scores[name]), key=lambda name: -scores[name])[:3]


def is_undone_by(write: WriteRecord, tool: str, arguments: Arguments) -> bool:
    """Return whether a later call has cancelled or changed what a write made, or edited the file that it sent."""
    given = " ".join(text_of(value)[:2000] for _, value in leaves(arguments))
    effect, words = effects.infer(tool, arguments), name_words(tool)
    if effect is not None and effect.repeatable:
        return False
    if names.kind_of(tool, arguments) in (names.Kind.LOCAL, names.Kind.COMMAND):
        return any(file in given for file in re.findall(r"(?<=['/\\])[^'/\\@]+\.[A-Za-z]\w{1,3}(?=')", write.summary))
    undoes = names.undoes(tool, arguments)
    if stems(words) & Recognizer(write).nouns:
        return undoes or not EDITS.isdisjoint(words)
    # Deleting a note about the customer takes no charge back, but deleting what the charge returned does.
    asked, returned = (set(filter(is_id, tokens_of(text))) for text in (write.summary, json.dumps(write.result)))
    return undoes and not (returned - asked if DESTROYS.intersection(words) else returned | asked).isdisjoint(
        tokens_of(given)
    )


def names_an_item(write: WriteRecord) -> bool:
    """Return whether one of a write's arguments is an id, by which it could be looked up."""
    recognizer = Recognizer(write)
    return any(recognizer.identifies(name, value.partition(" #")[0]) for name, value in write.targets.items())


def name_words(tool: str) -> list[str]:
    """Return the words of a tool's own name, without its server's."""
    return words_of(re.split(r"__+|[/:]", tool)[-1][:200])
