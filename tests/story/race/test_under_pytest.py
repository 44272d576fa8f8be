import json

import pytest

from bounda_story._race import tally
from bounda_story._scope import scopes

from .scenes import top_up

RACES = """
    from tests.story.race.scenes import never_refilled, top_up

    def test_sound():
        assert top_up(reaches=[Overflow]).explore().runs == 100

    def test_broken():
        top_up(always=[never_refilled]).explore()

    def test_broken_too():
        top_up(at_end=[never_refilled]).explore()
"""


@pytest.mark.long
def test_races_run_under_xdist_and_the_ci_profile(project, monkeypatch):
    monkeypatch.setenv("CI", "true")
    project.write(RACES)
    result = project.runpytest_subprocess("-n2", "--bounda-chaos", "--bounda-store=sqlite", "-Werror")
    result.assert_outcomes(passed=1, failed=2)
    result.stdout.fnmatch_lines(["E*To replay it, paste this into a test:"])
    result.stdout.no_re_match_line(".*(bounda_story|hypothesis)/")


@pytest.mark.long
def test_each_race_has_its_own_key_in_the_example_database(project):
    conftest = """
        from hypothesis import Phase, settings
        from hypothesis.database import DirectoryBasedExampleDatabase

        database = DirectoryBasedExampleDatabase("examples")
        settings.register_profile("mine", derandomize=False, database=database, phases={})
        settings.load_profile("mine")
    """
    project.makeconftest(conftest.format("[Phase.reuse, Phase.generate]"))
    project.write(RACES)
    project.runpytest_subprocess().assert_outcomes(passed=1, failed=2)
    assert len([key for key in (project.path / "examples").iterdir() if any(key.iterdir())]) >= 2
    # With nothing generated, only the saved example can fail.
    project.makeconftest(conftest.format("[Phase.reuse]"))
    result = project.runpytest_subprocess()
    result.stdout.fnmatch_lines(["E*never_refilled failed after*", "E*never_refilled failed at*"])
    assert "passed" not in result.parseoutcomes()


def test_a_failure_shows_the_handlers_frame_and_nothing_of_ours(project):
    project.write("""
        from tests.story.race.scenes import careless_cancel, top_up

        def test_it():
            top_up(lab(empty_in_an_hour, careless_cancel)).exhaust()
    """)
    result = project.runpytest()
    result.stdout.fnmatch_lines(['>       ctx.unschedule(a, "empty")', "E*bounda_core.AlreadyExecuted: *"])
    result.stdout.no_re_match_line(r".*bounda_(story|core)(/|\._)")


def test_a_race_that_is_never_run_fails_where_it_was_built(project):
    project.write("""
        def test_it():
            Race(Lab, attempts=[Attempt(a, Fill())]).explore
    """)
    result = project.runpytest()
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["E*a race was built and never run*", "test_it.py:3: RaceFailure"])


@pytest.mark.long
def test_explore_works_inside_a_hypothesis_test(project):
    project.write("""
        from hypothesis import given, settings, strategies as st
        from tests.story.race.scenes import never_refilled, top_up

        @settings(max_examples=3, deadline=None)
        @given(st.integers(1, 40))
        def test_sound(litres):
            race = top_up(attempts=[Attempt(a, Fill(litres))])
            assert (race.explore().runs, race.explore(max_examples=5).runs) == (100, 5)

        @settings(deadline=None)
        @given(st.integers(48, 52))
        def test_broken(litres):
            top_up(attempts=[Attempt(a, Fill(litres))], always=[never_refilled]).explore(max_examples=20)
    """)
    result = project.runpytest_subprocess("--bounda-json=report.json")
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(["E*never_refilled failed after a move", "E*To replay it*", "E*litres=50,"])
    sound, broken = json.loads((project.path / "report.json").read_text())["races"]
    assert (sound["outcome"], sound["runs"], broken["outcome"]) == ("passed", 3 * 105, "failed")


def test_a_long_search_shows_progress_and_clears_it(monkeypatch):
    lines = []
    monkeypatch.setattr(scopes[-1], "show_progress", lines.append)
    top_up().exhaust()
    assert lines == []
    monkeypatch.setattr(tally, "_QUIET_SECONDS", 0)
    top_up().exhaust()
    assert (lines[0].startswith(" racing: 0 runs, "), lines[-1]) == (True, "")
