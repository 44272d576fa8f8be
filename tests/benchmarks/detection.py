"""`python -m tests.benchmarks.detection [seeds]` prints how often each search finds each planted bug."""

import sys
import tempfile
from pathlib import Path

import hypothesis.core
from hypothesis import settings

from bounda_story import RaceFailure

from .planted import BUGS, SOUND, planted


def finds_a_run_to_blame(search):
    try:
        search()
    except RaceFailure as failure:
        return "yes" if failure.story else "an alarm with no run"
    return "no"


def main(seeds):
    settings.register_profile("detection", settings.get_profile("default"), database=None, derandomize=False)
    settings.load_profile("detection")
    print(f"| Planted bug | `exhaust` fails | `explore` fails, of {seeds} seeds |\n| --- | --- | --- |")
    for bug in [*BUGS, *SOUND]:
        with tempfile.TemporaryDirectory() as folder, planted(bug, Path(folder)) as race:
            verdicts = []
            for seed in range(seeds):
                hypothesis.core.global_force_seed = seed  # What --hypothesis-seed sets.
                verdicts.append(finds_a_run_to_blame(race().explore))
            odd = len(verdicts) - verdicts.count("yes") - verdicts.count("no")
            found = f"{verdicts.count('yes')}" + f", and {odd} alarms with no run" * bool(odd)
            print(f"| {bug.name} | {finds_a_run_to_blame(race().exhaust)} | {found} |", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 20)
