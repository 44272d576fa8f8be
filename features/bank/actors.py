"""Who is asking."""

from typing import Literal

from attrs import frozen

from bounda_core import ContextKey


@frozen
class Actor:
    kind: Literal["agent", "customer"]
    id: str


CurrentActor = ContextKey("CurrentActor", Actor)


def agent(id: str) -> Actor:
    return Actor("agent", id)
