"""The source of the test."""

import json
import re
import sys
import textwrap
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import datetime
from tempfile import SpooledTemporaryFile
from typing import Any

from bounda_cli._instances import cause_of, cause_text
from bounda_cli._mistakes import Mistake
from bounda_cli._secrets import message_text
from bounda_cli._story.names import (
    Spelling,
    at_top_level,
    can_write,
    importable_domain,
    importable_parts,
    is_importable,
)
from bounda_cli._story.scene import Scene
from bounda_core import App, Domain, Ref
from bounda_core._operator import (
    EventRecord,
    Operator,
    brief,
    field_names,
    holds_secret,
    is_of_a_timer,
    iso,
    name_and_version,
    printable,
    same_value,
    secret_fields,
    shorten,
)
from bounda_story._race.telling.stand_ins import StandIns

_WIDTH = 120
_MOST_BYTES_IN_MEMORY = 2**20
_HOW_TO_GO_ON = (
    "One instance's history, from the store. Projections see given events, but policies and process managers do not. "
    "To test an incident, cut the history off before it, and send the command with story.when(...)."
)


def _comment(text: str, indent: int = 0) -> list[str]:
    return [f"# {line}" for line in textwrap.wrap(printable(text), _WIDTH - 2 - indent, break_on_hyphens=False)]


