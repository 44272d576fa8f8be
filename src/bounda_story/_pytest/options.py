"""The command line, the ini file and the marker."""

import argparse
import re
import sys
from pkgutil import resolve_name
from typing import TYPE_CHECKING

import pytest

from bounda_story._pytest import ini
from bounda_story._scope import Options

if TYPE_CHECKING:
    from bounda_core import Domain

MARKER = "bounda(strict=None, freeze=None, chaos=None): override the run's options for the stories of this test"
FILE_REPORTS = {
    "html": "write one self-contained page of stories, races and coverage",
    "markdown": "write a summary for a CI job page or a pull request",
    "json": "write the same facts for tools",
}


def declare(parser: pytest.Parser) -> None:
    add = parser.getgroup("bounda", "stories, races and outcome coverage").addoption
    add("--bounda-store", type=_store, default="memory", help="for every story: memory, sqlite or a postgresql:// URL")
    add("--bounda-chaos", action="store_true", help="run every reaction twice, and restart after every step")
    add("--bounda-report", action="store_true", help="print the stories, the races and outcome coverage")
    for name, purpose in FILE_REPORTS.items():
        add(f"--bounda-{name}", metavar="PATH", help=purpose)
    add("--bounda-fail-under", metavar="N", type=_percent, help="fail if outcome coverage is under N percent")
    add("--bounda-mutate", action="store_true", help="after a green run, find changes that no story would notice")
    add("--bounda-mutate-fail-under", metavar="N", type=_percent, help="fail if under N percent of mutants are killed")
    add(
        "--bounda-suggest",
        action="store_true",
        help="after a green run, find steps for each outcome that no story shows",
    )
    add(
        "--bounda-simulate",
        metavar="TIME",
        type=_seconds,
        help="run each simulation this long, such as 10m, with a fresh seed",
    )
    add("--bounda-schema", metavar="PATH", help="fail if the names and shapes that are stored differ from this file")
    add("--bounda-schema-update", action="store_true", help="write that file, unless stored data would not survive")
    parser.addini("bounda_mutate_ignore", "mutants that do not count, as globs over 'handler kind'", type="linelist")
    parser.addini("bounda_domain", "the domain of the story fixture, as package.module:Name")
    parser.addini("bounda_freeze", "make datetime.now() follow each story's clock", type="bool", default=False)
    parser.addini("bounda_features", "folders whose .feature files run as stories", type="linelist")


def _percent(text: str) -> float:
    try:
        if 0 <= (value := float(text.strip().removesuffix("%"))) <= 100:
            return value
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a number from 0 to 100")


def _seconds(text: str) -> float:
    from bounda_core._model.values.times import to_duration

    try:
        seconds = to_duration(text).total_seconds()
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    if not seconds:
        raise argparse.ArgumentTypeError(f"{text!r} is no time at all. Write a time such as 10m.")
    return seconds


def _store(text: str) -> str:
    if (name := text.strip().lower()) in ("memory", "sqlite"):
        return name
    if re.match(r"postgres(ql)?(\+\w+)?://", name):
        return text
    # Anything longer than a word may be a mistyped URL, with its password.
    choice = f": {text!r}" if text.isalnum() else ""
    raise argparse.ArgumentTypeError(f"invalid choice{choice} (choose from 'memory', 'sqlite' or a postgresql:// URL)")


class _SecretUrl(str):
    """pytest prints the arguments of the frames in a traceback, and writes them to the JUnit file."""

    __slots__ = ()

    def __repr__(self) -> str:
        return "<the URL of --bounda-store>"


def _store_of(config: pytest.Config) -> str:
    # The option itself stays plain text, which is all that xdist can send to its workers.
    store: str = config.option.bounda_store
    return store if store in ("memory", "sqlite") else _SecretUrl(store)


def check_store(config: pytest.Config) -> None:
    """A server that cannot be used is one mistake, and not one for each story."""
    store = _store_of(config)
    if store not in ("memory", "sqlite") and not hasattr(config, "workerinput") and not config.option.collectonly:
        from bounda_core import StoreError
        from bounda_story._story.temporary import temporary_store

        try:
            temporary_store(store)[1]()
        except StoreError as error:
            raise pytest.UsageError(f"--bounda-store: {error}") from None


def of_run(config: pytest.Config) -> Options:
    freeze = ini.flag(config, "bounda_freeze")
    seconds = config.option.bounda_simulate
    return Options(
        freeze=freeze, chaos=config.option.bounda_chaos, store=_store_of(config), seconds_to_simulate=seconds
    )


def report_paths(option: argparse.Namespace) -> dict[str, str]:
    paths = {name: getattr(option, f"bounda_{name}", None) for name in FILE_REPORTS}
    return {name: path for name, path in paths.items() if path is not None}


def wants_report(config: pytest.Config) -> bool:
    values = [config.getoption(f"bounda_{name}") for name in [*FILE_REPORTS, "fail_under", "simulate"]]
    flags = config.option.bounda_report, config.option.bounda_suggest, wants_mutation(config)
    return any(flags) or any(value is not None for value in values)


def wants_mutation(config: pytest.Config) -> bool:
    return config.option.bounda_mutate or config.option.bounda_mutate_fail_under is not None


def wants_schema(config: pytest.Config) -> bool:
    if config.option.bounda_schema_update and config.option.bounda_schema is None:
        raise pytest.UsageError("--bounda-schema-update needs the file to write. Add --bounda-schema=PATH.")
    return config.option.bounda_schema is not None and not config.option.collectonly


def of_test(item: pytest.Item, options: Options) -> Options:
    """The run's options under the test's markers, of which the nearest wins."""
    for marker in reversed(list(item.iter_markers("bounda"))):
        wrong = [f"{name}={value!r}" for name, value in marker.kwargs.items() if not _is_option(name, value)]
        if wrong := [*map(repr, marker.args), *wrong]:
            message = f"The bounda marker takes strict=, freeze= and chaos=, each True or False, not {wrong[0]}."
            pytest.fail(message, pytrace=False)
        options = options._replace(**{name: value for name, value in marker.kwargs.items() if value is not None})
    return options


def _is_option(name: str, value: object) -> bool:
    return name in ("strict", "freeze", "chaos") and isinstance(value, bool | None)


def load_domain(config: pytest.Config) -> "Domain":
    from bounda_core import Domain

    setting = ini.without_comments(config.getini("bounda_domain"))
    module_name, _, attribute = (part.strip() for part in setting.strip("\"' ").partition(":"))
    if not setting:
        problem = (
            "The story fixture needs a domain. Set the ini option bounda_domain = package.module:Name, "
            "or define a bounda_domain fixture that returns one."
        )
    elif not all(name.isidentifier() for name in f"{module_name}.{attribute}".split(".")):
        problem = f"bounda_domain is {setting!r}, but it must have the form package.module:Name."
    else:
        try:
            domain = resolve_name(f"{module_name}:{attribute}")
        except AttributeError:
            # A module whose own code raised is not kept, and its traceback says more than we could.
            if module_name not in sys.modules:
                raise
            problem = f"bounda_domain is {setting!r}, but {attribute} in {module_name} does not exist."
        except ModuleNotFoundError as error:
            if not f"{module_name}.".startswith(f"{error.name}."):
                raise
            problem = (
                f"bounda_domain is {setting!r}, but {error.name} cannot be imported. "
                "Install your project, or add its folder to the ini option pythonpath."
            )
        else:
            if isinstance(domain, Domain):
                return domain
            problem = f"bounda_domain is {setting!r}, but {attribute} in {module_name} is {domain!r}, not a Domain."
    pytest.fail(problem, pytrace=False)
