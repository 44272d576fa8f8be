"""The failures and parkings of a story's handlers, each of which a step must claim."""

from collections.abc import Container, Hashable

from bounda_core._model.timer import Timer
from bounda_core._testing.facts import Failed, SetAside
from bounda_story._story.failure import Problem
from bounda_story._story.step import Step, name
from bounda_story._story.words.display import show
from bounda_story._story.words.effects import describe_failure, who

# A delivery or a timer, and the class of its exception. Failing in the same way again is the same failure.
Identity = tuple[Hashable, type[BaseException]]


def identity_of(failed: Failed) -> Identity:
    by = failed.by
    place = by.serial if isinstance(by, Timer) else (by.handler, by.recorded.position, by.key)
    return place, type(failed.error)


class Claims:
    __slots__ = ("_claimable", "_made", "_parkings", "_unclaimed", "failures", "is_open", "waiting")

    def __init__(self) -> None:
        # The failures since the last step that acted began, and those of them that no `failed` has taken yet.
        self.failures: list[Failed] = []
        self._claimable: dict[Identity, Failed] = {}
        # Those that must be taken, because no earlier claim covers them.
        self._unclaimed: dict[Identity, tuple[Failed, Step | None]] = {}
        self._made: dict[Hashable, tuple[type[BaseException], ...]] = {}
        self._parkings: list[tuple[SetAside, Step | None]] = []
        # How many deliveries the last `parked` said are waiting.
        self.waiting = 0
        # Whether `begin_acting` has anything to do.
        self.is_open = False

    def note_failure(self, failed: Failed, step: Step | None) -> None:
        identity = identity_of(failed)
        self.is_open = True
        self.failures.append(failed)
        self._claimable.setdefault(identity, failed)
        if not self.covers(failed):
            self._unclaimed.setdefault(identity, (failed, step))

    def covers(self, failed: Failed) -> bool:
        """Whether an earlier claim was of this very failure."""
        return isinstance(failed.error, self._made.get(identity_of(failed)[0], ()))

    def note_parking(self, parking: SetAside, step: Step | None) -> None:
        self._parkings.append((parking, step))
        self.is_open = True

    def claim_failure(self, expected: type[BaseException]) -> bool:
        """Claim one failure of this class. False if the last step that acted has none left."""
        # One that must be claimed goes before one that may, and one of that very class before one of a subclass.
        candidates = [
            identity for identity in (*self._unclaimed, *self._claimable) if issubclass(identity[1], expected)
        ]
        if not candidates:
            return False
        identity = min(candidates, key=lambda found: (found not in self._unclaimed, found[1] is not expected))
        self.claim(identity, expected)
        return True

    def unclaimed(self) -> list[Failed]:
        return [failed for failed, _ in self._unclaimed.values()]

    def has_unclaimed_parkings(self) -> bool:
        return bool(self._parkings)

    def claim(self, identity: Identity, expected: type[BaseException]) -> None:
        self._unclaimed.pop(identity, None)
        self._claimable.pop(identity, None)
        self._made[identity[0]] = (*self._made.get(identity[0], ()), expected)

    def excuse_parkings(self, names: Container[str]) -> None:
        self._parkings = [(parking, step) for parking, step in self._parkings if parking.by.handler.name not in names]

    def claim_parkings(self, waiting: int) -> None:
        self._parkings.clear()
        self.waiting = waiting

    def begin_acting(self) -> None:
        self.check()
        self.failures = []
        self._claimable = {}
        self.is_open = False

    def copy(self) -> "Claims":
        """Of the claims that were made. Call it when nothing is left to claim."""
        twin = Claims()
        twin._made = self._made.copy()
        twin.waiting = self.waiting
        return twin

    def check(self) -> None:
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
        if self._parkings:
            parking, step = self._parkings[0]
            names = ", ".join(parking.by.handler.name for parking, _ in self._parkings[:10])
            raise Problem(
                f"{who(parking.by)} was parked in {name(step)}, and nothing claimed that",
                [
                    f"{who(p.by)} gave up on {show(p.by.recorded.event)} of {p.by.recorded.source}: {p.setback.error}"
                    for p, _ in self._parkings
                ],
                [f"if that is meant, follow the step with parked({names}), naming all that is parked by then"],
                blame=step,
            )
