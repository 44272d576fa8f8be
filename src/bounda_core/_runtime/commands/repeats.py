"""Whether a command is a repeat of one that has taken effect, and what is kept to tell.

A call is known by the `command_id` that its sender chose. A reaction's call that has none is known by its place: it is
the first, or the second, of that class to that instance in its run. A later run may make another call in that place,
so the commands are compared, and one that differs is never passed off as a repeat.
"""

from contextlib import suppress
from itertools import count
from typing import Any, TypeVar

from attrs import define

from bounda_core._codec.stored import Decision, Scheduled, Unreadable
from bounda_core._model.declarations.context import ContextKey, ContextValues
from bounda_core._model.declarations.messages import Command
from bounda_core._model.values.copies import detached, is_flat
from bounda_core._model.values.differences import differences
from bounda_core._model.values.equality import same_message, same_throughout, same_value
from bounda_core._model.values.excerpts import brief
from bounda_core._runtime.environment import Environment
from bounda_core._runtime.forgetting.repeats import differs_only_by_forgetting
from bounda_core._runtime.invocation import Halt, call_id
from bounda_core._stores.protocol import StoreError
from bounda_core._stores.records import CallId

# What is kept of a `send`, or of a `schedule`.
Known = TypeVar("Known", Decision, Scheduled)


class RepeatDiffers(Halt):
    """A reaction ran again, and made another call in the place of one that has taken effect."""

    def __init__(self, verb: str, ref: str, first: Command, again: Command) -> None:
        self.call = f"{verb} of {type(again).__name__} to {ref}"
        self.differences = differences(first, again)
        self._what = (
            f"this {self.call} has the place of one that an earlier run made, but differs from it "
            f"({'; '.join(self.differences)}), so it was not made."
        )
        super().__init__(
            f"{self._what} If the two are meant as different calls, give "
            "each a command_id of its own, and retry. If they are one call, let the first stand with retry(id, "
            "keep_first=True) or 'bounda retry ID --keep-first', and from now on take its values from the event or "
            "from ctx.at."
        )

    def blame_tasks(self) -> None:
        self.args = (
            f"{self._what} The handler makes calls from several tasks, which "
            "may get there in another order in each run. Give each call a command_id of its own, and retry. "
            "Do not use keep_first, which could drop one call and double another.",
        )


@define
class Series:
    """One run's calls to `send`, or to `schedule`, of one class to one instance."""

    verb: str
    # The id of the delivery, and the position of its event.
    maker: str
    position: int
    ref: str
    name: str
    keeps_first: bool
    # The first place that was free when the current call began, and the first that is free after it.
    start: int = 1
    free: int = 1
    # The place of the current call, if it has one.
    place: CallId | None = None

    def id(self, ordinal: int) -> CallId:
        return call_id(self.maker, self.position, self.ref, self.name, ordinal)

    def begin(self, has_command_id: bool) -> None:
        self.start = self.free
        self.place = None
        if not has_command_id:
            self.take(self.start)

    def take(self, ordinal: int) -> None:
        self.place = self.id(ordinal)
        self.free = ordinal + 1


def recall_by_place(environment: Environment, command: Command, series: Series, kind: type[Known]) -> Known | None:
    ordinal, known = _next_place(environment, series, kind)
    series.take(ordinal)
    if known:
        check_repeat(environment, known.command, command, series)
    return known


def check_repeat(environment: Environment, first: Command | None, again: Command, series: Series) -> None:
    if series.keeps_first or first is None or isinstance(first, Unreadable):
        return
    if _is_same_call(environment, series.ref, first, again, series.position):
        return
    if _can_be_stored(environment, again, type(again)):
        raise RepeatDiffers(series.verb, series.ref, first, again)


def _is_same_call(environment: Environment, ref: str, first: Command | None, again: Command, position: int = 0) -> bool:
    """Only its values tell this call from another, so all that is stored counts, and not only what `==` sees."""
    if is_flat(again) and same_message(first, again):
        return True
    codec = environment.codec.json()
    try:
        first_text, first_as_read = codec.round_trip(first, type(first))
        text, as_read = codec.round_trip(again, type(again))
    except StoreError:
        return _is_equal(environment, ref, first, again, position)
    if type(first) is type(again) and (first_text == text or same_throughout(first_as_read, as_read)):
        return True
    return differs_only_by_forgetting(environment, ref, first_as_read, as_read, same_throughout, position)


def _is_equal(environment: Environment, ref: str, first: Command | None, again: Command, position: int = 0) -> bool:
    return same_message(first, again) or differs_only_by_forgetting(
        environment, ref, first, again, same_message, position
    )


