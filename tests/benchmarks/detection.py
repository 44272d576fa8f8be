"""`python -m tests.benchmarks.detection [blind|tuned] [COLUMN ...]` prints how often each search finds each bug.

Every search has its default settings, and no example database. Failures are not shrunk, to save time.
"""

import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from unittest.mock import patch

import hypothesis.core
from hypothesis import HealthCheck, Phase, Verbosity, settings
from hypothesis.stateful import run_state_machine_as_test

from bounda_story import RaceFailure

from .planted import BLIND, TUNED, Bug, copy_with, sound_races

EXPLORE_SEEDS = 10
SIMULATION_SEEDS = 3
SIMULATION_SEEDS_IF_TUNED = 1
# Of CPU time: about what a simulation of a blind domain takes when it finds nothing.
MACHINE_SECONDS = 20
FOUND, NOTHING, NO_RUN = "found", "nothing", "an alarm with no run to blame"


def verdict(search):
    try:
        search()
    except RaceFailure as failure:
        return FOUND if failure.story else NO_RUN
    return NOTHING


def exhaust(find, bug):
    return [verdict(find(bug.race)().exhaust)]


def explore(find, bug):
    verdicts = []
    for seed in range(EXPLORE_SEEDS):
        hypothesis.core.global_force_seed = seed  # What --hypothesis-seed sets.
        verdicts.append(verdict(find(bug.race)().explore))
    return verdicts


def simulation(find, bug):
    is_blind = any(bug.package == other.package for other in BLIND)
    seeds = range(SIMULATION_SEEDS if is_blind else SIMULATION_SEEDS_IF_TUNED)
    return [verdict(partial(find("simulation")().run, seed=seed)) for seed in seeds]


def machine(find, bug):
    """A plain Hypothesis state machine with the same checks, if the domain has one."""
    if not find("Machine"):
        return []
    briefly = settings(
        max_examples=20,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
        report_multiple_bugs=False,
        verbosity=Verbosity.quiet,
    )
    end = time.process_time() + MACHINE_SECONDS
    hypothesis.core.global_force_seed = 0
    while time.process_time() < end:
        hypothesis.core.global_force_seed += 1
        try:
            run_state_machine_as_test(find("Machine"), settings=briefly)
        except Exception:
            return [FOUND]
    return [NOTHING]


COLUMNS = {"exhaust": exhaust, "explore": explore, "simulation": simulation, "machine": machine}


def row(columns, bug):
    """For each column, its verdicts and the CPU seconds that they took."""
    settings.register_profile("detection", settings.get_profile("default"), database=None, derandomize=False)
    settings.load_profile("detection")
    cells = []
    with (
        tempfile.TemporaryDirectory() as folder,
        copy_with(bug, Path(folder)) as find,
        patch("bounda_story._race.random.explore.shrink", lambda plan, found, budget: found),
        patch("bounda_story._race.simulation.search.smallest", lambda plan, found: found),
    ):
        for column in columns:
            start = time.process_time()
            cells.append((COLUMNS[column](find, bug), time.process_time() - start))
    return cells


def cell(verdicts, seconds):
    odd = f", and {verdicts.count(NO_RUN)} with no run to blame" * (NO_RUN in verdicts)
    return f"{verdicts.count(FOUND)} of {len(verdicts)}{odd} ({seconds / len(verdicts):.1f} s)" if verdicts else ""


def table(pool, title, bugs, columns):
    if not columns:
        return
    print(f"\n{title}: how often each fails, and its mean CPU time\n")
    print(f"| | {' | '.join(columns)} |\n|{' --- |' * (1 + len(columns))}")
    rows = []
    for bug, cells in zip(bugs, pool.map(partial(row, columns), bugs), strict=True):
        rows.append(cells)
        print(f"| {bug.package}: {bug.name} | {' | '.join(cell(*each) for each in cells)} |", flush=True)
    totals = [
        cell([one for verdicts, _ in column for one in verdicts], sum(seconds for _, seconds in column))
        for column in zip(*rows, strict=True)
    ]
    print(f"| All | {' | '.join(totals)} |", flush=True)


def main(words):
    groups = {"blind": BLIND, "tuned": TUNED}
    if unknown := [word for word in words if word not in groups and word not in COLUMNS]:
        sys.exit(f"{unknown[0]} is none of: {', '.join([*groups, *COLUMNS])}")
    columns = [name for name in COLUMNS if name in words] or list(COLUMNS)
    with ProcessPoolExecutor() as pool:
        for name in [name for name in groups if name in words] or groups:
            bugs = groups[name]
            domains = [Bug("no bug", package, "") for package in dict.fromkeys(bug.package for bug in bugs)]
            table(pool, f"The {name} bugs", bugs, columns)
            table(pool, "Their races with no bug", sound_races(bugs), [it for it in columns if it == "explore"])
            table(pool, "Their domains with no bug", domains, [it for it in columns if it in ("simulation", "machine")])


if __name__ == "__main__":
    main(sys.argv[1:])
