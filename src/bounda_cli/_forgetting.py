"""Forgetting a subject."""

import click

from bounda_cli._loading import IN_MEMORY
from bounda_cli._mistakes import Mistake
from bounda_cli._terminal import counted, note, say
from bounda_core import App, Ref
from bounda_core._operator import Operator, printable

_RECORDS_BETWEEN_NOTES = 100_000


def forget(app: App, text: str, yes: bool) -> None:
    operator = Operator(app)
    if operator.in_memory:
        raise Mistake(f"{IN_MEMORY} There is nothing to forget.")
    subject = _subject_of(operator, text)
    try:
        job = operator.forgetting(subject)
    except ValueError as error:
        # Its remedy is spelled in Python.
        cause, is_ambiguous, _ = str(error).partition(" Name the one")
        raise Mistake(f"{cause} Name the one to forget, as AGGREGATE/ID." if is_ambiguous else cause) from None
    if not yes and not _is_confirmed(f"Erase the personal fields of {subject!r} in {operator.store!r}, for good?"):
        raise Mistake("Nothing was erased. Answer y, or pass --yes.")
    read = 0

    def on_progress(count: int) -> None:
        nonlocal read
        if not read:
            note("bounda: Reading what was stored before its fields were marked. That is only done once.")
        elif (read + count) // _RECORDS_BETWEEN_NOTES > read // _RECORDS_BETWEEN_NOTES:
            note(f"bounda: {read + count:,} records so far.")
        read += count

    job.run(on_progress)
    if job.count:
        say(f"Forgot {subject!r}: {counted(job.count, 'record')} changed.")
    elif job.was_forgotten:
        say(f"{subject!r} was forgotten before, and nothing is left to erase.")
    else:
        say(f"Nothing matches {subject!r}, so nothing was erased. Check its spelling: upper and lower case differ.")


def _subject_of(operator: Operator, text: str) -> str | Ref:
    """Text that starts with the name of an aggregate and a slash is an instance. Any other may have slashes too."""
    name, _, id = text.partition("/")
    return operator.ref(text) if id and name in operator.wiring.aggregates else text


def _is_confirmed(question: str) -> bool:
    try:
        return click.confirm(printable(question), err=True)
    except click.Abort:  # Nobody is there to answer, or they pressed Ctrl-C.
        note("")
        return False
