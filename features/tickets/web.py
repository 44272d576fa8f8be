"""The box office over HTTP. Give `box_office` an `App` with your store and your services, and serve the result."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated

from attrs import asdict
from fastapi import Body, FastAPI, Header, HTTPException, Request
from fastapi.responses import JSONResponse

from bounda_core import App, Command, Rejection

from .messages import HoldSeat, JoinWaitingList, ListSeat, PayForSeat, ReturnTicket
from .seat_map import free_seats, spot
from .seats import Seat

Customer = Annotated[str, Body(embed=True, min_length=1)]
# A client that gets no answer repeats its request with the same Idempotency-Key header, and gets the first outcome.
Key = Annotated[str | None, Header(alias="Idempotency-Key", min_length=1)]


def box_office(app: App) -> FastAPI:
    @asynccontextmanager
    async def lifespan(web: FastAPI) -> AsyncIterator[None]:
        with app:
            app.start()
            yield

    web = FastAPI(title="Box office", lifespan=lifespan)

    @web.exception_handler(Rejection)
    def refuse(request: Request, rejection: Rejection) -> JSONResponse:
        return JSONResponse({"refused": type(rejection).__name__}, status_code=409)

    def send(seat: str, command: Command, key: str | None) -> dict[str, int]:
        # With the command in the id, a key that is used again for another request cannot be taken for the first.
        return {"version": app.send(Seat.ref(seat), command, command_id=key and f"{key} {command!r}").version}

    # These are no `async def`, since `send` waits for the disk: FastAPI then runs them on threads.
    @web.put("/seats/{seat}", status_code=201)
    def list_seat(seat: str, cents: Annotated[int, Body(embed=True, gt=0)], key: Key = None) -> dict[str, int]:
        return send(seat, ListSeat(cents), key)

    @web.post("/seats/{seat}/hold", status_code=201)
    def hold(seat: str, customer: Customer, key: Key = None) -> dict[str, int]:
        return send(seat, HoldSeat(customer), key)

    @web.post("/seats/{seat}/waiting-list", status_code=201)
    def wait(seat: str, customer: Customer, key: Key = None) -> dict[str, int]:
        return send(seat, JoinWaitingList(customer), key)

    @web.post("/seats/{seat}/payment", status_code=202)
    def pay(seat: str, customer: Customer, key: Key = None) -> dict[str, int]:
        return send(seat, PayForSeat(customer), key)

    @web.post("/seats/{seat}/return", status_code=202)
    def take_back(seat: str, customer: Customer, key: Key = None) -> dict[str, int]:
        return send(seat, ReturnTicket(customer), key)

    @web.get("/seats")
    def show_free_seats() -> list[str]:
        return app.query(free_seats)

    @web.get("/seats/{seat}")
    def show(seat: str) -> dict[str, int | str]:
        if (found := app.query(spot, seat)) is None:
            raise HTTPException(404, f"There is no seat {seat}.")
        return asdict(found)

    return web
