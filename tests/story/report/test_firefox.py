"""What differs between browsers, in Firefox: copying, links and scrolling. Playwright cannot drive a stock Firefox."""

import json
import shutil
import subprocess
import time
import warnings

import pytest

from .suites import SUITE

FIREFOX = shutil.which("firefox-esr") or shutil.which("firefox")
# Marionette picks a free port, and Firefox looks up no host.
PREFERENCES = {"marionette.port": 0, "network.dns.disabled": True, "network.proxy.type": 0}
MANY = "@pytest.mark.parametrize('n', range(120))\ndef test_many(story, n): story.when(a, Fill()).then(a, Filled())"
IN_VIEW = """
    const { top, bottom } = document.querySelector(arguments[0]).getBoundingClientRect();
    return top >= document.querySelector(".tools").getBoundingClientRect().bottom - 1 && bottom <= innerHeight;
"""
# WebDriver's codes for these keys.
TAB = "\ue004"
CONTROL = "\ue009"


def until(condition):
    end = time.monotonic() + 120
    while not (value := condition()):
        assert time.monotonic() < end, "it never happened"
        time.sleep(0.05)
    return value


@pytest.fixture(scope="module")
def firefox(tmp_path_factory):
    if FIREFOX is None:
        pytest.skip("Firefox is not on the PATH")
    with warnings.catch_warnings(action="ignore"):
        driver = pytest.importorskip("marionette_driver.marionette", reason="marionette-driver is not installed")
    profile = tmp_path_factory.mktemp("firefox")
    lines = [f"user_pref({json.dumps(name)}, {json.dumps(value)});" for name, value in PREFERENCES.items()]
    (profile / "user.js").write_text("\n".join(lines))
    command = [FIREFOX, "--headless", "--marionette", "--no-remote", "--profile", profile, "about:blank"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            port = profile / "MarionetteActivePort"
            session = driver.Marionette(port=int(until(lambda: port.exists() and port.read_text())))
            session.start_session()
            yield session
            session.delete_session()
        finally:
            process.terminate()


@pytest.fixture
def page(firefox, project):
    project.write(SUITE)
    project.write(MANY, name="test_many")
    project.runpytest("--bounda-html=page.html")
    firefox.navigate((project.path / "page.html").as_uri())
    return firefox


def find(page, selector):
    return page.find_element("css selector", selector)


def expect_in_view(page, selector):
    until(lambda: page.execute_script(IN_VIEW, [selector]))


def click(page, selector):
    page.execute_script("arguments[0].scrollIntoView({ block: 'center' })", [find(page, selector)])
    find(page, selector).click()


@pytest.mark.long
def test_copying_links_and_scrolling(page):
    click(page, ".copy")
    assert find(page, ".copy").text == "Copied"
    search = find(page, "#search")
    search.send_keys(CONTROL, "v")
    assert search.get_property("value").startswith("with Story(Lab")
    page.refresh()

    click(page, ".status a[href^='#race-']")
    expect_in_view(page, "#failures [data-kind=race] summary")

    find(page, "#search").send_keys("many")
    click(page, ".box[title^='Filled (']")
    expect_in_view(page, "#selection")
    page.go_back()
    until(lambda: find(page, "#search").get_property("value") == "many")
    expect_in_view(page, ".box[title^='Filled (']")

    before = page.execute_script("return scrollY")
    page.execute_script("document.getElementById('search').focus({ preventScroll: true })")
    keys = page.actions.sequence("key", "keyboard")
    keys.send_keys(TAB * 5).perform()
    assert page.execute_script("return [document.activeElement.id, scrollY]") == ["expand", before]

    story = "[id^='story-many-60-']"
    click(page, "#expand")
    page.execute_script("arguments[0].click()", [find(page, f"{story} .permalink")])
    expect_in_view(page, f"{story} .timeline")
    page.refresh()
    expect_in_view(page, f"{story} .timeline")
