"""Bugs to plant in the example domains, each with the example's own race that must find it."""

from . import examples, tickets
from .planting import Bug, planted

__all__ = ["BUGS", "GROUPS", "SOUND", "planted"]

GROUPS = {
    "The bank, the help desk and the shop, used for tuning": examples.BUGS,
    "Tickets, the tuning half": tickets.TUNING,
    "Tickets, the held-out half": tickets.HELD_OUT,
    "Tickets, more for tuning": tickets.MORE,
}
BUGS = [bug for group in GROUPS.values() for bug in group]
SOUND = [Bug(f"no bug, {race}", package, race) for package, race in dict.fromkeys(bug[1:3] for bug in BUGS)]
