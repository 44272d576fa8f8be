"""History as an earlier release stored it."""

import json
from decimal import Decimal

import pytest

from bounda_core import SQLiteStore, upcast
from bounda_story import Stored, Story
from tests.core.changing.test_upcasters import Pour, Poured, in_millilitres, later
from tests.core.stores.test_file import run_sql
from tests.lab import raises

from .told import failure_of, heading_of

Later, tank = later()
OLD = Stored("Filled", {"litres": 2})


@pytest.mark.parametrize("chaos", [False, True])
def test_each_version_is_history_among_other_events(store, chaos):
    newer = Stored("Poured", {"millilitres": 1}, version=2), Stored("Poured", {"millilitres": 3, "liquid": "tea"}, 3)
    with Story(Later, store=store, chaos=chaos) as story:
        story.given(tank, OLD, Poured(5, "milk"), *newer).restart()
        assert [event.liquid for event in story.app.events(tank)] == ["water", "milk", "water", "tea"]
        story.when(tank, Pour(1)).then(tank, Poured(1, "oil"))
        assert story.app.state(tank) == 2010


def test_a_file_holds_it_as_it_was_stored(tmp_path):
    with Story(Later, store=(store := SQLiteStore(tmp_path / "s.db"))) as story:
        story.given(tank, OLD)
    store.close()
    assert run_sql(tmp_path / "s.db", "SELECT name, data FROM events") == [("Filled", '{"litres":2}')]


def test_the_timeline_shows_what_it_reads_as():
    text = str(failure_of(lambda story: story.given(tank, OLD).then(tank, Poured(1, "oil")), Later))
    assert "Tank/a  Stored('Filled', {'litres': 2}, version=1)" in text
    assert "Filled v1 reads as Poured(millilitres=2000, liquid='water')" in text


@pytest.mark.parametrize(
    ("stored", "reads"),
    [
        (Stored("Poured", {}, version=1), "Filled v1, Poured v2, Poured v3"),
        (Stored("Poured", {}, version=4), "Filled v1, Poured v2, Poured v3"),
        (Stored("Filled", {}, version=2), "Filled v1"),
        (Stored("Fill", {}), "Filled v1, Poured v2, Poured v3"),
    ],
)
def test_one_that_no_upcaster_reads_lists_what_is_read(stored, reads):
    headline, known, hint = heading_of(lambda story: story.given(tank, stored), Later)
    assert f"Tank has no event that was stored as {stored.name} v{stored.version}, and no upcaster reads" in headline
    assert (known, f"@upcast(SomeEvent, version={stored.version}" in hint) == (f"it reads {reads}", True)


def test_one_that_an_upcaster_fails_on_shows_the_error_and_stores_nothing(store):
    domain, tank = later([in_millilitres, upcast(Poured, version=2)(lambda data: data["liquid"])])
    failure = failure_of(lambda story: story.given(tank, OLD), domain, store=store)
    assert "Stored('Filled', {'litres': 2}, version=1) cannot be read" in str(failure)
    assert "which takes Poured from version 2 to version 3, raised KeyError: 'liquid'" in str(failure)
    assert isinstance(failure.__cause__, KeyError)
    with Story(domain, store=store) as story:
        assert story.app.events() == []


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((Poured, {}), TypeError, "the name that the event was stored under, in quotes"),
        (("Poured", Poured(1, "")), TypeError, "the fields of Poured as a dict"),
        (("Poured", {"price": Decimal(1)}), TypeError, "a Decimal or a UUID as text"),
        (("Poured", {}, 0), ValueError, "counts from 1"),
    ],
)
def test_a_mistake_in_it_is_named(arguments, error, message):
    with raises(error, message):
        Stored(*arguments)


@pytest.mark.parametrize(
    ("stored", "missed"),
    [
        ("Stored('Filled', {'litres': 1})", []),
        ("Stored('Poured', {'millilitres': 1}, 2)", ["in_millilitres <- Filled v1"]),
        ("Poured(1, 'tea')", ["in_millilitres <- Filled v1", "of_water <- Poured v2"]),
    ],
)
def test_it_covers_the_upcasters_that_it_goes_through(project, stored, missed):
    project.write(f"""
        from tests.core.changing.test_upcasters import Poured, later

        def test_it():
            domain, tank = later()
            with Story(domain) as story:
                story.given(tank, {stored})
    """)
    project.runpytest("--bounda-json=r.json", "--bounda-html=r.html").assert_outcomes(passed=1)
    coverage = json.loads((project.path / "r.json").read_text())["coverage"]
    assert ([label for label in coverage["missed"] if "<-" in label], len(coverage["covered"])) == (
        missed,
        2 - len(missed),
    )
