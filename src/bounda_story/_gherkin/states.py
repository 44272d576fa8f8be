"""The table of a `has state` sentence. A state may be of any class, and a table may name its properties too."""

from collections.abc import Mapping
from typing import Any

from bounda_core._model.errors import DefinitionError
from bounda_core._model.values.annotations import own_annotations, resolve_in_class, resolve_in_function
from bounda_core._model.values.shapes import shape_of
from bounda_story._gherkin import cells, tables
from bounda_story._gherkin.document import Sentence
from bounda_story._gherkin.mistakes import DataMistake
from bounda_story._gherkin.wildcard import expecting
from bounda_story._story.steps.checks import state_fields


def expected_fields(sentence: Sentence, state: Any) -> dict[str, Any]:
    owner = type(state).__name__
    names = state_fields(state)
    given = cells.by_field(owner, names, tables.one_record(sentence, owner, names))
    with expecting():
        return {name: cells.convert(owner, value, _annotation(state, name)) for name, value in given.items()}


def _annotation(state: Any, name: str) -> Any:
    """What is declared, or else the class of the value that is there now."""
    try:
        declared = _declared(type(state), name)
    except DefinitionError as error:
        raise DataMistake(str(error).removesuffix(".")) from None
    except Exception as error:
        raise DataMistake(f"the annotation of {type(state).__name__}.{name} cannot be resolved: {error}") from None
    if declared is not None:
        return declared
    value = state[name] if isinstance(state, Mapping) else getattr(state, name)
    return Any if value is None else type(value)


def _declared(cls: type, name: str) -> Any:
    attribute = getattr(cls, name, None)
    if isinstance(attribute, property):
        annotation = own_annotations(attribute.fget).get("return")
        return annotation and resolve_in_function(annotation, attribute.fget)
    shape = shape_of(cls)
    if shape and name in shape.names:
        field = shape.fields[shape.names.index(name)]
        if field.declared is not Any:
            return shape.annotation(field)
    owner = next((base for base in cls.__mro__ if name in own_annotations(base)), None)
    return owner and resolve_in_class(own_annotations(owner)[name], owner)
