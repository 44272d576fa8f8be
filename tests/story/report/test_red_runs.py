"""The page, the Markdown and the JSON are red whenever pytest is."""

import json

import pytest

from .browsing import titles

GOOD = "def test_good(story): story.when(a, Empty())\n"
FIXTURE = "@pytest.fixture\ndef broken():\n    {}raise OSError('no disk')\ndef test_it(broken): ..."
LATE = "import pytest\n@pytest.hookimpl(trylast=True)\ndef pytest_{}(session): {}"
GREEN, RED = "rgb(23, 117, 63)", "rgb(194, 42, 42)"


def case(name, says, test="", arguments=(), conftest=""):
    return pytest.param(test, arguments, conftest, says, id=name)


CASES = [
    case("a plain test", ["1 other test failed.", "assert 1 == 2", "test_it.py:3"], "def test_it(): assert 1 == 2"),
    case("collection", ["1 file could not be collected.", "No module named 'nil'", "test_it.py:3"], "import nil"),
    case("collection under xdist", ["could not be collected", "No module named 'nil'"], "import nil", ["-n2"]),
    case("a syntax error", ["could not be collected", "SyntaxError"], "def test_it(:"),
    case("a shared race that cannot be built", ["attempts= takes Attempt"], "Race(Lab, attempts=[3])"),
    case("a race that cannot be built", ["attempts= takes", "test_it.py:3"], "def test_it(): Race(Lab, attempts=[3])"),
    case(
        "a race that nothing runs", ["1 race failed.", "never run"], "race = Race(Lab, attempts=[Attempt(a, Fill())])"
    ),
    case("a setup", ["OSError: no disk", "test_it.py:5"], FIXTURE.format("")),
    case("a teardown", ["OSError: no disk"], FIXTURE.format("yield; ")),
    case("a strict xfail", ["XPASS(strict)"], "@pytest.mark.xfail(strict=True)\ndef test_it(): ..."),
    case("the gate", ["--bounda-fail-under=99 failed"], arguments=["--bounda-fail-under=99"]),
    case(
        "the gate on mutants",
        ["--bounda-mutate-fail-under=100 failed"],
        "def test_it(story): story.given(a, Fill())",
        ["--bounda-mutate-fail-under=100"],
    ),
    case("no test", ["No test ran."], arguments=["-k", "nothing"]),
    case("a mistyped path", ["pytest refused its arguments"], arguments=["missing.py"]),
    case("an interrupt", ["The run was interrupted"], "def test_it(): raise KeyboardInterrupt"),
    case("pytest.exit", ["pytest.exit was called: no disk"], "def test_it(): pytest.exit('no disk', 7)"),
    case("-x", ["stopping after 1 failures"], "def test_it(): assert 0\ndef test_next(): ...", ["-x"]),
    case("a crashed worker", ["crashed while running"], "def test_it(): import os; os._exit(1)", ["-n1"]),
    case("a report that is lost", ["--bounda-json cannot write"], "def test_it(): import os; os.mkdir('r.json')"),
    case("a plugin's gate", ["exit status 9"], conftest=LATE.format("sessionfinish", "session.exitstatus = 9")),
    case("a plugin's crash", ["ZeroDivisionError"], conftest=LATE.format("collection_finish", "1 / 0")),
    case("a plugin's last crash", ["ZeroDivisionError"], conftest=LATE.format("sessionfinish", "1 / 0")),
]


def colour(page):
    return page.locator("#verdict").evaluate("(element) => getComputedStyle(element).backgroundColor")


@pytest.mark.long
@pytest.mark.parametrize(("test", "arguments", "conftest", "says"), CASES)
def test_whatever_fails_the_run(project, visit, test, arguments, conftest, says):
    project.write(GOOD + test)
    project.makeconftest(conftest)
    reports = ["--bounda-html=r.html", "--bounda-markdown=r.md", "--bounda-json=r.json"]
    status = project.runpytest_subprocess(*reports, *arguments).ret

    page = visit((project.path / "r.html").as_uri())
    assert (colour(page), page.locator("header .passed").count(), page.title()[:7]) == (RED, 0, "Failed:")
    for text in page.locator("body").inner_text(), (project.path / "r.md").read_text(encoding="utf-8"):
        assert [part for part in ["The run failed", *says] if part not in text] == []
    if (project.path / "r.json").is_file():
        report = json.loads((project.path / "r.json").read_text())
        assert (report["outcome"], report["exit_status"]) == ("failed", status)


def test_a_run_that_passed_is_green(project, show):
    project.write(f"{GOOD}@pytest.mark.xfail\ndef test_known(): assert 0")
    page = show()
    assert (colour(page), page.locator("#verdict").inner_text()) == (GREEN, "✓ The run passed")
    assert titles(page) == ["Good"]


def test_a_failure_is_red_even_if_a_plugin_clears_the_exit_status(project, json_of):
    project.write("def test_it(): assert 0")
    project.makeconftest(LATE.format("sessionfinish", "session.exitstatus = 0"))
    report = json_of()
    assert (report["outcome"], report["exit_status"]) == ("failed", 0)


@pytest.mark.long
def test_a_run_that_is_killed_leaves_no_green_page_of_an_earlier_one(project, show, visit):
    project.write(GOOD)
    earlier = show()
    assert colour(earlier) == GREEN
    project.write("def test_it(): import os; os._exit(1)")
    project.runpytest_subprocess("--bounda-html=page.html")
    page = visit(earlier.url)
    assert colour(page) == RED
    assert "it was killed" in page.locator("#verdict").inner_text()


@pytest.mark.parametrize(
    ("conftest", "arguments"),
    [
        ("import nil", []),
        ("def pytest_configure(): 1 / 0", []),
        ("", ["--no-such-option"]),
        ("", ["-o", "bounda_features=missing"]),
    ],
)
def test_a_run_that_never_starts_leaves_no_green_report_of_an_earlier_one(project, conftest, arguments):
    project.write(GOOD)
    reports = ["--bounda-html=r.html", "--bounda-markdown=r.md", "--bounda-json=r.json"]
    project.runpytest(*reports)
    project.makeconftest(conftest)
    assert project.runpytest(*reports, *arguments).ret != 0
    for name in ("r.html", "r.md", "r.json"):
        assert "pytest stopped before its session began" in (project.path / name).read_text(encoding="utf-8")
    assert json.loads((project.path / "r.json").read_text())["outcome"] == "failed"


@pytest.mark.parametrize("option", ["--help", "--markers", "--collect-only", "--fixtures"])
def test_a_run_that_only_asks_never_says_that_it_did_not_start(project, option):
    project.write(GOOD)
    project.runpytest("--bounda-markdown=r.md")
    project.runpytest("--bounda-markdown=r.md", option)
    assert "The run passed" in (project.path / "r.md").read_text()


def test_a_run_that_never_starts_does_not_overwrite_a_test_file(project):
    path = project.write(GOOD)
    project.makeconftest("import nil")
    project.runpytest("--bounda-html", path)
    assert GOOD.strip() in path.read_text()
