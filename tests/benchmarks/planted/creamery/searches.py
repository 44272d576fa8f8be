"""The scene, the rules of the business, and the searches for a way to break them."""

from collections import Counter
from collections.abc import Callable
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any, cast

from bounda_core import App, Command, Ref
from bounda_story import Attempt, Fault, Race, Simulation, Story

from . import Creamery, lots, shipments
from .fakes import FakeLab, FakeNotices
from .lots import Lot, Operator, Part, Staff, Taker
from .reactions import AUTHORITY, Lab, Notices, give_notice
from .register import sources
from .shipments import Shipment

MAKER, INSPECTOR, DEPUTY = Staff("mia", "production"), Staff("quinn", "quality"), Staff("rosa", "quality")
STOCK = {
    "cow": lots.ReceiveMilk(Decimal(100), datetime(2026, 1, 11, tzinfo=UTC)),
    "goat": lots.ReceiveMilk(Decimal(40), datetime(2026, 1, 6, tzinfo=UTC)),
}
cow, goat, mix, truck = Lot.ref("cow"), Lot.ref("goat"), Lot.ref("mix"), Shipment.ref("s-1")


def given(story: Story) -> None:
    story.provide(Lab, FakeLab()).provide(Notices, FakeNotices())
    for id, milk in STOCK.items():
        story.provide(Operator, MAKER).given(Lot.ref(id), milk)
        story.given(Lot.ref(id), lots.RecordResult(story.app.state(Lot.ref(id)).reference or "", "pass"))
        story.provide(Operator, INSPECTOR).given(Lot.ref(id), lots.Release())


def lab(app: App) -> FakeLab:
    return cast(FakeLab, app.services[Lab])


def notices(app: App) -> FakeNotices:
    return cast(FakeNotices, app.services[Notices])


def batches(app: App) -> dict[str, lots.Batch]:
    return {id: app.state(Lot.ref(id)) for id in app.query(sources, "lot")}


def loads(app: App) -> dict[str, shipments.Load]:
    return {id: app.state(Shipment.ref(id)) for id in app.query(sources, "shipment")}


def no_sample_is_paid_for_twice(app: App) -> None:
    orders = list(lab(app).orders.values())
    assert len(orders) == len(set(orders))


def every_sample_reaches_the_lab(app: App) -> None:
    taken = {(id, n + 1) for id, batch in batches(app).items() for n in range(batch.sample)}
    assert set(lab(app).orders.values()) == taken


def every_kilo_is_accounted_for(app: App) -> None:
    all_lots = batches(app)
    drawn = Counter((id, taker, kg) for id, batch in all_lots.items() for taker, kg in batch.draws)
    used = Counter((s.lot, Taker("shipment", id), s.kg) for id, s in loads(app).items() if s.status != "stopped")
    for id, batch in all_lots.items():
        assert 0 <= batch.left <= batch.kg
        if batch.status != "abandoned":
            used.update((part.lot, Taker("lot", id), part.kg) for part in batch.parts)
    assert drawn == used


def only_tested_and_released_milk_is_used(app: App) -> None:
    """The latest sample passed, somebody other than the maker released the lot, and it was not recalled."""
    for id in batches(app):
        maker, sample, passed, released, recalled = None, 0, False, False, False
        for event in app.events(Lot.ref(id)):
            match event:
                case lots.LotMade():
                    maker = event.by
                case lots.SampleTaken():
                    sample, passed, released = event.sample, False, False
                case lots.Cleared():
                    passed = lab(app).orders.get(event.reference) == (id, sample)
                case lots.Released():
                    assert passed
                    assert event.by != maker
                    released = True
                case lots.Recalled():
                    recalled = True
                case lots.Drawn():
                    assert released
                    assert not recalled


def nothing_outlives_its_milk(app: App) -> None:
    all_lots = batches(app)
    for batch in all_lots.values():
        if batch.status != "abandoned":
            assert all(batch.use_by <= all_lots[part.lot].use_by for part in batch.parts)
    for id, load in loads(app).items():
        for recorded in app.history(Shipment.ref(id)):
            assert not isinstance(recorded.event, shipments.Dispatched) or recorded.at < all_lots[load.lot].use_by


def a_recall_reaches_everything_downstream(app: App) -> None:
    all_lots = batches(app)
    for id, parents in app.query(sources, "lot").items():
        if all_lots[id].status != "abandoned" and any(all_lots[parent].recalled for parent in parents):
            assert all_lots[id].recalled
    due: Counter[tuple[str, str, str]] = Counter()
    for id, load in loads(app).items():
        if app.state(Lot.ref(load.lot)).recalled:
            assert load.status not in shipments.OPEN
            if shipments.Dispatched() in app.events(Shipment.ref(id)):
                due.update([(load.customer, load.lot, id), (AUTHORITY, load.lot, id)])
    assert Counter(notices(app).sent.values()) == due


def no_lot_waits_for_the_lab_too_long(app: App) -> None:
    for id, batch in batches(app).items():
        if batch.status == "quarantined" and not batch.recalled:
            logged = [r.at for r in app.history(Lot.ref(id)) if isinstance(r.event, lots.SampleLogged)]
            assert batch.reference is not None
            assert app.clock.now() < logged[-1] + lots.LAB_TIME


