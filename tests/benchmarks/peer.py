"""The same work on the eventsourcing library, with the settings under which it is fastest."""

from datetime import datetime, timedelta

from eventsourcing.application import Application
from eventsourcing.domain import Aggregate, event
from eventsourcing.system import Follower, NewSingleThreadedRunner, SingleThreadedRunner, System

RUNNERS = (SingleThreadedRunner, NewSingleThreadedRunner)
SETTINGS = {"AGGREGATE_CACHE_MAXSIZE": "1000", "AGGREGATE_CACHE_FASTFORWARD": "n", "DEEPCOPY_FROM_AGGREGATE_CACHE": "n"}


class NotAwaitingApproval(Exception):
    pass


class Transfer(Aggregate):
    @event("Requested")
    def __init__(self, payer, payee, amount, needs_approval):
        self.status = "awaiting" if needs_approval else "approved"

    def approve(self, agent):
        if self.status != "awaiting":
            raise NotAwaitingApproval
        self._approve(agent)

    @event("Approved")
    def _approve(self, agent):
        self.status = "approved"

    @event("Expired")
    def expire(self):
        self.status = "expired"


class Transfers(Application):
    pass


class AwaitingApproval(Follower):
    def __init__(self, env=None):
        super().__init__(env)
        self.rows = {}

    def policy(self, domain_event, processing_event):
        if isinstance(domain_event, Transfer.Requested):
            self.rows[domain_event.originator_id] = domain_event.amount
        else:
            del self.rows[domain_event.originator_id]


class Deadlines(Follower):
    """The library has no timers, so its users keep their own."""

    def __init__(self, env=None):
        super().__init__(env)
        self.now, self.due = None, {}

    def policy(self, domain_event, processing_event):
        if isinstance(domain_event, Transfer.Requested):
            self.due[domain_event.originator_id] = self.now + timedelta(hours=24)
        elif isinstance(domain_event, Transfer.Approved):
            del self.due[domain_event.originator_id]


_APPROVALS = System([[Transfers, AwaitingApproval], [Transfers, Deadlines]])


def expiry_story(runner_class):
    with runner_class(_APPROVALS, SETTINGS) as runner:
        app, deadlines = runner.get(Transfers), runner.get(Deadlines)

        def clock(time):
            deadlines.now = datetime.fromisoformat(time)
            for id in [id for id, due in deadlines.due.items() if due <= deadlines.now]:
                del deadlines.due[id]
                due = app.repository.get(id)
                due.expire()
                app.save(due)

        def events_after(version):
            return [type(recorded) for recorded in app.events.get(transfer.id, gt=version)]

        clock("2026-01-01T09:00:00Z")
        transfer = Transfer("ada", "bob", 50_000, True)
        app.save(transfer)
        assert events_after(0) == [Transfer.Requested]
        clock("2026-01-02T08:59:00Z")
        assert events_after(1) == []
        clock("2026-01-02T09:00:00Z")
        assert events_after(1) == [Transfer.Expired]
        try:
            app.repository.get(transfer.id).approve("support-7")
        except NotAwaitingApproval:
            return
        raise AssertionError("the late approval was accepted")


class Meter(Aggregate):
    def __init__(self):
        self.value = 0

    @event("Added")
    def add(self, amount):
        self.value += amount


class Meters(Application):
    pass


class Totals(Follower):
    def __init__(self, env=None):
        super().__init__(env)
        self.rows = {}

    def policy(self, domain_event, processing_event):
        if isinstance(domain_event, Meter.Added):
            self.rows[domain_event.originator_id] = self.rows.get(domain_event.originator_id, 0) + domain_event.amount


class WatchForLargeAmounts(Follower):
    def policy(self, domain_event, processing_event):
        assert not isinstance(domain_event, Meter.Added) or domain_event.amount <= 1000


_DRAINED = System([[Meters, Totals], [Meters, WatchForLargeAmounts]])
_ALONE = System([[Meters]])


def commands(runner_class, count, instances, path=None, drain=True):
    # Each of its applications needs a file of its own.
    files = {f"{name.upper()}_SQLITE_DBNAME": f"{path}-{name}" for name in _DRAINED.nodes}
    on_file = {"PERSISTENCE_MODULE": "eventsourcing.sqlite", **files} if path else {}
    with runner_class(_DRAINED if drain else _ALONE, SETTINGS | on_file) as runner:
        app = runner.get(Meters)
        meters = [Meter() for _ in range(instances)]
        app.save(*meters)
        for number in range(count):
            meter = app.repository.get(meters[number % instances].id)
            meter.add(1)
            app.save(meter)
        assert not drain or sum(runner.get(Totals).rows.values()) == count
