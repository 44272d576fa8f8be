"""A station is a wall of doors, numbered from 0. Each is held for one parcel at most."""

from enum import IntEnum

from attrs import evolve, frozen

from bounda_core import Aggregate, Command, Event, Rejection


class Size(IntEnum):
    SMALL = 1
    MEDIUM = 2
    LARGE = 3


@frozen
class InstallStation(Command):
    doors: tuple[Size, ...]


@frozen
class ReportJam(Command):
    door: int


@frozen
class RepairDoor(Command):
    door: int


@frozen
class Allocate(Command):
    parcel: str
    leg: int
    size: Size


@frozen
class Vacate(Command):
    parcel: str


@frozen
class StationInstalled(Event):
    doors: tuple[Size, ...]


@frozen
class DoorAllocated(Event):
    door: int
    parcel: str
    leg: int


@frozen
class NoRoom(Event):
    parcel: str
    leg: int


@frozen
class DoorVacated(Event):
    door: int


@frozen
class DoorJammed(Event):
    door: int
    parcel: str | None
    leg: int


@frozen
class DoorRepaired(Event):
    door: int


@frozen
class CannotInstall(Rejection): ...


@frozen
class NoSuchDoor(Rejection): ...


@frozen
class Door:
    size: Size
    jammed: bool = False
    parcel: str | None = None
    leg: int = 0


@frozen
class Wall:
    doors: tuple[Door, ...] = ()


Station = Aggregate("Station", initial=Wall)


@Station.decide
def install(state: Wall, command: InstallStation) -> StationInstalled | CannotInstall:
    return CannotInstall() if state.doors or not command.doors else StationInstalled(command.doors)


@Station.decide
def allocate(state: Wall, command: Allocate) -> DoorAllocated | NoRoom:
    free = [(door.size, n) for n, door in enumerate(state.doors) if door.parcel is None and not door.jammed]
    fitting = [(size, n) for size, n in free if size >= command.size]
    if not fitting:
        return NoRoom(command.parcel, command.leg)
    return DoorAllocated(min(fitting)[1], command.parcel, command.leg)


@Station.decide
def vacate(state: Wall, command: Vacate) -> DoorVacated | None:
    return next((DoorVacated(n) for n, door in enumerate(state.doors) if door.parcel == command.parcel), None)


@Station.decide
def report_jam(state: Wall, command: ReportJam) -> DoorJammed | NoSuchDoor | None:
    if not 0 <= command.door < len(state.doors):
        return NoSuchDoor()
    door = state.doors[command.door]
    return None if door.jammed else DoorJammed(command.door, door.parcel, door.leg)


@Station.decide
def repair(state: Wall, command: RepairDoor) -> DoorRepaired | NoSuchDoor | None:
    if command.door not in range(len(state.doors)):
        return NoSuchDoor()
    return DoorRepaired(command.door) if state.doors[command.door].jammed else None


@Station.evolve
def changed(
    state: Wall, event: StationInstalled | DoorAllocated | NoRoom | DoorVacated | DoorJammed | DoorRepaired
) -> Wall:
    doors = list(state.doors)
    match event:
        case StationInstalled(sizes):
            doors = [Door(size) for size in sizes]
        case DoorAllocated(n, parcel, leg):
            doors[n] = evolve(doors[n], parcel=parcel, leg=leg)
        case DoorVacated(n):
            doors[n] = evolve(doors[n], parcel=None)
        case DoorJammed(n) | DoorRepaired(n):
            doors[n] = evolve(doors[n], jammed=isinstance(event, DoorJammed))
    return Wall(tuple(doors))
