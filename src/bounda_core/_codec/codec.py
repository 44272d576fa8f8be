"""Between a domain's values and a store's plain records."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from bounda_core._codec.stored import Decision, Process, Scheduled, Unreadable
from bounda_core._model.declarations.aggregate import Aggregate, Ref
from bounda_core._model.declarations.context import ContextValues
from bounda_core._model.declarations.upcasters import name_and_version
from bounda_core._model.recorded import Cause, Recorded
from bounda_core._model.timer import Timer
from bounda_core._model.values.copies import detached
from bounda_core._model.wiring.cursors import Table
from bounda_core._model.wiring.wiring import Wiring
from bounda_core._stores.protocol import MakeError, Outcomes, StoreError, unreadable_data
from bounda_core._stores.records import FROM_A_CALLER, CallId, EventRecord, TimerRecord

if TYPE_CHECKING:
    from bounda_core._codec.json_codec import JsonCodec

Outcome = Decision | Scheduled

_MOST_CACHED_REFS = 10_000


class Codec:
    """Each `write_` method gives the `data` of a record, and each `read_` method takes it. Both raise StoreError.

    The data shares nothing that can change with what was written, nor with what is read. Only `recorded` may give one
    value twice, so a user gets a `detached_record` of that.

    This one is for a store that keeps objects as they are. `call` runs a function of the user's.
    """

    __slots__ = ("_call", "_error", "_json", "_latest", "_refs", "_wiring", "is_default_elsewhere")

    def __init__(self, wiring: Wiring, error: MakeError, call: Callable[..., Any]) -> None:
        self._wiring = wiring
        self._error = error
        self._call = call
        # Given a class, a field and its JSON: whether that is the default in another release that shares the store.
        self.is_default_elsewhere: Callable[[str, str, Any], bool] | None = None
        self._json: JsonCodec | None = None
        self._refs: dict[str, Ref] = {}
        # One event usually goes to the projections, the policies and the process managers in a row.
        self._latest: tuple[EventRecord, Recorded] | None = None

    def json(self) -> "JsonCodec":
        # Imported on use, so that a program that stays in memory does not load cattrs.
        from bounda_core._codec.json_codec import JsonCodec

        self._json = self._json or JsonCodec(self._wiring, self._error, self._call)
        return self._json

    def ref(self, key: str) -> Ref:
        """If the domain lacks the aggregate, the ref is of an empty one of that name, and can only be shown."""
        if ref := self._refs.get(key):
            return ref
        name, _, id = key.partition("/")
        return self.keep(Ref(self._wiring.aggregates.get(name) or Aggregate(name, initial=tuple), id))

    def keep(self, ref: Ref) -> Ref:
        """Making a ref takes as long as running a small handler, so those in use are kept."""
        if len(self._refs) > _MOST_CACHED_REFS:
            self._refs.clear()
        self._refs[ref.key] = ref
        return ref

    def recorded(self, record: EventRecord) -> Recorded:
        latest = self._latest
        if latest is not None and latest[0] is record:
            return latest[1]
        position, ref, version, name, data, at, command_id, _, origin, salt, metadata, trace = record
        event = self.read_message(ref, name, data)
        cause = origin and Cause(*origin)
        recorded = Recorded(event, self.ref(ref), version, position, at, command_id, cause, salt, metadata, trace)
        self._latest = record, recorded
        return recorded

    def recorded_to_show(self, record: EventRecord) -> Recorded:
        """As `recorded`, with a stand-in for an event that cannot be read."""
        try:
            return self.recorded(record)
        except StoreError:
            position, ref, version, name, data, at, command_id, _, origin, salt, metadata, trace = record
            cause = origin and Cause(*origin)
            event = Unreadable(name, data)
            return Recorded(event, self.ref(ref), version, position, at, command_id, cause, salt, metadata, trace)

    def timer(self, record: TimerRecord) -> Timer:
        at, serial, ref, id, name, data, context, _, metadata, _ = record
        command = self.read_message(ref, name, data)
        return Timer(self.ref(ref), command, id, at, self.read_context(context), serial, metadata)

    def timer_to_show(self, record: TimerRecord) -> Timer:
        """As `timer`, with a stand-in for a command that cannot be read."""
        try:
            return self.timer(record)
        except StoreError:
            at, serial, ref, id, name, data, *_ = record
            return Timer(self.ref(ref), Unreadable(name, data), id, at, {}, serial, record.metadata)

    def unknown(self, ref: str, stored: str, article: str) -> StoreError:
        """For a message that no class of the domain is stored as."""
        name, version = name_and_version(stored)
        classes = [*self._wiring.deciders, *self._wiring.evolvers, *self._wiring.rejections()]
        if any(cls.__name__ == name and self._wiring.versions.of(cls) < version for cls in classes):
            return self._too_new(f"{article} {name} for {ref}", stored, classes)
        remedy = f"If it was renamed, add an upcaster with version={version} and name={name!r}."
        return self._gone(f"{article} {name} for {ref}", f"Declare it again under that name. {remedy}")

    def _too_new(self, what: str, stored: str, classes: Iterable[type]) -> StoreError:
        name, version = name_and_version(stored)
        known = max((self._wiring.versions.of(cls) for cls in classes if cls.__name__ == name), default=0)
        error = self._error(
            f"holds {what}, which has version {version} of {name}, but the domain {self._wiring.name} "
            f"{f'only knows up to version {known}' if known else 'does not know that'}. A later release wrote it: "
            "run that release, or give this one its class and its upcasters."
        )
        return unreadable_data(error)

    def _gone(self, what: str, remedy: str) -> StoreError:
        cause = f"holds {what}, which the domain {self._wiring.name} no longer has. {remedy}"
        return unreadable_data(self._error(cause))

    def write_message(self, message: Any) -> tuple[str, Any]:
        """Its name, and its data."""
        return message.__class__.__name__, detached(message)

    def write_event(self, event: Any) -> tuple[tuple[str, Any], Any]:
        """As `write_message`, and the event as it will be read."""
        stored = self.write_message(event)
        return stored, event if stored[1] is event else detached(stored[1])

    def read_message(self, ref: str, name: str, data: Any) -> Any:
        if "@" in name:
            raise self.unknown(ref, name, "a")
        return detached(data)

    def history(self, ref: str, name: str, text: str) -> tuple[Any, tuple[str, Any]]:
        """The event that this stored name and JSON read as, and the name and the data under which to keep it."""
        event = self.json().read_message(ref, name, text)
        return event, self.write_message(event)

    def write_context(self, context: ContextValues) -> Any:
        return detached(context) if context else context

    def read_context(self, data: Any) -> ContextValues:
        return detached(data)  # type: ignore[no-any-return]

    def write_outcome(self, outcome: Outcome) -> Any:
        return detached(outcome)

    def read_outcome(self, ref: str, data: Any) -> Outcome:
        return detached(data)  # type: ignore[no-any-return]

    def write_row(self, table: Table, key: str, row: Any) -> tuple[Any, Any]:
        """Its data, and the row as it will be read. That may be the data itself, so no user may get it."""
        data = detached(row)
        return data, data

    def read_row(self, table: Table, data: Any) -> Any:
        return detached(data)

    def write_process(self, table: str, process: Process) -> Any:
        return detached(process)

    def read_process(self, table: str, data: Any) -> Process:
        return detached(data)  # type: ignore[no-any-return]

    def is_completed(self, data: Any) -> bool:
        """Of a process, whose state may be unreadable."""
        return bool(data.completed)

    def check_key(self, key: str) -> None:
        """Refuse the key of a row or a process now, so that its handler fails rather than a later commit."""


class KnownCalls:
    """How each call that must not take effect twice has ended."""

    __slots__ = ("_codec", "_on_remembered", "_stored")

    def __init__(self, stored: Outcomes, codec: Codec, on_remembered: Callable[[CallId, Outcome], None] | None) -> None:
        self._on_remembered = on_remembered
        self._stored = stored
        self._codec = codec

    def recall(self, call: CallId) -> Outcome | None:
        data = self._stored.get(call)
        return None if data is None else self._codec.read_outcome(call.ref, data)

    def remember(self, call: CallId, outcome: Outcome) -> None:
        try:
            self._stored.put(call, self._codec.write_outcome(outcome))
        except StoreError as error:
            if call.position == FROM_A_CALLER or error._cause == "unavailable":
                raise
            # A reaction may send a command that cannot be stored, or is too large. A repeat of it is then not compared.
            self._stored.put(call, self._codec.write_outcome(outcome._replace(command=None)))
        if self._on_remembered:
            self._on_remembered(call, outcome)

    def forget(self, call: CallId) -> None:
        self._stored.remove(call)
