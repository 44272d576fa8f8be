"""The commands, their options and their help. The work is in the other modules."""

from collections.abc import Callable
from datetime import timedelta
from typing import Any, TypeVar

import click

from bounda_cli import _failures, _forgetting, _instances, _status, _verify, _whole_store, _worker
from bounda_cli._loading import IN_MEMORY, visiting
from bounda_cli._mistakes import Mistake
from bounda_cli._terminal import say_json
from bounda_core._operator import Operator, to_duration

F = TypeVar("F", bound=Callable[..., Any])


def _examples(*lines: str) -> str:
    # \b keeps click from joining the lines into a paragraph.
    return "\n".join(["\b", "Examples:", *(f"  {line}" for line in lines)])


def _duration(context: click.Context, option: click.Parameter, text: str | None) -> timedelta | None:
    try:
        duration = None if text is None else to_duration(text)
    except (ValueError, OverflowError) as error:
        raise click.BadParameter(str(error)) from None
    if duration == timedelta(0):
        raise click.BadParameter(f"It must be longer than {text!r}.")
    return duration


def _duration_or_seconds(context: click.Context, option: click.Parameter, text: str) -> timedelta | None:
    """Supervisors give their own grace periods as a bare number of seconds."""
    return _duration(context, option, f"{text.strip()}s" if text.strip().replace(".", "", 1).isdecimal() else text)


_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
_reveal = click.option(
    "--reveal", is_flag=True, help="Show secrets: a SecretStr, and a field with repr=False or Personal."
)
_ids = click.argument("ids", metavar="ID...", type=click.INT, nargs=-1)


@click.group(
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    no_args_is_help=False,
    epilog=_examples(
        "bounda --app shop.main:app worker",
        "export BOUNDA_APP=shop.main:app",
        "bounda status",
        "bounda failures 17",
        "bounda retry 17",
    ),
)
@click.option(
    "--app",
    metavar="MODULE:NAME",
    envvar="BOUNDA_APP",
    show_envvar=True,
    help="An App, or a function that returns one. The module may be in the current folder.",
)
@click.version_option(package_name="bounda-story")
@click.pass_context
def bounda(context: click.Context, app: str | None) -> None:
    """Run, watch and mend an app of bounda_core.

    Only `worker` runs policies and process managers, and only it makes the app's store, migrates it, or registers
    handlers in it. What cannot be done gets one line on stderr, and exit status 2.
    """
    context.obj = app


def _command(*examples: str) -> Callable[[Callable[..., Any]], click.Command]:
    """Its function gets the name of the app as `name`, whether `--app` came before the command or after it."""
    option = click.option("--app", "name", hidden=True, callback=lambda ctx, _, name: ctx.obj if name is None else name)
    return lambda function: bounda.command(epilog=_examples(*examples))(option(function))


@_command("bounda worker", "bounda worker --poll-interval 1s")
@click.option(
    "--poll-interval",
    metavar="DURATION",
    callback=_duration,
    help="How often to look for the work of other processes.  [default: 100ms]",
)
@click.option(
    "--grace",
    metavar="DURATION",
    default="30s",
    show_default=True,
    callback=_duration_or_seconds,
    help="How long to wait for the running handlers after a signal.",
)
def worker(name: str | None, poll_interval: timedelta | None, grace: timedelta) -> None:
    """Run the dispatcher until SIGINT or SIGTERM.

    It then lets the running handlers finish, and exits with 0. If one outlasts --grace, it names that and exits with 1.
    Any number of workers may run on one store. Killing one loses nothing: what it was in the middle of runs again.
    """
    _worker.work(name, poll_interval, grace)


@_command("bounda status", "bounda status --check", "bounda status --json | jq .failures.parked")
@click.option(
    "--check",
    is_flag=True,
    help="Exit with 1 if anything is blocking or parked, has waited for five minutes, or waits for an absent handler.",
)
@click.option(
    "--max-delay",
    metavar="DURATION",
    callback=_duration,
    help="As --check, with this in place of the five minutes.",
)
@click.option(
    "--max-lag",
    metavar="EVENTS",
    type=click.IntRange(min=0),
    help="As --check, and also if a cursor is further behind.",
)
@_json
def status(name: str | None, check: bool, max_delay: timedelta | None, max_lag: int | None, as_json: bool) -> int:
    """Show lag, failures and overdue timers.

    It also lists the handlers that the store knows and the domain lacks. The first line is the verdict.
    """
    check = check or max_delay is not None or max_lag is not None
    with visiting(name) as app:
        if check and Operator(app).in_memory:
            raise Mistake(f"{IN_MEMORY} A check of it would always pass.")
        found = _status.measure(app, max_lag, max_delay)
        (say_json if as_json else _status.show)(found)
    return int(check and not found["ok"])


@_command("bounda failures", "bounda failures 17", "bounda failures --handler send_receipt --json")
@click.argument("id", type=click.INT, required=False)
@click.option("--handler", metavar="NAME", help="List only this handler's.")
@_json
@_reveal
def failures(name: str | None, id: int | None, handler: str | None, as_json: bool, reveal: bool) -> None:
    """List the failures, or show one with its traceback.

    The oldest is first. One that is blocking holds up its cursor or its queue, and is tried again and again. One that
    is retrying has a next attempt. One that is parked waits for `retry` or `skip`.
    """
    if id is not None and handler is not None:
        raise click.UsageError("Give an ID or --handler, not both.")
    with visiting(name) as app:
        if id is None:
            _failures.show_all(app, handler, as_json, reveal)
        else:
            _failures.show_one(app, id, as_json, reveal)


