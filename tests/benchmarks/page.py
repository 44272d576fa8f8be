"""How soon the HTML page answers, in Chromium, with 1,000 stories."""

import os
import shutil
import statistics
import subprocess
import sys
from pathlib import Path

from playwright.sync_api import sync_playwright

ROOT = Path(__file__).parents[2]

STORIES = """
import pytest
from tests.benchmarks.ours import Approvals, tell_expiry

@pytest.fixture(scope="session")
def bounda_domain(): return Approvals

@pytest.mark.parametrize("number", range(1000))
def test_expiry(story, number): tell_expiry(story)
"""

# A timer set from an animation frame runs once that frame is painted. The second frame has what scrolled into view.
UNTIL_PAINTED = """async ([selector, text]) => {
  const painted = () => new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
  const element = document.querySelector(selector), start = performance.now();
  if (text === null) element.click();
  else { element.value = text; element.dispatchEvent(new Event("input")); }
  await painted();
  await painted();
  return performance.now() - start;
}"""

ACTIONS = {
    "Expand all": ("#expand", None),
    "a search, all expanded": ("#search", "expiry [77"),
    "clearing it, all expanded": ("#search", ""),
    "Collapse all": ("#expand", None),
    "a search": ("#search", "expiry [77"),
    "clearing it": ("#search", ""),
    "the Failed filter": ("[data-filter=failed]", None),
    "the All filter": ("[data-filter=all]", None),
}


def page(folder):
    (folder / "test_stories.py").write_text(STORIES)
    command = [sys.executable, "-m", "pytest", "--bounda-html=page.html"]
    subprocess.run(command, cwd=folder, env=os.environ | {"PYTHONPATH": str(ROOT)}, check=True, capture_output=True)
    times = {name: [] for name in ("loading", *ACTIONS)}
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for _ in range(5):
            tab = browser.new_page()
            tab.goto((folder / "page.html").as_uri())
            times["loading"].append(tab.evaluate("performance.getEntriesByType('navigation')[0].loadEventStart"))
            tab.wait_for_timeout(500)
            for name, action in ACTIONS.items():
                times[name].append(tab.evaluate(UNTIL_PAINTED, action))
            tab.close()
    for name, samples in times.items():
        yield f"the page of 1,000 stories, {name}: {statistics.median(samples):.0f} ms"
