"""`where` and `page`, which give the same with an index as without."""

import enum
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from fractions import Fraction
from random import Random
from typing import Any
from unittest.mock import ANY
from uuid import UUID

import attrs
import pydantic
import pytest
from attrs import frozen

from bounda_core import App, DefinitionError, HandlerFailed, Projection, Rows, SQLiteStore, StoreError
from bounda_core._model.values.terms import UNKNOWN, term_of
from bounda_core._stores.protocol import open_store
from tests.lab import Drip, Filled, a, lab, raises

NOON = datetime(2026, 1, 1, 12, tzinfo=UTC)
Size = enum.StrEnum("Size", "SMALL")
Level = enum.IntEnum("Level", "LOW")


@frozen
class Seat:
    venue: str
    status: int
    price: Decimal = Decimal(1)


class Seats:
    """A projection whose handler does whatever the test has queued, one action for each event."""

    def __init__(self, store, indexes=(), row=Seat):
        self.projection, self.actions = Projection("Seats", row=row, indexes=indexes), []
        self._ask = self.projection.query(lambda rows, question: question(rows))

        @self.projection.on
        def act(rows: Rows[Seat], event: Filled):
            self.actions[event.litres](rows)

        self.app = App(lab(self.projection), store=store)

    def do(self, *actions):
        self.actions += actions
        self.app.send(a, Drip(tuple(range(len(self.actions) - len(actions), len(self.actions)))))
        self.app.process_until_idle()
        return self

    def put(self, rows):
        return self.do(lambda stored: stored.update(rows))

    def ask(self, question):
        return self.app.query(self._ask, question)


@pytest.mark.parametrize("indexes", [[], ["status"], ["venue", ("status", "venue"), "price"]])
def test_where_and_page_agree_with_a_dict_in_handlers_and_in_queries(store, indexes):
    random, seats, model = Random(1), Seats(store, indexes), {}
    keys = ["", "a", "a\0", "é", "😀", "'; DROP TABLE rows; --", *map(str, range(150))]
    values = {"venue": ["", "x' OR '1'='1", "\0"], "status": [0, 1], "price": [Decimal(1), Decimal("1.00"), Decimal(2)]}

    def check(rows):
        fields = {name: random.choice(values[name]) for name in random.sample(sorted(values), random.randrange(4))}
        wanted = [(k, row) for k, row in sorted(model.items()) if fields.items() <= attrs.asdict(row).items()]
        found, after, limit = rows.where(**fields), random.choice([None, *keys]), random.randrange(100)
        assert (list(found.items()), len(found), bool(found)) == (wanted, len(wanted), bool(wanted))
        assert found.page(after, limit) == [it for it in wanted if after is None or it[0] > after][:limit]
        assert rows.page(after) == [it for it in sorted(model.items()) if after is None or it[0] > after][:50]
        assert [found.get(key) for key in keys[:8]] == [dict(wanted).get(key) for key in keys[:8]]

    def change(rows):
        for key in random.sample(keys, 20):
            if key in model and random.random() < 0.3:
                del rows[key], model[key]
            else:
                rows[key] = model[key] = Seat(**{name: random.choice(choices) for name, choices in values.items()})
        check(rows)

    for _ in range(12):
        seats.do(change, change)
        for _ in range(5):
            seats.ask(check)


@frozen
class Code:
    text: str


class Model(pydantic.BaseModel, frozen=True):
    n: float


class Caseless(str):
    def __eq__(self, other):
        return self.lower() == other.lower()

    __hash__ = None


@pytest.mark.parametrize(
    "equals",
    [
        (1, 1.0, True, Decimal("1.00"), Fraction(1), Level.LOW),
        (0.5, Decimal("0.5"), Fraction(1, 2)),
        (10**400, Decimal("1E+400")),
        ("small", Size.SMALL),
        (NOON, NOON.astimezone(timezone(timedelta(hours=2)))),
        (b"x", bytearray(b"x")),
        ({1, 2, "a"}, frozenset({"a", 2.0, 1})),
        ({"a": 1, "b": (2,)}, {"b": (2.0,), "a": 1}),
        (Model(n=1), Model(n=1.0)),
        (Code("a"), Code("a")),
        (UUID(int=1), UUID(int=1)),
        (date(2026, 1, 1), date(2026, 1, 1)),
    ],
)
def test_equal_values_have_one_term(equals):
    [term] = {term_of([value]) for value in equals}
    assert term not in (UNKNOWN, term_of([None]))


def test_terms_are_part_of_the_file_format():
    assert term_of(["open", 7, None, NOON]) == 3775630731


def test_a_value_with_an_equality_of_its_own_is_found_all_the_same(store):
    row = attrs.make_class("Row", {"name": attrs.field(type=Caseless | str)}, frozen=True)
    seats = Seats(store, ["name"], row).put({"1": row(Caseless("Ada")), "2": row("ada"), "3": row("Bob")})
    found = [seats.ask(lambda rows, it=it: list(rows.where(name=it))) for it in ("ADA", Caseless("ADA"), "ada", ANY)]
    assert found == [["1"], ["1", "2"], ["1", "2"], ["1", "2", "3"]]


