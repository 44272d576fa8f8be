"""`story` prints a test that passes in a process of its own, and that checks something."""

import sqlite3
from collections import deque
from contextlib import closing
from datetime import datetime
from pathlib import Path
from uuid import UUID
from zoneinfo import ZoneInfo

import pytest

from bounda_core import ManualClock
from tests.cli import clinic
from tests.cli.clinic import Book, Booked, Note, Patient, Register, Slot, Urgency, Visit

SLOT = Slot(datetime(2025, 10, 26, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Oslo")), frozenset({3, 4}))
HEADER = "from bounda_core import *\nfrom tests.cli import clinic\n"


def booking(patient):
    return Book(Booked(patient, SLOT, Urgency.URGENT, {"it's \"\n": (1.5, float("inf"))}, UUID(int=7)))


def change(sql):
    with closing(sqlite3.connect("clinic.db")) as connection, connection:
        connection.execute(sql)


@pytest.fixture(autouse=True)
def app(bounda, monkeypatch):
    """The visit v-1 has been closed and billed, and v-2 is open."""
    monkeypatch.setenv("BOUNDA_APP", "tests.cli.clinic:app")
    with clinic.app(clock=ManualClock("2025-06-01T09:00:00.25Z")) as app:
        for name in ("ada", "bob"):
            app.send(Patient.ref(name), Register(name.title()))
        for visit, patient in (("v-1", "ada"), ("v-2", "bob")):
            app.send(Visit.ref(visit), booking(patient))
            app.clock.advance("13h")
            app.process_until_idle()
        clinic.paged.clear()
        yield app


@pytest.fixture
def run(pytester):
    def run(*sources, options=()):
        for number, source in enumerate(sources):
            Path(f"test_{number}.py").write_text(source, encoding="utf-8")
        return pytester.runpytest_subprocess("-W", "error", *options)

    return run


def test_events_of_timers_and_reactions_come_with_their_causes_and_the_state_is_checked(bounda, run):
    source = bounda("story", "Patient/ada")
    assert source.partition("\n\n")[2].splitlines() == [
        "from bounda_story import Story",
        "from tests.cli.clinic import Charged, Clinic, Fee, Pager, Patient, Registered",
        "",
        "instance = Patient.ref('ada')",
        "",
        "",
        "def test_patient_ada():",
        "    with Story(Clinic) as story:",
        "        story.stub(Pager)",
        "        story.clock('2025-06-01T09:00:00.250000Z')",
        "        story.given(instance, Registered(name='Ada'))",
        "        story.clock('2025-06-02T11:00:00.250000Z')",
        "        # Caused by bill on Closed (Visit/v-1)",
        "        story.given(instance, Charged(fee=Fee('12.50')))",
        "        assert story.app.state(instance) == 2",
    ]
    shorter = source.replace("story.given(instance, Charged", "(instance, Charged")
    run(source, shorter).assert_outcomes(passed=1, failed=1)


def test_a_projection_gets_the_other_instances_that_it_needs_and_no_reaction_runs(bounda, run):
    closed, open = bounda("story", "Visit/v-1"), bounda("story", "Visit/v-2")
    assert clinic.paged == []
    assert "story.given(Patient.ref('ada'), Registered(name='Ada'))" in closed
    assert "bob" not in closed
    assert "urgency=Urgency.URGENT" in closed
    # The token differs from one replay to the next.
    assert "story.state(instance, patient='ada', open=False)" in closed
    assert "command_id='close', context={Clerk: 'night shift'})" in open
    run(closed, open, options=["--bounda-chaos", "--bounda-store=sqlite"]).assert_outcomes(passed=2)


def test_a_pending_timer_is_armed_so_that_the_story_can_go_on(bounda, run):
    more = "        story.advance('1 day').then(instance, Closed('night shift', 'bob'))\n"
    more += "        story.then(Patient.ref('bob'), Charged(Fee('12.50')))\n"
    run(bounda("story", "Visit/v-2") + more + "from tests.cli.clinic import *\n").assert_outcomes(passed=1)


@pytest.mark.long
def test_an_old_event_and_one_that_has_no_plain_source_are_given_as_stored(bounda, app, run):
    app.send(Visit.ref("v-1"), Note(deque([SLOT])))
    change("""UPDATE events SET name = 'Admitted', data = '{"called":"Ada"}' WHERE position = 1""")
    source = bounda("story", "Visit/v-1")
    assert "# Reads as Registered(name='Ada')\n" in source
    assert "Stored('Admitted', {'called': 'Ada'}, version=1)" in source
    assert "Stored('Noted', {'lines': [{" in source
    run(source).assert_outcomes(passed=1)


@pytest.mark.long
def test_clocks_that_disagree_do_not_turn_the_story_back(bounda, run):
    with clinic.app(clock=ManualClock("2020-01-01T00:00:00Z")) as behind:
        behind.send(Patient.ref("ada"), Register("Ada L."))
    run(bounda("story", "Patient/ada")).assert_outcomes(passed=1)


@pytest.mark.long
def test_a_domain_with_no_name_to_import_is_made_of_its_parts(bounda, run):
    change("""UPDATE events SET name = 'Admitted', data = '{"called":"Ada"}' WHERE position = 1""")
    source = bounda("--app", "tests.cli.clinic:made_in_a_function", "story", "Patient/ada")
    assert "# Without local, which no module has at its top level.\n" in source
    assert "    policies=[close_later],\n" in source
    assert "    upcasters=[renamed],\n" in source
    run(source).assert_outcomes(passed=1)


def test_a_projection_that_fails_on_the_history_is_left_out_and_named(bounda, app, run):
    app.send(Visit.ref("v-3"), booking("nobody"))
    app.poll()
    source = bounda("story", "Visit/v-3")
    assert "# Without Agenda, which fails on these events with KeyError: 'Patient/nobody'\n" in source
    assert "# In the store, Agenda is failing on Booked with KeyError" in source
    run(source).assert_outcomes(passed=1)


def test_importing_a_module_that_opens_the_store_is_warned_of(bounda, pytester):
    pytester.makepyfile(shop=HEADER + "Own = Domain('Clinic', **clinic.PARTS)\napp = clinic.app(Own)")
    status, out, err = bounda.run("--app", "shop:app", "story", "Patient/ada")
    assert (status, "from shop import Own" in out) == (0, True)
    assert all("The test imports shop, which makes an App as it is imported" in text for text in (out, err))


LOCAL = """
from attrs import frozen

@frozen
class Added(Event): ...

@frozen
class Add(Command): ...

def made():
    Heap = Aggregate("Heap", initial=list)

    @Heap.decide
    def add(state, command: Add) -> Added:
        return Added()

    @Heap.evolve
    def added(state, event: Added):
        state.append(1)
        return state

    return Domain("Heaps", aggregates=[Heap], former=["Clinic", "Patient", "Visit"]), Heap

def app():
    domain, Heap = known or made()
    return App(domain, store=SQLiteStore("clinic.db"))

def fill():
    domain, Heap = made()
    with App(domain, store=SQLiteStore("clinic.db")) as app:
        app.send(Heap.ref("h"), Add())
"""


def test_an_aggregate_that_no_test_can_import_is_refused(bounda, pytester):
    pytester.makepyfile(heaps=HEADER + LOCAL + "known = None")
    exec(HEADER + LOCAL + "fill()", {})
    line = "bounda: No test could import Heap. Declare it at the top level of a module.\n"
    assert bounda.run("--app", "heaps:app", "story", "Heap/h") == (2, "", line)


def test_a_test_that_fails_is_printed_with_a_warning(bounda, pytester):
    pytester.makepyfile(heaps=HEADER + LOCAL + "known = Heaps, Heap = made()")
    exec(HEADER + LOCAL + "fill()", {})
    status, out, err = bounda.run("--app", "heaps:app", "story", "Heap/h")
    assert (status, "def test_heap_h():" in out) == (1, True)
    assert err.startswith("bounda: This test fails, and pytest will say more: StoryFailure: ")


def test_no_history_and_a_history_that_cannot_be_replayed_get_one_line(bounda):
    assert bounda.refuses("story", "Visit/v-9") == "Visit/v-9 has no events, so there is no story to tell."
    Path("evolve").touch()
    assert "Replaying Patient/ada raised ZeroDivisionError: no patients (at " in bounda.refuses("story", "Patient/ada")
