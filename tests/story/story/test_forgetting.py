"""`story.forget`, and what it finds."""

import json
from ipaddress import IPv4Address
from typing import Annotated

import pytest
from attrs import frozen

from bounda_core import Aggregate, Command, Domain, Event, Personal, ProcessManager, Projection, policy
from bounda_core._runtime.forgetting import copies
from bounda_core._stores.records import EventRecord
from bounda_story import Story, StoryFailure
from tests.core.forgetting.shop import ADA, SHOP


@frozen
class Jot(Command):
    words: dict[str, list[str]]


@frozen
class Jotted(Event):
    words: dict[str, list[str]]


@frozen
class Memo:
    text: str = ""


@frozen
class Orphan:
    customer: str | None
    text: Annotated[str | None, Personal("customer")]


Pad = Aggregate("Pad", initial=int)
pad = Pad.ref("p")


@Pad.decide
def jot(state, command: Jot) -> Jotted:
    return Jotted(command.words)


@Pad.evolve
def jotted(state, event: Jotted):
    return state + 1


def with_rows(make):
    Memos = Projection("Memos", row=type(make(SHOP.Placed("", ""))))

    @Memos.on
    def memo(rows, event: SHOP.Placed, recorded):
        rows[recorded.source.id] = make(event)

    return {"projections": [Memos]}


def with_policy(act):
    @policy
    def careless(event: SHOP.Placed, ctx):
        act(ctx, Jot({"to": [f"Send it to {event.address}."]}))

    return {"policies": [careless]}


def with_process():
    Keeper = ProcessManager("Keeper", initial=Memo)

    @Keeper.on
    def keep(state, event: SHOP.Placed) -> Memo:
        return Memo(event.address.lower())

    return {"process_managers": [Keeper]}


def tell(parts, address=ADA, store=None):
    with Story(Domain("Shop", aggregates=[SHOP.Order, Pad], **parts), store=store) as story:
        story.given(SHOP.o1, SHOP.Place("ada", address)).forget("ada")


@pytest.mark.parametrize(
    ("parts", "field", "where"),
    [
        (with_rows(lambda event: Memo(f"To {event.address}")), "Memo.text", "the row '1' of Memos"),
        (with_rows(lambda event: Orphan(None, event.address)), "Orphan.text", "the row '1' of Memos"),
        (with_process(), "Memo.text", "the state '1' of Keeper"),
        (with_policy(lambda ctx, jot: ctx.send(pad, jot)), "Jotted.words", "event 1 of Pad/p"),
        (with_policy(lambda ctx, jot: ctx.send(pad, jot)), "Jot.words", "the outcome of the call"),
        (
            with_policy(lambda ctx, jot: ctx.schedule(pad, jot, after="1d", command_id="t")),
            "Jot.words",
            "the timer 't'",
        ),
    ],
)
def test_a_copy_fails_the_story_and_is_named(store, parts, field, where):
    with pytest.raises(StoryFailure, match="step 2: 'ada' is not forgotten: a copy is left in") as failure:
        tell(parts, store=store)
    assert f"{field} holds '{ADA}', in {where}" in str(failure.value)


def test_a_field_of_a_record_is_searched_unless_it_is_listed_as_an_id(store, monkeypatch):
    monkeypatch.setitem(copies._NOT_SEARCHED, EventRecord, {"ref"})
    with (
        pytest.raises(StoryFailure, match="command_id holds 'Zoë', in event 1"),
        Story(SHOP.domain, store=store) as story,
    ):
        story.when(SHOP.o1, SHOP.Place("ada", "Zoë"), command_id=json.dumps({"for": "Zoë"})).forget("ada")


def test_a_value_that_is_written_as_text_is_searched_for_as_that_text():
    @frozen
    class Visited(Event):
        origin: Annotated[IPv4Address | None, Personal()]
        note: str

    Visitor = Aggregate("Visitor", initial=int)

    @Visitor.evolve
    def visited(state, event: Visited):
        return 1

    domain = Domain("Site", aggregates=[Visitor])
    with pytest.raises(StoryFailure, match=r"Visited\.note holds '192\.0\.2\.7'"), Story(domain) as story:
        story.given(Visitor.ref("ada"), Visited(IPv4Address("192.0.2.7"), "from 192.0.2.7")).forget("ada")


