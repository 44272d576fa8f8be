"""Subscriptions: a trial, renewals, dunning, changes of plan, pauses, cancellations and refunds."""

from bounda_core import Domain

from .customers import Customer
from .invoices import Invoice
from .reactions import Collections, Gateway, Mail, collect, give_back, keep_dates, remind, retry_later, try_new_card
from .receivables import Receivables
from .subscriptions import Subscription

Billing = Domain(
    "Billing",
    aggregates=[Customer, Subscription, Invoice],
    projections=[Receivables],
    policies=[keep_dates, retry_later, try_new_card, collect, give_back, remind],
    process_managers=[Collections],
    services=[Gateway, Mail],
)
