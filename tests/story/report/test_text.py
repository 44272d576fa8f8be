"""The terminal and Markdown."""

import re
import subprocess
import sys

from markdown_it import MarkdownIt


def test_the_terminal_tells_stories_races_and_what_is_missed(suite):
    suite.runpytest("--bounda-report", "test_it.py", "--tb=no").stdout.fnmatch_lines(
        [
            "*= stories: 1 failed, 2 passed, 1 skipped =*",
            "  ✓ A tank fills",
            "      when   Tank/a  Fill(litres=5)",
            "  ✗ A wrong amount",
            "    ✗ then   Tank/a  Filled(litres=2)",
            "      Filled.litres: expected 2, got 1",
            "  - Later",
            "      not yet",
            "  ✓ A sound race  (exhaust: every order holds (1 run))",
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


def test_a_terminal_keeps_its_colours_and_the_letters_that_it_has(project, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")
    project.write("def test_café(story): ...")
    command = [sys.executable, "-m", "pytest", "--bounda-report", "--color=yes"]
    assert "\x1b[32m  + Café".encode("cp1252") in subprocess.run(command, capture_output=True).stdout


def test_a_terminal_that_is_not_utf_8_and_values_that_are_not_polite(hostile, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    result = hostile.runpytest_subprocess("--bounda-report", "--tb=no")
    result.stdout.fnmatch_lines(["  x Markup*", "*-> Inspected(by=*\\xe9*"])
    assert "\x1b" not in result.stdout.str()
    assert len(result.stdout.str()) < 10_000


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
        "table",
        "thead",
        "tbody",
        "tr",
        "th",
        "td",
    }
    assert "test_markup[&lt;b&gt;|`*]</h3>" in html
    assert len(html) < 10_000
