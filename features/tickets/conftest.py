import pytest

from . import Tickets


@pytest.fixture
def bounda_domain():
    return Tickets
