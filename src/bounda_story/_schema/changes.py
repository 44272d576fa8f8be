"""What differs between a domain and its part of the file, and what becomes of stored data."""

import json
from collections.abc import Collection, Iterator
from typing import NamedTuple

from bounda_core._testing.spellings import (
    COMPUTED,
    MESSAGES,
    NOUNS,
    VARIES,
    Entry,
    Record,
    Sections,
    current,
    earlier,
    owners,
    tags_meant,
    text_of,
    tidy,
    with_earlier,
)
from bounda_story._schema.marks import UNMARKED, changed_marks, lost_marks
from bounda_story._schema.nodes import TAGGED, Part, json_kind, node_of
from bounda_story._schema.rollback import unreadable_by
from bounda_story._schema.survival import Reading


class Change(NamedTuple):
    section: str
    name: str
    what: str
    # Why stored data does not survive it. With none, it does.
    losses: list[str]
    remedy: str = ""
    # Why the previous release could not read what is stored from now on, if so.
    rollback: str = ""


class Comparison(NamedTuple):
    changes: list[Change]
    # The domain's part of the file once they are accepted.
    sections: Sections


class _Reader(NamedTuple):
    """The entry that reads an old record, and its current record. It has none if upcasters come in between."""

    name: str
    record: Record | None


_TO_GO = "If it is to go, list it in Domain(former=[{name!r}]), and run app.retire({name!r}) after the deploy"
_KEEP_THE_MARK = 'keep its mark. If it is not personal after all, delete it from "personal" in the file'
# For a name that is gone: what is lost, and what to do.
_GONE = {
    "aggregates": (
        "its events are stored under that name, and under another every instance would start empty",
        "keep Aggregate({name!r}, ...), and rename only the variable. If it is to go with its history, "
        "list it in Domain(former=[{name!r}]), and delete its entries from the file",
    ),
    "policies": (
        "its progress, its idempotency keys and the deliveries that are set aside for it are stored under that name",
        "keep the name, with @policy(name={name!r}). " + _TO_GO,
    ),
    "process managers": (
        "its instances, its progress and the deliveries that are set aside for it are stored under that name",
        "keep ProcessManager({name!r}, ...). " + _TO_GO,
    ),
    "context keys": (
        "a pending timer may hold a value under that name",
        "keep ContextKey({name!r}, ...) in context= until those timers have fired",
    ),
}


def compare(locked: Sections, now: Sections, former: Collection[str] = ()) -> Comparison:
    """`former` has the names that the domain says are gone on purpose."""
    changes: list[Change] = []
    sections = {"functions": now.get("functions", {})}
    for section in NOUNS:
        old = locked.get(section, {})
        new = now.get(section, {})
        if section == "functions":
            changes += _changed_functions(old, new)
            continue
        inherited: dict[str, list[Record]] = {name: [] for name in new}
        rebuilt = [name for name in old if section == "projections" and name in new and _is_rebuilt(name, old, new)]
        losses = {name: [*_losses(section, name, old[name], new, inherited)] for name in old if name not in rebuilt}
        sections[section] = {name: with_earlier(name, entry, inherited[name]) for name, entry in new.items()}
        for name, entry in old.items():
            if name not in new:
                changes.append(_gone(section, name, entry, losses[name], inherited, former))
            elif name in rebuilt:
                what = "; ".join(_differences(name, entry, new[name]))
                lost = [*lost_marks(name, entry, new[name])]
                changes.append(
                    Change(section, name, f"{what}; its rows will be rebuilt", lost, _KEEP_THE_MARK * bool(lost))
                )
            elif losses[name] or text_of(entry) != text_of(sections[section][name]):
                what = "; ".join(_differences(name, entry, new[name])) or "its earlier versions differ"
                lost = list(dict.fromkeys(losses[name]))
                remedy = _remedy(section, name, entry, new[name], lost)
                changes.append(
                    Change(section, name, what, lost, remedy, unreadable_by(entry, section, name, new[name]))
                )
        for name, entry in new.items():
            if name not in old and not inherited[name]:
                changes.append(Change(section, name, "it is new", [], "", unreadable_by(None, section, name, entry)))
    return Comparison(changes, tidy(sections))


def _is_rebuilt(name: str, old: dict[str, Entry], new: dict[str, Entry]) -> bool:
    return current(name, old[name])[0].version != current(name, new[name])[0].version


def _changed_functions(old: dict[str, Entry], new: dict[str, Entry]) -> Iterator[Change]:
    """One that is new or gone is judged by the shapes that it serves."""
    loss = "old data goes through it, and nothing shows that it still gives the same values"
    remedy = "keep it as it was, and make the change in a new upcaster. If it does give the same, delete its entry"
    for name, entry in new.items():
        if old.get(name, entry) != entry:
            yield Change("functions", name, "its code has changed", [loss], remedy)


def _losses(
    section: str, name: str, entry: Entry, new: dict[str, Entry], inherited: dict[str, list[Record]]
) -> Iterator[str]:
    """Also hands each of the entry's records to the new entry that reads it."""
    for record in [*earlier(name, entry), *current(name, entry)]:
        for owner in owners(entry):
            reader = _reader(section, name, record, owner, new)
            if reader is None:
                of = f" of {owner}" if owner else ""
                yield f"nothing reads what is stored as version {record.version} of {record.name}{of}"
                continue
            inherited[reader.name].append(record)
            yield from lost_marks(reader.name, entry, new[reader.name])
            if reader.record is None or record.form is None:
                continue
            reading = Reading(node_of(record.form), node_of(reader.record.form))
            yield from reading.losses
            before = _reader(section, name, record, owner, {name: entry})
            if before and before.record:
                for path, default in Reading(node_of(record.form), node_of(before.record.form)).defaults.items():
                    if _meaning(reading.defaults.get(path, default)) != _meaning(default):
                        yield (
                            f"{path} is missing from old data, which read as {default} "
                            f"and would now read as {reading.defaults[path]}"
                        )


