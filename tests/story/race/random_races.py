"""Seeded random races, whose parts are sometimes independent and sometimes joined by one thin thread."""

import asyncio
from functools import partial
from random import Random

from attrs import frozen

from bounda_core import (
    Aggregate,
    Command,
    ContextKey,
    Event,
    Lane,
    ProcessManager,
    Projection,
    Rejection,
    Retry,
    Service,
    policy,
)
from bounda_story import Attempt, Fault, Race
from bounda_story._race.complete.exhaust import exhaust
from bounda_story._race.tally import Tally
from bounda_story._story.failure import Problem
from tests.lab import START, lab

from .scenes import counted_as_run

TICK = START.resolution


@frozen
class Put(Command):
    # 0 comes from an attempt, 1 from a reaction to that, and 2 from a timer. Nothing answers a 1 or a 2 with a command.
    round: int
    note: object = None


@frozen
class PutOnce(Command):
    pass


@frozen
class Claim(Command):
    pass


@frozen
class Stamp(Command):
    pass


@frozen
class Peek(Command):
    pass


@frozen
class Got(Event):
    round: int
    note: object


@frozen
class Jot(Command):
    note: object


@frozen
class Jotted(Event):
    """Nothing subscribes to it, which keeps a race small."""

    note: object


@frozen
class Taken(Rejection):
    pass


Box = Aggregate("Box", initial=int)
BOXES = [Box.ref(name) for name in "abc"]


@Box.decide
def put(state, command: Put) -> Got:
    return Got(command.round, command.note)


@Box.decide
def put_once(state, command: PutOnce) -> Got | Taken:
    return Taken() if state else Got(0, "once")


@Box.decide
def claim(state, command: Claim) -> Taken | None:
    return Taken() if state == 1 else None


@Box.decide
def stamp(state, command: Stamp, ctx) -> Got:
    return Got(0, ctx.now.microsecond)


CountLines = ContextKey("CountLines", object)


@Box.decide
def peek(state, command: Peek, ctx) -> Got:
    return Got(0, ctx[CountLines]())


@Box.decide
def jot(state, command: Jot) -> Jotted:
    return Jotted(command.note)


@Box.evolve
def got(state, event: Got | Jotted):
    return state + 1


class Log:
    def __init__(self, app, lines, hidden):
        self.lines, self.app, self.hidden = lines, app, hidden

    def write(self, line):
        if line not in self.lines:
            self.lines.append(line)

    def time(self):
        return self.app.clock.now().microsecond

    now = property(time)


class LogOnItsClass(Log):
    def __init__(self, app, lines, hidden):
        LogOnItsClass.lines = lines
        self.app = app


LINES = []


class LogInAGlobal(Log):
    lines = property(lambda self: LINES)

    def __init__(self, app, lines, hidden):
        self.app = app


LOGS = {"class": LogOnItsClass, "global": LogInAGlobal}
Outside = Service("Outside", Log)


def cancel(ctx, box, seen):
    try:
        ctx.unschedule(box, "t")
    except Rejection as rejection:
        return type(rejection).__name__


def take(ctx, box, seen):
    try:
        return ctx.send(box, Claim()).version
    except Taken:
        return "taken"


READS = [
    lambda ctx, box, seen: None,
    lambda ctx, box, seen: ctx.state(box),
    lambda ctx, box, seen: ctx.state(box),
    lambda ctx, box, seen: ctx.now.microsecond,
    lambda ctx, box, seen: ctx.at.microsecond,
    lambda ctx, box, seen: ctx[Outside].time(),
    lambda ctx, box, seen: len(ctx[Outside].lines),
    lambda ctx, box, seen: ctx[Outside].now,
    lambda ctx, box, seen: ctx[Outside].app.state(box),
    lambda ctx, box, seen: len(ctx[Outside].app.timers(box)),
    lambda ctx, box, seen: (ctx.attempt, ctx.state(box), ctx.state(box)),
    cancel,
    take,
]
WRITES = [
    lambda ctx, box, seen: None,
    lambda ctx, box, seen: ctx.send(box, Put(1, seen)),
    lambda ctx, box, seen: ctx.send(box, Put(1, seen)),
    lambda ctx, box, seen: ctx[Outside].write((box.id, seen)),
    lambda ctx, box, seen: ctx.schedule(box, Put(2, seen), after=TICK, command_id="t"),
    lambda ctx, box, seen: ctx.schedule(box, Put(2, seen), at=START, command_id="t"),
    lambda ctx, box, seen: ctx.schedule(box, Put(2, seen), after="1 hour", command_id="t"),
]
PROJECTIONS = [
    lambda rows, recorded: rows.update({recorded.source.id: recorded.version}),
    lambda rows, recorded: rows.__setitem__(recorded.source.id, recorded.version),
    lambda rows, recorded: rows.__setitem__("last", recorded.source.id),
    lambda rows, recorded: rows.__setitem__(recorded.source.id, len(rows)),
    lambda rows, recorded: rows.__setitem__(recorded.source.id, rows.get("a")),
    lambda rows, recorded: rows.__setitem__(recorded.source.id, recorded.at.microsecond),
    lambda rows, recorded: rows.__setitem__(recorded.source.id, recorded.position),
]


