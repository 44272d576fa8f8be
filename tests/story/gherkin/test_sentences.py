import pytest

from bounda_core import DefinitionError
from bounda_story import Steps
from tests.lab import raises

FILL_60 = 'tank "a" was sent fill', "| litres | 60 |"
FILL_13 = 'tank "a" was sent fill', "| litres | 13 |"


@pytest.mark.parametrize(
    ("steps", "right", "wrong"),
    [
        (['tank "a" is sent fill'], ['tank "a" records filled'], ['tank "a" records nothing']),
        (['tank "a" is sent empty'], ['tank "a" records nothing'], ['tank "a" records filled']),
        (
            ['tank "a" is sent fill', "| litres |", "| 1 |", "| 2 |", 'tank "a" records filled'],
            ['tank "a" records filled', '"""', '{"litres": 2}', '"""'],
            ['tank "b" records nothing', 'tank "a" records filled', "| litres | 2 |"],
        ),
        (
            ['tank "a" is sent fill with id "x"', 'tank "a" is sent fill with id "x"'],
            ['tank "a" records filled'],
            ['tank "a" records filled', "| litres |", "| 1 |", "| 1 |"],
        ),
        (
            ["the clock is at 2030-05-01T12:00:00+02:00", 'tank "a" was sent fill', "1 day passes"],
            ['tank "a" records emptied at 2030-05-01T11:00:00Z', "| litres | 1 |"],
            ['tank "a" records emptied at 2030-05-01T12:00:00Z', "| litres | 1 |"],
        ),
        (
            [*FILL_60, "the app restarts", "the last event is redelivered", "the last 2 events are redelivered"],
            ['tank "a" has empty scheduled for 2026-01-01T01:00:00Z'],
            ['tank "a" has nothing scheduled'],
        ),
        (
            ['tank "a" has recorded filled'],
            ['tank "a" has nothing scheduled'],
            ['tank "a" has empty scheduled for 2026-01-01T01:00:00Z'],
        ),
        (FILL_60, ['tank "a" has state', "| level | 60 |"], ['tank "a" has state', "| level | 61 |"]),
        (FILL_60, ['the query intake for "a" returns 60'], ['the query intake for "a" returns nothing']),
        (FILL_60, ["the query intakes returns", "| a | 60 |"], ['the query intakes returns {"a": 6}']),
        (
            FILL_60,
            ['query intakes with at least "61" returns nothing'],
            ['query intakes with at least "60" returns nothing'],
        ),
        (
            [*FILL_60, 'tank "a" is sent fill', "| litres | 50 |"],
            ["it is rejected with overflow", "it is rejected with overflow", "| room | 40 |"],
            ["it is rejected with overflow", "| room | 41 |"],
        ),
        ([*FILL_13, "2 hours pass"], ["a timer fails with OS error"], ["a handler fails with key error"]),
        (
            ['the operator is "kim"', 'tank "a" is sent inspect', 'tank "a" records inspected'],
            ["| by | kim |"],
            ["| by | Kim |"],
        ),
        (
            ["reactions are held", 'tank "a" was sent fill', "the policies take the next event and crash"],
            ["the policies take the next event", "reactions are released"],
            ["the projections take the next event"],
        ),
        (
            ['tank "a" was sent fill', "reactions are held", "1 hour passes", 'tank "a" records nothing'],
            ['timer "empty" of tank "a" fires', 'tank "a" records emptied', "| litres | 1 |"],
            ['timer "empty" of tank "b" fires'],
        ),
    ],
    ids=lambda steps: steps[-1] if len(steps) == 1 else None,
)
def test_each_sentence_passes_and_fails_as_its_step_does(outcome_of, steps, right, wrong):
    assert outcome_of(*steps, *right) == "passed"
    assert ": step " in outcome_of(*steps, *wrong)


