"""A rerun leaves no mark, and only a mutant can make it count as a kill."""

import re
import signal
from xml.etree import ElementTree

import pytest

from bounda_core import App, SQLiteStore
from bounda_story._mutate.reruns import Limits
from tests.lab import Filled, lab

RING = """
    @policy
    def ring(event: Filled, ctx):
        ctx[Bell].ring(ctx.source.id)
"""
IGNORED = {"ignore Filled": "survived"}
NOTICED = {"ignore Filled": "killed"}


def test_only_tests_that_reached_a_mutant_are_rerun_until_one_kills_it(mutate, project):
    run = mutate(
        """
        def note(name):
            with open("runs", "a") as file: file.write(name)

        def test_no_story(): note("n")
        def test_a_race(): note("r"); Race(Lab, attempts=[Attempt(a, Empty())]).exhaust()
        def test_reaching_nothing(story): note("q"); story.when(a, Empty())
        def test_killing(story): note("k"); story.given(a, Filled()).state(a, level=1)
        def test_killing_too(story): note("t"); story.given(a, Filled()).state(a, level=1)
        """
    )
    # The plain run, the survey, and the one mutant with its control.
    assert (project.path / "runs").read_text() == "nrqkt" + "qkt" + "kk"
    assert [mutant["stories"] for mutant in run.mutation["mutants"]] == [
        ["test_it.py::test_killing", "test_it.py::test_killing_too"]
    ]


@pytest.mark.parametrize("scope", ["function", "class", "module", "session"])
def test_a_fixture_that_a_rerun_has_used_kills_nothing(mutate, scope):
    run = mutate(
        RING
        + f"""
    @pytest.fixture(scope="{scope}")
    def bell(): return FakeBell()

    class TestIt:
        def test_it(self, story, bell):
            assert not hasattr(self, "used")
            self.used = True
            story.provide(Bell, bell).given(a, Fill())
            assert len(bell.rung) == 1
    """,
        parts="ring",
    )
    assert (run.of("filled"), run.of("ring")["call Bell.ring twice"], run.mutation["notes"]) == (IGNORED, "killed", [])


def test_a_session_fixture_is_kept_while_it_does_no_harm(mutate, project):
    mutate(
        """
        @pytest.fixture(scope="session")
        def server():
            with open("setups", "a") as file: file.write("+")
            yield
            with open("setups", "a") as file: file.write("-")

        def test_it(story, server): story.when(a, Fill()).then(a, Filled())
        """
    )
    assert (project.path / "setups").read_text() == "+-+-"


@pytest.mark.parametrize("scope", ["module", "session"])
def test_a_story_in_a_shared_fixture_gets_each_mutant_and_keeps_none(mutate, scope):
    run = mutate(
        f"""
        @pytest.fixture(scope="{scope}")
        def shared(): return Story(lab()).when(a, Fill(5))

        def test_it(shared): shared.then(a, Filled(5))
        """
    )
    assert (run.of("filled"), set(run.of("fill").values())) == (IGNORED, {"killed"})


@pytest.mark.parametrize("passes", [1, 2, 3])
def test_a_test_that_stops_passing_by_itself_kills_nothing_and_is_named(mutate, passes):
    run = mutate(
        f"""
        runs = []

        def test_worn_out(story):
            runs.append(story.given(a, Fill()))
            assert len(runs) <= {passes}

        def test_sound(story): story.given(a, Fill())
        """
    )
    assert {mutant["outcome"] for mutant in run.mutation["mutants"]} == {"survived"}
    assert "Left out: test_it.py::test_worn_out. Such a test does not pass when it is rerun by itself." in run.out


@pytest.mark.parametrize("waiting", ["story.advance('1s')", "pass"])
def test_a_test_that_loops_kills_the_mutant(mutate, monkeypatch, waiting):
    if waiting == "pass":
        monkeypatch.setattr(Limits, "beyond", lambda plain: Limits(1000, 0.5))
    handler = signal.getsignal(signal.SIGALRM)
    run = mutate(
        f"""
        def test_it(story):
            story.given(a, Filled())
            while not story.app.state(a).level: {waiting}
        """
    )
    assert run.of("filled") == NOTICED
    assert (signal.getsignal(signal.SIGALRM), signal.getitimer(signal.ITIMER_REAL)) == (handler, (0, 0))


