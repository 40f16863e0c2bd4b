"""What has been forgotten, so that no machine gives it back to a server that has lost data."""

import json

from acc_guard import _clock
from acc_guard._records.codec import to_json
from acc_guard._store.disk import Transaction
from acc_guard._store.shared.merging import parsed, stamp_of

PREFIX = "local/grave/"
# What a person forgets. History that is pruned would leave graves without end, and is pruned again if it returns.
_KINDS = ("pattern/", "fix/", "rule/", "problem/", "fact/", "kept/", "cue/", "local/note/")


def tend(local: Transaction, key: str) -> None:
    """After this machine has removed or made a record."""
    is_gone = local.text(key) is None
    if key.startswith(_KINDS) and (is_gone or local.text(PREFIX + key)):
        local.put(PREFIX + key, json.dumps({"is_gone": is_gone, "updated": to_json(_clock.current.now())}))


def bury_again(local: Transaction) -> list[str]:
    """Remove the records that have come back, and return their keys."""
    buried = []
    for name, text in local.sql("SELECT key, value FROM Cache WHERE key > ? AND key < ?", PREFIX, f"{PREFIX}\x7f"):
        grave, record = parsed(text) or {}, parsed(local.text(key := name.removeprefix(PREFIX)))
        if grave.get("is_gone") and record and stamp_of(record) <= stamp_of(grave):
            local.put(key, None)
            buried.append(key)
    return buried
