"""`python -m tests.benchmarks.detection [seeds]` prints how often each search finds each planted bug."""

import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import hypothesis.core
from hypothesis import settings

from bounda_story import RaceFailure

from .planted import GROUPS, SOUND, planted


def finds_a_run_to_blame(search):
    try:
        search()
    except RaceFailure as failure:
        return "yes" if failure.story else "an alarm with no run"
    return "no"


def verdicts(seeds, bug):
    """That of `exhaust`, and those of `explore`."""
    settings.register_profile("detection", settings.get_profile("default"), database=None, derandomize=False)
    settings.load_profile("detection")
    with tempfile.TemporaryDirectory() as folder, planted(bug, Path(folder)) as race:
        found = []
        for seed in range(seeds):
            hypothesis.core.global_force_seed = seed  # What --hypothesis-seed sets.
            found.append(finds_a_run_to_blame(race().explore))
        return finds_a_run_to_blame(race().exhaust), found


def main(seeds):
    with ProcessPoolExecutor() as pool:
        for title, bugs in {**GROUPS, "No bug": SOUND}.items():
            print(f"\n{title}\n\n| Planted bug | `exhaust` fails | `explore` fails, of {seeds} seeds |")
            print("| --- | --- | --- |")
            counts = []
            for bug, (exhausted, explored) in zip(bugs, pool.map(partial(verdicts, seeds), bugs), strict=True):
                counts.append(explored.count("yes"))
                odd = seeds - counts[-1] - explored.count("no")
                print(
                    f"| {bug.name} | {exhausted} | {counts[-1]}{f', and {odd} alarms with no run' * bool(odd)} |",
                    flush=True,
                )
            if bugs is not SOUND:
                often = sum(count >= 0.95 * seeds for count in counts)
                print(f"\n`explore` finds {often} of these {len(bugs)} with at least 95% of the seeds (target: all)")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 20)
