"""The sentences for retries, lanes, services, faults and pauses.

This module imports `sentences`, so those come first in the list. Several here start with any name, and would otherwise
claim "it is rejected with order is skipped".
"""

import builtins
import inspect
import re
import sys
from typing import Any

from bounda_core import Service
from bounda_core._model.values.annotations import resolve_in_function
from bounda_core._model.wiring.handlers import Kind
from bounda_core._model.wiring.wiring import Wiring
from bounda_story._gherkin import cells, tables
from bounda_story._gherkin.document import Sentence
from bounda_story._gherkin.mistakes import DataMistake, Mistake
from bounda_story._gherkin.names import QUOTED, Names
from bounda_story._gherkin.patterns import NAME, Exact, Meaning, checked, classes, plain, reads
from bounda_story._gherkin.sentences import Vocabulary
from bounda_story._gherkin.wildcard import expecting
from bounda_story._story.outside.faults import Fault
from bounda_story._story.outside.methods import Method, declared_class, methods_of
from bounda_story._story.steps.holding import Queue
from bounda_story._story.story import Story, runner_of

__tracebackhide__ = True

_REACTIONS: dict[str, Kind] = {"policies": "policy", "process managers": "process-manager"}
_LANE = rf"(?: (?:of|in) (?:the )?lane (?P<lane>{QUOTED}))?"
_QUEUE = rf"(?: for (?P<owner>{NAME}) (?P<id>{QUOTED}))?"
_COUNT = r"\d{1,9}"


def _handlers(wiring: Wiring, *others: str) -> Names[str]:
    return Names("policy or process manager", [(name, name) for name in (*wiring.cursor_of, *others)])


def _queue(wiring: Wiring, owner: str | None, id: str) -> Queue | None:
    """An aggregate with an id, or a process manager with a key. The word "key" stands for any process manager."""
    if owner is None:
        return None
    parts: list[Any] = [*wiring.process_managers, *wiring.aggregates.values()]
    names = Names("aggregate or process manager", [(part.name, part) for part in parts])
    if owner not in names and owner.lower() in ("key", "the key"):
        return id[1:-1]
    part = names.find(owner)
    queue: Queue = (part, id[1:-1]) if part in wiring.process_managers else checked(part.ref, id)
    return queue


def _service(wiring: Wiring, name: str) -> Service[Any]:
    if not wiring.services:
        raise Mistake(f"the domain {wiring.name} lists no service. Add {name!r} to Domain(..., services=[...])")
    names = Names("service", wiring.services.items())
    return names.find(name if name in names else re.sub(r"(?i) service$", "", name))


def _methods(service: Service[Any], mistake: type[Mistake] = Mistake) -> Names[Method]:
    return Names(f"method of {service.name}", methods_of(declared_class(service)).items(), mistake)


def _annotation(method: Method, annotation: object) -> Any:
    try:
        return Any if annotation is inspect.Signature.empty else resolve_in_function(annotation, method.function)
    except Exception as error:
        raise DataMistake(f"the annotations of {method.name} cannot be resolved: {error}") from None


@reads(r"nothing is parked", "nothing is parked")
def _nothing_parked(words: Vocabulary, sentence: Sentence) -> Meaning:
    return plain(sentence, Story.parked)


@reads(
    rf"(?P<names>{NAME}) (?:is|are) parked(?:,? with (?P<waiting>{_COUNT})(?: deliver(?:y|ies))? waiting)?",
    "{h} is parked",
    "{h} is parked with 2 waiting",
    fits_prose=True,
)
def _parked(words: Vocabulary, sentence: Sentence, names: str, waiting: str | None) -> Meaning:
    known = _handlers(words.wiring)
    handlers = []
    rest = re.split(r"(?i)(,? and |, ?)", names)
    while rest:
        # A handler's own name may have an "and" in it.
        size = next((size for size in range(len(rest), 0, -2) if "".join(rest[:size]) in known), 1)
        handlers.append(known.find("".join(rest[:size])))
        rest = rest[size + 1 :]
    return plain(sentence, lambda story: story.parked(*handlers, waiting=int(waiting or 0)))


@reads(rf"(?P<name>{NAME}) is (?P<verb>retried|skipped)", "{h} is retried", "{h} is skipped", fits_prose=True)
def _operate(words: Vocabulary, sentence: Sentence, name: str, verb: str) -> Meaning:
    handler = _handlers(words.wiring, *(table.projection for table in words.wiring.tables)).find(name)
    return plain(sentence, lambda story: story.retry(handler) if verb.lower() == "retried" else story.skip(handler))


@reads(r"reactions are released with (?:their )?retries", "reactions are released with their retries")
def _release(words: Vocabulary, sentence: Sentence) -> Meaning:
    return plain(sentence, lambda story: story.release(retries=True))


@reads(
    rf"the (?P<who>{'|'.join(_REACTIONS)}){_LANE} take the next event{_QUEUE}"
    rf"(?: and (?:(?P<crash>crash)|pause after call (?P<after>{_COUNT})))?",
    'the policies of lane "mail" take the next event',
    'the policies of lane "mail" take the next event for {a}',
    "the policies take the next event and pause after call 1",
)
def _deliver(
    words: Vocabulary,
    sentence: Sentence,
    who: str,
    lane: str | None,
    owner: str | None,
    id: str,
    crash: str | None,
    after: str | None,
) -> Meaning:
    kind = _REACTIONS[who.lower()]
    name = lane and lane[1:-1]
    number = None if after is None else int(after)
    queue = _queue(words.wiring, owner, id)
    return plain(sentence, lambda story: story.deliver(kind, bool(crash), lane=name, queue=queue, pause_after=number))


