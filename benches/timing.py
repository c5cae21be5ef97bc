"""Timing this library beside a peer."""

import statistics
import time
from collections.abc import Callable


def seconds(runs: int, *works: Callable[[], object]) -> list[float]:
    """Runs the works in turn, and returns each one's median time. The first round is not timed."""
    times: list[list[float]] = [[] for _ in works]
    for _ in range(runs + 1):
        for work, taken in zip(works, times, strict=True):
            start = time.perf_counter()
            work()
            taken.append(time.perf_counter() - start)
    return [statistics.median(taken[1:]) for taken in times]


def compare(
    row: str,
    peer: str,
    goal: float,
    runs: int,
    ours: Callable[[], object],
    theirs: Callable[[], object],
) -> None:
    our_time, their_time = seconds(runs, ours, theirs)
    print(
        f"{row}: {our_time * 1e3:.1f} ms, {peer} {their_time * 1e3:.1f} ms, ratio {their_time / our_time:.2f} (goal {goal})",
        flush=True,
    )
