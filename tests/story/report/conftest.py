import json

import pytest

SUITE = """
    def test_a_tank_fills(story):
        story.given(b, Fill(), Empty())
        story.when(a, Fill(5)).then(a, Filled(5))

    def test_a_wrong_amount(story):
        story.when(a, Drip()).then(a, Filled(2))

    @pytest.mark.skip(reason="not yet")
    def test_later(story): ...

    @pytest.mark.bounda(strict=False)
    def test_lenient(story):
        story.when(a, Fill(101))

    def test_no_story(): ...

    def test_a_sound_race():
        Race(Lab, attempts=[Attempt(a, Empty())]).exhaust()

    def stays_dry(app):
        return not app.events(a)

    def test_a_broken_race():
        Race(Lab, attempts=[Attempt(a, Fill())], within="0s", always=[stays_dry]).exhaust()
"""

HOSTILE = """
    NASTY = "</pre></code><script>document.title='owned'</script><img src=x> | `a` **b** [c](d) \\x1b[2J\\x00\\ud800é"

    @pytest.mark.parametrize("text", [NASTY], ids=["<b>|`*"])
    def test_markup(story, text):
        story.provide(Operator, text).when(Tank.ref(text), Inspect()).then(Tank.ref(text), Inspected("x" * 1_000_000))
"""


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
