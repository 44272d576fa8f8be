"""Orders. One that is not paid in time is cancelled, and a read model follows them all."""

from bounda_core import Domain

from .orders import Order, payment_deadline
from .summaries import OrderSummaries

Orders = Domain("Orders", aggregates=[Order], projections=[OrderSummaries], policies=[payment_deadline])
