"""Taking back changes: those of a write that did not finish, or all since a copy was made."""

from typing import Any

from bounda_core._stores.records import ABSENT


class Undo(list[tuple[Any, Any, Any]]):
    """Each entry is a container, a key or a slice, and what was there. It is noted before the change is made."""

    __slots__ = ()

    def put(self, target: dict[Any, Any], key: object, value: object) -> None:
        """Set a key, or delete it if `value` is ABSENT."""
        self.append((target, key, target.get(key, ABSENT)))
        if value is ABSENT:
            target.pop(key, None)
        else:
            target[key] = value

    def roll_back(self) -> None:
        """The entries stay, so this can be done again if it is cut short."""
        for target, key, value in reversed(self):
            if value is ABSENT:
                target.pop(key, None)
            else:
                target[key] = value


def copy_of_each(containers: dict[Any, Any]) -> dict[Any, Any]:
    return {key: container.copy() for key, container in containers.items()}
