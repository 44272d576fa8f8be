"""Mistakes to plant in `creamery`, as (name, kind, race, edits)."""

BUGS = [
    (
        "a recall passes over a lot that is still being blended",
        "order",
        "a_blend_against_a_recall",
        (
            (
                'return recall_of(state, f"made from {command.source}")',
                'return None if state.status == "blending" else recall_of(state, f"made from {command.source}")',
            ),
        ),
    ),
    (
        "a blend gives up at the first refusal and keeps later parts",
        "order",
        "a_blend_against_a_recall",
        (("    if vat.waiting:\n", "    if vat.waiting and not vat.refused:\n"),),
    ),
    (
        "picking revives a shipment that was cancelled",
        "order",
        "a_shipment_from_plan_to_truck",
        (('    if state.status != "planned":\n        return None\n', ""),),
    ),
    (
        "the policy reads a shipment's status and then acts on it",
        "order",
        "a_recall_against_the_truck",
        (
            (
                "        else:\n            ctx.send(Shipment.ref(taker.id), shipments.RecallShipment())",
                "        elif ctx.state(Shipment.ref(taker.id)).status in shipments.OPEN:\n"
                "            with suppress(lots.NotNow):\n"
                "                ctx.send(Shipment.ref(taker.id), shipments.CancelShipment())\n"
                "        else:\n            ctx.send(Shipment.ref(taker.id), shipments.RecallShipment())",
            ),
        ),
    ),
    (
        "the lab's key is made from the time",
        "crash",
        "a_retest",
        (("event.sample, key=ctx.idempotency_key)", 'event.sample, key=f"{ctx.source.id}-{event.sample}-{ctx.now}")'),),
    ),
    (
        "a check of the stock fails in a repeat, which has drawn it already",
        "crash",
        "a_blend_against_a_shipment",
        (
            (
                "    for part in event.parts:\n",
                "    if any(ctx.state(Lot.ref(part.lot)).left < part.kg for part in event.parts):\n"
                "        ctx.send(ctx.source, lots.FinishBlend(None))\n"
                "        ctx.complete()\n"
                "        return vat\n"
                "    for part in event.parts:\n",
            ),
        ),
    ),
    (
        "a repeat cancels the chase again",
        "crash",
        "a_result_against_the_chase",
        (("with suppress(AlreadyExecuted, AlreadyCancelled):", "with suppress(AlreadyExecuted):"),),
    ),
    (
        "both notices have one key",
        "service",
        "a_recall_against_the_truck",
        (("key=ctx.idempotency_key_for(part))", "key=ctx.idempotency_key)"),),
    ),
    (
        "the last attempt drops a notice so as not to park",
        "service",
        "a_recall_during_a_long_outage",
        (
            (
                "        ctx[Notices].send(to, event.lot, ctx.source.id, key=ctx.idempotency_key_for(part))\n",
                "        try:\n"
                "            ctx[Notices].send(to, event.lot, ctx.source.id, key=ctx.idempotency_key_for(part))\n"
                "        except ConnectionError:\n"
                "            if not ctx.last_attempt:\n"
                "                raise\n",
            ),
        ),
    ),
    (
        "a timeout of the lab is tried again at once under another key",
        "service",
        "a_retest_while_the_lab_is_down",
        (
            (
                "    reference = ctx[Lab].order_test(ctx.source.id, event.sample, key=ctx.idempotency_key)\n",
                "    try:\n"
                "        reference = ctx[Lab].order_test(ctx.source.id, event.sample, key=ctx.idempotency_key)\n"
                "    except TimeoutError:\n"
                '        again = ctx.idempotency_key_for("again")\n'
                "        reference = ctx[Lab].order_test(ctx.source.id, event.sample, key=again)\n",
            ),
        ),
    ),
    (
        "a blend may name one lot twice",
        "value",
        "a_blend_that_names_a_lot_twice",
        (
            (
                "    if len({part.lot for part in command.parts}) < len(command.parts):\n"
                '        return Invalid("parts")\n',
                "",
            ),
        ),
    ),
    (
        "the time to load may run past the use-by date",
        "value",
        "a_shipment_on_the_last_day",
        (("Picked(min(ctx.now + LOADING, command.use_by))", "Picked(ctx.now + LOADING)"),),
    ),
    (
        "a blend takes the use-by date of its last part",
        "value",
        "a_blend_against_a_shipment",
        (("min(use_by for _, use_by in vat.drawn)", "vat.drawn[-1][1]"),),
    ),
    (
        "the result of an earlier sample clears a lot",
        "value",
        "an_old_result_comes_again",
        (("    if command.reference != state.reference:\n", "    if state.reference is None:\n"),),
    ),
    (
        "only the first sample of a test is chased",
        "liveness",
        "a_silent_lab",
        (("if state.reference != command.reference or", "if state.misses or state.reference != command.reference or"),),
    ),
    (
        "a lot that passed but was never released does not expire",
        "liveness",
        "a_result_that_nobody_acts_on",
        (("if state.status in IN_STORE else None", 'if state.status in ("quarantined", "released") else None'),),
    ),
]
