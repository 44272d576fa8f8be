"""Each kind of mutant survives a story that does not mind it, and dies once that story takes the advice."""

from textwrap import dedent

import pytest

RING = """
    @policy
    def ring(event: Filled, ctx):
        ctx[Bell].ring(ctx.source.id, litres=event.litres, key=ctx.idempotency_key)
"""
TOP_UP = """
    @policy
    def top_up(event: Emptied, ctx):
        ctx.send(b, Fill(2))
"""
CANCEL = """
    @policy
    def cancel(event: Emptied, ctx):
        ctx.unschedule(ctx.source, "empty")
"""
DRIP_LATER = """
    @policy
    def drip_later(event: Emptied, ctx):
        ctx.schedule(b, Drip((4, 5)), at=ctx.at + HOUR / 120)
"""
COUNTING = """
    Counting = ProcessManager("Counting", initial=int)

    @Counting.on
    def count_fills(state, event: Filled):
        return state + 1

    @Counting.on
    def pay_out(state, event: Emptied, ctx):
        ctx.send(b, Fill(state + 1))
        return state
"""
FILL = "story.when(a, Fill(5)).then(a, Filled(5))"
EMPTY = "story.given(a, Filled(5)).when(a, Empty()).then(a, Emptied(5))"
GIVEN_EMPTY = "story.given(a, Filled(5), Empty())"
PROVIDED = "story.provide(Bell, FakeBell()); " + FILL
STUBBED = f"story.stub(Bell); {FILL}.called(Bell, call.ring('a', %s, ANY))"
EXPIRY = "story.given(a, Fill(5)).advance('1 day').then(a, Emptied(5)%s)"
CANCELLING = "story.given(a, Fill(5)).when(a, Empty()).then(a, Emptied(5))"
DRIPS = EMPTY + ".scheduled(b, (Drip((4, 5)), '2026-01-01T00:00:30Z'))"

CASES = {
    "filled could ignore Filled": (
        "",
        "",
        FILL,
        "add a `state` check of level=5 after step 1",
        FILL + ".state(a, level=5)",
    ),
    "Intake could ignore Filled": ("Intake", "", FILL, "check Intake with a `query`", FILL + ".query(intake, 5, 'a')"),
    "fill could record Filled with litres=6 in place of 5": (
        *("", "", "story.given(a, Fill(5))"),
        *("step 1 is a `given`, which checks nothing. Make it a `when`, with a `then` for Filled(litres=5)", FILL),
    ),
    "empty could record Emptied with litres=6 in place of 5": (
        *("", "", EMPTY.replace("Emptied(5)", "Emptied(ANY)")),
        *("write the value of litres in the `then` after step 2, not `ANY`", EMPTY),
    ),
    **{
        f"empty_in_an_hour could arm Empty a minute {when}": (
            *("empty_in_an_hour", "", EXPIRY % ""),
            *("add `at=` to the `then`, or a `scheduled` after step 1", EXPIRY % ", at=START + HOUR"),
        )
        for when in ("early", "late")
    },
    **{
        f"empty_in_an_hour could {what}": (
            *("empty_in_an_hour", "", FILL, "add a `scheduled` after step 1, with Empty() at 2026-01-01T01:00:00Z"),
            FILL + ".scheduled(a, (Empty(), START + HOUR))",
        )
        for what in ("fail to arm Empty", "ignore Filled")
    },
    "drip_later could arm Drip 15s late": ("drip_later", DRIP_LATER, EMPTY, "at 2026-01-01T00:00:30Z", DRIPS),
    "drip_later could arm Drip with drops[]=5 in place of 4": ("drip_later", DRIP_LATER, EMPTY, "`scheduled`", DRIPS),
    "cancel could leave the timer 'empty' armed": (
        *("empty_in_an_hour, cancel", CANCEL, CANCELLING),
        *("add a `scheduled` for Tank/a after step 2, to show that the timer is gone", CANCELLING + ".scheduled(a)"),
    ),
    **{
        f"top_up could {what}": (
            "top_up",
            TOP_UP,
            GIVEN_EMPTY,
            "a `then` for Filled(litres=2)",
            EMPTY + ".then(b, Filled(2))",
        )
        for what in ("fail to send Fill", "send Fill twice", "send Fill with litres=3 in place of 2", "ignore Emptied")
    },
    **{
        f"ring could {what}": (
            *("ring", RING, PROVIDED),
            *("`stub` Bell in place of `provide`, and add a `called` for ring(tank='a', litres=5", STUBBED % 5),
        )
        for what in ("fail to call Bell.ring", "call Bell.ring twice", "call Bell.ring with tank='ax' in place of 'a'")
    },
    "ring could call Bell.ring with litres=6 in place of 5": (
        *("ring", RING, STUBBED % "ANY"),
        *("write the value of litres in the `called` after step 2, not `ANY`", STUBBED % 5),
    ),
    "Counting could ignore Filled": (
        *("Counting", COUNTING, FILL, "it makes no call at step 1. Go on to an event that shows what it noted there"),
        FILL + ".when(a, Empty()).then(a, Emptied(5)).then(b, Filled(2))",
    ),
}


