"""A process manager's part of a delivery: which instances get an event, and the step that one of them takes."""

from collections.abc import Sequence
from urllib.parse import quote

from attrs import evolve

from bounda_core._codec.stored import Process
from bounda_core._model.errors import DefinitionError
from bounda_core._model.recorded import Recorded
from bounda_core._model.values.copies import detached, detached_record
from bounda_core._model.values.excerpts import brief
from bounda_core._model.wiring.handlers import Subscription
from bounda_core._runtime.dispatch.reaction import HandlerRun, Reaction
from bounda_core._runtime.dispatch.units import Changes
from bounda_core._runtime.dispatch.verdicts import refuse_a_coroutine
from bounda_core._runtime.environment import Environment
from bounda_core._runtime.facts import PassedOver
from bounda_core._runtime.invocation import Delivery, unwrap
from bounda_core._runtime.size_limit import check_size, refuse_if_huge
from bounda_core._stores.records import ABSENT


def keys_for(environment: Environment, handler: Subscription, recorded: Recorded) -> str | Sequence[str]:
    """Raises what the key function raises."""
    if handler.key is None:
        return recorded.source.id
    found = unwrap(environment.invoke(handler.key, None, (detached_record(recorded),)))
    keys = [found] if isinstance(found, str) else () if found is None else found
    if not (isinstance(keys, list | tuple) and all(isinstance(key, str) for key in keys)):
        raise TypeError(f"{handler.key.label} must return a str, a list of them or None, not {brief(found)}.")
    for key in keys:
        environment.codec.check_key(key)
    return found if isinstance(found, str) else keys


def for_each_instance(environment: Environment, keyless: Delivery) -> list[Delivery]:
    """One for each process instance that is to get this event."""
    keys = keys_for(environment, keyless.handler, keyless.recorded)
    if environment.key_samples:
        environment.key_samples.add(keyless, [keys] if isinstance(keys, str) else keys)
    if isinstance(keys, str):
        return [Delivery(keyless.handler, keyless.recorded, keys)]
    if not keys:
        environment.tell(PassedOver(keyless, False))
    return [
        evolve(keyless, key=key, identity=f"{keyless.id}/{quote(key, safe='', errors='surrogatepass')}")
        for key in dict.fromkeys(keys)
    ]


def step_process(run: HandlerRun, turn: Changes, earlier: Changes) -> PassedOver | None:
    """Give the event to one process instance, and put its next state in the turn."""
    environment = run.runtime.environment
    delivery = run.delivery
    handler = delivery.handler
    assert delivery.key is not None
    assert handler.initial is not None
    place = handler.table, delivery.key
    if place in turn.processes:
        data = turn.processes[place]
    elif place in earlier.processes:
        data = earlier.processes[place]
    else:
        data = environment.storage.rows.get(*place)
    if data is not ABSENT:
        state, completed = environment.codec.read_process(handler.table, data)
        if completed:
            return PassedOver(delivery, True)
    elif handler.starts:
        state = detached(unwrap(environment.invoke(handler.initial, None, ())))
    else:
        return PassedOver(delivery, False)
    ctx = [Reaction(run)] if handler.takes_context else []
    state = run.result(environment.invoke(handler, run, (state, detached(delivery.recorded.event), *ctx)))
    refuse_a_coroutine(handler, state)
    if state is None:
        raise DefinitionError(f"{handler.label} returned None. It must return the next state, even if unchanged.")
    refuse_if_huge(environment, *place, state)
    data = environment.codec.write_process(handler.table, Process(state, run.completed))
    check_size(environment.storage, *place, data)
    turn.processes = {**turn.processes, place: data}
    return None
