"""The steps that are added to a story: moves, each followed by the checks that a strict story then needs."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any, NamedTuple

from bounda_core import NotProvided
from bounda_core._model.values.excerpts import error_text
from bounda_core._model.values.shapes import fields_of
from bounda_story._story.failure import StoryFailure
from bounda_story._story.outcomes import had_in, label
from bounda_story._story.steps.operating import name_in
from bounda_story._story.story import story_of
from bounda_story._suggest.moves import Advance, Deliver, Fire, Hold, Inject, Move, Release, Send, Stub, WaitForRetries
from bounda_story._suggest.repertoire import culprit
from bounda_story._suggest.scene import Scene
from bounda_story._suggest.services import Use
from bounda_story._suggest.values import with_fields

_MOST_RETRIES = 200


class Added(NamedTuple):
    """A step, with the arguments of its method."""

    kind: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


class Crash(Exception):
    """The domain raised something that no service did, and that no story shows."""

    def __init__(self, culprit: tuple[str, str], text: str) -> None:
        self.culprit = culprit
        self.text = text


class DeadEnd(Exception):
    """These moves make no story that passes."""


def outcomes_after(scene: Scene, keep: int) -> list[str]:
    """The labels of what the steps after those that were kept have shown."""
    return list(dict.fromkeys(label(*it) for step in scene.stage.steps[keep:] for it in had_in(step)))


class Sequel:
    def __init__(self, scene: Scene, meant: set[tuple[str, str]]) -> None:
        self._scene = scene
        self._meant = meant
        self._story = story_of(scene.runner)
        self._parked: tuple[list[str], int] = self._parked_now()
        self.steps: list[Added] = []
        # The calls of services in the last move.
        self.uses: Sequence[Use] = ()

    def play(self, moves: Sequence[Move]) -> None:
        self._check()
        for move in moves:
            self._scene.guard.uses = self.uses = []
            self._make(move)
        self._scene.guard.uses = []

    def end(self) -> None:
        if self._scene.stage.held:
            self._act("release")
        try:
            self._scene.runner.end(None)
        except StoryFailure:
            raise DeadEnd from None

    def _make(self, move: Move) -> None:
        harness = self._scene.harness
        match move:
            case Send():
                self._send(move)
            case Advance(by):
                self._advance(by)
            case Fire(number):
                timers = harness.app.timers()
                if number >= len(timers):
                    raise DeadEnd
                self._advance(timers[number].at - harness.clock.now())
                self._act("fire", timers[number].ref, timers[number].command_id)
            case Deliver(kind, lane):
                self._act("deliver", kind, **({"lane": lane} if lane else {}))
            case Inject(fault, times, after):
                self._take(
                    "inject", fault, **{"times": times} if times > 1 else {}, **{"after": after} if after else {}
                )
            case Stub(service, answers):
                self._take("stub", service, **answers)
            case Hold():
                self._take("hold")
            case Release():
                self._act("release")
            case WaitForRetries():
                self._wait_for_retries()

    def _send(self, send: Send) -> None:
        forecast = send.forecast
        ref = forecast.ref
        command = forecast.command
        if send.generated:
            now: dict[Any, Any] = dict(zip(send.generated, self._scene.generated(), strict=False))
            ref = ref.aggregate.ref(now.get(ref.id, ref.id))
            changes = {name: now[it] for name, value in fields_of(command).items() for it in now if it == value}
            command = (with_fields(command, changes) if changes else None) or command
        self._act("when", ref, command, **({"context": forecast.context} if forecast.context else {}))

    def _wait_for_retries(self) -> None:
        harness = self._scene.harness
        for _ in range(_MOST_RETRIES):
            times = harness.retry_times()
            if self._scene.stage.held or not times:
                return
            self._advance(min(times) - harness.clock.now())

    def _advance(self, by: timedelta) -> None:
        if by <= timedelta(0):
            return
        index = len(self.steps)
        self._act("advance", by)
        # With nothing to check between them, two are written as one.
        if index and self.steps[index - 1].kind == "advance":
            self.steps[index - 1 : index + 1] = [Added("advance", (self.steps[index - 1].args[0] + by,), {})]

    def _take(self, kind: str, /, *args: Any, **kwargs: Any) -> None:
        self.steps.append(Added(kind, args, kwargs))
        try:
            getattr(self._story, kind)(*args, **kwargs)
        except (StoryFailure, NotProvided):
            raise DeadEnd from None
        except Exception as error:
            if kind == "when":
                raise self._crash((type(args[1]).__name__, type(error).__name__), error) from None
            if kind in ("advance", "release"):
                raise self._crash((kind, type(error).__name__), error) from None
            raise DeadEnd from None

    def _act(self, kind: str, /, *args: Any, **kwargs: Any) -> None:
        scene = self._scene
        before = len(scene.failed)
        self._take(kind, *args, **kwargs)
        for failed in scene.failed[before:]:
            if not (scene.guard.came_from_a_service(failed.error) or culprit(failed) in self._meant):
                raise self._crash(culprit(failed), failed.error)
        self._check()

    def _crash(self, culprit: tuple[str, str], error: BaseException) -> Crash:
        text = self._scene.stage.secrets.mask(error_text(error)).splitlines()[0]
        return Crash(culprit, f"{culprit[0]} raised {text}")

    def _check(self) -> None:
        ledger = self._scene.stage.ledger
        if ledger.rejection_unclaimed and ledger.last_when:
            self._take("rejected", ledger.last_when.rejection)
        for failed in ledger.claims.unclaimed():
            self._take("failed", type(failed.error))
        if self._parked_now() != self._parked or ledger.claims.has_unclaimed_parkings():
            self._parked = names, waiting = self._parked_now()
            self._take("parked", *names, **({"waiting": waiting} if waiting else {}))
        for entries in list(ledger.unchecked.values()):
            self._take("then", entries[0][0].source, *(recorded.event for recorded, _ in entries))
        # These only take the form that `called` wants when they are written, and what is written is run in its turn.
        stubs = self._scene.stage.open_boundary().stubs
        for service in dict.fromkeys(call.service for call in stubs.unchecked):
            calls = [call for call in stubs.unchecked if call.service is service]
            last_links = [call for call in calls if not any(call.leads_to(other) for other in calls)]
            self.steps.append(Added("called", (service, *last_links), {}))
        stubs.unchecked = []

    def _parked_now(self) -> tuple[list[str], int]:
        parked = [failure for failure in self._scene.harness.failures() if failure.status == "parked"]
        return [*map(name_in, parked)], sum(failure.waiting for failure in parked)
