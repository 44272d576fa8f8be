import pytest

from bounda_core._stores.protocol import open_store


@pytest.fixture
def storage(store):
    return open_store(store)
