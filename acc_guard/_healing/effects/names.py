"""Judges a tool by the words in its name."""

import re
from functools import lru_cache
from itertools import groupby

from acc_guard._healing.effects import vocabulary as v
from acc_guard._healing.effects.steps import Step, overall
from acc_guard._records.effect import Effect

_MAX_NAME = 256
_ENGLISH = {chinese: english for english, words in v.CHINESE.items() for chinese in words.split()}
_WORD = "|".join([*sorted(_ENGLISH, key=len, reverse=True), r"[A-Z]+(?![a-z])\d*|[A-Z]?[a-z]+\d*|[&+]"])
_NAMESPACE = r"__+|[./:]"


@lru_cache(maxsize=2048)
def of_name(name: str) -> Effect | None:
    """The effect that a name suggests, or None."""
    if len(name) > _MAX_NAME:
        return None
    *namespaces, own = segments(name)
    # A server's name says nothing about its tool, unless it is a bare verb: `delete.user`.
    verbs = [_plain_verb(words[0]) for words in namespaces if len(words) == 1]
    effect = overall([_of_words(own), *filter(None, verbs)])
    return None if effect is Effect.READ and v.TAKES.intersection(own) else effect


@lru_cache(maxsize=2048)
def is_runner(name: str) -> bool:
    """Whether the tool does no more than run the command that it is given."""
    words = set(segments(name)[-1])
    return bool(words & v.RUNNERS) and words <= v.RUNNERS | v.RUNNER_FILLERS


@lru_cache(maxsize=2048)
def is_http_client(name: str) -> bool:
    """Whether the tool does no more than make the request that it is given."""
    words = set(segments(name)[-1])
    return bool(words & v.HTTP) and words <= v.HTTP | v.HTTP_FILLERS


@lru_cache(maxsize=2048)
def takes_code(name: str) -> bool:
    """Whether the tool's `query` is in a query language rather than a person's words."""
    words = {word for segment in segments(name) for word in segment}
    return bool(words & v.DATABASES) and "search" not in words


def words_of(text: str) -> list[str]:
    return [_ENGLISH.get(word) or ("and" if word in "&+" else word.lower()) for word in re.findall(_WORD, text)]


def segments(name: str) -> list[list[str]]:
    """The words of each namespace in a name, and last those of the tool itself."""
    return [words for part in re.split(_NAMESPACE, name[-_MAX_NAME:]) if (words := words_of(part))] or [[]]


def _of_words(words: list[str]) -> Step:
    clauses = [list(clause) for joins, clause in groupby(words, v.CONJUNCTIONS.__contains__) if not joins]
    steps = [_of_clause(clause) for at, clause in enumerate(clauses) if at == 0 or not _is_more_nouns(clause)]
    if re.search("|".join(v.IDIOMS), " ".join(words)):
        steps.append(Effect.WRITE)
    return overall(steps)


def _is_more_nouns(clause: list[str]) -> bool:
    return (clause[0] in v.NOUNS or _is_plural(clause[0])) and not any(map(_plain_verb, clause))


def _of_clause(words: list[str]) -> Step:
    reader = next((at for at in range(len(words)) if _reads(words, at)), None)
    signs = [effect for at, word in enumerate(words) if (effect := _plain_verb(word)) and not _is_topic(words, at)]
    before = words[:reader]
    if reader is not None and words[reader] in v.READS_AFTER_NOUN:
        before = [word for word in before if word not in v.WRITES_OR_NOUNS]
    # Only the first verb can destroy: `move_to_trash` and `send_password_reset` merely write.
    if not signs and (verb := next(filter(None, map(_verb_or_noun, before)), None)):
        signs.append(verb)
    if words[0] in v.SERVICES and words[-1] in v.FINAL_VERBS:
        signs.append(Effect.WRITE)
    if signs:
        return overall(signs)
    return None if reader is None or v.RUNS.intersection(before) else Effect.READ


def _reads(words: list[str], at: int) -> bool:
    word = words[at]
    if at == 0:
        return word in v.READS or word in v.READS_OR_NOUNS or word in v.READS_WHEN_FIRST
    if v.PREPOSITIONS.intersection(words[:at]):
        return False
    if word in v.READS_OR_NOUNS:
        return at < len(words) - 1 or _is_plural(words[at - 1]) or words[at - 1] in v.DATABASES
    return word in v.READS


def _is_topic(words: list[str], at: int) -> bool:
    return 0 < at < len(words) - 1 and words[at - 1] in v.ASKS_ABOUT and words[at + 1] in v.ABOUT


def _is_plural(word: str) -> bool:
    return word.endswith("s") and not word.endswith(("ss", "us"))


def _plain_verb(word: str) -> Step:
    if word in v.DESTROYS:
        return Effect.DESTRUCTIVE
    return Effect.WRITE if word in v.WRITES or _stem(word) in v.WRITES else None


def _verb_or_noun(word: str) -> Step:
    if word in v.DESTROYS_OR_NOUNS:
        return Effect.DESTRUCTIVE
    return Effect.WRITE if word in v.WRITES_OR_NOUNS or _stem(word) in v.WRITES_OR_NOUNS else None


def _stem(word: str) -> str:
    """`resend` and `unsubscribe` write as `send` and `subscribe` do."""
    return word[2:] if word.startswith(("re", "un")) and word != "reset" else word