def _meaning(default: str) -> object:
    """A default is the same value, though spelled otherwise, once its field has become a union or a float."""
    if default in (COMPUTED, VARIES):
        return default
    return json.loads(default, object_hook=lambda data: data["$value"] if json_kind(data) == TAGGED else data)


def _reader(section: str, name: str, record: Record, owner: str, new: dict[str, Entry]) -> _Reader | None:
    if section in MESSAGES:
        candidates = [other for other in new if owner in owners(new[other])]
    else:
        candidates = [name] if name in new else []
    tag = record.name.partition("[")[0]
    for other in candidates:
        now = current(other, new[other])
        old = earlier(other, new[other])
        if section != "process managers":
            meant = [it for it in now if it.name == record.name or section not in MESSAGES]
        elif len(now) > 1:
            meant = [it for it in now if [it.name] == tags_meant(record.name, [it.name for it in now])]
        else:  # A sole class of state may be renamed.
            meant = now
        for it in meant:
            if it.version == record.version:
                return _Reader(other, it)
        upcast = [it for it in old if it.version == record.version < max(it.version for it in now)]
        if any(it.name == tag or (section == "process managers" and len(now) == 1) for it in upcast):
            return _Reader(other, None)
    return None


def _gone(
    section: str,
    name: str,
    entry: Entry,
    losses: list[str],
    inherited: dict[str, list[Record]],
    former: Collection[str],
) -> Change:
    if section in ("policies", "process managers") and name in former:
        return Change(section, name, "it is gone, as former= says", [], f"run app.retire({name!r}) after the deploy")
    if section == "projections":
        remedy = f"run app.retire({name!r}) after the deploy, to delete its rows. A new name is built from the events"
        return Change(section, name, "it is gone", [], remedy)
    if section in _GONE:
        loss, remedy = _GONE[section]
        return Change(section, name, "it is gone", [loss], remedy.format(name=name))
    [record] = current(name, entry)
    heirs = [other for other, records in inherited.items() if record in records]
    remedy = (
        f"keep the class, or if it was renamed add @upcast(NewName, version={record.version}, name={record.name!r})"
    )
    what = f"it is now {heirs[0]}" if heirs else "it is gone"
    rollback = f"it has no {heirs[0]}" if heirs else ""
    return Change(section, name, what, list(dict.fromkeys(losses)), remedy if losses else "", rollback)


def _remedy(section: str, name: str, old: Entry, new: Entry, losses: list[str]) -> str:
    if losses and all(loss.endswith(UNMARKED) for loss in losses):
        return _KEEP_THE_MARK
    if section == "projections":
        when = "" if losses else "if the old rows should change too, "
        version = current(name, new)[0].version + 1
        return f"{when}give it Projection({name!r}, ..., version={version}), and the dispatcher rebuilds its rows"
    if not losses:
        return ""
    if section == "context keys":
        return "keep its type, or give the new type a key with another name"
    if missing := [owner for owner in owners(old) if owner not in owners(new)]:
        return f"keep it under an aggregate named {missing[0]!r}"
    before = current(name, old)
    after = current(name, new)
    if any(loss.startswith("nothing reads") for loss in losses):
        return "keep every upcaster, with its version and its name=, and every class of state"
    changed = next((it for it in after if it not in before), after[0])
    upcaster = f"add @upcast({changed.name}, version={changed.version}), which turns the old fields into the new"
    if all(loss.endswith(("has no default", "from call to call")) for loss in losses):
        return f"give it a default that is always the same, or {upcaster}"
    return upcaster


def _differences(name: str, old: Entry, new: Entry) -> Iterator[str]:
    if owners(old) != owners(new):
        yield f"it was of {', '.join(owners(old))}, and is now of {', '.join(owners(new))}"
    before = current(name, old)
    after = current(name, new)
    if len(before) == len(after) == 1:
        pairs = [(before[0], after[0])]
    else:
        pairs = [(one, other) for one in before for other in after if one.name == other.name]
        yield from (f"the state {it.name} is gone" for it in before if all(it is not one for one, _ in pairs))
        yield from (f"the state {it.name} is new" for it in after if all(it is not other for _, other in pairs))
    for one, other in pairs:
        if one.name != other.name:
            yield f"its state was a {one.name}, and is now a {other.name}"
        if one.version != other.version:
            yield f"version {one.version} has become version {other.version}"
        if text_of(one.form) != text_of(other.form):
            yield from _changed_fields(one, other)
    yield from changed_marks(old, new)


def _changed_fields(old: Record, new: Record) -> Iterator[str]:
    before = node_of(old.form)
    after = node_of(new.form)
    if not all(isinstance(it.form, dict) and "fields" in it.form for it in (old, new)):
        yield f"{before} has become {after}" if str(before) != str(after) else f"{after} has changed inside"
        return
    for name in {**before.fields, **after.fields}:
        if name not in after.fields:
            yield f"the field {name} is gone"
        elif name not in before.fields:
            yield f"the field {name} is new, as {_field(after.fields[name])}"
        elif text_of(old.form["fields"][name]) != text_of(new.form["fields"][name]):
            was = _field(before.fields[name])
            now = _field(after.fields[name])
            yield f"the field {name} " + (f"was {was}, and is now {now}" if was != now else "has changed inside")


def _field(part: Part) -> str:
    return f"{part.node}" if part.default is None else f"{part.node} = {part.default}"
