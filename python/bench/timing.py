"""The time of a piece of work: the least of several runs."""

import time
from collections.abc import Callable

Work = Callable[[], object]


def least_time(work: Work, seconds: float = 0.25, pause: float = 0.15) -> float:
    # The other library's idle threads spin for a while.
    time.sleep(pause)
    times: list[float] = []
    while sum(times) < seconds or len(times) < (2 if sum(times) < 2 else 1):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)