class Text:
    """`later` reads the instance's events that follow the scene's, which may be too many to hold."""

    def __init__(
        self,
        operator: Operator,
        ref: Ref,
        scene: Scene,
        reveal: bool,
        later: Callable[[], Iterable[EventRecord]] = tuple,
    ) -> None:
        self._operator = operator
        self._wiring = operator.wiring
        self._ref = ref
        self._scene = scene
        self._later = later
        self._stand_ins = None if reveal else StandIns()
        self.test_name = "test_" + re.sub(r"[^a-z0-9]+", "_", ref.key.lower()).strip("_")[:60]
        # Nothing is imported under these names.
        taken = dict.fromkeys(["Story", "Stored", "domain", "instance"])
        self._source = Spelling({}, taken, self._wiring.types, self._stand_ins)
        self._from_story = {"Story"}
        # The classes whose upcasters the test's domain has.
        self._upcast = set(self._wiring.versions.chains)
        self.warnings: list[str] = []

    @property
    def is_masked(self) -> bool:
        return self._stand_ins is not None and bool(self._stand_ins.places)

    def _records(self) -> Iterator[EventRecord]:
        yield from self._scene.records
        yield from self._later()

    def _own_records(self) -> Iterator[EventRecord]:
        return (record for record in self._records() if record.ref == self._ref.key)

    def write(self) -> Iterator[str]:
        """Its lines. All that can go wrong does so in this call, before any of them is printed."""
        for aggregate in dict.fromkeys(self._operator.ref(r.ref).aggregate for r in self._scene.records):
            if not is_importable(aggregate):
                raise Mistake(f"No test could import {aggregate.name}. Declare it at the top level of a module.")
        domain, definition = self._domain()
        instance = f"instance = {self._source.of(self._ref)}"
        # The imports come first, and are only known once every step is written. The file has no name, and is gone
        # when the process ends.
        steps = SpooledTemporaryFile(_MOST_BYTES_IN_MEMORY, "w+", encoding="utf-8", newline="\n")  # noqa: SIM115
        try:
            for part in (self._stubs(), self._history(), self._timers(), self._state(), self._failures()):
                for step in part:
                    steps.write(f"        {printable(step)}\n")
        except BaseException:
            steps.close()
            raise
        imports = self._imports()
        if self._stand_ins and self.is_masked:
            self.warnings.append(f"{self._stand_ins.advice()} With --reveal, the test has the real values.")
        head = [
            *_comment(_HOW_TO_GO_ON),
            *(line for warning in self.warnings for line in _comment(warning)),
            "",
            *imports,
            "",
            *definition,
            instance,
            "",
            "",
            f"def {self.test_name}():",
            f"    with Story({domain}) as story:",
        ]

        def lines() -> Iterator[str]:
            with steps:
                yield from head
                steps.seek(0)
                yield from (step.removesuffix("\n") for step in steps)

        return lines()

    def _domain(self) -> tuple[str, list[str]]:
        """Its name, and the lines that make it if it cannot be imported as it is."""
        wiring = self._wiring
        broken = self._scene.broken
        of = self._source.of
        whole = importable_domain(wiring)
        if whole and not broken:
            return of(whole), []
        arguments, lacking = importable_parts(wiring, broken)
        kept = arguments.get("upcasters", ())
        self._upcast = {cls for cls, chain in wiring.versions.chains.items() if chain[0] in kept}
        lines = [] if whole else _comment(f"No module has the domain {wiring.name} at its top level, to import.")
        for name, error in broken.items():
            lines += _comment(f"Without {name}, which fails on these events with {shorten(error, 200)}")
        if lacking:
            lines += _comment(f"Without {', '.join(lacking)}, which no module has at its top level.")
        lines += [f"domain = {of(Domain)}(", f"    {wiring.name!r},"]
        return "domain", [*lines, *(f"    {argument}={of(parts)}," for argument, parts in arguments.items()), ")"]

    def _stubs(self) -> Iterator[str]:
        for service in dict.fromkeys([*self._wiring.services.values(), *self._operator.app.services]):
            if is_importable(service):
                yield f"story.stub({self._source.of(service)})"

    def _history(self) -> Iterator[str]:
        now: datetime | None = None
        for record in self._records():
            # The clock of the machine that recorded an event may have been behind that of the one before.
            if now is None or record.at > now:
                yield f"story.clock({iso(now := record.at)!r})"
            if cause := cause_of(self._operator, record.origin):
                yield from _comment(f"Caused by {cause_text(cause, record.ref)}", 8)
            ref = self._operator.ref(record.ref)
            yield from self._given("instance" if ref == self._ref else self._source.of(ref), record)

    def _given(self, ref: str, record: EventRecord) -> Iterator[str]:
        event = self._operator.recorded(record).event
        (name, version) = name_and_version(record.name)
        # An old event is given as it was stored, so that the test goes through its upcasters too.
        is_old = type(event) in self._upcast and version < self._wiring.versions.of(type(event))
        # Nothing says where the secrets are in stored data, so an event that has any is written by its fields.
        is_secret = self._stand_ins is not None and holds_secret(event)
        if self._operator.in_memory or is_secret or (not is_old and can_write(self._wiring, event)):
            yield f"story.given({ref}, {self._source.of(event)})"
            return
        self._from_story.add("Stored")
        yield from _comment(f"Reads as {brief(event)}", 8)
        yield f"story.given({ref}, Stored({name!r}, {self._source.of(json.loads(record.data))}, version={version}))"

    def _timers(self) -> Iterator[str]:
        operator = self._operator
        wiring = self._wiring
        of = self._source.of
        for timer in map(operator.timer_to_show, operator.read(operator.pending_timers, self._ref.key)):
            decider = wiring.deciders.get(type(timer.command))
            if decider and not decider.rejections and can_write(wiring, [timer.command, dict(timer.context)]):
                context = f", context={of(dict(timer.context))}" if timer.context else ""
                options = f"at={iso(timer.at)!r}, command_id={timer.command_id!r}{context}"
                yield f"story.app.schedule(instance, {of(timer.command)}, {options})"
            else:
                yield from _comment(
                    f"Also pending: {message_text(timer.command, self._stand_ins is None)} at {iso(timer.at)}", 8
                )

    def _state(self) -> Iterator[str]:
        of = self._source.of
        # Twice, since what differs from one replay to the next would fail the test.
        state = self._operator.state_after(self._ref, self._own_records())
        again = self._operator.state_after(self._ref, self._own_records())
        fields = _fields(state)
        others = _fields(again)
        steady = {
            name: value
            for name, value in fields.items()
            if name in others and same_value(value, others[name]) and self._may_check(value)
            if self._stand_ins is None or name not in secret_fields(type(state))
        }
        if steady:
            yield f"story.state(instance, {self._source.keywords(steady)})"
        elif state == again and self._may_check(state):
            yield f"assert story.app.state(instance) == {of(state)}"
        else:
            yield f"assert len(story.app.events(instance)) == {sum(1 for _ in self._own_records())}"

    def _may_check(self, value: object) -> bool:
        """A check of a secret would only be one more thing to fill in."""
        return can_write(self._wiring, value) and not (self._stand_ins and self._stand_ins.is_in(value))

    def _failures(self) -> Iterator[str]:
        operator = self._operator
        setbacks = [setback for setback in operator.failing() if setback.error]
        positions = {setback.position for setback in setbacks}
        own = {record.position for record in self._own_records() if record.position in positions} if setbacks else ()
        for setback in setbacks:
            is_own = setback.key == self._ref.key if is_of_a_timer(setback) else setback.position in own
            # A worker may have mended it since it was listed.
            failure = operator.failure(setback.id) if is_own else None
            if failure:
                message = failure.event
                what = f"{setback.subscriber} is failing on {type(message).__name__}"
                yield from _comment(f"In the store, {what} with {shorten(setback.error, 200)}", 8)

    def _imports(self) -> list[str]:
        names = defaultdict[str, list[str]](list, bounda_story=sorted(self._from_story))
        rest = []
        for line in filter(None, self._source.preamble()):
            if found := re.fullmatch(r"from (\S+) import (.+)", line):
                names[found[1]].append(found[2])
            else:
                rest.append(line)
        for module in dict.fromkeys(module for module, _ in at_top_level(App)):
            if any(f"{imported}.".startswith(f"{module}.") for imported in names):
                self.warnings.append(
                    f"The test imports {module}, which makes an App as it is imported and so opens its store. Run it "
                    "where that is not the real store, or move the domain to a module of its own."
                )
        standard = sorted(module for module in names if module.partition(".")[0] in sys.stdlib_module_names)
        first, second = (
            [line for module in modules for line in _import(module, names[module])]
            for modules in (standard, sorted(names.keys() - standard))
        )
        return [*first, *[""] * bool(first), *second, *rest]


def _import(module: str, names: list[str]) -> list[str]:
    line = f"from {module} import {', '.join(names)}"
    return [line] if len(line) <= _WIDTH else [f"from {module} import (", *(f"    {name}," for name in names), ")"]


def _fields(state: Any) -> dict[str, Any]:
    if isinstance(state, Mapping):
        return dict(state) if all(type(key) is str for key in state) else {}
    return {name: getattr(state, name) for name in field_names(type(state)) or () if hasattr(state, name)}
