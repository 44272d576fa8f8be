"""The report as one page that needs no network."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from bounda_story._report import domain_map, model
from bounda_story._story.display import printable


def render(report: model.Report) -> str:
    environment = Environment(
        loader=PackageLoader("bounda_story._report", "page"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        tally=model.tally, verdict=model.verdict, timeline=model.timeline, drawn=domain_map.draw, printable=printable
    )
    failures = model.failed([*report.stories, *report.races])
    return environment.get_template("page.html").render(report=report, failures=failures)
