"""Timing that a busy machine distorts little: CPU time, and contenders that take turns."""

import gc
import random
import time
from collections.abc import Callable, Hashable, Mapping
from typing import TypeVar

K = TypeVar("K", bound=Hashable)


def take_turns(contenders: Mapping[K, Callable[[], object]], rounds: int) -> dict[K, list[float]]:
    """The CPU seconds, in all threads, of each contender in each round. A first round warms up and is dropped."""
    seconds: dict[K, list[float]] = {name: [] for name in contenders}
    order, shuffler = list(contenders), random.Random(0)
    # As in timeit: a collection would charge one contender for the garbage of all.
    gc.disable()
    try:
        for _ in range(rounds + 1):
            gc.collect()
            shuffler.shuffle(order)
            for name in order:
                started = time.process_time()
                contenders[name]()
                seconds[name].append(time.process_time() - started)
    finally:
        gc.enable()
    return {name: taken[1:] for name, taken in seconds.items()}