def _can_be_stored(environment: Environment, value: Any, annotation: Any) -> bool:
    """The memory store keeps any object, and one that has no stored form may never be equal to its twin."""
    try:
        environment.codec.json().write_as(value, annotation)
    except StoreError:
        return False
    return True


def _next_place(environment: Environment, series: Series, kind: type[Known]) -> tuple[int, Known | None]:
    """The first place, from where this call begins, whose call has not since gained a `command_id`."""
    ordinal = series.start
    while (known := _recall(environment, series.id(ordinal), kind)) and known.renamed:
        ordinal += 1
    return ordinal, known


def _recall(environment: Environment, call: CallId, kind: type[Known]) -> Known | None:
    known = environment.known_calls.recall(call)
    return known if isinstance(known, kind) else None


def recall_by_id(
    environment: Environment, command: Command, context: ContextValues, chosen: CallId, series: Series | None
) -> Decision | None:
    known = _recall(environment, chosen, Decision)
    if series is None:
        return known and _if_the_same(environment, known, command, context, chosen)
    ordinal, placed = _next_place(environment, series, Decision)
    series.free = ordinal
    if placed and placed.is_of_format_2:
        # Then a call with an id took a place as well, and no command was kept there.
        series.take(ordinal)
        return known or (placed if _had_no_id(environment, placed, series.id(ordinal)) else None)
    if known:
        return known if known.maker == series.maker else _if_the_same(environment, known, command, context, chosen)
    known = placed and take_over(environment, command, series, Decision)
    if known:
        environment.known_calls.remember(chosen, known._replace(maker=series.maker))
    return known


def _had_no_id(environment: Environment, known: Decision, call: CallId) -> bool:
    events = environment.storage.events.of(call.ref, known.version - 1) if known.recorded else ()
    first = next(iter(events), None)
    return first is not None and first.command_id == call.id


def take_over(environment: Environment, command: Command, series: Series, kind: type[Known]) -> Known | None:
    """For a call with a `command_id`: the same call, if an earlier run made it with none. That leaves its place."""
    for ordinal in count(series.start):
        known = _recall(environment, series.id(ordinal), kind)
        if known is None:
            break
        if not known.renamed and _is_same_call(environment, series.ref, known.command, command):
            environment.known_calls.remember(series.id(ordinal), known._replace(renamed=True))
            return known
    return None


def _if_the_same(
    environment: Environment, known: Decision, command: Command, context: ContextValues, chosen: CallId
) -> Decision:
    first = known.command
    if isinstance(first, Unreadable):  # Reading it again gives the reason.
        first = environment.codec.read_message(chosen.ref, first.name, first.data)
    if first is not None and not _is_equal(environment, chosen.ref, first, command):
        raise ValueError(
            f"The command_id {chosen.id!r} on {chosen.ref} already stands for {brief(first)}, "
            f"not {brief(command)}. Give a different command a different id."
        )
    for key, value in _context_of(environment, known).items():
        if key in context and differs_only_by_forgetting(environment, chosen.ref, value, context[key], same_value):
            continue
        if key not in context or (not same_value(value, context[key]) and _can_be_stored(environment, value, key.cls)):
            # The first value is left out, since it may say who else has used this id.
            raise ValueError(
                f"The command_id {chosen.id!r} on {chosen.ref} already stands for that command with another value of "
                f"{key.name}, which its decide read. Give each sender's command an id of its own."
            )
    return known


def _context_of(environment: Environment, known: Decision) -> ContextValues:
    """Without the keys that the domain no longer has, or can no longer read."""
    values: dict[ContextKey[Any], object] = {}
    for data in known.context:
        with suppress(StoreError):
            values.update(environment.codec.read_context(data))
    return values


class WatchedContext(dict[ContextKey[Any], object]):
    """Notes which values a `decide` reads."""

    def __init__(self, values: ContextValues) -> None:
        super().__init__(values)
        self._read: dict[ContextKey[Any], object] = {}

    def __getitem__(self, key: ContextKey[Any]) -> object:
        value = super().__getitem__(key)
        self._read[key] = value
        return value

    def to_keep(self, environment: Environment) -> tuple[Any, ...]:
        """The data of each that was read, if the domain lists its key and it can be stored."""
        kept = []
        for key, value in self._read.items():
            if environment.wiring.context.get(key.name) is key:
                with suppress(StoreError):
                    kept.append(environment.codec.write_context({key: detached(value)}))
        return tuple(kept)
