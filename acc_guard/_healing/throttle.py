"""Sparing a service that is down, across all the tasks of a process."""

from acc_guard._config.settings import Recovery

Key = tuple[str, str, str]
"""A store, a tool and a signature."""

_MAX_KEYS = 10_000
# No lock: a lost count only delays the throttle by one retry.
_failed_retries: dict[Key, tuple[int, float]] = {}


def is_on(key: Key, now: float, settings: Recovery) -> bool:
    count, last = _failed_retries.get(key, (0, now))
    return count >= settings.throttle_retries and 0 <= now - last < settings.throttle_seconds


def note_retry(key: Key, now: float, settings: Recovery, *, worked: bool) -> None:
    count, last = _failed_retries.pop(key, (0, now))
    if worked:
        return
    if len(_failed_retries) >= _MAX_KEYS:
        _failed_retries.clear()
    # After a pause one retry probes the service, and its failure renews the throttle. Older trouble is forgotten.
    recent = now - last < 4 * settings.throttle_seconds
    _failed_retries[key] = (count + 1 if recent else 1, now)
