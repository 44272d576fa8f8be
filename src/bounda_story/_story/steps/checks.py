"""The steps that check. None of them runs a handler."""

import inspect
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from difflib import get_close_matches
from typing import Any

from bounda_core import Command, Event, Ref, Rejection
from bounda_core._model.declarations.projection import Query
from bounda_core._model.timer import Timer
from bounda_core._model.values.differences import Difference
from bounda_core._model.values.equality import same_message, same_value
from bounda_core._model.values.masking import HIDDEN, secret_fields
from bounda_core._model.values.shapes import field_names
from bounda_core._model.values.times import Time, iso, to_time
from bounda_core._testing.harness import Harness
from bounda_story._story.failure import Problem
from bounda_story._story.ledger.ledger import Ledger
from bounda_story._story.stage import Stage
from bounda_story._story.step import name
from bounda_story._story.steps.matching import describe, differences, first_mismatch, message_differences, unmatched
from bounda_story._story.words import hints
from bounda_story._story.words.display import show
from bounda_story._story.words.effects import describe_failure

__tracebackhide__ = True


def then(stage: Stage, ref: Ref, expected: Sequence[Event], times: Sequence[Time | None]) -> None:
    """`times` has an entry for each expected event, or is empty."""
    harness = stage.harness
    ledger = stage.ledger
    harness.wiring.check_ref(ref)
    if times and not expected:
        raise Problem("then with at= and no events checks no time", ["name the events, or leave at= out"])
    unchecked = ledger.unchecked.get(ref.key, ())
    if not (expected or unchecked):
        return
    actual = [recorded.event for recorded, _ in unchecked]
    index = first_mismatch(expected, actual)
    if index is not None:
        raise _other_events(stage, ref, expected, actual, index)
    for index, time in enumerate(times):
        if time is not None and (at := to_time(time)) != (recorded_at := unchecked[index][0].at):
            raise Problem(
                f"{ref} recorded {type(actual[index]).__name__} at another time than expected",
                [f"expected {iso(at)}, got {iso(recorded_at)}"],
                index=index,
            )
    del ledger.unchecked[ref.key]


def _other_events(stage: Stage, ref: Ref, expected: Sequence[Event], actual: Sequence[Event], index: int) -> Problem:
    for event in expected:
        if not isinstance(event, Event):
            remedy = "use rejected(...) for a rejection" if isinstance(event, Rejection) else "pass each as an instance"
            return Problem(f"then takes events, not {show(event)}", [f"{remedy}; a field may be unittest.mock.ANY"])
    short = Counter(map(type, expected)) - Counter(map(type, actual))
    causes: list[str] = []
    if missing := [event for event in expected[index:] if type(event) in short]:
        causes += hints.why_nothing_happened(stage.harness, stage.ledger, stage.held)
        causes += hints.why_events_are_missing(stage.harness, stage.ledger, stage.steps, ref, missing)
    if not actual:
        headline = f"{ref} recorded nothing new"
    else:
        headline = f"{ref} recorded {'other events than expected' if expected else 'events, and none was expected'}"
    return Problem(headline, message_differences(expected, actual), causes, index=index)


def rejected(stage: Stage, expected: Rejection | type[Rejection]) -> None:
    ledger = stage.ledger
    cls = expected if isinstance(expected, type) else type(expected)
    if issubclass(Rejection, cls):
        raise Problem(f"rejected({cls.__name__}) would accept any rejection", ["name the rejection that you expect"])
    if not issubclass(cls, Rejection):
        raise Problem(f"rejected takes a rejection or its class, not {show(expected)}")
    if ledger.last_when is None:
        raise Problem("rejected needs a when before it")
    step, ref, actual = ledger.last_when
    if actual is None:
        raise Problem(
            f"{ref} accepted the command of {name(step)}", [f"expected it to be rejected with {show(expected)}"]
        )
    if not (isinstance(actual, expected) if isinstance(expected, type) else same_message(expected, actual)):
        path = cls.__name__ if cls is type(actual) else "rejection"
        raise Problem(
            f"{ref} rejected the command of {name(step)} for another reason", differences(path, expected, actual)
        )
    ledger.rejection_unclaimed = False


def failed(stage: Stage, expected: type[BaseException]) -> None:
    if not (isinstance(expected, type) and issubclass(expected, BaseException)):
        raise Problem(f"failed takes an exception class, not {show(expected)}")
    injections = stage.boundary and stage.boundary.injections
    errors = [failure.error for failure in stage.ledger.claims.failures]
    if issubclass(Exception, expected) and not (
        injections and any(type(e) is expected and injections.caused(e) for e in errors)
    ):
        raise Problem(f"failed({expected.__name__}) would accept any failure", ["name the exception that you expect"])
    if stage.ledger.claims.claim_failure(expected):
        return
    failures = stage.ledger.claims.failures
    details = dict.fromkeys(map(describe_failure, failures)) or ["nothing failed in it"]
    if any(isinstance(failure.error, expected) for failure in failures):
        raise Problem(
            f"every failure with {expected.__name__} in the last step that acted is already claimed",
            details,
            ["a handler that fails on one event several times, in the same way, is one failure: remove this step"],
        )
    raise Problem(
        f"no handler or timer failed with {expected.__name__} in the last step that acted",
        details,
        [] if failures else hints.why_nothing_happened(stage.harness, stage.ledger, stage.held),
        cause=failures[0].error if failures else None,
    )


