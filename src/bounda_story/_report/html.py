"""The report as one page that needs no network."""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from bounda_story._report import domain_map, model
from bounda_story._report.coverage import percent_text
from bounda_story._report.facts import StoryFacts
from bounda_story._report.links import Links
from bounda_story._report.suggestions import what_to_keep
from bounda_story._report.timeline import timelines
from bounda_story._report.words import words

# Up to a space that is not in quotes, or to the bracket after a class's name.
_PIECE = re.compile(r"""((?:(?<!\w)'[^']*'|"[^"]*"|[^\s(])+\(?)""")
_BREAKABLE = re.compile(r"[\s/?!|-]")


def _humps(name: str) -> list[str]:
    """The words of a name, between which a narrow box may break it."""
    return re.split(r"(?<=[a-z0-9])(?=[A-Z])|(?<=_)", name)


def _unbroken(text: str) -> Markup:
    """Text with values, which a narrow window wraps between them and not inside them."""
    html = []
    for index, piece in enumerate(_PIECE.split(text)):
        is_value = index % 2 == 1
        # Most values have no place at which a browser would break them, and a large page is spared their elements.
        needs_an_element = is_value and _BREAKABLE.search(piece)
        html.append(Markup('<span class="value">{}</span>').format(piece) if needs_an_element else escape(piece))
        if piece.endswith("("):
            html.append(Markup("<wbr>"))
    return Markup().join(html)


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
    timelines=timelines,
    unbroken=_unbroken,
    panels=domain_map.panels,
    groups=domain_map.groups,
    by_rule=_by_rule,
    percent=percent_text,
    words=words,
    what_to_keep=what_to_keep,
    humps=_humps,
    thousands="{:,}".format,
)


def render(report: model.Report) -> str:
    links = Links({"story": report.stories, "race": report.races, "error": report.errors})
    return _ENVIRONMENT.get_template("page.html").render(report=report, links=links)