def test_names_match_in_any_case_and_spacing(outcome_of):
    steps = "The  TANK “a” is sent FILL:", "| Litres | 5 |", "Tank 'a' records Filled.", "| LITRES |", "| 5 |"
    assert outcome_of(*steps) == "passed"


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        (['tank "a" is snet fill'], '3: unknown sentence: tank "a" is snet fill'),
        (['tank "a" is snet fill'], 'the nearest that is known: tank "a" is sent fill'),
        (['tnak "a" is sent fill'], "3: there is no aggregate named 'tnak'. Did you mean 'tank' (Tank)?"),
        (['tank "a" is sent fil'], "3: there is no command of Tank named 'fil'. Did you mean 'fill' (Fill)?"),
        (['tank "" is sent fill'], "3: The id of a Tank must not be empty"),
        (['tank "a" is sent fill', "| liters |", "| 1 |"], "4: there is no field of Fill named 'liters'. Did you mean"),
        (['tank "a" is sent fill', "| litres |", "| 1,000 |"], "5: litres of Fill: '1,000' is not a whole number"),
        (['tank "a" is sent fill', "| litres |"], "4: this table has a header and no rows"),
        (['tank "a" is sent fill', "| litres | litres |", "| 1 | 2 |"], "5: 'litres' is given twice"),
        (['tank "a" is sent fill', '"""', "[1]", '"""'], "3: the doc string must be a JSON object"),
        (['tank "a" records emptied'], "3: Emptied needs a value for litres"),
        (['tank "a" records nothing', "| litres |"], "4: the sentence on line 3 reads no table"),
        (["1 hour passes", '"""', '"""'], "4: the sentence on line 3 reads no doc string"),
        (['tank "a" has state'], "3: has state needs a table"),
        (["1 month passes"], "3: '1 month' counts months or years"),
        (["the clock is at 2026-01-01T09:00"], "3: '2026-01-01T09:00' has no offset"),
        (["it is rejected with overflown"], "3: there is no rejection named 'overflown'"),
        (["the operator is"], "3: Operator needs a value"),
        (["the query intake returns 1"], "3: the query intake cannot take these arguments"),
        (["the query intake for a returns 1"], "3: write the arguments of a query in quotes"),
        (['the query intake for "a" returns'], "3: say what the query returns"),
        (["x" * 2001], "3: a sentence has at most 2000 characters"),
        (["1 hour passes", 'tank "a" is sent fill', "1 minute passes"], "4: at the end: an event was recorded"),
        (['tank "a" is sent fill', "| litres | 101 |", "1 minute passes"], "3: step 2: the command of step 1"),
    ],
)
def test_a_mistake_gives_the_file_and_the_line(outcome_of, steps, message):
    assert (f"it.feature:{message}" if message[0].isdigit() else message) in outcome_of(*steps)


def test_a_failure_shows_the_line_and_the_timeline_and_no_frame_of_ours(outcome_of):
    text = outcome_of('tank "a" is sent drip', "| drops | [1, 2] |", *['tank "a" records filled'] * 2)
    assert '>   * tank "a" records filled' in text
    assert "it.feature:6: step 2: Tank/a recorded other events than expected" in text
    assert "✗ 2 then   Tank/a  Filled(litres=1), Filled(litres=1)" in text
    assert ".py" not in text
    assert "^" not in text


@pytest.fixture
def team_steps(project):
    project.makeconftest("""
        import pytest
        from bounda_story import Steps
        from tests.lab import Fill, Tank

        steps = Steps()

        @steps("{word} gets {int} litre(s)")
        def gets(story, id, litres):
            story.given(Tank.ref(id), Fill(litres))

        @steps("these tanks are filled")
        def several(story, rows):
            for id, litres in rows:
                gets(story, id, int(litres))

        @steps("tank {word} is dry")
        def is_dry(story, id):
            return story.app.state(Tank.ref(id)).level == 0

        @steps("b gets {int} litres")
        def rival(story, *values): ...

        @steps("the app restarts")
        @steps("nothing is parked")
        @steps('tank "own" is sent fill')
        def instead(story):
            return False

        @pytest.fixture
        def bounda_steps():
            return steps
    """)


