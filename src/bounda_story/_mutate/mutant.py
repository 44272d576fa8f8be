"""What names a mutant, and what a story was doing when it reached one."""

import functools
import inspect
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from bounda_core._model.wiring.handlers import Handler, Subscription
from bounda_story._story.step import Step

Kind = Literal["ignore", "drop", "double", "early", "late", "field"]
# What the handler was doing: taking an event, deciding, a call of `ctx`, or a call of a service.
Act = Literal["evolve", "project", "react", "decide", "send", "schedule", "unschedule", "call"]


class Site(NamedTuple):
    """A handler, named so that it is the same in a domain that a fixture builds anew for each test."""

    file: str
    line: int
    name: str
    # Set for a handler that a factory made, since each domain may have got another from the same lines.
    domain: str = ""


class Mutant(NamedTuple):
    site: Site
    act: Act
    # The class of the event or the command, or the service and its method.
    subject: str
    # The line that makes the call, since a handler may make the same call in two places.
    line: int
    kind: Kind
    # Of a field: its path, as in "lines[].price".
    field: str = ""


class Sighting(NamedTuple):
    """The moment at which a story reached a mutant. The advice for a survivor is made from it."""

    domain: str
    step: Step
    # Whether the story had to check what came of it, which it need not under `given` or when it is not strict.
    checked: bool
    strict: bool
    # All of the story's steps, so also those that came later.
    steps: Sequence[Step]
    # Which of its test's stories this is, from 1. One that a fixture shares between tests has 0.
    story: int
    # The idempotency keys that the handler has asked for.
    keys: Sequence[str]
    # These depend on the act.
    ref: str = ""
    # The event, the command, a timer's id, the arguments of a call, or the fields that an `evolve` changed.
    value: Any = None
    # The events of a `send`, the time of a timer, whether a service is stubbed, or the names of the fields that
    # later events of the same step changed.
    result: Any = None
    # How far a deadline moves, or a field's value before and after, unless that is a secret.
    change: Any = None


def site_of(handler: Handler, domain: str) -> Site:
    function: Any = inspect.unwrap(handler.function)
    is_made = not inspect.isfunction(function) or function.__closure__ is not None
    while isinstance(function, functools.partial):
        function = inspect.unwrap(function.func)
    code = getattr(function, "__code__", None) or getattr(type(function).__call__, "__code__", None)
    name = handler.name if isinstance(handler, Subscription) else getattr(function, "__name__", type(function).__name__)
    file, line = (code.co_filename, code.co_firstlineno) if code else ("", 0)
    return Site(file, line, name, domain if is_made else "")