@pytest.mark.long
@pytest.mark.parametrize("text", CASES)
def test_a_mutant_survives_with_advice_and_dies_when_that_is_taken(mutate, text):
    parts, source, loose, advice, tight = CASES[text]
    handler, _, what = text.partition(" could ")

    before = mutate(f"{dedent(source)}\ndef test_it(story): {loose}", parts=parts)
    after = mutate(f"{dedent(source)}\ndef test_it(story): {tight}", parts=parts)

    assert (before.of(handler)[what], after.of(handler)[what]) == ("survived", "killed")
    assert advice in before.advice(text)
    assert f"  {text} and no story would notice.\n  In test_it.py::test_it, " in before.out


def test_a_scenario_gets_its_advice_in_sentences(project):
    project.makefile(".feature", tanks='Feature: Tanks\n Scenario: Filling\n  Given tank "a" was sent fill\n')
    out = project.runpytest("--bounda-mutate").stdout.str()
    assert "In tanks.feature::Filling, add a `has state` check of level=1 after step 1. Step 1 is: given Tank/a" in out
    assert "add `has ... scheduled for` after step 1, with Empty() at 2026-01-01T01:00:00Z" in out
    assert "check Intake with `the query ... returns`" in out


def test_what_no_story_could_notice_is_no_mutant(mutate):
    run = mutate(
        """
        @policy
        def act(event: Inspected, ctx):
            ctx.send(b, Empty(), command_id="once")
            ctx.schedule(b, Empty(), after="0s")
            ctx[Bell].ring(f"for {ctx.idempotency_key}")
            ctx[Bell].loudness()

        def test_it(story):
            story.provide(Operator, "ada").provide(Bell, FakeBell()).given(a, Inspect())
        """,
        parts="act",
    )
    assert run.of("inspected") == {}
    assert set(run.of("act")) == {
        *("ignore Inspected", "fail to send Empty", "fail to arm Empty"),
        *("fail to call Bell.ring", "call Bell.ring twice", "call Bell.loudness twice"),
    }


def test_one_call_in_two_places_is_two_mutants(mutate):
    run = mutate(
        """
        @policy
        def spill(event: Emptied, ctx):
            ctx.send(b, Drip())
            ctx.send(Tank.ref("c"), Drip())

        def test_it(story):
            story.given(a, Filled(5), Empty()).state(b, level=1)
        """,
        parts="spill",
    )
    assert [fate for what, fate in run.of("spill").items() if what.startswith("fail to send Drip on line ")] == [
        "killed",
        "survived",
    ]


EMPTY_B = """
    @policy
    def empty_b(event: Filled, ctx):
        ctx.send(b, Empty())

    def test_it(story):
        story.given(b, Filled(2)).when(a, Fill()).then(a, Filled()).then(b, Emptied(2))
"""
TOP_UP_B = """
    @policy
    def top_up_b(event: Inspected, ctx):
        try:
            ctx.send(b, Fill(40))
        except Overflow:
            pass

    def test_room_for_one(story):
        story.given(b, Filled(50)).provide(Operator, "ada")
        story.when(a, Inspect()).then(a, Inspected("ada")).then(b, Filled(40))

    def test_no_room(story):
        story.given(b, Filled(90)).provide(Operator, "ada").when(a, Inspect()).then(a, Inspected("ada"))
"""


