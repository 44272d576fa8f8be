"""What a simulation finds, how it tells that, and when it is not green."""

import os
import subprocess
import sys
from datetime import timedelta
from uuid import uuid4

import pytest
from attrs import frozen
from hypothesis import settings
from hypothesis.database import InMemoryExampleDatabase

from bounda_core import Aggregate, Command, Domain, Event, Rejection, Retry, policy
from bounda_story import Attempt, Fault, Simulation
from bounda_story._race.moves import Move
from bounda_story._race.runs.replay import replay
from bounda_story._race.simulation import run as simulated_run
from bounda_story._race.simulation import search
from bounda_story._race.simulation.recipes import Found, Leaf, Send
from bounda_story._race.simulation.simpler import smallest
from tests.lab import (
    HOUR,
    ROOT,
    START,
    Drip,
    Emptied,
    Empty,
    Fill,
    Filled,
    Lab,
    Overflow,
    Tank,
    a,
    b,
    empty_in_an_hour,
    lab,
)

from .scenes import (
    FreshKey,
    GivingUp,
    Meter,
    Metered,
    Meters,
    a_meter,
    failure_of,
    metering,
    steps_of,
    two_tanks,
)

SMALL = {"litres": [1, 2]}


def paste(story, **names):
    exec(story, {**globals(), **names})


def test_a_sound_domain_is_green_through_outages_that_park_it():
    result = metering(Metered).run(60, seed=1)
    assert (result.runs, result.seed) == (60, 1)
    assert 0 < result.reached[Filled] <= 60
    assert not {"report -> parked", "report -> retried", "Fill -> Overflow"} & set(result.missed)
    assert "Empty -> Emptied" in result.missed


def test_a_lost_reply_is_derived_and_its_story_passes_once_the_domain_is_mended():
    failure = failure_of(metering(FreshKey, at_end=[]))
    assert steps_of(failure)[:4] == [
        "a_meter(story)",
        "story.inject(Fault(Meters, 'report', TimeoutError(), lost_reply=True))",
        "story.when(a, Fill(litres=1))",
        "story.excuse()",
    ]
    with pytest.raises(AssertionError):
        paste(failure.story)
    paste(failure.story, FreshKey=Metered)


@pytest.mark.parametrize("left_out", ["at_rest", "at_end"])
def test_an_outage_lasts_until_the_attempts_are_used_up(left_out):
    failure = failure_of(metering(GivingUp, **{left_out: []}))
    assert failure.story.count("story.when(") == 1
    with pytest.raises(AssertionError):
        paste(failure.story)
    paste(failure.story, GivingUp=Metered)


def test_listed_faults_take_the_place_of_derived_ones():
    assert metering(FreshKey, faults=[]).run(30, seed=1).runs == 30
    assert metering(GivingUp, faults=[Fault(Meters, "report", TimeoutError())] * 2).run(30, seed=1).runs == 30
    assert failure_of(metering(FreshKey, faults=[Fault(Meters, "report", TimeoutError(), lost_reply=True)])).story


class Throttled(Exception):
    def __init__(self, status: int, reason: str):
        self.status = status


class Fussy(Exception):
    def __init__(self, response):
        self.status = response.status


@pytest.mark.parametrize(("on", "raised"), [(Exception, ConnectionError), (OSError, ConnectionError), (Throttled,) * 2])
def test_a_derived_error_is_one_that_the_rule_takes(on, raised):
    seen = set()

    @policy(retry=Retry(2, "1 second", on=on))
    def call(event: Filled, ctx):
        try:
            ctx[Meters].report(1, ctx.idempotency_key)
        except Exception as error:
            seen.add(type(error))
            raise

    Simulation(lab(call), commands=[Fill], given=a_meter).run(15, seed=1)
    assert seen == {raised}


def test_an_error_that_cannot_be_made_asks_for_listed_faults():
    @policy(retry=Retry(2, "1 second", on=Fussy))
    def call(event: Filled, ctx):
        ctx[Meters].report(1, ctx.idempotency_key)

    message = str(failure_of(Simulation(lab(call), commands=[Fill], given=a_meter)))
    assert "no outage could be derived, since Fussy" in message
    assert "faults=[Fault(service, method, Fussy(...))]" in message


@policy(retry=Retry(2, "1 minute"))
def dislike_two(event: Filled):
    if event.litres == 2:
        raise ValueError("two")


Disliking = lab(dislike_two)


