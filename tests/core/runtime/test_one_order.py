"""The order that a story tests is the order that the worker runs."""

from contextlib import suppress
from datetime import timedelta
from random import Random

import pytest

from bounda_core import AlreadyCancelled, AlreadyExecuted, App, NotScheduled, ProcessManager, Retry, policy
from bounda_core._runtime.app import runtime_of
from bounda_story import Story
from tests.lab import START, Drip, Filled, Intake, Outage, Tank, intakes, lab

from .support import NEVER, wait_until

MINUTE = timedelta(minutes=1)
TANKS = [Tank.ref(name) for name in "abc"]
RULE = Retry(3, MINUTE)
# A number spells out its ancestry, and one this long causes nothing more.
LAST_GENERATION = 100_000


def act(seed, name, number, ctx, fail):
    """What a handler does follows from the seed and its event, and from what a projection shows by then."""
    if number >= LAST_GENERATION:
        return
    random = Random(f"{seed} {name} {number}")
    for digit in range(random.randrange(4)):
        tank, id, child = random.choice(TANKS), random.choice("xy"), number * 10 + digit
        verb = random.choice(["send", "schedule", "schedule", "unschedule", "unschedule"])
        if verb == "send":
            # A story refuses a retry that sends other values, so only the handler that runs once may look.
            seen = sum(ctx.query(intakes).values()) if name == "plain" else 0
            ctx.send(tank, Drip((child * 10 + seen % 10,)))
        elif verb == "schedule":
            ctx.schedule(tank, Drip((child,)), after=random.randrange(4) * MINUTE, command_id=id)
        else:
            with suppress(NotScheduled, AlreadyCancelled, AlreadyExecuted):
                ctx.unschedule(tank, id)
    if name != "plain" and ctx.attempt <= random.choice([0, 0, 0, 0, 1, 2]):
        fail()


def domain_for(seed, fail):
    manager = ProcessManager("Manager", initial=int, retry=RULE)

    @policy(retry=RULE)
    def careful(event: Filled, ctx):
        act(seed, "careful", event.litres, ctx, fail)

    @policy
    def plain(event: Filled, ctx):
        act(seed, "plain", event.litres, ctx, fail)

    @manager.on(key=lambda recorded: str(recorded.event.litres % 2))
    def manage(state, event: Filled, ctx):
        act(seed, "manager", event.litres, ctx, fail)
        return state + 1

    return lab(Intake, careful, plain, manager)


def rounds(seed):
    """Commands that arrive while nothing runs, and the time that then passes, so that timers are overdue together."""
    random = Random(seed)
    for _ in range(6):
        sent = [(random.choice(TANKS), Drip((random.randrange(100, 1000),))) for _ in range(random.randrange(3))]
        yield sent, random.randrange(1, 6) * MINUTE


def outcome(app):
    failures = [(failure.handler, failure.event, failure.next_at, failure.waiting) for failure in app.failures()]
    return app.events(), [app.events(tank) for tank in TANKS], app.timers(), failures


def told_by_a_story(seed):
    outage, failures = Outage(), []

    def fail():
        failures.append(ConnectionError)
        outage()

    with Story(domain_for(seed, fail), strict=False, chaos=False) as story:
        story.clock(START)
        for sent, pause in rounds(seed):
            story.hold()
            for tank, command in sent:
                story.when(tank, command)
            story.advance(pause).release()
            while failures:
                story.failed(failures.pop())
            yield outcome(story.app)
        # A story may not end with work waiting.
        outage.over = True
        story.hold().release(retries=True)


def is_idle(app):
    """One look at the store, since the worker may arm a timer between two."""

    def look():
        due = [timer.at for timer in app.timers()] + [failure.next_at for failure in app.failures()]
        return app.get_lag().max_lag == 0 and all(time > app.clock.now() for time in due) and not ready()

    def ready():
        return list(storage.backlog.with_status("ready"))

    storage = runtime_of(app).environment.storage
    return storage.read(look)


@pytest.mark.long
@pytest.mark.parametrize("seed", range(12))
def test_the_worker_and_a_story_record_the_same_events(store, clock, seed):
    expected = list(told_by_a_story(seed))
    with App(domain_for(seed, Outage()), clock=clock, store=store) as app:
        for (sent, pause), told in zip(rounds(seed), expected, strict=True):
            for tank, command in sent:
                app.send(tank, command)
            clock.advance(pause)
            app.start(NEVER)
            wait_until(lambda: is_idle(app))
            app.stop()
            assert outcome(app) == told


def test_the_first_of_two_overdue_timers_cancels_the_second(boot, clock):
    @policy
    def cancel(event: Filled, ctx):
        ctx.unschedule(ctx.source, "second")

    with boot(cancel) as app:
        app.schedule(TANKS[0], Drip((1,)), after=MINUTE)
        app.schedule(TANKS[0], Drip((2,)), after=2 * MINUTE, command_id="second")
        clock.advance("1 hour")
        app.start(NEVER)
        wait_until(lambda: not app.timers())
        assert app.events() == [Filled(1)]
