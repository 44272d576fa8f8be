"""What the stories of one domain send, and which of those commands and their variants are worth sending somewhere.

`decide` is pure, so a plain call shows how a command would end. Only those that end in a new way cost a rerun.
"""

from collections.abc import Hashable, Iterator, Mapping
from datetime import datetime, timedelta
from itertools import islice
from typing import Any, NamedTuple

from bounda_core import Command, Context, ContextKey, NotProvided, Ref, Rejection
from bounda_core._model.declarations.context import ContextValues
from bounda_core._model.timer import Timer
from bounda_core._model.values.copies import detached
from bounda_core._model.wiring.handlers import Decider
from bounda_core._testing.facts import Failed
from bounda_story._story.outcomes import NOTHING, label
from bounda_story._story.outside.faults import Fault, kind_of
from bounda_story._story.step import Step
from bounda_story._suggest.scene import Scene
from bounda_story._suggest.values import count_blanks, distinct, leaves, looks_generated, outline, variants

# Of each command class, field and context key, and of the durations and the faults.
_MOST_EXAMPLES = 6
_MOST_VARIANTS = 150
_MOST_CONTEXTS = 16
_MOST_ALIKE = 2


class Forecast(NamedTuple):
    """How a command would end. `context` is what it needs besides what the story provides."""

    ref: Ref
    command: Command
    context: ContextValues
    # The labels of its outcomes. If `decide` raises, the class of the error stands in for its ending.
    outcomes: tuple[str, ...]
    records: bool
    raises: bool
    # Equal for commands that do much the same to much the same state.
    sort: Hashable
    # Of the command and its context, how many are not as a story has them.
    changes: int


def culprit(failed: Failed) -> tuple[str, str]:
    """Who failed, and with which class of error."""
    by = failed.by
    return type(by.command).__name__ if isinstance(by, Timer) else by.handler.name, type(failed.error).__name__


