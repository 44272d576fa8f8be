"""The real app behind the real routes, on SQLite and with its worker. Only the clock and the services are fakes."""

import time

import pytest

from bounda_core import App, ManualClock, SQLiteStore

from . import Tickets
from .fakes import FakeGateway, Outbox
from .gateway import Gateway
from .mail import Mail

pytest.importorskip("fastapi", reason="the web example needs FastAPI: pip install fastapi httpx2")

from fastapi.testclient import TestClient

from .web import box_office

ADA, BOB = {"customer": "ada"}, {"customer": "bob"}


@pytest.fixture
def clock():
    return ManualClock("2026-01-01T09:00:00Z")


@pytest.fixture
def services():
    return {Gateway: FakeGateway(), Mail: Outbox()}


@pytest.fixture
def serve(tmp_path, clock, services):
    return lambda: TestClient(
        box_office(App(Tickets, store=SQLiteStore(tmp_path / "db"), clock=clock, services=services))
    )


def soon(condition):
    deadline = time.monotonic() + 10
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.005)
    return condition()


def test_a_seat_is_sold_and_taken_back(serve, services):
    with serve() as client:
        assert client.put("/seats/A1", json={"cents": 4_500}).status_code == 201
        assert client.post("/seats/A1/hold", json=ADA).status_code == 201
        assert client.post("/seats/A1/payment", json=ADA).status_code == 202
        assert soon(lambda: client.get("/seats/A1").json() == {"cents": 4_500, "status": "sold"})
        assert services[Gateway].kept() == 4_500

        assert client.post("/seats/A1/return", json=ADA).status_code == 202
        assert soon(lambda: client.get("/seats").json() == ["A1"] and services[Gateway].kept() == 0)


def test_a_hold_that_ends_while_the_server_is_down_goes_to_the_next_in_line(serve, clock, services):
    with serve() as client:
        client.put("/seats/A1", json={"cents": 4_500})
        client.post("/seats/A1/hold", json=ADA)
        assert client.post("/seats/A1/waiting-list", json=BOB).status_code == 201
    clock.advance("10 minutes")
    with serve() as client:
        assert soon(lambda: [*services[Mail].sent.values()] == [("bob", "Seat A1 is free")])
        assert client.post("/seats/A1/payment", json=ADA).json() == {"refused": "NotYourHold"}


def test_a_repeated_request_gets_the_first_answer(serve):
    with serve() as client:
        client.put("/seats/A1", json={"cents": 4_500})
        first, again, other = (
            client.post("/seats/A1/hold", json=who, headers={"Idempotency-Key": "click-1"}) for who in (ADA, ADA, BOB)
        )
    assert (first.status_code, first.json()) == (again.status_code, again.json()) == (201, {"version": 2})
    assert (other.status_code, other.json()) == (409, {"refused": "SeatTaken"})


def test_bad_requests_record_nothing(serve):
    with serve() as client:
        assert client.put("/seats/A1", json={"cents": 0}).status_code == 422
        assert client.post("/seats/A1/hold", json={"customer": ""}).status_code == 422
        assert client.post("/seats/A1/hold", json=ADA).json() == {"refused": "NotOnSale"}
        assert client.get("/seats/A1").status_code == 404
