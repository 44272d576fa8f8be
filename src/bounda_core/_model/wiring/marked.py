"""Which of the things that a domain stores hold personal data."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

from typing_extensions import is_typeddict

from bounda_core._model.errors import DefinitionError
from bounda_core._model.values.marks import check_marks, classes_in, spell_marks

if TYPE_CHECKING:
    from bounda_core._model.wiring.wiring import Wiring


class HolderMarks(NamedTuple):
    """A *holder* is whatever says how a stored value is read: the stored name of a message, the table of a projection
    or a process manager, or a context key."""

    # What it is stored as now, which for an earlier version of a message is not the holder itself.
    current: str
    # As `spell_marks` gives them.
    fields: Mapping[str, str | None]


def context_holder(name: str) -> str:
    return f"context:{name}"


def marked_holders(wiring: "Wiring") -> dict[str, HolderMarks]:
    """Those that have marks. Raises DefinitionError for a mark that could not be honoured."""
    classes: dict[str, list[type]] = {}
    for holder, annotation in _holders(wiring):
        # What cannot be resolved cannot be stored either, and gets its own error then.
        with suppress(Exception):
            classes.setdefault(holder, []).extend(classes_in(annotation))
    check_marks(cls for found in classes.values() for cls in found)
    for table in wiring.process_managers.values():
        for cls in filter(is_typeddict, classes.get(table, ())):
            if spell_marks([cls]):
                raise DefinitionError(
                    f"The state of the {table.replace(':', ' ')} is the TypedDict {cls.__name__}, whose values are "
                    "plain dicts, so its marks could not be found. Make it an attrs class or a dataclass."
                )
    current = all_holders(wiring)
    spelled = {holder: spell_marks(found) for holder, found in classes.items()}
    return {holder: HolderMarks(current[holder], fields) for holder, fields in spelled.items() if fields}


def all_holders(wiring: "Wiring") -> dict[str, str]:
    """Each with what it is stored as now."""
    messages = [*wiring.evolvers, *wiring.deciders, *wiring.rejections()]
    others = [*map(context_holder, wiring.context), *(table.name for table in wiring.tables)]
    names = {name: wiring.versions.name_of(cls) for cls in messages for name in wiring.versions.stored_names(cls)}
    return names | {name: name for name in (*others, *wiring.process_managers.values())}


def _holders(wiring: "Wiring") -> Iterator[tuple[str, Any]]:
    for cls in [*wiring.evolvers, *wiring.deciders, *wiring.rejections()]:
        for name in wiring.versions.stored_names(cls):
            yield name, cls
    for name, key in wiring.context.items():
        yield context_holder(name), key.cls
    for table in wiring.tables:
        yield table.name, table.row
    for handler in wiring.subscriptions:
        if handler.initial is None:
            continue
        for annotation in handler.returns:
            yield handler.table, annotation
        initial = handler.initial.function
        if isinstance(initial, type):
            yield handler.table, initial
        elif not handler.returns:
            with suppress(Exception):  # The first delivery reports that.
                yield handler.table, type(initial())
