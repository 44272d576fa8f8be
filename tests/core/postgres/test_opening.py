"""Mistakes in a URL, a schema or a role, and text that PostgreSQL treats otherwise than Python."""

import secrets
import subprocess
import sys
import traceback
from contextlib import closing

import pytest

from bounda_core import App, PostgresStore, ProcessManager, Projection, Retry, StoreError, policy
from bounda_core._stores.opening import only_looking
from bounda_core._stores.postgres.store import OLDEST_PSYCOPG, drop
from tests.lab import ROOT, Drip, Empty, Filled, Inspect, Inspected, Lab, Operator, Tank, a, intakes, lab, raises

ODD = ["", "\0", "\1", "\1\1", "\1\2", "\2", "a\0", "a\0b", "a", "B", "_", "é", "z", "\U0001f600", "\uffff", "'%s?\\"]


def refusal(url, **options):
    with pytest.raises(StoreError) as caught:
        PostgresStore(url, **options)
    assert "\n" not in str(caught.value)
    assert "hunter" not in "".join(traceback.format_exception(caught.value, limit=0))
    return str(caught.value)


@pytest.mark.parametrize(
    ("url", "words"),
    [
        ("mysql://ada:hunter2@{host}/db", "must start with postgresql://"),
        ("host={host} password=hunter2", "must start with postgresql://"),
        ("postgresql://ada:hunter@hunter2@{host}/db", "has an @ or a / where it is ambiguous"),
        ("postgresql://ada:hunter/hunter2@{host}/db", "has an @ or a / where it is ambiguous"),
        ("postgresql://ada:hunter%zz@{host}/db", "cannot be read"),
        ("postgresql://{host}:hunter2/db", "cannot be read"),
        ("postgresql://ada:hunter2@{host}/db?colour=red", "has an unknown option"),
        ("postgresql://ada:hunter2@{host}/db", "cannot be reached: connection is bad: "),
        (" POSTGRES://{host}/db?password=hunter2\n", "No such file or directory"),
    ],
)
def test_a_bad_url_or_no_server_is_one_line_without_the_password(url, words, tmp_path):
    assert words in refusal(url.format(host=str(tmp_path.parent).replace("/", "%2F")))


@pytest.fixture
def guarded(sql, postgres_server):
    sql("CREATE ROLE guarded LOGIN PASSWORD 'hunter2'")
    yield postgres_server.url_for("guarded:hunter2")
    sql("DROP OWNED BY guarded; DROP ROLE guarded")


def grant_what_the_manual_lists(sql, schema):
    sql(f"GRANT USAGE ON SCHEMA {schema} TO guarded")
    sql(f"GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA {schema} TO guarded")
    sql(f"GRANT USAGE ON ALL SEQUENCES IN SCHEMA {schema} TO guarded")


def test_a_wrong_password_or_database_is_named(guarded):
    assert 'password authentication failed for user "guarded"' in refusal(guarded.replace("hunter2", "hunter3"))
    assert 'database "postgres2" does not exist' in refusal(guarded + "2")


def test_missing_rights_are_named_and_those_in_the_manual_are_enough(guarded, start, sql, schema):
    assert "needs more rights than this role has: permission denied for database" in refusal(guarded, schema=schema)
    start(Lab)
    assert "permission denied for the schema" in refusal(guarded, schema=schema)
    sql(f"GRANT USAGE ON SCHEMA {schema} TO guarded")
    assert "permission denied for table" in refusal(guarded, schema=schema)
    grant_what_the_manual_lists(sql, schema)
    with closing(PostgresStore(guarded, schema=schema)) as store:
        app = App(Lab, store=store)
        app.send(a, Drip())
        app.process_until_idle()
        assert (len(app.timers()), "hunter" in repr(store)) == (1, False)


def test_a_role_that_owns_its_schema_needs_no_right_to_make_one(guarded, start, sql, schema):
    sql(f"CREATE SCHEMA {schema} AUTHORIZATION guarded")
    assert start(Lab, guarded).send(a, Drip()).version == 1


def test_a_newer_format_is_left_alone(start, sql, postgres_url, schema):
    start(Lab)
    sql("UPDATE bounda_format SET version = 4")
    assert "has format version 4, which is newer than version 3" in refusal(postgres_url, schema=schema)


def test_a_schema_with_anothers_table_of_the_same_name_is_left_alone(sql, postgres_url, schema):
    sql(f"CREATE SCHEMA {schema}; CREATE TABLE {schema}.timers (id int)")
    assert 'relation "timers" already exists' in refusal(postgres_url, schema=schema)
    assert sql("SELECT tablename FROM pg_tables WHERE schemaname = %s", schema) == [("timers",)]


def test_only_looking_makes_no_schema(sql, postgres_url, schema):
    token = only_looking.set(True)
    try:
        assert "does not exist. Check the URL and the schema" in refusal(postgres_url, schema=schema)
    finally:
        only_looking.reset(token)
    assert sql("SELECT 1 FROM pg_namespace WHERE nspname = %s", schema) == []


