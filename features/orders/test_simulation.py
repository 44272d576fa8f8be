from bounda_story import Simulation

from . import Orders
from .cards import CardCharged, PayByCard, RefundDue
from .fakes import FakeProvider
from .orders import Order, OrderPaid, PayOrder, PlaceOrder
from .payments import Payments

ORDERS = [Order.ref("o-1"), Order.ref("o-2")]


def a_provider(story):
    story.provide(Payments, FakeProvider())


def an_order_is_paid_at_most_once(app):
    return all(app.events(order).count(OrderPaid()) <= 1 for order in ORDERS)


def was_paid_by_card(events):
    return any(isinstance(event, CardCharged) for event in events) and RefundDue() not in events


def we_keep_the_money_only_if_it_paid_an_order(app):
    due = sum(app.state(order).total for order in ORDERS if was_paid_by_card(app.events(order)))
    assert app.services[Payments].kept() == due


def no_order_is_left_open(app):
    return all(app.state(order).status != "placed" for order in ORDERS)


def simulation():
    return Simulation(
        Orders,
        commands=[PlaceOrder, PayOrder, PayByCard],
        given=a_provider,
        values={Order: ORDERS},
        always=[an_order_is_paid_at_most_once],
        at_rest=[we_keep_the_money_only_if_it_paid_an_order],
        at_end=[no_order_is_left_open],
    )


def test_no_history_breaks_the_rules():
    simulation().run()
