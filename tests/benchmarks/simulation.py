"""How many moves a simulation makes in a second, and whether a long one grows."""

import resource
import time
from importlib import import_module
from unittest.mock import patch

from bounda_story._race.tally import Tally

EXAMPLES = ("tickets", "bank", "help_desk", "orders")


def _simulate(example, runs):
    """The moves that it made, and the CPU seconds that it took."""
    with patch.object(Tally, "clear_line", autospec=True) as ended:
        start = time.process_time()
        import_module(f"features.{example}.test_simulation").simulation().run(runs, seed=1)
        seconds = time.process_time() - start
    [tally] = ended.call_args.args
    return tally.moves, seconds


def simulation(folder):
    for example in EXAMPLES:
        moves, seconds = _simulate(example, 1000)
        yield f"1,000 runs of {example}: {seconds:.1f} s, {moves / seconds:,.0f} moves/s (target 10,000)"


def long_simulation(folder):
    """Run it alone, since the peak is that of the whole process."""
    for runs in (2_000, 10_000):
        _simulate("help_desk", runs)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
        yield f"after {runs:,} runs, the process has peaked at {peak} MB"