def test_short_text_must_be_a_whole_field():
    tell(with_rows(lambda event: Memo(f"To {event.address}")), "Paris")
    with pytest.raises(StoryFailure, match=r"Memo\.text holds 'Paris'"):
        tell(with_rows(lambda event: Memo(event.address)), "Paris")


def test_ids_keys_and_other_subjects_do_not_count(store):
    with Story(SHOP.domain, store=store) as story:
        story.given(SHOP.Order.ref(ADA), SHOP.Place("ada", ADA)).given(SHOP.o2, SHOP.Place("bob", ADA))
        story.given(SHOP.o3, SHOP.Place("ada", "ada"))
        story.forget("ada").forget("ada").query(SHOP.at, ["2"], ADA)


def test_a_field_that_repeats_an_id_is_no_copy_of_a_name_that_is_in_the_id():
    with Story(Domain("Shop", aggregates=[SHOP.Order, Pad])) as story:
        story.given(SHOP.Order.ref("charlie-1"), SHOP.Place("charlie", "Charlie"))
        story.given(pad, Jot({"customer": ["charlie"], "order": ["charlie-1"]})).forget("charlie")


def test_a_copy_in_a_timer_that_has_ended_is_found(store):
    with Story(Domain("Shop", aggregates=[SHOP.Order, Pad]), store=store) as story:
        story.given(SHOP.o1, SHOP.Place("ada", ADA))
        story.app.schedule(pad, Jot({"to": [ADA]}), after="1 day", command_id="t")
        story.app.unschedule(pad, "t")
        with pytest.raises(StoryFailure, match=rf"Jot\.words holds '{ADA}', in the timer 't'"):
            story.forget("ada")


def test_a_subject_that_nothing_matches_fails():
    with pytest.raises(StoryFailure, match="holds no personal field of 'Ada'"), Story(SHOP.domain) as story:
        story.given(SHOP.o1, SHOP.Place("ada", ADA)).forget("Ada")


def test_it_first_lets_what_was_sent_through_the_app_make_its_copies():
    domain = Domain("Shop", aggregates=[SHOP.Order], **with_rows(lambda event: Memo(f"To {event.address}")))
    with Story(domain) as story:
        story.app.send(SHOP.o1, SHOP.Place("ada", ADA))
        with pytest.raises(StoryFailure, match=r"Memo\.text"):
            story.forget("ada")
        story.then(SHOP.o1, SHOP.Placed("ada", ADA))


def test_while_held_the_reactions_get_none_afterwards():
    with Story(SHOP.domain) as story:
        story.hold().when(SHOP.o1, SHOP.Place("ada", ADA)).then(SHOP.o1, SHOP.Placed("ada", ADA))
        story.forget("ada").release().then(SHOP.Order.ref("copy-1"), SHOP.Reminded("ada", None))


def test_a_paused_delivery_does_not_write_the_value_back():
    with Story(SHOP.domain) as story:
        story.hold().when(SHOP.o1, SHOP.Place("ada", ADA)).then(SHOP.o1, SHOP.Placed("ada", ADA))
        story.deliver("policy", pause_after=1).then(SHOP.Order.ref("copy-1"), SHOP.Reminded("ada", ADA))
        story.forget("ada").resume().scheduled(SHOP.o1, (SHOP.Remind("ada", None), "2026-01-02T00:00:00Z"))


def test_a_story_shows_marked_values():
    with pytest.raises(StoryFailure) as failure, Story(SHOP.domain) as story:
        story.when(SHOP.o1, SHOP.Place("ada", ADA)).then(SHOP.o1, SHOP.Placed("ada", "elsewhere"))
    assert f"Place(customer='ada', address='{ADA}')" in str(failure.value)
    assert "***" not in str(failure.value)


@pytest.mark.parametrize(
    "act",
    [
        lambda app: app.send(SHOP.o2, SHOP.Remind("bob", None), metadata={"to": ADA}),
        lambda app: app.schedule(SHOP.o2, SHOP.Remind("bob", None), after="1 day", metadata={"to": ADA}),
    ],
    ids=["of an event", "of a timer"],
)
def test_a_copy_in_metadata_is_found(store, act):
    story = Story(SHOP.domain, store=store, strict=False).given(SHOP.o1, SHOP.Place("ada", ADA))
    act(story.app)
    with pytest.raises(StoryFailure, match=f"metadata holds '{ADA}'"), story:
        story.forget("ada")
