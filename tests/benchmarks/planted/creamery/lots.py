"""A lot is received or blended, waits in quarantine for the lab, and is drawn from once somebody releases it."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Literal

from attrs import evolve, frozen

from bounda_core import Aggregate, Command, Context, ContextKey, Event, Rejection

SHELF_LIFE, LAB_TIME, MAX_MISSES = timedelta(days=30), timedelta(days=2), 2
UNSET = datetime(1970, 1, 1, tzinfo=UTC)
Status = Literal["unknown", "blending", "abandoned", "quarantined", "cleared", "released", "scrapped"]
IN_STORE = ("quarantined", "cleared", "released")


@frozen
class Staff:
    name: str
    role: Literal["production", "quality"]


Operator = ContextKey("Operator", Staff)


@frozen
class Part:
    lot: str
    kg: Decimal


@frozen
class Taker:
    kind: Literal["lot", "shipment"]
    id: str


@frozen
class ReceiveMilk(Command):
    kg: Decimal
    use_by: datetime


@frozen
class Blend(Command):
    parts: tuple[Part, ...]


@frozen
class RecordResult(Command):
    reference: str
    verdict: Literal["pass", "fail"]


@frozen
class Release(Command): ...


@frozen
class Retest(Command): ...


@frozen
class Recall(Command):
    reason: str | None = None


@frozen
class FinishBlend(Command):
    use_by: datetime | None  # None if a part was refused.


@frozen
class LogSample(Command):
    sample: int
    reference: str


@frozen
class ChaseLab(Command):
    reference: str


@frozen
class Draw(Command):
    taker: Taker
    kg: Decimal


@frozen
class PutBack(Command):
    taker: Taker


@frozen
class Taint(Command):
    source: str


@frozen
class ExpireLot(Command): ...


@frozen
class BlendStarted(Event):
    parts: tuple[Part, ...]
    by: str


@frozen
class BlendAbandoned(Event): ...


@frozen
class LotMade(Event):
    kg: Decimal
    use_by: datetime
    by: str


@frozen
class SampleTaken(Event):
    sample: int
    misses: int = 0


@frozen
class SampleLogged(Event):
    reference: str


@frozen
class Cleared(Event):
    reference: str


@frozen
class Released(Event):
    by: str


@frozen
class Drawn(Event):
    taker: Taker
    kg: Decimal
    use_by: datetime


@frozen
class DrawRefused(Event):
    taker: Taker


@frozen
class Returned(Event):
    taker: Taker
    kg: Decimal


@frozen
class Recalled(Event):
    reason: str | None
    takers: tuple[Taker, ...]


@frozen
class Scrapped(Event):
    why: Literal["expired", "no result"]


@frozen
class NotNow(Rejection):
    status: str


@frozen
class Invalid(Rejection):
    field: str


@frozen
class NotAllowed(Rejection): ...


@frozen
class Batch:
    status: Status = "unknown"
    recalled: bool = False
    maker: str = ""
    parts: tuple[Part, ...] = ()
    kg: Decimal = Decimal(0)
    use_by: datetime = UNSET
    sample: int = 0
    misses: int = 0
    reference: str | None = None
    draws: tuple[tuple[Taker, Decimal], ...] = ()

    @property
    def left(self) -> Decimal:
        return self.kg - sum(kg for _, kg in self.draws)


Lot = Aggregate("Lot", initial=Batch)


def weighable(kg: Decimal) -> bool:
    return kg.is_finite() and 0 < kg <= 100_000 and kg == round(kg, 3)


def recall_of(state: Batch, reason: str | None) -> Recalled | None:
    return None if state.recalled else Recalled(reason, tuple(taker for taker, _ in state.draws))


@Lot.decide
def receive(state: Batch, command: ReceiveMilk, ctx: Context) -> list[LotMade | SampleTaken] | NotNow | Invalid:
    if state.status != "unknown":
        return NotNow(state.status)
    if not weighable(command.kg):
        return Invalid("kg")
    if command.use_by.tzinfo is None or not ctx.now < command.use_by <= ctx.now + SHELF_LIFE:
        return Invalid("use_by")
    return [LotMade(command.kg, command.use_by, ctx[Operator].name), SampleTaken(1)]


@Lot.decide
def blend(state: Batch, command: Blend, ctx: Context) -> BlendStarted | NotNow | Invalid:
    if state.status != "unknown":
        return NotNow(state.status)
    if not command.parts or not all(part.lot.strip() and weighable(part.kg) for part in command.parts):
        return Invalid("parts")
    if len({part.lot for part in command.parts}) < len(command.parts):
        return Invalid("parts")
    return BlendStarted(command.parts, ctx[Operator].name)


@Lot.decide
def finish_blend(state: Batch, command: FinishBlend) -> list[LotMade | SampleTaken] | BlendAbandoned:
    if command.use_by is None:
        return BlendAbandoned()
    return [LotMade(sum((part.kg for part in state.parts), Decimal(0)), command.use_by, state.maker), SampleTaken(1)]


@Lot.decide
def log_sample(state: Batch, command: LogSample) -> SampleLogged | None:
    return SampleLogged(command.reference) if state.status == "quarantined" and command.sample == state.sample else None


@Lot.decide
def record_result(state: Batch, command: RecordResult) -> Cleared | Recalled | Invalid | None:
    if command.reference != state.reference:
        return Invalid("reference")
    return Cleared(command.reference) if command.verdict == "pass" else recall_of(state, "failed its test")


@Lot.decide
def chase_lab(state: Batch, command: ChaseLab) -> SampleTaken | Scrapped | None:
    if state.reference != command.reference or state.recalled:
        return None
    if state.misses + 1 >= MAX_MISSES:
        return Scrapped("no result")
    return SampleTaken(state.sample + 1, state.misses + 1)


@Lot.decide
def release(state: Batch, command: Release, ctx: Context) -> Released | NotNow | NotAllowed:
    if ctx[Operator].role != "quality" or ctx[Operator].name == state.maker:
        return NotAllowed()
    return Released(ctx[Operator].name) if state.status == "cleared" and not state.recalled else NotNow(state.status)


@Lot.decide
def retest(state: Batch, command: Retest) -> SampleTaken | NotNow:
    if state.status not in ("cleared", "released") or state.recalled:
        return NotNow(state.status)
    return SampleTaken(state.sample + 1)


@Lot.decide
def recall(state: Batch, command: Recall) -> Recalled | NotNow | None:
    return NotNow(state.status) if state.status == "unknown" else recall_of(state, command.reason)


@Lot.decide
def taint(state: Batch, command: Taint) -> Recalled | None:
    return recall_of(state, f"made from {command.source}")


@Lot.decide
def draw(state: Batch, command: Draw, ctx: Context) -> Drawn | DrawRefused:
    if state.status != "released" or state.recalled or ctx.now >= state.use_by or command.kg > state.left:
        return DrawRefused(command.taker)
    return Drawn(command.taker, command.kg, state.use_by)


@Lot.decide
def put_back(state: Batch, command: PutBack) -> Returned | None:
    return next((Returned(taker, kg) for taker, kg in state.draws if taker == command.taker), None)


@Lot.decide
def expire(state: Batch, command: ExpireLot) -> Scrapped | None:
    return Scrapped("expired") if state.status in IN_STORE else None


@Lot.evolve
def stocked(state: Batch, event: BlendStarted | BlendAbandoned | LotMade | Drawn | DrawRefused | Returned) -> Batch:
    match event:
        case BlendStarted(parts, by):
            return evolve(state, status="blending", parts=parts, maker=by)
        case BlendAbandoned():
            return evolve(state, status="abandoned")
        case LotMade(kg, use_by, by):
            return evolve(state, kg=kg, use_by=use_by, maker=by)
        case Drawn(taker, kg):
            return evolve(state, draws=(*state.draws, (taker, kg)))
        case Returned(taker):
            return evolve(state, draws=tuple(draw for draw in state.draws if draw[0] != taker))
    return state


@Lot.evolve
def judged(state: Batch, event: SampleTaken | SampleLogged | Cleared | Released | Recalled | Scrapped) -> Batch:
    match event:
        case SampleTaken(sample, misses):
            return evolve(state, status="quarantined", sample=sample, misses=misses, reference=None)
        case SampleLogged(reference):
            return evolve(state, reference=reference)
        case Cleared():
            return evolve(state, status="cleared", reference=None)
        case Released():
            return evolve(state, status="released")
        case Recalled():
            return evolve(state, recalled=True)
        case Scrapped():
            return evolve(state, status="scrapped", reference=None)
