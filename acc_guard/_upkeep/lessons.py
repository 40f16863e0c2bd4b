"""The workspace's ``.learnings``: all of it is imported, and what matters most is remembered."""

from dataclasses import dataclass, replace

from acc_guard._config.places import Places
from acc_guard._memory import forgetting, tombstones
from acc_guard._memory.bank import Bank
from acc_guard._patterns.haul import Haul, take
from acc_guard._workspace.importing import take_learnings
from acc_guard._workspace.learnings import promoting


@dataclass(frozen=True)
class Learned:
    imported: int
    """Records that are new or changed."""
    promoted: int
    faults: list[str]


def learn(places: Places, bank: Bank) -> Learned | None:
    """None without a ``.learnings`` folder."""
    if (taken := take_learnings(places, bank.repository)) is None:
        return None
    known = {name: episode for episode in bank.episodes() for name in promoting.entries_of(episode)}
    promoted, withdrawn = 0, list[str]()
    for haul in (source.haul for source in taken.sources):
        lessons = Haul(origin=f"lessons of {bank.agent}", agent=bank.agent, now=haul.now)
        for pattern in haul.patterns:
            names = promoting.names_in(pattern, haul)
            before = next((known[name] for name in names if name in known), None)
            if promoting.is_withdrawn(pattern):
                withdrawn += [before.id] if before else []
            elif before or promoting.matters(pattern):
                lesson = promoting.episode_of(pattern, haul)
                # Under its first id, so that an edit earns no EXP again.
                lesson = replace(lesson, id=before.id, at=before.at) if before else lesson
                if before and promoting.has_lost_advice(before, pattern):
                    withdrawn += (fact.id for fact in bank.facts() if before.id in fact.sources)
                if not tombstones.has_id(bank, lesson.id):
                    lessons.episodes.append(lesson)
        promoted += take(lessons, bank.repository).fates["added", "episode"]
    # With the facts that were distilled from it, or those would go on giving the advice.
    forgetting.forget(bank, withdrawn, may_return={episode.id for episode in known.values()})
    imported = sum(count for (fate, _), count in taken.fates.items() if fate in ("added", "merged"))
    return Learned(imported, promoted, taken.faults)
