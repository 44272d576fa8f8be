from bounda_story import Simulation

from . import Tickets
from .fakes import FakeGateway, Outbox
from .gateway import Gateway
from .mail import Mail
from .messages import HoldSeat, JoinWaitingList, PayForSeat, ReturnTicket, SeatListed
from .test_races import (
    PRICE,
    each_offer_and_each_ticket_is_mailed_once,
    nobody_jumps_the_line,
    seat,
    the_seat_has_one_owner_at_a_time,
    the_seat_is_not_stuck,
    we_keep_the_price_of_a_ticket_and_no_more,
)


def a_seat_on_sale(story):
    story.provide(Gateway, FakeGateway()).provide(Mail, Outbox()).given(seat, SeatListed(PRICE))


def simulation():
    return Simulation(
        Tickets,
        commands=[HoldSeat, JoinWaitingList, PayForSeat, ReturnTicket],
        given=a_seat_on_sale,
        values={"customer": ["ada", "bob", "cy"]},
        always=[the_seat_has_one_owner_at_a_time, nobody_jumps_the_line],
        at_rest=[
            we_keep_the_price_of_a_ticket_and_no_more,
            the_seat_is_not_stuck,
            each_offer_and_each_ticket_is_mailed_once,
        ],
    )


def test_no_history_breaks_the_rules():
    simulation().run()
