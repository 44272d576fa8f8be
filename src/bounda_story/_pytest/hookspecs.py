"""Hooks for conftest files and other plugins."""

from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from bounda_story._story.step import Step
    from bounda_story._story.story import Story


@pytest.hookspec
def pytest_bounda_step_finished(item: pytest.Item, step: "Step") -> None:
    """A step of a story has passed or failed. It has `kind`, `text` and `outcome`."""


@pytest.hookspec
def pytest_bounda_story_finished(item: pytest.Item, story: "Story") -> None:
    """A story has ended, after its last checks or because something failed."""
