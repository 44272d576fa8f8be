"""The bytes of forgotten values, in the SQLite file, its log, and a dump of the PostgreSQL schema."""

import dataclasses
import os
import re
import sqlite3
from contextlib import closing, suppress
from random import Random
from typing import Annotated, NamedTuple

import attrs
import pydantic
import pytest
from typing_extensions import TypedDict

from bounda_core import (
    Aggregate,
    App,
    Command,
    ContextKey,
    Domain,
    Event,
    Personal,
    ProcessManager,
    Projection,
    Rejection,
    Retry,
    SQLiteStore,
    StoreError,
    policy,
)
from bounda_core._runtime.app import runtime_of

from .shop import ADA, SHOP, close_what_was_read, is_whole, raw

SUBJECTS = ["ada", "bob", "é/'\"%"]


class Types:
    """Draws a type with marks at some depth, with a function that makes a value of it for a subject."""

    def __init__(self, random, marked):
        self._random, self._marked, self._count = random, marked, 0

    def draw(self, depth):
        random = self._random
        if not depth:
            payload, wrap = random.choice(
                [(str, str), (list[str], lambda it: [it]), (dict[str, int], lambda it: {it: 1})]
            )
            annotation = Annotated[payload | None, Personal("who")] if self._marked else payload | None
            return self._record({"who": str, "it": annotation}, lambda who, text: {"who": who, "it": wrap(text())})
        inner, make = self.draw(depth - 1)
        kind = random.choice(["record", "list", "dict", "pair", "optional", "union"])
        if kind == "record":
            return self._record({"part": inner}, lambda *given: {"part": make(*given)})
        return {
            "list": (list[inner], lambda *given: [make(*given), make(*given)]),
            "dict": (dict[str, inner], lambda *given: {"k": make(*given)}),
            "pair": (tuple[int, inner], lambda *given: (1, make(*given))),
            "optional": (inner | None, make),
            "union": (int | inner, make),
        }[kind]

    def _record(self, fields, values):
        self._count += 1
        name = f"Record{self._count}"
        cls = self._random.choice(
            [
                lambda: attrs.make_class(name, {key: attrs.field(type=it) for key, it in fields.items()}, frozen=True),
                lambda: dataclasses.make_dataclass(name, fields.items(), frozen=True),
                lambda: NamedTuple(name, fields.items()),
                lambda: TypedDict(name, fields),
                lambda: pydantic.create_model(name, __base__=_Model, **{key: (it, ...) for key, it in fields.items()}),
            ]
        )()
        build = getattr(cls, "model_construct", cls)
        return cls, lambda *given: build(**values(*given))


class _Model(pydantic.BaseModel, frozen=True, arbitrary_types_allowed=True):
    pass


def everywhere(seed, marked):
    """A domain that keeps its one value in every place, and the function that fills a store with it."""
    random = Random(seed)
    annotation, make = Types(random, marked).draw(seed % 4)

    def holder(name, base=object):
        fields = {"value": attrs.field(type=annotation | None, default=None)}
        return attrs.make_class(name, fields, (base,), frozen=True, auto_exc=True)

    Put, Echo, Refuse = (holder(name, Command) for name in ("Put", "Echo", "Refuse"))
    Kept, Echoed, Refused, Box = holder("Kept", Event), holder("Echoed", Event), holder("No", Rejection), holder("Box")
    Thing = Aggregate("Thing", initial=int)
    Boxes = Projection("Boxes", row=Box, indexes=["value"])
    Keeper = ProcessManager("Keeper", initial=Box)
    Sender = ContextKey("Sender", Box)

    @Thing.decide
    def put(state, command: Put, ctx) -> Kept:
        return Kept(ctx[Sender].value)

    @Thing.decide
    def echo(state, command: Echo) -> Echoed:
        return Echoed(command.value)

    @Thing.decide
    def refuse(state, command: Refuse) -> Refused:
        return Refused(command.value)

    @Thing.evolve
    def count(state, event: Kept | Echoed):
        return state + 1

    @Boxes.on
    def box(rows, event: Kept, recorded):
        rows[recorded.source.id] = Box(event.value)

    @Keeper.on
    def keep(state, event: Kept) -> Box:
        return Box(event.value)

    @policy(retry=Retry(attempts=1))
    def spread(event: Kept, ctx):
        ctx.send(ctx.source, Echo(event.value))
        for id, after in ("fires", "1 minute"), ("waits", "9 days"), ("cancelled", "9 days"):
            ctx.schedule(ctx.source, Echo(event.value), after=after, command_id=id, context={Sender: Box(event.value)})
        ctx.unschedule(ctx.source, "cancelled")
        if ctx.source.id == "3":
            raise OSError(repr(event).upper())

    def fill(app, count):
        for _ in range(count):
            number = random.randrange(len(SUBJECTS))
            # A long one goes to pages of its own.
            padding = "x" * random.choice([0, 50, 6000])
            value = make(SUBJECTS[number], lambda: f"{padding}secret-{number}-{random.randrange(10**9)}")  # noqa: B023
            ref = Thing.ref(str(random.randrange(5)))
            app.send(ref, Put(value), context={Sender: Box(value)}, command_id=str(random.random()))
            with suppress(Refused):
                app.send(ref, Refuse(value), command_id=str(random.random()))
            app.clock.advance("1 minute")
            app.process_until_idle()

    parts = {"projections": [Boxes], "policies": [spread], "process_managers": [Keeper], "context": [Sender]}
    return Domain("Everywhere", aggregates=[Thing], **parts), fill


