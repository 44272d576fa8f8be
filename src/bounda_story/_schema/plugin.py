"""`--bounda-schema`: gathers the domains that the run used, from every process, and holds them against the file."""

import json
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from bounda_core import Domain
from bounda_core._model.values.excerpts import error_text
from bounda_core._model.wiring.domain import wiring_of
from bounda_core._testing.spellings import NOUNS, Sections, text_of, tidy
from bounda_story._schema.changes import Change, compare
from bounda_story._schema.defaults import shapes_of
from bounda_story._schema.lock_file import BadLock, read_lock, write_lock
from bounda_story._schema.probes import probe
from bounda_story._story.words.display import line

_WORKER_OUTPUT = "bounda_schema"
_UPDATE = "--bounda-schema-update"


class SchemaLock:
    """If it fails the run, it adds the reasons to `refusals`."""

    def __init__(self, config: pytest.Config, refusals: list[str]) -> None:
        self._config = config
        self._refusals = refusals
        self._shown = config.option.bounda_schema
        self._path = config.invocation_params.dir / Path(self._shown).expanduser()
        # Without its "=", the option swallows the path of the tests that was meant to come after it.
        if self._path.suffix in (".py", ".feature") or self._path.is_dir():
            raise pytest.UsageError(f"--bounda-schema takes a JSON file, not {self._path}. Write --bounda-schema=PATH.")
        self._used: dict[Domain, None] = {}
        # Of each domain that a process used: its name, its sections, what its upcasters get wrong, and any error.
        self._found: list[tuple[str, Sections, list[Any], str]] = []
        self._lines: list[tuple[str, bool]] = []

    def use(self, domain: Domain) -> None:
        self._used[domain] = None

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> Generator[None, object, object]:
        value = yield
        if fixturedef.argname == "bounda_domain" and isinstance(value, Domain):
            self.use(value)
        return value

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        self._found += json.loads(getattr(node, "workeroutput", {}).get(_WORKER_OUTPUT, "[]"))

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        if exitstatus not in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED, pytest.ExitCode.NO_TESTS_COLLECTED):
            return
        try:
            locked = read_lock(self._path)
            self._found += [_look_at(domain, (locked or {}).get(domain.name, {})) for domain in self._used]
            if hasattr(self._config, "workeroutput"):
                self._config.workeroutput[_WORKER_OUTPUT] = json.dumps(self._found)
                return
            holds = self._judge(locked)
        except BadLock as problem:
            holds = self._refuse(f"{self._shown} {problem}")
        if not holds and not hasattr(self._config, "workeroutput"):
            session.exitstatus = pytest.ExitCode.TESTS_FAILED
            self._refusals += [text for text, bad in self._lines if bad]

    def _say(self, text: str, bad: bool = False) -> None:
        self._lines.append((line(text), bad))

    def _refuse(self, text: str) -> bool:
        self._say(f"--bounda-schema failed: {text}", True)
        return False

    def _judge(self, locked: dict[str, Sections] | None) -> bool:
        domains = self._merged()
        update = self._config.option.bounda_schema_update
        if domains is None:
            return False
        if not domains:
            return self._refuse("no story or race ran, so there is no domain to compare.")
        if locked is None and not update:
            return self._refuse(f"{self._shown} does not exist. Write it with {_UPDATE}, and commit it.")
        result = dict(locked or {})
        changes = []
        for name, sections in sorted(domains.items()):
            found, result[name] = compare(result.get(name, {}), sections)
            if name not in (locked or {}):
                found = [Change("", "", "it is new to the file", [])]
            probed = {text_of(it): Change(*it) for other, _, all, _ in self._found if other == name for it in all}
            doubted = {change[:2] for change in probed.values()}
            changes += [(name, it) for it in found if it.losses or it[:2] not in doubted]
            changes += [(name, it) for _, it in sorted(probed.items())]
        for name, change in changes:
            self._report(name, change)
        if unused := sorted(result.keys() - domains.keys()):
            self._say(f"Not compared, since this run did not use them: {', '.join(unused)}")
        return self._conclude(result, [change for _, change in changes], update)

    def _conclude(self, result: dict[str, Sections], changes: list[Change], update: bool) -> bool:
        if fatal := sum(bool(change.losses) for change in changes):
            self._say(
                "If no store holds such data, or you have dealt with it, delete that entry from the file by hand."
            )
            unchanged = f", so {self._shown} is left as it was" * update
            return self._refuse(f"stored data would not survive {_counted(fatal)}{unchanged}.")
        if not changes:
            self._say(f"{self._shown} is up to date.")
        elif update:
            write_lock(self._path, result)
            self._say(f"{self._shown} is written, with {_counted(len(changes))}. Commit it.")
        else:
            return self._refuse(f"{self._shown} lacks {_counted(len(changes))}. Run with {_UPDATE}, and commit it.")
        return True

    def _merged(self) -> dict[str, Sections] | None:
        """Tests may build several domains under one name, each with some of the parts. None if they disagree."""
        domains: dict[str, Sections] = {}
        for name, sections, _, error in self._found:
            if error:
                self._refuse(f"the domain {name} cannot be described. {error}")
                return None
            merged = domains.setdefault(name, {})
            for section, entries in sections.items():
                for key, entry in entries.items():
                    if text_of(merged.setdefault(section, {}).setdefault(key, entry)) != text_of(entry):
                        self._refuse(
                            f"the run used two domains named {name}, which differ in the {NOUNS[section]} {key}. "
                            "Give the one that only tests use another name."
                        )
                        return None
        return {name: tidy(sections) for name, sections in domains.items()}

    def _report(self, domain: str, change: Change) -> None:
        subject = f"{domain}, {NOUNS[change.section]} {change.name}" if change.section else domain
        self._say(f"{subject}: {change.what}", bool(change.losses))
        for loss in change.losses:
            self._say(f"  stored data does not survive: {loss}")
        if not change.losses and not change.what.startswith("it is new"):
            self._say("  stored data survives")
        if change.remedy:
            self._say(f"  remedy: {change.remedy}")

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._lines:
            terminalreporter.write_sep("=", "schema lock")
        for text, bad in self._lines:
            terminalreporter.write_line(text, red=bad, bold=bad)


def _look_at(domain: Domain, locked: Sections) -> tuple[str, Sections, list[Any], str]:
    wiring = wiring_of(domain)
    try:
        return domain.name, shapes_of(wiring), [[*change] for change in probe(wiring, locked)], ""
    except Exception as error:  # An annotation cannot be resolved, or a process manager's `initial` raised.
        return domain.name, {}, [], error_text(error)


def _counted(count: int) -> str:
    return "1 change" if count == 1 else f"{count} changes"
