"""What `--bounda-mutate` costs beside the plain run, and beside mutmut."""

import json
import os
import random
import shutil
import subprocess
import sys
from functools import partial
from importlib.metadata import version

from tests.lab import ROOT

from .measure import in_turn

HEADER = """
import pytest
from features.bank import Bank
from features.bank.accounts import *
from features.bank.actors import *
from features.bank.fakes import *
from features.bank.settlement import *
from features.bank.transfers import *

transfer, ada, bob = Transfer.ref("t-1"), Account.ref("ada"), Account.ref("bob")

@pytest.fixture
def bounda_domain(): return Bank

@pytest.fixture
def story(story):
    story.given(ada, AccountOpened(90_000)).given(bob, AccountOpened(0))
    return story.provide(FraudCheck, Blocklist("eve")).provide(CurrentActor, agent("s"))
"""
MOVED = ".then(ada, Debited('t-1', {n})).then(bob, Credited('t-1', {n}))"
# They check what a story must and no more, so many mutants survive, and each survivor reruns all that reached it.
STORIES = [
    "given(transfer, RequestTransfer('ada', 'bob', {large})).advance('2 days').then(transfer, TransferExpired())",
    "given(transfer, RequestTransfer('ada', 'bob', {large})).when(transfer, ApproveTransfer())"
    ".then(transfer, TransferApproved('s'), TransferCompleted())" + MOVED.replace("{n}", "{large}"),
    "when(transfer, RequestTransfer('ada', 'bob', {n}))"
    ".then(transfer, TransferRequested('ada', 'bob', {n}, False), TransferCompleted())" + MOVED,
    "when(transfer, RequestTransfer('ada', 'eve', {n}))"
    ".then(transfer, TransferRequested('ada', 'eve', {n}, False), TransferFailed('suspected fraud'))",
    "when(transfer, RequestTransfer('ada', 'bob', -{n})).rejected(InvalidAmount)",
]
MUTMUT = """
[tool.pytest.ini_options]
bounda_features = ["features"]

[tool.mutmut]
source_paths = ["features"]
do_not_mutate = ["*/test_*.py", "*/conftest.py", "*/fakes.py", "*/shop.py"]
"""


def run(folder, *command, **variables):
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""} | variables
    subprocess.run([sys.executable, "-m", *command], cwd=folder, env=environment, check=True, capture_output=True)


def beside_the_plain_run(folder, **variables):
    pytest = partial(run, folder, "pytest", "-q", **variables)
    plain, mutated = in_turn(pytest, partial(pytest, "--bounda-mutate"), rounds=3)
    pytest("--bounda-mutate", "--bounda-json=report.json")
    outcomes = [mutant["outcome"] for mutant in json.loads((folder / "report.json").read_text())["mutation"]["mutants"]]
    counts = f"{len(outcomes)} mutants, {outcomes.count('survived')} survive"
    return f"{mutated:.1f} s, plain {plain:.1f} s: {mutated / plain:.1f}x (limit 10x); {counts}"


def mutation(folder):
    examples, generated = folder / "examples", folder / "generated"
    shutil.copytree(
        ROOT / "features", examples / "features", ignore=shutil.ignore_patterns("test_races.py", "__pycache__")
    )
    (examples / "pyproject.toml").write_text(MUTMUT)
    yield f"mutation of the examples: {beside_the_plain_run(examples)}"

    [seconds] = in_turn(partial(run, examples, "mutmut", "run"), rounds=1)
    run(examples, "mutmut", "export-cicd-stats")
    counts = json.loads((examples / "mutants/mutmut-cicd-stats.json").read_text())
    outcome = f"{counts['total']} mutants, {counts['survived']} survive"
    yield f"mutmut {version('mutmut')} on them: {seconds:.1f} s; {outcome}"

    write_stories(generated)
    yield f"mutation of 1,000 generated stories: {beside_the_plain_run(generated, PYTHONPATH=str(ROOT))}"


def write_stories(generated):
    generated.mkdir()
    choose = random.Random(1)
    stories = (
        choose.choice(STORIES).format(n=choose.randint(1, 9_000), large=choose.randint(10_001, 80_000))
        for _ in range(1000)
    )
    tests = "".join(f"def test_{number}(story): story.{story}\n" for number, story in enumerate(stories))
    (generated / "test_generated.py").write_text(HEADER + tests)


def suggestions(folder):
    generated = folder / "generated"
    write_stories(generated)
    pytest = partial(run, generated, "pytest", "-q", PYTHONPATH=str(ROOT))
    plain, searched = in_turn(pytest, partial(pytest, "--bounda-suggest"), rounds=3)
    yield f"suggestions for 1,000 generated stories: {searched:.1f} s, plain {plain:.1f} s"
