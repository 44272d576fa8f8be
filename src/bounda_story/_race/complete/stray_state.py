"""Refusing a proof whose checks read what its handlers keep in a global.

`exhaust` goes back to earlier states, and only puts back the store and the fakes. Such a check would see the doings of
all the orders tried so far, and could pass on an order that breaks it.
"""

from collections.abc import Hashable, Iterable

from bounda_core._model.wiring.domain import wiring_of
from bounda_story._race.complete.watch import Watch
from bounda_story._race.plan import Plan
from bounda_story._race.runs.fakes import look_at_fakes
from bounda_story._race.runs.run import Run
from bounda_story._story.failure import Problem
from bounda_story._story.fingerprint import Fingerprinter
from bounda_story._story.shared_state import Global

__tracebackhide__ = True


class StrayState:
    """The globals that both a handler and a check name, and that no fake leads to, as `given` leaves them."""

    def __init__(self, plan: Plan) -> None:
        self._before: list[tuple[Global, Hashable]] = []
        of_checks = _globals_of([*plan.always, *plan.at_rest, *plan.at_end, *plan.goals])
        if not of_checks:
            return
        wiring = wiring_of(plan.domain)
        handlers = [*wiring.deciders.values(), *wiring.evolvers.values(), *wiring.subscriptions]
        of_handlers = _globals_of(handler.function for handler in handlers)
        with Run(plan, Watch()) as run:
            fakes = look_at_fakes(run)[1]
            named_by_fakes = set(map(_key, fakes.globals()))
            held_by_fakes = set(map(id, fakes.mutables()))
            for key, place in of_checks.items():
                if key in of_handlers and key not in named_by_fakes and id(place.value()) not in held_by_fakes:
                    self._before.append((place, _state_of(place)))

    def check(self) -> None:
        for place, before in self._before:
            if _state_of(place) != before:
                raise Problem(
                    f"a handler and a check share the global {place.name}, which has changed during the search",
                    ["exhaust does not put it back between orders, so the check saw the doings of other orders too"],
                    ["keep it in a fake that given provides: use ctx[...] in handlers, and app.services in checks"],
                )


def _key(place: Global) -> tuple[int, str]:
    return id(place.namespace), place.name


def _globals_of(functions: Iterable[object]) -> dict[tuple[int, str], Global]:
    fingerprinter = Fingerprinter(closures=True, shared=True)
    fingerprinter.of(tuple(functions))
    return {_key(place): place for place in fingerprinter.globals()}


def _state_of(place: Global) -> Hashable:
    return Fingerprinter(closures=True).of(place.value())
