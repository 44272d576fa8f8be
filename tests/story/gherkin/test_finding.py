"""Which feature files a run has, and how the ini file names them."""

import pytest

SCENARIO = 'Feature: F\nScenario: S\nThen tank "a" records nothing\n'
TEST = "def test_it(): ...\n"


@pytest.fixture
def collected(project):
    """Writes the ini file's lines and these files, and gives the files of the tests that pytest finds."""

    def collected(settings, files, *arguments):
        project.makeini(f"[pytest]\nbounda_domain = tests.lab:Lab\n{settings}")
        for name in files.split():
            path = project.path / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text({".feature": SCENARIO, ".py": TEST}.get(path.suffix, ""))
        items, recorder = project.inline_genitems(*arguments)
        assert recorder.ret in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED)
        return " ".join(item.path.relative_to(project.path).as_posix() for item in items)

    return collected


@pytest.mark.parametrize("folder", ["specs", "."])
def test_testpaths_hides_no_feature_file_and_still_hides_other_tests(collected, folder):
    files = "checks/test_a.py specs/a.feature specs/build/b.feature specs/test_b.py specs/build/test_c.py test_d.py"
    found = collected(f"bounda_features = {folder}\ntestpaths = checks", files)
    assert found == "checks/test_a.py specs/a.feature specs/build/b.feature"


def test_a_testpath_among_the_feature_files_keeps_its_tests_and_nothing_comes_twice(collected):
    files = "specs/build/a.feature specs/build/test_a.py specs/b.feature specs/test_b.py"
    found = collected("bounda_features = specs specs/build\ntestpaths = specs/build", files)
    assert found == "specs/build/a.feature specs/build/test_a.py specs/b.feature"


@pytest.mark.parametrize("arguments", [[], ["."], ["dist"]])
def test_norecursedirs_hides_no_feature_file_and_still_hides_other_tests(collected, arguments):
    files = "dist/specs/build/a.feature dist/specs/build/test_a.py dist/specs/build/deep/test_b.py"
    assert collected("bounda_features = dist/specs", files, *arguments) == "dist/specs/build/a.feature"


@pytest.mark.parametrize("settings", ["", "testpaths = checks"])
def test_hidden_folders_and_virtual_environments_stay_out_unless_they_are_named(collected, settings):
    files = "checks/test_a.py .specs/a.feature specs/.old/b.feature specs/venv/pyvenv.cfg specs/venv/c.feature"
    found = collected(f"bounda_features = specs .specs\n{settings}", files)
    assert sorted(found.split()) == [".specs/a.feature", "checks/test_a.py"]


@pytest.mark.parametrize("settings", ["", "testpaths = checks"])
@pytest.mark.parametrize("argument", ["checks", "--ignore=specs", "--ignore=specs/build", "--ignore-glob=*.feature"])
def test_the_command_line_still_leaves_them_out(collected, settings, argument):
    files = "checks/test_a.py specs/build/a.feature"
    assert collected(f"bounda_features = specs\n{settings}", files, argument) == "checks/test_a.py"


def test_a_run_from_a_folder_below_the_root_keeps_to_that_folder(collected, project, monkeypatch):
    collected("bounda_features = specs", "checks/test_a.py specs/a.feature")
    monkeypatch.chdir(project.path / "checks")
    project.runpytest().assert_outcomes(passed=1)


def test_a_folder_that_is_a_link_is_collected_once(collected, project):
    (project.path / "specs").symlink_to(project.mkdir(".shared"))
    assert collected("bounda_features = specs", ".shared/a.feature") == "specs/a.feature"


@pytest.mark.long
def test_they_get_their_conftest_under_xdist_and_mutation_too(collected, project):
    collected("bounda_features = specs\ntestpaths = checks", "checks/test_a.py specs/a.feature")
    fixture = "import pytest\n@pytest.fixture\ndef story(story): return story.given(a, Fill())"
    (project.path / "specs/conftest.py").write_text(f"from tests.lab import a, Fill\n{fixture}")
    result = project.runpytest_subprocess("-n1", "--bounda-mutate")
    result.assert_outcomes(passed=2)
    result.stdout.fnmatch_lines(["*In specs/a.feature::S, *"])


@pytest.mark.parametrize(
    "value",
    ["a, b", "a,b,", "a b  # Ada's, and c", "a ; c\n  b  # d", "\n  'a',\n  b"],
)
def test_folders_may_have_commas_and_comments(collected, value):
    found = collected(f"bounda_features = {value}", "a/a.feature b/b.feature c/c.feature")
    assert found == "a/a.feature b/b.feature"


def test_an_item_of_a_toml_list_is_one_folder(project):
    project.makefile(".toml", pytest='[pytest]\nbounda_features = ["a, b #1"]\nbounda_freeze = true')
    (project.mkdir("a, b #1") / "a.feature").write_text(SCENARIO)
    project.runpytest("-o", "bounda_domain=tests.lab:Lab").assert_outcomes(passed=1)


def test_a_quote_that_is_not_closed_is_a_usage_error(project):
    project.runpytest("-o", "bounda_features='a").stderr.fnmatch_lines(["*bounda_features cannot be read at*"])


@pytest.mark.parametrize(("value", "frozen"), [("True  # for now", True), ("no\t; not true", False)])
def test_the_other_options_may_have_comments(project, value, frozen):
    project.makeini(f"[pytest]\nbounda_domain = tests.lab:Lab  # note: ours\nbounda_freeze = {value}")
    project.write(f"""
        import datetime

        def test_it(story):
            seen = []
            note = policy(noting(seen))
            Story(lab(note)).given(a, Fill())
            assert (seen == [START]) is {frozen}

        def noting(seen):
            def note(event: Filled): seen.append(datetime.datetime.now(datetime.UTC))
            return note
    """)
    project.runpytest().assert_outcomes(passed=1)
