"""Finds the smallest change of words that made a failed shell command work.

Two commands have the same intent if they start the same program, or one that does the same job, on the same things.
The change must also explain the success: either the error blamed a word that is now gone, or nothing else happened in
between.

No list knows every program's dangerous options. So a command that may change things gains only words that its error
has named, another spelling of a word that it had, or one option in place of one that the program does not know.
"""

import re
import shlex
from collections.abc import Iterable, Sequence
from difflib import SequenceMatcher
from typing import TYPE_CHECKING

from acc_guard._healing.effects import shell
from acc_guard._records.effect import Effect
from acc_guard._records.fix import Change
from acc_guard._shell.forms import has_form, start_of, variables_of, words_of
from acc_guard._shell.invocations import Invocation, invocations
from acc_guard._shell.parser import EXPANDED
from acc_guard._shell.roles import Named, Role, named

if TYPE_CHECKING:
    from acc_guard._healing.learning import FailedCall

_MAX_CHANGED = 3
_MAX_FORM = 120
_PLAIN = r"(?!.*(?:://|\$output))[\w@%+=:,./~$^*-]+|&&"
_BYPASSES = (
    r"(?i:sudo|doas|--?D?(?:allow|ignore|skip|disable|break|admin|hard|yes|auto-approve|trusted|deselect|exit-zero)\S*"
    r"|-[^=]*(?:force|insecure|unsafe|danger|bypass|sandbox|elevated|privileged|overwrite|override|discard|loss|confirm"
    r"|verify|no-?(?:check|gpg|hook|strict|revoke|validat))\S*"
    r"|--?(?:delete|destroy|drop|purge|prune|wipe|mirror|cascade|recursive|amend|sudo|prod|production|profile|context"
    r"|kubeconfig)(?:=.*)?|--?(?:validate|check|strict|lock|safe|dry-?run)=false"
    r"|\w*(?:skip|husky|verify|insecure|unauthorized|unsafe|allow|force|token|key|secret|pass|pwd|auth|cred)\w*=.*)"
    r"|-[a-zA-Z]{0,2}[fkyD][a-zA-Z]{0,2}"
)
_SAFEGUARDS = (
    r"(?i)-.*(?:dry|noop|preview|pretend|what-?if|simulat|no-clobber|interactive|with-lease|if-?match|idempoten).*"
    r"|--?(?:check|n|i|safe|staging)\b.*"
)
_OF_THE_LAUNCH = r"(?:\w*PATH|\w+_HOME|LANG|LC_\w+|PYTHON\w+)=|[^=]+$"
_SAME_JOB = (r"[efz]?grep|rg|ag|ack", r"find|fd|tree", r"curl|wget", r"cat|bat")
_MAKES_FILES = ("mkdir", "touch", "chmod", "ln", "cp", "mv")
_FILE = r"/|\.[A-Za-z]\w{0,3}$"
_ONE_TEST = r"test[_-].+|.+[._](?:test|spec)\.\w+"


def text_of(step: Invocation) -> str:
    """Return a step as a command of its own, which is all that a task keeps of a failed call."""
    folder = [("cd", step.folder)] if step.folder else []
    commands = (*folder, *step.setup, (*step.prefix, *step.arguments))
    return " && ".join(shlex.join(words).replace(EXPANDED, "") for words in commands)


def lesson(miss: "FailedCall", worked: str, *, has_succeeded: bool, is_explained: bool) -> tuple[Change, ...] | None:
    """Return the change, or None if the two steps are unrelated. A success that ``is_explained`` teaches none."""
    failing, working = invocations(miss.step)[-1:], invocations(worked)[-1:]
    if not (failing and working):
        return None
    old, new = failing[0], working[0]
    added = [word for word in variables_of(new) if word not in variables_of(old)]
    is_sure = bool(miss.word) or (has_succeeded and old.folder == new.folder)
    if start_of(old) != start_of(new):
        forms = _other_start(miss, old, new)
    elif named(old).arguments == named(new).arguments or miss.is_missing:
        forms = start_of(old), start_of(new)
    else:
        forms = _other_arguments(miss, old, new)
    if forms is None:
        return None
    before, after = forms[0], [*added, *forms[1]] if miss.is_missing or forms[0] == forms[1] else forms[1]
    if before == after or is_explained or not is_sure or not _may_be_taught(before, after):
        return ()
    if not (miss.is_missing or _is_harmless(new) or _keeps_its_meaning(miss, new, before, after)):
        return ()
    return (Change("command", value=" ".join(after), old=" ".join(before)),)


