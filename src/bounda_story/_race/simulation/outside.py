"""What the outside does in one run of a simulation.

Each run draws its own mix of commands, with some left out, since a bug that needs three of one kind in a row is seldom
met by an even mix. Most commands that could be drawn would be rejected, and change nothing. So each is previewed, and
fewer are drawn for a stage at which their class has always been rejected.
"""

from collections import Counter
from collections.abc import Hashable
from datetime import datetime
from random import Random

from bounda_core import Ref
from bounda_core._testing.facts import Delivery
from bounda_story._race.moves import TICK, Move, PossibleMoves, Strike
from bounda_story._race.random.memory import Option
from bounda_story._race.random.outside import Offer, Pace, preview
from bounda_story._race.random.situation import Situation
from bounda_story._race.simulation.drawing import Drawer
from bounda_story._race.simulation.recipes import Send, Unfit
from bounda_story._race.simulation.run import RESTART, SETTLE_WITH_RETRIES, SimulatedRun

__tracebackhide__ = True

# For one turn of the outside: the pairs of a class and an instance that are drawn, and the commands made of those.
_MOST_PAIRS = 10
_MOST_COMMANDS = 3
_DEADLINES_AHEAD = 2
_RARELY = 0.01
# A rule with more attempts than this means never to give up.
_LONGEST_OUTAGE = 1_000
# After this many rejections at a stage, and no success, a class is drawn half as often there.
_PATIENCE = 12


class Experience:
    """What a simulation's runs have learned about its commands."""

    def __init__(self) -> None:
        # By the number of the class and the stage of the instance.
        self.drawn: Counter[Hashable] = Counter()
        self.effective: Counter[Hashable] = Counter()
        # For each class, the last error with which its validators refused a value.
        self.refusals: dict[type, BaseException] = {}

    def promise(self, key: Hashable) -> float:
        return _PATIENCE * (1 + self.effective[key]) / (_PATIENCE + self.drawn[key])


class SimulatedOutside:
    is_endless = True

    def __init__(self, run: SimulatedRun, random: Random, seed: int, experience: Experience) -> None:
        self._run = run
        self._random = random
        self._experience = experience
        self.most_moves = random.randint(8, 30)
        self._drawer = Drawer(run.stage, run.holdings, run.plan.constants, random, seed)
        self._pace = Pace(random)
        count = len(run.plan.makers) + len(run.plan.attempts)
        self._mix = [random.choice([_RARELY, 1, 1, 4]) for _ in range(count)]
        self._share_calm = random.choice([0, 0.5, 0.9])
        self._times_offered: Counter[Hashable] = Counter()

    def offers(self, possible: PossibleMoves, situation: Situation) -> list[Offer]:
        run = self._run
        run.holdings.catch_up()
        is_idle = not possible.work and (possible.timer is None or possible.timer > run.harness.clock.now())
        calm = is_idle and self._random.random() < self._share_calm
        offers = self._sends(situation, calm)
        jumps = [Move("clock", time, calm=calm) for time in self._instants(possible)]
        eagerness = 0.3 if possible.deadlines or possible.work else 0.06
        offers += [Offer(offer.weight * eagerness, offer.option) for offer in self._pace.offers(jumps, situation)]
        for name in dict.fromkeys(run.to_retry()):
            offers.append(Offer(0.2, situation.option(Move("retry", name), ("retry", name))))
        if possible.last_retry:
            offers += self._long_outage(situation)
        # Without this, the clock would run away whenever no command that was drawn has an effect.
        return [*offers, Offer(_RARELY, Option(RESTART, RESTART)), Offer(0.3, None)]

    def _instants(self, possible: PossibleMoves) -> list[datetime]:
        now = self._run.harness.clock.now()
        ahead = sorted({time for time in possible.deadlines if time > now})[:_DEADLINES_AHEAD]
        self._drawer.aim_at(None, self._run.plan.constants)
        instants = {*ahead, *[time - TICK for time in ahead], self._drawer.instant()}
        return sorted(time for time in instants if now < time <= self._run.end)

    def _long_outage(self, situation: Situation) -> list[Offer]:
        """The latest one goes on until the delivery that it struck has used up its attempts."""
        run = self._run
        strikes = [move.strikes[-1] for move in run.moves if move.strikes]
        retrying = [it.by for it in run.harness.failures() if it.status == "retrying" and isinstance(it.by, Delivery)]
        rule = retrying[-1].handler.retry if retrying else None
        if not (strikes and rule and run.plan.derives_faults) or rule.attempts > _LONGEST_OUTAGE:
            return []
        move = SETTLE_WITH_RETRIES._replace(strikes=(Strike(strikes[-1].fault, 0, max(1, rule.attempts - 1)),))
        return [Offer(0.2, situation.option(move, move))]

    def _sends(self, situation: Situation, calm: bool) -> list[Offer]:
        offers = []
        for number in self._random.choices(range(len(self._mix)), self._mix, k=_MOST_PAIRS):
            try:
                offers += self._send(number, situation, calm)
            except Unfit as unfit:
                if unfit.__cause__:
                    self._experience.refusals[self._run.plan.makers[number].cls] = unfit.__cause__
            if len(offers) == _MOST_COMMANDS:
                break
        return offers

    def _send(self, number: int, situation: Situation, calm: bool) -> list[Offer]:
        """The attempts are numbered after the classes."""
        run = self._run
        experience = self._experience
        makers = run.plan.makers
        key = None
        if number < len(makers):
            id = makers[number].draw_instance(self._drawer)
            ref = makers[number].ref(id, run.look_up)
            key = number, situation.stage_of(ref.key)
            if self._random.random() > experience.promise(key):
                return []
            move = Move("send", Send(number, makers[number].draw(self._drawer, id, ref)), calm=calm)
        else:
            move = Move("send", number - len(makers), calm=calm)
            if not run.allows(move):
                return []
        attempt = run.attempt_of(move)
        ending, has_effect = preview(run, attempt)
        experience.drawn[key] += 1
        experience.effective[key] += has_effect
        kind = number, ending
        if not has_effect:
            return [Offer(_RARELY, Option(move, kind))]
        # A command that is always accepted must not crowd out those that seldom are.
        self._times_offered[kind] += 1
        instance = attempt.ref.key if isinstance(attempt.ref, Ref) else ""
        return [Offer(2 / (1 + self._times_offered[kind] ** 0.7), situation.option(move, kind, instance))]
