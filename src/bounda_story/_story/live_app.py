"""The app that a story hands to code under test, such as a web framework."""

import inspect
from collections.abc import Callable
from functools import partial, wraps
from typing import Any

from bounda_core import App, Command, ManualClock, Projection, Ref, Rejection
from bounda_core._model.declarations.context import ContextValues
from bounda_core._model.metadata import Metadata
from bounda_core._model.values.times import Duration
from bounda_core._testing.facts import Receipt, running
from bounda_core._testing.interceptors import Raised
from bounda_story._story.ledger.ledger import Sent
from bounda_story._story.runner import ACTS, PASSIVE, Runner
from bounda_story._story.stage import Stage
from bounda_story._story.step import Note, Step
from bounda_story._story.words import wording
from bounda_story._story.words.display import show_error

__tracebackhide__ = True


class LiveApp(App[ManualClock]):
    """Each call goes to the story's current app, and waits for any step that another thread is making."""

    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._last_send: Step | None = None

    def __getattr__(self, name: str) -> Any:
        """The private attributes, which what it inherits reads."""
        if name == "_runner":  # A copy that is being made has none yet.
            raise AttributeError(name)
        return getattr(self._runner.stage.harness.app, name)

    def _call(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        harness = self._runner.stage.harness
        if _is_in_a_handler():
            return getattr(harness.app, name)(*args, **kwargs)
        with self._runner.lock:
            return getattr(harness.app, name)(*args, **kwargs)

    def send(
        self,
        ref: Ref,
        command: Command,
        *,
        context: ContextValues | None = None,
        command_id: str | None = None,
        metadata: Metadata | None = None,
    ) -> Receipt:
        """A `when`, whose rejection is raised and so claimed. As in production, it has only the context given here."""
        send = partial(self._call, "send", ref, command, context=context, command_id=command_id, metadata=metadata)
        if _is_in_a_handler():
            # A fake that calls back, as a webhook does. The step that is running will handle what it records.
            receipt: Receipt = send()
            return receipt
        runner = self._runner
        outcomes: list[Receipt | Raised] = []

        def when(stage: Stage, *arguments: object) -> None:
            outcomes.append(_when(stage, ref, send))

        with runner.lock:
            ledger = runner.stage.ledger
            # A test cannot claim a failure between two sends of one request, so sends in a row count as one act.
            acts = PASSIVE if self._last_send and self._last_send is ledger.step else ACTS
            try:
                runner.step("when", acts, wording.when, when, ref, command, command_id, context)
            except Exception:
                # A framework may turn this into a response that the test never looks at, so the next step fails too.
                ledger.purity.object_to(runner.problem)
                raise
            self._last_send = ledger.step
        [outcome] = outcomes
        if isinstance(outcome, Raised):
            raise outcome.error
        return outcome

    def wait_for(
        self, receipt: Receipt | int, /, *projections: Projection[Any], timeout: Duration | float = "5 seconds"
    ) -> None:
        """It never sleeps: `send` has drained, and while the story is held, nothing moves by itself."""
        # Position 0 is always reached, so this only refuses a timeout that production would refuse.
        self._call("wait_for", 0, timeout=timeout)
        self._call("wait_for", receipt, *projections, timeout="0 seconds")

    def start(self, poll_interval: Duration = "100 milliseconds", *, max_iterations: int = 100) -> None:
        """The story's steps run the dispatcher."""

    def stop(self, timeout: Duration | float | None = None) -> list[str]:
        return []

    def __exit__(self, *exception: object) -> None:
        """The story closes its store."""


def _passed_on(method: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(method)
    def passed_on(self: LiveApp, /, *args: Any, **kwargs: Any) -> Any:
        return self._call(method.__name__, *args, **kwargs)

    return passed_on


for _name, _method in vars(App).items():
    if inspect.isfunction(_method) and not _name.startswith("_") and _name not in vars(LiveApp):
        setattr(LiveApp, _name, _passed_on(_method))


def _is_in_a_handler() -> bool:
    """If so, a step has the story's lock, perhaps on another thread, and is waiting for the caller."""
    inside = running.get()
    return inside is not None and not getattr(inside, "has_ended", False)


def _when(stage: Stage, ref: Ref, send: Callable[[], Receipt]) -> Receipt | Raised:
    """What the app raises is for the code under test to deal with, and no failure of the step."""
    ledger = stage.ledger
    ledger.last_when = None
    outcome: Receipt | Raised
    try:
        outcome = send()
        ledger.last_when = Sent(stage.steps[-1], ref, None)
    except Rejection as rejection:
        outcome = Raised(rejection)
        ledger.last_when = Sent(stage.steps[-1], ref, rejection)
    except Exception as error:
        outcome = Raised(error)
        ledger.remark(Note(None, partial("the sender got {}".format, show_error(error))))
    stage.drain()
    return outcome