def effects_of(step: Invocation) -> set[Effect | None]:
    return set(shell.argv_steps([step.program, *step.arguments]))


def _is_harmless(step: Invocation) -> bool:
    return named(step).role in (Role.TEST, Role.CHECK) or effects_of(step) <= {Effect.READ}


def _keeps_its_meaning(miss: "FailedCall", step: Invocation, before: Sequence[str], after: Sequence[str]) -> bool:
    """Return whether a command that may change things still does what was first asked of it, and no more."""
    gone, said = [word for word in before if word not in after], re.findall(r"[\w=:.-]*\w", miss.failure.message)
    gained = [word for word in after if word not in before]
    if all(any(_is_slip(word, each) for each in gone) for word in gained) and gained:
        return True
    if Effect.DESTRUCTIVE in effects_of(step):
        return False
    if miss.word.startswith("-") and len(gained) == 1 and re.match(r"--(?!all\b)", gained[0]):
        return True
    # These words say how a program is started, and not what it is to do.
    launch = {*step.prefix, *(word for command in step.setup for word in (*command, "&&"))}
    return all(word in said or (word in launch and re.match(_OF_THE_LAUNCH, word)) for word in gained)


def _is_slip(one: str, other: str) -> bool:
    """Return whether two words differ only in their dashes, their case, a plural or the order of their letters."""
    first, second = (sorted(re.sub(r"[-_:]|s$", "", word.lower())) for word in (one, other))
    return first == second and len(first) > 2


def form_of(step: Invocation) -> str:
    return " ".join(start_of(step)) if _may_be_taught(start_of(step), start_of(step)) else ""


def may_supply(step: Invocation, word: str) -> bool:
    """Return whether a step may have installed or made what an error has named as absent."""
    name, stem = named(step), word.removeprefix("./").partition(".")[0]
    makes = name.program in _MAKES_FILES and any(stem in each for each in step.arguments)
    return _installs(name) or makes or stem in (step.output or "")


def supply_of(step: Invocation, word: str) -> str:
    """Return the words with which a step has installed or made just this, if they are worth teaching."""
    name = named(step)
    if not (_installs(name) or name.program in ("mkdir", "chmod")):
        return ""
    options = [each for each in name.arguments if each[:1] in "-+"]
    given = [each for each in name.arguments if each.removeprefix("./") == word.removeprefix("./")][:1]
    words = [*start_of(step), *options, *given]
    return " ".join(words) if given and _may_be_taught([], words) else ""


def _installs(step: Named) -> bool:
    return step.program != "git" and not {"install", "add", "sync", "ci", "i"}.isdisjoint(step.subcommand)


def concerns(change: Change, step: Invocation) -> bool:
    """Return whether a step that fails in the same way has the words to change, and lacks the new ones."""
    old, new, words = {*change.old.split()}, {*change.value.split()}, {*words_of(step), *variables_of(step)}
    return old - new <= words and not (old <= new and has_form(step, change.value))


def is_disproved(change: Change, step: Invocation, word: str, *, is_same_failure: bool) -> bool:
    """Return whether a step has failed although it followed the lesson, or even because it did."""
    old, new = {*change.old.split()}, {*change.value.split()}
    follows = has_form(step, change.value) and (old <= new or not has_form(step, change.old))
    return follows and (is_same_failure or word in new)


_Forms = tuple[list[str], list[str]]


