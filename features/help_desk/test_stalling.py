from unittest.mock import ANY, call

from .stalling import Pager
from .tickets import (
    MarkStalled,
    OpenTicket,
    PauseTicket,
    ResumeTicket,
    Ticket,
    TicketOpened,
    TicketPaused,
    TicketResumed,
    TicketStalled,
    WrongStatus,
)

ticket = Ticket.ref("k-1")
OPEN = OpenTicket("The printer is on fire")


def test_a_ticket_stalls_after_an_hour_and_pages_once(story):
    story.stub(Pager).when(ticket, OPEN).then(ticket, TicketOpened("The printer is on fire", stalls_at=ANY))
    story.advance("59 minutes").then(ticket)
    story.advance("1 minute").then(ticket, TicketStalled()).state(ticket, status="stalled")
    story.redeliver().called(Pager, call.page("k-1", idempotency_key=ANY))


def test_a_paused_ticket_does_not_stall(story):
    story.given(ticket, OPEN).advance("30 minutes")
    story.when(ticket, PauseTicket()).then(ticket, TicketPaused())
    story.advance("1 week").then(ticket)


def test_a_resume_replaces_the_timer(story):
    story.given(ticket, OPEN, PauseTicket()).advance("30 minutes")
    story.when(ticket, ResumeTicket()).then(ticket, TicketResumed(stalls_at=ANY))
    story.scheduled(ticket, (MarkStalled(), "2026-01-01T01:30:00Z"))
    story.advance("1 day").then(ticket, TicketStalled(), at="2026-01-01T01:30:00Z")


def test_a_resume_arms_the_timer_again_after_it_ran(story):
    story.given(ticket, OPEN, PauseTicket()).advance("2 hours").scheduled(ticket)
    story.given(ticket, ResumeTicket()).advance("1 hour").then(ticket, TicketStalled())


def test_commands_in_the_wrong_status_are_refused(story):
    story.when(ticket, PauseTicket()).rejected(WrongStatus("new"))
    story.given(ticket, OPEN)
    story.when(ticket, OPEN).rejected(WrongStatus("running"))
    story.when(ticket, ResumeTicket()).rejected(WrongStatus("running"))
