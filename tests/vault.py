"""A domain with a secret in each kind of value, and handlers that are careless with them."""

from dataclasses import dataclass, field
from typing import Protocol

import attrs
from pydantic import BaseModel, SecretStr

from bounda_core import (
    Aggregate,
    App,
    Command,
    ContextKey,
    Domain,
    Event,
    Rejection,
    Service,
    SQLiteStore,
    policy,
)

# Made at run time, so that no line of source in a traceback has them. Each starts with MARK.
MARK = "hunter"
PASSWORD, TOKEN, SESSION = (f"{MARK}{number}" for number in (2, 3, 4))


@dataclass(frozen=True)
class Login:
    user: str
    password: str = field(repr=False)


class Caller(BaseModel, frozen=True):
    session: SecretStr


@attrs.frozen
class Enrol(Command):
    logins: tuple[Login, ...]
    token: SecretStr


@attrs.frozen
class Enrolled(Event):
    logins: tuple[Login, ...]
    token: SecretStr


@attrs.frozen
class Taken(Rejection):
    password: str = attrs.field(repr=False)


@attrs.frozen
class Rotate(Command):
    password: str = attrs.field(repr=False)


@attrs.frozen
class Kept:
    count: int = 0
    password: str = attrs.field(default="", repr=False)


class Directory(Protocol):
    def add(self, user: str, password: str) -> None: ...


Who, People = ContextKey("Who", Caller), Service("People", Directory)
Vault = Aggregate("Vault", initial=Kept)
vault = Vault.ref("v")


@Vault.decide
def enrol(state, command: Enrol) -> Enrolled | Taken:
    return Taken(state.password) if state.count else Enrolled(command.logins, command.token)


@Vault.decide
def rotate(state, command: Rotate, ctx) -> None:
    raise PermissionError(f"{ctx[Who].session.get_secret_value()} may not put {command.password} for {state.password}")


@Vault.evolve
def enrolled(state, event: Enrolled):
    return Kept(state.count + 1, event.logins[0].password)


@policy
def publish(event: Enrolled, ctx):
    ctx[People].add(event.logins[0].user, event.logins[0].password)


class Refusing:
    def add(self, user, password):
        try:
            int(password)
        except ValueError as error:
            raise ConnectionError(f"no {user}:{password}") from error


def enrolment(password=PASSWORD, cls=Enrol):
    return cls((Login("ada", password),), SecretStr(TOKEN))


TYPES = {SecretStr: (SecretStr.get_secret_value, SecretStr)}
Vaults = Domain("Vaults", aggregates=[Vault], policies=[publish], context=[Who], types=TYPES)


def app():
    return App(Vaults, store=SQLiteStore("vault.db"), services={People: Refusing()})


def fail_twice(app):
    """A policy and a timer are then failing."""
    app.send(vault, enrolment())
    app.schedule(vault, Rotate(f"{MARK}5"), after="0s", context={Who: Caller(session=SESSION)})
    app.poll()
