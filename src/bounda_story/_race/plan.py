"""What a race is asked to try."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from datetime import datetime, timedelta

from attrs import field, frozen

from bounda_core import App, Command, Domain, Ref
from bounda_core._model.declarations.context import ContextValues
from bounda_story._story.outside.faults import Fault, Use, kind_of
from bounda_story._story.story import Story

Check = Callable[[App], bool | None]
Condition = Callable[[App], object]
Setup = Callable[[Story], object]


@frozen
class Attempt:
    """A command that every run sends once, at some point. `context` goes over what `given` provided.

    With `when`, it can be sent only while that is true, and a run may end without it. For a value that only the run
    knows, `ref` and `command` may be functions of the app.
    """

    ref: Ref | Callable[[App], Ref]
    command: Command | Callable[[App], Command]
    context: ContextValues | None = None
    when: Callable[[App], object] | None = field(default=None, kw_only=True)
    command_id: str | None = field(default=None, kw_only=True)


@frozen
class Plan:
    domain: Domain
    given: Setup | None
    attempts: tuple[Attempt, ...]
    within: timedelta | None
    times: tuple[datetime, ...]
    always: tuple[Check, ...]
    at_rest: tuple[Check, ...]
    at_end: tuple[Check, ...]
    # What `reaches=` was given: the classes, and the functions of the app.
    reaches: tuple[type, ...]
    goals: tuple[Condition, ...]
    redeliveries: int
    # The names of the handlers whose parking is no failure.
    may_park: frozenset[str]
    faults: tuple[Fault, ...]
    pauses: int
    # Whether a delivery may pause only after a `ctx.state` or a `ctx.query`.
    pauses_after_reads_only: bool

    def faults_for(self, use: Use, left: Sequence[int]) -> Iterable[Hashable]:
        """Those that may strike this call. Of equal ones only the first, since it makes no difference which strikes."""
        firsts: dict[Hashable, int] = {}
        for index in left:
            fault = self.faults[index]
            if fault.service is use.service and fault.method == use.method:
                firsts.setdefault(kind_of(fault), index)
        return firsts.values()
