"""Subscribers whose annotation names a class that events derive from."""

from attrs import frozen

from bounda_core import Aggregate, Command, Event, ProcessManager, Projection, policy
from tests.lab import Drip, a

from .support import THRICE


@frozen
class Ring(Command):
    pass


@frozen
class Noise(Event):
    pass


@frozen
class Rang(Noise):
    pass


@frozen
class RangLoudly(Rang):
    pass


Bell = Aggregate("Bell", initial=int)
bell = Bell.ref("b")


@Bell.decide
def ring(state, command: Ring) -> list[Rang | RangLoudly]:
    return [Rang(), RangLoudly()]


@Bell.evolve
def rang(state, event: Rang | RangLoudly):
    return state


def test_every_kind_of_subscriber_gets_each_subclass_once(boot):
    heard, projection, manager = [], Projection("Heard", row=int), ProcessManager("Ear", initial=int)

    @projection.on
    def note(rows, event: Noise):
        heard.append(("projection", event))

    @policy
    def listen(event: Noise | Rang | RangLoudly):
        heard.append(("policy", event))

    @manager.on
    def hear(state, event: Rang):
        heard.append(("process", event))
        return state

    app = boot(Bell, projection, listen, manager)
    app.send(bell, Ring())
    app.process_until_idle()
    assert heard == [(kind, event) for kind in ("projection", "policy", "process") for event in (Rang(), RangLoudly())]


def test_a_handler_of_a_base_class_never_takes_the_key_of_one_that_names_the_very_class(boot, clock):
    keys, manager = [], ProcessManager("Ear", initial=int, retry=THRICE)

    @manager.on
    def any_noise(state, event: Noise, ctx):
        ctx.send(a, Drip())
        if ctx.attempt == 1:
            raise OSError
        keys.append(("any", ctx.idempotency_key))
        return state

    @manager.on
    def loud(state, event: RangLoudly, ctx):
        ctx.send(a, Drip())
        keys.append(("loud", ctx.idempotency_key))
        return state

    app = boot(Bell, manager)
    app.send(bell, Ring())
    for _ in range(3):
        app.process_until_idle()
        clock.advance("1 minute")
    assert ([name for name, _ in keys], len({key for _, key in keys})) == (["any", "any", "loud"], 3)
    ids = [recorded.command_id.partition(":send")[0] for recorded in app.history(a)]
    assert ids == ["Ear:Bell/b@1", "Ear#2:Bell/b@2", "Ear:Bell/b@2"]
    assert app.state(a).level == 3
