"""Races with retries, lanes, faults, interruptions and conditional attempts."""

import threading
from contextlib import suppress

import pytest

from bounda_core import NotScheduled, Retry, policy
from bounda_story import Attempt, Fault, Race, RaceFailure, Story
from tests.lab import Drip, Emptied, Empty, Fill, Filled, Intake, a, b, empty_in_an_hour, intake, lab, raises
from tests.story.story.outside import THRICE, Bills, Books, biller, reacting

DOWN, LOST = Fault(Bills, "bill", ConnectionError()), Fault(Bills, "bill", TimeoutError(), lost_reply=True)
FILL = [Attempt(a, Fill())]
searches = pytest.mark.parametrize("search", [Race.exhaust, Race.explore])


@pytest.fixture(autouse=True)
def no_thread_is_left():
    before = set(threading.enumerate())
    yield
    assert set(threading.enumerate()) <= before


def with_books(story):
    story.provide(Bills, Books())


def billed_once(app):
    return len(app.services[Bills].bills) == 1


def failure(search, race, **names):
    """Its steps after the hold, once they have failed in the same way when pasted."""
    with pytest.raises(RaceFailure) as raised:
        search(race)
    with pytest.raises(AssertionError) as pasted:
        exec(raised.value.story, globals() | names)
    return (
        str(raised.value),
        [line.strip() for line in raised.value.story.split("story.hold()\n")[1].splitlines()],
        pasted.value,
    )


Sound, Plain, Twice = lab(biller(retry=THRICE)), lab(biller()), lab(biller(retry=Retry(2, "1 hour")))
FreshKeys = reacting(lambda ctx: ctx[Bills].bill("a", key=str(ctx.attempt)), retry=THRICE)


@searches
@pytest.mark.parametrize("domain", [Sound, Plain])
def test_a_sound_handler_outlasts_its_faults_with_no_window(search, domain):
    assert search(Race(domain, given=with_books, attempts=FILL, faults=[LOST, DOWN], at_end=[billed_once])).runs > 2


@searches
def test_a_lost_reply_shows_a_fresh_key_in_the_fewest_steps(search):
    race = Race(FreshKeys, given=with_books, attempts=FILL, faults=[DOWN, LOST], at_end=[billed_once])
    assert failure(search, race)[1] == [
        "story.when(a, Fill(litres=1))",
        "story.inject(LOST)",
        "story.release(retries=True)",
        "story.excuse()",
        "assert billed_once(story.app) is not False",
    ]


Pair = reacting(lambda ctx: [ctx[Bills].bill("a", key=key) for key in "xy"], retry=Retry(1))


@searches
def test_a_fault_strikes_a_later_call_of_one_delivery_and_a_parking_can_be_allowed(search):
    def both_or_neither(app):
        return len(app.services[Bills].bills) != 1

    fault = Fault(Bills, "bill", OSError(5, "gone"))
    race = Race(Pair, given=with_books, attempts=FILL, faults=[fault], may_park=["react"], at_end=[both_or_neither])
    steps = failure(search, race, both_or_neither=both_or_neither)[1]
    assert steps[1] == "story.inject(Fault(Bills, 'bill', OSError(5, 'gone')), after=1)"
    assert steps[-2] == "story.excuse('react')"


@searches
def test_a_parking_fails_the_race_and_takes_a_fault_listed_twice(search):
    search(Race(Twice, given=with_books, attempts=FILL, faults=[DOWN]))
    message, _, pasted = failure(search, Race(Twice, given=with_books, attempts=FILL, faults=[DOWN, DOWN]))
    assert message.startswith("bill was parked\n  bill failed on Filled(litres=1) of Tank/a: ConnectionError")
    assert "pass may_park=[bill]" in message
    assert "bill was parked" in str(pasted)


def test_checks_see_what_is_parked_and_what_waits_behind_it():
    seen = set()
    look = [lambda app: seen.add(tuple((failure.status, failure.waiting) for failure in app.failures()))]
    Race(Twice, given=with_books, attempts=FILL * 2, faults=[DOWN, DOWN], may_park=["bill"], at_end=look).exhaust()
    assert seen == {(), (("parked", 0),), (("parked", 1),)}


@pytest.mark.parametrize("chained", [False, True])
def test_only_a_faults_own_error_is_excused(chained):
    def translate(ctx):
        try:
            ctx[Bills].bill("a")
        except ConnectionError as error:
            raise KeyError("the books are shut") from (error if chained else None)

    race = Race(reacting(translate), given=with_books, attempts=FILL, faults=[DOWN])
    if chained:
        assert race.exhaust().complete
    else:
        with raises(RaceFailure, "react failed with KeyError"):
            race.exhaust()


@searches
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"faults": [Fault(Bills, "price", OSError())]}, "a fault struck in no run: Bills.price raises OSError"),
        ({"faults": [Fault(Bills, "prize", OSError())]}, "no such method\n  hint: did you mean price?"),
        ({"attempts": [Attempt(b, Empty(), when=lambda app: False)]}, "no run sent Empty() to Tank/b"),
        (
            {"attempts": [Attempt(b, Empty(), when=lambda app: 1 / 0)]},
            "the when= of an attempt, raised ZeroDivisionError",
        ),
        ({"attempts": [Attempt(b, Empty(), when=lambda app: app.send(b, Fill()))]}, "acted on the app"),
        ({"attempts": [Attempt(b, lambda app: "fill")]}, "It is not a command"),
    ],
)
def test_a_part_of_the_race_that_cannot_come_into_play(search, options, message):
    with raises(RaceFailure, message):
        search(Race(Sound, given=with_books, **{"attempts": FILL, **options}))


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"faults": [OSError()]}, TypeError, "faults= takes Fault(service, method, error) objects"),
        ({"interruptions": -1}, ValueError, "interruptions must be a whole number of at least 0"),
        (
            {"may_park": ["bill"]},
            ValueError,
            "may_park= names bill, but the domain Lab has no such handler with retry=",
        ),
    ],
)
def test_a_race_that_is_built_wrongly(options, error, message):
    with raises(error, message):
        Race(Plain, **options)


