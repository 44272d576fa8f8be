"""Mistakes to plant in `auctions`: (name, kind, the race that finds it, edits)."""

CHARGE = "    charge = ctx[Cards].charge(bid.bidder, bid.amount - bid.deposit, key=ctx.idempotency_key)\n"
PAY = "ctx[Bank].pay(event.payee, event.amount, key=ctx.idempotency_key)"
RECHECK = "if not state.takes_bids(ctx.now) or not state.is_beaten_by(bid.amount):"

BUGS = [
    (
        "a bid is not compared again once its deposit is held",
        "order",
        "two_equal_bids",
        ((RECHECK, "if not state.takes_bids(ctx.now):"),),
    ),
    (
        "the old closing timer closes a lot that was extended",
        "order",
        "two_equal_bids",
        (('if state.status != "open" or ctx.now < state.deadline:', 'if state.status != "open":'),),
    ),
    (
        "the winner's timer ends the second chance",
        "order",
        "the_winner_declines",
        (('if state.status != "offered" or ctx.now < state.deadline:', 'if state.status != "offered":'),),
    ),
    (
        "funds are read first and held afterwards",
        "order",
        "a_bid_against_withdrawals",
        (
            ("    if command.amount > state.free:\n        return InsufficientFunds()\n", ""),
            (
                "    try:\n        ctx.send(wallet, PlaceHold(ctx.key, event.bid.deposit))\n"
                "    except InsufficientFunds:\n        ctx.complete()\n        return False\n",
                "    if ctx.state(wallet).free < event.bid.deposit:\n        ctx.complete()\n        return False\n"
                "    ctx.send(wallet, PlaceHold(ctx.key, event.bid.deposit))\n",
            ),
        ),
    ),
    (
        "a late payment buys a lot that is offered to the runner-up",
        "order",
        "both_bidders_pay",
        ((" and state.standing[0] == command.bid\n", "\n"),),
    ),
    (
        "a repeated cancellation is not expected",
        "crash",
        "a_receipt_against_its_deadline",
        (("suppress(AlreadyExecuted, AlreadyCancelled)", "suppress(AlreadyExecuted)"),),
    ),
    (
        "the key of a transfer holds the day on which it is sent",
        "crash",
        "withdrawals_overnight",
        ((PAY, 'ctx[Bank].pay(event.payee, event.amount, key=f"{ctx.now:%Y%m%d}-{ctx.idempotency_key}")'),),
    ),
    (
        "a payment is skipped once its offer has lapsed, though a crashed run made the charge",
        "crash",
        "a_payment_is_interrupted",
        ((CHARGE, "    if bid not in ctx.state(ctx.source).standing:\n        return\n" + CHARGE),),
    ),
    (
        "each attempt at a payout has a key of its own",
        "service",
        "a_receipt_against_its_deadline",
        ((PAY, "ctx[Bank].pay(event.payee, event.amount, key=ctx.idempotency_key_for(str(ctx.attempt)))"),),
    ),
    (
        "a retry gives up when the outage has outlasted the deadline to pay",
        "service",
        "a_payment_in_an_outage",
        ((CHARGE, "    if ctx.attempt > 1 and not ctx.state(ctx.source).paying:\n        return\n" + CHARGE),),
    ),
    (
        "the last timeout counts as a declined card",
        "service",
        "a_payment_in_a_long_outage",
        (
            (
                CHARGE,
                f"    try:\n    {CHARGE}    except ConnectionError:\n"
                "        if not ctx.last_attempt:\n            raise\n        charge = None\n",
            ),
        ),
    ),
    (
        "a bid of exactly the reserve does not win",
        "value",
        "two_equal_bids",
        (("bids[0].amount >= (state.terms.reserve or 0)", "bids[0].amount > (state.terms.reserve or 0)"),),
    ),
    (
        "a payment is taken at the very deadline",
        "value",
        "both_bidders_pay",
        (("state.paying or ctx.now >= state.deadline", "state.paying or ctx.now > state.deadline"),),
    ),
    (
        "a bidder who raises her bid is her own runner-up",
        "value",
        "a_bidder_raises_and_walks_away",
        (("[other for other in state.standing if other.bidder != bid.bidder][:1]", "state.standing[:1]"),),
    ),
    (
        "an extension does not arm the closing timer again",
        "liveness",
        "two_equal_bids",
        (("case m.LotListed() | m.ClosingExtended():", "case m.LotListed():"),),
    ),
    (
        "a second chance has no timer of its own",
        "liveness",
        "the_winner_declines",
        (("case m.Offered():\n            ctx.", "case m.Offered(second_chance=False):\n            ctx."),),
    ),
]
