"""`python -m tests.benchmarks [name ...]` prints each figure beside its target."""

import itertools
import os
import platform
import subprocess
import sys
import tempfile
import time
from functools import partial
from importlib.metadata import version
from pathlib import Path

from bounda_core import SQLiteStore

from . import large_store, ours, peer
from .backlog import backlog, failing_timers
from .changing import indexes, rebuild, upcasters
from .exhaust import exhaust
from .fairness import burst, senders, slow_lane
from .feed import tracing, wait_for
from .forgetting import forgetting
from .lanes import concurrent_lanes, lane_backlog
from .measure import in_turn, peak_bytes
from .mutation import mutation, suggestions
from .page import page
from .postgres import postgres, postgres_million
from .simulation import long_simulation, simulation
from .verify import verify
from .web import web

ROOT = Path(__file__).parents[2]


def against_peer(our_side, peer_side, **how):
    """Our time, and the peer's with whichever of its runners is faster."""
    our_time, *peer_times = in_turn(our_side, *(partial(peer_side, runner) for runner in peer.RUNNERS), **how)
    return our_time, min(peer_times)


def story(folder):
    us, them = against_peer(ours.expiry_story, peer.expiry_story, rounds=61, repeat=100)
    yield f"the expiry story: {us * 1e6:.0f} us, peer {them * 1e6:.0f} us: {them / us:.1f}x as fast (target 5.5x)"


def commands(folder):
    us, them = against_peer(partial(ours.commands, 10_000, 100), lambda r: peer.commands(r, 10_000, 100), rounds=11)
    yield f"commands, drained: {10_000 / us:,.0f}/s, peer {10_000 / them:,.0f}/s: {them / us:.1f}x (target 5x)"


def pytest(folder):
    header = "import pytest\nfrom tests.benchmarks.ours import Approvals, tell_expiry\n"
    header += "@pytest.fixture(scope='session')\ndef bounda_domain(): return Approvals\n"
    sides = []
    for name, rest in (("stories", "(story): tell_expiry(story)"), ("empty", "(): pass")):
        path = folder / f"test_{name}.py"
        path.write_text(header + "".join(f"def test_{number}{rest}\n" for number in range(1000)))
        command = [sys.executable, "-m", "pytest", "-q", path.name]
        environment = os.environ | {"PYTHONPATH": str(ROOT), "PYTHONDONTWRITEBYTECODE": ""}
        sides.append(partial(subprocess.run, command, cwd=folder, env=environment, check=True, capture_output=True))
    stories, empty = in_turn(*sides, rounds=11)
    yield f"1,000 stories under pytest: {stories:.2f} s, empty tests {empty:.2f} s: {stories / empty:.2f}x (limit 1.6x)"


def scale(folder):
    for name, work in {
        "commands on one instance": lambda count: ours.commands(count, 1),
        "steps in a story": ours.long_story,
        "pending timers": ours.pending_timers,
        "instances": lambda count: ours.commands(count, count),
    }.items():
        sides = partial(work, 2_000), partial(work, 20_000)
        small, large = in_turn(*sides, rounds=11)
        least, most = map(peak_bytes, sides)
        yield f"ten times the {name}: {large / small:.1f}x the time, {most / least:.1f}x the memory (limit 12x)"


def sqlite(folder):
    # Both sides use WAL with synchronous=FULL. They mostly wait for the disk, so this is time on the wall clock.
    paths = (folder / f"{number}.db" for number in itertools.count())
    for name, drain in (("send alone", False), ("drained", True)):
        us, them = against_peer(
            lambda drain=drain: ours.commands(1000, 100, SQLiteStore(next(paths)), drain),
            lambda runner, drain=drain: peer.commands(runner, 1000, 100, next(paths), drain),
            rounds=5,
            clock=time.perf_counter,
        )
        yield f"SQLite, {name}: {1000 / us:,.0f} commands/s, peer {1000 / them:,.0f}/s: {them / us:.1f}x"


def million(folder):
    large_store.fill(path := folder / "large.db", 1_000_000)
    command = [sys.executable, "-m", large_store.__name__, str(path), "1000000"]
    yield f"1,000,000 events: {subprocess.check_output(command, cwd=ROOT, text=True).strip()} (limit 200 MB)"


BENCHMARKS = {each.__name__: each for each in (story, commands, pytest, scale, exhaust, sqlite, million)}
BENCHMARKS |= {each.__name__: each for each in (burst, senders, slow_lane, backlog, failing_timers, mutation, page)}
BENCHMARKS |= {each.__name__: each for each in (indexes, upcasters, rebuild, postgres, postgres_million)}
BENCHMARKS |= {each.__name__: each for each in (verify, wait_for, tracing, web, suggestions)}
BENCHMARKS |= {each.__name__: each for each in (concurrent_lanes, lane_backlog, forgetting, simulation, long_simulation)}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - BENCHMARKS.keys():
        sys.exit(f"There is no benchmark {min(unknown)}. Choose from: {', '.join(BENCHMARKS)}")
    print(f"Python {platform.python_version()}, {platform.machine()}, eventsourcing {version('eventsourcing')}")
    for chosen in sys.argv[1:] or BENCHMARKS:
        with tempfile.TemporaryDirectory() as scratch:
            for figure in BENCHMARKS[chosen](Path(scratch)):
                print(figure, flush=True)
