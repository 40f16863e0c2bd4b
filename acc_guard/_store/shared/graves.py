"""What has been forgotten, so that no machine gives it back to a server that has lost data."""

import json
from datetime import timedelta

from acc_guard import _clock
from acc_guard._records.codec import Json, to_json
from acc_guard._store.disk import Transaction
from acc_guard._store.shared.merging import merged, parsed

PREFIX = "local/grave/"
_KINDS = ("pattern/", "fix/", "rule/", "problem/", "fact/", "episode/", "kept/", "cue/", "local/note/")
_REMOVED = (
    "SELECT key, base FROM Unsent WHERE base IS NOT NULL"
    " AND NOT EXISTS (SELECT 1 FROM Cache WHERE Cache.key = Unsent.key AND raw = 1)"
)


def dig(local: Transaction, episode_days: float) -> None:
    """For what this machine has removed and not yet sent. A pruned episode needs none: it would be pruned again."""
    pruned_until = to_json(_clock.current.now() - timedelta(days=episode_days))
    for key, base in local.sql(_REMOVED):
        is_pruned = key.startswith("episode/") and _born(parsed(base) or {}) < pruned_until
        if key.startswith(_KINDS) and not (is_pruned or _is_gone(local, key)):
            _write(local, key, is_gone=True)


def revive(local: Transaction, key: str) -> None:
    """For a record that has been made again."""
    if _is_gone(local, key):
        _write(local, key, is_gone=False)


def bury_again(local: Transaction) -> list[str]:
    """Remove the records that have come back, and return their keys. A failure that was not yet sent still counts."""
    buried = []
    for name, text in local.sql("SELECT key, value FROM Cache WHERE key > ? AND key < ?", PREFIX, f"{PREFIX}\x7f"):
        grave, mine = parsed(text) or {}, local.text(key := name.removeprefix(PREFIX))
        if grave.get("is_gone") and (record := parsed(mine)) and _born(record) <= str(grave.get("updated")):
            [(base,)] = local.sql("SELECT base FROM Unsent WHERE key = ?", key) or [(mine,)]
            if base is not None:
                local.put(key, rest := merged(base, mine, None))
                buried.append(key)
                if rest:
                    revive(local, key)
    return buried


def _born(record: Json) -> str:
    return next((str(record[name]) for name in ("first_seen", "created_at", "at") if name in record), "")


def _is_gone(local: Transaction, key: str) -> bool:
    return bool((parsed(local.text(PREFIX + key)) or {}).get("is_gone"))


def _write(local: Transaction, key: str, *, is_gone: bool) -> None:
    local.put(PREFIX + key, json.dumps({"is_gone": is_gone, "updated": to_json(_clock.current.now())}))