class Repertoire:
    def __init__(self) -> None:
        self._commands: dict[type, dict[Hashable, Command]] = {}
        self._ids: dict[str, dict[Hashable, str]] = {}
        self._values: dict[str, dict[Hashable, object]] = {}
        self._contexts: dict[ContextKey[Any], dict[Hashable, object]] = {}
        self._forecasts: dict[Hashable, list[Forecast]] = {}
        self.waits: dict[Hashable, timedelta] = {}
        self.faults: dict[Hashable, Fault] = {}
        # A failure that a story shows is meant, and no crash.
        self.meant: set[tuple[str, str]] = set()

    def sends(self, name: str) -> bool:
        return any(cls.__name__ == name for cls in self._commands)

    def learn(self, scene: Scene) -> None:
        """From a story that has passed."""
        self.meant.update(map(culprit, scene.failed))
        for fact in scene.decided:
            if fact.by is None:
                self._learn_command(fact.ref, fact.command, fact.rejection)
        before = None
        for step in scene.stage.steps:
            if step.outcome == "passed":
                self._learn_step(step, before)
            before = step.at

    def _learn_command(self, ref: Ref, command: Command, rejection: Rejection | None) -> None:
        examples = self._commands.setdefault(type(command), {})
        sort: Hashable = (outline(command), type(rejection).__name__)
        if sort not in examples and len(examples) < 4 * _MOST_EXAMPLES:
            examples[sort] = command
        _keep(examples, repr(command), command)
        if not looks_generated(ref.id):
            _keep(self._ids.setdefault(ref.aggregate.name, {}), ref.id, ref.id)
        for name, value in leaves(command):
            if not looks_generated(value):
                _keep(self._values.setdefault(name, {}), repr(value), value)

    def _learn_step(self, step: Step, before: datetime | None) -> None:
        context = {}
        match step.kind, step.arguments:
            case "provide", (ContextKey() as key, value):
                context = {key: value}
            case "when", (_, _, _, Mapping() as given):
                context = dict(given)
            case "inject", (Fault() as fault, *_):
                _keep(self.faults, kind_of(fault), fault)
            case "advance", _ if before and step.at > before:
                _keep(self.waits, step.at - before, step.at - before)
        for key, value in context.items():
            _keep(self._contexts.setdefault(key, {}), repr(value), value)

    def forecasts(self, scene: Scene) -> Iterator[Forecast]:
        """For each instance and class of command, the first few that end in each way."""
        states = scene.states()
        ids = [("", ref.id) for ref in states]
        now = scene.harness.clock.now()
        provided = scene.stage.context()
        for cls, decider in scene.harness.wiring.deciders.items():
            if cls not in self._commands:
                continue
            refs = [ref for ref in states if ref.aggregate is decider.aggregate]
            for ref in [*refs, self._new_instance(scene, decider)]:
                state = scene.harness.app.state(ref)
                surroundings = (now, provided) if decider.takes_context else ()
                key = decider.function, ref, repr((state, ids, surroundings))
                if key not in self._forecasts:
                    held = [*leaves(state), *ids, ("", now)]
                    self._forecasts[key] = self._forecast(decider, ref, detached(state), held, now, provided)
                yield from self._forecasts[key]

    def _new_instance(self, scene: Scene, decider: Decider) -> Ref:
        taken = {recorded.source for recorded in scene.records()}
        ids = [*self._ids.get(decider.aggregate.name, {}).values(), "other"]
        ids += [f"other-{number + 2}" for number in range(len(taken))]
        return next(ref for ref in map(decider.aggregate.ref, ids) if ref not in taken)

    def _forecast(
        self, decider: Decider, ref: Ref, state: Any, held: list[Any], now: datetime, provided: ContextValues
    ) -> list[Forecast]:
        examples = distinct(self._commands[decider.command].values())
        names = {name for example in examples for name, _ in leaves(example)}
        others = [*held, *((name, it) for name, seen in self._values.items() if name in names for it in seen.values())]
        changed = (variant for example in examples for variant in variants(example, others))
        commands = [*examples, *islice(changed, _MOST_VARIANTS)]
        blanks = max(map(count_blanks, examples))
        found: dict[Hashable, list[Forecast]] = {}
        for context, is_changed in self._contexts_to_try(provided, held):
            values = _Read({**provided, **context})
            for index, command in enumerate(commands):
                try:
                    endings = _endings(decider, state, command, Context(ref.id, now, values))
                except NotProvided:
                    continue
                outcomes = tuple(label(decider.command.__name__, "->", _name(it)) for it in endings or [None])
                is_rejected = any(isinstance(it, Rejection) for it in endings)
                raises = not is_rejected and any(isinstance(it, Exception) for it in endings)
                records = bool(endings) and not (is_rejected or raises)
                sort = outline(state), outcomes, *map(outline, endings if records else ())
                alike = found.setdefault(sort, [])
                if len(alike) >= (_MOST_ALIKE if records else 1) or any(it.command is command for it in alike):
                    continue
                needed = {key: value for key, value in context.items() if key in values.keys_read}
                changes = is_changed + (index >= len(examples))
                # Empty text is only tried for its rejection. Further on it is mostly an id, which cannot be empty.
                if changes and not is_rejected and count_blanks(command) + count_blanks(needed) > blanks:
                    continue
                alike.append(Forecast(ref, command, needed, outcomes, records, raises, sort, changes))
            if not values.keys_read:
                break
        return [forecast for alike in found.values() for forecast in alike]

    def _contexts_to_try(self, provided: ContextValues, held: list[Any]) -> Iterator[tuple[ContextValues, bool]]:
        """Each with whether it has a value that no story has."""
        lacking = {key: next(iter(seen.values())) for key, seen in self._contexts.items() if key not in provided}
        yield lacking, False
        for key, seen in self._contexts.items():
            yield from (({**lacking, key: value}, False) for value in seen.values())
        for key, seen in self._contexts.items():
            changed = distinct(variant for value in seen.values() for variant in variants(value, held))
            yield from (({**lacking, key: value}, True) for value in changed[:_MOST_CONTEXTS])


class _Read(dict[ContextKey[Any], object]):
    """Context values that know which of them were asked for."""

    def __init__(self, values: ContextValues) -> None:
        super().__init__(values)
        self.keys_read: set[object] = set()

    def __contains__(self, key: object) -> bool:
        self.keys_read.add(key)
        return super().__contains__(key)


def _keep(examples: dict[Hashable, Any], key: Hashable, example: object) -> None:
    if len(examples) < _MOST_EXAMPLES:
        examples.setdefault(key, example)


def _endings(decider: Decider, state: Any, command: Command, context: Context) -> list[Any]:
    """Its events, or its rejection, or its error."""
    try:
        result = decider.function(state, detached(command), *[context] * decider.takes_context)
    except NotProvided:
        raise
    except Exception as error:
        return [error]
    if isinstance(result, list | tuple):
        return list(result)
    return [] if result is None else [result]


def _name(ending: object) -> str:
    return NOTHING if ending is None else type(ending).__name__
