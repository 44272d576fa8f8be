"""Domains and checks for simulations. They stand at the top of a module, so that counterexamples can name them."""

import pytest
from attrs import frozen

from bounda_core import Aggregate, Command, Domain, Event, Retry, Service, policy
from bounda_story import RaceFailure, Simulation
from tests.lab import Fill, Filled, Tank, a, b, lab


def failure_of(simulation, runs=300, seed=1):
    with pytest.raises(RaceFailure) as raised:
        simulation.run(runs, seed=seed)
    return raised.value


def steps_of(failure):
    """The lines of its story, without what opens that."""
    return [line.strip() for line in failure.story.partition(" as story:\n")[2].splitlines()]


def two_tanks(story):
    story.given(a, Filled(60)).given(b, Filled(35))


@frozen
class Noted(Event):
    pass


def taking(cls, **options):
    """A domain that accepts every command of this class, and the list of those that it has decided."""
    Box = Aggregate("Box", initial=int)
    seen = []

    @Box.decide
    def take(state, command: cls) -> Noted:
        seen.append(command)
        return Noted()

    @Box.evolve
    def noted(state, event: Noted):
        return state + 1

    return Domain("Boxes", aggregates=[Box], **options), seen


def command_with(annotation):
    return frozen(type("Put", (Command,), {"__annotations__": {"value": annotation}, "__module__": __name__}))


def made_up(annotation, values=None, runs=15):
    """The values that a simulation draws for a field with this annotation."""
    cls = command_with(annotation)
    domain, seen = taking(cls)
    Simulation(domain, commands=[cls], values=values).run(runs, seed=1)
    return [command.value for command in seen]


class Meter:
    """Like a real one, it counts each key once."""

    def __init__(self):
        self.readings = {}

    def report(self, litres, key):
        self.readings.setdefault(key, litres)


Meters = Service("Meters", Meter)
THRICE = Retry(attempts=3, wait="1 minute", on=TimeoutError)


def a_meter(story):
    story.provide(Meters, Meter())


def each_fill_is_reported_once(app):
    return sorted(app.services[Meters].readings.values()) == sorted(event.litres for event in app.events())


@policy(retry=THRICE, lane="meters")
def report(event: Filled, ctx):
    ctx[Meters].report(event.litres, ctx.idempotency_key)


@policy(name="report", retry=THRICE, lane="meters")
def report_with_a_fresh_key(event: Filled, ctx):
    ctx[Meters].report(event.litres, f"{ctx.idempotency_key}/{ctx.attempt}")


@policy(name="report", retry=THRICE, lane="meters")
def report_or_give_up(event: Filled, ctx):
    try:
        ctx[Meters].report(event.litres, ctx.idempotency_key)
    except TimeoutError:
        if not ctx.last_attempt:
            raise


Metered, FreshKey, GivingUp = lab(report), lab(report_with_a_fresh_key), lab(report_or_give_up)


def metering(domain, **options):
    options = {"at_rest": [each_fill_is_reported_once], "at_end": [each_fill_is_reported_once], **options}
    return Simulation(domain, commands=[Fill], given=a_meter, values={Tank: ["a", "b"]}, **options)
