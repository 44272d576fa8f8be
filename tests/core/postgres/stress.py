"""Senders, workers of two releases and an operator on one schema, killed, frozen and cut off at random.

    python -m tests.core.postgres.stress SEED SECONDS

The seed fixes the commands and the blows, though not what each blow meets. The blows go on after those seconds until
there has been enough work to check, however slow the machine is.
"""

import os
import random
import signal
import sys
import time
import zlib
from collections import Counter
from contextlib import suppress
from itertools import count

import psycopg
from attrs import frozen

from bounda_core import (
    Aggregate,
    App,
    Command,
    Domain,
    Event,
    Lane,
    PostgresStore,
    ProcessManager,
    Projection,
    Retry,
    StoreError,
    policy,
)
from tests.core.stores.processes import fork, wait_until
from tests.core.styles import STYLES, sleep
from tests.postgres import Server

BOOKS = "abcdef"
# Each kind of blow, with its weight.
BLOWS = {"kill": 8, "freeze": 3, "cut": 10, "crash": 1}
# So many commands must be acknowledged before the first blow, and so many more once every kind has fallen.
COMMANDS_BEFORE = 10
COMMANDS_AFTER = 50
# A run fails if it needs this much longer than it was asked to take.
MOST_EXTRA_SECONDS = 90


@frozen
class Write(Command):
    line: str


@frozen
class Written(Event):
    line: str


@frozen
class Copy(Command):
    line: str


@frozen
class Copied(Event):
    line: str


Book, Copybook = Aggregate("Book", initial=int), Aggregate("Copybook", initial=int)
Lines = Projection("Lines", row=str)


@Book.decide
def write(state, command: Write) -> Written:
    return Written(command.line)


@Book.evolve
def written(state, event: Written):
    return state + 1


@Copybook.decide
def copy(state, command: Copy) -> Copied:
    return Copied(command.line)


@Copybook.evolve
def copied(state, event: Copied):
    return state + 1


@Lines.on
def list_line(rows, event: Written, recorded):
    rows[recorded.source.id] = f"{rows.get(recorded.source.id, '')} {event.line}"


@Lines.query
def lines(rows, id: str) -> list[str]:
    return rows.get(id, "").split()


def release(lane, style="plain"):
    """The releases differ in the lane of a policy and of the process manager. One policy's is always concurrent."""
    reading = lane and Lane("reading", concurrency=3)
    Reader = ProcessManager("Reader", initial=str, lane=reading, retry=Retry(9, "0.01 seconds"))

    @Reader.on
    def read(state, event: Written, ctx) -> str:
        assert ctx.attempt > 1 or zlib.crc32(event.line.encode()) % 11
        return f"{state} {event.line}"

    @policy
    def at_once(event: Written, ctx):
        ctx.send(Copybook.ref(f"now-{ctx.source.id}"), Copy(event.line))
        ctx.schedule(Copybook.ref(f"later-{ctx.source.id}"), Copy(event.line), after="0.2 seconds")

    @policy(lane=lane, retry=Retry(2, "0.01 seconds"))
    def flaky(event: Written, ctx):
        assert event.line in ctx.query(lines, ctx.source.id), "the projection is behind"
        ctx.send(Copybook.ref(f"flaky-{ctx.source.id}"), Copy(event.line))
        if random.random() < 0.15:
            raise ConnectionError

    @policy(lane=Lane("slow", concurrency=4), retry=Retry(2, "0.01 seconds", jitter=0.5))
    @STYLES[style]
    def slow(event: Written, ctx):
        assert event.line in (yield ctx.query(lines, ctx.source.id)), "the projection is behind"
        yield sleep(ctx, random.uniform(0, 0.03))
        yield ctx.send(Copybook.ref(f"slow-{ctx.source.id}"), Copy(event.line))
        if random.random() < 0.15:
            raise ConnectionError

    parts = {"projections": [Lines], "policies": [at_once, flaky, slow], "process_managers": [Reader]}
    return Domain("Books", aggregates=[Book, Copybook], **parts), Reader


def open_app(url, lane="mail"):
    while True:
        with suppress(StoreError):
            return App(release(lane, random.choice([*STYLES]))[0], store=PostgresStore(url))
        time.sleep(0.05)


def send(url, name, receipts):
    app, chance = open_app(url), random.Random(name)
    for number in count():
        ref, line = Book.ref(chance.choice(BOOKS)), f"{name}.{number}"
        while True:
            time.sleep(0.04)
            with suppress(StoreError):
                version = app.send(ref, Write(line), command_id=line).version
                break
        os.write(receipts, f"{ref.id} {version} {line}\n".encode())


