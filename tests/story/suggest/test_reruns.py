"""Which tests `--bounda-suggest` starts from, and what it leaves alone."""

import pytest

from bounda_story._suggest import search
from bounda_story._suggest.writing import Writer

FILLS = """
def test_fills(story):
    story.when(a, Fill(5)).then(a, Filled(5))
"""
REAL_BELL = """
class RealBell:
    def ring(self, litres, key=""):
        with open("calls.txt", "a") as log:
            print("ring", litres, file=log)

    def _smash(self):
        open("smashed.txt", "w").close()

@policy
def on_filled(event: Filled, ctx):
    ctx[Bell].ring(event.litres)

@policy
def on_emptied(event: Emptied, ctx):
    ctx[Bell].{call}

def test_it(story):
    story.provide(Bell, RealBell()).when(a, Fill(5)).then(a, Filled(5))
"""


def test_a_provided_service_gets_no_call_that_no_story_made(suggest, project):
    suggested = suggest(REAL_BELL.format(call="ring(-1)"), parts="on_filled, on_emptied, empty_in_an_hour")
    assert set((project.path / "calls.txt").read_text().splitlines()) == {"ring 5"}
    assert suggested.steps("on_emptied <- Emptied")[1:] == [
        "story.stub(Bell)",
        "story.advance('1 hour')",
        "story.then(a, Emptied(litres=5))",
        "story.called(Bell, call.ring(litres=-1, key=''))",
    ]


def test_nor_does_it_get_one_of_a_private_method(suggest, project):
    suggested = suggest(REAL_BELL.format(call="_smash()"), parts="on_filled, on_emptied, empty_in_an_hour")
    assert not (project.path / "smashed.txt").exists()
    assert "on_emptied <- Emptied" not in suggested.found


def test_a_service_that_the_story_lacks_is_stubbed_and_no_crash(suggest):
    suggested = suggest(
        FILLS + "@policy\ndef ring(event: Emptied, ctx): ctx[Bell].ring(1)", parts="ring, empty_in_an_hour"
    )
    assert "story.stub(Bell)" in suggested.steps("ring <- Emptied")
    assert suggested.search["crashes"] == []


def test_a_red_run_is_not_searched(suggest):
    suggested = suggest(FILLS + "def test_red(): assert False")
    assert (suggested.result.ret, suggested.found) == (1, {})
    assert "nothing was searched, because the run is not green" in suggested.out


def test_the_steps_of_fixtures_are_always_kept_and_parameters_are_named(suggest):
    source = """
    @pytest.fixture
    def story(story):
        return story.given(b, Fill()).given(b, Fill())

    @pytest.mark.parametrize("litres", [1, 100])
    def test_it(story, litres):
        story.given(a, Fill(litres))
    """
    suggested = suggest(source)
    assert {(it["test"], it["keep"]) for it in suggested.found.values()} == {("test_it.py::test_it[1]", 2)}
    suggested.result.assert_outcomes(passed=2)


def test_each_domain_is_searched_from_its_own_story_of_a_test(suggest):
    source = """
    def test_it():
        with Story(lab()) as story:
            story.given(a, Fill())
        with Story(lab(empty_in_an_hour)) as story:
            story.given(a, Fill())
    """
    suggested = suggest(source)
    overflows = [it for it in suggested.document["suggestions"] if it["outcome"] == "Fill -> Overflow"]
    assert [(it["domain"], it["story"]) for it in overflows] == [("Lab", 1), ("Lab (2)", 2)]
    assert "Keep story 2's first step" in suggested.out


def test_a_scenario_serves_when_no_test_does(suggest, project):
    project.makefile(
        ".feature",
        tanks='Feature: Tanks\n Scenario: Fills\n  When tank "a" is sent fill\n  Then tank "a" records filled',
    )
    suggested = suggest("")
    assert suggested.found["Fill -> Overflow"]["test"] == "tanks.feature::Fills"
    assert "add sentences for these steps" in suggested.out


def test_a_story_that_is_not_strict_lends_its_commands_but_is_not_copied(suggest):
    source = "@pytest.mark.bounda(strict=False)\ndef test_lenient(story): story.when(a, Drip())" + FILLS
    assert suggest(source).found["Drip -> Filled"]["test"] == "test_it.py::test_fills"


def test_a_test_that_cannot_be_rerun_is_named(suggest):
    source = "runs = []\ndef test_once(story):\n    runs.append(story.given(a, Drip()))\n    assert len(runs) == 1"
    suggested = suggest(source + FILLS)
    assert "Left out: test_it.py::test_once. Such a test does not pass when it is rerun" in suggested.out
    assert "Fill -> Overflow" in suggested.found


def test_steps_that_do_not_pass_as_they_are_written_are_not_suggested(suggest, monkeypatch):
    write = Writer.write
    monkeypatch.setattr(Writer, "write", lambda *arguments: write(*arguments).replace("room=", "room=1 + "))
    suggested = suggest("def test_it(story): story.given(a, Fill())")
    assert set(suggested.found) == {"Fill -> Filled"}


def test_a_search_that_runs_out_of_time_says_so(suggest, monkeypatch):
    monkeypatch.setattr(search, "MOST_SECONDS", -1)
    assert "because its tests are slow to rerun" in suggest(FILLS).out


def test_an_interrupted_search_changes_no_exit_status(suggest):
    suggested = suggest(
        "@policy\ndef stop(event: Emptied): raise KeyboardInterrupt" + FILLS, parts="stop, empty_in_an_hour"
    )
    assert suggested.result.ret == 0
    assert "The search was interrupted" in suggested.out


def test_another_store_chaos_and_mutation_change_nothing(suggest):
    others = suggest(FILLS, "--bounda-store=sqlite", "--bounda-chaos", "--bounda-mutate", parts="empty_in_an_hour")
    assert others.found == suggest(FILLS, parts="empty_in_an_hour").found != {}
    assert others.document["mutation"]["mutants"]


@pytest.mark.long
def test_xdist_changes_nothing(suggest, project):
    project.makeconftest("from bounda_story._suggest import search\nsearch.MOST_RERUNS = 60")
    assert suggest(FILLS, "-n", "1", run=project.runpytest_subprocess).found == suggest(FILLS).found != {}


def test_a_test_is_taken_over_in_an_event_loop_and_in_a_unittest_case(suggest):
    source = """
    import asyncio, unittest

    def test_in_a_loop(story):
        async def tell():
            story.given(a, Fill(100))
        asyncio.run(tell())

    class Case(unittest.TestCase):
        def test_it(self):
            with Story(lab(empty_in_an_hour)) as story:
                story.given(a, Fill())
    """
    suggested = suggest(source)
    assert suggested.found["Empty -> Emptied"]["test"] == "test_it.py::Case::test_it"
    assert any(it["test"].endswith("test_in_a_loop") and it["keep"] for it in suggested.document["suggestions"])
