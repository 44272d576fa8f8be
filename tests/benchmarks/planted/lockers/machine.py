"""The baseline: a plain Hypothesis state machine over the public API."""

from contextlib import suppress
from datetime import timedelta

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

from bounda_core import App, Command, ManualClock, Ref, Rejection

from . import Lockers
from . import parcels as p
from .fakes import FakeLocks, FakeTexts
from .reactions import Locks, Texts
from .searches import ALWAYS, AT_END, AT_REST, STATIONS
from .stations import InstallStation, RepairDoor, ReportJam, Size, Station

names = st.sampled_from([*STATIONS, "airport"])
stations = names.map(Station.ref)
parcels = st.sampled_from(["p-1", "p-2", "p-3"]).map(p.Parcel.ref)
sizes = st.sampled_from(Size)
doors = st.integers(-1, 3)


class Machine(RuleBasedStateMachine):
    def __init__(self) -> None:
        super().__init__()
        self.clock = ManualClock("2026-01-01T00:00:00Z")
        self.app = App(Lockers, clock=self.clock, services={Locks: FakeLocks(), Texts: FakeTexts()})
        for name, layout in STATIONS.items():
            self.send(Station.ref(name), InstallStation(layout))
        self.send(p.Parcel.ref("p-1"), p.Announce("market", Size.SMALL, "555-0101"))

    def send(self, ref: Ref, command: Command) -> None:
        with suppress(Rejection):
            self.app.send(ref, command)
        self.app.process_until_idle()

    @rule(station=stations, layout=st.lists(sizes, max_size=3))
    def install(self, station: Ref, layout: list[Size]) -> None:
        self.send(station, InstallStation(tuple(layout)))

    @rule(station=stations, door=doors)
    def report_jam(self, station: Ref, door: int) -> None:
        self.send(station, ReportJam(door))

    @rule(station=stations, door=doors)
    def repair(self, station: Ref, door: int) -> None:
        self.send(station, RepairDoor(door))

    @rule(parcel=parcels, station=names, size=sizes, phone=st.sampled_from([None, "555-0101", "555-0102"]))
    def announce(self, parcel: Ref, station: str, size: Size, phone: str | None) -> None:
        self.send(parcel, p.Announce(station, size, phone))

    @rule(parcel=parcels, station=names)
    def redirect(self, parcel: Ref, station: str) -> None:
        self.send(parcel, p.Redirect(station))

    @rule(parcel=parcels)
    def cancel(self, parcel: Ref) -> None:
        self.send(parcel, p.Cancel())

    @rule(parcel=parcels)
    def drop_off(self, parcel: Ref) -> None:
        self.send(parcel, p.DropOff())

    @rule(parcel=parcels, right=st.booleans())
    def collect(self, parcel: Ref, right: bool) -> None:
        self.send(parcel, p.Collect((self.app.state(parcel).code or 0) if right else 0))

    @rule(parcel=parcels, days=st.integers(-1, 5))
    def extend(self, parcel: Ref, days: int) -> None:
        self.send(parcel, p.Extend(days))

    @rule(parcel=parcels)
    def take_back(self, parcel: Ref) -> None:
        self.send(parcel, p.TakeBack())

    @rule(hours=st.sampled_from([1, 12, 24, 60, 72]))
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
