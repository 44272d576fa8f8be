import pytest

from bounda_core._stores.protocol import open_store


@pytest.fixture
def storage(store):
    return open_store(store)


@pytest.fixture(params=["sqlite", "postgres"])
def place(request, tmp_path):
    """For `store_at`."""
    if request.param == "sqlite":
        return tmp_path / "store.db"
    return f"{request.getfixturevalue('postgres_url')}#{request.getfixturevalue('schema')}"
