"""Under pytest-rerunfailures. Its older versions drop the last report of a failed attempt, and newer ones send it."""

import pytest

FLAKY_RACE = """
    attempts = []

    def test_it():
        attempts.append(None)
        check = lambda app: len(attempts) >= {passes_on}
        Race(Lab, attempts=[Attempt(a, Empty())], always=[check]).exhaust()
"""

with_and_without_xdist = pytest.mark.parametrize("workers", ["-n0", "-n2"])


def outcomes(entries):
    return [entry["outcome"] for entry in entries]


@pytest.mark.long
@with_and_without_xdist
@pytest.mark.parametrize(("passes_on", "outcome"), [(2, "passed"), (9, "failed")])
def test_a_race_is_reported_once_as_its_last_attempt_ended(project, json_of, workers, passes_on, outcome):
    project.write(FLAKY_RACE.format(passes_on=passes_on))
    [race] = json_of("--reruns=2", workers)["races"]
    assert (race["outcome"], bool(race["message"])) == (outcome, outcome == "failed")


@pytest.mark.long
@with_and_without_xdist
def test_only_the_last_attempt_of_a_story_counts(project, json_of, workers):
    project.write("""
        attempts = []

        def test_it(story):
            attempts.append(None)
            if len(attempts) == 1:
                story.when(a, Fill()).then(a, Filled())
                raise OSError
            story.when(a, Empty())
    """)
    report = json_of("--reruns=1", workers)
    assert (outcomes(report["stories"]), report["coverage"]["covered"]) == (["passed"], ["Empty -> nothing"])


def test_a_domain_is_known_even_if_the_report_that_declared_it_was_dropped(project, json_of):
    project.makeconftest("""
        from _pytest.runner import runtestprotocol

        def pytest_runtest_protocol(item, nextitem):
            for log in (False, True):
                item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
                runtestprotocol(item, log=log, nextitem=item.parent)
            return True
    """)
    project.write("def test_it(story): story.when(a, Empty())")
    assert json_of()["coverage"]["covered"] == ["Empty -> nothing"]


def test_what_a_failed_setup_left_open_does_not_fail_the_rerun(project):
    project.write("""
        attempts = []

        @pytest.fixture
        def race():
            attempts.append(Race(Lab, attempts=[Attempt(a, Empty())]))
            assert len(attempts) > 1
            return attempts[-1]

        def test_it(race): race.exhaust()
    """)
    assert project.runpytest("--reruns=1").parseoutcomes() == {"passed": 1, "rerun": 1}


def test_a_race_that_is_never_run_fails_every_attempt(project, json_of):
    project.write("def test_it(): Race(Lab, attempts=[Attempt(a, Empty())])")
    assert outcomes(json_of("--reruns=1")["races"]) == ["failed"]


def test_a_shared_race_that_failed_does_not_pass_by_being_left_out_of_the_rerun(project):
    project.write("""
        races = [Race(Lab, attempts=[Attempt(a, Empty())], always=[lambda app: False])]

        def test_it():
            while races:
                races.pop().exhaust()
    """)
    result = project.runpytest("--reruns=1")
    assert result.ret == pytest.ExitCode.TESTS_FAILED
    result.stdout.fnmatch_lines(["test_it.py:2: a race was built and never run*"])


def test_a_rerun_of_the_last_test_does_not_excuse_what_an_earlier_one_left_in_a_shared_story(project):
    project.write("""
        @pytest.fixture(scope="module")
        def shared(): return Story(Lab)

        def test_first(shared): shared.when(a, Fill())
        def test_last(shared): ...
    """)
    result = project.runpytest("--reruns=1")
    assert result.ret == pytest.ExitCode.TESTS_FAILED
    result.stdout.fnmatch_lines(["*an event was recorded that no then checked*"])
