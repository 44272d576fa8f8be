from bounda_story import Attempt, Race

from . import HelpDesk
from .fakes import FakePager
from .stalling import Pager
from .tickets import OpenTicket, PauseTicket, ResumeTicket, Ticket, TicketResumed, TicketStalled

ticket = Ticket.ref("k-1")


def open_for_half_an_hour(story):
    story.provide(Pager, FakePager()).given(ticket, OpenTicket("The printer is on fire")).advance("30 minutes")


def it_never_stalls_early(app):
    *_, before, last = None, *app.events(ticket)
    if isinstance(last, TicketStalled):
        assert app.clock.now() >= before.stalls_at


def it_is_not_overdue(app):
    stalls_at = app.state(ticket).stalls_at
    assert stalls_at is None or stalls_at > app.clock.now()


def every_stall_pages_once(app):
    assert len(app.services[Pager].pages) == app.events(ticket).count(TicketStalled())


def pause_and_resume():
    return Race(
        HelpDesk,
        given=open_for_half_an_hour,
        attempts=[Attempt(ticket, PauseTicket()), Attempt(ticket, ResumeTicket())],
        within="2 hours",
        always=[it_never_stalls_early],
        at_end=[it_is_not_overdue, every_stall_pages_once],
        reaches=[TicketResumed, TicketStalled],
    )


def test_pause_and_resume_against_the_stall_timer():
    pause_and_resume().exhaust()
