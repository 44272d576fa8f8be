from datetime import timedelta
from decimal import Decimal

from bounda_story import Stored

from .orders import AlreadyPlaced, EmptyOrder, Line, NoTimeToPay, Order, OrderPaid, OrderPlaced, PayOrder, PlaceOrder
from .summaries import Summary, order_summary

order = Order.ref("o-1")
PLACE = PlaceOrder("ada", (Line("tea", 2, Decimal("3.50")), Line("scone", 1, Decimal("2.25"))))
PLACED = OrderPlaced("ada", total=Decimal("9.25"))


def test_a_placed_order_has_a_summary(story):
    story.query(order_summary, None, "o-1")
    story.when(order, PLACE).then(order, PLACED)
    story.query(order_summary, Summary("ada", Decimal("9.25"), "placed"), "o-1")


def test_the_summary_lags_until_the_dispatcher_runs(story):
    story.hold().when(order, PLACE).then(order, PLACED)
    story.query(order_summary, None, "o-1")
    assert story.app.get_lag().max_lag == 1

    story.release()
    story.query(order_summary, Summary("ada", Decimal("9.25"), "placed"), "o-1")
    assert story.app.get_lag().max_lag == 0


def test_a_paid_order_outlives_its_deadline(story):
    story.given(order, PLACE)
    story.when(order, PayOrder()).then(order, OrderPaid())
    story.advance("1 hour").then(order)


def test_an_order_from_when_totals_were_in_pence_can_be_paid(story):
    story.given(order, Stored("OrderPlaced", {"customer": "ada", "pence": 925}, version=1))
    story.when(order, PayOrder()).then(order, OrderPaid())
    story.query(order_summary, Summary("ada", Decimal("9.25"), "paid"), "o-1")


def test_a_double_click_places_one_order(story):
    story.when(order, PLACE, command_id="click-1").then(order, PLACED)
    story.when(order, PLACE, command_id="click-1").then(order)
    story.when(order, PLACE, command_id="click-2").rejected(AlreadyPlaced)


def test_an_order_needs_time_to_be_paid(story):
    story.when(order, PlaceOrder("ada", PLACE.lines, pay_within=timedelta())).rejected(NoTimeToPay)


def test_an_order_needs_a_line(story):
    story.when(order, PlaceOrder("ada", lines=())).rejected(EmptyOrder)