KEYS = [
    *[None] * 3,
    lambda recorded: "a",
    lambda recorded: ["a", "b"],
    lambda recorded: "ab"[recorded.at.microsecond % 2],
    lambda recorded: "ab"[recorded.position % 2],
]


def random_reaction(random, name, has_faults, reads):
    read, write = random.choice(reads), WRITES[3] if has_faults else random.choice(WRITES)
    reads_from, writes_to = (random.choice([None, None, None, *BOXES]) for _ in range(2))
    sources, rounds = random.choice([BOXES, BOXES, BOXES[:1]]), random.choice([(0,), (0,), (0, 1, 2)])
    retry = random.choice([None, Retry(2, TICK), Retry(2, "1 hour"), Retry(2, "0s")]) if has_faults else None
    options = {"retry": retry, "lane": random.choice([None, None, "side"])}

    def handle(event: Got, ctx):
        if ctx.source in sources and event.round in rounds:
            seen = read(ctx, reads_from or ctx.source, None)
            if event.round == 0:
                write(ctx, writes_to or ctx.source, seen)
            return seen

    if random.random() < 0.5:
        return policy(handle, name=name, **options), retry
    manager = ProcessManager(name, initial=tuple, **options)

    completes = random.random() < 0.2

    @manager.on(key=random.choice(KEYS))
    def remember(state, event: Got, ctx):
        if completes:
            ctx.complete()
        return (*state, ctx.source.id, handle(event, ctx))

    return manager, retry


def projection_that(work):
    table = Projection("Table", row=object)

    @table.on
    def project(rows, event: Got, recorded):
        work(rows, recorded)

    @table.query
    def whole(rows) -> dict:
        return dict(rows)

    return table, whole


