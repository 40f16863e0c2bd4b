"""A run's items. The model may be sent only a part of them: after a handoff, or if the provider keeps the rest."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import takewhile
from typing import Any

from agents import RunState
from agents.items import ToolApprovalItem

from acc_guard._hosting.call_ids import with_distinct_ids
from acc_guard._records.codec import Json, digest
from acc_guard._transcripts.entries import Entry
from acc_guard._transcripts.reading.formats.lists import entries_in


class History:
    def __init__(self, given: object) -> None:
        self._items: list[Json] = []
        if isinstance(given, RunState):
            # An approved call runs before the model is sent anything, and only this shows what has gone before it.
            opening = given._original_input
            self.add([{"role": "user", "content": opening}] if isinstance(opening, str) else opening)
            self.add(item.to_input_item() for item in given._generated_items if not isinstance(item, ToolApprovalItem))

    def add(self, items: Iterable[Any]) -> None:
        self._items += map(_fields_of, items)

    def follow(self, sent: list[Any]) -> None:
        """Take all of the model's first input. Of a later one, only what comes after its last reply is news."""
        if not self._items:
            self.add(sent)
            return
        latest = {item.get("call_id"): item for item in self._items}
        for item in reversed(list(takewhile(_is_input, map(_fields_of, reversed(sent))))):
            is_answer = "call_id" in item and not _is_input(latest.get(item["call_id"], {}))
            if is_answer or item not in self._items:
                self._items.append(item)

    def entries(self) -> Iterator[Entry]:
        """A call's ``key`` is the provider's id of its reply, which the SDK keeps for Chat Completions."""
        replies: defaultdict[object, deque[str]] = defaultdict(deque)
        for item in self._items:
            if item.get("type") == "function_call":
                replies[item.get("call_id")].append(str((item.get("provider_data") or {}).get("response_id")))
        for entry in entries_in(self._items):
            known = replies[entry.call_id]
            yield replace(entry, key=known.popleft() if known else "") if entry.kind == "call" else entry

    def mark(self, thread: str | None) -> str:
        """Return a digest of the latest call, by which a run that has paused at it is known again."""
        calls = [entry for entry in with_distinct_ids(self.entries(), "") if entry.kind == "call"]
        return digest("paused", thread, [(each.call_id, repr(each.arguments)) for each in calls[-1:]], length=24)


def _fields_of(item: Any) -> Json:
    return item if isinstance(item, dict) else item.model_dump(exclude_unset=True)


def _is_input(item: Json) -> bool:
    return item.get("role") == "user" or str(item.get("type")).endswith("_output")
