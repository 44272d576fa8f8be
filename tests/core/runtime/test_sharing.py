"""Nothing that a handler or a caller does to a value changes what anybody else gets."""

import dataclasses
import threading
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from attrs import evolve, frozen

from bounda_core import (
    Aggregate,
    App,
    Command,
    ContextKey,
    Domain,
    Event,
    HandlerFailed,
    ProcessManager,
    Projection,
    Rejection,
    SQLiteStore,
    policy,
)
from bounda_core._stores.sql.rows import SqlRows
from tests.lab import START, Drip, Fill, Filled, a, b, lab, raises


@frozen
class Pack(Command):
    things: list[str]


@frozen
class Packed(Event):
    things: list[str]


@frozen
class Full(Rejection):
    pass


@frozen
class Bag:
    things: list[str]


@dataclasses.dataclass
class Sack:
    things: list[str] = dataclasses.field(default_factory=list)


class Crate:
    """It is equal only to itself."""

    def __init__(self):
        self.things = []


@frozen
class Liar:
    things: tuple[str, ...]


STATES = {"frozen": lambda: Bag([]), "unfrozen": Sack, "plain": Crate, "mislabelled": lambda: Liar([])}
any_state = pytest.mark.parametrize("initial", STATES.values(), ids=STATES)


def in_place(state, event):
    state.things.extend(event.things)
    return state


def trunk(initial=Sack, decide=lambda state, command: Packed(command.things), evolve=in_place):
    aggregate = Aggregate("Trunk", initial=initial)

    @aggregate.decide
    def pack(state, command: Pack) -> Packed | Full:
        return decide(state, command)

    @aggregate.evolve
    def packed(state, event: Packed):
        return evolve(state, event)

    return aggregate, aggregate.ref("t")


@any_state
def test_a_state_that_a_reader_or_a_rejected_command_changes_stays_as_it_was(boot, initial):
    def decide(state, command):
        state.things.append("tried")
        return Packed(command.things) if command.things else Full()

    @policy
    def peek(event: Packed, ctx):
        ctx.state(ctx.source).things.append("peeked")

    aggregate, ref = trunk(initial, decide)
    app = boot(aggregate, peek)
    app.send(ref, Pack(["hat"]))
    app.process_until_idle()
    app.state(ref).things.append("shown")
    with pytest.raises(Full):
        app.send(ref, Pack([]))
    assert app.state(ref).things == ["hat"]


def test_instances_do_not_share_an_initial_value_or_one_that_evolve_returns(boot):
    empty = Bag([])

    def pack_or_empty(state, event):
        return in_place(state, event) if event.things else evolve(state, things=empty.things)

    aggregate, ref = trunk(lambda: empty, evolve=pack_or_empty)
    app = boot(aggregate)
    for things in (["hat"], [], ["map"]):
        app.send(ref, Pack(things))
    app.state(aggregate.ref("new")).things.append("shown")
    assert (app.state(ref), boot(aggregate).state(ref), empty) == (Bag(["map"]), Bag(["map"]), Bag([]))


@pytest.mark.parametrize("initial", [*STATES.values(), lambda: Crate()], ids=[*STATES, "uncopied"])
def test_two_readers_count_an_event_once_though_evolve_works_in_place(tmp_path, initial):
    both = threading.Barrier(2)
    meeting = []

    def meet(state, event):
        # A state that cannot be copied goes to one thread, which then waits in vain.
        with suppress(threading.BrokenBarrierError):
            meeting and both.wait(1)
        return in_place(state, event)

    aggregate, ref = trunk(initial, evolve=meet)
    with (
        App(lab(aggregate), store=SQLiteStore(tmp_path / "s.db")) as app,
        App(lab(aggregate), store=SQLiteStore(tmp_path / "s.db")) as other,
    ):
        app.send(ref, Pack(["hat"]))
        other.send(ref, Pack(["map"]))
        meeting.append(True)
        with ThreadPoolExecutor(2) as pool:
            states = [*pool.map(app.state, [ref, ref]), app.state(ref)]
        assert [state.things for state in states] == [["hat", "map"]] * 3


def test_a_state_that_cannot_be_copied_is_not_spoiled_by_an_evolve_that_raises(boot):
    def pack(state, event):
        in_place(state, event)
        return state if "bomb" not in event.things else 1 / 0

    aggregate, ref = trunk(lambda: Crate(), evolve=pack)
    app = boot(aggregate)
    app.send(ref, Pack(["hat"]))
    with pytest.raises(ZeroDivisionError):
        app.send(ref, Pack(["bomb"]))
    assert app.state(ref).things == ["hat"]


