"""What the user's code looks at while a move is made. What nobody looks at need not tell two states apart."""

import inspect
from collections.abc import Callable, Hashable, MutableMapping
from datetime import datetime
from functools import partial
from typing import Any

from bounda_core import App, Context, ManualClock, Reaction, Recorded, Ref
from bounda_core._model.handlers import PROJECTION, Handler
from bounda_core._testing.facts import Effects, Raised, delivery_in, invoke
from bounda_core._testing.snapshots import Detail
from bounda_story._story.outside.pause import note_seen
from bounda_story._story.outside.proxies import Proxy, proxy
from bounda_story._story.stage import Stage

__tracebackhide__ = True

_METHODS_OF_APP = [name for name, member in vars(App).items() if inspect.isfunction(member) and name[0] != "_"]
# These members of a reaction's `ctx` show nothing that the facts, the clock or the runtime's readings do not report.
_REPORTED = frozenset(
    {"__getitem__", "attempt", "complete", "idempotency_key", "key", "last_attempt", "now", "query", "source"}
)
_BY_KEY = frozenset({"__contains__", "__delitem__", "__getitem__", "__setitem__", "get", "pop", "setdefault"})


class Watch:
    """An instance is known by its key, which stands for its timers too. Whatever is not known counts as `anything`."""

    def __init__(self) -> None:
        self.details: set[Detail] = set()
        self.read: set[Hashable] = set()
        self.written: set[Hashable] = set()
        self.clock = self.anything = False
        # The runtime reads the clock for every command, which says nothing of whether the time matters.
        self._in_user_code = False

    def begin(self, in_handler: bool = False) -> None:
        self.details.clear()
        self.read.clear()
        self.written.clear()
        self.clock = self.anything = False
        self._in_user_code = in_handler

    def attach(self, stage: Stage) -> None:
        """Before `given`, which may hand the clock or the app to a fake, and after it, since it may restart the app."""
        clock, app = stage.harness.clock, stage.harness.app
        stage.ledger.purity.call = partial(self._call, clock)
        vars(clock)["now"] = partial(self._now, partial(type(clock).now, clock))
        vars(clock).update({name: partial(self._move_clock, clock, name) for name in ("set", "advance")})
        vars(app).update({name: partial(self._use_app, app, name) for name in _METHODS_OF_APP})

    def consult(self, function: Callable[[App], Any], app: App) -> Any:
        return self._run(True, function, app)

    def _run(self, is_users: bool, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        outer, self._in_user_code = self._in_user_code, is_users
        try:
            return function(*args, **kwargs)
        finally:
            self._in_user_code = outer

    def _now(self, now: Callable[[], datetime]) -> datetime:
        time = now()
        if self._in_user_code:
            self.clock = True
            note_seen(time)
        return time

    def _move_clock(self, clock: ManualClock, name: str, /, *args: Any, **kwargs: Any) -> None:
        self.details.add("clock")
        self.clock = True
        getattr(ManualClock, name)(clock, *args, **kwargs)

    def _use_app(self, app: App, name: str, /, *args: Any, **kwargs: Any) -> Any:
        if self._in_user_code:
            match name, (*args, *kwargs.values()):
                case "state" | "events" | "timers" | "history", [Ref() as ref]:
                    self.read.add(ref.key)
                case "process", [manager, str(key)]:
                    self.read.add((getattr(manager, "name", None), key))
                case "timers" | "failures" as detail, _:
                    self.details.add(detail)
                case "events" | "query" | "get_lag", _:
                    pass  # The runtime reports these readings.
                case _:
                    self.anything = self.clock = True
            note_seen(answer := getattr(App, name)(app, *args, **kwargs))
            return answer
        return getattr(App, name)(app, *args, **kwargs)

    def _call(self, clock: ManualClock, handler: Handler, effects: Effects | None, arguments: tuple[Any, ...]) -> Any:
        last: Any = arguments[-1] if arguments else None
        if (cls := last.__class__) is Reaction and effects is not None:
            last = proxy(Reaction, last, partial(self._of_reaction, last, effects))
        elif cls is Context:
            last = proxy(Context, last, partial(self._of_context, last))
        elif cls is Recorded and not self.details.issuperset((type(last.event), "places")):
            last = _Envelope(last, self.details)
        arguments = (*arguments[:-1], last) if arguments else ()
        if getattr(handler, "kind", None) == PROJECTION:
            rows, name = arguments[0], getattr(handler, "name", "")
            arguments = _Rows(type(rows), rows, partial(self._of_rows, rows, name)), *arguments[1:]
        outer, self._in_user_code = self._in_user_code, True
        try:
            result = invoke(handler, effects, arguments)
            if effects is not None and type(result) is Raised:
                # Its retry counts from now, which the store does not know until the event's other handlers are done.
                clock.now()
            return result
        finally:
            self._in_user_code = outer

    def _of_context(self, ctx: Context, name: str) -> Any:
        self.clock |= name not in ("id", "__getitem__")
        return getattr(ctx, name)

    def _of_reaction(self, ctx: Reaction, effects: Effects, name: str) -> Any:
        found = getattr(ctx, name)
        if name in ("send", "schedule", "unschedule", "state"):
            return partial(self._use_instance, found, name, effects)
        if name not in _REPORTED:
            self.details.add(type(delivery_in(effects).recorded.event))
            self.anything |= name != "at"
        return found

    def _use_instance(self, method: Any, name: str, effects: Effects, /, *args: Any, **kwargs: Any) -> Any:
        if isinstance(ref := args[0] if args else kwargs.get("ref"), Ref):
            (self.read if name == "state" else self.written).add(ref.key)
        if kwargs.get("after") is not None:
            self.details.add(type(delivery_in(effects).recorded.event))
        return self._run(False, method, *args, **kwargs)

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


class _Envelope(Recorded[Any]):
    """A real subclass and no proxy, so that one that is kept in a row can be compared like any other."""

    __slots__ = ("_watched",)

    def __init__(self, recorded: Recorded[Any], details: set[Detail]) -> None:
        object.__setattr__(self, "_watched", (recorded, details))

    def __getattribute__(self, name: str) -> Any:
        recorded, details = object.__getattribute__(self, "_watched")
        if name not in ("event", "source", "version", "__class__"):
            details.update(() if name == "at" else ["places"])
            details.update(() if name in ("position", "command_id", "caused_by") else [type(recorded.event)])
        return getattr(recorded, name)
