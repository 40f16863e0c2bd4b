"""The server's side: for each of a store's two files a hash of records, a stream of changed keys, and receipts."""

import hashlib
import json
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from acc_guard._config.server import Server
from acc_guard._errors import AccessError, ConfigError, StoreError

KEPT_BATCHES = 20_000
"""A machine that has missed more reads everything again."""
START = "0-0"
_PAGE = 500
_WRITING = ("aof_rewrite_in_progress", "aof_rewrite_scheduled", "rdb_bgsave_in_progress")
_LEASE_SECONDS = 15

# One atomic step: if the batch is new, the one before it is not lost and no record has changed since it was read, store
# all and leave a receipt.
# Each copy has one receipt, and those of the 100,000 that have written last are kept.
_COMMIT = """
local records, changes, receipts = KEYS[1], KEYS[2], KEYS[3]
if redis.call('ZSCORE', receipts, ARGV[1]) then return 1 end
if ARGV[2] ~= '' and not redis.call('ZSCORE', receipts, ARGV[2]) then return 0 end
for i = 5, #ARGV, 3 do
  if redis.sha1hex(redis.call('HGET', records, ARGV[i]) or '') ~= ARGV[i + 1] then return 0 end
end
local id = redis.call('XADD', changes, 'MAXLEN', '~', ARGV[3], '*', 'keys', ARGV[4])
for i = 5, #ARGV, 3 do
  local key, value = ARGV[i], ARGV[i + 2]
  if value == '' then redis.call('HDEL', records, key) else redis.call('HSET', records, key, value) end
end
redis.call('ZADD', receipts, string.match(id, '%d+'), ARGV[1])
redis.call('ZREM', receipts, ARGV[2])
redis.call('ZREMRANGEBYRANK', receipts, 0, -100001)
return 1
"""
# For the ledger: if no record that was read has changed, write all.
# A sorted set says when each expires, since a server that is short of memory may evict any key that has a TTL.
_SWAP = """
local records, expiry, read = KEYS[1], KEYS[2], 1 + 2 * ARGV[1]
for i = 2, read, 2 do
  if redis.sha1hex(redis.call('HGET', records, ARGV[i]) or '') ~= ARGV[i + 1] then return 0 end
end
for i = read + 1, #ARGV, 3 do
  local key, value, expires = ARGV[i], ARGV[i + 1], ARGV[i + 2]
  if value == '' then redis.call('HDEL', records, key) else redis.call('HSET', records, key, value) end
  if expires == '' then redis.call('ZREM', expiry, key) else redis.call('ZADD', expiry, expires, key) end
end
return 1
"""
_PRUNE = """
local keys = redis.call('ZRANGEBYSCORE', KEYS[2], '-inf', ARGV[1], 'LIMIT', 0, ARGV[2])
for _, key in ipairs(keys) do
  redis.call('HDEL', KEYS[1], key)
  redis.call('ZREM', KEYS[2], key)
end
return #keys
"""
_RENEW = """
redis.call('SET', KEYS[1], '', 'PX', ARGV[1])
redis.call('DEL', KEYS[2])
"""
# The first to find a lease lapsed extends it, and notes for a day that this has been done.
_EXTEND_ONCE = """
if redis.call('EXISTS', KEYS[1]) == 1 then return 1 end
if redis.call('EXISTS', KEYS[2]) == 1 then return 0 end
redis.call('SET', KEYS[1], '', 'PX', ARGV[1])
redis.call('SET', KEYS[2], '', 'EX', 86400)
return 1
"""


class News(NamedTuple):
    cursor: str
    keys: list[str]
    has_more: bool