def test_the_time_of_a_retry_is_a_deadline():
    books, times = [], set()

    def failing(story):
        books[:] = [Books("a")]
        story.provide(Bills, books[0]).given(a, Fill()).failed(ConnectionError)

    look = [lambda app: times.add((str(app.clock.now().time()), app.failures()[0].attempts))]
    Race(Sound, given=failing, within="90s", always=look, may_park=["bill"], redeliveries=0).exhaust()
    assert {("00:00:59.999999", 1), ("00:01:00", 1), ("00:01:00", 2)} <= times
    assert ("00:00:59.999999", 2) not in times


def cancelling(**options):
    @policy(**options)
    def cancel(event: Emptied, ctx):
        ctx.unschedule(ctx.source, "empty")

    return lab(empty_in_an_hour, cancel)


OneLane, TwoLanes = cancelling(), cancelling(lane="quick")


@searches
def test_a_cancel_in_another_lane_can_overtake_the_arming(search):
    options = {"attempts": [*FILL, Attempt(a, Empty())], "within": "0s", "redeliveries": 0}
    search(Race(OneLane, **options))
    message, steps, _ = failure(search, Race(TwoLanes, **options))
    assert message.startswith(f"cancel failed with {NotScheduled.__name__}")
    assert steps[-1] == "story.deliver('policy', lane='quick')"


def top_up(ctx):
    if ctx.state(b).level == 0:
        ctx.send(b, Fill(10))


def topped_up_only_when_empty(app):
    return Filled(10) not in app.events(b)[1:]


TopUp = reacting(top_up, Intake)


@searches
@pytest.mark.parametrize("interruptions", [None, 1])
def test_a_command_lands_inside_a_handler(search, interruptions):
    options = {"attempts": [*FILL, Attempt(b, Fill())], "at_end": [topped_up_only_when_empty]}
    search(Race(TopUp, interruptions=0, **options))
    assert failure(search, Race(TopUp, interruptions=interruptions, **options))[1][:-1] == [
        "story.when(a, Fill(litres=1))",
        "story.deliver('policy', pause_after=1)",
        "story.when(b, Fill(litres=1))",
        "story.release()",
    ]


def note_and_then_bill(ctx):
    if not ctx.state(b).level:
        ctx.send(b, Fill())
        ctx[Bills].bill("a")


NoteFirst = reacting(note_and_then_bill)


@searches
def test_a_crash_inside_a_handler_counts_as_a_redelivery(search):
    options = {"given": with_books, "attempts": FILL, "at_end": [billed_once], "interruptions": 1}
    search(Race(NoteFirst, redeliveries=0, **options))
    assert "story.resume(crash=True)" in failure(search, Race(NoteFirst, **options))[1]


def is_counted(app):
    return app.query(intake, "a") is not None


def copy_of_a(app):
    return Drip((app.state(a).level,))


Counted = lab(Intake)


@searches
def test_a_conditional_attempt_waits_may_stay_unsent_and_computes_its_command(search):
    ends = set()
    attempts = [Attempt(b, copy_of_a, when=is_counted), Attempt(a, Fill(7))]
    search(Race(Counted, attempts=attempts, at_end=[lambda app: ends.add(app.state(b).level)]))
    assert ends == {0, 7}
    steps = failure(search, Race(Counted, attempts=attempts, always=[lambda app: not app.events(b)]))[1]
    assert steps[1:3] == ["story.deliver('projection')", "story.when(b, copy_of_a(story.app))"]


def test_a_race_may_stub_and_tells_the_states_of_an_answer_apart():
    totals = set()

    def counting(story):
        calls = []
        story.stub(Bills, price=lambda litres: calls.append(litres) or len(calls))

    def ask(ctx):
        with suppress(ConnectionError):
            totals.add(ctx[Bills].price(1))

    assert Race(reacting(ask), given=counting, attempts=FILL, redeliveries=2).exhaust().complete
    assert totals == {1, 2, 3}


def test_the_tests_own_objects_are_never_put_back():
    log = []

    def logging(story):
        story.stub(Bills, bill=lambda *args, **kwargs: log.append(len(log)))

    with raises(RaceFailure, "the services differ at the start of two runs"):
        Race(Plain, given=logging, attempts=FILL * 2, redeliveries=0).exhaust()
    assert log == list(range(len(log)))
    assert log


def test_a_later_attempt_with_other_values_fails_the_race():
    def report(ctx):
        ctx.send(b, Drip((ctx.attempt,)))
        ctx[Bills].bill("a")

    with raises(RaceFailure, "react made another send of Drip to Tank/b when it ran again"):
        Race(reacting(report, retry=THRICE), given=with_books, attempts=FILL, faults=[DOWN]).exhaust()


def test_a_counterexample_passes_once_the_bug_is_mended():
    race = Race(FreshKeys, given=with_books, attempts=FILL, faults=[LOST], at_end=[billed_once])
    with pytest.raises(RaceFailure) as raised:
        race.exhaust()
    exec(raised.value.story, names := globals() | {"FreshKeys": Sound, "Story": Story})
    assert billed_once(names["story"].app)
