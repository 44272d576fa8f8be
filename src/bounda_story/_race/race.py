"""The race that users build."""

import sys
import textwrap
from collections.abc import Callable, Iterable
from types import FrameType, TracebackType
from typing import Any

from bounda_core import Command, Domain, Event, ProcessManager, Ref, Rejection
from bounda_core._model.declarations.reactions import Policy
from bounda_core._model.declarations.signatures import check_plain_function, name_of
from bounda_core._model.values.excerpts import error_text
from bounda_core._model.values.secret_texts import SecretTexts
from bounda_core._model.values.times import Duration, Time, to_duration, to_time
from bounda_core._model.wiring.domain import wiring_of
from bounda_story._race.bounds import describe_bounds
from bounda_story._race.complete.exhaust import exhaust
from bounda_story._race.failure import Broken, RaceFailure, Unrepeatable
from bounda_story._race.plan import Attempt, Check, Condition, Plan, Setup, checks, listed
from bounda_story._race.plays import note_play
from bounda_story._race.tally import RaceResult, Tally, show_on_stderr
from bounda_story._race.telling.counterexample import as_story
from bounda_story._race.telling.source import Source
from bounda_story._race.telling.stand_ins import StandIns
from bounda_story._race.thoroughness import check_thoroughness
from bounda_story._scope import UNRUN, UNRUN_HINT, Scope, Verdict, scopes
from bounda_story._story.failure import Problem, without_our_frames
from bounda_story._story.outside.faults import Fault
from bounda_story._story.steps.operating import Named
from bounda_story._story.words.display import line

__tracebackhide__ = True


class Race:
    """Looks for an order of attempts, deliveries, timers and clock moves that breaks a rule.

    `given` sets the scene for each run, and the clock may then move as far as `within`, stopping at deadlines and
    at `times`. `always` is checked after each move, `at_rest` whenever nothing waits, and `at_end` after each run.
    Every class in `reaches` must turn up in some run, and every function in it be true at some point of one.

    At most `redeliveries` deliveries of a run crash, and at most `interruptions` pause after one
    of their calls; left out, one may pause after a `ctx.state` or a `ctx.query`. Each of the `faults` may strike one
    call. Any other failure of a handler fails the race, and so does a parking unless its handler is in `may_park`.
    """

    def __init__(
        self,
        domain: Domain,
        *,
        given: Setup | None = None,
        attempts: Iterable[Attempt] = (),
        within: Duration | None = None,
        times: Iterable[Time] = (),
        always: Iterable[Check] = (),
        at_rest: Iterable[Check] = (),
        at_end: Iterable[Check] = (),
        reaches: Iterable[type[Event] | type[Rejection] | Condition] = (),
        redeliveries: int = 1,
        faults: Iterable[Fault] = (),
        interruptions: int | None = None,
        may_park: Iterable[Named] = (),
    ) -> None:
        if not isinstance(domain, Domain):
            raise TypeError(f"Race takes a Domain, not {domain!r}.")
        if given is not None:
            check_plain_function(given, f"given={name_of(given)}")
        wanted: tuple[Any, ...] = listed(
            "reaches", reaches, _can_be_reached, "classes of events or rejections, or functions of the app"
        )
        self._plan = Plan(
            domain,
            given,
            listed("attempts", attempts, lambda item: isinstance(item, Attempt), "Attempt(ref, command) objects"),
            None if within is None else to_duration(within),
            tuple(map(to_time, listed("times", times, lambda item: True, "times"))),
            checks("always", always),
            checks("at_rest", at_rest),
            checks("at_end", at_end),
            tuple(item for item in wanted if isinstance(item, type)),
            checks("reaches", [item for item in wanted if not isinstance(item, type)]),
            _at_least(0, "redeliveries", redeliveries),
            frozenset(_retried(domain, handler) for handler in listed("may_park", may_park, _is_named, "handlers")),
            listed("faults", faults, lambda item: isinstance(item, Fault), "Fault(service, method, error) objects"),
            1 if interruptions is None else _at_least(0, "interruptions", interruptions),
            interruptions is None,
        )
        for attempt in self._plan.attempts:
            _check_attempt(domain, attempt)
        if on_domain := scopes[-1].options.on_domain:
            on_domain(domain)
        maker = sys._getframe(1)
        self._unrun = _Unrun(scopes[-1], domain.name, maker)

    def explore(self, max_examples: int | None = None) -> RaceResult:
        """Try random orders: as many as the Hypothesis profile says, unless `max_examples` is given."""
        from hypothesis import currently_in_test_context

        from bounda_story._race.random.explore import explore

        if max_examples is not None:
            _at_least(1, "max_examples", max_examples)
        test_id = scopes[-1].test_id
        nested = currently_in_test_context()
        return self._search("explore", lambda tally: explore(self._plan, tally, max_examples, test_id), nested)

    def exhaust(self, max_states: int = 200_000) -> RaceResult:
        """Try every order. A failure has the fewest moves unless it says otherwise. To hit `max_states` is one."""
        _at_least(1, "max_states", max_states)
        return self._search("exhaust", lambda tally: exhaust(self._plan, tally, max_states))

    def play(self, data: Any) -> None:
        """Try one order, drawn from `st.data()` in your own `@given` test. `reaches` is checked when that ends."""
        from bounda_story._race.random.explore import play

        self._search("play", lambda tally: play(self._plan, tally, data), in_an_example=True)

    def _search(self, search: str, run: Callable[[Tally], None], in_an_example: bool = False) -> RaceResult:
        scope = scopes[-1]
        self._unrun.started()
        tally = Tally(scope.show_progress if len(scopes) > 1 else show_on_stderr())
        verdict = Verdict(self._plan.domain.name, search, in_an_example=in_an_example)
        try:
            run(tally)
            if search == "play":
                note_play(scope, self._plan, tally, sys._getframe(2))
            else:
                check_thoroughness(self._plan, tally, search)
        except Problem as problem:
            verdict.error = failure = self._failure(problem, verdict, sys._getframe(2))
        except BaseException as error:
            verdict.error = error
            # Hypothesis stops an example with a BaseException, which says nothing about the race.
            if isinstance(error, Exception):
                verdict.problem = error_text(error).splitlines()
            raise
        else:
            verdict.complete = search == "exhaust"
            verdict.bounds = describe_bounds(self._plan, tally)
            return RaceResult(tally.runs, tally.reached, verdict.complete, verdict.bounds)
        finally:
            tally.clear_line()
            verdict.runs = tally.runs
            verdict.reached = {cls.__name__: n for cls, n in tally.reached.items()}
            scope.race_finished(verdict)
        raise failure

    def _failure(self, problem: Problem, verdict: Verdict, caller: FrameType) -> RaceFailure:
        run = problem.run if isinstance(problem, Broken | Unrepeatable) else None
        secrets = run.runner.stage.secrets.texts() if run else SecretTexts()
        verdict.problem = [line(secrets.mask(text)) for text in (problem.headline, *problem.details)]
        parts = ["\n  ".join(verdict.problem)]
        if run:
            verdict.story = run.runner
            parts.append(run.runner.timeline())
        if isinstance(problem, Broken):
            namespace = scopes[-1].namespace() or caller.f_globals
            local_names = {} if caller.f_locals is caller.f_globals else caller.f_locals
            source = Source(namespace, local_names, wiring_of(self._plan.domain).types, StandIns(secrets))
            verdict.source = as_story(problem, source)
            parts += ["To replay it, paste this into a test:", textwrap.indent(verdict.source, "    ").rstrip()]
        failure = RaceFailure("\n\n".join(parts))
        failure.story = verdict.source
        failure.__cause__ = None if problem.cause is None else without_our_frames(problem.cause)
        return failure


