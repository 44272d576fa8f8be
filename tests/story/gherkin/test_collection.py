import pytest

FEATURE = """\
@tanks
Feature: Filling
  Tanks hold water. When they are full, they hold no more.

  Background:
    Given tank "ø" was sent fill

  Scenario: Twice
    When tank "ø" is sent fill
    Then tank "ø" records filled

  @slow @ticket:7
  Scenario: Twice
    Then tank "ø" has state
      \"\"\"
      {"level": 1}
      \"\"\"

  Rule: Room

    Scenario Outline: Adding <litres>
      When tank "ø" is sent fill
        | litres | <litres> |
      Then it is rejected with overflow

      Examples:
        | litres | note |
        | 100    | full |
        | 99     | room |
"""
NAMES = ["Twice", "Twice #2", "Adding 100 (full)", "Adding 99 (room)"]


@pytest.mark.parametrize(
    "saved",
    [
        FEATURE.encode(),
        FEATURE.encode("utf-8-sig"),
        FEATURE.replace("\n", "\r\n").encode("utf-8-sig"),
        FEATURE.replace("\n", "\r").encode(),
        FEATURE.replace("  ", "\t").replace("When ", "When\t").replace("\n", "  \n").encode(),
        FEATURE.replace("tank", "TANK").replace("fill", "Fill").rstrip().encode(),
    ],
    ids=["plain", "mark", "windows", "old mac", "tabs", "case"],
)
def test_each_scenario_and_row_is_a_test_however_the_file_was_saved(run, saved):
    outcomes = run(saved, "--strict-markers")
    assert list(outcomes) == NAMES
    assert list(outcomes.values())[:3] == ["passed"] * 3
    assert "it.feature:24: step 3: Tank/ø accepted the command" in outcomes["Adding 99 (room)"]


@pytest.mark.parametrize(
    ("arguments", "names"),
    [
        (["it.feature"], NAMES),
        (["it.feature::Twice #2"], ["Twice #2"]),
        (["-k", "adding"], NAMES[2:]),
        (["-m", "tanks and not slow"], [NAMES[0], *NAMES[2:]]),
        (["-m", "ticket_7"], ["Twice #2"]),
        (["-o", "bounda_features="], []),
    ],
)
def test_selection(run, arguments, names):
    assert list(run(FEATURE, *arguments)) == names


def test_last_failed_survives_an_edit(run):
    awkward = FEATURE.replace("Adding", "[draft] a::b")
    run(awkward)
    assert list(run("# A new line.\n" + awkward, "--lf")) == ["(draft) a:b 99 (room)"]


@pytest.mark.long
def test_under_xdist_with_chaos(project):
    (project.path / "it.feature").write_text(FEATURE, encoding="utf-8")
    project.runpytest_subprocess("-n2", "--bounda-chaos", "--bounda-store=sqlite").assert_outcomes(passed=3, failed=1)


def test_only_the_named_folders_are_ours(project, run):
    (project.mkdir("ours") / "mine.feature").write_text('Feature: F\nScenario: Mine\n* tank "a" records nothing')
    assert run("not even Gherkin", "-o", "bounda_features=ours") == {"Mine": "passed"}


def test_keywords_of_other_languages(run):
    text = '# language: ru\nФункция: Баки\nСценарий: Пусто\nКогда tank "я" is sent fill\nТогда tank "я" records filled'  # noqa: RUF001
    assert run(text) == {"Пусто": "passed"}


