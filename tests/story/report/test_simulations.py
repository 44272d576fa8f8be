"""Simulations in each report, and `--bounda-simulate`."""

import json
import re

import pytest

from .browsing import entry

SOUND = "def test_sound(): Simulation(lab(), commands=[Fill]).run(3, seed=7)\n"
BROKEN = "def test_broken(): Simulation(lab(), commands=[Fill], always=[lambda app: not app.events()]).run(seed=8)\n"


def test_a_simulation_has_its_seed_and_what_it_missed_and_is_not_called_a_race(project):
    project.write(SOUND + BROKEN)
    result = project.runpytest("--bounda-report", "--bounda-json=r.json", "--bounda-markdown=r.md")
    result.stdout.fnmatch_lines(
        [
            "*= simulations: 1 failed, 1 passed =*",
            "*Sound  (seed 7: no failure in 3 runs)",
            "      missed  Drip -> Filled",
        ]
    )
    document = json.loads((project.path / "r.json").read_text())
    assert document["reasons"] == ["1 simulation failed."]
    assert [(it["kind"], it["seed"]) for it in document["races"]] == [("simulation", 7), ("simulation", 8)]
    assert "Drip -> Filled" in document["races"][0]["missed"]
    assert re.search(r"\| Sound \| passed \| seed 7: .*Drip -> Filled", (project.path / "r.md").read_text())


@pytest.mark.long
def test_the_page_has_simulations_apart_from_races(project, show):
    project.write(SOUND + BROKEN + "def test_race(): Race(lab(), attempts=[Attempt(a, Fill())]).exhaust()")
    page = show()
    assert page.get_by_role("status").inner_text() == "1 race, 2 simulations"
    assert "seed 8" in entry(page, "Broken").locator("summary").inner_text()
    page.locator("#simulations summary").click()
    assert page.locator("#simulations").get_by_text("Drip -> Filled").is_visible()


@pytest.mark.parametrize("place", ["def test_it(): ", "def test_it(): pass\nshared = "])
def test_a_simulation_that_is_never_run_is_called_one(project, place):
    project.write(place + "Simulation(lab(), commands=[Fill])")
    result = project.runpytest("--bounda-json=r.json")
    result.stdout.fnmatch_lines(["*a simulation was built and never run*", "*hint: call its run()*"])
    assert json.loads((project.path / "r.json").read_text())["reasons"] == ["1 simulation failed."]


def test_simulate_prints_a_fresh_seed_green_or_red(project):
    project.write(SOUND + BROKEN)
    out = project.runpytest("-q", "--bounda-simulate=50ms").stdout.str()
    seeds = dict(re.findall(r"::test_(\w+)  \(seed (\d+): ", out))
    assert seeds.keys() == {"sound", "broken"}
    assert not {"7", "8"} & {*seeds.values()}


@pytest.mark.parametrize(
    ("value", "words"),
    [("0s", "no time at all"), ("10", "no unit"), ("soon", "not a duration")],
)
def test_a_bad_time_is_a_usage_error(project, value, words):
    result = project.runpytest(f"--bounda-simulate={value}")
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    assert words in result.stderr.str()


@pytest.mark.long
def test_each_xdist_worker_has_its_own_seed_and_the_reports_have_both(project):
    project.write(SOUND)
    result = project.runpytest_subprocess("-n", "2", "--dist", "each", "--bounda-simulate=50ms", "--bounda-json=r.json")
    seeds = {it["seed"] for it in json.loads((project.path / "r.json").read_text())["races"]}
    assert len(seeds) == 2
    assert all(f"seed {seed}:" in result.stdout.str() for seed in seeds)