@reads(
    rf"the paused delivery{_LANE}{_QUEUE} (?P<verb>resumes|crashes)",
    "the paused delivery resumes",
    "the paused delivery crashes",
)
def _resume(words: Vocabulary, sentence: Sentence, lane: str | None, owner: str | None, id: str, verb: str) -> Meaning:
    queue = _queue(words.wiring, owner, id)
    return plain(sentence, lambda story: story.resume(verb.lower() == "crashes", lane=lane and lane[1:-1], queue=queue))


@reads(rf"(?P<name>{NAME}) (?:is|are) stubbed", "{s} is stubbed", fits_prose=True)
def _stub(words: Vocabulary, sentence: Sentence, name: str) -> Meaning:
    service = _service(words.wiring, name)
    methods = methods_of(declared_class(service))
    given = cells.by_field(service.name, methods, tables.one_record(sentence, service.name, methods))
    answers = {
        name: cells.convert(service.name, value, _annotation(methods[name], methods[name].signature.return_annotation))
        for name, value in given.items()
    }

    def stub(story: Story) -> None:
        # A feature file cannot make a fake, so it keeps the one that a fixture or an earlier sentence has provided.
        stage = runner_of(story).stage
        earlier = stage.boundary.stubs.current.get(service) if stage.boundary else None
        fake = earlier.fake if earlier else stage.harness.services().get(service)
        story.stub(service, fake, **{**(earlier.answers if earlier else {}), **answers})

    return stub


@reads(rf"(?P<service>{NAME}) receives? no (?:new )?calls?", "{s} receives no call", fits_prose=True)
def _no_call(words: Vocabulary, sentence: Sentence, service: str) -> Meaning:
    found = _service(words.wiring, service)
    return plain(sentence, lambda story: story.called(found))


@reads(rf"(?P<service>{NAME}) receives? a call of (?P<name>{NAME})", "{s} receives a call of {m}", fits_prose=True)
def _called(words: Vocabulary, sentence: Sentence, service: str, name: str) -> Meaning:
    found = _service(words.wiring, service)
    method = _methods(found).find(name)
    parameters = {
        n: p for n, p in method.signature.parameters.items() if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
    }
    calls = []
    for record in tables.records(sentence, method.name, parameters):
        given = cells.by_field(method.name, parameters, record)
        if missing := [
            name for name, parameter in parameters.items() if parameter.default is parameter.empty and name not in given
        ]:
            raise DataMistake(
                f"{method.name} needs a value for {', '.join(missing)}. Give each a column, with (any) if need be"
            )
        with expecting():
            values = {
                n: cells.convert(method.name, v, _annotation(method, parameters[n].annotation))
                for n, v in given.items()
            }
        only_by_position = [
            name for name, parameter in parameters.items() if parameter.kind is parameter.POSITIONAL_ONLY
        ]
        calls.append(
            (method.name, tuple(values.pop(name, parameters[name].default) for name in only_by_position), values)
        )
    return Exact("called", found, calls, None)


@reads(
    rf"the next (?:call|(?P<times>{_COUNT}) calls?) of (?P<name>{NAME}) on (?P<service>{NAME}) "
    rf"fails? with (?P<error>{NAME})(?P<lost> after taking effect)?"
    rf"(?:,? once (?P<after>{_COUNT}) calls? ha(?:s|ve) gone through)?",
    "the next call of {m} on {s} fails with timeout error",
    "the next 2 calls of {m} on {s} fail with timeout error after taking effect",
)
def _inject(
    words: Vocabulary,
    sentence: Sentence,
    times: str | None,
    name: str,
    service: str,
    error: str,
    lost: str | None,
    after: str | None,
) -> Meaning:
    found = _service(words.wiring, service)
    method = _methods(found).find(name)
    cls = exceptions_of(words.wiring, found).find(error)
    try:
        fault = Fault(found, method.name, cls(), lost_reply=bool(lost))
    except TypeError as refusal:
        raise Mistake(f"{cls.__name__} needs arguments ({refusal}). Inject it in a sentence of your own") from None
    return plain(sentence, lambda story: story.inject(fault, int(times or 1), int(after or 0)))


def exceptions_of(wiring: Wiring, service: Service[Any]) -> Names[Any]:
    """Those that the modules of the service and of the reactions have by name, and Python's own."""
    owners: list[Any] = [declared_class(service), *(handler.function for handler in wiring.subscriptions)]
    modules = [sys.modules.get(getattr(owner, "__module__", ""), builtins) for owner in owners]
    values = [value for module in dict.fromkeys([*modules, builtins]) for value in vars(module).values()]
    found = [value for value in values if isinstance(value, type) and issubclass(value, Exception)]
    # Of two with one name, the domain's own hides Python's.
    return classes("exception", {cls.__name__: cls for cls in reversed(found)}.values())
