"""Trying upcasters on made-up data of the versions that the file remembers.

One that raises may only dislike the made-up values, so only a result that cannot be its class counts against it.
"""

from collections.abc import Iterator
from typing import Any

from bounda_core._model.declarations.upcasters import stored_name
from bounda_core._model.values.annotations import class_of
from bounda_core._model.wiring.wiring import Wiring
from bounda_core._testing.spellings import (
    MESSAGES,
    VARIES,
    Describer,
    Record,
    Sections,
    current,
    earlier,
    owners,
    states_of,
    text_of,
)
from bounda_story._schema.changes import Change
from bounda_story._schema.defaults import varies
from bounda_story._schema.nodes import json_kind, node_of, reads, sample


def probe(wiring: Wiring, locked: Sections) -> Iterator[Change]:
    for section in (*MESSAGES, "process managers") if wiring.versions.chains else ():
        for name, entry in locked.get(section, {}).items():
            for cls in _classes(wiring, section, name, owners(entry)):
                stored = wiring.versions.stored_names(cls)[:-1]
                records = [*earlier(name, entry), *current(name, entry)]
                old = [it for it in records if it.form and stored_name(it.name, it.version) in stored]
                if losses := list(dict.fromkeys(loss for record in old for loss in _misfits(wiring, cls, record))):
                    remedy = f"the last upcaster must return the fields of {cls.__name__}, each spelled as in JSON"
                    yield Change(section, name, "its upcasters do not give its fields", losses, remedy)


def _classes(wiring: Wiring, section: str, name: str, aggregates: list[str]) -> list[type]:
    found: list[Any]
    if section == "process managers":
        tables = [table for manager, table in wiring.process_managers.items() if manager.name == name]
        found = [class_of(member) for table in tables for member in states_of(wiring, table)]
    elif section == "rejections":
        found = [
            cls for it in aggregates if it in wiring.aggregates for cls in wiring.rejections(wiring.aggregates[it])
        ]
    else:
        found = [*(wiring.evolvers if section == "events" else wiring.deciders)]
    return [cls for cls in dict.fromkeys(found) if cls in wiring.versions.chains]


def _misfits(wiring: Wiring, cls: type, record: Record) -> Iterator[str]:
    try:
        data = sample(node_of(record.form))
        for upcaster in wiring.versions.chains[cls][record.version - 1 :]:
            data = upcaster(data)
    except Exception:
        return
    node = node_of(Describer(wiring.types, varies).form(cls))
    start = f"from version {record.version} they give"
    if node.kind != "fields":
        return
    if not isinstance(data, dict):
        yield f"{start} no dict"
        return
    for name, value in data.items():
        if name not in node.fields and value is not None:
            yield f"{start} {name}, which is no field"
        elif name in node.fields and type(value) in _JSON and json_kind(value) not in reads(node.fields[name].node):
            shown = text_of(value) if not isinstance(value, list | dict) else f"a {type(value).__name__}"
            yield f"{start} {name} as {shown}, which does not read as {node.fields[name].node}"
    for name, part in node.fields.items():
        if name not in data and part.default in (None, VARIES):
            yield f"{start} no {name}, which has no {'fixed ' * (part.default is not None)}default"


_JSON = (type(None), bool, int, float, str, list, dict)