def test_a_parking_that_no_fault_caused_fails_unless_it_is_allowed():
    assert "dislike_two failed with ValueError" in str(failure_of(Simulation(Disliking, commands=[Fill], values=SMALL)))
    allowed = {"commands": [Fill], "values": SMALL, "may_park": [dislike_two]}
    assert "dislike_two -> parked" not in Simulation(Disliking, **allowed).run(10, seed=1).missed
    failure = failure_of(Simulation(Disliking, **allowed, at_end=[nothing_is_parked]))
    assert "story.failed(ValueError)" in failure.story
    with pytest.raises(AssertionError, match="something is parked"):
        paste(failure.story)


def nothing_is_parked(app):
    assert not app.failures(), "something is parked"


def test_with_no_check_a_decide_that_raises_is_found():
    failure = failure_of(Simulation(lab(), commands=[Fill, Empty]))
    assert "the domain raised OSError" in str(failure)
    assert steps_of(failure) == [
        "story.when(Tank.ref('tank-1'), Fill(litres=13))",
        "story.when(Tank.ref('tank-1'), Empty())",
    ]


@policy
def fill_again(event: Filled, ctx):
    ctx.send(ctx.source, Drip((0,)))


@policy
def halve(event: Filled, ctx):
    if ctx.source == a:
        ctx.send(b, Fill(event.litres / 2))


@frozen
class Listed(Event):
    items: list[int]


@frozen
class List(Command):
    pass


Shelf = Aggregate("Shelf", initial=list)


@Shelf.decide
def list_it(state, command: List) -> Listed:
    state.append(1)
    return Listed([])


@Shelf.evolve
def listed(state, event: Listed):
    return state


@pytest.mark.long
@pytest.mark.parametrize(
    ("domain", "command", "headline"),
    [
        (lab(fill_again), Fill, "NotIdle"),
        (lab(halve), Fill, "Fill.litres holds a float"),
        (lab(Shelf), List, "changed a state in place"),
    ],
)
def test_with_no_check_a_loop_a_wrong_type_and_a_change_in_place_are_found(domain, command, headline):
    assert headline in str(failure_of(Simulation(domain, commands=[command], given=two_tanks)))


@policy
def overflow_into_b(event: Filled, ctx):
    if ctx.source == a and ctx.state(b).level == 0:
        ctx.send(b, Drip((7,)))


def b_gets_a_drip_only_when_empty(app):
    return Filled(7) not in app.events(b)[1:]


CheckThenAct = lab(overflow_into_b)


@pytest.mark.long
def test_check_then_act_is_found_and_told_with_a_pause():
    values = {"litres": [1], Tank: [a, b]}
    failure = failure_of(
        Simulation(CheckThenAct, commands=[Fill], values=values, always=[b_gets_a_drip_only_when_empty])
    )
    assert steps_of(failure)[:4] == [
        "story.hold()",
        "story.when(a, Fill(litres=1))",
        "story.deliver('policy', pause_after=1)",
        "story.when(b, Fill(litres=1))",
    ]


def all_are_empty(app):
    return app.state(a).level == 0


@policy
def empty_unless_two(event: Filled, ctx):
    if event.litres != 2:
        ctx.schedule(ctx.source, Empty(), after="1 hour", command_id="empty")


Forgetful = lab(empty_unless_two)
ONE_TANK = {"litres": [0, 2], Tank: [a]}


def test_at_end_waits_for_the_timers_and_so_does_its_story():
    Simulation(Lab, commands=[Fill], values=ONE_TANK, at_end=[all_are_empty]).run(20, seed=1)
    failure = failure_of(Simulation(Forgetful, commands=[Fill], values=ONE_TANK, at_end=[all_are_empty]))
    assert steps_of(failure) == [
        "story.when(a, Fill(litres=2))",
        "while timers := story.app.timers():",
        "story.clock(timers[0].at)",
        "assert all_are_empty(story.app) is not False",
    ]
    with pytest.raises(AssertionError):
        paste(failure.story)
    paste(failure.story, Forgetful=Lab)


def test_at_rest_does_not_wait_for_a_timer_that_is_not_due():
    failure = failure_of(Simulation(Lab, commands=[Fill], values=ONE_TANK, at_rest=[all_are_empty]))
    assert "all_are_empty returned False with nothing left waiting" in str(failure)


@policy
def refill(event: Emptied, ctx):
    ctx.send(ctx.source, Fill(2))


Endless = lab(empty_in_an_hour, refill)


def test_a_timer_that_is_armed_again_does_not_make_a_jump_of_the_clock_endless(monkeypatch):
    monkeypatch.setattr(simulated_run, "MOST_DEADLINES", 20)
    simulation = Simulation(Endless, commands=[Fill], values=ONE_TANK, given=lambda story: story.given(a, Fill(2)))
    with simulated_run.SimulatedRun(simulation._plan) as run:
        run.make(Move("clock", START + timedelta(days=900), calm=True))
        assert run.harness.clock.now() == START + 20 * HOUR
    assert "the timers never run out" in str(failure_of(simulation))


