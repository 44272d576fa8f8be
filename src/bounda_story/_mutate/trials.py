"""What one rerun is for: to find the mutants that a test reaches, to try one of them, or to try none."""

from collections.abc import Callable
from typing import NamedTuple

from bounda_story._mutate.mutant import Mutant, Sighting, Site


class Method(NamedTuple):
    """Of an object that tests provide. It may also be an attribute with methods of its own."""

    service: str
    # One test may provide a fake where another provides the real thing.
    cls: str
    name: str

    def __str__(self) -> str:
        return self.service if self.name == "__call__" else f"{self.service}.{self.name}"


class Trial:
    """As it is, it changes nothing, and shows whether a test passes when it is rerun."""

    def concerns(self, site: Site) -> bool:
        """Whether this handler is to be watched at all."""
        return False

    def meets(self, mutant: Mutant, sighting: Callable[[], Sighting | None]) -> bool:
        """A story has reached this mutant. True if it is to take effect. `sighting` gives None if it cannot."""
        return False

    def may_call(self, method: Method) -> bool:
        return True

    def sent_twice(self, recorded: Sighting | None) -> None:
        """The mutant doubled a `send`. `recorded` is None if the second one recorded nothing."""


class Survey(Trial):
    def __init__(self) -> None:
        self.sightings: dict[Mutant, Sighting] = {}
        self.called: set[Method] = set()

    def concerns(self, site: Site) -> bool:
        return True

    def meets(self, mutant: Mutant, sighting: Callable[[], Sighting | None]) -> bool:
        known = self.sightings.get(mutant)
        # An `evolve` is met again whenever the events are replayed, at a step that has nothing to do with it.
        is_settled = known is not None and (known.checked or mutant.act == "evolve")
        if not is_settled and (new := sighting()) and (known is None or new.checked):
            self.sightings[mutant] = new
        return False

    def may_call(self, method: Method) -> bool:
        self.called.add(method)
        return True


class Mutating(Trial):
    """A provided service may be a real one, so a mutant only gets to the methods that the tests get to themselves."""

    def __init__(self, mutant: Mutant, allowed: set[Method]) -> None:
        self._mutant = mutant
        self._allowed = allowed
        self.refused: Method | None = None
        self.has_sent_twice = False
        # The first time that a second `send` recorded something.
        self.second_send: Sighting | None = None

    def concerns(self, site: Site) -> bool:
        return site == self._mutant.site

    def meets(self, mutant: Mutant, sighting: Callable[[], Sighting | None]) -> bool:
        return mutant == self._mutant

    def may_call(self, method: Method) -> bool:
        if method not in self._allowed:
            self.refused = method
        return method in self._allowed

    def sent_twice(self, recorded: Sighting | None) -> None:
        self.has_sent_twice = True
        self.second_send = self.second_send or recorded
