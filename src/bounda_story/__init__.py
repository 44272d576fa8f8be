"""Exact story tests, races and outcome coverage for domains written with bounda_core."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

__all__ = ["Attempt", "Fault", "Race", "RaceFailure", "Simulation", "Steps", "Stored", "Story", "StoryFailure"]

if _TYPE_CHECKING:
    from bounda_story._gherkin.steps import Steps
    from bounda_story._race.failure import RaceFailure
    from bounda_story._race.plan import Attempt
    from bounda_story._race.race import Race
    from bounda_story._race.simulation.simulation import Simulation
    from bounda_story._story.failure import StoryFailure
    from bounda_story._story.outside.faults import Fault
    from bounda_story._story.steps.stored import Stored
    from bounda_story._story.story import Story
else:
    # pytest imports this package in every project that has it installed, so each name loads on first use.
    # pytester unloads the modules that an inner run loaded. So no class is kept here, and Steps comes with the
    # rest of its package: either would otherwise leave old and new copies of a class side by side.
    _HOMES = {
        "Attempt": "_race.plan",
        "Fault": "_story.outside.faults",
        "Race": "_race.race",
        "RaceFailure": "_race.failure",
        "Simulation": "_race.simulation.simulation",
        "Steps": "_gherkin.collection",
        "Stored": "_story.steps.stored",
        "Story": "_story.story",
        "StoryFailure": "_story.failure",
    }

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(_import_module(f"{__name__}.{_HOMES[name]}"), name)
