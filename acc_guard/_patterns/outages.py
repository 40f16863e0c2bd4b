"""The failures that pass when somebody else mends something, and that only a later success shows to be over."""

from contextlib import suppress

from acc_guard._errors import RecordError
from acc_guard._patterns import keys
from acc_guard._records.codec import Json, digest
from acc_guard._records.failure import Category
from acc_guard._records.pattern import Pattern
from acc_guard._store.base import Store

_PREFIX = keys.LOCAL + "outage/"
_PER_TOOL = 50
# A tool may be refused by one service and welcome at the next, so one success says little about a key.
_SUCCESSES_FOR_ACCESS = 10


class Outages:
    """One record for each tool: its patterns, each with the number of successes that will end it."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def tools(self) -> set[str]:
        return {str(record.get("tool")) for _, record in self._store.scan(_PREFIX)}

    def note(self, pattern: Pattern) -> bool:
        """After a failure that did not heal. Returns whether it is of this kind."""
        is_access = pattern.category in (Category.AUTH_OR_CONFIG, Category.UI_LOGIN_WALL)
        if not pattern.tool or not (pattern.transient or is_access):
            return False
        needed, key = 1 if pattern.transient else _SUCCESSES_FOR_ACCESS, _PREFIX + digest(pattern.tool)

        def change(old: Json | None) -> Json:
            return {"tool": pattern.tool, "left": dict([*_left(old).items(), (pattern.id, needed)][-_PER_TOOL:])}

        with suppress(RecordError):
            if _left(self._store.get(key)).get(pattern.id) != needed:
                self._store.update(key, change)
        return True

    def worked(self, tool: str) -> list[str]:
        """Count a success, and return the patterns that it ends."""
        ended: list[str] = []

        def change(old: Json | None) -> Json | None:
            ended[:] = [id_ for id_, left in _left(old).items() if left <= 1]
            rest = {id_: left - 1 for id_, left in _left(old).items() if left > 1}
            return {"tool": tool, "left": rest} if rest else None

        self._store.update(_PREFIX + digest(tool), change)
        return ended


def _left(record: Json | None) -> dict[str, int]:
    left = (record or {}).get("left")
    return {id_: count for id_, count in left.items() if type(count) is int} if isinstance(left, dict) else {}
