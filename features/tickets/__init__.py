"""Ticket sales. A hold expires, a freed seat goes to the waiting list, and money and mail go through services."""

from bounda_core import Domain

from .checkout import Checkout
from .gateway import Gateway, charge_card, refund_card
from .holds import cancel_hold_deadline, hold_deadline, offer_to_next
from .mail import Mail, mail_offer, mail_ticket
from .payments import Payment
from .seat_map import SeatMap
from .seats import Seat
from .upcasters import price_in_cents

Tickets = Domain(
    "Tickets",
    aggregates=[Seat, Payment],
    projections=[SeatMap],
    policies=[hold_deadline, cancel_hold_deadline, offer_to_next, charge_card, refund_card, mail_offer, mail_ticket],
    process_managers=[Checkout],
    services=[Gateway, Mail],
    upcasters=[price_in_cents],
)
