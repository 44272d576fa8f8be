"""The terminal and Markdown."""

import re
import subprocess
import sys

import pytest
from markdown_it import MarkdownIt

from .suites import LONG


def test_the_terminal_tells_stories_races_and_what_is_missed(suite):
    suite.runpytest("--bounda-report", "test_it.py", "--tb=no").stdout.fnmatch_lines(
        [
            "*= stories: 1 failed, 2 passed, 1 skipped =*",
            "  ✓ A tank fills",
            "      when   Tank/a  Fill(litres=5)",
            "  ✗ A wrong amount",
            "    ✗ 2 then   Tank/a  Filled(litres=2)",
            "      Filled.litres: expected 2, got 1",
            "      at test_it.py:7",
            "  - Later",
            "      not yet",
            "  ✓ A sound race  (exhaust: no failure in 1 run, with * and at most 1 crash, 0 faults and 1 pause *)",
            "  ✗ A broken race  (exhaust: stays_dry returned False after a move)",
            "Lab: 37.5% (3 of 8 outcomes)",
            "  missed  Fill -> Overflow",
        ]
    )


def test_detail_follows_verbosity(suite):
    quiet, usual, verbose = (
        suite.runpytest("--bounda-report", "-k", "fills", *flags).stdout.str() for flags in (["-q"], [], ["-v"])
    )
    assert ["A tank fills" in text for text in (quiet, usual, verbose)] == [False, True, True]
    assert ["→ Filled(litres=5)" in text for text in (quiet, usual, verbose)] == [False, False, True]


def test_many_stories_are_summed_up_but_a_failure_is_told(project):
    project.write("""
        @pytest.mark.parametrize("litres", range(102))
        def test_it(story, litres): story.when(a, Fill(litres)).then(a, Filled(litres))
    """)
    result = project.runpytest("--bounda-report", "--tb=no")
    result.stdout.fnmatch_lines(["test_it.py: 1 failed, 101 passed", "  ✗ It ?101?", "*only -v tells each one."])
    assert len(result.outlines) < 40


def test_colour_follows_pytest(suite):
    assert "\x1b[32m  ✓ A tank fills" in suite.runpytest("--bounda-report", "--color=yes").stdout.str()
    assert "\x1b" not in suite.runpytest("--bounda-report", "--color=no").stdout.str()


@pytest.mark.long
def test_a_terminal_keeps_its_colours_and_the_letters_that_it_has(project, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")
    project.write("def test_café(story): ...")
    command = [sys.executable, "-m", "pytest", "--bounda-report", "--color=yes"]
    assert "\x1b[32m  + Café".encode("cp1252") in subprocess.run(command, capture_output=True).stdout


@pytest.mark.long
def test_a_terminal_that_is_not_utf_8_and_values_that_are_not_polite(hostile, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    result = hostile.runpytest_subprocess("--bounda-report", "--tb=no")
    result.stdout.fnmatch_lines(["  x Markup*", "*-> Inspected(by=*\\xe9*"])
    assert "\x1b" not in result.stdout.str()
    assert len(result.stdout.str()) < 10_000


def test_the_terminal_tells_a_scenario_in_its_own_words(tanks):
    tanks.runpytest("--bounda-report", "--tb=no").stdout.fnmatch_lines(
        [
            "  Tanks never spill",
            "    An operator must be able to trust the gauge.",
            "  Filling is exact",
            "  ✓ Vier Liter für den Tank",
            '      When   tank "a" is sent fill',
            "               | litres | 4 |",
            "  ✗ A drop too many ?sic?",
            '    ✗ 3 And    tank "a" records filled',
            "    -   And    1 hour passes",
        ]
    )


def test_the_step_to_blame_is_never_cut_out(project):
    project.write(LONG)
    result = project.runpytest("--bounda-report", "--tb=no")
    result.stdout.fnmatch_lines(
        ["*... * more steps", "      301 when*Fill(litres=7)  <- to blame", "*... * more steps"]
    )
    html = markdown_as_html(project)
    assert re.search(r"301 when .*Fill\(litres=7\)  &lt;- to blame", html)
    assert len(html) < 20_000


def test_a_race_that_failed_with_no_run_to_show_says_why(project):
    project.write("def test_it(): Race(Lab, attempts=[Attempt(a, Empty())])")
    project.runpytest("--bounda-report", "--tb=no").stdout.fnmatch_lines(
        ["  ✗ It  (never run)", "      a race was built and never run*", "      hint: call*", "      at test_it.py:2"]
    )


def test_a_failure_outside_the_stories_is_not_passed_over(project):
    project.write("def test_story(story): ...\ndef test_plain(): assert 1 == 2")
    project.runpytest("--bounda-report").stdout.fnmatch_lines(["*= stories: 1 passed =*", "1 other test failed."])
    html = markdown_as_html(project)
    assert [text for text in ("The run failed.", "<h3>Plain</h3>", "assert 1 == 2") if text not in html] == []


def markdown_as_html(project):
    project.runpytest("--bounda-markdown=summary.md")
    return MarkdownIt("commonmark").enable("table").render((project.path / "summary.md").read_text(encoding="utf-8"))


def test_the_markdown_summary(suite):
    html = markdown_as_html(suite)
    assert re.findall("<h2>(.*)</h2>", html) == ["Failures", "Outcome coverage", "Races", "Stories by file"]
    for text in (
        "Filled.litres: expected 2, got 1",
        "<td>Fill -&gt; Overflow</td>",
        "<td>37.5% (3 of 8 outcomes)</td>",
    ):
        assert text in html


def test_values_stay_text_in_markdown(hostile):
    html = markdown_as_html(hostile)
    assert set(re.findall(r"<(\w+)", html)) == {
        "h1",
        "h2",
        "h3",
        "p",
        "pre",
        "strong",
        "table",
        "thead",
        "tbody",
        "tr",
        "th",
        "td",
    }
    assert "<h3>Markup [&lt;b&gt;|`*]</h3>" in html
    assert "test_markup[&lt;b&gt;|`*]</p>" in html
    assert len(html) < 10_000
