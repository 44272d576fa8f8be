"""What has happened in a story that no step has checked yet."""

from typing import NamedTuple

from bounda_core import Recorded, Ref, Rejection
from bounda_core._model.timer import Timer
from bounda_core._testing.facts import (
    Armed,
    Decided,
    Delivery,
    Fact,
    Failed,
    Handled,
    Reading,
    RepeatDiffers,
    SetAside,
)
from bounda_story._story.failure import Problem
from bounda_story._story.ledger.claims import Claims
from bounda_story._story.ledger.field_types import check_fields
from bounda_story._story.ledger.purity import Purity
from bounda_story._story.step import Note, Step, name
from bounda_story._story.words.display import show


class Sent(NamedTuple):
    """A `when`, and its rejection if it had one."""

    step: Step
    ref: Ref
    rejection: Rejection | None


class Given(NamedTuple):
    """What the `given` that is running has caused: the positions of events, and the serials of timers."""

    events: set[int]
    timers: set[int]


class Ledger:
    """It observes the story's app."""

    def __init__(self, purity: Purity, strict: bool) -> None:
        self.strict = strict
        self.purity = purity
        self.lend = purity.lend
        # What has been looked at since somebody emptied this.
        self.readings: set[Reading] = set()
        self.read = self.readings.add
        self.step: Step | None = None
        # Under the key of each instance.
        self.unchecked: dict[str, list[tuple[Recorded, Step | None]]] = {}
        self.history: list[Recorded] = []
        self.last_when: Sent | None = None
        self.rejection_unclaimed = False
        self.claims = Claims()
        self.given: Given | None = None
        # Whether chaos is running a turn for the second time, the deliveries that it did, and the events of those.
        self.repeating = False
        self.repeated: list[Delivery] = []
        self.from_repeats: dict[int, Delivery] = {}

    def note(self, fact: Fact) -> None:
        if self.step is not None:
            self.step.facts.append(fact)
        if type(fact) is Handled:
            if self.repeating:
                self.repeated.append(fact.by)
        elif type(fact) is Decided:
            if fact.records:
                self._note_records(fact)
        elif type(fact) is Armed:
            check_fields(self.purity.object_to, fact.command, "scheduled for", "later")
            if fact.timer and self.given and self.is_given(fact.by):
                self.given.timers.add(fact.timer.serial)
        elif type(fact) is Failed:
            self.claims.note_failure(fact, self.step)
            if isinstance(fact.error, RepeatDiffers) and isinstance(fact.by, Delivery):
                self._object_to(fact.by, fact.error)
            if self.repeating and isinstance(fact.by, Delivery):
                self.repeated.append(fact.by)
        elif type(fact) is SetAside and fact.setback.status == "parked":
            self.claims.note_parking(fact, self.step)

    def _note_records(self, fact: Decided) -> None:
        for recorded in fact.records:
            self.purity.seal(recorded)
            if self.given and self.is_given(fact.by):
                self.given.events.add(recorded.position)
            else:
                self.unchecked.setdefault(fact.ref.key, []).append((recorded, self.step))
            if self.repeating and isinstance(fact.by, Delivery):
                self.from_repeats[recorded.position] = fact.by

    def _object_to(self, by: Delivery, error: RepeatDiffers) -> None:
        """No step can claim this: in production the delivery would be parked whenever it ran twice."""
        again = "when chaos repeated it" if self.repeating else "when it ran again"
        headline = f"{by.handler.name} made another {error.call} {again}"
        hint = "take the command's values from the event or from ctx.at, or give each call a command_id of its own"
        self.purity.object_to(Problem(headline, error.differences, [hint]))

    def remark(self, note: Note) -> None:
        if self.step is not None:
            self.step.facts.append(note)

    def is_given(self, by: Delivery | Timer | None) -> bool:
        """A drain also retries older work, and what that does must still be checked. So must a repeat's doing."""
        if self.given is None or self.repeating:
            return False
        if isinstance(by, Timer):
            return by.serial in self.given.timers
        return by is None or by.recorded.position in self.given.events

    def note_history(self, recorded: Recorded) -> None:
        self.history.append(recorded)
        self.purity.seal(recorded)

    def begin_acting(self) -> None:
        if self.claims.is_open:
            self.claims.begin_acting()
        if self.rejection_unclaimed:
            self.check_claims()

    def check_claims(self) -> None:
        self.claims.check()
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
            [
                f"{recorded.source}  {show(recorded.event)}  (from {self._origin(recorded, step)})"
                for recorded, step in left
            ],
            ["check each with then(ref, ...), or move what is only set-up into given(...)"],
            blame=left[0][1],
        )

    def _origin(self, recorded: Recorded, step: Step | None) -> str:
        by = self.from_repeats.get(recorded.position)
        return name(step) if by is None else f"{name(step)}, when chaos repeated {by.handler.name}"
