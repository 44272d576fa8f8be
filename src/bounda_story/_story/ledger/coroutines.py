"""Hearing of a coroutine that a handler made and never awaited."""

import warnings
from collections.abc import Callable
from typing import Any

from bounda_core._testing.facts import running

# Who is told, with the handler's label and the coroutine's name: the stories whose steps are running.
listeners: list[Callable[[str, str], None]] = []


def _listen() -> None:
    """Python calls this private function for each such coroutine. Its public warning may be filtered out.

    `warnings.catch_warnings` would do without a private name, but it is slow, and not safe beside other threads.
    """
    usual = getattr(warnings, "_warn_unawaited_coroutine", None)
    if usual is None:
        return

    def dropped(coroutine: Any) -> None:
        inside = running.get()
        if listeners and inside is not None:
            listeners[-1](inside.label, coroutine.__qualname__)
        else:
            usual(coroutine)

    vars(warnings)["_warn_unawaited_coroutine"] = dropped


_listen()
