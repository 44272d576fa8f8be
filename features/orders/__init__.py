"""Orders. One that is not paid in time is cancelled, cards are charged through a provider, and a read model follows."""

from bounda_core import Domain

from .orders import Order, payment_deadline
from .payments import Payments, pay_back, take_payment
from .summaries import OrderSummaries
from .upcasters import total_as_decimal

Orders = Domain(
    "Orders",
    aggregates=[Order],
    projections=[OrderSummaries],
    policies=[payment_deadline, take_payment, pay_back],
    services=[Payments],
    upcasters=[total_as_decimal],
)