def state(stage: Stage, ref: Ref, expected: Mapping[str, object]) -> None:
    actual = stage.harness.app.state(ref)
    if not expected:
        raise Problem("state with no field checks nothing", [f"name some of: {', '.join(state_fields(actual))}"])
    secret = secret_fields(type(actual)).intersection(expected)
    if secret:
        stage.secrets.add(*(expected[field] for field in secret), *(getattr(actual, field, None) for field in secret))
        stage.steps[-1].reword(ref, {field: HIDDEN if field in secret else value for field, value in expected.items()})
    lines = []
    for field, value in expected.items():
        if not (field in actual if isinstance(actual, Mapping) else hasattr(actual, field)):
            known = state_fields(actual)
            near = [f"did you mean {match}?" for match in get_close_matches(field, known, 1)]
            raise Problem(f"the state of {ref} has no field {field!r}", [f"its fields: {', '.join(known)}"], near)
        found = actual[field] if isinstance(actual, Mapping) else getattr(actual, field)
        if not same_value(value, found):
            path = f"{type(actual).__name__}.{field}"
            lines += (
                [describe(Difference(path, value, found, True))] if field in secret else differences(path, value, found)
            )
    if lines:
        causes = list(hints.why_nothing_happened(stage.harness, stage.ledger, stage.held))
        if not stage.harness.app.events(ref):
            causes.append(f"{ref} has recorded nothing, so this is its initial state")
        raise Problem(f"{ref} has another state than expected", lines, causes)


def state_fields(state: Any) -> list[str]:
    if isinstance(state, Mapping):
        return list(map(str, state))
    declared = field_names(type(state)) or getattr(state, "_fields", None) or getattr(state, "__dict__", ())
    # Looked up statically, since pydantic warns of the mere use of some of its attributes. Its own are no state.
    found = {name: inspect.getattr_static(type(state), name, None) for name in dir(type(state))}
    properties = [name for name, it in found.items() if isinstance(it, property) and not _is_pydantics(it)]
    return [*declared, *properties]


def _is_pydantics(attribute: property) -> bool:
    return str(getattr(attribute.fget, "__module__", "")).startswith("pydantic.")


def query(stage: Stage, query: Query[..., Any], expected: object, args: Any, kwargs: Any) -> None:
    actual = stage.harness.app.query(query, *args, **kwargs)
    if isinstance(actual, Iterator):
        actual = tuple(actual) if isinstance(expected, tuple) else list(actual)
    if not same_value(expected, actual):
        causes = hints.why_nothing_happened(stage.harness, stage.ledger, stage.held)
        raise Problem(f"{query.name} returned something else", differences(query.name, expected, actual), causes)


def scheduled(stage: Stage, ref: Ref, expected: Sequence[tuple[Command, Time]]) -> None:
    stage.harness.wiring.check_ref(ref)
    by_time: defaultdict[datetime, tuple[list[int], list[Timer]]] = defaultdict(lambda: ([], []))
    for index, pair in enumerate(expected):
        if not (isinstance(pair, tuple | list) and len(pair) == 2 and isinstance(pair[0], Command)):
            raise Problem(f"scheduled takes pairs of (command, time), not {show(pair)}")
        by_time[to_time(pair[1])][0].append(index)
    for timer in stage.harness.app.timers(ref):
        by_time[timer.at][1].append(timer)
    missing: list[int] = []
    unexpected: list[Timer] = []
    for indexes, timers in by_time.values():
        ours, theirs = unmatched([expected[index][0] for index in indexes], [timer.command for timer in timers])
        missing += [indexes[i] for i in ours]
        unexpected += [timers[j] for j in theirs]
    if missing or unexpected:
        raise Problem(
            f"{ref} has other timers pending than expected",
            [
                *(f"missing:    {show(expected[i][0])} at {iso(to_time(expected[i][1]))}" for i in missing),
                *(f"unexpected: {show(t.command)} at {iso(t.at)}, as {t.command_id!r}" for t in unexpected),
            ],
            _why_timers_differ(stage.harness, stage.ledger, stage.held, len(missing) > len(unexpected)),
            index=min(missing, default=0),
        )


def _why_timers_differ(harness: Harness, ledger: Ledger, held: bool, too_few: bool) -> list[str]:
    history = hints.history_causes_nothing(harness, ledger) if too_few else ()
    return [*hints.why_nothing_happened(harness, ledger, held), *history]
