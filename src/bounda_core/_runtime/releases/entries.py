"""The shapes that a domain stores, for a store and for the schema lock: an entry for each name, in sections.

An entry has *records*. Each says what was or is stored: a name, a version and, if that is known, a form. The earlier
ones stay for good, since their data does: two changes that are each safe may not be safe one after the other.
"""

import types
from collections.abc import Iterator
from typing import Any, NamedTuple

from bounda_core._codec.tags import tag_of
from bounda_core._model.declarations.upcasters import name_and_version
from bounda_core._model.values.annotations import class_of
from bounda_core._model.values.equality import text_of
from bounda_core._model.wiring.cursors import Table
from bounda_core._model.wiring.handlers import POLICY
from bounda_core._model.wiring.wiring import Wiring
from bounda_core._runtime.releases.forms import Describer, Form

Entry = dict[str, Any]
Sections = dict[str, dict[str, Entry]]

# Each section, with what one of its entries is called.
NOUNS = {
    "aggregates": "aggregate",
    "events": "event",
    "commands": "command",
    "rejections": "rejection",
    "context keys": "context key",
    "projections": "projection",
    "policies": "policy",
    "process managers": "process manager",
    # Only the lock has these.
    "functions": "function",
}
MESSAGES = ("events", "commands", "rejections")


class Record(NamedTuple):
    name: str
    version: int
    # None for a version that was over before the file was first written.
    form: Form

    def written(self) -> Entry:
        return {"name": self.name, "version": self.version, **_with_form(self.form)}


def _with_form(form: Form) -> Entry:
    if form is None:
        return {}
    return form if isinstance(form, dict) and "fields" in form else {"type": form}


def _record(name: str, written: Entry) -> Record:
    form = {"fields": written["fields"]} if "fields" in written else written.get("type")
    return Record(written.get("name", name), written.get("version", 1), form)


def current(name: str, entry: Entry) -> list[Record]:
    if "states" in entry:
        return [_record(name, state) for state in entry["states"]]
    return [_record(name, entry)] if "fields" in entry or "type" in entry else []


def earlier(name: str, entry: Entry) -> list[Record]:
    return [_record(name, written) for written in entry.get("earlier", ())]


def owners(entry: Entry) -> list[str]:
    return [entry["aggregate"]] if "aggregate" in entry else entry.get("aggregates", [""])


def with_earlier(name: str, entry: Entry, records: list[Record]) -> Entry:
    """The entry, remembering these too. Defaults are left out, since they say nothing of what is stored."""
    now = {text_of([*record._replace(form=_bare(record.form))]) for record in current(name, entry)}
    known = {text_of([*bare]): bare for record in records if (bare := record._replace(form=_bare(record.form))).form}
    kept = [record for text, record in known.items() if text not in now]
    kept += [record for record in earlier(name, entry) if all(record[:2] != other[:2] for other in kept)]
    rest = {key: value for key, value in entry.items() if key != "earlier"}
    kept.sort(key=lambda record: record.version)
    return rest | ({"earlier": [record.written() for record in kept]} if kept else {})


def _bare(form: Form) -> Form:
    if isinstance(form, list):
        return [*map(_bare, form)]
    if not isinstance(form, dict) or form.keys() & {"enum", "flags", "literal"}:
        return form
    if "type" in form:
        rest = {key: _bare(value) for key, value in form.items() if key not in ("default", "default is")}
        return rest["type"] if rest.keys() == {"type"} else rest
    # The keys inside these are the user's names, which may be any of ours.
    named = form.keys() & {"fields", "keys", "union"}
    return {
        key: {n: _bare(it) for n, it in value.items()} if key in named else _bare(value) for key, value in form.items()
    }


def states_of(wiring: Wiring, table: str) -> list[Any]:
    members = wiring.state_members(table, lambda initial: initial.function())
    return [member for member in members if member is not types.NoneType]


def describe(wiring: Wiring, describer: Describer) -> Sections:
    form = describer.form

    def upcast(cls: Any) -> Iterator[Entry]:
        for stored in wiring.versions.stored_names(cls)[:-1] if cls in wiring.versions.chains else ():
            yield Record(*name_and_version(stored), None).written()

    def message(cls: type, **owner: Any) -> Entry:
        entry = {**owner, "version": wiring.versions.of(cls), **_with_form(form(cls))}
        return entry | ({"earlier": old} if (old := [*upcast(cls)]) else {})

    def process(table: str) -> Entry:
        members = sorted(states_of(wiring, table), key=tag_of)
        states = [Record(tag_of(it), wiring.versions.of(class_of(it)), form(it)).written() for it in members]
        old = [record for member in members for record in upcast(class_of(member))]
        return {"states": states} | ({"earlier": old} if old else {})

    def rows(table: Table) -> Entry:
        return ({"version": table.version} if table.version != 1 else {}) | _with_form(form(table.row))

    rejections = {}
    classes = wiring.rejections()
    for cls in classes:
        names = sorted(name for name, aggregate in wiring.aggregates.items() if cls in wiring.rejections(aggregate))
        # Two aggregates may each have a rejection of their own under one name.
        shares_its_name = sum(other.__name__ == cls.__name__ for other in classes) > 1
        key, named = (f"{names[0]}.{cls.__name__}", {"name": cls.__name__}) if shares_its_name else (cls.__name__, {})
        rejections[key] = message(cls, **named, aggregates=names)
    sections: Sections = {
        "aggregates": {name: {} for name in wiring.aggregates},
        "events": {cls.__name__: message(cls, aggregate=it.aggregate.name) for cls, it in wiring.evolvers.items()},
        "commands": {cls.__name__: message(cls, aggregate=it.aggregate.name) for cls, it in wiring.deciders.items()},
        "rejections": rejections,
        "context keys": {name: _with_form(form(key.cls)) for name, key in wiring.context.items()},
        "projections": {table.projection: rows(table) for table in wiring.tables},
        "policies": {handler.name: {} for handler in wiring.subscriptions if handler.kind == POLICY},
        "process managers": {manager.name: process(table) for manager, table in wiring.process_managers.items()},
    }
    return tidy(sections)


def tidy(sections: Sections) -> Sections:
    return {section: dict(sorted(sections[section].items())) for section in NOUNS if sections.get(section)}
