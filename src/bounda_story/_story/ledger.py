"""What has happened in a story that no step has checked yet."""

from collections.abc import Hashable
from typing import NamedTuple

from bounda_core import Recorded, Ref, Rejection
from bounda_core._harness import Armed, Decided, Delivery, Fact, Failed, Reading, Timer
from bounda_core._model.wiring import Wiring
from bounda_story._story.display import show
from bounda_story._story.effects import describe_failure, who
from bounda_story._story.failure import Problem
from bounda_story._story.purity import Purity
from bounda_story._story.timeline import Step, name


class Sent(NamedTuple):
    """A `when`, and its rejection if it had one."""

    step: Step
    ref: Ref
    rejection: Rejection | None


class Ledger:
    """The observer of a story's app."""

    def __init__(self, wiring: Wiring, strict: bool) -> None:
        self.strict = strict
        self.purity = Purity(wiring)
        self.run, self.lend = self.purity.run, self.purity.lend
        self.readings: set[Reading] = set()
        self.read = self.readings.add
        self.step: Step | None = None
        # Under the key of each instance.
        self.unchecked: dict[str, list[tuple[Recorded, Step | None]]] = {}
        self.history: list[Recorded] = []
        self.last_when: Sent | None = None
        self.rejection_unclaimed = False
        # The failures since the last step that acted began, those of them without a claim, and all claims made.
        self.failures: list[Failed] = []
        self._unclaimed: dict[object, tuple[Failed, Step | None]] = {}
        self._claims: dict[Hashable, tuple[type[BaseException], ...]] = {}
        # During a `given`: the positions of the events, and the negated serials of the timers, that it caused.
        self.given: set[int] | None = None

    def note(self, fact: Fact) -> None:
        if self.step is not None:
            self.step._facts.append(fact)
        if type(fact) is Decided:
            for recorded in fact.records:
                self.purity.seal(recorded)
                if self.given is not None and self._is_given(fact.by, self.given):
                    self.given.add(recorded.position)
                else:
                    self.unchecked.setdefault(fact.ref._key, []).append((recorded, self.step))
        elif type(fact) is Failed:
            self.failures.append(fact)
            if not isinstance(fact.error, self._claims.get(_place(fact), ())):
                self._unclaimed.setdefault((_place(fact), type(fact.error)), (fact, self.step))
        elif self.given is not None and type(fact) is Armed and fact.timer and self._is_given(fact.by, self.given):
            self.given.add(-fact.timer._serial)

    @staticmethod
    def _is_given(by: Delivery | Timer | None, given: set[int]) -> bool:
        """A drain also retries older work, and what that records must still be checked."""
        return by is None or (-by._serial if isinstance(by, Timer) else by.recorded.position) in given

    def note_history(self, recorded: Recorded) -> None:
        self.history.append(recorded)
        self.purity.seal(recorded)

    def claim_failure(self, expected: type[BaseException]) -> bool:
        """Claim one failure of this class. False if the last step that acted had none."""
        for key, (failed, _) in self._unclaimed.items():
            if isinstance(failed.error, expected):
                del self._unclaimed[key]
                self._claims[_place(failed)] = (*self._claims.get(_place(failed), ()), expected)
                return True
        return any(isinstance(failed.error, expected) for failed in self.failures)

    def begin_acting(self) -> None:
        if self._unclaimed or self.rejection_unclaimed:
            self.check_claims()
        if self.failures:
            self.failures = []

    def check_claims(self) -> None:
        if self._unclaimed:
            unclaimed = list(self._unclaimed.values())
            first, step = unclaimed[0]
            raise Problem(
                f"{who(first.by)} failed in {name(step)}, and nothing claimed that",
                [describe_failure(failed) for failed, _ in unclaimed],
                [f"if that is meant, follow the step with failed({type(first.error).__name__}), once for each failure"],
                blame=step,
                cause=first.error,
            )
        if self.rejection_unclaimed and self.last_when:
            step, ref, rejection = self.last_when
            raise Problem(
                f"the command of {name(step)} was rejected, and nothing claimed that",
                [f"{ref} rejected it with {show(rejection)}"],
                [f"if that is meant, follow the step with rejected({show(rejection)})"],
                blame=step,
            )

    def check_events(self) -> None:
        if not (self.strict and self.unchecked):
            return
        left = sorted((entry for entries in self.unchecked.values() for entry in entries), key=lambda e: e[0].position)
        raise Problem(
            f"{'an event was' if len(left) == 1 else f'{len(left)} events were'} recorded that no then checked",
            [f"{recorded.source}  {show(recorded.event)}  (from {name(step)})" for recorded, step in left],
            ["check each with then(ref, ...), or move what is only set-up into given(...)"],
            blame=left[0][1],
        )


def _place(failed: Failed) -> Hashable:
    by = failed.by
    return by._serial if isinstance(by, Timer) else (by.handler, by.recorded.position)
