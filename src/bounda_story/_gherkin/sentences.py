"""The sentences that every domain has, and the story step that each one is."""

import builtins
import re
import typing
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime
from typing import Any, NamedTuple

import bounda_core
from bounda_core import Ref
from bounda_core._model.handlers import Kind
from bounda_core._model.timer import Timer
from bounda_core._model.times import to_duration, to_time
from bounda_core._model.wiring import Wiring
from bounda_story._gherkin import cells, tables
from bounda_story._gherkin.document import Sentence
from bounda_story._gherkin.mistakes import DataMistake, Mistake
from bounda_story._gherkin.names import QUOTED, Names, spoken
from bounda_story._gherkin.queries import read_query
from bounda_story._gherkin.states import expected_fields
from bounda_story._story.story import Story, runner_of

__tracebackhide__ = True


class Exact(NamedTuple):
    """A part of a `then` or a `scheduled`. Consecutive ones for one instance make one step."""

    step: str
    ref: Ref
    messages: list[Any]
    at: datetime | None


Action = Callable[[Story], object]
Meaning = Action | Exact

_NAME = r"""[^"“„«]+?"""
_REF = rf"(?P<aggregate>{_NAME}) (?P<id>{QUOTED})"
_SUBSCRIBERS: dict[str, Kind] = {
    "projections": "projection",
    "policies": "policy",
    "process managers": "process-manager",
}

_PATTERNS: list[tuple[re.Pattern[str], Callable[..., Meaning], tuple[str, ...]]] = []
_Reader = typing.TypeVar("_Reader", bound=Callable[..., Meaning])


def _sentence(pattern: str, *examples: str) -> Callable[[_Reader], _Reader]:
    """`examples` are offered as the nearest match, with {a} an instance, {c} a command and {e} an event."""

    def add(reader: _Reader) -> _Reader:
        _PATTERNS.append((re.compile(pattern, re.IGNORECASE), reader, examples))
        return reader

    return add


def _checked(parse: Callable[[str], Any], text: str) -> Any:
    try:
        return parse(text[1:-1] if re.fullmatch(QUOTED, text) else text)
    except ValueError as error:
        raise Mistake(str(error)) from None


def _plain(sentence: Sentence, meaning: Meaning) -> Meaning:
    tables.refuse_data(sentence)
    return meaning


def _classes(what: str, classes: Any) -> Names[Any]:
    return Names(what, [(cls.__name__, cls) for cls in classes])


