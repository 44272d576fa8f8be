"""Helpers for tests that look at how a story fails."""

import pytest

from bounda_story import Story, StoryFailure
from tests.lab import Lab


def failure_of(steps, domain=Lab, **options):
    with pytest.raises(StoryFailure) as raised, Story(domain, **options) as story:
        steps(story)
    return raised.value


def heading_of(steps, domain=Lab, **options):
    """The lines above the timeline."""
    return [line.strip() for line in str(failure_of(steps, domain, **options)).partition("\n\n")[0].splitlines()]
