"""Titles, places, scenarios and the outcomes of searches, as every writer gets them."""

import pytest

SOUND = "Race(Lab, attempts=[Attempt(a, Empty())]).exhaust()"


def sentences(story):
    return [(sentence["outcome"], sentence["steps"]) for sentence in story["scenario"]["sentences"]]


def feature(project, text):
    (project.path / "it.feature").write_text(text, encoding="utf-8")


@pytest.mark.parametrize(
    ("value", "shown"),
    [
        (r"'é水🙂'", "é水🙂"),
        (r"pytest.param(1, id='ação')", "ação"),
        (r"'\u0645\u06cc\u200c\u0634\u0648\u062f\u3000'", "\u0645\u06cc\u200c\u0634\u0648\u062f\u3000"),
        (r"'C:\\xe9'", r"C:\xe9"),
        (r"b'\xc3\xa9'", r"\xc3\xa9"),
        (r"'\x1b\u202e\ud800'", r"\x1b\u202e\ud800"),
    ],
)
def test_a_title_has_the_letters_of_its_parameters_but_nothing_that_steers(project, json_of, value, shown):
    project.write(f"@pytest.mark.parametrize('value', [{value}])\ndef test_it(story, value):\n    'Why.'")
    [story] = json_of()["stories"]
    assert (story["title"], story["description"]) == (f"It [{shown}]", ["Why."])


def test_a_failure_is_placed_at_the_deepest_line_of_its_own_file_or_else_of_the_project(project, json_of):
    project.makeconftest("import pytest\n@pytest.fixture\ndef broken():\n    raise OSError")
    project.write("""
        def check(story): story.then(a, Filled())
        def test_helper(story): check(story)
        def test_unchecked(story):
            story.when(a, Fill())
            story.state(a, level=1)
        def test_fixture(story, broken): ...
        def test_passes(story): ...
    """)
    assert [(story["where"], story["phase"]) for story in json_of()["stories"]] == [
        ("test_it.py:2", "call"),
        ("test_it.py:5", "call"),
        ("conftest.py:4", "setup"),
        ("test_it.py:8", ""),
    ]


@pytest.mark.parametrize(
    ("rest", "races", "errors"),
    [
        ("assert 1 == 2", ["passed"], ["assert 1 == 2"]),
        ("Race(Lab, attempts=[3])", ["passed"], ["TypeError: attempts= takes Attempt(ref, command) objects, not 3."]),
        ("Race(Lab, attempts=[Attempt(a, Empty())], always=[lambda app: False]).exhaust()", ["passed", "failed"], []),
        ("Race(Lab, attempts=[Attempt(a, Empty())])", ["passed", "failed"], []),
        ("Race(Lab, attempts=[Attempt(a, Empty())], given=lambda story: exit(3)).exhaust()", ["passed", "failed"], []),
    ],
)
def test_each_search_has_its_own_outcome_and_every_failure_is_told_once(project, json_of, rest, races, errors):
    project.write(f"def test_it():\n    {SOUND}\n    {rest}")
    report = json_of()
    assert [(race["outcome"], bool(race["message"])) for race in report["races"]] == [(o, o == "failed") for o in races]
    assert [error["message"][0] for error in report["errors"]] == errors


def test_a_failure_that_the_test_caught_does_not_hide_why_the_test_failed(project, json_of):
    project.write("""
        def test_it():
            with pytest.raises(RaceFailure):
                Race(Lab, attempts=[Attempt(a, Empty())], always=[lambda app: False]).exhaust()
            raise KeyError("afterwards")
    """)
    assert [error["message"] for error in json_of()["errors"]] == [["KeyError: 'afterwards'"]]


def test_an_outline_is_told_with_its_values_its_language_and_its_descriptions(project, json_of):
    text = """\ufeff# language: de
        Funktionalität: Tanks
          Erste Zeile
            eingerückt

          Grundlage:
            Immer so.
            Angenommen 1 minute passes
          @skip
          Szenariogrundriss: <n> Liter
            Warum.
            Wenn tank "a" is sent fill
              | litres | <n> |
            Beispiele: Kleine
              | n |
              | 3 |
    """
    (project.path / "it.feature").write_bytes(text.replace("\n", "\r\n").encode())
    [story] = json_of()["stories"]
    assert (story["title"], story["outcome"]) == ("3 Liter", "skipped")
    assert story["description"] == ["Immer so.", "", "Warum.", "", "Kleine"]
    assert story["scenario"]["feature"] == {"name": "Tanks", "description": ["Erste Zeile", "  eingerückt"]}
    assert story["scenario"]["sentences"][1] == {
        "line": 12,
        "keyword": "Wenn",
        "text": 'tank "a" is sent fill',
        "table": [["litres", "3"]],
        "doc_string": [],
        "outcome": "skipped",
        "steps": [],
    }


def test_sentences_have_the_steps_that_they_made_and_not_those_of_a_fixture(project, json_of):
    project.makeconftest("""
        import pytest
        from bounda_story import Steps
        from tests.lab import *

        @pytest.fixture
        def story(story): return story.provide(Operator, "ada")

        @pytest.fixture
        def bounda_steps():
            steps = Steps()
            steps("it is topped up")(lambda story: story.when(a, Fill()).then(a, Filled()))
            steps("it is dry")(lambda story: False)
            return steps
    """)
    feature(project, "Feature: F\nScenario: S\n* it is topped up\n* it is dry\n* 1 minute passes")
    [story] = json_of()["stories"]
    assert (sentences(story), story["where"]) == ([("passed", [2, 3]), ("failed", []), ("skipped", [])], "it.feature:4")
    project.runpytest("--bounda-report").stdout.fnmatch_lines(
        ["      1 provide Operator*", "      2 ? * it is topped up", "    ✗   ? * it is dry"]
    )


def test_what_a_scenario_left_unchecked_is_blamed_on_its_sentence(project, json_of):
    feature(project, 'Feature: F\nScenario: S\n* tank "a" is sent fill\n* 1 minute passes')
    [story] = json_of()["stories"]
    assert (sentences(story), story["where"]) == ([("passed", [1]), ("passed", [2])], "it.feature:3")
    assert [step["blamed"] for step in [*story["steps"], story["end"]]] == [True, False, False]
