"""Opens, catches up and rebuilds a store of many events, in a process of its own so that its peak memory shows."""

import sys
import time

from attrs import frozen

from bounda_core import Aggregate, App, Command, Domain
from tests.core.stores.processes import store_at

from .measure import peak_megabytes
from .ours import Added, Meter, Meters, Total, Totals, total

# Writes the events of Meter, a thousand to a command.
BulkMeter = Aggregate("Meter", initial=Total)


@frozen
class AddMany(Command):
    pass


@BulkMeter.decide
def add_many(state, command: AddMany) -> list[Added]:
    return [Added(1)] * 1000


@BulkMeter.evolve
def added(state, event: Added):
    return state


def fill(path, events):
    with App(Domain("Meters", aggregates=[BulkMeter]), store=store_at(path)) as app:
        for number in range(events // 1000):
            app.send(BulkMeter.ref(str(number)), AddMany())


def main(path, events):
    times = [time.perf_counter()]
    with App(Meters, store=store_at(path)) as app:
        assert app.get_lag().max_lag == events
        times.append(time.perf_counter())
        app.process_until_idle()
        times.append(time.perf_counter())
        app.rebuild(Totals)
        times.append(time.perf_counter())
        assert app.query(total) == events
        assert app.state(Meter.ref("0")) == Total(1000)
    opening, catching_up, rebuilding = (times[n + 1] - times[n] for n in range(3))
    print(
        f"opens in {opening * 1000:.0f} ms, catches up in {catching_up:.1f} s, rebuilds in {rebuilding:.1f} s", end=""
    )
    print(f", peak {peak_megabytes():.0f} MB")


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
