"""The ticket sales under uvicorn on PostgreSQL: a rush of customers over loopback, and then an audit."""

import asyncio
import json
import multiprocessing
import socket
import statistics
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection

import uvicorn

from bounda_core import App, PostgresStore
from features.tickets import Tickets
from features.tickets.gateway import Gateway
from features.tickets.mail import Mail
from features.tickets.messages import CheckoutStarted, SeatHeld, SeatListed, TicketIssued
from features.tickets.payments import Charged, ChargeRequested, Payment
from features.tickets.seats import Seat
from features.tickets.web import box_office
from tests.postgres import NO_SERVER, Server, programs

PRICE = 4_500
GATEWAY_SECONDS = 0.2


class NotingServices:
    """The gateway and the mailer. They ignore their keys, so that the audit sees any call that is made twice."""

    def __init__(self, file):
        self._file = file

    async def charge(self, booking, customer, cents, key):
        await asyncio.sleep(GATEWAY_SECONDS)
        self._file.write(f"charge {booking} {customer} {cents}\n".encode())
        return f"ch_{booking}"

    def send(self, to, subject, key):
        self._file.write(f"mail {to} {subject}\n".encode())


def serve(url, listener, calls):
    with calls.open("ab", buffering=0) as file:
        services = dict.fromkeys([Gateway, Mail], NotingServices(file))
        web = box_office(App(Tickets, store=PostgresStore(url), services=services))
        uvicorn.Server(uvicorn.Config(web, log_level="warning", timeout_keep_alive=60)).run([listener])


@contextmanager
def serving(url, calls):
    """Gives the address. A request that comes before the server is up waits in the socket's queue."""
    # asyncio only turns off Nagle's delay on a socket that names its protocol.
    with socket.socket(proto=socket.IPPROTO_TCP) as listener:
        listener.bind(("127.0.0.1", 0))
        listener.listen(1024)
        process = multiprocessing.get_context("spawn").Process(target=serve, args=[url, listener, calls])
        process.start()
        try:
            yield listener.getsockname()
        finally:
            process.terminate()
            process.join()


def ask(connection, method, path, body=None, key=None):
    headers = {"Content-Type": "application/json"} | ({"Idempotency-Key": key} if key else {})
    connection.request(method, path, body and json.dumps(body).encode(), headers)
    response = connection.getresponse()
    return response.status, json.load(response)


def buy(address, seat):
    """One seat is listed, held, wanted by a rival, and paid for with a double click. Gives each request's seconds."""
    buyer = {"customer": f"buyer-{seat}"}
    seconds = []
    with closing(HTTPConnection(*address, timeout=60)) as connection:

        def timed(*request):
            start = time.perf_counter()
            answer = ask(connection, *request)
            seconds.append(time.perf_counter() - start)
            return answer

        assert timed("PUT", f"/seats/{seat}", {"cents": PRICE})[0] == 201
        held = timed("POST", f"/seats/{seat}/hold", buyer)
        assert held == (201, {"version": 2, "seat": {"cents": PRICE, "status": "held"}}), held
        assert timed("POST", f"/seats/{seat}/hold", {"customer": "rival"}) == (409, {"refused": "SeatTaken"})
        for _ in range(2):
            status, paid = timed("POST", f"/seats/{seat}/payment", buyer, "click")
            assert (status, paid["version"]) == (202, 3), paid
    return seconds


def wait_for_the_tickets(calls, count):
    deadline = time.monotonic() + 120
    while calls.read_text().count("mail ") < count:
        assert time.monotonic() < deadline, "some tickets were never mailed"
        time.sleep(0.05)


def audit(url, seats, calls):
    expected_calls = Counter()
    with App(Tickets, store=PostgresStore(url)) as app:
        for seat in seats:
            booking = f"{seat}-1"
            buyer = f"buyer-{seat}"
            assert app.events(Seat.ref(seat)) == [
                SeatListed(PRICE),
                SeatHeld(booking, buyer),
                CheckoutStarted(booking, buyer, PRICE),
                TicketIssued(booking, buyer),
            ]
            assert app.events(Payment.ref(booking)) == [ChargeRequested(buyer, PRICE), Charged(f"ch_{booking}")]
            expected_calls.update([f"charge {booking} {buyer} {PRICE}", f"mail {buyer} Your ticket {booking}"])
        assert app.get_lag().last_global_position == 6 * len(seats)
        assert app.failures() == []
    assert Counter(calls.read_text().splitlines()) == expected_calls


def web(folder, sales=1000, customers=32):
    if not programs():
        yield NO_SERVER
        return
    seats = [f"S{number}" for number in range(sales)]
    calls = folder / "calls"
    with Server(durable=True) as server:
        with serving(server.url, calls) as address, ThreadPoolExecutor(customers) as pool:
            with closing(HTTPConnection(*address, timeout=60)) as connection:
                assert ask(connection, "GET", "/seats") == (200, [])
            start = time.perf_counter()
            seconds = [each for sale in pool.map(lambda seat: buy(address, seat), seats) for each in sale]
            answered = time.perf_counter() - start
            wait_for_the_tickets(calls, sales)
            mailed = time.perf_counter() - start
        audit(server.url, seats, calls)
    percentiles = statistics.quantiles(seconds, n=100)
    yield (
        f"the ticket sales under uvicorn on PostgreSQL, {customers} customers at once: "
        f"{len(seconds) / answered:.0f} requests/s, {percentiles[49] * 1000:.0f} ms at the median "
        f"and {percentiles[98] * 1000:.0f} ms at the 99th percentile"
    )
    yield f"with a gateway of 200 ms: {sales / mailed:.0f} sales/s, and none of {sales:,} was lost or doubled"
