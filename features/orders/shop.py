"""The orders domain, running for real: `python -m features.orders.shop orders.db`.

It places an order twice a second, and pays for two in three. The rest are cancelled after three seconds. Kill it
at any moment and start it again: it carries on, and the deadlines that passed meanwhile fire.
"""

import argparse
import itertools
import time
from contextlib import suppress
from datetime import timedelta
from decimal import Decimal

from bounda_core import App, SQLiteStore

from . import Orders
from .orders import Line, NotPayable, Order, PayOrder, PlaceOrder
from .summaries import orders_by_status


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", help="the store, which is made if it is missing")
    parser.add_argument("--seconds", type=float, default=0.5, help="the pause between orders")
    options = parser.parse_args()
    order = PlaceOrder("ada", (Line("tea", 2, Decimal("3.50")),), pay_within=timedelta(seconds=6 * options.seconds))

    with App(Orders, store=SQLiteStore(options.path)) as app, suppress(KeyboardInterrupt):
        app.process_until_idle()
        placed = sum(app.query(orders_by_status).values())
        print(f"found {placed} orders: {app.query(orders_by_status)}", flush=True)
        app.start()
        for number in itertools.count(placed + 1):
            ref = Order.ref(f"o-{number}")
            app.send(ref, order)
            if number % 3:
                with suppress(NotPayable):  # The deadline may win.
                    app.send(ref, PayOrder())
            print(f"placed {ref}: {app.query(orders_by_status)}, lag {app.get_lag().max_lag}", flush=True)
            time.sleep(options.seconds)


if __name__ == "__main__":
    main()
