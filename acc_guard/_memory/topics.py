"""What facts are about, where nothing has said so: a tag, else the words that they share."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from itertools import pairwise

from acc_guard._index.terms import STOP_WORDS, terms
from acc_guard._memory.gist import is_guidance
from acc_guard._memory.items import item_of
from acc_guard._memory.likeness import vocabulary as known
from acc_guard._memory.palace import subjects
from acc_guard._records.fact import Fact

_GENERIC = """
    about above add after against agent always another back bad because before best better between big called change
    check come day design different done down during else enough even file find first fix found give go going good great
    how however instead keep know last later least less let like little long look lot made many more most much never new
    next off once only other otherwise out over own part people prefer principle problem put really right run same say
    see set short since small some something start such take team tell thing think through time today try two up use
    user using want way week well where whether who why without work write yes architecture redacted
"""
_UNTELLING = frozenset(map(known.stem, (*_GENERIC.split(), *STOP_WORDS, *known.LIGHT, *known.NEGATORS, *known.SIDES)))
_EMPTY_CHARACTERS = frozenset(
    "".join(word for word in (*known.LIGHT, *known.NEGATORS) if len(word) == 1) + "前后之用须定"
)
_MIN_LETTERS = 3
_FEW = 4
"""Up to this many times ``rule_after`` facts, a word that most of them hold is their topic, and not their habit."""


def weight(fact: Fact) -> int:
    """How many instances it stands for."""
    return max(len(fact.sources) + (len(fact.merged) + 1 if fact.source else 0), len(fact.merged) + 1)


def topics_of(loose: Iterable[Fact], established: Collection[str], needed: int) -> dict[str, str]:
    """By the facts' ids. A fact gets a topic that is ``established``, or that has ``needed`` instances with it."""
    facts = {fact.id: fact for fact in loose}
    found: dict[str, str] = {}
    for keys_of in (_tags, _phrases):
        holders: defaultdict[str, list[str]] = defaultdict(list)
        labels = {_key(topic): topic for topic in established}
        old = set(labels)
        left = [fact for fact in facts.values() if fact.id not in found]
        for fact in left:
            for key, label in keys_of(fact).items():
                holders[key].append(fact.id)
                labels.setdefault(key, label)
        habit = max(_FEW * needed, len(left) // 2)
        ranks = {
            key: (key not in old, len(ids) > habit, -len(ids), " " not in key)
            for key, ids in holders.items()
            if len(ids) > 1 or key in old or weight(facts[ids[0]]) >= needed
        }
        for key in sorted(ranks, key=ranks.__getitem__):
            free = [id_ for id_ in holders[key] if id_ not in found]
            if key in old or sum(weight(facts[id_]) for id_ in free) >= needed:
                found.update(dict.fromkeys(free, labels[key]))
    return found


def _key(topic: str) -> str:
    return " ".join(map(known.stem, topic.split()))


def _tags(fact: Fact) -> dict[str, str]:
    return {_key(tag): tag for tag in subjects(item_of(fact))}


def _phrases(fact: Fact) -> dict[str, str]:
    """Any two facts share some word, so one is enough only between those that give guidance."""
    words = [(known.stem(word), word) if _is_telling(word) else None for word in terms(fact.text)]
    found = {
        f"{one[0]} {two[0]}": f"{one[1]} {two[1]}"
        for one, two in pairwise(words)
        if one and two and (one[1] + two[1]).isascii()
    }
    if weight(fact) > 1 or is_guidance(fact.text):
        found.update(filter(None, words))
    return found


def _is_telling(word: str) -> bool:
    is_word = len(word) >= _MIN_LETTERS if word.isascii() else len(word) > 1 and _EMPTY_CHARACTERS.isdisjoint(word)
    return is_word and not word[0].isdigit() and known.stem(word) not in _UNTELLING
