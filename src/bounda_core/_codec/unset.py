"""How the fields that a pydantic model left unset are stored. This is part of the file format.

Their values are stored like any other, so that a default may change, and their names are listed beside them.
"""

from typing import Any

UNSET = "$unset"


def without_unset(data: Any) -> Any:
    return {name: item for name, item in data.items() if name != UNSET} if isinstance(data, dict) else data


def carry_over(before: Any, after: Any) -> Any:
    """An upcaster's result, in which a value that was unset still is, under its own name or a new one."""
    if not (isinstance(before, dict) and isinstance(after, dict) and UNSET in before):
        return after
    unset = {name: before[name] for name in before[UNSET] if name in before}
    moved = [item for name, item in unset.items() if name not in after]
    kept = [name for name, item in unset.items() if name in after and after[name] == item]
    renamed = [name for name, item in after.items() if name not in before and item in moved]
    return {**after, UNSET: kept + renamed}