class _Unrun:
    """Fails the test that built a race, unless a search has started by the end of it."""

    def __init__(self, scope: Scope, domain: str, maker: FrameType) -> None:
        self._scope = scope
        self._domain = domain
        self._origin = maker, maker.f_lasti, maker.f_lineno
        scope.race_built(self, domain, maker)

    def started(self) -> None:
        self._scope.race_started(self)

    def end_with_test(self, error: BaseException | None) -> None:
        if error is None:
            problem = [UNRUN, UNRUN_HINT]
            failure = RaceFailure("\n  ".join(problem))
            self._scope.race_finished(Verdict(self._domain, "none", problem=problem, error=failure))
            raise failure.with_traceback(TracebackType(None, *self._origin))


def _check_attempt(domain: Domain, attempt: Attempt) -> None:
    command: Any = attempt.command
    ref: Any = attempt.ref
    computes_command = callable(command) and not isinstance(command, Command | type)
    if computes_command:
        check_plain_function(command, f"{name_of(command)}, the command of an attempt,")
    if callable(ref) and not isinstance(ref, Ref | type):
        check_plain_function(ref, f"{name_of(ref)}, the ref of an attempt,")
        if not (computes_command or isinstance(command, Command)):
            raise TypeError(f"An Attempt takes a command, or a function of the app that gives one, not {command!r}.")
    elif computes_command:
        wiring_of(domain).check_ref(ref)
    else:
        wiring_of(domain).decider(ref, command)
    if not isinstance(attempt.command_id, str | None):
        raise TypeError(f"command_id= of an Attempt takes text, not {attempt.command_id!r}.")
    if attempt.when is not None:
        check_plain_function(attempt.when, f"when={name_of(attempt.when)}")


def _retried(domain: Domain, handler: Named) -> str:
    name = handler if isinstance(handler, str) else handler.name
    if not any(found.name == name and found.retry for found in wiring_of(domain).subscriptions):
        raise ValueError(f"may_park= names {name}, but the domain {domain.name} has no such handler with retry=.")
    return name


def _is_named(item: object) -> bool:
    return isinstance(item, Policy | ProcessManager | str)


def _can_be_reached(item: object) -> bool:
    return issubclass(item, Event | Rejection) if isinstance(item, type) else callable(item)


def _at_least(least: int, name: str, value: int) -> int:
    if not isinstance(value, int) or value < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return value
