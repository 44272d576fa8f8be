"""The entry point, and how each way of ending becomes an exit status."""

import sys
from collections.abc import Sequence
from functools import partial

import click

from bounda_cli._commands import bounda
from bounda_cli._mistakes import Mistake, place_of, without_passwords
from bounda_cli._terminal import note
from bounda_core import DefinitionError, HandlerFailed, StoreError
from bounda_core._operator import hiding_personal, traceback_text

_NOT_DONE = 2
_INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    try:
        run = partial(bounda.main, arguments or ["--help"], prog_name="bounda", standalone_mode=False)
        return int(hiding_personal(run) or 0)
    except click.Abort:
        note("bounda: Interrupted.")
        return _INTERRUPTED
    except click.UsageError as error:
        line = f"{error.format_message()} See '{error.ctx.command_path if error.ctx else 'bounda'} --help'."
    except HandlerFailed as error:
        line = f"{error}{place_of(error.__cause__)}"
    except (Mistake, StoreError, DefinitionError) as error:
        line = str(error)
    except Exception as error:
        # Python's own report would put the exception's text on the terminal as it is, and exit as `--check` does.
        for line in without_passwords(traceback_text(error), arguments).splitlines():
            note(line)
        return _NOT_DONE
    note("bounda: " + " ".join(part.strip() for part in without_passwords(line, arguments).split("\n")))
    return _NOT_DONE
