import psycopg
import pytest

from bounda_core import App, PostgresStore


@pytest.fixture
def postgres_url(postgres_server):
    """These tests stop the server and make roles, so they never use one that somebody has lent."""
    return postgres_server.url


@pytest.fixture
def start(postgres_url, schema):
    """Gives a new app with connections of its own, as on another machine."""
    apps = []

    def start(domain, url=postgres_url, clock=None, **options):
        apps.append(App(domain, store=PostgresStore(url, schema=schema, **options), clock=clock))
        return apps[-1]

    yield start
    for app in apps:
        app.__exit__()


@pytest.fixture
def sql(postgres_url, schema):
    """Runs a statement as the server's owner, in the test's schema."""

    def sql(text, *parameters):
        with psycopg.connect(postgres_url, autocommit=True, options=f"-c search_path={schema}") as connection:
            cursor = connection.execute(text, parameters or None)
            return cursor.fetchall() if cursor.description else None

    return sql
