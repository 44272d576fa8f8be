"""Test files and feature files to report on."""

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

# The step to blame is in the middle, and the steps are wide enough to overfill a Markdown block.
LONG = """
    def test_long():
        with Story(Lab) as story:
            for number in range(601):
                if number == 300:
                    story.when(a, Fill(7))
                else:
                    story.provide(Operator, "x" * 200)
"""

FEATURE = """\
@water
Feature: Tanks never spill
  An operator must be able to trust the gauge.

  Background:
    Given the clock is at 2026-03-02T09:00:00Z

  Rule: Filling is exact
    Litres are whole.

    Scenario: Vier Liter für den Tank
      The usual morning.

      When tank "a" is sent fill
        | litres | 4 |
      Then tank "a" records filled
        | litres | 4 |

    Scenario: A drop too many [sic]
      When tank "a" is sent drip
        | drops | [1, 2] |
      Then tank "a" records filled
        | litres | 1 |
      And tank "a" records filled
        | litres | 3 |
      And 1 hour passes
"""
