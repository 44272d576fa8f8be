"""Bugs to plant, each with a race that must find it. Models wrote all of them, and the domains in this folder.

The blind domains were written from the manual alone. Never look at their bugs, or at which of them are missed, while
you tune the random engine: their figures would then say nothing about users' domains.
"""

from . import examples, tickets
from .planting import Bug, copy_with, listed_in, planted

__all__ = ["BLIND", "BUGS", "SOUND", "TUNED", "copy_with", "planted", "sound_races"]

# Those of the examples.
BUGS = [*examples.BUGS, *tickets.BUGS]
TUNED = [*BUGS, *listed_in("auctions"), *listed_in("billing")]
BLIND = [*listed_in("lockers"), *listed_in("creamery")]


def sound_races(bugs):
    return [Bug(f"no bug, {race}", package, race) for package, race in dict.fromkeys(bug[1:3] for bug in bugs)]


SOUND = sound_races(BUGS)