def test_what_cannot_change_is_not_copied(boot):
    seen = []
    aggregate, ref = trunk(tuple, lambda state, command: seen.append(state) or Packed([]), lambda s, e: (*s, Liar(())))
    app = boot(aggregate)
    app.send(ref, Pack([]))
    state = app.state(ref)
    app.send(ref, Pack([]))
    assert seen[1] is state
    assert app.state(ref)[0] is state[0]


def test_each_handler_gets_an_event_of_its_own(boot):
    seen = []

    def spoil(event):
        seen.append(list(event.things))
        event.things.append("spoiled")

    lists, porter = Projection("Lists", row=int), ProcessManager("Porter", initial=int)
    for _ in range(2):

        @lists.on
        def project(rows, event: Packed, recorded):
            assert recorded.event is event
            spoil(event)

    @porter.on(key=lambda recorded: spoil(recorded.event) or ["one", "two"])
    def carry(state, event: Packed) -> int:
        return spoil(event) or 1

    def react(event: Packed):
        spoil(event)

    aggregate, ref = trunk(evolve=lambda state, event: spoil(event) or state)
    app = boot(aggregate, lists, porter, policy(name="first")(react), policy(name="second")(react))
    receipt = app.send(ref, Pack(["hat"]))
    app.process_until_idle()
    spoil(app.history(ref)[0].event)
    boot(aggregate).state(ref)
    assert seen == [["hat"]] * 10
    assert receipt.events == app.events() == [app.history(ref)[0].event] == [Packed(["hat"])]


def test_a_command_that_decide_changes_is_still_the_senders_and_still_repeats(boot):
    aggregate, ref = trunk(decide=lambda state, command: Packed([command.things.pop()]))
    app, command = boot(aggregate), Pack(["hat"])
    assert app.send(ref, command, command_id="1") == app.send(ref, Pack(["hat"]), command_id="1")
    assert command == Pack(["hat"])


def test_a_timer_keeps_its_command_and_its_context_as_they_were(store, clock):
    labels, aggregate = ContextKey("Labels", list[str]), Aggregate("Trunk", initial=int)
    failures = [OSError()]

    @aggregate.decide
    def pack(state, command: Pack, ctx) -> Packed:
        event = Packed([command.things.pop(), ctx[labels].pop()])
        if failures:
            raise failures.pop()
        return event

    @aggregate.evolve
    def packed(state, event: Packed):
        return state

    app = App(Domain("Trunks", aggregates=[aggregate], context=[labels]), store=store, clock=clock)
    things, label = ["hat"], ["fragile"]
    app.schedule(aggregate.ref("t"), Pack(things), at=START, context={labels: label})
    [timer] = app.timers()
    for held in (things, label, timer.command.things, timer.context[labels]):
        held.append("later")
    app.poll()
    app.process_until_idle()
    assert app.events() == [Packed(["hat", "fragile"])]


def test_a_process_state_changes_only_by_a_step_that_succeeds(boot):
    empty, failures = Bag([]), [OSError()]
    porter = ProcessManager("Porter", initial=lambda: empty)

    @porter.on
    def carry(state, event: Filled) -> Bag:
        state.things.append(str(event.litres))
        if event.litres == 2 and failures:
            raise failures.pop()
        return state

    app = boot(porter)
    for ref, litres in ((a, 1), (b, 3), (a, 2)):
        app.send(ref, Fill(litres))
        app.poll()
    app.process(porter, "a").things.append("shown")
    app.process_until_idle()
    assert (app.process(porter, "a"), app.process(porter, "b"), empty) == (Bag(["1", "2"]), Bag(["3"]), Bag([]))


def projecting(boot, handle, row=Bag, **options):
    """An app whose projection runs `handle(rows, text)`, and a function that gives all its rows."""
    bags = Projection("Bags", row=row, **options)

    @bags.on
    def note(rows, event: Filled):
        handle(rows, str(event.litres))

    query = bags.query(lambda rows, ask: ask(rows))
    app = boot(bags)
    return app, lambda ask=lambda rows: dict(rows.items()): app.query(query, ask)


EMPTY = Bag([])


def after_assigning(rows, text):
    rows["x"] = row = Bag([*rows.get("x", EMPTY).things])
    row.things.append(text)


def through(find):
    def handle(rows, text):
        if "x" not in rows:
            rows["x"] = EMPTY
        find(rows).things.append(text)

    return handle