STEP = 'Then tank "a" records nothing'
OUTLINE = 'Scenario Outline: S\nThen tank "<tank>" records nothing\nExamples:'


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("Scenario: S", "2: this scenario has no steps"),
        (f"Background:\n{STEP}\nScenario: S", "4: this scenario has no steps"),
        (f"Scenario Outline: S\n{STEP}", "2: this outline has no rows"),
        (f"Scenario Outline: S\n{STEP}\nExamples:\n| x |", "4: this outline has no rows"),
        ('Scenario Outline: S\nThen tank "<tnak>" records nothing\nExamples:\n| tank |\n| a |', "3: <tnak> is not a"),
        (f'Scenario: S\nWehn tank "a" is sent fill\n{STEP}', "3: this looks like a step, but was taken for desc"),
        (f'Scenario: S\nwhen tank "a" is sent fill\n{STEP}', "3: this looks like a step"),
        (f'Scenario: S\ntank "a" is sent fill\n{STEP}', "3: this is a step with no keyword"),
        (f"Scenaro: S\n{STEP}", "3: this looks like a step"),
        (f"Scenario: S\n| litres |\n{STEP}", "3: this table stands under no step"),
        (f'Scenario: S\n{STEP}\nThne tank "a" records filled', "4: expected:"),
        (f"Scenario: S\n{STEP}\n| a | b |\n| c |", "5: inconsistent cell count"),
        (f"Scenario: S\n{STEP}\n| a |\n| b | c", "5: this row has no closing bar, so 'c' would be ignored. End the"),
        (f"Scenario: S\n{STEP}\n| a | b\n| c | d |", "4: this row has no closing bar, so 'b' would"),
        (f"Scenario: S\n{STEP}\n| a | b \\|", "4: this row has no closing bar"),
        (f"Scenario: S\n{STEP}\n| colour | #fff", "4: this row has no closing bar, so '#fff' would"),
        (f"{OUTLINE}\n| tank |\n| a | b", "6: this row has no closing bar"),
        (f"{OUTLINE}\ntank |\n| a |\n| b |", "5: this row has no opening bar, so it would be ignored"),
        (f"{OUTLINE}\n| tank | tank |\n| a | b |", "3: <tank> names two columns, and only the first would be read"),
        (f"Scenario: S\n{STEP}\n```\n{{}}\n``` more", "6: the doc string ends here, so 'more' would be ignored"),
        (f"Scenario: S\n{STEP}\n```Dear Ada,\n```", "4: the doc string starts on the next line, so 'Dear Ada,' would"),
    ],
)
def test_nothing_passes_by_being_skipped(run, body, message):
    [failure] = run(f"Feature: F\n{body}\n").values()
    assert f"it.feature:{message}" in failure


@pytest.mark.parametrize(
    "data",
    [
        "| level | 0 | # a comment",
        "| level | 0 |\t ",
        '"""json\n{"level": 0}\n""" # a comment',
        '``` application/json; charset=utf-8\n{"level": 0}\n```',
    ],
)
def test_comments_and_media_types_are_not_lost_text(run, data):
    assert run(f'Feature: F\nScenario: S\nThen tank "a" has state\n{data}') == {"S": "passed"}


def test_a_line_of_a_doc_string_is_not_a_row(run):
    text = 'Feature: F\nScenario: S\nThen tank "a" has state\n"""\n| a | b\n"""'
    assert "closing bar" not in run(text)["S"]


def test_a_step_cannot_have_both_a_table_and_a_doc_string(run):
    text = 'Feature: F\nScenario: S\nThen tank "a" has state\n| level | 0 |\n"""\n{"level": 9}\n"""'
    [failure] = run(text).values()
    assert "it.feature:3: this step has both a table and a doc string" in failure


def test_a_file_that_is_not_utf_8_says_so(run):
    assert "it.feature:6: this file is not UTF-8" in run(FEATURE.encode("latin-1"))["it.feature"]


def test_a_description_may_have_the_shape_of_a_sentence(run):
    assert run(f'Feature: F\nScenario: S\nThe tank "a" records what flows in.\n{STEP}') == {"S": "passed"}


# Like pytest-timeout, it declares a mark that needs an argument, and reads that outside any test.
TIMEOUT = """
    def pytest_configure(config):
        config.addinivalue_line("markers", "timeout(timeout, method=None): Set a timeout.")

    def pytest_runtest_protocol(item):
        for mark in item.iter_markers("timeout"):
            mark.args[0]
"""


@pytest.mark.parametrize("tag", ["timeout", "skipif", "usefixtures", "parametrize", "filterwarnings"])
def test_a_tag_that_names_a_mark_with_arguments_only_selects(project, run, tag):
    project.makeconftest(TIMEOUT)
    text = f"Feature: F\n@{tag}\nScenario: Tagged\n{STEP}\nScenario: Plain\n{STEP}"
    assert run(text, "--strict-markers", "-Werror") == {"Tagged": "passed", "Plain": "passed"}
    assert run(text, "--strict-markers", "-m", tag) == {"Tagged": "passed"}


def test_the_tags_skip_and_xfail_mean_what_they_say(run):
    text = "Feature: F\n@skip\nScenario: A\n* nonsense\n@xfail\nScenario: B\n* nonsense"
    assert run(text) == {"A": "skipped", "B": "skipped"}
