"""The HTML report in a narrow window, under a finger."""

import pytest
from playwright.sync_api import expect

from .browsing import box

STORY = """
    def test_it(story):
        tank = Tank.ref("north-east-1")
        story.provide(Operator, "Ada King-Noel").when(tank, Inspect()).then(tank, Inspected("Ada King-Noel"))
        story.when(tank, Fill(50)).then(tank, Filled(51))
"""
# How many lines each occurrence of a text takes.
LINES_OF = """(text) => {
    const walker = document.createTreeWalker(document.querySelector(".timeline"), NodeFilter.SHOW_TEXT);
    const counts = [];
    while (walker.nextNode()) {
        const start = walker.currentNode.data.indexOf(text);
        if (start < 0) continue;
        const range = new Range();
        range.setStart(walker.currentNode, start);
        range.setEnd(walker.currentNode, start + text.length);
        counts.push(range.getClientRects().length);
    }
    return counts;
}"""


@pytest.fixture
def phone(project, browser):
    project.write(STORY)
    project.runpytest("--bounda-html=page.html")
    with browser.new_context(viewport={"width": 320, "height": 568}, has_touch=True, is_mobile=True) as context:
        page = context.new_page()
        page.goto((project.path / "page.html").as_uri())
        yield page


def test_the_toolbar_leaves_most_of_the_screen(phone):
    assert phone.locator(".tools").bounding_box()["height"] < 568 / 5
    assert phone.evaluate("document.documentElement.scrollWidth") == 320


def test_steps_wrap_between_their_values(phone):
    for value in ("'Ada King-Noel'", "Tank/north-east-1", "litres=50", "2026-01-01T01:00:00Z"):
        assert set(phone.evaluate(LINES_OF, value)) == {1}, value


def test_the_map_is_not_faded_after_back(phone):
    box(phone, "Filled").tap()
    phone.go_back()
    expect(box(phone, "Filled")).to_be_focused()
    expect(phone.locator(".faded")).to_have_count(0)
