"""Drawing ids, texts, numbers and times: mostly what the run holds or the code names, and their neighbours."""

import math
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from random import Random
from typing import Any
from uuid import UUID

from bounda_core import Aggregate, Ref
from bounda_story._race.moves import TICK
from bounda_story._race.simulation.holdings import Holdings, Values
from bounda_story._race.simulation.recipes import Found, Leaf
from bounda_story._story.stage import Stage

_NUMBERS = (int, Decimal, float)
_SMALL_NUMBERS = (1, 1, 2, 3, 5, 10, 100, 0, 0, -1)
# Sums of sums would otherwise grow without end. Up to here, a float holds every whole number.
_LARGEST = 10**15
_LONGEST = timedelta(days=3650)
DURATIONS = tuple(timedelta(**{unit: 1}) for unit in ("seconds", "minutes", "hours", "days", "weeks"))
_NO_VALUES = Values()


def new_id(aggregate: str, number: int) -> str:
    return f"{aggregate.lower()}-{number}"


def new_text(field: str, number: int) -> str:
    return f"{field.lower() or 'text'}-{number}"


class Drawer:
    """For one run. `aim_at` says which command the values that follow are for."""

    def __init__(self, stage: Stage, holdings: Holdings, constants: Values, random: Random, seed: int) -> None:
        self.random = random
        # That of the examples which Hypothesis strategies give.
        self.seed = seed
        self._harness = stage.harness
        self._holdings = holdings
        self._held = holdings.values
        self._all_constants = constants
        self.aim_at(None, constants)

    def aim_at(self, ref: Ref | None, constants: Values) -> None:
        """`constants` are those of the code that will decide it."""
        self._ref = ref
        self._state = _NO_VALUES if ref is None else self._holdings.state(ref)
        self._constants = constants

    def instance(self, aggregate: Aggregate) -> Leaf | Found:
        """Mostly the latest, so that one instance gets far, and so that what is sent meets what is in flight."""
        random = self.random
        known = list(self._holdings.instances[aggregate])
        texts = self._held.of_class[str]
        way = random.random()
        if known and way < 0.85:
            id = known[-1] if way < 0.5 else random.choice(known)
        elif texts and random.random() < 0.25:
            id = random.choice(texts)
        else:
            id = new_id(aggregate.name, len(known) + 1)
        return self._recipe(id, aggregate.name)

    def scalar(self, cls: type, field: str) -> Leaf | Found:
        value: object
        if cls is str:
            value = self._text(field)
        elif cls in _NUMBERS:
            value = self._number(cls, field)
        elif cls is timedelta:
            value = self._duration(field) * self.random.choice([1, 1, 1, 1, 1, 1, 1, 1, 0, -1])
        elif cls is UUID:
            value = self._known(UUID, field) or UUID(int=self.random.randint(1, 4))
        else:
            instant = self.instant(field)
            of_day = {datetime: instant, date: instant.date(), time: instant.time()}[cls]
            value = of_day if cls is datetime else self._known(cls, field) or of_day
        return self._recipe(value, field)

    def _recipe(self, value: object, field: str) -> Leaf | Found:
        number = self._holdings.numbers.get(value)
        return Leaf(value, field) if number is None else Found(number)

    def _known(self, cls: type, field: str, tries: int = 2) -> Any:
        """A value that the instance, the run or the code has. None if the places that it tries have none."""
        random = self.random
        for _ in range(tries):
            way = random.random()
            if way < 0.25:
                values = self._held.of_field[cls, field]
            elif way < 0.45:
                values = self._state.of_field[cls, field]
            elif way < 0.7:
                values = self._state.of_class[cls]
            elif way < 0.82:
                values = self._held.of_class[cls]
            else:
                values = (self._constants if way < 0.94 else self._all_constants).of_class[cls]
            if values:
                return random.choice(values)
        return None

    def _text(self, field: str) -> str:
        random = self.random
        instances = self._holdings.instances
        # As `account_id` is for the aggregate `Account`.
        named = [id for aggregate, known in instances.items() if aggregate.name.lower() in field for id in known]
        way = random.random()
        if named and random.random() < 0.6:
            return random.choice(named)
        if way < 0.05 and self._ref:
            return self._ref.id
        if way < 0.15:
            new = new_text(field, random.randint(1, 3))
            return new if random.random() < 0.8 else f"{new}@example.com"
        known: str | None = self._known(str, field) if way < 0.75 else None
        return known or random.choice([id for ids in instances.values() for id in ids] or [new_text(field, 1)])

    def _known_number(self, cls: type, field: str) -> Any:
        random = self.random
        known = self._known(cls if random.random() < 0.85 else random.choice(_NUMBERS), field, tries=3)
        return _as_number(cls, random.choice(_SMALL_NUMBERS) if known is None or random.random() < 0.15 else known)

    def _number(self, cls: type, field: str) -> Any:
        random = self.random
        number = self._known_number(cls, field)
        way = random.random()
        if way < 0.15:
            number += random.choice([1, -1]) * (1 if cls is int else _as_number(cls, random.choice([1, 0.01])))
        elif way < 0.25:
            number += random.choice([1, -1]) * self._known_number(cls, field)
        elif way < 0.45:
            number = round(float(number) * random.choice([0.1, 0.5, 1.5, 2, random.random()]), 2)
        return _as_number(cls, number)

    def _duration(self, field: str) -> timedelta:
        random = self.random
        known: timedelta | None = self._known(timedelta, field, tries=4)
        if known and random.random() < 0.7:
            return min(abs(known), _LONGEST)
        # As in `timedelta(days=14)`, written in a handler.
        count = self._known(int, field) if random.random() < 0.3 else None
        return random.choice(DURATIONS[1:4]) * count if count and 0 < count < 1000 else random.choice(DURATIONS)

    def instant(self, field: str = "") -> datetime:
        """On a deadline or on a time that the run holds, beside one, or some duration after one or after now."""
        random = self.random
        now = self._harness.clock.now()
        way = random.random()
        if way < 0.45:
            return now + self._duration(field)
        known: datetime = self._known(datetime, field) or random.choice(self._harness.deadlines() or [now])
        if abs(known - now) > _LONGEST:
            return now
        if way < 0.65:
            known += self._duration(field) * random.choice([1, 1, 1, -1])
        return known + random.choice([0, 0, 0, 1, -1]) * TICK


def _as_number(cls: type, number: Any) -> Any:
    if not (type(number) is int or math.isfinite(number)) or abs(number) > _LARGEST:
        return cls(1)
    if type(number) is cls:
        return number
    return Decimal(str(number)) if cls is Decimal else cls(number)
