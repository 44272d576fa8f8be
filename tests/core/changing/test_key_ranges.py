"""`between`, and pages in reverse."""

from operator import setitem
from random import Random

import pytest
from attrs import frozen

from bounda_core import HandlerFailed, MemoryStore, Projection
from bounda_core._runtime.app import runtime_of
from bounda_story import Attempt, Race, RaceFailure
from tests.core.changing.test_indexes import Seat, Seats
from tests.lab import Fill, Filled, a, b, lab, raises

KEYS = ["", "\0", "\1", "\1\1", "\2", "10", "9", "B", "a", "a\0", "a\0b", "a/1", "a0", "é", "\ue000", "\uffff", "😀"]
BOUNDS = [None, None, None, *KEYS, "a/", "zz", "\ud800", "a\udfffb"]


def check_against(model, rows, random):
    for _ in range(8):
        view = rows
        expected = sorted(model.items())
        for _ in range(random.randrange(4)):
            if random.random() < 0.3:
                status = random.randrange(2)
                view = view.where(status=status)
                expected = [(key, row) for key, row in expected if row.status == status]
            else:
                start, stop = random.choices(BOUNDS, k=2)
                view = view.between(start, stop)
                expected = [
                    (key, row) for key, row in expected if key >= (start or "") and (stop is None or key < stop)
                ]
        keys = [key for key, _ in expected]
        assert (list(view.items()), list(dict(view).items())) == (expected, expected)
        assert (list(view), len(view), bool(view)) == (keys, len(keys), bool(keys))
        probe = random.choice(KEYS)
        assert (probe in view, view.get(probe), 5 in view) == (probe in keys, dict(expected).get(probe), False)
        after = random.choice(BOUNDS)
        limit = random.choice([0, 1, 3, 10**30])
        assert view.page(after, limit) == [entry for entry in expected if after is None or entry[0] > after][:limit]
        backwards = [entry for entry in expected[::-1] if after is None or entry[0] < after]
        assert view.page(after, limit, reverse=True) == backwards[:limit]


@pytest.mark.parametrize("indexes", [[], ["status"]])
def test_queries_and_handlers_with_unsaved_writes_see_what_a_sorted_dict_would_give(store, indexes):
    random = Random(1)
    seats = Seats(store, indexes)
    model = {}

    def change(rows):
        for key in random.sample(KEYS, 6):
            if random.random() < 0.3:
                assert rows.pop(key, None) == model.pop(key, None)
            else:
                rows[key] = model[key] = Seat("hall", random.randrange(2))
        check_against(model, rows, random)

    for _ in range(3):
        seats.do(change, change)
        seats.ask(lambda rows: check_against(model, rows, random))


def test_a_handler_may_change_a_range_while_it_goes_through_it(store):
    @frozen
    class Tally:
        marks: list[int]

    def change(rows):
        for key, row in rows.between("b", "e").items():
            row.marks.append(1)
            rows[key + "+"] = Tally([])
            rows.pop("c", None)

    seats = Seats(store, row=Tally).put({key: Tally([1]) for key in "abcde"}).do(change)
    counts = seats.ask(lambda rows: {key: len(row.marks) for key, row in rows.items()})
    assert counts == {"a": 1, "b": 2, "b+": 0, "d": 2, "d+": 0, "e": 1}


def test_a_range_that_a_query_returns_stays_as_it_was(store):
    seats = Seats(store, row=int).put({"a": 1, "b": 2, "c": 3})
    view, values, everything = seats.ask(lambda rows: (rows.between("b"), rows.between(stop="c").values(), rows))
    seats.put({"b": 20, "d": 4})
    assert (dict(view), view.between(stop="c").page(), list(values)) == ({"b": 2, "c": 3}, [("b", 2)], [1, 2])
    assert dict(everything.between("b")) == {"b": 2, "c": 3}


@pytest.mark.parametrize("store", ["sqlite", "postgres"], indirect=True)
def test_no_more_is_read_than_is_asked_for_and_many_rows_take_few_queries(store, monkeypatch):
    seats = Seats(store, ["status"]).put({f"{number:03}": Seat("hall", number % 2) for number in range(400)})
    stored = runtime_of(seats.app).environment.storage.rows
    reads = []

    def counting(ask, rows_of):
        def counted(sql, *arguments):
            answer = ask(sql, *arguments)
            if " data " in sql:
                reads.append(len(rows_of(answer)))
            return answer

        return counted

    def cost(question, in_a_handler=False):
        reads.clear()
        seats.do(question) if in_a_handler else seats.ask(question)
        return list(reads)

    monkeypatch.setattr(stored, "_ask", counting(stored._ask, list))
    monkeypatch.setattr(stored, "_ask_page", counting(stored._ask_page, lambda page: page.rows))
    for in_a_handler in (False, True):
        assert cost(lambda rows: rows.page(limit=3, reverse=True), in_a_handler) == [3]
        assert cost(lambda rows: dict(rows.between("100", "105")), in_a_handler) == [5]
        assert cost(lambda rows: (len(rows.between("100")), list(rows.between("100"))), in_a_handler) == []
        assert cost(lambda rows: next(iter(rows.between("100").values())), in_a_handler) == [64]
        assert cost(lambda rows: rows.where(status=1).between("100").page(limit=2), in_a_handler) == [2, 0]
        assert cost(dict, in_a_handler) == [64, 256, 80]
    assert cost(lambda rows: rows.between("100", "105")) == [5]
    assert cost(lambda rows: dict(rows.where(status=1))) == [64, 0, 136]


def test_mistakes_are_named():
    seats = Seats(MemoryStore())
    with raises(TypeError, "stop= of between takes a key, which is a str, or None, not 9."):
        seats.ask(lambda rows: rows.between("1", 9))
    with raises(TypeError, "reverse= takes True or False, not 'desc'."):
        seats.ask(lambda rows: rows.page(reverse="desc"))
    with raises(HandlerFailed, "does not support item assignment"):
        seats.do(lambda rows: setitem(rows.between(), "a", Seat("hall", 1)))


@pytest.mark.parametrize("others", [lambda rows: rows.between("a", "c"), lambda rows: rows.page(reverse=True)])
@pytest.mark.parametrize("first", ["a", "b"])
def test_exhaust_tries_both_orders_of_handlers_that_read_a_range(others, first):
    Ranks = Projection("Ranks", row=int)
    rank_of = Ranks.query(lambda rows, id: rows.get(id))

    @Ranks.on
    def rank(rows, event: Filled, recorded):
        rows[recorded.source.id] = len(others(rows))

    def always_wins(app):
        assert app.query(rank_of, first) == 0

    race = Race(lab(Ranks), attempts=[Attempt(a, Fill()), Attempt(b, Fill())], at_end=[always_wins])
    with raises(RaceFailure, "always_wins"):
        race.exhaust()
