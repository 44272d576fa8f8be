import os
import secrets
from textwrap import dedent

import psycopg
import pytest
from hypothesis import settings

from bounda_core import App, ManualClock, MemoryStore, PostgresStore, SQLiteStore

from .lab import ROOT, START, lab
from .postgres import NO_SERVER, Server, programs

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=100)
settings.load_profile("seeded")


def _lack_of_a_server(reason):
    (pytest.fail if os.environ.get("BOUNDA_TEST_NEEDS_POSTGRES") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def postgres_server():
    """This run's own, which a test may stop and give roles. It must leave it running."""
    if not programs():
        _lack_of_a_server(NO_SERVER)
    with Server() as server:
        yield server


@pytest.fixture(scope="session")
def postgres_url(request):
    return os.environ.get("BOUNDA_TEST_POSTGRES") or request.getfixturevalue("postgres_server").url


@pytest.fixture
def schema(postgres_url):
    """The name of one that does not exist yet, and is dropped afterwards."""
    name = f"test_{secrets.token_hex(6)}"
    yield name
    with psycopg.connect(postgres_url, autocommit=True) as connection:
        connection.execute(f"DROP SCHEMA IF EXISTS {name} CASCADE")


@pytest.fixture(params=["memory", "sqlite", "postgres"])
def store(request, tmp_path):
    if request.param == "postgres":
        store = PostgresStore(request.getfixturevalue("postgres_url"), schema=request.getfixturevalue("schema"))
    else:
        store = MemoryStore() if request.param == "memory" else SQLiteStore(tmp_path / "store.db")
    yield store
    store.close()


@pytest.fixture
def project(pytester, monkeypatch):
    """A pytester whose stories are of the Lab, and whose test files need no import."""
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)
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


@pytest.fixture(params=["sqlite", "postgres"])
def place(request, tmp_path):
    """For `store_at`."""
    if request.param == "sqlite":
        return tmp_path / "store.db"
    return f"{request.getfixturevalue('postgres_url')}#{request.getfixturevalue('schema')}"
