"""Talks to the server, which has for each of a store's files a hash of records, a stream of changes, and receipts."""

import hashlib
import json
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache, partial
from types import ModuleType
from typing import Any, NamedTuple

from acc_guard._config.server import Server
from acc_guard._processes import fork_lock
from acc_guard._records.errors import AccessError, StoreError

KEPT_BATCHES = 20_000
"""The length of the stream. A machine that has missed more batches reads everything again."""
START, END = "0-0", f"{2**63}-0"
"""The first and the last place in the stream."""
_PAGE = 500
_WRITING = ("aof_rewrite_in_progress", "aof_rewrite_scheduled", "rdb_bgsave_in_progress")

# A place that the stream does not hold was lost, unless the stream is full and begins after it.
_LOST = """
local function has_lost(changes, place, kept)
  if place == '0-0' or #redis.call('XRANGE', changes, place, place) > 0 then return false end
  return redis.call('XLEN', changes) < tonumber(kept) or #redis.call('XRANGE', changes, '-', place, 'COUNT', 1) > 0
end
"""
_HAS_LOST = _LOST + "return has_lost(KEYS[1], ARGV[1], ARGV[2])"
# One atomic step: if nothing is lost, the batch is new and no record has changed since it was read, store all.
# Each copy has one receipt, and those of the 100,000 that have written last are kept.
_COMMIT = """
local records, changes, receipts = KEYS[1], KEYS[2], KEYS[3]
local place, kept, token, previous, as_of, keys = unpack(ARGV, 1, 6)
if has_lost(changes, place, kept) then return 'lost' end
if redis.call('ZSCORE', receipts, token) then return redis.call('XREVRANGE', changes, '+', '-', 'COUNT', 1)[1][1] end
for i = 7, #ARGV, 3 do
  if redis.sha1hex(redis.call('HGET', records, ARGV[i]) or '') ~= ARGV[i + 1] then return '' end
end
local id = redis.call('XADD', changes, 'MAXLEN', '~', kept, '*', 'keys', keys, 'as_of', as_of)
for i = 7, #ARGV, 3 do
  local key, value = ARGV[i], ARGV[i + 2]
  if value == '' then redis.call('HDEL', records, key) else redis.call('HSET', records, key, value) end
end
if token ~= '' then
  redis.call('ZADD', receipts, string.match(id, '%d+'), token)
  redis.call('ZREM', receipts, previous)
  redis.call('ZREMRANGEBYRANK', receipts, 0, -100001)
end
return id
"""


_importing = fork_lock()
"""A fork in the middle of another thread's import would leave the child with half a module."""


@cache
def _clients() -> ModuleType:
    """Load redis-py at the first request, since it is slow to load and most hook events make none."""
    with _importing:
        from acc_guard._store.shared import clients
    return clients


def order(place: str) -> tuple[int, ...]:
    return tuple(int(part) if part.isdecimal() else 0 for part in place.split("-"))


class LostDataError(StoreError):
    def __init__(self, server: object) -> None:
        super().__init__(
            f"{server} has lost data; run `acc-guard restore` here, or on another machine that was in use until then"
        )


class ChangedKeys(NamedTuple):
    cursor: str
    keys: set[str]
    is_complete: bool
    """False if the server no longer lists all that has changed."""


