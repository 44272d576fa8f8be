"""The real routes, on the story's clock. The last test serves them as production does, with a worker."""

import time

import pytest

from bounda_core import App, SQLiteStore
from bounda_story import Fault

from . import Tickets
from .fakes import FakeGateway, Outbox
from .gateway import Gateway
from .mail import Mail
from .messages import (
    CheckoutStarted,
    HoldExpired,
    HoldSeat,
    JoinedWaitingList,
    PayForSeat,
    SeatHeld,
    SeatListed,
    SeatOffered,
    TicketIssued,
    TicketReturned,
)
from .payments import Charged, ChargeRequested, Payment, RefundDue, Refunded
from .seats import Seat

pytest.importorskip("fastapi", reason="the web example needs FastAPI: pip install fastapi httpx2")

from fastapi.testclient import TestClient

from .web import box_office

seat, payment = Seat.ref("A1"), Payment.ref("A1-1")
ADA, BOB = {"customer": "ada"}, {"customer": "bob"}
LISTED, HELD = SeatListed(4_500), SeatHeld("A1-1", "ada")
STARTED, ISSUED = CheckoutStarted("A1-1", "ada", 4_500), TicketIssued("A1-1", "ada")
REQUESTED, CHARGED = ChargeRequested("ada", 4_500), Charged("ch_A1-1")


@pytest.fixture
def client(story):
    story.provide(Gateway, FakeGateway()).provide(Mail, Outbox())
    with TestClient(box_office(story.live_app)) as client:
        yield client


def test_each_answer_shows_the_seat_as_that_request_left_it(story, client):
    listed = client.put("/seats/A1", json={"cents": 4_500})
    assert (listed.status_code, listed.json()) == (201, {"version": 1, "seat": {"cents": 4_500, "status": "free"}})
    assert client.post("/seats/A1/hold", json=ADA).json()["seat"]["status"] == "held"
    assert client.post("/seats/A1/payment", json=ADA).status_code == 202
    story.then(seat, LISTED, HELD, STARTED, ISSUED).then(payment, REQUESTED, CHARGED)
    assert client.get("/seats/A1").json() == {"cents": 4_500, "status": "sold"}


def test_a_ticket_is_taken_back(story, client):
    story.given(seat, LISTED, HoldSeat("ada"), PayForSeat("ada"))
    assert client.post("/seats/A1/return", json=ADA).status_code == 202
    story.then(seat, TicketReturned("A1-1")).then(payment, RefundDue(), Refunded())
    assert client.get("/seats").json() == ["A1"]
    assert story.app.services[Gateway].kept() == 0


def test_a_payment_is_taken_while_the_gateway_is_down(story, client):
    story.given(seat, LISTED, HoldSeat("ada")).inject(Fault(Gateway, "charge", ConnectionError()))
    paid = client.post("/seats/A1/payment", json=ADA)
    assert (paid.status_code, paid.json()["seat"]["status"]) == (202, "held")
    story.failed(ConnectionError).then(seat, STARTED).then(payment, REQUESTED)
    story.advance("1 minute").then(payment, CHARGED).then(seat, ISSUED)
    assert client.get("/seats/A1").json()["status"] == "sold"


def test_a_hold_that_ends_after_a_restart_goes_to_the_next_in_line(story, client):
    story.given(seat, LISTED, HoldSeat("ada"))
    assert client.post("/seats/A1/waiting-list", json=BOB).status_code == 201
    story.restart().advance("10 minutes")
    story.then(seat, JoinedWaitingList("bob"), HoldExpired("A1-1"), SeatOffered("A1-2", "bob"))
    assert client.post("/seats/A1/payment", json=ADA).json() == {"refused": "NotYourHold"}


def test_a_request_succeeds_though_the_map_is_behind(story, client):
    story.given(seat, LISTED).hold()
    held = client.post("/seats/A1/hold", json=ADA)
    assert (held.status_code, held.json()) == (201, {"version": 2, "seat": None})
    story.release().then(seat, HELD)


def test_a_repeated_request_gets_the_first_answer(story, client):
    story.given(seat, LISTED)
    first, again, other = (
        client.post("/seats/A1/hold", json=who, headers={"Idempotency-Key": "click-1"}) for who in (ADA, ADA, BOB)
    )
    assert (first.status_code, first.json()) == (again.status_code, again.json())
    assert (other.status_code, other.json()) == (409, {"refused": "SeatTaken"})
    story.then(seat, HELD)


def test_bad_requests_record_nothing(story, client):
    assert client.put("/seats/A1", json={"cents": 0}).status_code == 422
    assert client.post("/seats/A1/hold", json={"customer": ""}).status_code == 422
    assert client.post("/seats/A1/hold", json=ADA).json() == {"refused": "NotOnSale"}
    assert client.get("/seats/A1").status_code == 404
    story.then(seat)


def test_with_a_worker_a_customer_reads_their_own_write_and_gets_a_ticket(tmp_path):
    gateway = FakeGateway()
    app = App(Tickets, store=SQLiteStore(tmp_path / "db"), services={Gateway: gateway, Mail: Outbox()})
    with TestClient(box_office(app)) as client:
        client.put("/seats/A1", json={"cents": 4_500})
        assert client.post("/seats/A1/hold", json=ADA).json()["seat"]["status"] == "held"
        client.post("/seats/A1/payment", json=ADA)
        deadline = time.monotonic() + 30
        while client.get("/seats/A1").json()["status"] != "sold":
            assert time.monotonic() < deadline
            time.sleep(0.005)
    assert gateway.kept() == 4_500
