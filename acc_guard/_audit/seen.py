"""A set of keys that costs about ten bytes for each, since a large audit meets millions."""

from collections import defaultdict
from hashlib import blake2b


def key_of(*parts: object) -> bytes:
    return blake2b("\0".join(map(str, parts)).encode(errors="surrogatepass"), digest_size=10).digest()


class Seen:
    def __init__(self) -> None:
        self._buckets = defaultdict[bytes, bytearray](bytearray)

    def is_new(self, *parts: object) -> bool:
        """True once for each key."""
        key = key_of(*parts)
        bucket, rest = self._buckets[key[:2]], key[2:]
        if rest in bucket:
            return False
        bucket += rest
        return True
