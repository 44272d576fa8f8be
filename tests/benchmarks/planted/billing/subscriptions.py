"""A subscription is billed at the start of each period. A pause stops its clock, and an upgrade is billed at once."""

from datetime import UTC, datetime, timedelta
from decimal import ROUND_DOWN, Decimal
from enum import Enum
from typing import Literal

from attrs import evolve, frozen

from bounda_core import Aggregate, Command, Context, Event, Rejection

PERIOD = timedelta(days=30)
LONGEST_PAUSE = timedelta(days=60)
LONGEST_TRIAL_DAYS = 30
CENT = Decimal("0.01")
NEVER = datetime.min.replace(tzinfo=UTC)


class Plan(Enum):
    BASIC = "basic"
    PLUS = "plus"
    PRO = "pro"


PRICES = {Plan.BASIC: Decimal("9.90"), Plan.PLUS: Decimal("19.90"), Plan.PRO: Decimal("49.00")}


@frozen
class Subscribe(Command):
    customer: str
    plan: Plan
    trial_days: int | None = None


@frozen
class ChangePlan(Command):
    plan: Plan


@frozen
class Pause(Command):
    until: datetime


@frozen
class Resume(Command): ...


@frozen
class Cancel(Command):
    when: Literal["now", "at period end"]


@frozen
class Renew(Command): ...


@frozen
class EndPause(Command): ...


@frozen
class Terminate(Command): ...


@frozen
class Subscribed(Event):
    subscription: str
    customer: str
    plan: Plan
    renews_at: datetime


@frozen
class PeriodStarted(Event):
    renews_at: datetime


@frozen
class Billed(Event):
    invoice: str
    customer: str
    amount: Decimal


@frozen
class PlanChanged(Event):
    plan: Plan


@frozen
class Paused(Event):
    until: datetime
    left: timedelta


@frozen
class Resumed(Event):
    renews_at: datetime


@frozen
class CancellationScheduled(Event): ...


@frozen
class Ended(Event): ...


@frozen
class InvalidRequest(Rejection): ...


@frozen
class WrongStatus(Rejection): ...


@frozen
class Contract:
    status: Literal["new", "trial", "active", "paused", "ended"] = "new"
    customer: str = ""
    plan: Plan = Plan.BASIC
    covered: Decimal = Decimal(0)  # The price of the dearest plan that this period was billed for.
    renews_at: datetime = NEVER
    paused_until: datetime = NEVER
    left: timedelta = timedelta(0)  # Of the period, while paused.
    ending: bool = False
    invoices: int = 0


Subscription = Aggregate("Subscription", initial=Contract)


def bill(state: Contract, ctx: Context, amount: Decimal) -> Billed:
    return Billed(f"{ctx.id}-{state.invoices + 1}", state.customer, amount)


@Subscription.decide
def subscribe(state: Contract, command: Subscribe, ctx: Context) -> Subscribed | InvalidRequest | WrongStatus:
    if state.status != "new":
        return WrongStatus()
    days = command.trial_days or 0
    if not command.customer or not 0 <= days <= LONGEST_TRIAL_DAYS:
        return InvalidRequest()
    return Subscribed(ctx.id, command.customer, command.plan, ctx.now + timedelta(days=days))


@Subscription.decide
def renew(state: Contract, command: Renew, ctx: Context) -> list[PeriodStarted | Billed | Ended]:
    if state.status not in ("trial", "active") or ctx.now < state.renews_at:
        return []
    if state.ending:
        return [Ended()]
    return [PeriodStarted(state.renews_at + PERIOD), bill(state, ctx, PRICES[state.plan])]


@Subscription.decide
def change_plan(state: Contract, command: ChangePlan, ctx: Context) -> list[PlanChanged | Billed] | WrongStatus:
    if state.status not in ("trial", "active"):
        return WrongStatus()
    if command.plan == state.plan:
        return []
    share = Decimal(max(state.renews_at - ctx.now, timedelta(0)) / PERIOD)
    extra = ((PRICES[command.plan] - state.covered) * share).quantize(CENT, ROUND_DOWN)
    if state.status == "active" and extra > 0:
        return [PlanChanged(command.plan), bill(state, ctx, extra)]
    return [PlanChanged(command.plan)]


@Subscription.decide
def pause(state: Contract, command: Pause, ctx: Context) -> Paused | InvalidRequest | WrongStatus:
    if state.status != "active" or ctx.now >= state.renews_at:
        return WrongStatus()
    if command.until.tzinfo is None or not ctx.now < command.until <= ctx.now + LONGEST_PAUSE:
        return InvalidRequest()
    return Paused(command.until.astimezone(UTC), left=state.renews_at - ctx.now)


@Subscription.decide
def resume(state: Contract, command: Resume, ctx: Context) -> Resumed | WrongStatus:
    return Resumed(min(ctx.now, state.paused_until) + state.left) if state.status == "paused" else WrongStatus()


@Subscription.decide
def end_pause(state: Contract, command: EndPause, ctx: Context) -> Resumed | None:
    if state.status != "paused" or ctx.now < state.paused_until:
        return None
    return Resumed(state.paused_until + state.left)


@Subscription.decide
def cancel(state: Contract, command: Cancel) -> Ended | CancellationScheduled | WrongStatus | None:
    if state.status in ("new", "ended"):
        return WrongStatus()
    if command.when == "now":
        return Ended()
    return None if state.ending else CancellationScheduled()


@Subscription.decide
def terminate(state: Contract, command: Terminate) -> Ended | None:
    return None if state.status == "ended" else Ended()


@Subscription.evolve
def running(state: Contract, event: Subscribed | PeriodStarted | Billed | PlanChanged) -> Contract:
    match event:
        case Subscribed():
            return Contract("trial", event.customer, event.plan, renews_at=event.renews_at)
        case PeriodStarted():
            return evolve(state, status="active", renews_at=event.renews_at, covered=PRICES[state.plan])
        case Billed():
            return evolve(state, invoices=state.invoices + 1)
        case PlanChanged():
            return evolve(state, plan=event.plan, covered=max(state.covered, PRICES[event.plan]))


@Subscription.evolve
def stopping(state: Contract, event: Paused | Resumed | CancellationScheduled | Ended) -> Contract:
    match event:
        case Paused():
            return evolve(state, status="paused", paused_until=event.until, left=event.left)
        case Resumed():
            return evolve(state, status="active", renews_at=event.renews_at)
        case CancellationScheduled():
            return evolve(state, ending=True)
        case Ended():
            return evolve(state, status="ended")
