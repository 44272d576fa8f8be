"""The scene, the rules of billing, one simulation, and some races."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any, cast

from bounda_core import App, Ref
from bounda_story import Attempt, Fault, Race, Simulation, Story

from . import Billing
from . import invoices as i
from . import subscriptions as s
from .customers import Customer, SetCard
from .fakes import FakeGateway, FakeMail
from .reactions import Gateway, Mail
from .receivables import unpaid

ada, bob = Customer.ref("ada"), Customer.ref("bob")
news, first_invoice = s.Subscription.ref("news"), i.Invoice.ref("news-1")
START = datetime(2026, 1, 1, tzinfo=UTC)


def two_customers_and_a_subscription(story: Story) -> None:
    story.provide(Gateway, FakeGateway(good_cards=("visa", "amex"))).provide(Mail, FakeMail())
    story.given(ada, SetCard("visa")).given(bob, SetCard("expired"))
    story.given(news, s.Subscribe("ada", s.Plan.BASIC))


def subscriptions(app: App) -> list[Ref]:
    return [s.Subscription.ref(event.subscription) for event in app.events() if isinstance(event, s.Subscribed)]


def invoices(app: App, of: Ref | None = None) -> list[Ref]:
    return [i.Invoice.ref(event.invoice) for event in app.events(of) if isinstance(event, s.Billed)]


def no_invoice_is_charged_twice(app: App) -> None:
    for invoice in invoices(app):
        assert len(cast(FakeGateway, app.services[Gateway]).charges_for(invoice.id)) <= 1


def a_period_lasts_thirty_days_without_its_pauses(app: App) -> None:
    for subscription in subscriptions(app):
        subscribed, *later = app.history(subscription)
        assert isinstance(subscribed.event, s.Subscribed)
        due, paused = subscribed.event.renews_at, None
        for recorded in later:
            match recorded.event:
                case s.Paused(until):
                    paused = recorded.at, until
                case s.Resumed(renews_at):
                    assert paused
                    due += min(recorded.at, paused[1]) - paused[0]
                    paused = None
                    assert renews_at == due
                case s.PeriodStarted(renews_at):
                    assert not paused
                    assert recorded.at >= due
                    due += s.PERIOD
                    assert renews_at == due


def a_cancelled_subscription_does_not_go_on(app: App) -> None:
    for subscription in subscriptions(app):
        kinds = [type(event) for event in app.events(subscription)]
        assert s.Ended not in kinds[:-1]
        if s.CancellationScheduled in kinds:
            assert s.PeriodStarted not in kinds[kinds.index(s.CancellationScheduled) :]


def a_period_costs_at_most_its_dearest_plan_and_a_trial_nothing(app: App) -> None:
    for subscription in subscriptions(app):
        price = limit = billed = Decimal(0)
        for event in app.events(subscription):
            match event:
                case s.Subscribed(plan=plan) | s.PlanChanged(plan):
                    price = s.PRICES[plan]
                    limit = limit and max(limit, price)
                case s.PeriodStarted():
                    limit, billed = price, Decimal(0)
                case s.Billed(amount=amount):
                    billed += amount
                    assert amount > 0
                    assert billed <= limit


def the_gateway_keeps_what_was_paid_and_not_refunded(app: App) -> None:
    gateway = cast(FakeGateway, app.services[Gateway])
    for invoice in invoices(app):
        claim = app.state(invoice)
        due = claim.bill.amount - claim.refunded if claim.status == "paid" else 0
        assert sum(map(gateway.left_of, gateway.charges_for(invoice.id))) == due


def nothing_is_late(app: App) -> None:
    now = app.clock.now()
    for contract in map(app.state, subscriptions(app)):
        if contract.status != "ended":
            assert now < (contract.paused_until if contract.status == "paused" else contract.renews_at)
    for claim in map(app.state, invoices(app)):
        assert claim.status not in ("new", "charging")
        assert claim.status != "overdue" or now < claim.retry_at


def an_unpaid_subscription_ends_and_an_ended_one_is_not_dunned(app: App) -> None:
    for subscription in subscriptions(app):
        statuses = {app.state(invoice).status for invoice in invoices(app, subscription)}
        assert ("overdue" if app.state(subscription).status == "ended" else "written off") not in statuses


def each_decline_gets_one_reminder(app: App) -> None:
    due = [(e.bill.customer, ref.id) for ref in invoices(app) for e in app.events(ref) if isinstance(e, i.Declined)]
    assert sorted(cast(FakeMail, app.services[Mail]).sent.values()) == sorted(due)


def receivables_are_the_overdue_invoices(app: App) -> None:
    customers = {app.state(subscription).customer for subscription in subscriptions(app)}
    listed = {invoice for customer in customers for invoice in app.query(unpaid, customer)}
    assert listed == {invoice.id for invoice in invoices(app) if app.state(invoice).status == "overdue"}


ALWAYS: list[Callable[[App], None]] = [
    no_invoice_is_charged_twice,
    a_period_lasts_thirty_days_without_its_pauses,
    a_cancelled_subscription_does_not_go_on,
    a_period_costs_at_most_its_dearest_plan_and_a_trial_nothing,
]
AT_REST: list[Callable[[App], None]] = [
    the_gateway_keeps_what_was_paid_and_not_refunded,
    nothing_is_late,
    an_unpaid_subscription_ends_and_an_ended_one_is_not_dunned,
    each_decline_gets_one_reminder,
    receivables_are_the_overdue_invoices,
]


def simulation() -> Simulation:
    return Simulation(
        Billing,
        commands=[SetCard, s.Subscribe, s.ChangePlan, s.Pause, s.Resume, s.Cancel, i.PayNow, i.Refund],
        given=two_customers_and_a_subscription,
        values={"card": ["visa", "amex", "expired", None]},
        within="100 days",
        always=ALWAYS,
        at_rest=AT_REST,
    )


def an_upgrade_was_declined(story: Story) -> None:
    two_customers_and_a_subscription(story)
    story.given(ada, SetCard("expired")).given(news, s.ChangePlan(s.Plan.PLUS))


def paused_for_ten_days(story: Story) -> None:
    two_customers_and_a_subscription(story)
    story.given(news, s.Pause(START + timedelta(days=10)))


def race(given: Callable[[Story], None], within: str, *attempts: Attempt, **more: Any) -> Race:
    return Race(Billing, given=given, attempts=attempts, within=within, always=ALWAYS, at_end=AT_REST, **more)


def a_pause_against_the_renewal() -> Race:
    pause = Attempt(news, s.Pause(START + timedelta(days=40)))
    return race(two_customers_and_a_subscription, "41 days", pause, Attempt(news, s.Resume()))


def a_pause_runs_out() -> Race:
    return race(two_customers_and_a_subscription, "41 days", Attempt(news, s.Pause(START + timedelta(days=10))))


def a_pause_is_interrupted() -> Race:
    pause = Attempt(news, s.Pause(START + timedelta(days=10)))
    return race(two_customers_and_a_subscription, "11 days", pause, interruptions=1)


def a_pause_is_cut_short_and_taken_again() -> Race:
    pause = Attempt(news, s.Pause(START + timedelta(days=20)))
    return race(paused_for_ten_days, "21 days", Attempt(news, s.Resume()), pause)


def a_cancellation_against_the_renewal() -> Race:
    return race(two_customers_and_a_subscription, "31 days", Attempt(news, s.Cancel("now")))


def an_upgrade_against_the_renewal() -> Race:
    return race(two_customers_and_a_subscription, "30 days", Attempt(news, s.ChangePlan(s.Plan.PRO)))


def up_and_down_and_up() -> Race:
    plans = s.Plan.PRO, s.Plan.BASIC, s.Plan.PRO
    return race(two_customers_and_a_subscription, "1 day", *(Attempt(news, s.ChangePlan(plan)) for plan in plans))


def a_new_card_against_the_renewal() -> Race:
    return race(two_customers_and_a_subscription, "31 days", Attempt(ada, SetCard("amex")))


def a_cancellation_in_an_outage() -> Race:
    faults = [Fault(Gateway, "charge", TimeoutError(), lost_reply=True)]
    return race(two_customers_and_a_subscription, "30 days", Attempt(news, s.Cancel("now")), faults=faults)


def three_refunds() -> Race:
    attempts = [Attempt(first_invoice, i.Refund(Decimal(amount))) for amount in ("4.95", "4.95", "9.90")]
    faults = [Fault(Gateway, "refund", TimeoutError(), lost_reply=True)]
    return race(two_customers_and_a_subscription, "1 day", *attempts, faults=faults)


def dunning_without_mail() -> Race:
    faults = [Fault(Mail, "remind", ConnectionError(), lost_reply=True)]
    return race(an_upgrade_was_declined, "7 days", faults=faults)


def a_new_card_and_a_cancellation_during_dunning() -> Race:
    return race(an_upgrade_was_declined, "2 days", Attempt(ada, SetCard("amex")), Attempt(news, s.Cancel("now")))


def a_pause_during_dunning() -> Race:
    return race(an_upgrade_was_declined, "7 days", Attempt(news, s.Pause(START + timedelta(days=30))))
