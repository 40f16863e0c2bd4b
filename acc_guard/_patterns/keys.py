"""The store's keys. They are ASCII whatever a tool is called, and part of the stored format.

The owner's records, and all that crosses scopes, lie under the plain keys below. Any other scope has the same keys
behind a prefix that is made of its digest, so that a reader of one scope scans nobody else's:

=========================== ==============================================
The owner's                 Another scope's
=========================== ==============================================
``episode/ID``, ``kept/ID`` ``scope/DIGEST/episode/ID``, ``.../kept/ID``
``turn/ID``                 ``scope/DIGEST/turn/ID``
``fact/AGENT/ID``           ``scope/DIGEST/fact/AGENT/ID``
``trace/AGENT/ID``          ``scope/DIGEST/trace/AGENT/ID``
``fix/TOOL/ID``             ``scope/DIGEST/fix/TOOL/ID``, a hint that holds values
``pattern/ID``              ``scope/DIGEST/pattern/ID``, its words; the counts stay in ``pattern/ID``
``local/NAME``              ``local/scope/DIGEST/NAME``
=========================== ==============================================

Such a record has a ``scope`` field, and its ``record`` field begins with ``scoped_``: ask ``codec.kind_of`` for its
kind. All of one scope lies under :func:`prefixes_of`, in both of the store's files.

A shelf takes plain keys, and puts the prefix on by itself. ``Repository.records`` and ``history`` are the bare stores
even in a view, so bookkeeping that belongs to a scope gets its key from ``Repository.key``.
"""

from acc_guard._records.codec import digest
from acc_guard._records.scope import OWNER

PATTERNS = "pattern/"
FIXES = "fix/"
RULES = "rule/"
PROBLEMS = "problem/"
TOTALS = "totals/"
EPISODES = "episode/"
KEPT_EPISODES = "kept/"
DELIVERIES = "delivery/"
TURNS = "turn/"
CUES = "cue/"
FACTS = "fact/"
TRACES = "trace/"
GROWTH = "growth/"
LOCAL = "local/"
"""Bookkeeping that means nothing in another store, and is not exported."""
NOTE_MARKERS = LOCAL + "note/"
MERGED = LOCAL + "merged/"
"""Followed by the key of a fact that was merged into another."""
MINED_UNTIL = LOCAL + "mining/since"
SCOPES = "scope/"
_DIGEST = 24


def within(scope: str | None, key: str) -> str:
    """Return where a plain key, or the beginning of one, lies in a scope. What the operator writes is the owner's."""
    if scope in (None, OWNER):
        return key
    prefix = f"{SCOPES}{digest(scope, length=_DIGEST)}/"
    return LOCAL + prefix + key.removeprefix(LOCAL) if key.startswith(LOCAL) else prefix + key


def plain(key: str) -> str:
    """Return a stored key without its scope's prefix."""
    local = LOCAL if key.startswith(LOCAL) else ""
    return local + key[len(local + SCOPES) + _DIGEST + 1 :] if key.startswith(local + SCOPES) else key


def prefixes_of(scope: str) -> tuple[str, str]:
    """Return where the records and the bookkeeping of a scope lie. The owner has no prefix, and must not be given."""
    if scope == OWNER:
        raise ValueError("the owner's records lie under no prefix")
    return within(scope, ""), within(scope, LOCAL)


def fixes_of(tool: str) -> str:
    return f"{FIXES}{digest(tool)}/"


def of_episode(id_: str, kind: object, source: object) -> str:
    """What is never pruned lies apart, so that pruning need not read past it."""
    return (EPISODES if kind in ("healing", "event") and not source else KEPT_EPISODES) + id_


def of_agent(kind: str, agent: str) -> str:
    """Where one agent's ``FACTS``, ``TRACES`` or ``GROWTH`` lie, so that reading them reads nobody else's."""
    return f"{kind}{digest(agent)}/"
