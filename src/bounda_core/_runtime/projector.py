"""Bringing projections up to date."""

from collections.abc import Sequence

from bounda_core._model.recorded import Recorded
from bounda_core._runtime.environment import Environment, running
from bounda_core._runtime.failures import Failures
from bounda_core._runtime.observer import Delivery, Handled
from bounda_core._runtime.rows import Rows


def project(
    environment: Environment, failures: Failures, batch: Sequence[Recorded], tables: Sequence[str], commit: bool = True
) -> Sequence[str]:
    """Give a batch to these projections, event by event, and commit each one's rows with its cursor.

    Gives the projections that did not fail: `tables` itself, if none did.
    """
    storage, observer, listeners = environment.storage, environment.observer, environment.wiring.listeners
    cursors = storage.cursors()
    lanes = []
    for table in tables:
        lanes.append((table, cursors.get(table, 0), listeners[table], Rows(environment, table)))
    stopped: dict[str, int] = {}
    outer = running.handler
    try:
        for recorded in batch:
            event = recorded.event
            for table, cursor, listening, rows in lanes:
                handlers = listening.get(event.__class__)
                if not handlers or recorded.position <= cursor or table in stopped:
                    continue
                rows.undo = []
                for handler in handlers:
                    running.handler = handler.label
                    try:
                        if handler.takes_context:
                            environment.run(handler.function, rows, event, recorded)
                        else:
                            environment.run(handler.function, rows, event)
                    except Exception as error:
                        rows.take_back()
                        stopped[table] = recorded.position - 1
                        failures.add(Delivery(handler, recorded), error)
                        break
                    if observer:
                        observer.note(Handled(Delivery(handler, recorded)))
    finally:
        running.handler = outer
    if commit:
        for table, cursor, _, rows in lanes:
            reached = stopped.get(table, batch[-1].position)
            if reached > cursor:
                storage.advance(table, reached, {table: rows.changes} if rows.changes else None)
    return [table for table in tables if table not in stopped] if stopped else tables
