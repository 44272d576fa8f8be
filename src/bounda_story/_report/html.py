"""The report as one page that needs no network."""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby

from jinja2 import Environment, PackageLoader, StrictUndefined

from bounda_story._report import domain_map, model
from bounda_story._report.coverage import percent_text
from bounda_story._report.facts import StoryFacts
from bounda_story._report.links import Links
from bounda_story._report.timeline import timeline
from bounda_story._report.words import words


def _humps(name: str) -> list[str]:
    """The words of a name, between which a narrow box may break it."""
    return re.split(r"(?<=[a-z0-9])(?=[A-Z])|(?<=_)", name)


def _by_rule(stories: Iterable[StoryFacts]) -> Iterator[tuple[object, Iterator[StoryFacts]]]:
    return groupby(stories, lambda story: story["scenario"] and story["scenario"]["rule"])


_ENVIRONMENT = Environment(
    loader=PackageLoader("bounda_story._report", "page"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_ENVIRONMENT.filters.update(
    tally=model.tally,
    verdict=model.verdict,
    timeline=timeline,
    panels=domain_map.panels,
    groups=domain_map.groups,
    by_rule=_by_rule,
    percent=percent_text,
    words=words,
    humps=_humps,
    thousands="{:,}".format,
)


def render(report: model.Report) -> str:
    links = Links({"story": report.stories, "race": report.races, "error": report.errors})
    return _ENVIRONMENT.get_template("page.html").render(report=report, links=links)