class Remote:
    """Each method raises StoreError, which holds no password."""

    def __init__(self, server: Server, timeout: float, retries: int = 1) -> None:
        self.server, self._timeout, self._retries = server, timeout, retries
        self._made: Any = None
        self.answered_at = 0.0

    @property
    def _client(self) -> Any:
        self._made = client = self._made or _clients().client_for(self.server, self._timeout, self._retries)
        return client

    @property
    def _primary(self) -> Any:
        """The server that has our keys. Their common tag puts them all into one slot of a cluster."""
        return _clients().primary_of(self._client, _key(""))

    def fetch(self, file: str, keys: Sequence[str]) -> dict[str, str | None]:
        with self._talking():
            return dict(zip(keys, self._client.hmget(_key(file), keys) if keys else (), strict=True))

    def pages(self, file: str, match: str | None = None) -> Iterator[dict[str, str | None]]:
        cursor = None
        while cursor != 0:
            with self._talking():
                cursor, page = self._client.hscan(_key(file), cursor or 0, match, _PAGE * (20 if match else 1))
            yield page

    def commit(
        self,
        file: str,
        read: Mapping[str, str | None],
        values: Mapping[str, str | None],
        place: str,
        receipts: tuple[str, str],
        as_of: str,
    ) -> str:
        """Write the values, and return the stream's new place. It is empty if a record has changed since it was read.

        The server must still know ``place``. ``receipts`` are this batch's token and the one before it, if it may be
        sent twice. ``as_of`` is the place at which the values were true, if they restore the past.
        """
        words = [word for key, new in values.items() for word in (key, fingerprint(read[key]), new or "")]
        keys = (file, f"{file}:changes", f"{file}:receipts")
        head = (place, KEPT_BATCHES, *receipts, as_of, json.dumps([*values]))
        sent = str(self.run(_LOST + _COMMIT, keys, *head, *words, is_replicated=True))
        if sent == "lost":
            raise LostDataError(self.server)
        return sent

    def run(self, script: str, keys: Sequence[str], *values: object, is_replicated: bool = False) -> Any:
        """Run a script on these keys of the store. What ``is_replicated`` counts only once the replicas have it."""
        with self._talking():
            run = self._replicated if is_replicated else self._client.eval
            return run(script, len(keys), *map(_key, keys), *values)

    def has_had(self, file: str, token: str) -> bool:
        with self._talking():
            return self._client.zscore(_key(file, ":receipts"), token) is not None

    def has_lost(self, file: str, place: str) -> bool:
        is_missing = partial(self.run, _HAS_LOST, [f"{file}:changes"], place, KEPT_BATCHES)
        # A primary that has just been replaced lacks the place too, but no replica confirms what it says.
        return place != START and bool(is_missing() and is_missing(is_replicated=True))

    def changes(self, file: str, cursor: str, known_until: str = START) -> ChangedKeys:
        """Return what has changed since the cursor, without what was restored as of ``known_until`` or earlier."""
        keys, stream, start, is_more = set[str](), _key(file, ":changes"), cursor, True
        with self._talking():
            while is_more:
                entries = self._client.xrange(stream, cursor, "+", _PAGE)
                for id_, fields in entries:
                    is_known = known_until != START and order(fields.get("as_of") or id_) <= order(known_until)
                    keys.update(() if id_ == cursor or is_known else json.loads(fields["keys"]))
                cursor, is_more = entries[-1][0] if entries else cursor, len(entries) == _PAGE
            if cursor != start:
                self._replicated()
            is_complete = cursor == start or self._client.xlen(stream) < KEPT_BATCHES
            return ChangedKeys(cursor, keys, is_complete or bool(self._client.xrange(stream, "-", start, 1)))

    def latest(self, file: str) -> str:
        with self._talking():
            entries = self._client.xrevrange(_key(file, ":changes"), count=1)
            self._replicated()
        return str(entries[0][0]) if entries else START

    def earliest(self, file: str) -> str:
        with self._talking():
            entries = self._client.xrange(_key(file, ":changes"), count=1)
        return str(entries[0][0]) if entries else START

    def note_restore(self, file: str, start: str, end: str, at: str) -> None:
        """Record that the restoring copy knew the old stream from ``start`` to ``end``, and finished ``at`` a place."""
        with self._talking():
            self._client.zadd(_key(file, ":restores"), {f"{start} {end} {at}": order(at)[0]})

    def restores(self, file: str, after: str) -> list[list[str]]:
        """Return the same three places for each later restore that has not been lost in its turn, oldest first."""
        with self._talking():
            notes = self._client.zrangebyscore(_key(file, ":restores"), f"({order(after)[0]}", "+inf")
        return [places for places in map(str.split, notes) if not self.has_lost(file, places[2])]

    def ping(self) -> None:
        with self._talking():
            self._primary.ping()

    def rewrite_files(self, seconds: float) -> str | None:
        """Have the server write its append-only file and its snapshot anew, since they hold deleted values too.

        Return what is left to its operator, if it refuses or takes longer than ``seconds``.
        """
        deadline = time.monotonic() + seconds

        def when_idle() -> dict[str, Any]:
            while any(map((state := self._primary.info("persistence")).get, _WRITING)):
                if time.monotonic() > deadline:
                    raise StoreError("it is still writing them")
                time.sleep(0.02)
            return dict(state)

        try:
            with self._talking():
                # One that is under way began before the deletion. A server that keeps no snapshot must not get one.
                state = when_idle()
                if state.get("aof_enabled"):
                    self._primary.bgrewriteaof()
                    when_idle()
                has_snapshot = state.get("rdb_saves", 1) or state.get("rdb_last_load_keys_loaded")
                # A server that starts from its append-only file tells nothing of the snapshot from its shutdown.
                schedule = self.setting("save") if state.get("aof_enabled") and not has_snapshot else ""
                if schedule is None:
                    raise StoreError("it does not say whether it keeps a snapshot")
                if has_snapshot or schedule:
                    self._primary.bgsave(schedule=False)
                state = when_idle()
                if "err" in (state.get("aof_last_bgrewrite_status"), state.get("rdb_last_bgsave_status")):
                    raise StoreError("it could not write them")
        except StoreError as error:
            return f"The server's files may hold the words until its operator runs BGREWRITEAOF and BGSAVE ({error})."
        if self.server.kind or self.server.replicas:
            return "The files of the server's replicas may hold the words until BGREWRITEAOF and BGSAVE run there."
        return None

    def info(self) -> dict[str, Any]:
        """Return the server's state from INFO, since hosted servers forbid CONFIG."""
        with self._talking():
            return {**self._primary.info("memory"), **self._primary.info("persistence")}

    def setting(self, name: str) -> str | None:
        """Return a setting that INFO does not tell, or None where CONFIG is forbidden."""
        with suppress(StoreError), self._talking():
            return dict[str, str](self._primary.config_get(name)).get(name)
        return None

    def _replicated(self, *script: object) -> Any:
        """Run the script, if there is one, and wait until the replicas have all that the primary has.

        A failover loses the rest, so no call may rest on such a claim, and no copy may note such a place.
        """
        if not (wanted := self.server.replicas):
            return self._client.eval(*script) if script else None
        steps = self._primary.pipeline(transaction=False)
        if script:
            steps.eval(*script)
        # WAIT covers only what its own connection has written, and a script that is sent again writes nothing.
        steps.set(_key("replicated"), "")
        # Unless told otherwise, redis-py would quote the records in its error.
        replies = steps.wait(wanted, max(1, int(self._timeout * 500))).execute(raise_on_error=False)
        if error := next((each for each in replies if isinstance(each, Exception)), None):
            raise error
        if replies[-1] < wanted:
            raise ConnectionError(f"{replies[-1]} replicas have confirmed the change, fewer than `replicas={wanted}`")
        return replies[0]

    @contextmanager
    def _talking(self) -> Iterator[None]:
        try:
            yield
            self.answered_at = time.monotonic()
        except _clients().FAULTS as error:
            if self.server.kind:
                self._made = None  # The next request asks anew which server is the primary.
            cause = self.server.without_secrets(str(error)).rstrip(".")
            raise (AccessError if _clients().is_lasting(error) else StoreError)(f"{self.server}: {cause}") from None


def _key(file: str, part: str = "") -> str:
    return f"{{acc-guard}}:{file}{part}"


def fingerprint(text: str | None) -> str:
    """Return the digest by which a script tells whether a record has changed since it was read."""
    return hashlib.sha1((text or "").encode(), usedforsecurity=False).hexdigest()
