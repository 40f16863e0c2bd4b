"""Storing what was read, with the few decisions that need to see the store."""

from dataclasses import replace

from acc_guard._patterns import keys
from acc_guard._patterns.haul import Haul, Receipt, take
from acc_guard._patterns.ledger import Ledger
from acc_guard._records.codec import Json
from acc_guard._records.episode import Episode
from acc_guard._records.pattern import Pattern, pattern_id
from acc_guard._workspace import learnings, write_backs


def store(haul: Haul, ledger: Ledger, *, dry_run: bool) -> Receipt:
    """Afterwards, call ``ledger.refresh_views()``."""
    echoes = {episode.id for episode in haul.episodes if _is_echo(episode, ledger)}
    episodes = [episode for episode in haul.episodes if episode.id not in echoes]
    patterns = [_as_filed(pattern, ledger) for pattern in haul.patterns if pattern.source != write_backs.SOURCE]
    if any(pattern.source == write_backs.SOURCE for pattern in haul.patterns):
        patterns += write_backs.patterns_of(episodes)
    receipt = take(replace(haul, patterns=patterns, episodes=episodes), ledger, dry_run=dry_run)
    receipt.fates["unchanged", "episode"] += len(echoes)
    if not dry_run:
        for pattern in patterns:
            _withdraw_advice(pattern, ledger)
    return receipt


def _is_echo(episode: Episode, ledger: Ledger) -> bool:
    """An entry that ``sync`` wrote from this store, which knows more of the cycle than the entry does."""
    if episode.source != write_backs.SOURCE or write_backs.MARKED not in episode.data:
        return False
    stored = ledger.episodes.get(episode.id)
    return stored is not None and write_backs.MARKED not in stored.data


def _as_filed(pattern: Pattern, ledger: Ledger) -> Pattern:
    """An entry that was imported before it got its Pattern-Key stays the pattern that it became then."""
    if pattern.source != learnings.SOURCE or ledger.records.get(keys.PATTERNS + pattern.id):
        return pattern
    for entry in pattern.carried["entries"]:
        if ledger.records.get(keys.PATTERNS + (id_ := pattern_id(None, entry["name"]))):
            return replace(pattern, id=id_, signature=entry["name"])
    return pattern


def _withdraw_advice(pattern: Pattern, ledger: Ledger) -> None:
    """Merging erases nothing, so the fix of an entry that has been superseded since its last import would stay."""
    if pattern.source != learnings.SOURCE or pattern.mitigation:
        return
    withheld = [entry["withheld"] for entry in pattern.carried["entries"] if "withheld" in entry]

    def change(stored: Json | None) -> Json | None:
        return stored | {"mitigation": None} if stored and stored.get("mitigation") in withheld else stored

    if withheld:
        ledger.records.update(keys.PATTERNS + pattern.id, change)
