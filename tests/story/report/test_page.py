"""The HTML report, in a real browser."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]

pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="Chromium is not on the PATH")


@pytest.fixture
def show(project):
    """Opens the report of a run. The page must ask for nothing but itself, and raise no error."""
    heard = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=FLAGS)

        def show(width=1200):
            project.runpytest_subprocess("--bounda-html=page.html")
            page = browser.new_page(viewport={"width": width, "height": 800})
            page.on("request", lambda request: heard.append(request.url))
            page.on("pageerror", lambda error: heard.append(error.message))
            page.goto((project.path / "page.html").as_uri())
            return page

        yield show
        browser.close()
    assert heard == [(project.path / "page.html").as_uri()]


def titles(page):
    return page.locator(".entry:visible .title").all_inner_texts()


def test_failures_come_first_and_the_rest_can_be_filtered_and_searched(suite, show):
    page = show()
    assert titles(page) == ["A wrong amount", "A broken race", "A tank fills", "Later", "Lenient", "A sound race"]
    assert page.get_by_text("Filled.litres: expected 2, got 1").is_visible()
    assert "with Story(Lab" in page.locator("pre").inner_text()

    page.get_by_role("button", name="Passed").click()
    assert titles(page) == ["A tank fills", "Lenient", "A sound race"]
    page.get_by_role("searchbox").fill("LITRES=5 armed")
    assert titles(page) == ["A tank fills"]
    page.get_by_role("button", name="Expand all").click()
    assert "2026-01-01 00:00:00" in page.locator(".entry:visible time").all_inner_texts()
    page.get_by_role("searchbox").fill("no such thing")
    assert page.get_by_text("No story or race matches.").is_visible()

    missed = page.locator("path.missed title").all_text_contents()
    assert (len(missed), missed[0], page.locator("path").count()) == (5, "Fill -> Overflow (missed)", 8)


def test_values_stay_text_and_fit_a_phone(hostile, show):
    page = show(width=375)
    assert (page.title(), page.locator("img").count(), page.locator("script").count()) == ("Stories of Lab", 0, 1)
    assert "<script>document.title='owned'</script>" in page.locator(".timeline").inner_text()
    assert page.evaluate("document.documentElement.scrollWidth") == 375