def _other_start(miss: "FailedCall", old: Invocation, new: Invocation) -> _Forms | None:
    before, after, one, other = start_of(old), start_of(new), named(old), named(new)
    is_same_program = _stem(one.program) == _stem(other.program)
    if is_same_program and one.subcommand == other.subcommand:
        is_related = miss.is_missing or one.arguments == other.arguments
    elif is_same_program:
        similar = _is_similar(" ".join(one.subcommand[-1:]), " ".join(other.subcommand[-1:]))
        is_related = miss.word in one.subcommand and _operands(one) == _operands(other)
        is_related &= similar or one.role is other.role is Role.TEST
    else:
        is_related = miss.is_missing and _stem(miss.word) in map(_stem, before) and _does_the_same(one, other)
    if not is_related:
        return None
    # A program that is absent is so for every subcommand and script.
    while miss.is_missing and miss.word in before[:-1] and len(after) > 1 and before[-1] == after[-1]:
        before, after = before[:-1], after[:-1]
    return before, after


def _does_the_same(one: Named, other: Named) -> bool:
    if one.role is other.role is Role.TEST:
        # A script that takes no tests to run was most likely written for this once.
        is_runner = not re.fullmatch(_ONE_TEST, other.program.rpartition("/")[2])
        return is_runner and bool(_operands(one)) <= bool(_operands(other))
    if any(re.fullmatch(job, one.program) and re.fullmatch(job, other.program) for job in _SAME_JOB):
        return bool({*_operands(one)} & {*_operands(other)})
    is_renamed = bool(one.subcommand) and one.subcommand[-1:] == other.subcommand[-1:]
    return is_renamed and _operands(one) == _operands(other)


def _other_arguments(miss: "FailedCall", old: Invocation, new: Invocation) -> _Forms | None:
    start, before, after = start_of(old), named(old).arguments[:100], named(new).arguments[:100]
    steps = SequenceMatcher(None, before, after, autojunk=False).get_opcodes()
    removed = [word for kind, i, j, _, _ in steps if kind != "equal" for word in before[i:j] if word not in after]
    added = [word for kind, _, _, i, j in steps if kind != "equal" for word in after[i:j] if word not in before]
    options = [word.partition("=")[0] for word in removed if word.startswith("-")]
    if miss.word.startswith("-"):
        if miss.word not in options:
            return None
        # Among several changes, only the removal of the blamed option is known to matter.
        is_swap = len(options) == 1 and _is_options(removed) and _is_options(added) and len(added) < _MAX_CHANGED
        return [*start, miss.word], [*start, *added] if is_swap else start
    if any(word in miss.failure.message for word in removed if not word.startswith("-")):
        # The error is about an operand, so no option has mended it.
        is_respelt = len(removed) == len(added) == 1 and _is_similar(removed[0], added[0])
        return ([*start, *removed], [*start, *added]) if is_respelt else None
    if len(removed) + len(added) <= _MAX_CHANGED and _is_options(removed) and _is_options(added):
        return [*start, *removed], [*start, *added]
    return None


def _is_options(words: Sequence[str]) -> bool:
    """Return whether the words are options, each with at most one value. A file after an option is an operand."""
    values = {at for at, word in enumerate(words) if at and words[at - 1][:1] == "-" and not re.search(_FILE, word)}
    return all(word[:1] == "-" or at in values for at, word in enumerate(words))


def _operands(step: Named) -> list[str]:
    return [word for word in step.arguments if not word.startswith("-")]


def _stem(program: str) -> str:
    return re.sub(r"[\d.]+$", "", program.rpartition("/")[2])


def _is_similar(one: str, other: str) -> bool:
    """Return whether one word is another spelling of the other. Two files or two numbers are two things."""
    is_a_name = not re.search(rf"\d|{_FILE}", one)
    return is_a_name and (one in other or SequenceMatcher(None, one[:100], other[:100]).ratio() >= 0.7)


def _may_be_taught(before: Sequence[str], after: Sequence[str]) -> bool:
    if len(" ".join([*before, *after])) > 2 * _MAX_FORM or not all(re.fullmatch(_PLAIN, w) for w in (*before, *after)):
        return False
    return not gets_past_a_safeguard({*after} - {*before}, {*before} - {*after})


def gets_past_a_safeguard(gained: Iterable[str], lost: Iterable[str]) -> bool:
    """Return whether a change of options does. It is no lesson, since the next caller may need the safeguard."""
    return any(re.fullmatch(_BYPASSES, each) for each in gained) or any(
        re.fullmatch(_SAFEGUARDS, each) for each in lost
    )