class Vocabulary:
    """Each reader takes the sentence and its pattern's groups. It resolves names first, and data after that."""

    def __init__(self, wiring: Wiring) -> None:
        self._wiring = wiring
        self._aggregates = Names("aggregate", wiring.aggregates.items())
        self._keys = Names("context key", wiring.context.items())

    def reader_for(self, text: str) -> Callable[[Sentence], Meaning] | None:
        for pattern, reader, _ in _PATTERNS:
            match = pattern.fullmatch(text)
            # "<anything> is" would otherwise claim too much.
            if match and ("key" not in pattern.groupindex or match["key"] in self._keys):
                return lambda sentence: reader(self, sentence, **match.groupdict())
        return None

    def examples(self, quoted_id: str) -> Iterator[str]:
        wiring = self._wiring
        fillings: dict[str, list[dict[str, str]]] = {
            "{c}": [{"a": d.aggregate.name, "c": cls.__name__} for cls, d in wiring.deciders.items()],
            "{e}": [{"a": e.aggregate.name, "e": cls.__name__} for cls, e in wiring.evolvers.items()],
            "{a}": [{"a": name} for name in wiring.aggregates],
            "{r}": [{"r": cls.__name__} for cls in wiring.rejections()],
            "{q}": [{"q": query.name} for query in wiring.queries],
            "{k}": [{"k": name} for name in wiring.context],
        }
        for example in (example for _, _, examples in _PATTERNS for example in examples):
            for filling in next((found for slot, found in fillings.items() if slot in example), [{}]):
                words = {slot: spoken(name) + f" {quoted_id}" * (slot == "a") for slot, name in filling.items()}
                yield example.format(**words)

    def _ref(self, aggregate: str, id: str) -> Ref:
        found = self._aggregates.find(aggregate)
        ref: Ref = _checked(found.ref, id)
        return ref

    def _message_class(self, what: str, handlers: Mapping[type, Any], ref: Ref, name: str) -> Any:
        own = _classes(
            f"{what} of {ref.aggregate.name}", [c for c, h in handlers.items() if h.aggregate is ref.aggregate]
        )
        if name not in own and name in (every := _classes(what, handlers)):
            owner = handlers[every.find(name)].aggregate.name
            raise Mistake(f"the {what} {name!r} belongs to {owner}, not to {ref.aggregate.name}")
        return own.find(name)

    def _commands(self, sentence: Sentence, ref: Ref, name: str) -> list[Any]:
        return tables.messages(sentence, self._message_class("command", self._wiring.deciders, ref, name))

    def _events(self, sentence: Sentence, ref: Ref, name: str) -> list[Any]:
        return tables.messages(sentence, self._message_class("event", self._wiring.evolvers, ref, name))

    @_sentence(r"the clock is at (?P<time>.+)", "the clock is at 2026-01-01T09:00:00Z")
    def _clock(self, sentence: Sentence, time: str) -> Meaning:
        at = _checked(to_time, time)
        return _plain(sentence, lambda story: story.clock(at))

    @_sentence(r"(?P<duration>-?[\d.][^\"]*) pass(?:es)?", "24 hours pass", "1 day passes")
    def _advance(self, sentence: Sentence, duration: str) -> Meaning:
        _checked(to_duration, duration)
        return _plain(sentence, lambda story: story.advance(duration))

    @_sentence(
        r"(?:the )?query (?P<call>(?:[^\"]|\"[^\"]*\")+?) returns(?: (?P<result>.+))?",
        "the query {q} returns nothing",
    )
    def _query(self, sentence: Sentence, call: str, result: str | None) -> Meaning:
        return read_query(self._wiring, sentence, call, result)

    @_sentence(rf"(?:the )?timer (?P<timer>{QUOTED}) of {_REF} fires", 'timer "id" of {a} fires')
    def _fire(self, sentence: Sentence, timer: str, aggregate: str, id: str) -> Meaning:
        ref = self._ref(aggregate, id)
        return _plain(sentence, lambda story: story.fire(ref, timer[1:-1]))

    @_sentence(rf"{_REF} has recorded (?P<event>.+)", "{a} has recorded {e}")
    def _history(self, sentence: Sentence, aggregate: str, id: str, event: str) -> Meaning:
        ref = self._ref(aggregate, id)
        events = self._events(sentence, ref, event)
        return lambda story: story.given(ref, *events)

    @_sentence(rf"{_REF} was sent (?P<command>.+)", "{a} was sent {c}")
    def _given(self, sentence: Sentence, aggregate: str, id: str, command: str) -> Meaning:
        ref = self._ref(aggregate, id)
        commands = self._commands(sentence, ref, command)
        return lambda story: story.given(ref, *commands)

    @_sentence(rf"{_REF} is sent (?P<command>.+?)(?: with id (?P<command_id>{QUOTED}))?", "{a} is sent {c}")
    def _when(self, sentence: Sentence, aggregate: str, id: str, command: str, command_id: str | None) -> Meaning:
        ref = self._ref(aggregate, id)
        commands = self._commands(sentence, ref, command)
        return lambda story: [story.when(ref, each, command_id and command_id[1:-1]) for each in commands]

    @_sentence(rf"{_REF} records nothing", "{a} records nothing")
    def _nothing(self, sentence: Sentence, aggregate: str, id: str) -> Meaning:
        ref = self._ref(aggregate, id)
        return _plain(sentence, lambda story: story.then(ref))

    @_sentence(rf"{_REF} records (?P<event>.+?)(?: at (?P<time>[\d\"].*))?", "{a} records {e}")
    def _then(self, sentence: Sentence, aggregate: str, id: str, event: str, time: str | None) -> Meaning:
        ref, at = self._ref(aggregate, id), _checked(to_time, time) if time else None
        return Exact("then", ref, self._events(sentence, ref, event), at)

    @_sentence(rf"{_REF} has nothing scheduled", "{a} has nothing scheduled")
    def _no_timer(self, sentence: Sentence, aggregate: str, id: str) -> Meaning:
        ref = self._ref(aggregate, id)
        return _plain(sentence, lambda story: story.scheduled(ref))

    @_sentence(
        rf"{_REF} has (?P<command>.+) scheduled for (?P<time>.+)", "{a} has {c} scheduled for 2026-01-02T09:00:00Z"
    )
    def _timer(self, sentence: Sentence, aggregate: str, id: str, command: str, time: str) -> Meaning:
        ref, at = self._ref(aggregate, id), _checked(to_time, time)
        return Exact("scheduled", ref, self._commands(sentence, ref, command), at)

    @_sentence(rf"{_REF} has state", "{a} has state")
    def _state(self, sentence: Sentence, aggregate: str, id: str) -> Meaning:
        ref = self._ref(aggregate, id)
        if not tables.has_data(sentence):
            raise DataMistake("has state needs a table of the fields to check")

        def check(story: Story) -> None:
            # The class of a state may change with its events, so its fields are only known now.
            story.state(ref, **expected_fields(sentence, story.app.state(ref)))

        return check

    @_sentence(r"it is rejected with (?P<name>.+)", "it is rejected with {r}")
    def _rejected(self, sentence: Sentence, name: str) -> Meaning:
        candidates = _classes("rejection", self._wiring.rejections())
        if name not in candidates:
            candidates.find(name)

        def check(story: Story) -> None:
            # Two aggregates may each have a rejection of this name.
            sent = runner_of(story).stage.ledger.last_when
            own = _classes("rejection", self._wiring.rejections(sent.ref.aggregate) if sent else ())
            cls = (own if name in own else candidates).find(name)
            story.rejected(tables.value_of(sentence, cls) if tables.has_data(sentence) else cls)

        return check

    @_sentence(r"a (?P<who>handler|timer) fails with (?P<name>.+)", "a handler fails with connection error")
    def _failed(self, sentence: Sentence, who: str, name: str) -> Meaning:
        def check(story: Story) -> None:
            failures = runner_of(story).stage.ledger.claims.failures
            raised = [cls for failed in failures for cls in type(failed.error).__mro__[:-1]]
            known = [*vars(builtins).values(), *vars(bounda_core).values(), *self._wiring.rejections()]
            others = [cls for cls in known if isinstance(cls, type) and issubclass(cls, Exception)]
            names = _classes("exception", raised)
            cls = (names if name in names else _classes("exception that was raised", [*raised, *others])).find(name)
            story.failed(cls)
            if who.lower() == "timer" and not any(isinstance(by, Timer) and isinstance(e, cls) for by, e in failures):
                raise Mistake(f"no timer failed with {cls.__name__}, but a handler did. Write: a handler fails with")

        return _plain(sentence, check)

    @_sentence(r"the app restarts", "the app restarts")
    def _restart(self, sentence: Sentence) -> Meaning:
        return _plain(sentence, Story.restart)

    @_sentence(
        r"the last (?:event is|(?P<count>\d{1,9}) events? (?:is|are)) redelivered",
        "the last event is redelivered",
        "the last 2 events are redelivered",
    )
    def _redeliver(self, sentence: Sentence, count: str | None) -> Meaning:
        return _plain(sentence, lambda story: story.redeliver(int(count or 1)))

    @_sentence(r"reactions are (?P<verb>held|released)", "reactions are held", "reactions are released")
    def _hold(self, sentence: Sentence, verb: str) -> Meaning:
        return _plain(sentence, Story.hold if verb.lower() == "held" else Story.release)

    @_sentence(
        rf"the (?P<who>{'|'.join(_SUBSCRIBERS)}) take the next event(?P<crash> and crash)?",
        *(f"the {who} take the next event" for who in _SUBSCRIBERS),
    )
    def _deliver(self, sentence: Sentence, who: str, crash: str | None) -> Meaning:
        return _plain(sentence, lambda story: story.deliver(_SUBSCRIBERS[who.lower()], crash=bool(crash)))

    @_sentence(rf"(?P<key>{_NAME}) is(?: (?P<value>{QUOTED}))?", "{k} is")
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
