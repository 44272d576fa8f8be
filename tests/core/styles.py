"""Handlers that are written once, and run in each style that a handler can have.

Such a handler is a generator with `yield` wherever an async one would have `await`.
"""

import asyncio
import inspect
import time

from bounda_core import AsyncReaction


def _declared_as(steps, handler):
    # Not `functools.wraps`, which would show the generator behind it, and no handler may be one.
    handler.__name__ = handler.__qualname__ = steps.__name__
    handler.__signature__ = inspect.signature(steps)
    handler.__annotations__ = steps.__annotations__
    return handler


def plain(steps):
    def handler(*arguments):
        run = steps(*arguments)
        answer = None
        try:
            while True:
                answer = run.send(answer)
        except StopIteration as end:
            return end.value

    return _declared_as(steps, handler)


def awaiting(steps):
    async def handler(*arguments):
        run = steps(*arguments)
        answer = None
        try:
            while True:
                answer = await run.send(answer)
        except StopIteration as end:
            return end.value

    return _declared_as(steps, handler)


def sleep(ctx, seconds):
    """To be yielded. In an async handler, it lets the others run."""
    return asyncio.sleep(seconds) if isinstance(ctx, AsyncReaction) else time.sleep(seconds)


STYLES = {"plain": plain, "async": awaiting}
