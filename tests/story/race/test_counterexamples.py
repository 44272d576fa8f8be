import collections
import dataclasses
import enum
import functools
import itertools
import math
import subprocess
import sys
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from fractions import Fraction
from pathlib import PurePosixPath
from uuid import UUID
from zoneinfo import ZoneInfo

import pytest
from attrs import field, frozen

from bounda_story import Race
from bounda_story._race.telling.source import Source
from tests.lab import START, Drip, Lab, Operator, Tank, lab

from .scenes import failure_of, top_up


class Access(enum.Flag):
    READ = 1
    WRITE = 2


@frozen
class Outer:
    class Kind(enum.StrEnum):
        BIG = "big"

    _hidden: int
    derived: int = field(init=False, default=0)


@dataclasses.dataclass(frozen=True)
class Data:
    items: tuple


@frozen
class Numbered:
    serial: int = field(init=False, factory=itertools.count().__next__)


OSLO = ZoneInfo("Europe/Oslo")
Pair = collections.namedtuple("Pair", "left right")


@pytest.mark.parametrize(
    "value",
    [
        ['it\'s "quoted"\n', b"\xff", None, True, -1.5, -math.inf],
        (Access.READ, Access.READ | Access.WRITE, Outer.Kind.BIG),
        (START, datetime(2026, 7, 1, tzinfo=ZoneInfo("Europe/Oslo")), date(2026, 1, 2), time(9, 30)),
        [datetime(2026, 3, 29, 2, 30, tzinfo=OSLO), datetime(2026, 10, 25, 2, 30, fold=1), time(9, tzinfo=OSLO), OSLO],
        Numbered(),
        (timedelta(), timedelta(days=-1, microseconds=5)),
        {Decimal("1.10"): {UUID(int=5)}, (): frozenset()},
        Data((Outer(3), Drip((1,)), Pair(1, set()))),
        (Fraction(1, 3), PurePosixPath("/x"), collections.deque([Decimal(1)])),
        {Operator: (Tank.ref("o'clock"), Lab)},
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_value_comes_out_as_source_that_runs_with_nothing_imported(value):
    source, names = Source({"Decimal": "a name that is taken"}, {}), {}
    expression = source.of(value)
    exec("\n".join(source.preamble()), names)
    assert repr(eval(expression, names)) == repr(value)


def at_most(litres, app):
    return app.state(Tank.ref("a")).level != litres


def test_lambdas_and_partials_are_written_out():
    level = 50
    for check in (lambda app: app.state(Tank.ref("a")).level != level, functools.partial(at_most, 50)):
        with pytest.raises(AssertionError):
            exec(failure_of(Race.exhaust, top_up(always=[check])).story, dict(globals()))


def test_a_local_function_is_named_with_where_to_paste():
    def is_local(app):
        return False

    source = failure_of(Race.exhaust, top_up(always=[is_local])).story
    assert "# Not at the top level of a module, so paste this beside: is_local\n" in source


def test_a_value_with_no_name_never_borrows_the_name_of_another():
    source = failure_of(Race.exhaust, top_up(lab(), always=[lambda app: False])).story
    assert "paste this beside: Lab_\n" in source
    assert "with Story(Lab_," in source


@pytest.mark.long
def test_a_counterexample_fails_in_a_new_process_until_the_bug_is_fixed(project):
    module = """
        import pathlib
        from contextlib import suppress
        from tests.story.race import scenes

        @policy
        def cancel(event: Emptied, ctx):
            with suppress({}):
                ctx.unschedule(a, "empty")

        Careless = lab(empty_in_an_hour, cancel)

        def test_it():
            pathlib.Path("pasted.py").write_text(scenes.failure_of(Race.explore, scenes.top_up(Careless)).story)
    """
    project.write(module.format(""))
    project.runpytest().assert_outcomes(passed=1)
    replay = [sys.executable, "-B", "-c", "from test_it import *\n" + (project.path / "pasted.py").read_text()]
    broken = subprocess.run(replay, capture_output=True, text=True)
    assert "cancel failed on Emptied(litres=60) of Tank/a: AlreadyExecuted" in broken.stderr
    project.write(module.format("AlreadyExecuted"))
    assert subprocess.run(replay).returncode == 0
