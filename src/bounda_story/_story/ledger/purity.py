"""Catching handlers that misbehave without raising, such as by changing a state or an event in place."""

from collections.abc import Callable, Hashable
from typing import Any

from bounda_core import Event, Recorded, Ref
from bounda_core._model.values.copies import is_immutable
from bounda_core._model.wiring.handlers import Handler
from bounda_core._model.wiring.wiring import Wiring
from bounda_core._testing.harness import Harness
from bounda_core._testing.interceptors import ActiveReaction, Interceptor, Invoke
from bounda_story._story.failure import Problem
from bounda_story._story.fingerprint import fingerprint
from bounda_story._story.ledger.field_types import invoke_checked
from bounda_story._story.steps.matching import differences
from bounda_story._story.words.display import show

__tracebackhide__ = True

_MOST_REMEMBERED = 64
_REMEDY = "build a new value instead, with attrs.evolve or dataclasses.replace, and hold tuples rather than lists"


class Purity(Interceptor):
    def __init__(self, wiring: Wiring) -> None:
        self._wiring = wiring
        # What the running handler was given that could change, as it was then.
        self.watched: list[tuple[Any, Hashable]] | None = None
        self._sealed: list[tuple[Ref, Event, Hashable]] = []
        # By id, the latest values found immutable: one event or state goes to several handlers in a row.
        self._immutable: dict[int, object] = {}
        self.problem: Problem | None = None

    def invoke(
        self, proceed: Invoke, handler: Handler, reaction: ActiveReaction | None, arguments: tuple[Any, ...]
    ) -> Any:
        outer = self.watched
        self.watched = watched = []
        for index in handler.lent:
            value = arguments[index]
            if id(value) not in self._immutable and self._can_change(value):
                watched.append((value, fingerprint(value)))
                # Each reaction gets a copy of its own, which it may hand to a service.
                if reaction and isinstance(value, Event):
                    self._sealed.append((reaction.delivery.recorded.source, *watched[-1]))
        try:
            return invoke_checked(self.object_to, proceed, handler, reaction, arguments)
        finally:
            self.watched = outer
            if watched:
                self._compare(handler.label, watched)

    def watch(self, label: str, action: Callable[[], Any]) -> Any:
        """Run code that is no handler, and see whether it changes what the app lends it."""
        outer = self.watched
        watched: list[tuple[Any, Hashable]] = []
        self.watched = watched
        try:
            return action()
        finally:
            self.watched = outer
            self._compare(label, watched)

    def lend(self, value: object) -> None:
        if self.watched is not None and id(value) not in self._immutable and self._can_change(value):
            self.watched.append((value, fingerprint(value)))

    def seal(self, recorded: Recorded) -> None:
        if id(recorded.event) not in self._immutable and self._can_change(recorded.event):
            self._sealed.append((recorded.source, recorded.event, fingerprint(recorded.event)))

    def _can_change(self, value: object) -> bool:
        if not is_immutable(value):
            return True
        if len(self._immutable) >= _MOST_REMEMBERED:
            self._immutable.clear()
        self._immutable[id(value)] = value
        return False

    def forget_events(self) -> None:
        self._sealed.clear()

    def _compare(self, label: str, watched: list[tuple[Any, Hashable]]) -> None:
        for value, before in watched:
            if fingerprint(value) != before:
                what = "a recorded event" if isinstance(value, Event) else "a state"
                if any(type(value) is table.row for table in self._wiring.tables):
                    what = "a row or a state"
                self.object_to(Problem(f"{label} changed {what} in place", [f"it is now {show(value)}"], [_REMEDY]))

    def dropped_coroutine(self, label: str, coroutine: str) -> None:
        remedy = "put await before it, in a policy or a process manager's handler that is an async def"
        self.object_to(
            Problem(f"{label} called {coroutine} and never awaited it, so its work was not done", [], [remedy])
        )

    def object_to(self, problem: Problem | None) -> None:
        """It is raised when the step ends, out of the reach of a handler's `except`."""
        self.problem = self.problem or problem

    def check(self) -> None:
        if problem := self.problem:
            raise problem

    def check_events(self) -> None:
        for source, event, before in self._sealed:
            if fingerprint(event) != before:
                raise Problem(
                    f"an event of {source} was changed in place after it was recorded",
                    [f"it is now {show(event)}"],
                    ["it shares a list or a dict with a state or a service: copy that, or hold a tuple"],
                )

    def check_states(self, harness: Harness, invoke: Invoke) -> None:
        for ref, live, replayed in harness.loaded_states(invoke):
            if live != replayed and fingerprint(live) != fingerprint(replayed):
                self.check()
                raise Problem(
                    f"replaying the events of {ref} gives another state",
                    differences(type(live).__name__, live, replayed, ("was", "but the replay gives")),
                    [
                        "evolve must depend on the state and the event alone, not on a clock, a counter or chance, "
                        "and nothing may change a state in place"
                    ],
                )
        self.check()
