"""One workspace's part of the index."""

import os
from pathlib import Path
from typing import NamedTuple

from acc_guard._index.collection import Collection
from acc_guard._records.codec import digest


class Shelves(NamedTuple):
    """Apart, so that a thousand log lines which repeat an error cannot crowd out the note that fixes it."""

    fixes: Collection
    mentions: Collection
    retractions: Collection
    """Those of either kind that speak against an action."""


def shelves_of(workspace: Path, store: Path) -> Shelves:
    folder, real_store = Path(os.path.realpath(workspace)), Path(os.path.realpath(store))
    # A workspace that holds its store keeps its index when it is moved, or mounted elsewhere.
    place = real_store.relative_to(folder) if real_store.is_relative_to(folder) else folder
    owner = digest(os.fsencode(os.path.normcase(place)).hex())
    return Shelves(*(Collection(store, f"{name}_{owner}") for name in Shelves._fields))
