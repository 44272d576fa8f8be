"""Suggestions in each report."""

import pytest

from bounda_story._suggest import search


@pytest.fixture(autouse=True)
def _one_story(project, monkeypatch):
    monkeypatch.setattr(search, "MOST_RERUNS", 60)
    project.write("def test_it(story): story.given(Tank.ref('<b>'), Fill(), Empty(), Fill(JAMMED))")


def test_the_terminal_and_the_markdown_have_steps_crashes_and_what_was_not_found(project):
    result = project.runpytest("--bounda-suggest", "--bounda-markdown=r.md")
    markdown = (project.path / "r.md").read_text()
    for text in (result.stdout.str(), markdown):
        assert "A crash: Empty raised OSError: the valve is jammed" in text
        assert "story.rejected(Overflow(room=" in text
        assert "Drip -> Filled (no story sends Drip)" in text
    assert "<b>" not in markdown


@pytest.mark.long
def test_the_page_copies_the_steps_and_links_to_the_test(show):
    page = show("--bounda-suggest")
    crash = page.locator(".suggestion.crash")
    crash.get_by_role("button", name="Copy the steps").click()
    assert page.evaluate("navigator.clipboard.readText()").strip() == "story.when(Tank.ref('<b>'), Empty())"
    crash.get_by_role("link").click()
    assert page.locator(".entry[open] .title").all_inner_texts() == ["It"]
