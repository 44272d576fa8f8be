"""The advice for a survivor kills it, in the story that it names."""

ARM = "empty_in_an_hour"


def test_at_is_only_advised_where_the_timer_fires(mutate):
    armed = "def test_armed(story): story.when(a, Fill()).then(a, Filled())\n"
    fired = "def test_fired(story): story.given(a, Fill()).advance('2h').then(a, Emptied(1))\n"
    assert "test_armed, add a `scheduled` after step 1" in mutate(armed, parts=ARM).advice("late")
    assert "test_fired, add `at=` to the `then`" in mutate(armed + fired, parts=ARM).advice("late")


def test_a_timer_that_comes_and_goes_within_a_step(mutate):
    run = mutate(
        """
        @policy
        def refill(event: Emptied, ctx):
            if ctx.source == a: ctx.schedule(b, Drip(()), after="1h")

        def test_it(story): story.given(a, Fill()).advance("3h").then(a, Emptied(1))
        """,
        parts=f"{ARM}, refill",
    )
    assert "fires within step 2. Stop the clock before it is due" in run.advice("refill could fail to arm")


def test_the_state_to_check_is_that_of_the_step_and_not_of_a_replay(mutate):
    run = mutate("def test_it(story): story.given(a, Filled(2)).given(a, Emptied(2))")
    assert "add a `state` check of level=2 after step 1." in run.advice("ignore Filled")


def test_a_state_that_the_same_step_changes_again(mutate):
    run = mutate("def test_it(story): story.given(a, Filled(2), Emptied(2))")
    assert "changes level again. End a step with the first Filled, and add" in run.advice("ignore Filled")
    assert "add a `state` check of level=0 after step 1." in run.advice("ignore Emptied")


def test_each_argument_of_a_star_args_is_mutated_and_spelled_as_it_is_passed(mutate):
    source = """
        Log = Service("Log", Callable[[str, int], None])

        @policy
        def log(event: Filled, ctx): ctx[Log]("filled", 3)

        def test_it(story): story.stub(Log).when(a, Fill()).then(a, Filled()).called(Log, call("filled", ANY))
        def test_given(story): story.stub(Log).given(a, Fill())
    """
    run = mutate(source, parts="log")
    assert [text for text, outcome in run.of("log").items() if outcome == "survived"] == [
        "call Log.__call__ with args[1]=4 in place of 3"
    ]
    assert "for __call__('filled', 3)" in mutate(source, "-k", "given", parts="log").advice("twice")


def test_an_idempotency_key_is_advised_as_any(mutate):
    source = """
        @policy
        def ring(event: Filled, ctx): ctx[Bell].ring("a", key=ctx.idempotency_key)

        def test_it(story): story.stub(Bell).given(a, Fill())
    """
    assert "a `called` for ring(tank='a', key=ANY)" in mutate(source, parts="ring").advice("twice")