def test_a_window_with_too_many_deadlines_is_refused(monkeypatch):
    monkeypatch.setattr(simulated_run, "MOST_DEADLINES", 20)
    monkeypatch.setattr(simulated_run, "MOST_DEADLINES_IN_A_WINDOW", 20)
    message = str(failure_of(Simulation(Endless, commands=[Fill], values=ONE_TANK, within="900 days")))
    assert message.startswith("the window has more than 20 deadlines")
    assert "narrow within=" in message


@pytest.mark.long
@pytest.mark.parametrize("kind", ["always", "at_rest"])
def test_checks_are_made_at_every_deadline_of_a_long_ending(kind):
    def is_not_the_ninetieth_hour(app):
        return app.clock.now() != START + 90 * HOUR

    simulation = Simulation(
        Endless,
        commands=[Attempt(b, Empty())],
        given=lambda story: story.given(a, Fill(2)),
        within="100 hours",
        **{kind: [is_not_the_ninetieth_hour]},
    )
    assert replay(simulation._plan, []).headline.startswith("is_not_the_ninetieth_hour returned False")
    assert failure_of(simulation).story


def test_timers_that_never_run_out_need_a_window(monkeypatch):
    monkeypatch.setattr(simulated_run, "MOST_DEADLINES", 60)
    failure = failure_of(Simulation(Endless, commands=[Fill], values=ONE_TANK))
    assert "the timers never run out\n  after 60 deadlines with no command from outside, Empty() is" in str(failure)
    assert "say with within= how far the clock may move" in str(failure)
    assert steps_of(failure)[1:] == ["story.advance('60 hours')", "assert not story.app.timers()"]

    def is_at_the_end(app):
        return app.clock.now().isoformat() == "2026-01-01T05:00:00+00:00"

    Simulation(Endless, commands=[Fill], values=ONE_TANK, within="5 hours", at_end=[is_at_the_end]).run(10, seed=1)


GRACE = timedelta(days=11)


@frozen
class Lend(Command):
    pass


@frozen
class GiveBack(Command):
    pass


@frozen
class Lent(Event):
    at: object


@frozen
class GivenBack(Event):
    on_the_dot: bool


@frozen
class NotNow(Rejection):
    pass


Loan = Aggregate("Loan", initial=bool)


@Loan.decide
def lend(state, command: Lend, ctx) -> Lent | NotNow:
    return NotNow() if state else Lent(ctx.now)


@Loan.decide
def give_back(state, command: GiveBack, ctx) -> GivenBack | NotNow:
    return GivenBack(ctx.now == state + GRACE) if state else NotNow()


@Loan.evolve
def changed_hands(state, event: Lent | GivenBack):
    return getattr(event, "at", False)


Loans = Domain("Loans", aggregates=[Loan])


def test_the_clock_stops_at_a_deadline_that_only_the_code_knows():
    failure = failure_of(
        Simulation(Loans, commands=[Lend, GiveBack], always=[lambda app: GivenBack(True) not in app.events()])
    )
    assert steps_of(failure)[1] == "story.advance('11 days')"


def test_a_command_that_is_never_accepted_fails_unless_its_rejection_is_expected():
    message = str(failure_of(Simulation(Loans, commands=[GiveBack]), 5))
    assert message.startswith("no run accepted GiveBack, so the simulation says nothing about it\n")
    assert "in 5 runs it was always rejected, with NotNow" in message
    assert Simulation(Loans, commands=[GiveBack], reaches=[NotNow]).run(5, seed=1).reached[NotNow]


@pytest.mark.parametrize(
    ("options", "headline"),
    [
        ({"reaches": [Emptied]}, "no run reached Emptied"),
        ({"reaches": [lambda app: False]}, "no run reached <lambda>"),
        ({"commands": [Fill, Attempt(a, Fill(500))]}, "no run accepted Fill(litres=500) to Tank/a"),
        ({"given": a_meter, "faults": [Fault(Meters, "report", OSError())]}, "a fault struck in no run"),
    ],
)
def test_what_was_asked_for_must_happen(options, headline):
    assert str(failure_of(Simulation(lab(), **{"commands": [Fill], "values": SMALL, **options}), 10)).startswith(
        headline
    )


