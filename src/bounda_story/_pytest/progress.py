"""A line of progress on the terminal, past pytest's capture."""

import os
from collections.abc import Callable

import pytest

from bounda_story._scope import progress_text


def open_progress(config: pytest.Config) -> Callable[[str], None] | None:
    """Call while pytest configures, when the standard streams are still the real ones."""
    if hasattr(config, "workerinput") or not os.isatty(2) or os.environ.get("TERM") == "dumb":
        return None
    terminal = os.dup(2)
    config.add_cleanup(lambda: os.close(terminal))

    def show(text: str) -> None:
        os.write(terminal, progress_text(text).encode())

    return show