@pytest.mark.usefixtures("team_steps")
@pytest.mark.parametrize(
    ("steps", "outcome"),
    [
        (["a GETS 1 litre", "these tanks are filled:", "| a | 2 |", 'the query intake for "a" returns 3'], "passed"),
        (["a gets 101 litres"], "it.feature:3: step 1: Tank/a rejected a command of given"),
        (["a gets 1 litre", "| a |"], "gets(story, id, litres) cannot take the story, the 2 values"),
        (["tank a is dry", "a gets 1 litre", "tank a is dry"], "it.feature:5: is_dry returned False"),
        (["these tanks get filled"], "the nearest that is known: these tanks are filled"),
        (["b gets 2 litres"], "it.feature:3: this sentence is ambiguous: it matches '{word} gets"),
    ],
)
def test_a_teams_own_sentences(outcome_of, steps, outcome):
    assert outcome in outcome_of(*steps)


@pytest.mark.usefixtures("team_steps")
@pytest.mark.parametrize("step", ["the app restarts", "nothing is parked", 'tank "own" is sent fill'])
def test_a_teams_own_sentence_wins_over_a_built_in_one(outcome_of, step):
    assert "it.feature:3: instead returned False" in outcome_of(step)


@pytest.mark.parametrize(
    ("step", "complaint"),
    [
        ("it is rejected with order is skipped", "there is no rejection named 'order is skipped'"),
        ("the query what is parked returns nothing is parked", "there is no query named 'what is parked'"),
    ],
)
def test_a_sentence_that_starts_with_any_name_does_not_claim_another(outcome_of, step, complaint):
    assert complaint in outcome_of(step)


FILL, FILLED = 'tank "a" is sent fill', 'tank "a" records filled'


@pytest.mark.parametrize(
    ("steps", "line"),
    [
        ([FILL, FILL, FILLED, f"{FILLED} at 2027-01-01T00:00:00Z"], 6),
        ([FILL, FILLED, *(f'tank "a" has empty scheduled for 2026-01-01T0{hour}:00:00Z' for hour in (1, 2))], 6),
        ([FILL, "| litres | 101 |", 'tank "a" records nothing', "1 hour passes"], 3),
        (['tank "a" was sent fill', "| litres | 13 |", "1 hour passes", 'tank "a" records nothing'], 5),
    ],
)
def test_a_failure_points_at_the_sentence_to_blame(outcome_of, steps, line):
    assert f"StoryFailure: it.feature:{line}: " in outcome_of(*steps)


def test_a_sentence_that_yields_is_refused():
    def like_a_fixture(story):
        yield

    with raises(DefinitionError, "The step like_a_fixture uses yield"):
        Steps()("anything")(like_a_fixture)


def test_a_policys_failure_is_not_a_timers(project, outcome_of):
    project.makeconftest("""
        import pytest
        from tests.lab import lab, sound_the_siren

        @pytest.fixture
        def bounda_domain():
            return lab(sound_the_siren)
    """)
    steps = ['tank "a" was sent fill', 'tank "a" was sent empty']
    assert outcome_of(*steps, "a handler fails with not provided") == "passed"
    assert "5: no timer failed with NotProvided" in outcome_of(*steps, "a timer fails with not provided")


def test_a_query_that_cannot_return_nothing(project, outcome_of):
    project.makeconftest("""
        import pytest
        from bounda_core import Projection
        from tests.lab import lab

        Sums = Projection("Sums", row=int)

        @Sums.query
        def total(rows) -> int:
            return 0

        @pytest.fixture
        def bounda_domain():
            return lab(Sums)
    """)
    assert "3: 'nothing' is None or an empty collection" in outcome_of("the query total returns nothing")


@pytest.mark.parametrize(
    ("words", "time"),
    [("a day", "02T00:00"), ("An hour", "01T01:00"), ("one minute", "01T00:01")],
)
def test_one_unit_of_time_may_be_written_in_words(outcome_of, words, time):
    due = f"2026-01-{time}:00Z"
    steps = [f"{words} passes", 'tank "a" is sent fill', f'tank "a" records filled at {due}']
    assert outcome_of(*steps) == "passed"


def test_a_month_has_no_fixed_length(outcome_of):
    assert "no fixed length" in outcome_of("a month passes")
