"""Mistakes to plant in `lockers`, as (name, kind, race, edits)."""

BUGS = [
    (
        "the answer for an earlier leg assigns the door",
        "order",
        "two_redirects",
        (('state.status == "routing" and command.leg == state.leg', 'state.status == "routing"'),),
    ),
    (
        "a jam reroutes a parcel that was dropped off meanwhile",
        "order",
        "a_jam_against_the_courier",
        (('if state.status == "expected" and command.leg == state.leg:', "if command.leg == state.leg:"),),
    ),
    (
        "the expiry trusts its timer though the deadline moved",
        "order",
        "extensions_against_the_deadline",
        (("    if ctx.now < state.deadline:\n        return None\n", ""),),
    ),
    (
        "cancelling a timer that has already run",
        "order",
        "collection_against_the_deadline",
        (("suppress(NotScheduled, AlreadyExecuted, AlreadyCancelled)", "suppress(NotScheduled, AlreadyCancelled)"),),
    ),
    (
        "an extension leaves the parcel on the list to take back",
        "order",
        "a_late_extension_against_the_courier",
        (("event: Routed | BecameOverdue | Extended | Closed,", "event: Routed | BecameOverdue | Closed,"),),
    ),
    (
        "a text gets a fresh key in each run",
        "crash",
        "a_drop_off_while_providers_fail",
        (
            ("from typing import Protocol\n", "from typing import Protocol\nfrom uuid import uuid4\n"),
            ('{news}", key=ctx.idempotency_key)', '{news}", key=str(uuid4()))'),
        ),
    ),
    (
        "a repeat cancels a timer again",
        "crash",
        "collection_against_the_deadline",
        (("suppress(NotScheduled, AlreadyExecuted, AlreadyCancelled)", "suppress(NotScheduled, AlreadyExecuted)"),),
    ),
    (
        "a repeat sees the active code and forgets to keep it",
        "crash",
        "a_short_stay",
        (
            (
                "    without_code(held, ctx)\n    code =",
                "    if ctx.state(ctx.source).code is not None:\n        return held\n"
                "    without_code(held, ctx)\n    code =",
            ),
        ),
    ),
    (
        "each attempt to grant a code has its own key",
        "service",
        "a_drop_off_while_providers_fail",
        (("ctx.key, key=ctx.idempotency_key)", 'ctx.key, key=f"{ctx.idempotency_key}-{ctx.attempt}")'),),
    ),
    (
        "revoking a code is best effort",
        "service",
        "a_collection_while_the_locks_are_away",
        (("ctx[Locks].revoke(held.code)", "with suppress(TimeoutError):\n            ctx[Locks].revoke(held.code)"),),
    ),
    (
        "the key of a text is the same for a second code",
        "service",
        "somebody_guesses",
        (('{news}", key=ctx.idempotency_key)', '{news}", key=f"{ctx.source.id}-{type(event).__name__}")'),),
    ),
    (
        "a new leg to the same station keeps the old door too",
        "value",
        "two_redirects",
        (("    if held.station:\n", "    if held.station and held.station != event.station:\n"),),
    ),
    (
        "the limit holds for each extension and not for their sum",
        "value",
        "extensions_against_the_deadline",
        (("<= MAX_EXTRA_DAYS - state.extra_days:", "<= MAX_EXTRA_DAYS:"),),
    ),
    (
        "a late extension counts from the old deadline",
        "value",
        "a_late_extension_against_the_courier",
        (("max(state.deadline, ctx.now) + timedelta", "state.deadline + timedelta"),),
    ),
    (
        "a parcel with no door never lapses",
        "liveness",
        "a_parcel_that_fits_nowhere",
        (("    if state.status in ON_THE_WAY:\n", '    if state.status in ("routing", "expected"):\n'),),
    ),
    (
        "an extension does not move the timer",
        "liveness",
        "an_extension_runs_out",
        (("event: p.DroppedOff | p.Extended,", "event: p.DroppedOff,"),),
    ),
]
