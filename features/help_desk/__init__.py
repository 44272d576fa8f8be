"""A help desk. A ticket stalls an hour after it opens or resumes, unless it is paused first.

A customer may leave an address for the reply, and have it erased.
"""

from bounda_core import Domain

from .replies import Recipients
from .stalling import page_on_call, stall_timer
from .tickets import Ticket

HelpDesk = Domain("HelpDesk", aggregates=[Ticket], projections=[Recipients], policies=[stall_timer, page_on_call])
