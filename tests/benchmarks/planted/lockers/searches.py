"""The scene, the rules of the business, and the searches for a way to break them."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any, cast

from bounda_core import App, Command
from bounda_story import Attempt, Fault, Race, Simulation, Story

from . import Lockers
from . import parcels as p
from .fakes import FakeLocks, FakeTexts
from .reactions import Locks, Texts
from .stations import InstallStation, RepairDoor, ReportJam, Size, Station
from .tracking import all_parcels, to_take_back

STATIONS = {"market": (Size.SMALL, Size.LARGE), "harbour": (Size.MEDIUM,)}
market, parcel, other = Station.ref("market"), p.Parcel.ref("p-1"), p.Parcel.ref("p-2")


def given(story: Story) -> None:
    story.provide(Locks, FakeLocks()).provide(Texts, FakeTexts())
    for name, doors in STATIONS.items():
        story.given(Station.ref(name), InstallStation(doors))
    story.given(parcel, p.Announce("market", Size.SMALL, "555-0101"))


def locks(app: App) -> FakeLocks:
    return cast(FakeLocks, app.services[Locks])


def texts(app: App) -> FakeTexts:
    return cast(FakeTexts, app.services[Texts])


def journeys(app: App) -> dict[str, p.Journey]:
    return {id: app.state(p.Parcel.ref(id)) for id in app.query(all_parcels)}


def stations(app: App) -> list[str]:
    """Every station that a parcel was ever routed to."""
    events = (event for id in journeys(app) for event in app.events(p.Parcel.ref(id)))
    return sorted({event.station for event in events if isinstance(event, p.Routed)})


def a_code_opens_only_its_own_parcels_door(app: App) -> None:
    for grant in locks(app).live.values():
        assert app.state(Station.ref(grant.station)).doors[grant.door].parcel == grant.parcel


def nobody_gets_a_text_twice(app: App) -> None:
    sent = list(texts(app).sent.values())
    assert len(sent) == len(set(sent))


def doors_are_held_for_exactly_the_parcels_that_need_them(app: App) -> None:
    walls = {name: app.state(Station.ref(name)).doors for name in stations(app)}
    held = {(name, n, d.parcel) for name, doors in walls.items() for n, d in enumerate(doors) if d.parcel is not None}
    needy = {id: j for id, j in journeys(app).items() if j.status in ("expected", "stored", "overdue")}
    assert held == {(j.station, j.door, id) for id, j in needy.items()}
    for j in needy.values():
        assert j.door is not None
        assert walls[j.station][j.door].size >= j.size


def no_courier_is_sent_to_a_jammed_door(app: App) -> None:
    for j in journeys(app).values():
        if j.status == "expected":
            assert not any(d.jammed for n, d in enumerate(app.state(Station.ref(j.station)).doors) if n == j.door)


def exactly_the_stored_parcels_have_a_working_code(app: App) -> None:
    live = {code: grant.parcel for code, grant in locks(app).live.items()}
    assert live == {j.code: id for id, j in journeys(app).items() if j.status == "stored"}


def recipients_know_their_code(app: App) -> None:
    for id, j in journeys(app).items():
        if j.status == "stored" and j.phone:
            assert (j.phone, f"Parcel {id}: code {j.code}") in texts(app).sent.values()


def storage_lasts_as_long_as_promised(app: App) -> None:
    """A parcel stays until it is collected or its time is up. Extensions add time, up to the limit."""
    for id in journeys(app):
        until, extra = None, 0
        for recorded in app.history(p.Parcel.ref(id)):
            match recorded.event:
                case p.DroppedOff() as event:
                    until = event.until
                case p.Extended() as event:
                    assert until is not None
                    assert event.until > max(until, recorded.at)
                    until, extra = event.until, extra + event.days
                case p.BecameOverdue() | p.Closed("taken back"):
                    assert until is not None
                    assert recorded.at >= until
                case p.Routed() | p.Closed("cancelled" | "lapsed"):
                    assert until is None
        assert extra <= p.MAX_EXTRA_DAYS


def couriers_take_back_exactly_the_overdue(app: App) -> None:
    for name in stations(app):
        overdue = [id for id, j in journeys(app).items() if j.station == name and j.status == "overdue"]
        assert app.query(to_take_back, name) == overdue


def no_parcel_waits_for_ever(app: App) -> None:
    assert not [id for id, j in journeys(app).items() if j.status in (*p.ON_THE_WAY, "stored")]


Checks = list[Callable[[App], None]]
ALWAYS: Checks = [a_code_opens_only_its_own_parcels_door, nobody_gets_a_text_twice]
AT_REST: Checks = [
    doors_are_held_for_exactly_the_parcels_that_need_them,
    no_courier_is_sent_to_a_jammed_door,
    exactly_the_stored_parcels_have_a_working_code,
    recipients_know_their_code,
    storage_lasts_as_long_as_promised,
    couriers_take_back_exactly_the_overdue,
]
AT_END: Checks = [no_parcel_waits_for_ever]
COMMANDS = [
    InstallStation,
    ReportJam,
    RepairDoor,
    p.Announce,
    p.Redirect,
    p.Cancel,
    p.DropOff,
    p.Collect,
    p.Extend,
    p.TakeBack,
]


def simulation() -> Simulation:
    return Simulation(Lockers, commands=COMMANDS, given=given, always=ALWAYS, at_rest=AT_REST, at_end=AT_END)


def stored(story: Story) -> None:
    given(story)
    story.given(parcel, p.DropOff())


def overdue(story: Story) -> None:
    stored(story)
    story.advance("3 days").then(parcel, p.Reminded(datetime(2026, 1, 4, tzinfo=UTC), "555-0101"), p.BecameOverdue())


def the_right_code(app: App) -> Command:
    return p.Collect(app.state(parcel).code or 0)


def on_the_first_day(app: App) -> bool:
    return bool(app.clock.now() < datetime(2026, 1, 2, tzinfo=UTC))


def race(scene: Callable[[Story], None], *attempts: Attempt, within: str, ends: bool = False, **more: Any) -> Race:
    at_end = AT_REST + AT_END if ends else AT_REST
    return Race(Lockers, given=scene, attempts=attempts, within=within, always=ALWAYS, at_end=at_end, **more)


def two_redirects() -> Race:
    there, back = Attempt(parcel, p.Redirect("harbour")), Attempt(parcel, p.Redirect("market"))
    return race(given, there, back, Attempt(other, p.Announce("market", Size.SMALL, None)), within="1 hour")


def a_jam_against_the_courier() -> Race:
    courier = Attempt(parcel, p.DropOff(), when=on_the_first_day)
    return race(given, Attempt(market, ReportJam(0)), courier, within="1 hour")


def a_parcel_that_fits_nowhere() -> Race:
    large = Attempt(other, p.Announce("harbour", Size.LARGE, None), when=on_the_first_day)
    return race(given, large, Attempt(parcel, p.Cancel()), within="2 days", ends=True)


def collection_against_the_deadline() -> Race:
    return race(stored, Attempt(parcel, the_right_code), within="4 days", ends=True)


def extensions_against_the_deadline() -> Race:
    return race(stored, Attempt(parcel, p.Extend(2)), Attempt(parcel, p.Extend(3)), within="3 days")


def an_extension_runs_out() -> Race:
    return race(stored, Attempt(parcel, p.Extend(1), when=on_the_first_day), within="5 days", ends=True)


def a_late_extension_against_the_courier() -> Race:
    return race(overdue, Attempt(parcel, p.Extend(1)), Attempt(parcel, p.TakeBack()), within="2 days")


def somebody_guesses() -> Race:
    return race(stored, *(Attempt(parcel, p.Collect(guess)) for guess in (0, 1111, 1234)), within="1 hour")


def a_drop_off_while_providers_fail() -> Race:
    faults = [Fault(Locks, "grant", TimeoutError(), lost_reply=True), Fault(Texts, "send", ConnectionError())]
    return race(given, Attempt(parcel, p.DropOff()), within="1 hour", faults=faults)


def a_collection_while_the_locks_are_away() -> Race:
    faults = [Fault(Locks, "revoke", TimeoutError())]
    return race(stored, Attempt(parcel, the_right_code), within="1 hour", faults=faults)


def a_short_stay() -> Race:
    return race(given, Attempt(parcel, p.DropOff()), Attempt(parcel, the_right_code), within="1 hour")
