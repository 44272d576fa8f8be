"""One run of one handler, as it comes past the points that can be mutated."""

from collections.abc import Callable
from functools import partial
from typing import Any

from bounda_core._model.values.registered import Types
from bounda_core._testing.interceptors import ActiveReaction
from bounda_story._mutate.fields import Leaf, change, leaves
from bounda_story._mutate.mutant import Act, Kind, Mutant, Sighting, Site
from bounda_story._mutate.trials import Trial
from bounda_story._story.outside.calls import holds
from bounda_story._story.stage import Stage
from bounda_story._story.step import Step


class MutationPoints:
    def __init__(self, stage: Stage, trial: Trial, site: Site, concerned: bool, story: int) -> None:
        self.stage = stage
        self.trial = trial
        self.concerned = concerned
        self._site = site
        self._story = story
        self.reaction: ActiveReaction | None = None

    def meets(self, act: Act, subject: str, line: int, kind: Kind, **details: Any) -> bool:
        """Whether this mutant is the one being tried. `details` are those of a Sighting."""
        return self.concerned and self.trial.meets(
            Mutant(self._site, act, subject, line, kind), partial(self.sighting, **details)
        )

    def alter(
        self,
        act: Act,
        subject: str,
        line: int,
        whole: Any,
        find: Callable[[Any, Types], dict[str, Leaf]] = leaves,
        **details: Any,
    ) -> Any:
        """The value, with one field changed if that is the mutant being tried."""

        def sighting(leaf: Leaf) -> Sighting | None:
            changed = change(leaf)
            if changed is None:
                return None
            shown = None if leaf.is_secret else (changed.before, changed.after)
            return self.sighting(value=whole, change=shown, **details)

        for path, leaf in find(whole, self.stage.harness.wiring.types).items() if self.concerned else ():
            # The spelling of an idempotency key means nothing, so a story is right to match it with ANY.
            if self.reaction and holds(leaf.value, self.reaction.keys):
                continue
            mutant = Mutant(self._site, act, subject, line, "field", path)
            if self.trial.meets(mutant, partial(sighting, leaf)) and (changed := change(leaf)):
                return changed.whole
        return whole

    def sighting(self, **details: Any) -> Sighting:
        stage = self.stage
        ledger = self.stage.ledger
        checked = ledger.strict and ledger.given is None
        # What a test does through `story.app`, or a story at its end, belongs to the last step.
        step = (
            stage.steps[-1] if stage.steps else Step(0, "the start", str, (), stage.harness.clock.now(), stage.secrets)
        )
        keys = self.reaction.keys if self.reaction else ()
        return Sighting(
            stage.harness.wiring.name, step, checked, ledger.strict, stage.steps, self._story, keys, **details
        )
