"""A help desk. A ticket stalls an hour after it opens or resumes, unless it is paused first."""

from bounda_core import Domain

from .stalling import page_on_call, stall_timer
from .tickets import Ticket

HelpDesk = Domain("HelpDesk", aggregates=[Ticket], policies=[stall_timer, page_on_call])