@pytest.mark.parametrize("in_one_batch", [False, True])
@pytest.mark.parametrize(
    "handle",
    [
        lambda rows, text: rows.setdefault("x", EMPTY).things.append(text),
        after_assigning,
        through(lambda rows: rows["x"]),
        through(lambda rows: next(iter(rows.values()))),
        through(lambda rows: rows.page()[0][1]),
    ],
    ids=["setdefault", "assigned", "key", "values", "page"],
)
def test_a_row_that_a_projection_changes_in_place_is_saved(boot, handle, in_one_batch):
    app, rows = projecting(boot, handle, indexes=["things"])
    for drops in [(1, 2)] if in_one_batch else [(1,), (2,)]:
        app.send(a, Drip(drops))
        app.process_until_idle()
    assert rows() == rows(lambda rows: dict(rows.where(things=["1", "2"]))) == {"x": Bag(["1", "2"])}
    assert not EMPTY.things


def test_a_handler_finds_what_it_has_changed_in_place_under_that_key_alone(boot):
    def handle(rows, text):
        rows["x"] = rows["y"] = Bag([])
        rows["x"].things.append(text)
        rows["found"] = Bag(list(rows.where(things=[text])))

    app, rows = projecting(boot, handle)
    app.send(a, Fill(1))
    app.process_until_idle()
    assert rows() == {"found": Bag(["x"]), "x": Bag(["1"]), "y": Bag([])}


def test_a_change_in_place_that_equality_misses_is_saved(boot):
    @frozen
    class Recent:
        seen: defaultdict[str, int]

    def handle(rows, text):
        seen = rows.setdefault("x", Recent(defaultdict(int, {"1": 0, "2": 0}))).seen
        seen[text] = seen.pop(text)

    app, rows = projecting(boot, handle, Recent)
    app.send(a, Drip((2, 1)))
    app.process_until_idle()
    assert list(rows()["x"].seen) == ["2", "1"]


def test_a_row_that_a_failing_handler_changed_in_place_is_taken_back(boot):
    def handle(rows, text):
        rows.setdefault("x", Bag([])).things.append(text)
        assert text != "2"

    app, rows = projecting(boot, handle)
    app.send(a, Drip((1, 2)))
    app.poll()
    app.poll()
    assert rows() == {"x": Bag(["1"])}


def test_a_change_to_a_row_that_the_rows_no_longer_hold_is_refused(boot):
    def handle(rows, text):
        rows["x"] = row = Bag([])
        rows["x"].things.append("one way")
        row.things.append("another")

    app, rows = projecting(boot, handle)
    app.send(a, Fill())
    with raises(HandlerFailed, "put a row under 'x', read that key, and then changed the first row in place"):
        app.process_until_idle()
    assert rows() == {}


def test_a_change_in_place_that_cannot_be_stored_fails_its_handler(tmp_path):
    def boot(part):
        return App(lab(part), store=SQLiteStore(tmp_path / "s.db"))

    app, rows = projecting(boot, lambda rows, text: rows.setdefault("x", EMPTY).things.append(7))
    with app:
        app.send(a, Fill())
        with raises(HandlerFailed, "cannot keep Bag(things=[7])"):
            app.process_until_idle()
        assert rows() == {}


@pytest.mark.parametrize(
    "ask",
    [
        lambda rows: [rows["x"]],
        lambda rows: rows.values(),
        lambda rows: rows.where().values(),
        lambda rows: (row for _, row in rows.items()),
        lambda rows: [rows.get("none", EMPTY)],
    ],
)
def test_changing_the_answer_of_a_query_changes_no_other_answer(boot, ask):
    app, rows = projecting(boot, lambda rows, text: rows.update(x=Bag([])))
    app.send(a, Fill())
    app.process_until_idle()
    for row in rows(ask):
        row.things.append("shown")
    assert list(rows(ask)) == [Bag([])]


def test_items_and_values_scan_the_rows_rather_than_ask_for_each(boot, monkeypatch):
    def handle(rows, text):
        if text == "1":
            rows.update({f"{number:04}": number for number in range(2100)})
        else:
            rows["total"] = sum(rows.values())

    app, rows = projecting(boot, handle, int)
    app.send(a, Fill(1))
    app.process_until_idle()
    monkeypatch.setattr(SqlRows, "get", None)
    app.send(a, Fill(2))
    app.process_until_idle()
    assert rows(lambda rows: list(rows.values())) == [*range(2100), sum(range(2100))]
    assert rows(lambda rows: (len(rows.items()), 7 in rows.values(), [*rows.items()][7])) == (2101, True, ("0007", 7))


def test_a_handler_may_write_rows_while_it_goes_through_them(boot):
    def handle(rows, text):
        rows.update(a=1, b=2, c=3)
        for key, row in rows.items():
            rows.pop("b", None)
            rows["c"] = 30
            rows[key * 2] = row

    app, rows = projecting(boot, handle, int)
    app.send(a, Fill())
    app.process_until_idle()
    assert rows() == {"a": 1, "aa": 1, "c": 30, "cc": 30}
