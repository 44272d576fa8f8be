"""The lock's verdicts against the truth: values are stored under one shape, and read under another."""

import json
from collections import Counter
from random import Random

import pytest
from attrs import frozen

from bounda_core import Aggregate, App, Command, Domain, Event, SQLiteStore, StoreError
from bounda_core._model.wiring.domain import wiring_of
from bounda_story._schema.changes import compare
from bounda_story._schema.defaults import shapes_of

from .drafts import build, edit, is_kept, record


@frozen
class Keep(Command):
    pass


class Release:
    def __init__(self, draft):
        event, self.values = build(draft._replace(detail=("Kept", draft.detail[1])), (Event,))
        self.aggregate = Aggregate("Box", initial=int)

        @self.aggregate.decide
        def keep(state, command: Keep) -> list[event]:
            return self.values

        @self.aggregate.evolve
        def kept(state, event: event):
            return state

        self.domain = Domain("Boxes", aggregates=[self.aggregate])
        self.sections = shapes_of(wiring_of(self.domain))

    def write(self, store, id):
        App(self.domain, store=store).send(self.aggregate.ref(id), Keep())
        return self.read(store, id)

    def read(self, store, id):
        """None if it cannot."""
        try:
            return App(self.domain, store=store).events(self.aggregate.ref(id))
        except StoreError:
            return None


def history(random, store, name):
    """Up to four releases, for as long as the lock accepts them. Gives its verdict on each, and the truth."""
    draft = record(random, random.randrange(3))
    release = Release(draft)
    locked, seen = release.sections, {}
    for number in range(4):
        seen[f"{name}-{number}"] = release.write(store, f"{name}-{number}")
        release = Release(draft := edit(random, before := draft, top=True))
        changes, sections = compare(json.loads(json.dumps(locked)), release.sections)
        losses = [loss for change in changes for loss in change.losses]
        # Twice, since data that reads differently each time has not survived.
        now, again = ({id: release.read(store, id) for id in seen} for _ in range(2))
        survives = all(
            now[id] is not None and is_kept(seen[id], now[id]) and is_kept(now[id], again[id]) for id in seen
        )
        yield losses, survives, (before, draft)
        if losses:
            return
        locked, seen = sections, now


@pytest.mark.long
@pytest.mark.parametrize("seed", range(4))
def test_the_lock_accepts_a_change_if_and_only_if_stored_data_survives_it(tmp_path, seed):
    random, tally = Random(seed), Counter()
    for number in range(60):
        store = SQLiteStore(tmp_path / f"{number}.db")
        for losses, survives, drafts in history(random, store, number):
            assert survives or losses, drafts
            tally["accepted" if not losses else "refused" if not survives else "refused in vain"] += 1
        store.close()
    assert min(tally["accepted"], tally["refused"]) > 30
    # The lock refuses what it cannot vouch for, and the made-up values may also miss the one that would be lost.
    assert tally["refused in vain"] <= 0.03 * tally.total()
