"""The moves that do not come from the dispatcher: commands, and the clock."""

from collections.abc import Iterator, Sequence
from random import Random
from typing import NamedTuple, Protocol

from bounda_core import Context, Ref, Rejection
from bounda_core._model.values.copies import detached
from bounda_story._race.moves import RELEASE, TICK, Move, PossibleMoves
from bounda_story._race.plan import Attempt
from bounda_story._race.random.memory import Option
from bounda_story._race.random.situation import Situation
from bounda_story._race.runs.fakes import is_plain_data
from bounda_story._race.runs.run import Run

# Past this, a race's run is ended in the fewest moves. The release then finds any loop of reactions.
_MOST_MOVES = 400
# The weight of an attempt that would change nothing now. It can be sent only once, and may change something later.
_IDLE = 0.15
_PATIENT = 0.05


class Offer(NamedTuple):
    """With no option, the outside lets its turn pass."""

    weight: float
    option: Option | None
    # Whether this run leaves it to a lead, however new it is.
    can_wait: bool = False


class Outside(Protocol):
    # How many moves a run chooses at most, after its lead.
    most_moves: int
    # Whether there is no end to its commands and to mishaps, as in a simulation. A search must then be thrifty.
    is_endless: bool

    def offers(self, possible: PossibleMoves, situation: Situation) -> list[Offer]:
        """What it could do now."""


class Pace:
    """How readily one run moves the clock, and how far."""

    def __init__(self, random: Random) -> None:
        self._weight = random.choice([0.3, 1, 3])
        # How much likelier each deadline is than the one after it, and than the moment before itself.
        self._nearness = random.choice([2, 5])
        self._boldness = random.choice([1, 5])

    def offers(self, jumps: Sequence[Move], situation: Situation) -> Iterator[Offer]:
        """Of moves of the clock, in the order of their times."""
        weight = self._weight
        for index, move in enumerate(jumps):
            is_just_before = index + 1 < len(jumps) and jumps[index + 1].what - move.what == TICK
            yield Offer(weight / self._boldness if is_just_before else weight, situation.clock_option(move))
            if not is_just_before:
                weight /= self._nearness


def preview(run: Run, attempt: Attempt) -> tuple[object, bool]:
    """How it would end if it were sent now, and whether that changes anything. A `decide` is pure, so ask it."""
    harness = run.harness
    ref = attempt.ref
    decider = harness.wiring.deciders.get(type(attempt.command))
    if decider is None or not isinstance(ref, Ref):
        return None, True
    arguments = [harness.app.state(ref), detached(attempt.command)]
    if decider.takes_context:
        context = {**run.stage.context(), **(attempt.context or {})}
        # Any other value may count or record its uses, and a replay would have fewer.
        if not all(map(is_plain_data, context.values())):
            return None, True
        arguments.append(Context(ref.id, harness.clock.now(), context))
    try:
        outcome = decider.function(*arguments)
    except Rejection as rejection:
        return type(rejection), False
    except Exception as error:
        return type(error), True
    if isinstance(outcome, list | tuple):
        return tuple(dict.fromkeys(map(type, outcome))), bool(outcome)
    return type(outcome), not (outcome is None or isinstance(outcome, Rejection))


class RaceOutside:
    most_moves = _MOST_MOVES
    is_endless = False

    def __init__(self, run: Run, random: Random) -> None:
        self._run = run
        self._pace = Pace(random)
        # A run only gets to the end of a chain of deadlines if its attempts are patient, and its clock skips none.
        self._is_patient = [random.random() < 0.35 for _ in run.plan.attempts]
        self._is_punctual = random.random() < 0.5

    def offers(self, possible: PossibleMoves, situation: Situation) -> list[Offer]:
        run = self._run
        found = []
        for move in run.sends():
            attempt = run.plan.attempts[move.what]
            ending, has_effect = preview(run, attempt)
            instance = attempt.ref.key if isinstance(attempt.ref, Ref) else ""
            if has_effect:
                is_patient = self._is_patient[move.what]
                option = situation.option(move, (move, ending), instance)
                found.append(Offer(_PATIENT if is_patient else 1, option, can_wait=is_patient))
            else:
                found.append(Offer(_IDLE, Option(move, (move, ending))))
        by_time = possible.by_time(run.harness.clock.now(), run.end, run.plan.times)
        jumps = [move for move in by_time if move.verb == "clock"]
        is_idle = not possible.work and len(jumps) == len(by_time)
        if self._is_punctual:
            ahead = min([time for time in possible.deadlines if jumps and time >= jumps[0].what], default=None)
            jumps = [move for move in jumps if (move.what <= ahead if ahead else is_idle)]
        found += self._pace.offers(jumps, situation)
        if not is_idle:
            # Or stalled work would force out even an attempt that is better kept for later.
            found.append(Offer(_IDLE, None))
        if is_idle and run.may_end():
            found.append(Offer(0.3, Option(RELEASE, RELEASE, 0)))
        return found
