"""The manual's examples run. Each page is followed from top to bottom in an empty folder:

- A block whose first line is `# some/path` is added to that file. Other `python` blocks make one test module.
- A `diff` block edits the file that its first line names.
- A `console` block runs its command, and the output must match. `...` stands for any text.
- The `pycon` blocks make one doctest.
- `sh` blocks and `text` pictures are not run.
- `DATABASE_URL` is that of a PostgreSQL server.

`BOUNDA_TEST_INSTALLED` may name a virtual environment. The examples then run in that, and cannot import the checkout.
"""

import doctest
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from markdown_it import MarkdownIt

from bounda_core._model.wiring.domain import wiring_of
from bounda_story._gherkin import interpreter, patterns
from bounda_story._pytest import hookspecs
from features.bank import Bank
from tests.lab import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
INI = "[pytest]\nbounda_domain = features.bank:Bank\n"


def read(page):
    return (ROOT / page).read_text(encoding="utf-8")


def blocks(page):
    return [(token.info, token.content) for token in MarkdownIt().parse(read(page)) if token.type == "fence"]


def run(command, folder, **variables):
    installed = os.environ.get("BOUNDA_TEST_INSTALLED")
    programs = Path(installed, "bin") if installed else Path(sys.executable).parent
    environment = os.environ | variables
    environment["PATH"] = os.pathsep.join([str(programs), os.environ["PATH"]])
    environment["PYTHONPATH"] = "" if installed else str(ROOT)
    environment["PYTHONDONTWRITEBYTECODE"] = "1"
    return subprocess.run(command, shell=True, cwd=folder, env=environment, capture_output=True, encoding="utf-8")


def passes(command, folder, **variables):
    result = run(command, folder, **variables)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def add(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a", encoding="utf-8") as file:
        file.write(text)


def edit(folder, diff):
    header, *lines = diff.splitlines()
    path = folder / header.removeprefix("--- ")
    old, new = ("".join(f"{line[1:]}\n" for line in lines if not line.startswith(other)) for other in "+-")
    assert path.read_text().count(old) == 1, diff
    path.write_text(path.read_text().replace(old, new))


def examples(page):
    if page.name != "README.md":
        return blocks(page)
    # The README tests the first story's domain, as it is before that page mends it.
    files = ("# transfers.py\n", "# pytest.ini\n")
    return [block for block in blocks("docs/first-story.md") if block[1].startswith(files)] + blocks(page)


def follow(page, folder):
    if not any(language == "ini" for language, _ in examples(page)):
        add(folder / "pytest.ini", INI)
    for language, text in examples(page):
        if named := re.match(r"# (\S+)\n", text):
            add(folder / named[1], text)
        elif language in ("python", "pycon"):
            add(folder / ("test_page.py" if language == "python" else "session.txt"), f"{text}\n")
        elif language == "diff":
            edit(folder, text)
        elif language == "console":
            command, _, expected = text.partition("\n")
            result = run(command.removeprefix("$ "), folder)
            output = re.sub(r"(?m) +$", "", result.stdout)
            matches = doctest.OutputChecker().check_output(expected, output, doctest.ELLIPSIS)
            assert matches, f"{text}\n{output}{result.stderr}"
        else:
            assert language in ("sh", "text"), f"nothing runs this block:\n{text}"


@pytest.mark.long
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, request, monkeypatch):
    if any("DATABASE_URL" in text for language, text in blocks(page) if language != "sh"):
        monkeypatch.setenv("DATABASE_URL", request.getfixturevalue("postgres_server").url)
    follow(page, tmp_path)
    if (tmp_path / "test_page.py").exists():
        passes("pytest test_page.py", tmp_path)
    if (tmp_path / "session.txt").exists():
        passes("python -m doctest -o ELLIPSIS session.txt", tmp_path)


@pytest.mark.long
@pytest.mark.parametrize("name", [".github/workflows/stories.yml", ".gitlab-ci.yml"])
def test_the_commands_of_the_ci_examples_pass_and_write_what_is_uploaded(name, tmp_path):
    [text] = [text for _, text in blocks("docs/reports.md") if text.startswith(f"# {name}")]
    document = yaml.safe_load(text)
    job = document.get("jobs", document)["stories"]
    commands = job.get("script") or [step.get("run", "") for step in job["steps"]]
    shutil.copytree(ROOT / "features/orders", tmp_path / "orders")
    add(tmp_path / "pytest.ini", "[pytest]\nbounda_features = orders\n")

    outputs = [passes(c, tmp_path, GITHUB_STEP_SUMMARY="summary") for c in commands if c.startswith("pytest")]

    assert len(outputs) == 2
    assert all((tmp_path / path).stat().st_size for path in re.findall(r"reports/[\w.]+", text))
    if "coverage" in job:
        assert re.search(job["coverage"].strip("/"), outputs[0])[0].endswith(" 100%")
    else:
        assert "100% (28 of 28 outcomes)" in (tmp_path / "summary").read_text()


@pytest.mark.long
def test_every_key_of_the_json_report_is_documented(tmp_path):
    passes(f"pytest -p no:cacheprovider {ROOT / 'features/help_desk'} --bounda-json=report.json", tmp_path)
    report = json.loads((tmp_path / "report.json").read_text())
    story, coverage = report["stories"][0], report["coverage"]
    keys = {*report, *story, *story["steps"][0], *report["races"][0], *coverage, *coverage["domains"][0]}
    keys |= {*story["scenario"], *story["scenario"]["feature"], *story["scenario"]["sentences"][0]}
    assert {key for key in keys if f"`{key}`" not in read("docs/reports.md")} == set()


def test_the_table_of_sentences_has_every_sentence_and_no_other():
    table = read("docs/feature-files.md").partition("| Sentence |")[2].partition("\n\n")[0]
    listed = [text for row in table.splitlines()[2:] for text in re.findall("`(.+?)`", row.split("|")[1])]
    vocabulary = interpreter.Vocabulary(wiring_of(Bank))
    assert [text for text in listed if not vocabulary.reader_for(text)] == []
    assert [pattern for pattern, *_ in patterns.PATTERNS if not any(map(pattern.fullmatch, listed))] == []


def test_every_option_fixture_and_hook_is_on_the_api_page(pytester):
    names = set(re.findall(r"(?:--)?bounda[-_][\w-]+", pytester.runpytest("--help").stdout.str()))
    fixtures = pytester.runpytest("--fixtures").stdout.str()
    names |= set(re.findall(r"(?m)^(\w+) .*bounda_story.plugin\.py", fixtures))
    names |= {name for name in vars(hookspecs) if name.startswith("pytest_")}
    assert {"--bounda-chaos", "bounda_freeze", "story", "pytest_bounda_step_finished"} <= names
    assert {name for name in names if not re.search(f"`{name}[`=(]", read("docs/api.md"))} == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    assert page.name in read("README.md") or page.name == "README.md"
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", read(page)):
        assert (page.parent / target).exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.+)", read(page.parent / target if target else page))
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings], anchor
