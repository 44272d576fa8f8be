"""The scene, the rules of the house, one simulation, and some races."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any, cast

from bounda_core import App, Command, Ref
from bounda_story import Attempt, Fault, Race, Simulation, Story

from . import Auctions
from . import messages as m
from .catalogue import open_lots
from .fakes import FakeBank, FakeCards
from .lots import QUIET_TIME, CurrentUser, Lot
from .reactions import Bank, Cards, hold_id, take_payment
from .wallets import HoldEnded, ToppedUp, TopUp, Wallet, Withdraw, Withdrawn

vase, ada = Lot.ref("vase"), Wallet.ref("ada")
CLOSES_AT = datetime(2026, 1, 1, 1, tzinfo=UTC)


def a_lot_and_three_bidders(story: Story) -> None:
    story.provide(Cards, FakeCards(declines=("cy",))).provide(Bank, FakeBank()).provide(CurrentUser, "ada")
    for bidder in ("ada", "bob", "cy"):
        story.given(Wallet.ref(bidder), TopUp(120))
    story.given(vase, m.ListLot("sam", m.Terms(opening=50, reserve=100), CLOSES_AT))


def lots(app: App) -> list[Ref]:
    return [Lot.ref(event.lot) for event in app.events() if isinstance(event, m.LotListed)]


def wallets(app: App) -> list[Ref]:
    owners = {event.owner for event in app.events() if isinstance(event, ToppedUp)}
    owners |= {event.bid.bidder for event in app.events() if isinstance(event, m.BidPlaced)}
    return [Wallet.ref(owner) for owner in sorted(owners)]


def no_wallet_is_overdrawn(app: App) -> None:
    for wallet in wallets(app):
        assert 0 <= app.state(wallet).free <= app.state(wallet).balance


def bids_rise_and_come_while_the_lot_is_open(app: App) -> None:
    for lot in lots(app):
        listed, *later = app.history(lot)
        assert isinstance(listed.event, m.LotListed)
        best, closes_at, is_open = listed.event.terms.opening - 1, listed.event.closes_at, True
        for recorded in later:
            match recorded.event:
                case m.BidAccepted(bid):
                    assert is_open
                    assert recorded.at < closes_at
                    assert bid.amount > best
                    assert bid.bidder != listed.event.seller
                    best, closes_at = bid.amount, max(closes_at, recorded.at + QUIET_TIME)
                case m.Offered() | m.LotUnsold():
                    assert recorded.at >= closes_at
                    is_open = False
                case m.LotWithdrawn():
                    is_open = False


def the_reserve_decides_who_gets_an_offer(app: App) -> None:
    for lot in lots(app):
        state, events = app.state(lot), app.events(lot)
        best = {event.bid.bidder: event.bid for event in events if isinstance(event, m.BidAccepted)}
        top = sorted(best.values(), key=lambda bid: -bid.amount)[:2]
        entitled = [bid for bid in top if bid.amount >= (state.terms.reserve or 0)]
        offers = [event.bid for event in events if isinstance(event, m.Offered)]
        assert offers == (entitled if state.status == "unsold" else entitled[: len(offers)])


def an_offer_stands_for_its_bidder_until_its_deadline(app: App) -> None:
    for lot in lots(app):
        offer = None
        for recorded in app.history(lot):
            match recorded.event:
                case m.Offered():
                    offer = recorded.event
                case m.PaymentStarted(bid):
                    assert offer
                    assert bid == offer.bid
                    assert recorded.at < offer.pay_by
                case m.LotSold(bid):
                    assert offer
                    assert bid == offer.bid
                case m.OfferLapsed(declined):
                    assert offer
                    assert declined or recorded.at >= offer.pay_by
                    offer = None


def a_seller_is_paid_once(app: App) -> None:
    for lot in lots(app):
        assert sum(isinstance(event, m.PayoutDue) for event in app.events(lot)) <= 1


def holds_are_those_of_the_standing_bids(app: App) -> None:
    held = [(wallet.id, *hold) for wallet in wallets(app) for hold in app.state(wallet).holds]
    due = [(bid.bidder, hold_id(lot.id, bid), bid.deposit) for lot in lots(app) for bid in app.state(lot).standing]
    assert sorted(held) == sorted(due)


def only_buyers_and_defaulting_winners_lose_a_deposit(app: App) -> None:
    due = 0
    for lot in lots(app):
        state, offers = app.state(lot), [event.bid for event in app.events(lot) if isinstance(event, m.Offered)]
        due += sum(bid.deposit for bid in {*offers[:1], state.winner} if bid and bid not in state.standing)
    assert sum(event.kept for event in app.events() if isinstance(event, HoldEnded)) == due


def cards_pay_for_sold_lots_only(app: App) -> None:
    sales = [event.bid for event in app.events() if isinstance(event, m.LotSold)]
    assert cast(FakeCards, app.services[Cards]).kept() == sorted(
        (bid.bidder, bid.amount - bid.deposit) for bid in sales
    )


def the_bank_pays_what_is_due(app: App) -> None:
    due = [(event.payee, event.amount) for event in app.events() if isinstance(event, m.PayoutDue | Withdrawn)]
    assert sorted(cast(FakeBank, app.services[Bank]).transfers.values()) == sorted(due)


def the_catalogue_shows_the_open_lots(app: App) -> None:
    sales = {lot.id: app.state(lot) for lot in lots(app) if app.state(lot).status == "open"}
    prices = {lot: sale.standing[0].amount if sale.standing else sale.terms.opening for lot, sale in sales.items()}
    assert app.query(open_lots) == prices


def nothing_is_overdue(app: App) -> None:
    for sale in map(app.state, lots(app)):
        assert not sale.paying
        assert sale.status not in ("open", "offered") or app.clock.now() < sale.deadline


def every_lot_is_finished(app: App) -> None:
    for sale in map(app.state, lots(app)):
        assert sale.status in ("settled", "unsold", "withdrawn")
        assert not sale.standing


ALWAYS: list[Callable[[App], None]] = [
    no_wallet_is_overdrawn,
    bids_rise_and_come_while_the_lot_is_open,
    the_reserve_decides_who_gets_an_offer,
    an_offer_stands_for_its_bidder_until_its_deadline,
    a_seller_is_paid_once,
]
AT_REST: list[Callable[[App], None]] = [
    holds_are_those_of_the_standing_bids,
    only_buyers_and_defaulting_winners_lose_a_deposit,
    cards_pay_for_sold_lots_only,
    the_bank_pays_what_is_due,
    the_catalogue_shows_the_open_lots,
    nothing_is_overdue,
]


def simulation() -> Simulation:
    return Simulation(
        Auctions,
        commands=[TopUp, Withdraw, m.ListLot, m.PlaceBid, m.WithdrawLot, m.Pay, m.DeclineOffer, m.ConfirmReceipt],
        given=a_lot_and_three_bidders,
        values={CurrentUser: ["ada", "bob", "cy", "sam"]},
        always=ALWAYS,
        at_rest=AT_REST,
        at_end=[every_lot_is_finished],
    )


def ada_leads(story: Story) -> None:
    a_lot_and_three_bidders(story)
    story.given(vase, m.PlaceBid(100))


def ada_won_and_bob_came_second(story: Story) -> None:
    a_lot_and_three_bidders(story)
    story.provide(CurrentUser, "bob").given(vase, m.PlaceBid(110))
    story.provide(CurrentUser, "ada").given(vase, m.PlaceBid(120))
    story.advance("1 hour").then(vase, m.Offered(m.Bid(2, "ada", 120), CLOSES_AT + timedelta(days=1), False))


def ada_has_paid(story: Story) -> None:
    ada_won_and_bob_came_second(story)
    story.given(vase, m.Pay())


def the_rules_at_rest_unless_parked(app: App) -> None:
    """A race retries no parked delivery, so it can end without coming to rest."""
    if not app.failures():
        for rule in AT_REST:
            rule(app)


def by(user: str, command: Command) -> Attempt:
    return Attempt(vase, command, context={CurrentUser: user})


def race(given: Callable[[Story], None], within: str, *attempts: Attempt, **more: Any) -> Race:
    return Race(Auctions, given=given, attempts=attempts, within=within, always=ALWAYS, **{"at_end": AT_REST, **more})


def two_equal_bids() -> Race:
    return race(a_lot_and_three_bidders, "2 hours", by("ada", m.PlaceBid(100)), by("bob", m.PlaceBid(100)))


def a_bidder_raises_and_walks_away() -> Race:
    return race(ada_leads, "2 hours", by("ada", m.PlaceBid(120)), by("ada", m.DeclineOffer()))


def withdrawals_overnight() -> Race:
    return race(a_lot_and_three_bidders, "1 day", Attempt(ada, Withdraw(50)), Attempt(ada, Withdraw(70)))


def a_bid_against_withdrawals() -> Race:
    attempts = by("ada", m.PlaceBid(100)), by("sam", m.WithdrawLot()), Attempt(ada, Withdraw(120))
    return race(a_lot_and_three_bidders, "30 minutes", *attempts)


def both_bidders_pay() -> Race:
    return race(ada_won_and_bob_came_second, "25 hours", by("ada", m.Pay()), by("bob", m.Pay()))


def the_winner_declines() -> Race:
    return race(ada_won_and_bob_came_second, "49 hours", by("ada", m.DeclineOffer()))


def a_payment_is_interrupted() -> Race:
    return race(ada_won_and_bob_came_second, "25 hours", by("ada", m.Pay()), interruptions=1)


def a_payment_in_an_outage() -> Race:
    faults = [Fault(Cards, "charge", ConnectionError(), lost_reply=True)]
    return race(ada_won_and_bob_came_second, "25 hours", by("ada", m.Pay()), faults=faults)


def a_payment_in_a_long_outage() -> Race:
    faults = [Fault(Cards, "charge", ConnectionError(), lost_reply=True)] * 3
    more = {"faults": faults, "may_park": [take_payment], "at_end": [the_rules_at_rest_unless_parked]}
    return race(ada_won_and_bob_came_second, "1 hour", by("ada", m.Pay()), **more)


def a_receipt_against_its_deadline() -> Race:
    faults = [Fault(Bank, "pay", ConnectionError(), lost_reply=True)]
    at_end = [*AT_REST, every_lot_is_finished]
    return race(ada_has_paid, "8 days", by("ada", m.ConfirmReceipt()), faults=faults, at_end=at_end)
