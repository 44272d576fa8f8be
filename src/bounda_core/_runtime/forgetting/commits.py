"""What the dispatcher's write does for forgetting."""

from bounda_core._runtime.dispatch.units import Changes, DueTimers, Unit
from bounda_core._runtime.environment import Environment


def before_changes(environment: Environment, unit: Unit, changes: Changes) -> None:
    """Call it in the write that is about to store them. `unit.position` must have been fixed before the unit ran."""
    if isinstance(unit, DueTimers):
        return
    subjects = environment.subjects
    for rows in changes.rows:
        if rows.changes:
            rows.replace(subjects.before_rows(unit.position, rows.table.name, rows.changes))
    replaced = {}
    for (table, key), data in changes.processes.items():
        for cleaned in subjects.before_rows(unit.position, table, {key: data}).values():
            replaced[table, key] = cleaned
    if replaced:
        changes.processes = {**changes.processes, **replaced}
