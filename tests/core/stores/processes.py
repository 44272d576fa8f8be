"""Other processes for tests to start, kill and hear from."""

import os
import subprocess
import sys
import time
import traceback

import pytest

from bounda_core import PostgresStore, SQLiteStore
from tests.lab import ROOT

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")


def store_at(place, **options):
    """A store from text that another process can be given: a path, or a URL with "#" and a schema."""
    url, _, schema = str(place).rpartition("#")
    return PostgresStore(url, schema=schema, **options) if url.startswith("postgres") else SQLiteStore(place, **options)


def in_a_new_python(function, *arguments):
    """What the function prints. It runs where there are none of pytest's threads, so that it can fork safely."""
    program = f"import sys; from {function.__module__} import {function.__name__} as run; run(*sys.argv[1:])"
    # From 3.12, Python warns of any fork in a process with threads, which some of these are about.
    command = [sys.executable, "-W", "error", "-W", "ignore:This process:DeprecationWarning", "-c", program]
    ended = subprocess.run([*command, *map(str, arguments)], cwd=ROOT, capture_output=True, text=True, timeout=120)
    assert ended.returncode == 0, ended.stderr
    assert "Exception ignored" not in ended.stderr
    return ended.stdout


def fork(function, *arguments):
    """Gives the id of a child that runs the function, and then ends with no clean-up."""
    if child := os.fork():
        return child
    try:
        function(*arguments)
        os._exit(0)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


def exit_code(child):
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


class Gate:
    """Holds up processes that were forked after it was made."""

    def __init__(self):
        self._out, self._in = os.pipe()

    def wait(self):
        os.read(self._out, 1)

    def let_through(self, count=1):
        os.write(self._in, b"." * count)


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.002)