def test_without_the_extra_it_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    assert "pip install 'bounda-story[postgres]'" in refusal("postgresql:///db")


def test_an_older_psycopg_is_named_with_the_remedy(monkeypatch):
    monkeypatch.setattr("psycopg.__version__", "3.2.13")
    assert f"needs psycopg {OLDEST_PSYCOPG} or later, and this is 3.2.13. Install" in refusal("postgresql:///db")
    assert f'postgres = ["psycopg[binary]>={OLDEST_PSYCOPG}"]' in (ROOT / "pyproject.toml").read_text()


def test_a_url_may_name_a_driver_as_sqlalchemys_do(start, postgres_url):
    assert start(Lab, postgres_url.replace("postgresql", "postgresql+psycopg", 1)).send(a, Drip()).version == 1


@pytest.mark.parametrize("options", [{"schema": ""}, {"schema": "é" * 32}, {"schema": "a\0"}, {"timeout": -1}])
def test_a_bad_argument_is_named(options):
    with raises(ValueError, next(iter(options))):
        PostgresStore("postgresql:///db", **options)


def test_the_name_of_a_schema_stays_a_name(sql, postgres_url):
    store = PostgresStore(postgres_url, schema=(name := 'Odd"; %s ? $1, public --'), timeout=float("inf"))
    assert App(Lab, store=store).send(a, Drip()).version == 1
    assert sql("SELECT 1 FROM pg_tables WHERE schemaname = %s AND tablename = 'events'", name)
    drop(store)
    assert not sql("SELECT 1 FROM pg_namespace WHERE nspname = %s", name)


