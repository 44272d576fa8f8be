import json
import shutil

import pytest
from playwright.sync_api import sync_playwright

from .suites import FEATURE, HOSTILE, SUITE

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.fixture
def suite(project):
    project.write(SUITE)
    return project


@pytest.fixture
def hostile(project):
    project.write(HOSTILE)
    return project


@pytest.fixture
def json_of(project):
    def json_of(*arguments, run=project.runpytest):
        run("--bounda-json=out/report.json", *arguments)
        return json.loads((project.path / "out/report.json").read_text())

    return json_of


@pytest.fixture
def tanks(project):
    (project.path / "tanks.feature").write_text(FEATURE, encoding="utf-8")
    return project


# Playwright keeps an event loop running, which must not outlive the tests that need it.
@pytest.fixture(scope="module")
def browser():
    if CHROMIUM is None:
        pytest.skip("Chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=FLAGS)


@pytest.fixture
def visit(browser):
    """Opens an address. The page must ask for nothing but itself, and raise no error."""
    context, heard = browser.new_context(permissions=["clipboard-read"]), []
    context.set_default_timeout(15_000)

    def visit(url, width=1200):
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 800})
        page.on("request", lambda request: request.url == url.partition("#")[0] or heard.append(request.url))
        page.on("pageerror", lambda error: heard.append(error.message))
        page.goto(url)
        return page

    yield visit
    context.close()
    assert heard == []


@pytest.fixture
def show(project, visit):
    """Runs pytest, and opens its report."""

    def show(*arguments, width=1200):
        project.runpytest("--bounda-html=page.html", *arguments)
        return visit((project.path / "page.html").as_uri(), width)

    return show
