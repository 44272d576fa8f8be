"""What an app sees to before it accepts a command."""

from bounda_core._model.wiring.handlers import PROJECTION
from bounda_core._runtime.backlog import note_skip
from bounda_core._runtime.dispatch.lanes import register
from bounda_core._runtime.environment import Environment
from bounda_core._runtime.forgetting.index import adopt_marks
from bounda_core._runtime.projections.indexes import build_indexes
from bounda_core._stores.memory.store import is_private
from bounda_core._stores.opening import only_copying, only_looking


def open_domain(environment: Environment) -> None:
    if only_copying.get():
        return
    environment.clock = environment.storage.clock_for(environment.clock)
    if not is_private(environment.store):
        _introduce(environment)
    if only_looking.get():
        return
    # An older release leaves the index of subjects to the newer one, and files what it cannot judge as unsorted.
    if environment.deploys and not (environment.storage.keeps_objects or environment.deploys.notes.newer):
        adopt_marks(environment.subjects)
    register(environment.storage, environment.wiring)
    for table in environment.wiring.indexed:
        build_indexes(environment, table)


def _introduce(environment: Environment) -> None:
    """Have the store meet this release, unless it would lose work to it."""
    # Imported on use, so that an app which has its store to itself does not load them.
    from bounda_core._runtime.releases.checks import check_new_release
    from bounda_core._runtime.releases.deploys import Deploys
    from bounda_core._runtime.releases.description import release_of
    from bounda_core._runtime.releases.keys import KeySamples, check_keys

    storage = environment.storage
    environment.deploys = deploys = Deploys(storage, release_of(environment.wiring, not storage.keeps_objects))
    environment.codec.is_default_elsewhere = deploys.is_default_elsewhere
    is_new = deploys.own.digest not in deploys.notes.releases

    def add() -> None:
        # Another release may have come meanwhile, or this one from another process.
        if storage.notes.get("release", deploys.own.digest) is None:
            deploys.refresh()
            check_new_release(environment, deploys)
            storage.notes.put("release", deploys.own.digest, deploys.own.text())
            # Format 2 forgot a skip once it was passed. Those that it still has are noted for rebuilds.
            for setback in [*storage.backlog.with_status("skipped", PROJECTION)] if deploys.own.number == 1 else ():
                note_skip(storage, setback)

    if is_new:
        storage.read(check_new_release, environment, deploys)
    if environment.wiring.process_managers:
        storage.read(check_keys, environment, deploys, is_new)
        environment.key_samples = KeySamples(environment, deploys.own.digest)
    if is_new and not only_looking.get():
        storage.write(add)
        deploys.refresh()