@pytest.fixture
def database(sql, postgres_server):
    name = f"db_{secrets.token_hex(4)}"

    def make(options):
        sql(f"CREATE DATABASE {name} TEMPLATE template0 {options}")
        return postgres_server.url_for("postgres", name)

    yield make
    sql(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.mark.parametrize("options", ["LOCALE_PROVIDER icu ICU_LOCALE 'en'", "ENCODING SQL_ASCII"])
def test_any_text_comes_back_and_keys_sort_as_in_python(database, start, options):
    app = start(Lab, database(options))
    for text in ODD[1:]:
        app.send(Tank.ref(text), Drip(), command_id=text)
        app.send(a, Inspect(), context={Operator: text})
        app.schedule(a, Empty(), after="1 day", command_id=text)
    app.process_until_idle()
    assert list(app.query(intakes)) == sorted(ODD[1:])
    assert app.events(a)[-3:] == [*map(Inspected, ODD[-3:])]
    assert {timer.command_id for timer in app.timers(a)} == {*ODD[1:], "empty"}


def test_a_database_that_cannot_hold_all_text_is_refused(database):
    assert "this one is in LATIN1. Make it in UTF8" in refusal(database("ENCODING LATIN1"))


def test_the_servers_own_defaults_weaken_nothing(database, sql, start):
    url = database("")
    name = url.rpartition("/")[2]
    sql(f"ALTER DATABASE {name} SET synchronous_commit = off")
    sql(f"ALTER DATABASE {name} SET default_transaction_isolation = serializable")
    with closing(PostgresStore(url)) as store:
        session = store._open().database
        settings = "SELECT current_setting('synchronous_commit'), current_setting('transaction_isolation')"
        assert session.write(session.ask, settings) == [("on", "read committed")]


@pytest.mark.parametrize(("setting", "used"), [("off", "on"), ("remote_apply", "remote_apply")])
def test_a_setting_that_changes_while_the_app_runs_weakens_nothing(start, setting, used):
    session = start(Lab)._environment.storage.database
    session.ask("SELECT set_config('synchronous_commit', ?, false)", (setting,))
    assert session.ask("SHOW synchronous_commit") == [(setting,)]
    assert session.write(session.ask, "SHOW synchronous_commit") == [(used,)]


def test_a_sequence_that_a_move_left_behind_catches_up_with_the_rights_in_the_manual(guarded, start, sql, schema):
    start(Lab).schedule(a, Empty(), after="1 day")
    sql("UPDATE deadlines SET serial = 250000; ALTER SEQUENCE timer_serials RESTART")
    grant_what_the_manual_lists(sql, schema)
    app = start(Lab, guarded)
    app.schedule(a, Empty(), after="1 day")
    assert [timer.serial for timer in app.timers()] == [250_000, 250_001]


def test_an_id_or_a_key_past_the_limit_is_refused_and_stops_nothing_else(start):
    Long = Projection("Long", row=int)

    @Long.on
    def keep(rows, event: Filled):
        rows["é" * (400 + event.litres)] = 1

    app, longest = start(lab(Long)), Tank.ref(secrets.token_urlsafe(800)[:795])
    with raises(StoreError, "since that may have at most 800 bytes"):
        app.send(Tank.ref(f"{longest.id}x"), Drip())
    app.send(longest, Drip((0, 1)), command_id=longest.id)
    app.poll()
    assert [(failure.event, "at most 800 bytes" in failure.error) for failure in app.failures()] == [(Filled(1), True)]


def test_ids_within_the_limit_work_together_and_a_command_id_may_have_any_length(start):
    source, target = (Tank.ref(secrets.token_urlsafe(800)[:795]) for _ in range(2))
    Forward = ProcessManager("Forward", initial=int, retry=Retry(attempts=1))
    key = "".join(chr(0x100 + secrets.randbelow(0x600)) for _ in range(400))

    @Forward.on(key=lambda recorded: [key] if recorded.source == source else None)
    def forward(state, event: Filled, ctx):
        ctx.send(target, Drip())
        return 1

    @policy
    def arm(event: Filled, ctx):
        ctx.schedule(target, Empty(), after="1 day")

    app, command_id = start(lab(Forward, arm)), secrets.token_urlsafe(9000)
    assert [app.send(source, Drip(), command_id=id).version for id in (command_id, command_id)] == [1, 1]
    app.process_until_idle()
    assert (app.state(target).level, len(app.timers()), app.failures()) == (1, 2, [])
    with raises(StoreError, "since that may have at most 1800 bytes"):
        app.schedule(target, Empty(), after="1 day", command_id=command_id)


def test_whatever_else_is_too_long_for_an_index_gets_a_clear_error(start):
    storage = start(Lab)._environment.storage
    for length in (3000, 30_000):
        with raises(StoreError, "together they are too long for an entry of an index"):
            storage.write(storage.rows.change, secrets.token_urlsafe(length), {"key": "1"})


@pytest.mark.long
def test_stories_run_each_in_a_schema_that_is_dropped(project, sql, postgres_url):
    project.write(
        """
        def test_passing(story): story.given(a, Fill()).advance("1h").then(a, Emptied(1)).query(intake, 1, "a")
        def test_failing(story): story.when(a, Fill()).then(a, Filled(2))
        def test_unstorable(story): story.provide(Operator, "x" * 2_000_000).given(a, Inspect())
        """
    )
    result = project.runpytest_subprocess(f"--bounda-store={postgres_url}", "--bounda-chaos")
    result.assert_outcomes(passed=1, failed=2)
    assert "StoreError: The store in the schema bounda_story_" in result.stdout.str()
    assert sql("SELECT nspname FROM pg_namespace WHERE nspname LIKE 'bounda_story%'") == []


@pytest.mark.long
@pytest.mark.parametrize("example", sorted(path.parent.name for path in ROOT.glob("features/*/conftest.py")))
def test_the_examples_pass_under_chaos(postgres_url, example):
    options = [
        f"--bounda-store={postgres_url}",
        "--bounda-chaos",
        "-knot races and not simulation",
        "-pno:cacheprovider",
    ]
    command = [sys.executable, "-m", "pytest", f"features/{example}", *options]
    ended = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stdout


@pytest.mark.long
@pytest.mark.parametrize("url", ["postgresql://ada:hunter2@%2Fnowhere/db", "mysql://ada:hunter2@%2Fnowhere/db"])
def test_a_store_option_that_cannot_work_is_one_mistake(project, url):
    project.write("def test_it(story): pass")
    result = project.runpytest_subprocess(f"--bounda-store={url}")
    assert (result.ret, "--bounda-store: " in result.stderr.str()) == (pytest.ExitCode.USAGE_ERROR, True)
    assert "hunter2" not in result.stdout.str() + result.stderr.str()


@pytest.mark.long
def test_no_frame_of_a_failing_test_shows_the_password(project, guarded, sql, monkeypatch):
    sql("GRANT CREATE ON DATABASE postgres TO guarded")
    monkeypatch.setenv("URL", guarded)
    project.write(
        """
        import os, psycopg

        def interrupt(*arguments, **options): pytest.fail("as a timeout does")

        @pytest.fixture
        def interrupted(monkeypatch): monkeypatch.setattr(psycopg.waiting, "wait_connect", interrupt)

        def test_a_failing_story(story): story.when(a, Fill()).then(a, Filled(2))
        def test_a_story_that_cannot_connect(interrupted): Story(Lab)
        def test_no_database(): PostgresStore(os.environ["URL"] + "2")
        def test_a_bad_scheme(): PostgresStore("my" + os.environ["URL"])
        def test_a_bad_option(): PostgresStore(os.environ["URL"] + "?colour=red")
        def test_a_bad_schema(): PostgresStore(os.environ["URL"], schema="")
        def test_a_bad_timeout(): PostgresStore(os.environ["URL"], timeout=-1)
        def test_bytes(): PostgresStore(os.environ["URL"].encode())
        """
    )
    url = guarded.replace("postgresql", "postgresql+psycopg", 1)
    result = project.runpytest_subprocess(f"--bounda-store={url}", "--showlocals", "--tb=long", "--junitxml=junit.xml")
    result.assert_outcomes(failed=8)
    shown = [*result.outlines, *result.errlines, *(project.path / "junit.xml").read_text().splitlines()]
    assert [line for line in shown if "hunter2" in line] == []
