"""The box office over HTTP. Give `box_office` an `App` with your store and your services, and serve the result."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated, Any

from attrs import asdict
from fastapi import Body, FastAPI, Header, HTTPException, Request
from fastapi.responses import JSONResponse

from bounda_core import App, AsyncApp, Command, HandlerFailed, Rejection

from .messages import HoldSeat, JoinWaitingList, ListSeat, PayForSeat, ReturnTicket
from .seat_map import SeatMap, free_seats, spot
from .seats import Seat

Customer = Annotated[str, Body(embed=True, min_length=1)]
# A client that gets no answer repeats its request with the same Idempotency-Key header, and gets the first outcome.
Key = Annotated[str | None, Header(alias="Idempotency-Key", min_length=1)]
Answer = dict[str, Any]


def box_office(plain: App) -> FastAPI:
    app = AsyncApp(plain)

    @asynccontextmanager
    async def lifespan(web: FastAPI) -> AsyncIterator[None]:
        async with app:
            # From here on, the calls to the gateway run on the server's event loop.
            await app.start()
            yield

    web = FastAPI(title="Box office", lifespan=lifespan)

    @web.exception_handler(Rejection)
    async def refuse(request: Request, rejection: Rejection) -> JSONResponse:
        return JSONResponse({"refused": type(rejection).__name__}, status_code=409)

    async def send(seat: str, command: Command, key: str | None) -> Answer:
        """Answers with the seat as the map shows it once it has this command's events."""
        # With the command in the id, a key that is used again for another request cannot be taken for the first.
        receipt = await app.send(Seat.ref(seat), command, command_id=key and f"{key} {command!r}")
        try:
            await app.wait_for(receipt, SeatMap)
        except (TimeoutError, HandlerFailed):
            # The command is stored all the same, so an error would mislead the customer.
            return {"version": receipt.version, "seat": None}
        return {"version": receipt.version, "seat": await show(seat)}

    @web.put("/seats/{seat}", status_code=201)
    async def list_seat(seat: str, cents: Annotated[int, Body(embed=True, gt=0)], key: Key = None) -> Answer:
        return await send(seat, ListSeat(cents), key)

    @web.post("/seats/{seat}/hold", status_code=201)
    async def hold(seat: str, customer: Customer, key: Key = None) -> Answer:
        return await send(seat, HoldSeat(customer), key)

    @web.post("/seats/{seat}/waiting-list", status_code=201)
    async def wait(seat: str, customer: Customer, key: Key = None) -> Answer:
        return await send(seat, JoinWaitingList(customer), key)

    @web.post("/seats/{seat}/payment", status_code=202)
    async def pay(seat: str, customer: Customer, key: Key = None) -> Answer:
        return await send(seat, PayForSeat(customer), key)

    @web.post("/seats/{seat}/return", status_code=202)
    async def take_back(seat: str, customer: Customer, key: Key = None) -> Answer:
        return await send(seat, ReturnTicket(customer), key)

    @web.get("/seats")
    async def show_free_seats() -> list[str]:
        return await app.query(free_seats)

    @web.get("/seats/{seat}")
    async def show(seat: str) -> Answer:
        found = await app.query(spot, seat)
        if found is None:
            raise HTTPException(404, f"There is no seat {seat}.")
        return asdict(found)

    return web