class RandomRace:
    """Its checks hand what they see to `look`, with "always", "rest" or "end", and return what that returns."""

    # The boxes that have an event waiting, if the scene is held.
    _waiting = BOXES[:1]

    def __init__(self, seed):
        self._random = random = Random(seed)
        has_faults = random.random() < 0.2
        table, whole = projection_that(random.choice(PROJECTIONS)) if random.random() < 0.4 else (None, None)
        reads = READS + [lambda ctx, box, seen: ctx.query(whole).get(box.id)] * 2 * bool(table)
        names = "xy"[: random.randint(1, 2)]
        reactions = [random_reaction(random, name, has_faults and name == "x", reads) for name in names]
        parts = [part for part, _ in reactions]
        self._views = [lambda app, box=box: (app.events(box), app.timers(box)) for box in BOXES]
        self._views += [
            lambda app, part=part: [app.process(part, box.id) for box in BOXES]
            for part in parts
            if isinstance(part, ProcessManager)
        ]
        self._views.append(random.choice([lambda app: app.services[Outside].lines, lambda app: self.lines]))
        rare = [lambda app: app.clock.now(), lambda app: app.timers(), lambda app: app.events(), _failures]
        rare.append(lambda app: [(r.at, r.position, r.caused_by) for r in app.history(BOXES[0])])
        if table:
            parts.append(table)
            self._views.append(lambda app: app.query(whole))
        self._always = random.sample([*self._views, *rare], random.choice([0, 0, 1, 1, 2]))
        self._views += random.sample(rare, random.choice([0, 0, 0, 1]))
        self._domain = lab(Box, *parts)
        boxes = random.choice([BOXES[:2], BOXES[:2], BOXES[:1] * 2, BOXES[1:], BOXES])
        self._held = random.random() < 0.4
        pauses = random.random() < 0.15
        self._held |= pauses
        # A search can put the first kind of fake back in place. For the others it has to run `given` again.
        self._fake, self.lines = random.choice(["new", "new", "new", "cleared", "hidden", "class", "global"]), []
        # With faults, a retry after an hour takes the clock past the second, which is beyond every window.
        self._timer_after = random.choice([TICK, "30 minutes"]) if has_faults else TICK
        self._stubs, self._armed = random.random() < 0.2, random.random() < (0.5 if has_faults else 0.2)
        self._options = {
            "attempts": [self._attempt(box) for box in boxes[: 1 if self._held and (has_faults or pauses) else 3]],
            "interruptions": random.choice([None, 1]) if pauses else 0,
            "within": random.choice([0, 0, 1, 2]) * TICK,
            "redeliveries": random.choice([0, 0, 1]),
            "faults": [Fault(Outside, "write", OSError(), lost_reply=random.random() < 0.5)] * has_faults * 2,
            "may_park": [part for part, retry in reactions if retry],
        }
        if self._fake == "hidden":  # No two orders that use it are merged, so there must be few.
            self._options.update(
                attempts=self._options["attempts"][:2], redeliveries=0, faults=self._options["faults"][:1]
            )
        self._at_rest = random.sample([*self._views, *rare], random.choice([0, 0, 1, 2]))
        # Each is true in few states: those with these numbers of events.
        counts = [{box: random.randint(0, 2) for box in BOXES[:2]} for _ in range(random.choice([0, 0, 0, 3]))]
        self._options["reaches"] = [partial(_has_counts, wanted) for wanted in counts]

    def _attempt(self, box):
        random = self._random
        other, count = random.choice(BOXES), random.randint(0, 1)
        conditions = [lambda app: app.state(other) == count, lambda app: app.clock.now() > START]
        conditions += [lambda app: len(self.lines) == count, lambda app: len(app.timers(other)) == count]
        commands = [Put(0), Put(0), PutOnce(), Stamp(), lambda app: Put(0, app.state(other))]
        commands += [lambda app: Put(0, len(self.lines)), Claim(), Peek(), Peek()]
        return Attempt(box, random.choice(commands), when=random.choice([*[None] * 12, *conditions]))

    def _scene(self, story):
        self.lines = lines = {"cleared": self.lines, "global": LINES}.get(self._fake, [])
        lines.clear()
        log = LOGS.get(self._fake, Log)(story.app, lines, (line for line in ()) if self._fake == "hidden" else None)
        story.provide(CountLines, lambda: len(lines))
        (story.stub if self._stubs else story.provide)(Outside, log)
        if self._armed:
            story.app.schedule(BOXES[1], Put(2), after=self._timer_after, command_id="t")
        if self._held:
            story.hold()
            for box in self._waiting:
                story.given(box, Put(0))

    def race(self, look):
        def check(when, views):
            return [lambda app: look(when, repr([view(app) for view in views]))] if views else []

        checks = {"always": check("always", self._always), "at_end": check("end", self._views)}
        checks["at_rest"] = check("rest", self._at_rest)
        race = Race(self._domain, given=self._scene, **checks, **self._options)
        return counted_as_run(race)


def _has_counts(counts, app):
    return all(app.state(box) == count for box, count in counts.items())


def _failures(app):
    return [(failure.handler, failure.source, failure.status, failure.next_at) for failure in app.failures()]


def guarded(ctx, box, seen):
    """Does something on its way out of a crash, but only if the log has grown by then."""
    lines = ctx[Outside].lines
    before = len(lines)
    try:
        ctx.state(box)
    finally:
        if len(lines) > before and "grown" not in lines:
            lines.append("grown")


def keep_a_piece(ctx, box, seen):
    """Reads the fake after a call, where no stand-in can see that."""
    lines = ctx[Outside].lines
    before = len(lines)
    ctx.state(box)
    return before, len(lines)


def read_then_look(look):
    def action(ctx, box, seen):
        ctx.state(box)
        return look(ctx)

    return action


ACTIONS = [
    *[lambda ctx, box, seen: ctx.state(box)] * 3,
    *[lambda ctx, box, seen: ctx.send(box, Put(1, seen)).version] * 3,
    *[lambda ctx, box, seen: ctx[Outside].write((box.id, seen))] * 3,
    lambda ctx, box, seen: ctx.schedule(box, Put(2, seen), after=TICK, command_id="t") and None,
    lambda ctx, box, seen: ctx.schedule(box, Put(2, seen), at=START, command_id="t") and None,
    read_then_look(lambda ctx: ctx.now.microsecond),
    cancel,
    take,
    guarded,
    keep_a_piece,
    keep_a_piece,
]


