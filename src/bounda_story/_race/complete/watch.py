"""What the user's code looks at while a move is made. What nobody looks at need not tell two states apart."""

import inspect
from collections.abc import Callable, Hashable, MutableMapping
from datetime import datetime
from functools import partial
from typing import Any

from bounda_core import App, Context, ContextKey, ManualClock, Receipt, Recorded, Ref
from bounda_core._model.wiring.handlers import PROJECTION, Handler
from bounda_core._testing.interceptors import (
    ActiveReaction,
    Call,
    GetEventTime,
    GetRecorded,
    GetState,
    Interceptor,
    Invoke,
    Proceed,
    Raised,
    Schedule,
    Send,
    Unschedule,
)
from bounda_core._testing.snapshots import Detail
from bounda_story._race.runs.fakes import is_plain_data
from bounda_story._story.outside.boundary import NUMBERED
from bounda_story._story.outside.proxies import Proxy, proxy
from bounda_story._story.stage import Stage

__tracebackhide__ = True

_METHODS_OF_APP = [name for name, member in vars(App).items() if inspect.isfunction(member) and name[0] != "_"]
_BY_KEY = frozenset({"__contains__", "__delitem__", "__getitem__", "__setitem__", "get", "pop", "setdefault"})


class Watch(Interceptor):
    """An instance is known by its key, which stands for its timers too. Whatever is not known counts as `anything`."""

    def __init__(self) -> None:
        self.details: set[Detail] = set()
        self.read: set[Hashable] = set()
        self.written: set[Hashable] = set()
        self.clock = self.anything = False
        # Whether a `decide` has read a context value that may lead to a fake.
        self.fake_in_context = False
        # Whether the user's code has used the app or the clock since the last call that a reaction made.
        self.looked_since_call = False
        # The runtime reads the clock for every command, which says nothing of whether the time matters.
        self._in_user_code = False

    def begin(self, in_handler: bool = False) -> None:
        self.details.clear()
        self.read.clear()
        self.written.clear()
        self.clock = self.anything = False
        self.fake_in_context = False
        self.looked_since_call = False
        self._in_user_code = in_handler

    def attach(self, stage: Stage) -> None:
        """Before `given`, which may hand the clock or the app to a fake, and after it, since it may restart the app."""
        clock = stage.harness.clock
        app = stage.harness.app
        self._stage = stage
        stage.intercept_with(self)
        vars(clock)["now"] = partial(self._now, partial(type(clock).now, clock))
        vars(clock).update({name: partial(self._move_clock, clock, name) for name in ("set", "advance")})
        vars(app).update({name: partial(self._use_app, app, name) for name in _METHODS_OF_APP})

    def consult(self, function: Callable[[App], Any], app: App) -> Any:
        outer = self._in_user_code
        self._in_user_code = True
        try:
            return function(app)
        finally:
            self._in_user_code = outer

    def _note_seen(self, value: object) -> None:
        """What a delivery that is to pause goes on to do may depend on this value."""
        pauses = self._stage.pauses
        if pauses and pauses.current:
            pauses.current.saw(value)

    def _now(self, now: Callable[[], datetime]) -> datetime:
        time = now()
        if self._in_user_code:
            self.clock = True
            self.looked_since_call = True
            self._note_seen(time)
        return time

    def _move_clock(self, clock: ManualClock, name: str, /, *args: Any, **kwargs: Any) -> None:
        self.details.add("clock")
        self.clock = True
        getattr(ManualClock, name)(clock, *args, **kwargs)

    def _use_app(self, app: App, name: str, /, *args: Any, **kwargs: Any) -> Any:
        if self._in_user_code:
            self.looked_since_call = True
            match name, (*args, *kwargs.values()):
                case "state" | "events" | "timers" | "history", [Ref() as ref]:
                    self.read.add(ref.key)
                case "process", [manager, str(key)]:
                    self.read.add((getattr(manager, "name", None), key))
                    self.details.add("progress")
                case "timers" | "failures" as detail, _:
                    self.details.add(detail)
                case "events" | "query" | "get_lag", _:
                    pass  # The runtime reports these readings.
                case _:
                    self.anything = self.clock = True
                    self.details.add("progress")
            answer = getattr(App, name)(app, *args, **kwargs)
            self._note_seen(answer)
            return answer
        return getattr(App, name)(app, *args, **kwargs)

    def invoke(
        self, proceed: Invoke, handler: Handler, reaction: ActiveReaction | None, arguments: tuple[Any, ...]
    ) -> Any:
        last: Any = arguments[-1] if arguments else None
        if last.__class__ is Context:
            arguments = *arguments[:-1], proxy(Context, last, partial(self._of_context, last))
        elif last.__class__ is Recorded and not self.details.issuperset((type(last.event), "places")):
            arguments = *arguments[:-1], _WatchedRecorded(last, self.details)
        if getattr(handler, "kind", None) == PROJECTION:
            rows = arguments[0]
            name = getattr(handler, "name", "")
            arguments = _Rows(type(rows), rows, partial(self._of_rows, rows, name)), *arguments[1:]
        outer = self._in_user_code
        self._in_user_code = True
        try:
            result = proceed(handler, reaction, arguments)
            if reaction is not None and type(result) is Raised:
                # Its retry counts from now, which the store does not know until the event's other handlers are done.
                self._stage.harness.clock.now()
            return result
        finally:
            self._in_user_code = outer

    def _of_context(self, ctx: Context, name: str) -> Any:
        if name == "__getitem__":
            return partial(self._context_value, ctx)
        self.clock |= name != "id"
        return getattr(ctx, name)

    def _context_value(self, ctx: Context, key: ContextKey[Any]) -> Any:
        value = ctx[key]
        self.fake_in_context |= not is_plain_data(value)
        return value

    async def perform(self, proceed: Proceed, call: Call) -> Any:
        result = await self._perform(proceed, call)
        if isinstance(call, NUMBERED) and call.run is not None:
            self.looked_since_call = False
        return result

    async def _perform(self, proceed: Proceed, call: Call) -> Any:
        """The facts, the clock and the runtime's readings report what any other call shows."""
        if isinstance(call, GetEventTime) or (isinstance(call, Schedule) and call.after is not None):
            self.details.add(type(call.run.delivery.recorded.event))
        if isinstance(call, GetRecorded):
            return _WatchedRecorded(await proceed(call), self.details)
        if not isinstance(call, Send | Schedule | Unschedule | GetState):
            return await proceed(call)
        if isinstance(call.ref, Ref):
            (self.read if isinstance(call, GetState) else self.written).add(call.ref.key)
        outer = self._in_user_code
        self._in_user_code = False
        try:
            result = await proceed(call)
            return _WatchedReceipt(result, self.details) if type(result) is Receipt else result
        finally:
            self._in_user_code = outer

    def _of_rows(self, rows: Any, table: str, name: str) -> Any:
        found = getattr(rows, name)
        if name not in _BY_KEY:
            self.written.add((table,))
            return found

        def by_key(*args: Any, **kwargs: Any) -> Any:
            if args and isinstance(args[0], str):
                self.read.add((table,))
                self.written.add((table, args[0]))
            else:
                self.written.add((table,))
            return found(*args, **kwargs)

        return by_key


