"""The time and the memory of a small step, early and late in a long series. Usage: FOLDER"""

import resource
import statistics
import sys
import tempfile
import time

import numpy as np

import kvikio


def measure(path: str, keep_last: int | None) -> None:
    field, times = np.ones((64, 64), "f4"), np.zeros(10_000)
    with kvikio.open_series(path, "w", keep_last=keep_last) as series:
        series.add_field("u", field.shape, field.dtype)
        for step in range(1, len(times) + 1):
            start = time.perf_counter()
            series.put("u", field)
            series.end_step(step)
            series.sync()
            times[step - 1] = time.perf_counter() - start
            if step in (100, len(times)):
                last = statistics.median(times[step - 100 : step]) * 1e3
                peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
                print(
                    f"keep_last={keep_last}, step {step}: {last:.2f} ms, {peak:.1f} MiB", flush=True
                )


for kept in (None, 2):
    with tempfile.TemporaryDirectory(dir=sys.argv[1]) as folder:
        measure(folder, kept)
