"""Running one delivery to a policy or a process manager. What it did comes back as a value, for others to commit."""

import inspect
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

from attrs import define, evolve

from bounda_core._codec.stored import Process
from bounda_core._model.errors import DefinitionError
from bounda_core._model.excerpts import brief
from bounda_core._model.handlers import POLICY, Subscription
from bounda_core._model.messages import Command
from bounda_core._runtime.calls import Calls
from bounda_core._runtime.facts import Delivery, Failed, Handled, PassedOver
from bounda_core._runtime.invocation import is_failure, unwrap
from bounda_core._runtime.pace import Pace
from bounda_core._runtime.reaction import Reach, Reaction
from bounda_core._stores.protocol import Storage
from bounda_core._stores.records import ABSENT

# Process states that are not committed yet, as the store is to keep them, by table and key.
Processes = dict[tuple[str, str], Any]
NO_PROCESSES: Processes = {}


@define(eq=False)
class Ran:
    """How one run of a delivery ended."""

    error: BaseException | None
    # Whether it may have left a mark, so that running it again after a crash would be a repeat.
    acted: bool
    processes: Processes = NO_PROCESSES
    # The run was refused, because the event is part of a loop.
    looping: bool = False

    @property
    def failed(self) -> bool:
        return self.error is not None


# It succeeded, and left nothing to keep.
UNMARKED = Ran(None, False)


def save_processes(storage: Storage, processes: Processes) -> None:
    tables: dict[str, dict[str, Any]] = {}
    for (table, key), data in processes.items():
        tables.setdefault(table, {})[key] = data
    for table, changes in tables.items():
        storage.rows.change(table, changes)


def process_deliveries(reach: Reach, usual: Delivery) -> list[Delivery]:
    """One for each process instance that is to get this event. Raises what the key function raises."""
    environment, handler, recorded = reach.environment, usual.handler, usual.recorded
    if handler.key is None:
        return [Delivery(handler, recorded, recorded.source.id)]
    found = unwrap(environment.invoke(handler.key, None, (recorded,)))
    keys = [found] if isinstance(found, str) else () if found is None else found
    if not (isinstance(keys, list | tuple) and all(isinstance(key, str) for key in keys)):
        raise TypeError(f"{handler.key.label} must return a str, a list of them or None, not {brief(found)}.")
    for key in keys:
        environment.codec.check_key(key)
    if isinstance(found, str):
        return [Delivery(handler, recorded, found)]
    if not keys and environment.instruments:
        environment.instruments.note(PassedOver(usual, False))
    return [
        evolve(usual, key=key, identity=f"{usual.idempotency_key}/{quote(key, safe='', errors='surrogatepass')}")
        for key in dict.fromkeys(keys)
    ]


def run_delivery(
    reach: Reach,
    delivery: Delivery,
    pace: Pace,
    asked_for: bool,
    newer: Processes = NO_PROCESSES,
    older: Processes = NO_PROCESSES,
) -> Ran:
    """`newer` and `older` are process states that the store does not have yet."""
    if pace.is_worker and (loop := pace.refusal(delivery, asked_for)):
        return Ran(loop, False, looping=True)
    environment, handler = reach.environment, delivery.handler
    calls, processes = Calls(environment, delivery, pace), NO_PROCESSES
    fact: PassedOver | Failed | None = None
    try:
        if handler.kind != POLICY:
            processes, fact = _step_process(reach, calls, (newer, older))
        else:
            event = delivery.recorded.event
            arguments = (event, Reaction(reach, calls)) if handler.takes_context else (event,)
            if (returned := environment.invoke(handler, calls, arguments)) is not None:
                _check_returned(handler, unwrap(returned))
        ran = Ran(None, calls.acted, processes) if calls.acted or processes else UNMARKED
    except BaseException as error:
        if not is_failure(error):
            raise
        calls.reopen(error)
        ran, fact = Ran(error, calls.acted), Failed(delivery, error)
    if environment.instruments:
        environment.instruments.note(fact or Handled(delivery, calls.completed))
    if calls.link is not None:
        pace.reacted(delivery, calls.link, ran.error is not None and handler.retry is None)
    return ran


def _step_process(
    reach: Reach, calls: Calls, unsaved: tuple[Mapping[tuple[str, str], Any], ...]
) -> tuple[Processes, PassedOver | None]:
    environment, delivery = reach.environment, calls.delivery
    handler, key = delivery.handler, delivery.key
    assert key is not None
    assert handler.initial is not None
    place = handler.table, key
    for states in unsaved:
        if (data := states.get(place, ABSENT)) is not ABSENT:
            break
    else:
        data = environment.storage.rows.get(*place)
    if data is not ABSENT:
        state, completed = environment.codec.read_process(handler.table, data)
        if completed:
            return NO_PROCESSES, PassedOver(delivery, True)
    elif handler.starts:
        state = unwrap(environment.invoke(handler.initial, None, ()))
    else:
        return NO_PROCESSES, PassedOver(delivery, False)
    ctx = [Reaction(reach, calls)] if handler.takes_context else []
    state = unwrap(environment.invoke(handler, calls, (state, delivery.recorded.event, *ctx)))
    if state is None:
        raise DefinitionError(f"{handler.label} returned None. It must return the next state, even if unchanged.")
    data = environment.codec.write_process(handler.table, Process(state, calls.completed))
    return {place: data}, None


def _check_returned(policy: Subscription, returned: object) -> None:
    if inspect.iscoroutine(returned):
        returned.close()
        raise DefinitionError(
            f"{policy.label} returned the coroutine {returned.__qualname__}, which nothing would await, so its work "
            "was not done. Run it in the policy, with asyncio.run(...)."
        )
    if any(isinstance(item, Command) for item in (returned if isinstance(returned, list | tuple) else [returned])):
        raise DefinitionError(
            f"{policy.label} returned {brief(returned)}, but nothing sends what a policy returns. "
            "Call ctx.send instead."
        )
