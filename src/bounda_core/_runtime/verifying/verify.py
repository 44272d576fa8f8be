"""The steps of a verification.

All of them work on a private copy of one moment of the store. So the store is only read, and only while it is copied;
rows, positions and events agree however busy its workers are; and the copy can be migrated and opened for real.
"""

from contextlib import closing

from bounda_core._runtime.environment import Environment
from bounda_core._runtime.operations.opening import open_domain
from bounda_core._runtime.parts import Runtime
from bounda_core._runtime.verifying.findings import Findings
from bounda_core._runtime.verifying.projections import ProjectionTrial
from bounda_core._runtime.verifying.reading import Reading
from bounda_core._stores.protocol import StoreError
from bounda_core._stores.sql.database import FORMAT_VERSION
from bounda_core._stores.sqlite.scratch import Scratch


def verify(source: Environment, findings: Findings) -> None:
    with closing(Scratch(source.storage)) as copy:
        with findings.stage("Copying the store") as on_progress:
            version = copy.fill(on_progress)
        if version < FORMAT_VERSION:
            findings.notes.append(
                f"The store has format {version}, and was tried as it will be once this checkout has migrated it to "
                f"format {FORMAT_VERSION}. Stop the old release and back the store up before that."
            )
        runtime = Runtime(Environment(source.wiring, copy, source.clock))
        try:
            open_domain(runtime.environment)
        except StoreError as error:
            # The rest is still tried, so that one run shows all that is to be mended.
            findings.add_error("refused", "The store would refuse this checkout", "refusal", "on opening", error)
        reading = Reading(runtime, copy, findings)
        reading.replay_instances()
        reading.read_timers()
        reading.read_outcomes()
        reading.read_processes()
        for table in source.wiring.tables:
            ProjectionTrial(runtime, table, findings).run()
