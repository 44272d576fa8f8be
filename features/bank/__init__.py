"""A bank. An agent must approve a large transfer within 24 hours, or it expires."""

from bounda_core import Domain

from .accounts import Account
from .actors import CurrentActor
from .approval import AwaitingApproval, approval_deadline, cancel_deadline
from .settlement import FraudCheck, Settlement
from .transfers import Transfer

Bank = Domain(
    "Bank",
    aggregates=[Account, Transfer],
    projections=[AwaitingApproval],
    policies=[approval_deadline, cancel_deadline],
    process_managers=[Settlement],
    context=[CurrentActor],
    services=[FraudCheck],
)
