"""The pytest plugin: options, fixtures and hooks. Every pytest run imports it, so the rest loads on use."""

from collections.abc import Generator
from typing import TYPE_CHECKING, Any

import pytest

import bounda_story
from bounda_story._gherkin.finding import FeatureFiles
from bounda_story._pytest import hookspecs, ini, options
from bounda_story._pytest.progress import open_progress
from bounda_story._pytest.scopes import ItemScope, RunScope, SharedFixtureScope, story_number
from bounda_story._pytest.unrun import UnrunRaces
from bounda_story._scope import scopes

if TYPE_CHECKING:
    from bounda_core import Domain
    from bounda_story import Steps, Story

__all__: list[str] = []
__tracebackhide__ = True

_RUN = pytest.StashKey[RunScope]()


def pytest_addhooks(pluginmanager: pytest.PytestPluginManager) -> None:
    pluginmanager.add_hookspecs(hookspecs)


def pytest_addoption(parser: pytest.Parser) -> None:
    options.declare(parser)


def _run_scope(config: pytest.Config) -> RunScope:
    if _RUN not in config.stash:
        config.stash[_RUN] = run = RunScope(config.rootpath)
        scopes.append(run)
        config.add_cleanup(run.close)
        config.add_cleanup(lambda: scopes.remove(run))
    return config.stash[_RUN]


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    # A conftest may build a race, and the first ones are imported before pytest_configure.
    _run_scope(early_config)
    # One of them may also fail to import, and then no other hook of ours is called.
    if paths := options.report_paths(early_config.known_args_namespace):
        from bounda_story._report.reporter import guard_the_start

        guard_the_start(early_config, paths)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", options.MARKER)
    if folders := ini.paths(config, "bounda_features"):
        config.pluginmanager.register(FeatureFiles(config, folders), "bounda-feature-files")
    run = _run_scope(config)
    run.options = options.of_run(config)
    # Why the run failed though its tests passed, for the reports.
    refusals: list[str] = []
    if options.wants_schema(config):
        from bounda_story._schema.plugin import SchemaLock

        config.pluginmanager.register(lock := SchemaLock(config, refusals), "bounda-schema")
        run.options = run.options._replace(on_domain=lock.use)
    options.check_store(config)
    run.show_progress = open_progress(config)
    unrun = UnrunRaces(config, run.shared_races)
    config.pluginmanager.register(unrun, "bounda-unrun-races")
    if options.wants_report(config):
        from bounda_story._report.reporter import register

        register(config, options.report_paths(config.option), unrun.failed, refusals, story_number)
    if config.option.bounda_suggest:
        from bounda_story._suggest.plugin import register_suggestions

        register_suggestions(config, run)
    if options.wants_mutation(config):
        from bounda_story._mutate.plugin import register_mutation

        register_mutation(config, run)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item: pytest.Item) -> Generator[None, object, object]:
    scopes.append(scope := ItemScope(item.config.stash[_RUN], item))
    try:
        return (yield)
    finally:
        scopes.remove(scope)
        scope.close()


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_logstart() -> None:
    if isinstance(scope := scopes[-1], ItemScope):
        scope.begin_attempt()


@pytest.hookimpl(wrapper=True, trylast=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    # Here rather than in a fixture's teardown, where a failure would show as a pass and an error.
    scope = scopes[-1]
    try:
        yield
    except BaseException as error:
        if isinstance(scope, ItemScope):
            scope.end(error)
        raise
    if isinstance(scope, ItemScope) and (scope.unfinished or scope.lasting_failure):
        # A method of a unittest.TestCase raises nothing here: pytest keeps its failure, or its skip, for the report.
        kept = getattr(item, "_excinfo", None)
        scope.end(kept[0].value if kept else None)


@pytest.hookimpl(wrapper=True)
def pytest_fixture_setup(fixturedef: Any, request: pytest.FixtureRequest) -> Generator[None, object, object]:
    if fixturedef.scope == "function":
        return (yield)
    setup = f"{request.node.nodeid} {request.fixturename} {getattr(request, 'param_index', 0)}"
    scopes.append(scope := SharedFixtureScope(request.config.stash[_RUN], setup))
    request.addfinalizer(scope.finish)
    try:
        return (yield)
    finally:
        scopes.remove(scope)


@pytest.fixture(scope="session")
def bounda_domain(pytestconfig: pytest.Config) -> "Domain":
    """The domain that the ini option `bounda_domain` names. Override it to choose another."""
    return options.load_domain(pytestconfig)


@pytest.fixture
def story(bounda_domain: "Domain") -> "Story":
    """A new story of the `bounda_domain`. When the test returns, everything that happened must have been checked."""
    return bounda_story.Story(bounda_domain)


@pytest.fixture(scope="session")
def bounda_steps() -> "Steps":
    """The team's own sentences for feature files: none, unless you override this."""
    return bounda_story.Steps()