@pytest.mark.parametrize(
    "test",
    [
        """
        import unittest
        class TestIt(unittest.TestCase):
            def test_it(self):
                with Story(lab()) as story, self.subTest():
                    self.assertEqual(story.given(a, Filled()).app.state(a).level, 1)
        """,
        """
        @pytest.fixture
        def checked(story):
            yield story
            assert story.app.state(a).level == 1
        def test_it(checked): checked.given(a, Filled())
        """,
        """
        import warnings
        @pytest.mark.filterwarnings("error")
        def test_it(story):
            if not story.given(a, Filled()).app.state(a).level: warnings.warn("dry")
        """,
        """
        @pytest.mark.flaky(reruns=2)
        def test_it(story): story.given(a, Filled()).state(a, level=1)
        """,
    ],
    ids=["unittest", "teardown", "warning", "flaky"],
)
def test_any_way_to_fail_kills_and_is_not_counted(mutate, test):
    run = mutate(test)
    assert (run.of("filled"), run.result.ret) == (NOTICED, 0)
    assert set(run.result.parseoutcomes()) <= {"passed", "subtests"}


@pytest.mark.long
def test_a_property_is_rerun_on_steady_examples_and_saves_no_failure(mutate, project):
    run = mutate(
        """
        from hypothesis import given, settings, strategies
        from hypothesis.database import DirectoryBasedExampleDatabase

        @settings(database=DirectoryBasedExampleDatabase("saved"), derandomize=False, max_examples=5)
        @given(strategies.integers(1, 50))
        def test_it(litres):
            with Story(lab()) as story:
                story.given(a, Filled(litres)).state(a, level=litres)
        """,
        run=project.runpytest_subprocess,
    )
    assert run.of("filled") == NOTICED
    assert [path for path in project.path.rglob("*") if path.is_file() and {"saved", "patches"} & {*path.parts}] == []


def test_an_app_of_the_tests_own_is_never_mutated(mutate):
    run = mutate(
        """
        def test_it(story, bounda_domain):
            story.given(a, Fill())
            with App(bounda_domain) as app:
                app.send(a, Fill())
                assert app.state(a).level == 1
        """
    )
    assert {mutant["outcome"] for mutant in run.mutation["mutants"]} == {"survived"}


def test_no_mutant_writes_to_a_store_that_lasts(mutate, project):
    run = mutate(
        """
        import tempfile

        def fill(path, litres):
            with Story(lab(), store=(store := SQLiteStore(path))) as story:
                story.given(a, Fill(litres))
            store.close()

        def test_lasting(): fill("kept.db", 1)
        def test_in_tmp_path(tmp_path): fill(tmp_path / "s.db", 2)
        def test_removed():
            with tempfile.TemporaryDirectory() as folder: fill(f"{folder}/s.db", 3)
        """
    )
    with App(lab(), store=(store := SQLiteStore(project.path / "kept.db"))) as app:
        assert app.events() == [Filled(1)]
    store.close()
    assert run.mutation["mutants"][0]["stories"] == ["test_it.py::test_in_tmp_path", "test_it.py::test_removed"]
    assert "Left out: test_it.py::test_lasting. Such a test keeps its store after the test" in run.out


@pytest.mark.parametrize(
    ("steps", "outcome"),
    [
        ("provide(Bell, RealBell()).given(a, Fill(5))", "survived"),
        ("stub(Bell, RealBell()).given(a, Fill(5))", "survived"),
        ("stub(Bell, RealBell()).when(a, Fill(5)).then(a, Filled(ANY))", "killed"),
    ],
)
def test_no_mutant_gets_to_a_provided_method_that_no_test_gets_to(mutate, project, steps, outcome):
    run = mutate(
        f"""
        class RealBell:
            def ring(self, tank): open("rung", "w").close()

        @policy
        def ring_if_much(event: Filled, ctx):
            if event.litres > 5: ctx[Bell].ring(ctx.source.id)

        def test_it(story): story.{steps}
        """,
        parts="ring_if_much",
    )
    assert not (project.path / "rung").exists()
    assert list(run.of("fill").values()) == [outcome]
    assert run.advice("litres=6").startswith("It was kept from calling Bell.ring") == (outcome == "survived")


