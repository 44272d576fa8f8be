"""Races that belong to no one test."""

import json

import pytest

RACE = "Race(Lab, attempts=[Attempt(a, Empty())])"
UNRUN = "a race was built and never run, so it checked nothing"
ONE_RUN_OF_TWO = f"""
    used = {RACE}
    forgotten = {RACE}

    def test_used(): used.exhaust()
    def test_other(): ...
"""
ALL_RUN = f"""
    race = {RACE}

    def test_race(): race.exhaust()
    def test_other(): ...
"""

with_and_without_xdist = pytest.mark.parametrize("workers", ["-n0", "-n2"])


def assert_fails_at(result, place):
    assert result.ret == pytest.ExitCode.TESTS_FAILED
    assert [line for line in result.outlines if UNRUN in line] == [f"{place}: {UNRUN}"]


def assert_only_warns(result, status=pytest.ExitCode.OK):
    assert result.ret == status
    result.stdout.fnmatch_lines([f"*PytestWarning: {UNRUN}. Its test may be one that was left out*"])
    result.stdout.no_fnmatch_line("*races that never ran*")


@pytest.mark.long
@with_and_without_xdist
def test_one_that_no_test_runs_fails_the_run_and_is_in_the_report(project, workers):
    project.write(ONE_RUN_OF_TWO)
    result = project.runpytest(workers, "--bounda-json=report.json")
    assert_fails_at(result, "test_it.py:3")
    result.stdout.fnmatch_lines(["hint: call its explore(), exhaust() or play(data) in a test"])
    races = json.loads((project.path / "report.json").read_text())["races"]
    assert [(race["outcome"], race["search"]) for race in races] == [("passed", "exhaust"), ("failed", "none")]


@pytest.mark.long
@with_and_without_xdist
def test_it_is_enough_that_one_test_runs_it(project, workers):
    project.write(f"""
        race = {RACE}

        @pytest.fixture(scope="module")
        def shared(): return {RACE}

        @pytest.mark.parametrize("each", [{RACE} for _ in range(3)])
        def test_each(each, shared): each.exhaust()

        def test_race(): race.exhaust()
        def test_shared(shared): shared.exhaust()
    """)
    result = project.runpytest(workers)
    assert (result.ret, UNRUN in result.stdout.str()) == (pytest.ExitCode.OK, False)


@pytest.mark.parametrize(
    ("name", "source", "line"),
    [
        ("conftest", f"race = {RACE}", 2),
        ("test_no_tests", f"race = {RACE}", 2),
        ("test_class", f"class TestIt:\n    race = {RACE}", 3),
        ("test_helper", f"def build(): return {RACE}\nrace = build()", 3),
        ("test_loop", f"races = [{RACE} for _ in range(2)]\ndef test_it(): races[0].exhaust()", 2),
        ("test_fixture", f"@pytest.fixture(scope='session')\ndef race(): return {RACE}\ndef test_it(race): ...", 3),
    ],
)
def test_wherever_it_was_built(project, name, source, line):
    project.write("def test_it(): ...")
    project.write(source, name=name)
    assert_fails_at(project.runpytest(), f"{name}.py:{line}")


def test_one_in_a_module_that_a_test_imports_may_be_run_by_a_later_test(project):
    project.write(f"race = {RACE}", name="races")
    project.write("""
        def test_first(): import races
        def test_second(): import races; races.race.exhaust()
    """)
    assert project.runpytest().ret == pytest.ExitCode.OK


@pytest.mark.long
@pytest.mark.parametrize(
    "arguments",
    [
        ["-k", "other"],
        ["-k", "other", "-n2"],
        ["-k", "other", "-Werror::pytest.PytestWarning"],
        ["--deselect=test_it.py::test_race"],
        ["test_it.py::test_other"],
    ],
    ids=" ".join,
)
def test_a_run_that_leaves_tests_out_only_warns(project, arguments):
    project.write(ALL_RUN)
    assert_only_warns(project.runpytest(*arguments))


@pytest.mark.long
@with_and_without_xdist
@pytest.mark.parametrize(("first", "status"), [("pytest.skip()", 0), ("pytest.xfail()", 0), ("1 / 0", 1)])
def test_a_test_that_did_not_finish_may_have_been_about_to_run_it(project, workers, first, status):
    project.write(ALL_RUN.replace("race.exhaust()", f"{first}; race.exhaust()"))
    assert_only_warns(project.runpytest(workers), status)


def test_a_run_of_one_file_answers_for_that_files_races_only(project):
    project.write(f"race = {RACE}", name="races")
    project.write("import races\ndef test_it(): races.race.exhaust()", name="test_runs_it")
    project.write("import races\ndef test_it(): ...", name="test_imports_it")
    project.write(ONE_RUN_OF_TWO)
    assert_only_warns(project.runpytest("test_imports_it.py"))
    assert_fails_at(project.runpytest("test_it.py"), "test_it.py:3")


@pytest.mark.parametrize("option", ["--collect-only", "--setup-only", "--setup-plan", "--fixtures", "--cache-show"])
def test_a_run_that_calls_no_test_says_nothing(project, option):
    project.write(f"race = {RACE}", name="conftest")
    project.write(ALL_RUN)
    result = project.runpytest(option)
    assert (result.ret, UNRUN in result.stdout.str()) == (pytest.ExitCode.OK, False)
