"""The faults that are waiting for a call to strike."""

from typing import Any, NamedTuple

from bounda_core import Service
from bounda_story._story.failure import Problem
from bounda_story._story.outside.fault import Fault, describe_fault
from bounda_story._story.step import Step, name


class Injection(NamedTuple):
    fault: Fault
    # How many strikes are left, and how many calls must still go through before the first.
    times: int
    after: int
    step: Step | None


class Injections:
    def __init__(self) -> None:
        self.pending: tuple[Injection, ...] = ()
        # The services that a fault has named, or may name, and the errors that faults have raised.
        self.named: set[Service[Any]] = set()
        self._raised: dict[int, Exception] = {}
        self.strikes = 0

    def add(self, injection: Injection) -> None:
        self.pending += (injection,)
        self.named.add(injection.fault.service)

    def strike(self, service: Service[Any], method: str) -> Fault | None:
        """The fault that this call meets. If it meets none, it counts as one that went through."""
        if not self.pending:
            return None
        waiting = list(self.pending)
        ours = [i for i, (fault, *_) in enumerate(waiting) if fault.service is service and fault.method == method]
        first = next((index for index in ours if not waiting[index].after), None)
        if first is None:
            for index in ours:
                waiting[index] = waiting[index]._replace(after=waiting[index].after - 1)
            self.pending = tuple(waiting)
            return None
        waiting[first] = struck = waiting[first]._replace(times=waiting[first].times - 1)
        self.pending = tuple(injection for injection in waiting if injection.times)
        self._raised[id(struck.fault.error)] = struck.fault.error
        self.strikes += 1
        return struck.fault

    def caused(self, error: BaseException | None) -> bool:
        """Whether this is a fault's error, or was raised `from` one."""
        seen = set()
        while error is not None and id(error) not in self._raised and id(error) not in seen:
            seen.add(id(error))
            error = error.__cause__
        return id(error) in self._raised

    def check_all_struck(self) -> None:
        if self.pending:
            first = self.pending[0]
            raise Problem(
                f"the fault of {name(first.step)} is still waiting for a call of {first.fault.method} to strike",
                [
                    f"{describe_fault(fault)}: {times} more to strike" + f", after {after} more calls" * bool(after)
                    for fault, times, after, _ in self.pending
                ],
                ["inject it before the step that makes the call, or lower times= or after="],
                blame=first.step,
            )