def reaction_of_several_calls(random, name, actions, lane, retry):
    steps = [(random.choice(actions), random.choice(BOXES[:2] * 2 + BOXES)) for _ in range(random.choice([1, 2, 2]))]
    sources = random.choice([BOXES[:1], BOXES[:1], BOXES[:2]])

    def handle(event: Got, ctx):
        seen = ()
        for action, box in steps if ctx.source in sources and event.round == 0 else ():
            seen = (*seen, action(ctx, box, seen))
        return seen

    if random.random() < 0.5:
        return policy(handle, name=name, lane=lane, retry=retry)
    manager = ProcessManager(name, initial=tuple, lane=lane, retry=retry)

    @manager.on
    def remember(state, event: Got, ctx):
        return (*state, *handle(event, ctx))

    return manager


class RaceWithPauses(RandomRace):
    """An event waits for handlers that make several calls, and something can land between those."""

    def __init__(self, seed):
        self._random = random = Random(seed)
        table, whole = projection_that(random.choice(PROJECTIONS[:4])) if random.random() < 0.35 else (None, None)
        actions = ACTIONS + [lambda ctx, box, seen: ctx.query(whole).get(box.id)] * 2 * bool(table)
        has_a_fault = random.random() < 0.15
        retry = Retry(2, TICK) if has_a_fault else None
        lanes = random.choice([[None], ["side"], [None, "side"], [None, "side"], [None, None]])
        parts = [
            reaction_of_several_calls(random, *each, retry) for each in zip("xy", [actions] * 2, lanes, strict=False)
        ]
        managers = [part for part in parts if isinstance(part, ProcessManager)]
        self._domain = lab(Box, *parts, *filter(None, [table]))

        def instances(app):
            return [(app.events(box), app.timers(box)) for box in BOXES], self.lines

        def processes(app):
            return [app.process(manager, box.id) for manager in managers for box in BOXES[:2]]

        self._views = [instances, processes, *[lambda app: app.query(whole)] * bool(table)]
        self._views += [lambda app: app.events()] * (random.random() < 0.15)
        self._always = random.choice([[], [], [instances], [instances, processes], self._views])
        self._at_rest = random.choice([[], [], self._views])
        self._fake = random.choice(["new"] * 6 + ["class"])
        self.lines = []
        self._stubs = False
        self._held = True
        self._armed = random.random() < 0.2
        self._timer_after = TICK
        commands = [Put(0), Put(1), Put(1), PutOnce(), lambda app: Put(1, (len(self.lines), repr(processes(app))))]
        self._options = {
            "attempts": [Attempt(random.choice(BOXES[:2]), random.choice(commands))][: random.choice([0, 1, 1, 1])],
            "interruptions": random.choice([None, 1, 1, 1, 1, 2]),
            "within": random.choice([0, 0, 1]) * TICK,
            "redeliveries": random.choice([0, 0, 1]),
            "faults": [Fault(Outside, "write", OSError(), lost_reply=True)] * has_a_fault,
        }


async def read_in_time(ctx, box, seen):
    return await ctx.state(box)


async def send_in_time(ctx, box, seen):
    return (await ctx.send(box, Jot((ctx.source.id, seen)))).version


async def write_in_time(ctx, box, seen):
    await asyncio.sleep(0)
    ctx[Outside].write((ctx.source.id, seen))


async def read_two_at_once(ctx, box, seen):
    return tuple(await asyncio.gather(ctx.state(box), ctx.state(BOXES[2])))


AWAITED_ACTIONS = [read_in_time, send_in_time, write_in_time, read_two_at_once]
# They show whose event it was, and so in which order the queues ran.
SIGNED_ACTIONS = [
    lambda ctx, box, seen: ctx.send(box, Jot((ctx.source.id, seen))).version,
    lambda ctx, box, seen: ctx[Outside].write((ctx.source.id, seen)),
]


