import pytest

from . import HelpDesk
from .fakes import FakePager
from .stalling import Pager


@pytest.fixture
def bounda_domain():
    return HelpDesk


@pytest.fixture
def pager():
    return FakePager()


@pytest.fixture
def story(story, pager):
    return story.provide(Pager, pager)