@_command("bounda retry 17", "bounda retry --handler send_receipt")
@_ids
@click.option("--handler", metavar="NAME", help="Take all of this handler's failures.")
@click.option("--keep-first", is_flag=True, help="Let the calls of earlier runs stand, and drop repeats that differ.")
def retry(name: str | None, ids: tuple[int, ...], handler: str | None, keep_first: bool) -> None:
    """Make failures due now.

    Each gets a fresh count of attempts. A worker runs them; this command does not.
    """
    if bool(ids) == (handler is not None):
        raise click.UsageError("Give either the ID of a failure, or --handler NAME.")
    with visiting(name) as app:
        if handler is None:
            _failures.retry(app, ids, keep_first)
        else:
            _failures.retry_all(app, handler, keep_first)


@_command("bounda skip 17", "bounda skip 17 18 21")
@_ids
def skip(name: str | None, ids: tuple[int, ...]) -> None:
    """Give up failed deliveries, or cancel failed timers.

    This cannot be undone. The event stays, other handlers still get it, and what waited behind the delivery goes on.
    """
    if not ids:
        raise click.UsageError("Give the ID of a failure.")
    with visiting(name) as app:
        _failures.skip(app, ids)


@_command("bounda retire send_fax")
@click.argument("handler", metavar="NAME")
@click.option("--force", is_flag=True, help="Do it even if events wait for the handler, and give those up.")
def retire(name: str | None, handler: str, force: bool) -> None:
    """Forget a handler that the domain no longer has.

    Its position goes, with all that is set aside for it, and a projection's rows. This cannot be undone, so first stop
    every process whose domain still has it.
    """
    with visiting(name) as app:
        _failures.retire(app, handler, force)


@_command("bounda history Transfer/t-1", "bounda history Transfer/t-1 --json | jq '.[].stored'")
@click.argument("instance", metavar="AGGREGATE/ID")
@_json
@_reveal
def history(name: str | None, instance: str, as_json: bool, reveal: bool) -> None:
    """Show an instance's events, with times and causes.

    A cause is the reaction that sent or scheduled the command. A command from outside has none.
    """
    with visiting(name) as app:
        _instances.show_history(app, instance, as_json, reveal)


@_command("bounda timers", "bounda timers Transfer/t-1 --json")
@click.argument("instance", metavar="[AGGREGATE/ID]", required=False)
@_json
@_reveal
def timers(name: str | None, instance: str | None, as_json: bool, reveal: bool) -> None:
    """List the pending timers, in firing order."""
    with visiting(name) as app:
        _instances.show_timers(app, instance, as_json, reveal)


@_command("bounda rebuild AwaitingApproval")
@click.argument("projection", metavar="NAME")
def rebuild(name: str | None, projection: str) -> None:
    """Build a projection again from the first event.

    Workers may run meanwhile. Queries see the old rows until the new ones are complete, and a rebuild that fails or is
    interrupted leaves the old ones.
    """
    with visiting(name) as app:
        _whole_store.rebuild(app, projection)


@_command("bounda verify", "bounda verify --json | jq .problems")
@_json
@_reveal
def verify(name: str | None, as_json: bool, reveal: bool) -> int:
    """Try this checkout on the store, without changing it.

    It reads every event, timer, outcome and process state, replays every instance, and builds each projection afresh
    to compare it with its rows. If anything does not read, raises or differs, it lists that and exits with 1. It runs
    no reaction, and workers may run meanwhile. It needs room for a temporary copy of the store.
    """
    return int(not _verify.verify(name, as_json, reveal))


@_command("bounda forget ada", "bounda forget Customer/ada --yes")
@click.argument("subject")
@click.option("--yes", is_flag=True, help="Do not ask first.")
def forget(name: str | None, subject: str, yes: bool) -> None:
    """Erase a subject's personal fields, everywhere.

    This cannot be undone. SUBJECT is text, or AGGREGATE/ID, which spares other aggregates' instances of that id.
    Workers may run meanwhile. If it is interrupted, run it again.
    """
    with visiting(name) as app:
        _forgetting.forget(app, subject, yes)


@_command("bounda copy backup.db", "PGPASSWORD=... bounda copy postgresql://shop@db.example/shop --schema orders")
@click.argument("target")
@click.option("--schema", metavar="NAME", help="The schema of a PostgreSQL target.  [default: bounda]")
def copy(name: str | None, target: str, schema: str | None) -> None:
    """Copy the whole store to an empty one, and verify it.

    TARGET is the path of a SQLite file, or a postgresql:// URL. For a backup, apps may run meanwhile. To move to the
    copy, stop them first.
    """
    with visiting(name) as app:
        _whole_store.copy(app, target, schema)


@_command("bounda story Transfer/t-1 > test_incident.py")
@click.argument("instance", metavar="AGGREGATE/ID")
@_reveal
def story(name: str | None, instance: str, reveal: bool) -> int:
    """Print an instance's history as a test that passes.

    It is the start of a regression test for an incident, and holds the real data, with stand-ins for secrets. The test
    is tried in memory first, which runs evolves and projections but no reaction. If it fails even so, the exit status
    is 1.
    """
    # Imported on use, since no other command needs anything of bounda_story.
    from bounda_cli._story.command import tell

    with visiting(name) as app:
        return int(not tell(app, instance, reveal))
