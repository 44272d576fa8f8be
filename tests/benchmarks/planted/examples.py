"""The bugs of the bank, the help desk and the shop."""

from .planting import Bug


def in_the_bank(name, race, *edits):
    return Bug(name, "bank", race, edits)


def in_the_help_desk(name, *edits):
    return Bug(name, "help_desk", "pause_and_resume", edits)


def in_the_shop(name, *edits, race="card_against_transfer"):
    return Bug(name, "orders", race, edits)


_REFUND = "    ctx[Payments].refund(ctx.source.id, key=ctx.idempotency_key)\n"
_NOTE = "    ctx.send(ctx.source, NoteRefund())\n"
_CAUGHT = "suppress(AlreadyExecuted, AlreadyCancelled)"
_STATUS_DECIDES = "state.stalls_at is not None and ctx.now >= state.stalls_at", 'state.status == "running"'

BUGS = [
    in_the_bank(
        "expiry has no guard",
        "approval_against_expiry",
        ('TransferExpired() if state.status == "awaiting" else None', "TransferExpired()"),
    ),
    in_the_bank(
        "a second approval is accepted until the money has moved",
        "two_agents",
        ('state.status != "awaiting"', 'state.status not in ("awaiting", "approved")'),
    ),
    in_the_bank("AlreadyExecuted is not caught", "approval_against_expiry", (_CAUGHT, "suppress(AlreadyCancelled)")),
    in_the_bank("AlreadyCancelled is not caught", "approval_against_expiry", (_CAUGHT, "suppress(AlreadyExecuted)")),
    in_the_bank(
        "NotScheduled is not caught, where arming can be skipped",
        "approval_against_request",
        ("event.needs_approval:\n        ctx.", 'ctx.state(ctx.source).status == "awaiting":\n        ctx.'),
    ),
    in_the_help_desk("a resume does not replace the timer", _STATUS_DECIDES, (', command_id="stall"', "")),
    in_the_help_desk("the old timer can fire before it is replaced", _STATUS_DECIDES),
    in_the_help_desk(
        "a resume does not re-arm the timer",
        ("stall_timer(event: TicketOpened | TicketResumed", "stall_timer(event: TicketOpened"),
    ),
    in_the_help_desk("the deadline itself is left out", ("ctx.now >= state.stalls_at", "ctx.now > state.stalls_at")),
    in_the_help_desk(
        "the timer is a microsecond early", ("at=event.stalls_at", "at=event.stalls_at - event.stalls_at.resolution")
    ),
    in_the_help_desk("paging is not idempotent", ("ctx.idempotency_key", "str(len(ctx[Pager].pages))")),
    in_the_help_desk(
        "a policy reads state that has moved on",
        ("ctx[Pager].page(", 'ctx.state(ctx.source).status == "stalled" and ctx[Pager].page('),
    ),
    in_the_shop("a timeout is taken for a refusal", ("except CardDeclined:", "except (CardDeclined, TimeoutError):")),
    in_the_shop(
        "each try has a fresh key",
        ("amount, key=ctx.idempotency_key", 'amount, key=f"{ctx.idempotency_key}/{ctx.attempt}"'),
    ),
    in_the_shop(
        "a refund is noted before it is made",
        (_REFUND + _NOTE, f'    if ctx.state(ctx.source).card == "refunded":\n        return\n{_NOTE}{_REFUND}'),
        race="refund_in_an_outage",
    ),
    in_the_shop(
        "a policy decides on state that it read before a command landed",
        ("class ConfirmPayment(Command):\n", "class ConfirmPayment(Command):\n    in_time: bool\n"),
        ('if state.status == "placed" else RefundDue()', "if command.in_time else RefundDue()"),
        ("ConfirmPayment(charge_id)", 'ConfirmPayment(ctx.state(ctx.source).status == "placed", charge_id)'),
    ),
    in_the_shop("the refund is lost when the charge is parked", ("if not ctx.last_attempt:", "if True:")),
]
