"""The patterns that imported healing cycles add up to."""

from collections.abc import Sequence

from acc_guard._failures.signature import VERSION
from acc_guard._records.episode import Episode
from acc_guard._records.pattern import RECENT, Pattern, pattern_id

SOURCE = "self-heal"
MARKED = "written_by"
"""In the data of an episode whose entry ``sync`` wrote."""
_ENDINGS = {"success": "healed", "blocked": "escalated"}


def patterns_of(episodes: Sequence[Episode]) -> list[Pattern]:
    groups: dict[str, list[Episode]] = {}
    for episode in sorted(episodes, key=lambda episode: episode.at):
        if episode.signature:
            groups.setdefault(pattern_id(episode.tool, episode.signature), []).append(episode)
    return [_pattern(id_, group) for id_, group in groups.items()]


def _pattern(id_: str, group: list[Episode]) -> Pattern:
    first, latest = group[0], group[-1]
    # The guard's own signature is a hash, which tells a reader nothing.
    errors = (attempt.error for attempt in first.attempts if attempt.error and MARKED in first.data)
    return Pattern(
        id=id_,
        tool=first.tool,
        signature=first.signature,
        signature_version=VERSION if first.tool else 0,
        category=latest.category,
        example=next(errors, first.data["signature"]),
        count=max(len(group), *(episode.data.get("occurrences", 1) for episode in group)),
        healed=sum(episode.outcome == "success" for episode in group),
        escalated=sum(episode.outcome == "blocked" for episode in group),
        last_ending=_ENDINGS.get(latest.outcome, ""),
        next_action=latest.data.get("unblock", ""),
        first_seen=first.at,
        last_seen=latest.at,
        contexts=tuple(dict.fromkeys(episode.objective for episode in group if episode.objective))[-RECENT:],
        mitigation=next(filter(None, map(_fix_of, reversed(group))), None),
        episodes=tuple(episode.id for episode in group)[-RECENT:],
        source=SOURCE,
    )


def _fix_of(episode: Episode) -> str | None:
    """Only a success proves anything, and what the guard does by itself, such as a retry, is no advice."""
    if episode.outcome != "success" or MARKED in episode.data:
        return None
    worked = [attempt.detail for attempt in episode.attempts if attempt.ok]
    return (worked[-1] if worked else episode.rule) or None