def _forward(name: str) -> Any:
    return lambda self, *args: self.__getattr__(name)(*args)


@MutableMapping.register  # For `match`, which does not ask for `__class__`.
class _Rows(Proxy):
    __slots__ = ()
    __getitem__, __setitem__, __delitem__ = map(_forward, ("__getitem__", "__setitem__", "__delitem__"))
    __contains__, __iter__, __len__ = map(_forward, ("__contains__", "__iter__", "__len__"))
    __eq__, __repr__, __str__ = map(_forward, ("__eq__", "__repr__", "__str__"))


class _WatchedReceipt(Receipt):
    __slots__ = ("_watched",)

    def __init__(self, receipt: Receipt, details: set[Detail]) -> None:
        object.__setattr__(self, "_watched", (receipt, details))

    def __getattribute__(self, name: str) -> Any:
        receipt, details = object.__getattribute__(self, "_watched")
        if name not in ("events", "version", "__class__"):
            details.add("order")
        return getattr(receipt, name)


class _WatchedRecorded(Recorded[Any]):
    """A real subclass and no proxy, so that one that is kept in a row can be compared like any other."""

    __slots__ = ("_watched",)

    def __init__(self, recorded: Recorded[Any], details: set[Detail]) -> None:
        object.__setattr__(self, "_watched", (recorded, details))

    def __getattribute__(self, name: str) -> Any:
        recorded, details = object.__getattribute__(self, "_watched")
        if name not in ("event", "source", "version", "__class__"):
            details.update(() if name == "at" else ["places"])
            details.update(
                () if name in ("position", "command_id", "caused_by", "metadata") else [type(recorded.event)]
            )
        return getattr(recorded, name)
