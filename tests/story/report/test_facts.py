"""What is reported and what counts, as the JSON has it."""

from xml.etree import ElementTree

import pytest

ONE_STORY = "def test_it(story): story.when(a, Fill()).then(a, Filled())"


def test_each_story_and_race_has_an_entry_with_pytests_outcome(suite, json_of):
    report = json_of()
    assert (report["version"], report["interrupted"]) == (1, False)
    assert [(story["id"], story["outcome"]) for story in report["stories"]] == [
        ("test_it.py::test_a_tank_fills", "passed"),
        ("test_it.py::test_a_wrong_amount", "failed"),
        ("test_it.py::test_later", "skipped"),
        ("test_it.py::test_lenient", "passed"),
    ]
    assert report["stories"][1]["steps"][1] == {
        "number": 2,
        "kind": "then",
        "text": "Tank/a  Filled(litres=2)",
        "outcome": "failed",
        "blamed": True,
        "at": "2026-01-01T00:00:00Z",
        "effects": [],
    }
    assert [(race["outcome"], race["runs"], race["complete"]) for race in report["races"]] == [
        ("passed", 1, True),
        ("failed", 0, False),
    ]
    assert "assert stays_dry(story.app)" in report["races"][1]["story"]


def test_only_what_a_passing_strict_story_checked_is_covered(suite, json_of):
    coverage = json_of()["coverage"]
    assert coverage["covered"] == ["Fill -> Filled", "Intake <- Filled", "empty_in_an_hour <- Filled"]
    assert coverage["missed"] == [
        "Fill -> Overflow",
        "Drip -> Filled",
        "Empty -> Emptied",
        "Empty -> nothing",
        "Inspect -> Inspected",
    ]
    assert coverage["percent"] == 37.5
    assert coverage["domains"][0]["shown_by"] == {
        label: ["test_it.py::test_a_tank_fills"] for label in coverage["covered"]
    }


def test_timers_count_but_a_failed_handler_or_an_event_passed_over_does_not(project, json_of):
    project.write("""
        Audit = ProcessManager("Audit", initial=int)

        @Audit.on(starts=False)
        def note(state, event: Emptied): return state

        def test_it():
            with Story(lab(empty_in_an_hour, sound_the_siren, Audit)) as story:
                story.given(a, Fill()).advance("1 hour").then(a, Emptied(1)).failed(NotProvided)
    """)
    assert json_of()["coverage"]["covered"] == ["Empty -> Emptied"]


def test_a_test_that_fails_after_its_story_covers_nothing(project, json_of):
    project.write("""
        def test_it():
            with Story(Lab) as story:
                story.when(a, Empty())
            raise KeyError("afterwards")
    """)
    report = json_of()
    assert (report["coverage"]["covered"], report["stories"][0]["message"]) == ([], ["KeyError: 'afterwards'"])


def test_of_several_stories_the_failing_one_is_told_and_each_domain_has_its_coverage(project, json_of):
    project.write("""
        def test_it():
            Story(Lab).when(a, Fill(7))
            Story(Lab).when(a, Empty())

        def test_another_domain():
            Story(Domain("Bare", aggregates=[Tank])).when(a, Empty())
    """)
    report = json_of()
    assert [story["steps"][0]["text"] for story in report["stories"]] == ["Tank/a  Fill(litres=7)", "Tank/a  Empty()"]
    assert [(domain["name"], domain["covered"]) for domain in report["coverage"]["domains"]] == [
        ("Lab", []),
        ("Bare", ["Empty -> nothing"]),
    ]


@pytest.mark.long
def test_the_report_is_the_same_under_xdist(suite, json_of):
    (suite.path / "it.feature").write_text('Feature: F\nScenario: S\n* tank "a" is sent empty')
    assert json_of("-n2", run=suite.runpytest_subprocess) == json_of()


def test_an_interrupted_run_writes_what_it_has(project, json_of):
    project.write(f"{ONE_STORY}\ndef test_next(story): raise KeyboardInterrupt")
    report = json_of(run=project.runpytest_subprocess)
    assert (report["interrupted"], report["stories"][0]["outcome"]) == (True, "passed")


@pytest.mark.parametrize(
    ("arguments", "status", "line"),
    [
        (["--bounda-fail-under=37.5"], 0, "*outcome coverage: 37.5% (3 of 8 outcomes)*"),
        (["--bounda-fail-under=37.6"], 1, "--bounda-fail-under=37.6 failed: outcome coverage is 37.5%*"),
        (["--bounda-fail-under=0", "-k", "nothing"], 1, "--bounda-fail-under=0 failed: no story ran"),
    ],
)
def test_fail_under(project, arguments, status, line):
    project.write(ONE_STORY)
    result = project.runpytest(*arguments)
    assert result.ret == status
    result.stdout.fnmatch_lines([line])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--bounda-html=test_it.py/page.html"], "*--bounda-html cannot write to*"),
        (["--bounda-json=."], "*--bounda-json cannot write to*"),
        (["--bounda-markdown", "test_it.py"], "*would overwrite *test_it.py. Write --bounda-markdown=PATH."),
        (["--bounda-html=x", "--bounda-json=./x"], "*have the same path*"),
    ],
)
def test_a_path_that_cannot_be_written_stops_the_run_before_any_test(project, arguments, message):
    project.write("def test_it(): open('ran', 'w').close()")
    result = project.runpytest(*arguments)
    assert (result.ret, (project.path / "ran").exists()) == (pytest.ExitCode.USAGE_ERROR, False)
    result.stderr.fnmatch_lines([message])


def test_junit_xml_has_the_timeline(hostile):
    hostile.runpytest("--junitxml=junit.xml")
    assert "✗ 3 then" in ElementTree.parse(hostile.path / "junit.xml").find(".//failure").text
