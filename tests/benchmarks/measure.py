"""CPU time and memory of a piece of work."""

import gc
import os
import resource
import statistics
import sys
import time
import tracemalloc
from pathlib import Path


def cpu_time():
    """Of this process and of the children that it has waited for."""
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


def in_turn(*sides, rounds, repeat=1, clock=cpu_time):
    """The median seconds for one call of each side. They take turns, so that a noisy machine slows them alike."""
    samples = [[] for _ in sides]
    for _ in range(rounds):
        for side, times in zip(sides, samples, strict=True):
            gc.collect()
            start = clock()
            for _ in range(repeat):
                side()
            times.append((clock() - start) / repeat)
    return [statistics.median(times) for times in samples]


def peak_bytes(work):
    gc.collect()
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def peak_megabytes():
    """The most memory that this process has held."""
    # On Linux, `getrusage` also counts what the parent held when it started this process.
    if (status := Path("/proc/self/status")).exists():
        return int(status.read_text().partition("VmHWM:")[2].split()[0]) / 2**10
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
