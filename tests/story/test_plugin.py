import pytest


def test_an_unchecked_event_fails_in_the_call_phase_at_the_users_line(project):
    project.write("""
        def test_it(story):
            story.when(a, Fill())
            story.state(a, level=1)
    """)
    result = project.runpytest()
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(
        [">       story.when(a, Fill())", "E * at the end: an event was recorded*", "test_it.py:3: StoryFailure"]
    )
    result.stdout.no_fnmatch_line("*bounda_story/*")


def test_a_failing_step_shows_none_of_our_frames(project):
    project.write("""
        def test_step(story):
            story.when(a, Fill()).then(a)

        def test_handler(story):
            story.given(a, Fill(JAMMED)).advance("1 hour")

        def test_domain(story):
            story.when(a, Inspect())
    """)
    result = project.runpytest()
    result.assert_outcomes(failed=3)
    result.stdout.fnmatch_lines(["test_it.py:3: StoryFailure", "*lab.py:*: OSError", "*The story so far:"])
    result.stdout.no_re_match_line(".*bounda_(story|core)/")


def test_every_story_that_a_test_leaves_open_is_checked(project):
    project.write("""
        @pytest.fixture
        def prepared():
            return Story(Lab).when(a, Fill())

        @pytest.fixture(scope="module")
        def shared():
            return Story(Lab)

        def test_made_here():
            Story(Lab)
            Story(Lab).when(a, Fill())

        def test_made_by_a_fixture(prepared): ...

        def test_the_tests_own_error_comes_first(story):
            story.when(a, Fill())
            raise KeyError("mine")

        def test_skipped(story):
            story.when(a, Fill())
            pytest.skip()

        def test_shared(shared):
            shared.when(a, Fill())
    """)
    result = project.runpytest("-rfE")
    result.assert_outcomes(failed=3, skipped=1, passed=1, errors=1)
    result.stdout.fnmatch_lines(["FAILED*comes_first - KeyError*", "ERROR*test_shared - bounda_story.StoryFailure*"])


def test_a_story_in_a_unittest_case_or_under_hypothesis_is_checked(project):
    project.write("""
        import unittest
        from hypothesis import given, strategies as st

        class Case(unittest.TestCase):
            def test_it(self):
                Story(Lab).when(a, Fill())

        @given(st.integers(0, 200))
        def test_any_amount(litres):
            with Story(Lab) as story:
                story.when(a, Fill(litres)).then(a, Filled(litres))
    """)
    result = project.runpytest()
    result.assert_outcomes(failed=2)
    result.stdout.fnmatch_lines(["*at the end: an event was recorded*", "*litres=101,"])


OPTIONS = """
    from datetime import datetime

    def options(story):
        years = []
        story.provide(Siren, lambda key: years.append(datetime.now().year)).clock("1999-01-01T00:00:00Z")
        story.given(a, Fill(), Empty())
        store = type(story.app._environment.store).__name__
        print(f"\\nchaos={len(years) == 2} freeze={years[0] == 1999} {store}")

    @pytest.fixture
    def bounda_domain():
        return lab(sound_the_siren)

    def test_run(story): options(story)

    def test_own(bounda_domain): options(Story(bounda_domain))

    @pytest.mark.bounda(chaos=False, freeze=False)
    def test_marker(story): options(story)

    @pytest.mark.bounda(chaos=False)
    def test_argument(bounda_domain): options(Story(bounda_domain, chaos=True, freeze=False, store=MemoryStore()))
"""


def test_options_reach_every_story_under_the_marker_and_the_argument(project):
    project.write(OPTIONS)
    result = project.runpytest("-s", "--bounda-chaos", "--bounda-store=sqlite", "-o", "bounda_freeze=true")
    assert [line for line in result.outlines if line.startswith("chaos=")] == [
        *["chaos=True freeze=True SQLiteStore"] * 2,
        "chaos=False freeze=False SQLiteStore",
        "chaos=True freeze=False MemoryStore",
    ]
    assert "chaos=False freeze=False MemoryStore" in project.runpytest("-s", "-k", "test_run").outlines