def reaction_of_a_queue(random, name, actions, lane, retry):
    is_async = random.random() < 0.35
    # With no box, it keeps to the source of its event, and may have nothing in common with the other queues.
    boxes = random.choice([[None], [None, BOXES[2]], [BOXES[2], *BOXES]])
    count = random.choice([1, 1, 2])
    steps = [(random.choice(AWAITED_ACTIONS if is_async else actions), random.choice(boxes)) for _ in range(count)]
    sources = random.choice([BOXES[:2], BOXES[:2], BOXES, BOXES[1:]])

    def steps_for(event, ctx):
        is_wanted = ctx.source in sources and event.round == 0
        return [(action, box or ctx.source) for action, box in steps if is_wanted]

    def handle(event: Got, ctx):
        seen = ()
        for action, box in steps_for(event, ctx):
            seen = (*seen, action(ctx, box, seen))
        return seen

    async def handle_in_time(event: Got, ctx):
        seen = ()
        for action, box in steps_for(event, ctx):
            seen = (*seen, await action(ctx, box, seen))
        return seen

    def remember(state, event: Got, ctx):
        return (*state, ctx.source.id, *handle(event, ctx))

    async def remember_in_time(state, event: Got, ctx):
        return (*state, ctx.source.id, *await handle_in_time(event, ctx))

    if random.random() < 0.5:
        return policy(handle_in_time if is_async else handle, name=name, lane=lane, retry=retry)
    manager = ProcessManager(name, initial=tuple, lane=lane, retry=retry)
    first_round_only = [lambda recorded: None if recorded.event.round else recorded.source.id] * 4
    manager.on(key=random.choice(KEYS + first_round_only))(remember_in_time if is_async else remember)
    return manager


class RaceWithQueues(RandomRace):
    """Events of several boxes wait for a concurrent lane, or come to it."""

    def __init__(self, seed):
        self._random = random = Random(seed)
        table, whole = projection_that(random.choice(PROJECTIONS[:4])) if random.random() < 0.15 else (None, None)
        actions = ACTIONS + SIGNED_ACTIONS * 6 + [lambda ctx, box, seen: ctx.query(whole).get(box.id)] * 3 * bool(table)
        mishap = random.choice(["none", "crash", "fault", "pause", "pause", "pause and crash", "pauses"])
        retry = random.choice([None, Retry(1), Retry(2, TICK)]) if mishap == "fault" else None
        wide = Lane("wide", concurrency=random.choice([2, 3]))
        # The plain search can only finish a race that has few of the things that multiply its states.
        has_two_handlers = random.random() < (0.6 if mishap in ("none", "pause") else 0.15)
        lanes = [wide, random.choice([wide, wide, None])] if has_two_handlers else [wide]
        parts = [
            reaction_of_a_queue(random, name, actions, lane, retry) for name, lane in zip("xy", lanes, strict=False)
        ]
        managers = [part for part in parts if isinstance(part, ProcessManager)]
        self._domain = lab(Box, *parts, *filter(None, [table]))

        def instances(app):
            return [(app.events(box), app.timers(box)) for box in BOXES], self.lines

        def processes(app):
            return [app.process(manager, box.id) for manager in managers for box in BOXES]

        def waiting(app):
            return [(failure.source, failure.status, failure.waiting) for failure in app.failures()]

        self._views = [instances, processes, *[lambda app: app.query(whole)] * bool(table)]
        self._views += [lambda app: app.events()] * (random.random() < 0.15)
        self._views += [waiting] * (mishap == "fault" and random.random() < 0.5)
        self._always = random.choice([[], [], [], [instances], self._views])
        self._at_rest = random.choice([[], [], self._views])
        self._fake = "new"
        self.lines = []
        self._stubs = False
        self._held = True
        self._armed = False
        a, b, _ = BOXES
        scenes = [([a, b], []), ([a, b], []), ([a], [b]), ([b], [a])]
        scenes += [([a, b], [a]), ([a, b, a], [])] * (not (has_two_handlers or table))
        self._waiting, sent = random.choice(scenes)
        self._options = {
            "attempts": [Attempt(box, random.choice([Put(0), Put(0), Put(1)])) for box in sent],
            "interruptions": {"pause": random.choice([None, 1]), "pause and crash": 1, "pauses": 2}.get(mishap, 0),
            "within": (random.random() < 0.15) * TICK,
            "redeliveries": int("crash" in mishap),
            "faults": [Fault(Outside, "write", OSError(), lost_reply=random.random() < 0.5)] * (mishap == "fault"),
            "may_park": parts if retry else [],
        }


def exhaust_each(kind, seeds, max_states):
    """The race of this class for each seed, as far as that many states."""
    for seed in seeds:
        try:
            exhaust(kind(seed).race(lambda *view: None)._plan, Tally(None), max_states)
        except Problem as problem:
            if "cut short" not in problem.headline:
                raise
        except AssertionError as error:
            error.add_note(f"The race is {kind.__name__}({seed}).")
            raise
