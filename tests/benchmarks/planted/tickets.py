"""The bugs of the ticket sales."""

from .planting import Bug


def bug(name, race, *edits):
    return Bug(name, "tickets", race, edits)


_SAME_BOOKING_UNSOLD = 'state.booking == command.booking and state.status != "sold"'
_ISSUE = "TicketIssued(command.booking, state.customer) if state.booking == command.booking"
_RELEASE = "HoldReleased(command.booking) if state.booking == command.booking"
_FRESH_KEY = 'key=f"{ctx.idempotency_key}/{ctx.attempt}"'
_REFUND = "    await ctx[Gateway].refund(ctx.source.id, key=ctx.idempotency_key)\n"
_NOTE = "    await ctx.send(ctx.source, NoteRefund())\n"
_IF_UNREFUNDED = '    if (await ctx.state(ctx.source)).status == "refunded":\n        return\n'
_MAIL_TICKET = 'ctx[Mail].send(event.customer, f"Your ticket {event.booking}", key=ctx.idempotency_key)'
_CHARGE = "    try:\n        charge_id = await ctx[Gateway]"
_ON_EXPIRED = """@Checkout.on(starts=False, key=booking_of)
def on_expired(state: Sale, event: HoldExpired, ctx: Reaction) -> Sale:
    ctx.complete()
    return state
"""

BUGS = [
    bug("a sold seat can expire", "two_buyers", (_SAME_BOOKING_UNSOLD, "state.booking == command.booking")),
    bug(
        "a ticket goes to whoever is paying now",
        "two_buyers",
        (_ISSUE, 'TicketIssued(command.booking, state.customer) if state.status == "paying"'),
    ),
    bug("a late payment is kept", "two_buyers", ("HoldLapsed:\n        pay_back(ctx)", "HoldLapsed:\n        pass")),
    bug("an offer has no deadline", "two_buyers", ("(event: SeatHeld | SeatOffered, ctx", "(event: SeatHeld, ctx")),
    bug(
        "cancelling a deadline that has just passed fails",
        "two_buyers",
        ("suppress(AlreadyExecuted, AlreadyCancelled)", "suppress(AlreadyCancelled)"),
    ),
    bug(
        "the mail of an offer goes to whoever has the seat now",
        "a_declined_card",
        ('send(event.customer, f"Seat', 'send(ctx.state(ctx.source).customer, f"Seat'),
    ),
    bug(
        "an old deadline ends the next customer's hold",
        "a_declined_card",
        (_SAME_BOOKING_UNSOLD, 'state.status in ("held", "paying")'),
    ),
    bug(
        "a late decline releases the next customer's hold",
        "a_declined_card",
        (_RELEASE, 'HoldReleased(command.booking) if state.status in ("held", "paying")'),
    ),
    bug(
        "a charge after a decline and a crash is kept",
        "a_declined_card",
        ('    if state.status == "failed":\n        return RefundDue()\n', ""),
    ),
    bug(
        "a charge that was noted can still be given up",
        "a_gateway_that_times_out",
        ('RefundDue()] if state.status == "charging" else []', "RefundDue()]"),
    ),
    bug(
        "a charge that is given up is not paid back",
        "a_gateway_that_times_out",
        ("[ChargeFailed(), RefundDue()]", "[ChargeFailed()]"),
    ),
    bug(
        "each try of a refund has a fresh key",
        "a_gateway_that_times_out",
        ("refund(ctx.source.id, key=ctx.idempotency_key", f"refund(ctx.source.id, {_FRESH_KEY}"),
    ),
    bug(
        "a passer-by takes a seat that is due to the line",
        "a_return_and_a_rush",
        ("command.customer) if state.is_open", 'command.customer) if state.status == "free"'),
    ),
    bug(
        "one can join the line of a free seat, and is never served",
        "a_return_and_a_rush",
        ("if state.is_open or command.customer in", "if command.customer in"),
    ),
    bug(
        "a refund is noted first, and a crash then loses it",
        "a_return_and_a_rush",
        (_REFUND + _NOTE, _IF_UNREFUNDED + _NOTE + _REFUND),
    ),
    bug(
        "an offer is made for a seat that has been taken",
        "a_return_and_a_rush",
        ('if state.status == "free" and state.line:', "if state.line:"),
    ),
    bug(
        "a double click charges twice",
        "a_change_of_mind",
        ('if state.status != "held" or state', 'if state.status not in ("held", "paying") or state'),
    ),
    bug(
        "each try of a mail has a fresh key",
        "a_change_of_mind",
        ('{event.booking}", key=ctx.idempotency_key', f'{{event.booking}}", {_FRESH_KEY}'),
    ),
    bug(
        "a ticket that is returned at once is never mailed",
        "a_change_of_mind",
        (_MAIL_TICKET, f'ctx.state(ctx.source).status == "sold" and {_MAIL_TICKET}'),
    ),
    bug(
        "a ticket can be returned while it is being paid for",
        "a_change_of_mind",
        ('state.status != "sold" or', 'state.status not in ("paying", "sold") or'),
    ),
    bug(
        "each try of a charge has a fresh key",
        "a_gateway_that_times_out",
        ("event.cents, key=ctx.idempotency_key", f"event.cents, {_FRESH_KEY}"),
    ),
    bug(
        "the last timeout is taken for a decline",
        "a_gateway_that_times_out",
        ("ctx.send(ctx.source, AbandonCharge())", "ctx.send(ctx.source, NoteDecline())"),
    ),
    bug(
        "a decline after a crash undoes a noted charge",
        "a_declined_card",
        ('ChargeFailed() if state.status == "charging" else None', "ChargeFailed()"),
    ),
    bug(
        "a charge is noted before it is made",
        "a_declined_card",
        (_CHARGE, '    await ctx.send(ctx.source, NoteCharge("ch"))\n' + _CHARGE),
    ),
    bug(
        "a released hold is offered to nobody",
        "a_declined_card",
        ("(event: HoldExpired | HoldReleased | TicketReturned, ctx", "(event: HoldExpired | TicketReturned, ctx"),
    ),
    bug(
        "the mail of a ticket goes to whoever has the seat now",
        "a_change_of_mind",
        ('send(event.customer, f"Your', 'send(ctx.state(ctx.source).customer, f"Your'),
    ),
    bug(
        "a late payment is kept while the next customer pays",
        "two_buyers",
        (
            "HoldLapsed:\n        pay_back(ctx)",
            'HoldLapsed:\n        ctx.state(Seat.ref(state.seat)).status == "paying" or pay_back(ctx)',
        ),
    ),
    bug(
        "an offer that is paid for at once is never mailed",
        "two_buyers",
        (
            'ctx[Mail].send(event.customer, f"Seat',
            'ctx.state(ctx.source).status == "held" and ctx[Mail].send(event.customer, f"Seat',
        ),
    ),
    bug(
        "a return is not paid back once the seat is taken again",
        "a_return_and_a_rush",
        ("-> Sale:\n    pay_back(ctx)", '-> Sale:\n    ctx.state(ctx.source).status == "free" and pay_back(ctx)'),
    ),
    bug(
        "a checkout ends with its hold, and so misses a late charge",
        "two_buyers",
        ("CheckoutStarted, HoldLapsed, IssueTicket", "CheckoutStarted, HoldExpired, HoldLapsed, IssueTicket"),
        ("def pay_back(", _ON_EXPIRED + "def pay_back("),
    ),
]
