"""An instance's events, and timers."""

from typing import Any

from bounda_cli._mistakes import Mistake, choices
from bounda_cli._secrets import message_text, stored_data
from bounda_cli._terminal import say, say_json, say_json_list, say_table, span, when
from bounda_core import App, Ref
from bounda_core._operator import EventRecord, Operator, Origin, TimerRecord, Unreadable, read_metadata


def ref_of(operator: Operator, text: str) -> Ref:
    """One of an aggregate that the domain has lost is found too, if the store has events of it."""
    wiring = operator.wiring
    (name, _, id) = text.partition("/")
    if not (name and id):
        example = name if name in wiring.aggregates else next(iter(wiring.aggregates), "Transfer")
        raise Mistake(f"{text!r} does not name an instance. Write its aggregate and its id, as in {example}/some-id.")
    if name not in wiring.aggregates and not operator.has_events(text):
        raise Mistake(f"The domain {wiring.name} has no aggregate {name!r}. {choices(name, wiring.aggregates)}")
    return operator.ref(text)


def name_of(message: object) -> str:
    return message.name if isinstance(message, Unreadable) else type(message).__name__


def cause_of(operator: Operator, origin: Origin | None) -> dict[str, Any] | None:
    if origin is None:
        return None
    handler, position = origin
    record = operator.read(operator.event_at, position)
    name = operator.wiring.events[record.name].__name__ if record.name in operator.wiring.events else record.name
    return {"handler": handler, "position": position, "name": name, "source": record.ref, "version": record.version}


def cause_text(cause: dict[str, Any] | None, own: str) -> str:
    if cause is None:
        return ""
    where = f"version {cause['version']}" if cause["source"] == own else cause["source"]
    return f"{cause['handler']} on {cause['name']} ({where})"


def _stored(operator: Operator, record: EventRecord | TimerRecord, message: object, reveal: bool) -> Any:
    if operator.in_memory:
        return None
    is_current = record.name == operator.wiring.versions.name_of(type(message))
    return {"name": record.name, "data": stored_data(record.data, message, is_current, reveal)}


def show_history(app: App, text: str, as_json: bool, reveal: bool) -> None:
    operator = Operator(app)
    ref = ref_of(operator, text)

    # Not `app.history`, which would refuse the whole instance for one event that this domain cannot read.
    def entry(record: EventRecord) -> dict[str, Any]:
        event = operator.event_to_show(record)
        return {
            "version": record.version,
            "position": record.position,
            "at": record.at,
            "name": name_of(event),
            "event": message_text(event, reveal),
            "stored": _stored(operator, record, event, reveal) if as_json else None,
            "command_id": record.command_id,
            "caused_by": cause_of(operator, record.origin),
            "metadata": read_metadata(record.metadata),
        }

    entries = map(entry, operator.events_of(ref.key, operator.last_position()))
    if as_json:
        say_json_list(entries)
    elif operator.has_events(ref.key):
        rows = ([it["version"], when(it["at"]), it["event"], cause_text(it["caused_by"], ref.key)] for it in entries)
        say_table(["VERSION", "AT", "EVENT", "CAUSED BY"], rows)
    else:
        say(f"{ref} has no events.")


def show_timers(app: App, text: str | None, as_json: bool, reveal: bool) -> None:
    operator = Operator(app)
    now = app.clock.now()
    key = None if text is None else ref_of(operator, text).key

    def entry(record: TimerRecord) -> dict[str, Any]:
        command = operator.timer_to_show(record).command
        return {
            "at": record.at,
            "overdue": record.at <= now,
            "ref": record.ref,
            "command_id": record.id,
            "name": name_of(command),
            "command": message_text(command, reveal),
            "stored": _stored(operator, record, command, reveal) if as_json else None,
            "caused_by": cause_of(operator, record.origin),
            "metadata": read_metadata(record.metadata),
        }

    def row(it: dict[str, Any]) -> list[object]:
        due = f"{span(now - it['at'])} overdue" if it["overdue"] else f"in {span(it['at'] - now)}"
        return [when(it["at"]), due, it["ref"], it["command_id"], it["command"], cause_text(it["caused_by"], it["ref"])]

    entries = operator.read(lambda: [*map(entry, operator.pending_timers(key))])
    if as_json:
        say_json(entries)
    elif entries:
        say_table(["AT", "DUE", "INSTANCE", "ID", "COMMAND", "ARMED BY"], [*map(row, entries)])
    else:
        say("No timers are pending." if key is None else f"{key} has no pending timers.")
