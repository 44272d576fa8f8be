from bounda_story import Simulation

from . import HelpDesk
from .fakes import FakePager
from .stalling import Pager
from .tickets import OpenTicket, PauseTicket, ResumeTicket, TicketStalled


def a_pager(story):
    story.provide(Pager, FakePager())


def no_ticket_stalls_early(app):
    last = {}
    for recorded in app.read(limit=1000):
        if isinstance(recorded.event, TicketStalled):
            assert recorded.at >= last[recorded.source].stalls_at
        last[recorded.source] = recorded.event


def no_ticket_is_overdue(app):
    for ticket in {recorded.source for recorded in app.read(limit=1000)}:
        stalls_at = app.state(ticket).stalls_at
        assert stalls_at is None or stalls_at > app.clock.now()


def every_stall_pages_once(app):
    assert len(app.services[Pager].pages) == app.events().count(TicketStalled())


def simulation():
    return Simulation(
        HelpDesk,
        commands=[OpenTicket, PauseTicket, ResumeTicket],
        given=a_pager,
        at_rest=[no_ticket_stalls_early, no_ticket_is_overdue, every_stall_pages_once],
    )


def test_no_history_breaks_the_rules():
    simulation().run()