class Remote:
    """Each method raises StoreError, which holds no password."""

    def __init__(self, server: Server, timeout: float, retries: int = 1) -> None:
        self.server = server
        # One more try covers a connection that a restart has closed. Every command here may be sent twice.
        options = {"socket_timeout": timeout, "socket_connect_timeout": timeout, "retry": Retry(NoBackoff(), retries)}
        # Each thread that makes a write needs a connection, and redis-py would fail all but a hundred of them.
        options["max_connections"] = 100_000
        with self._talking():
            self._client: Any = redis.Redis.from_url(
                server.client_url, **options, **server.credentials(), decode_responses=True, encoding_errors="replace"
            )
        self.answered_at = 0.0

    def fetch(self, file: str, keys: Sequence[str]) -> dict[str, str | None]:
        with self._talking():
            return dict(zip(keys, self._client.hmget(_key(file), keys), strict=True))

    def pages(self, file: str, match: str | None = None) -> Iterator[dict[str, str | None]]:
        cursor = None
        while cursor != 0:
            with self._talking():
                cursor, page = self._client.hscan(_key(file), cursor or 0, match, _PAGE * (20 if match else 1))
            yield page

    def commit(self, file: str, token: str, previous: str, values: Mapping[str, tuple[str | None, str | None]]) -> bool:
        """``values`` has each record as it was read and as it should be.

        False if one has changed meanwhile, or the server has lost the ``previous`` batch.
        """
        words = [word for key, (old, new) in values.items() for word in (key, _sha1(old), new or "")]
        keys = (_key(file), _key(file, ":changes"), _key(file, ":receipts"))
        with self._talking():
            return bool(
                self._client.eval(_COMMIT, 3, *keys, token, previous, KEPT_BATCHES, json.dumps([*values]), *words)
            )

    def swap(
        self, file: str, read: Mapping[str, str | None], written: Mapping[str, tuple[str | None, float | None]]
    ) -> bool:
        """Write records, each with the time at which it expires. False if one that was read has changed meanwhile."""
        words = [word for key, text in read.items() for word in (key, _sha1(text))]
        words += [word for key, (text, expires) in written.items() for word in (key, text or "", str(expires or ""))]
        with self._talking():
            return bool(self._client.eval(_SWAP, 2, _key(file), _key(file, ":expiry"), len(read), *words))

    def prune(self, file: str, now: float, limit: int) -> int:
        with self._talking():
            return int(self._client.eval(_PRUNE, 2, _key(file), _key(file, ":expiry"), now, limit))

    def lease(self, owner: str, seconds: float) -> None:
        with self._talking():
            self._client.eval(_RENEW, 2, _key("owner:", owner), _key("lapsed:", owner), int(seconds * 1000))

    def extend_once(self, owner: str, seconds: float) -> bool:
        """Return whether the owner has a lease, after giving one that has just been found lapsed a little longer."""
        keys = _key("owner:", owner), _key("lapsed:", owner)
        with self._talking():
            return bool(self._client.eval(_EXTEND_ONCE, 2, *keys, int(seconds * 1000)))

    def has_lease(self, owner: str) -> bool:
        with self._talking():
            return bool(self._client.exists(_key("owner:", owner)))

    def has_had(self, file: str, token: str) -> bool:
        with self._talking():
            return self._client.zscore(_key(file, ":receipts"), token) is not None

    def changes(self, file: str, cursor: str, limit: int) -> News | None:
        """What up to ``limit`` batches have changed since. None if the server does not know this cursor."""
        if cursor == START and self.is_trimmed(file, cursor):
            return None
        with self._talking():
            entries = self._client.xrange(_key(file, ":changes"), cursor, "+", limit + 1)
        if cursor != START and not (entries and entries.pop(0)[0] == cursor):
            return None
        keys = (key for _, fields in entries for key in json.loads(fields["keys"]))
        return News(entries[-1][0] if entries else cursor, list(dict.fromkeys(keys)), len(entries) >= limit)

    def latest(self, file: str) -> str:
        with self._talking():
            entries = self._client.xrevrange(_key(file, ":changes"), count=1)
        return str(entries[0][0]) if entries else START

    def is_trimmed(self, file: str, cursor: str) -> bool:
        """Whether an unknown cursor is merely too old. Otherwise the server has lost data."""
        with self._talking():
            if self._client.xlen(stream := _key(file, ":changes")) < KEPT_BATCHES:
                return False
            return not self._client.xrange(stream, "-", cursor, 1) if cursor != START else True

    @contextmanager
    def turn(self, name: str, seconds: float) -> Iterator[None]:
        """One machine at a time. The turn of one that has died ends with its lease."""
        lock, is_over = self._client.lock(_key(name), _LEASE_SECONDS, thread_local=False), threading.Event()

        def renew() -> None:
            while not is_over.wait(_LEASE_SECONDS / 3):
                with suppress(redis.RedisError):
                    lock.reacquire()

        with self._talking():
            is_ours = lock.acquire(blocking_timeout=seconds)
        if not is_ours:
            raise StoreError(f"{self.server}: another machine is still {name.rpartition(':')[2]} after {seconds:g} s")
        threading.Thread(target=renew, name="acc-guard", daemon=True).start()
        try:
            yield
        finally:
            is_over.set()
            with suppress(redis.RedisError):
                lock.release()

    def ping(self) -> None:
        with self._talking():
            self._client.ping()

    def rewrite_files(self, seconds: float) -> str | None:
        """Have the server write its append-only file and its snapshot anew, since they hold deleted values too.

        Return what is left to its operator, if it refuses or takes longer than ``seconds``.
        """
        deadline = time.monotonic() + seconds

        def when_idle() -> dict[str, Any]:
            while any(map((state := self._client.info("persistence")).get, _WRITING)):
                if time.monotonic() > deadline:
                    raise StoreError("it is still writing them")
                time.sleep(0.02)
            return dict(state)

        try:
            with self._talking():
                # One that is under way began before the deletion. A server that keeps no snapshot must not get one.
                state = when_idle()
                if state.get("aof_enabled"):
                    self._client.bgrewriteaof()
                    when_idle()
                if state.get("rdb_saves", 1) or state.get("rdb_last_load_keys_loaded"):
                    self._client.bgsave(schedule=False)
                state = when_idle()
                if "err" in (state.get("aof_last_bgrewrite_status"), state.get("rdb_last_bgsave_status")):
                    raise StoreError("it could not write them")
        except StoreError as error:
            return f"The server's files may hold the words until its operator runs BGREWRITEAOF and BGSAVE ({error})."
        return None

    def info(self) -> dict[str, Any]:
        """From INFO, since hosted servers forbid CONFIG."""
        with self._talking():
            return {**self._client.info("memory"), **self._client.info("persistence")}

    @contextmanager
    def _talking(self) -> Iterator[None]:
        try:
            yield
            self.answered_at = time.monotonic()
        except (redis.RedisError, OSError, ValueError, TypeError, ConfigError) as error:
            cause = self.server.without_secrets(str(error)).rstrip(".")
            denied = (redis.AuthenticationError, redis.exceptions.NoPermissionError, ValueError, TypeError)
            is_lasting = isinstance(error, denied) or "CERTIFICATE_VERIFY_FAILED" in cause
            raise (AccessError if is_lasting else StoreError)(f"{self.server}: {cause}") from None


def _key(file: str, part: str = "") -> str:
    return f"{{acc-guard}}:{file}{part}"


def _sha1(text: str | None) -> str:
    return hashlib.sha1((text or "").encode(), usedforsecurity=False).hexdigest()
