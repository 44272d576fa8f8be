"""An auction house: bids backed by deposits, a soft close, a deadline to pay, a second chance, and a payout."""

from bounda_core import Domain

from .catalogue import Catalogue
from .lots import CurrentUser, Lot
from .reactions import Bank, Cards, Escrow, give_back, keep_deadlines, pay_out, take_payment
from .wallets import Wallet

Auctions = Domain(
    "Auctions",
    aggregates=[Lot, Wallet],
    projections=[Catalogue],
    policies=[keep_deadlines, take_payment, give_back, pay_out],
    process_managers=[Escrow],
    context=[CurrentUser],
    services=[Cards, Bank],
)
