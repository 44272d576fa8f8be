"""`exhaust` gives no proof from a check that reads what a handler keeps in a global."""

from itertools import count

from bounda_core import policy
from bounda_story import Attempt, Race
from tests.lab import Fill, Filled, Siren, a, lab

from .scenes import failure_of

GREETED = []
SETTINGS = {"unwelcome": 2}
SERIALS = count()


@policy
def greet_if_first(event: Filled, ctx):
    next(SERIALS)
    if ctx.recorded.version == 1 and event.litres != SETTINGS["unwelcome"]:
        GREETED.append(event.litres)


def somebody_was_greeted(app):
    return bool(GREETED)


def race(given, check):
    attempts = [Attempt(a, Fill(litres)) for litres in (1, 2, 3, 4)]
    return Race(lab(greet_if_first), given=given, attempts=attempts, redeliveries=0, at_end=[check])


def test_a_global_that_a_handler_changes_and_a_check_reads_fails_the_race():
    """The check is false if Fill(2) comes first, but by then it would see the greetings of earlier orders."""
    message = str(failure_of(Race.exhaust, race(lambda story: GREETED.clear(), somebody_was_greeted)))
    assert message.startswith("a handler and a check share the global GREETED, which has changed during the search")
    assert "keep it in a fake that given provides" in message


def test_a_constant_that_both_read_and_a_counter_that_no_check_reads_are_fine():
    assert race(None, lambda app: Filled(SETTINGS["unwelcome"]) in app.events(a)).exhaust().complete


def test_so_is_a_global_that_a_fake_holds():
    def given(story):
        GREETED.clear()
        story.provide(Siren, GREETED)

    assert race(given, lambda app: len(GREETED) <= 2).exhaust().complete
