"""The sentences that every domain has, and the story step that each one is."""

import builtins
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import bounda_core
from bounda_core import Ref
from bounda_core._model.timer import Timer
from bounda_core._model.values.times import to_duration, to_time
from bounda_core._model.wiring.handlers import Kind
from bounda_core._model.wiring.wiring import Wiring
from bounda_story._gherkin import cells, tables
from bounda_story._gherkin.document import Sentence
from bounda_story._gherkin.mistakes import DataMistake, Mistake
from bounda_story._gherkin.names import QUOTED, Names, spoken
from bounda_story._gherkin.patterns import NAME, PATTERNS, Exact, Meaning, checked, classes, plain, reads
from bounda_story._gherkin.queries import read_query
from bounda_story._gherkin.states import expected_fields
from bounda_story._gherkin.wildcard import expecting
from bounda_story._story.outside.methods import declared_class, methods_of
from bounda_story._story.story import Story, runner_of

__tracebackhide__ = True


_REF = rf"(?P<aggregate>{NAME}) (?P<id>{QUOTED})"
_SUBSCRIBERS: dict[str, Kind] = {
    "projections": "projection",
    "policies": "policy",
    "process managers": "process-manager",
}


class Vocabulary:
    """The names of one domain, and the readers of the sentences for its aggregates, queries and dispatcher."""

    def __init__(self, wiring: Wiring) -> None:
        self.wiring = wiring
        self._aggregates = Names("aggregate", wiring.aggregates.items())
        self._keys = Names("context key", wiring.context.items())

    def reader_for(self, text: str, *, in_prose: bool = False) -> Callable[[Sentence], Meaning] | None:
        """With `in_prose`, leave out the sentences whose shape an ordinary description can have."""
        for pattern, reader, _, fits_prose in PATTERNS:
            if in_prose and fits_prose:
                continue
            match = pattern.fullmatch(text)
            # "<anything> is" would otherwise claim too much.
            if match and ("key" not in pattern.groupindex or match["key"] in self._keys):
                return lambda sentence: reader(self, sentence, **match.groupdict())
        return None

    def examples(self, quoted_id: str) -> Iterator[str]:
        wiring = self.wiring
        fillings: dict[str, list[dict[str, str]]] = {
            "{c}": [{"a": d.aggregate.name, "c": cls.__name__} for cls, d in wiring.deciders.items()],
            "{e}": [{"a": e.aggregate.name, "e": cls.__name__} for cls, e in wiring.evolvers.items()],
            "{a}": [{"a": name} for name in wiring.aggregates],
            "{r}": [{"r": cls.__name__} for cls in wiring.rejections()],
            "{q}": [{"q": query.name} for query in wiring.queries],
            "{k}": [{"k": name} for name in wiring.context],
            "{h}": [{"h": name} for name in wiring.cursor_of],
            "{m}": [
                {"s": n, "m": m} for n, service in wiring.services.items() for m in methods_of(declared_class(service))
            ],
            "{s}": [{"s": name} for name in wiring.services],
        }
        for example in (example for pattern in PATTERNS for example in pattern.examples):
            for filling in next((found for slot, found in fillings.items() if slot in example), [{}]):
                words = {slot: spoken(name) + f" {quoted_id}" * (slot == "a") for slot, name in filling.items()}
                yield example.format(**words)

    def _ref(self, aggregate: str, id: str) -> Ref:
        found = self._aggregates.find(aggregate)
        ref: Ref = checked(found.ref, id)
        return ref

    def _message_class(self, what: str, handlers: Mapping[type, Any], ref: Ref, name: str) -> Any:
        own = classes(
            f"{what} of {ref.aggregate.name}", [c for c, h in handlers.items() if h.aggregate is ref.aggregate]
        )
        if name not in own and name in (every := classes(what, handlers)):
            owner = handlers[every.find(name)].aggregate.name
            raise Mistake(f"the {what} {name!r} belongs to {owner}, not to {ref.aggregate.name}")
        return own.find(name)

    def _commands(self, sentence: Sentence, ref: Ref, name: str) -> list[Any]:
        return tables.messages(sentence, self._message_class("command", self.wiring.deciders, ref, name))

    def _events(self, sentence: Sentence, ref: Ref, name: str) -> list[Any]:
        return tables.messages(sentence, self._message_class("event", self.wiring.evolvers, ref, name))

    @reads(r"the clock is at (?P<time>.+)", "the clock is at 2026-01-01T09:00:00Z")
    def _clock(self, sentence: Sentence, time: str) -> Meaning:
        at = checked(to_time, time)
        return plain(sentence, lambda story: story.clock(at))

    @reads(
        r"(?P<duration>-?[\d.][^\"]*|(?:an?|one) (?:second|minute|hour|day|week|month|year)) pass(?:es)?",
        "24 hours pass",
        "1 day passes",
    )
    def _advance(self, sentence: Sentence, duration: str) -> Meaning:
        duration = re.sub(r"^(?:an?|one) ", "1 ", duration, flags=re.IGNORECASE)
        checked(to_duration, duration)
        return plain(sentence, lambda story: story.advance(duration))

    @reads(
        r"(?:the )?query (?P<call>(?:[^\"]|\"[^\"]*\")+?) returns(?: (?P<result>.+))?",
        "the query {q} returns nothing",
    )
    def _query(self, sentence: Sentence, call: str, result: str | None) -> Meaning:
        return read_query(self.wiring, sentence, call, result)

    @reads(rf"(?:the )?timer (?P<timer>{QUOTED}) of {_REF} fires", 'timer "id" of {a} fires')
    def _fire(self, sentence: Sentence, timer: str, aggregate: str, id: str) -> Meaning:
        ref = self._ref(aggregate, id)
        return plain(sentence, lambda story: story.fire(ref, timer[1:-1]))

    @reads(rf"{_REF} has recorded (?P<event>.+)", "{a} has recorded {e}")
    def _history(self, sentence: Sentence, aggregate: str, id: str, event: str) -> Meaning:
        ref = self._ref(aggregate, id)
        events = self._events(sentence, ref, event)
        return lambda story: story.given(ref, *events)

    @reads(rf"{_REF} was sent (?P<command>.+)", "{a} was sent {c}")
    def _given(self, sentence: Sentence, aggregate: str, id: str, command: str) -> Meaning:
        ref = self._ref(aggregate, id)
        commands = self._commands(sentence, ref, command)
        return lambda story: story.given(ref, *commands)

    @reads(rf"{_REF} is sent (?P<command>.+?)(?: with id (?P<command_id>{QUOTED}))?", "{a} is sent {c}")
    def _when(self, sentence: Sentence, aggregate: str, id: str, command: str, command_id: str | None) -> Meaning:
        ref = self._ref(aggregate, id)
        commands = self._commands(sentence, ref, command)
        return lambda story: [story.when(ref, each, command_id and command_id[1:-1]) for each in commands]

    @reads(rf"{_REF} records nothing", "{a} records nothing")
    def _nothing(self, sentence: Sentence, aggregate: str, id: str) -> Meaning:
        ref = self._ref(aggregate, id)
        return plain(sentence, lambda story: story.then(ref))

    @reads(rf"{_REF} records (?P<event>.+?)(?: at (?P<time>[\d\"].*))?", "{a} records {e}")
    def _then(self, sentence: Sentence, aggregate: str, id: str, event: str, time: str | None) -> Meaning:
        ref = self._ref(aggregate, id)
        at = checked(to_time, time) if time else None
        with expecting():
            return Exact("then", ref, self._events(sentence, ref, event), at)

    @reads(rf"{_REF} has nothing scheduled", "{a} has nothing scheduled")
    def _no_timer(self, sentence: Sentence, aggregate: str, id: str) -> Meaning:
        ref = self._ref(aggregate, id)
        return plain(sentence, lambda story: story.scheduled(ref))

    @reads(rf"{_REF} has (?P<command>.+) scheduled for (?P<time>.+)", "{a} has {c} scheduled for 2026-01-02T09:00:00Z")
    def _timer(self, sentence: Sentence, aggregate: str, id: str, command: str, time: str) -> Meaning:
        ref = self._ref(aggregate, id)
        at = checked(to_time, time)
        with expecting():
            return Exact("scheduled", ref, self._commands(sentence, ref, command), at)

    @reads(rf"{_REF} has state", "{a} has state")
    def _state(self, sentence: Sentence, aggregate: str, id: str) -> Meaning:
        ref = self._ref(aggregate, id)
        if not tables.has_data(sentence):
            raise DataMistake("has state needs a table of the fields to check")

        def check(story: Story) -> None:
            # The class of a state may change with its events, so its fields are only known now.
            story.state(ref, **expected_fields(sentence, story.app.state(ref)))

        return check

    @reads(r"it is rejected with (?P<name>.+)", "it is rejected with {r}")
    def _rejected(self, sentence: Sentence, name: str) -> Meaning:
        candidates = classes("rejection", self.wiring.rejections())
        if name not in candidates:
            candidates.find(name)

        def check(story: Story) -> None:
            # Two aggregates may each have a rejection of this name.
            sent = runner_of(story).stage.ledger.last_when
            own = classes("rejection", self.wiring.rejections(sent.ref.aggregate) if sent else ())
            cls = (own if name in own else candidates).find(name)
            with expecting():
                expected = tables.value_of(sentence, cls) if tables.has_data(sentence) else cls
            story.rejected(expected)

        return check

    @reads(r"a (?P<who>handler|timer) fails with (?P<name>.+)", "a handler fails with connection error")
    def _failed(self, sentence: Sentence, who: str, name: str) -> Meaning:
        def check(story: Story) -> None:
            failures = runner_of(story).stage.ledger.claims.failures
            raised = [cls for failed in failures for cls in type(failed.error).__mro__[:-1]]
            known = [*vars(builtins).values(), *vars(bounda_core).values(), *self.wiring.rejections()]
            others = [cls for cls in known if isinstance(cls, type) and issubclass(cls, Exception)]
            names = classes("exception", raised)
            cls = (names if name in names else classes("exception that was raised", [*raised, *others])).find(name)
            story.failed(cls)
            of_timers = [failed.error for failed in failures if isinstance(failed.by, Timer)]
            if who.lower() == "timer" and not any(isinstance(error, cls) for error in of_timers):
                raise Mistake(f"no timer failed with {cls.__name__}, but a handler did. Write: a handler fails with")

        return plain(sentence, check)

    @reads(rf"(?:(?P<aggregate>{NAME}) )?(?P<id>{QUOTED}) is forgotten", '"id" is forgotten', "{a} is forgotten")
    def _forget(self, sentence: Sentence, aggregate: str | None, id: str) -> Meaning:
        subject = self._ref(aggregate, id) if aggregate else id[1:-1]
        return plain(sentence, lambda story: story.forget(subject))

    @reads(r"the app restarts", "the app restarts")
    def _restart(self, sentence: Sentence) -> Meaning:
        return plain(sentence, Story.restart)

    @reads(
        r"the last (?:event is|(?P<count>\d{1,9}) events? (?:is|are)) redelivered",
        "the last event is redelivered",
        "the last 2 events are redelivered",
    )
    def _redeliver(self, sentence: Sentence, count: str | None) -> Meaning:
        return plain(sentence, lambda story: story.redeliver(int(count or 1)))

    @reads(r"reactions are (?P<verb>held|released)", "reactions are held", "reactions are released")
    def _hold(self, sentence: Sentence, verb: str) -> Meaning:
        return plain(sentence, Story.hold if verb.lower() == "held" else Story.release)

    @reads(
        rf"the (?P<who>{'|'.join(_SUBSCRIBERS)}) take the next event(?P<crash> and crash)?",
        *(f"the {who} take the next event" for who in _SUBSCRIBERS),
    )
    def _deliver(self, sentence: Sentence, who: str, crash: str | None) -> Meaning:
        return plain(sentence, lambda story: story.deliver(_SUBSCRIBERS[who.lower()], crash=bool(crash)))

    @reads(rf"(?P<key>{NAME}) is(?: (?P<value>{QUOTED}))?", "{k} is")
    def _provide(self, sentence: Sentence, key: str, value: str | None) -> Meaning:
        found = self._keys.find(key)
        if value is not None:
            tables.refuse_data(sentence)
            provided = cells.from_text(value[1:-1], found.cls)
        elif tables.has_data(sentence):
            provided = tables.value_of(sentence, found.cls)
        else:
            raise DataMistake(f"{found.name} needs a value: in quotes after 'is', in a table or in a doc string")
        return lambda story: story.provide(found, provided)
