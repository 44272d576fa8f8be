"""What all interceptors of a reaction's calls share: the calls of services, and the run that is making them."""

from collections import Counter
from collections.abc import Callable, Hashable, Mapping
from typing import Any

from attrs import define

from bounda_core import Service
from bounda_core._model.wiring.handlers import Handler
from bounda_core._testing.interceptors import (
    ActiveReaction,
    Call,
    GetState,
    Interceptor,
    Invoke,
    RunQuery,
    Schedule,
    Send,
    Unschedule,
)
from bounda_story._story.ledger.ledger import Ledger
from bounda_story._story.outside.calls import History, identity

__tracebackhide__ = True


@define
class CallService(Call):
    """A call of a method of a stand-in. `run` is the reaction that asked for that, if one did.

    On a part of the service, or on an object that it returned, `method` is a dotted name.
    """

    run: ActiveReaction | None
    service: Service[Any]
    method: str
    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: Mapping[str, Any]
    is_async: bool
    # Where it was made. By the time that an async one is awaited, that is no longer on the stack.
    line: int

    def make(self) -> Any:
        return self.function(*self.args, **self.kwargs)


@define
class ReadService(Call):
    """A look at an attribute of a stand-in that is no method. `owner` is the object behind the stand-in."""

    run: ActiveReaction | None
    service: Service[Any]
    owner: object
    name: str
    value: Any

    def make(self) -> Any:
        return self.value


# What the manual means by a call: these are numbered, and a delivery can pause after one.
NUMBERED = (Send, Schedule, Unschedule, GetState, RunQuery, CallService)


class RunRecord:
    """One run of one handler."""

    def __init__(self, reaction: ActiveReaction, history: History, first: "RunRecord | None") -> None:
        self.reaction = reaction
        self.delivery = reaction.delivery
        self.history = history
        # The faults that it met, by method and by the number of the call. A repeat under chaos meets the first run's.
        self.is_repeat = first is not None
        self.faults: dict[Hashable, Any] = first.faults if first else {}
        self.counts: Counter[Hashable] = Counter()


class Runs(Interceptor):
    """Knows which reaction is running. A handler may call a service from a thread of its own, so no context will do."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        # The latest run of each delivery, and the run in progress.
        self._latest: dict[Hashable, RunRecord] = {}
        self.current: RunRecord | None = None

    def forget(self) -> None:
        self._latest.clear()

    def invoke(
        self, proceed: Invoke, handler: Handler, reaction: ActiveReaction | None, arguments: tuple[Any, ...]
    ) -> Any:
        if reaction is None:
            return proceed(handler, reaction, arguments)
        delivery = reaction.delivery
        repeating = self._ledger.repeating
        earlier = self._latest.get(identity(delivery))
        run = RunRecord(reaction, earlier.history if earlier else History(), earlier if repeating else None)
        run.history.begin_run(repeating)
        self._latest[identity(delivery)] = self.current = run
        try:
            return proceed(handler, reaction, arguments)
        finally:
            self.current = None