def test_a_fake_that_outlives_its_run_is_named():
    meter = Meter()
    simulation = Simulation(Metered, commands=[Fill], given=lambda story: story.provide(Meters, meter))
    assert "the services differ at the start of two runs" in str(failure_of(simulation))


@frozen
class Issue(Command):
    pass


@frozen
class Redeem(Command):
    code: str


@frozen
class Issued(Event):
    code: str


@frozen
class Redeemed(Event):
    pass


Book = Aggregate("Book", initial=tuple)


@Book.decide
def issue(state, command: Issue) -> Issued:
    return Issued(uuid4().hex)


@Book.decide
def redeem(state, command: Redeem) -> Redeemed | NotNow:
    return Redeemed() if command.code in state else NotNow()


@Book.evolve
def booked(state, event: Issued | Redeemed):
    return (*state, event.code) if isinstance(event, Issued) else state


Vouchers = Domain("Vouchers", aggregates=[Book])


def each_is_redeemed_once(app):
    return app.events().count(Redeemed()) <= len(app.events()) / 2


def test_an_id_that_the_domain_generates_is_used_and_looked_up_in_the_story():
    failure = failure_of(Simulation(Vouchers, commands=[Issue, Redeem], always=[each_is_redeemed_once]))
    assert steps_of(failure)[1:4] == [
        "generated_1 = story.app.read(after=0)[0].event.code",
        *["story.when(Book.ref('book-1'), Redeem(code=generated_1))"] * 2,
    ]
    with pytest.raises(AssertionError):
        paste(failure.story)


def nothing_is_redeemed(app):
    return Redeemed() not in app.events()


def test_a_step_is_dropped_although_it_generated_an_id_before_the_one_that_matters():
    simulation = Simulation(Vouchers, commands=[Issue, Redeem], always=[nothing_is_redeemed])
    moves = [
        Move("send", Send(0, (Leaf("book-1", "Book"), (), ())), calm=True),
        Move("send", Send(0, (Leaf("book-2", "Book"), (), ())), calm=True),
        Move("send", Send(1, (Leaf("book-2", "Book"), (Found(1),), ())), calm=True),
    ]
    assert len(smallest(simulation._plan, replay(simulation._plan, moves)).run.moves) == 2
    assert failure_of(simulation).story.count("Issue()") == 1


def never_overflows_b(app):
    return app.state(b).level < 80


def test_a_failure_has_small_values_and_names_from_the_scene():
    failure = failure_of(Simulation(lab(), commands=[Fill, Drip], given=two_tanks, always=[never_overflows_b]))
    [sent] = steps_of(failure)[1:-1]
    assert sent in ("story.when(b, Fill(litres=45))", "story.when(b, Drip(drops=(45,)))")
    assert "to search in the same way, call run(" in str(failure)


def test_a_seed_gives_the_same_runs_in_another_process():
    program = "from tests.story.simulation.scenes import *; print(metering(Metered).run(15, seed=7))"
    outputs = [
        subprocess.check_output([sys.executable, "-c", program], cwd=ROOT, env={**os.environ, "PYTHONHASHSEED": seed})
        for seed in "12"
    ]
    assert outputs[0] == outputs[1]
    assert b"runs=15" in outputs[0]


def test_seconds_take_the_place_of_runs_and_a_long_search_starts_afresh(monkeypatch):
    ticks = iter(range(1000))
    memories = []
    monkeypatch.setattr(search, "steady_seconds", lambda: next(ticks))
    monkeypatch.setattr(search, "_RUNS_OF_AN_ERA", 4)
    monkeypatch.setattr(search, "Memory", lambda cls=search.Memory: memories.append(1) or cls())
    assert Simulation(lab(), commands=[Fill]).run(1, seconds=10, seed=1).runs == 10
    assert len(memories) == 3


@pytest.fixture
def database():
    database = InMemoryExampleDatabase()
    settings.register_profile("remembering", derandomize=False, database=database)
    settings.load_profile("remembering")
    yield database
    settings.load_profile("seeded")


def test_a_failing_run_is_tried_first_until_it_passes(database):
    first = failure_of(metering(FreshKey))
    again = failure_of(metering(FreshKey), runs=1, seed=2)
    assert again.story == first.story
    assert "this run failed before, and was tried first" in str(again)
    assert metering(Metered, reaches=[Overflow]).run(20, seed=1).runs == 20
    assert not any(database.data.values())


def test_with_no_seed_each_search_has_its_own_unless_the_profile_is_derandomized(database):
    def seeds():
        return {Simulation(lab(), commands=[Fill], values=SMALL).run(4).seed for _ in range(3)}

    assert len(seeds()) > 1
    settings.load_profile("seeded")
    assert len(seeds()) == 1
