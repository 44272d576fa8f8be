"""Mistakes to plant in `billing`: (name, kind, the race that finds it, edits)."""

CHARGE = "    charge = ctx[Gateway].charge(ctx.source.id, card, event.bill.amount, key=ctx.idempotency_key)\n"
RENEW = 'if state.status not in ("trial", "active") or ctx.now < state.renews_at:'
ARM = '            ctx.schedule(ctx.source, s.Renew(), at=event.renews_at, command_id="renew")\n'

BUGS = [
    (
        "a renewal trusts that a cancellation has disarmed it",
        "order",
        "a_cancellation_against_the_renewal",
        ((RENEW, 'if state.status == "paused" or ctx.now < state.renews_at:'),),
    ),
    (
        "the old renewal date still counts just after a pause",
        "order",
        "a_pause_against_the_renewal",
        ((RENEW, 'if state.status not in ("trial", "active"):'),),
    ),
    (
        "the timer of an earlier pause ends a later one",
        "order",
        "a_pause_is_cut_short_and_taken_again",
        (('if state.status != "paused" or ctx.now < state.paused_until:', 'if state.status != "paused":'),),
    ),
    (
        "an invoice is read before the charge, and taken to be still open after it",
        "order",
        "a_new_card_and_a_cancellation_during_dunning",
        (
            (
                '    if state.status != "charging":  # It was voided meanwhile.\n'
                "        return RefundGranted(command.charge, state.bill.amount) if command.charge else None\n",
                '    if state.status != "charging":\n        return None\n',
            ),
            (
                CHARGE,
                '    voided = ctx.state(ctx.source).status == "void"\n' + CHARGE + "    if voided and charge:\n"
                '        ctx[Gateway].refund(charge, event.bill.amount, key=ctx.idempotency_key_for("refund"))\n',
            ),
        ),
    ),
    (
        "an invoice is dated when its handler runs",
        "crash",
        "a_cancellation_against_the_renewal",
        (("event.amount, ctx.at)", "event.amount, ctx.now)"),),
    ),
    (
        "the key of a charge holds the card",
        "crash",
        "a_new_card_against_the_renewal",
        ((CHARGE, CHARGE.replace("ctx.idempotency_key", "ctx.idempotency_key_for(str(card))")),),
    ),
    (
        "a repeat finds the timer cancelled, and does not arm the end of the pause",
        "crash",
        "a_pause_is_interrupted",
        (
            (
                '            disarm(ctx, "renew")\n'
                '            ctx.schedule(ctx.source, s.EndPause(), at=event.until, command_id="resume")\n',
                "            with suppress(AlreadyCancelled):\n"
                "                with suppress(AlreadyExecuted):\n"
                '                    ctx.unschedule(ctx.source, "renew")\n'
                '                ctx.schedule(ctx.source, s.EndPause(), at=event.until, command_id="resume")\n',
            ),
        ),
    ),
    (
        "a timeout counts as a declined card",
        "service",
        "a_cancellation_in_an_outage",
        ((CHARGE, f"    try:\n    {CHARGE}    except TimeoutError:\n        charge = None\n"),),
    ),
    (
        "a retry drops the charge of an invoice that was voided during the outage",
        "service",
        "a_cancellation_in_an_outage",
        ((CHARGE, '    if ctx.attempt > 1 and ctx.state(ctx.source).status == "void":\n        return\n' + CHARGE),),
    ),
    (
        "two refunds of one charge share a key",
        "service",
        "three_refunds",
        (("event.charge, event.amount, key=ctx.idempotency_key", "event.charge, event.amount, key=event.charge"),),
    ),
    (
        "an upgrade in the last moments of a period is billed at zero",
        "value",
        "an_upgrade_against_the_renewal",
        (
            (
                'state.status == "active" and extra > 0',
                'state.status == "active" and PRICES[command.plan] > state.covered',
            ),
        ),
    ),
    (
        "a downgrade forgets what the period has paid for",
        "value",
        "up_and_down_and_up",
        (("covered=max(state.covered, PRICES[event.plan])", "covered=PRICES[event.plan]"),),
    ),
    (
        "a refund is compared with the invoice, not with what is left of it",
        "value",
        "three_refunds",
        (("<= state.bill.amount - state.refunded or", "<= state.bill.amount or"),),
    ),
    (
        "only a pause that is cut short arms the renewal again",
        "liveness",
        "a_pause_runs_out",
        (
            (
                '            disarm(ctx, "resume")\n' + ARM,
                "            with suppress(AlreadyExecuted):\n"
                "                with suppress(AlreadyCancelled):\n"
                '                    ctx.unschedule(ctx.source, "resume")\n    ' + ARM,
            ),
        ),
    ),
    (
        "a write-off does not end a subscription that is paused",
        "liveness",
        "a_pause_during_dunning",
        (('None if state.status == "ended" else Ended()', 'Ended() if state.status == "active" else None'),),
    ),
    (
        "the reminder arms the retry, but not once a mail outage has outlasted its date",
        "liveness",
        "dunning_without_mail",
        (
            (
                "@policy\ndef retry_later(event: i.Declined, ctx: Reaction) -> None:\n"
                '    ctx.schedule(ctx.source, i.RetryCharge(), at=event.retry_at, command_id="retry")\n\n\n',
                "",
            ),
            ("remind, retry_later, try_new_card", "remind, try_new_card"),
            ("keep_dates, retry_later, try_new_card", "keep_dates, try_new_card"),
            (
                "    ctx[Mail].remind(event.bill.customer, ctx.source.id, key=ctx.idempotency_key)\n",
                "    ctx[Mail].remind(event.bill.customer, ctx.source.id, key=ctx.idempotency_key)\n"
                "    if event.retry_at > ctx.now or ctx.attempt == 1:\n"
                '        ctx.schedule(ctx.source, i.RetryCharge(), at=event.retry_at, command_id="retry")\n',
            ),
        ),
    ),
]