def work(url, lane):
    open_app(url, lane).start()
    signal.pause()


def operate(url):
    app = open_app(url)
    for number in count(1):
        time.sleep(0.2)
        with suppress(StoreError, LookupError):
            retry_parked(app)
            if number % 10 == 0:
                app.rebuild(Lines)


def retry_parked(app):
    for failure in app.failures():
        assert "behind" not in failure.error, failure
        if failure.status == "parked":
            app.retry(failure.id)


def acknowledged(receipts):
    return os.pread(receipts, os.fstat(receipts).st_size, 0).count(b"\n")


def blows_until_enough(chance, seconds, receipts):
    """Gives each blow when it is due."""
    deadline = time.monotonic() + seconds + MOST_EXTRA_SECONDS

    def pause():
        assert time.monotonic() < deadline, f"too little work was done: {acknowledged(receipts)} commands"
        time.sleep(chance.uniform(0, 0.6))

    # Blows before anything has started would meet nothing.
    wait_until(lambda: acknowledged(receipts) >= COMMANDS_BEFORE)
    end = time.monotonic() + seconds
    # One of each kind comes first, since a short run might never draw the rare ones.
    for blow in chance.sample(list(BLOWS), len(BLOWS)):
        pause()
        yield blow
    enough = acknowledged(receipts) + COMMANDS_AFTER
    while time.monotonic() < end or acknowledged(receipts) < enough:
        pause()
        yield from chance.choices(list(BLOWS), list(BLOWS.values()))


def strike(server, seed, seconds, receipts):
    url = server.url
    chance = random.Random(seed)
    names = count()
    blows = Counter()
    roles = [lambda: fork(send, url, f"{seed}.{next(names)}", receipts)] * 3
    roles += [lambda lane=lane: fork(work, url, lane) for lane in ("mail", "mail", None)] + [lambda: fork(operate, url)]
    children = [role() for role in roles]
    thaws = {}
    try:
        for blow in blows_until_enough(chance, seconds, receipts):
            victim = chance.randrange(len(children))
            blows[blow] += 1
            if blow == "kill":
                end_child(children[victim])
                thaws.pop(children[victim], None)
                children[victim] = roles[victim]()
            elif blow == "freeze":
                os.kill(children[victim], signal.SIGSTOP)
                thaws[children[victim]] = time.monotonic() + chance.choice([0.3, 4.5])
            elif blow == "cut":
                with psycopg.connect(url, autocommit=True) as connection:
                    ours = "SELECT pid FROM pg_stat_activity WHERE application_name = 'bounda' ORDER BY random()"
                    connection.execute(f"SELECT pg_terminate_backend(pid) FROM ({ours} LIMIT 3) chosen")
            else:
                server.stop("immediate")
                server.start()
            for child in [child for child, when in thaws.items() if when < time.monotonic()]:
                os.kill(child, signal.SIGCONT)
                del thaws[child]
    finally:
        for child in children:
            end_child(child)
    return blows


def end_child(child):
    os.kill(child, signal.SIGKILL)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL, "it had ended by itself"


def check(url, receipts):
    domain, Reader = release("mail")
    with App(domain, store=PostgresStore(url)) as app:
        print(f"The workers had left a lag of {app.get_lag().max_lag}, and {len(app.timers())} timers.")
        app.process_until_idle()
        while app.failures() or app.timers() or app.get_lag().max_lag:
            retry_parked(app)
            app.process_until_idle()
        books = {id: [event.line for event in app.events(Book.ref(id))] for id in BOOKS}
        for id, version, line in map(str.split, receipts):
            assert books[id][int(version) - 1] == line
        for id, book in books.items():
            now, flaky, slow, later = (
                [event.line for event in app.events(Copybook.ref(f"{kind}-{id}"))]
                for kind in ("now", "flaky", "slow", "later")
            )
            assert len(set(book)) == len(book)
            assert now == flaky == slow == app.query(lines, id) == (app.process(Reader, id) or "").split() == book
            assert sorted(later) == sorted(book)
        assert app.get_lag().last_global_position == len(app.events()) == 5 * sum(map(len, books.values()))


def main(seed, seconds):
    with Server() as server, open(server.folder / "receipts", "a+") as file:
        blows = strike(server, seed, seconds, file.fileno())
        file.seek(0)
        receipts = file.readlines()
        check(server.url, receipts)
        assert "deadlock" not in (server.folder / "log").read_text()
    print(f"{len(receipts)} acknowledged commands came through {dict(blows)}.")
    return len(receipts), blows


if __name__ == "__main__":
    main(int(sys.argv[1]), float(sys.argv[2]))
