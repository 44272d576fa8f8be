"""The state of a race's services: telling two apart, and getting back to one."""

import types
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

from bounda_story._race.complete.images import Image, Probe, restore_image, take_image
from bounda_story._race.runs.fakes import look_at_fakes
from bounda_story._race.runs.run import Run


class Look(NamedTuple):
    """A number for the state of the services, and whether any of it is hidden."""

    number: int
    hidden: bool


class LiveServices:
    """The services of one run. `number` gives equal states one number."""

    def __init__(self, run: Run, number: Callable[[Hashable], int], other: Run | None) -> None:
        """Without an `other` run to compare with, nothing is ever put back in place."""
        self._run = run
        self._number = number
        self._images: dict[Look, Image] | None = None if other is None else {}
        # What both runs reach is the test's own, such as a list that logs every run, and must be left alone.
        self._shared = {id(thing): thing for thing in look_at_fakes(other)[1].mutables()} if other else {}
        self._shared.update((id(cell), cell) for thing in [*self._shared.values()] for cell in _cells(thing))
        # For the state that they are in, and for each that there is an image of.
        self._probe: Probe | None = None
        self._probes: dict[Look, Probe | None] = {}
        self.now: Look = self.look()
        # Whether putting a state back has failed, and left them in one that no run has.
        self.is_spoiled = False

    def look(self) -> Look:
        if self._probe and self._probe.is_unchanged():
            return self.now
        state, fingerprinter = look_at_fakes(self._run)
        self.now = look = Look(self._number(state), bool(fingerprinter.opaque))
        objects = [*fingerprinter.mutables(), self._run.harness.services()]
        self._probe = None if look.hidden else Probe.of(objects, fingerprinter.globals())
        if self._images is not None and not look.hidden and look not in self._images:
            own = [thing for thing in fingerprinter.mutables() if id(thing) not in self._shared]
            self._images[look] = take_image(t for t in own if not any(id(cell) in self._shared for cell in _cells(t)))
            self._probes[look] = self._probe
        return look

    def go_to(self, look: Look) -> bool:
        """False if that takes a new run."""
        if self._images is None or look not in self._images:
            return False
        if look != self.now:
            restore_image(self._images[look])
            self.now = look
            self._probe = self._probes[look]
            self.is_spoiled = self.look() != look
        return not self.is_spoiled


def _cells(thing: Any) -> tuple[Any, ...]:
    return thing.__closure__ or () if type(thing) is types.FunctionType else ()