def secrets_in(place):
    return set(re.findall(rb"secret-\d-\d{6}", raw(place).lower()))


@pytest.mark.long
@pytest.mark.parametrize("seed", range(int(os.environ.get("FORGET_SEEDS", "6"))))
def test_no_byte_of_one_subject_is_left_and_the_others_keep_all(opened, place, seed):
    if seed % 2:
        domain, fill = everywhere(seed, marked=False)
        fill(opened(domain), 4)
    domain, fill = everywhere(seed, marked=True)
    app = opened(domain)
    fill(app, 6)
    before = app.events()
    for number, subject in enumerate(SUBJECTS):
        mark = f"secret-{number}-"
        others = [event for event in app.events() if mark not in repr(event)]
        assert bool(app.forget(subject)) == (len(others) < len(before))
        assert [found for found in secrets_in(place) if mark.encode() in found] == []
        events = app.events()
        assert len(events) == len(before)
        assert all(event in events for event in others)
        assert {found.encode() for found in re.findall(r"secret-\d-\d{6}", repr(others))} <= secrets_in(place)


@pytest.fixture
def file(tmp_path):
    yield tmp_path / "shop.db"
    close_what_was_read()


def test_what_sqlite_leaves_in_the_gaps_of_pages_is_wiped(file):
    random = Random(1)
    with App(SHOP.domain, store=SQLiteStore(file)) as app:
        storage = runtime_of(app).environment.storage
        keys = [str(random.random()) for _ in range(15_000)]
        rows = {key: f"{'x' * random.randrange(300)}secret-0-000000" for key in keys}
        storage.write(storage.rows.change, "other", rows)
        storage.write(storage.rows.change, "other", {key: rows[key].replace("secret", "public") for key in keys})
        storage.write(storage.database._connections.checkpoints.run)
        assert secrets_in(file)

        app.forget("ada")

        assert not secrets_in(file)
        assert is_whole(file)
        assert dict(storage.rows.scan("other", None)) == {key: rows[key].replace("secret", "public") for key in keys}


def test_a_file_with_auto_vacuum_is_vacuumed(file):
    with App(SHOP.domain, store=SQLiteStore(file)) as app:
        with closing(sqlite3.connect(file)) as connection:
            connection.executescript("PRAGMA auto_vacuum = FULL; VACUUM")
        app.send(SHOP.o1, SHOP.Place("ada", ADA))
        app.forget("ada")
        assert (ADA.encode() in raw(file), is_whole(file)) == (False, True)


def test_a_long_read_keeps_the_bytes_and_forget_says_so(file):
    with App(SHOP.domain, store=SQLiteStore(file, timeout=0.05)) as app:
        app.send(SHOP.o1, SHOP.Place("ada", ADA))
        with closing(sqlite3.connect(file, isolation_level=None)) as reader:
            reader.execute("BEGIN")
            reader.execute("SELECT * FROM events").fetchall()
            with pytest.raises(StoreError, match=r"bytes are still in its files.* Forget the subject again"):
                app.forget("ada")
            assert app.events() == [SHOP.Placed("ada", None)]
    with App(SHOP.domain, store=SQLiteStore(file)) as app:
        assert app.forget("ada") == 0
        assert ADA.encode() not in raw(file)
