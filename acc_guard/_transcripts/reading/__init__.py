"""Reading transcripts in flat memory, whatever program wrote them.

Bytes (``source``) become JSON records (``lines``, ``documents``, ``database``), records become entries (``formats``),
and entries become exchanges (``pairing``), of which ``marks`` remembers how far they go.
"""

import importlib
from typing import TYPE_CHECKING

from acc_guard._transcripts.entries import Checkpoint
from acc_guard._transcripts.reading.listener import Listener

__all__ = ["Checkpoint", "Listener", "entries", "exchanges", "find"]

# On first use, since a hook needs only one of the formats.
_HOMES = {"entries": "walking", "exchanges": "walking", "find": "finding"}

if TYPE_CHECKING:
    from acc_guard._transcripts.reading.finding import find
    from acc_guard._transcripts.reading.walking import entries, exchanges
else:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(name)
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
