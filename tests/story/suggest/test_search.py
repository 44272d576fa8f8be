"""What `--bounda-suggest` finds, and how it writes that."""

from textwrap import indent

import pytest

FILLS = """
def test_fills(story):
    story.when(a, Fill(5)).then(a, Filled(5))
"""
GATE = """
@frozen
class Open(Command):
    {fields}

@frozen
class Opened(Event):
    {recorded}

@frozen
class Refused(Rejection):
    pass

Gate = Aggregate("Gate", initial=tuple)
gate = Gate.ref("g")

@Gate.evolve
def opened(state, event: Opened):
    return (*state, event)

@Gate.decide
def open_gate(state, command: Open, ctx) -> Opened | Refused:
    return {decision}
"""


def gate(decision, fields="pass", recorded="pass"):
    return GATE.format(decision=decision, fields=fields, recorded=recorded)


@pytest.mark.long
def test_pasted_suggestions_pass_and_cover_their_outcomes(suggest):
    parts = "Intake, empty_in_an_hour"
    first = suggest(FILLS, parts=parts)
    assert set(first.found) == {"Fill -> Overflow", "Empty -> Emptied", "Empty -> nothing"}
    kept = ["", ".when(a, Fill(5))", ".when(a, Fill(5)).then(a, Filled(5))"]
    copies = [
        f"def test_{number}(story):\n    story{kept[it['keep']]}\n{indent(it['steps'], '    ')}"
        for number, it in enumerate(first.found.values())
    ]
    second = suggest("\n".join([FILLS, *copies]), "-k", "not fills", parts=parts)
    second.result.assert_outcomes(passed=3, deselected=1)
    assert set(first.found) <= set(second.document["coverage"]["covered"])


def test_a_forecast_does_not_change_the_command_that_it_tries(suggest):
    source = gate("Refused() if state and command.keys and command.keys.pop() else Opened()", "keys: list[int]")
    source += "def test_opens(story):\n    story.when(gate, Open([7])).then(gate, Opened())\n"
    assert "story.when(gate, Open(keys=[7]))" in suggest(source, parts="Gate").steps("Open -> Refused")


def test_the_clock_goes_to_a_deadline(suggest):
    suggested = suggest(FILLS, parts="empty_in_an_hour")
    assert suggested.found["Empty -> Emptied"]["keep"] == 2
    assert suggested.steps("Empty -> Emptied") == ["story.advance('1 hour')", "story.then(a, Emptied(litres=5))"]


def test_a_command_that_no_story_sends_is_not_made_up(suggest):
    unfound = {it["outcome"]: it["hint"] for it in suggest(FILLS).search["unfound"]}
    assert unfound["Drip -> Filled"] == "no story sends Drip"


def test_a_timer_fires_before_the_policy_that_cancels_it(suggest):
    source = """
@frozen
class Flush(Command):
    pass

Drain = Aggregate("Drain", initial=int)
drain = Drain.ref("d")

@frozen
class Plug(Command):
    on: bool

@frozen
class Plugged(Event):
    on: bool

@Drain.evolve
def plugged(state, event: Plugged):
    return int(event.on)

@Drain.decide
def plug(state, command: Plug) -> Plugged:
    return Plugged(command.on)

@Drain.decide
def flush(state, command: Flush) -> Plugged | None:
    return Plugged(False) if state else None

@policy
def deadline(event: Plugged, ctx):
    try:
        if event.on:
            ctx.schedule(drain, Flush(), after="90 minutes", command_id="flush")
        else:
            ctx.unschedule(drain, "flush")
    except Rejection:
        pass

def test_it(story):
    story.given(drain, Plug(True))
    """
    assert suggest(source, parts="Drain, deadline").steps("Flush -> nothing") == [
        "story.hold()",
        "story.when(drain, Plug(on=False))",
        "story.then(drain, Plugged(on=False))",
        "story.advance('1 hour 30 minutes')",
        "story.fire(drain, 'flush')",
        "story.release()",
    ]


def test_an_outcome_that_needs_several_steps_gets_no_more_than_it_needs(suggest):
    source = gate("Refused() if len(state) == 3 else Opened()")
    suggested = suggest(source + "def test_it(story): story.given(gate, Open())", parts="Gate")
    once = ["story.when(gate, Open())", "story.then(gate, Opened())"]
    assert suggested.steps("Open -> Refused") == [*once, *once, once[0], "story.rejected(Refused())"]


