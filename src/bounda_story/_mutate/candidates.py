"""Which tests of the plain run can be rerun against mutants. That travels on their reports, as under xdist it must."""

from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import pytest

from bounda_core import MemoryStore
from bounda_core._testing.harness import Store, file_of
from bounda_story._story.runner import Runner

_ATTRIBUTE = "bounda_candidate"

# Unlike a test's id, which xdist may add to in a worker, this is the same in every process.
Name = tuple[str, str]


def name_of(item: pytest.Item) -> Name:
    return item.parent.nodeid if item.parent else "", item.name


class Candidate(NamedTuple):
    """A test that made a story and passed."""

    # As the reports have it.
    id: str
    left_a_store: bool


class Candidates:
    on_step = None

    def __init__(self) -> None:
        self._stores: list[Store | None] = []
        # The stores of the stories that fixtures made for several tests, by where each is defined and its name.
        self._shared: dict[tuple[str, str], list[Store | None]] = {}
        self._unpassed: set[str] = set()
        self._temporary: Path | None = None
        self.found: dict[Name, Candidate] = {}

    def story_opened(self, story: Runner) -> None:
        self._stores.append(story.given_store)

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self._stores = []
        self._unpassed.discard(nodeid)

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> Generator[None, object, object]:
        before = len(self._stores)
        value = yield
        if fixturedef.scope != "function" and self._stores[before:]:
            self._shared[fixturedef.baseid, fixturedef.argname] = self._stores[before:]
        return value

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if report.when == "teardown" and (stores := [*self._stores, *self._shared_with(item)]):
            setattr(report, _ATTRIBUTE, (*name_of(item), any(_lasts(store, self._temporary) for store in stores)))
        elif report.when == "setup":
            factory = (getattr(item, "funcargs", None) or {}).get("tmp_path_factory")
            self._temporary = factory.getbasetemp() if isinstance(factory, pytest.TempPathFactory) else None
        return report

    def _shared_with(self, item: pytest.Item) -> Iterator[Store | None]:
        for (place, name), stores in self._shared.items():
            if name in getattr(item, "fixturenames", ()) and item.nodeid.startswith(place.removeprefix(".")):
                yield from stores

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        # A subtest's report is of a subclass, and its skip does not skip the test.
        if (not report.passed and type(report) is pytest.TestReport) or hasattr(report, "wasxfail"):
            self._unpassed.add(report.nodeid)
        if (candidate := getattr(report, _ATTRIBUTE, None)) and report.nodeid not in self._unpassed:
            parent, name, lasts = candidate
            self.found[parent, name] = Candidate(report.nodeid, lasts)


def _lasts(store: Store | None, temporary: Path | None) -> bool:
    """Whether what a mutant wrote there would still be there after the run."""
    if store is None or isinstance(store, MemoryStore):
        return False
    file = file_of(store)
    return file is None or (file.exists() and not (temporary and file.resolve().is_relative_to(temporary)))
