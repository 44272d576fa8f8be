from textwrap import dedent

import pytest
from hypothesis import settings

from bounda_core import App, ManualClock, MemoryStore, SQLiteStore

from .lab import ROOT, START, lab

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=100)
settings.load_profile("seeded")


@pytest.fixture(params=["memory", "sqlite"])
def store(request, tmp_path):
    store = MemoryStore() if request.param == "memory" else SQLiteStore(tmp_path / "store.db")
    yield store
    store.close()


@pytest.fixture
def project(pytester, monkeypatch):
    """A pytester whose stories are of the Lab, and whose test files need no import."""
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    pytester.makeini("[pytest]\nbounda_domain = tests.lab:Lab\nbounda_features = .\n")
    header = "import pytest; from bounda_core import *; from bounda_story import *; from tests.lab import *\n"
    pytester.write = lambda source, name="test_it": pytester.makepyfile(**{name: header + dedent(source).strip()})
    return pytester


@pytest.fixture
def clock():
    return ManualClock(START)


@pytest.fixture
def boot(store, clock):
    """Starts an app with these parts. Each call is a restart on the same store and clock."""
    return lambda *parts, services=None: App(lab(*parts), clock=clock, store=store, services=services)