def test_a_context_value_comes_from_another_story(suggest):
    source = gate("Refused() if ctx[Operator] == 'eve' else Opened()") + (
        "def test_gate(story): story.provide(Operator, 'ada').given(gate, Open())\n"
        "def test_tank(story): story.provide(Operator, 'eve').given(a, Inspect())"
    )
    suggested = suggest(source, parts="Gate")
    assert any("context={Operator: 'eve'}" in text for text in suggested.steps("Open -> Refused"))


def test_a_rule_that_reads_the_clock_is_met_with_no_timer(suggest):
    source = gate("Refused() if ctx.now.year > 2026 else Opened()")
    suggested = suggest(source + "def test_it(story): story.given(gate, Open())", parts="Gate")
    assert suggested.steps("Open -> Refused")[0] == "story.advance('366 days')"


def test_outages_give_retried_and_parked(suggest):
    source = """
    @policy(retry=Retry(attempts=3, wait="1 minute", on=TimeoutError))
    def ring(event: Filled, ctx):
        ctx[Bell].ring(event.litres, ctx.idempotency_key)

    def test_it(story):
        story.stub(Bell).given(a, Fill(5))
    """
    suggested = suggest(source, parts="ring")
    assert suggested.steps("ring -> retried") == [
        "from unittest.mock import ANY, call",
        "story.inject(Fault(Bell, 'ring', TimeoutError()))",
        "story.when(a, Fill(litres=5))",
        "story.failed(TimeoutError)",
        "story.then(a, Filled(litres=5))",
        "story.advance('1 minute')",
        "story.called(Bell, call.ring(litres=5, key=ANY))",
    ]
    assert "story.parked('ring')" in suggested.steps("ring -> parked")
    assert suggested.search["crashes"] == []


def test_a_crash_is_printed_and_the_run_stays_green(suggest):
    suggested = suggest("@policy\ndef share(event: Filled):\n    100 // event.litres\n" + FILLS, parts="share")
    [crash] = suggested.search["crashes"]
    assert crash["steps"] == "story.when(a, Fill(litres=0))\n"
    assert "A crash: share raised ZeroDivisionError" in suggested.out
    assert suggested.result.ret == 0


def test_a_decide_that_raises_is_a_crash(suggest):
    suggested = suggest("def test_it(story): story.given(b, Fill(), Empty()).given(a, Fill(JAMMED))")
    assert [it["error"] for it in suggested.search["crashes"]] == ["Empty raised OSError: the valve is jammed"]


@pytest.mark.long
def test_a_failure_that_a_story_claims_is_no_crash(suggest):
    source = """
    @policy(retry=Retry(attempts=1))
    def share(event: Filled):
        100 // event.litres

    def test_it(story):
        story.when(a, Fill(0)).failed(ZeroDivisionError).parked(share).then(a, Filled(0))
    """
    assert suggest(source, parts="share").search["crashes"] == []


def test_a_generated_id_is_any_in_a_check_and_looked_up_in_a_command(suggest):
    decision = "Refused() if state and command.code == state[0].code else Opened(str(uuid4()))"
    source = gate(decision, "code: str = 'x'", "code: str") + "def test_it(story): story.given(gate, Open())"
    suggested = suggest(source, parts="Gate")
    assert suggested.steps("Open -> Opened")[-1] == "story.then(gate, Opened(code=ANY))"
    assert suggested.steps("Open -> Refused")[:2] == [
        "generated_1 = story.app.events()[0].code",
        "story.when(gate, Open(code=generated_1))",
    ]


def test_an_instance_that_the_test_makes_up_goes_by_its_variable(suggest):
    source = gate("Refused() if state else Opened()") + (
        "def test_it(story):\n    mine = Gate.ref(str(uuid4()))\n    story.given(mine, Open())"
    )
    assert suggest(source, parts="Gate").steps("Open -> Refused")[0] == "story.when(mine, Open())"


def test_a_secret_is_in_no_report_even_if_the_steps_need_it(suggest):
    decision = "Opened() if command.password == 'swordfish' else Refused()"
    source = gate(decision, "password: str = field(repr=False)")
    suggested = suggest(source + "def test_it(story): story.given(gate, Open('sword' + 'fish'))", parts="Gate")
    assert "fill in: Open.password" in suggested.steps("Open -> Opened")[0]
    assert "swordfish" not in suggested.out + str(suggested.document)
