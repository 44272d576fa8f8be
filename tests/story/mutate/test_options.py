import os
import pty
import subprocess
import sys

import pytest

HALF = "def test_it(story): story.when(a, Fill()).then(a, Filled())"


@pytest.mark.parametrize(("least", "status"), [("50", 0), ("50.1", 1)])
def test_the_gate_implies_the_flag(project, least, status):
    project.write(f"@pytest.fixture\ndef bounda_domain(): return lab()\n{HALF}")
    result = project.runpytest(f"--bounda-mutate-fail-under={least}")
    assert (result.ret, result.parseoutcomes()) == (status, {"passed": 1})
    assert ("--bounda-mutate-fail-under=50.1 failed: 50% (1 of 2 mutants killed)" in result.stdout.str()) == status


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        (HALF + "\ndef test_other(): assert False", "the run is not green"),
        (HALF + "\nunrun = Race(Lab, attempts=[Attempt(a, Fill())])", "the run is not green"),
        ("def test_it(): pass", "no story passed"),
        ("def test_it(story): story.advance('1h')", "no story reached a mutant"),
    ],
)
def test_when_nothing_is_mutated_it_says_why_and_the_gate_fails(mutate, source, reason):
    run = mutate(source, "--bounda-mutate-fail-under=0")
    assert (run.result.ret, run.mutation["mutants"], run.mutation["percent"]) == (1, [], 0)
    assert f"mutation: nothing was mutated, because {reason}" in run.out


@pytest.mark.long
def test_an_interrupt_ends_it_and_the_reports_are_still_written(mutate, project):
    source = """
        def test_it(story):
            if not story.given(a, Filled()).app.state(a).level: raise KeyboardInterrupt
        """
    run = mutate(source, run=project.runpytest_subprocess)
    assert (run.result.ret, len(run.document["stories"])) == (pytest.ExitCode.INTERRUPTED, 1)
    assert "mutation: it was interrupted, so there is no result" in run.out


def test_ignored_mutants_do_not_count_and_a_line_that_matches_none_is_reported(mutate):
    lines = "  Filled   IGNORE  # the level is for show\r\n# a comment\nfill\ngone *"
    run = mutate(HALF, "-o", f"bounda_mutate_ignore={lines}", "--bounda-mutate-fail-under=100")
    assert (run.result.ret, run.of("filled")) == (0, {"ignore Filled": "ignored"})
    assert "100% (1 of 1 mutants killed, 1 ignored)" in run.out
    assert run.mutation["notes"] == [
        "The line 'fill' of bounda_mutate_ignore matches no mutant. "
        "It is matched against 'handler kind', so try 'fill *'.",
        "The line 'gone *' of bounda_mutate_ignore matches no mutant.",
    ]


def test_every_report_has_a_survivor_with_its_place_and_keeps_its_text_as_text(mutate, project):
    source = """
        @policy
        def relay(event: Filled, ctx):
            ctx[Bell].ring("<b>|\\x1b")

        def test_it(story): story.provide(Bell, FakeBell()).given(a, Fill())
        """
    run = mutate(source, "--bounda-markdown=r.md", parts="relay")
    line = 1 + (project.path / "test_it.py").read_text().splitlines().index("@policy")
    markdown = (project.path / "r.md").read_text()
    assert f"test_it.py:{line}: survived: relay double\n" in run.out
    assert f"| test_it.py:{line} | relay could call Bell.ring twice | In test_it.py::test_it, " in markdown
    assert ("<b>" in markdown, "\x1b" in run.out + markdown) == (False, False)


@pytest.mark.long
@pytest.mark.parametrize("distribution", ["load", "loadgroup"])
def test_xdist_gives_the_same_result(mutate, project, distribution):
    project.makefile(".feature", tanks='Feature: Tanks\n Scenario: Filling\n  Given tank "a" was sent drip\n')
    source = f"""
        {HALF}
        @pytest.mark.xdist_group("tanks")
        @pytest.mark.parametrize("litres", [1, 2])
        def test_level(story, litres): story.given(a, Filled(litres)).state(a, level=litres)
        def test_deselected(story): story.given(a, Filled(), Empty())
        """
    alone = mutate(source, "-k", "not deselected")
    shared = mutate(source, "-k", "not deselected", "-n2", f"--dist={distribution}", run=project.runpytest_subprocess)
    assert (shared.result.parseoutcomes(), shared.mutation["percent"]) == ({"passed": 4}, alone.mutation["percent"])
    if distribution == "load":
        assert shared.mutation == alone.mutation
    told = {story["id"] for story in shared.document["stories"]}
    assert {id for mutant in shared.mutation["mutants"] for id in mutant["stories"]} <= told


@pytest.mark.long
def test_a_terminal_shows_progress(project):
    project.write(HALF)
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "pytest", "--bounda-mutate"]
    subprocess.run(command, stdout=subprocess.DEVNULL, stderr=theirs, env=os.environ | {"TERM": "xterm"}, check=True)
    os.set_blocking(ours, False)
    shown = os.read(ours, 100_000).decode()
    os.close(ours), os.close(theirs)
    assert "finding mutants: 0 of 1 stories" in shown
    assert "mutants: 1 of 7, " in shown
