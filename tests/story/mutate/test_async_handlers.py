import re


def test_an_async_handler_has_the_mutants_of_its_plain_twin(mutate):
    mutated = mutate(
        """
        import asyncio

        class AsyncAlarm(Protocol):
            async def ring(self, tank: str, litres: int = 0, key: str = "") -> None: ...

        AsyncBell = Service("Bell", AsyncAlarm)

        @policy
        def plain(event: Emptied, ctx):
            ctx[Bell].ring("a")
            ctx.send(b, Fill(2))
            ctx.send(b, Fill(3))

        @policy
        async def awaited(event: Emptied, ctx):
            await ctx[AsyncBell].ring("a")
            await asyncio.gather(
                ctx.send(b, Fill(2)),
                ctx.send(b, Fill(3)),
            )

        @pytest.mark.parametrize(("handler", "bell"), [(plain, Bell), (awaited, AsyncBell)])
        def test_it(handler, bell):
            with Story(lab(handler)) as story:
                story.stub(bell).given(a, Filled(5)).when(a, Empty()).then(a, Emptied(5))
                story.then(b, Filled(2), Filled(3)).called(bell, call.ring(ANY))
        """
    )

    def mutants(handler):
        """Their lines are left out, but two that differ only in those are still two."""
        outcomes = mutated.of(handler).items()
        return sorted((re.sub(r"line \d+", "", text), outcome) for text, outcome in outcomes)

    assert mutants("awaited") == mutants("plain")
    assert {outcome for _, outcome in mutants("awaited")} == {"killed", "survived"}
