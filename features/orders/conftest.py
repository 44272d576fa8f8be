import pytest

from . import Orders


@pytest.fixture
def bounda_domain():
    return Orders