def test_the_nearest_marker_wins_and_a_wrong_one_is_an_error(project):
    project.write("""
        pytestmark = pytest.mark.bounda(strict=False)

        def test_lenient(story): story.when(a, Fill())

        @pytest.mark.bounda(strict=True)
        def test_strict(story): story.when(a, Fill())

        @pytest.mark.bounda(stirct=True)
        def test_typo(story): ...
    """)
    result = project.runpytest("--strict-markers")
    result.assert_outcomes(passed=1, failed=1, errors=1)
    result.stdout.fnmatch_lines(["The bounda marker takes strict=, freeze= and chaos=*not stirct=True."])


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("", "The story fixture needs a domain. Set the ini option bounda_domain*"),
        ("tests.lab.Lab", "*must have the form package.module:Name."),
        ("nowhere.lab:Lab", "*nowhere cannot be imported. Install your project*"),
        ("tests.lab:Lba", "*Lba in tests.lab does not exist."),
        ("tests.lab:Lab()", "*must have the form package.module:Name."),
        ("tests.lab:Tank.Lab", "*Tank.Lab in tests.lab does not exist."),
        ("tests.lab:Tank", "*is Aggregate('Tank'), not a Domain."),
    ],
)
def test_a_wrong_domain_setting(project, setting, message):
    project.write("def test_it(story): ...")
    result = project.runpytest("-o", f"bounda_domain={setting}")
    result.assert_outcomes(errors=1)
    result.stdout.fnmatch_lines([message])


def test_the_domain_may_be_an_attribute_and_its_modules_own_error_comes_through(project):
    project.write("def test_it(story): ...")
    project.write("class Domains: lab = Lab", name="sound")
    project.write("Lab.nothing", name="unsound")
    project.runpytest("-o", "bounda_domain=sound:Domains.lab").assert_outcomes(passed=1)
    project.runpytest("-o", "bounda_domain=unsound:Lab").stdout.fnmatch_lines(["E*AttributeError*'nothing'*"])


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("-obounda_freeze=perhaps", "*bounda_freeze must be true or false*"),
        ("-obounda_features=missing", "*bounda_features names *missing, which does not exist."),
        ("--bounda-fail-under=101", "*'101' is not a number from 0 to 100"),
        ("--bounda-fail-under=nan", "*'nan' is not a number from 0 to 100"),
    ],
)
def test_a_wrong_option_is_a_usage_error(project, option, message):
    result = project.runpytest(option)
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines([message])


def test_hooks_hear_each_step_and_each_story(project):
    project.makeconftest("""
        def pytest_bounda_step_finished(item, step):
            print("\\nheard", item.name, step.kind, step.text, step.outcome)

        def pytest_bounda_story_finished(item, story):
            print("\\nheard", item.name, story.app.events())
    """)
    project.write("def test_it(story): story.when(a, Fill()).then(a)")
    assert [line for line in project.runpytest("-s", "--tb=no").outlines if line.startswith("heard")] == [
        "heard test_it when Tank/a  Fill(litres=1) passed",
        "heard test_it then Tank/a  nothing new failed",
        "heard test_it [Filled(litres=1)]",
    ]


@pytest.mark.long
@pytest.mark.parametrize(
    ("argument", "absent"),
    [("", {"bounda_core"}), ("story", {"sqlite3", "bounda_story._report", "bounda_story._race"})],
)
def test_a_run_imports_only_what_it_uses(project, argument, absent):
    absent |= {"hypothesis", "freezegun", "cattrs", "jinja2", "gherkin"}
    project.makepyfile(f"import sys\ndef test_it({argument}): assert not {absent} & set(sys.modules)")
    project.runpytest_subprocess().assert_outcomes(passed=1)


def test_a_story_made_at_the_top_of_a_module_ends_with_the_test_that_uses_it(project):
    project.write("""
        shared = Story(Lab)

        def test_first(): shared.when(a, Fill())
        def test_second(): shared.then(a, Filled())
    """)
    result = project.runpytest()
    result.assert_outcomes(failed=2)
    result.stdout.fnmatch_lines(["E*an event was recorded that no then checked", "E*called on a story that has ended*"])


def test_a_failed_assert_in_a_unittest_case_is_reported_and_not_what_it_left_unchecked(project):
    project.write("""
        import unittest

        class Case(unittest.TestCase):
            def test_fails(self):
                Story(Lab).when(a, Fill())
                assert 1 == 2

            def test_skips(self):
                Story(Lab).when(a, Fill())
                self.skipTest("later")
    """)
    result = project.runpytest()
    result.assert_outcomes(failed=1, skipped=1)
    result.stdout.fnmatch_lines(["E *assert 1 == 2"])
    result.stdout.no_fnmatch_line("*no then checked*")
