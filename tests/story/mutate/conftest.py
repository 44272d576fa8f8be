import json
from textwrap import dedent

import pytest

HEADER = """
from typing import *
from unittest.mock import ANY, call
from attrs import frozen

class Alarm(Protocol):
    def ring(self, tank: str, litres: int = 0, key: str = "") -> None: ...
    def loudness(self) -> int: ...

Bell = Service("Bell", Alarm)

class FakeBell:
    def __init__(self):
        self.rung = []

    def ring(self, tank, litres=0, key=""):
        self.rung.append((tank, litres))

    def loudness(self):
        return 3
"""


class Mutated:
    def __init__(self, result, document):
        self.result, self.document, self.out = result, document, result.stdout.str()
        self.mutation = document["mutation"]

    def of(self, handler):
        """The outcome of each of its mutants, by what the mutant does."""
        mutants = [mutant for mutant in self.mutation["mutants"] if mutant["handler"] == handler]
        return {mutant["text"].partition(" could ")[2]: mutant["outcome"] for mutant in mutants}

    def advice(self, words):
        [advice] = [mutant["advice"] for mutant in self.mutation["mutants"] if words in mutant["text"]]
        return advice


@pytest.fixture
def mutate(project):
    """Writes a test module whose stories are of the Lab with `parts`, and runs it with mutation."""

    def mutate(source, *options, parts="", run=project.runpytest):
        domain = f"\n@pytest.fixture\ndef bounda_domain(): return lab({parts})\n"
        project.write(HEADER + domain + dedent(source))
        result = run("--bounda-mutate", "--bounda-json=report.json", *options)
        return Mutated(result, json.loads((project.path / "report.json").read_text()))

    return mutate
