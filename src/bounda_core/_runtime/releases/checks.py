"""What keeps a release that the store has never met from opening it."""

from collections.abc import Iterator
from typing import Any

from bounda_core._model.declarations.upcasters import name_and_version
from bounda_core._model.wiring.cursors import NEXT_SUBSCRIBER, kind_and_lane
from bounda_core._model.wiring.handlers import POLICY, PROCESS_MANAGER
from bounda_core._runtime.environment import Environment
from bounda_core._runtime.operations.retiring import count_waiting
from bounda_core._runtime.releases.deploys import Deploys, takes_of
from bounda_core._runtime.releases.description import Release
from bounda_core._runtime.releases.keys import open_instances

# For each kind: its noun, and how a stored name is kept.
_KINDS = {
    "aggregate": ("aggregate", "Aggregate({!r}, ...)"),
    POLICY: ("policy", "@policy(name={!r})"),
    PROCESS_MANAGER: ("process manager", "ProcessManager({!r}, ...)"),
}


def check_new_release(environment: Environment, deploys: Deploys) -> None:
    """Call it in a read or a write."""
    own = deploys.own
    earlier = [*deploys.notes.releases.values()]
    names = {release.domain for release in earlier}
    if names and names.isdisjoint({own.domain, *own.former}):
        stored = earlier[-1].domain
        raise environment.storage.error(
            f"belongs to the domain {stored}, not to {own.domain}. Two domains would take each other's events, so "
            f"give each a store of its own. If it was renamed, keep the stored name, or write Domain({own.domain!r}, "
            f"former=[{stored!r}])."
        )
    gone = own.former.union(*(release.former for release in earlier))
    _check_aggregates(environment, own, earlier, gone)
    for kind in (POLICY, PROCESS_MANAGER):
        _check_reactions(environment, deploys, kind, gone)
    for release in earlier:
        for where, name, old, new in _traded(release, own):
            raise environment.storage.error(
                f"has the value {name} in {where} as the enum member {old}, which the domain {own.domain} would read "
                f"as {new}. Members are stored by value: write the old values out, in place of auto(), and give each "
                "new member a new value."
            )


def _looks_renamed(environment: Environment, kind: str, old: str, why: str, new: str) -> Exception:
    noun, spelling = _KINDS[kind]
    return environment.storage.error(
        f"knows the {noun} {old}, which {why}. The domain {environment.wiring.name} lacks that and brings {new}, so "
        f"this looks like a rename, which would leave the old one's work behind. Keep the stored name, with "
        f"{spelling.format(old)}. If it is gone on purpose, list it in Domain(..., former=[{old!r}])."
    )


def _check_aggregates(environment: Environment, own: Release, earlier: list[Release], gone: frozenset[str]) -> None:
    """Under a new name every instance would start empty, and accept commands that its history forbids."""
    wiring = environment.wiring
    kinds = sorted(environment.storage.events.kinds())
    for stored_under, name in kinds:
        cls = wiring.events.get(name) or wiring.events.get(name_and_version(name)[0])
        if cls is None or stored_under in gone:
            continue
        if (aggregate := wiring.evolvers[cls].aggregate.name) != stored_under:
            raise environment.storage.error(
                f"has {name_and_version(name)[0]} events of the aggregate {stored_under}, but the domain "
                f"{wiring.name} has them under {aggregate}, whose instances would start without them. Keep the stored "
                f"name, with Aggregate({stored_under!r}, ...): only the variable may be renamed. If it is gone on "
                f"purpose, list it in Domain(..., former=[{stored_under!r}])."
            )
    used = {aggregate for aggregate, _ in kinds}
    known = {name: events for release in earlier for name, events in release.aggregates.items()}
    for new in sorted(own.aggregates.keys() - known.keys() - used):
        for old in sorted({*known, *used} - own.aggregates.keys() - gone):
            if old in used:
                raise _looks_renamed(environment, "aggregate", old, "has events", new)
            if known[old] and known[old] == own.aggregates[new]:
                raise _looks_renamed(environment, "aggregate", old, "has the same classes of events", new)


def _check_reactions(environment: Environment, deploys: Deploys, kind: str, gone: frozenset[str]) -> None:
    releases = deploys.notes.releases.values()
    own = {name: subscriber for name, subscriber in deploys.own.subscribers.items() if subscriber.kind == kind}
    # One that was retired has no position.
    cursors = {
        name: cursor
        for cursor, names in environment.storage.progress.positions().items()
        for name in names
        if kind_and_lane(cursor)[0] == kind and name != NEXT_SUBSCRIBER
    }
    brought = [name for name in own if name not in cursors and deploys.taken_by(name, kind) is None]
    for old in sorted(cursors.keys() - own.keys() - gone) if brought else ():
        for new in brought:
            if own[new].takes in takes_of(old, kind, releases):
                raise _looks_renamed(environment, kind, old, "takes the same classes of events", new)
        if kind == PROCESS_MANAGER and any(True for _ in open_instances(environment, old)):
            raise _looks_renamed(environment, kind, old, "has open instances", brought[0])
        if count_waiting(environment, old, cursors[old]):
            raise _looks_renamed(environment, kind, old, "has deliveries waiting", brought[0])


def _traded(old: Release, new: Release) -> Iterator[tuple[str, str, str, str]]:
    """Each stored value that has passed from one member of an enum to another: where, the value, and both names."""
    for section, entries in new.shapes.items():
        for name, entry in entries.items():
            before = old.shapes.get(section, {}).get(name)
            if section == "projections" and before and old.subscribers[name].version != new.subscribers[name].version:
                continue
            yield from _traded_in(name, before, entry)


def _traded_in(where: str, old: Any, new: Any) -> Iterator[tuple[str, str, str, str]]:
    if isinstance(old, list) and isinstance(new, list):
        for pair in zip(old, new, strict=False):
            yield from _traded_in(where, *pair)
    old = _unwrapped(old)
    new = _unwrapped(new)
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return
    if isinstance(old.get("version"), int) and old["version"] != new.get("version"):
        return  # An upcaster reads the old values.
    for key in old.keys() & new.keys() - {"earlier"}:
        if key in ("enum", "flags"):
            yield from ((where, *trade) for trade in _trades(old[key], new[key]))
        elif key in ("fields", "keys", "union"):
            for name in old[key].keys() & new[key].keys():
                yield from _traded_in(where if key == "union" else f"{where}.{name}", old[key][name], new[key][name])
        elif key == "states":
            tagged = {state["name"]: state for state in new[key]}
            for state in old[key]:
                yield from _traded_in(where, state, new[key][0] if len(tagged) == 1 else tagged.get(state["name"]))
        else:
            yield from _traded_in(where, old[key], new[key])


def _unwrapped(form: Any) -> Any:
    """Without what a field may gain or lose while its values stay the same: a default, None, or another container."""
    while isinstance(form, dict) and "version" not in form:
        key = next(
            (key for key in ("type", "optional", "is", "list", "tuple", "set", "frozenset") if key in form), None
        )
        if key is None:
            break
        form = form[key]
    return form


def _trades(old: dict[str, Any], new: dict[str, Any]) -> Iterator[tuple[str, str, str]]:
    for name, value in old.items():
        heirs = [other for other, now in new.items() if now == value]
        # A member that only has a new name is neither of these.
        if heirs and name not in heirs and (name in new or any(old.get(heir, value) != value for heir in heirs)):
            yield repr(value), name, heirs[0]