def counting_reads():
    reads = []

    class Row(pydantic.BaseModel, frozen=True):
        status: int

        def __getattribute__(self, name):
            reads.extend([name] * (name == "status"))
            return super().__getattribute__(name)

    return Row, reads


def test_an_index_is_built_when_first_declared_and_spares_the_other_rows(store):
    Row, reads = counting_reads()
    Seats(store, row=Row).put({f"{n:04}": Row(status=n % 500) for n in range(2500)})
    seats = Seats(store, ["status"], Row)
    reads.clear()
    assert seats.ask(lambda rows: list(rows.where(status=7))) == ["0007", "0507", "1007", "1507", "2007"]
    # A store that keeps objects also looks at each row that it gives, to see whether it needs a copy.
    assert len(reads) in (5, 10)


def test_an_index_is_not_used_after_a_release_without_it_wrote_and_then_comes_back(store):
    new, old = Seats(store, ["status"]), Seats(store)
    old.actions = new.actions
    new.put({"a": Seat("x", 1), "b": Seat("x", 1)})
    old.put({"a": Seat("x", 2), "c": Seat("x", 1)})
    indexes = open_store(store).rows.indexes
    assert (new.ask(lambda rows: list(rows.where(status=1))), indexes("projection:Seats")) == (["b", "c"], {})
    new.put({"d": Seat("x", 1)})
    assert new.ask(lambda rows: list(rows.where(status=1))) == ["b", "c", "d"]
    assert [progress.complete for progress in indexes("projection:Seats").values()] == [True]


def test_an_index_follows_the_default_that_old_rows_read_with(tmp_path):
    def release(*default):
        fields = {"n": attrs.field(type=int)}
        if default:
            fields["tier"] = attrs.field(type=str, default=default[0])
        row = attrs.make_class("Row", fields, frozen=True)
        return Seats(store, ["tier"] * len(default), row), row

    store = SQLiteStore(tmp_path / "s.db")
    seats, row = release()
    seats.put({"a": row(1)})
    for tier in ("free", "paid"):
        assert release(tier)[0].ask(lambda rows, tier=tier: list(rows.where(tier=tier))) == ["a"]
    store.close()


def test_rows_that_await_a_rebuild_do_not_keep_an_app_from_opening(tmp_path):
    Seats(store := SQLiteStore(tmp_path / "s.db"), row=Code).put({"a": Code("a")})
    with raises(StoreError, "app.rebuild makes new ones"):
        Seats(store, ["status"]).ask(lambda rows: list(rows.where(status=1)))
    store.close()


def test_what_a_failed_handler_wrote_is_not_in_the_index(store):
    seats = Seats(store, ["status"])
    with pytest.raises(HandlerFailed):
        seats.do(lambda rows: rows.update(a=Seat("x", 1)), lambda rows: [rows.update(a=Seat("x", 2)), 1 / 0])
    assert seats.ask(lambda rows: [list(rows.where(status=status)) for status in (1, 2)]) == [["a"], []]


def test_a_view_that_a_query_returns_keeps_the_rows_of_that_time(store):
    seats = Seats(store, ["status"]).put({"a": Seat("x", 1), "b": Seat("y", 1)})
    view = seats.ask(lambda rows: rows.where(status=1).where(venue="x"))
    seats.put({"a": Seat("x", 2)})
    assert (view, view.page()) == ({"a": Seat("x", 1)}, [("a", Seat("x", 1))])
    with pytest.raises(TypeError):
        view["c"] = Seat("x", 1)


@pytest.mark.parametrize(
    ("row", "indexes", "message"),
    [
        (Seat, ["state"], "An index of P names 'state', which is not a field of Seat. Its fields are venue, status,"),
        (Seat, [("venue", "x; --")], "names 'x; --', which is not a field"),
        (int, ["real"], "It has none: use a row class with fields"),
        (Seat, "status", "Write indexes=['status']"),
        (Seat, [()], "Each is the name of a field, or a tuple of names"),
    ],
)
def test_a_mistake_in_an_index_is_named(row: Any, indexes, message):
    with raises(DefinitionError, message):
        Projection("P", row=row, indexes=indexes)


@pytest.mark.parametrize(
    ("question", "error", "message"),
    [
        (lambda rows: rows.where(state=1), DefinitionError, "where(...) on the rows of Seats names 'state', which is"),
        (lambda rows: rows.page(after=("a", 1)), TypeError, "after= takes the last key of the page before"),
        (lambda rows: rows.where().page(limit="5"), TypeError, "limit= takes a number of rows, not '5'"),
        (lambda rows: rows.page(limit=-1), ValueError, "limit= must not be negative"),
    ],
)
def test_a_mistake_in_a_question_is_named_even_with_no_rows(store, question, error, message):
    with raises(error, message):
        Seats(store).ask(question)
