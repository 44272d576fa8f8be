"""The baseline: a plain Hypothesis state machine over the public API."""

from contextlib import suppress
from datetime import timedelta
from decimal import Decimal
from typing import Literal

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

from bounda_core import App, Command, ManualClock, Ref, Rejection

from . import Creamery, lots, shipments
from .fakes import FakeLab, FakeNotices
from .lots import Lot, Operator, Part, Staff
from .reactions import Lab, Notices
from .searches import ALWAYS, AT_END, AT_REST, DEPUTY, INSPECTOR, MAKER, STOCK

names = st.sampled_from([*STOCK, "lot-3", "lot-4"])
any_lot = names.map(Lot.ref)
any_shipment = st.sampled_from(["s-1", "s-2", "s-3"]).map(shipments.Shipment.ref)
staff = st.sampled_from([MAKER, INSPECTOR, DEPUTY])
weights = st.decimals(-1, 60, places=1)


class Machine(RuleBasedStateMachine):
    def __init__(self) -> None:
        super().__init__()
        self.clock = ManualClock("2026-01-01T00:00:00Z")
        self.app = App(Creamery, clock=self.clock, services={Lab: FakeLab(), Notices: FakeNotices()})
        for id, milk in STOCK.items():
            self.send(Lot.ref(id), milk)
            self.send(Lot.ref(id), lots.RecordResult(self.app.state(Lot.ref(id)).reference or "", "pass"))
            self.send(Lot.ref(id), lots.Release(), INSPECTOR)

    def send(self, ref: Ref, command: Command, by: Staff = MAKER) -> None:
        with suppress(Rejection):
            self.app.send(ref, command, context={Operator: by})
        self.app.process_until_idle()

    @rule(lot=any_lot, kg=weights, days=st.integers(0, 31), by=staff)
    def receive(self, lot: Ref, kg: Decimal, days: int, by: Staff) -> None:
        self.send(lot, lots.ReceiveMilk(kg, self.clock.now() + timedelta(days=days)), by)

    @rule(lot=any_lot, parts=st.lists(st.builds(Part, names, weights), max_size=3), by=staff)
    def blend(self, lot: Ref, parts: list[Part], by: Staff) -> None:
        self.send(lot, lots.Blend(tuple(parts)), by)

    @rule(lot=any_lot, verdict=st.sampled_from(["pass", "fail"]), other=st.none() | st.integers(1, 6))
    def record_result(self, lot: Ref, verdict: Literal["pass", "fail"], other: int | None) -> None:
        reference = self.app.state(lot).reference if other is None else f"LAB-{other}"
        self.send(lot, lots.RecordResult(reference or "", verdict))

    @rule(lot=any_lot, by=staff)
    def release(self, lot: Ref, by: Staff) -> None:
        self.send(lot, lots.Release(), by)

    @rule(lot=any_lot)
    def retest(self, lot: Ref) -> None:
        self.send(lot, lots.Retest())

    @rule(lot=any_lot, reason=st.sampled_from([None, "listeria"]))
    def recall(self, lot: Ref, reason: str | None) -> None:
        self.send(lot, lots.Recall(reason))

    @rule(shipment=any_shipment, customer=st.sampled_from(["deli", "grocer"]), lot=names, kg=weights)
    def plan(self, shipment: Ref, customer: str, lot: str, kg: Decimal) -> None:
        self.send(shipment, shipments.PlanShipment(customer, lot, kg))

    @rule(shipment=any_shipment)
    def dispatch(self, shipment: Ref) -> None:
        self.send(shipment, shipments.Dispatch())

    @rule(shipment=any_shipment)
    def cancel(self, shipment: Ref) -> None:
        self.send(shipment, shipments.CancelShipment())

    @rule(hours=st.sampled_from([1, 12, 24, 48, 96]))
    def advance(self, hours: int) -> None:
        self.clock.advance(timedelta(hours=hours))
        self.app.process_until_idle()

    @invariant()
    def rules_hold(self) -> None:
        for check in ALWAYS + AT_REST:
            check(self.app)

    def teardown(self) -> None:
        while timers := self.app.timers():
            self.clock.set(max(timers[0].at, self.clock.now()))
            self.app.process_until_idle()
        for check in ALWAYS + AT_REST + AT_END:
            check(self.app)
