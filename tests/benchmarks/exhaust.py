"""`exhaust` against the first release's, and on races that were out of its reach."""

import os
import statistics
import subprocess
import sys
from pathlib import Path

from . import box_office, ours
from .measure import in_turn

ROOT = Path(__file__).parents[2]
RELEASE = "f3974f6"
# How many times each race is run.
COMPARED = {"one seat, 1 attempt": 5, "one seat, 2 attempts": 5, "one seat, 3 attempts": 3, "one seat, 4 attempts": 1}
COMPARED |= {"3 seats, each paid for": 3, "6 seats, each reserved": 1}


def released_source(folder):
    try:
        archive = subprocess.run(["git", "archive", RELEASE, "src"], cwd=ROOT, check=True, capture_output=True).stdout
    except (OSError, subprocess.CalledProcessError):
        return None
    subprocess.run(["tar", "-x"], cwd=folder, input=archive, check=True)
    return folder / "src"


def cpu_seconds(source, name):
    environment = os.environ | {"PYTHONPATH": str(source)}
    return float(subprocess.check_output([sys.executable, "-P", box_office.__file__, name], env=environment))


def exhaust(folder):
    for count in (2, 3):
        [seconds] = in_turn(lambda count=count: ours.transfers_with_two_approvals_each(count).exhaust(), rounds=3)
        yield f"exhaust on {count} transfers with two approvals each: {seconds:.1f} s (limit 60 s)"
    [seconds] = in_turn(lambda: box_office.independent(20).exhaust(), rounds=3)
    yield f"exhaust on 20 independent attempts: {seconds:.2f} s"
    if (released := released_source(folder)) is None:
        yield f"exhaust against the release: skipped, because git cannot give commit {RELEASE} here"
        return
    for name, rounds in COMPARED.items():
        pairs = [(cpu_seconds(ROOT / "src", name), cpu_seconds(released, name)) for _ in range(rounds)]
        now, then = map(statistics.median, zip(*pairs, strict=True))
        yield f"exhaust on {name}: {now:.2f} s, the release {then:.2f} s: {then / now:.1f}x as fast (target 10x)"