def test_a_second_send_that_records_nothing_in_every_story_is_no_mutant(mutate):
    assert mutate(EMPTY_B, parts="empty_b").of("empty_b") == {"fail to send Empty": "killed", "ignore Filled": "killed"}
    rejected = mutate(TOP_UP_B, parts="top_up_b").of("top_up_b")
    assert rejected["fail to send Fill"] == "killed"
    assert "send Fill twice" not in rejected


def test_a_second_send_that_records_unnoticed_survives_with_advice_for_that_story(mutate):
    unchecked = "\n    def test_room_for_two(story): story.provide(Operator, 'ada').given(a, Inspect())"
    advice = mutate(TOP_UP_B + unchecked, parts="top_up_b").advice("send Fill twice")
    assert "test_room_for_two, step 2 is a `given`, which checks nothing. Make it a `when`" in advice


def test_a_third_word_narrows_a_line_to_ignore(mutate):
    ignoring = mutate(EMPTY_B, "-o", "bounda_mutate_ignore=empty_b drop Empty", parts="empty_b")
    assert ignoring.of("empty_b")["fail to send Empty"] == "ignored"


def test_async_methods_context_managers_lists_and_settings_work_as_services(mutate):
    run = mutate(
        """
        import asyncio

        Line, Log, Limit = Service("Line", object), Service("Log", list), Service("Limit", int)

        class Phone:
            dialled = 0
            def __enter__(self): return self
            def __exit__(self, *error): pass
            async def dial(self, **parts) -> None: self.dialled += parts["number"]

        @policy
        def report(event: Filled, ctx):
            assert isinstance(ctx[Line], Phone) and isinstance(ctx, Reaction)
            with ctx[Line] as line:
                asyncio.run(line.dial(number=ctx[Limit] + 1))
            ctx[Log].append(event.litres)

        def test_it(story):
            phone, log = Phone(), []
            story.provide(Line, phone).provide(Log, log).provide(Limit, 7).given(a, Fill(5))
            assert (phone.dialled, log) == (8, [5])
        """,
        parts="report",
    )
    assert run.of("report") == dict.fromkeys(
        [
            *("ignore Filled", "fail to call Line.dial", "call Line.dial twice", "call Log.append twice"),
            *("call Line.dial with number=9 in place of 8", "call Log.append with object=6 in place of 5"),
        ],
        "killed",
    )


@pytest.mark.long
@pytest.mark.parametrize("options", [["--bounda-chaos"], ["--bounda-store=sqlite"], ["-o", "bounda_freeze=true"]])
def test_the_options_of_the_run_kill_nothing_by_themselves(mutate, options):
    source = f"{dedent(RING)}\ndef test_it(story): {PROVIDED}"
    plain, other = (mutate(source, *given, parts="ring, Intake, empty_in_an_hour") for given in ([], options))
    assert other.mutation == plain.mutation
    assert plain.of("filled") == {"ignore Filled": "survived"}


@pytest.mark.parametrize(
    ("checks", "outcome"),
    [
        ("story.stub(Home, House()).when(a, Fill()).called(Home, call.hall.ring('a'))", "killed"),
        ("story.provide(Home, House()).when(a, Fill())", "survived"),
    ],
)
def test_a_call_on_a_part_of_a_service_has_mutants(mutate, checks, outcome):
    source = f"""
        class House:
            def __init__(self):
                self.hall = FakeBell()

        Home = Service("Home", House)

        @policy
        def ring(event: Filled, ctx):
            ctx[Home].hall.ring("a")

        def test_it(story):
            {checks}.then(a, Filled())
    """
    assert mutate(source, parts="ring").of("ring")["call Home.hall.ring twice"] == outcome
