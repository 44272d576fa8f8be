"""Giving events to policies and process managers."""

from collections.abc import Callable, Sequence
from typing import Any

from bounda_core._model.errors import DefinitionError
from bounda_core._model.handlers import POLICY, Subscription
from bounda_core._model.messages import Command
from bounda_core._model.recorded import Recorded
from bounda_core._runtime.chains import Chains
from bounda_core._runtime.commands import Commands
from bounda_core._runtime.environment import Environment, running
from bounda_core._runtime.failures import Failures
from bounda_core._runtime.observer import Delivery, Handled, PassedOver
from bounda_core._runtime.reaction import Reaction
from bounda_core._runtime.timers import Timers
from bounda_core._stores.protocol import ABSENT, Process

Processes = dict[str, dict[str, Process]]


class Reactor:
    __slots__ = ("_acted", "_commands", "_environment", "_failures", "_timers", "chains", "guard", "twice")

    def __init__(self, environment: Environment, commands: Commands, timers: Timers, failures: Failures) -> None:
        self._environment = environment
        self._commands = commands
        self._timers = timers
        self._failures = failures
        self._acted = False
        # During a drain, its limit and first position, and the loop guard once a reaction has caused something.
        self.guard: tuple[int, int] | None = None
        self.chains: Chains | None = None
        # Chaos: run each event's handlers once for nothing, as after a crash, and then for real.
        self.twice = False

    def guarding(self) -> Chains | None:
        if self.chains is None and self.guard:
            self.chains = Chains(*self.guard)
        return self.chains

    def react(self, kind: str, batch: Sequence[Recorded], stopping: Callable[[], bool] | None = None) -> bool:
        """Take a batch that starts at this kind's cursor. False if it stopped short of the end."""
        storage = self._environment.storage
        listening = self._environment.wiring.listeners[kind]
        if not listening:
            storage.advance(kind, batch[-1].position)
            return True
        unsaved: Processes = {}
        saved = reached = batch[0].position - 1
        try:
            for recorded in batch:
                handlers = listening.get(recorded.event.__class__)
                if handlers and not recorded._history:
                    if stopping and stopping():
                        return False
                    self._acted = False
                    if self.twice and self.attempt(handlers, recorded, unsaved) is None:
                        return False
                    changed = self.attempt(handlers, recorded, unsaved)
                    if changed is None:
                        return False
                    for table, processes in changed.items():
                        unsaved.setdefault(table, {}).update(processes)
                    # Saving now means that a crash repeats the effects of one event at most.
                    if self._acted:
                        storage.advance(kind, recorded.position, unsaved)
                        saved, unsaved = recorded.position, {}
                reached = recorded.position
        finally:
            if reached > saved:
                storage.advance(kind, reached, unsaved)
        return True

    def attempt(self, handlers: list[Subscription], recorded: Recorded, unsaved: Processes) -> Processes | None:
        """Run one event's handlers. Gives the process states that they changed, or None if one failed."""
        environment = self._environment
        changed: Processes = {}
        outer = running.handler
        for handler in handlers:
            delivery = Delivery(handler, recorded)
            running.handler = ctx = Reaction(environment, self._commands, self._timers, delivery)
            failed = False
            try:
                fact: Handled | PassedOver | None = None
                if handler.kind != POLICY:
                    fact = self._step_process(ctx, changed, unsaved)
                else:
                    arguments = (recorded.event, ctx) if handler.takes_context else (recorded.event,)
                    if (returned := environment.run(handler.function, *arguments)) is not None:
                        _refuse_commands(handler, returned)
            except Exception as error:
                failed = True
                ctx._forget(error)
                self._failures.add(delivery, error)
            else:
                if environment.observer:
                    environment.observer.note(fact or Handled(delivery, ctx._completed))
            finally:
                running.handler = outer
            self._acted |= ctx._acted
            if (ctx._positions or ctx._serials) and (chains := self.guarding()):
                chains.reacted(delivery, ctx._positions, ctx._serials, failed)
            if failed:
                return None
        return changed

    def _step_process(self, ctx: Reaction, changed: Processes, unsaved: Processes) -> PassedOver | None:
        environment = self._environment
        handler, recorded = delivery = ctx._delivery
        table = handler.table
        key: Any = handler.key(recorded) if handler.key else recorded.source.id
        if not isinstance(key, str):
            raise TypeError(f"The key= of {handler.label} must return a str, not {key!r}.")
        process = (
            changed.get(table, {}).get(key) or unsaved.get(table, {}).get(key) or environment.storage.row(table, key)
        )
        if process is ABSENT and handler.starts:
            process = Process(handler.initial(), False)
        if process is ABSENT or process.completed:
            return PassedOver(delivery, key, process is not ABSENT)
        arguments = (process.state, recorded.event, ctx) if handler.takes_context else (process.state, recorded.event)
        state = environment.run(handler.function, *arguments)
        if state is None:
            raise DefinitionError(f"{handler.label} returned None. It must return the next state, even if unchanged.")
        process = Process(state, ctx._completed)
        environment.storage.check(table, process)
        changed.setdefault(table, {})[key] = process
        return None


def _refuse_commands(policy: Subscription, returned: object) -> None:
    if any(isinstance(item, Command) for item in (returned if isinstance(returned, list | tuple) else [returned])):
        raise DefinitionError(
            f"{policy.label} returned {returned!r}, but nothing sends what a policy returns. Call ctx.send instead."
        )
