"""A story as the search sees it, while its test is being rerun."""

from collections.abc import Hashable
from typing import Any

from bounda_core import Recorded, Ref, Service
from bounda_core._model.values.masking import masked_repr
from bounda_core._testing.facts import Decided, Fact, Failed, Reading
from bounda_story._story.runner import Runner
from bounda_story._suggest.services import Guard, KnownCalls
from bounda_story._suggest.values import leaves, looks_generated, outline

# Of a story with many instances, only those that recorded something last are looked at.
_MOST_INSTANCES = 6


class Scene:
    """It observes the story's app. `number` says which of its test's stories this is."""

    def __init__(self, runner: Runner, number: int, known: KnownCalls, learns: bool) -> None:
        self.runner = runner
        self.number = number
        self.stage = runner.stage
        self.harness = runner.stage.harness
        self.guard = Guard(runner.stage, known, learns)
        self.decided: list[Decided] = []
        self.failed: list[Failed] = []
        self.harness.observers.append(self)

    def note(self, fact: Fact, /) -> None:
        if type(fact) is Decided:
            self.decided.append(fact)
        elif type(fact) is Failed:
            self.failed.append(fact)

    def lend(self, value: object, /) -> None:
        pass

    def read(self, what: Reading, /) -> None:
        pass

    def records(self) -> list[Recorded]:
        records = [*self.stage.ledger.history, *(recorded for fact in self.decided for recorded in fact.records)]
        return sorted(records, key=lambda recorded: recorded.position)

    def states(self) -> dict[Ref, Any]:
        """The latest first."""
        refs = list(dict.fromkeys(recorded.source for recorded in reversed(self.records())))
        return {ref: self.harness.app.state(ref) for ref in refs[:_MOST_INSTANCES]}

    def generated(self) -> list[object]:
        """The ids that may be others in another rerun, in an order that will be the same."""
        found = (value for it in self.records() for _, value in (("", it.source.id), *leaves(it.event)))
        return list(dict.fromkeys(filter(looks_generated, found)))

    def identity(self) -> int:
        """Equal for two scenes from which the same steps would do the same."""
        events = [(recorded.source.key, recorded.event) for recorded in self.records()]
        boundary = self.stage.open_boundary()
        services = list(map(self._describe, self.harness.services()))
        faults = [(it.fault.method, it.fault.error, it.times, it.after) for it in boundary.injections.pending]
        times = self.harness.clock.now(), self.harness.deadlines()
        waiting = [unit and unit.position for unit in map(self.harness.waiting, self._held_cursors())]
        return hash(
            masked_repr((events, services, faults, times, waiting, dict(self.stage.context()), self._dispatching()))
        )

    def outline(self) -> Hashable:
        """Equal for two scenes that differ only in such things as amounts and ids."""
        states = frozenset((ref.aggregate.name, outline(state)) for ref, state in self.states().items())
        return states, min(len(self.harness.timers()), 2), self._dispatching()

    def _describe(self, service: Service[Any]) -> object:
        """As far as plain values show how it will answer."""
        stub = self.stage.open_boundary().stubs.current.get(service)
        provided = stub.fake if stub else self.harness.services()[service]
        settings = [provided, getattr(provided, "__dict__", None), stub and stub.answers]
        return service.name, bool(stub), type(provided).__name__, list(leaves(settings))

    def _dispatching(self) -> Hashable:
        return self.stage.held, *(failure.status for failure in self.harness.failures())

    def _held_cursors(self) -> list[str]:
        return list(self.harness.wiring.cursors) if self.stage.held else []
