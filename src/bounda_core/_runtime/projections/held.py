"""The rows that a projection's running handler holds, and may change in place."""

from collections.abc import Callable
from typing import Any, NamedTuple

from bounda_core._model.errors import DefinitionError
from bounda_core._model.values.copies import detached, is_untouched
from bounda_core._model.values.excerpts import brief


class Held(NamedTuple):
    row: Any
    # A copy, from when it was last written or read.
    before: Any
    # Whether the handler brought it. It may then be using it for other keys too, as with a default.
    is_its_own: bool

    @property
    def has_changed(self) -> bool:
        return not is_untouched(self.row, self.before)


class HeldRows:
    """For one run of one handler. One object at a time stands for a key, and changes to it go to `write`."""

    __slots__ = ("_by_key", "_replaced", "_write")

    def __init__(self, write: Callable[[str, Any], None]) -> None:
        self._write = write
        self._by_key: dict[str, Held] = {}
        # The handler's own rows in whose place it has since been given a copy.
        self._replaced: dict[str, Held] = {}

    def lend(self, key: str, row: Any) -> Any:
        """The handler reads this row. Nobody changes `row` itself."""
        held = self._by_key.get(key)
        if held and not held.is_its_own:
            return held.row
        if held:
            if held.has_changed:
                self._write(key, held.row)
                row = detached(held.row)
                held = held._replace(before=row)
            self._replaced[key] = held
        self._by_key[key] = held = Held(detached(row), row, False)
        return held.row

    def assigned(self, key: str, row: Any) -> None:
        held = self._by_key.get(key)
        was_lent = held is not None and held.row is row and not held.is_its_own
        self.forget(key)
        self._by_key[key] = Held(row, detached(row), not was_lent)

    def forget(self, key: str) -> None:
        self._by_key.pop(key, None)
        self._replaced.pop(key, None)

    def write_changed(self) -> None:
        for key, held in self._by_key.items():
            if held.has_changed:
                self._write(key, held.row)
                self._by_key[key] = held._replace(before=detached(held.row))

    def finish(self, label: str) -> None:
        for key, held in self._replaced.items():
            if held.has_changed:
                raise DefinitionError(
                    f"{label} put a row under {brief(key)}, read that key, and then changed the first row in place, "
                    f"which the rows no longer hold. Assign it again after the change: rows[{brief(key)}] = row."
                )
        self.write_changed()
