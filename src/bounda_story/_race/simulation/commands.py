"""What the outside may send: for each class in `commands`, a maker of an instance, a command and a context."""

from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from functools import partial
from typing import Any

from bounda_core import Aggregate, Command, ContextKey, DefinitionError, Ref
from bounda_core._model.declarations.aggregate import check_id
from bounda_core._model.values.conformance import spell_annotation
from bounda_core._model.values.excerpts import brief
from bounda_core._model.values.shapes import field_names
from bounda_core._model.wiring.handlers import Decider
from bounda_core._model.wiring.wiring import Wiring
from bounda_story._race.plan import Attempt
from bounda_story._race.simulation.constants import Constants
from bounda_story._race.simulation.drawing import Drawer
from bounda_story._race.simulation.makers import CannotMake, Examples, LookUp, Maker, Makers, OneOf, Parts, Scalar
from bounda_story._race.simulation.recipes import Recipe, Unfit


class CommandMaker:
    def __init__(self, decider: Decider, makers: Makers, context_keys: Sequence[ContextKey[Any]]) -> None:
        self.decider = decider
        self.cls = cls = decider.command
        aggregate = decider.aggregate
        self.constants = Constants([decider.function, cls, aggregate.declared.initial])
        self._listed_ids = makers.given_for(aggregate)
        self._id = self._listed_ids or Scalar(str, aggregate.name)
        self._command = makers.of(cls, "", cls.__name__)
        self.secret_fields = makers.secret_fields
        keys = context_keys if decider.takes_context else ()
        values = [maker for maker in map(makers.given_for, keys) if maker]
        self._context = Parts(values, lambda drawn: dict(zip(keys, drawn, strict=True)))

    def draw_instance(self, drawer: Drawer) -> Recipe:
        return self._listed_ids.draw(drawer, 0) if self._listed_ids else drawer.instance(self.decider.aggregate)

    def draw(self, drawer: Drawer, id: Recipe, ref: Ref) -> Recipe:
        """For the instance that `draw_instance` gave."""
        drawer.aim_at(ref, self.constants)
        return id, self._command.draw(drawer, 0), self._context.draw(drawer, 0)

    def build(self, recipe: Recipe, look_up: LookUp) -> Attempt:
        if not isinstance(recipe, tuple) or len(recipe) != 3:
            raise Unfit
        id, command, context = recipe
        built = self._command.build(command, look_up)
        return Attempt(self.ref(id, look_up), built, self._context.build(context, look_up))

    def ref(self, id: Recipe, look_up: LookUp) -> Ref:
        return self.decider.aggregate.ref(self._id.build(id, look_up))


def command_makers(wiring: Wiring, classes: Iterable[type], values: Mapping[Any, Any] | None) -> list[CommandMaker]:
    """It refuses at once what could never be sent, and what would be ignored."""
    if not isinstance(values, Mapping | None):
        raise TypeError(f"values= takes a dict, such as {{'amount': [1, 100]}}, not {brief(values)}.")
    values = values or {}
    makers = Makers({key: _given(key, source) for key, source in values.items()}, wiring.types)
    keys = [key for key in values if isinstance(key, ContextKey)]
    try:
        found = [CommandMaker(_decider(wiring, cls), makers, keys) for cls in dict.fromkeys(classes)]
    except CannotMake as error:
        field = error.path.rpartition(".")[2]
        raise TypeError(
            f"A simulation cannot make up a value of {error.spelled}, for {error.path}. "
            f"List some, as in values={{{field!r}: [...]}}, or give a Hypothesis strategy there."
        ) from None
    named = [*wiring.context.values(), *[key for maker in found for key in maker.constants.context_keys]]
    for key in values:
        if key not in makers.used or (isinstance(key, ContextKey) and key not in named):
            raise ValueError(f"values= has {_spell(key)}, which matches nothing. {_why_unused(key, found)}")
    return found


def _decider(wiring: Wiring, cls: type) -> Decider:
    if cls not in wiring.deciders:
        known = ", ".join(command.__name__ for command in wiring.deciders) or "none"
        raise DefinitionError(
            f"commands= has {cls.__name__}, which the domain {wiring.name} does not decide. "
            f"Add its aggregate to the domain, or leave it out. The domain's commands: {known}."
        )
    return wiring.deciders[cls]


def _given(key: Any, source: Any) -> Maker:
    from hypothesis.strategies import SearchStrategy

    if isinstance(source, SearchStrategy):
        return Examples(source, partial(_checked, key))
    # A set has another order in each process, so a seed would not repeat.
    if isinstance(source, str | bytes) or not isinstance(source, Sequence):
        raise TypeError(f"values= takes a list or a Hypothesis strategy for {_spell(key)}, not {brief(source)}.")
    if not source:
        raise ValueError(f"values= has an empty list for {_spell(key)}, so nothing could be sent. List a value.")
    return OneOf([_checked(key, value) for value in source])


def _checked(key: Any, value: Any) -> Any:
    """For an aggregate, it gives the id."""
    if isinstance(key, Aggregate):
        id = value.id if isinstance(value, Ref) and value.aggregate is key else value
        return check_id(id, f"Each id that values= has for {key.name}")
    if isinstance(key, ContextKey):
        key.check(value)
    elif isinstance(key, type) and issubclass(key, Command) and type(value) is not key:
        raise TypeError(f"values= has {brief(value)} for {key.__name__}, and that is no such command.")
    return value


def _spell(key: Any) -> str:
    if isinstance(key, ContextKey | Aggregate):
        return str(key.name)
    return repr(key) if isinstance(key, str) else spell_annotation(key)


def _why_unused(key: Any, makers: list[CommandMaker]) -> str:
    if isinstance(key, ContextKey):
        return "No decide of a class in commands= reads it. Leave it out, or list it in the domain's context=."
    if isinstance(key, Aggregate):
        return "It decides no class in commands=. Add one of its commands, or leave it out."
    if isinstance(key, type) and issubclass(key, Command):
        return "Add it to commands=, or leave it out."
    otherwise = "A key for a command's class goes before one for a field's name, and that before one for a type."
    if isinstance(key, str):
        names = [name for maker in makers for name in field_names(maker.cls) or ()]
        near = [f"Did you mean {name!r}? " for name in get_close_matches(key, names, 1) if name != key]
        return f"No field that is made up has that name. {''.join(near)}{otherwise}"
    return f"A key is a command class, a field's name, a field's type, a ContextKey or an aggregate. {otherwise}"