def test_counts_hooks_junit_and_coverage_are_those_of_the_plain_run(mutate, project):
    project.makeconftest("def pytest_bounda_story_finished(): print('FINISHED')")
    source = """
        import warnings

        def test_it(story):
            warnings.warn("once")
            story.when(a, Fill(100)).then(a, Filled(100))

        @pytest.mark.xfail
        def test_known(story): story.given(a, Filled(), Empty()).state(a, level=9)
        """
    run = mutate(source, "-s", "--junitxml=junit.xml", "-W", "always")
    project.runpytest("--bounda-json=plain.json", "-W", "always")

    assert run.result.parseoutcomes() == {"passed": 1, "xfailed": 1, "warnings": 1}
    assert (run.out.count("FINISHED"), run.of("emptied"), run.mutation["notes"]) == (2, {}, [])
    assert len(ElementTree.parse(project.path / "junit.xml").findall(".//testcase")) == 2
    assert not (project.path / ".pytest_cache/v/cache/lastfailed").exists()
    assert re.sub(r'(?s),\n "mutation": \{.*?\n \}', "", (project.path / "report.json").read_text()) == (
        (project.path / "plain.json").read_text()
    )


@pytest.mark.parametrize(
    ("real", "use"),
    [
        ("reach", "ctx[Siren]()"),
        ("SimpleNamespace(bell=SimpleNamespace(ring=reach))", "ctx[Siren].bell.ring()"),
        ("SimpleNamespace(ring=reach)", "ctx[Siren].ring()"),
    ],
)
def test_nor_to_a_part_of_a_service_or_to_another_service_of_the_same_class(mutate, project, real, use):
    run = mutate(
        f"""
        from types import SimpleNamespace
        Log, Note = Service("Log", object), Service("Note", object)
        def reach(): open("reached", "w").close()

        @policy
        def ring_if_much(event: Filled, ctx):
            ctx[Log].ring(), ctx[Note]()
            if event.litres > 5: {use}

        def test_it(story):
            story.provide(Log, SimpleNamespace(ring=lambda: None)).provide(Note, lambda: None)
            story.provide(Siren, {real}).given(a, Fill(5))
        """,
        parts="ring_if_much",
    )
    assert not (project.path / "reached").exists()
    assert run.advice("litres=6").startswith("It was kept from calling Siren")


def test_a_handler_that_is_an_object_made_anew_for_each_test_is_mutated(mutate):
    run = mutate(
        """
        class Decide:
            def __call__(self, state, command: Fill) -> Filled: return Filled(command.litres)

        def test_it():
            Cup = Aggregate("Cup", initial=TankState)
            Cup.decide(Decide()), Cup.evolve(filled)
            with Story(Domain("Cups", aggregates=[Cup])) as story:
                story.when(Cup.ref("c"), Fill()).then(Cup.ref("c"), Filled())
        """
    )
    assert list(run.of("Decide").values()) == ["killed"]


def test_the_timer_of_pytest_timeout_is_not_set_for_a_mutant(mutate, project):
    project.makeconftest(
        """
        import pytest

        class Hooks:
            @pytest.hookspec(firstresult=True)
            def pytest_timeout_set_timer(item, settings): ...

        def pytest_addhooks(pluginmanager):
            if not pluginmanager.has_plugin("timeout"): pluginmanager.add_hookspecs(Hooks)

        def pytest_runtest_setup(item): item.config.hook.pytest_timeout_set_timer(item=item, settings=None)

        def pytest_timeout_set_timer():
            with open("timers", "a") as file: file.write("t")
            return True
        """
    )
    run = mutate("def test_it(story): story.given(a, Filled()).state(a, level=1)")
    # The plain run and the survey.
    assert (run.of("filled"), (project.path / "timers").read_text()) == (NOTICED, "tt")


def test_a_kill_in_one_domain_does_not_cover_what_a_factory_made_for_another(mutate):
    run = mutate(
        """
        def domain(after):
            def arm(event: Filled, ctx): ctx.schedule(a, Empty(), after=after)
            return Domain(after, aggregates=[Tank], policies=[policy(arm)])

        def test_minding(): Story(domain("1h")).given(a, Fill()).scheduled(a, (Empty(), START + HOUR))
        def test_not_minding(): Story(domain("2h")).given(a, Fill())
        """
    )
    mutants = run.mutation["mutants"]
    assert {m["domain"]: m["outcome"] for m in mutants if m["kind"] == "late"} == {"1h": "killed", "2h": "survived"}
    assert [m["handler"] for m in mutants].count("filled") == 1


def test_a_test_that_no_proxy_will_do_for_is_named_with_that_reason(mutate):
    run = mutate(
        """
        import json

        @policy
        def dump(event: Filled, ctx): json.dumps(ctx[Siren])

        def test_it(story): story.provide(Siren, {}).given(a, Fill())
        """,
        parts="dump",
    )
    assert "Left out: test_it.py::test_it. Such a test needs the very object that it provides" in run.out
