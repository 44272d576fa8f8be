"""The step that forgets a subject, and proves that nothing of theirs is left."""

from bounda_core import Ref
from bounda_story._story.failure import Problem
from bounda_story._story.stage import Stage
from bounda_story._story.words.display import show

__tracebackhide__ = True

_REMEDY = (
    "mark such a field Personal, so that it is erased too, or keep an id there and look the value up when it is needed"
)


def forget(stage: Stage, subject: str | Ref) -> None:
    harness = stage.harness
    # What code under test has sent may be about to make a copy.
    stage.drain()
    job = harness.forget(subject)
    if not (job.count or job.was_forgotten):
        raise Problem(
            f"the store holds no personal field of {show(subject)}, so nothing was forgotten",
            hints=["a subject is the value of the field that a mark names, or else the id of the instance or the key"],
        )
    stage.drain()
    if copies := harness.copies_left_by(job):
        fields = ", ".join(dict.fromkeys(copy.field for copy in copies))
        raise Problem(
            f"{show(subject)} is not forgotten: a copy is left in {fields}",
            [f"{copy.field} holds {show(copy.text)}, in {copy.where}" for copy in copies],
            [_REMEDY],
        )
    # An `evolve` that cannot take None would otherwise only show at the end, far from its cause.
    stage.check_states()
