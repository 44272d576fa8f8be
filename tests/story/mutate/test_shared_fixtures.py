"""What a fixture shares among tests neither hides a kill nor carries a mutant on."""

import pytest

from .test_reruns import NOTICED, RING


@pytest.mark.parametrize("scope", ["module", "session"])
def test_every_test_that_looks_at_a_shared_fixtures_story_may_kill(mutate, scope):
    run = mutate(
        f"""
        @pytest.fixture(scope="{scope}")
        def level():
            with Story(lab()) as story:
                return story.given(a, Filled(2)).app.state(a).level

        def test_not_minding(level): assert level >= 0
        def test_minding(level): assert level == 2
        """
    )
    assert (run.of("filled"), run.mutation["notes"]) == (NOTICED, [])


def test_what_an_earlier_rerun_left_in_a_service_of_the_session_hides_no_kill(mutate):
    run = mutate(
        RING
        + """
    @pytest.fixture(scope="session")
    def bell(): return FakeBell()

    def test_it(story, bell):
        story.provide(Bell, bell).given(a, Fill())
        assert ("a", 0) in bell.rung
    """,
        parts="ring",
    )
    assert run.of("ring")["fail to call Bell.ring"] == "killed"
