"""The stored errors of deliveries and timers that held a forgotten value.

An error is masked before it is stored, but only where the value is there as it was, and was marked at the time.
"""

import typing
from typing import Final

from bounda_core._model.timer import Timer
from bounda_core._model.values.personal import marked_in
from bounda_core._model.values.secret_texts import SecretTexts
from bounda_core._model.wiring.cursors import kind_and_lane
from bounda_core._runtime.backlog import TIMER, WAITING, Unfinished, event_at
from bounda_core._runtime.environment import Environment
from bounda_core._runtime.forgetting.erasure import Erasure
from bounda_core._runtime.forgetting.locations import Location, of_row
from bounda_core._runtime.invocation import Delivery
from bounda_core._stores.protocol import Storage
from bounda_core._stores.records import Setback, Status

_BLANK: Final = "(erased, since it may have held personal data)"


def is_blanked(setback: Setback) -> bool:
    return setback.error.endswith(_BLANK)


def _blanked(setback: Setback) -> Setback:
    """Only the class of the exception stays."""
    name = setback.error.partition(":")[0]
    return setback._replace(error=f"{name}: {_BLANK}" if name.isidentifier() else _BLANK, traceback="")


def blank_errors(storage: Storage, erasure: Erasure) -> int:
    """Call it in the erasure's write, since nothing is left to go by afterwards. Gives how many there were."""
    if not erasure.changed or storage.backlog.is_empty():
        return 0
    positions = erasure.positions()
    locations = {stored.location for stored in erasure.changed}
    texts = SecretTexts()
    texts.add(erasure.values)

    def held_one(setback: Setback) -> bool:
        # Why a delivery waits is said in our own words.
        if setback.status not in WAITING and (setback.position in positions or _own_location(setback) in locations):
            return True
        # It may have got the value from a state, a query or a rejection.
        return texts.are_in(setback.error) or texts.are_in(setback.traceback)

    statuses = [status for status in typing.get_args(Status) if status != "waiting"]
    failed = (setback for status in statuses for setback in storage.backlog.with_status(status) if setback.error)
    found = [setback for setback in failed if not is_blanked(setback) and held_one(setback)]
    for setback in found:
        storage.backlog.put(_blanked(setback))
    return len(found)


def _own_location(setback: Setback) -> Location | None:
    """That of its timer, or of the state of its process."""
    if setback.key is None:
        return None
    if setback.cursor == TIMER:
        return Location("timer", setback.key, setback.subscriber, 0)
    return of_row(f"{kind_and_lane(setback.cursor)[0]}:{setback.subscriber}", setback.key)


def blank_if_late(environment: Environment, unfinished: Unfinished) -> Unfinished:
    """Call it in the write that has stored this failure. It may be of a run that began before a value was erased."""
    by, setback, failure = unfinished
    if by is None or failure is None or not environment.subjects.may_be_late(setback.position):
        return unfinished
    # Nothing says whose values a reaction has got from states and queries, and the erased ones are gone by now.
    ran_meanwhile = failure.revision is not None and failure.revision <= environment.subjects.standing().erased_at
    if setback.status in WAITING or not (ran_meanwhile or _has_lost_a_value(environment, by)):
        return unfinished
    return unfinished._replace(setback=environment.storage.backlog.put(_blanked(setback)))


def _has_lost_a_value(environment: Environment, by: Delivery | Timer) -> bool:
    codec = environment.codec
    if isinstance(by, Delivery):
        held: object = by.recorded.event
        now: object = codec.recorded_to_show(event_at(environment, by.recorded.position)).event
    else:
        record = environment.storage.erasing.timer(by.ref.key, by.command_id)
        timer = by if record is None else codec.timer_to_show(record)
        held = by.command, by.context
        now = timer.command, timer.context
    return len(marked_in(now, "")) < len(marked_in(held, ""))