def nothing_is_left_in_the_creamery(app: App) -> None:
    assert all(batch.status in ("scrapped", "abandoned") for batch in batches(app).values())
    assert all(load.status not in shipments.OPEN for load in loads(app).values())


Checks = list[Callable[[App], None]]
ALWAYS: Checks = [no_sample_is_paid_for_twice]
AT_REST: Checks = [
    every_sample_reaches_the_lab,
    every_kilo_is_accounted_for,
    only_tested_and_released_milk_is_used,
    nothing_outlives_its_milk,
    a_recall_reaches_everything_downstream,
    no_lot_waits_for_the_lab_too_long,
]
AT_END: Checks = [nothing_is_left_in_the_creamery]
COMMANDS = [
    lots.ReceiveMilk,
    lots.Blend,
    lots.RecordResult,
    lots.Release,
    lots.Retest,
    lots.Recall,
    shipments.PlanShipment,
    shipments.Dispatch,
    shipments.CancelShipment,
]


def simulation() -> Simulation:
    return Simulation(
        Creamery,
        commands=COMMANDS,
        given=given,
        values={Operator: [MAKER, INSPECTOR, DEPUTY]},
        always=ALWAYS,
        at_rest=AT_REST,
        at_end=AT_END,
    )


BLEND = lots.Blend((Part("goat", Decimal(30)), Part("cow", Decimal(30))))
PLAN = shipments.PlanShipment("deli", "goat", Decimal(25))


def picked(story: Story) -> None:
    given(story)
    story.given(truck, PLAN)


def dispatched(story: Story) -> None:
    picked(story)
    story.given(truck, shipments.Dispatch())


def retested(story: Story) -> None:
    given(story)
    story.given(cow, lots.Retest())


def a_pass_for(lot: Ref) -> Callable[[App], Command]:
    return lambda app: lots.RecordResult(app.state(lot).reference or "unknown", "pass")


def race(scene: Callable[[Story], None], *attempts: Attempt, within: str, ends: bool = False, **more: Any) -> Race:
    at_end = AT_REST + AT_END if ends else AT_REST
    return Race(Creamery, given=scene, attempts=attempts, within=within, always=ALWAYS, at_end=at_end, **more)


def a_blend_against_a_recall() -> Race:
    return race(given, Attempt(mix, BLEND), Attempt(goat, lots.Recall("listeria")), within="1 hour")


def a_blend_against_a_shipment() -> Race:
    return race(given, Attempt(mix, BLEND), Attempt(truck, PLAN), within="1 hour")


def a_blend_that_names_a_lot_twice() -> Race:
    twice = lots.Blend((Part("goat", Decimal(30)), Part("goat", Decimal(30))))
    return race(given, Attempt(Lot.ref("double"), twice), Attempt(mix, BLEND), within="1 hour", reaches=[lots.Invalid])


def a_shipment_from_plan_to_truck() -> Race:
    steps = (PLAN, shipments.Dispatch(), shipments.CancelShipment())
    return race(given, *(Attempt(truck, step) for step in steps), within="25 hours")


def a_shipment_on_the_last_day() -> Race:
    return race(given, Attempt(truck, PLAN), Attempt(truck, shipments.Dispatch()), within="5 days")


def a_recall_against_the_truck() -> Race:
    return race(picked, Attempt(goat, lots.Recall()), Attempt(truck, shipments.Dispatch()), within="25 hours")


def unless_parked(app: App) -> None:
    """A race has no operator to retry what an outage parked, so such a run never comes to rest."""
    if not app.failures():
        for check in AT_REST:
            check(app)


def a_recall_during_a_long_outage() -> Race:
    return Race(
        Creamery,
        given=dispatched,
        attempts=[Attempt(goat, lots.Recall())],
        within="1 hour",
        faults=[Fault(Notices, "send", ConnectionError())] * 3,
        may_park=[give_notice],
        always=ALWAYS,
        at_end=[unless_parked],
    )


def a_retest_while_the_lab_is_down() -> Race:
    faults = [Fault(Lab, "order_test", TimeoutError(), lost_reply=True), Fault(Lab, "order_test", TimeoutError())]
    return race(given, Attempt(cow, lots.Retest()), within="1 hour", faults=faults)


def a_retest() -> Race:
    return race(given, Attempt(cow, lots.Retest()), Attempt(cow, a_pass_for(cow)), within="1 hour")


def an_old_result_comes_again() -> Race:
    old, new = Attempt(cow, lots.RecordResult("LAB-1", "pass")), Attempt(cow, a_pass_for(cow))
    return race(retested, old, new, Attempt(cow, lots.Release()), within="1 hour", reaches=[lots.Invalid])


def a_result_against_the_chase() -> Race:
    return race(retested, Attempt(cow, a_pass_for(cow)), Attempt(cow, lots.Release()), within="3 days")


def a_silent_lab() -> Race:
    return race(retested, within="5 days")


def a_result_that_nobody_acts_on() -> Race:
    return race(retested, Attempt(cow, a_pass_for(cow)), within="11 days", ends=True)
